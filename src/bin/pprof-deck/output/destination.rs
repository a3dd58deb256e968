//! Where output goes.

use super::interrupt::remove_on_interrupt;
use crate::failure::{Failure, Result};
use pprof_deck::OutputFile;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

pub enum Destination {
    Stdout,
    File(OutputFile),
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        Ok(Self::File(OutputFile::new(path)?.with_temporary_hook(remove_on_interrupt)))
    }

    pub fn is_terminal(&self) -> bool {
        match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::File(file) => file.is_terminal(),
        }
    }

    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> pprof_deck::Result<()>) -> Result<()> {
        match self {
            Self::Stdout => {
                write(&mut io::stdout().lock()).map_err(|error| Failure::at("standard output".as_ref(), error))
            }
            Self::File(file) => Ok(file.write(write)?),
        }
    }
}
