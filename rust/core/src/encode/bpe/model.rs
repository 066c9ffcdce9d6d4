//! A loaded BPE model, and the way of a batch of words through its parts.

use serde::Deserialize;
use serde_json::Value;
use tk_encode::pipeline::Span;

use super::lanes::{LONGEST, Lanes};
use super::merges::{Merges, NO_MERGE, Rank};
use super::speller::{BpeOptions, Speller};
use super::windows::{TooNarrow, Windows};
use super::{Script, Seams};
use crate::base::backports::array_windows;
use crate::base::control::Control;
use crate::base::table::Table;
use crate::encode::cache::WordIds;
use crate::encode::listing::{MergeList, TokenList};
use crate::encode::{Unencodable, Vocabulary};

/// The symbols that a long word's windows share at first.
const FIRST_OVERLAP: usize = 128;

pub struct Bpe {
    speller: Speller,
    merges: Merges,
    ignore_merges: bool,
    /// The short way into a byte-level model: each byte's symbol, and the rank of each two bytes.
    byte_ids: [Option<u32>; 256],
    byte_ranks: Table<Rank>,
    /// Present where a text can be cut into words without a pre-tokenizer.
    pub seams: Option<Seams>,
}

/// One thread's working memory.
#[derive(Default)]
pub struct BpeScratch {
    lanes: Lanes,
    windows: Windows,
    routes: Vec<Route>,
    ids: Vec<u32>,
    written: String,
    whole: Vec<u8>,
}

/// How a word gets its ids.
enum Route {
    Whole(u32),
    Lane(usize),
    Windows,
}

enum Setback {
    TooNarrow,
    Failed(Unencodable),
}

impl From<Unencodable> for Setback {
    fn from(cause: Unencodable) -> Self {
        Self::Failed(cause)
    }
}

impl From<TooNarrow> for Setback {
    fn from(_: TooNarrow) -> Self {
        Self::TooNarrow
    }
}

/// The ids of each merge's left, right and merged token. The last lacks the right one's prefix.
fn numbered(
    listed: &MergeList,
    tokens: &TokenList,
    prefix_bytes: usize,
) -> Result<Vec<[u32; 3]>, String> {
    let known = |token: &str| {
        let id = tokens.id(token);
        id.ok_or_else(|| format!("the merged token {token:?} is unknown"))
    };
    let number = |[left, right, both]: [&str; 3]| {
        let made = match prefix_bytes {
            0 => known(both),
            _ => known(&[left, right.get(prefix_bytes..).unwrap_or_default()].concat()),
        };
        Ok([known(left)?, known(right)?, made?])
    };
    listed.iter().map(number).collect()
}

impl Bpe {
    pub fn new(
        vocabulary: &Vocabulary,
        model: &Value,
        script: Script,
    ) -> Result<Self, Unencodable> {
        let options = BpeOptions::deserialize(model)?;
        let ignore_merges = options.ignore_merges == Some(true);
        let speller = Speller::new(&vocabulary.tokens, options, script);
        let listed = vocabulary.merges.as_ref().ok_or("no merges")?;
        let numbered = numbered(listed, &vocabulary.tokens, speller.prefix.len())?;
        let merges = Merges::new(&numbered, vocabulary.largest_id)?;
        let byte_ids = speller.byte_ids();
        let rank_of_bytes = |pair: usize| match (byte_ids[pair >> 8], byte_ids[pair & 0xff]) {
            (Some(left), Some(right)) => merges.rank(left, right),
            _ => NO_MERGE,
        };
        let can_cut = speller.spells_everything() && !ignore_merges;
        Ok(Self {
            byte_ranks: Table::of((0..1 << 16).map(rank_of_bytes))?,
            seams: can_cut.then(|| Seams::new(listed, script)).flatten(),
            speller,
            merges,
            ignore_merges,
            byte_ids,
        })
    }

    pub fn encode(
        &self,
        text: &[u8],
        words: &[Span],
        scratch: &mut BpeScratch,
        control: &Control,
        out: &mut WordIds,
    ) -> Result<(), Unencodable> {
        scratch.lanes.clear();
        scratch.routes.clear();
        for word in words {
            let route = self.prepare(&text[word.range()], scratch)?;
            scratch.routes.push(route);
        }
        scratch.lanes.merge(&self.merges);
        for (index, word) in words.iter().enumerate() {
            match scratch.routes[index] {
                Route::Whole(id) => out.store(&[id]),
                Route::Lane(start) => {
                    scratch.ids.clear();
                    scratch.lanes.read(start, &mut scratch.ids);
                    out.store(&scratch.ids);
                }
                Route::Windows => self.encode_long(&text[word.range()], scratch, control, out)?,
            }
            out.end_word();
        }
        Ok(())
    }

    fn prepare(&self, word: &[u8], scratch: &mut BpeScratch) -> Result<Route, Unencodable> {
        let BpeScratch {
            lanes,
            ids,
            written,
            ..
        } = scratch;
        if self.ignore_merges
            && let Some(id) = self.speller.whole(word, &mut scratch.whole)
        {
            return Ok(Route::Whole(id));
        }
        if word.len() > LONGEST {
            return Ok(Route::Windows);
        }
        ids.clear();
        ids.extend(
            word.iter()
                .map_while(|&byte| self.byte_ids[usize::from(byte)]),
        );
        if ids.len() == word.len() {
            let pairs = array_windows(word).map(|&pair| u16::from_be_bytes(pair));
            let ranks = pairs.map(|pair| self.byte_ranks[usize::from(pair)]);
            return Ok(Route::Lane(lanes.add(ids, ranks)));
        }
        ids.clear();
        self.speller.spell(word, written, |id| {
            ids.push(id);
            Ok::<_, Unencodable>(())
        })?;
        if ids.len() > LONGEST {
            return Ok(Route::Windows);
        }
        let ranks = array_windows(ids).map(|&[left, right]| self.merges.rank(left, right));
        Ok(Route::Lane(lanes.add(ids, ranks)))
    }

    fn encode_long(
        &self,
        word: &[u8],
        scratch: &mut BpeScratch,
        control: &Control,
        out: &mut WordIds,
    ) -> Result<(), Unencodable> {
        let BpeScratch {
            windows, written, ..
        } = scratch;
        let (start, mut overlap) = (out.bytes.len, FIRST_OVERLAP);
        loop {
            windows.start(overlap);
            let spelled = self.speller.spell(word, written, |symbol| {
                if windows.push(symbol) {
                    control.check().map_err(Unencodable::from)?;
                    out.store(windows.settle(&self.merges, false)?);
                }
                Ok(())
            });
            match spelled.and_then(|()| Ok(windows.settle(&self.merges, true)?)) {
                Ok(ids) => {
                    out.store(ids);
                    return Ok(());
                }
                Err(Setback::Failed(cause)) => return Err(cause),
                Err(Setback::TooNarrow) => (out.bytes.len, overlap) = (start, overlap * 4),
            }
        }
    }
}
