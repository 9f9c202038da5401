//! Networks: inference and gradients against the reference, tiles, and whole training runs.

use std::ops::ControlFlow;
use std::sync::Arc;

use couplet::backend::cpu::Cpu;
use couplet::backend::gpu::Gpu;
use couplet::backend::{Backend, ERROR_FLOOR, Program};
use couplet::stage::{Block, Cells, Convolution, Embed, Enlarge, Net, Pipeline, Plan};
use couplet::{
    Degrade, ErrorKind, Filter, Model, Network, Pairs, Scoring, Shape, Stack, Step, Style, Training,
};
use fastrand::Rng;

use crate::Tests;
use crate::engines::{engine, pairs};
use crate::kernels::random;
use crate::programs::{check, run};
use crate::reference::network;
use crate::support::{faces, largest_difference, noise};

/// Size of the grid, channels, blocks, scale, whether it is aligned, and pictures. They straddle the
/// CPU's tiles, blocks, groups and chunks, and the GPU's workgroups and runs.
const CASES: [([usize; 2], usize, usize, usize, bool, usize); 8] = [
    ([2, 1], 1, 1, 2, false, 1),
    ([8, 8], 16, 2, 4, true, 2),
    ([13, 6], 24, 1, 3, false, 5),
    ([37, 27], 3, 2, 2, true, 1),
    ([3, 5], 49, 1, 8, false, 2),
    ([9, 8], 5, 1, 4, false, 2),
    ([3, 2], 17, 2, 4, true, 3),
    ([5, 1], 4, 1, 3, false, 2),
];

/// The colours of the last cases, which keep the size.
const STYLES: [[usize; 2]; 3] = [[3, 1], [1, 3], [3, 3]];

/// Also returns sources, whose left part is flat.
fn case(index: usize) -> (Net, Stack) {
    let ([width, height], channels, blocks, scale, aligned, count) = CASES[index];
    let mut rng = Rng::with_seed(index as u64);
    let positions = aligned.then(|| random([height, width, channels], 0.5, &mut rng).into());
    let colours = (index + STYLES.len()).checked_sub(CASES.len()).map(|style| STYLES[style]);
    let [inputs, outputs] =
        colours.map_or([25, scale * scale], |own| own.map(|own| own * scale * scale));
    let shape = colours.map_or(Shape::grey(width, height), |[channels, _]| Shape {
        width: width * scale,
        height: height * scale,
        channels,
    });
    let cells = colours.map(|colours| Cells {
        colours,
        size: aligned.then_some(shape.size()),
        base: random([1, inputs, outputs], 0.1, &mut rng).into(),
    });
    let mut layer = |shape @ [taps, inputs, outputs]: [usize; 3]| Convolution {
        weights: random(shape, ((taps * inputs) as f32).powf(-0.5), &mut rng).into(),
        biases: random([1, 1, outputs], 0.3, &mut rng).into(),
    };
    let embed = Embed { convolution: layer([1, inputs, channels]), positions };
    let block = |_| Block {
        spatial: layer([9, channels, channels]),
        pointwise: layer([1, channels, channels]),
    };
    let blocks = (0..blocks).map(block).collect();
    let net = Net {
        cells,
        embed,
        blocks,
        enlarge: Enlarge { convolution: layer([9, channels, outputs]), scale },
    };

    let mut levels = noise(shape, count, 1).into_levels();
    levels.chunks_mut(shape.row_len()).for_each(|row| row[..shape.row_len() / 2].fill(90));
    (net, Stack::new(shape, levels).unwrap())
}

fn check_net(backend: &impl Backend, net: &Net, input: &Stack, slack: f64) {
    let program = backend.load(&Pipeline::new(&Vec::from(net.clone())).unwrap()).unwrap();
    check(&program, net.shapes(input.shape()), input, slack, |picture| {
        network::apply(net, picture, input.shape())
    });
}

pub fn inference_matches_the_reference<B: Backend>(backend: &B) {
    for (net, input) in (0..CASES.len()).map(case) {
        check_net(backend, &net, &input, 0.01);
        if net.cells.is_some() && net.only_size().is_none() {
            // These end inside a cell.
            for (width, height) in [(1, 1), (14, 7)] {
                check_net(
                    backend,
                    &net,
                    &noise(Shape { width, height, ..input.shape() }, 3, 2),
                    0.01,
                );
            }
        }
    }
    for (name, shape) in [("face", Shape::grey(24, 30)), ("photo", Shape::grey(9, 14))] {
        let model = Model::open(name).unwrap();
        let Plan::Net(net) = model.pipeline().plan() else { panic!("not a network") };
        check_net(backend, net, &faces(shape, 1, 2), 0.1);
    }
}

pub fn gradients_match_finite_differences<B: Backend>(backend: &B) {
    for (index, (net, sources)) in (0..CASES.len()).map(case).enumerate() {
        let (shape, mut workspace) = (sources.shape(), B::Workspace::default());
        let targets = |seed| noise(net.shapes(shape)[1], sources.count(), seed);
        // An earlier batch must leave nothing behind.
        let [earlier, batch] =
            [3, 4].map(|seed| Pairs::new(sources.clone(), targets(seed)).unwrap());
        backend.gradient(&mut workspace, &net, &earlier).unwrap();
        let found = backend.gradient(&mut workspace, &net, &batch).unwrap();

        let errors = |net: &Net| {
            let pairs = sources.pictures().zip(batch.target().pictures());
            pairs
                .map(|(source, target)| network::error(net, [source, target], shape))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            (found.errors.len(), found.tensors.len()),
            (sources.count(), net.tensors().count())
        );
        for (&found, expected) in found.errors.iter().zip(errors(&net)) {
            assert!((f64::from(found) / expected - 1.0).abs() < 1e-4, "case {index}");
        }
        let mut rng = Rng::with_seed(5);
        for (tensor, gradient) in found.tensors.iter().enumerate() {
            // The slope along a random direction tests every value of a tensor at once.
            let direction = random(gradient.shape(), 1e-6, &mut rng);
            let moved = |sign: f32| {
                let mut moved = net.clone();
                let values = Arc::make_mut(moved.tensors_mut().nth(tensor).unwrap()).values_mut();
                values
                    .iter_mut()
                    .zip(direction.values())
                    .for_each(|(value, step)| *value += sign * step);
                let values = values.to_vec();
                (
                    errors(&moved)
                        .iter()
                        .map(|error| (error + f64::from(ERROR_FLOOR)).ln())
                        .sum::<f64>(),
                    values,
                )
            };
            let ((high, above), (low, below)) = (moved(1.0), moved(-1.0));
            let terms = gradient.values().iter().zip(above.iter().zip(below));
            let terms: Vec<_> = terms
                .map(|(&slope, (above, below))| f64::from(slope) * f64::from(above - below))
                .collect();
            let (change, size) = (
                terms.iter().sum::<f64>(),
                terms.iter().map(|term| term * term).sum::<f64>().sqrt(),
            );
            assert!(
                (change - (high - low)).abs() <= 2e-3 * size,
                "case {index}, tensor {tensor}: {change:e} against {:e}",
                high - low
            );
        }
    }
}

pub fn a_picture_does_not_depend_on_its_batch<B: Backend>(backend: &B) {
    let (net, all) = case(2);
    let (program, shapes) = (
        backend.load(&Pipeline::new(&Vec::from(net.clone())).unwrap()).unwrap(),
        net.shapes(all.shape()),
    );
    let together = run::<f32>(&program, shapes, &all);
    // A larger picture leaves its values in the buffers.
    run::<f32>(&program, net.shapes(Shape::grey(21, 23)), &noise(Shape::grey(21, 23), 1, 6));
    for (picture, expected) in all.pictures().zip(together.chunks(shapes[1].len())) {
        assert!(
            run::<f32>(&program, shapes, &Stack::new(shapes[0], picture.to_vec()).unwrap())
                == expected
        );
    }
}

pub fn suite() -> Tests<Option<Gpu>> {
    vec![
        ("networks::tiles_equal_the_whole", tiles_equal_the_whole),
        ("networks::flat_pictures_stay_flat", flat_pictures_stay_flat),
        ("networks::training_beats_bicubic", training_beats_bicubic),
        ("networks::a_style_is_learned_both_ways", a_style_is_learned_both_ways),
        (
            "networks::a_stopped_training_goes_on_to_the_same_model",
            a_stopped_training_goes_on_to_the_same_model,
        ),
    ]
}

fn tiny() -> Network {
    Network::default().channels(8).blocks(1).batch(4)
}

fn tiles_equal_the_whole(gpu: &Option<Gpu>) {
    let trained = engine(None, 1).train(&pairs(16, 2, 10, 1), tiny().steps(80)).unwrap();
    let same = faces(Shape::grey(16, 16), 10, 1);
    let styled = Pairs::new(same.clone(), Style::PosterEdge.render(&same).unwrap()).unwrap();
    let style = engine(None, 1).train(&styled, tiny().steps(80)).unwrap();
    for (model, shape, count) in [
        (style.clone(), Shape::grey(2101, 9), 2),
        (style, Shape::grey(6, 1027), 1),
        (trained, Shape::grey(330, 645), 2),
        (Model::open("photo").unwrap(), Shape::grey(333, 5), 1),
    ] {
        let input = faces(shape, count, 7);
        let tiled = engine(gpu.as_ref(), 2).load(&model).unwrap().apply(&input).unwrap();
        let whole = run::<f32>(
            &Cpu::default().load(model.pipeline()).unwrap(),
            [shape, tiled.shape()],
            &input,
        );
        assert!(
            tiled
                .levels()
                .iter()
                .zip(whole)
                .all(|(&level, whole)| (f64::from(level) - 255.0 * whole).abs() < 0.52)
        );
    }
}

fn flat_pictures_stay_flat(gpu: &Option<Gpu>) {
    let rgba = |width, height| Shape { width, height, channels: 4 };
    for (name, shape) in
        [("photo", Shape::grey(1, 1)), ("photo", rgba(7, 2)), ("face", Shape::grey(24, 30))]
    {
        let runner = engine(gpu.as_ref(), 1).load(&Model::open(name).unwrap()).unwrap();
        for pixel in [[0_u8; 4], [255; 4], [77, 200, 3, 128]] {
            let flat = |shape: Shape| pixel[..shape.channels].repeat(shape.width * shape.height);
            let found = runner.apply(&Stack::new(shape, flat(shape)).unwrap()).unwrap();
            assert_eq!(
                (found.shape().width, found.levels()),
                (4 * shape.width, &flat(found.shape())[..])
            );
        }
    }
}

fn training_beats_bicubic(gpu: &Option<Gpu>) {
    let cpu = engine(None, 1);
    for scale in [2, 3, 4, 8] {
        let (seen, unseen) = (pairs(24, scale, 60, 8), pairs(24, scale, 20, 9));
        // Sources that are no shrinking of the targets are learned from as they are.
        let negative = |pairs: &Pairs| {
            let source = pairs.source();
            let levels = source.levels().iter().map(|level| 255 - level).collect();
            Pairs::new(Stack::new(source.shape(), levels).unwrap(), pairs.target().clone()).unwrap()
        };
        let (seen, unseen) =
            if scale == 3 { (negative(&seen), negative(&unseen)) } else { (seen, unseen) };
        let settings = tiny().aligned(scale > 2).degrade(Degrade::Clean).steps(150).rate(2.0);
        let model = engine(gpu.as_ref(), 2).train(&seen, settings).unwrap();
        let [learned, bicubic] =
            [model, Model::enlarging(Filter::Bicubic, scale).unwrap()].map(|model| {
                let results = cpu.load(&model).unwrap().apply(unseen.source()).unwrap();
                Scoring::default().compare(&results, unseen.target()).unwrap().psnr
            });
        assert!(learned > bicubic + 0.2, "x{scale}: {learned} dB against {bicubic}");
    }
}

fn a_style_is_learned_both_ways(gpu: &Option<Gpu>) {
    // A halftone's screen is tied to the pixels, so crops that were shifted or mirrored would blur it.
    let [seen, unseen] = [(40, 1), (10, 2)].map(|(count, seed)| {
        let photos = faces(Shape::grey(20, 24), count, seed);
        Pairs::new(photos.clone(), Style::Halftone.render(&photos).unwrap()).unwrap()
    });
    for aligned in [false, true] {
        let model = engine(gpu.as_ref(), 2)
            .train(&seen, tiny().channels(16).aligned(aligned).steps(150).rate(2.0))
            .unwrap();
        let psnr = |model: &Model, input, truth| {
            let results = engine(None, 1).load(model).unwrap().apply(input).unwrap();
            Scoring::default().compare(&results, truth).unwrap().psnr
        };
        let there = psnr(&model, unseen.source(), unseen.target());
        let back = psnr(&model.reversed().unwrap(), unseen.target(), unseen.source());
        assert!(there > 20.0 && back > 24.0, "{there} dB to the style, and {back} back");
    }
}

fn a_stopped_training_goes_on_to_the_same_model(gpu: &Option<Gpu>) {
    let (sets, folder) = ([pairs(16, 2, 6, 10), pairs(10, 2, 3, 11)], tempfile::tempdir().unwrap());
    let train = |threads, seed, training: &Training| {
        engine(gpu.as_ref(), threads)
            .train_on(&sets, &tiny().steps(9).seed(seed).into(), training)
            .map(|(model, _)| model)
    };
    let whole = train(1, 0, &Training::default()).unwrap();

    let stop = |step: &Step| {
        if step.done.is_multiple_of(4) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut training = Training::default();
    training.checkpoint = Some(folder.path().join("state"));
    training.watch = Some(&stop);
    for done in ["4 of 9", "8 of 9"] {
        let error = train(3, 0, &training).unwrap_err();
        assert!(error.kind() == ErrorKind::Stopped && error.cause().contains(done), "{error}");
    }
    assert!(
        train(1, 1, &training).unwrap_err().cause().contains("8 steps of a training with other")
    );
    assert_eq!(train(2, 0, &training).unwrap().checksum(), whole.checksum());
    assert_ne!(train(1, 1, &Training::default()).unwrap().checksum(), whole.checksum());
}

pub fn shaders_and_cpu_train_alike(gpu: &Gpu) {
    let seen = pairs(24, 4, 10, 12);
    let [on_gpu, on_cpu, bicubic] =
        [(Some(gpu), 1.0), (None, 1.0), (None, 1e-9)].map(|(gpu, rate)| {
            let model =
                engine(gpu, 2).train(&seen, tiny().aligned(true).steps(60).rate(rate)).unwrap();
            engine(None, 1).load(&model).unwrap().apply(seen.source()).unwrap()
        });
    assert!(largest_difference(on_gpu.levels(), on_cpu.levels()) <= 1);
    assert!(largest_difference(on_cpu.levels(), bicubic.levels()) > 3);
}

pub fn a_block_is_one_dispatch_and_a_step_one_trip(gpu: &Gpu) {
    let gpu = Gpu::open(gpu.adapter()).unwrap();
    let (net, sources) = case(1);
    let program = gpu.load(&Pipeline::new(&Vec::from(net.clone())).unwrap()).unwrap();
    let shapes = net.shapes(sources.shape());
    let profile = gpu
        .profile(|| program.run(shapes, sources.levels(), &mut vec![0; 2 * shapes[1].len()]))
        .unwrap();
    let dispatches: usize = profile.kernels.values().map(|kernel| kernel.dispatches).sum();
    assert_eq!(
        (dispatches, profile.round_trips, profile.bytes_down),
        (net.blocks.len() + 5, 1, 2 * shapes[1].len())
    );

    let batch = Pairs::new(sources, noise(shapes[1], 2, 1)).unwrap();
    let profile =
        gpu.profile(|| gpu.gradient(&mut Default::default(), &net, &batch).map(drop)).unwrap();
    assert_eq!(profile.round_trips, 1);
}
