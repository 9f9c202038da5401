//! The models that need no file.

use super::{Model, file};
use crate::Result;
use crate::picture::Filter;

/// The names of the built-in models.
pub const BUILT_IN: [&str; 5] = ["photo", "face", "csl", "bicubic", "bspline"];

/// The model that commands use unless they are given another.
pub const DEFAULT_MODEL: &str = "photo";

/// `scripts/train-builtins` makes these.
static PHOTO: &[u8] = include_bytes!("../../assets/models/photo.safetensors");
static FACE: &[u8] = include_bytes!("../../assets/models/face.safetensors");
static CSL: &[u8] = include_bytes!("../../assets/models/csl.safetensors");

pub(super) fn open(name: &str) -> Option<Result<Model>> {
    Some(match name {
        "photo" => file::decode(name, PHOTO),
        "face" => file::decode(name, FACE),
        "csl" => file::decode(name, CSL),
        "bicubic" => Model::enlarging(Filter::Bicubic, 4),
        "bspline" => Model::enlarging(Filter::Bspline, 4),
        _ => return None,
    })
}
