//! The text of every token, so that decoding is only laying those end to end.

use super::Vocabulary;
use super::decoder::TokenDecoder;
use crate::base::memory;

/// Nearly every token is shorter, and copying a fixed size is several times as fast.
const COPIED_BYTES: usize = 16;

pub struct Spellings {
    usual: SpellingTable,
    /// For the first token of a text, if that makes a difference.
    first: Option<SpellingTable>,
    decoder: TokenDecoder,
}

struct SpellingTable {
    /// By id, the start in `bytes` and the length. An id without a token has no bytes.
    spans: Vec<(u32, u32)>,
    /// It ends with `COPIED_BYTES` of padding.
    bytes: Vec<u8>,
}

impl SpellingTable {
    fn new(vocabulary: &Vocabulary, decoder: &TokenDecoder, is_first: bool) -> Self {
        let (mut spans, mut bytes) = (Vec::new(), Vec::new());
        let size = vocabulary.largest_id as usize + 1;
        memory::reserve(&mut spans, size);
        spans.resize(size, (0, 0));
        let added = vocabulary.added.iter().map(|it| (&*it.content, it.id));
        for (token, id) in vocabulary.tokens.iter().chain(added) {
            let spelling = decoder.spell(token, is_first);
            spans[id as usize] = (bytes.len() as u32, spelling.len() as u32);
            bytes.extend(spelling);
        }
        bytes.extend([0; COPIED_BYTES]);
        Self { spans, bytes }
    }

    #[inline]
    fn get(&self, id: u32) -> Option<&[u8]> {
        let &(start, length) = self.spans.get(id as usize)?;
        Some(&self.bytes[start as usize..][..length as usize])
    }
}

impl Spellings {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let decoder = TokenDecoder::new(&vocabulary.settings["decoder"]);
        let table = |is_first| SpellingTable::new(vocabulary, &decoder, is_first);
        Self {
            usual: table(false),
            first: decoder.minds_the_start().then(|| table(true)),
            decoder,
        }
    }

    /// One more than the largest id.
    pub fn size(&self) -> usize {
        self.usual.spans.len()
    }

    /// The types of the decoder's steps that these spellings leave out.
    pub fn unfollowed(&self) -> &[String] {
        &self.decoder.unfollowed
    }

    /// None for an id outside the vocabulary.
    #[inline]
    pub fn of(&self, id: u32, is_first: bool) -> Option<&[u8]> {
        let first = self.first.as_ref().filter(|_| is_first);
        first.unwrap_or(&self.usual).get(id)
    }

    /// Appends the text of `ids`, or fails with the position of one outside the vocabulary. They
    /// may be only a part of a text, which need not have its start or its end.
    #[inline]
    pub fn append(
        &self,
        ids: impl Iterator<Item = u32>,
        (has_start, has_end): (bool, bool),
        text: &mut Vec<u8>,
    ) -> Result<(), usize> {
        let mut ids = ids.enumerate();
        if has_start && let Some((position, id)) = ids.next() {
            text.extend_from_slice(self.of(id, true).ok_or(position)?);
        }
        let SpellingTable { spans, bytes } = &self.usual;
        for (position, id) in ids {
            let &(start, length) = spans.get(id as usize).ok_or(position)?;
            let (rest, length) = (&bytes[start as usize..], length as usize);
            let end = text.len() + length;
            memory::reserve(text, length + COPIED_BYTES);
            match length <= COPIED_BYTES {
                true => text.extend_from_slice(&rest[..COPIED_BYTES]),
                false => text.extend_from_slice(&rest[..length]),
            }
            text.truncate(end);
        }
        if has_end && let Some((character, most)) = self.decoder.cut_at_end {
            let mut buffer = [0; 4];
            let cut = character.encode_utf8(&mut buffer).as_bytes();
            let last = text.rchunks(cut.len()).take(most);
            text.truncate(text.len() - last.take_while(|it| *it == cut).count() * cut.len());
        }
        Ok(())
    }

    /// The text of some ids, or None if one is outside the vocabulary.
    pub fn decode(&self, ids: &[u32]) -> Option<String> {
        let mut text = Vec::new();
        (self.append(ids.iter().copied(), (true, true), &mut text)).ok()?;
        Some(String::from_utf8_lossy(&text).into())
    }
}
