//! A loaded tokenizer, and the way of a text through its parts.

use std::borrow::Cow;

use tk_encode::pipeline::{
    Model, PipelineModelScratch, PipelineNormalizer, PipelineToken, PipelineTokenizer, Span,
    normalize_all,
};

use super::added::{self, AddedTokens, TextPart};
use super::cache::WordCache;
use super::merge::MergeScratch;
use super::words::Words;
use super::{CacheSize, Unencodable, Vocabulary, bpe, engine, unigram};
use crate::base::buffer::Buffer;
use crate::base::error::without_panics;
use crate::base::memory;
use crate::base::token::Dtype;
use crate::split::{SplitScratch, Splitter};
use crate::{Error, Result};

/// About the most that the engine's normalisers and models take for each byte of text.
const NORMALIZER_BYTES: usize = 8;
const MODEL_BYTES: usize = 16;

pub struct Tokenizer {
    engine: PipelineTokenizer,
    model: engine::Model,
    splitter: Splitter,
    /// Present where each whitespace-delimited word encodes on its own.
    words: Option<Words>,
    prefix_space: bool,
    /// Those for raw text, and those for normalised text.
    added: [Option<AddedTokens>; 2],
    ascii_is_normal: bool,
    pub dtype: Dtype,
}

/// One thread's working memory.
pub struct EncodeScratch {
    cache: WordCache,
    words: Vec<Span>,
    splitting: (SplitScratch, Vec<Span>),
    model: ModelScratch,
}

struct ModelScratch {
    merging: MergeScratch,
    endings: Vec<unigram::Ending>,
    engine: PipelineModelScratch,
    tokens: Vec<PipelineToken>,
}

impl Tokenizer {
    /// Fails with the reason when the engine cannot give exact ids for this tokenizer.
    pub fn load(vocabulary: &Vocabulary, parse_special: bool) -> Result<Self> {
        without_panics(|| {
            Self::build(vocabulary, parse_special, true)
                .map_err(|why| Error::Tokenizer(why.to_string()))
        })
    }

    fn build(
        vocabulary: &Vocabulary,
        parse_special: bool,
        own_models: bool,
    ) -> Result<Self, Unencodable> {
        let matchable: Vec<_> = vocabulary
            .added
            .iter()
            .filter(|token| parse_special || !token.special)
            .collect();
        let loaded = engine::load(vocabulary, own_models, &matchable)?;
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
            words: Words::new(&engine).filter(|_| added[1].is_none()),
            engine,
            model: loaded.model,
            prefix_space: loaded.prefix_space,
            added,
            ascii_is_normal,
            dtype: vocabulary.dtype,
        })
    }

    pub fn scratch(&self, size: CacheSize) -> Result<EncodeScratch> {
        Ok(EncodeScratch {
            cache: WordCache::new(size).map_err(Error::io("the word cache"))?,
            words: Vec::new(),
            splitting: Default::default(),
            model: ModelScratch {
                merging: MergeScratch::default(),
                endings: Vec::new(),
                engine: self.engine.get_model().init_scratch(),
                tokens: Vec::new(),
            },
        })
    }

    /// Appends the ids of `text` to `out`, as `self.dtype`.
    pub fn encode(
        &self,
        text: &str,
        scratch: &mut EncodeScratch,
        out: &mut Buffer,
    ) -> Result<(), Unencodable> {
        let EncodeScratch {
            cache,
            words,
            splitting,
            model,
        } = scratch;
        self.between_added_tokens(text, false, out, |text, offset, out| {
            let Some(by_whitespace) = &self.words else {
                return self.pre_tokenize(text, offset, splitting, out, |text, spans, out| {
                    cache.encode(text, spans, out, |word, out| {
                        self.run_model(word, model, out)
                    })
                });
            };
            by_whitespace.find(text, words);
            cache.encode(text, words, out, |word, out| {
                self.pre_tokenize(word, offset, splitting, out, |text, spans, out| {
                    spans
                        .iter()
                        .try_for_each(|span| self.run_model(&text[span.range()], model, out))
                })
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

    /// Stores the added tokens of `text`, and hands each stretch between them to `encode`.
    fn between_added_tokens(
        &self,
        text: &str,
        normalized: bool,
        out: &mut Buffer,
        mut encode: impl FnMut(&str, usize, &mut Buffer) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        added::divide(
            self.added[usize::from(normalized)].as_ref(),
            text,
            |part| match part {
                TextPart::Text(text, offset) => encode(text, offset, out),
                TextPart::Token(id) => {
                    self.dtype.store(&[id], out);
                    Ok(())
                }
            },
        )
    }

    fn pre_tokenize(
        &self,
        text: &str,
        offset: usize,
        scratch: &mut (SplitScratch, Vec<Span>),
        out: &mut Buffer,
        mut encode: impl FnMut(&str, &[Span], &mut Buffer) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        let normalizers = self.engine.get_normalizers();
        if !normalizers.is_empty() || self.prefix_space {
            memory::require_for(text, NORMALIZER_BYTES);
        }
        let text = match normalizers.is_empty() || self.ascii_is_normal && text.is_ascii() {
            true => Cow::Borrowed(text),
            false => normalize_all(normalizers, text, offset)?,
        };
        self.between_added_tokens(&text, true, out, |text, _, out| {
            let text = match self.prefix_space && !text.starts_with(' ') {
                true => Cow::Owned(format!(" {text}")),
                false => Cow::Borrowed(text),
            };
            let (splitting, cut_words) = &mut *scratch;
            self.splitter.for_each_batch(&text, splitting, |spans| {
                let Some(cuts) = self.word_cuts() else {
                    return encode(&text, spans, out);
                };
                spans.iter().try_for_each(|span| {
                    let piece = &text[span.range()];
                    cut_words.clear();
                    cuts.split(piece, cut_words);
                    encode(piece, cut_words, out)
                })
            })
        })
    }

    fn word_cuts(&self) -> Option<&bpe::WordCuts> {
        match &self.model {
            engine::Model::Bpe(bpe) => bpe.word_cuts(),
            _ => None,
        }
    }

    fn run_model(
        &self,
        word: &str,
        scratch: &mut ModelScratch,
        out: &mut Buffer,
    ) -> Result<(), Unencodable> {
        let ids = match &self.model {
            engine::Model::Bpe(bpe) => bpe.encode(word, &mut scratch.merging)?,
            engine::Model::Unigram(unigram) => {
                unigram.encode(word, &mut scratch.endings, &mut scratch.merging.ids)?;
                &scratch.merging.ids
            }
            engine::Model::Engine => {
                scratch.tokens.clear();
                memory::require_for(word, MODEL_BYTES);
                let model = self.engine.get_model();
                model.tokenize_pipeline(word, &mut scratch.engine, &mut scratch.tokens)?;
                PipelineToken::cast_slice(&scratch.tokens)
            }
        };
        self.dtype.store(ids, out);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tk_encode::utils::byte_level::BYTES_CHAR_LOOKUP;

    use super::*;

    /// A byte-level BPE whose merges join random tokens made of a few bytes.
    fn random_bpe(random: &mut fastrand::Rng, alphabet: &str) -> Vocabulary {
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
        let file = json!({
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
            "model": {"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": random.bool()},
        });
        Vocabulary::parse(file.to_string()).unwrap()
    }

    /// Few distinct scores make ties common, and some letters have no piece.
    fn random_unigram(random: &mut fastrand::Rng, letters: &[char]) -> Vocabulary {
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
        Vocabulary::parse(json!({"model": model}).to_string()).unwrap()
    }

    #[test]
    fn own_models_and_cache_agree_with_the_engine() {
        let (mut random, alphabet) = (fastrand::Rng::with_seed(5), "aab cé");
        let letters: Vec<char> = alphabet.chars().collect();
        for round in 0..60 {
            let vocabulary = if round % 2 == 0 {
                random_bpe(&mut random, alphabet)
            } else {
                random_unigram(&mut random, &letters)
            };
            let ours = Tokenizer::build(&vocabulary, false, true).unwrap();
            let oracle = Tokenizer::build(&vocabulary, false, false).unwrap().engine;
            // So small a cache evicts all the time.
            let mut scratch = ours.scratch(CacheSize(4)).unwrap();
            for _ in 0..100 {
                let kinds = random.usize(1..=letters.len());
                let text: String = (0..random.usize(..200))
                    .map(|_| letters[random.usize(..kinds)])
                    .collect();
                let (mut tokens, mut found, mut expected) =
                    (Vec::new(), Buffer::default(), Buffer::default());
                oracle
                    .encode_into(&text, &Default::default(), &mut tokens)
                    .unwrap();
                ours.dtype
                    .store(PipelineToken::cast_slice(&tokens), &mut expected);
                ours.encode(&text, &mut scratch, &mut found).unwrap();
                assert_eq!(found.filled(), expected.filled(), "{text:?}");
            }
        }
    }
}
