//! Adds profiles up, and subtracts one from another.

use super::header::{SharedTypes, ValueType};
use super::sample_type::MILLIONTHS;
use super::sum::{Sum, Term};
use super::{Header, Profile};
use crate::util::text::drop_repeats;
use crate::{Error, Result};
use std::fmt;

/// Adds up profiles one at a time, as [`Profile::merge`] does. Its memory follows the result, not the inputs.
///
/// ```
/// use pprof_deck::{AddressSpace, Merger, ProfileBuilder, Sample};
///
/// let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")])?);
/// let mut hour = Merger::new();
/// for _minute in 0..60 {
///     builder.add(Sample::new(&space, &[0x1234], &[2]))?;
///     hour.add(&builder.take().resolve(&()))?;
/// }
/// assert_eq!(hour.finish()?.totals(), [120]);
/// # Ok::<(), pprof_deck::Error>(())
/// ```
#[derive(Default)]
pub struct Merger {
    sum: Option<Sum>,
    /// How many comments, notes and module reports there were when their repeats were last dropped.
    distinct_remarks: usize,
}

impl Merger {
    /// A sum of no profiles.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a profile.
    ///
    /// # Errors
    ///
    /// If its sample types differ from those of the earlier ones. The sum is then unchanged.
    pub fn add(&mut self, profile: &Profile) -> Result<()> {
        self.add_scaled(profile, 1)
    }

    /// The sum.
    ///
    /// # Errors
    ///
    /// If no profile was added.
    pub fn finish(self) -> Result<Profile> {
        let mut sum = self.sum.ok_or_else(|| Error::invalid("there are no profiles to merge"))?;
        drop_repeated_remarks(&mut sum.tables);
        Ok(sum.finish())
    }

    fn add_scaled(&mut self, profile: &Profile, factor: i32) -> Result<()> {
        let (sum, terms) = match &mut self.sum {
            Some(sum) => {
                let terms = share_columns(sum, &profile.header)?;
                sum.tables.header.absorb(&profile.header);
                (sum, terms)
            }
            none => (none.insert(Sum::new(profile.header.clone())), unchanged_terms(profile)),
        };
        sum.add(profile, &Vec::from_iter(terms.into_iter().map(|term| Term { factor: term.factor * factor, ..term })));
        sum.tables.diagnostics.absorb(&profile.diagnostics);
        // To look for repeats after each of many profiles would take quadratic time.
        if remarks(&sum.tables) > 2 * self.distinct_remarks {
            drop_repeated_remarks(&mut sum.tables);
            self.distinct_remarks = remarks(&sum.tables);
        }
        Ok(())
    }
}

impl fmt::Debug for Merger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Merger").finish_non_exhaustive()
    }
}

/// The number of comments, notes and module reports.
fn remarks(profile: &Profile) -> usize {
    profile.header.comments.len() + profile.diagnostics.notes.len() + profile.diagnostics.modules.len()
}

fn drop_repeated_remarks(profile: &mut Profile) {
    drop_repeats(&mut profile.header.comments);
    profile.diagnostics.join_repeats();
}

fn unchanged_terms(profile: &Profile) -> Vec<Term> {
    (0..profile.columns()).map(|column| Term { column, factor: 1 }).collect()
}

/// The sample types of `own`, with each count in millionths where `other` has it so.
fn in_finer_units(own: &Header, other: &Header) -> Vec<ValueType> {
    let types = own.sample_types.iter().map(|own| {
        let finer = other.sample_types.iter().find(|theirs| theirs.pair() == (&own.name, MILLIONTHS));
        finer.filter(|_| own.unit == "count").unwrap_or(own).clone()
    });
    types.collect()
}

/// What turns a value into the type that [`in_finer_units`] gave it.
fn unit_factor(from: &ValueType, to: &ValueType) -> i32 {
    if from.unit == to.unit { 1 } else { 1_000_000 }
}

/// As [`Header::shared_types`], where a count may also meet millionths.
fn shared_types(own: &Header, other: &Header) -> Result<SharedTypes> {
    let finer = |own, other| Header { sample_types: in_finer_units(own, other), ..Header::default() };
    own.shared_types(other).or_else(|error| finer(own, other).shared_types(&finer(other, own)).map_err(|_| error))
}

/// Leaves the sum with the sample types that it shares with `other`, and returns the terms that add `other` to it.
fn share_columns(sum: &mut Sum, other: &Header) -> Result<Vec<Term>> {
    let (shared, columns) = (shared_types(&sum.tables.header, other)?, sum.tables.columns());
    let factors = |header: &Header, columns: &[usize]| {
        let types = columns.iter().zip(&shared.types);
        Vec::from_iter(types.map(|(&column, to)| unit_factor(&header.sample_types[column], to)))
    };
    let other_factors = factors(other, &shared.other_columns);
    sum.select(&shared.own_columns, columns);
    sum.multiply(&factors(&sum.tables.header, &shared.own_columns));
    sum.tables.header.set_sample_types(shared.types);
    if shared.other_columns.len() < columns.max(other.sample_types.len()) {
        let types = sum.tables.header.type_list();
        let note = format!("only some of the heap profiles have the alloc_ columns, so the result has {types}");
        sum.tables.diagnostics.notes.push(note);
    }
    Ok(shared.other_columns.into_iter().zip(other_factors).map(|(column, factor)| Term { column, factor }).collect())
}

impl Profile {
    /// The sum of the profiles. One binary at different load addresses counts as one.
    ///
    /// It has the earliest time, the summed duration, the largest period, and the first profile's main binary. Where
    /// a numeric label has two units, the second is under `key_unit`. Of heap profiles with and without the `alloc_`
    /// columns it has the columns that they share, and a [note](crate::Diagnostics::notes) says so. A `count` that
    /// meets `millionths` [becomes millionths](Self::match_units). [`Merger`] takes the profiles one at a time.
    ///
    /// # Errors
    ///
    /// If there are none, or their sample types differ in another way.
    pub fn merge<'a>(profiles: impl IntoIterator<Item = &'a Profile>) -> Result<Profile> {
        let _own = crate::util::own_work::OwnWork::begin();
        let mut merger = Merger::new();
        profiles.into_iter().try_for_each(|profile| merger.add(profile))?;
        merger.finish()
    }

    /// Turns each sample type in `count` into `millionths` where `other` has it so, as folded stacks with fractions do.
    /// Call it on both profiles before you compare their values. Merging and subtracting do this by themselves.
    pub fn match_units(&mut self, other: &Profile) {
        let types = in_finer_units(&self.header, &other.header);
        if types != self.header.sample_types {
            let factors = self.header.sample_types.iter().zip(&types).map(|(from, to)| unit_factor(from, to).into());
            // There is a finite factor for each type, so it cannot fail.
            _ = self.scale(&Vec::from_iter(factors));
            self.header.sample_types = types;
        }
    }

    /// `new` minus `base`, as `pprof -base` shows it. Stacks that did not change are left out, and those that shrank
    /// have negative values.
    ///
    /// As in pprof, it has the earlier time and the *sum* of the durations. For two snapshots of one cumulative
    /// profile, [`delta`](Self::delta) gives the time between them.
    ///
    /// # Errors
    ///
    /// If their sample types differ, as for [`merge`](Self::merge).
    pub fn diff(base: &Profile, new: &Profile) -> Result<Profile> {
        let _own = crate::util::own_work::OwnWork::begin();
        // The error lists the types in the order of the arguments.
        shared_types(&base.header, &new.header)?;
        let mut merger = Merger::new();
        merger.add(new)?;
        merger.add_scaled(base, -1)?;
        merger.finish()
    }

    /// What happened between two snapshots of a cumulative profile: the sample types named in `columns` are `later`
    /// minus `earlier`, and the others are `later`'s.
    ///
    /// A snapshot was taken at its start time plus its duration, and the result spans the time between the two. Its
    /// comments and diagnostics are `later`'s.
    ///
    /// # Errors
    ///
    /// If their sample types differ, as for [`merge`](Self::merge); if a name is not one of those; or if `later` was
    /// taken before `earlier`.
    pub fn delta(earlier: &Profile, later: &Profile, columns: &[&str]) -> Result<Profile> {
        let _own = crate::util::own_work::OwnWork::begin();
        shared_types(&earlier.header, &later.header)?;
        let mut sum = Sum::new(later.header.clone());
        sum.tables.diagnostics = later.diagnostics.clone();
        sum.add(later, &unchanged_terms(later));
        let mut terms = share_columns(&mut sum, &earlier.header)?;

        let header = &mut sum.tables.header;
        if let Some(name) = columns.iter().find(|&name| header.sample_types.iter().all(|own| own.name != *name)) {
            return Err(Error::invalid(format!("{name:?} is not one of the sample types {}", header.type_list())));
        }
        (header.time_nanos, header.duration_nanos) = time_between(&earlier.header, &later.header)?;
        for (term, own) in terms.iter_mut().zip(&header.sample_types) {
            term.factor *= -i32::from(columns.contains(&own.name.as_str()));
        }
        sum.add(earlier, &terms);
        Ok(sum.finish())
    }
}

/// The start and the length. Without both start times, the durations alone give the length.
fn time_between(earlier: &Header, later: &Header) -> Result<(i64, i64)> {
    if earlier.time_nanos == 0 || later.time_nanos == 0 {
        return Ok((0, later.duration_nanos.saturating_sub(earlier.duration_nanos).max(0)));
    }
    match later.end_nanos().saturating_sub(earlier.end_nanos()) {
        ..0 => Err(Error::invalid("the later profile was taken before the earlier one")),
        length => Ok((earlier.end_nanos(), length)),
    }
}
