//! The two-dimensional direct combined model: C.-T. Tu, K.-H. Lin and T.-L. Liu, "A Two-dimensional
//! Direct Combined Model for Facial Hallucination". `docs/2ddcm.md` says where this departs from it.
//!
//! The enlargement and both stages are linear along each axis. So the estimate of a region is always
//! `down * X * across^T` of the source X, and each step only changes one of those two matrices.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Fitted;
use super::builder::{Builder, Mode, Plane, Separable};
use super::dense::{Matrix, from_transposed, transposed, whitening};
use super::pictures::{Centred, check_weights};
use crate::backend::Backend;
use crate::error::{Result, ensure};
use crate::picture::{Filter, LUMA, Pairs, Shape, Taps};
use crate::stage::{Matrices, Stage, Windows};

/// The paper's lambda, which is for levels from 0 to 255.
const RIDGE: f64 = 0.1 / (255.0 * 255.0);

/// The most regions along a side.
const MAX_GRID: usize = 16;

/// Lines whose moments are summed in one call. It bounds memory.
const LINES: usize = 24;

/// The settings of the two-dimensional direct combined model, 2DDCM.
///
/// ```
/// let global_stage_alone = couplet::Ddcm::default().grid(1, 1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ddcm {
    grid: Option<[usize; 2]>,
}

impl Ddcm {
    /// The regions of the local stage, across and down: at most 16 each, and by default 4. With one
    /// region there is no local stage.
    #[must_use]
    pub fn grid(self, columns: usize, rows: usize) -> Self {
        Self { grid: Some([columns, rows]) }
    }

    fn resolve(&self, shapes @ [source, target]: [Shape; 2]) -> Result<[usize; 2]> {
        let most = target.size().map(|side| side.min(MAX_GRID));
        let grid @ [columns, rows] = self.grid.unwrap_or(most.map(|most| most.min(4)));
        ensure!(
            (1..=most[0]).contains(&columns) && (1..=most[1]).contains(&rows),
            "grid must be from 1x1 to {}x{}, not {columns}x{rows}",
            most[0],
            most[1]
        );
        Builder::check(source.len() + target.len() + 2 * source.height * target.row_len(), shapes)?;
        check_weights(
            rows * target.row_len() * source.row_len() + columns * target.height * source.height,
            "use a smaller grid",
        )?;
        Ok(grid)
    }

    pub(super) fn cost(&self, pairs: &Pairs) -> Result<f64> {
        let shapes @ [source, target] = pairs.shapes();
        self.resolve(shapes)?;
        Ok((8 * target.len() * (source.row_len() + source.height)) as f64 * pairs.count() as f64)
    }

    /// Table 1: the global stage, and then the local one on its output.
    pub(super) fn fit<B: Backend>(&self, backend: &B, pairs: &Pairs) -> Result<Fitted> {
        let shapes @ [_, target] = pairs.shapes();
        let grid @ [columns, rows] = self.resolve(shapes)?;
        let data = Data {
            backend,
            sides: [Centred::new(backend, pairs.source())?, Centred::new(backend, pairs.target())?],
            ridge: RIDGE * pairs.count() as f64,
        };
        let global = data.learn([0..target.row_len(), 0..target.height], enlargement(shapes))?;
        let local = |[across, down]: [Range<usize>; 2]| {
            let part = Separable::new(
                [(&global.across, &across), (&global.down, &down)]
                    .map(|(matrix, lines)| matrix.rows_range(lines.clone()).into_owned()),
            );
            if grid == [1, 1] { Ok(part) } else { data.learn([across, down], part) }
        };
        let band = |down: Range<usize>| {
            let parts = parts(target.width, columns)
                .map(|own| own.start * target.channels..own.end * target.channels);
            parts.map(|across| local([across, down.clone()])).collect()
        };
        let bands = parts(target.height, rows).map(band).collect::<Result<Vec<_>>>()?;
        Ok(Fitted {
            method: Self { grid: Some(grid) }.into(),
            forward: data.stages(&bands),
            reverse: None,
        })
    }
}

/// Nearly equal parts of a side, the longer ones first.
fn parts(side: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let edge = move |index: usize| index * (side / count) + index.min(side % count);
    (0..count).map(move |index| edge(index)..edge(index + 1))
}

/// L of a source: bicubic, and with the target's channels.
fn enlargement([source, target]: [Shape; 2]) -> Separable {
    let taps =
        [0, 1].map(|axis| Taps::new(Filter::Bicubic, source.size()[axis], target.size()[axis]));
    let mix = Matrix::from_fn(target.channels, source.channels, |to, from| match source.channels {
        1 => 1.0,
        _ if target.channels == 1 => LUMA[from].into(),
        _ => f64::from(to == from),
    });
    Separable::of_taps(&taps, source.size()).with_channels(&mix)
}

struct Data<'a, B: Backend> {
    backend: &'a B,
    sides: [Centred<B>; 2],
    ridge: f64,
}

impl<B: Backend> Data<'_, B> {
    /// Table 2 for one region of the target: U, and then V on U's output.
    fn learn(
        &self,
        region: [Range<usize>; 2],
        Separable { down, across }: Separable,
    ) -> Result<Separable> {
        let down = self.regress(&region, 1, &down, &across)?;
        Ok(Separable { across: self.regress(&region, 0, &across, &down)?, down })
    }

    /// Eq. 14 with nothing cut, which is `C_HL (C_LL + lambda I)^-1`, times `own`. The samples are the
    /// region's lines along `axis`. A line of L is `own * z`, where z is one of `other`'s sums of the
    /// source's lines, so the back end sums the moments of the short z.
    fn regress(
        &self,
        region: &[Range<usize>; 2],
        axis: usize,
        own: &Matrix,
        other: &Matrix,
    ) -> Result<Matrix> {
        let (backend, [x, y], (long, short)) = (self.backend, &self.sides, own.shape());
        let [x_steps, y_steps] = [x, y].map(|side| [1, side.shape.row_len()]);
        let crosswise = Windows {
            start: 0,
            sites: vec![[short, x_steps[axis]]],
            rows: vec![[other.ncols(), x_steps[1 - axis]]],
        };
        let crosswise = backend.view(&x.samples, &crosswise)?;

        let (mut zz, mut hz) = (Matrix::zeros(short, short), Matrix::zeros(long, short));
        for first in (0..other.nrows()).step_by(LINES) {
            let count = LINES.min(other.nrows() - first);
            let sums =
                from_transposed(&[other.rows(first, count).transpose()]).values().repeat(short);
            let z =
                backend.project(&crosswise, &Matrices::new([short, count, other.ncols()], sums))?;
            let z = backend.view(
                &z,
                &Windows { start: 0, sites: vec![[count, 1]], rows: vec![[short, count]] },
            )?;
            let h = Windows {
                start: region[0].start + region[1].start * y_steps[1] + first * y_steps[1 - axis],
                sites: vec![[count, y_steps[1 - axis]]],
                rows: vec![[long, y_steps[axis]]],
            };
            let moments =
                [backend.moments(&z, &z)?, backend.moments(&z, &backend.view(&y.samples, &h)?)?];
            for line in 0..count {
                zz += transposed(&moments[0], line);
                hz += transposed(&moments[1], line);
            }
        }
        let white = whitening(&(own * zz * own.transpose()), self.ridge)? * own;
        Ok(hz * white.transpose() * white)
    }

    /// Two products for each run of equal regions, a band at a time so that the table stays small.
    fn stages(&self, bands: &[Vec<Separable>]) -> Vec<Stage> {
        let ([x, y], mut top) = (&self.sides, 0);
        let (mut table, source) = Builder::read(&x.mean);
        let Plane { width, height, .. } = Plane::of(y.shape);
        let result = table.plane(width, height);
        for band in bands {
            let mut start = result.start + top * result.width;
            for run in band.chunk_by(|a, b| a.across.nrows() == b.across.nrows()) {
                let (count, wide, tall) = (run.len(), run[0].across.nrows(), run[0].down.nrows());
                let halfway = table.halfway(wide, count * source.height).start;
                let region = [count, wide * source.height];
                let batch = |part: fn(&Separable) -> Matrix| {
                    from_transposed(&run.iter().map(part).collect::<Vec<_>>())
                };
                table.product(
                    Windows {
                        start: 0,
                        sites: vec![[count, 0], [source.height, source.width]],
                        rows: vec![[source.width, 1]],
                    },
                    batch(|map| map.across.transpose()),
                    Windows {
                        start: halfway,
                        sites: vec![region, [source.height, 1]],
                        rows: vec![[wide, source.height]],
                    },
                    Mode::Set,
                );
                table.product(
                    Windows {
                        start: halfway,
                        sites: vec![region, [wide, source.height]],
                        rows: vec![[source.height, 1]],
                    },
                    batch(|map| map.down.transpose()),
                    Windows {
                        start,
                        sites: vec![[count * wide, 1]],
                        rows: vec![[tall, result.width]],
                    },
                    Mode::Set,
                );
                start += count * wide;
            }
            top += band[0].down.nrows();
        }
        table.write(result, &y.mean)
    }
}
