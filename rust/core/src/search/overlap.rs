//! The passages of benchmarks that are sought, by the rule of `--decontaminate`.

use super::Sought;
use super::text::{first_found, mended};
use crate::Result;
use crate::encode::Spellings;
use crate::likeness::{Benchmarks, Hit, WordHashes};
use crate::store::{DocumentRef, Documents};

pub struct Overlap<'a> {
    pub benchmarks: &'a Benchmarks,
    pub spellings: &'a Spellings,
}

impl Sought for Overlap<'_> {
    type Scratch = (Vec<u8>, WordHashes);
    /// A hit for each benchmark that has one.
    type Finding = Vec<Hit>;

    fn finding(
        &self,
        documents: &Documents,
        document: &DocumentRef,
        (decoded, words): &mut Self::Scratch,
    ) -> Result<Option<Vec<Hit>>> {
        first_found(documents, document, self.spellings, |text| {
            text.decode(0..text.tokens(), decoded)?;
            words.clear();
            words.extend(&mended(decoded));
            let hits = self.benchmarks.find(words.hashes(), None);
            Ok((!hits.is_empty()).then_some(hits))
        })
    }
}
