//! Reads the inputs of `top`, and writes the table that was asked for.

use super::options::TopOptions;
use super::{callers, compare, hottest};
use crate::choose::missing_label;
use crate::combine::{Inputs, about_both};
use crate::failure::{Failure, Result};
use crate::summary::{note, summarize, warn};
use crate::view::View;
use pprof_deck::report::{Grouping, Report};
use pprof_deck::{Error, ErrorKind, Profile};
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub fn run(path: &Path, options: &TopOptions, inputs: &Inputs<'_>) -> Result<()> {
    if options.callers.is_some() && matches!(options.by, Grouping::Label(_)) {
        return Err(Failure::Usage("labels have no callers; use --callers with --label KEY=VALUE instead".into()));
    }
    let report = |profile: &Profile, sample_type: Option<&str>| {
        // Two builds have the same function in different files and lines.
        let by_name = options.by == Grouping::Function && (options.base.is_some() || profile.has_negative_values());
        let grouping = if by_name { Grouping::Name } else { options.by.clone() };
        View { sample_type, grouping, inline_marks: true }.report(profile, inputs.choosing, inputs.common)
    };
    let (base, profile) = match &options.base {
        Some(base) => inputs.pair(base, path, options.normalize).map(|[base, new]| (Some(base), new))?,
        None => (None, inputs.one(path)?),
    };
    if let Grouping::Label(key) = &options.by {
        missing_label(&profile, key, None).into_iter().for_each(|text| note(text, inputs.common));
    }
    let new = report(&profile, options.sample_type.as_deref())?;
    if let Some((base, base_path)) = base.as_ref().zip(options.base.as_ref())
        && !base.sample_types().any(|column| column == new.sample_type())
    {
        let (name, unit) = new.sample_type();
        let message = format!("the sample types differ: only the second has {name}/{unit}");
        return Err(about_both(base_path, path, Error::new(ErrorKind::Mismatch, message)));
    }
    base.iter().for_each(|base| warn(base, inputs.common));
    let base = base.map(|base| report(&base, Some(new.sample_type().0))).transpose()?;
    write(base.as_ref(), &new, options).map_err(|error| Failure::at(Path::new("standard output"), error))?;
    summarize(&profile, inputs.common);
    Ok(())
}

fn write(base: Option<&Report>, report: &Report, options: &TopOptions) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match (base, &options.callers) {
        (Some(base), _) => compare::write(base, report, options, &mut out)?,
        (None, Some(text)) => callers::write(report, text, options, &mut out)?,
        (None, None) => hottest::write(report, options, &mut out)?,
    }
    out.flush()
}
