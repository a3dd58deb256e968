//! What the tables share: the total, and the name of each row.

use super::options::TopOptions;
use foldhash::HashMap;
use pprof_deck::Frame;
use pprof_deck::report::{FunctionTotal, Grouping, Report, ShortNames};

/// The sum of a report.
pub struct Total {
    pub net: i128,
    /// What shares are of. In a diff, where growth and shrinkage cancel in `net`, it is the sum of their sizes.
    pub size: i128,
}

impl Total {
    pub fn of(report: &Report) -> Self {
        let values = || report.stacks().map(|(_, value)| i128::from(value));
        let net = values().sum();
        if values().all(|value| value > 0) {
            return Self { net, size: net };
        }
        // A call that is inlined in only one of two builds has not changed for that.
        let mut unmarked = HashMap::<Vec<RowKey<'_>>, i128>::default();
        for (frames, value) in report.stacks() {
            *unmarked.entry(frames.map(RowKey::from).collect()).or_default() += i128::from(value);
        }
        Self { net, size: unmarked.into_values().map(i128::abs).sum() }
    }

    /// `cpu/nanoseconds: 1.25s in total`
    pub fn headline(&self, report: &Report, options: &TopOptions) -> String {
        let (_, unit) = report.sample_type();
        let [net, more, less] = [self.net, (self.size + self.net) / 2, (self.size - self.net) / 2];
        let [net, more, less] = [net, more, less].map(|value| options.amount(value, unit));
        let parts = if self.size == self.net { String::new() } else { format!(" ({more} more, {less} less)") };
        format!("{}: {net} in total{parts}", options.sample_type_name(report))
    }
}

/// What tells a row from all others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowKey<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub line: i64,
}

impl<'a> From<&FunctionTotal<'a>> for RowKey<'a> {
    fn from(total: &FunctionTotal<'a>) -> Self {
        Self { name: total.name(), file: total.file(), line: total.line() }
    }
}

impl<'a> From<Frame<'a>> for RowKey<'a> {
    fn from(frame: Frame<'a>) -> Self {
        Self { name: frame.name(), file: frame.file(), line: frame.line() }
    }
}

/// Gives each row the shortest text that tells it from the others.
pub struct RowNames<'a> {
    options: &'a TopOptions,
    /// Empty if names are shown whole.
    names: ShortNames<'a>,
    /// How many rows have each name, and how many each name with each file.
    by_name: HashMap<&'a str, usize>,
    by_file: HashMap<(&'a str, &'a str), usize>,
    /// For a name and the end of a path, how many of the files that have a function of this name end so.
    by_ending: HashMap<(&'a str, &'a str), usize>,
}

impl<'a> RowNames<'a> {
    pub fn new(keys: impl IntoIterator<Item = RowKey<'a>>, options: &'a TopOptions) -> Self {
        let mut by_name = HashMap::default();
        let mut by_file = HashMap::default();
        let mut by_ending = HashMap::default();
        for key in keys {
            *by_name.entry(key.name).or_insert(0) += 1;
            *by_file.entry((key.name, key.file)).or_insert(0) += 1;
        }
        for &(name, file) in by_file.keys() {
            endings(file).for_each(|ending| *by_ending.entry((name, ending)).or_insert(0) += 1);
        }
        let full = options.full_names || matches!(options.by, Grouping::Module | Grouping::Label(_));
        let names = if full { ShortNames::default() } else { ShortNames::new(by_name.keys().copied()) };
        Self { options, names, by_name, by_file, by_ending }
    }

    /// `parse`; `init (a.c)` for one of several; `parse parser.c:12` for a line.
    pub fn of(&self, RowKey { name, file, line }: RowKey<'_>) -> String {
        let own_ending = endings(file).find(|&ending| self.by_ending.get(&(name, ending)) == Some(&1));
        let place = own_ending.filter(|_| !self.options.full_names).unwrap_or(file);
        let shown = self.names.get(name);
        match self.options.by {
            _ if file.is_empty() => shown.into(),
            Grouping::Line if line == 0 => format!("{shown} {place}"),
            Grouping::Line => format!("{shown} {place}:{line}"),
            _ if self.by_name.get(name) == Some(&1) => shown.into(),
            _ if self.by_file.get(&(name, file)) == Some(&1) || line == 0 => format!("{shown} ({place})"),
            _ => format!("{shown} ({place}:{line})"),
        }
    }
}

/// The last steps of a path: one, then two, and so on.
pub fn endings(path: &str) -> impl Iterator<Item = &str> {
    const MAX_STEPS: usize = 8;
    path.rmatch_indices(['/', '\\']).take(MAX_STEPS).map(|(at, _)| &path[at + 1..]).chain([path])
}
