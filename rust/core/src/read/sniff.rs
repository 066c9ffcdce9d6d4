//! Every guess at how a source is read, in one function. Content wins over the name where it is
//! plain. What is not guessed here is left to an option.

use super::csv_header::{self, Header};
use super::json_problem::ENDS_EARLY;
use super::transcode::unix_lines;
use super::{Division, Format, Kind, Reading, Segment, json, json_wrapper, refusal, wet};

pub const HEAD_BYTES: usize = 1 << 16;

const COMPRESSIONS: [&str; 6] = ["gz", "gzip", "zst", "zstd", "xz", "bz2"];

#[derive(Debug, PartialEq)]
pub enum Guess {
    JsonLines,
    JsonList,
    /// Values that follow one another, and may span lines.
    JsonValues,
    /// One object, with the records in a list under a key.
    JsonWrapper,
    /// CSV or TSV.
    Delimited(Format, Header),
    Wet,
    Text,
    Refused(String),
    /// A longer head is needed.
    Undecided,
}

/// How to read `segment`, whose decoded text starts with `head`. `has_more` says whether a longer
/// head can be had.
pub fn guess(segment: &Segment, head: &[u8], has_more: bool, reading: &Reading) -> Guess {
    let (long_head, head) = (head, &head[..head.len().min(HEAD_BYTES)]);
    let extension = &*extension(&segment.name);
    // A cut falls between any two lines, so only the start of a file tells what it is.
    if let Some(cause) = refusal::in_any_format(head, extension).filter(|_| segment.start == 0) {
        return Guess::Refused(cause.into());
    }
    let named = match extension {
        "json" => Some(Format::Json),
        "jsonl" | "ndjson" | "jsonlines" | "jl" => Some(Format::Jsonl),
        "csv" => Some(Format::Csv),
        "tsv" | "tab" => Some(Format::Tsv),
        "wet" | "warc" => Some(Format::Wet),
        "parquet" | "arrow" | "feather" => Some(Format::Parquet),
        _ => None,
    };
    let (content, evidence) = json_format(head, reading);
    let field = &reading.fields[0];
    let may_wrap = match segment.format {
        Some(given) => given == Format::Json,
        // A list in the default field is as likely to be the sentences of one document.
        None => matches!(named, None | Some(Format::Json)) && field != "text",
    };
    if may_wrap && evidence.may_be_wrapper {
        match json_wrapper::find(long_head, field) {
            // A conversation's own list holds its messages, and not records.
            Ok(Some(list)) if reading.ingredients.is_some() && list.is_all_of(field) => {}
            Ok(Some(_)) => return Guess::JsonWrapper,
            Err(problem) if has_more && problem.cause == ENDS_EARLY => return Guess::Undecided,
            _ => {}
        }
    }
    let is_undivided = reading.division == Division::File;
    let format = match (segment.format, named, evidence.certainty) {
        (Some(given), ..) => given,
        _ if starts_as_warc(head) => Format::Wet,
        // Else one broken first line would take the whole file with it.
        (_, Some(Format::Jsonl), Certainty::Start) => Format::Jsonl,
        (_, Some(Format::Json | Format::Jsonl), _) | (_, _, Certainty::TextField) => content,
        (_, _, Certainty::Records) if is_undivided => content,
        (_, Some(named), _) => named,
        _ if is_undivided && extension.is_empty() && head.starts_with(b"{\"") => content,
        _ if is_undivided && reading.csv.delimiter.is_some() => Format::Csv,
        _ if is_undivided && csv_header::starts_with_header(head, reading) => Format::Csv,
        _ => match refusal::as_plain_text(head, extension) {
            Some(cause) => return Guess::Refused(cause.into()),
            None => Format::Text,
        },
    };
    match format {
        Format::Parquet | Format::Arrow => Guess::Refused(
            "the file does not start as Parquet or Arrow does. Fetch it again".into(),
        ),
        Format::Jsonl => Guess::JsonLines,
        Format::Json if head.trim_ascii_start().starts_with(b"[") => Guess::JsonList,
        Format::Json => Guess::JsonValues,
        Format::Wet => Guess::Wet,
        Format::Text => Guess::Text,
        // An empty file has no header, and no records either.
        Format::Csv | Format::Tsv if head.is_empty() => Guess::Text,
        Format::Csv | Format::Tsv => {
            match csv_header::find(&unix_lines(head), format == Format::Tsv, reading) {
                Ok(header) => Guess::Delimited(format, header),
                Err(cause) => Guess::Refused(cause),
            }
        }
    }
}

pub fn is_named_as_archive(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, last)| COMPRESSIONS.contains(&&*last.to_lowercase()))
}

/// The lower-case extension, under any that is a number or names a compression. It may be empty.
fn extension(path: &str) -> String {
    let name = path
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(path)
        .to_lowercase();
    let mut extensions = name.rsplit('.').take(name.matches('.').count());
    let is_number = |found: &str| found.bytes().all(|byte| byte.is_ascii_digit());
    let found = extensions.find(|found| !COMPRESSIONS.contains(found) && !is_number(found));
    found.unwrap_or_default().into()
}

/// Whether the first line is a WARC version, as `WARC/1.0` is.
pub fn starts_as_warc(head: &[u8]) -> bool {
    let Some(version) = head.strip_prefix(wet::VERSION_LINE_STARTS) else {
        return false;
    };
    let is_numeral = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    let length = version.iter().take_while(is_numeral).count();
    length > 0 && matches!(version[length..], [b'\r', b'\n', ..] | [b'\n', ..])
}

/// How sure it is that content is JSON.
#[derive(Clone, Copy, Default)]
enum Certainty {
    /// At most it starts like JSON.
    #[default]
    Start,
    /// Its first value is sound.
    Value,
    /// It is a list of records, or one object follows another.
    Records,
    /// Its first record has a text field.
    TextField,
}

#[derive(Default)]
struct Evidence {
    certainty: Certainty,
    /// It is an object with no text of its own, and nothing is seen to follow it.
    may_be_wrapper: bool,
}

/// The format if `head` is JSON.
fn json_format(head: &[u8], reading: &Reading) -> (Format, Evidence) {
    let cut_short = head.len() == HEAD_BYTES;
    let head = head.trim_ascii_start();
    let (value, rest) = match json::value_end(head, 0) {
        Ok(end) => (&head[..end], head[end..].trim_ascii_start()),
        Err(problem) if cut_short && problem.cause == ENDS_EARLY => (head, &[][..]),
        Err(_) => {
            let spans_lines = matches!(head, [b'[', ..] | [b'{', b'\n' | b'\r', ..]);
            // A list under a key may be sound up to a bad item.
            let evidence = Evidence {
                certainty: Certainty::Start,
                may_be_wrapper: head.starts_with(b"{"),
            };
            return (
                if spans_lines {
                    Format::Json
                } else {
                    Format::Jsonl
                },
                evidence,
            );
        }
    };
    let spans_lines = memchr::memchr2(b'\n', b'\r', value).is_some();
    let mut evidence = Evidence {
        certainty: Certainty::Value,
        may_be_wrapper: false,
    };
    let format = match head {
        [b'[', items @ ..] if rest.is_empty() || spans_lines => {
            if rest.is_empty() && matches!(items.trim_ascii_start(), [b'{' | b'"', ..]) {
                evidence.certainty = Certainty::Records;
            }
            Format::Json
        }
        [b'{', ..] => {
            let mut found = json::Found::default();
            let is_cut = json::parse(value, &reading.fields, &mut found).is_err();
            let cells = &found.cells[..reading.text_fields];
            let has_field = cells.iter().any(|cell| cell.kind != Kind::Missing);
            let has_text = cells[0].kind == Kind::Text;
            evidence.may_be_wrapper = rest.is_empty() && !has_text;
            match rest.first() {
                None | Some(b'{') if has_field || is_cut => {
                    evidence.certainty = Certainty::TextField;
                }
                Some(b'{') => evidence.certainty = Certainty::Records,
                _ => {}
            }
            if spans_lines {
                Format::Json
            } else {
                Format::Jsonl
            }
        }
        _ => Format::Jsonl,
    };
    (format, evidence)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::settings::PackSettings;

    /// The guess, as a word and for CSV its delimiter, with one of these options.
    fn guessed(name: &str, content: &[u8], option: &str) -> String {
        let settings = PackSettings {
            field: vec![option.strip_prefix("field=").unwrap_or("text").into()],
            lines: option == "lines",
            delimiter: option.strip_prefix("delimiter=").map(String::from),
            no_header: option == "no_header",
            ..PackSettings::default()
        };
        let segment = Segment {
            name: name.into(),
            format: match option {
                "format=text" => Some(Format::Text),
                "format=json" => Some(Format::Json),
                _ => None,
            },
            ..Segment::default()
        };
        let reading = Reading::new(&settings).unwrap();
        match guess(&segment, content, content.len() == HEAD_BYTES, &reading) {
            Guess::Delimited(format, header) => {
                format!("{format:?} {}", char::from(header.dialect.delimiter))
            }
            Guess::Refused(cause) => cause,
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn each_guess_is_in_this_table() {
        let record = b"{\"text\":\"a\"}\n";
        let wrapper = br#"{"n":1,"data":[{"text":"a"}]}"#;
        let warc = b"WARC/1.0\r\nWARC-Type: warcinfo\r\n";
        let long_record = format!("{{\"n\":\"{}", "x".repeat(HEAD_BYTES));
        let long_record = &long_record.as_bytes()[..HEAD_BYTES];
        let table: &[(&str, &[u8], &str, &str)] = &[
            // By name.
            ("a.jsonl", record, "", "JsonLines"),
            ("a.NDJSON.3.gz", b"broken\n", "", "JsonLines"),
            ("a.json", b"[1", "", "JsonList"),
            ("a.csv", b"text\na", "", "Csv ,"),
            ("a.tab", b"id\ttext\n", "", "Tsv \t"),
            ("a.parquet", b"<html>", "", "does not start as Parquet"),
            ("a.warc.wet.gz", b"WARC/1.0\rmangled", "", "Wet"),
            ("a.md", b"words", "", "Text"),
            ("a.jsonl/b", b"words", "", "Text"),
            // By content, where the name misleads or says nothing.
            ("a.json", record, "", "JsonLines"),
            ("a.json", b"{\n\"text\":\"a\"}", "", "JsonValues"),
            ("a.jsonl", b"[\n\"a\"]", "", "JsonList"),
            ("a.txt", record, "", "JsonLines"),
            ("a.txt", record, "lines", "JsonLines"),
            ("a.csv", record, "", "JsonLines"),
            ("a.txt", b"{\"a\":1}\n{\"a\":2}", "", "JsonLines"),
            ("a.txt", b"{\"a\":1}\n{\"a\":2}", "lines", "Text"),
            ("a.txt", b"[\"a\"]", "", "JsonList"),
            ("a.txt", b"[1] A footnote", "", "Text"),
            ("a.txt", b"{\"a\": 1} is an object", "", "Text"),
            ("a", b"{\"a\": 1} is an object", "", "JsonLines"),
            ("a", b"id;text\n1;a", "", "Csv ;"),
            ("a", b"id;text\n1;a", "lines", "Text"),
            ("a", b"text, and more text", "", "Text"),
            ("a.txt", warc, "lines", "Wet"),
            ("a.txt", b"WARC/1.0 is a format", "", "Text"),
            // The dialect of CSV.
            ("a.csv", b"A title\nid|text\n", "", "Csv |"),
            ("a.csv", b"id, text\n", "", "Csv ,"),
            ("a.tsv", b"id,text\n", "", "Tsv ,"),
            ("a.csv", b"id,type\n1,text\n", "", "no column is named"),
            ("a.csv", b"id;text\n", "delimiter=,", "no column is named"),
            ("a.dat", b"id:text\n", "delimiter=:", "Csv :"),
            ("a.csv", b"1;a\n", "no_header", "Csv ,"),
            // A list under a key, only where the field leads there.
            ("a.json", wrapper, "field=data.text", "JsonWrapper"),
            ("a.json", wrapper, "", "JsonLines"),
            ("a.jsonl", wrapper, "field=data.text", "JsonLines"),
            ("a.json", br#"{"a":["x"]}"#, "field=a", "JsonWrapper"),
            ("a.json", br#"{"text":["x"]}"#, "", "JsonLines"),
            ("a.json", br#"{"text":["x"]}"#, "format=json", "JsonWrapper"),
            ("a.json", b"{\"a\":[]}\n{\"a\":[]}", "field=a", "JsonLines"),
            ("a.json", br#"{"A":[],"a":"x"}"#, "field=a", "JsonLines"),
            ("a.json", long_record, "field=a", "Undecided"),
            ("a.jsonl", long_record, "field=a", "JsonLines"),
            // Refusals, and what an option overrides.
            ("a.txt", b"a\0b\0", "", "UTF-16 without"),
            ("a.bin", b"a\x01b\x02", "", "token ids"),
            ("a.dat", b"a\x01\xff\x02", "", "binary data"),
            ("a.dat", b"a\x01b\x01", "", "Text"),
            ("a.bin", b"a\x01b\x02", "format=text", "Text"),
            ("a.jsonl", record, "format=text", "Text"),
            ("a.wet", warc, "format=text", "Text"),
        ];
        for &(name, content, option, expected) in table {
            let found = guessed(name, content, option);
            let is_refusal = found.contains(". ") && found.contains(expected);
            let shown = content[..content.len().min(40)].escape_ascii();
            assert!(found == expected || is_refusal, "{name} {shown}: {found}");
        }
    }
}
