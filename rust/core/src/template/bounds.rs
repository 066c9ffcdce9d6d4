//! What one rendering may use. Nothing here depends on the machine or the clock.

use std::cell::Cell;

use minijinja::Value;

use super::dict::pairs_of;
use super::fault::{Outcome, Stop, too_large};
use super::kind::{PyKind, items_of, kind_of};

pub const ITEM_BYTES: usize = size_of::<Value>();
/// Some templates look through all messages for each message. Beyond this many they get no more.
const MAX_PAIRED_MESSAGES: usize = 10_000;

#[derive(Clone, Copy)]
pub struct RenderBounds {
    /// minijinja's measure of time: about one for an instruction, or for 64 bytes handled.
    pub fuel: u64,
    /// Of one string or list, and of the finished text.
    pub value_bytes: usize,
    /// Of all that is allocated or scanned, and again of all that is printed.
    total_bytes: usize,
}

impl RenderBounds {
    /// Enough for nearly every conversation, which then need not be measured.
    pub const USUAL: Self = Self {
        fuel: 1_000_000,
        value_bytes: 4 << 20,
        total_bytes: 32 << 20,
    };

    pub fn of(context: &Value) -> Self {
        let size = size_in_bytes(context);
        let messages = context.get_attr("messages").ok().and_then(|all| all.len());
        let pairs = messages.unwrap_or(0).min(MAX_PAIRED_MESSAGES).pow(2);
        Self {
            fuel: 20_000_000 + 64 * (size + pairs) as u64,
            value_bytes: (16 << 20) + 16 * size,
            total_bytes: (128 << 20) + 32 * size,
        }
    }

    /// Starts a rendering on this thread.
    pub fn apply(self) {
        VALUE_BYTES.set(self.value_bytes);
        UNSPENT.set(self.total_bytes);
        UNPRINTED.set(self.total_bytes);
    }
}

// minijinja offers no way to hand state to a rendering's filters but a look-up by name.
thread_local! {
    static VALUE_BYTES: Cell<usize> = const { Cell::new(0) };
    static UNSPENT: Cell<usize> = const { Cell::new(0) };
    static UNPRINTED: Cell<usize> = const { Cell::new(0) };
}

fn size_in_bytes(value: &Value) -> usize {
    let inner = match kind_of(value) {
        PyKind::Str(text) => text.len(),
        PyKind::List | PyKind::Tuple => items_of(value).map(|item| size_in_bytes(&item)).sum(),
        PyKind::Dict => pairs_of(value)
            .map(|(key, member)| size_in_bytes(&key) + size_in_bytes(&member))
            .sum(),
        _ => 0,
    };
    ITEM_BYTES + inner
}

pub fn value_limit() -> usize {
    VALUE_BYTES.get()
}

pub fn spend(bytes: usize) -> Outcome<()> {
    let left = UNSPENT.get().checked_sub(bytes);
    UNSPENT.set(left.ok_or_else(|| Stop::Spent.because(""))?);
    Ok(())
}

/// For work that is much slower than copying so many bytes.
pub fn spend_slowly(bytes: usize) -> Outcome<()> {
    spend(bytes.saturating_mul(8))
}

pub fn refund(bytes: usize) {
    UNSPENT.set(UNSPENT.get() + bytes);
}

pub fn check_size(bytes: usize, limit: usize) -> Outcome<()> {
    if bytes > limit { too_large() } else { Ok(()) }
}

/// Comes before a string of this size is made.
pub fn claim(bytes: usize) -> Outcome<()> {
    check_size(bytes, value_limit())?;
    spend(bytes)
}

pub fn claim_items(count: usize) -> Outcome<()> {
    claim(count.saturating_mul(ITEM_BYTES))
}

/// For a string whose size was not known before.
pub fn claimed(text: impl AsRef<str>) -> Outcome {
    claim(text.as_ref().len())?;
    Ok(text.as_ref().into())
}

/// minijinja keeps what macros and blocks print in buffers of its own, so it is counted here.
pub fn count_printed(bytes: usize) -> Outcome<()> {
    let Some(left) = UNPRINTED.get().checked_sub(bytes) else {
        return too_large();
    };
    UNPRINTED.set(left);
    Ok(())
}
