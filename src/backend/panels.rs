//! Weights in the order in which the product kernels of both back ends read them.

use rayon::prelude::*;

use crate::stage::{Gates, Matrices, Mixture};

/// The rows of results that a product kernel keeps in registers.
pub(super) const ROWS: usize = 4;

/// One column of [`ROWS`] rows: a `vec4` on the GPU, four broadcasts on the CPU.
pub(super) type Column = [f32; ROWS];

/// Affine maps cut into panels of [`ROWS`] rows. A panel is its bias, then its columns.
/// Rows past the end of a map are zero.
pub(super) struct Panels {
    /// Panels in one map.
    groups: usize,
    /// Columns in one panel, the bias among them.
    pitch: usize,
    pub columns: Vec<Column>,
}

impl Panels {
    /// `row(map, index)` gives a row's bias and its leading weights.
    fn new<'a>(
        [count, rows, depth]: [usize; 3],
        row: impl Fn(usize, usize) -> (f32, &'a [f32]) + Sync,
    ) -> Self {
        let (groups, pitch) = (rows.div_ceil(ROWS), depth + 1);
        let mut columns = crate::scratch::zeros::<Column>(count * groups * pitch);
        columns.par_chunks_mut(groups * pitch).enumerate().for_each(|(map, panels)| {
            for index in 0..rows {
                let (bias, weights) = row(map, index);
                let panel = &mut panels[index / ROWS * pitch..][..pitch];
                panel[0][index % ROWS] = bias;
                for (column, &weight) in panel[1..].iter_mut().zip(weights) {
                    column[index % ROWS] = weight;
                }
            }
        });
        Self { groups, pitch, columns }
    }

    pub fn linear(matrices: &Matrices) -> Self {
        Self::new(matrices.shape(), |map, row| (0.0, matrices.row(map, row)))
    }

    pub fn maps(Mixture { maps, biases, .. }: &Mixture) -> Self {
        let dim = maps.shape()[1];
        Self::new(maps.shape(), |map, row| (biases.values()[map * dim + row], maps.row(map, row)))
    }

    /// `whitening * (code - centre)`. Panel `g` is zero past its first `ROWS * (g + 1)` columns.
    pub fn whitening(gates: &Gates) -> Self {
        let ([patches, components, triangle], dim) = (gates.whitening.shape(), gates.dim());
        Self::new([patches * components, dim, dim], |map, row| {
            let weights = &gates.whitening.values()[map * triangle + row * (row + 1) / 2..][..=row];
            let terms = weights.iter().zip(&gates.centres.values()[map * dim..]);
            let shift: f64 =
                terms.map(|(&weight, &centre)| f64::from(weight) * f64::from(centre)).sum();
            (-shift as f32, weights)
        })
    }

    /// The panels of one map, from the top.
    #[inline(always)]
    pub fn of(&self, map: usize) -> std::slice::ChunksExact<'_, Column> {
        let len = self.groups * self.pitch;
        self.columns[map * len..][..len].chunks_exact(self.pitch)
    }
}
