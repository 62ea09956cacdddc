//! The one error type. Its kind decides the exit code and the HTTP status, which this module does not know.

use itertools::Itertools;

/// Why migtune could not answer. The message names the cause and, where there is one, the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The question is malformed or incomplete.
    #[error("{0}")]
    Usage(String),
    /// A file or a request body holds something wrong or ambiguous.
    #[error("{0}")]
    Input(String),
    /// Nothing matches the question.
    #[error("{0}")]
    NotFound(String),
    /// A file, the history or another server could not be used.
    #[error("{0}")]
    Unavailable(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The error for a file or a server, named by `what`, that could not be used.
    pub(crate) fn io(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Unavailable(format!("{what}: {cause}"))
    }
}

/// An error's message, followed by those of all its sources. Network libraries keep the useful part at the bottom.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .dedup()
        .join(": ")
}
