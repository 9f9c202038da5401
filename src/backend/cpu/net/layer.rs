//! One convolution, with its weights packed, on one block.

use pulp::{Arch, Simd};

use super::field::{Pixels, Points, Tiling, collect};
use super::products::{Group, Square, multiply, vectors};
use super::winograd::{self, POINTS};
use crate::backend::cpu::simd::vectorised;
use crate::backend::layers::{GROUP, Layer, Sizes};
use crate::scratch::room;

#[derive(Default)]
pub(super) struct Packed {
    /// In groups.
    pub inputs: usize,
    pub outputs: usize,
    /// As [`multiply`] takes them. Nine taps have become Winograd's points.
    pub weights: Vec<Square>,
    pub biases: Vec<Group>,
}

impl Packed {
    /// Takes new weights, in the room of the old.
    pub fn pack(&mut self, arch: Arch, layer: &Layer) {
        vectorised!(arch, |simd| self.pack_with(simd, layer));
    }

    #[inline(always)]
    fn pack_with<S: Simd>(&mut self, simd: S, Layer { sizes, values, .. }: &Layer) {
        let Sizes { taps, inputs, outputs } = *sizes;
        let groups = values.as_chunks::<GROUP>().0;
        (self.inputs, self.outputs) = (inputs / GROUP, outputs / GROUP);
        self.biases = groups[groups.len() - self.outputs..].iter().copied().map(Group).collect();
        let (len, pitch) = (self.inputs * self.outputs, inputs * self.outputs);
        let weights = room(&mut self.weights, if taps == 1 { len } else { POINTS * len });
        for output in 0..self.outputs {
            for input in 0..inputs {
                let (from, to) =
                    (input * self.outputs + output, output * self.inputs + input / GROUP);
                if taps == 1 {
                    weights[to][input % GROUP] = Group(groups[from]);
                    continue;
                }
                for vector in 0..vectors::<S>() {
                    winograd::filter(
                        simd,
                        #[inline(always)]
                        |y, x| Group(groups[(3 * y + x) * pitch + from]).get::<S>(vector),
                        #[inline(always)]
                        |y, x, value| {
                            weights[(6 * y + x) * len + to][input % GROUP].set::<S>(vector, value)
                        },
                    );
                }
            }
        }
    }

    /// Convolves one block of a field with nine taps, and raises the results to `floor`.
    pub fn convolve(
        &self,
        arch: Arch,
        (tiling, field, block): (Tiling, &[Pixels], usize),
        floor: f32,
        points: &mut Vec<Points>,
        to: &mut [Pixels],
    ) {
        let (spread, products) = room(points, self.inputs + self.outputs).split_at_mut(self.inputs);
        tiling.spread(arch, field, block, spread);
        multiply(arch, spread, &self.weights, products);
        vectorised!(arch, |simd| collect(simd, products, &self.biases, floor, to));
    }
}
