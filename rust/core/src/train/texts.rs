//! Counts and hashes training texts that are all in memory, as a pack's sample is.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ring::digest::{Context, SHA256};

use super::counts::{OwnCounts, WORDS_AT_ONCE, WordCounts};
use super::pieces::pieces;
use crate::base::control::Control;
use crate::base::error::without_panics;
use crate::base::locking::{into_inner, lock};
use crate::encode::{SplitScratch, Tokenizer};
use crate::{Error, Result};

/// A thread takes about this much text at a time.
const SHARE_BYTES: usize = 1 << 18;

/// A text on which the tokenizer's pattern gives up is left out. The pack that follows meets it
/// too, and knows its file and line.
pub fn count_texts(
    texts: &[String],
    tokenizer: &Tokenizer,
    threads: usize,
    control: &Control,
) -> Result<WordCounts> {
    let mut all = Vec::new();
    for (number, text) in texts.iter().enumerate() {
        all.extend(pieces(text).map(|piece| (number, piece)));
    }
    let (counts, failed) = count_pieces(&all, tokenizer, threads, control)?;
    if failed.is_empty() {
        return Ok(counts);
    }
    // Their other pieces have been counted.
    drop(counts);
    all.retain(|(number, _)| !failed.contains(number));
    Ok(count_pieces(&all, tokenizer, threads, control)?.0)
}

/// Each piece has the number of its text. Also returns the numbers of those that failed.
fn count_pieces(
    all: &[(usize, &str)],
    tokenizer: &Tokenizer,
    threads: usize,
    control: &Control,
) -> Result<(WordCounts, HashSet<usize>)> {
    let mut bytes = 0;
    let is_share_full = |(_, piece): &(usize, &str)| {
        bytes = bytes % SHARE_BYTES + piece.len();
        bytes >= SHARE_BYTES
    };
    let shares: Vec<_> = all.split_inclusive(is_share_full).collect();
    let (counts, next) = (WordCounts::default(), AtomicUsize::new(0));
    let failed = Mutex::new(HashSet::new());

    let count_shares = || {
        let (mut own, mut scratch) = (OwnCounts::default(), SplitScratch::default());
        while let Some(&share) = shares.get(next.fetch_add(1, Relaxed)) {
            for &(number, piece) in share {
                control.check()?;
                let Ok(found) = tokenizer.find_words(piece, &mut scratch) else {
                    lock(&failed).insert(number);
                    continue;
                };
                for words in found.chunks(WORDS_AT_ONCE) {
                    control.check()?;
                    let words = words.iter().map(|word| word.range());
                    counts.add(&mut own, piece.as_bytes(), words);
                }
            }
            control.advance(share.iter().map(|(_, piece)| piece.len() as u64).sum(), 0);
        }
        counts.finish(own);
        Ok(())
    };
    let work = || without_panics(count_shares);
    std::thread::scope(|scope| {
        // The counts are the same with fewer threads, if the system will give no more.
        let helpers: Vec<_> = (1..threads.min(shares.len()))
            .flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, work))
            .collect();
        work()?;
        helpers.into_iter().try_for_each(|helper| {
            let outcome = helper.join();
            outcome.map_err(|_| Error::internal("a thread died"))?
        })
    })?;
    Ok((counts, into_inner(failed)))
}

/// The SHA-256 of each text's length in characters, a space and the text. Saved work holds it.
pub fn digest_of(texts: &[String], control: &Control) -> Result<String> {
    let mut hasher = Context::new(&SHA256);
    for text in texts {
        hasher.update(format!("{} ", text.chars().count()).as_bytes());
        for stretch in text.as_bytes().chunks(SHARE_BYTES) {
            control.check()?;
            hasher.update(stretch);
        }
    }
    Ok(hex::encode(hasher.finish()))
}
