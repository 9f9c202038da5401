//! The shapes of work whose best values depend on the card. None of them changes a result.

use std::fmt;

use serde::Serialize;

use crate::stage::Plan;

/// What a thread keeps in registers, and the size of a batch. A larger tile loads less for each
/// multiply-add, but leaves room for fewer threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Tiles {
    /// A convolution's.
    pub convolution: Footprint,
    /// The levels of 16 pictures in a blend: 4 or 8.
    pub levels: usize,
    /// The device memory that one batch aims for. Larger batches fill a large card; smaller ones
    /// stay in its cache.
    pub batch_mebibytes: usize,
}

/// A thread's part of a convolution's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Footprint {
    /// 4 or 8.
    pub pixels: usize,
    /// 8 or 16.
    pub channels: usize,
}

impl Footprint {
    /// The threads along a workgroup's pixels.
    const ACROSS: usize = 16;

    /// The most pixels in a workgroup.
    pub(super) const WIDEST: usize = 8 * Self::ACROSS;

    /// Every shape that the kernels take, the usual one first.
    pub const ALL: [Self; 4] = [
        Self { pixels: 4, channels: 8 },
        Self { pixels: 8, channels: 8 },
        Self { pixels: 4, channels: 16 },
        Self { pixels: 8, channels: 16 },
    ];

    /// With fewer channels if a workgroup would be half of a 32-thread warp.
    pub(super) fn for_outputs(self, outputs: usize) -> Self {
        Self { channels: self.channels.min(outputs / 2), ..self }
    }

    /// With fewer pixels if a block's hidden channels would not fit WebGPU's 16 KiB of workgroup
    /// memory.
    pub fn for_block(self, channels: usize) -> Self {
        if 4 * channels * self.workgroup() <= 16_384 { self } else { Self { pixels: 4, ..self } }
    }

    /// The pixels of a workgroup.
    pub(super) fn workgroup(self) -> usize {
        Self::ACROSS * self.pixels
    }
}

impl Default for Tiles {
    /// Those that need the fewest registers. A batch is about 2,000 faces of `csl`, which take the
    /// slowest integrated GPUs some tens of milliseconds.
    fn default() -> Self {
        Self { convolution: Footprint::ALL[0], levels: 4, batch_mebibytes: 48 }
    }
}

impl Tiles {
    /// Others that are worth a try for a model, each with one thing changed.
    pub fn others(plan: &Plan) -> Vec<Self> {
        let usual = Self::default();
        let shapes = match plan {
            Plan::Net(_) => Footprint::ALL[1..]
                .iter()
                .map(|&convolution| Self { convolution, ..usual })
                .collect(),
            Plan::Patches(_) => vec![Self { levels: 8, ..usual }],
            Plan::Table(_) | Plan::Resample(_) => return Vec::new(),
        };
        [shapes, [12, 192].map(|batch_mebibytes| Self { batch_mebibytes, ..usual }).into()].concat()
    }
}

/// What differs from the default.
impl fmt::Display for Tiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { convolution: own, levels, batch_mebibytes }, usual) = (*self, Self::default());
        let changes = [
            (own != usual.convolution)
                .then(|| format!("{} pixels by {} channels", own.pixels, own.channels)),
            (levels != usual.levels).then(|| format!("{levels} levels")),
            (batch_mebibytes != usual.batch_mebibytes)
                .then(|| format!("batches of {batch_mebibytes} MiB")),
        ];
        f.write_str(&changes.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
