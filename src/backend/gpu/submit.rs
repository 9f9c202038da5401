//! Submissions and read-backs, and the checks that catch a failed one.
//!
//! A lost device or a failed allocation can hand back zeros. So waits are finite, and every
//! read-back ends in the device's own count of the passes that it has run.

use std::panic::resume_unwind;
use std::time::Duration;

use futures_intrusive::channel::shared::{OneshotReceiver, oneshot_channel};
use wgpu::{Buffer, MapMode, SubmissionIndex};

use super::device::{Device, Launch};
use super::profile::Cost;
use super::{Fault, Shader};
use crate::{Result, lock};

/// The answer to a request to map a buffer.
pub(super) type Mapping = OneshotReceiver<Result<(), wgpu::BufferAsyncError>>;

/// A read-back on its way.
pub(super) struct Download {
    submission: Option<SubmissionIndex>,
    mapping: Mapping,
    len: usize,
    tally: u32,
    fault: Option<Fault>,
}

impl Device {
    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.raw.create_command_encoder(&Default::default())
    }

    /// Leaves an encoder with one pass, which ends `launches`. Those before it are submitted already:
    /// a long list in parts, and while profiling each by itself.
    fn encode(&self, encoder: &mut wgpu::CommandEncoder, mut launches: &[Launch]) -> Result<()> {
        if lock(&self.profile).is_some() {
            self.queue.submit([std::mem::replace(encoder, self.encoder()).finish()]);
            std::mem::take(&mut launches).iter().try_for_each(|launch| self.time(launch))?;
        }
        let tally = Launch {
            shader: Shader::Tally,
            buffers: vec![&self.tally.0],
            workgroups: [1; 3],
            cost: Cost::default(),
        };
        loop {
            let (mut pass, mut work) = (encoder.begin_compute_pass(&Default::default()), 0);
            while work < self.long
                && let Some(launch) = launches.split_off_first()
            {
                self.dispatch(&mut pass, launch)?;
                work += launch.cost.multiply_adds;
            }
            self.dispatch(&mut pass, &tally)?;
            drop(pass);
            if launches.is_empty() {
                return Ok(());
            }
            self.submit(std::mem::replace(encoder, self.encoder()));
        }
    }

    /// Submits an encoder with one pass in it. Returns the tally that it should leave.
    fn submit(&self, encoder: wgpu::CommandEncoder) -> (Option<SubmissionIndex>, u32) {
        let (commands, mut tally) = (encoder.finish(), lock(&self.tally.1));
        *tally = tally.wrapping_add(1);
        (self.queue.submit([commands]), *tally)
    }

    /// Submits dispatches whose results stay on the device.
    pub fn run(&self, launches: &[Launch]) -> Result<()> {
        let mut encoder = self.encoder();
        self.encode(&mut encoder, launches)?;
        self.submit(encoder);
        Ok(())
    }

    pub fn map(&self, buffer: &Buffer, mode: MapMode) -> Mapping {
        let (sender, receiver) = oneshot_channel();
        buffer.map_async(mode, .., move |result| drop(sender.send(result)));
        receiver
    }

    /// Submits an encoder, ending it with `launches` and a copy of `len` bytes of `from`.
    pub fn download(
        &self,
        mut encoder: wgpu::CommandEncoder,
        launches: &[Launch],
        (from, len): (&Buffer, usize),
        to: &Buffer,
    ) -> Result<Download> {
        let (fault, padded) = (self.faults.next(), len.next_multiple_of(4) as u64);
        if fault != Some(Fault::Dropped) {
            self.encode(&mut encoder, launches)?;
        }
        encoder.copy_buffer_to_buffer(from, 0, to, 0, padded);
        encoder.copy_buffer_to_buffer(&self.tally.0, 0, to, padded, 4);
        fault.inspect(|fault| fault.strike(&self.raw, &mut encoder, to));
        let (submission, tally) = self.submit(encoder);
        self.record(|profile| {
            profile.round_trips += 1;
            profile.bytes_down += len;
        });
        Ok(Download { submission, mapping: self.map(to, MapMode::Read), len, tally, fault })
    }

    fn wait(&self, Download { submission, fault, .. }: &Download) -> Result<()> {
        let patience = Duration::from_secs(if self.adapter.software { 3600 } else { 60 });
        let wait =
            wgpu::PollType::Wait { submission_index: submission.clone(), timeout: Some(patience) };
        let waited = match fault {
            Some(Fault::Timeout) => Err(wgpu::PollError::Timeout),
            Some(Fault::LostInWait) => resume_unwind(Box::new("the device is lost".to_owned())),
            _ => self.raw.poll(wait),
        };
        waited.map(drop).map_err(|error| {
            // Dropping the queue would wait for the same work, without a limit.
            std::mem::forget(self.queue.clone());
            self.fail(error)
        })
    }

    /// Waits for a read-back into `buffer`, and lends its bytes if every pass so far has run.
    pub fn receive<T>(
        &self,
        download: &Download,
        buffer: &Buffer,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.wait(download)?;
        self.mapped(&download.mapping)?;
        let bytes = buffer.get_mapped_range(..).map_err(|error| self.fail(error))?;
        if bytes[download.len.next_multiple_of(4)..][..4] != download.tally.to_ne_bytes() {
            return Err(self.fail("a batch came back unfinished"));
        }
        let result = read(&bytes[..download.len]);
        drop(bytes);
        buffer.unmap();
        Ok(result)
    }

    /// Reads the first `count` values of a buffer, once all earlier work is done.
    pub fn read<T: bytemuck::Pod>(&self, buffer: &Buffer, count: usize) -> Result<Vec<T>> {
        let (len, readable) = (count * size_of::<T>(), self.readable(count * size_of::<T>())?);
        let download = self.download(self.encoder(), &[], (buffer, len), &readable)?;
        self.receive(&download, &readable, bytemuck::pod_collect_to_vec)
    }

    /// Takes the answer to a request whose submission has ended.
    pub fn mapped(&self, mapping: &Mapping) -> Result<()> {
        pollster::block_on(mapping.receive())
            .ok_or_else(|| self.fail("a buffer was never mapped"))?
            .map_err(|error| self.fail(error))
    }
}
