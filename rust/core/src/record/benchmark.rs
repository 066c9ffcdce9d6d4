//! Reads a benchmark: every text in every record of its sources.

use std::ops::ControlFlow;

use super::field::checked_text;
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::base::memory;
use crate::likeness::{BenchmarkText, BenchmarkTexts};
use crate::read::{
    Block, Format, Opener, ParseScratch, Reader, Reading, Record, Segment, Shape, texts_within,
};
use crate::{Error, Result};

/// Each of `segments` is a whole source. Also gives the format that each was read as.
pub fn read_benchmark(
    segments: &[Segment],
    opener: &dyn Opener,
    control: &Control,
) -> Result<(BenchmarkTexts, Vec<Option<Format>>)> {
    let reading = Reading::of_all_texts()?;
    let (mut benchmark, mut formats) = (BenchmarkTexts::default(), Vec::new());
    let (mut block, mut scratch) = (Block::default(), ParseScratch::default());
    let mut unescaped = Buffer::default();
    for (source, segment) in segments.iter().enumerate() {
        benchmark.sources.push(segment.name.clone());
        let mut reader = Reader::open(segment, &reading, opener, control)?;
        let mut lines = 0;
        loop {
            control.check()?;
            reader.next(&mut block)?;
            let (is_table, mut problem) = (block.shape == Shape::Table, None);
            let places = block.for_each(&reading, &mut scratch, &mut |place, record| {
                let line = lines + place + 1;
                let record = record.map_err(|fault| fault.cause);
                match record
                    .and_then(|record| texts_of(&record, is_table, &reading, &mut unescaped))
                {
                    Ok(texts) => {
                        memory::reserve(&mut benchmark.texts, texts.len());
                        let placed = |text| BenchmarkText { source, line, text };
                        benchmark.texts.extend(texts.into_iter().map(placed));
                        ControlFlow::Continue(())
                    }
                    Err(cause) => {
                        problem = Some((line, cause));
                        ControlFlow::Break(())
                    }
                }
            });
            lines += places;
            let fault = block.fault.take().map(|fault| (lines + 1, fault.cause));
            if let Some((line, cause)) = problem.or(fault) {
                let (name, counted_in) = (&segment.name, block.counted_in());
                let cause = without_options(&cause);
                return Err(Error::Source(format!(
                    "{name}, {counted_in} {line}: {cause}"
                )));
            }
            block.check_failure()?;
            if block.extent.complete {
                break;
            }
        }
        formats.push(block.format);
    }
    Ok((benchmark, formats))
}

/// The texts of a record that are not blank.
fn texts_of(
    record: &Record,
    is_table: bool,
    reading: &Reading,
    scratch: &mut Buffer,
) -> Result<Vec<String>, String> {
    let mut texts = Vec::new();
    record.for_each_text(scratch, &mut |bytes| {
        match checked_text(bytes, reading) {
            Ok(text) => {
                memory::require_for(text, 1);
                texts.push(text.to_owned());
                texts.extend(texts_within(text));
            }
            // A table's binary column may hold text, or else a picture or a sound.
            Err(_) if is_table => {}
            Err(cause) => return Err(cause),
        }
        Ok(())
    })?;
    texts.retain(|text| !text.trim().is_empty());
    Ok(texts)
}

/// A reader's advice names options that hold for the corpus alone.
fn without_options(cause: &str) -> String {
    let is_advice = |sentence: &&str| sentence.contains(" --");
    let mut sentences = cause.split(". ");
    let fact = sentences.next().unwrap_or_default();
    if !sentences.any(|sentence| is_advice(&sentence)) {
        return cause.into();
    }
    format!(
        "{fact}. No reading option holds for a benchmark, so mend it or save it as JSONL in UTF-8"
    )
}
