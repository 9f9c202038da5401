//! Rotation, scale and shift of a picture, without aliasing.

use nalgebra::Complex;

use crate::picture::{Filter, Level, Shape};

pub(super) type Point = [f64; 2];

/// `turn * point + shift`, with points as complex numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Similarity {
    turn: Complex<f64>,
    shift: Complex<f64>,
}

fn complex([x, y]: Point) -> Complex<f64> {
    Complex::new(x, y)
}

impl Similarity {
    /// The one that takes some points nearest to others, by least squares.
    pub fn fit(from: &[Point], to: &[Point]) -> Self {
        let [from_mean, to_mean] = [from, to].map(|points| {
            points.iter().copied().map(complex).sum::<Complex<f64>>() / points.len() as f64
        });
        let centred = || {
            from.iter()
                .zip(to)
                .map(|(&from, &to)| (complex(from) - from_mean, complex(to) - to_mean))
        };
        let turn = centred().map(|(from, to)| from.conj() * to).sum::<Complex<f64>>()
            / centred().map(|(from, _)| from.norm_sqr()).sum::<f64>();
        Self { turn, shift: to_mean - turn * from_mean }
    }

    pub fn inverse(self) -> Self {
        Self { turn: self.turn.inv(), shift: -self.shift / self.turn }
    }

    /// The same places in the picture, once that is enlarged.
    pub fn enlarged(self, scale: usize) -> Self {
        let scale = scale as f64;
        Self {
            turn: self.turn * scale,
            shift: self.shift * scale + complex([(scale - 1.0) / 2.0; 2]),
        }
    }

    /// The same map for points that are counted from `corner`.
    pub fn starting_at(self, corner: Point) -> Self {
        Self { shift: complex(self.of(corner)), ..self }
    }

    pub fn of(self, point: Point) -> Point {
        let Complex { re, im } = self.turn * complex(point) + self.shift;
        [re, im]
    }

    /// How long a step of one becomes.
    pub fn step(self) -> f64 {
        self.turn.norm_sqr().sqrt()
    }
}

/// A picture of `size` whose pixels lie at `map` of their places in another, on the scale of 0 to 1.
/// The kernel is bicubic, and widens with the step as that of shrinking does.
pub(super) fn warp<T: Level>(
    shape: Shape,
    picture: &[T],
    map: Similarity,
    size: [usize; 2],
) -> Vec<f32> {
    match shape.channels {
        1 => warp_pixels::<T, 1>(shape, picture.as_chunks().0, map, size),
        2 => warp_pixels::<T, 2>(shape, picture.as_chunks().0, map, size),
        3 => warp_pixels::<T, 3>(shape, picture.as_chunks().0, map, size),
        _ => warp_pixels::<T, 4>(shape, picture.as_chunks().0, map, size),
    }
}

fn warp_pixels<T: Level, const CHANNELS: usize>(
    shape: Shape,
    pixels: &[[T; CHANNELS]],
    map: Similarity,
    [width, height]: [usize; 2],
) -> Vec<f32> {
    let (kernel, mut across, mut down) = (Kernel::new(map.step().max(1.0)), Vec::new(), Vec::new());
    let mut values = Vec::with_capacity(width * height * CHANNELS);
    for y in 0..height {
        for x in 0..width {
            let centre = map.of([x as f64, y as f64]);
            let (left, top) = (
                kernel.taps(centre[0], shape.width, &mut across),
                kernel.taps(centre[1], shape.height, &mut down),
            );
            let mut sums = [0.0; CHANNELS];
            for (row, weight) in (top..).zip(&down) {
                let mut own = [0.0; CHANNELS];
                for (pixel, weight) in pixels[row * shape.width + left..].iter().zip(&across) {
                    own = std::array::from_fn(|channel| {
                        own[channel] + weight * pixel[channel].value()
                    });
                }
                sums = std::array::from_fn(|channel| sums[channel] + weight * own[channel]);
            }
            values.extend(sums.map(|sum| sum / T::WHITE));
        }
    }
    values
}

/// The weights of a widened kernel, for centres that lie [`Self::PHASES`] to a pixel.
struct Kernel {
    len: usize,
    weights: Vec<f32>,
}

impl Kernel {
    const PHASES: usize = 256;

    fn new(width: f64) -> Self {
        let len = 2 * (2.0 * width).ceil() as usize;
        let weights = (0..=Self::PHASES).flat_map(|phase| {
            let centre = (len / 2 - 1) as f64 + phase as f64 / Self::PHASES as f64;
            let own = move |tap: usize| Filter::Bicubic.weight((tap as f64 - centre) / width);
            let total: f64 = (0..len).map(own).sum();
            (0..len).map(move |tap| (own(tap) / total) as f32)
        });
        Self { len, weights: weights.collect() }
    }

    /// Fills in the weights along a side, with its edge repeated, and gives their first pixel.
    #[inline(always)]
    fn taps(&self, centre: f64, side: usize, taps: &mut Vec<f32>) -> usize {
        // A cast rounds towards zero, and unlike `floor` needs no call.
        let whole = centre as isize - isize::from(centre < 0.0);
        let phase = ((centre - whole as f64) * Self::PHASES as f64 + 0.5) as usize;
        let (first, weights) =
            (whole + 1 - self.len as isize / 2, &self.weights[phase * self.len..][..self.len]);
        let inside = |tap: usize| (first + tap as isize).clamp(0, side as isize - 1) as usize;
        taps.clear();
        if inside(self.len - 1) - inside(0) == self.len - 1 {
            taps.extend_from_slice(weights);
        } else {
            taps.resize(inside(self.len - 1) - inside(0) + 1, 0.0);
            weights
                .iter()
                .enumerate()
                .for_each(|(tap, weight)| taps[inside(tap) - inside(0)] += weight);
        }
        inside(0)
    }
}
