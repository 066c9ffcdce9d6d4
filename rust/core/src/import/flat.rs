//! Files in which only markers tell the documents apart.
//!
//! A document is what lies between two markers, and belongs to the piece in which it starts. So
//! pieces can be cut anywhere, and each reads on past its end until its last document closes.

use std::ops::Range;

use super::builder::{STEP_BYTES, ShardBuilder};
use super::token_files::RawIds;
use super::{Import, Imported, TokenFiles};
use crate::base::buffer::Buffer;
use crate::base::cpu::Isa;
use crate::base::token::{Dtype, IdFormat};
use crate::read::MAX_RECORD_BYTES;
use crate::{Error, Result};

impl Import<'_> {
    /// The documents that start in `piece`. With `row_tokens`, none goes on past the end of a row,
    /// and the piece is whole rows. With `is_padded`, pad ids between documents are no text.
    pub fn flat(
        self,
        files: &TokenFiles,
        piece: Range<u64>,
        row_tokens: Option<u64>,
        is_padded: bool,
    ) -> Result<Imported> {
        let (ids, id_bytes) = (self.target.ids, self.target.ids.dtype.bytes());
        let step = row_tokens.unwrap_or((STEP_BYTES / id_bytes) as u64);
        // The token before the piece tells whether a document starts with it.
        let mut read_to = piece.start.saturating_sub(row_tokens.is_none().into());
        // `held` has the tokens from `start` on, and no marker among them.
        let (mut start, mut held) = (read_to, Buffer::default());
        let (mut raw, mut cuts) = (RawIds::default(), Vec::new());
        self.build(|builder| {
            while start < piece.end.min(files.tokens) {
                let (scanned, step_end) = (held.len, files.tokens.min(read_to + step));
                files.read(
                    read_to..step_end,
                    self.target,
                    &mut raw,
                    &mut held,
                    self.control,
                )?;
                read_to = step_end;
                cuts.clear();
                find_markers(&held.filled()[scanned..], ids, &mut cuts);
                builder.account.markers += cuts.len() as u64;

                let mut taken = 0;
                let mut close = |end: usize, builder: &mut ShardBuilder| {
                    let (mut body, after) = held.filled()[taken..].split_at(end - taken);
                    let first = start + (taken / id_bytes) as u64;
                    taken = held.len.min(end + id_bytes);
                    if !piece.contains(&first) {
                        return Ok(false);
                    }
                    if is_padded {
                        body = unpadded(body, after, ids);
                    }
                    builder.account.starts_open |= first == 0 && !body.is_empty();
                    push(builder, body)
                };
                for &cut in &cuts {
                    close(scanned + cut * id_bytes, builder)?;
                }
                if row_tokens.is_some() || read_to == files.tokens {
                    let is_open = close(held.len, builder)?;
                    builder.account.ends_open |= is_open && row_tokens.is_none();
                }
                start += (taken / id_bytes) as u64;
                held.remove_start(taken);
                if held.len > MAX_RECORD_BYTES {
                    return Err(Error::Source(format!(
                        "{}: no marker follows within 256 MB. Name the one that divides its \
                         documents with --bos or --eos",
                        files.place_of(start)
                    )));
                }
            }
            Ok(())
        })
    }
}

/// Whether there was a document. Nothing lies between one's EOS and the next one's BOS.
fn push(builder: &mut ShardBuilder, body: &[u8]) -> Result<bool> {
    if !body.is_empty() {
        builder.account.lines += 1;
        builder.push_body(body, None, builder.account.lines)?;
    }
    Ok(!body.is_empty())
}

/// What precedes an EOS is text, even if it is the pad id.
fn unpadded<'a>(mut body: &'a [u8], after: &[u8], ids: IdFormat) -> &'a [u8] {
    let pad = &ids.pad.to_le_bytes()[..ids.dtype.bytes()];
    while let Some(rest) = body.strip_prefix(pad) {
        body = rest;
    }
    let is_closed = ids.eos.is_some() && ids.dtype.get(after, 0) == ids.eos;
    while !is_closed && let Some(rest) = body.strip_suffix(pad) {
        body = rest;
    }
    body
}

/// Appends the place, in tokens, of each BOS and EOS.
fn find_markers(stored: &[u8], ids: IdFormat, found: &mut Vec<usize>) {
    let Some(one) = ids.bos.or(ids.eos) else {
        return;
    };
    let markers = [one, ids.eos.unwrap_or(one)];
    Isa::best().run(
        #[inline(always)]
        || match ids.dtype {
            Dtype::Uint16 => find(
                stored,
                markers.map(|id| id as u16),
                u16::from_le_bytes,
                found,
            ),
            Dtype::Uint32 => find(stored, markers, u32::from_le_bytes, found),
        },
    );
}

#[inline(always)]
fn find<T: Copy + PartialEq, const N: usize>(
    stored: &[u8],
    markers: [T; 2],
    id_of: impl Fn([u8; N]) -> T,
    found: &mut Vec<usize>,
) {
    const GROUP: usize = 32;
    let is_marker = |&bytes: &[u8; N]| (id_of(bytes) == markers[0]) | (id_of(bytes) == markers[1]);
    let (groups, rest) = stored.as_chunks().0.as_chunks::<GROUP>();
    let mut search = |first: usize, ids: &[[u8; N]]| {
        found.extend(
            (first..)
                .zip(ids)
                .filter(|it| is_marker(it.1))
                .map(|it| it.0),
        );
    };
    for (number, group) in groups.iter().enumerate() {
        // Most groups have none, and this test takes a vector at a time.
        if group.iter().fold(false, |any, id| any | is_marker(id)) {
            search(number * GROUP, group);
        }
    }
    search(groups.len() * GROUP, rest);
}
