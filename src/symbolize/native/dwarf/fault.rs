//! Why a part of the debug info was not read.

use std::fmt;

pub(super) type Parsed<T> = Result<T, Fault>;

/// Unlike [`crate::Error`], it can be made from gimli's errors without putting them into the public API.
#[derive(Debug)]
pub(super) enum Fault {
    Syntax(gimli::Error),
    /// A read or a decompression failed. The error names the file.
    Unreadable(crate::Error),
    Invalid(&'static str),
}

impl Fault {
    pub const CUT_SHORT: Self = Self::Invalid("an entry runs past the end of its section");
    pub const BAD_REFERENCE: Self = Self::Invalid("a reference leads nowhere");
}

impl From<gimli::Error> for Fault {
    fn from(error: gimli::Error) -> Self {
        Self::Syntax(error)
    }
}

impl From<crate::Error> for Fault {
    fn from(error: crate::Error) -> Self {
        Self::Unreadable(error)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(error) => error.fmt(f),
            Self::Unreadable(error) => error.fmt(f),
            Self::Invalid(why) => f.write_str(why),
        }
    }
}

/// The first fault of some work that goes on without the damaged part.
#[derive(Default)]
pub(super) struct FirstFault(pub Option<Fault>);

impl FirstFault {
    /// The value, if there is one.
    pub fn ok<T>(&mut self, result: Parsed<T>) -> Option<T> {
        result.map_err(|fault| _ = self.0.get_or_insert(fault)).ok()
    }
}
