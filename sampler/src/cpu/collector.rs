//! Takes the handler's stacks, has them weighed, and hands them to each profiler.

use super::linux::{Doorbell, Inbox, System};
use super::options::CpuOptions;
use super::pace::{MILLISECOND, Pace};
use super::recording::{Recording, SeenAt};
use super::stack::SampledStack;
use super::time::{Cause, CpuClock, Credit, Kernel, Loss, Random, ThreadId, WallClock};
use pprof_deck::{AddressSpace, Error, ErrorKind, RawProfile, Result};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// How long the end of a wall-clock profile waits for threads that have been asked for their stacks.
const MAX_ANSWER_WAIT: u64 = 200 * MILLISECOND;
/// Half of what the handler's buffer holds.
const MAX_REQUESTS_AT_ONCE: usize = 256;
/// For so long threads are reviewed often: when a program is likely to start its threads, and when one that is sampled
/// only once it is found is likely to be followed by more.
const HURRY_AT_START: u64 = 100 * MILLISECOND;
const HURRY_AFTER_MISSED_THREAD: u64 = 2000 * MILLISECOND;

/// The fields are dropped in this order, so the timers stop before the handler goes.
pub(super) struct Collector {
    /// Each runs while it has recordings.
    cpu: Option<CpuClock<System>>,
    wall: Option<WallClock<SampledStack>>,
    cpu_recordings: Vec<Recording>,
    wall_recordings: Vec<Recording>,
    last_id: u64,
    system: System,
    inbox: Inbox,
    own_thread: Option<ThreadId>,
    thread_reviews: Pace,
    library_reviews: Pace,
    /// The collector's CPU time in rounds and answers since the last wall-clock round was planned.
    wall_cost: u64,
}

impl Collector {
    /// Installs the handler. No timer runs yet.
    pub fn new() -> Result<Self> {
        let system = System::new()?;
        Ok(Self {
            cpu: None,
            wall: None,
            cpu_recordings: Vec::new(),
            wall_recordings: Vec::new(),
            last_id: 0,
            inbox: Inbox::open(system.signal())?,
            own_thread: None,
            thread_reviews: Pace::new(),
            library_reviews: Pace::new(),
            wall_cost: 0,
            system,
        })
    }

    pub fn doorbell(&self) -> Arc<Doorbell> {
        self.inbox.doorbell()
    }

    /// The signal that the collector's thread must not block.
    pub fn signal(&self) -> i32 {
        self.system.signal()
    }

    /// Says which thread calls [`work`](Self::work).
    pub fn set_own_thread(&mut self, id: ThreadId) {
        self.own_thread = Some(id);
    }

    pub fn is_idle(&self) -> bool {
        self.cpu_recordings.is_empty() && self.wall_recordings.is_empty()
    }

    /// Starts a recording, and returns its id.
    pub fn add(&mut self, options: &CpuOptions) -> Result<u64> {
        self.inbox.check_signal()?;
        // What has happened so far belongs to the profilers that are running.
        self.receive();
        self.review_threads();
        self.last_id += 1;
        let period = options.period_nanos();
        if options.wall_clock {
            let start = || WallClock::start(&self.system, period, self.own_thread, Random::new());
            let unanswered = self.wall.get_or_insert_with(start).unanswered(&self.system);
            let mut recording = Recording::new(self.last_id, options, 0);
            recording.ledger.write_off(&unanswered);
            self.wall_recordings.push(recording);
        } else {
            if self.cpu.is_none() {
                let message = "the CPU profiler cannot start a timer; RLIMIT_SIGPENDING may be too low";
                let clock = CpuClock::start(&mut self.system, period, self.own_thread, Random::new());
                self.cpu = Some(clock.ok_or_else(|| Error::new(ErrorKind::Io, message))?);
                self.thread_reviews.hurry(self.system.now(), HURRY_AT_START);
            }
            self.cpu_recordings.push(Recording::new(self.last_id, options, self.system.process_cpu()));
        }
        self.follow_fastest_recordings();
        Ok(self.last_id)
    }

    pub fn remove(&mut self, id: u64) {
        self.cpu_recordings.retain(|recording| recording.id != id);
        self.wall_recordings.retain(|recording| recording.id != id);
        self.receive();
        self.follow_fastest_recordings();
    }

    fn follow_fastest_recordings(&mut self) {
        let shortest_period = |all: &[Recording]| all.iter().map(|recording| recording.ledger.period()).min();
        match self.cpu.as_mut().zip(shortest_period(&self.cpu_recordings)) {
            Some((clock, period)) => clock.set_period(&mut self.system, period),
            None => self.cpu = None,
        }
        match self.wall.as_mut().zip(shortest_period(&self.wall_recordings)) {
            Some((clock, period)) => clock.set_period(&self.system, period),
            None => self.wall = None,
        }
    }

    /// Does what is due, and returns the time until more is.
    pub fn work(&mut self) -> Duration {
        let began = self.system.own_cpu();
        if self.receive() {
            self.thread_reviews.bring_forward();
        }
        self.wall_cost += self.system.own_cpu() - began;
        if self.wall.as_ref().is_some_and(|wall| self.system.now() >= wall.next_round()) {
            self.wall_round();
        }
        if self.system.now() >= self.thread_reviews.next() {
            self.review_threads();
        }
        // It has no time of its own, which would wake the collector twice as often.
        if self.system.now() >= self.library_reviews.next() {
            self.review_libraries();
        }
        let next = self.wall.as_ref().map_or(u64::MAX, WallClock::next_round).min(self.thread_reviews.next());
        Duration::from_nanos(next.saturating_sub(self.system.now()))
    }

    /// Hands out the samples that are waiting. Returns whether they show a need for thread timers.
    fn receive(&mut self) -> bool {
        let has_gaps = self.inbox.take_overflow();
        if has_gaps {
            self.cpu_recordings.iter_mut().for_each(|recording| recording.likely_loss = Loss::BufferFull);
        }
        let mut is_crowded = false;
        for (signal, stack) in self.inbox.drain() {
            let (space, seen_at) = (self.inbox.space(), SeenAt { epoch: stack.epoch, time: stack.time });
            if let Cause::Request { .. } = signal.cause {
                if let Some((credit, stack)) = self.wall.as_mut().and_then(|wall| wall.weigh(&signal, stack)) {
                    hand_out(&mut self.wall_recordings, &credit, stack, seen_at, space, &self.system);
                }
            } else if let Some(credit) = self.cpu.as_mut().and_then(|cpu| cpu.weigh(&signal, has_gaps)) {
                hand_out(&mut self.cpu_recordings, &credit, Some(&stack), seen_at, space, &self.system);
            }
            is_crowded |= signal.is_for_several_cores(self.system.tick());
        }
        is_crowded && self.cpu.as_ref().is_some_and(CpuClock::lacks_thread_timers)
    }

    /// Call it right after [`receive`](Self::receive).
    fn review_threads(&mut self) {
        let began = self.system.own_cpu();
        if let Some(mut review) = self.cpu.as_mut().map(|cpu| cpu.review(&mut self.system)) {
            if !review.lost.is_empty() && self.inbox.check_signal().is_err() {
                review.lost.iter_mut().for_each(|credit| credit.loss = Some(Loss::SignalTaken));
            }
            for recording in &mut self.cpu_recordings {
                review.lost.iter().for_each(|credit| recording.add_loss(credit, &self.system));
                recording.ledger.suspect_new_threads(review.possibly_missed);
            }
            if review.has_missed_threads && self.cpu.as_ref().is_some_and(|cpu| !cpu.samples_new_threads()) {
                self.thread_reviews.hurry(self.system.now(), HURRY_AFTER_MISSED_THREAD);
            }
        }
        self.thread_reviews.plan(self.system.now(), self.system.own_cpu() - began);
    }

    fn review_libraries(&mut self) {
        let began = self.system.own_cpu();
        self.inbox.review_libraries();
        self.library_reviews.plan(self.system.now(), self.system.own_cpu() - began);
    }

    fn wall_round(&mut self) {
        let Some(wall) = &mut self.wall else { return };
        let (began, space) = (self.system.own_cpu(), self.inbox.space());
        // The libraries that a sleeping thread is in are still loaded, so its stack is as true now as it was.
        let time = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
        let seen_at = SeenAt { epoch: space.epoch(), time };
        let mut lost = Vec::new();
        let awake = wall.round(&mut self.system, |credit, stack| match stack {
            Some(stack) => {
                self.wall_recordings.iter_mut().for_each(|one| one.add_stack(&credit, space, stack, seen_at))
            }
            None => lost.push(credit),
        });
        lost.iter().for_each(|credit| hand_out(&mut self.wall_recordings, credit, None, seen_at, space, &self.system));
        self.request_stacks(&awake);
        let cost = std::mem::take(&mut self.wall_cost) + self.system.own_cpu() - began;
        self.wall.iter_mut().for_each(|wall| wall.plan_next_round(cost));
    }

    fn request_stacks(&mut self, threads: &[ThreadId]) {
        for (batch, threads) in threads.chunks(MAX_REQUESTS_AT_ONCE).enumerate() {
            if batch > 0 {
                self.receive();
            }
            // Where a walk outlasts a round, as in a sandbox, asking again meanwhile would keep a thread in the handler
            // for ever. The answer that is on its way gets this round's time too.
            threads.iter().filter(|&&id| !self.inbox.is_answering(id)).for_each(|&id| self.system.request_stack(id));
        }
    }

    /// Gives the threads that are owed time a chance to answer, and returns the time of those that do not.
    fn await_answers(&mut self) -> Vec<Credit> {
        if self.wall.as_ref().is_some_and(|wall| wall.is_behind(self.system.now())) {
            self.wall_round();
        }
        let Some(wall) = &self.wall else { return Vec::new() };
        // A thread that is in our own handler blocks the signal too, so all get a first chance.
        let (mut awaited, deadline) = (wall.unanswered(&self.system), self.system.now() + MAX_ANSWER_WAIT);
        while !awaited.is_empty() && self.system.now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
            self.receive();
            let Some(wall) = &self.wall else { break };
            awaited.retain(|credit| {
                credit.loss == Some(Loss::NoAnswer) && credit.thread.is_some_and(|id| wall.is_owed(id))
            });
            self.request_stacks(&Vec::from_iter(awaited.iter().filter_map(|credit| credit.thread)));
        }
        self.wall.as_ref().map(|wall| wall.unanswered(&self.system)).unwrap_or_default()
    }

    /// A recording's samples since the last call. `None` if there is no such recording.
    pub fn take(&mut self, id: u64) -> Option<RawProfile> {
        self.review_libraries();
        self.receive();
        self.review_threads();
        let is_signal_taken = self.inbox.check_signal().is_err();
        if let Some(recording) = self.cpu_recordings.iter_mut().find(|recording| recording.id == id) {
            if is_signal_taken {
                recording.likely_loss = Loss::SignalTaken;
            }
            recording.close(self.system.process_cpu(), self.system.tick());
        } else {
            let mut unanswered = self.await_answers();
            let recording = self.wall_recordings.iter_mut().find(|recording| recording.id == id)?;
            for credit in &mut unanswered {
                credit.loss = if is_signal_taken { Some(Loss::SignalTaken) } else { credit.loss };
                recording.add_loss(credit, &self.system);
            }
            recording.ledger.write_off(&unanswered);
        }
        let recording = self.cpu_recordings.iter_mut().chain(&mut self.wall_recordings).find(|one| one.id == id)?;
        let mut profile = recording.builder.take();
        if is_signal_taken {
            profile.add_comment("something else took over SIGPROF, so samples were lost");
        }
        Some(profile)
    }
}

/// Gives a credit to each recording: for the stack, or as lost.
fn hand_out(
    recordings: &mut [Recording],
    credit: &Credit,
    stack: Option<&SampledStack>,
    seen_at: SeenAt,
    space: &AddressSpace,
    system: &System,
) {
    for recording in recordings {
        match stack.filter(|_| credit.loss.is_none()) {
            Some(stack) => recording.add_stack(credit, space, stack, seen_at),
            None => recording.add_loss(credit, system),
        }
    }
}
