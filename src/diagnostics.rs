//! What stayed unresolved, cut or lost, and why.

use crate::util::intern::Interner;
use crate::util::text::{Printable, drop_repeats};
use std::fmt;
use std::sync::Arc;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident => $text:literal,)*) => {
        /// Something that [`Diagnostics`] counts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Counter {
            $($(#[$doc])* $name,)*
        }

        const COUNTERS: &[(Counter, &str)] = &[$((Counter::$name, $text),)*];
    };
}

counters! {
    /// Samples with no frames. They are under `[no stack]`.
    EmptyStack => "samples with no stack",
    /// Samples whose stack the host or the depth limit cut. Their root is `[truncated]`.
    Truncated => "samples whose stack was cut",
    /// Samples that never reached the builder. They are under `[lost samples]`.
    Lost => "samples lost before they were added",
    /// Samples that found the builder's memory full. They are under `[over budget]`.
    OverBudget => "samples over the memory budget",
    /// Samples that an output budget moved into a caller, or took labels from.
    Folded => "samples folded to fit the output budget",
    /// Additions that stopped at the limit of an `i64`.
    Saturated => "sums that saturated",
    /// Samples whose [`Epoch`](crate::Epoch) was no longer known. Their addresses are unmapped.
    ExpiredEpoch => "samples of an expired mapping epoch",
    /// Distinct addresses in no mapping.
    UnmappedAddress => "addresses in no mapping",
    /// Distinct addresses in a mapping that no symbolizer named.
    UnresolvedAddress => "addresses without a name",
    /// System-wide samples whose process is unknown. They have the label `process=[unknown]`.
    UnknownOwner => "samples of an unknown process",
    /// System-wide samples whose stack never came. They keep their address, under `[no stack]`.
    MissingStack => "samples whose stack never came",
    /// System-wide samples that lack a part of their stack. `[no user stack]` or `[no kernel stack]` stands for it.
    PartialStack => "samples with a part of their stack missing",
    /// System events that came later than the window allows.
    LateEvent => "events later than the window",
    /// System events of unknown kinds that the source lost.
    LostEvent => "events lost by the source",
    /// Queued samples whose label set was released, or is another queue's. They have only their numbers for labels.
    ExpiredLabels => "samples of an expired label set",
    /// Samples that a queue refused, because they had the wrong number of values or too many numbers.
    RefusedSample => "samples that did not match their queue",
    /// Traced calls that sent no end, and were closed with a call further out or with their thread.
    MissingLeave => "calls closed without their leave",
    /// Traced leaves, tail calls and unwinds that matched no open call. They were ignored.
    StrayLeave => "leaves that matched no call",
    /// Traced events with an earlier time than the one before them. They got that one's.
    BackwardTime => "events whose time went back",
    /// Traced calls that found no room on the stack. They are under `[too deep]`.
    TooDeepCall => "calls too deep for the recorder",
    /// Traced calls whose start the buffer no longer holds, since the recorder was made.
    OverwrittenCall => "calls overwritten in the buffer",
    /// Calls of threads that found no room in the recorder, since it was made.
    UnrecordedCall => "calls of threads that were not recorded",
    /// Distinct addresses whose names come from a file that nothing shows to be the one that ran.
    UnverifiedAddress => "addresses named from a file that could not be verified",
    /// Samples with an address that one of two libraries held, between two refreshes. That address has no name.
    AmbiguousSample => "samples in a library that came or went between two refreshes",
    /// Samples that kept their stack and values, but whose time found no room in memory.
    DroppedTime => "samples that lost their time to the memory budget",
    /// Samples that kept their stack and values, but whose labels or trace link found no room in memory.
    DroppedLabels => "samples that lost their labels or link to the memory budget",
    /// Stacks whose unwinding ran past the end of the stack copy. They also count as [`Truncated`](Self::Truncated).
    ShortStackCopy => "stacks cut by the size of the stack copy",
    /// Stacks whose unwinding reached code without rules. They also count as [`Truncated`](Self::Truncated).
    NoUnwindRules => "stacks cut at code without unwind rules",
    /// Stacks whose unwinding met damaged rules or stack memory. They also count as [`Truncated`](Self::Truncated).
    BadFrame => "stacks cut at a damaged frame",
}

/// What stayed unresolved, cut or lost in a profile, and why. Its `Display` is a short report.
///
/// It is not stored: a profile that was read from a file starts with none.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    counts: [u64; COUNTERS.len()],
    pub(crate) modules: Vec<ModuleReport>,
    pub(crate) notes: Vec<String>,
    /// Addresses in mappings that were symbolized already, and so are in no module's report.
    pub(crate) named_before: u64,
}

/// How one module's addresses were named.
#[derive(Clone, Debug)]
pub struct ModuleReport {
    pub(crate) path: Arc<str>,
    pub(crate) addresses: u64,
    pub(crate) named: u64,
    pub(crate) notes: Vec<String>,
    /// Whether its names come from a file that nothing shows to be the one that ran.
    pub(crate) unverified: bool,
}

impl Diagnostics {
    /// How often this happened.
    pub fn count(&self, counter: Counter) -> u64 {
        self.counts[counter as usize]
    }

    /// A report for each module that had addresses to name.
    pub fn modules(&self) -> &[ModuleReport] {
        &self.modules
    }

    /// What the source of the samples had to say, such as the events that it mended.
    pub fn notes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }

    #[inline]
    pub(crate) fn add(&mut self, counter: Counter, count: u64) {
        self.set(counter, self.count(counter).saturating_add(count));
    }

    #[inline]
    pub(crate) fn set(&mut self, counter: Counter, count: u64) {
        self.counts[counter as usize] = count;
    }

    /// The saturating sum. It counts a sum that saturates.
    #[inline]
    pub(crate) fn add_up(&mut self, sum: i64, value: i64) -> i64 {
        sum.checked_add(value).unwrap_or_else(|| {
            self.add(Counter::Saturated, 1);
            sum.saturating_add(value)
        })
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        COUNTERS.iter().for_each(|&(counter, _)| self.add(counter, other.count(counter)));
        self.named_before = self.named_before.saturating_add(other.named_before);
        self.modules.extend_from_slice(&other.modules);
        self.notes.extend_from_slice(&other.notes);
    }

    /// Leaves one report for each path, and each note once, so that a running sum of profiles does not grow with time.
    pub(crate) fn join_repeats(&mut self) {
        let mut paths = Interner::default();
        for mut module in std::mem::take(&mut self.modules) {
            match self.modules.get_mut(paths.intern(module.path.clone()) as usize) {
                Some(known) => {
                    known.addresses = known.addresses.saturating_add(module.addresses);
                    known.named = known.named.saturating_add(module.named);
                    known.unverified |= module.unverified;
                    known.notes.append(&mut module.notes);
                }
                None => self.modules.push(module),
            }
        }
        self.modules.iter_mut().for_each(|module| drop_repeats(&mut module.notes));
        drop_repeats(&mut self.notes);
    }
}

impl ModuleReport {
    /// The module's path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The number of its distinct addresses in the profile; after a merge, the sum of those numbers.
    pub fn addresses(&self) -> u64 {
        self.addresses
    }

    /// How many of those have a name.
    pub fn named(&self) -> u64 {
        self.named
    }

    /// What the symbolizers used, or where they looked and why nothing matched.
    pub fn notes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }
}

/// How many modules `{}` lists.
const MODULES_SHOWN: usize = 5;

/// `{}` lists the counts, any warning, and the five modules with the most unnamed addresses; `{:#}` lists every module.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sum = |field: fn(&ModuleReport) -> u64| self.modules.iter().map(field).fold(0, u64::saturating_add);
        let addresses = sum(ModuleReport::addresses).saturating_add(self.count(Counter::UnmappedAddress));
        match addresses {
            0 => write!(f, "no addresses to name")?,
            _ => write!(f, "named {} of {addresses} addresses", sum(ModuleReport::named))?,
        }
        if self.named_before > 0 {
            write!(f, "; {} had names already", self.named_before)?;
        }
        for &(counter, text) in COUNTERS.iter().filter(|&&(counter, _)| self.count(counter) > 0) {
            write!(f, "\n{text}: {}", self.count(counter))?;
        }
        self.notes().try_for_each(|note| write!(f, "\n{}", Printable(note)))?;

        let all = f.alternate();
        let unverified = self.modules.iter().filter(|module| module.unverified).map(ModuleReport::path);
        if let Some(warning) = UnverifiedWarning::of(unverified) {
            f.write_str("\n")?;
            fmt::Display::fmt(&warning, f)?;
        }
        let mut modules: Vec<_> = self.modules.iter().filter(|module| all || module.named < module.addresses).collect();
        modules.sort_by_key(|module| std::cmp::Reverse(module.addresses - module.named));
        let (shown, others) = modules.split_at(if all { modules.len() } else { modules.len().min(MODULES_SHOWN) });
        for module in shown {
            let path = if module.path.is_empty() { "[anonymous]" } else { &module.path };
            write!(f, "\n{}: named {} of {}", Printable(path), module.named, module.addresses)?;
            module.notes().try_for_each(|note| write!(f, "\n  {}", Printable(note)))?;
        }
        if !others.is_empty() {
            write!(f, "\nother modules with unnamed addresses: {}", others.len())?;
        }
        Ok(())
    }
}

/// The files that gave names although nothing showed them to be the ones that ran.
pub(crate) struct UnverifiedWarning<'a>(Vec<&'a str>);

impl<'a> UnverifiedWarning<'a> {
    pub fn of(paths: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut paths: Vec<_> = paths.collect();
        paths.sort_unstable();
        paths.dedup();
        (!paths.is_empty()).then_some(Self(paths))
    }
}

impl fmt::Display for UnverifiedWarning<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, others) = self.0.split_at(self.0.len().min(if f.alternate() { usize::MAX } else { MODULES_SHOWN }));
        write!(f, "warning: no build id confirms these files, so their names are wrong if they have changed: ")?;
        write!(f, "{}", Printable(&shown.join(", ")))?;
        if others.is_empty() { Ok(()) } else { write!(f, " and {} more", others.len()) }
    }
}
