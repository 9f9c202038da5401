//! `couplet eval`.

use std::path::PathBuf;

use clap::Args;
use couplet::{DEFAULT_MODEL, Luma, Model, Result, Scoring};
use serde_json::json;

use super::output::{Outcome, counted, row, table};
use super::{Data, Global};

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    data: Data,
    /// A model file, or photo, face, csl, bicubic or bspline; give the flag once for each
    #[arg(long = "model", value_name = "MODEL", default_value = DEFAULT_MODEL)]
    models: Vec<PathBuf>,
    /// Score the way from targets back to sources
    #[arg(long)]
    reverse: bool,
    /// Pixels to leave out on each side
    #[arg(long, default_value_t = 0, value_name = "N")]
    border: usize,
    /// The range of luma; many papers score the studio range, which reads 1.3 dB higher
    #[arg(long, default_value = "full", value_parser = ["full", "studio"])]
    luma: String,
}

impl Eval {
    pub fn run(mut self, global: &Global) -> Result<Outcome> {
        if !self.models.contains(&"bicubic".into()) {
            self.models.insert(0, "bicubic".into());
        }
        let models = self.models.iter().map(Model::open).collect::<Result<Vec<_>>>()?;
        let dataset = self.data.open(models.iter().find_map(Model::scale))?;
        let (pictures, mut scoring) = (dataset.count(), Scoring::default());
        (scoring.border, scoring.luma) =
            (self.border, if self.luma == "studio" { Luma::Studio } else { Luma::Full });
        let results = scoring.evaluate(&global.engine()?, dataset, &models, self.reverse)?;

        let mut rows = vec![row!["model", "device", "PSNR", "SSIM", "MSE"]];
        for couplet::Evaluation { model, scores, device, .. } in &results {
            let ssim = scores.ssim.map_or("-".to_owned(), |ssim| format!("{ssim:.4}"));
            rows.push(row![
                model,
                device,
                format!("{:.3}", scores.psnr),
                ssim,
                format!("{:.6}", scores.mse)
            ]);
        }
        let text =
            format!("{}means over {}\n", table(&rows, 2), counted(pictures as u64, "picture"));
        Ok(Outcome::answer(text, json!({ "pictures": pictures, "results": results })))
    }
}
