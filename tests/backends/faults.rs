//! A failing GPU never yields a saved picture. Each test breaks a device of its own.

use std::iter::{once, repeat_n};
use std::path::Path;

use couplet::backend::gpu::{Fault, Gpu};
use couplet::{
    Csl, Device, Engine, ErrorKind, Job, Method, Model, Network, Options, Shape, Summary,
};

use crate::engines::pairs;
use crate::support::{largest_difference, noise};

const FAULTS: [Fault; 6] = [
    Fault::Lost,
    Fault::LostInWait,
    Fault::Allocation,
    Fault::Timeout,
    Fault::Zeros,
    Fault::Dropped,
];

fn faulty(gpu: &Gpu, device: Device, faults: impl IntoIterator<Item = Option<Fault>>) -> Engine {
    faulty_with(1, gpu, device, faults)
}

fn faulty_with(
    threads: usize,
    gpu: &Gpu,
    device: Device,
    faults: impl IntoIterator<Item = Option<Fault>>,
) -> Engine {
    let gpu = Gpu::open(gpu.adapter()).unwrap();
    gpu.inject(faults);
    Engine::with_gpu(device, gpu, threads).unwrap()
}

pub fn cpu() -> Engine {
    Engine::new(Device::Cpu).unwrap()
}

pub fn a_passing_fault_is_retried(gpu: &Gpu) {
    let (model, small) = (Model::open("csl").unwrap(), noise(Shape::grey(24, 30), 300, 1));
    let expected = cpu().load(&model).unwrap().apply(&small).unwrap();
    for fault in FAULTS {
        let runner = faulty(gpu, Device::Gpu(0), [Some(fault)]).load(&model).unwrap();
        assert!(
            largest_difference(runner.apply(&small).unwrap().levels(), expected.levels()) <= 1,
            "{fault:?}"
        );
        assert!(!runner.device().contains("cpu"));
    }
}

/// Colour makes the threads meet the fault from inside parallel work.
pub fn threads_recover_together_and_the_engine_goes_on(gpu: &Gpu) {
    let model = cpu().train(&pairs(16, 2, 50, 3), Csl::default()).unwrap();
    let small = noise(Shape { width: 8, height: 8, channels: 3 }, 4000, 1);
    let expected = cpu().load(&model).unwrap().apply(&small).unwrap();
    for fault in FAULTS {
        let engine = faulty_with(4, gpu, Device::Gpu(0), [None, Some(fault)]);
        for _ in 0..2 {
            let found = engine.load(&model).unwrap().apply(&small).unwrap();
            assert!(largest_difference(found.levels(), expected.levels()) <= 1, "{fault:?}");
        }
    }
}

/// Runs a folder of 600 pictures, which is two batches. Returns the number of outputs, each checked.
fn run_job(engine: &Engine, folder: &Path) -> (Summary, usize) {
    let (model, small) = (Model::open("bicubic").unwrap(), noise(Shape::grey(5, 4), 600, 2));
    std::fs::create_dir_all(folder.join("in")).unwrap();
    for (index, levels) in small.pictures().enumerate() {
        image::save_buffer(
            folder.join(format!("in/{index:03}.png")),
            levels,
            5,
            4,
            image::ColorType::L8,
        )
        .unwrap();
    }
    let summary = Job::new([folder.join("in")], folder.join("out"), Options::default())
        .unwrap()
        .run(engine, &model)
        .unwrap();
    let expected = cpu().load(&model).unwrap().apply(&small).unwrap();
    let saved = expected.pictures().enumerate().filter_map(|(index, expected)| {
        Some((image::open(folder.join(format!("out/{index:03}.png"))).ok()?, expected))
    });
    (
        summary,
        saved
            .inspect(|(found, expected)| {
                assert!(largest_difference(found.as_bytes(), expected) <= 1)
            })
            .count(),
    )
}

fn from_the_second_batch(fault: Fault) -> impl Iterator<Item = Option<Fault>> {
    once(None).chain(repeat_n(Some(fault), 99))
}

pub fn a_lasting_fault_stops_a_gpu_job_and_keeps_finished_work(gpu: &Gpu) {
    for fault in FAULTS {
        let folder = tempfile::tempdir().unwrap();
        let (summary, saved) =
            run_job(&faulty(gpu, Device::Gpu(0), from_the_second_batch(fault)), folder.path());
        assert_eq!(
            (summary.error.map(|error| error.kind()), summary.counts.done, saved),
            (Some(ErrorKind::Device), 512, 512),
            "{fault:?}"
        );
        let (summary, saved) = run_job(&cpu(), folder.path());
        assert_eq!((summary.counts.already_done, summary.counts.done, saved), (512, 88, 600));
    }
}

pub fn a_lasting_fault_moves_an_auto_job_to_the_cpu(gpu: &Gpu) {
    for fault in FAULTS {
        let (summary, saved) = run_job(
            &faulty(gpu, Device::Auto, from_the_second_batch(fault)),
            tempfile::tempdir().unwrap().path(),
        );
        assert!(
            summary.is_complete() && saved == 600 && summary.device.contains(", then cpu"),
            "{fault:?}: {summary:?}"
        );
    }
}

pub fn training_never_uses_a_faulty_sum(gpu: &Gpu) {
    let network = Network::default().channels(4).blocks(1).batch(1).steps(9);
    let methods: [Method; 2] = [Csl::default().dim(4).components(2).into(), network.into()];
    let pairs = pairs(16, 2, 50, 3);
    for (fault, settings) in
        FAULTS.into_iter().flat_map(|fault| methods.each_ref().map(|own| (fault, own)))
    {
        let expected = cpu().train(&pairs, settings.clone()).unwrap();
        let faults = || repeat_n(None, 7).chain([Some(fault)]);
        assert_eq!(
            faulty(gpu, Device::Gpu(0), faults())
                .train(&pairs, settings.clone())
                .unwrap_err()
                .kind(),
            ErrorKind::Device
        );
        assert_eq!(
            faulty(gpu, Device::Auto, faults()).train(&pairs, settings.clone()).unwrap().checksum(),
            expected.checksum()
        );
    }
}

/// Many batches in flight from several threads, strips that start inside pictures, and a batch in
/// several submissions.
pub fn small_batches_give_the_same_pictures(gpu: &Gpu) {
    let small = gpu.reopen(4096).unwrap();
    let learned = cpu().train(&pairs(16, 2, 50, 3), Csl::default().components(2)).unwrap();
    let colour = |width, height| Shape { width, height, channels: 3 };
    let cases = [
        (learned, noise(Shape::grey(8, 8), 700, 4)),
        (Model::open("photo").unwrap(), noise(Shape::grey(15, 17), 2, 7)),
        (Model::open("bspline").unwrap(), noise(colour(7, 23), 5, 5)),
        (Model::shrinking(3).unwrap(), noise(colour(17, 50), 4, 6)),
    ];
    for (model, pictures) in cases {
        let [whole, pieces] = [gpu, &small].map(|gpu| {
            Engine::with_gpu(Device::Gpu(0), gpu.clone(), 4).unwrap().load(&model).unwrap()
        });
        let expected = whole.apply(&pictures).unwrap();
        std::thread::scope(|scope| {
            (0..4).for_each(|_| {
                drop(scope.spawn(|| assert!(pieces.apply(&pictures).unwrap() == expected)))
            })
        });
    }
}
