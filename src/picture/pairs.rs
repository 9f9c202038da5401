//! Pictures of the same things in two styles.

use super::Stack;
use crate::error::{Result, ensure};

/// What a model learns from and is scored on: picture `i` of the source and picture `i` of the
/// target show the same thing.
#[derive(Clone, Debug)]
pub struct Pairs {
    source: Stack,
    target: Stack,
}

impl Pairs {
    /// Pairs two stacks of the same length. Their sizes and channels may differ.
    pub fn new(source: Stack, target: Stack) -> Result<Self> {
        let (sources, targets) = (source.count(), target.count());
        ensure!(sources == targets, "{sources} sources cannot pair with {targets} targets");
        ensure!(sources > 0, "there are no pictures to pair");
        Ok(Self { source, target })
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

    /// The pairs as a model learns them: without alpha, and as luma where the sizes differ.
    pub(crate) fn for_training(&self) -> Result<std::borrow::Cow<'_, Self>> {
        let resizes = self.source.shape().size() != self.target.shape().size();
        let colours = |stack: &Stack| if resizes { 1 } else { stack.shape().colours() };
        if [&self.source, &self.target].iter().all(|stack| stack.shape().channels == colours(stack))
        {
            return Ok(std::borrow::Cow::Borrowed(self));
        }
        let convert = |stack: &Stack| {
            let levels = super::to_colours(stack.shape(), stack.levels(), colours(stack));
            Stack::new(stack.shape().with_channels(colours(stack)), levels)
        };
        Self::new(convert(&self.source)?, convert(&self.target)?).map(std::borrow::Cow::Owned)
    }
}
