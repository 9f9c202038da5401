//! The few cases that a report shows, picked as the pictures go by so that memory stays flat.

use std::collections::BTreeMap;

use crate::picture::Shape;

/// The cases that are spread evenly, and those at each end of the scores.
const SPREAD: usize = 6;
const EXTREME: usize = 3;

/// The longest side that is shown. Of a larger picture, the middle is.
pub(super) const SIDE: usize = 384;

/// A part of one picture.
#[derive(Clone, Debug)]
pub(super) struct Shown {
    pub shape: Shape,
    pub levels: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Gallery {
    /// The numbers of pictures.
    pub spread: Vec<usize>,
    /// With the sum of their PSNRs, which falls.
    ranked: Vec<(usize, f64)>,
    /// The input, each result and the truth.
    pub cases: BTreeMap<usize, Vec<Shown>>,
}

impl Gallery {
    pub fn new(count: usize) -> Self {
        let shown = SPREAD.min(count);
        Self {
            spread: (0..shown).map(|index| (2 * index + 1) * count / (2 * shown)).collect(),
            ..Self::default()
        }
    }

    /// The best, from the top, and the worst, from the bottom. No picture is in both.
    pub fn extremes(&self) -> [Vec<usize>; 2] {
        let (best, worst) = self.ranked.split_at(self.ranked.len().div_ceil(2));
        [best.iter().map(|own| own.0).collect(), worst.iter().rev().map(|own| own.0).collect()]
    }

    pub fn offer(&mut self, number: usize, psnr: f64, pictures: &[(Shape, &[u8])]) {
        self.ranked
            .insert(self.ranked.partition_point(|(_, other)| *other >= psnr), (number, psnr));
        if self.ranked.len() > 2 * EXTREME {
            self.ranked.remove(EXTREME);
        }
        let is_shown = |number: &usize| {
            self.spread.contains(number) || self.ranked.iter().any(|own| own.0 == *number)
        };
        self.cases.retain(|number, _| is_shown(number));
        if is_shown(&number) {
            let [input, truth] = [0, pictures.len() - 1].map(|index| pictures[index].0.size());
            let sizes = if input[0] < truth[0] { [input, truth] } else { [truth, input] };
            self.cases.insert(
                number,
                pictures.iter().map(|&(shape, levels)| middle(shape, levels, sizes)).collect(),
            );
        }
    }
}

/// The same part of pictures of two sizes, in whole pixels of the smaller.
fn middle(whole: Shape, levels: &[u8], [small, large]: [[usize; 2]; 2]) -> Shown {
    let [across, down] = [0, 1].map(|axis| {
        let kept = (SIDE * small[axis] / large[axis]).clamp(1, small[axis]);
        let (first, side) = ((small[axis] - kept) / 2, whole.size()[axis]);
        first * side / small[axis]..((first + kept) * side).div_ceil(small[axis])
    });
    let shape = Shape { width: across.len(), height: down.len(), ..whole };
    let rows = down.flat_map(|y| {
        &levels[y * whole.row_len() + across.start * whole.channels..][..shape.row_len()]
    });
    Shown { shape, levels: rows.copied().collect() }
}
