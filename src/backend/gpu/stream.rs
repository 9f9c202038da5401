//! Batches in flight. Each has a slot of reused buffers, so that one batch's upload, another's
//! kernels and a third's read-back overlap, and a steady stream allocates no buffer.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use wgpu::{Buffer, BufferUsages, MapMode};

use super::device::{Device, Launch, Params};
use super::submit::{Download, Mapping};
use crate::{Result, lock};

const IN_FLIGHT: usize = 3;

/// The bytes of a read-back that repay the start of a thread, and those that one takes at a time.
const WORTH_A_THREAD: usize = 4 << 20;
const COPIED: usize = 1 << 20;

/// One trip to the device and back.
pub(super) struct Batch<'a, Plan> {
    pub params: Params,
    pub input: &'a [u8],
    pub output: &'a mut [u8],
    /// The output is pieces of `.0` bytes, which lie `.1` apart on the device.
    pub pieces: (usize, usize),
    /// The bytes that the kernels need in the three scratch buffers and the output buffer.
    pub room: [usize; 4],
    /// What the kernels need to know besides.
    pub plan: Plan,
}

/// The buffers of one batch.
pub(super) struct Slot {
    pub params: Buffer,
    pub input: Buffer,
    pub scratch: [Buffer; 3],
    pub output: Buffer,
    /// Mapped whenever the slot is idle: the parameters, then the input.
    upload: Buffer,
    download: Buffer,
    /// Input, scratch and output bytes.
    room: [usize; 5],
}

/// Kernels that turn a slot's input into its output.
pub(super) trait Kernels<Plan> {
    fn launches<'a>(&'a self, slot: &'a Slot, plan: &Plan) -> Vec<Launch<'a>>;
}

/// The slots of a device, shared by all threads. `None` is a slot with no buffers yet.
pub(super) struct Slots {
    idle: Mutex<Vec<Option<Slot>>>,
    returned: Condvar,
}

/// The right to one slot. The buffers of a batch that failed are not used again.
struct Lease<'a> {
    slots: &'a Slots,
    slot: Option<Slot>,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        lock(&self.slots.idle).push(self.slot.take());
        self.slots.returned.notify_one();
    }
}

struct Flight<'a> {
    lease: Lease<'a>,
    slot: Slot,
    download: Download,
    upload: Mapping,
    output: &'a mut [u8],
    pieces: (usize, usize),
}

impl Slots {
    pub fn new() -> Self {
        Self { idle: Mutex::new((0..IN_FLIGHT).map(|_| None).collect()), returned: Condvar::new() }
    }

    /// Frees the buffers of the idle slots.
    pub fn release(&self) {
        lock(&self.idle).fill_with(|| None);
    }

    fn lease(&self, wait: bool) -> Option<Lease<'_>> {
        let idle = self.returned.wait_while(lock(&self.idle), |idle| wait && idle.is_empty());
        let slot = idle.unwrap_or_else(PoisonError::into_inner).pop()?;
        Some(Lease { slots: self, slot })
    }

    /// Runs batches, keeping as many in flight as there are free slots.
    pub fn stream<'a, Plan>(
        &'a self,
        device: &Device,
        kernels: &impl Kernels<Plan>,
        batches: impl Iterator<Item = Batch<'a, Plan>>,
    ) -> Result<()> {
        let mut flights = VecDeque::<Flight>::new();
        for batch in batches {
            // A thread waits for a slot only while it holds none, so threads cannot deadlock.
            let lease = loop {
                match self.lease(flights.is_empty()) {
                    Some(lease) => break lease,
                    None => flights.pop_front().map_or(Ok(()), |flight| flight.land(device))?,
                }
            };
            flights.push_back(device.guarded(|| Flight::start(device, kernels, lease, batch))?);
        }
        flights.into_iter().try_for_each(|flight| flight.land(device))
    }
}

impl Slot {
    fn with_room(device: &Device, old: Option<Self>, needed: [usize; 5]) -> Result<Self> {
        let had = old.as_ref().map_or([0; 5], |slot| slot.room);
        let room = std::array::from_fn(|index| needed[index].max(had[index]));
        if let Some(slot) = old.filter(|_| room == had) {
            return Ok(slot);
        }
        Ok(Self {
            params: device.uniform()?,
            input: device.storage(room[0])?,
            scratch: [device.storage(room[1])?, device.storage(room[2])?, device.storage(room[3])?],
            output: device.storage(room[4])?,
            upload: device.buffer(
                size_of::<Params>() + room[0],
                BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            )?,
            download: device.readable(room[4])?,
            room,
        })
    }
}

impl<'a> Flight<'a> {
    fn start<Plan>(
        device: &Device,
        kernels: &impl Kernels<Plan>,
        mut lease: Lease<'a>,
        batch: Batch<'a, Plan>,
    ) -> Result<Self> {
        let Batch { params, input, output, pieces, room: [a, b, c, d], plan } = batch;
        let slot = Slot::with_room(device, lease.slot.take(), [input.len(), a, b, c, d])?;

        const HEAD: usize = size_of::<Params>();
        let mut staged =
            slot.upload.get_mapped_range_mut(..).map_err(|error| device.fail(error))?;
        staged.slice(..HEAD).copy_from_slice(bytemuck::bytes_of(&params));
        staged.slice(HEAD..HEAD + input.len()).copy_from_slice(input);
        drop(staged);
        slot.upload.unmap();
        device.record(|profile| profile.bytes_up += HEAD + input.len());

        let mut encoder = device.encoder();
        encoder.copy_buffer_to_buffer(&slot.upload, 0, &slot.params, 0, HEAD as u64);
        encoder.copy_buffer_to_buffer(
            &slot.upload,
            HEAD as u64,
            &slot.input,
            0,
            input.len().next_multiple_of(4) as u64,
        );
        let (launches, len) = (kernels.launches(&slot, &plan), output.len() / pieces.0 * pieces.1);
        let download = device.download(encoder, &launches, (&slot.output, len), &slot.download)?;
        let upload = device.map(&slot.upload, MapMode::Write);
        Ok(Self { lease, slot, download, upload, output, pieces })
    }

    fn land(self, device: &Device) -> Result<()> {
        let Self { mut lease, slot, download, upload, output, pieces } = self;
        device.guarded(|| {
            device.receive(&download, &slot.download, |bytes| copy(bytes, pieces, output))?;
            device.mapped(&upload)
        })?;
        lease.slot = Some(slot);
        Ok(())
    }
}

/// Copies a read-back's pieces out. One core copies more slowly than a fast card delivers, so a large
/// one is shared. The threads are not the pool's: a thread that waited for those would take up other
/// batches while it holds a slot.
fn copy(from: &[u8], (len, pitch): (usize, usize), to: &mut [u8]) {
    let threads = (to.len() / WORTH_A_THREAD).clamp(1, rayon::current_num_threads().min(4));
    // Without gaps, any cut will do.
    let (len, pitch) = if len == pitch { (COPIED, COPIED) } else { (len, pitch) };
    let pieces = Mutex::new(to.chunks_mut(len).zip(from.chunks(pitch)));
    let work = || {
        while let Some((to, from)) = { lock(&pieces).next() } {
            to.copy_from_slice(&from[..to.len()]);
        }
    };
    std::thread::scope(|scope| {
        // If no thread can be had, this one does it all.
        (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shared_copy_leaves_out_the_gaps() {
        let from: Vec<u8> = (0..12_000_000).map(|index| (index % 251) as u8).collect();
        for (len, pitch) in [(997, 1000), (from.len(), from.len())] {
            let expected: Vec<u8> =
                from.chunks(pitch).flat_map(|piece| &piece[..len]).copied().collect();
            let mut to = vec![0; expected.len()];
            crate::Engine::with_threads(crate::Device::Cpu, 3)
                .unwrap()
                .install(|| super::copy(&from, (len, pitch), &mut to));
            assert!(to == expected);
        }
    }
}
