//! A job with all that running it takes. `shards`, `survey` and `sample` each add a way to run it.

use super::Job;
use crate::base::control::Control;
use crate::likeness::Benchmarks;
use crate::read::Opener;
use crate::record::Encoding;
use crate::select::{Judge, Progress, Recall, Selector};
use crate::{Error, Result};

/// What a user's `transform` made of a block's texts.
pub struct Transformed {
    /// One for each text, up to the first that failed. None drops the document.
    pub results: Vec<Option<String>>,
    pub failure: Option<Error>,
}

/// What the embedding program does for the pipeline, a block at a time.
pub trait Host: Opener {
    fn transform(&self, texts: &[&str]) -> Result<Transformed>;

    /// Is told the name of each receipt once it is written. While this waits, so does the pack.
    fn take_part(&self, receipt: &str) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Pipeline<'a> {
    pub job: &'a Job,
    pub host: &'a dyn Host,
    pub encoding: Encoding<'a>,
    pub benchmarks: Option<&'a Benchmarks>,
    pub control: &'a Control,
}

impl Pipeline<'_> {
    /// What takes the ordered step, if there is one.
    pub(super) fn judge(
        self,
        progress: Progress,
        recall: &Recall,
    ) -> Result<Option<Box<dyn Judge>>> {
        let selection = &self.job.recipe.selection;
        if !selection.is_ordered() {
            return Ok(None);
        }
        let selector = Selector::new(selection.clone(), progress);
        Ok(Some(Box::new(selector.with_keys(recall, self.control)?)))
    }
}
