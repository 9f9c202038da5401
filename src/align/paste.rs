//! An aligned model on whole photos. A face is never replaced: it is warped to the frame, and only
//! what the model changes there is warped back and added. So nothing is blurred, and detail that is
//! finer than the frame stays.

use super::Face;
use super::warp::{Point, Similarity, warp};
use crate::backend::cpu::Resampler;
use crate::error::{Error, Result, ensure};
use crate::picture::{Level, Shape, Stack, luma, to_colours};
use crate::stage::Plan;
use crate::{Engine, Model, Runner};

/// The share of the frame's width over which a face fades in.
const FEATHER: f64 = 0.15;

/// The model that enlarges what is no face.
const BACKGROUND: &str = "photo";

/// An enlarging model's share in a face, beside the background's. It is zero for faces of `until`
/// times the size that the model takes, or more, and grows as they get smaller.
struct Trust {
    until: f64,
    slope: f64,
    most: f64,
}

/// These scored best for `face` and `csl`, on training photos of several sizes.
const NETWORK: Trust = Trust { until: 1.2, slope: 2.0, most: 0.6 };
const OTHER: Trust = Trust { until: 0.9, slope: 1.0, most: 0.4 };

/// An aligned model that is ready to apply to the faces in photos.
///
/// ```
/// use couplet::{Device, Engine, Face, Model, Shape, Stack};
///
/// let runner = Engine::new(Device::Cpu)?.load_for_photos(&Model::open("face")?)?;
/// let photo = Stack::new(Shape::grey(40, 50), vec![128_u8; 40 * 50])?;
/// let face = Face { eyes: [[15.0, 20.0], [25.0, 20.0]], nose: None, mouth: None };
/// assert_eq!(runner.apply(&photo, &[face])?.shape(), Shape::grey(160, 200));
/// # Ok::<(), couplet::Error>(())
/// ```
#[derive(Debug)]
pub struct PhotoRunner {
    aligned: Runner,
    /// What it takes and gives.
    frames: [Shape; 2],
    /// Only if it enlarges.
    background: Option<Runner>,
}

/// What a model changes of one face.
struct Change {
    /// From the frame to the output, and back.
    maps: [Similarity; 2],
    /// In the frame, with the colours of the model's target.
    values: Vec<f32>,
    weight: f32,
}

impl Engine {
    /// Makes an aligned model ready for whole photos. It must have learned from faces in
    /// [the frame](Face::align), and keep their size or enlarge them by a whole factor.
    pub fn load_for_photos(&self, model: &Model) -> Result<PhotoRunner> {
        PhotoRunner::new(model, self, |background| self.load(background))
    }
}

impl PhotoRunner {
    /// `load` chooses the device, given the model that does most of the work.
    pub(crate) fn new(
        model: &Model,
        engine: &Engine,
        load: impl FnOnce(&Model) -> Result<Runner>,
    ) -> Result<Self> {
        let frames @ [source, target] = model.shapes().ok_or_else(|| {
            let cause = format!(
                "the model \"{}\" takes any picture, and has no use for faces",
                model.name()
            );
            Error::input(cause).with_help(
                "leave out --landmarks and --detector, or give an aligned model such as face",
            )
        })?;
        let scale = target.width / source.width;
        ensure!(
            target.size() == source.size().map(|side| side * scale),
            "the model \"{}\" takes {source} to {target}, but for whole photos it must keep the size or enlarge by a whole factor",
            model.name()
        );
        if scale == 1 {
            return Ok(Self {
                aligned: engine.load_for(model, source, 0)?,
                frames,
                background: None,
            });
        }
        let background = Some(load(&Model::open(BACKGROUND)?)?);
        Ok(Self { aligned: engine.load_for(model, source, 0)?, frames, background })
    }

    /// Names what has done most of the work.
    pub fn device(&self) -> String {
        self.background.as_ref().unwrap_or(&self.aligned).device()
    }

    pub(crate) fn checksums(&self) -> String {
        let runners = self.background.iter().chain([&self.aligned]);
        runners.map(|runner| runner.model().checksum()).collect::<Vec<_>>().join(" and ")
    }

    fn scale(&self) -> usize {
        self.frames[1].width / self.frames[0].width
    }

    /// The shape that a photo becomes, or why it cannot.
    pub fn output_shape(&self, input: Shape) -> Result<Shape> {
        self.background.iter().try_for_each(|runner| runner.output_shape(input).map(drop))?;
        let [width, height] = input.size().map(|side| side * self.scale());
        let channels =
            input.colours().max(self.frames[1].channels) + usize::from(input.has_alpha());
        Shape { width, height, channels }.check_result()
    }

    /// Applies the model to these faces of one photo.
    pub fn apply<T: Level>(&self, photo: &Stack<T>, faces: &[Face]) -> Result<Stack<T>> {
        ensure!(photo.count() == 1, "faces belong to one photo, not to {}", photo.count());
        crate::picture::check_range(photo.levels())?;
        self.run(photo.shape(), photo.levels(), faces)
    }

    pub(crate) fn run<T: Level>(
        &self,
        shape: Shape,
        photo: &[T],
        faces: &[Face],
    ) -> Result<Stack<T>> {
        let large = self.output_shape(shape)?;
        let maps = faces.iter().map(|face| self.map(shape, face)).collect::<Result<Vec<_>>>()?;
        let mut result = self.background(shape, photo, large)?;
        let changes = self.changes(&result, maps)?;
        for (index, change) in changes.iter().enumerate() {
            self.paste(change, &changes[..index], large, result.levels_mut());
        }
        Ok(result)
    }

    /// How many of these faces are too large for the model to add anything.
    pub(crate) fn too_large(&self, shape: Shape, faces: &[Face]) -> usize {
        let maps = faces.iter().flat_map(|face| self.map(shape, face));
        maps.filter(|map| self.weight(map.step()) == 0.0).count()
    }

    /// From the frame to the output.
    fn map(&self, shape: Shape, face: &Face) -> Result<Similarity> {
        Ok(face.fit(shape, self.frames[1].size())?.enlarged(self.scale()))
    }

    /// The output as it would be without any face.
    fn background<T: Level>(&self, shape: Shape, photo: &[T], large: Shape) -> Result<Stack<T>> {
        let Some(runner) = &self.background else {
            let pixels = photo.chunks_exact(shape.channels);
            let widened = || {
                pixels
                    .flat_map(|pixel| [pixel[0]; 2].into_iter().chain(pixel.iter().copied()))
                    .collect()
            };
            return Stack::new(large, if shape == large { photo.to_vec() } else { widened() });
        };
        let mut enlarged = Stack::black(runner.output_shape(shape)?, 1)?;
        runner.apply_into(shape, photo, enlarged.levels_mut())?;
        resized(enlarged, large)
    }

    fn changes<T: Level>(&self, photo: &Stack<T>, maps: Vec<Similarity>) -> Result<Vec<Change>> {
        let [source, target] = self.frames;
        let weighed = maps.into_iter().map(|map| (map, self.weight(map.step())));
        let (maps, weights): (Vec<_>, Vec<_>) = weighed.filter(|(_, weight)| *weight > 0.0).unzip();
        let cut = target.with_channels(photo.shape().channels);
        let seen = maps.iter().flat_map(|&map| {
            to_colours(
                cut,
                &warp(photo.shape(), photo.levels(), map, target.size()),
                source.channels,
            )
        });
        let seen = Stack::new(target.with_channels(source.channels), seen.collect())?;
        let made = self.aligned.apply(&resized(seen.clone(), source)?)?;

        // Between grey and colour, the change is made to the photo's luma.
        let colours = if source.channels == target.channels { source.channels } else { 1 };
        let before = to_colours(seen.shape(), seen.levels(), colours);
        let before = to_colours(target.with_channels(colours), &before, target.channels);
        let pairs = made.pictures().zip(before.chunks_exact(target.len()));
        let changes =
            pairs.zip(maps.into_iter().zip(weights)).map(|((made, before), (map, weight))| {
                Change {
                    maps: [map, map.inverse()],
                    values: made.iter().zip(before).map(|(made, before)| made - before).collect(),
                    weight,
                }
            });
        Ok(changes.collect())
    }

    /// How much of its change a face gets, given the output pixels to one of the frame.
    fn weight(&self, step: f64) -> f32 {
        let Trust { until, slope, most } = match self.aligned.model().pipeline().plan() {
            _ if self.background.is_none() => return 1.0,
            Plan::Net(_) => NETWORK,
            _ => OTHER,
        };
        ((until - step) * slope).clamp(0.0, most) as f32
    }

    /// From zero at the frame's edge to one inside it.
    fn mask(&self, place: Point) -> f32 {
        let frame = self.frames[1].size().map(|side| side as f64);
        let fade = |axis: usize| {
            let inside = (place[axis] + 0.5).min(frame[axis] - 0.5 - place[axis]);
            let share = (inside / (FEATHER * frame[0].min(frame[1]))).clamp(0.0, 1.0);
            share * share * (3.0 - 2.0 * share)
        };
        (fade(0) * fade(1)) as f32
    }

    /// The output's columns and rows under a face's frame, in whole pixels of the input.
    fn bounds(&self, change: &Change, shape: Shape) -> [std::ops::Range<usize>; 2] {
        let ([right, bottom], scale) =
            (self.frames[1].size().map(|side| side as f64), self.scale());
        let corners = [[-1.0, -1.0], [right, -1.0], [-1.0, bottom], [right, bottom]]
            .map(|own| change.maps[0].of(own));
        [0, 1].map(|axis| {
            let places =
                corners.map(|corner| (corner[axis] as usize).min(shape.size()[axis] - 1) / scale);
            scale * places.into_iter().fold(usize::MAX, usize::min)
                ..scale * (places.into_iter().fold(0, usize::max) + 1)
        })
    }

    /// Where frames overlap, the `earlier` ones come first.
    fn paste<T: Level>(&self, change: &Change, earlier: &[Change], shape: Shape, photo: &mut [T]) {
        let ([source, target], [columns, rows]) = (self.frames, self.bounds(change, shape));
        let overlaps = |other: &&Change| {
            self.bounds(other, shape)
                .iter()
                .zip([&columns, &rows])
                .all(|(a, b)| a.start < b.end && b.start < a.end)
        };
        let earlier: Vec<_> = earlier.iter().filter(overlaps).collect();
        let share = |place: [usize; 2]| {
            let mask = |own: &Change| self.mask(own.maps[1].of(place.map(|own| own as f64)));
            earlier
                .iter()
                .fold(change.weight * mask(change), |share, other| share * (1.0 - mask(other)))
        };
        // Only a style meets large faces, which go in strips.
        let strip = if self.background.is_some() { rows.len() } else { 64 };
        for top in rows.clone().step_by(strip) {
            let part = Shape { width: columns.len(), height: strip.min(rows.end - top), ..target };
            let map = change.maps[1].starting_at([columns.start as f64, top as f64]);
            let mut values = warp(target, &change.values, map, part.size());
            if self.background.is_some() {
                keep_unseen(&mut values, part, self.scale());
            }
            let places = (top..).flat_map(|y| columns.clone().map(move |x| [x, y]));
            for (values, place @ [x, y]) in values.chunks_exact(target.channels).zip(places) {
                let pixel = &mut photo[(y * shape.width + x) * shape.channels..][..shape.colours()];
                let (grey, share) = (luma(pixel).value(), share(place));
                for (level, value) in pixel.iter_mut().zip(values.iter().cycle()) {
                    let fading =
                        if source.channels == target.channels { 0.0 } else { grey - level.value() };
                    *level = T::nearest(level.value() + share * (value * T::WHITE + fading));
                }
            }
        }
    }
}

/// Takes from a change what shrinking would show of it, by two rounds of back-projection. The photo
/// itself tells that part, and better than its warped copy could.
fn keep_unseen(values: &mut [f32], shape: Shape, scale: usize) {
    let small = Shape { width: shape.width / scale, height: shape.height / scale, ..shape };
    let [shrink, enlarge] = [[shape, small], [small, shape]].map(Resampler::bicubic);
    let mut seen = vec![0.0; small.len()];
    for _ in 0..2 {
        shrink.run(values, &mut seen, |_, sums, row| row.copy_from_slice(sums));
        enlarge.run(&seen, values, |_, sums, row| {
            row.iter_mut().zip(sums).for_each(|(value, sum)| *value -= sum)
        });
    }
}

/// Bicubically, and within the range of levels.
fn resized<T: Level>(mut pictures: Stack<T>, shape: Shape) -> Result<Stack<T>> {
    let from = pictures.shape();
    if from == shape {
        if T::WHITE == 1.0 {
            pictures.levels_mut().iter_mut().for_each(|level| *level = T::nearest(level.value()));
        }
        return Ok(pictures);
    }
    let mut results = Stack::black(shape, pictures.count())?;
    Resampler::bicubic([from, shape]).run_rounded(pictures.levels(), results.levels_mut());
    Ok(results)
}
