//! Finds faces of any size with YuNet, which sees those of about 10 to 300 pixels.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rten::{ModelOptions, NodeId, RunOptions, ThreadPool, ValueView, op_registry};

use super::Face;
use super::yunet::{self, Detection, OUTPUTS, STRIDES};
use crate::backend::cpu::Resampler;
use crate::error::{At, Error, Result, ensure};
use crate::lock;
use crate::picture::{Level, Shape, Stack, check_range};

/// The size of the largest ONNX file. YuNet's is 0.3 MB.
const MAX_BYTES: u64 = 16 << 20;

/// A smaller picture is enlarged to this area, but at most so many times.
const AREA: f64 = 256.0 * 256.0;
const MAX_ZOOM: f64 = 6.0;

/// Up to this area, a picture is enlarged at least so many times.
const SMALL: f64 = 1e6;
const MIN_ZOOM: f64 = 1.5;

/// Each further look is at the picture shrunk so many times, until its shorter side is this long.
const SHRINK: f64 = 3.0;
const COARSEST: f64 = 300.0;

/// The longest side of a tile, and the least that tiles share. Smaller faces lie whole in one.
const TILE: usize = 1024;
const OVERLAP: usize = 160;

/// The YuNet face detector, from an ONNX file of its makers. It runs on the CPU, and each call keeps
/// one core busy.
pub struct Detector {
    model: rten::Model,
    /// For each stride, in the order of [`OUTPUTS`].
    outputs: Vec<NodeId>,
    hash: u64,
    /// Pools of one thread that no call is using.
    spare: Mutex<Vec<Arc<ThreadPool>>>,
}

impl Detector {
    /// Opens an ONNX file, and checks that it is YuNet.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .at(&path)?;
        Self::new(bytes).map_err(|error| {
            let help = "its makers publish it as onnx/yunet_n_dynamic.onnx in github.com/ShiqiYu/libfacedetection.train";
            error.within("it is not the YuNet face detector").at(path).with_help(help)
        })
    }

    fn new(mut bytes: Vec<u8>) -> Result<Self> {
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over {} MiB", MAX_BYTES >> 20);
        let hash = xxhash_rust::xxh3::xxh3_64(&bytes);
        free_size(&mut bytes);
        let operators = op_registry!(
            Add, Concat, Conv, Gather, Identity, MaxPool, Relu, Reshape, Resize, Shape, Sigmoid,
            Transpose, Unsqueeze
        );
        let model = ModelOptions::with_ops(operators)
            .shape_inference(rten::ShapeInferenceMode::Off)
            .load(bytes)
            .map_err(Error::input)?;
        ensure!(model.input_ids().len() == 1, "it does not take one picture");
        let names =
            STRIDES.iter().flat_map(|stride| OUTPUTS.map(|(name, _)| format!("{name}_{stride}")));
        let find = |name: String| {
            model.find_node(&name).ok_or_else(|| Error::input(format!("it has no output {name}")))
        };
        let outputs = names.map(find).collect::<Result<_>>()?;
        let detector = Self { model, outputs, hash, spare: Mutex::default() };
        detector.look(Shape::grey(1, 1), &[0_u8], [0; 2], [1; 2])?;
        Ok(detector)
    }

    /// The faces of each picture, from the largest.
    pub fn detect<T: Level>(&self, pictures: &Stack<T>) -> Result<Vec<Vec<Face>>> {
        check_range(pictures.levels())?;
        pictures.pictures().map(|picture| self.faces(pictures.shape(), picture)).collect()
    }

    pub(crate) fn faces<T: Level>(&self, shape: Shape, picture: &[T]) -> Result<Vec<Face>> {
        let mut found = Vec::new();
        for size in sizes(shape.size()) {
            let (zoomed, mut resized) =
                (Shape { width: size[0], height: size[1], ..shape }, Vec::new());
            if zoomed != shape {
                resized.resize(zoomed.len(), T::zeroed());
                Resampler::bicubic([shape, zoomed]).run_rounded(picture, &mut resized);
            }
            let (levels, zoom) = (
                if zoomed == shape { picture } else { &resized },
                [0, 1].map(|axis| size[axis] as f64 / shape.size()[axis] as f64),
            );
            let [(width, lefts), (height, tops)] = size.map(tiles);
            for corner in tops.iter().flat_map(|&top| lefts.iter().map(move |&left| [left, top])) {
                let own = self.look(zoomed, levels, corner, [width, height])?.into_iter();
                found.extend(
                    own.filter(|own| is_whole(own, corner, [width, height], size))
                        .map(|own| own.placed(corner, zoom)),
                );
            }
        }
        // Now and then it guesses at points that make no face.
        let faces =
            yunet::suppress(found).into_iter().filter_map(|found| found.face().ordered().ok());
        Ok(faces.filter(|face| face.fit(shape, super::FRAME).is_ok()).collect())
    }

    /// Runs the network on one tile, as planes of blue, green and red that are padded with black.
    fn look<T: Level>(
        &self,
        shape: Shape,
        picture: &[T],
        [left, top]: [usize; 2],
        size: [usize; 2],
    ) -> Result<Vec<Detection>> {
        let [width, height] = size.map(|side| side.next_multiple_of(STRIDES[2]));
        let mut planes = vec![0.0; 3 * width * height];
        for (colour, plane) in (0..3).rev().zip(planes.chunks_exact_mut(width * height)) {
            for (y, row) in (top..top + size[1]).zip(plane.chunks_exact_mut(width)) {
                let pixels = picture[y * shape.row_len() + left * shape.channels..]
                    .chunks_exact(shape.channels);
                for (value, pixel) in row[..size[0]].iter_mut().zip(pixels) {
                    // What cannot be seen holds no face.
                    let alpha = if shape.has_alpha() {
                        pixel[shape.channels - 1].value() / T::WHITE
                    } else {
                        1.0
                    };
                    *value = pixel[colour % shape.colours()].value() * alpha * (255.0 / T::WHITE);
                }
            }
        }
        let pool =
            lock(&self.spare).pop().unwrap_or_else(|| ThreadPool::with_num_threads(1).into());
        let input = ValueView::from_shape([1, 3, height, width], &planes).map_err(Error::input)?;
        let options = RunOptions::default().with_thread_pool(Some(pool.clone()));
        let results = self.model.run(
            vec![(self.model.input_ids()[0], input.into())],
            &self.outputs,
            Some(options),
        );
        lock(&self.spare).push(pool);

        let results = results
            .map_err(Error::input)?
            .into_iter()
            .map(|result| Ok(result.into_shape_vec::<f32, 3>().map_err(Error::input)?.1));
        let (results, mut found) = (results.collect::<Result<Vec<_>>>()?, Vec::new());
        for (stride, grid) in STRIDES.into_iter().zip(results.as_chunks::<4>().0) {
            let cells = width / stride * height / stride;
            ensure!(
                grid.iter().zip(OUTPUTS).all(|(own, (_, each))| own.len() == cells * each),
                "its outputs have other shapes"
            );
            found.extend(yunet::decode(stride, width / stride, grid.each_ref().map(Vec::as_slice)));
        }
        Ok(found)
    }

    /// Of the file's bytes.
    pub(crate) fn hash(&self) -> u64 {
        self.hash
    }
}

impl std::fmt::Debug for Detector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Detector").finish_non_exhaustive()
    }
}

/// Some of the makers' files declare an input of `[1, 3, 640, 640]` or the like, though the network
/// takes any size. This turns those two numbers into names, which take as many bytes in ONNX.
fn free_size(onnx: &mut [u8]) {
    let is_declaration = |bytes: &[u8; 18]| {
        matches!(bytes, [10, 2, 8, 1, 10, 2, 8, 3, 10, 3, 8, _, _, 10, 3, 8, _, _])
    };
    if let Some(start) = onnx.array_windows().position(is_declaration) {
        onnx[start + 8..][..10].copy_from_slice(b"\x0a\x03\x12\x01h\x0a\x03\x12\x01w");
    }
}

/// The sizes at which a picture is looked at, from the largest.
fn sizes(size: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    let [width, height] = size.map(|side| side as f64);
    let first = (AREA / (width * height))
        .sqrt()
        .clamp(if width * height <= SMALL { MIN_ZOOM } else { 1.0 }, MAX_ZOOM);
    let zooms = std::iter::successors(Some(first), move |zoom| {
        (zoom * width.min(height) > COARSEST).then_some(zoom / SHRINK)
    });
    zooms.map(move |zoom| [width, height].map(|side| (side * zoom).round() as usize))
}

/// The length of the tiles along a side, and where each starts.
fn tiles(side: usize) -> (usize, Vec<usize>) {
    let count = side.saturating_sub(OVERLAP).div_ceil(TILE - OVERLAP).max(1);
    let len = (side + (count - 1) * OVERLAP).div_ceil(count);
    (len, (0..count).map(|index| (index * (side - len)).div_ceil((count - 1).max(1))).collect())
}

/// Whether a face is clear of its tile's cut edges. One that is not lies whole in another tile, or
/// is large enough for the next look.
fn is_whole(found: &Detection, corner: [usize; 2], tile: [usize; 2], picture: [usize; 2]) -> bool {
    const MARGIN: f64 = 8.0;
    (0..2).all(|axis| {
        (corner[axis] == 0 || found.corners[0][axis] > MARGIN)
            && (corner[axis] + tile[axis] == picture[axis]
                || found.corners[1][axis] < tile[axis] as f64 - MARGIN)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_cover_a_side_and_share_enough() {
        for side in 1..6000 {
            let (len, starts) = tiles(side);
            assert!(
                len <= TILE && starts[0] == 0 && starts[starts.len() - 1] + len == side,
                "{side}"
            );
            assert!(starts.array_windows().all(|[a, b]| a + len >= b + OVERLAP), "{side}");
        }
    }

    #[test]
    fn small_pictures_are_enlarged_and_large_ones_also_shrunk() {
        let all = |size| sizes(size).collect::<Vec<_>>();
        assert_eq!((all([24, 30]), all([64, 256])), (vec![[144, 180]], vec![[128, 512]]));
        assert_eq!(all([640, 480]), [[960, 720], [320, 240]]);
        assert_eq!(all([3600, 2700]), [[3600, 2700], [1200, 900], [400, 300]]);
    }
}
