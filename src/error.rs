//! The crate's one error type.

use std::{fmt, io};

/// A `Result` whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Its text says what, where and, if it can, what to do; match on [`Error::kind`].
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    os_kind: Option<io::ErrorKind>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller passed something that cannot be right, such as two values for three sample types.
    InvalidArgument,
    /// A file or stream is damaged, cut short or not in the format that it claims.
    Malformed,
    /// The input is sound, but of a kind that this build or platform does not handle.
    Unsupported,
    /// Two things that must agree do not: build ids, or the sample types of two profiles.
    Mismatch,
    /// The input is past a stated limit.
    LimitExceeded,
    /// A file or process does not exist.
    NotFound,
    /// Reading or writing failed.
    Io,
}

impl Error {
    /// An error of the host's own, for a [`Symbolizer`](crate::Symbolizer) to return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner { kind, message: message.into(), os_kind: None }))
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The kind of the I/O error behind this one, if there is one: a closed pipe, say.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.0.os_kind
    }

    /// Puts the place in front of the message: `stacks.txt:14: …`.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::LimitExceeded, message)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // Our own readers pass their errors through `io::Read`.
        let error = match error.downcast::<Self>() {
            Ok(own) => return own,
            Err(error) => error,
        };
        let kind = if error.kind() == io::ErrorKind::NotFound { ErrorKind::NotFound } else { ErrorKind::Io };
        Self(Box::new(Inner { kind, message: error.to_string(), os_kind: Some(error.kind()) }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Messages quote the input, and end up on terminals.
        crate::util::text::Printable(&self.0.message).fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}
