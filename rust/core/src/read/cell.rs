//! One field of one record, whatever the format.

use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Missing,
    Null,
    Text,
    Number,
    Bool,
    List,
    Object,
}

impl Kind {
    pub fn is_comparable(self) -> bool {
        matches!(self, Self::Text | Self::Number | Self::Bool)
    }
}

/// One field of a record. Numbers and booleans are held as their text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    pub kind: Kind,
    pub range: Range<usize>,
}
