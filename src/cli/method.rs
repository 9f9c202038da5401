//! The flags of `couplet train` that choose a method and its settings.

use crate::{Degrade, Method, Result, Settings, Subspaces, Transform};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::pair;

const METHODS: [(&str, &str); 6] = [
    ("csl", "Coupled Space Learning, for aligned pictures of one size, both ways"),
    ("network", "A small network, for any pictures; slower to train, and sharper"),
    ("2ddcm", "The two-dimensional direct combined model"),
    ("eigentransform", "Wang and Tang's eigentransformation"),
    ("baker", "Baker and Kanade's gradient prediction"),
    ("liu", "Liu, Shum and Zhang's global and local steps"),
];

/// Reads one of two words.
fn either<T: Copy + Send + Sync + 'static>(
    words: [(&'static str, T); 2],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words.map(|(word, _)| word))
        .map(move |word| words[usize::from(word != words[0].0)].1)
}

#[derive(Args)]
pub struct MethodFlags {
    /// How to learn
    #[arg(long, default_value = "csl", value_parser = METHODS.map(|(name, help)| PossibleValue::new(name).help(help)))]
    method: String,
    /// On one device, one seed gives one file
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,

    /// Gaussians in the mixture, from 1 (plain CSL) to 32 [default: up to 4, as the data allows]
    #[arg(long, value_name = "K", help_heading = CSL)]
    components: Option<usize>,
    /// Dimensions of the hidden spaces; or for eigentransform, eigenfaces [default: from the data]
    #[arg(long, value_name = "D", help_heading = CSL)]
    dim: Option<usize>,
    /// The size of a patch, in source pixels [default: from the data]
    #[arg(long, value_name = "WxH", value_parser = pair, help_heading = CSL)]
    patch: Option<[usize; 2]>,
    /// Columns and rows of patches; or for 2ddcm, of regions [default: to overlap by half; 4x4]
    #[arg(long, value_name = "CxR", value_parser = pair, help_heading = CSL)]
    grid: Option<[usize; 2]>,
    /// Find the hidden spaces together, or each by itself [default: cca]
    #[arg(long, value_name = "HOW", value_parser = either([("cca", Subspaces::Cca), ("pca", Subspaces::Pca)]), help_heading = CSL)]
    subspaces: Option<Subspaces>,
    /// Fit the two directions together, or each by itself [default: cbt]
    #[arg(long, value_name = "HOW", value_parser = either([("cbt", Transform::Cbt), ("regression", Transform::Regression)]), help_heading = CSL)]
    transform: Option<Transform>,

    /// Updates of the weights [default: 20000; for a style, 600 to 4000 by the data]
    #[arg(long, value_name = "N", help_heading = NETWORK)]
    steps: Option<usize>,
    /// The pictures are aligned and of one size, and the model will take that size alone
    #[arg(long, help_heading = NETWORK)]
    aligned: bool,
    /// clean, or mixed with other kernels, noise and JPEG [default: mixed; clean with --source]
    #[arg(long, value_name = "HOW", help_heading = NETWORK)]
    degrade: Option<Degrade>,
    /// Channels of each pixel, up to 64 [default: 32]
    #[arg(long, value_name = "C", help_heading = NETWORK)]
    channels: Option<usize>,
    /// Residual blocks, up to 48 [default: 6]
    #[arg(long, value_name = "B", help_heading = NETWORK)]
    blocks: Option<usize>,
    /// Crops in one update, up to 256 [default: 8]
    #[arg(long, value_name = "N", help_heading = NETWORK)]
    batch: Option<usize>,
    /// A factor on the learning rates [default: 1]
    #[arg(long, value_name = "X", help_heading = NETWORK)]
    rate: Option<f64>,

    /// How widely examples are averaged, from 0.001 (the nearest alone) to 100 [default: tuned]
    #[arg(long, value_name = "X", help_heading = "With --method baker or liu")]
    softness: Option<f64>,
}

const CSL: &str = "With --method csl";
const NETWORK: &str = "With --method network";

impl MethodFlags {
    pub fn method(&self) -> Result<Method> {
        let mut settings = Settings::default();
        macro_rules! copy {
            ($($flag:ident),+) => { $(settings.$flag = self.$flag;)+ };
        }
        copy!(seed, components, dim, patch, grid, subspaces, transform, softness);
        copy!(steps, aligned, degrade, channels, blocks, batch, rate);
        settings.method(&self.method)
    }
}
