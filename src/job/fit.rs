//! Resizing pictures to the one size that a model takes.

use std::str::FromStr;

use crate::backend::cpu::Resampler;
use crate::picture::{Layout, Raster, Shape, with_level, without_matte};
use crate::{Error, Result};

/// What to do when a picture's proportions are not those of the size asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fit {
    /// Keep the middle.
    #[default]
    Crop,
    /// Keep all of it, centred on black, or on nothing if it has alpha.
    Pad,
    /// Change its proportions.
    Stretch,
}

impl FromStr for Fit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "crop" => Ok(Self::Crop),
            "pad" => Ok(Self::Pad),
            "stretch" => Ok(Self::Stretch),
            _ => Err(Error::input("a fit is crop, pad or stretch")),
        }
    }
}

impl Fit {
    pub(super) fn resize(self, mut raster: Raster, [width, height]: [usize; 2]) -> Raster {
        let (from, to) = (raster.layout.shape, Shape { width, height, ..raster.layout.shape });
        if self == Self::Crop {
            raster = centred(raster, largest_within(from, to));
        }
        raster = resampled(raster, if self == Self::Pad { largest_within(to, from) } else { to });
        centred(raster, to)
    }
}

/// The largest shape inside `outer` that has the proportions of `like`.
fn largest_within(outer: Shape, like: Shape) -> Shape {
    let scaled = |side: usize, to: usize, from: usize| ((side * to + from / 2) / from).max(1);
    Shape {
        width: scaled(like.width, outer.height, like.height).min(outer.width),
        height: scaled(like.height, outer.width, like.width).min(outer.height),
        ..outer
    }
}

/// Cuts or pads evenly on each side.
fn centred(raster: Raster, shape: Shape) -> Raster {
    let (from, layout) = (raster.layout.shape, Layout { shape, ..raster.layout });
    if from == shape {
        return raster;
    }
    let (width, height, pixel) = (
        from.width.min(shape.width),
        from.height.min(shape.height),
        shape.channels * layout.level_bytes(),
    );
    let start = |of: Shape, y: usize| {
        (((of.height - height) / 2 + y) * of.width + (of.width - width) / 2) * pixel
    };
    let mut bytes = vec![0; layout.bytes()];
    for y in 0..height {
        bytes[start(shape, y)..][..width * pixel]
            .copy_from_slice(&raster.bytes[start(from, y)..][..width * pixel]);
    }
    Raster { layout, bytes, ..raster }
}

fn resampled(raster: Raster, shape: Shape) -> Raster {
    let from = raster.layout.shape;
    if from == shape {
        return raster;
    }
    let resampler = Resampler::bicubic([from, shape]);
    with_level!(raster.layout.depth, |T| {
        let mut levels = vec![T::default(); shape.len()];
        resampler.run_rounded(&without_matte(from, &raster.levels()), &mut levels);
        raster.with_levels(shape, levels)
    })
}
