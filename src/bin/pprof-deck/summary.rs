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

/// Says on standard error what the profile holds, and what stayed without a name.
pub fn summarize(profile: &Profile, common: &Common) {
    if common.quiet {
        return;
    }
    let totals = profile.sample_types().zip(profile.totals()).take(MAX_TOTALS);
    let totals =
        totals.map(|((name, unit), total)| format!("{} {}", format_amount(total.into(), unit), name.escape_debug()));
    let stacks = profile.samples().len();
    let plural = if stacks == 1 { "" } else { "s" };
    tell(format_args!("{} in {stacks} distinct stack{plural}", totals.collect::<Vec<_>>().join(", ")));
    match common.verbose {
        true => tell(format_args!("{:#}", profile.diagnostics())),
        false => profile.diagnostics().to_string().lines().for_each(|line| match line.split_once("; looked for ") {
            Some((what, _)) => tell(format_args!("{what}; --verbose says where it looked")),
            None => tell(line),
        }),
    }
}
