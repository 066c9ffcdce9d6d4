//! WET files, against a naive reader, and against records that were written here and then cut.
//!
//! An input is two choices, and then a file or the choices of a writer.

#![no_main]

use tokbale_core::read::{Format, Kind};
use tokbale_fuzz::{
    Choices, Field, Outcome, field, is_container, is_recased, missing, read_twice, settings, shown,
};

const FIELDS: [&str; 3] = ["text", "url", "warc-date"];
/// What a page could hold to pass for the end of its record.
const PIECES: [&str; 9] = [
    "a",
    "é",
    "\n",
    "\r\n",
    "\r",
    "\r\n\r\n",
    "WARC/1.0\r\n",
    "Content-Length: 1\r\n",
    " ",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut choices = Choices(input);
    let (is_written, block_bytes) = (choices.flag(), choices.block_bytes());
    if is_written {
        check_round_trip(&mut choices, block_bytes);
    } else {
        check_file(choices.rest(), block_bytes);
    }
});

fn read(content: &[u8], format: Option<Format>, block_bytes: u64) -> Outcome {
    read_twice("a", content, &settings(&FIELDS, format), block_bytes)
}

/// We give the records that the naive reader gives, and then a fault if it stops short.
fn check_file(content: &[u8], block_bytes: u64) {
    if is_container(content) {
        return;
    }
    let outcome = read(content, Some(Format::Wet), block_bytes);
    // A byte order mark has the file decoded first, and a record may have 1,000 lines of headers.
    let is_marked = matches!(content, [0xef | 0xfe | 0xff, ..]);
    if outcome.format.is_none() || is_marked || lines_in(content) >= 1000 {
        return;
    }
    let (mut rest, mut expected) = (content, Vec::new());
    loop {
        while let [b'\r' | b'\n', after @ ..] = rest {
            rest = after;
        }
        let line = lines_in(&content[..content.len() - rest.len()]);
        let Some((record, after)) = NaiveRecord::parse(rest) else {
            break;
        };
        match record.header("WARC-Type") {
            Some(b"warcinfo") => {}
            Some(b"conversion") => expected.push((line, Some(record.fields()))),
            _ => expected.push((line, None)),
        }
        rest = after;
    }
    if outcome.fault.is_none() && !rest.is_empty() {
        expected.push((lines_in(&content[..content.len() - rest.len()]), None));
    }
    assert_eq!(outcome.placed(), expected, "{}", shown(content));
    assert!(
        outcome.fault.is_none() || !rest.is_empty(),
        "{}",
        shown(content)
    );
}

fn lines_in(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
}

struct NaiveRecord<'a> {
    headers: Vec<(&'a str, &'a [u8])>,
    content: &'a [u8],
}

impl<'a> NaiveRecord<'a> {
    /// The record that `rest` starts with, and what follows its content.
    fn parse(mut rest: &'a [u8]) -> Option<(Self, &'a [u8])> {
        rest.strip_prefix(b"WARC/")?;
        let mut record = Self {
            headers: Vec::new(),
            content: b"",
        };
        loop {
            let line;
            (line, rest) = split_once(rest, b'\n')?;
            if matches!(line, b"" | b"\r") {
                break;
            }
            if let Some((name, value)) = split_once(line, b':')
                && let Ok(name) = str::from_utf8(name)
            {
                record.headers.push((name, value.trim_ascii()));
            }
        }
        let length = str::from_utf8(record.header("Content-Length")?).ok()?;
        (record.content, rest) = rest.split_at_checked(length.parse().ok()?)?;
        // The last record's line ends may be cut off.
        let closes = |end: &[u8]| rest.starts_with(end) || end.starts_with(rest);
        (closes(b"\r\n\r\n") || closes(b"\n\n")).then_some((record, rest))
    }

    fn header(&self, wanted: &str) -> Option<&'a [u8]> {
        let exact = self.headers.iter().find(|(name, _)| *name == wanted);
        let recased = self
            .headers
            .iter()
            .find(|(name, _)| is_recased(name, wanted));
        exact.or(recased).map(|&(_, value)| value)
    }

    fn fields(&self) -> Vec<Field> {
        let values = [
            Some(self.content),
            self.header("WARC-Target-URI"),
            self.header("warc-date"),
        ];
        values
            .map(|value| value.map_or(missing(), |it| field(Kind::Text, it)))
            .into()
    }
}

fn split_once(bytes: &[u8], mark: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|&byte| byte == mark)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

/// A written file is known as WET and read back. Cut, it gives the whole records before the cut,
/// and a fault unless the cut is between two.
fn check_round_trip(choices: &mut Choices, block_bytes: u64) {
    let line_end = choices.pick(&["\r\n", "\n"]);
    let (mut file, mut records) = (String::new(), Vec::new());
    for number in 0..1 + choices.below(5) {
        let (content, url) = (
            choices.text(&PIECES, 12),
            format!("http://example.com:80/{number}"),
        );
        let kind = choices.pick(&["conversion", "conversion", "warcinfo"]);
        let mut headers = [
            format!("WARC-Type: {kind}"),
            format!("WARC-Target-URI: {url}"),
            format!(
                "{}{}",
                choices.pick(&["Content-Length: ", "content-length:"]),
                content.len()
            ),
        ];
        headers.rotate_left(choices.below(3));
        let start = file.len();
        file += &["WARC/1.0", &headers.join(line_end), "", &content].join(line_end);
        let fields = vec![
            field(Kind::Text, content),
            field(Kind::Text, url),
            missing(),
        ];
        records.push((start..file.len(), (kind == "conversion").then_some(fields)));
        file += &line_end.repeat(2);
    }
    let whole_before = |cut: usize| -> Vec<Vec<Field>> {
        let whole = records.iter().filter(|(range, _)| range.end <= cut);
        whole.filter_map(|(_, fields)| fields.clone()).collect()
    };
    let outcome = read(file.as_bytes(), None, block_bytes);
    assert_eq!(
        outcome.accepted(),
        Some(whole_before(file.len())),
        "{file:?}"
    );

    let cut = (choices.below(256) * 256 + choices.below(256)) % file.len();
    let outcome = read(&file.as_bytes()[..cut], Some(Format::Wet), block_bytes);
    let sound: Vec<_> = outcome.placed().into_iter().filter_map(|it| it.1).collect();
    assert_eq!(sound, whole_before(cut), "cut at {cut}: {file:?}");
    let is_within = records
        .iter()
        .any(|(range, _)| range.start < cut && cut < range.end);
    assert_eq!(
        outcome.accepted().is_none(),
        is_within,
        "cut at {cut}: {file:?}"
    );
}
