//! What kernels cost: counted from their shapes, and timed by the device.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;
use wgpu::BufferUsages;

use super::device::{Device, Launch};
use super::{Gpu, Shader};
use crate::{Result, lock};

/// The least that one dispatch must do.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// Global memory, with each value read or written once.
    pub bytes: usize,
    /// Without padding.
    pub multiply_adds: usize,
}

/// The totals of one kernel.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Kernel {
    /// How often it ran.
    pub dispatches: usize,
    /// Bytes of global memory, with each value read or written once in a dispatch.
    pub bytes: usize,
    /// Multiply-adds, without padding.
    pub multiply_adds: usize,
    /// By timestamp queries, if the device has them.
    pub seconds: Option<f64>,
}

/// What some work did on a GPU.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Profile {
    /// By name.
    pub kernels: BTreeMap<&'static str, Kernel>,
    /// Waits for results. When applying, these are the batches.
    pub round_trips: usize,
    /// Bytes sent over the bus.
    pub bytes_up: usize,
    /// Bytes read back.
    pub bytes_down: usize,
}

/// The best rates of kernels that do nothing else.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Peak {
    /// Bytes read plus bytes written, a second.
    pub bytes: f64,
    /// Multiply-adds a second.
    pub multiply_adds: f64,
}

impl Device {
    pub fn record(&self, note: impl FnOnce(&mut Profile)) {
        lock(&self.profile).as_mut().map(note);
    }

    /// Runs one dispatch by itself and adds it to the profile.
    pub fn time(&self, launch: &Launch) -> Result<()> {
        let descriptor =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let queries = self
            .raw
            .features()
            .contains(wgpu::Features::TIMESTAMP_QUERY)
            .then(|| self.raw.create_query_set(&descriptor));
        let timestamp_writes = queries.as_ref().map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        });
        let mut encoder = self.encoder();
        self.dispatch(
            &mut encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes }),
            launch,
        )?;
        let ticks = self.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        if let Some(queries) = &queries {
            encoder.resolve_query_set(queries, 0..2, &ticks, 0);
        }
        self.queue.submit([encoder.finish()]);

        // Reading the clock is no part of the work.
        let mut profile = lock(&self.profile).take().unwrap_or_default();
        let ticks = self.read::<u64>(&ticks, 2)?;
        let kernel = profile.kernels.entry(launch.shader.name()).or_default();
        kernel.dispatches += 1;
        kernel.bytes += launch.cost.bytes;
        kernel.multiply_adds += launch.cost.multiply_adds;
        if queries.is_some() {
            let nanoseconds = ticks[1].saturating_sub(ticks[0]) as f64
                * f64::from(self.queue.get_timestamp_period());
            *kernel.seconds.get_or_insert(0.0) += nanoseconds * 1e-9;
        }
        *lock(&self.profile) = Some(profile);
        Ok(())
    }
}

impl Gpu {
    /// Does some work one dispatch at a time, and reports on it. Nothing else may use the device
    /// meanwhile.
    pub fn profile(&self, work: impl FnOnce() -> Result<()>) -> Result<Profile> {
        *lock(&self.device.profile) = Some(Profile::default());
        let result = work();
        let profile = lock(&self.device.profile).take();
        result.map(|()| profile.unwrap_or_default())
    }

    /// Measures the device's copy and multiply-add rates, if it has timestamp queries.
    pub fn peak(&self) -> Result<Option<Peak>> {
        let device = &self.device;
        // On hardware, more than any cache holds.
        let vectors = if device.adapter.software {
            1 << 20
        } else {
            (1 << 23).min(device.largest_binding() / 16)
        };
        let buffers = device
            .guarded(|| Ok([device.storage(16 * vectors)?, device.storage(16 * vectors)?]))?;
        let best_seconds = |rounds: usize, vectors: usize| -> Result<Option<f64>> {
            let launch = [Launch {
                shader: Shader::Peak { rounds },
                buffers: buffers.iter().collect(),
                workgroups: [vectors / 256, 1, 1],
                cost: Cost::default(),
            }];
            // A card that has idled takes a moment to raise its clocks.
            let (start, mut runs) = (Instant::now(), Vec::new());
            while runs.len() < 4
                || (!device.adapter.software && start.elapsed().as_secs_f64() < 0.5)
            {
                runs.push(self.profile(|| device.guarded(|| device.run(&launch)))?);
            }
            Ok(runs
                .iter()
                .filter_map(|run| run.kernels["peak"].seconds)
                .filter(|&seconds| seconds > 0.0)
                .reduce(f64::min))
        };
        let (rounds, threads) = (512, vectors / 8);
        let seconds = best_seconds(0, vectors)?.zip(best_seconds(rounds, threads)?);
        Ok(seconds.map(|(copying, computing)| Peak {
            bytes: (32 * vectors) as f64 / copying,
            multiply_adds: (16 * rounds * threads) as f64 / computing,
        }))
    }
}
