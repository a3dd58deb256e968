//! Shows all the downloads that are under way as one bar, and prints warnings beside it.

use crate::failure::tell;
use indicatif::{ProgressBar, ProgressStyle};
use pprof_deck::{Error, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};

const TEMPLATE: &str = "{spinner} downloading {prefix} [{bar:30}] {bytes} of {total_bytes}";

pub struct Meter {
    quiet: bool,
    state: Mutex<MeterState>,
}

struct MeterState {
    bar: ProgressBar,
    running: usize,
    /// What the bar showed before the downloads.
    idle_style: Option<ProgressStyle>,
}

impl Meter {
    pub fn new(quiet: bool) -> Self {
        Self { quiet, state: Mutex::new(MeterState { bar: ProgressBar::hidden(), running: 0, idle_style: None }) }
    }

    fn state(&self) -> MutexGuard<'_, MeterState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn show_on(&self, bar: ProgressBar) {
        self.state().bar = bar;
    }

    pub fn warn(&self, text: &str) {
        // An error's text shows control characters as escapes, and this text may be a server's.
        let text = Error::new(ErrorKind::Io, text);
        if !self.quiet {
            self.state().bar.suspend(|| tell(format_args!("warning: {text}")));
        }
    }

    /// `len` is 0 if the server does not say.
    pub fn start(&self, len: u64) -> RunningDownload<'_> {
        let mut state = self.state();
        let running = state.running + 1;
        state.set_running(running);
        if running == 1 {
            state.idle_style = Some(state.bar.style());
            state.bar.set_position(0);
            state.bar.set_length(0);
            if let Ok(style) = ProgressStyle::with_template(TEMPLATE) {
                state.bar.set_style(style.progress_chars("=> "));
            }
        }
        state.bar.inc_length(len);
        RunningDownload { meter: self, bar: state.bar.clone(), left: len }
    }
}

impl MeterState {
    fn set_running(&mut self, running: usize) {
        self.running = running;
        if let Some(style) = self.idle_style.take_if(|_| running == 0) {
            self.bar.set_style(style);
        }
        self.bar.set_prefix(format!("{running} {}", if running == 1 { "file" } else { "files" }));
    }
}

/// One download's share of the bar.
pub struct RunningDownload<'a> {
    meter: &'a Meter,
    bar: ProgressBar,
    /// The bytes that are announced, and have not come.
    left: u64,
}

impl RunningDownload<'_> {
    pub fn advance(&mut self, bytes: u64) {
        self.bar.inc_length(bytes.saturating_sub(self.left));
        self.bar.inc(bytes);
        self.left = self.left.saturating_sub(bytes);
    }
}

impl Drop for RunningDownload<'_> {
    fn drop(&mut self) {
        self.bar.dec_length(self.left);
        let mut state = self.meter.state();
        let running = state.running - 1;
        state.set_running(running);
    }
}
