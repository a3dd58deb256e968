//! What `top` and folded stacks have in common: a report of one sample type.

use crate::args::Common;
use crate::choose::Choosing;
use crate::failure::{Failure, Result};
use crate::summary::note;
use pprof_deck::Profile;
use pprof_deck::report::{Grouping, Report, ReportOptions};

pub struct View<'a> {
    pub sample_type: Option<&'a str>,
    pub grouping: Grouping,
    pub inline_marks: bool,
}

impl View<'_> {
    pub fn report(self, profile: &Profile, choosing: &Choosing, common: &Common) -> Result<Report> {
        let options = ReportOptions::new().with_inline_marks(self.inline_marks).with_grouping(self.grouping);
        let options = choosing.hide.iter().fold(options, ReportOptions::with_hidden);
        let options = self.sample_type.into_iter().fold(options, ReportOptions::with_sample_type);
        self.sample_type.map(|name| sample_index(profile, name)).transpose()?;
        let report = Report::new(profile, &options)?;
        report.notes().for_each(|text| note(text, common));
        Ok(report)
    }
}

/// The position of the type that `--sample-type` names.
pub fn sample_index(profile: &Profile, name: &str) -> Result<usize> {
    profile.sample_index(name).map_err(|error| Failure::Usage(format!("--sample-type: {error}")))
}
