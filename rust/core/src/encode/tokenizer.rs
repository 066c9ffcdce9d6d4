//! A loaded tokenizer, and the way of a text through its parts.

use std::sync::{Arc, Mutex, Weak};

use tk_encode::pipeline::{PipelineNormalizer, PipelineTokenizer, Span};

use super::added::{self, AddedTokens, TextPart};
use super::bpe::SeamScratch;
use super::cache::{SharedWords, WordCache, WordIds};
use super::model::{Model, ModelScratch};
use super::normalizing::normalize;
use super::spaces::Spaces;
use super::whitespace_words::WhitespaceWords;
use super::{CacheSize, Unencodable, Vocabulary, engine};
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::base::error::without_panics;
use crate::base::locking::lock;
use crate::base::token::Dtype;
use crate::split::{SplitScratch, Splitter};
use crate::{Error, Result};

/// Whitespace-delimited words between two looks at the run's control.
const WORDS_AT_ONCE: usize = 1024;

pub struct Tokenizer {
    engine: PipelineTokenizer,
    model: Model,
    splitter: Splitter,
    /// Present where each whitespace-delimited word encodes on its own.
    words: Option<WhitespaceWords>,
    spaces: Spaces,
    /// Those for raw text, and those for normalised text.
    added: [Option<AddedTokens>; 2],
    ascii_is_normal: bool,
    /// The words that a running pack's threads share.
    shared: Mutex<Weak<SharedWords>>,
    pub dtype: Dtype,
}

/// One thread's working memory.
pub struct EncodeScratch {
    cache: WordCache,
    words: Vec<Span>,
    ends: Vec<usize>,
    splitting: (SplitScratch, SeamScratch),
    model: ModelScratch,
}

/// A document, or a part of one.
#[derive(Clone, Copy)]
pub struct Fragment<'t> {
    pub text: &'t str,
    /// Where it starts in its document.
    pub offset: usize,
    /// False keeps special tokens as text, even if the tokenizer parses them.
    pub has_specials: bool,
}

impl<'t> Fragment<'t> {
    pub fn whole(text: &'t str) -> Self {
        Self {
            text,
            offset: 0,
            has_specials: true,
        }
    }
}

impl Tokenizer {
    /// Fails with the reason when the engine cannot give exact ids for this tokenizer.
    pub fn load(vocabulary: &Vocabulary, parse_special: bool) -> Result<Self> {
        without_panics(|| {
            Self::build(vocabulary, parse_special).map_err(|why| Error::Tokenizer(why.to_string()))
        })
    }

    fn build(vocabulary: &Vocabulary, parse_special: bool) -> Result<Self, Unencodable> {
        let matchable: Vec<_> = vocabulary
            .added
            .iter()
            .filter(|token| parse_special || !token.special)
            .collect();
        let loaded = engine::load(vocabulary, &matchable)?;
        let engine = loaded.engine;
        let added_for = |normalized: bool, normalizers| {
            let tokens = vocabulary
                .added
                .iter()
                .filter(|token| token.normalized == normalized);
            AddedTokens::new(tokens, normalizers, parse_special)
        };
        let added = [
            added_for(false, &[][..])?,
            added_for(true, engine.get_normalizers())?,
        ];
        let ascii_is_normal = engine.get_normalizers().iter().all(|normalizer| {
            use PipelineNormalizer::{NFC, NFD, NFKC, NFKD};
            matches!(normalizer, NFC(_) | NFD(_) | NFKC(_) | NFKD(_))
        });
        Ok(Self {
            splitter: loaded.splitter,
            words: WhitespaceWords::new(&engine).filter(|_| added[1].is_none()),
            engine,
            model: loaded.model,
            spaces: loaded.spaces,
            added,
            ascii_is_normal,
            shared: Mutex::default(),
            dtype: vocabulary.dtype,
        })
    }

    /// Working memory with a cache of its own.
    pub fn scratch(&self, size: CacheSize) -> Result<EncodeScratch> {
        self.scratch_with(SharedWords::new(size)?.into())
    }

    /// Working memory with a large cache, which all such share for as long as one of them lives.
    pub fn sharing_scratch(&self, threads: usize) -> Result<EncodeScratch> {
        let mut current = lock(&self.shared);
        let shared = match current.upgrade() {
            Some(shared) => shared,
            None => SharedWords::new(CacheSize::for_corpus(threads))?.into(),
        };
        *current = Arc::downgrade(&shared);
        self.scratch_with(shared)
    }

    fn scratch_with(&self, shared: Arc<SharedWords>) -> Result<EncodeScratch> {
        Ok(EncodeScratch {
            cache: WordCache::new(shared, self.dtype)?,
            words: Vec::new(),
            ends: Vec::new(),
            splitting: Default::default(),
            model: ModelScratch::new(self.engine.get_model()),
        })
    }

    /// Appends the ids of `text` to `out`, as `self.dtype`.
    pub fn encode(
        &self,
        text: &str,
        scratch: &mut EncodeScratch,
        control: &Control,
        out: &mut Buffer,
    ) -> Result<(), Unencodable> {
        self.encode_fragment(Fragment::whole(text), scratch, control, out)
    }

    pub fn encode_fragment(
        &self,
        fragment: Fragment,
        scratch: &mut EncodeScratch,
        control: &Control,
        out: &mut Buffer,
    ) -> Result<(), Unencodable> {
        let EncodeScratch {
            cache,
            words,
            ends,
            splitting,
            model,
        } = scratch;
        let mut run_model = |text: &str, words: &[Span], ids: &mut WordIds| {
            (self.model).encode(self.engine.get_model(), (text, words), model, control, ids)
        };
        self.between_added_tokens(fragment, false, out, |stretch, out| {
            let text = stretch.text;
            let Some(by_whitespace) = &self.words else {
                let encode = |text: &str, spans: &[Span], out: &mut Buffer| {
                    control.check()?;
                    let mut model = |unknown: &_, ids: &mut WordIds| run_model(text, unknown, ids);
                    cache.encode(text.as_bytes(), spans, out, &mut model)
                };
                return self.pre_tokenize(stretch, splitting, control, out, encode);
            };
            // Here the cache stands before all the other steps.
            let mut other_steps = |unknown: &[Span], ids: &mut WordIds| {
                for word in unknown {
                    let text = &text[word.range()];
                    let word = Fragment { text, ..stretch };
                    let encode = |text: &str, spans: &[Span], bytes: &mut Buffer| {
                        control.check()?;
                        ends.clear();
                        let dtype = self.dtype;
                        run_model(text, spans, &mut WordIds { dtype, bytes, ends })
                    };
                    self.pre_tokenize(word, splitting, control, ids.bytes, encode)?;
                    ids.end_word();
                }
                Ok(())
            };
            by_whitespace.find(text, words);
            words.chunks(WORDS_AT_ONCE).try_for_each(|words| {
                control.check()?;
                cache.encode(text.as_bytes(), words, out, &mut other_steps)
            })
        })
    }

    /// The words that the pre-tokenizer makes of `text` as it stands, which is what training counts.
    pub fn find_words<'s>(
        &self,
        text: &str,
        scratch: &'s mut SplitScratch,
    ) -> Result<&'s [Span], Unencodable> {
        self.splitter.split(text, scratch)
    }

    /// Stores the added tokens of `fragment`, and hands each stretch between them to `encode`.
    fn between_added_tokens(
        &self,
        fragment: Fragment,
        normalized: bool,
        out: &mut Buffer,
        mut encode: impl FnMut(Fragment, &mut Buffer) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        added::divide(
            self.added[usize::from(normalized)].as_ref(),
            fragment.text,
            fragment.has_specials,
            |part| match part {
                TextPart::Text(text, within) => {
                    let offset = fragment.offset + within;
                    encode(
                        Fragment {
                            text,
                            offset,
                            ..fragment
                        },
                        out,
                    )
                }
                TextPart::Token(id) => {
                    self.dtype.store(&[id], out);
                    Ok(())
                }
            },
        )
    }

    /// Normalises and splits `fragment`, and hands its words to `encode` in batches.
    fn pre_tokenize(
        &self,
        fragment: Fragment,
        (splitting, cutting): &mut (SplitScratch, SeamScratch),
        control: &Control,
        out: &mut Buffer,
        mut encode: impl FnMut(&str, &[Span], &mut Buffer) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        let (normalizers, Fragment { text, offset, .. }) =
            (self.engine.get_normalizers(), fragment);
        let text = if normalizers.is_empty() || self.ascii_is_normal && text.is_ascii() {
            text.into()
        } else {
            normalize(normalizers, text, offset, control)?
        };
        let normalized = Fragment {
            text: &text,
            ..fragment
        };
        self.between_added_tokens(normalized, true, out, |stretch, out| {
            let text = self.spaces.apply(stretch.text, stretch.offset == 0);
            self.splitter.for_each_batch(&text, splitting, |spans| {
                match (self.model.seams(), spans) {
                    (Some(seams), &[whole]) => {
                        let encode = |words: &_| encode(&text, words, out);
                        seams.for_each_batch(text.as_bytes(), whole, cutting, encode)
                    }
                    _ => encode(&text, spans, out),
                }
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tk_encode::pipeline::PipelineToken;
    use tk_encode::utils::byte_level::BYTES_CHAR_LOOKUP;

    use super::*;

    /// A byte-level BPE whose merges join random tokens made of a few bytes.
    fn random_bpe(random: &mut fastrand::Rng, alphabet: &str) -> Value {
        let mut tokens: Vec<String> = BYTES_CHAR_LOOKUP.iter().map(char::to_string).collect();
        let mut joinable: Vec<String> = alphabet
            .bytes()
            .map(|byte| tokens[usize::from(byte)].clone())
            .collect();
        let mut merges = Vec::new();
        for _ in 0..random.usize(5..200) {
            let pair = [(); 2].map(|()| joinable[random.usize(..joinable.len())].clone());
            if pair.concat().len() < 12 && !tokens.contains(&pair.concat()) {
                tokens.push(pair.concat());
                joinable.push(pair.concat());
                merges.push(pair);
            }
        }
        let vocab: serde_json::Map<_, _> = tokens
            .into_iter()
            .zip((0..).map(|id: u32| json!(id)))
            .collect();
        json!({
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
            "model": {"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": random.bool()},
        })
    }

    /// Few distinct scores make ties common, and some letters have no piece.
    fn random_unigram(random: &mut fastrand::Rng, letters: &[char]) -> Value {
        let mut pieces = std::collections::BTreeMap::from([("<unk>".to_owned(), 0.0)]);
        for _ in 0..random.usize(5..100) {
            let piece = (0..random.usize(1..5))
                .map(|_| letters[random.usize(..letters.len())])
                .collect();
            pieces.insert(piece, -f64::from(random.u8(1..9)) / 2.0);
        }
        pieces.extend((0..random.u32(..400).min(256)).map(|byte| (format!("<0x{byte:02X}>"), 0.0)));
        let unknown = pieces.keys().position(|piece| piece == "<unk>");
        let model = json!({"type": "Unigram", "vocab": Vec::from_iter(pieces), "unk_id": unknown, "byte_fallback": random.bool()});
        json!({"model": model})
    }

    #[test]
    fn own_models_and_cache_agree_with_the_engine() {
        let (mut random, alphabet) = (fastrand::Rng::with_seed(5), "aab cé");
        let letters: Vec<char> = alphabet.chars().collect();
        for round in 0..60 {
            let mut file = if round % 2 == 0 {
                random_bpe(&mut random, alphabet)
            } else {
                random_unigram(&mut random, &letters)
            };
            let vocabulary = Vocabulary::parse(file.to_string()).unwrap();
            let ours = Tokenizer::load(&vocabulary, false).unwrap();
            tk_convert::canonicalize_value(&mut file).unwrap();
            let oracle = tk_serialize::from_json(&file.to_string()).unwrap();
            // So small a cache evicts all the time.
            let size = CacheSize {
                buckets: 16,
                recent_entries: 16,
            };
            let mut scratch = ours.scratch(size).unwrap();
            for longest in [200; 100].into_iter().chain([20_000; 3]) {
                let kinds = random.usize(1..=letters.len());
                let text: String = (0..random.usize(..longest))
                    .map(|_| letters[random.usize(..kinds)])
                    .collect();
                let (mut tokens, mut found, mut expected) =
                    (Vec::new(), Buffer::default(), Buffer::default());
                oracle
                    .encode_into(&text, &Default::default(), &mut tokens)
                    .unwrap();
                ours.dtype
                    .store(PipelineToken::cast_slice(&tokens), &mut expected);
                ours.encode(&text, &mut scratch, &Control::default(), &mut found)
                    .unwrap();
                assert_eq!(found.filled(), expected.filled(), "{text:?}");
            }
        }
    }
}
