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

/// Some bytes of a file.
#[derive(Clone)]
pub struct Held {
    content: Rc<Vec<u8>>,
    /// Where in the file `content` starts.
    start: u64,
    wanted: Range<u64>,
}

impl Deref for Held {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let within = |at: u64| (at - self.start) as usize;
        &self.content[within(self.wanted.start)..within(self.wanted.end)]
    }
}

#[derive(Default)]
struct Lately {
    /// Single units, by their file and start. When it is full it forgets all.
    index: HashMap<(u64, u64), Rc<Vec<u8>>>,
    index_bytes: usize,
    /// Each with its file and start.
    passing: VecDeque<(u64, u64, Rc<Vec<u8>>)>,
}

thread_local! {
    static LATELY: RefCell<Lately> = RefCell::default();
}

/// `wanted` of a file that is looked into again and again. It lies in the unit that `read` gives,
/// which begins at `start`.
pub fn of_index(
    file: u64,
    start: u64,
    wanted: Range<u64>,
    read: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Held> {
    let content = match LATELY.with_borrow(|it| it.index.get(&(file, start)).cloned()) {
        Some(content) => content,
        None => {
            let content = Rc::new(read()?);
            LATELY.with_borrow_mut(|lately| {
                if lately.index_bytes >= MOST_INDEX_BYTES {
                    lately.index.clear();
                    lately.index_bytes = 0;
                }
                lately.index_bytes += content.len();
                lately.index.insert((file, start), content.clone());
            });
            content
        }
    };
    Ok(Held {
        content,
        start,
        wanted,
    })
}

/// As `of_index`, for bytes that only the next few reads may want too.
pub fn passing(
    file: u64,
    start: u64,
    wanted: Range<u64>,
    read: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Held> {
    let covers = |(other, start, content): &&(u64, u64, Rc<Vec<u8>>)| {
        *other == file && *start <= wanted.start && wanted.end <= start + content.len() as u64
    };
    let (_, start, content) = match LATELY.with_borrow(|it| it.passing.iter().find(covers).cloned())
    {
        Some(found) => found,
        None => {
            let new = (file, start, Rc::new(read()?));
            if wanted.end - wanted.start <= MOST_PASSING_BYTES {
                LATELY.with_borrow_mut(|lately| {
                    lately.passing.truncate(MOST_PASSING - 1);
                    lately.passing.push_front(new.clone());
                });
            }
            new
        }
    };
    Ok(Held {
        content,
        start,
        wanted,
    })
}
