//! A comparison as one page that needs nothing else, and as a sheet of each picture's scores.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;

use super::gallery::{SIDE, Shown};
use super::{Comparison, Luma, Scores};
use crate::error::{At, Error, Printable, Result};
use crate::picture::{Depth, Format, Layout, Metadata, encode};
use crate::{files, sheet};

/// All of the page before its content.
const HEAD: &str = include_str!("report.html");

const COLUMNS: [&str; 5] = ["file", "model", "psnr", "ssim", "mse"];

/// Each file, and what tells one that a report wrote from any other.
const FILES: [(&str, &str); 2] = [
    ("index.html", r#"<meta name="generator" content="Couplet">"#),
    ("scores.csv", "file,model,psnr,ssim,mse\n"),
];

/// A folder for `index.html` and `scores.csv`.
#[derive(Clone, Debug)]
pub struct Report {
    folder: PathBuf,
}

impl Report {
    /// Checks that the report would replace nothing but an earlier one.
    pub fn new(folder: impl Into<PathBuf>) -> Result<Self> {
        let folder = folder.into();
        if folder.exists() && !folder.is_dir() {
            return Err(Error::input("it is a file, but a report is a folder").at(folder));
        }
        for (path, mark) in FILES.map(|(name, mark)| (folder.join(name), mark)) {
            let mut start = Vec::new();
            if path.is_file() {
                std::fs::File::open(&path)
                    .and_then(|file| file.take(256).read_to_end(&mut start))
                    .at(&path)?;
            }
            if path.exists() && !String::from_utf8_lossy(&start).contains(mark) {
                let error = Error::input("it exists, and is no part of a report");
                return Err(error.at(path).with_help("give another folder"));
            }
        }
        Ok(Self { folder })
    }

    /// The path of the page.
    pub fn page(&self) -> PathBuf {
        self.folder.join(FILES[0].0)
    }

    /// Writes both files, each whole or not at all.
    pub fn write(&self, comparison: &Comparison) -> Result<()> {
        let rows = comparison.names.iter().enumerate().flat_map(|(number, name)| {
            comparison.results.iter().map(move |result| {
                let Scores { psnr, ssim, mse } = result.each[number];
                let ssim = ssim.map(|ssim| format!("{ssim:.6}")).unwrap_or_default();
                vec![
                    sheet::guarded(name),
                    sheet::guarded(&result.model),
                    format!("{psnr:.4}"),
                    ssim,
                    format!("{mse:.9}"),
                ]
            })
        });
        let contents = [page(comparison)?.into_bytes(), sheet::write(&COLUMNS, rows)?];
        FILES.iter().zip(contents).try_for_each(|((name, _), bytes)| {
            let path: &Path = &self.folder.join(name);
            files::write_whole(path, &bytes).at(path)
        })
    }
}

/// Users' text, for an element's content.
fn text(text: &str) -> String {
    let escaped =
        Printable(text).to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<bdi>{escaped}</bdi>")
}

fn ssim(scores: &Scores) -> String {
    scores.ssim.map_or("-".to_owned(), |ssim| format!("{ssim:.4}"))
}

fn page(comparison: &Comparison) -> Result<String> {
    let (Comparison { results, names, gallery, scoring }, mut page) = (comparison, HEAD.to_owned());
    let (range, border) =
        (if scoring.luma == Luma::Full { "full" } else { "studio" }, scoring.border);
    let _ = writeln!(
        page,
        "<h2>Scores</h2>\n<p>Pictures: {}. Scores are their means, on {range}-range luma, with a border of \
         {border} left out. <code>scores.csv</code>, beside this page, has each picture's.</p>\n\
         <table id=scores><tr><th>model<th>PSNR, dB<th>SSIM<th>MSE<th>its best<th>its worst",
        names.len()
    );
    let top = results.iter().map(|result| result.scores.psnr).fold(f64::MIN, f64::max);
    for result in results {
        let psnrs = || result.each.iter().map(|scores| scores.psnr).zip(names);
        let extremes = [
            psnrs().max_by(|a, b| a.0.total_cmp(&b.0)),
            psnrs().min_by(|a, b| a.0.total_cmp(&b.0)),
        ];
        let (Scores { psnr, mse, .. }, name) = (result.scores, text(&result.model));
        let class = if psnr == top { " class=top" } else { "" };
        let _ = write!(
            page,
            "<tr{class}><th>{name}<td>{psnr:.3}<td>{}<td>{mse:.6}",
            ssim(&result.scores)
        );
        page.extend(
            extremes
                .into_iter()
                .flatten()
                .map(|(psnr, name)| format!("<td>{psnr:.2} {}", text(name))),
        );
        page.push('\n');
    }
    let _ = writeln!(
        page,
        "</table>\n<p>Best and worst go by the mean PSNR of all models. Of a picture that is over {SIDE} pixels on a \
         side, the middle is shown.</p>"
    );

    let [best, worst] = gallery.extremes();
    for (id, title, numbers) in [
        ("spread", "Across the set", &gallery.spread),
        ("best", "Best cases", &best),
        ("worst", "Worst cases", &worst),
    ] {
        if numbers.is_empty() {
            continue;
        }
        let _ = write!(
            page,
            "<h2>{title}</h2>\n<div class=wide><table id={id} class=cases><tr><th>input"
        );
        page.extend(results.iter().map(|result| format!("<th>{}", text(&result.model))));
        page += "<th>truth\n";
        for &number in numbers {
            let case = &gallery.cases[&number];
            let [width, height] = case[case.len() - 1].shape.size();
            let _ = write!(page, "<tr style=\"--shape: {width} / {height}\">");
            let scores = results.iter().map(|result| &result.each[number]);
            let scores = scores.map(|own| format!("{:.2} dB, {}", own.psnr, ssim(own)));
            let captions = [text(&names[number])].into_iter().chain(scores).chain([String::new()]);
            for (shown, caption) in case.iter().zip(captions) {
                let _ = writeln!(
                    page,
                    "<td><div><img alt=\"\" src=\"{}\"></div>{caption}",
                    address(shown)?
                );
            }
        }
        page += "</table></div>\n";
    }
    Ok(page)
}

/// A picture as a `data:` address.
fn address(Shown { shape, levels }: &Shown) -> Result<String> {
    let mut file = std::io::Cursor::new(Vec::new());
    encode(
        Layout { shape: *shape, depth: Depth::U8 },
        levels,
        Metadata::default(),
        Format::Png,
        0,
        &mut file,
    )?;
    Ok(format!("data:image/png;base64,{}", base64::prelude::BASE64_STANDARD.encode(file.get_ref())))
}
