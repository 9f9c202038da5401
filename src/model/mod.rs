//! Trained models, their files, and the ones that are built in.

mod builtin;
mod file;

use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

pub use self::builtin::{BUILT_IN, DEFAULT_MODEL};
pub use self::file::{FORMAT, MAX_BYTES};
use crate::error::{At, Error, Result};
use crate::methods::Fitted;
use crate::picture::{Filter, Shape};
use crate::stage::{Pipeline, Plan, Resample, Stage};

/// A way from one kind of picture to another, and perhaps back. It is always valid, and cheap to
/// clone.
///
/// ```
/// use couplet::{Model, Shape};
///
/// let model = Model::open("csl")?;
/// assert_eq!(model.shapes(), Some([Shape::grey(24, 30), Shape::grey(96, 120)]));
/// assert_eq!(model.reversed()?.shapes(), Some([Shape::grey(96, 120), Shape::grey(24, 30)]));
/// # Ok::<(), couplet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Model {
    /// What the user called it, for messages.
    name: String,
    origin: Origin,
    forward: Pipeline,
    reverse: Option<Pipeline>,
    checksum: OnceLock<String>,
}

/// How a model was made. It is a record only: the stages alone decide what the model does.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Origin {
    method: String,
    settings: serde_json::Value,
    pairs: usize,
}

/// What `couplet info` shows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The method that made the model.
    pub method: String,
    /// Its settings.
    pub settings: serde_json::Value,
    /// The number of pairs that it learned from.
    pub pairs: usize,
    /// The pictures that it takes, unless it takes any.
    pub source: Option<Shape>,
    /// The pictures that it gives, unless that depends on the input.
    pub target: Option<Shape>,
    /// Whether it also maps targets to sources.
    pub reversible: bool,
    /// The numbers that it stores.
    pub weights: usize,
    /// See [`Model::scale`].
    pub scale: Option<usize>,
    /// The multiply-adds for one picture or, if the model takes any size, for each of its pixels.
    /// Convolutions count as plain ones. `None` for plain resampling.
    pub multiply_adds: Option<usize>,
    /// The version of the file format.
    pub format: u64,
    /// See [`Model::checksum`].
    pub checksum: String,
}

impl Model {
    fn new(
        name: &str,
        origin: Origin,
        forward: &[Stage],
        reverse: Option<&[Stage]>,
    ) -> Result<Self> {
        let (forward, reverse) = (Pipeline::new(forward)?, reverse.map(Pipeline::new).transpose()?);
        Ok(Self { name: name.to_owned(), origin, forward, reverse, checksum: OnceLock::new() })
    }

    pub(crate) fn trained(
        Fitted { method, forward, reverse }: Fitted,
        pairs: usize,
    ) -> Result<Self> {
        let settings = serde_json::to_value(&method).map_err(Error::input)?;
        let origin = Origin { method: method.name().to_owned(), settings, pairs };
        Self::new(method.name(), origin, &forward, reverse.as_deref())
    }

    /// The model that only resamples. It can be reversed.
    pub(crate) fn resampling(stage: Resample) -> Result<Self> {
        let back = Resample { from: stage.to, to: stage.from, ..stage };
        let (name, settings) =
            (stage.filter.name(), serde_json::json!({ "from": stage.from, "to": stage.to }));
        let origin = Origin { method: name.to_owned(), settings, pairs: 0 };
        Self::new(name, origin, &[Stage::Resample(stage)], Some(&[Stage::Resample(back)]))
    }

    /// Plain enlargement by a whole factor.
    pub fn enlarging(filter: Filter, scale: usize) -> Result<Self> {
        Self::resampling(Resample { filter, from: [1; 2], to: [scale; 2] })
    }

    /// Antialiased bicubic shrinking by a whole factor. Pictures are first cut at the right and
    /// bottom to a multiple of it.
    pub fn shrinking(scale: usize) -> Result<Self> {
        Self::resampling(Resample { filter: Filter::Bicubic, from: [scale; 2], to: [1; 2] })
    }

    /// Opens a model by one of the names in [`BUILT_IN`], or else from a file.
    pub fn open(name_or_path: impl AsRef<Path>) -> Result<Self> {
        let path = name_or_path.as_ref();
        match path.to_str().and_then(builtin::open) {
            Some(model) => model,
            None if !path.exists() => {
                Err(Error::input("there is no such model file or built-in model")
                    .at(path)
                    .with_help(format!("the built-in models are {}", BUILT_IN.join(", "))))
            }
            None => file::read(path).at(path),
        }
    }

    /// Reads the bytes of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        file::decode("model", bytes)
    }

    /// The bytes of the model's file. One model always gives the same bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        file::encode(self)
    }

    /// Writes the model's file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::files::write_whole(path.as_ref(), &self.to_bytes()?).at(path)
    }

    /// The model that maps targets to sources.
    pub fn reversed(&self) -> Result<Self> {
        let forward = self.reverse.clone().ok_or_else(|| {
            Error::input(format!("the model \"{}\" works in one direction only", self.name))
        })?;
        Ok(Self {
            forward,
            reverse: Some(self.forward.clone()),
            checksum: OnceLock::new(),
            ..self.clone()
        })
    }

    /// The same model, which messages and scores call `name`.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// The name or path by which the model was opened.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The pictures that the model takes and gives, unless it takes any size.
    pub fn shapes(&self) -> Option<[Shape; 2]> {
        self.forward.shapes()
    }

    /// How many times a learned model enlarges, if that is a whole number above one.
    pub fn scale(&self) -> Option<usize> {
        match self.forward.plan() {
            Plan::Net(net) => net.cells.is_none().then_some(net.enlarge.scale),
            _ => self
                .shapes()
                .map(|[source, target]| target.width / source.width)
                .filter(|&scale| scale > 1),
        }
    }

    /// A hash of everything in the model's file, in hexadecimal.
    pub fn checksum(&self) -> &str {
        self.checksum.get_or_init(|| file::Contents::of(self).checksum)
    }

    /// A description.
    pub fn info(&self) -> Info {
        let (Origin { method, settings, pairs }, shapes) = (self.origin.clone(), self.shapes());
        let contents = file::Contents::of(self);
        Info {
            method,
            settings,
            pairs,
            source: shapes.map(|[source, _]| source),
            target: shapes.map(|[_, target]| target),
            reversible: self.reverse.is_some(),
            weights: contents.tensors.values().map(|tensor| tensor.values().len()).sum(),
            scale: self.scale(),
            multiply_adds: self.filter().is_none().then(|| {
                self.forward.multiply_adds(shapes.map_or(Shape::grey(1, 1), |[source, _]| source))
            }),
            format: contents.format,
            checksum: self.checksum().to_owned(),
        }
    }

    /// The stages from source to target.
    #[doc(hidden)]
    pub fn pipeline(&self) -> &Pipeline {
        &self.forward
    }

    /// The kernel, if the model does nothing but resample.
    pub(crate) fn filter(&self) -> Option<Filter> {
        match self.forward.plan() {
            Plan::Resample(stage) => Some(stage.filter),
            _ => None,
        }
    }
}
