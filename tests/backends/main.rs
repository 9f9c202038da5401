//! One suite for every back end: each instruction set of this CPU, and the real shaders.
//!
//! The shaders run on the best hardware GPU, or else on a software driver. With neither, their
//! tests are ignored; `COUPLET_REQUIRE_GPU=1` makes that a failure.

mod engines;
mod faults;
mod kernels;
mod networks;
mod oracles;
mod programs;
#[path = "../reference/mod.rs"]
mod reference;
mod shaders;
#[path = "../support/mod.rs"]
mod support;
mod tables;

use couplet::Adapters;
use couplet::backend::Backend;
use couplet::backend::cpu::Cpu;
use couplet::backend::gpu::Gpu;
use libtest_mimic::{Arguments, Trial};

type Tests<T> = Vec<(&'static str, fn(&T))>;

macro_rules! tests {
    ($($test:path),* $(,)?) => { vec![$((stringify!($test), $test as _)),*] };
}

fn suite<B: Backend>() -> Tests<B> {
    tests![
        kernels::moments_match_the_reference::<B>,
        kernels::windows_and_projections_match_the_reference::<B>,
        kernels::expectation_matches_the_reference::<B>,
        oracles::cca_finds_the_leading_singular_vectors::<B>,
        oracles::cbt_follows_table_2_to_the_cube_roots::<B>,
        oracles::em_raises_the_likelihood_to_a_fixed_point::<B>,
        oracles::emptied_components_stay_harmless::<B>,
        programs::patch_models_match_the_reference::<B>,
        programs::the_built_in_model_matches_the_reference::<B>,
        programs::resampling_matches_the_reference::<B>,
        programs::a_picture_does_not_depend_on_its_batch::<B>,
        programs::a_lopsided_model_stays_exact::<B>,
        tables::a_lopsided_table_stays_exact::<B>,
        tables::steps_match_the_reference::<B>,
        tables::views_match_the_reference::<B>,
        networks::inference_matches_the_reference::<B>,
        networks::gradients_match_finite_differences::<B>,
        networks::a_picture_does_not_depend_on_its_batch::<B>,
    ]
}

fn trials<T: Clone + Send + 'static>(
    label: &str,
    tests: Tests<T>,
    subject: Option<T>,
) -> Vec<Trial> {
    let required = std::env::var_os("COUPLET_REQUIRE_GPU").is_some();
    let trial = |(name, test): (&str, fn(&T))| {
        let (subject, ignored) = (subject.clone(), subject.is_none() && !required);
        let run = move || {
            subject
                .map(|subject| test(&subject))
                .ok_or("no GPU and no software driver was found".into())
        };
        Trial::test(format!("{label}::{}", name.replace(' ', "").trim_end_matches("::<B>")), run)
            .with_ignored_flag(ignored)
    };
    tests.into_iter().map(trial).collect()
}

fn main() {
    let adapters = Adapters::find();
    let gpu =
        adapters.gpu(0).or(adapters.software()).ok().map(|adapter| Gpu::open(adapter).unwrap());

    let mut all = trials(
        "cpu",
        tests![
            shaders::every_variant_translates,
            shaders::every_file_is_used,
            tables::unsound_tables_are_refused
        ],
        Some(()),
    );
    for cpu in Cpu::all() {
        all.extend(trials(&format!("cpu::{}", cpu.instructions()), suite(), Some(cpu)));
    }
    for suite in [engines::suite, networks::suite, tables::suite] {
        all.extend(trials("cpu", suite(), Some(None)));
        all.extend(trials("gpu", suite(), gpu.clone().map(Some)));
    }
    all.extend(trials("gpu", suite(), gpu.clone()));
    let only_gpu = tests![
        engines::shaders_and_cpu_train_alike,
        engines::dispatches_and_bus_bytes_are_as_designed,
        engines::other_tiles_give_the_same_pictures,
        networks::shaders_and_cpu_train_alike,
        networks::a_block_is_one_dispatch_and_a_step_one_trip,
        faults::a_passing_fault_is_retried,
        faults::threads_recover_together_and_the_engine_goes_on,
        faults::a_lasting_fault_stops_a_gpu_job_and_keeps_finished_work,
        faults::a_lasting_fault_moves_an_auto_job_to_the_cpu,
        faults::training_never_uses_a_faulty_sum,
        faults::small_batches_give_the_same_pictures,
    ];
    all.extend(trials("gpu", only_gpu, gpu));
    libtest_mimic::run(&Arguments::from_args(), all).exit();
}
