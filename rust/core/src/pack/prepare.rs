//! All the work on a block that needs no other block: fields, filters, hashes and ids.

use std::ops::{ControlFlow, Range};

use super::{Encoding, Run};
use crate::buffer::Buffer;
use crate::encode::{self, CacheSize, Unencodable};
use crate::read::{self, Block, Extent, Kind, MAX_RECORD_BYTES, Record, Shape};
use crate::select::{Candidate, Judge, Reason, Verdict, text};
use crate::store::DocumentsHash;
use crate::{Error, Result};

pub struct Document {
    /// The line or row, from 0 within the block.
    pub place: u64,
    pub verdict: Verdict,
    pub text_hash: u128,
    pub tokens_hash: DocumentsHash,
    /// Where its stored ids, or its text, are in the block's data.
    pub data: Range<usize>,
    pub text_bytes: u32,
    /// How often the text spells EOS, where that hints at a forgotten separator.
    pub eos_texts: u32,
    /// The model made a marker's id out of the text.
    pub has_marker: bool,
}

/// A block's records as documents. Kept ones still await the ordered step, if there is one.
#[derive(Default)]
pub struct Prepared {
    pub documents: Vec<Document>,
    pub data: Buffer,
    /// What is wrong with each document dropped as an error, by its index.
    pub problems: Vec<(usize, String)>,
    /// The run stops at the last document, or with this error after it, unless a limit comes first.
    pub is_fatal: bool,
    pub failure: Option<Error>,
    pub segment: usize,
    pub extent: Extent,
    pub places: u64,
    pub counted_in: &'static str,
    /// Nothing of its unit follows.
    pub is_last: bool,
}

impl Prepared {
    pub fn clear(&mut self) {
        self.documents.clear();
        self.data.clear();
        self.problems.clear();
        (self.is_fatal, self.failure, self.is_last) = (false, None, false);
    }

    pub fn memory(&self) -> usize {
        self.data.len + self.documents.len() * size_of::<Document>() + (16 << 10)
    }

    fn push(&mut self, place: u64, verdict: Verdict) {
        self.documents.push(Document {
            place,
            verdict,
            text_hash: 0,
            tokens_hash: DocumentsHash::default(),
            data: 0..0,
            text_bytes: 0,
            eos_texts: 0,
            has_marker: false,
        });
    }

    /// Drops document `index` as an error. Breaks if the run cannot go past it.
    fn reject(&mut self, index: usize, cause: String, skip: bool) -> ControlFlow<()> {
        self.documents[index].verdict = Verdict::Drop(Reason::Error);
        let earlier = self.problems.partition_point(|problem| problem.0 < index);
        self.problems.insert(earlier, (index, cause));
        if skip {
            return ControlFlow::Continue(());
        }
        self.cut_after(index);
        self.is_fatal = true;
        ControlFlow::Break(())
    }

    fn cut_after(&mut self, index: usize) {
        self.documents.truncate(index + 1);
        self.problems.retain(|problem| problem.0 <= index);
        (self.is_fatal, self.failure, self.is_last) = (false, None, true);
    }

    pub fn candidates(&self, id_bytes: usize) -> impl Iterator<Item = Candidate> {
        self.documents
            .iter()
            .filter_map(move |document| document.candidate(id_bytes))
    }

    /// Takes the ordered step. Whatever follows the document that closes the splits never shows.
    pub fn submit(
        &mut self,
        judge: &mut dyn Judge,
        holdout: Option<usize>,
        id_bytes: usize,
    ) -> Result<()> {
        for index in 0..self.documents.len() {
            if let Some(ahead) = self.documents.get(index + 8) {
                judge.expect(holdout, ahead.text_hash);
            }
            if let Some(candidate) = self.documents[index].candidate(id_bytes) {
                let decision = judge.decide(holdout, candidate)?;
                self.documents[index].verdict = decision.verdict;
                if decision.is_last {
                    self.cut_after(index);
                    self.places = self.documents[index].place + 1;
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Document {
    fn candidate(&self, id_bytes: usize) -> Option<Candidate> {
        let tokens = (self.data.len() / id_bytes) as u64;
        matches!(self.verdict, Verdict::Keep(_)).then_some(Candidate {
            hash: self.text_hash,
            tokens,
        })
    }
}

/// One thread's means of preparing blocks.
pub struct Preparer<'a> {
    run: Run<'a>,
    encoding: Option<encode::Scratch>,
    collapsed: Vec<u8>,
    look_for_eos: Option<memchr::memmem::Finder<'a>>,
}

type Ids = Result<Vec<u32>, Unencodable>;

impl<'a> Preparer<'a> {
    pub fn new(run: Run<'a>) -> Result<Self> {
        let encoding = match run.encoding {
            Encoding::Native(tokenizer) => Some(tokenizer.scratch(CacheSize::CORPUS)?),
            _ => None,
        };
        Ok(Self {
            run,
            encoding,
            collapsed: Vec::new(),
            look_for_eos: None,
        })
    }

    pub fn prepare(
        &mut self,
        block: &Block,
        scratch: &mut read::Scratch,
        out: &mut Prepared,
    ) -> Result<()> {
        let job = self.run.job;
        let eos_text = job
            .eos_text
            .as_ref()
            .filter(|_| block.shape == Shape::Texts);
        self.look_for_eos = eos_text.map(memchr::memmem::Finder::new);
        let needs_host = job.transform || matches!(self.run.encoding, Encoding::ByHost);
        let mut waiting = Vec::new();
        out.extent = block.extent;
        out.counted_in = block.counted_in();
        out.places = block.for_each(&job.reading, scratch, &mut |place, record| {
            let index = out.documents.len();
            out.push(place, Verdict::Drop(Reason::Where));
            let text = record.and_then(|record| {
                let wanted = job
                    .selection
                    .conditions
                    .iter()
                    .all(|condition| condition.matches(&record));
                wanted.then(|| self.text_of(&record)).transpose()
            });
            match text {
                Err(cause) => return out.reject(index, cause, job.skip_errors),
                Ok(None) => {}
                Ok(Some(None)) => out.documents[index].verdict = Verdict::Drop(Reason::Blank),
                Ok(Some(Some(text))) if needs_host => waiting.push((index, text.to_owned())),
                Ok(Some(Some(text))) => return self.finish(index, text, None, out),
            }
            ControlFlow::Continue(())
        });
        if let Some(fault) = block.fault.as_ref().filter(|_| !out.is_fatal) {
            out.push(out.places, Verdict::Drop(Reason::Error));
            let skip = job.skip_errors && fault.skippable;
            let _ = out.reject(out.documents.len() - 1, fault.cause.clone(), skip);
        }
        if waiting.is_empty() {
            Ok(())
        } else {
            self.finish_through_host(waiting, out)
        }
    }

    /// The first text field that is not empty. None where all are null.
    fn text_of<'r>(&self, record: &Record<'r>) -> Result<Option<&'r str>, String> {
        let reading = &self.run.job.reading;
        let names = &reading.fields[..reading.text_fields];
        let mut fallback = Err(());
        for (index, name) in names.iter().enumerate() {
            let found = match record.field(index) {
                (Kind::Missing, _) => continue,
                (Kind::Null, _) => {
                    fallback = fallback.or(Ok(None));
                    continue;
                }
                (Kind::Text, []) => {
                    fallback = Ok(Some(""));
                    continue;
                }
                (Kind::Text, bytes) if bytes.len() > MAX_RECORD_BYTES => {
                    return Err("the document is over the limit of 256 MB".into());
                }
                (Kind::Text, bytes) => return checked_utf8(bytes).map(Some),
                (Kind::Number, _) => "a number",
                (Kind::Bool, _) => "a boolean",
                (Kind::List, _) => "a list",
                (Kind::Object, _) => "an object",
            };
            return Err(format!(
                "the field {name:?} is {found}, not text. Name a text field with --field"
            ));
        }
        fallback.map_err(|()| {
            let mut has = record.field_names();
            has.truncate(30);
            format!(
                "no field {:?}; the record has {has:?}. Name one with --field",
                names.join(",")
            )
        })
    }

    fn finish_through_host(
        &mut self,
        mut waiting: Vec<(usize, String)>,
        out: &mut Prepared,
    ) -> Result<()> {
        let Run {
            job,
            host,
            encoding,
            ..
        } = self.run;
        if job.transform {
            let texts: Vec<&str> = waiting.iter().map(|(_, text)| &**text).collect();
            let (results, failure) = host.transform(&texts)?;
            if let Some(&(failed, _)) = waiting.get(results.len()) {
                out.cut_after(failed);
                out.failure = failure;
                waiting.truncate(results.len());
            }
            let mut results = results.into_iter();
            waiting.retain_mut(|(index, text)| {
                out.documents[*index].verdict = Verdict::Drop(Reason::Transform);
                results
                    .next()
                    .flatten()
                    .map(|result| *text = result)
                    .is_some()
            });
        }
        let mut encoded = match encoding {
            Encoding::ByHost => host.encode(
                &waiting
                    .iter()
                    .map(|(_, text)| self.trim(text))
                    .collect::<Vec<_>>(),
            )?,
            _ => Vec::new(),
        }
        .into_iter();
        let _ = waiting
            .iter()
            .try_for_each(|(index, text)| self.finish(*index, text, encoded.next(), out));
        Ok(())
    }

    fn trim<'t>(&self, text: &'t str) -> &'t str {
        if self.run.job.selection.strip {
            text::strip(text)
        } else {
            text
        }
    }

    fn finish(
        &mut self,
        index: usize,
        text: &str,
        ids: Option<Ids>,
        out: &mut Prepared,
    ) -> ControlFlow<()> {
        let (selection, text) = (&self.run.job.selection, self.trim(text));
        let (document, start) = (&mut out.documents[index], out.data.len);
        document.verdict = if text.chars().all(text::is_space) {
            Verdict::Drop(Reason::Blank)
        } else if !text::has_chars(text, selection.min_chars) {
            Verdict::Drop(Reason::MinChars)
        } else {
            match self.store(text, ids, document, &mut out.data) {
                Ok(verdict) => verdict,
                Err(cause) => {
                    out.data.len = start;
                    let cause = format!("the text cannot be encoded: {cause}");
                    return out.reject(index, cause, self.run.job.skip_errors);
                }
            }
        };
        ControlFlow::Continue(())
    }

    fn store(
        &mut self,
        text: &str,
        ids: Option<Ids>,
        document: &mut Document,
        data: &mut Buffer,
    ) -> Result<Verdict, Unencodable> {
        let (job, start) = (self.run.job, data.len);
        let is_sample = matches!(self.run.encoding, Encoding::Text);
        if is_sample {
            data.push(text.as_bytes());
        } else {
            job.dtype.store(job.markers.bos.as_slice(), data);
            let body = data.len;
            match (self.run.encoding, &mut self.encoding) {
                (Encoding::Native(tokenizer), Some(scratch)) => {
                    tokenizer.encode(text, scratch, data)?
                }
                _ => job.dtype.store(&ids.ok_or("no ids came back")??, data),
            }
            if data.len == body {
                data.len = start;
                return Ok(Verdict::Drop(Reason::NoTokens));
            }
            document.has_marker = job
                .markers
                .ids()
                .any(|id| job.dtype.contains(&data.filled()[body..], id));
            job.dtype.store(job.markers.eos.as_slice(), data);
            document.tokens_hash = DocumentsHash::of(&data.filled()[start..]);
        }
        if is_sample || job.selection.needs_hashes() {
            document.text_hash = text::collapsed_hash(text, &mut self.collapsed);
        }
        if let Some(eos) = &self.look_for_eos {
            document.eos_texts = eos.find_iter(text.as_bytes()).count() as u32;
        }
        document.data = start..data.len;
        document.text_bytes = text.len() as u32;
        Ok(Verdict::Keep(job.selection.split_of(document.text_hash)))
    }
}

fn checked_utf8(bytes: &[u8]) -> Result<&str, String> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| {
        let sound = &bytes[..error.valid_up_to()];
        let line = memchr::memchr_iter(b'\n', sound).count() + 1;
        let byte = bytes[sound.len()];
        format!(
            "invalid UTF-8 (byte {byte:#04x} on line {line} of the text). Convert the file to UTF-8"
        )
    })
}
