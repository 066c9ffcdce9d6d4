//! Best-fit decreasing (Ding et al., 2024) within each run of 2^20 documents.
//!
//! Ties are format. Pieces go longest first, equal ones in document order. Each joins the row with
//! the least room that holds it, and of equal rows the one that was added to last. Rows are
//! numbered as they are opened. The plan holds every row's pieces, then where each row's end.

use super::cutter::Cutter;
use super::plan::LayoutPlan;
use super::{LayoutStats, Piece, RowSettings};
use crate::store::{DocumentRef, Documents, TableWriter};
use crate::{Error, Result};

pub const BEST_FIT_RUN: u64 = 1 << 20;
/// A piece is its document's number above its own number within the document.
const NUMBER_BITS: u32 = 28;
const DOCUMENT_BITS: u32 = 64 - NUMBER_BITS;

/// The set of rooms that some row has: a bitset, with a bitset of its non-empty words above it,
/// and so on up.
struct Rooms(Vec<Vec<u64>>);

impl Rooms {
    fn new(width: usize) -> Self {
        let mut levels = vec![vec![0; width / 64 + 1]];
        while let words @ 2.. = levels[levels.len() - 1].len() {
            levels.push(vec![0; words.div_ceil(64)]);
        }
        Self(levels)
    }

    fn insert(&mut self, mut room: usize) {
        for level in &mut self.0 {
            level[room / 64] |= 1 << (room % 64);
            room /= 64;
        }
    }

    fn remove(&mut self, mut room: usize) {
        for level in &mut self.0 {
            level[room / 64] &= !(1 << (room % 64));
            room /= 64;
            if level[room] != 0 {
                break;
            }
        }
    }

    fn least_from(&self, mut room: usize) -> Option<usize> {
        for (height, level) in self.0.iter().enumerate() {
            let above = level.get(room / 64)? >> (room % 64);
            if above != 0 {
                let found = room + above.trailing_zeros() as usize;
                let below = self.0[..height].iter().rev();
                return Some(below.fold(found, |word, level| {
                    word * 64 + level[word].trailing_zeros() as usize
                }));
            }
            room = room / 64 + 1;
        }
        None
    }
}

/// Puts `items` into `out` by rising key, keeping the order of equal ones.
/// Returns where the items of each of the `keys` keys end.
fn counting_sort(
    items: impl Iterator<Item = (u32, u64)> + Clone,
    keys: usize,
    out: &mut Vec<u64>,
) -> Vec<u32> {
    let mut next = vec![0_u32; keys];
    items.clone().for_each(|(key, _)| next[key as usize] += 1);
    let total = next
        .iter_mut()
        .fold(0, |start, count| start + std::mem::replace(count, start));
    out.resize(total as usize, 0);
    for (key, item) in items {
        out[next[key as usize] as usize] = item;
        next[key as usize] += 1;
    }
    next
}

/// Gives each piece its row, and returns the number of rows. `ends` says where the pieces of
/// each length end, from the longest, which is `ends.len()`, down to 1.
fn place(ends: &[u32], width: usize, row_of: &mut Vec<u32>) -> usize {
    // Rows with equal room form a stack, linked through `under` by number plus one.
    let (mut rooms, mut top, mut under) =
        (Rooms::new(width), vec![0_u32; width], Vec::<u32>::new());
    row_of.clear();
    for (&end, length) in ends.iter().zip((1..=ends.len()).rev()) {
        while row_of.len() < end as usize {
            let (row, room) = match rooms.least_from(length) {
                Some(room) => {
                    let row = top[room] - 1;
                    top[room] = under[row as usize];
                    if top[room] == 0 {
                        rooms.remove(room);
                    }
                    (row, room - length)
                }
                None => {
                    under.push(0);
                    (under.len() as u32 - 1, width - length)
                }
            };
            under[row as usize] = std::mem::replace(&mut top[room], row + 1);
            rooms.insert(room);
            row_of.push(row);
        }
    }
    under.len()
}

/// Adds the pieces that are kept of `document` to those that fill a row, or with their lengths to
/// the `short` ones.
#[inline(never)]
fn cut(
    document: &DocumentRef,
    settings: &RowSettings,
    stats: &mut LayoutStats,
    short: &mut Vec<(u32, u64)>,
    full: &mut Vec<u64>,
) -> Result<()> {
    let width = settings.width();
    let cutter = Cutter::bare(width);
    let admitted = cutter.admit(stats, settings.overflow, document)?;
    if admitted.among_first >> NUMBER_BITS != 0 || document.index >> DOCUMENT_BITS != 0 {
        return Err(Error::Argument(
            "best-fit takes up to 2^36 documents of up to 2^28 rows each".into(),
        ));
    }
    for number in cutter.with_targets(admitted.among_first, document)? {
        let piece = document.index << NUMBER_BITS | number;
        match document.len - number * width {
            left if left < width => short.push((left as u32, piece)),
            _ => full.push(piece),
        }
    }
    Ok(())
}

pub fn plan(
    documents: &Documents,
    settings: &RowSettings,
    words: &mut TableWriter,
) -> Result<LayoutStats> {
    let width = settings.width();
    let (mut stats, mut row_ends) = (LayoutStats::default(), Vec::<u64>::new());
    let (mut short, mut sorted, mut placed, mut row_of) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for first in (0..documents.len).step_by(BEST_FIT_RUN as usize) {
        short.clear();
        placed.clear();
        documents.visit(first..documents.len.min(first + BEST_FIT_RUN), |document| {
            // Most documents are one short piece, which takes none of the work of cutting.
            if (1..width).contains(&document.len) && document.index >> DOCUMENT_BITS == 0 {
                stats.tokens += document.len;
                short.push((document.len as u32, document.index << NUMBER_BITS));
                return Ok(());
            }
            cut(&document, settings, &mut stats, &mut short, &mut placed)
        })?;
        // A piece that fills a row is the longest there is, and shares with none.
        let before = row_ends.last().copied().unwrap_or(0);
        row_ends.extend((1..=placed.len() as u64).map(|count| before + count));
        let before = before + placed.len() as u64;
        words.extend(&placed)?;

        let longest = short.iter().map(|piece| piece.0).max().unwrap_or(0);
        let by_length = short
            .iter()
            .map(|&(length, piece)| (longest - length, piece));
        let ends = counting_sort(by_length, longest as usize, &mut sorted);
        let rows = place(&ends, width as usize, &mut row_of);
        let ends = counting_sort(
            row_of.iter().copied().zip(sorted.iter().copied()),
            rows,
            &mut placed,
        );
        row_ends.extend(ends.iter().map(|&end| before + u64::from(end)));
        words.extend(&placed)?;
    }
    words.extend(&row_ends)?;
    stats.rows = row_ends.len() as u64;
    Ok(stats)
}

pub fn pieces(
    documents: &Documents,
    settings: &RowSettings,
    plan: &LayoutPlan,
    row: u64,
    visit: &mut dyn FnMut(Piece) -> Result<()>,
) -> Result<()> {
    let (pieces, ends) = plan
        .words()
        .split_at(plan.words().len() - plan.stats.rows as usize);
    let end_of = |row: u64| u64::from_le_bytes(ends[row as usize]) as usize;
    let mut room = settings.width();
    for &piece in &pieces[row.checked_sub(1).map_or(0, end_of)..end_of(row)] {
        let piece = u64::from_le_bytes(piece);
        let (document, number) = (piece >> NUMBER_BITS, piece & ((1 << NUMBER_BITS) - 1));
        documents.with_document(document, |document| {
            let start = number * settings.width();
            let end = document.len.min(start + settings.width());
            if !(start + 1..=start + room).contains(&end) {
                return Err(document.bad_offsets());
            }
            room -= end - start;
            visit(Piece::of(&document, start..end))
        })?;
    }
    Ok(())
}
