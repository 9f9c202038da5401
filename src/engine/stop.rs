//! Ending long work from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::backend::{Backend, Expectation, Gradient, Side};
use crate::picture::{Pairs, Stack};
use crate::stage::{Grid, Matrices, Net, Pipeline, Windows};
use crate::{Error, Result};

/// A request to stop. Clones share it. See [`Engine::until`](crate::Engine::until).
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Ends the work that heeds it at its next batch or step, with an error of the kind
    /// [`ErrorKind::Stopped`](crate::ErrorKind).
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            Err(Error::stopped("the work was stopped"))
        } else {
            Ok(())
        }
    }
}

/// A back end that heeds a stop before each step, so that every method does.
pub(super) struct Heeding<'a, B>(pub &'a B, pub &'a Stop);

macro_rules! heeding {
    ($(fn $step:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $step(&self, $($argument: $type),*) -> Result<$result> {
            self.1.check().and_then(|()| self.0.$step($($argument),*))
        }
    )*};
}

impl<B: Backend> Backend for Heeding<'_, B> {
    type Samples = B::Samples;
    type Program = B::Program;
    type Workspace = B::Workspace;

    heeding! {
        fn windows(pictures: &Stack, mean: &Matrices, grid: &Grid) -> B::Samples;
        fn columns(matrices: &Matrices) -> B::Samples;
        fn view(samples: &B::Samples, windows: &Windows) -> B::Samples;
        fn project(samples: &B::Samples, basis: &Matrices) -> B::Samples;
        fn moments(left: &B::Samples, right: &B::Samples) -> Matrices;
        fn expectation(sides: [Side<'_, B::Samples>; 2], wanted: &[[usize; 2]]) -> Expectation;
        fn gradient(workspace: &mut B::Workspace, net: &Net, batch: &Pairs) -> Gradient;
        fn load(pipeline: &Pipeline) -> B::Program;
    }
}
