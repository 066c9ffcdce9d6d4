//! The merges against those of a naive trainer.

use std::collections::BTreeMap;

use tk_encode::utils::byte_level::BYTES_CHAR_LOOKUP;

use super::*;

type Counted = Vec<(Vec<u8>, u64)>;

/// Counts all pairs afresh for each merge, and knows tokens only by their spelling.
fn reference(words: &Counted, special: &[String], size: usize) -> Learned {
    let mut learned = Learned::default();
    let id_for = |tokens: &mut Vec<String>, token: String| {
        let known = tokens.iter().position(|known| *known == token);
        tokens.extend(known.is_none().then_some(token));
        known.unwrap_or(tokens.len() - 1) as u32
    };
    let mut letters = BYTES_CHAR_LOOKUP.map(String::from);
    letters.sort();
    for token in special.iter().cloned().chain(letters) {
        id_for(&mut learned.tokens, token);
    }
    let mut spell = |&byte: &u8| {
        let letter = BYTES_CHAR_LOOKUP[usize::from(byte)];
        id_for(&mut learned.tokens, letter.into())
    };
    let mut words: Vec<(Vec<u32>, u64)> = words
        .iter()
        .map(|(word, count)| (word.iter().map(&mut spell).collect(), *count))
        .collect();

    while learned.tokens.len() < size {
        let mut counts = BTreeMap::new();
        for (word, count) in &words {
            for pair in word.windows(2) {
                *counts.entry((pair[0], pair[1])).or_insert(0) += count;
            }
        }
        let best = counts
            .into_iter()
            .max_by_key(|&(pair, count)| (count, Reverse(pair)));
        let Some(((left, right), 2..)) = best else {
            break;
        };
        let joined = [left, right].map(|id| &*learned.tokens[id as usize]);
        let joined = joined.concat();
        let id = id_for(&mut learned.tokens, joined);
        learned.merges.push((left, right));
        for (word, _) in &mut words {
            let mut at = 0;
            while at < word.len() {
                if word[at..].starts_with(&[left, right]) {
                    word.splice(at..at + 2, [id]);
                }
                at += 1;
            }
        }
    }
    learned
}

fn learned(words: &Counted, special: &[String], size: usize) -> Learned {
    learn(WordCounts::of(words), special, size, &Control::default()).unwrap()
}

#[test]
fn merges_like_the_reference() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..400 {
        // Few letters and low counts make overlaps and ties common.
        let (letters, longest) = (&b"ab \0"[..random.usize(1..=4)], random.usize(2..60));
        let words: Counted = (0..random.usize(..20))
            .map(|_| {
                let length = random.usize(1..=longest);
                let word = (0..length).map(|_| letters[random.usize(..letters.len())]);
                (word.collect(), random.u64(1..4))
            })
            .collect();
        let mut special = ["<s>", "b", "ab", "ba", "aa", "aab", "Ġa", "aaaa"].map(String::from);
        random.shuffle(&mut special);
        let (special, size) = (&special[..random.usize(..8)], random.usize(256..400));
        assert_eq!(
            learned(&words, special, size),
            reference(&words, special, size)
        );
    }
}

#[test]
fn counts_have_64_bits() {
    let words = vec![
        (b"ab".to_vec(), 7),
        (b"cd".to_vec(), 1 << 32),
        (b"eeee".to_vec(), (1 << 31) + 1),
    ];
    let tokens = learned(&words, &[], 300).tokens;
    assert_eq!(tokens[256..], ["ee", "cd", "eeee", "ab"]);
}

#[test]
fn it_stops_when_cancelled() {
    let (words, control) = (vec![(b"abab".to_vec(), 2)], Control::default());
    control.cancel();
    let outcome = learn(WordCounts::of(&words), &[], 300, &control);
    assert!(matches!(outcome, Err(crate::Error::Cancelled)));
}
