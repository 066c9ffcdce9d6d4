//! Goes through all documents, in shares that any number of threads take in turn.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::base::control::Control;
use crate::base::locking::lock;
use crate::store::{DocumentRef, Documents};

/// The blocks of a remote share are fetched together, so it is worth a few requests.
const SHARE_TOKENS: u64 = 1 << 21;

/// What a search looks for.
pub trait Sought {
    /// A thread's own buffers.
    type Scratch: Default;
    /// What a user is shown of a match.
    type Finding;

    fn finding(
        &self,
        documents: &Documents,
        document: &DocumentRef,
        scratch: &mut Self::Scratch,
    ) -> Result<Option<Self::Finding>>;

    /// Whether there is a finding, which may cost less than making it.
    fn is_in(
        &self,
        documents: &Documents,
        document: &DocumentRef,
        scratch: &mut Self::Scratch,
    ) -> Result<bool> {
        Ok(self.finding(documents, document, scratch)?.is_some())
    }
}

pub struct DocumentSearch {
    /// In the order in which they are stored, so that no block is read again and again.
    documents: Arc<Documents>,
    /// The caller's index for each of those, if its order is another.
    indices: Option<Vec<u64>>,
    next_share: AtomicU64,
    found: Mutex<Vec<u64>>,
}

impl DocumentSearch {
    pub fn new(documents: Arc<Documents>) -> Result<Self> {
        let indices = documents.stored_order();
        let documents = match &indices {
            Some(indices) => documents.picked(indices.iter().copied(), None)?.into(),
            None => documents,
        };
        Ok(Self {
            documents,
            indices,
            next_share: 0.into(),
            found: Mutex::default(),
        })
    }

    pub fn shares(&self) -> u64 {
        self.documents.tokens.div_ceil(SHARE_TOKENS)
    }

    /// Searches shares until none is left. Each thread calls it once.
    pub fn work<S: Sought>(&self, sought: &S, control: &Control) -> Result<()> {
        let mut scratch = S::Scratch::default();
        loop {
            let share = self.next_share.fetch_add(1, Relaxed);
            if share >= self.shares() {
                return Ok(());
            }
            // After a fault, the other threads need not start any more.
            self.search_share(share, sought, &mut scratch, control)
                .inspect_err(|_| self.next_share.store(self.shares(), Relaxed))?;
        }
    }

    fn search_share<S: Sought>(
        &self,
        share: u64,
        sought: &S,
        scratch: &mut S::Scratch,
        control: &Control,
    ) -> Result<()> {
        let (documents, mut found, mut tokens) = (&*self.documents, Vec::new(), 0);
        let indices = self.documents_of(share)?;
        documents.visit_reading(indices, Some(|it| it.expect_ids()), |document| {
            if sought.is_in(documents, &document, scratch)? {
                found.push(document.index);
            }
            tokens += document.len;
            control.check()
        })?;
        lock(&self.found).extend(found);
        control.advance(tokens * documents.dtype.bytes() as u64, tokens);
        Ok(())
    }

    /// The documents whose last token is in that share.
    fn documents_of(&self, share: u64) -> Result<Range<u64>> {
        let first_of = |share: u64| match share {
            0 => Ok(0),
            _ if share == self.shares() => Ok(self.documents.len),
            _ => Result::Ok(self.documents.document_at(share * SHARE_TOKENS)?.0),
        };
        Ok(first_of(share)?..first_of(share + 1)?)
    }

    /// The indices of the documents that match, rising, once all threads are done.
    pub fn take_found(&self) -> Vec<i64> {
        let found = std::mem::take(&mut *lock(&self.found)).into_iter();
        let callers_index = |own: u64| self.indices.as_ref().map_or(own, |it| it[own as usize]);
        let mut found: Vec<_> = found.map(|own| callers_index(own) as i64).collect();
        found.sort_unstable();
        found
    }
}

/// What is found in each of the documents at `indices`, which a search has given.
pub fn findings<S: Sought>(
    sought: &S,
    documents: &Documents,
    indices: &[i64],
) -> Result<Vec<S::Finding>> {
    let (mut all, mut scratch) = (Vec::new(), S::Scratch::default());
    let indices = indices.iter().map(|&index| index as u64);
    documents.visit_reading(indices, Some(|it| it.expect_ids()), |document| {
        all.extend(sought.finding(documents, &document, &mut scratch)?);
        Ok(())
    })?;
    Ok(all)
}
