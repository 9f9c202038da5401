//! Real faults on demand, for tests of what becomes of a job when its GPU fails.

use std::collections::VecDeque;
use std::sync::Mutex;

/// Something that happens to a batch on its way to the device.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The device is destroyed.
    Lost,
    /// A buffer is asked for that no device can give.
    Allocation,
    /// The wait for the batch ends at once, while the batch is in flight.
    Timeout,
    /// The batch comes back as zeros, and the driver reports nothing.
    Zeros,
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
