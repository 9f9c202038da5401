//! CSV files in which names stay text, whatever opens them.

use crate::{Error, Result};

/// Whether a spreadsheet would take a cell for a formula or a number, or drop its first quote.
fn needs_guard(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@', '\''])
        || text.starts_with(['\t', '\r'])
        || text.parse::<f64>().is_ok()
}

/// A name as a cell. A quote goes before one that would not stay text.
pub(crate) fn guarded(text: &str) -> String {
    format!("{}{text}", if needs_guard(text) { "'" } else { "" })
}

/// The name in a cell that may be [`guarded`].
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}

/// The bytes of a file. A byte-order mark tells spreadsheets of any names that are not ASCII.
pub(crate) fn write(
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header).map_err(Error::input)?;
    rows.into_iter().try_for_each(|row| writer.write_record(row)).map_err(Error::input)?;
    let bytes = writer.into_inner().map_err(Error::input)?;
    Ok(if bytes.is_ascii() { bytes } else { ["\u{feff}".as_bytes(), &bytes].concat() })
}
