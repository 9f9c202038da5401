//! PSNR, SSIM and MSE of one picture against another, on luma.

use serde::Serialize;

use crate::error::{Result, ensure};
use crate::picture::{Shape, luma};

/// The PSNR of identical pictures, which would otherwise be infinite.
pub const MAX_PSNR: f64 = 100.0;

/// The side of SSIM's Gaussian window, whose sigma is 1.5.
const WINDOW: usize = 11;

/// The range of the luma that is scored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Luma {
    /// 0 to 255, as pictures store it.
    #[default]
    Full,
    /// 16 to 235, as many papers score it. PSNR reads 1.3 dB higher.
    Studio,
}

/// How pictures are compared.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Scoring {
    /// Pixels that are left out on each side.
    pub border: usize,
    /// The range of luma.
    pub luma: Luma,
}

/// How close pictures are to the truth. Over several pictures, each is the mean.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Scores {
    /// In decibels, at most [`MAX_PSNR`].
    pub psnr: f64,
    /// With the window wholly inside the picture, so a picture under 11x11 has none.
    pub ssim: Option<f64>,
    /// On the scale of 0 to 1.
    pub mse: f64,
}

impl Scores {
    pub(super) fn mean(all: &[Self]) -> Self {
        let count = all.len() as f64;
        Self {
            psnr: all.iter().map(|scores| scores.psnr).sum::<f64>() / count,
            ssim: all.iter().map(|scores| scores.ssim).sum::<Option<f64>>().map(|sum| sum / count),
            mse: all.iter().map(|scores| scores.mse).sum::<f64>() / count,
        }
    }
}

impl Scoring {
    pub(super) fn check(self, [result, truth]: [Shape; 2]) -> Result<()> {
        ensure!(result.size() == truth.size(), "the result is {result}, but the target is {truth}");
        ensure!(
            self.border.saturating_mul(2) < truth.width.min(truth.height),
            "a border of {} leaves nothing of a picture of {truth}",
            self.border
        );
        Ok(())
    }

    /// Scores one picture, whose shapes have been checked.
    pub(super) fn score(self, shapes: [Shape; 2], pictures: [&[u8]; 2]) -> Scores {
        let [width, height] = shapes[0].size().map(|side| side - 2 * self.border);
        let row = |side: usize, y: usize| {
            let pixels = pictures[side]
                .chunks_exact(shapes[side].channels)
                .skip((y + self.border) * shapes[side].width + self.border);
            pixels.take(width).map(move |pixel| match self.luma {
                Luma::Full => f64::from(luma(pixel)) / 255.0,
                Luma::Studio => (16.0 + f64::from(luma(pixel)) * 219.0 / 255.0) / 255.0,
            })
        };
        let (mut squares, mut ssim) = (0.0, Ssim::new(width));
        for y in 0..height {
            let (result, truth): (Vec<_>, Vec<_>) = (row(0, y).collect(), row(1, y).collect());
            squares += result.iter().zip(&truth).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
            ssim.add_row(&result, &truth);
        }
        let mse = squares / (width * height) as f64;
        Scores {
            psnr: (-10.0 * mse.log10()).min(MAX_PSNR),
            ssim: (ssim.windows > 0).then(|| ssim.sum / ssim.windows as f64),
            mse,
        }
    }
}

/// SSIM (Wang, Bovik, Sheikh and Simoncelli, 2004), a row at a time.
struct Ssim {
    weights: [f64; WINDOW],
    /// The latest rows, blurred across: a, b, a^2 + b^2 and ab for each window.
    rows: std::collections::VecDeque<Vec<[f64; 4]>>,
    across: usize,
    sum: f64,
    windows: usize,
}

impl Ssim {
    fn new(width: usize) -> Self {
        let weights: [f64; WINDOW] = std::array::from_fn(|index| {
            (-(index.abs_diff(WINDOW / 2) as f64 / 1.5).powi(2) / 2.0).exp()
        });
        let total: f64 = weights.iter().sum();
        Self {
            weights: weights.map(|weight| weight / total),
            rows: Default::default(),
            across: width.saturating_sub(WINDOW - 1),
            sum: 0.0,
            windows: 0,
        }
    }

    fn blur<'a>(&self, values: impl Iterator<Item = &'a [f64; 4]>) -> [f64; 4] {
        values.zip(self.weights).fold([0.0; 4], |sums, (values, weight)| {
            std::array::from_fn(|index| sums[index] + weight * values[index])
        })
    }

    fn add_row(&mut self, a: &[f64], b: &[f64]) {
        const C1: f64 = 0.01 * 0.01;
        const C2: f64 = 0.03 * 0.03;
        let terms: Vec<_> = a.iter().zip(b).map(|(&a, &b)| [a, b, a * a + b * b, a * b]).collect();
        self.rows.push_back(terms.windows(WINDOW).map(|window| self.blur(window.iter())).collect());
        if self.rows.len() == WINDOW {
            for x in 0..self.across {
                let [a, b, squares, product] = self.blur(self.rows.iter().map(|row| &row[x]));
                let (means, variances, covariance) =
                    (a * a + b * b, squares - a * a - b * b, product - a * b);
                self.sum += (2.0 * a * b + C1) * (2.0 * covariance + C2)
                    / ((means + C1) * (variances + C2));
            }
            self.windows += self.across;
            self.rows.pop_front();
        }
    }
}
