//! What the commands `inferno-collapse-perf` and `inferno-flamegraph` do once they have read their flags.

use anyhow::Result;
use inferno::collapse::{Collapse, perf};
use inferno::flamegraph;
use std::io::{BufWriter, stdout};

/// It uses every core.
pub fn collapse(script: &str) -> Result<()> {
    Ok(perf::Folder::default().collapse_file_to_stdout(Some(script))?)
}

/// As with `--no-sort --minwidth 0.04`, which leaves out the same narrow frames as we do.
pub fn flame_graph(folded: &str) -> Result<()> {
    let mut options = flamegraph::Options::default();
    (options.no_sort, options.min_width) = (true, 0.04);
    Ok(flamegraph::from_files(&mut options, &[folded.into()], BufWriter::new(stdout().lock()))?)
}
