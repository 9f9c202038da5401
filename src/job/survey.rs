//! The state of the inputs of a tar or a stack, from what the file system says of them before they
//! are read.

use xxhash_rust::xxh3::Xxh3;

use super::entry::{Entry, Place};
use super::records::Recipe;
use super::source::{Found, Input};
use crate::files;

#[derive(Default)]
pub(super) struct Survey(Xxh3);

impl Survey {
    pub fn of(inputs: &[&Input]) -> Self {
        let mut survey = Self::default();
        for input in inputs {
            survey.start(input);
            if input.is_loose() {
                let _ = input.read(None, &mut |found| {
                    match found {
                        Found::Entry(entry) => survey.add(&entry),
                        Found::Failed(_) => survey.0.update(b"failed"),
                        Found::Skipped => {}
                    }
                    Ok(())
                });
            }
        }
        survey
    }

    pub fn start(&mut self, input: &Input) {
        if let (false, Ok(metadata)) = (input.is_loose(), input.path.metadata()) {
            self.0.update(&files::stamp(&metadata).to_le_bytes());
        }
    }

    pub fn add(&mut self, entry: &Entry) {
        if let Place::File { stamp, .. } = entry.place {
            self.0.update(&(files::path_hash(&entry.name) ^ u128::from(stamp)).to_le_bytes());
        }
    }

    /// `faces` is a hash of where the faces come from, or zero.
    pub fn recipe(&self, job: u64, inputs: &[&Input], faces: u64) -> Recipe {
        if inputs.iter().any(|input| input.is_stream()) {
            return Recipe { job, address: 0, input: 0 };
        }
        let mut address = Xxh3::new();
        inputs
            .iter()
            .flat_map(|input| input.paths())
            .for_each(|path| address.update(&files::path_hash(&files::real(path)).to_le_bytes()));
        Recipe { job, address: address.digest(), input: self.0.digest() ^ faces }
    }
}
