//! Encodes a text of which some stretches are supervised, and gives each of its ids a mask.

use std::ops::Range;

use super::ids::IdSource;
use crate::base::buffer::Buffer;
use crate::base::memory;
use crate::base::token::Dtype;
use crate::chat::overlaps;
use crate::encode::{Fragment, SpeltSpecial, Surfaces, Unencodable};

/// What becomes of the special tokens that a text spells.
#[derive(Clone, Copy)]
pub enum Specials<'t> {
    Text,
    Tokens,
    /// They are text where they touch one of these ranges, which rise.
    TokensOutside(&'t [Range<usize>]),
}

#[derive(Default)]
pub struct MaskedIds {
    pub ids: Vec<u32>,
    /// 1 for each id that is supervised, and else 0.
    pub mask: Vec<u8>,
    /// Whether a special token that the record spelt has stayed text.
    pub has_typed_special: bool,
}

pub struct Masker<'a> {
    source: IdSource<'a>,
    surfaces: &'a Surfaces,
    dtype: Dtype,
    stored: Buffer,
    ends: Vec<u32>,
}

/// How one text is encoded.
struct Cutting<'t> {
    text: &'t str,
    /// Those of its special tokens that become ids.
    tokens: Vec<SpeltSpecial>,
    /// Whether those are put in here, since the tokenizer would take others too.
    is_piecewise: bool,
    has_typed: bool,
}

impl<'a> Masker<'a> {
    pub fn new(source: IdSource<'a>, surfaces: &'a Surfaces, dtype: Dtype) -> Self {
        Self {
            source,
            surfaces,
            dtype,
            stored: Buffer::default(),
            ends: Vec::new(),
        }
    }

    /// A token is supervised if any of it lies in one of `supervised`, which rise.
    pub fn encode(
        &mut self,
        text: &str,
        specials: Specials,
        supervised: &[Range<usize>],
    ) -> Result<MaskedIds, Unencodable> {
        let (cutting, ids) = self.cut(text, specials)?;
        let mut ends = std::mem::take(&mut self.ends);
        self.surfaces.ends_of(&ids, &mut ends);
        let edges = supervised.iter().flat_map(|range| [range.start, range.end]);
        let edges = match self.surfaces.are_exact && ends.last() == Some(&(text.len() as u32)) {
            true => edges.map(|edge| edge as u32).collect(),
            false => self.measured(edges, &cutting, &ids, &ends)?,
        };
        let mut mask = vec![0; ids.len()];
        for &[start, end] in edges.as_chunks().0 {
            let first = ends.partition_point(|&token_end| token_end <= start);
            let last = ends.partition_point(|&token_end| token_end < end);
            if start < end && first < ids.len() {
                mask[first..=last.min(ids.len() - 1)].fill(1);
            }
        }
        self.ends = ends;
        Ok(MaskedIds {
            ids,
            mask,
            has_typed_special: cutting.has_typed,
        })
    }

    /// Where places of the text are among its tokens, which do not spell it byte for byte.
    fn measured(
        &mut self,
        places: impl Iterator<Item = usize>,
        cutting: &Cutting,
        ids: &[u32],
        ends: &[u32],
    ) -> Result<Vec<u32>, Unencodable> {
        let specials: Vec<_> = (0..ids.len())
            .filter(|&it| self.surfaces.is_special(ids[it]))
            .collect();
        let are_aligned = specials
            .iter()
            .map(|&it| ids[it])
            .eq(cutting.tokens.iter().map(|it| it.id));
        let (mut measured, mut ends_again) = (Vec::new(), Vec::new());
        for at in places {
            if at == cutting.text.len() {
                measured.push(ends.last().copied().unwrap_or(0));
                continue;
            }
            // Only what follows the last special token has to be encoded again.
            let passed = cutting
                .tokens
                .partition_point(|token| token.range.end <= at);
            let (start, before) = match passed.checked_sub(1).filter(|_| are_aligned) {
                Some(last) => {
                    let before = specials[last].checked_sub(1).map_or(0, |it| ends[it]);
                    (cutting.tokens[last].range.start, before)
                }
                None => (0, 0),
            };
            let again = self.ids_of(cutting, start..at)?;
            self.surfaces.ends_of(&again, &mut ends_again);
            measured.push(before + ends_again.last().unwrap_or(&0));
        }
        Ok(measured)
    }

    fn cut<'t>(
        &mut self,
        text: &'t str,
        specials: Specials,
    ) -> Result<(Cutting<'t>, Vec<u32>), Unencodable> {
        let spelt = self.surfaces.specials_in(text);
        let (typed, tokens): (Vec<_>, Vec<_>) = match specials {
            Specials::Text => Default::default(),
            Specials::Tokens => (Vec::new(), spelt.collect()),
            Specials::TokensOutside(ranges) => spelt.partition(|it| overlaps(ranges, &it.range)),
        };
        let mut cutting = Cutting {
            text,
            tokens,
            has_typed: !typed.is_empty(),
            is_piecewise: !typed.is_empty() || matches!(specials, Specials::Text),
        };
        let mut ids = self.ids_of(&cutting, 0..text.len())?;
        if !matches!(specials, Specials::TokensOutside(_)) {
            return Ok((cutting, ids));
        }
        // A normaliser can make a special token out of other letters.
        let special_ids = ids.iter().filter(|&&id| self.surfaces.is_special(id));
        let is_trusted = cutting.is_piecewise || self.surfaces.are_exact;
        if !is_trusted && special_ids.count() > cutting.tokens.len() {
            cutting.is_piecewise = true;
            ids = self.ids_of(&cutting, 0..text.len())?;
        }
        // And a model can have one in its vocabulary as an ordinary word.
        let mut checked = Vec::new();
        for special in &typed {
            if checked.contains(&special.id) {
                continue;
            }
            checked.push(special.id);
            let own = cutting.tokens.iter().filter(|it| it.id == special.id);
            if ids.iter().filter(|&&id| id == special.id).count() > own.count() {
                let spelt = &text[special.range.clone()];
                return Err(format!("the tokenizer cannot keep {spelt:?} as text").into());
            }
        }
        Ok((cutting, ids))
    }

    fn ids_of(&mut self, cutting: &Cutting, range: Range<usize>) -> Result<Vec<u32>, Unencodable> {
        self.stored.clear();
        let mut ids = Vec::new();
        if cutting.is_piecewise {
            self.store_piecewise(cutting, range)?;
        } else {
            let fragment = Fragment {
                text: &cutting.text[range.clone()],
                offset: range.start,
                has_specials: true,
            };
            self.source.encode(fragment, self.dtype, &mut self.stored)?;
        }
        let count = self.stored.len / self.dtype.bytes();
        memory::reserve(&mut ids, count);
        ids.resize(count, 0);
        (self.dtype).zip(self.stored.filled(), &mut ids, |id, slot| *slot = id);
        Ok(ids)
    }

    fn store_piecewise(
        &mut self,
        cutting: &Cutting,
        range: Range<usize>,
    ) -> Result<(), Unencodable> {
        let is_within =
            |it: &&SpeltSpecial| range.start <= it.range.start && it.range.end <= range.end;
        let tokens = cutting.tokens.iter().filter(is_within);
        let (mut offset, mut strips_start) = (range.start, false);
        for token in tokens.map(Some).chain([None]) {
            let mut text = &cutting.text[offset..token.map_or(range.end, |it| it.range.start)];
            if strips_start {
                text = text.trim_start();
            }
            if token.is_some_and(|token| token.strips.0) {
                text = text.trim_end();
            }
            let fragment = Fragment {
                text,
                offset,
                has_specials: false,
            };
            self.source.encode(fragment, self.dtype, &mut self.stored)?;
            if let Some(token) = token {
                self.dtype.store(&[token.id], &mut self.stored);
                (offset, strips_start) = (token.range.end, token.strips.1);
            }
        }
        Ok(())
    }
}
