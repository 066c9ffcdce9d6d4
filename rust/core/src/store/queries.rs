//! The lengths, ids, masks and hashes of many documents at once.

use std::collections::HashSet;

use twox_hash::XxHash3_128;

use super::{DocumentRef, Documents, DocumentsHash, StoredTokens};
use crate::Result;
use crate::base::control::Control;
use crate::base::error::check_index;

impl Documents {
    /// As `visit_reading`, for a caller's indices, which may be negative.
    fn visit_listed(
        &self,
        indices: &[i64],
        expect: Option<fn(&StoredTokens)>,
        visit: impl FnMut(DocumentRef) -> Result<()>,
    ) -> Result<()> {
        for &index in indices {
            check_index("document", index, self.len)?;
        }
        self.visit_reading(indices.iter().map(|&index| index as u64), expect, visit)
    }

    fn measure(
        &self,
        indices: &[i64],
        measure: impl Fn(DocumentRef) -> Result<u64>,
    ) -> Result<Vec<i64>> {
        let mut out = Vec::with_capacity(indices.len());
        self.visit_listed(indices, None, |document| {
            out.push(measure(document)? as i64);
            Ok(())
        })?;
        Ok(out)
    }

    /// The token count of each of the documents at `indices`.
    pub fn lengths(&self, indices: &[i64]) -> Result<Vec<i64>> {
        self.measure(indices, |document| Ok(document.len))
    }

    /// The token count of the chosen side of each of the pairs at `indices`.
    pub fn chosen_lengths(&self, indices: &[i64]) -> Result<Vec<i64>> {
        self.measure(indices, |document| Ok(document.sides()?[0].end))
    }

    /// The number that each of the documents at `indices` has in its whole split.
    pub fn numbers(&self, indices: &[i64]) -> Result<Vec<i64>> {
        self.measure(indices, |document| Ok(document.number))
    }

    /// The stored bytes of the documents at `indices`, end to end.
    pub fn gather(&self, indices: &[i64]) -> Result<Vec<u8>> {
        let mut tokens = Vec::new();
        self.visit_listed(indices, Some(|it| it.expect_ids()), |document| {
            tokens.extend_from_slice(&document.whole().ids()?);
            Ok(())
        })?;
        Ok(tokens)
    }

    /// A byte for each token of a document: 1 if it is supervised, else 0.
    pub fn mask(&self, index: u64) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        self.with_document(index, |document| {
            match document.whole().mask()? {
                Some(mask) => out.extend(mask.iter().map(|&byte| byte.min(1))),
                None => out.resize(document.len as usize, 1),
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// How many of all tokens are supervised.
    pub fn supervised(&self) -> Result<u64> {
        let mut total = 0;
        self.visit_reading(0..self.len, Some(|it| it.expect_mask()), |document| {
            let mask = document.whole().mask()?;
            total += mask.map_or(document.len, |it| Self::count_supervised(&it) as u64);
            Ok(())
        })?;
        Ok(total)
    }

    /// Sums that stay within a byte let a vector hold the most of them.
    #[inline(always)]
    pub fn count_supervised(mask: &[u8]) -> usize {
        let add = |sum: u8, byte: &u8| sum.wrapping_add(u8::from(*byte != 0));
        let count = |bytes: &[u8]| usize::from(bytes.iter().fold(0, add));
        let (steps, rest) = mask.as_chunks::<128>();
        let mut total = count(rest);
        for step in steps {
            total += count(step);
        }
        total
    }

    /// What the fingerprint would take from a split of these documents.
    pub fn documents_hash(&self) -> Result<DocumentsHash> {
        let mut hash = DocumentsHash::default();
        self.visit_reading(0..self.len, Some(|it| it.expect_both()), |document| {
            hash.push(document.hash()?);
            Ok(())
        })?;
        Ok(hash)
    }

    /// The documents whose ids between the markers are those of a document in one of `others`.
    pub fn shared_with(&self, others: &[&Self], control: &Control) -> Result<Vec<u64>> {
        let mut known = HashSet::new();
        for other in others {
            other.hash_texts(control, |_, hash| _ = known.insert(hash))?;
        }
        let mut shared = Vec::new();
        self.hash_texts(control, |index, hash| {
            shared.extend(known.contains(&hash).then_some(index))
        })?;
        Ok(shared)
    }

    fn hash_texts(&self, control: &Control, mut visit: impl FnMut(u64, u128)) -> Result<()> {
        self.visit_reading(0..self.len, Some(|it| it.expect_ids()), |document| {
            let body = document.part(self.markers.between(0..document.len));
            visit(document.index, XxHash3_128::oneshot(&body.ids()?));
            control.check()
        })
    }
}
