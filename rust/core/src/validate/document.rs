//! The rules for one document of a bale: its ids, its markers, its mask, and the sides of a pair.

use super::scan::{first_fault, whole_items};
use crate::base::cpu::Isa;
use crate::base::error::Damage;
use crate::base::token::{Dtype, IdFormat};
use crate::store::{DocumentsHash, kind};

/// A document's part of each file of its shard. It has at least one token.
pub struct StoredDocument<'a> {
    /// Within its split.
    pub number: u64,
    pub tokens: &'a [u8],
    pub mask: Option<&'a [u8]>,
    pub pair: Option<&'a [u8; 8]>,
}

/// What is wrong, and the kind of the file in which it shows.
pub type DocumentFault = (&'static str, Damage);

impl StoredDocument<'_> {
    pub fn hash(&self) -> DocumentsHash {
        DocumentsHash::of_entries(self.tokens, self.mask, self.pair)
    }

    pub fn check(&self, ids: IdFormat, vocab_size: u64) -> Result<(), DocumentFault> {
        self.check_ids(ids.dtype, vocab_size)?;
        self.check_markers(self.tokens, ids)?;
        let Some(mask) = self.mask else {
            return Ok(());
        };
        self.check_mask(mask)?;
        match self.pair {
            Some(&chosen) => self.check_sides(u64::from_le_bytes(chosen), mask, ids),
            None => Ok(()),
        }
    }

    fn check_ids(&self, dtype: Dtype, limit: u64) -> Result<(), DocumentFault> {
        let outside = match dtype {
            Dtype::Uint16 => first_fault::<u16>(Isa::best(), whole_items(self.tokens), limit, None),
            Dtype::Uint32 => first_fault::<u32>(Isa::best(), whole_items(self.tokens), limit, None),
        };
        let Some(position) = outside else {
            return Ok(());
        };
        let damage = Damage::Id {
            document: self.number,
            position: position as u64,
            id: dtype.get(self.tokens, position).unwrap_or_default().into(),
            limit,
        };
        Err((kind::TOKENS, damage))
    }

    fn check_markers(&self, tokens: &[u8], ids: IdFormat) -> Result<(), DocumentFault> {
        let (document, last) = (self.number, tokens.len() / ids.dtype.bytes() - 1);
        for (marker, id, at) in [("BOS", ids.bos, 0), ("EOS", ids.eos, last)] {
            if id.is_some() && ids.dtype.get(tokens, at) != id {
                return Err((kind::TOKENS, Damage::Marker { document, marker }));
            }
        }
        Ok(())
    }

    fn check_mask(&self, mask: &[u8]) -> Result<(), DocumentFault> {
        let document = self.number;
        if let Some(position) = first_fault(Isa::best(), mask, 2, None) {
            let damage = Damage::MaskByte {
                document,
                position: position as u64,
                byte: mask[position],
            };
            return Err((kind::MASK, damage));
        }
        if !mask[1..].contains(&1) {
            return Err((kind::MASK, Damage::NoTarget { document }));
        }
        Ok(())
    }

    fn check_sides(&self, chosen: u64, mask: &[u8], ids: IdFormat) -> Result<(), DocumentFault> {
        let (document, id_bytes) = (self.number, ids.dtype.bytes());
        if !(1..mask.len() as u64).contains(&chosen) {
            return Err((kind::PAIRS, Damage::Boundary { document }));
        }
        let prompt_of = |side: &'static str, start: usize, end: usize| {
            let tokens = &self.tokens[start * id_bytes..end * id_bytes];
            self.check_markers(tokens, ids)?;
            match mask[start..end].iter().position(|&byte| byte == 1) {
                Some(length) => Ok(&tokens[..length * id_bytes]),
                None => Err((kind::MASK, Damage::UnsupervisedSide { document, side })),
            }
        };
        let middle = chosen as usize;
        if prompt_of("chosen", 0, middle)? != prompt_of("rejected", middle, mask.len())? {
            return Err((kind::TOKENS, Damage::Prompts { document }));
        }
        Ok(())
    }
}
