//! `couplet devices`.

use crate::backend::cpu::Cpu;
use crate::{Adapters, Printable, Result};
use serde_json::json;

use super::output::{Outcome, counted, row, table};

/// What `couplet devices` has to say, given the number of threads.
pub fn run(threads: usize) -> Result<Outcome> {
    let (adapters, instructions) = (Adapters::find(), Cpu::default().instructions());
    let (hardware, no_gpu) =
        (adapters.hardware.as_deref().unwrap_or_default(), adapters.gpu(0).err());

    let mut rows = vec![row!["cpu", instructions, counted(threads as u64, "thread")]];
    let named = hardware.iter().enumerate().map(|(index, gpu)| (format!("gpu:{index}"), gpu));
    for (name, adapter) in
        named.chain(adapters.software.first().map(|driver| ("software".to_owned(), driver)))
    {
        rows.push(row![name, adapter.name, adapter.api, adapter.driver]);
    }
    let mut text = table(&rows, 4);
    if let Some(error) = &no_gpu {
        text += &format!("{error}\n  help: {}\n", Printable(error.help().unwrap_or_default()));
    }
    let json = json!({
        "cpu": { "instructions": instructions, "threads": threads },
        "gpus": hardware,
        "software": adapters.software,
        "no_gpu": no_gpu,
    });
    Ok(Outcome::answer(text, json))
}
