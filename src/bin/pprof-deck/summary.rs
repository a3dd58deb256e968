//! What the command says on standard error about its result.

use crate::args::Common;
use crate::failure::tell;
use pprof_deck::Profile;
use pprof_deck::report::format_amount;

const MAX_TOTALS: usize = 8;

/// Tells of something that may surprise, unless `--quiet` is given.
pub fn note(text: impl std::fmt::Display, common: &Common) {
    if !common.quiet {
        tell(format_args!("note: {text}"));
    }
}

/// Warns of names that may be wrong, even with `--quiet`.
pub fn warn(profile: &Profile, common: &Common) {
    match profile.warning() {
        Some(warning) if common.verbose => tell(format_args!("{warning:#}")),
        Some(warning) => tell(warning),
        None => {}
    }
}

/// Says on standard error what the profile holds, and what stayed without a name.
pub fn summarize(profile: &Profile, common: &Common) {
    if common.quiet {
        return warn(profile, common);
    }
    let totals = profile.sample_types().zip(profile.totals()).take(MAX_TOTALS);
    let totals =
        totals.map(|((name, unit), total)| format!("{} {}", format_amount(total.into(), unit), name.escape_debug()));
    let stacks = profile.samples().len();
    let plural = if stacks == 1 { "" } else { "s" };
    tell(format_args!("{} in {stacks} distinct stack{plural}", totals.collect::<Vec<_>>().join(", ")));
    let diagnostics = profile.diagnostics();
    let text = if common.verbose { format!("{diagnostics:#}") } else { diagnostics.to_string() };
    // The profile's own warning also has the files of earlier steps.
    for line in text.lines().filter(|line| !line.starts_with("warning: no build id")) {
        match line.split_once("; looked for ").filter(|_| !common.verbose) {
            Some((what, _)) => tell(format_args!("{what}; --verbose says where it looked")),
            None => tell(line),
        }
    }
    warn(profile, common);
}
