//! Whether an output may be written: never over an input, nor unasked over someone else's file.

use std::collections::HashSet;
use std::path::Path;
use std::sync::OnceLock;

use super::records::{Recipe, Records, Standing};
use super::source::{Found, Input};
use crate::error::{At, Error, Result};
use crate::files::{self, Identity};

/// The folder that a job writes in.
pub(super) struct Outputs<'a> {
    pub records: Records,
    inputs: &'a [Input],
    overwrite: bool,
    /// Whether the whole folder is the job's, so that what jobs wrote in it is no input.
    owned: bool,
    /// Every input file, and those outside the job's own folder. They are listed only once there is
    /// something to replace.
    protected: [OnceLock<HashSet<Identity>>; 2],
}

impl<'a> Outputs<'a> {
    pub fn open(root: &Path, owned: bool, inputs: &'a [Input], overwrite: bool) -> Result<Self> {
        Ok(Self {
            records: Records::open(root)?,
            inputs,
            overwrite,
            owned,
            protected: Default::default(),
        })
    }

    /// The folder that a listing of the inputs leaves out.
    pub fn except(&self) -> Option<&Path> {
        self.owned.then(|| self.records.root())
    }

    /// Whether the output `name` is still to be made. It fails if it is, but must not be.
    pub fn is_needed(
        &self,
        name: &Path,
        recipe: impl FnOnce() -> Recipe,
        decodes: impl FnOnce(&Path) -> bool,
    ) -> Result<bool> {
        let path = || self.records.root().join(name);
        let refuse =
            |why: &str| Error::input(format!("the output {} exists, and {why}", path().display()));
        match self.records.standing(name, recipe, decodes).or_else(|error| Err(error).at(path()))? {
            Standing::Missing => Ok(true),
            Standing::Done => Ok(false),
            _ if path().is_dir() => Err(refuse("it is a folder")),
            standing if self.is_input(&path(), standing != Standing::Unknown) => {
                Err(refuse("it is an input, which is never replaced"))
            }
            Standing::Unknown if !self.overwrite => {
                Err(refuse("this job did not write it; --overwrite replaces it"))
            }
            Standing::Foreign(why) if !self.overwrite => {
                Err(refuse(&format!("{why}; --overwrite replaces it")))
            }
            Standing::Outdated | Standing::Unknown | Standing::Foreign(_) => Ok(true),
        }
    }

    /// Deals with an output that its input no longer gives, if it is just as this job made it. It is
    /// removed if that is `meant`, or under `--overwrite`. Gives whether any job's file was there.
    pub fn retire(&self, name: &Path, recipe: Recipe, meant: bool) -> Result<bool> {
        if !self.records.has(name) {
            return Ok(false);
        }
        let path = self.records.root().join(name);
        let standing = self.records.standing(name, || recipe, |_| true).at(&path)?;
        if standing == Standing::Outdated && !self.is_input(&path, true) {
            if meant || self.overwrite {
                std::fs::remove_file(&path).at(&path)?;
                log::warn!("removed {}, since its photo has fewer faces now", path.display());
            } else {
                log::warn!(
                    "{} is no longer among its photo's faces; --overwrite removes it",
                    path.display()
                );
            }
        }
        Ok(true)
    }

    fn is_input(&self, path: &Path, recorded: bool) -> bool {
        let except = self.except().filter(|_| recorded);
        let protected = self.protected[usize::from(except.is_some())].get_or_init(|| {
            let mut protected = HashSet::new();
            for input in self.inputs {
                if input.is_loose() {
                    let _ = input.read(except, &mut |found| {
                        if let Found::Entry(entry) = found {
                            protected.extend(files::identity(&entry.file));
                        }
                        Ok(())
                    });
                } else {
                    // Standard input may be redirected from a file.
                    protected.extend(files::identity(if input.is_stream() {
                        Path::new("/dev/stdin")
                    } else {
                        &input.path
                    }));
                }
            }
            protected
        });
        files::identity(path).is_ok_and(|identity| protected.contains(&identity))
    }
}
