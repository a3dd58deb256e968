//! Delays the events of a [`WaitTree`], so that it knows which poll of a span is the last.
//!
//! A span that is left looks the same whether it waits or has finished:
//!
//! ```text
//! let parse = info_span!("parse");
//! parse.in_scope(|| …);                           // finished, but open until the function returns
//! query().instrument(info_span!("query")).await;  // all of this wait is the query's
//! ```
//!
//! Only what comes next tells: another poll, or the span's closing. So the events are logged, and played when the root
//! closes, a profile is taken, or the log is full. A span that is open then counts as waiting.

use super::wait_tree::WaitTree;
use pprof_deck::heap::OwnWork;

/// They take 12 KiB, and a service may have a root span for each of many thousand connections.
const MAX_EVENTS: usize = 512;

#[derive(Clone, Copy)]
enum Step {
    BeginPoll,
    EndPoll { is_last: bool },
    Close,
}

struct Event {
    span: usize,
    /// In nanoseconds.
    time: u64,
    step: Step,
}

/// Each method that takes `now` is given `None` while nobody is profiling, and then logs nothing.
pub(super) struct WaitLog<T, Report = fn(&WaitTree<T>, usize, f64)> {
    /// As it was before the first of `events`.
    pub tree: WaitTree<T>,
    events: Vec<Event>,
    /// Takes a span's waits, in nanoseconds.
    report: Report,
}

impl<T, Report: FnMut(&WaitTree<T>, usize, f64)> WaitLog<T, Report> {
    pub fn new(report: Report) -> Self {
        Self { tree: WaitTree::new(), events: Vec::new(), report }
    }

    #[inline]
    pub fn begin_poll(&mut self, span: usize, now: Option<u64>) {
        self.add(span, now, Step::BeginPoll);
    }

    #[inline]
    pub fn end_poll(&mut self, span: usize, now: Option<u64>) {
        self.add(span, now, Step::EndPoll { is_last: false });
    }

    /// It must have no open children.
    pub fn close(&mut self, span: usize, now: Option<u64>) {
        match self.events.iter_mut().rfind(|event| event.span == span) {
            Some(event) => event.step = Step::EndPoll { is_last: true },
            None => self.tree.finish(span, now.is_some() || !self.events.is_empty()),
        }
        self.add(span, now, Step::Close);
    }

    /// Reports all waits until `now`, also those that are not over.
    pub fn report_all(&mut self, now: u64) {
        self.play();
        self.tree.report_all(now, &mut self.report);
    }

    /// Reports the waits of the spans that are closed.
    pub fn play(&mut self) {
        let _own = OwnWork::begin();
        for Event { span, time, step } in self.events.drain(..) {
            step.apply(&mut self.tree, span, Some(time), &mut self.report);
        }
    }

    #[inline]
    fn add(&mut self, span: usize, now: Option<u64>, step: Step) {
        let Some(time) = now else {
            if self.events.capacity() > 0 {
                self.play();
                self.events = Vec::new();
            }
            return step.apply(&mut self.tree, span, None, &mut self.report);
        };
        if self.events.len() == MAX_EVENTS {
            self.play();
        } else if self.events.len() == self.events.capacity() {
            let _own = OwnWork::begin();
            self.events.reserve(16);
        }
        self.events.push(Event { span, time, step });
    }
}

impl Step {
    #[inline]
    fn apply<T>(
        self,
        tree: &mut WaitTree<T>,
        span: usize,
        now: Option<u64>,
        report: impl FnOnce(&WaitTree<T>, usize, f64),
    ) {
        match self {
            Self::BeginPoll => tree.begin_poll(span, now),
            Self::EndPoll { is_last } => tree.end_poll(span, now, is_last),
            Self::Close => tree.close(span, report),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    enum Call {
        /// Of the root, and inside that of this span.
        Poll(usize),
        Close(usize),
        Take,
    }
    use Call::*;

    /// The waits of a root, span 0, and its children, spans 1 and 2.
    fn waits(calls: &[(u64, Call)]) -> [f64; 3] {
        let mut totals = [0.0; 3];
        let mut log = WaitLog::new(|_: &WaitTree<()>, span: usize, waited| totals[span] += waited);
        [None, Some(0), Some(0)].into_iter().for_each(|parent| _ = log.tree.open(parent, ()));
        for (time, call) in calls {
            match *call {
                Poll(span) => {
                    [0, span].into_iter().for_each(|span| log.begin_poll(span, Some(*time)));
                    [span, 0].into_iter().for_each(|span| log.end_poll(span, Some(*time)));
                }
                Close(span) => log.close(span, Some(*time)),
                Take => log.report_all(*time),
            }
        }
        log.play();
        totals
    }

    #[test]
    fn concurrent_children_share_their_parents_time() {
        let first = [(0, Poll(1)), (0, Poll(2)), (100, Poll(1)), (100, Close(1))];
        let then = [(300, Poll(2)), (300, Close(2)), (400, Poll(0)), (900, Close(0))];
        assert_eq!(waits(&Vec::from_iter(first.into_iter().chain(then))), [100.0, 50.0, 250.0]);
    }

    #[test]
    fn finished_span_that_is_kept_takes_nothing_from_its_sibling_or_its_parent() {
        let first = [(0, Poll(1)), (0, Poll(2)), (200, Poll(2)), (200, Close(2))];
        let then = [(230, Poll(0)), (240, Close(1)), (240, Close(0))];
        assert_eq!(waits(&Vec::from_iter(first.into_iter().chain(then))), [30.0, 0.0, 200.0]);
    }

    #[test]
    fn span_that_is_open_when_a_profile_is_taken_has_waited_only_until_then() {
        let calls = [(0, Poll(1)), (40, Take), (100, Poll(0)), (100, Close(1)), (100, Close(2)), (100, Close(0))];
        assert_eq!(waits(&calls), [60.0, 40.0, 0.0]);
    }
}
