//! Seeded mutation fuzzing of what Couplet parses itself. Nothing may panic or hang, and whatever
//! is accepted must work.

use std::fs;

use couplet::{Job, Model, Options};
use fastrand::Rng;

use crate::jobs::{LOG_1, stored_job};
use crate::models::{BAKER_2, FORMAT_1, NETWORK_1, STYLE_2, forged};
use crate::support::noise;
use crate::{cases, engine};

/// A few changes, mostly near the start, where headers are.
fn mutate(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let tokens: [&[u8]; 10] = [
        b"0",
        b"9999999999",
        b"18446744073709551615",
        b"-1",
        b"(",
        b", ",
        b"\n",
        b"\xff\xff\xff\xff",
        b"\0",
        b"../",
    ];
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..4) {
        let reach = [80, 600, usize::MAX][rng.usize(..3)];
        let at = rng.usize(..=bytes.len().min(reach));
        let token = tokens[rng.usize(..tokens.len())];
        let (removed, added) = match rng.u8(..5) {
            0 => (usize::MAX, vec![]),
            1 => (1, vec![rng.u8(..)]),
            2 => (rng.usize(1..9), vec![]),
            3 => (0, token.to_vec()),
            _ => (token.len(), token.to_vec()),
        };
        bytes.splice(at..bytes.len().min(at.saturating_add(removed)), added);
    }
    bytes
}

#[test]
fn damaged_models_are_refused_or_unchanged() {
    let checksum = Model::from_bytes(FORMAT_1).unwrap().checksum().to_owned();
    for seed in cases(2000) {
        if let Ok(model) = Model::from_bytes(&mutate(FORMAT_1, &mut Rng::with_seed(seed))) {
            assert_eq!(model.checksum(), checksum, "seed {seed}");
        }
    }
}

#[test]
fn forged_geometry_is_refused_or_runs() {
    fn numbers(value: &mut serde_json::Value) -> Vec<&mut serde_json::Value> {
        match value {
            serde_json::Value::Array(items) => items.iter_mut().flat_map(numbers).collect(),
            serde_json::Value::Object(fields) => fields.values_mut().flat_map(numbers).collect(),
            value => value.is_number().then_some(value).into_iter().collect(),
        }
    }
    let (engine, mut accepted) = (engine(), 0);
    for seed in cases(600) {
        let mut rng = Rng::with_seed(seed);
        let bytes =
            forged([FORMAT_1, NETWORK_1, BAKER_2, STYLE_2][seed as usize % 4], |json, values| {
                // One stage in the place of another.
                if let Some(stages) = json["forward"].as_array_mut().filter(|_| rng.u8(..4) == 0) {
                    let [a, b] = [(); 2].map(|()| rng.usize(..stages.len()));
                    stages[a] = stages[b].clone();
                }
                let mut numbers = numbers(&mut json["forward"]);
                for _ in 0..rng.usize(..3).min(numbers.len()) {
                    let index = rng.usize(..numbers.len());
                    *numbers[index] =
                        [0, 1, 2, 3, 4, 6, 8, 255, 1 << 32, u64::MAX][rng.usize(..10)].into();
                }
                values[rng.usize(..values.len())] = 1e9;
            });
        if let Ok(model) = Model::from_bytes(&bytes) {
            let [source, target] = model.shapes().unwrap();
            assert_eq!(
                engine.load(&model).unwrap().apply(&noise(source, 2, seed)).unwrap().shape(),
                target
            );
            accepted += 1;
        }
    }
    assert!(accepted > 0);
}

#[test]
fn damaged_stacks_tars_and_records_fail_or_work() {
    let (engine, model, root) =
        (engine(), Model::shrinking(1).unwrap(), tempfile::tempdir().unwrap());
    let run = |input: &str, output: &str| {
        Job::new([root.path().join(input)], root.path().join(output), Options::default())?
            .run(&engine, &model)
    };
    stored_job(root.path(), LOG_1);
    fs::copy(root.path().join("in/a.png"), root.path().join("in").join("long".repeat(30) + ".png"))
        .unwrap();
    for name in ["whole.npy", "whole.tar"] {
        assert!(run("in", name).unwrap().is_complete());
        let (original, damaged, output) = (
            fs::read(root.path().join(name)).unwrap(),
            name.replace("whole", "damaged"),
            format!("new/{name}"),
        );
        for seed in cases(400) {
            let mut bytes = mutate(&original, &mut Rng::with_seed(seed));
            // With a checksum that fits, a damaged header gets further.
            if let Some(block) = bytes.first_chunk_mut::<512>().filter(|_| name.ends_with("tar")) {
                let mut header = tar::Header::from_byte_slice(block).clone();
                header.set_cksum();
                *block = *header.as_bytes();
            }
            fs::write(root.path().join(&damaged), bytes).unwrap();
            let _ = fs::remove_dir_all(root.path().join("new"));
            if run(&damaged, &output).is_ok_and(|summary| summary.is_complete()) {
                assert!(
                    run(&output, "new/again.tar").unwrap().is_complete(),
                    "{name}, seed {seed}"
                );
            }
        }
    }
    let before = fs::read(root.path().join("out/a.png")).unwrap();
    for seed in cases(300) {
        stored_job(root.path(), &mutate(LOG_1, &mut Rng::with_seed(seed)));
        assert!(
            !run("in/a.png", "out").unwrap().is_complete(),
            "seed {seed}: another model's output was taken for this job's"
        );
        assert!(fs::read(root.path().join("out/a.png")).unwrap() == before, "seed {seed}");
    }
}
