//! A list of stages that is known to fit together.

use super::{
    Blend, Cells, Embed, Enlarge, Matrices, Mixture, Net, Resample, Stage, Step, Subspace, Table,
};
use crate::error::{Error, Result, ensure};
use crate::picture::Shape;

/// The longest code of a patch.
pub const MAX_DIM: usize = 256;

/// The most components of a mixture.
pub const MAX_COMPONENTS: usize = 32;

/// The largest factor by which a side grows or shrinks.
pub const MAX_SCALE: usize = 64;

/// No trained weight comes near this, and products of a few such weights stay finite.
const MAX_WEIGHT: f32 = 1e9;

/// Checked stages that take a picture to a picture.
#[derive(Clone, Debug)]
pub struct Pipeline(Plan);

/// The runs of stages that back ends fuse.
#[derive(Clone, Debug)]
pub enum Plan {
    /// Plain resampling, of pictures of any size.
    Resample(Resample),
    /// A model for each patch, of pictures of one size.
    Patches(Box<Patches>),
    /// A network, of pictures of any size unless it is aligned.
    Net(Box<Net>),
    /// Products and searches, of pictures of one size.
    Table(Box<Table>),
}

/// Project, map, blend.
#[derive(Clone, Debug)]
pub struct Patches {
    /// Picture to codes.
    pub project: Subspace,
    /// Codes to codes.
    pub mixture: Mixture,
    /// Codes to picture.
    pub blend: Blend,
}

impl Pipeline {
    /// Checks the order of the stages, and every shape and value in them.
    pub fn new(stages: &[Stage]) -> Result<Self> {
        let disorder = || Error::input("the stages do not lead from a picture to a picture");
        let net = |cells: Option<&Cells>, embed: &Embed, blocks: &[Stage], enlarge: &Enlarge| {
            let block = |stage: &Stage| match stage {
                Stage::Block(block) => Ok(block.clone()),
                _ => Err(disorder()),
            };
            let (cells, blocks) =
                (cells.cloned(), blocks.iter().map(block).collect::<Result<_>>()?);
            let net = Net { cells, embed: embed.clone(), blocks, enlarge: enlarge.clone() };
            net.check().map(|()| Plan::Net(Box::new(net)))
        };
        let plan = match stages {
            [Stage::Resample(resample)] => {
                resample.check()?;
                Plan::Resample(*resample)
            }
            [Stage::Project(project), Stage::Mixture(mixture), Stage::Blend(blend)] => {
                let patches = Patches {
                    project: project.clone(),
                    mixture: mixture.clone(),
                    blend: blend.clone(),
                };
                patches.check()?;
                Plan::Patches(Box::new(patches))
            }
            [Stage::Embed(embed), blocks @ .., Stage::Enlarge(enlarge)] => {
                net(None, embed, blocks, enlarge)?
            }
            [Stage::Cells(cells), Stage::Embed(embed), blocks @ .., Stage::Enlarge(enlarge)] => {
                net(Some(cells), embed, blocks, enlarge)?
            }
            [Stage::Read(read), steps @ .., Stage::Write(write)] => {
                let step = |stage: &Stage| match stage {
                    Stage::Product(product) => Ok(Step::Product(product.clone())),
                    Stage::Search(search) => Ok(Step::Search(search.clone())),
                    _ => Err(disorder()),
                };
                let steps = steps.iter().map(step).collect::<Result<_>>()?;
                let table = Table { read: read.clone(), steps, write: write.clone() };
                table.check()?;
                Plan::Table(Box::new(table))
            }
            _ => return Err(disorder()),
        };
        Ok(Self(plan))
    }

    /// The stages as back ends run them.
    pub fn plan(&self) -> &Plan {
        &self.0
    }

    /// The stages in order.
    pub fn stages(&self) -> Vec<Stage> {
        match self.0.clone() {
            Plan::Resample(resample) => vec![Stage::Resample(resample)],
            Plan::Patches(patches) => {
                vec![
                    Stage::Project(patches.project),
                    Stage::Mixture(patches.mixture),
                    Stage::Blend(patches.blend),
                ]
            }
            Plan::Net(net) => (*net).into(),
            Plan::Table(table) => (*table).into(),
        }
    }

    /// The input and output shapes, if only one of each is possible.
    pub fn shapes(&self) -> Option<[Shape; 2]> {
        match &self.0 {
            Plan::Resample(_) => None,
            Plan::Patches(patches) => Some(patches.shapes()),
            Plan::Table(table) => Some(table.shapes()),
            Plan::Net(net) => {
                net.only_size().map(|[width, height]| net.shapes(Shape::grey(width, height)))
            }
        }
    }

    /// The multiply-adds for one picture, without padding.
    pub fn multiply_adds(&self, input: Shape) -> usize {
        match &self.0 {
            Plan::Resample(resample) => resample.output(input).map_or(0, |output| {
                let [across, down] = resample.taps(output);
                output.row_len() * (input.height * across.len + output.height * down.len)
            }),
            Plan::Patches(patches) => {
                patches.encode_multiply_adds() + patches.blend.subspace.basis.values().len()
            }
            Plan::Net(net) => net.multiply_adds() * input.width * input.height / net.cell().pow(2),
            Plan::Table(table) => table.steps.iter().map(Step::multiply_adds).sum(),
        }
    }
}

impl From<Net> for Vec<Stage> {
    fn from(Net { cells, embed, blocks, enlarge }: Net) -> Self {
        let first = cells.map(Stage::Cells).into_iter().chain([Stage::Embed(embed)]);
        first.chain(blocks.into_iter().map(Stage::Block)).chain([Stage::Enlarge(enlarge)]).collect()
    }
}

impl From<Table> for Vec<Stage> {
    fn from(Table { read, steps, write }: Table) -> Self {
        let steps = steps.into_iter().map(|step| match step {
            Step::Product(product) => Stage::Product(product),
            Step::Search(search) => Stage::Search(search),
        });
        [Stage::Read(read)].into_iter().chain(steps).chain([Stage::Write(write)]).collect()
    }
}

impl Resample {
    /// The stage that takes pictures of one size to another.
    pub fn between(filter: crate::Filter, from: Shape, to: Shape) -> Self {
        Self { filter, from: from.size(), to: to.size() }
    }

    fn check(&self) -> Result<()> {
        for (from, to) in self.from.into_iter().zip(self.to) {
            ensure!(
                from.min(to) > 0 && from.max(to) <= from.min(to).saturating_mul(MAX_SCALE),
                "the scale must be from 1 to {MAX_SCALE}, so {from} pixels cannot become {to}"
            );
        }
        Ok(())
    }

    /// The shape that an input becomes.
    pub fn output(&self, input: Shape) -> Result<Shape> {
        let [width, height] =
            [0, 1].map(|axis| (input.size()[axis] / self.from[axis]).saturating_mul(self.to[axis]));
        ensure!(
            width.min(height) > 0,
            "a picture of {input} is too small to shrink {} times",
            self.from[0]
        );
        Shape { width, height, ..input }.check_result()
    }

    /// The weights across and down that give `output`.
    pub(crate) fn taps(&self, output: Shape) -> [crate::picture::Taps; 2] {
        [0, 1].map(|axis| {
            let to = output.size()[axis];
            crate::picture::Taps::new(self.filter, to / self.to[axis] * self.from[axis], to)
        })
    }
}

impl Patches {
    /// The input and output shapes.
    pub fn shapes(&self) -> [Shape; 2] {
        [self.project.grid.picture, self.blend.subspace.grid.picture]
    }

    /// The multiply-adds from one picture to its mapped codes.
    pub(crate) fn encode_multiply_adds(&self) -> usize {
        let Mixture { gates, maps, .. } = &self.mixture;
        let gating = if gates.components() > 1 { gates.whitening.values().len() } else { 0 };
        self.project.basis.values().len() + gating + maps.values().len()
    }

    fn check(&self) -> Result<()> {
        let Self { project, mixture: Mixture { gates, maps, biases }, blend } = self;
        let (components, dim) = (gates.components(), gates.dim());
        ensure!((1..=MAX_DIM).contains(&dim), "codes have 1 to {MAX_DIM} dimensions, not {dim}");
        ensure!(
            (1..=MAX_COMPONENTS).contains(&components),
            "a mixture has 1 to {MAX_COMPONENTS} components, not {components}"
        );
        ensure!(
            (0.1..=100.0).contains(&blend.sigma),
            "the blend's sigma runs from 0.1 to 100, not {}",
            blend.sigma
        );
        ensure!(
            project.grid.count == blend.subspace.grid.count,
            "the two pictures have different grids"
        );
        for Subspace { grid, mean, basis } in [project, &blend.subspace] {
            grid.check()?;
            check_tensor(
                "mean",
                mean,
                [grid.picture.height, grid.picture.width, grid.picture.channels],
            )?;
            check_tensor("basis", basis, [grid.patches(), dim, grid.window()])?;
        }
        let patches = project.grid.patches();
        check_tensor("offsets", &gates.offsets, [patches, components, 1])?;
        check_tensor("centres", &gates.centres, [patches, components, dim])?;
        check_tensor("whitening", &gates.whitening, [patches, components, dim * (dim + 1) / 2])?;
        check_tensor("maps", maps, [patches * components, dim, dim])?;
        check_tensor("biases", biases, [patches, components, dim])
    }
}

pub(super) fn check_tensor(role: &str, tensor: &Matrices, shape: [usize; 3]) -> Result<()> {
    ensure!(
        tensor.shape() == shape,
        "the tensor \"{role}\" has the shape {:?}, not {shape:?}",
        tensor.shape()
    );
    // Without an early exit this vectorises.
    let sound =
        tensor.values().iter().fold(true, |sound, value| sound & (value.abs() <= MAX_WEIGHT));
    ensure!(
        sound,
        "the tensor \"{role}\" holds a value that is not a number or is past {MAX_WEIGHT:e}"
    );
    Ok(())
}
