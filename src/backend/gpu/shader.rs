//! Each kernel's WGSL text, with its shapes written in as constants, and its workgroup's shape.

use std::fmt::Write;

use super::Footprint;
use crate::backend::panels::ROWS;
use crate::backend::{Cell, ERROR_FLOOR, Sizes};
use crate::stage::{ACTIVITY, GAIN};

/// The most workgroups along a chunk of training samples in `posterior.wgsl`.
pub(super) const LIKELIHOOD_PARTS: usize = super::samples::MAX_CHUNK / 32;

/// The workgroups of a table's step for each step of `z`.
pub(super) const LAYER: usize = 32_768;

/// One variant of a kernel. The WGSL files say what each does and what its constants mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Shader {
    Load { len: usize, level_bytes: usize },
    Project { window: usize, dim: usize },
    Encode { window: usize, dim: usize, components: usize },
    Blend { runs: usize, threads: usize, levels: usize, dim: usize, level_bytes: usize },
    Posterior { dim: usize, components: usize },
    Moments { height: usize, width: usize },
    WeightedMoments { dim: usize, components: usize },
    ResampleAcross { level_bytes: usize },
    ResampleDown { level_bytes: usize },
    Product,
    Search { widest: usize, columns: usize },
    Store { start: usize, len: usize, level_bytes: usize },
    Windows { level_bytes: usize },
    Cells { side: usize, colours: usize, level_bytes: usize },
    Convolve { sizes: Sizes, finish: Finish, footprint: Footprint },
    Block { channels: usize, footprint: Footprint },
    Shuffle { cell: Cell, level_bytes: usize },
    Loss { cell: Cell },
    WeightGradient { sizes: Sizes },
    Fold,
    Peak { rounds: usize },
    Tally,
}

/// What `convolve.wgsl` does with each result and its other field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Finish {
    /// Nothing.
    Plain,
    /// Raises it to zero.
    Rectify,
    /// Adds the other.
    Add,
    /// Adds its position's bias.
    Position,
    /// Multiplies it by the share of detail in the windows.
    Share,
    /// Keeps it where the other is positive: the gradient of [`Self::Rectify`].
    Mask,
}

macro_rules! wgsl {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../../shaders/", $file, ".wgsl"))),+) };
}

impl Shader {
    /// The kernel's name in benchmarks.
    pub fn name(self) -> &'static str {
        match self {
            Self::Load { .. } => "load",
            Self::Project { .. } => "project",
            Self::Encode { .. } => "encode",
            Self::Blend { .. } => "blend",
            Self::Posterior { .. } => "posterior",
            Self::Moments { .. } => "moments",
            Self::WeightedMoments { .. } => "weighted moments",
            Self::ResampleAcross { .. } => "resample across",
            Self::ResampleDown { .. } => "resample down",
            Self::Product => "product",
            Self::Search { .. } => "search",
            Self::Store { .. } => "store",
            Self::Windows { .. } => "windows",
            Self::Cells { .. } => "cells",
            Self::Convolve { .. } => "convolve",
            Self::Block { .. } => "block",
            Self::Shuffle { .. } => "shuffle",
            Self::Loss { .. } => "loss",
            Self::WeightGradient { .. } => "weight gradient",
            Self::Fold => "fold",
            Self::Peak { .. } => "peak",
            Self::Tally => "tally",
        }
    }

    /// The whole module.
    pub fn source(self) -> String {
        let groups = |dim: usize| ("GROUPS", dim.div_ceil(ROWS));
        let moments = |height, width, components| {
            let threads = [("DOWN", moment_threads(height)), ("ACROSS", moment_threads(width))];
            [&[("HEIGHT", height), ("WIDTH", width), ("COMPONENTS", components)][..], &threads]
                .concat()
        };
        let convolution = |Sizes { taps, inputs, outputs }, Footprint { pixels, channels }| {
            vec![
                ("TAPS", taps),
                ("INPUTS", inputs / 4),
                ("OUTPUTS", outputs / 4),
                ("PIXELS", pixels),
                ("QUADS", channels / 4),
            ]
        };
        let (constants, text) = match self {
            Self::Load { len, level_bytes } => (
                vec![("LEN", len), ("LEVEL_BYTES", level_bytes)],
                wgsl!("shared/batch", "shared/read", "load"),
            ),
            Self::Project { window, dim } => (
                vec![("WINDOW", window), groups(dim)],
                wgsl!("shared/tile", "shared/batch", "shared/gather", "project"),
            ),
            Self::Encode { window, dim, components } => (
                vec![
                    ("WINDOW", window),
                    ("DIM", dim),
                    groups(dim),
                    ("COMPONENTS", components),
                    ("QUADS", encode_quads(dim)),
                ],
                wgsl!("shared/tile", "shared/batch", "shared/gather", "encode"),
            ),
            Self::Blend { runs, threads, levels, dim, level_bytes } => (
                vec![
                    ("RUNS", runs),
                    ("THREADS", threads),
                    ("LEVELS", levels),
                    ("DIM", dim),
                    ("LEVEL_BYTES", level_bytes),
                ],
                wgsl!("shared/tile", "shared/batch", "shared/write", "blend"),
            ),
            Self::Posterior { dim, components } => (
                vec![
                    ("DIM", dim),
                    groups(dim),
                    ("COMPONENTS", components),
                    ("PARTS", LIKELIHOOD_PARTS),
                ],
                wgsl!("shared/tile", "shared/batch", "posterior"),
            ),
            Self::Moments { height, width } => (
                moments(height, width, 1),
                wgsl!("shared/tile", "shared/batch", "operands/windows", "moments"),
            ),
            Self::WeightedMoments { dim, components } => (
                moments(dim + 1, dim + 1, components),
                wgsl!("shared/tile", "shared/batch", "operands/weighted", "moments"),
            ),
            Self::ResampleAcross { level_bytes } => (
                vec![("LEVEL_BYTES", level_bytes)],
                wgsl!("shared/strip", "shared/read", "resample_across"),
            ),
            Self::ResampleDown { level_bytes } => (
                vec![("LEVEL_BYTES", level_bytes)],
                wgsl!("shared/strip", "shared/write", "resample_down"),
            ),
            Self::Product => (
                vec![("LAYER", LAYER)],
                wgsl!("shared/tile", "shared/batch", "shared/steps", "product"),
            ),
            Self::Search { widest, columns } => (
                vec![
                    ("LAYER", LAYER),
                    groups(widest),
                    ("QUADS", search_quads(widest)),
                    ("COLUMNS", columns),
                ],
                wgsl!("shared/tile", "shared/batch", "shared/steps", "search"),
            ),
            Self::Store { start, len, level_bytes } => (
                vec![("START", start), ("LEN", len), ("LEVEL_BYTES", level_bytes)],
                wgsl!("shared/batch", "shared/write", "store"),
            ),
            Self::Cells { side, colours, level_bytes } => (
                vec![("SIDE", side), ("ROW_LEN", side * colours), ("LEVEL_BYTES", level_bytes)],
                wgsl!("shared/field", "shared/read", "cells"),
            ),
            Self::Windows { level_bytes } => (
                vec![("LEVEL_BYTES", level_bytes)],
                wgsl!("shared/field", "shared/read", "windows"),
            ),
            Self::Convolve { sizes, finish, footprint } => (
                [convolution(sizes, footprint), vec![("FINISH", finish as usize)]].concat(),
                wgsl!("shared/tile", "shared/field", "shared/convolution", "convolve"),
            ),
            Self::Block { channels, footprint } => (
                convolution(Sizes { taps: 9, inputs: channels, outputs: channels }, footprint),
                wgsl!("shared/tile", "shared/field", "shared/convolution", "block"),
            ),
            Self::Shuffle { cell, level_bytes } => (
                vec![
                    ("SIDE", cell.side),
                    ("ROW_LEN", cell.row_len()),
                    ("LEVEL_BYTES", level_bytes),
                ],
                wgsl!("shared/field", "shared/write", "shuffle"),
            ),
            Self::Loss { cell } => (
                vec![
                    ("SIDE", cell.side),
                    ("ROW_LEN", cell.row_len()),
                    ("WINDOWS", cell.input.is_none().into()),
                    ("LEVEL_BYTES", 1),
                ],
                wgsl!("shared/field", "shared/read", "loss"),
            ),
            Self::WeightGradient { sizes } => (
                [moments(sizes.rows(), sizes.outputs, 1), vec![("TAPS", sizes.taps)]].concat(),
                wgsl!("shared/tile", "shared/field", "operands/fields", "moments"),
            ),
            Self::Fold => (vec![], wgsl!("fold")),
            Self::Peak { rounds } => (vec![("ROUNDS", rounds)], wgsl!("shared/tile", "peak")),
            Self::Tally => (vec![], wgsl!("tally")),
        };
        // Constants go last, so that a compiler's line numbers do not depend on them.
        let text = format!(
            "{text}const GAIN = {GAIN}f;\nconst ACTIVITY = {ACTIVITY}f;\nconst FLOOR = {ERROR_FLOOR}f;\n"
        );
        constants.iter().fold(text, |mut source, (name, value)| {
            let _ = writeln!(source, "const {name} = {value}u;");
            source
        })
    }
}

/// The quads in a workgroup of `encode.wgsl`: as many as fit WebGPU's 16 KiB of workgroup memory,
/// at five `vec4`s for each thread.
pub(super) fn encode_quads(dim: usize) -> usize {
    let threads = 16_384 / (5 * 16);
    1 << (threads / dim.div_ceil(ROWS)).min(32).ilog2()
}

/// The same for `search.wgsl`, but no more than divide a table's row.
pub(super) fn search_quads(widest: usize) -> usize {
    encode_quads(widest).min(8)
}

/// The workgroups of `moments.wgsl` along one side of a matrix.
pub(super) fn moment_tiles(side: usize) -> usize {
    side.div_ceil(8 * ROWS)
}

/// Its threads along that side. The tiles share the side evenly, so that few sums are wasted.
fn moment_threads(side: usize) -> usize {
    side.div_ceil(moment_tiles(side) * ROWS)
}
