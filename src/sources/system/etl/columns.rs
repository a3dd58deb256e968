//! The sample types and labels that a trace's sources of samples get.

use super::payload::TIMER;
use super::survey::Survey;
use crate::{Labels, ProfileBuilder, Result};
use foldhash::HashSet;

/// Each sample stores a value for each sample type. Further sources are told apart by their labels only.
const MAX_COLUMNS: usize = 32;

/// How the samples of one source are counted.
pub(super) struct SourceColumn {
    pub source: u32,
    /// The sample type that sums what they stand for.
    pub index: Option<usize>,
    pub labels: Option<Labels>,
    /// What a sample stands for now, in its sample type's unit.
    pub weight: i64,
}

impl SourceColumn {
    pub fn set_interval(&mut self, interval: u32) {
        self.weight = i64::from(interval) * if self.source == TIMER { 100 } else { 1 };
    }
}

/// A column for each source that has samples, by number, and the builder that has their sample types.
pub(super) fn columns(survey: &Survey) -> Result<(Vec<SourceColumn>, ProfileBuilder)> {
    let (mut types, mut columns) = (vec![("samples".to_owned(), "count")], Vec::new());
    let (mut taken, several) = (HashSet::from_iter(["samples".to_owned()]), survey.sampled().count() > 1);
    for (source, details) in survey.sampled() {
        // Servers take only such names for sample types.
        let plain = details.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let (mut name, unit) = match source {
            TIMER => ("cpu".to_owned(), "nanoseconds"),
            _ if plain.is_empty() => (format!("counter_{source}"), "count"),
            _ => (plain, "count"),
        };
        while !taken.insert(name.clone()) {
            name = format!("{name}_{source}");
        }
        let labels = several.then(|| Labels::new([("event", &name)]));
        let index = (types.len() <= MAX_COLUMNS).then_some(types.len());
        types.extend(index.map(|_| (name, unit)));
        let mut column = SourceColumn { source, index, labels, weight: 0 };
        column.set_interval(survey.interval(source));
        columns.push(column);
    }
    let mut builder = ProfileBuilder::new(types.iter().map(|(name, unit)| (name.as_str(), *unit)))?;
    if let (Some((name, unit)), Some(first)) = (types.get(1), columns.first()) {
        builder.set_default_sample_type(name)?;
        builder.set_period((name, unit), first.weight);
    }
    Ok((columns, builder))
}
