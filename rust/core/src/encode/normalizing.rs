//! Runs the engine's normalisers. They cannot be stopped, so they get a long text a piece at a time.

use std::borrow::Cow;

use tk_encode::pipeline::{Normalizer, PipelineNormalizer, normalize_all};

use super::Unencodable;
use crate::base::control::Control;
use crate::base::memory::{self, USUAL_TEXT_BYTES};

/// About the most that a normaliser takes for each byte of text.
const NORMALIZER_BYTES: usize = 8;

/// Whether the step maps single characters or combining sequences, whatever is around them.
pub fn is_local(step: &PipelineNormalizer) -> bool {
    use PipelineNormalizer::{Bert, Lowercase, NFC, NFD, NFKC, NFKD, StripAccents};
    matches!(
        step,
        Bert(_) | Lowercase(_) | StripAccents(_) | NFC(_) | NFD(_) | NFKC(_) | NFKD(_)
    )
}

/// `offset` is the place of `text` in its document.
#[inline]
pub fn normalize<'t>(
    steps: &[PipelineNormalizer],
    text: &'t str,
    offset: usize,
    control: &Control,
) -> Result<Cow<'t, str>, Unencodable> {
    if text.len() <= USUAL_TEXT_BYTES {
        return normalize_all(steps, text, offset);
    }
    let mut text = Cow::Borrowed(text);
    for step in steps {
        text = in_pieces(step, &text, offset, USUAL_TEXT_BYTES, control)?.into();
    }
    Ok(text)
}

fn in_pieces(
    step: &PipelineNormalizer,
    mut text: &str,
    offset: usize,
    piece_bytes: usize,
    control: &Control,
) -> Result<String, Unencodable> {
    let may_cut = is_local(step) || matches!(step, PipelineNormalizer::Precompiled(_));
    let mut normalized = String::new();
    while !text.is_empty() {
        control.check()?;
        let cut = may_cut.then(|| cut_after(text, piece_bytes)).flatten();
        let (piece, rest) = text.split_at(cut.unwrap_or(text.len()));
        memory::require_for(piece, NORMALIZER_BYTES);
        let piece = step.normalize(piece, offset)?;
        memory::or_run_out(normalized.try_reserve(piece.len()));
        normalized.push_str(&piece);
        text = rest;
    }
    Ok(normalized)
}

/// The first place past `least` that no grapheme or combining sequence reaches across.
fn cut_after(text: &str, least: usize) -> Option<usize> {
    let start = text.ceil_char_boundary(least);
    let mut follows_plain = false;
    for (at, character) in text[start..].char_indices() {
        if follows_plain && is_plain(character) {
            return Some(start + at);
        }
        follows_plain = is_plain(character);
    }
    None
}

/// ASCII and the letters of common scripts. No two share a grapheme or compose, in any normal form.
fn is_plain(character: char) -> bool {
    matches!(character,
        ' '..='~' | '\u{c0}'..='\u{24f}' | '\u{391}'..='\u{3c9}' | '\u{400}'..='\u{481}'
        | '\u{5d0}'..='\u{5ea}' | '\u{627}'..='\u{64a}' | '\u{915}'..='\u{939}' | '\u{e01}'..='\u{e2e}'
        | '\u{3041}'..='\u{3096}' | '\u{30a1}'..='\u{30fa}' | '\u{4e00}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7a3}')
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use unicode_segmentation::UnicodeSegmentation;

    use super::*;

    fn engine_with(step: &str) -> tk_encode::pipeline::PipelineTokenizer {
        let flags = json!({"clean_text": true, "handle_chinese_chars": true, "lowercase": true});
        let mut file = json!({
            "normalizer": flags,
            "model": {"type": "WordLevel", "unk_token": "", "vocab": {"": 0}},
        });
        file["normalizer"]["type"] = step.into();
        file["normalizer"]["strip_accents"] = json!(null);
        tk_convert::canonicalize_value(&mut file).unwrap();
        tk_serialize::from_json(&file.to_string()).unwrap()
    }

    fn plain_characters() -> Vec<char> {
        ('\0'..=char::MAX).filter(|&it| is_plain(it)).collect()
    }

    #[test]
    fn plain_characters_are_graphemes_beside_each_other() {
        for character in plain_characters() {
            let text = format!("가{character}{character}क");
            assert_eq!(text.graphemes(true).count(), 4, "{character:?}");
        }
    }

    #[test]
    fn pieces_give_what_the_whole_gives() {
        let (mut random, plain) = (fastrand::Rng::with_seed(3), plain_characters());
        let joining = Vec::from_iter(
            "aeΣかक가\u{301}\u{323}\u{3099}\u{94d}\u{1100}\u{1161}\u{11a8}ㅏ\0".chars(),
        );
        for name in [
            "NFC",
            "NFD",
            "NFKC",
            "NFKD",
            "Lowercase",
            "StripAccents",
            "BertNormalizer",
        ] {
            let engine = engine_with(name);
            let step = &engine.get_normalizers()[0];
            let mut text = String::new();
            for &character in &plain {
                text.push(character);
                text.extend((0..random.usize(..4)).map(|_| random.choice(&joining).unwrap()));
            }
            let found = in_pieces(step, &text, 0, 0, &Control::default()).unwrap();
            assert!(found == step.normalize(&text, 0).unwrap(), "{name}");
        }
    }

    #[test]
    fn a_long_text_is_given_up_when_the_run_is_cancelled() {
        let (engine, control) = (engine_with("NFKC"), Control::default());
        let text = "ﬁt".repeat(USUAL_TEXT_BYTES);
        let run = || normalize(engine.get_normalizers(), &text, 0, &control);
        assert!(run().unwrap() == "fit".repeat(USUAL_TEXT_BYTES));
        control.cancel();
        assert!(run().is_err());
    }
}
