//! Each kernel's WGSL text, with its shapes written in as constants, and its workgroup's shape.

use std::fmt::Write;

use crate::backend::panels::ROWS;

/// The most workgroups along a chunk of training samples in `posterior.wgsl`.
pub(super) const LIKELIHOOD_PARTS: usize = super::samples::MAX_CHUNK / 32;

/// One variant of a kernel. The WGSL files say what each does and what its constants mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Shader {
    Load { len: usize, level_bytes: usize },
    Project { window: usize, dim: usize },
    Encode { window: usize, dim: usize, components: usize },
    Blend { runs: usize, dim: usize, level_bytes: usize },
    Posterior { dim: usize, components: usize },
    Moments { height: usize, width: usize },
    WeightedMoments { dim: usize, components: usize },
    ResampleAcross { level_bytes: usize },
    ResampleDown { level_bytes: usize },
    Peak { rounds: usize },
    Tally,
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
            Self::Blend { runs, dim, level_bytes } => (
                vec![("RUNS", runs), ("DIM", dim), ("LEVEL_BYTES", level_bytes)],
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
            Self::Peak { rounds } => (vec![("ROUNDS", rounds)], wgsl!("shared/tile", "peak")),
            Self::Tally => (vec![], wgsl!("tally")),
        };
        // Constants go last, so that a compiler's line numbers do not depend on them.
        constants.iter().fold(text.to_owned(), |mut source, (name, value)| {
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

/// The workgroups of `moments.wgsl` along one side of a matrix.
pub(super) fn moment_tiles(side: usize) -> usize {
    side.div_ceil(8 * ROWS)
}

/// Its threads along that side. The tiles share the side evenly, so that few sums are wasted.
fn moment_threads(side: usize) -> usize {
    side.div_ceil(moment_tiles(side) * ROWS)
}
