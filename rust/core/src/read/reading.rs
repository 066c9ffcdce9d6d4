//! How the sources of one pack are read.

use crate::base::settings::PackSettings;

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

#[derive(Clone, Debug)]
pub struct Reading {
    /// The fields to take from each record: first those that may hold its text, then any others.
    pub fields: Vec<String>,
    pub text_fields: usize,
    pub division: Division,
    pub block_bytes: usize,
}

impl Reading {
    /// It takes the text fields. `also_take` adds others.
    pub fn new(settings: &PackSettings) -> Self {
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
        Self {
            fields: settings.field.clone(),
            text_fields: settings.field.len(),
            division,
            block_bytes: unit_bytes.clamp(1, READ_BLOCK_BYTES as u64) as usize,
        }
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
