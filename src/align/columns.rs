//! Reads the rows of a sheet of landmarks, as spreadsheets and CelebA write them.

use unicode_normalization::UnicodeNormalization;

use super::Face;
use crate::error::{Error, Result, ensure};
use crate::sheet;

/// The columns that Couplet writes.
pub(super) const COLUMNS: [&str; 11] = [
    "file",
    "left_eye_x",
    "left_eye_y",
    "right_eye_x",
    "right_eye_y",
    "nose_x",
    "nose_y",
    "mouth_left_x",
    "mouth_left_y",
    "mouth_right_x",
    "mouth_right_y",
];

/// Other names of the first column, from the most telling.
const FILE: [&str; 9] = [
    "filename",
    "filepath",
    "path",
    "imagepath",
    "imagename",
    "imageid",
    "image",
    "picture",
    "name",
];

/// How tools write that a point was not found: in its cells, or as a point.
const ABSENT: [&str; 6] = ["", "na", "n/a", "nan", "null", "none"];
const STAND_INS: [[f64; 2]; 2] = [[0.0; 2], [-1.0; 2]];

/// The lines among which the header is looked for.
const PREAMBLE: usize = 50;

/// One face, or why its row gives none.
pub(super) struct Row {
    pub name: String,
    pub line: u64,
    pub face: Result<Face>,
}

type Records<'a> = Box<dyn Iterator<Item = (u64, Vec<String>)> + 'a>;

/// The trimmed cells of each row, with its line. A space as the delimiter stands for any run of them.
fn records(text: &str, delimiter: u8) -> Records<'_> {
    let (mut reader, is_spaced) = (csv::ReaderBuilder::new(), delimiter == b' ');
    let records = reader
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes())
        .into_records();
    // Text in memory, in rows of any length, cannot fail to be read.
    Box::new(records.flatten().map(move |record| {
        // A record's position lies before the empty lines, and the half of a CRLF, that it skipped.
        let line = record.position().map_or(0, |at| {
            let skipped = text.as_bytes()[at.byte() as usize..]
                .iter()
                .take_while(|byte| b"\r\n".contains(byte));
            at.line() + skipped.filter(|&&byte| byte == b'\n').count() as u64
        });
        let cells =
            record.iter().flat_map(|cell| cell.split(|c| is_spaced && c == '\t')).map(str::trim);
        (line, cells.filter(|cell| !(is_spaced && cell.is_empty())).map(str::to_owned).collect())
    }))
}

/// A column's name without case, spaces or punctuation, and with its side first.
fn plain(name: &str) -> String {
    let name: String =
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    let side = ["left", "right"].into_iter().find(|side| name.contains(side)).unwrap_or_default();
    format!("{side}{}", name.replacen(side, "", 1))
}

/// Where each of [`COLUMNS`] lies.
struct Header {
    places: [Option<usize>; COLUMNS.len()],
    len: usize,
}

impl Header {
    fn new(mut cells: Vec<String>, delimiter: u8) -> Result<Option<Self>> {
        // NumPy writes a header as a comment.
        cells.retain(|cell| delimiter != b' ' || cell != "#");
        cells.iter_mut().for_each(|cell| *cell = plain(cell));
        // CelebA's list has no name over its file names.
        if delimiter == b' ' && cells.first().is_some_and(|first| *first == plain(COLUMNS[1])) {
            cells.insert(0, String::new());
        }
        let place = |name: &str| cells.iter().position(|cell| *cell == name);
        let mut places = COLUMNS.map(|name| place(&plain(name)));
        if places[1..].iter().flatten().count() < 2 {
            return Ok(None);
        }
        places[0] = places[0]
            .or_else(|| FILE.into_iter().find_map(place))
            .or(place("").filter(|&place| place == 0));
        for (index, (name, place)) in COLUMNS.iter().zip(places).enumerate() {
            let group = [0..5, 5..7, 7..11]
                .into_iter()
                .find(|group| group.contains(&index))
                .unwrap_or_default();
            let is_needed = group.start == 0 || places[group].iter().any(Option::is_some);
            ensure!(place.is_some() || !is_needed, "the header has no column {name}");
            let is_twice = |place: usize| {
                !cells[place].is_empty() && cells[place + 1..].contains(&cells[place])
            };
            ensure!(!place.is_some_and(is_twice), "the header has the column {name} twice");
        }
        Ok(Some(Self { places, len: cells.len() }))
    }

    fn cell<'a>(&self, cells: &'a [String], column: usize) -> &'a str {
        self.places[column].and_then(|place| cells.get(place)).map_or("", String::as_str)
    }

    fn face(&self, cells: &[String], marks: &Marks) -> Result<Face> {
        ensure!(
            cells.iter().skip(self.len).all(String::is_empty),
            "it has more cells than the header: quote names and numbers that hold the separator"
        );
        let number = |column: usize| {
            marks.number(self.cell(cells, column)).map_err(|error| error.within(COLUMNS[column]))
        };
        let point = |column: usize| -> Result<_> { Ok([number(column)?, number(column + 1)?]) };
        let is_given = |mut columns: std::ops::Range<usize>| {
            columns.any(|column| !ABSENT.contains(&&*self.cell(cells, column).to_lowercase()))
        };
        let (eyes, nose) = ([point(1)?, point(3)?], is_given(5..7).then(|| point(5)).transpose()?);
        let mouth =
            is_given(7..11).then(|| -> Result<_> { Ok([point(7)?, point(9)?]) }).transpose()?;
        let is_real = |point: &[f64; 2]| !STAND_INS.contains(point);
        ensure!(
            eyes.iter().all(is_real),
            "an eye is at (0, 0) or (-1, -1), which stands for one that was not found"
        );
        let (nose, mouth) =
            (nose.filter(is_real), mouth.filter(|corners| corners.iter().all(is_real)));
        Face { eyes, nose, mouth }.ordered()
    }
}

/// Whether a point and whether a comma can only be a decimal mark, somewhere in the sheet.
struct Marks([bool; 2]);

impl Marks {
    const BOTH: [char; 2] = ['.', ','];

    /// Whether a cell such as 1,234 could be a whole number with its thousands marked.
    fn may_group(cell: &str, mark: char) -> bool {
        let parts = cell.trim_start_matches(['-', '+']).split_once(mark);
        parts.is_some_and(|(whole, rest)| {
            (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
        })
    }

    fn of<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> Self {
        Self(Self::BOTH.map(|mark| {
            let is_plain =
                |cell: &&str| cell.contains(mark) && cell.replace(mark, ".").parse::<f64>().is_ok();
            cells.clone().filter(is_plain).any(|cell| !Self::may_group(cell, mark))
        }))
    }

    fn number(&self, cell: &str) -> Result<f64> {
        let [points, commas] = self.0;
        ensure!(!cell.is_empty(), "it is empty");
        ensure!(
            !(Self::may_group(cell, '.') && commas
                || Self::may_group(cell, ',') && (points || !commas)),
            "\"{cell}\" may have a decimal mark or mark its thousands: write decimals with a point, and mark no thousands"
        );
        let number = cell
            .replace(',', ".")
            .replace('\u{2212}', "-")
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| Error::input(format!("\"{cell}\" is not a number")))
    }
}

/// The header, and the rows below it.
fn table(text: &str) -> Result<(Header, Records<'_>)> {
    let mut nearest = None;
    for delimiter in *b",;\t| " {
        let mut records = records(text, delimiter);
        let headers = records.by_ref().take(PREAMBLE);
        let mut headers = headers.filter_map(|(line, cells)| {
            Header::new(cells, delimiter)
                .map_err(|error| error.within(format_args!("line {line}")))
                .transpose()
        });
        match headers.next() {
            Some(Ok(header)) => return Ok((header, records)),
            Some(Err(error)) => nearest = nearest.or(Some(error)),
            None => {}
        }
    }
    let error = nearest.unwrap_or_else(|| Error::input("no header names the landmarks"));
    Err(error.with_help(format!(
        "the columns are {}; the nose and the mouth may be left out",
        COLUMNS.join(",")
    )))
}

pub(super) fn read(text: &str) -> Result<Vec<Row>> {
    let (header, records) = table(text)?;
    // A sheet that was joined from several repeats its header.
    let is_row = |cells: &[String]| {
        (1..COLUMNS.len()).any(|column| !header.cell(cells, column).is_empty())
            && plain(header.cell(cells, 1)) != plain(COLUMNS[1])
    };
    let records: Vec<_> = records.filter(|(_, cells)| is_row(cells)).collect();
    let marks = Marks::of(
        records
            .iter()
            .flat_map(|(_, cells)| (1..COLUMNS.len()).map(|column| header.cell(cells, column))),
    );
    let row = |(line, cells): &(u64, Vec<String>)| Row {
        name: sheet::unguarded(header.cell(cells, 0)).nfc().collect(),
        line: *line,
        face: header.face(cells, &marks).map_err(|error| error.within(format_args!("line {line}"))),
    };
    ensure!(!records.is_empty(), "it has a header, and no landmarks");
    Ok(records.iter().map(row).collect())
}
