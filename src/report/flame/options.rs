//! What a flame graph shows.

use crate::report::ReportOptions;

/// What [`write_flame_graph`](super::write_flame_graph) shows.
#[derive(Clone, Debug, Default)]
pub struct FlameGraphOptions {
    pub(super) report: ReportOptions,
    pub(super) title: String,
    pub(super) full_names: bool,
    pub(super) all_frames: bool,
    pub(super) is_difference: bool,
}

impl FlameGraphOptions {
    /// The profile's default sample type, with short names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the sample type, as [`ReportOptions::with_sample_type`] does.
    #[must_use]
    pub fn with_sample_type(self, name: impl Into<String>) -> Self {
        Self { report: self.report.with_sample_type(name), ..self }
    }

    /// Leaves functions out, as [`ReportOptions::with_hidden`] does.
    #[must_use]
    pub fn with_hidden(self, text: impl Into<String>) -> Self {
        Self { report: self.report.with_hidden(text), ..self }
    }

    /// Says what the profile is of. The heading is this and the total, as in `perf.data: cpu 1.25s`.
    #[must_use]
    pub fn with_title(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Labels frames with whole names, which are otherwise only in their tooltips.
    #[must_use]
    pub fn with_full_names(self, full_names: bool) -> Self {
        Self { full_names, ..self }
    }

    /// Gives every call a frame of its own. Otherwise a graph that is taller than a screen draws each chain of calls
    /// inside the standard library or an async runtime as one frame, so that the program's own functions are in sight.
    #[must_use]
    pub fn with_all_frames(self, all_frames: bool) -> Self {
        Self { all_frames, ..self }
    }

    /// Draws the profile as a change, in red and blue, even if nothing in it shrank. One that
    /// [has negative values](crate::Profile::has_negative_values) is always drawn so.
    #[must_use]
    pub fn with_difference(self, is_difference: bool) -> Self {
        Self { is_difference, ..self }
    }
}
