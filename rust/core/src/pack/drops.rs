//! What a part notes of each document that it drops, for the drop log.

use serde::{Deserialize, Serialize};

use super::prepared::Prepared;
use crate::likeness::Hit;
use crate::select::{Reason, Verdict};
use crate::store::Origin;

#[derive(Deserialize, Serialize)]
pub struct Dropped {
    pub origin: Origin,
    pub reason: Reason,
    pub grounds: Option<Grounds>,
}

#[derive(Deserialize, Serialize)]
pub enum Grounds {
    /// The hash or band that an earlier document has. Which one that is, only the log looks up, so
    /// that a pack holds no more than keys.
    Key(u128),
    Passage(Hit),
    Problem(String),
}

/// `start` is the origin of the block's first place.
pub fn drops_of(block: &Prepared, start: Origin) -> Vec<Dropped> {
    let mut drops = Vec::new();
    for (index, document) in block.documents.iter().enumerate() {
        let Verdict::Drop(reason) = document.verdict else {
            continue;
        };
        let grounds = match reason {
            Reason::Error => first_of(&block.problems, index).map(Grounds::Problem),
            Reason::Contaminated => first_of(&block.hits, index).map(Grounds::Passage),
            Reason::Duplicate | Reason::Holdout => Some(Grounds::Key(document.text_hash)),
            Reason::NearDuplicate => block.shared_band_of(document).map(Grounds::Key),
            _ => None,
        };
        drops.push(Dropped {
            origin: document.origin(start),
            reason,
            grounds,
        });
    }
    drops
}

/// The first of a document's notes, among those of a block in order.
fn first_of<T: Clone>(notes: &[(usize, T)], document: usize) -> Option<T> {
    let note = notes.get(notes.partition_point(|note| note.0 < document))?;
    (note.0 == document).then(|| note.1.clone())
}
