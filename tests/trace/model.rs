//! Runs events through a recorder and through a plain model that forgets nothing, and compares the two.
//! The fuzz target `trace` uses it too.

use pprof_deck::trace::{Event, Recorder, RecorderOptions, Snapshot, ThreadRecorder};
use pprof_deck::{Counter, LabelValue, Profile};
use std::collections::BTreeMap;
use std::ops::Range;

/// Near and far apart, so that every length of number is stored.
const FUNCTIONS: [u64; 8] = [0, 1, 17, 0x40_1000, 0x7f12_3456_7890, 1 << 52, 1 << 63, u64::MAX];
const THREADS: usize = 4;

/// Calls and nanoseconds, by thread and stack. A stack is a digit for each function, outermost first.
type Sums = BTreeMap<(String, String), [i64; 2]>;

#[derive(Default)]
struct Thread {
    name: String,
    /// The function's index and the token.
    open: Vec<(usize, u64)>,
    /// After each event: its time, the stack, and whether it was an enter.
    history: Vec<(u64, String, bool)>,
    mended: Vec<u64>,
    strays: Vec<u64>,
}

impl Thread {
    fn note(&mut self, time: u64, entered: bool) {
        let stack = self.open.iter().map(|&(function, _)| char::from(b'0' + function as u8)).collect();
        self.history.push((time, stack, entered));
    }

    fn exit(&mut self, time: u64, function: usize, token: u64) {
        match self.open.iter().rposition(|&(own, its)| own == function && (its == token || its == 0 || token == 0)) {
            Some(depth) => {
                self.mended.extend((depth + 1..self.open.len()).map(|_| time));
                self.open.truncate(depth);
            }
            None => self.strays.push(time),
        }
        self.note(time, false);
    }

    fn end(&mut self) {
        if let Some(&(time, ..)) = self.history.last() {
            self.mended.extend(self.open.drain(..).map(|_| time));
            self.note(time, false);
        }
    }
}

struct Run {
    recorder: Recorder,
    buffer_bytes: u64,
    running: [Option<(ThreadRecorder, usize)>; THREADS],
    threads: Vec<Thread>,
    now: u64,
}

/// Takes any bytes as a buffer's size and a run of events, and panics if recorder and model disagree.
pub fn check(tape: &[u8]) {
    let Some((&size, tape)) = tape.split_first() else { return };
    let buffer_bytes = 512 << (size % 6);
    let options = RecorderOptions::new().with_buffer_bytes(buffer_bytes as usize).with_max_threads(THREADS);
    let recorder = Recorder::new(&options.with_max_open_calls(1 << 16)).unwrap();
    (0..).zip(FUNCTIONS).for_each(|(index, function)| recorder.name_function(function, index.to_string()));
    let mut run = Run { recorder, buffer_bytes, running: Default::default(), threads: Vec::new(), now: 0 };
    for &[action, detail, delay] in tape.as_chunks().0.iter().take(400) {
        match action / 4 {
            0 => run.compare(detail, delay),
            1 => run.end(usize::from(action) % THREADS),
            _ => run.events(action, detail, delay),
        }
    }
    run.compare(size, 200);
}

impl Run {
    fn end(&mut self, place: usize) {
        if let Some((_, index)) = self.running[place].take() {
            self.threads[index].end();
        }
    }

    fn events(&mut self, action: u8, detail: u8, delay: u8) {
        let (recorder, index) = self.running[usize::from(action) % THREADS].get_or_insert_with(|| {
            let name = format!("{}{}", self.threads.len(), "é".repeat(usize::from(detail % 4) * 40));
            self.threads.push(Thread { name: name.clone(), ..Thread::default() });
            (self.recorder.thread(action.into(), name), self.threads.len() - 1)
        });
        let (thread, kind) = (&mut self.threads[*index], action / 4);
        // Bursts reach the edges of blocks and of stack pages.
        let count = if kind % 8 == 7 && thread.open.len() < 100 { 1 + usize::from(detail) / 4 } else { 1 };
        for step in 0..count {
            self.now += match delay {
                0..64 => 0,
                255 if self.now < 1 << 58 => 1 << 53,
                _ => u64::from(delay) << (delay % 8 * 4),
            };
            let stated = ((usize::from(detail) + step * step) % 8, u64::from(detail / 8 % 3));
            let (function, token) =
                if (32..56).contains(&kind) { thread.open.last().copied().unwrap_or(stated) } else { stated };
            let event = if kind < 32 {
                thread.open.push((function, token));
                thread.note(self.now, true);
                Event::enter
            } else {
                thread.exit(self.now, function, token);
                [Event::leave, Event::tail_call, Event::unwind][usize::from(kind % 3)]
            };
            recorder.record(event(FUNCTIONS[function]).with_token(token).with_time(self.now));
            assert_eq!(recorder.depth(), thread.open.len() as u64);
        }
    }

    fn compare(&self, from: u8, to: u8) {
        let now = self.now + u64::from(from % 2);
        let snapshot = self.recorder.snapshot_at(now);
        let (all, truth) = (snapshot.profile().resolve(&()), self.sums(&(0..now + 1), now));
        let overwritten = all.diagnostics().count(Counter::OverwrittenCall);
        assert_eq!(all.totals()[0] + overwritten as i64, truth.values().map(|sum| sum[0]).sum::<i64>());
        for (key, sum) in sums(&all) {
            assert!(truth.get(&key).is_some_and(|most| sum[0] <= most[0] && sum[1] <= most[1]), "{key:?} {sum:?}");
        }

        let start = if self.recorder.recorded_bytes() <= self.buffer_bytes { 0 } else { snapshot.complete_since() + 1 };
        let at = |part: u8| start + (u128::from((now + 1).saturating_sub(start)) * u128::from(part) / 255) as u64;
        for window in [start..now + 1, at(from.min(to))..at(from.max(to))] {
            self.compare_window(snapshot.clone().with_window(window.clone()), &window, now);
        }
    }

    fn compare_window(&self, snapshot: Snapshot, window: &Range<u64>, now: u64) {
        let (profile, truth) = (snapshot.profile().resolve(&()), self.sums(window, now));
        assert_eq!(sums(&profile), truth, "{window:?}");
        let within = |times: fn(&Thread) -> &Vec<u64>| {
            self.threads.iter().flat_map(times).filter(|time| window.contains(time)).count() as u64
        };
        assert_eq!(profile.diagnostics().count(Counter::MissingLeave), within(|thread| &thread.mended));
        assert_eq!(profile.diagnostics().count(Counter::StrayLeave), within(|thread| &thread.strays));

        let account = profile.comments().find(|comment| comment.starts_with("calls: ")).unwrap();
        let sum = |side: &str| side.split(' ').filter_map(|word| word.parse::<u64>().ok()).sum::<u64>();
        let (begun, ended) = account.split_once('=').unwrap();
        assert_eq!(sum(begun), sum(ended), "{account}");

        // The timeline's slices of a thread, added up, are each stack's time once for each of its frames.
        let mut json = Vec::new();
        snapshot.write_timeline(&mut json, &()).unwrap();
        let json = String::from_utf8(json).unwrap();
        let durations = json.split("\"dur\":").skip(1).map(|rest| rest.split([',', '}']).next().unwrap());
        let total: u128 = durations.map(|number| number.replace('.', "").parse::<u128>().unwrap()).sum();
        assert_eq!(total, truth.iter().map(|((_, stack), sum)| stack.len() as u128 * sum[1] as u128).sum());
    }

    fn sums(&self, window: &Range<u64>, now: u64) -> Sums {
        let mut sums = Sums::new();
        for thread in &self.threads {
            for (index, (time, stack, entered)) in thread.history.iter().enumerate() {
                let until = thread.history.get(index + 1).map_or(now, |next| next.0);
                let wall = until.min(window.end).saturating_sub(window.start.max(*time)) as i64;
                let calls = i64::from(*entered && window.contains(time));
                if !stack.is_empty() && [calls, wall] != [0, 0] {
                    let sum = sums.entry((thread.name.clone(), stack.clone())).or_default();
                    *sum = [sum[0] + calls, sum[1] + wall];
                }
            }
        }
        sums
    }
}

fn sums(profile: &Profile) -> Sums {
    let rows = profile.samples().map(|sample| {
        let Some(LabelValue::Text(thread)) = sample.label("thread") else { panic!("{sample:?}") };
        let stack = sample.frames().rev().map(|frame| frame.name()).collect();
        ((thread.to_owned(), stack), sample.values().try_into().unwrap())
    });
    rows.collect()
}
