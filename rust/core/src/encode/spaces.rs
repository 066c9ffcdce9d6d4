//! What happens to spaces between normalising and splitting.
//!
//! SentencePiece's BPE has `▁` for each space. Writing that out makes words two bytes longer, and
//! takes about as long as encoding them. So the text keeps its spaces, each `▁` of its own becomes
//! one too, and the model reads them all as `▁`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use super::vocabulary::AddedToken;
use crate::base::memory;

pub const METASPACE: char = '▁';

/// Which stretches of text between added tokens get a space in front, if they have none.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Leading {
    #[default]
    Never,
    First,
    Always,
}

#[derive(Clone, Copy, Default)]
pub struct Spaces {
    pub leading: Leading,
    pub are_metaspace: bool,
}

impl Spaces {
    /// Rewrites a BPE's steps, in the engine's spelling, to work on text that has kept its spaces.
    /// None, and no change, unless they turn every space into `▁` and all have such a form.
    pub fn keep(
        normalizers: &mut Vec<Value>,
        splits: &mut Vec<Value>,
        matchable: &[&AddedToken],
    ) -> Option<Self> {
        let replacement = |from: &str, to: &str| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
        let replaces_spaces = |step: &Value| *step == replacement(" ", "▁");
        let mut kept = normalizers.clone();
        let metaspace = kept.pop_if(|step| {
            step["type"] == "MetaspaceNormalizer"
                && step["replacement"] == "▁"
                && step["drop_whitespace"] != true
        });
        let leading = match &metaspace {
            Some(step) => Leading::deserialize(&step["prepend"]).ok()?,
            None => kept
                .last()
                .filter(|step| replaces_spaces(step))
                .map(|_| Leading::Never)?,
        };
        // After any other normaliser, the start of the text cannot be told.
        let keeps_start = |step: &Value| step["type"] == "Prepend" || replaces_spaces(step);
        if leading == Leading::First && !kept.iter().all(keeps_start) {
            return None;
        }

        let mut kept_splits = Vec::new();
        for step in splits.iter() {
            let is_plain = step["type"] == "Split" && step["invert"] != true;
            match step["pattern"]["String"].as_str().filter(|_| is_plain)? {
                // Gemma splits at spaces when there are none left.
                " " => {}
                "▁" => {
                    let mut step = step.clone();
                    step["pattern"]["String"] = " ".into();
                    kept_splits.push(step);
                }
                _ => return None,
            }
        }

        // A token that strips would take spaces, where it takes no `▁`.
        let strips = |token: &&AddedToken| token.normalized && (token.lstrip || token.rstrip);
        if let [earlier @ .., last] = &mut kept[..]
            && replaces_spaces(last)
            && !matchable.iter().any(strips)
        {
            *last = replacement("▁", " ");
            if let Some(step) = earlier.last_mut().filter(|step| step["prepend"] == "▁") {
                step["prepend"] = " ".into();
            }
        }
        (*normalizers, *splits) = (kept, kept_splits);
        Some(Self {
            leading,
            are_metaspace: true,
        })
    }

    pub fn apply(self, stretch: &str, is_first: bool) -> Cow<'_, str> {
        let mut stretch = Cow::Borrowed(stretch);
        if self.are_metaspace && stretch.contains("▁") {
            memory::require_for(&stretch, 3);
            stretch = stretch.replace(METASPACE, " ").into();
        }
        let leads = self.leading == Leading::Always || self.leading == Leading::First && is_first;
        if leads && !stretch.starts_with(' ') {
            memory::require_for(&stretch, 1);
            stretch = [" ", &stretch].concat().into();
        }
        stretch
    }
}
