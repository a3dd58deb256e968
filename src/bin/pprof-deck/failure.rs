//! How the command ends when it cannot do its work.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    /// Input that cannot be read, or output that cannot be written. Status 1.
    Work(pprof_deck::Error),
    /// Arguments that cannot be right. Status 2, as for those that the parser refuses.
    Usage(String),
    /// The reader has seen enough, as `head` does. That is no fault.
    ClosedPipe,
}

impl Failure {
    /// An error that is about a file.
    pub fn at(path: &Path, error: impl Into<pprof_deck::Error>) -> Self {
        let error = error.into();
        if error.io_kind() == Some(io::ErrorKind::BrokenPipe) {
            return Self::ClosedPipe;
        }
        Self::Work(pprof_deck::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    pub fn report(self) -> ExitCode {
        let (message, status) = match self {
            Self::Work(error) => (error.to_string(), 1),
            Self::Usage(message) => (message, 2),
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        tell(format_args!("pprof-deck: {message}"));
        ExitCode::from(status)
    }
}

impl From<pprof_deck::Error> for Failure {
    fn from(error: pprof_deck::Error) -> Self {
        if error.io_kind() == Some(io::ErrorKind::BrokenPipe) { Self::ClosedPipe } else { Self::Work(error) }
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic when nobody reads that.
pub fn tell(line: impl Display) {
    _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
