//! Real faults on demand, for tests of what becomes of a job when its GPU fails.

use std::collections::VecDeque;
use std::sync::Mutex;

/// Something that happens to a batch on its way to the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The device is destroyed.
    Lost,
    /// The wait for the batch panics, as wgpu's does when it finds the device gone.
    LostInWait,
    /// A buffer is asked for that no device can give.
    Allocation,
    /// The wait for the batch ends at once, while the batch is in flight.
    Timeout,
    /// The batch comes back as zeros, and the driver reports nothing.
    Zeros,
    /// The kernels never run but the copies do, and the driver reports nothing.
    Dropped,
}

impl Fault {
    /// Does what it can before the batch, which is read back into `to`, is submitted.
    pub(super) fn strike(
        self,
        device: &wgpu::Device,
        encoder: &mut wgpu::CommandEncoder,
        to: &wgpu::Buffer,
    ) {
        match self {
            Self::Lost => device.destroy(),
            Self::Allocation => drop(device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: 1 << 60,
                usage: wgpu::BufferUsages::STORAGE,
                mapped_at_creation: false,
            })),
            Self::Zeros => encoder.clear_buffer(to, 0, None),
            Self::LostInWait | Self::Timeout | Self::Dropped => {}
        }
    }
}

/// What happens to the coming batches of a device, and of those that are opened in its place.
#[derive(Default)]
pub(super) struct Faults {
    pub planned: Mutex<VecDeque<Option<Fault>>>,
}

impl Faults {
    pub fn next(&self) -> Option<Fault> {
        crate::lock(&self.planned).pop_front().flatten()
    }
}
