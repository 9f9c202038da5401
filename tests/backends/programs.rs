//! Inference against the reference, at every depth.

use couplet::backend::{Backend, Program};
use couplet::stage::{Blend, Grid, Matrices, Mixture, Pipeline, Plan, Resample, Stage, Subspace};
use couplet::{Filter, Level, Model, Shape, Stack};
use fastrand::Rng;

use crate::kernels::{random, random_gates};
use crate::reference::inference;
use crate::support::{faces, noise};

/// Runs bytes as the level type `T`, and gives levels from 0 to 1.
pub fn run<T: Level>(program: &impl Program, shapes: [Shape; 2], input: &Stack) -> Vec<f64> {
    let levels: Vec<T> = input
        .levels()
        .iter()
        .map(|&level| T::nearest(f32::from(level) / 255.0 * T::WHITE))
        .collect();
    let mut output = vec![T::nearest(0.0); input.count() * shapes[1].len()];
    program.run(shapes, &levels, &mut output).unwrap();
    output.iter().map(|level| f64::from(level.value()) / f64::from(T::WHITE)).collect()
}

/// Each depth may differ from the reference by its own rounding and `slack`, in 8-bit levels.
pub fn check(
    program: &impl Program,
    shapes: [Shape; 2],
    input: &Stack,
    slack: f64,
    reference: impl Fn(&[f64]) -> Vec<f64>,
) {
    check_within(program, shapes, input, [slack, 0.0], reference);
}

/// What a last product in integers may add to the error of a byte.
const NARROW: f64 = 0.25;

fn check_within(
    program: &impl Program,
    shapes: [Shape; 2],
    input: &Stack,
    [slack, narrow]: [f64; 2],
    reference: impl Fn(&[f64]) -> Vec<f64>,
) {
    let pictures = input
        .pictures()
        .map(|picture| picture.iter().map(|&level| f64::from(level) / 255.0).collect::<Vec<_>>());
    let expected: Vec<f64> = pictures
        .flat_map(|picture| reference(&picture))
        .map(|level| level.clamp(0.0, 1.0))
        .collect();
    assert!(
        expected.iter().any(|level| (0.01..0.99).contains(level)),
        "{shapes:?}: all is clamped, which proves nothing"
    );
    for (found, rounding) in [
        (run::<u8>(program, shapes, input), 0.5 + narrow),
        (run::<u16>(program, shapes, input), 0.002),
        (run::<f32>(program, shapes, input), 0.0),
    ] {
        let worst = found
            .iter()
            .zip(&expected)
            .map(|(found, expected)| 255.0 * (found - expected).abs())
            .max_by(f64::total_cmp)
            .unwrap();
        assert!(
            worst <= rounding + slack,
            "{shapes:?}: off by {worst} levels, where rounding explains {rounding}"
        );
    }
}

fn random_model(grids: [Grid; 2], dim: usize, components: usize, rng: &mut Rng) -> Pipeline {
    let (patches, size) = (grids[0].patches(), |terms: usize| (terms as f32).powf(-0.5));
    let mut subspace = |grid: Grid, terms: usize| {
        let mut mean =
            random([grid.picture.height, grid.picture.width, grid.picture.channels], 0.3, rng);
        mean.values_mut().iter_mut().for_each(|level| *level += 0.5);
        Subspace {
            grid,
            mean: mean.into(),
            basis: random([patches, dim, grid.window()], 2.0 * size(terms), rng).into(),
        }
    };
    let (project, rebuild) = (subspace(grids[0], grids[0].window()), subspace(grids[1], dim));
    let mixture = Mixture {
        gates: random_gates([patches, components, dim], rng),
        maps: random([patches * components, dim, dim], size(dim), rng).into(),
        biases: random([patches, components, dim], 0.1, rng).into(),
    };
    Pipeline::new(&[
        Stage::Project(project),
        Stage::Mixture(mixture),
        Stage::Blend(Blend { subspace: rebuild, sigma: 0.35 }),
    ])
    .unwrap()
}

fn check_patches(backend: &impl Backend, pipeline: &Pipeline, input: &Stack, slack: f64) {
    let Plan::Patches(stages) = pipeline.plan() else { panic!("not a patch model") };
    check_within(
        &backend.load(pipeline).unwrap(),
        stages.shapes(),
        input,
        [slack, NARROW],
        |picture| inference::apply(stages, picture),
    );
}

pub fn patch_models_match_the_reference<B: Backend>(backend: &B) {
    let grid = |[width, height, channels]: [usize; 3], patch, count| Grid {
        picture: Shape { width, height, channels },
        patch,
        count,
    };
    let cases = [
        ([grid([1, 1, 1], [1, 1], [1, 1]), grid([1, 1, 1], [1, 1], [1, 1])], 1, 1, 1),
        ([grid([7, 6, 1], [4, 3], [3, 4]), grid([21, 18, 1], [12, 9], [3, 4])], 5, 3, 65),
        ([grid([9, 5, 3], [5, 5], [2, 1]), grid([41, 27, 1], [23, 27], [2, 1])], 21, 1, 17),
        ([grid([6, 6, 1], [3, 3], [2, 2]), grid([5, 7, 3], [3, 4], [2, 2])], 4, 32, 129),
        ([grid([16, 16, 1], [16, 16], [1, 1]), grid([3, 3, 1], [3, 3], [1, 1])], 256, 2, 9),
    ];
    let mut rng = Rng::with_seed(9);
    for (grids, dim, components, count) in cases {
        check_patches(
            backend,
            &random_model(grids, dim, components, &mut rng),
            &noise(grids[0].picture, count, 10),
            0.01,
        );
    }
}

/// The weights of a function whose first code is 1,000 times too large, and those that undo that.
pub fn lopsided(len: usize, dim: usize, outputs: usize) -> [Matrices; 2] {
    let mut rng = Rng::with_seed(16);
    let mut encode = random([1, dim, len], 0.2, &mut rng);
    encode.values_mut()[..len].iter_mut().for_each(|weight| *weight *= 1000.0);
    let mut decode = random([1, outputs, dim], 0.5, &mut rng);
    decode.values_mut().iter_mut().step_by(dim).for_each(|weight| *weight /= 1000.0);
    [encode, decode]
}

/// Integers are fine enough for some pictures of a batch and too coarse for others.
pub fn check_contrasts(
    program: &impl Program,
    shapes: [Shape; 2],
    reference: impl Fn(&[f64]) -> Vec<f64>,
) {
    let (len, mut levels) = (shapes[0].len(), noise(shapes[0], 70, 17).into_levels());
    for picture in levels.chunks_mut(len).step_by(3) {
        picture.iter_mut().for_each(|level| *level = 126 + *level % 4);
    }
    let all = Stack::new(shapes[0], levels).unwrap();
    check_within(program, shapes, &all, [0.02, NARROW], reference);
    let alone =
        |own: &[u8]| run::<u8>(program, shapes, &Stack::new(shapes[0], own.into()).unwrap());
    assert!(all.pictures().flat_map(alone).eq(run::<u8>(program, shapes, &all)));
}

pub fn a_lopsided_model_stays_exact<B: Backend>(backend: &B) {
    let ([encode, decode], dim) = (lopsided(16, 5, 81), 5);
    let basis = (0..dim * 81).map(|at| decode.values()[at % 81 * dim + at / 81]).collect();
    let subspace = |side: usize, basis: Matrices| Subspace {
        grid: Grid { picture: Shape::grey(side, side), patch: [side; 2], count: [1, 1] },
        mean: Matrices::new([side, side, 1], vec![0.5; side * side]).into(),
        basis: basis.into(),
    };
    let identity = (0..dim * dim).map(|at| f32::from(at % (dim + 1) == 0)).collect();
    let pipeline = Pipeline::new(&[
        Stage::Project(subspace(4, encode)),
        Stage::Mixture(Mixture {
            gates: random_gates([1, 1, dim], &mut Rng::with_seed(18)),
            maps: Matrices::new([1, dim, dim], identity).into(),
            biases: Matrices::zeros([1, 1, dim]).into(),
        }),
        Stage::Blend(Blend {
            subspace: subspace(9, Matrices::new([1, dim, 81], basis)),
            sigma: 0.35,
        }),
    ])
    .unwrap();
    let Plan::Patches(stages) = pipeline.plan() else { panic!("not a patch model") };
    check_contrasts(&backend.load(&pipeline).unwrap(), stages.shapes(), |picture| {
        inference::apply(stages, picture)
    });
}

pub fn the_built_in_model_matches_the_reference<B: Backend>(backend: &B) {
    let forward = Model::open("csl").unwrap();
    for model in [forward.reversed().unwrap(), forward] {
        // Noise lies far from every component, where scores are large and least exact.
        let shape = model.shapes().unwrap()[0];
        let levels = [
            faces(shape, 1, 11).into_levels(),
            noise(shape, 1, 12).into_levels(),
            vec![0; shape.len()],
            vec![255; shape.len()],
        ];
        check_patches(
            backend,
            model.pipeline(),
            &Stack::new(shape, levels.concat()).unwrap(),
            0.25,
        );
    }
}

pub fn resampling_matches_the_reference<B: Backend>(backend: &B) {
    let cases = [
        (Filter::Bicubic, [1, 1], [4, 4], [1, 1, 1]),
        (Filter::Bicubic, [1, 1], [3, 3], [23, 45, 3]),
        (Filter::Bicubic, [4, 4], [1, 1], [271, 14, 1]),
        (Filter::Bicubic, [5, 2], [7, 1], [10, 9, 2]),
        (Filter::Bicubic, [1, 1], [4, 1], [300, 5, 3]),
        (Filter::Bspline, [1, 1], [2, 2], [19, 3, 4]),
    ];
    for (filter, from, to, [width, height, channels]) in cases {
        let (stage, input) = (Resample { filter, from, to }, Shape { width, height, channels });
        let (used, output) =
            ([width - width % from[0], height - height % from[1]], stage.output(input).unwrap());
        let program = backend.load(&Pipeline::new(&[Stage::Resample(stage)]).unwrap()).unwrap();
        check(&program, [input, output], &noise(input, 3, 13), 0.01, |picture| {
            inference::resampled(filter, picture, input, used, output)
        });
    }
}

pub fn a_picture_does_not_depend_on_its_batch<B: Backend>(backend: &B) {
    let grids = [([8, 8], [4, 4]), ([15, 15], [8, 8])].map(|([width, height], patch)| Grid {
        picture: Shape::grey(width, height),
        patch,
        count: [3, 3],
    });
    let (program, shapes) = (
        backend.load(&random_model(grids, 6, 3, &mut Rng::with_seed(14))).unwrap(),
        grids.map(|grid| grid.picture),
    );
    let all = noise(shapes[0], 200, 15);
    let together = run::<f32>(&program, shapes, &all);
    for range in [0..1, 63..66, 199..200, 70..200] {
        let part =
            Stack::new(shapes[0], all.levels()[range.start * 64..range.end * 64].to_vec()).unwrap();
        assert!(
            run::<f32>(&program, shapes, &part) == together[range.start * 225..range.end * 225],
            "{range:?}"
        );
    }
}
