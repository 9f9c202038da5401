//! Batches of crops to learn from, and the pictures that are held out of them.

use fastrand::Rng;
use rayon::prelude::*;

use super::degrade::{self, Shrinking};
use super::settings::{Degrade, Resolved};
use super::shrinking;
use crate::Result;
use crate::picture::{Level, Pairs, Shape, Stack};

/// One picture in so many is held out, but about as many as these two at least and at most.
const HOLD_EVERY: usize = 25;
const HELD: [usize; 2] = [4, 64];

/// With fewer pictures, none can be spared.
const ENOUGH: usize = 12;

/// The source pixels on which held-out pictures are scored: 128 usual crops.
const HELD_PIXELS: usize = 128 * 768;

/// The share of mixed crops that are clean.
const CLEAN: f32 = 0.45;

/// How far a crop may reach past its target's edge, in the target's pixels.
const SHIFT: isize = 2;

#[derive(Clone, Copy)]
struct Picture<'a> {
    shape: Shape,
    levels: &'a [u8],
}

type Pair<'a> = [Picture<'a>; 2];

pub(super) struct Crops<'a> {
    plan: &'a Resolved,
    /// Each with the area of all sources up to its own.
    training: Vec<(usize, Pair<'a>)>,
    held_out: Vec<Pair<'a>>,
    /// What makes a crop's source from its target, if that is known.
    shrinking: Option<Shrinking>,
}

impl<'a> Crops<'a> {
    pub fn new(sets: &'a [Pairs], plan: &'a Resolved) -> Self {
        let pictures = |stack: &'a Stack| {
            stack.pictures().map(|levels| Picture { shape: stack.shape(), levels })
        };
        let pairs =
            sets.iter().flat_map(|pairs| pictures(pairs.source()).zip(pictures(pairs.target())));
        let count: usize = sets.iter().map(Pairs::count).sum();
        let every = HOLD_EVERY.clamp(count / HELD[1], count / HELD[0]);
        let (mut training, mut held_out, mut area) = (Vec::new(), Vec::new(), 0);
        for (index, (source, target)) in pairs.enumerate() {
            if count >= ENOUGH && index % every == every / 2 {
                held_out.push([source, target]);
            } else {
                area += source.shape.len();
                training.push((area, [source, target]));
            }
        }
        let shrinking = if plan.shrunk {
            Some(degrade::bicubic(plan.crop, plan.scale))
        } else if plan.is_whole {
            let pairs: Vec<_> =
                training.iter().map(|(_, pair)| pair.map(|side| side.levels)).collect();
            shrinking::learn(&pairs, plan.crop, plan.scale)
        } else {
            None
        };
        log::info!("targets can be shrunk as the sources were: {}", shrinking.is_some());
        Self { plan, training, held_out, shrinking }
    }

    pub fn held_out_count(&self) -> usize {
        self.held_out.len()
    }

    /// The batch of one step. It depends on nothing but the seed and the step.
    pub fn training(&self, step: usize) -> Result<Pairs> {
        self.batch([1, step], |_, random| {
            let place = random.usize(..self.training[self.training.len() - 1].0);
            let (_, pair) =
                self.training[self.training.partition_point(|(area, _)| *area <= place)];
            self.crop(pair, true, random)
        })
    }

    /// The same crops on every call, and none if there are too few pictures to spare any.
    pub fn held_out(&self) -> Result<Vec<Pairs>> {
        let size = self.plan.settings.batch;
        let crops = (HELD_PIXELS / self.plan.crop.len()).min(128).max(self.held_out.len());
        let batches = if self.held_out.is_empty() { 0 } else { crops.div_ceil(size) };
        let batch = |batch: usize| {
            self.batch([2, batch], |index, random| {
                self.crop(
                    self.held_out[(batch * size + index) % self.held_out.len()],
                    false,
                    random,
                )
            })
        };
        (0..batches).map(batch).collect()
    }

    fn batch(
        &self,
        [kind, number]: [usize; 2],
        crop: impl Fn(usize, &mut Rng) -> Result<[Vec<u8>; 2]> + Sync,
    ) -> Result<Pairs> {
        let crops = (0..self.plan.settings.batch).into_par_iter().map(|index| {
            let crop_number = number * self.plan.settings.batch + index;
            let key = [self.plan.settings.seed, kind as u64, crop_number as u64];
            crop(index, &mut Rng::with_seed(xxhash_rust::xxh3::xxh3_64(bytemuck::bytes_of(&key))))
        });
        let crops = crops.collect::<Result<Vec<_>>>()?;
        let stack = |side: usize, shape| {
            Stack::new(shape, crops.iter().map(|crop| &crop[side][..]).collect::<Vec<_>>().concat())
        };
        Pairs::new(stack(0, self.plan.crop)?, stack(1, self.plan.large())?)
    }

    fn crop(&self, [source, target]: Pair, vary: bool, random: &mut Rng) -> Result<[Vec<u8>; 2]> {
        let Resolved { ref settings, scale, crop, shrunk, .. } = *self.plan;
        let (large, is_mixed) = (self.plan.large(), settings.degrade == Some(Degrade::Mixed));
        let is_spoilt = is_mixed && random.f32() >= CLEAN;
        let (values, target) = match self.shrinking.as_ref().filter(|_| vary || shrunk) {
            Some(usual) => {
                let mut levels =
                    target.cut(large, target.place(large, if vary { SHIFT } else { 0 }, random));
                if vary {
                    vary_target(&mut levels, large, is_mixed && !settings.aligned, random);
                }
                let other = (is_spoilt && shrunk && random.f32() < 0.6)
                    .then(|| degrade::other_shrinking(crop, scale, random));
                (degrade::shrink(other.as_ref().unwrap_or(usual), &levels, large.width), levels)
            }
            None => {
                let corner = source.place(crop, 0, random);
                let values = degrade::floats(&source.cut(crop, corner));
                (values, target.cut(large, corner.map(|start| start * scale as isize)))
            }
        };
        Ok([
            if is_spoilt {
                degrade::spoil(values, crop, random)?
            } else {
                degrade::rounded(&values)
            },
            target,
        ])
    }
}

impl Picture<'_> {
    /// The corner of a random crop, which lies inside the picture or else around it.
    fn place(self, crop: Shape, shift: isize, random: &mut Rng) -> [isize; 2] {
        [0, 1].map(|axis| {
            let room = self.shape.size()[axis] as isize - crop.size()[axis] as isize;
            random.isize(room.min(0) - shift..=room.max(0) + shift)
        })
    }

    /// Past its edges, the picture goes on as its mirror image.
    fn cut(self, crop: Shape, corner: [isize; 2]) -> Vec<u8> {
        let [columns, rows] = [0, 1].map(|axis| {
            let side = self.shape.size()[axis];
            let places = (corner[axis]..)
                .take(crop.size()[axis])
                .map(|place| place.rem_euclid(2 * side as isize) as usize);
            places.map(|place| place.min(2 * side - 1 - place)).collect::<Vec<_>>()
        });
        let mut levels = Vec::with_capacity(crop.len());
        for row in rows {
            let row = &self.levels[row * self.shape.width..];
            levels.extend(columns.iter().map(|&column| row[column]));
        }
        levels
    }
}

/// Mirrors a target and changes its tones. If it stands for any picture, it is also at times turned
/// over, or given the hard edges of print.
fn vary_target(levels: &mut [u8], shape: Shape, is_any: bool, random: &mut Rng) {
    if random.bool() {
        levels.chunks_exact_mut(shape.width).for_each(<[u8]>::reverse);
    }
    let (mut gain, mut pivot) = (0.8 + 0.35 * random.f32(), 112.0 + 32.0 * random.f32());
    if is_any && random.f32() < 0.1 {
        levels.reverse();
    }
    if is_any && random.f32() < 0.04 {
        gain = (3.0 + 7.0 * random.f32()) * if random.bool() { 1.0 } else { -1.0 };
        pivot = levels[random.usize(..levels.len())].value();
    }
    levels
        .iter_mut()
        .for_each(|level| *level = u8::nearest(128.0 + gain * (level.value() - pivot)));
}
