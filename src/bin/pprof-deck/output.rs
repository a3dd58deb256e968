//! Writes the result.

use crate::args::{Common, Writing};
use crate::destination::Destination;
use crate::failure::{Failure, Result, tell};
use pprof_deck::{Profile, WriteOptions};

pub struct Output<'a> {
    writing: &'a Writing,
    common: &'a Common,
    destination: Destination,
}

impl<'a> Output<'a> {
    pub fn new(writing: &'a Writing, common: &'a Common) -> Result<Self> {
        let destination = Destination::new(&writing.output).map_err(|error| Failure::at(&writing.output, error))?;
        if destination.is_terminal() {
            return Err(Failure::Usage("pprof is binary, and the output is a terminal; name a file".into()));
        }
        Ok(Self { writing, common, destination })
    }

    pub fn write(&self, profile: &Profile) -> Result<()> {
        let options = WriteOptions::new().with_threads(self.common.threads());
        let written = self.destination.write(|out| profile.write_with(out, &options));
        written.map_err(|error| Failure::at(&self.writing.output, error))?;
        match (self.common.quiet, self.common.verbose) {
            (true, _) => {}
            (_, true) => tell(format_args!("{:#}", profile.diagnostics())),
            _ => tell(profile.diagnostics()),
        }
        Ok(())
    }
}
