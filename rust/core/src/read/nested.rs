//! A table's column of lists or structs, as JSON for each row. So a conversation is read in one
//! way, whatever format it came in.

use super::block::bad_offsets;
use super::{ArrowColumn, Kind};
use crate::Result;

pub enum Nested<'a> {
    /// Text, whole numbers or booleans.
    Plain(ArrowColumn<'a>),
    /// As text, where a whole one has no decimal point.
    Floats(ArrowColumn<'a>),
    /// Text that is JSON already.
    Json(ArrowColumn<'a>),
    /// The column has only the offsets of each row's items, and which rows are null.
    List(ArrowColumn<'a>, Box<Nested<'a>>),
    /// Likewise, with the keys and the values.
    Map(ArrowColumn<'a>, Box<[Nested<'a>; 2]>),
    Struct(ArrowColumn<'a>, Vec<(String, Nested<'a>)>),
}

impl Nested<'_> {
    /// The JSON of all `rows` end to end, and where each starts and the last ends.
    pub fn to_json(&self, rows: usize) -> Result<(Vec<u8>, Vec<i64>)> {
        let (mut json, mut offsets) = (Vec::new(), vec![0]);
        for row in 0..rows {
            self.write(row, &mut json).ok_or_else(bad_offsets)?;
            offsets.push(json.len() as i64);
        }
        Ok((json, offsets))
    }

    fn is_null(&self, row: usize) -> bool {
        let (Self::Plain(column)
        | Self::Floats(column)
        | Self::Json(column)
        | Self::List(column, _)
        | Self::Map(column, _)
        | Self::Struct(column, _)) = self;
        column.is_null(row)
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Option<()> {
        match self {
            _ if self.is_null(row) => out.extend(b"null"),
            Self::Plain(column) => match column.get(row)? {
                (Kind::Text, text) => write_string(text, out),
                (_, literal) => out.extend(literal),
            },
            Self::Floats(column) => write_float(column.get(row)?.1, out),
            Self::Json(column) => out.extend(column.get(row)?.1),
            Self::List(column, items) => {
                enclose(b"[]", column.bounds(row)?, out, |item, out| {
                    items.write(item, out)
                })?;
            }
            Self::Map(column, entries) => {
                enclose(b"{}", column.bounds(row)?, out, |entry, out| {
                    entries[0].write(entry, out)?;
                    out.push(b':');
                    entries[1].write(entry, out)
                })?;
            }
            Self::Struct(_, members) => {
                // A struct has the members of all rows, so a null one is one that this row lacked.
                let present = members.iter().filter(|(_, member)| !member.is_null(row));
                enclose(b"{}", present, out, |(name, member), out| {
                    write_string(name.as_bytes(), out);
                    out.push(b':');
                    member.write(row, out)
                })?;
            }
        }
        Some(())
    }
}

fn enclose<T>(
    brackets: &[u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Option<()>,
) -> Option<()> {
    out.push(brackets[0]);
    for (number, item) in items.enumerate() {
        if number > 0 {
            out.push(b',');
        }
        write(item, out)?;
    }
    out.push(brackets[1]);
    Some(())
}

/// Bytes that are no UTF-8 stay as they are, and make their record a bad one.
fn write_string(text: &[u8], out: &mut Vec<u8>) {
    match simdutf8::basic::from_utf8(text) {
        Ok(text) => drop(serde_json::to_writer(out, text)),
        Err(_) => out.extend(b"\"\xff\""),
    }
}

fn write_float(text: &[u8], out: &mut Vec<u8>) {
    match text {
        b"nan" | b"-nan" => out.extend(b"NaN"),
        b"inf" => out.extend(b"Infinity"),
        b"-inf" => out.extend(b"-Infinity"),
        _ if text.contains(&b'.') || text.contains(&b'e') => out.extend(text),
        _ => out.extend([text, b".0"].concat()),
    }
}
