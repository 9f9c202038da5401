//! Where outputs go.

mod loose;
mod serial;
mod spill;
mod stack;
mod tar;

pub(super) use self::loose::Loose;
pub(super) use self::serial::{Container, Destination, Serial, WholeFile};
use self::spill::Spill;
use super::entry::{Entry, Flow};
use super::pipeline::Turn;
use super::records::Recipe;
use super::worker::Item;
use crate::Result;
use crate::picture::Format;

pub(super) type Hasher<'a> = &'a mut dyn FnMut(&mut Entry) -> Result<u64>;

/// Takes outputs from all threads of a job.
pub(super) trait Sink: Sync {
    /// Whether outputs must arrive in the order of the inputs.
    fn is_ordered(&self) -> bool;

    /// What the entry's output will be made from, or `None` if it is there already. `input`
    /// gives the state of its input, if the sink needs that.
    fn admit(&self, entry: &mut Entry, input: Hasher) -> Result<Option<Recipe>>;

    /// See [`Outputs::retire`](super::outputs::Outputs::retire).
    fn retire(&self, _entry: &Entry, _meant: bool) -> Result<bool> {
        Ok(false)
    }

    /// Whether it takes bare levels in place of picture files.
    fn is_bare(&self) -> bool {
        false
    }

    /// The format of an entry's output, given that of its input. A bare sink has none.
    fn format(&self, entry: &Entry, input: Option<Format>) -> Option<Format>;

    /// A file for an entry's output alone, if it gets one.
    fn spill(&self, _entry: &Entry) -> Result<Option<Spill>> {
        Ok(None)
    }

    /// Takes finished and failed items, whose outputs lie in `bytes`.
    fn put(&self, items: Vec<Item>, bytes: &[u8], turn: &Turn) -> Flow;
}
