//! Pairs of one size: the linear map that a network starts from, and how its crops may vary.

use crate::Result;
use crate::methods::dense::{Matrix, from_transposed, whitening};
use crate::picture::{Level, Pairs, Stack};
use crate::stage::{GAIN, Matrices};

/// The pixels along each side of a cell.
pub(super) const CELL: usize = 4;

/// The most cells of one batch that a fit looks at.
const MOST_CELLS: usize = 8192;

/// A variation that raises the linear map's error more than this breaks the style.
const HARM: f64 = 1.1;

/// What training may do to both pictures of a pair. A halftone's screen, for one, is tied to the
/// pixels, and hatching leans one way.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Variation {
    pub mirror: bool,
    /// By less than whole cells.
    pub shift: bool,
    /// By repeating or dropping a row or column now and then.
    pub stretch: bool,
}

impl Variation {
    /// Allows each variation that leaves the pairs as easy to map. `batches` makes the same crops on
    /// each call, but for the variation. Stretching roughens a rendered style, and is worth it
    /// only for pairs that are so few that they would be learned by heart.
    pub fn allowed(are_few: bool, batches: impl Fn(Self) -> Result<Vec<Pairs>>) -> Result<Self> {
        let errors = |variation| -> Result<[f64; 2]> {
            Ok(Linear::both_ways(&batches(variation)?)?.map(|map| map.error))
        };
        let plain = errors(Self::default())?;
        let is_harmless = |variation| -> Result<bool> {
            Ok(errors(variation)?
                .iter()
                .zip(plain)
                .all(|(&varied, plain)| varied <= HARM * plain + 1e-4))
        };
        Ok(Self {
            mirror: is_harmless(Self { mirror: true, ..Self::default() })?,
            shift: is_harmless(Self { shift: true, ..Self::default() })?,
            stretch: are_few && is_harmless(Self { stretch: true, ..Self::default() })?,
        })
    }
}

/// The affine map of cells with the least squared error, on the network's scale.
pub(super) struct Linear {
    /// `[1, inputs, outputs]`.
    pub weights: Matrices,
    /// `[1, 1, outputs]`.
    pub biases: Matrices,
    error: f64,
}

impl Linear {
    /// From sources to targets, and back.
    pub fn both_ways(batches: &[Pairs]) -> Result<[Self; 2]> {
        let [x, y] = [Pairs::source, Pairs::target].map(|side| {
            let values: Vec<_> = batches.iter().flat_map(|batch| cells(side(batch))).collect();
            let len = CELL * CELL * side(&batches[0]).shape().channels;
            Matrix::from_vec(len, values.len() / len, values)
        });
        Ok([Self::fit(&x, &y)?, Self::fit(&y, &x)?])
    }

    fn fit(from: &Matrix, to: &Matrix) -> Result<Self> {
        let [from_mean, to_mean] = [from, to].map(Matrix::column_mean);
        let (count, mut centred) = (from.ncols() as f64, from.transpose());
        centred
            .column_iter_mut()
            .zip(&from_mean)
            .for_each(|(mut levels, mean)| levels.add_scalar_mut(-mean));
        // The ridge is about the noise of two 8-bit levels.
        let root = whitening(&(from * &centred / count), 1e-3)?;
        let weights = to * centred / count * root.transpose() * root;
        let biases = to_mean - &weights * from_mean;
        let error = (to - &weights * from).column_variance().mean();
        let biases = Matrix::from_column_slice(biases.len(), 1, biases.as_slice());
        Ok(Self { weights: from_transposed(&[weights]), biases: from_transposed(&[biases]), error })
    }
}

/// The levels of one cell after another, spread evenly over the pictures.
fn cells(pictures: &Stack) -> impl Iterator<Item = f64> {
    let (shape, len) = (pictures.shape(), CELL * pictures.shape().channels);
    let (across, count) = (shape.width / CELL, pictures.levels().len() / (CELL * len));
    let rows = (0..count).step_by(count.div_ceil(MOST_CELLS) | 1).flat_map(move |cell| {
        (0..CELL)
            .map(move |row| (cell / across * CELL + row) * shape.row_len() + cell % across * len)
    });
    let levels = rows.flat_map(move |start| &pictures.levels()[start..][..len]);
    levels.map(|level| f64::from((level.value() / u8::WHITE - 0.5) * GAIN))
}
