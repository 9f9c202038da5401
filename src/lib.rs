//! Couplet learns the relation between two ways of picturing a face (small and large, photo and
//! sketch) and applies it in bulk, on any Vulkan, Metal or DX12 GPU or on the CPU.
//!
//! An [`Engine`] trains a [`Model`] on [`Pairs`] and loads it as a [`Runner`], which turns one
//! [`Stack`] of pictures into another. A [`Job`] does that for files, and [`Scoring`] measures it.
//!
//! ```
//! use couplet::{Device, Engine, Model, Shape, Stack};
//!
//! let small = Stack::new(Shape::grey(24, 30), vec![128_u8; 24 * 30])?;
//! let large = Engine::new(Device::Cpu)?.load(&Model::open("csl")?)?.apply(&small)?;
//! assert_eq!(large.shape(), Shape::grey(96, 120));
//! # Ok::<(), couplet::Error>(())
//! ```

mod align;
#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
pub mod cli;
mod engine;
mod error;
mod eval;
mod files;
mod job;
#[doc(hidden)]
pub mod methods;
mod model;
mod picture;
mod scratch;
mod sheet;
#[doc(hidden)]
pub mod stage;

pub use align::{Detector, FRAME, Face, Landmarks, PhotoRunner};
pub use backend::gpu::{Adapter, Adapters};
pub use engine::{Device, Engine, Runner, Stop, Training, Watch};
pub use error::{Error, ErrorKind, Printable, Result};
pub use eval::{Comparison, Entrant, Evaluation, Luma, MAX_PSNR, Report, Scores, Scoring};
pub use job::{
    Counts, Dataset, Faces, Fit, Job, Options, Pictures, Progress, Shard, Summary, Task,
};
pub use methods::{
    Baker, Csl, Ddcm, Degrade, Eigentransform, HeldOut, Liu, Method, Network, Settings, Step,
    Subspaces, Transform,
};
pub use model::{BUILT_IN, DEFAULT_MODEL, FORMAT, Info, Model};
pub use picture::{
    Filter, Format, Level, Loss, MAX_FILE_BYTES, MAX_INPUT_PIXELS, MAX_PIXELS, MAX_SIDE, Pairs,
    Shape, Stack, Style,
};

/// Locks a mutex. A panic in another thread reaches the caller through its join, so the poison
/// adds nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Compiles the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
