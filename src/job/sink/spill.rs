//! A large picture's file, encoded straight to its temporary and never whole in memory.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use crate::error::{At, Result};
use crate::job::records::{Temporary, Written};

/// It keeps the disk's first error from the encoder, which would blame the picture or panic.
pub(in crate::job) struct Spill {
    file: io::Result<BufWriter<File>>,
    temporary: Temporary,
}

impl Spill {
    pub fn new((file, temporary): (File, Temporary)) -> Self {
        Self { file: Ok(BufWriter::with_capacity(1 << 18, file)), temporary }
    }

    fn attempt<T: Default>(
        &mut self,
        step: impl FnOnce(&mut BufWriter<File>) -> io::Result<T>,
    ) -> T {
        let result = self.file.as_mut().map_or_else(|_| Ok(T::default()), step);
        result.unwrap_or_else(|error| {
            self.file = Err(error);
            T::default()
        })
    }

    pub fn finish(self) -> Result<(Temporary, Written)> {
        let flushed = self.file.and_then(|mut file| file.flush());
        let written = flushed.and_then(|()| self.temporary.written()).at(&self.temporary.output)?;
        Ok((self.temporary, written))
    }
}

impl Write for Spill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Spill {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        Ok(self.attempt(|file| file.seek(place)))
    }
}
