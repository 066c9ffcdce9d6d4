//! One vectorised pass that says whether a row is sound, and a plain one that finds its fault.

use crate::base::cpu::{Isa, prefetch};
use crate::{Error, Result};

const LANES: usize = 32;
/// The processor's own fetching stops at each page's end.
const AHEAD_BYTES: usize = 2048;

pub struct RowRules {
    pub vocab_size: u64,
    pub bos: Option<u64>,
    pub pad: Option<u64>,
    /// Whether the ids are signed, and so negative where they read as huge.
    pub signed: bool,
}

pub trait Id: bytemuck::Pod + Ord + Into<u64> + TryFrom<u64> {}
impl<T: bytemuck::Pod + Ord + Into<u64> + TryFrom<u64>> Id for T {}

/// True only if every id is below `limit`, and no other id follows `pad`. Short padded rows are left
/// to the search. It has no early exit, so that it compiles to vector code.
#[inline(always)]
fn is_sound<T: Id>(ids: &[T], limit: u64, pad: Option<T>) -> bool {
    let last_start = ids.len().checked_sub(LANES + 1);
    let (Some(pad), Ok(one), Some(last_start)) = (pad, T::try_from(1), last_start) else {
        let largest = ids.iter().fold(T::zeroed(), |largest, &id| largest.max(id));
        return largest.into() < limit && pad.is_none();
    };
    let (mut largest, mut resumes) = ([ids[0]; LANES], [T::zeroed(); LANES]);
    for step in 0..last_start.div_ceil(LANES) + 1 {
        // The last window overlaps the others, in place of a loop over what is left.
        let window = &ids[last_start.min(step * LANES)..][..LANES + 1];
        prefetch(window.as_ptr().wrapping_byte_add(AHEAD_BYTES));
        for lane in 0..LANES {
            let (before, id) = (window[lane], window[lane + 1]);
            largest[lane] = largest[lane].max(id);
            resumes[lane] = resumes[lane].max(if (before == pad) & (id != pad) {
                one
            } else {
                T::zeroed()
            });
        }
    }
    let most = |lanes: [T; LANES]| lanes.into_iter().fold(T::zeroed(), T::max);
    most(largest).into() < limit && most(resumes) == T::zeroed()
}

/// The first id that is not below `limit` or follows padding.
pub(super) fn first_fault<T: Id>(isa: Isa, ids: &[T], limit: u64, pad: Option<T>) -> Option<usize> {
    let sound = isa.run(
        #[inline(always)]
        || is_sound(ids, limit, pad),
    );
    if sound { None } else { search(ids, limit, pad) }
}

fn search<T: Id>(ids: &[T], limit: u64, pad: Option<T>) -> Option<usize> {
    let is_pad = |at: usize| Some(ids[at]) == pad;
    (0..ids.len()).find(|&at| ids[at].into() >= limit || at > 0 && is_pad(at - 1) && !is_pad(at))
}

/// A map starts at a page, so items that are counted from its start are aligned.
pub(super) fn whole_items<T: bytemuck::Pod>(mapped: &[u8]) -> &[T] {
    bytemuck::cast_slice(&mapped[..mapped.len() - mapped.len() % size_of::<T>()])
}

/// Rows are `width` ids of `item` bytes each.
pub fn validate_rows(
    isa: Isa,
    bytes: &[u8],
    item: usize,
    width: usize,
    rules: &RowRules,
) -> Result<()> {
    match item {
        1 => validate::<u8>(isa, bytes, width, rules),
        2 => validate::<u16>(isa, bytes, width, rules),
        4 => validate::<u32>(isa, bytes, width, rules),
        _ => validate::<u64>(isa, bytes, width, rules),
    }
}

fn validate<T: Id>(isa: Isa, bytes: &[u8], width: usize, rules: &RowRules) -> Result<()> {
    let ids: &[T] = bytemuck::try_cast_slice(bytes)
        .map_err(|_| Error::Argument("the array is not aligned".into()))?;
    let unused_bits = 64 - 8 * size_of::<T>() as u32;
    let limit = rules.vocab_size.min(if rules.signed {
        1 << (63 - unused_bits)
    } else {
        u64::MAX
    });
    let pad = rules.pad.and_then(|pad| T::try_from(pad).ok());
    let shown = |id: T| match rules.signed {
        true => i128::from((id.into() << unused_bits) as i64 >> unused_bits),
        false => i128::from(id.into()),
    };
    for (row, ids) in ids.chunks_exact(width.max(1)).enumerate() {
        let (column, cause) = match (rules.bos, first_fault(isa, ids, limit, pad)) {
            (Some(bos), _) if ids[0].into() != bos => (
                0,
                format!("id {} where BOS ({bos}) should be", shown(ids[0])),
            ),
            (_, Some(at)) if ids[at].into() >= limit => (
                at,
                format!(
                    "id {} is outside a vocabulary of {}",
                    shown(ids[at]),
                    rules.vocab_size
                ),
            ),
            (_, Some(at)) => (at, format!("id {} follows padding", shown(ids[at]))),
            (_, None) => continue,
        };
        return Err(Error::Row { row, column, cause });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agrees<T: Id>() {
        let mut random = fastrand::Rng::with_seed(10);
        let id = |id: u64| T::try_from(id).ok().unwrap();
        for _ in 0..3000 {
            let mut ids: Vec<T> = (0..random.usize(..150))
                .map(|_| id(random.u64(1..100)))
                .collect();
            ids.resize(ids.len() + random.usize(1..150), id(0));
            let at = random.usize(..ids.len());
            ids[at] = id([0, 99, 100, 255][random.usize(..4)]);
            let pad = random.bool().then(|| id(0));
            for isa in [Isa::PORTABLE, Isa::best()] {
                assert_eq!(first_fault(isa, &ids, 100, pad), search(&ids, 100, pad));
            }
        }
    }

    #[test]
    fn each_instruction_set_agrees_with_the_plain_search() {
        agrees::<u8>();
        agrees::<u16>();
        agrees::<u32>();
        agrees::<u64>();
    }
}
