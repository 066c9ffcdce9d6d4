//! The checked bytes that a thread has read lately. It takes no lock, so a fork leaves none held.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::{Deref, Range};
use std::rc::Rc;

use foldhash::HashMap;

use crate::Result;

const MOST_INDEX_BYTES: usize = 16 << 20;
/// Enough for the tokens and the mask of a row, whose pieces are often neighbours.
const MOST_PASSING: usize = 4;
const MOST_PASSING_BYTES: u64 = 1 << 20;

/// Bytes of one file, as they were read together.
#[derive(Clone)]
struct Extract {
    file: u64,
    start: u64,
    content: Rc<Vec<u8>>,
}

/// Some bytes of a file.
pub struct Held {
    extract: Extract,
    wanted: Range<u64>,
}

#[derive(Default)]
struct Lately {
    /// Single units, by their file and start. When it is full it forgets all.
    index: HashMap<(u64, u64), Extract>,
    index_bytes: usize,
    last_of_index: Option<Extract>,
    passing: VecDeque<Extract>,
}

thread_local! {
    static LATELY: RefCell<Lately> = RefCell::default();
}

impl Extract {
    fn new(file: u64, start: u64, content: Vec<u8>) -> Self {
        let content = Rc::new(content);
        Self {
            file,
            start,
            content,
        }
    }

    #[inline]
    fn get(&self, file: u64, wanted: &Range<u64>) -> Option<&[u8]> {
        let start = wanted
            .start
            .checked_sub(self.start)
            .filter(|_| file == self.file)?;
        self.content
            .get(start as usize..(wanted.end - self.start) as usize)
    }
}

impl Deref for Held {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let within = |at: u64| (at - self.extract.start) as usize;
        &self.extract.content[within(self.wanted.start)..within(self.wanted.end)]
    }
}

/// The `u64` at a byte of an index, if that is where the last read was. A search mostly stays there.
#[inline]
pub fn word_at_hand(file: u64, at: u64) -> Option<u64> {
    LATELY.with_borrow(|lately| {
        let bytes = lately.last_of_index.as_ref()?.get(file, &(at..at + 8))?;
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    })
}

/// `wanted` of a file that is looked into again and again. It lies in the unit that `read` gives,
/// which begins at `start`.
pub fn of_index(
    file: u64,
    start: u64,
    wanted: Range<u64>,
    read: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Held> {
    let extract = match LATELY.with_borrow(|it| it.index.get(&(file, start)).cloned()) {
        Some(extract) => extract,
        None => {
            let extract = Extract::new(file, start, read()?);
            LATELY.with_borrow_mut(|lately| {
                if lately.index_bytes >= MOST_INDEX_BYTES {
                    lately.index.clear();
                    lately.index_bytes = 0;
                }
                lately.index_bytes += extract.content.len();
                lately.index.insert((file, start), extract.clone());
            });
            extract
        }
    };
    LATELY.with_borrow_mut(|lately| lately.last_of_index = Some(extract.clone()));
    Ok(Held { extract, wanted })
}

/// As `of_index`, for bytes that only the next few reads may want too.
pub fn passing(
    file: u64,
    start: u64,
    wanted: Range<u64>,
    read: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Held> {
    let covers = |it: &&Extract| it.get(file, &wanted).is_some();
    if let Some(extract) = LATELY.with_borrow(|it| it.passing.iter().find(covers).cloned()) {
        return Ok(Held { extract, wanted });
    }
    let extract = Extract::new(file, start, read()?);
    if wanted.end - wanted.start <= MOST_PASSING_BYTES {
        LATELY.with_borrow_mut(|lately| {
            lately.passing.truncate(MOST_PASSING - 1);
            lately.passing.push_front(extract.clone());
        });
    }
    Ok(Held { extract, wanted })
}
