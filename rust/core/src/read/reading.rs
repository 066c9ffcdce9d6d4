//! How the sources of one pack are read.

use encoding_rs::{Encoding, UTF_8};

use super::example_fields::{Ingredient, fields_of_examples};
use crate::base::settings::PackSettings;
use crate::{Error, Result};

/// The most bytes one record may take.
pub const MAX_RECORD_BYTES: usize = 256 << 20;

const READ_BLOCK_BYTES: usize = 512 << 10;

/// How plain text divides into documents.
#[derive(Clone, Debug, PartialEq)]
pub enum Division {
    File,
    Lines,
    Separator(String),
    ChunkBytes(usize),
}

/// What the user has said of CSV and TSV.
#[derive(Clone, Copy, Debug)]
pub struct CsvOptions {
    pub delimiter: Option<u8>,
    pub no_quotes: bool,
    pub backslash_escapes: bool,
    pub no_header: bool,
}

#[derive(Clone, Debug)]
pub struct Reading {
    /// The fields to take from each record: first those that may hold its text, then any others.
    pub fields: Vec<String>,
    pub text_fields: usize,
    /// What each of the text fields is, where records are examples. Lists and objects are then
    /// taken too, as their JSON.
    pub ingredients: Option<Vec<Ingredient>>,
    /// The fields, by their indices, that become columns. They too take lists and objects.
    pub kept: Vec<usize>,
    /// Every text of a record is wanted, in whatever field, through `Record::for_each_text`.
    pub takes_all_texts: bool,
    /// None for UTF-8. A byte order mark overrides it.
    pub encoding: Option<&'static Encoding>,
    pub csv: CsvOptions,
    pub division: Division,
    pub block_bytes: usize,
}

impl Reading {
    /// It takes the text fields and the kept ones. `also_take` adds others.
    pub fn new(settings: &PackSettings) -> Result<Self> {
        let division = if let Some(separator) = &settings.separator {
            // The text that is searched has LF line ends by then.
            Division::Separator(separator.replace("\r\n", "\n").replace('\r', "\n"))
        } else if let Some(most) = settings.chunk_bytes {
            Division::ChunkBytes(most)
        } else if settings.lines {
            Division::Lines
        } else {
            Division::File
        };
        let unit_bytes = settings.unit_bytes.unwrap_or(u64::MAX);
        let encoding = settings.encoding.as_deref().map(encoding_named);
        let (fields, ingredients) = match fields_of_examples(settings)? {
            Some(fields) => (
                fields.iter().map(|field| field.0.into()).collect(),
                Some(fields.iter().map(|field| field.1).collect()),
            ),
            None => (settings.field.clone(), None),
        };
        let mut reading = Self {
            text_fields: fields.len(),
            fields,
            ingredients,
            kept: Vec::new(),
            takes_all_texts: false,
            encoding: encoding.transpose()?.filter(|&encoding| encoding != UTF_8),
            csv: CsvOptions {
                delimiter: settings.delimiter.as_ref().and_then(|it| it.bytes().next()),
                no_quotes: settings.no_quotes,
                backslash_escapes: settings.backslash_escapes,
                no_header: settings.no_header,
            },
            division,
            block_bytes: unit_bytes.clamp(1, READ_BLOCK_BYTES as u64) as usize,
        };
        for name in &settings.keep {
            let field = reading.also_take(name);
            reading.kept.push(field);
        }
        Ok(reading)
    }

    /// For a benchmark, to which no option applies.
    pub fn of_all_texts() -> Result<Self> {
        let settings = PackSettings {
            field: vec!["text".into()],
            ..PackSettings::default()
        };
        Ok(Self {
            takes_all_texts: true,
            ..Self::new(&settings)?
        })
    }

    /// Whether a list or an object in that field is wanted, as its JSON.
    pub fn takes_nested(&self, field: usize) -> bool {
        self.kept.contains(&field) || self.ingredients.is_some() && field < self.text_fields
    }

    pub fn text_fields(&self) -> &[String] {
        &self.fields[..self.text_fields]
    }

    /// The error of bytes that are no text, at `place`.
    pub fn undecodable(&self, place: &str) -> String {
        let name = self.encoding.unwrap_or(UTF_8).name();
        format!("invalid {name} {place}. If the file has another encoding, name it with --encoding")
    }

    /// Has `field` taken from each record too, and returns its index among the fields.
    pub fn also_take(&mut self, field: &str) -> usize {
        if let Some(index) = self.fields.iter().position(|known| known == field) {
            return index;
        }
        self.fields.push(field.into());
        self.fields.len() - 1
    }
}

/// By its label in the WHATWG Encoding Standard, or as Python spells that.
fn encoding_named(name: &str) -> Result<&'static Encoding> {
    let hyphened = name.replace('_', "-").to_ascii_lowercase();
    let name_in_browsers = match &*hyphened {
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "utf-8-sig" => "utf-8",
        _ => name,
    };
    // Python says latin-1 and utf-16-le for latin1 and utf-16le.
    let (start, end) = hyphened.rsplit_once('-').unwrap_or_default();
    let spellings = [name_in_browsers, &hyphened, &format!("{start}{end}")];
    let mut found = spellings.iter();
    found
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            Error::Argument(format!(
                "--encoding takes a name that browsers know, such as latin1, windows-1251, \
                 shift_jis, gbk or utf-16le, not {name:?}"
            ))
        })
}
