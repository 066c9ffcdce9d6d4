//! The two long lists of a `tokenizer.json`, its tokens and its merges. Each is read straight into
//! one string, since an allocation for each entry would be most of the time that loading takes.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A model's vocabulary, without the added tokens.
#[derive(Default)]
pub struct TokenList {
    text: String,
    /// Where each token is in `text`, and its id.
    table: HashTable<(Range<u32>, u32)>,
    hasher: RandomState,
    /// By id, where the file gives pieces with scores, as it does for Unigram.
    pub scores: Option<Vec<f64>>,
}

impl TokenList {
    #[inline]
    pub fn id(&self, token: &str) -> Option<u32> {
        self.id_of_bytes(token.as_bytes())
    }

    #[inline]
    pub fn id_of_bytes(&self, token: &[u8]) -> Option<u32> {
        let is_it = |entry: &(_, _)| part(&self.text, &entry.0) == token;
        let found = self.table.find(self.hasher.hash_one(token), is_it);
        found.map(|entry| entry.1)
    }

    /// Each token and its id, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u32)> {
        let token = |place: &Range<u32>| &self.text[place.start as usize..place.end as usize];
        (self.table.iter()).map(move |(place, id)| (token(place), *id))
    }

    /// As `tokenizers` counts it.
    pub fn size(&self) -> usize {
        self.scores.as_ref().map_or(self.table.len(), Vec::len)
    }

    /// The `<0x..>` token of each byte, for a model that falls back on them.
    pub fn byte_tokens(&self, are_used: bool) -> [Option<u32>; 256] {
        std::array::from_fn(|byte| self.id(&format!("<0x{byte:02X}>")).filter(|_| are_used))
    }

    /// Of two equal tokens, the later counts.
    fn index(&mut self, listed: Vec<(Range<u32>, u32)>) {
        let text = &self.text;
        let hash = |entry: &(_, _)| self.hasher.hash_one(part(text, &entry.0));
        self.table.reserve(listed.len(), hash);
        for entry in listed {
            let is_equal = |other: &(_, _)| part(text, &other.0) == part(text, &entry.0);
            self.table.entry(hash(&entry), is_equal, hash).insert(entry);
        }
    }
}

#[inline]
fn part<'t>(text: &'t str, place: &Range<u32>) -> &'t [u8] {
    &text.as_bytes()[place.start as usize..place.end as usize]
}

fn append<E: Error>(text: &mut String, token: &str) -> Result<Range<u32>, E> {
    text.push_str(token);
    let end = u32::try_from(text.len()).map_err(|_| E::custom("its tokens take over 4 GB"))?;
    Ok(end - token.len() as u32..end)
}

#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for TokenList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for TokenList {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("tokens with their ids or scores")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        let mut listed = Vec::new();
        while let Some((Borrowed(token), id)) = entries.next_entry()? {
            listed.push((append(&mut self.text, &token)?, id));
        }
        self.index(listed);
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        let (mut listed, mut scores) = (Vec::new(), Vec::new());
        while let Some((Borrowed(token), score)) = entries.next_element()? {
            listed.push((append(&mut self.text, &token)?, scores.len() as u32));
            scores.push(score);
        }
        self.index(listed);
        self.scores = Some(scores);
        Ok(self)
    }
}

/// BPE's merges, by rank.
#[derive(Default)]
pub struct MergeList {
    text: String,
    /// Where in `text` each merge starts, has its seam, and ends.
    bounds: Vec<[u32; 3]>,
}

impl MergeList {
    /// Each merge's left token, its right token, and the two end to end.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = [&str; 3]> {
        self.bounds.iter().map(|bounds| {
            let [start, seam, end] = bounds.map(|at| at as usize);
            [start..seam, seam..end, start..end].map(|place| &self.text[place])
        })
    }

    fn push<E: Error>(&mut self, left: &str, right: &str) -> Result<(), E> {
        let left = append(&mut self.text, left)?;
        let right = append(&mut self.text, right)?;
        self.bounds.push([left.start, right.start, right.end]);
        Ok(())
    }
}

impl<'de> Deserialize<'de> for MergeList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for MergeList {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of merges")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while entries.next_element_seed(NextMerge(&mut self))?.is_some() {}
        Ok(self)
    }
}

/// Merges come as pairs, or in older files as two tokens around a space.
struct NextMerge<'l>(&'l mut MergeList);

impl<'de> serde::de::DeserializeSeed<'de> for NextMerge<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for NextMerge<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a merge of two tokens")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut tokens: A) -> Result<(), A::Error> {
        match (tokens.next_element()?, tokens.next_element()?) {
            (Some(Borrowed(left)), Some(Borrowed(right))) => self.0.push(&left, &right),
            _ => Err(Error::custom("a merge is not two tokens")),
        }
    }

    fn visit_str<E: Error>(self, line: &str) -> Result<(), E> {
        match line.split_once(' ') {
            _ if line.starts_with("#version") => Ok(()),
            Some((left, right)) if !right.contains(' ') => self.0.push(left, right),
            _ => Err(E::custom(format!("the merge {line:?} is not two tokens"))),
        }
    }
}
