//! Pictures of the same things in two styles.

use std::path::PathBuf;
use std::sync::Arc;

use super::Stack;
use crate::error::{Error, Result, ensure};

/// What a model learns from and is scored on: picture `i` of the source and picture `i` of the
/// target show the same thing. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Pairs {
    source: Arc<Stack>,
    target: Arc<Stack>,
    /// Whether Couplet made the sources by shrinking the targets.
    shrunk: bool,
    /// The file of the first target, for messages.
    file: Option<PathBuf>,
}

impl Pairs {
    /// Pairs two stacks of the same length. Their sizes and channels may differ.
    pub fn new(source: Stack, target: Stack) -> Result<Self> {
        let (sources, targets) = (source.count(), target.count());
        ensure!(sources == targets, "{sources} sources cannot pair with {targets} targets");
        ensure!(sources > 0, "there are no pictures to pair");
        Ok(Self { source: source.into(), target: target.into(), shrunk: false, file: None })
    }

    pub(crate) fn shrunk(self) -> Self {
        Self { shrunk: true, ..self }
    }

    pub(crate) fn is_shrunk(&self) -> bool {
        self.shrunk
    }

    pub(crate) fn read_from(self, file: PathBuf) -> Self {
        Self { file: Some(file), ..self }
    }

    /// Names the pairs' file in an error, if they have one.
    pub(crate) fn blame(&self, error: Error) -> Error {
        self.file.iter().fold(error, Error::at)
    }

    /// The pictures that a model takes.
    pub fn source(&self) -> &Stack {
        &self.source
    }

    /// The pictures that it should give.
    pub fn target(&self) -> &Stack {
        &self.target
    }

    /// The number of pairs.
    pub fn count(&self) -> usize {
        self.source.count()
    }

    /// The way back.
    pub(crate) fn swapped(&self) -> Self {
        Self {
            source: self.target.clone(),
            target: self.source.clone(),
            shrunk: false,
            ..self.clone()
        }
    }

    /// The pairs whose index is `wanted`.
    pub(crate) fn select(&self, wanted: impl Fn(usize) -> bool) -> Result<Self> {
        self.map(|stack| {
            let pictures = stack.pictures().enumerate().filter(|(index, _)| wanted(*index));
            Stack::new(
                stack.shape(),
                pictures.map(|(_, levels)| levels).collect::<Vec<_>>().concat(),
            )
        })
    }

    /// The same change to both sides.
    pub(crate) fn map(&self, change: impl Fn(&Stack) -> Result<Stack>) -> Result<Self> {
        Ok(Self {
            source: change(&self.source)?.into(),
            target: change(&self.target)?.into(),
            ..self.clone()
        })
    }

    /// The shapes of the sources and of the targets.
    pub(crate) fn shapes(&self) -> [super::Shape; 2] {
        [self.source.shape(), self.target.shape()]
    }

    /// The pairs as a model learns them: without alpha, and as luma where the sizes differ.
    pub(crate) fn for_training(&self) -> Result<Self> {
        let resizes = self.source.shape().size() != self.target.shape().size();
        let convert = |stack: &Arc<Stack>| {
            let (shape, colours) =
                (stack.shape(), if resizes { 1 } else { stack.shape().colours() });
            if shape.channels == colours {
                return Ok(stack.clone());
            }
            Stack::new(
                shape.with_channels(colours),
                super::to_colours(shape, stack.levels(), colours),
            )
            .map(Arc::new)
        };
        Ok(Self { source: convert(&self.source)?, target: convert(&self.target)?, ..self.clone() })
    }
}
