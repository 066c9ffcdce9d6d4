//! What is wrong with a piece of JSON, and where.

pub const ENDS_EARLY: &str = "broken JSON: it ends early";

#[derive(Debug)]
pub struct Problem {
    pub at: usize,
    pub cause: &'static str,
}

impl Problem {
    pub fn new(at: usize, cause: &'static str) -> Self {
        Self { at, cause }
    }
}
