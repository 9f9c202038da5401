//! A method and its settings by name, as the command and other languages give them.

use super::{
    Baker, Csl, Ddcm, Degrade, Eigentransform, Liu, Method, Network, Subspaces, Transform,
};
use crate::error::{Error, Result, ensure};

/// Every setting of every method. Start from `Settings::default()`, and see each method's type for
/// their meanings.
///
/// ```
/// let mut settings = couplet::Settings::default();
/// settings.dim = Some(10);
/// assert_eq!(settings.method("csl")?, couplet::Csl::default().dim(10).into());
/// assert!(settings.method("network").is_err());
/// # Ok::<(), couplet::Error>(())
/// ```
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Settings {
    pub seed: u64,
    pub components: Option<usize>,
    pub dim: Option<usize>,
    pub patch: Option<[usize; 2]>,
    pub grid: Option<[usize; 2]>,
    pub subspaces: Option<Subspaces>,
    pub transform: Option<Transform>,
    pub softness: Option<f64>,
    pub steps: Option<usize>,
    pub aligned: bool,
    pub degrade: Option<Degrade>,
    pub channels: Option<usize>,
    pub blocks: Option<usize>,
    pub batch: Option<usize>,
    pub rate: Option<f64>,
}

/// Applies a setting if it was given, and uses it up.
fn set<S, T>(settings: S, value: &mut Option<T>, setter: impl FnMut(S, T) -> S) -> S {
    value.take().into_iter().fold(settings, setter)
}

impl Settings {
    /// The method of this name. A setting that it does not take is an error.
    pub fn method(&self, name: &str) -> Result<Method> {
        let mut left = self.clone();
        let method = left.take(name)?;
        for (setting, is_given, takers) in [
            ("components", left.components.is_some(), "csl"),
            ("dim", left.dim.is_some(), "csl or eigentransform"),
            ("patch", left.patch.is_some(), "csl"),
            ("grid", left.grid.is_some(), "csl or 2ddcm"),
            ("subspaces", left.subspaces.is_some(), "csl"),
            ("transform", left.transform.is_some(), "csl"),
            ("softness", left.softness.is_some(), "baker or liu"),
            ("steps", left.steps.is_some(), "network"),
            ("aligned", left.aligned, "network"),
            ("degrade", left.degrade.is_some(), "network"),
            ("channels", left.channels.is_some(), "network"),
            ("blocks", left.blocks.is_some(), "network"),
            ("batch", left.batch.is_some(), "network"),
            ("rate", left.rate.is_some(), "network"),
        ] {
            ensure!(!is_given, "--{setting} is for --method {takers} alone, not {name}");
        }
        Ok(method)
    }

    fn take(&mut self, name: &str) -> Result<Method> {
        Ok(match name {
            "csl" => {
                let mut csl =
                    set(Csl::default().seed(self.seed), &mut self.components, Csl::components);
                csl = set(csl, &mut self.dim, Csl::dim);
                csl = set(csl, &mut self.patch, |csl, [width, height]| csl.patch(width, height));
                csl = set(csl, &mut self.grid, |csl, [columns, rows]| csl.grid(columns, rows));
                csl = set(csl, &mut self.subspaces, Csl::subspaces);
                set(csl, &mut self.transform, Csl::transform).into()
            }
            "network" => {
                let mut network =
                    Network::default().seed(self.seed).aligned(std::mem::take(&mut self.aligned));
                network = set(network, &mut self.steps, Network::steps);
                network = set(network, &mut self.degrade, Network::degrade);
                network = set(network, &mut self.channels, Network::channels);
                network = set(network, &mut self.blocks, Network::blocks);
                network = set(network, &mut self.batch, Network::batch);
                set(network, &mut self.rate, Network::rate).into()
            }
            "2ddcm" => {
                set(Ddcm::default(), &mut self.grid, |own, [columns, rows]| own.grid(columns, rows))
                    .into()
            }
            "eigentransform" => {
                set(Eigentransform::default(), &mut self.dim, Eigentransform::dim).into()
            }
            "baker" => set(Baker::default(), &mut self.softness, Baker::softness).into(),
            "liu" => set(Liu::default(), &mut self.softness, Liu::softness).into(),
            _ => {
                return Err(Error::input(format!(
                    "a method is csl, network, 2ddcm, eigentransform, baker or liu, not {name}"
                )));
            }
        })
    }
}
