//! Why a rendering in Rust stopped, which decides whether Jinja2 is asked.

use minijinja::{Error, ErrorKind, Value};

pub const TOO_LARGE: &str = "the template makes too large a text or value";

pub type Outcome<T = Value> = Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Stop {
    #[error("Jinja2 fails here too")]
    Certain,
    #[error("a bound was exceeded")]
    Bound,
    /// What has been freed since is not known, so this proves no excess.
    #[error("more was allocated than can be vouched for")]
    Spent,
    #[error("only Jinja2 can tell")]
    Unsure,
}

impl Stop {
    #[cold]
    pub fn because(self, cause: impl Into<String>) -> Error {
        Error::new(ErrorKind::InvalidOperation, cause.into()).with_source(self)
    }

    pub fn of(error: &Error) -> Self {
        let ours = std::error::Error::source(error).and_then(|source| source.downcast_ref());
        match (ours, error.kind()) {
            (Some(stop), _) => *stop,
            (None, ErrorKind::OutOfFuel) => Self::Bound,
            (None, ErrorKind::UndefinedError | ErrorKind::UnknownFunction) => Self::Certain,
            (None, _) => Self::Unsure,
        }
    }
}

#[cold]
pub fn fails<T>(cause: impl Into<String>) -> Outcome<T> {
    Err(Stop::Certain.because(cause))
}

#[cold]
pub fn unsure<T>() -> Outcome<T> {
    Err(Stop::Unsure.because(""))
}

#[cold]
pub fn too_large<T>() -> Outcome<T> {
    Err(Stop::Bound.because(TOO_LARGE))
}
