//! Seeded properties of naming and resuming, and stored records.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use couplet::{Engine, Job, Model, Options, Shard, Summary};
use fastrand::Rng;

use crate::{cases, engine};

/// A picture of one pixel, whose level tells which input an output came from.
fn write(path: &Path, level: u8) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, [&b"P5 1 1 255\n"[..], &[level]].concat()).unwrap();
}

/// The level of each output below `folder`.
fn levels(folder: &Path) -> BTreeMap<String, u8> {
    let mut all = BTreeMap::new();
    for child in folder.read_dir().into_iter().flatten() {
        let (path, name) =
            child.map(|child| (child.path(), child.file_name().into_string().unwrap())).unwrap();
        if path.is_file() {
            all.insert(
                name,
                image::load_from_memory(&fs::read(path).unwrap()).unwrap().as_bytes()[0],
            );
        } else if name != ".couplet" {
            all.extend(
                levels(&path).into_iter().map(|(below, level)| (format!("{name}/{below}"), level)),
            );
        }
    }
    all
}

fn run(
    engine: &Engine,
    root: &Path,
    output: &str,
    change: impl FnOnce(&mut Options),
) -> couplet::Result<Summary> {
    let mut options = Options::default();
    change(&mut options);
    Job::new([root.join("in")], root.join(output), options)?.run(engine, &Model::open("bicubic")?)
}

#[test]
fn each_input_gets_its_own_output_or_a_failure_and_shards_agree() {
    let engine = engine();
    for seed in cases(40) {
        let (mut rng, root) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        for level in 0..rng.u8(1..14) {
            let parts = [
                &["", "d/", "d/e/"][..],
                &["b", "B", "b.jpg", "b.png", "é", "É", "c d"],
                &[".png", ".PNG", ".jpg", ".tif"],
            ];
            write(
                &root
                    .path()
                    .join("in")
                    .join(parts.map(|choices| choices[rng.usize(..choices.len())]).concat()),
                level,
            );
        }
        let inputs = levels(&root.path().join("in"));
        let summary = run(&engine, root.path(), "out", |_| ()).unwrap();
        let outputs = levels(&root.path().join("out"));

        let stem = |name: &str| name.rsplit_once('.').unwrap().0.to_owned();
        let mut taken = BTreeSet::new();
        let expected = inputs.iter().map(|(name, &level)| {
            let shared = inputs
                .keys()
                .filter(|other| stem(other).to_lowercase() == stem(name).to_lowercase())
                .count()
                > 1;
            (if shared { format!("{name}.png") } else { format!("{}.png", stem(name)) }, level)
        });
        let expected: BTreeMap<_, _> =
            expected.filter(|(name, _)| taken.insert(name.to_lowercase())).collect();
        assert_eq!(
            (&outputs, summary.failures.len()),
            (&expected, inputs.len() - expected.len()),
            "seed {seed}"
        );

        let shards = (0..3).map(|index| {
            run(&engine, root.path(), "shared", |options| options.shard = Shard::new(index, 3).ok())
                .unwrap()
                .counts
        });
        let totals = shards.fold([0; 3], |[done, again, failed], counts| {
            [done + counts.done, again + counts.already_done, failed + counts.failed]
        });
        assert_eq!(
            (levels(&root.path().join("shared")), totals),
            (outputs, [summary.counts.done, 0, summary.counts.failed]),
            "seed {seed}"
        );
    }
}

#[test]
fn any_history_of_changes_ends_in_the_right_outputs() {
    /// The level of an output that someone else wrote.
    const FOREIGN: u8 = 255;
    let engine = engine();
    for seed in cases(20) {
        let (mut rng, root) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let path = |folder: &str, index: usize| root.path().join(format!("{folder}/{index}.png"));
        let (mut inputs, mut outputs) = ([0, 1, 2, 3], [None; 4]);
        (0..4).for_each(|index| write(&path("in", index), inputs[index]));
        for step in 0..25 {
            let index = rng.usize(..4);
            match rng.u8(..6) {
                0 => {
                    // Same size, perhaps the same instant, and perhaps an earlier content.
                    inputs[index] = rng.u8(..6);
                    write(&path("in", index), inputs[index]);
                }
                1 => {
                    outputs[index] =
                        outputs[index].filter(|_| fs::remove_file(path("out", index)).is_err())
                }
                2 => {
                    write(&path("out", index), FOREIGN);
                    outputs[index] = Some(FOREIGN);
                }
                choice => {
                    let (overwrite, mut expected) = (choice == 3, [0; 3]);
                    for (output, input) in outputs.iter_mut().zip(inputs) {
                        let outcome = if *output == Some(FOREIGN) && !overwrite {
                            2
                        } else {
                            usize::from(output.replace(input) == Some(input))
                        };
                        expected[outcome] += 1;
                    }
                    let counts =
                        run(&engine, root.path(), "out", |options| options.overwrite = overwrite)
                            .unwrap()
                            .counts;
                    assert_eq!(
                        [counts.done, counts.already_done, counts.failed],
                        expected,
                        "seed {seed}, step {step}"
                    );
                    assert_eq!(
                        levels(&root.path().join("out"))
                            .into_values()
                            .map(Some)
                            .collect::<Vec<_>>(),
                        outputs
                    );
                }
            }
        }
    }
}

/// A finished job as the first release left it. Never make it again.
pub fn stored_job(root: &Path, log: &[u8]) {
    for (name, bytes) in [
        ("in/a.png", &include_bytes!("../data/format-1/input.png")[..]),
        ("out/a.png", include_bytes!("../data/format-1/bicubic.png")),
        ("out/.couplet/0.log", log),
    ] {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), bytes).unwrap();
    }
}

pub const LOG_1: &[u8] = include_bytes!("../data/format-1/records.log");

#[test]
fn records_of_format_1_are_read_and_newer_ones_refused() {
    let root = tempfile::tempdir().unwrap();
    stored_job(root.path(), &[LOG_1, b"12ab 3"].concat());
    assert_eq!(run(&engine(), root.path(), "out", |_| ()).unwrap().counts.already_done, 1);
    stored_job(root.path(), b"couplet records 2\n");
    assert!(
        run(&engine(), root.path(), "out", |_| ())
            .unwrap()
            .error
            .unwrap()
            .cause()
            .contains("newer")
    );
}
