//! `couplet bench`.

use std::path::PathBuf;

use crate::backend::gpu::Profile;
use crate::bench::{self, Report, Timing, Trial};
use crate::{DEFAULT_MODEL, Device, Model, Result};
use clap::Args;
use serde_json::json;

use super::Global;
use super::output::{Outcome, counted, row, table};

#[derive(Args)]
pub struct Bench {
    /// A model file, or photo, face, csl, bicubic or bspline; give the flag once for each
    #[arg(long = "model", value_name = "MODEL", default_value = DEFAULT_MODEL)]
    models: Vec<PathBuf>,
    /// Also time every other method, smaller batches, and other shapes of the GPU's tiles
    #[arg(long)]
    full: bool,
}

impl Bench {
    pub fn run(self, global: &Global) -> Result<Outcome> {
        let models = self.models.iter().map(Model::open).collect::<Result<Vec<_>>>()?;
        let threads = global.threads();
        let reports = bench::run(global.device, threads, &models, self.full)?;

        let mut rows = vec![row![
            "work",
            "device",
            "ms",
            "pictures/s",
            "x CPU",
            "dispatches",
            "bus MB",
            "global MB",
            "M multiply-adds",
            "of limit"
        ]];
        for (index, cpu) in reports[0].timings.iter().enumerate() {
            reports
                .iter()
                .for_each(|report| add_rows(&mut rows, report, &report.timings[index], cpu));
        }
        let mut text = table(&rows, 2) + "\n";
        for Report { device, peak_bytes, peak_multiply_adds, .. } in &reports {
            let rates = [
                peak_multiply_adds.map(|rate| format!("{:.1} G multiply-adds/s", rate / 1e9)),
                peak_bytes.map(|rate| format!("{:.1} GB/s", rate / 1e9)),
            ];
            let rates = rates.into_iter().flatten().collect::<Vec<_>>().join(", ");
            text += &format!(
                "{device}: {}\n",
                if rates.is_empty() {
                    "no timestamp queries".to_owned()
                } else {
                    format!("at most {rates}")
                }
            );
        }
        text += &format!("The CPU used {}.\n", counted(threads as u64, "thread"));
        text += match (global.device, reports.len()) {
            (Device::Software, _) => "A software driver's times say nothing about a GPU's.\n",
            (Device::Auto, 1) => "No hardware GPU was found; `couplet devices` says why.\n",
            _ => "",
        };
        Ok(Outcome::answer(text, json!({ "threads": threads, "devices": reports })))
    }
}

/// One row from host to host; on a GPU, also one for all kernels and one for each.
fn add_rows(rows: &mut Vec<Vec<String>>, report: &Report, timing: &Timing, cpu: &Timing) {
    let millions = |count: usize| format!("{:.1}", count as f64 / 1e6);
    let milliseconds = |seconds: Option<f64>| {
        seconds.map_or("-".to_owned(), |seconds| format!("{:.2}", 1e3 * seconds))
    };
    let speed = |seconds: f64| {
        row![
            milliseconds(Some(seconds)),
            format!("{:.0}", timing.pictures as f64 / seconds),
            format!("{:.2}", cpu.seconds / seconds)
        ]
    };
    rows.push(
        [
            row![format!("{}, {} pictures", timing.work, timing.pictures), report.device],
            speed(timing.seconds),
        ]
        .concat(),
    );

    let Some(Profile { kernels, round_trips, bytes_up, bytes_down }) = &timing.profile else {
        return;
    };
    let dispatches: usize = kernels.values().map(|kernel| kernel.dispatches).sum();
    let totals = row![
        format!("{dispatches} in {}", counted(*round_trips as u64, "trip")),
        format!("{} up, {} down", millions(*bytes_up), millions(*bytes_down))
    ];
    rows.last_mut().into_iter().for_each(|row| row.extend(totals.clone()));
    let alone = |indent: &str, resident: Option<f64>| {
        resident.map(|own| [row!["", format!("{indent}kernels alone")], speed(own)].concat())
    };
    rows.extend(alone("  ", timing.resident_seconds));
    for (name, kernel) in kernels {
        let share =
            timing.of_limit.get(name).map_or("-".to_owned(), |own| format!("{:.0}%", 100.0 * own));
        rows.push(row![
            "",
            format!("    {name}"),
            milliseconds(kernel.seconds),
            "",
            "",
            kernel.dispatches,
            "",
            millions(kernel.bytes),
            millions(kernel.multiply_adds),
            share
        ]);
    }
    for Trial { tiles, seconds, resident_seconds } in &timing.trials {
        rows.push([row!["", format!("  with {tiles}")], speed(*seconds)].concat());
        rows.extend(alone("    ", *resident_seconds));
    }
    if !timing.batches.is_empty() {
        rows.push(row![
            "",
            timing.wins_from.map_or("  slower than the CPU".to_owned(), |count| format!(
                "  faster from {} a call",
                counted(count as u64, "picture")
            ))
        ]);
    }
}
