//! The CPU back end: vector instructions chosen at run time, on the current rayon pool.

mod expectation;
mod gates;
mod moments;
mod narrow;
mod net;
mod patches;
mod resample;
mod samples;
mod search;
mod simd;
mod table;
mod transpose;

use std::hint::black_box;

use pulp::Arch;

use self::net::NetProgram;
pub use self::net::Workspace;
use self::patches::PatchProgram;
pub(crate) use self::resample::Resampler;
pub use self::samples::Samples;
pub(crate) use self::simd::LANES;
use self::simd::{Lanes, product, vectorised};
use self::table::TableProgram;
use super::panels::ROWS;
use super::{Backend, Cell, Expectation, Gradient, Program, Side};
use crate::Result;
use crate::picture::{Level, Pairs, Shape, Stack};
use crate::stage::{Grid, Matrices, Net, Pipeline, Plan, Resample, Windows};

/// The processor, with one of its instruction sets.
#[derive(Clone, Copy, Debug)]
pub struct Cpu(Arch);

impl Default for Cpu {
    /// With the widest vectors that it has.
    fn default() -> Self {
        Self(Arch::new())
    }
}

impl Cpu {
    /// Every instruction set that runs here, the widest first.
    pub fn all() -> Vec<Self> {
        let mut all = vec![Self::default()];
        #[cfg(target_arch = "x86_64")]
        all.extend(pulp::x86::V3::try_new().map(|simd| Self(Arch::V3(simd))));
        all.push(Self(Arch::Scalar));
        all.dedup_by_key(|cpu| cpu.instructions());
        all
    }

    /// The name of the instruction set.
    pub fn instructions(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Arch::V3(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(_) => "NEON",
            _ => "scalar",
        }
    }

    /// The multiply-adds a second of the product kernel, with all data in the first-level cache,
    /// on every thread of the current pool at once.
    pub fn peak(self) -> f64 {
        const DEPTH: usize = 80;
        const REPEATS: usize = 10_000;
        let (panel, rows) = ([[1.0; ROWS]; 1 + DEPTH], [Lanes::ZERO; DEPTH]);
        let seconds = |_| {
            let start = std::time::Instant::now();
            rayon::broadcast(|_| {
                let mut tile = [Lanes::ZERO; ROWS];
                vectorised!(self.0, |simd| for _ in 0..REPEATS {
                    product(simd, black_box(&panel), black_box(&rows).iter(), black_box(&mut tile));
                });
            });
            start.elapsed().as_secs_f64()
        };
        (rayon::current_num_threads() * REPEATS * DEPTH * ROWS * LANES) as f64
            / (0..200).map(seconds).fold(f64::MAX, f64::min)
    }
}

/// Tells `RUST_LOG=cost=debug` what a step's products would take if done plainly.
fn log_cost(multiply_adds: impl FnOnce() -> usize) {
    log::debug!(target: "cost", "{} multiply-adds", multiply_adds());
}

impl Backend for Cpu {
    type Samples = Samples;
    type Program = CpuProgram;
    type Workspace = Workspace;

    fn windows(&self, pictures: &Stack, mean: &Matrices, grid: &Grid) -> Result<Samples> {
        Ok(Samples::windows(self.0, pictures, mean, grid))
    }

    fn columns(&self, matrices: &Matrices) -> Result<Samples> {
        Ok(Samples::columns(matrices))
    }

    fn view(&self, samples: &Samples, windows: &Windows) -> Result<Samples> {
        Ok(samples.view(windows))
    }

    fn project(&self, samples: &Samples, basis: &Matrices) -> Result<Samples> {
        log_cost(|| basis.values().len() * samples.count);
        Ok(samples.project(self.0, basis))
    }

    fn moments(&self, left: &Samples, right: &Samples) -> Result<Matrices> {
        log_cost(|| left.patches * left.width * right.width * left.count);
        Ok(moments::moments(self.0, left, right))
    }

    fn expectation(
        &self,
        sides: [Side<'_, Samples>; 2],
        wanted: &[[usize; 2]],
    ) -> Result<Expectation> {
        // Two triangles of scores, and then a triangle or a square for each moment.
        let (samples, gates) = sides[0];
        let halves: usize =
            wanted.iter().map(|[left, right]| if left == right { 1 } else { 2 }).sum();
        log_cost(|| gates.whitening.values().len() * (2 + halves) * samples.count);
        Ok(expectation::expectation(self.0, sides, wanted))
    }

    fn gradient(&self, workspace: &mut Workspace, net: &Net, batch: &Pairs) -> Result<Gradient> {
        let places = || Cell::of(net).grid(batch.target().shape()).len() * batch.count();
        log_cost(|| 3 * net.multiply_adds() * places());
        Ok(workspace.gradient(self.0, net, batch))
    }

    fn load(&self, pipeline: &Pipeline) -> Result<CpuProgram> {
        let kind = match pipeline.plan() {
            Plan::Resample(stage) => Kind::Resample(*stage),
            Plan::Patches(patches) => Kind::Patches(Box::new(PatchProgram::new(patches))),
            Plan::Net(net) => Kind::Net(Box::new(NetProgram::new(self.0, net))),
            Plan::Table(table) => Kind::Table(Box::new(TableProgram::new(table))),
        };
        Ok(CpuProgram { cpu: *self, kind, pipeline: pipeline.clone() })
    }
}

/// A pipeline with its weights packed for the CPU.
pub struct CpuProgram {
    cpu: Cpu,
    kind: Kind,
    pipeline: Pipeline,
}

enum Kind {
    Resample(Resample),
    Patches(Box<PatchProgram>),
    Net(Box<NetProgram>),
    Table(Box<TableProgram>),
}

impl Program for CpuProgram {
    fn run<T: Level>(&self, shapes: [Shape; 2], input: &[T], output: &mut [T]) -> Result<()> {
        log_cost(|| self.pipeline.multiply_adds(shapes[0]) * (input.len() / shapes[0].len()));
        match &self.kind {
            Kind::Patches(program) => program.run(self.cpu.0, input, output),
            Kind::Net(program) => program.run(self.cpu.0, shapes, input, output),
            Kind::Table(program) => program.run(self.cpu.0, input, output),
            Kind::Resample(stage) => {
                Resampler::new(self.cpu.0, stage, shapes).run_rounded(input, output)
            }
        }
        Ok(())
    }
}
