//! Whole training runs through the public interface.

use couplet::backend::gpu::{Gpu, Tiles};
use couplet::stage::Plan;
use couplet::{Csl, Device, Engine, Filter, Model, Network, Pairs, Scoring, Shape, Stack};

use crate::Tests;
use crate::faults::cpu;
use crate::reference::training;
use crate::support::{faces, largest_difference, noise};

pub fn suite() -> Tests<Option<Gpu>> {
    vec![
        ("engines::plain_csl_matches_the_paper", plain_csl_matches_the_paper),
        ("engines::one_seed_gives_one_file", one_seed_gives_one_file),
        ("engines::degenerate_faces_give_right_answers", degenerate_faces_give_right_answers),
    ]
}

pub fn engine(gpu: Option<&Gpu>, threads: usize) -> Engine {
    gpu.map_or_else(
        || Engine::with_threads(Device::Cpu, threads),
        |gpu| Engine::with_gpu(Device::Gpu(0), gpu.clone(), threads),
    )
    .unwrap()
}

pub fn pairs(side: usize, scale: usize, count: usize, seed: u64) -> Pairs {
    engine(None, 1).shrink(faces(Shape::grey(side, side), count, seed), scale).unwrap()
}

fn apply(model: &Model, pictures: &Stack) -> Stack {
    engine(None, 1).load(model).unwrap().apply(pictures).unwrap()
}

fn plain_csl_matches_the_paper(gpu: &Option<Gpu>) {
    let (seen, unseen) = (pairs(12, 2, 150, 1), pairs(12, 2, 1, 2));
    let model = engine(gpu.as_ref(), 2)
        .train(&seen, Csl::default().components(1).dim(3).patch(3, 3).grid(3, 2))
        .unwrap();
    let Plan::Patches(stages) = model.pipeline().plan() else { panic!("not a patch model") };
    let grids = [stages.project.grid, stages.blend.subspace.grid];
    assert_eq!(grids.map(|grid| (grid.patch, grid.count)), [([3, 3], [3, 2]), ([6, 6], [3, 2])]);

    let expected = training::plain_csl(
        [seen.source(), seen.target()],
        grids,
        3,
        [unseen.source(), unseen.target()],
    );
    let found =
        [apply(&model, unseen.source()), apply(&model.reversed().unwrap(), unseen.target())];
    for (found, expected) in found.iter().zip(expected) {
        assert!(
            found
                .levels()
                .iter()
                .zip(expected)
                .all(|(&found, expected)| (f64::from(found) - 255.0 * expected).abs() < 0.6)
        );
    }
}

fn one_seed_gives_one_file(gpu: &Option<Gpu>) {
    let pairs = pairs(16, 2, 140, 3);
    let file = |threads, seed| {
        engine(gpu.as_ref(), threads)
            .train(&pairs, Csl::default().dim(4).components(3).seed(seed))
            .unwrap()
            .to_bytes()
            .unwrap()
    };
    let first = file(1, 5);
    assert!(first == file(3, 5));
    let weights = |file: &[u8]| file[file.len() - 20_000..].to_vec();
    assert!(weights(&first) != weights(&file(1, 6)));
}

fn degenerate_faces_give_right_answers(gpu: &Option<Gpu>) {
    let (engine, shape) = (engine(gpu.as_ref(), 2), Shape::grey(16, 16));
    let cases = [
        ("one face", faces(shape, 1, 4).into_levels(), 1),
        ("fewer faces than dimensions", faces(shape, 5, 4).into_levels(), 2),
        ("identical faces", faces(shape, 1, 4).levels().repeat(30), 4),
        ("black faces", vec![0; 9 * 256], 4),
        ("flat faces", (0..32).flat_map(|face| [8 * face; 256]).collect(), 4),
        ("as many components as faces", faces(shape, 6, 4).into_levels(), 6),
    ];
    for (case, levels, components) in cases {
        let pairs = engine.shrink(Stack::new(shape, levels).unwrap(), 2).unwrap();
        let model = engine.train(&pairs, Csl::default().dim(12).components(components)).unwrap();
        // So few faces are simply remembered.
        let error =
            largest_difference(apply(&model, pairs.source()).levels(), pairs.target().levels());
        assert!(error <= 3, "{case}: off by {error}");
        let strange: Vec<f32> = noise(pairs.source().shape(), 2, 5)
            .levels()
            .iter()
            .map(|&level| f32::from(level) / 255.0)
            .collect();
        let results = engine
            .load(&model)
            .unwrap()
            .apply(&Stack::new(pairs.source().shape(), strange).unwrap())
            .unwrap();
        assert!(
            case == "black faces" || results.levels().iter().any(|&level| level > 0.1),
            "{case}: a NaN would come out black"
        );
    }
}

pub fn shaders_and_cpu_train_alike(gpu: &Gpu) {
    let (seen, unseen) = (pairs(32, 4, 600, 6), pairs(32, 4, 100, 7));
    let psnr = |model: &Model| {
        Scoring::default().compare(&apply(model, unseen.source()), unseen.target()).unwrap().psnr
    };
    let [on_gpu, on_cpu] = [Some(gpu), None].map(|gpu| {
        psnr(&engine(gpu, 2).train(&seen, Csl::default().dim(10).components(3)).unwrap())
    });
    assert!((on_gpu - on_cpu).abs() < 0.02, "{on_gpu} dB against {on_cpu}");
    assert!(on_cpu > psnr(&Model::enlarging(Filter::Bicubic, 4).unwrap()) + 2.0);
}

pub fn dispatches_and_bus_bytes_are_as_designed(gpu: &Gpu) {
    let gpu = Gpu::open(gpu.adapter()).unwrap();
    let runner = engine(Some(&gpu), 1).load(&Model::open("csl").unwrap()).unwrap();
    for count in [1, 130] {
        let profile =
            gpu.profile(|| runner.apply(&noise(Shape::grey(24, 30), count, 8)).map(drop)).unwrap();
        assert_eq!(
            profile
                .kernels
                .iter()
                .map(|(name, kernel)| (*name, kernel.dispatches))
                .collect::<Vec<_>>(),
            [("blend", 1), ("encode", 1), ("load", 1)]
        );
        assert_eq!(
            (profile.round_trips, profile.bytes_up, profile.bytes_down),
            (1, 64 + 720 * count, 11_520 * count)
        );
        assert_eq!(profile.kernels["blend"].multiply_adds, 121 * 20 * 320 * count);
    }
}

pub fn other_tiles_give_the_same_pictures(gpu: &Gpu) {
    let (small, network) = (pairs(12, 3, 8, 1), Network::default().steps(2).blocks(1));
    let models = [
        (cpu().train(&pairs(18, 2, 50, 3), Csl::default().components(2)), Shape::grey(9, 9), 70),
        (Model::open("face"), Shape::grey(24, 30), 1),
        (cpu().train(&small, network.clone().channels(9)), Shape::grey(13, 7), 3),
        (cpu().train(&small, network.channels(48)), Shape::grey(16, 8), 1),
    ];
    for (model, shape, count) in models {
        let (model, pictures) = (model.unwrap(), noise(shape, count, 2));
        let apply = |gpu: Gpu| {
            Engine::with_gpu(Device::Gpu(0), gpu, 2)
                .unwrap()
                .load(&model)
                .unwrap()
                .apply(&pictures)
                .unwrap()
        };
        let (expected, others) = (apply(gpu.clone()), Tiles::others(model.pipeline().plan()));
        assert!(others.len() > 2);
        for tiles in others {
            assert!(apply(gpu.with_tiles(tiles).unwrap()) == expected, "{tiles} for {shape}");
        }
    }
}
