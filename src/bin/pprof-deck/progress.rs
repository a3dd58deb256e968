//! A progress bar, for long work on a terminal only.

use crate::args::Common;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// Dropping it clears its line.
pub struct Progress {
    bar: ProgressBar,
    /// Dropping the sender ends the thread.
    ticker: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn new(common: &Common) -> Self {
        let bar = ProgressBar::hidden();
        let (stop, stopped) = mpsc::channel();
        let shown = bar.clone();
        let tick = move || {
            let goes_on = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if goes_on(DELAY) {
                shown.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on(TICK) {
                    shown.tick();
                }
            }
        };
        let wanted = !common.quiet && io::stderr().is_terminal();
        let thread = wanted.then(|| std::thread::Builder::new().spawn(tick).ok()).flatten();
        Self { bar, ticker: thread.map(|thread| (stop, thread)) }
    }

    /// Begins to show how much of an input has been read. Returns the callback that is told that.
    pub fn reading(&self) -> impl Fn(u64, Option<u64>) + Send + Sync + 'static {
        let bar = self.bar();
        show(&bar, "{spinner} reading {bytes}");
        move |done, all| {
            if let Some(all) = all.filter(|&all| bar.length() != Some(all)) {
                bar.set_length(all);
                show(&bar, "{spinner} reading [{bar:30}] {bytes} of {total_bytes}");
            }
            bar.set_position(done);
        }
    }

    /// A handle, for work that draws on the bar from other threads.
    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    /// Clears the bar while `print` writes to standard error.
    pub fn interrupt(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    /// Begins work whose length is not known.
    pub fn step(&self, what: &'static str) {
        self.bar.set_message(what);
        show(&self.bar, "{spinner} {msg} {elapsed}");
    }
}

fn show(bar: &ProgressBar, template: &str) {
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style.progress_chars("=> "));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            _ = thread.join();
        }
        self.bar.finish_and_clear();
    }
}
