//! Batches of crops to learn from, and the pictures that are held out of them.

use fastrand::Rng;
use rayon::prelude::*;

use super::degrade;
use super::settings::{Degrade, Resolved};
use super::styles::{CELL, Variation};
use crate::Result;
use crate::methods::shrinking::{self, Shrinking};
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

/// The share by which a style's crop may be stretched along each side.
const STRETCH: f32 = 0.12;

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
    /// What the crops of a style may undergo.
    variation: Variation,
}

impl<'a> Crops<'a> {
    pub fn new(sets: &'a [Pairs], plan: &'a Resolved) -> Result<Self> {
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
                area += source.shape.width * source.shape.height;
                training.push((area, [source, target]));
            }
        }
        let shrinking = if plan.shrunk {
            Some(shrinking::bicubic(plan.grid, plan.scale))
        } else if plan.is_whole && plan.style.is_none() {
            let pairs: Vec<_> =
                training.iter().map(|(_, pair)| pair.map(|side| side.levels)).collect();
            shrinking::learn(&pairs, plan.grid, plan.scale)
        } else {
            None
        };
        log::info!("targets can be shrunk as the sources were: {}", shrinking.is_some());
        let mut crops =
            Self { plan, training, held_out, shrinking, variation: Variation::default() };
        if let Some(style) = plan.style {
            crops.variation =
                Variation::allowed(style.are_few, |variation| crops.sample(variation))?;
            log::info!("crops may vary so: {:?}", crops.variation);
        }
        Ok(crops)
    }

    /// Enough crops of a style to fit a linear map to.
    pub fn for_linear_map(&self) -> Result<Vec<Pairs>> {
        self.sample(self.variation)
    }

    fn sample(&self, variation: Variation) -> Result<Vec<Pairs>> {
        let batch = |batch| {
            self.batch([3, batch], |_, random| {
                Ok(self.styled(self.pick(random), variation, random))
            })
        };
        (0..64_usize.div_ceil(self.plan.settings.batch)).map(batch).collect()
    }

    /// A training pair, by its area.
    fn pick(&self, random: &mut Rng) -> Pair<'a> {
        let place = random.usize(..self.training[self.training.len() - 1].0);
        self.training[self.training.partition_point(|(area, _)| *area <= place)].1
    }

    pub fn held_out_count(&self) -> usize {
        self.held_out.len()
    }

    /// The batch of one step. It depends on nothing but the seed and the step.
    pub fn training(&self, step: usize) -> Result<Pairs> {
        self.batch([1, step], |_, random| self.crop(self.pick(random), true, random))
    }

    /// The same crops on every call, and none if there are too few pictures to spare any.
    pub fn held_out(&self) -> Result<Vec<Pairs>> {
        let size = self.plan.settings.batch;
        let crops = (HELD_PIXELS / self.plan.grid.len()).min(128).max(self.held_out.len());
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
        let [source, target] = self.plan.crops();
        Pairs::new(stack(0, source)?, stack(1, target)?)
    }

    /// The same part of both pictures.
    fn styled(
        &self,
        pair: Pair,
        Variation { mirror, shift, stretch }: Variation,
        random: &mut Rng,
    ) -> [Vec<u8>; 2] {
        let (crops, cell) = (self.plan.crops(), CELL as isize);
        let corner = if self.plan.is_whole { [0; 2] } else { pair[0].place(crops[0], 0, random) };
        let corner = corner.map(|start| {
            start.div_euclid(cell) * cell + isize::from(shift) * random.isize(1 - cell..cell)
        });
        // Beside a picture lies its mirror image.
        let corner = [
            corner[0] + isize::from(random.bool() && mirror) * pair[0].shape.width as isize,
            corner[1],
        ];
        let steps =
            [(); 2].map(|()| 1.0 + f32::from(stretch) * STRETCH * (2.0 * random.f32() - 1.0));
        [0, 1].map(|side| pair[side].cut(crops[side], corner, steps))
    }

    fn crop(&self, [source, target]: Pair, vary: bool, random: &mut Rng) -> Result<[Vec<u8>; 2]> {
        let Resolved { ref settings, scale, shrunk, style, .. } = *self.plan;
        if style.is_some() {
            let variation = if vary { self.variation } else { Variation::default() };
            return Ok(self.styled([source, target], variation, random));
        }
        let ([crop, large], is_mixed) =
            (self.plan.crops(), settings.degrade == Some(Degrade::Mixed));
        let is_spoilt = is_mixed && random.f32() >= CLEAN;
        let (values, target) = match self.shrinking.as_ref().filter(|_| vary || shrunk) {
            Some(usual) => {
                let mut levels = target.cut(
                    large,
                    target.place(large, if vary { SHIFT } else { 0 }, random),
                    [1.0; 2],
                );
                if vary {
                    vary_target(&mut levels, large, is_mixed && !settings.aligned, random);
                }
                let other = (is_spoilt && shrunk && random.f32() < 0.6)
                    .then(|| degrade::other_shrinking(crop, scale, random));
                (shrinking::shrink(other.as_ref().unwrap_or(usual), &levels, large.width), levels)
            }
            None => {
                let corner = source.place(crop, 0, random);
                let values = shrinking::floats(&source.cut(crop, corner, [1.0; 2]));
                (values, target.cut(large, corner.map(|start| start * scale as isize), [1.0; 2]))
            }
        };
        Ok([
            if is_spoilt {
                degrade::spoil(values, crop, random)?
            } else {
                shrinking::rounded(&values)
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

    /// Past its edges, the picture goes on as its mirror image. A grey one may give a colour crop.
    /// The crop's pixels lie `steps` apart, about its middle.
    fn cut(self, crop: Shape, corner: [isize; 2], steps: [f32; 2]) -> Vec<u8> {
        let [columns, rows] = [0, 1].map(|axis| {
            let side = self.shape.size()[axis];
            let len = crop.size()[axis] as isize;
            let places = (-len / 2..len - len / 2)
                .map(|index| corner[axis] + len / 2 + (index as f32 * steps[axis]).round() as isize)
                .map(|place| place.rem_euclid(2 * side as isize) as usize);
            places.map(|place| place.min(2 * side - 1 - place)).collect::<Vec<_>>()
        });
        let channels = self.shape.channels;
        let columns = columns
            .iter()
            .flat_map(|x| (0..crop.channels).map(move |own| x * channels + own % channels));
        let (columns, mut levels) = (columns.collect::<Vec<_>>(), Vec::with_capacity(crop.len()));
        for row in rows {
            let row = &self.levels[row * self.shape.row_len()..];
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
