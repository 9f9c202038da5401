//! The GPU back end: the WGSL kernels in `shaders/`, through wgpu.

mod adapters;
mod device;
mod fault;
mod gradient;
mod net;
mod patches;
mod profile;
mod resample;
mod samples;
mod shader;
mod stream;
mod submit;
mod table;
mod tiles;
mod visible;

use std::sync::Arc;

pub use self::adapters::{Adapter, Adapters};
use self::device::Device;
pub use self::fault::Fault;
use self::fault::Faults;
pub use self::gradient::Workspace;
use self::net::NetProgram;
use self::patches::PatchProgram;
pub use self::profile::{Kernel, Peak, Profile};
pub use self::samples::Samples;
pub use self::shader::{Finish, Shader};
use self::stream::Slots;
use self::table::TableProgram;
pub use self::tiles::{Footprint, Tiles};
use super::{Backend, Expectation, Gradient, Program, Side};
use crate::Result;
use crate::picture::{Level, Pairs, Shape, Stack};
use crate::stage::{Grid, Matrices, Net, Pipeline, Plan, Resample, Windows};

/// An open GPU. Clones share it.
#[derive(Clone)]
pub struct Gpu {
    device: Arc<Device>,
    slots: Arc<Slots>,
    /// How many times smaller than usual its batches and submissions are.
    smaller: usize,
}

impl Gpu {
    /// Opens an adapter. No shader is compiled until it is used.
    pub fn open(adapter: &Adapter) -> Result<Self> {
        Self::new(adapter, Arc::default(), 1, Tiles::default())
    }

    fn new(adapter: &Adapter, faults: Arc<Faults>, smaller: usize, tiles: Tiles) -> Result<Self> {
        let device = Arc::new(Device::open(adapter, faults, smaller, tiles)?);
        Ok(Self { device, slots: Arc::new(Slots::new()), smaller })
    }

    fn batch_bytes(&self) -> usize {
        (self.device.tiles.batch_mebibytes << 20).min(self.device.largest_binding()) / self.smaller
    }

    /// Whether it has failed, so that all further work on it will.
    pub fn has_failed(&self) -> bool {
        self.device.has_failed()
    }

    /// Opens the same adapter afresh, for batches and submissions that are `smaller` times smaller.
    pub fn reopen(&self, smaller: usize) -> Result<Self> {
        self.slots.release();
        Self::new(
            self.adapter(),
            self.device.faults.clone(),
            self.smaller * smaller,
            self.device.tiles,
        )
    }

    /// Opens the same adapter afresh, with other tiles.
    pub fn with_tiles(&self, tiles: Tiles) -> Result<Self> {
        Self::new(self.adapter(), Arc::default(), self.smaller, tiles)
    }

    /// What was opened.
    pub fn adapter(&self) -> &Adapter {
        &self.device.adapter
    }

    /// Plans what happens to each of the coming read-backs.
    pub fn inject(&self, faults: impl IntoIterator<Item = Option<Fault>>) {
        *crate::lock(&self.device.faults.planned) = faults.into_iter().collect();
    }
}

impl Backend for Gpu {
    type Samples = Samples;
    type Program = GpuProgram;
    type Workspace = Workspace;

    fn windows(&self, pictures: &Stack, mean: &Matrices, grid: &Grid) -> Result<Samples> {
        self.device.guarded(|| Samples::windows(&self.device, pictures, mean, grid))
    }

    fn columns(&self, matrices: &Matrices) -> Result<Samples> {
        self.device.guarded(|| Samples::columns(&self.device, matrices))
    }

    fn view(&self, samples: &Samples, windows: &Windows) -> Result<Samples> {
        self.device.guarded(|| samples.view(&self.device, windows))
    }

    fn project(&self, samples: &Samples, basis: &Matrices) -> Result<Samples> {
        self.device.guarded(|| samples.project(&self.device, basis))
    }

    fn moments(&self, left: &Samples, right: &Samples) -> Result<Matrices> {
        self.device.guarded(|| left.moments(&self.device, right))
    }

    fn expectation(
        &self,
        sides: [Side<'_, Samples>; 2],
        wanted: &[[usize; 2]],
    ) -> Result<Expectation> {
        self.device.guarded(|| samples::expectation(&self.device, sides, wanted))
    }

    fn gradient(&self, workspace: &mut Workspace, net: &Net, batch: &Pairs) -> Result<Gradient> {
        self.device.guarded(|| workspace.gradient(&self.device, net, batch))
    }

    fn load(&self, pipeline: &Pipeline) -> Result<GpuProgram> {
        let kind = match pipeline.plan() {
            Plan::Resample(stage) => Kind::Resample(*stage),
            Plan::Patches(stages) => Kind::Patches(Box::new(
                self.device.guarded(|| PatchProgram::new(&self.device, stages))?,
            )),
            Plan::Net(net) => {
                Kind::Net(Box::new(self.device.guarded(|| NetProgram::new(&self.device, net))?))
            }
            Plan::Table(table) => Kind::Table(Box::new(
                self.device.guarded(|| TableProgram::new(&self.device, table))?,
            )),
        };
        Ok(GpuProgram { gpu: self.clone(), kind })
    }
}

/// A pipeline with its weights on a GPU.
pub struct GpuProgram {
    gpu: Gpu,
    kind: Kind,
}

enum Kind {
    Resample(Resample),
    Patches(Box<PatchProgram>),
    Net(Box<NetProgram>),
    Table(Box<TableProgram>),
}

impl GpuProgram {
    /// Where it runs.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }
}

impl Program for GpuProgram {
    fn run<T: Level>(&self, shapes: [Shape; 2], input: &[T], output: &mut [T]) -> Result<()> {
        match &self.kind {
            Kind::Resample(stage) => resample::run(&self.gpu, stage, shapes, input, output),
            Kind::Patches(program) => program.run(&self.gpu, input, output),
            Kind::Table(program) => program.run(&self.gpu, input, output),
            Kind::Net(program) => program.run(&self.gpu, shapes, input, output),
        }
    }
}
