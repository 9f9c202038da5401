//! From photos to aligned faces, and back.

mod columns;
mod detector;
mod face;
mod landmarks;
mod paste;
mod warp;
mod yunet;

pub use self::detector::Detector;
pub use self::face::{FRAME, Face};
pub use self::landmarks::Landmarks;
pub(crate) use self::landmarks::{Sought, sheet_of};
pub use self::paste::PhotoRunner;
