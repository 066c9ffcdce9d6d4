//! Files of bare ids, read as one run of tokens.
//!
//! They are read and not mapped, so memory stays flat and a file that shrinks is only an error.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use serde::Deserialize;

use super::Target;
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::base::cpu::Isa;
use crate::{Error, Result};

/// As numpy names them. All are little-endian.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum IdType {
    Uint8,
    Int8,
    Uint16,
    Int16,
    Uint32,
    Int32,
    Uint64,
    Int64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenFile {
    /// For messages.
    name: String,
    header_bytes: u64,
    tokens: u64,
    dtype: IdType,
}

pub struct TokenFiles {
    /// Each with how many tokens come before it.
    files: Vec<(u64, PathBuf, TokenFile)>,
    pub(super) tokens: u64,
}

/// Room for ids as they lie in a file. It is made of words, so that any type is aligned.
#[derive(Default)]
pub(super) struct RawIds(Vec<u64>);

/// The place of an id that the vocabulary lacks, and that id.
pub(super) type Outside = (usize, i128);

impl TokenFiles {
    pub fn new(listed: Vec<(PathBuf, TokenFile)>) -> Self {
        let (mut files, mut tokens) = (Vec::new(), 0);
        for (path, file) in listed {
            let before = tokens;
            tokens += file.tokens;
            files.push((before, path, file));
        }
        Self { files, tokens }
    }

    fn file_at(&self, token: u64) -> &(u64, PathBuf, TokenFile) {
        &self.files[self.files.partition_point(|file| file.0 <= token) - 1]
    }

    /// Where a token is, for a message.
    pub(super) fn place_of(&self, token: u64) -> String {
        let (before, _, file) = self.file_at(token);
        format!("{}, token {}", file.name, token - before)
    }

    /// Appends those tokens to `out` in the bale's dtype, if the vocabulary has them all.
    pub(super) fn read(
        &self,
        mut tokens: Range<u64>,
        target: &Target,
        raw: &mut RawIds,
        out: &mut Buffer,
        control: &Control,
    ) -> Result<()> {
        while !tokens.is_empty() {
            control.check()?;
            let (before, path, file) = self.file_at(tokens.start);
            let count = tokens.end.min(before + file.tokens) - tokens.start;
            if count == 0 {
                return Err(Error::Argument("the tokens overrun their files".into()));
            }
            let length = count as usize * file.dtype.bytes();
            raw.0.resize(length.div_ceil(8), 0);
            let bytes = &mut bytemuck::cast_slice_mut(&mut raw.0)[..length];
            let start = file.header_bytes + (tokens.start - before) * file.dtype.bytes() as u64;
            read_at(path, start, bytes)?;
            file.dtype.store(bytes, target, out).map_err(|(at, id)| {
                let place = self.place_of(tokens.start + at as u64);
                Error::Source(format!("{place}: {}", outside(id, target)))
            })?;
            control.advance(length as u64, 0);
            tokens.start += count;
        }
        Ok(())
    }
}

pub(super) fn outside(id: i128, target: &Target) -> String {
    format!(
        "the id {id} is outside the tokenizer's vocabulary of {}. Give the tokenizer that made it",
        target.vocab_size
    )
}

pub(super) fn read_at(path: &Path, start: u64, into: &mut [u8]) -> Result<()> {
    let read = |mut file: File| {
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(into)
    };
    File::open(path).and_then(read).map_err(Error::io(path))
}

impl IdType {
    fn bytes(self) -> usize {
        match self {
            Self::Uint8 | Self::Int8 => 1,
            Self::Uint16 | Self::Int16 => 2,
            Self::Uint32 | Self::Int32 => 4,
            Self::Uint64 | Self::Int64 => 8,
        }
    }

    /// `bytes` are aligned for this type.
    pub(super) fn store(
        self,
        bytes: &[u8],
        target: &Target,
        out: &mut Buffer,
    ) -> Result<(), Outside> {
        use bytemuck::cast_slice;
        match self {
            Self::Uint8 => store_ids(bytes, target, out),
            Self::Int8 => store_ids::<i8>(cast_slice(bytes), target, out),
            Self::Uint16 => store_ids::<u16>(cast_slice(bytes), target, out),
            Self::Int16 => store_ids::<i16>(cast_slice(bytes), target, out),
            Self::Uint32 => store_ids::<u32>(cast_slice(bytes), target, out),
            Self::Int32 => store_ids::<i32>(cast_slice(bytes), target, out),
            Self::Uint64 => store_ids::<u64>(cast_slice(bytes), target, out),
            Self::Int64 => store_ids::<i64>(cast_slice(bytes), target, out),
        }
    }
}

/// Appends `ids` in the bale's dtype, unless one is outside its vocabulary.
pub(super) fn store_ids<T: Pod + Ord + Into<i128>>(
    ids: &[T],
    target: &Target,
    out: &mut Buffer,
) -> Result<(), Outside> {
    let is_outside = |id: T| !(0..i128::from(target.vocab_size)).contains(&id.into());
    let (least, most) = Isa::best().run(
        #[inline(always)]
        || {
            let widen = |(least, most): (T, T), &id: &T| (least.min(id), most.max(id));
            ids.iter().fold((T::zeroed(), T::zeroed()), widen)
        },
    );
    if is_outside(least) || is_outside(most) {
        let at = ids.iter().position(|&id| is_outside(id)).unwrap_or(0);
        return Err((at, ids[at].into()));
    }
    let width = target.ids.dtype.bytes();
    let room = &mut out.spare(ids.len() * width)[..ids.len() * width];
    match width {
        _ if width == size_of::<T>() => room.copy_from_slice(bytemuck::cast_slice(ids)),
        2 => convert(ids, room, |id| (id as u16).to_le_bytes()),
        _ => convert(ids, room, |id| (id as u32).to_le_bytes()),
    }
    out.len += ids.len() * width;
    Ok(())
}

#[inline]
fn convert<T: Copy + Into<i128>, const N: usize>(
    ids: &[T],
    out: &mut [u8],
    narrow: impl Fn(i128) -> [u8; N],
) {
    for (slot, &id) in out.as_chunks_mut().0.iter_mut().zip(ids) {
        *slot = narrow(id.into());
    }
}
