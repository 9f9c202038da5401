//! `couplet info`.

use std::path::PathBuf;

use crate::{Model, Result, Shape};
use clap::Args;
use serde_json::{Value, json};

use super::output::{Outcome, row, table};

#[derive(Args)]
pub struct Info {
    /// A model file, or photo, face, csl, bicubic or bspline
    model: PathBuf,
}

impl Info {
    pub fn run(self) -> Result<Outcome> {
        let info = Model::open(&self.model)?.info();
        let shape = |shape: Option<Shape>| {
            shape.map_or("any size".to_owned(), |shape| {
                format!("{shape} {}", if shape.channels == 1 { "grey" } else { "RGB" })
            })
        };
        let mut rows = vec![
            row!["method", info.method],
            row!["settings", settings(&info)],
            row!["source", shape(info.source)],
            row!["target", shape(info.target)],
            row!["reversible", if info.reversible { "yes" } else { "no" }],
        ];
        rows.extend(info.scale.map(|scale| row!["scale", scale]));
        if let Some(multiply_adds) = info.multiply_adds {
            rows.extend([
                row!["training pairs", info.pairs],
                row!["weights", info.weights],
                row![
                    "multiply-adds",
                    format!(
                        "{multiply_adds} {}",
                        if info.source.is_some() { "a picture" } else { "a source pixel" }
                    )
                ],
            ]);
        }
        rows.extend([row!["format", info.format], row!["checksum", info.checksum]]);
        Ok(Outcome::answer(table(&rows, 2), json!(info)))
    }
}

/// A model's settings on one line, as their flags take them.
pub fn settings(info: &crate::Info) -> String {
    let setting = |(name, value): (&String, &Value)| match value {
        Value::Array(sides) => {
            format!("{name} {}", sides.iter().map(Value::to_string).collect::<Vec<_>>().join("x"))
        }
        Value::String(text) => format!("{name} {text}"),
        value => format!("{name} {value}"),
    };
    info.settings.as_object().into_iter().flatten().map(setting).collect::<Vec<_>>().join(", ")
}
