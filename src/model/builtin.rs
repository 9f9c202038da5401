//! The models that need no file.

use super::{Model, file};
use crate::Result;
use crate::picture::Filter;

/// The names of the built-in models.
pub const BUILT_IN: [&str; 3] = ["csl", "bicubic", "bspline"];

/// The model that commands use unless they are given another.
pub const DEFAULT_MODEL: &str = "csl";

/// `scripts/train-builtins` makes it.
static CSL: &[u8] = include_bytes!("../../assets/models/csl.safetensors");

pub(super) fn open(name: &str) -> Option<Result<Model>> {
    Some(match name {
        "csl" => file::decode(name, CSL),
        "bicubic" => Model::enlarging(Filter::Bicubic, 4),
        "bspline" => Model::enlarging(Filter::Bspline, 4),
        _ => return None,
    })
}
