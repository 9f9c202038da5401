//! Tables: their steps against the reference, and the methods that are made of them.

use couplet::backend::Backend;
use couplet::backend::gpu::Gpu;
use couplet::stage::{
    Examples, Grid, Matrices, Pipeline, Product, Rows, Search, Step, Table, Tensor, Windows,
};
use couplet::{
    Baker, Ddcm, Eigentransform, Filter, Liu, Method, Model, Pairs, Scoring, Shape, Stack,
};
use fastrand::Rng;

use crate::Tests;
use crate::engines::{engine, pairs};
use crate::kernels::{assert_close, random};
use crate::programs::{check, check_contrasts, lopsided, run};
use crate::reference::algebra::{Matrix, build, from_batch, multiply, outer};
use crate::reference::{methods, table};
use crate::support::{faces, largest_difference, noise};

fn windows(start: usize, sites: &[[usize; 2]], rows: &[[usize; 2]]) -> Windows {
    Windows { start, sites: sites.to_vec(), rows: rows.to_vec() }
}

fn grey(shape: [usize; 3]) -> Tensor {
    Matrices::new(shape, vec![0.5; shape.iter().product()]).into()
}

/// Two sites search, with keys and values of these lengths, and their results are multiplied twice.
fn random_table([key, value, count, outputs]: [usize; 4], rng: &mut Rng) -> Table {
    let mut examples = |len: usize| Examples {
        table: random([len + 1, count.div_ceil(4), 4], 0.5, rng).into(),
        windows: windows(0, &[[2, 1]], &[[len, 1]]),
    };
    let (found, made) = (3 * key, 3 * key + 2 * value);
    let search = Search {
        from: windows(0, &[[2, 2]], &[[key, 3]]),
        count,
        keys: examples(key),
        values: examples(value),
        sharpness: 8.0 / (key as f32).sqrt(),
        to: windows(found, &[[2, 1]], &[[value, 2]]),
    };
    let mut product = |from: Windows, matrices: usize, add: bool| {
        let weights =
            random([matrices, outputs, from.window()], (from.window() as f32).powf(-0.5), rng)
                .into();
        Step::Product(Product {
            from,
            weights,
            to: windows(made, &[[2, outputs], [3, 2 * outputs]], &[[outputs, 1]]),
            add,
        })
    };
    let steps = vec![
        Step::Search(Box::new(search)),
        product(windows(found, &[[2, value], [3, 0]], &[[value, 1]]), 6, false),
        product(windows(0, &[[6, 0]], &[[key, 3], [3, 1]]), 2, true),
    ];
    Table {
        read: Rows { start: 0, mean: grey([1, key, 3]) },
        steps,
        write: Rows { start: made + 1, mean: grey([5, outputs, 1]) },
    }
}

pub fn a_lopsided_table_stays_exact<B: Backend>(backend: &B) {
    let [encode, decode] = lopsided(16, 5, 81);
    let [input, code, output] =
        [[0, 16], [16, 5], [21, 81]].map(|[start, len]| windows(start, &[[1, 0]], &[[len, 1]]));
    let product = |from, weights: Matrices, to| {
        Step::Product(Product { from, weights: weights.into(), to, add: false })
    };
    let table = Table {
        read: Rows { start: 0, mean: grey([4, 4, 1]) },
        steps: vec![product(input, encode, code.clone()), product(code, decode, output)],
        write: Rows { start: 21, mean: grey([9, 9, 1]) },
    };
    let program = backend.load(&Pipeline::new(&Vec::from(table.clone())).unwrap()).unwrap();
    check_contrasts(&program, table.shapes(), |picture| table::apply(&table, picture));
}

pub fn steps_match_the_reference<B: Backend>(backend: &B) {
    let mut rng = Rng::with_seed(1);
    for (sizes, count) in
        [([1, 1, 1, 1], 1), ([5, 25, 30, 9], 65), ([23, 3, 101, 4], 161), ([128, 127, 133, 17], 3)]
    {
        let table = random_table(sizes, &mut rng);
        let (program, shapes) = (
            backend.load(&Pipeline::new(&Vec::from(table.clone())).unwrap()).unwrap(),
            table.shapes(),
        );
        let all = noise(shapes[0], count, 2);
        check(&program, shapes, &all, 0.02, |picture| table::apply(&table, picture));

        let last = Stack::new(shapes[0], all.pictures().last().unwrap().to_vec()).unwrap();
        assert!(run::<f32>(&program, shapes, &all).ends_with(&run::<f32>(&program, shapes, &last)));
    }
}

pub fn views_match_the_reference<B: Backend>(backend: &B) {
    let (picture, mut rng) = (Shape::grey(7, 5), Rng::with_seed(3));
    let (pictures, basis) = (noise(picture, 70, 4), random([5, 3, 7], 1.0, &mut rng));
    let whole = Grid { picture, patch: [7, 5], count: [1, 1] };
    let levels = backend.windows(&pictures, &Matrices::zeros([5, 7, 1]), &whole).unwrap();
    let codes = backend
        .project(&backend.view(&levels, &windows(0, &[[5, 7]], &[[7, 1]])).unwrap(), &basis)
        .unwrap();
    let views = [windows(1, &[[2, 1]], &[[5, 3]]), windows(9, &[[2, 2]], &[[3, 7], [2, 1]])];
    let found = backend
        .moments(
            &backend.view(&codes, &views[0]).unwrap(),
            &backend.view(&levels, &views[1]).unwrap(),
        )
        .unwrap();

    let levels = build(35, 70, |level, n| f64::from(pictures.levels()[35 * n + level]) / 255.0);
    let codes: Matrix = (0..5)
        .flat_map(|y| multiply(&from_batch(&basis, y), &levels[7 * y..][..7].to_vec()))
        .collect();
    for site in 0..2 {
        let pick = |all: &Matrix, view| {
            table::rows(view, site).iter().map(|&row| all[row].clone()).collect()
        };
        assert_close(
            &from_batch(&found, site),
            &outer(&pick(&codes, &views[0]), &pick(&levels, &views[1])),
            1e-5,
            site,
        );
    }
}

pub fn unsound_tables_are_refused(_: &()) {
    fn product(table: &mut Table, index: usize) -> &mut Product {
        let Step::Product(product) = &mut table.steps[index] else { panic!("not a product") };
        product
    }
    let damages: [fn(&mut Table); 8] = [
        |table| table.write.start += 100,
        |table| table.read.start = 1,
        |table| table.steps.swap(0, 1),
        |table| product(table, 1).add = true,
        |table| product(table, 1).to.sites[0][1] = 0,
        |table| product(table, 2).from.start = 16,
        |table| product(table, 2).from.rows[0] = [2, usize::MAX],
        |table| product(table, 2).from.sites = vec![[usize::MAX, 0], [2, 0]],
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        let mut table = random_table([2, 5, 4, 3], &mut Rng::with_seed(5));
        damage(&mut table);
        assert!(Pipeline::new(&Vec::from(table)).is_err(), "damage {index}");
    }
}

pub fn suite() -> Tests<Option<Gpu>> {
    vec![
        ("tables::methods_match_their_papers", methods_match_their_papers),
        ("tables::tuned_methods_beat_bicubic", tuned_methods_beat_bicubic),
        ("tables::degenerate_pairs_give_right_answers", degenerate_pairs_give_right_answers),
    ]
}

fn methods_match_their_papers(gpu: &Option<Gpu>) {
    let engine = engine(gpu.as_ref(), 2);
    let make = |shape, scale, count, seed| engine.shrink(faces(shape, count, seed), scale).unwrap();
    let check =
        |seen: &Pairs, method: Method, reference: &dyn Fn(&Stack, &serde_json::Value) -> Matrix| {
            let (model, shape) = (engine.train(seen, method).unwrap(), seen.target().shape());
            let new = make(shape, shape.width / seen.source().shape().width, 1, 9);
            let found = engine.load(&model).unwrap().apply(new.source()).unwrap();
            let expected = reference(new.source(), &model.info().settings).concat();
            let misses = found
                .levels()
                .iter()
                .zip(expected)
                .map(|(&found, own)| (f64::from(found) - 255.0 * own.clamp(0.0, 1.0)).abs());
            let worst = misses.fold(0.0, f64::max);
            assert!(worst < 0.6, "{}: off by {worst} levels", model.name());
        };
    let tuned = |settings: &serde_json::Value, name: &str| settings[name].as_f64().unwrap();

    let seen = make(Shape::grey(28, 10), 2, 70, 1);
    check(&seen, Ddcm::default().grid(3, 4).into(), &|new, _| {
        methods::ddcm(&seen, new, [&[0, 10, 19, 28], &[0, 3, 6, 8, 10]])
    });
    // Sources with more pixels than there are pairs, and with fewer.
    for seen in [make(Shape::grey(14, 12), 2, 20, 2), make(Shape::grey(12, 9), 3, 30, 3)] {
        check(&seen, Eigentransform::default().dim(6).into(), &|new, _| {
            methods::eigentransform(&seen, new, 6)
        });
        check(&seen, Baker::default().into(), &|new, own| {
            methods::baker(&seen, new, tuned(own, "softness"), tuned(own, "noise"))
        });
    }
    let seen = make(Shape::grey(18, 12), 2, 13, 4);
    check(&seen, Liu::default().into(), &|new, own| {
        methods::liu(&seen, new, tuned(own, "prior"), tuned(own, "softness"))
    });
}

fn all() -> [Method; 4] {
    [
        Ddcm::default().into(),
        Eigentransform::default().into(),
        Baker::default().into(),
        Liu::default().into(),
    ]
}

fn tuned_methods_beat_bicubic(gpu: &Option<Gpu>) {
    let (seen, unseen, cpu) = (pairs(24, 4, 120, 5), pairs(24, 4, 20, 6), engine(None, 1));
    let psnr = |model: &Model| {
        let results = cpu.load(model).unwrap().apply(unseen.source()).unwrap();
        Scoring::default().compare(&results, unseen.target()).unwrap().psnr
    };
    let bicubic = psnr(&Model::enlarging(Filter::Bicubic, 4).unwrap());
    for method in all() {
        let [model, again] = [1, 3]
            .map(|threads| engine(gpu.as_ref(), threads).train(&seen, method.clone()).unwrap());
        let stored = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
        assert!(stored.checksum() == again.checksum() && stored.info().format == 2);
        assert!(
            psnr(&stored) > bicubic + 0.3,
            "{}: {} dB against {bicubic}",
            method.name(),
            psnr(&stored)
        );
    }
}

fn degenerate_pairs_give_right_answers(gpu: &Option<Gpu>) {
    let engine = engine(gpu.as_ref(), 2);
    for (side, count, copies) in [(8, 1, 1), (8, 1, 14), (2, 1, 13)] {
        let levels = faces(Shape::grey(side, side), count, 7).levels().repeat(copies);
        let pairs = engine.shrink(Stack::new(Shape::grey(side, side), levels).unwrap(), 2).unwrap();
        for method in all() {
            let model = engine.train(&pairs, method.clone()).unwrap();
            let found = engine.load(&model).unwrap().apply(pairs.source()).unwrap();
            assert!(
                largest_difference(found.levels(), pairs.target().levels()) <= 1,
                "{method:?} on {copies} of {side}"
            );
        }
    }
}
