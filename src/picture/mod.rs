//! Pixels, colour, resampling kernels and picture files.

mod colour;
mod decode;
mod encode;
mod filter;
mod format;
mod level;
mod matte;
mod pairs;
mod raster;
mod rows_png;
mod sequence;
mod stack;
mod style;
mod tiff;

pub(crate) use colour::{LUMA, luma, to_colours};
pub use decode::{MAX_FILE_BYTES, MAX_INPUT_PIXELS};
pub(crate) use decode::{check_file_size, check_input, decode};
pub use encode::Loss;
pub(crate) use encode::{LARGE, encode};
pub use filter::Filter;
pub(crate) use filter::Taps;
pub use format::Format;
pub(crate) use format::is_picture_name;
pub use level::Level;
pub(crate) use level::{ROUNDER, check_range};
pub(crate) use matte::without_matte;
pub use pairs::Pairs;
pub(crate) use raster::{Depth, Layout, Metadata, Raster, with_level};
pub(crate) use sequence::{frame_len, has_second_picture};
pub(crate) use stack::count_pictures;
pub use stack::{MAX_PIXELS, MAX_SIDE, Shape, Stack};
pub use style::Style;
