//! Writes a shard's columns. A column's type is known only at its end, so until then it is kept
//! in the form of each type that it may still get.

use std::path::Path;

use super::spill::{Spill, SpillLane};
use super::{ColumnType, KeptValue, ListedColumn, TypeSet};
use crate::Result;
use crate::base::control::Control;
use crate::base::memory;
use crate::store::HashedFile;

const WHOLE: TypeSet = TypeSet::NONE
    .with(ColumnType::Bool)
    .with(ColumnType::Int64)
    .with(ColumnType::Uint64);

struct OpenColumn {
    name: String,
    types: TypeSet,
    values: u64,
    wholes: SpillLane,
    floats: SpillLane,
    text_offsets: SpillLane,
    present: SpillLane,
    text: SpillLane,
    text_bytes: u64,
}

impl OpenColumn {
    fn new(name: &str) -> Self {
        let mut text_offsets = SpillLane::default();
        text_offsets.held.extend(0_u64.to_le_bytes());
        Self {
            name: name.into(),
            types: TypeSet::ANY,
            values: 0,
            wholes: SpillLane::default(),
            floats: SpillLane::default(),
            text_offsets,
            present: SpillLane::default(),
            text: SpillLane::default(),
            text_bytes: 0,
        }
    }

    #[inline]
    fn push(&mut self, value: &KeptValue, spellings: &[u8]) {
        self.types = self.types & value.types;
        self.values += u64::from(!value.is_gap());
        self.present.held.push(u8::from(!value.is_gap()));
        if self.types & WHOLE != TypeSet::NONE {
            self.wholes.held.extend(value.whole.to_le_bytes());
        }
        if self.types.has(ColumnType::Float64) {
            self.floats.held.extend(value.float.to_le_bytes());
        }
        if self.types.has(ColumnType::Text) {
            memory::reserve(&mut self.text.held, value.text.len());
            self.text.held.extend(&spellings[value.text.clone()]);
            self.text_bytes += value.text.len() as u64;
            self.text_offsets.held.extend(self.text_bytes.to_le_bytes());
        }
    }

    /// Those that make its section, in their order there.
    fn into_lanes(self) -> Vec<SpillLane> {
        let mut lanes = match self.types.preferred() {
            Some(ColumnType::Text) | None => vec![],
            Some(ColumnType::Float64) => vec![self.floats],
            Some(_) => vec![self.wholes],
        };
        if self.types.has(ColumnType::Text) {
            lanes.extend([self.text_offsets, self.present, self.text]);
        } else {
            lanes.push(self.present);
        }
        lanes
    }
}

pub struct ColumnWriter {
    columns: Vec<OpenColumn>,
    spill: Spill,
}

impl ColumnWriter {
    pub fn new(folder: &Path, names: &[String]) -> Self {
        Self {
            columns: names.iter().map(|name| OpenColumn::new(name)).collect(),
            spill: Spill::new(folder),
        }
    }

    /// Each document comes as a value for each column. The caller has seen that they do not clash.
    pub fn extend<'v>(
        &mut self,
        documents: impl Iterator<Item = &'v [KeptValue]>,
        spellings: &[u8],
    ) -> Result<()> {
        for values in documents {
            for (column, value) in self.columns.iter_mut().zip(values) {
                column.push(value, spellings);
            }
        }
        for column in &mut self.columns {
            for lane in [
                &mut column.wholes,
                &mut column.floats,
                &mut column.text_offsets,
                &mut column.present,
                &mut column.text,
            ] {
                self.spill.relieve(lane)?;
            }
        }
        Ok(())
    }

    pub(in crate::store) fn has_values(&self) -> bool {
        self.columns.iter().any(|column| column.values > 0)
    }

    /// A column without values gets no section.
    pub(in crate::store) fn write_to(
        mut self,
        file: &mut HashedFile,
        control: &Control,
    ) -> Result<Vec<ListedColumn>> {
        let mut listed = Vec::new();
        for column in self.columns.into_iter().filter(|it| it.values > 0) {
            let (name, types, values) = (column.name.clone(), column.types, column.values);
            let mut bytes = 0;
            for lane in column.into_lanes() {
                self.spill.drain(lane, |piece| {
                    bytes += piece.len() as u64;
                    file.append(piece, control)
                })?;
            }
            // The next section's numbers are to be aligned.
            let padding = bytes.next_multiple_of(8) - bytes;
            file.append(&[0; 8][..padding as usize], control)?;
            listed.push(ListedColumn {
                name,
                types,
                values,
                bytes: bytes + padding,
            });
        }
        Ok(listed)
    }
}
