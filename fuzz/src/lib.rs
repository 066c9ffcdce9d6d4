//! What the fuzz targets share: reading a file that is in memory, and taking options from an input.

use std::collections::BTreeSet;
use std::io::{Cursor, Read};
use std::ops::ControlFlow;

use tokbale_core::base::control::Control;
use tokbale_core::base::settings::PackSettings;
use tokbale_core::pack::Recipe;
use tokbale_core::read::{
    Block, Fault, Format, Kind, Opener, ParseScratch, Reader, Record, Segment, Shape, Sign,
    TableReader,
};
use tokbale_core::{Error, Result};

/// A field of a record. The bytes are escaped, so that a failure can be read.
pub type Field = (Kind, String);

pub fn field(kind: Kind, bytes: impl AsRef<[u8]>) -> Field {
    (kind, bytes.as_ref().escape_ascii().to_string())
}

pub fn missing() -> Field {
    field(Kind::Missing, "")
}

/// All that reading a file gives.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// None if the file is refused.
    pub format: Option<Format>,
    pub shape: Shape,
    /// Each with its line or item, counted from 0.
    pub records: Vec<(u64, Result<Vec<Field>, Fault>)>,
    /// For each sound record, whether it meets the conditions.
    pub admitted: Vec<bool>,
    /// Why the file ends early.
    pub fault: Option<Fault>,
    pub places: u64,
    pub signs: BTreeSet<Sign>,
}

impl Outcome {
    /// The records, unless a pack would stop at something.
    pub fn accepted(&self) -> Option<Vec<Vec<Field>>> {
        let records = self.records.iter().map(|(_, record)| record.clone().ok());
        records
            .collect::<Option<_>>()
            .filter(|_| self.fault.is_none())
    }

    /// Each record with its place, and None for one that is refused.
    pub fn placed(&self) -> Vec<(u64, Option<Vec<Field>>)> {
        let records = self.records.iter();
        records
            .map(|(place, record)| (*place, record.clone().ok()))
            .collect()
    }
}

struct InMemory<'a>(&'a [u8]);

impl Opener for InMemory<'_> {
    fn open_stream(&self, _: u64) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(Cursor::new(self.0.to_vec())))
    }

    fn open_table(&self, _: &Segment) -> Result<Box<dyn TableReader>> {
        Err(Error::Source("tables are pyarrow's to read".into()))
    }
}

pub fn settings(fields: &[&str], format: Option<Format>) -> PackSettings {
    PackSettings {
        field: fields.iter().map(|&name| name.into()).collect(),
        format,
        ..PackSettings::default()
    }
}

/// Reads `content` as a pack would read a file called `name`.
pub fn read(name: &str, content: &[u8], recipe: &Recipe) -> Outcome {
    let segment = Segment {
        name: name.into(),
        format: recipe.settings().format,
        ..Segment::default()
    };
    let (reading, control) = (&recipe.reading, Control::default());
    let mut reader = Reader::open(&segment, reading, &InMemory(content), &control).unwrap();
    let (mut block, mut scratch) = (Block::default(), ParseScratch::default());
    let mut outcome = Outcome::default();
    while !block.extent.complete {
        reader.next(&mut block).unwrap();
        let places = block.for_each(reading, &mut scratch, &mut |place, record| {
            if let Ok(record) = &record {
                outcome.admitted.push(recipe.selection.admits(record));
            }
            let fields = record.map(|record| fields_of(&record, &reading.fields));
            outcome.records.push((outcome.places + place, fields));
            ControlFlow::Continue(())
        });
        outcome.places += places;
        outcome.signs.extend(block.signs());
    }
    (outcome.format, outcome.shape, outcome.fault) = (block.format, block.shape, block.fault);
    outcome
}

fn fields_of(record: &Record, names: &[String]) -> Vec<Field> {
    // A message about a missing text reads the record again, with other code.
    if record.field(0).0 != Kind::Text {
        record.field_names(8);
        record.advice_on(&names[0]);
    }
    let found = (0..names.len()).map(|index| record.field(index));
    found
        .map(|(kind, bytes)| match kind {
            // These have no text, whatever bytes their cell points at.
            Kind::List | Kind::Object => field(kind, ""),
            _ => field(kind, bytes),
        })
        .collect()
}

/// Reads `content` in one block and in small ones, which must make no difference.
pub fn read_twice(
    name: &str,
    content: &[u8],
    settings: &PackSettings,
    block_bytes: u64,
) -> Outcome {
    let in_blocks_of = |bytes| {
        let settings = PackSettings {
            unit_bytes: Some(bytes),
            ..settings.clone()
        };
        read(name, content, &Recipe::try_from(settings).unwrap())
    };
    let whole = in_blocks_of(content.len() as u64 + 1);
    let in_parts = in_blocks_of(block_bytes);
    assert_eq!(
        whole,
        in_parts,
        "in blocks of {block_bytes}: {}",
        shown(content)
    );
    whole
}

pub fn shown(content: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(content))
}

/// Whether it starts as an archive or a table does. Other people's code reads those.
pub fn is_container(content: &[u8]) -> bool {
    let starts: [&[u8]; 7] = [
        b"\x1f\x8b",
        b"\x28\xb5",
        b"\xfd7z",
        b"BZh",
        b"PAR1",
        b"ARROW1",
        b"\xff\xff",
    ];
    let is_skippable_zstd = content.get(1..4) == Some(b"\x2a\x4d\x18");
    is_skippable_zstd || starts.iter().any(|start| content.starts_with(start))
}

/// The text of a UTF-8 file, with no byte order mark and with LF line ends.
pub fn decoded(content: &[u8]) -> Option<String> {
    let text = str::from_utf8(content).ok()?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Whether two names are the same but for letter case.
pub fn is_recased(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// The fuzzer's bytes as a run of choices, a byte for each. The digit `0` takes the first
/// alternative, `1` the second and so on, so that a seed can be written as text.
pub struct Choices<'a>(pub &'a [u8]);

impl<'a> Choices<'a> {
    /// It is 0 once the bytes have run out.
    pub fn below(&mut self, count: usize) -> usize {
        let byte = self.0.split_off_first().unwrap_or(&b'0');
        usize::from(byte.wrapping_sub(b'0')) % count
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn pick<T: Copy>(&mut self, alternatives: &[T]) -> T {
        alternatives[self.below(alternatives.len())]
    }

    pub fn block_bytes(&mut self) -> u64 {
        1 + self.below(256) as u64
    }

    /// Up to `most` of `pieces`, joined.
    pub fn text(&mut self, pieces: &[&str], most: usize) -> String {
        (0..self.below(most + 1))
            .map(|_| self.pick(pieces))
            .collect()
    }

    pub fn rest(self) -> &'a [u8] {
        self.0
    }
}
