//! Finds the header of CSV or TSV, and with it whatever of the dialect no option has settled.

use super::csv_row::{Dialect, Quoting, RawCell, RawRow};
use super::name::position_of;
use super::{Reading, advice_on_examples};

/// How many rows of titles and notes may stand above the header.
const MAX_TITLE_ROWS: usize = 20;

#[derive(Debug, PartialEq)]
pub struct Header {
    pub dialect: Dialect,
    /// Where the first row of data starts.
    pub end: usize,
    /// None with `--no-header`.
    pub names: Option<Vec<String>>,
}

/// The first row of `head` that names a text field, under any delimiter. Line ends are LF.
pub fn find(head: &[u8], is_tsv: bool, reading: &Reading) -> Result<Header, String> {
    let options = reading.csv;
    let dialect = |delimiter, spaced| Dialect {
        delimiter,
        spaced,
        quoting: match (options.no_quotes, is_tsv && delimiter == b'\t') {
            (true, _) => Quoting::Off,
            (false, true) => Quoting::Loose,
            (false, false) => Quoting::Strict,
        },
        backslashes: options.backslash_escapes,
    };
    let delimiters = match options.delimiter {
        Some(given) => vec![given],
        None => vec![if is_tsv { b'\t' } else { b',' }, b',', b';', b'\t', b'|'],
    };
    if options.no_header {
        return Ok(Header {
            dialect: dialect(delimiters[0], false),
            end: 0,
            names: None,
        });
    }
    if reading.takes_all_texts {
        let dialects = [false, true].map(|spaced| delimiters.iter().map(move |&it| (it, spaced)));
        let dialects = dialects.into_iter().flatten();
        let dialects = Vec::from_iter(dialects.map(|(each, spaced)| dialect(each, spaced)));
        return Ok(by_widths(head, &dialects));
    }
    let best = |spaced| {
        let dialects = delimiters.iter().map(|&each| dialect(each, spaced));
        let headers = dialects.filter_map(|dialect| in_dialect(head, dialect, reading));
        headers.min_by_key(|header| (header.end, usize::MAX - header.width()))
    };
    best(false).or_else(|| best(true)).ok_or_else(|| {
        let first = head.trim_ascii_start().split(|&byte| byte == b'\n').next();
        let first: String = String::from_utf8_lossy(first.unwrap_or_default())
            .chars()
            .take(200)
            .collect();
        let names: Vec<&str> = first.split([',', ';', '\t', '"']).collect();
        let advice = advice_on_examples(&names).unwrap_or(
            "Name one with --field, or describe the file with --delimiter, --no-header or --encoding",
        );
        format!(
            "no column is named {:?}; the first row is {first:?}. {advice}",
            reading.text_fields().join(",")
        )
    })
}

/// Where no name is sought, the first row may be data, and is read as the others are. The dialect
/// is the one that soonest gives rows of one width, or else the first, for a lone column.
fn by_widths(head: &[u8], dialects: &[Dialect]) -> Header {
    let tables = dialects
        .iter()
        .filter_map(|&it| Some((table_in(head, it)?, it)));
    let (width, dialect) = match tables.min_by_key(|(it, _)| (it.titles, it.may_be_sentences)) {
        Some((shape, dialect)) => (shape.width, dialect),
        None => (1, dialects[0]),
    };
    Header {
        dialect,
        end: 0,
        names: Some(vec![String::new(); width]),
    }
}

struct TableShape {
    /// How many rows come before the first of this width.
    titles: usize,
    /// A space follows the delimiter in most rows, as it does a comma in prose.
    may_be_sentences: bool,
    width: usize,
}

/// None unless most rows of `head` have one width of several cells.
fn table_in(mut head: &[u8], dialect: Dialect) -> Option<TableShape> {
    let (mut row, mut widths, mut sentences) = (RawRow::default(), Vec::new(), 0);
    while dialect.split(head, true, usize::MAX, &mut row).is_some() {
        if row.filled_width > 0 || row.stray_quote.is_some() {
            widths.push(row.stray_quote.map_or(row.width, |_| 0));
            let is_spaced = |cell: &RawCell| head[cell.range.clone()].starts_with(b" ");
            sentences += usize::from(row.width > 1 && row.cells[1..].iter().all(is_spaced));
        }
        head = &head[row.length..];
    }
    // The head may end within a quoted cell.
    widths.pop_if(|width| *width == 0);
    let mut sorted = widths.clone();
    sorted.sort_unstable();
    // Whatever over half of them have is in the middle.
    let width = *sorted.get(sorted.len() / 2)?;
    let count = widths.iter().filter(|&&each| each == width).count();
    let titles = widths.iter().position(|&each| each == width)?;
    (width > 1 && count * 2 > widths.len()).then_some(TableShape {
        titles,
        may_be_sentences: dialect.spaced || sentences * 2 > widths.len(),
        width,
    })
}

/// Whether the first line of `head` is several plain names, one of them a text field.
pub fn starts_with_header(head: &[u8], reading: &Reading) -> bool {
    let line = head
        .split(|byte| b"\r\n".contains(byte))
        .next()
        .unwrap_or_default();
    let is_plain = line
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_.,;\t\"".contains(byte));
    // With no name to seek, a line of plain text cannot be told from a header.
    is_plain
        && !reading.takes_all_texts
        && find(line, false, reading).is_ok_and(|header| header.width() > 1)
}

impl Header {
    fn width(&self) -> usize {
        self.names.as_ref().map_or(0, Vec::len)
    }
}

fn in_dialect(head: &[u8], dialect: Dialect, reading: &Reading) -> Option<Header> {
    let (mut end, mut row, mut other_headers) = (0, RawRow::default(), Vec::new());
    for _ in 0..=MAX_TITLE_ROWS {
        let rest = &head[end..];
        dialect.split(rest, true, usize::MAX, &mut row)?;
        end += row.length;
        let cells = row.cells.iter();
        let spelled = cells.map(|cell| String::from_utf8_lossy(&rest[cell.range.clone()]));
        // A space after every delimiter is the mark of a sentence, or of the spaced dialect.
        if row.width > 1 && spelled.clone().skip(1).all(|name| name.starts_with(' ')) {
            continue;
        }
        let names: Vec<String> = spelled.map(|name| name.trim().to_owned()).collect();
        let is_named = |field: &String| position_of(field, &names).is_some();
        if reading.text_fields().iter().any(is_named) {
            // Under a full row of its own width, this is data that happens to hold the name.
            let is_data = other_headers.contains(&names.len());
            return (!is_data).then_some(Header {
                dialect,
                end,
                names: Some(names),
            });
        }
        if names.len() > 1 && names[1..].iter().all(|name| !name.is_empty()) {
            other_headers.push(names.len());
        }
    }
    None
}
