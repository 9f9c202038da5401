//! The one bounded pipeline. One thread lists or reads the inputs into parcels; every thread takes
//! parcels from decoding to writing, so all steps overlap.
//!
//! When the queue is full the reader works on a parcel itself. That bounds memory, keeps exactly
//! as many cores busy as the engine has threads, and with one thread needs no hand-over at all.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::entry::{Entry, Flow, Halt};
use super::sink::Sink;
use super::task::Work;
use super::worker::Worker;
use crate::lock;

/// A parcel is cut short at this many bytes of input for each picture of a full batch, so that
/// large pictures spread over the threads.
const BYTES_EACH: u64 = 16 << 10;

/// Takes the entries of a job.
pub(super) type Push<'a> = &'a mut dyn FnMut(Entry) -> Flow;

#[derive(Default)]
struct State {
    waiting: VecDeque<Vec<Entry>>,
    /// The number of the first waiting parcel.
    next: usize,
    /// The number of the parcel that may write to an ordered sink.
    turn: usize,
    closed: bool,
    halt: Option<Halt>,
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

/// A parcel's place in the order of the output.
pub(super) struct Turn<'a> {
    queue: &'a Queue,
    number: usize,
}

impl Turn<'_> {
    /// Waits until all earlier parcels are written. Parcels are taken in order, so the earliest is
    /// always in some thread's hands.
    pub fn wait(&self) -> Flow {
        self.queue.wait_until(|state| state.turn == self.number).map(drop)
    }
}

impl Queue {
    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    fn wait_until(&self, ready: impl Fn(&State) -> bool) -> Flow<MutexGuard<'_, State>> {
        let state = self
            .changed
            .wait_while(lock(&self.state), |state| state.halt.is_none() && !ready(state));
        let state = state.unwrap_or_else(PoisonError::into_inner);
        state.halt.clone().map_or(Ok(state), Err)
    }

    /// Works on the oldest parcel, if more than `leave` are waiting.
    fn work(
        &self,
        mut state: MutexGuard<'_, State>,
        leave: usize,
        worker: &mut Worker,
    ) -> Flow<bool> {
        let Some(parcel) =
            (state.waiting.len() > leave).then(|| state.waiting.pop_front()).flatten()
        else {
            return Ok(false);
        };
        let turn = Turn { queue: self, number: state.next };
        state.next += 1;
        drop(state);
        if let Err(halt) = worker.process(parcel, &turn) {
            self.change(|state| state.halt = state.halt.take().or(Some(halt.clone())));
            return Err(halt);
        }
        if worker.sink.is_ordered() {
            turn.wait()?;
            self.change(|state| state.turn += 1);
        }
        Ok(true)
    }

    fn read(&self, worker: &mut Worker, helpers: usize, read: impl FnOnce(Push) -> Flow) -> Flow {
        let (batch, mut parcel, mut pictures, mut bytes) = (worker.work.batch(), Vec::new(), 0, 0);
        let flow = read(&mut |entry| {
            if (pictures >= batch || bytes >= batch as u64 * BYTES_EACH)
                && !entry.continues_sample()
            {
                self.change(|state| state.waiting.push_back(std::mem::take(&mut parcel)));
                (pictures, bytes) = (0, 0);
                self.work(self.wait_until(|_| true)?, 2 * helpers, worker)?;
            }
            pictures += usize::from(entry.is_picture());
            bytes += entry.size;
            parcel.push(entry);
            Ok(())
        });
        self.change(|state| {
            state.waiting.push_back(parcel);
            state.closed = true;
        });
        flow
    }
}

/// Releases the other threads if this one panics.
struct Release<'a>(&'a Queue);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.change(|state| state.halt = Some(Halt::Stopped));
        }
    }
}

/// Takes whatever `read` pushes to the sink. If reading fails, what was read is finished first.
pub(super) fn run(work: &Work, sink: &dyn Sink, read: impl FnOnce(Push) -> Flow + Send) -> Flow {
    let (queue, read, outcome) = (Queue::default(), Mutex::new(Some(read)), Mutex::new(Ok(())));
    work.engine.on_each_thread(|| {
        let (_release, mut worker) = (Release(&queue), Worker::new(work, sink));
        let mut serve = || -> Flow {
            let read = lock(&read).take();
            if let Some(read) = read {
                *lock(&outcome) = queue.read(&mut worker, work.engine.threads() - 1, read);
            }
            while queue.work(
                queue.wait_until(|state| state.closed || !state.waiting.is_empty())?,
                0,
                &mut worker,
            )? {}
            Ok(())
        };
        // The queue holds the reason for any halt.
        let _ = serve();
    });
    lock(&queue.state).halt.take().map_or(Ok(()), Err).and(lock(&outcome).clone())
}
