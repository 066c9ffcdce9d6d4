//! CSV and TSV in every dialect, against the `csv` crate and against rows that were written here.
//!
//! An input is seven choices, and then a file or the choices of a writer.

#![no_main]

use tokbale_core::base::settings::PackSettings;
use tokbale_core::read::{Format, Kind};
use tokbale_fuzz::{
    Choices, Field, Outcome, decoded, field, is_container, is_recased, missing, read_twice,
    settings,
};

const DELIMITERS: [Option<char>; 6] =
    [None, Some(','), Some('\t'), Some(';'), Some('|'), Some(':')];
const GUESSED_DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
const PIECES: [&str; 13] = [
    "a", "\"", "\\", ",", "\t", "\n", " ", ";", "|", ":", "N", "n", "é",
];

#[derive(Debug)]
struct Options {
    is_tsv: bool,
    delimiter: Option<char>,
    no_quotes: bool,
    backslash_escapes: bool,
    no_header: bool,
    block_bytes: u64,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut choices = Choices(input);
    let mode = choices.below(3);
    let options = Options {
        is_tsv: choices.flag(),
        delimiter: choices.pick(&DELIMITERS),
        no_quotes: choices.flag(),
        backslash_escapes: choices.flag(),
        no_header: choices.flag(),
        block_bytes: choices.block_bytes(),
    };
    match mode {
        0 => check_file(choices.rest(), &options),
        1 => check_round_trip(&mut choices, &options),
        _ => check_unquoted_tsv(&mut choices, options.block_bytes),
    }
});

impl Options {
    fn fields(&self) -> [&str; 3] {
        if self.no_header {
            ["1", "2", "3"]
        } else {
            ["text", "b", "c"]
        }
    }

    fn usual_delimiter(&self) -> char {
        self.delimiter
            .unwrap_or(if self.is_tsv { '\t' } else { ',' })
    }

    fn read(&self, content: &[u8]) -> Outcome {
        let format = if self.is_tsv {
            Format::Tsv
        } else {
            Format::Csv
        };
        let settings = PackSettings {
            delimiter: self.delimiter.map(String::from),
            no_quotes: self.no_quotes,
            backslash_escapes: self.backslash_escapes,
            no_header: self.no_header,
            ..settings(&self.fields(), Some(format))
        };
        read_twice("a", content, &settings, self.block_bytes)
    }
}

/// Where we accept a file, the `csv` crate finds the same rows in it.
fn check_file(content: &[u8], options: &Options) {
    if is_container(content) {
        return;
    }
    let outcome = options.read(content);
    let (Some(records), Some(text)) = (outcome.accepted(), decoded(content)) else {
        return;
    };
    // The crate would take a second byte order mark away too.
    if text.starts_with('\u{feff}') || has_other_escapes(&text, options) {
        return;
    }
    let delimiters = match options.delimiter.is_none() && !options.no_header {
        true => GUESSED_DELIMITERS.to_vec(),
        false => vec![options.usual_delimiter()],
    };
    let is_loose = options.is_tsv && !options.no_quotes && delimiters.contains(&'\t');
    if is_loose && !has_sound_quotes(&text, options) {
        return;
    }
    if !options.no_header && !starts_with_plain_header(&text, &delimiters, options) {
        return;
    }
    let by_the_crate = |&delimiter: &char| by_the_crate(&text, delimiter, options);
    let readings: Vec<_> = delimiters.iter().filter_map(by_the_crate).collect();
    assert!(
        readings.is_empty() || readings.contains(&records),
        "{options:?} {text:?}\nours: {records:?}\ntheirs: {readings:?}"
    );
}

/// The crate has no escapes outside quotes, and drops the backslash of `\x` where Spark keeps it.
fn has_other_escapes(text: &str, options: &Options) -> bool {
    let left = match options.no_quotes {
        true => text.into(),
        false => text.replace(r"\\", "").replace("\\\"", ""),
    };
    options.backslash_escapes && left.contains('\\')
}

/// In TSV a quote that wraps no cell is text to us. The crate would join rows there.
fn has_sound_quotes(text: &str, options: &Options) -> bool {
    let strict = Options {
        is_tsv: false,
        delimiter: Some('\t'),
        ..*options
    };
    strict.read(text.as_bytes()).accepted().is_some()
}

/// The crate knows neither titles above a header nor a space after each delimiter.
fn starts_with_plain_header(text: &str, delimiters: &[char], options: &Options) -> bool {
    let line = text.lines().next().unwrap_or_default();
    let is_plain = |cell: &str| {
        let inside = cell.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        let name = inside.filter(|_| !options.no_quotes).unwrap_or(cell);
        !name.contains(['"', '\\']) && !name.starts_with(' ')
    };
    line.split(delimiters).all(is_plain)
}

/// None if the first row names no field.
fn by_the_crate(text: &str, delimiter: char, options: &Options) -> Option<Vec<Vec<Field>>> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter as u8)
        .quoting(!options.no_quotes)
        .escape(options.backslash_escapes.then_some(b'\\'))
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut rows, mut row, mut start) = (Vec::new(), csv::StringRecord::new(), 0);
    while reader.read_record(&mut row).unwrap() {
        let end = reader.position().byte() as usize;
        // A line of whitespace is blank to us.
        if !text[start..end].trim_ascii().is_empty() {
            rows.push(row.clone());
        } else if start == 0 && !options.no_header {
            return None;
        }
        start = end;
    }
    let columns = if options.no_header {
        let width = rows.first()?.len();
        [0, 1, 2].map(|column| (column < width).then_some(column))
    } else if rows.is_empty() || text.starts_with('\n') {
        return None;
    } else {
        let header = rows.remove(0);
        options.fields().map(|name| {
            let exact = header.iter().position(|cell| cell.trim() == name);
            exact.or(header.iter().position(|cell| is_recased(cell.trim(), name)))
        })
    };
    let record = |row: &csv::StringRecord| {
        let cells = columns.iter().map(|&column| row.get(column?));
        cells
            .map(|cell| cell.map_or(missing(), |it| field(Kind::Text, it)))
            .collect()
    };
    columns
        .iter()
        .any(Option::is_some)
        .then(|| rows.iter().map(record).collect())
}

/// What a writer of the dialect made of some rows is read as those rows, on their lines.
fn check_round_trip(choices: &mut Choices, options: &Options) {
    let width = 1 + choices.below(3);
    let is_guessed = options.delimiter.is_none() && !options.no_header && width > 1;
    let delimiter = match is_guessed {
        true => choices.pick(&GUESSED_DELIMITERS),
        false => options.usual_delimiter(),
    };
    let is_spaced = !options.no_header && width > 1 && choices.below(8) == 1;
    let between = format!("{delimiter}{}", if is_spaced { " " } else { "" });
    let line_end = choices.pick(&["\n", "\r\n", "\r"]);
    let (mut file, mut expected) = (String::new(), Vec::new());
    if !options.no_header {
        file += choices.pick(&["", "A title\n\n"]);
        file += &(["text", "B", "c"][..width].join(&between) + "\n");
    }
    for _ in 0..1 + choices.below(6) {
        let (mut cells, mut record) = (Vec::new(), vec![missing(); 3]);
        for slot in &mut record[..width] {
            let (spelled, meant) = written_cell(choices, delimiter, options);
            cells.push(spelled);
            *slot = meant;
        }
        let row = cells.join(&between);
        if !row.trim_ascii().is_empty() {
            expected.push((file.matches('\n').count() as u64, Some(record)));
        }
        file += &(row + "\n");
    }
    if choices.flag() {
        file.pop();
    }
    let outcome = options.read(file.replace('\n', line_end).as_bytes());
    let mut found = outcome.placed();
    // TSV is refused where the lines of a quoted cell could each be a row.
    for (index, (_, record)) in outcome.records.iter().enumerate() {
        if record
            .as_ref()
            .is_err_and(|it| it.cause.contains("or several rows"))
        {
            assert!(options.is_tsv && delimiter == '\t', "{options:?} {file:?}");
            found[index].1.clone_from(&expected[index].1);
        }
    }
    assert_eq!(
        (found, outcome.fault),
        (expected, None),
        "{options:?} {file:?}"
    );
}

/// A cell as it is spelt, and as it is meant.
fn written_cell(choices: &mut Choices, delimiter: char, options: &Options) -> (String, Field) {
    let mut text = choices.text(&PIECES, 7);
    let spelled = match (options.no_quotes, options.backslash_escapes) {
        (true, false) => {
            text = text.replace([delimiter, '\n'], "");
            text.clone()
        }
        // As PostgreSQL's COPY writes it.
        (true, true) if text == "N" => return (r"\N".into(), field(Kind::Null, "")),
        (true, true) => {
            let escaped = text
                .replace('\\', r"\\")
                .replace('\n', r"\n")
                .replace('\t', r"\t");
            escaped.replace(delimiter, &format!("\\{delimiter}"))
        }
        _ if !text.contains([delimiter, '\n']) && !text.starts_with('"') && choices.flag() => {
            text.clone()
        }
        // As Spark writes it.
        (false, true) => format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")),
        (false, false) => format!("\"{}\"", text.replace('"', "\"\"")),
    };
    (spelled, field(Kind::Text, text))
}

/// TSV from a writer that never quotes is refused or keeps every row, whatever quotes it holds.
fn check_unquoted_tsv(choices: &mut Choices, block_bytes: u64) {
    let options = Options {
        is_tsv: true,
        delimiter: None,
        no_quotes: false,
        backslash_escapes: false,
        no_header: false,
        block_bytes,
    };
    let width = 1 + choices.below(3);
    let mut file = options.fields()[..width].join("\t") + "\n";
    let mut rows: Vec<Vec<String>> = Vec::new();
    for _ in 0..1 + choices.below(6) {
        let row: Vec<_> = (0..width)
            .map(|_| choices.text(&["a", "\"", ","], 4))
            .collect();
        file += &(row.join("\t") + "\n");
        if row.iter().any(|cell| !cell.is_empty()) {
            rows.push(row);
        }
    }
    let Some(records) = options.read(file.as_bytes()).accepted() else {
        let may_wrap = |cell: &String| cell.ends_with('"');
        assert!(rows.iter().flatten().any(may_wrap), "refused: {file:?}");
        return;
    };
    assert_eq!(records.len(), rows.len(), "{file:?}");
    for (record, row) in records.iter().zip(&rows) {
        for (found, cell) in record.iter().zip(row) {
            let is_wrapped = cell.starts_with('"') && cell.ends_with('"');
            assert!(is_wrapped || *found == field(Kind::Text, cell), "{file:?}");
        }
    }
}
