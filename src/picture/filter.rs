//! Resampling kernels, and their weights along one axis.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A resampling kernel. Shrinking widens it, so that it does not alias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Filter {
    /// Keys' cubic convolution with a = -0.5.
    Bicubic,
    /// The cubic B-spline that passes through the samples.
    Bspline,
}

impl Filter {
    /// The name of the built-in model that enlarges with this kernel.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bicubic => "bicubic",
            Self::Bspline => "bspline",
        }
    }

    fn radius(self) -> f64 {
        match self {
            Self::Bicubic => 2.0,
            // The spline never ends, but beyond this it is under 1e-5.
            Self::Bspline => 8.0,
        }
    }

    pub(crate) fn weight(self, distance: f64) -> f64 {
        let t = distance.abs();
        match self {
            _ if t >= self.radius() => 0.0,
            Self::Bicubic if t < 1.0 => (1.5 * t - 2.5) * t * t + 1.0,
            Self::Bicubic => ((2.5 - 0.5 * t) * t - 4.0) * t + 2.0,
            // B-splines weighted by the impulse response of the interpolating prefilter.
            Self::Bspline => {
                let root = 3.0_f64.sqrt();
                let knots = t as i32 - 1..=t as i32 + 2;
                knots
                    .map(|knot| {
                        root * (root - 2.0).powi(knot.abs()) * b_spline(t - f64::from(knot))
                    })
                    .sum()
            }
        }
    }
}

fn b_spline(distance: f64) -> f64 {
    let cube = |reach: f64| (reach - distance.abs()).max(0.0).powi(3);
    (cube(2.0) - 4.0 * cube(1.0)) / 6.0
}

/// The weights that take `from` pixels to `to`, with the edge pixels repeated outwards.
#[derive(Debug)]
pub(crate) struct Taps {
    /// The number of inputs that each output reads.
    pub len: usize,
    /// Each output's first input. They never decrease.
    pub starts: Vec<usize>,
    /// `len` weights for each output.
    pub weights: Vec<f32>,
}

impl Taps {
    pub fn new(filter: Filter, from: usize, to: usize) -> Self {
        let width = (from as f64 / to as f64).max(1.0);
        Self::of_kernel(&|distance| filter.weight(distance), filter.radius(), width, [from, to])
    }

    /// For a kernel that ends at `radius`, with `width` input pixels to its unit.
    pub fn of_kernel(
        kernel: &dyn Fn(f64) -> f64,
        radius: f64,
        width: f64,
        [from, to]: [usize; 2],
    ) -> Self {
        let step = from as f64 / to as f64;
        let reach = (2.0 * radius * width).ceil() as usize;
        let len = reach.min(from);
        let mut taps =
            Self { len, starts: Vec::with_capacity(to), weights: Vec::with_capacity(to * len) };
        let mut weights = vec![0.0; len];
        for output in 0..to {
            let centre = (output as f64 + 0.5) * step - 0.5;
            let first = (centre - radius * width).floor() as isize + 1;
            let start = first.clamp(0, (from - len) as isize) as usize;
            weights.fill(0.0);
            for input in first..first + reach as isize {
                let inside = input.clamp(0, from as isize - 1) as usize;
                weights[inside - start] += kernel((input as f64 - centre) / width);
            }
            let total: f64 = weights.iter().sum();
            taps.starts.push(start);
            taps.weights.extend(weights.iter().map(|weight| (weight / total) as f32));
        }
        taps
    }

    pub fn of(&self, output: usize) -> &[f32] {
        &self.weights[output * self.len..][..self.len]
    }

    /// The inputs that some outputs read.
    pub fn reach(&self, outputs: Range<usize>) -> Range<usize> {
        self.starts[outputs.start]..self.starts[outputs.end - 1] + self.len
    }
}
