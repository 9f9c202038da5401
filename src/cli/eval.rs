//! `couplet eval`.

use std::path::PathBuf;

use crate::{DEFAULT_MODEL, Entrant, Luma, Model, Printable, Report, Result, Scoring};
use clap::Args;
use serde_json::json;

use super::output::{Outcome, counted, row, table};
use super::{Data, Global};

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    data: Data,
    /// A model file, or photo, face, csl, bicubic or bspline; give the flag once for each
    /// [default: photo, unless there are --outputs]
    #[arg(long = "model", value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// Another tool's results, named as the targets are; give the flag once for each
    #[arg(long, value_name = "NAME=DIR", value_parser = outputs)]
    outputs: Vec<Entrant>,
    /// Write index.html, a page to look at, and scores.csv into this folder
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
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

fn outputs(text: &str) -> Result<Entrant, &'static str> {
    match text.split_once('=') {
        Some((name, path)) if !name.is_empty() && !path.is_empty() => {
            Ok(Entrant::Outputs { name: name.to_owned(), path: path.into() })
        }
        _ => Err("expected a name and a folder, such as gan=results/gan"),
    }
}

impl Eval {
    pub fn run(mut self, global: &Global) -> Result<Outcome> {
        let report = self.report.map(Report::new).transpose()?;
        if self.models.is_empty() && self.outputs.is_empty() {
            self.models.push(DEFAULT_MODEL.into());
        }
        let models = self.models.iter().map(Model::open).collect::<Result<Vec<_>>>()?;
        let dataset = self.data.open(models.iter().find_map(Model::scale))?;
        let (pictures, mut scoring) = (dataset.count(), Scoring::default());
        (scoring.border, scoring.luma) =
            (self.border, if self.luma == "studio" { Luma::Studio } else { Luma::Full });
        let entrants = Entrant::beside_bicubic(models, self.outputs)?;
        let comparison = scoring.contest(&global.engine()?, dataset, &entrants, self.reverse)?;
        report.iter().try_for_each(|report| report.write(&comparison))?;
        let results = comparison.results();

        let mut rows = vec![row!["model", "device", "PSNR", "SSIM", "MSE"]];
        for crate::Evaluation { model, scores, device, .. } in results {
            let ssim = scores.ssim.map_or("-".to_owned(), |ssim| format!("{ssim:.4}"));
            rows.push(row![
                model,
                device,
                format!("{:.3}", scores.psnr),
                ssim,
                format!("{:.6}", scores.mse)
            ]);
        }
        let mut text =
            format!("{}means over {}\n", table(&rows, 2), counted(pictures as u64, "picture"));
        let page = report.map(|report| report.page().to_string_lossy().into_owned());
        text.extend(page.iter().map(|page| format!("the report is {}\n", Printable(page))));
        Ok(Outcome::answer(
            text,
            json!({ "pictures": pictures, "results": results, "report": page }),
        ))
    }
}
