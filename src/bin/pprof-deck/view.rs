//! What `top`, folded stacks and the flame graph have in common: a report of one sample type.

use crate::args::Common;
use crate::choose::Choosing;
use crate::failure::{Failure, Result};
use crate::short::short_names;
use crate::summary::note;
use foldhash::HashMap;
use pprof_deck::report::{Grouping, Report, ReportOptions};
use pprof_deck::{ErrorKind, Profile};

pub struct View<'a> {
    pub sample_type: Option<&'a str>,
    pub grouping: Grouping,
    pub inline_marks: bool,
}

impl View<'_> {
    pub fn report(self, profile: &mut Profile, choosing: &Choosing, common: &Common) -> Result<Report> {
        choosing.hide_short_names(profile);
        let options = ReportOptions::new().with_inline_marks(self.inline_marks).with_grouping(self.grouping);
        let options = choosing.hide.iter().fold(options, ReportOptions::with_hidden);
        let options = self.sample_type.into_iter().fold(options, ReportOptions::with_sample_type);
        let report = Report::new(profile, &options).map_err(|error| match error.kind() {
            ErrorKind::InvalidArgument if self.sample_type.is_some() => {
                Failure::Usage(format!("--sample-type: {error}"))
            }
            _ => error.into(),
        })?;
        report.notes().for_each(|text| note(text, common));
        Ok(report)
    }
}

/// Whether it is the result of `diff`. Its functions are then known by name alone, since two builds have the same
/// function in different files and lines, or inlined in only one.
pub fn is_difference(profile: &Profile) -> bool {
    profile.samples().any(|sample| sample.values().iter().any(|&value| value < 0))
}

/// The names that people see.
pub struct ShownNames<'a>(HashMap<&'a str, String>);

impl<'a> ShownNames<'a> {
    /// `names` are shortened unless `full` is set. Any other name is shown as it is.
    pub fn new(names: impl IntoIterator<Item = &'a str>, full: bool) -> Self {
        Self(if full { HashMap::default() } else { short_names(names) })
    }

    pub fn of<'b>(&'b self, name: &'b str) -> &'b str {
        self.0.get(name).map_or(name, String::as_str)
    }
}
