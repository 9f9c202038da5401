//! The library's public interface: stored files, properties of jobs, and damaged input.

mod damage;
mod jobs;
mod models;
#[path = "../support/mod.rs"]
mod support;

use couplet::{Device, Engine};

fn engine() -> Engine {
    Engine::with_threads(Device::Cpu, 2).unwrap()
}

/// The cases of a seeded property test. `COUPLET_CASES=100` runs a hundred times as many.
fn cases(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("COUPLET_CASES").map_or(1, |times| times.parse().unwrap())
}
