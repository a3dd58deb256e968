//! Holds the accounting to its law on a simulated kernel, where the true time of each stack is known and all chance is
//! seeded.

mod machine;

use super::{CpuClock, Credit, Kernel, Ledger, Loss, Random, Reach, WallClock};
use machine::Activity::{self, Sleep, Work, WorkInKernel, WorkWithSignalBlocked};
use machine::{Features, MILLISECOND as MS, Machine, Phase, STEP};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashMap;
use std::iter::{once, repeat_with};

const USUAL: Features = Features { cores: 2, tick: 4 * MS, has_process_timer: true, fine_timers: None };

/// What one profiler has got.
struct SimulatedProfile {
    ledger: Ledger,
    time: HashMap<Result<Phase, Loss>, u64>,
    /// The sum of the squares of each phase's weights, which estimates the variance of its time.
    squares: HashMap<Phase, f64>,
}

impl SimulatedProfile {
    fn new(period: u64, machine: &Machine) -> Self {
        Self { ledger: Ledger::new(period, machine.process_cpu()), time: HashMap::new(), squares: HashMap::new() }
    }

    fn add(&mut self, credit: &Credit, phase: Phase) {
        let nanos = self.ledger.count(credit) * self.ledger.period();
        *self.time.entry(credit.loss.map_or(Ok(phase), Err)).or_default() += nanos;
        *self.squares.entry(phase).or_default() += (nanos as f64).powi(2);
    }

    fn of(&self, key: Result<Phase, Loss>) -> u64 {
        self.time.get(&key).copied().unwrap_or(0)
    }

    fn lost(&self) -> u64 {
        self.time.iter().filter(|(key, _)| key.is_err()).map(|(_, nanos)| nanos).sum()
    }

    /// Five standard deviations of a phase's time.
    fn margin(&self, phase: Phase, truth: u64) -> u64 {
        let least_variance = truth as f64 * self.ledger.period().max(10 * MS) as f64;
        (5.0 * self.squares.get(phase).copied().unwrap_or(0.0).max(least_variance).sqrt()) as u64
    }
}

/// Profiles CPU time for `duration`, with a profiler for each period. `each_step` may start threads.
fn profile_cpu(
    machine: &mut Machine,
    periods: &[u64],
    duration: u64,
    seed: u64,
    mut each_step: impl FnMut(&mut Machine),
) -> Vec<SimulatedProfile> {
    let mut clock = CpuClock::start(machine, *periods.iter().min().unwrap(), None, Random(!seed)).unwrap();
    let mut profiles: Vec<_> = periods.iter().map(|&period| SimulatedProfile::new(period, machine)).collect();
    let (mut next_review, mut random) = (2 * MS, Random(seed ^ 2));
    for elapsed in (STEP..=duration).step_by(STEP as usize) {
        each_step(machine);
        machine.step();
        for (signal, phase) in machine.signals.drain(..) {
            let Some(credit) = clock.weigh(&signal, false) else { continue };
            profiles.iter_mut().for_each(|profile| profile.add(&credit, phase));
        }
        if elapsed >= next_review || elapsed == duration {
            let review = clock.review(machine);
            for profile in &mut profiles {
                review.lost.iter().for_each(|credit| profile.add(credit, ""));
                profile.ledger.suspect_new_threads(review.possibly_missed);
            }
            let pause = (elapsed / 2).clamp(2 * MS, 50 * MS);
            next_review += pause / 2 + random.up_to(pause);
        }
    }
    for profile in &mut profiles {
        let shortfall = profile.ledger.close(machine.process_cpu(), machine.tick());
        for (loss, periods) in [(Loss::NotYetFound, shortfall.of_new_threads), (Loss::BetweenTicks, shortfall.rest)] {
            *profile.time.entry(Err(loss)).or_default() += periods * profile.ledger.period();
        }
    }
    profiles
}

/// From one step to `most`.
fn some_time(random: &mut Random, most: u64) -> u64 {
    random.up_to(most / STEP) * STEP
}

fn forever<const N: usize>(activities: [Activity; N]) -> impl Iterator<Item = Activity> {
    activities.into_iter().cycle()
}

#[track_caller]
fn assert_near(found: u64, truth: u64, margin: u64) {
    assert!(found.abs_diff(truth) <= margin, "{} ms is not {} ± {} ms", found / MS, truth / MS, margin / MS);
}

fn any_features() -> impl Strategy<Value = Features> {
    let (cores, ticks) =
        (prop::sample::select(&[1, 2, 4, 16, 64][..]), prop::sample::select(&[MS, 4 * MS, 10 * MS][..]));
    let fine_timers = prop::sample::select(&[None, Some(Reach::UserOnly), Some(Reach::UserAndKernel)][..]);
    (cores, ticks, prop::bool::weighted(0.75), fine_timers).prop_map(|(cores, tick, has_process_timer, fine_timers)| {
        Features { cores, tick, has_process_timer, fine_timers }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 24, max_shrink_iters: 0, ..ProptestConfig::default()
    })]

    /// A pool of threads that work and wait, and a thread for each request, under two profilers.
    #[test]
    fn each_phase_gets_its_time_on_any_kernel(
        features in any_features(),
        pool_threads_per_core in 0..3usize,
        longest_job in prop::sample::select(&[MS, 8 * MS, 100 * MS][..]),
        longest_request in prop::sample::select(&[MS, 20 * MS, 200 * MS][..]),
        periods in prop::sample::subsequence(vec![MS, 4 * MS, 10 * MS, 53 * MS], 2),
        seed in any::<u64>(),
    ) {
        let (mut machine, mut random) = (Machine::new(features, seed), Random(seed ^ 1));
        machine.spawn([Sleep("main", u64::MAX)]);
        for _ in 0..pool_threads_per_core * features.cores {
            let mut random = Random(random.up_to(u64::MAX));
            let mut time = move |parts| parts * some_time(&mut random, longest_job);
            machine.spawn(repeat_with(move || {
                [Sleep("idle", time(8)), Work("decode", time(1)), WorkInKernel("write", time(1))]
            }).flatten());
        }
        // Requests keep a third of the cores busy.
        let steps_between_requests = 6 * (longest_request + STEP) * 64 / STEP / features.cores as u64;
        let profiles = profile_cpu(&mut machine, &periods, 32_000 * MS / features.cores as u64, seed, |machine| {
            for _ in (0..64).filter(|_| random.up_to(steps_between_requests) == 1).collect::<Vec<_>>() {
                let parse = some_time(&mut random, longest_request);
                machine.spawn([Work("parse", parse), Work("render", 3 * parse)]);
            }
        });

        let total: u64 = machine.cpu_time.values().sum();
        for profile in profiles {
            prop_assert_eq!(profile.of(Ok("idle")) + profile.of(Ok("main")), 0);
            let mut margins = 0;
            for (&phase, &truth) in &machine.cpu_time {
                let (found, margin) = (profile.of(Ok(phase)), profile.margin(phase, truth));
                let may_be_missed = !features.has_process_timer && ["parse", "render"].contains(&phase);
                let least = if may_be_missed { 0 } else { truth.saturating_sub(margin) };
                prop_assert!((least..=truth + margin).contains(&found), "{phase}: {found} is not {truth} ± {margin}");
                margins += margin;
            }
            let sum: u64 = profile.time.values().sum();
            prop_assert!(sum.abs_diff(total) <= margins, "the sum {sum} is not {total} ± {margins}");
        }
    }
}

/// The mean over many runs is the expected weight. A thread that is shorter than a period or a tick shows a bias most.
#[test]
fn short_threads_and_short_profiles_get_their_time_on_average() {
    const RUNS: u64 = 2000;
    let fine = Features { fine_timers: Some(Reach::UserAndKernel), ..USUAL };
    let old_kernel = Features { has_process_timer: false, ..USUAL };
    // The kernel, the threads, the length of each of their two phases, and whether they are older than the profiler.
    let rows = [(USUAL, 1, MS, false), (USUAL, 2, 4 * MS, true), (old_kernel, 2, MS, true), (fine, 1, 40 * MS, false)];
    for (features, threads, length, are_older) in rows {
        let (mut sums, mut random) = ([0, 0], Random(7));
        for seed in 0..RUNS {
            let mut machine = Machine::new(features, seed);
            machine.spawn([Sleep("main", u64::MAX)]);
            (0..random.up_to(features.tick / STEP)).for_each(|_| machine.step());
            let mut to_start = threads;
            let mut start = |machine: &mut Machine| {
                for _ in 0..std::mem::take(&mut to_start) {
                    machine.spawn([Work("first", length), Work("second", length)]);
                }
            };
            if are_older {
                start(&mut machine);
            }
            let profile = profile_cpu(&mut machine, &[10 * MS], 2 * length, random.up_to(u64::MAX), start).remove(0);
            sums = [sums[0] + profile.of(Ok("first")), sums[1] + profile.of(Ok("second"))];
        }
        // A run is right to within about one sample.
        let variance = RUNS as f64 * (threads * length).min(10 * MS) as f64 * (10 * MS) as f64;
        sums.iter().for_each(|&sum| assert_near(sum, RUNS * threads * length, (4.0 * variance.sqrt()) as u64));
    }
}

/// A 50 Hz loop that starts `offset` after a tick.
fn profile_loop(
    fine_timers: Option<Reach>,
    offset: u64,
    first: Activity,
    second: Activity,
    rest: u64,
) -> SimulatedProfile {
    let mut machine = Machine::new(Features { fine_timers, ..USUAL }, offset);
    machine.spawn(once(Sleep("idle", offset)).chain(forever([first, second, Sleep("idle", rest)])));
    profile_cpu(&mut machine, &[10 * MS], 20_000 * MS, offset, |_| ()).remove(0)
}

#[test]
fn loop_in_step_with_the_tick_is_right_with_a_fine_timer() {
    for offset in (1..=8).map(|step| step * MS / 2) {
        // The second row works for exactly one tick, so its two clocks agree.
        for (reach, length) in [(Reach::UserAndKernel, MS), (Reach::UserAndKernel, 2 * MS), (Reach::UserOnly, MS)] {
            let profile = profile_loop(Some(reach), offset, Work("a", length), Work("b", length), 20 * MS - 2 * length);
            ["a", "b"].iter().for_each(|phase| assert_near(profile.of(Ok(phase)), 1000 * length, 100 * length));
        }
    }
}

#[test]
fn time_that_no_timer_can_see_is_lost_with_its_reason_and_none_is_invented() {
    let missed = profile_loop(None, MS, Work("a", MS), Work("b", MS), 18 * MS);
    assert_near(missed.of(Err(Loss::BetweenTicks)), 2000 * MS, 40 * MS);
    let always_met = profile_loop(None, 3 * MS + STEP, Work("a", MS), Work("b", MS), 18 * MS);
    assert_near(always_met.time.values().sum(), 2000 * MS, 40 * MS);
    let in_kernel = profile_loop(Some(Reach::UserOnly), MS, Work("a", MS), WorkInKernel("b", MS), 18 * MS);
    assert_near(in_kernel.of(Ok("a")), 1000 * MS, 100 * MS);
    assert_near(in_kernel.of(Err(Loss::InKernel)), 1000 * MS, 100 * MS);
}

/// Each request is a thread that begins just after a tick and ends before the next.
#[test]
fn brief_threads_are_lost_for_want_of_a_timer_only_while_none_runs_for_them() {
    for (has_process_timer, reason) in [(true, Loss::BetweenTicks), (false, Loss::NotYetFound)] {
        let mut machine = Machine::new(Features { cores: 4, has_process_timer, ..USUAL }, 1);
        // Two busy threads get timers of their own, so the process timer stops until the first request is noticed.
        (0..2).for_each(|_| machine.spawn([Work("busy", u64::MAX)]));
        let first_request = machine.now() + 1000 * MS;
        let profiles = profile_cpu(&mut machine, &[10 * MS], 21_000 * MS, 1, |machine| {
            if machine.now() >= first_request && machine.now() % USUAL.tick == STEP {
                machine.spawn([Work("request", 2 * MS)]);
            }
        });
        assert_near(profiles[0].of(Err(reason)), 10_000 * MS, 300 * MS);
        assert_near(profiles[0].lost(), 10_000 * MS, 300 * MS);
    }
}

#[test]
fn time_with_the_signal_blocked_goes_to_no_stack() {
    for fine_timers in [None, Some(Reach::UserAndKernel)] {
        let mut machine = Machine::new(Features { fine_timers, ..USUAL }, 1);
        machine.spawn([Sleep("main", u64::MAX)]);
        machine.spawn(forever([Work("open", 500 * MS), WorkWithSignalBlocked("blocked", 500 * MS)]));
        let profile = profile_cpu(&mut machine, &[10 * MS], 10_000 * MS, 1, |_| ()).remove(0);
        assert_near(profile.of(Ok("open")), 5000 * MS, 150 * MS);
        assert_near(profile.of(Err(Loss::SignalBlocked)), 5000 * MS, 150 * MS);
        assert_eq!(profile.of(Ok("blocked")) + profile.of(Ok("main")), 0);
    }
}

#[test]
fn program_that_starts_its_threads_once_is_exact_and_has_no_sleeper_woken() {
    for (cores, phases) in [(1, &["a"][..]), (2, &["a", "b"]), (64, &["a", "b", "c", "d"])] {
        let mut machine = Machine::new(Features { cores, ..USUAL }, 1);
        machine.spawn([Sleep("main", u64::MAX)]);
        let mut to_start = cores;
        let profiles = profile_cpu(&mut machine, &[10 * MS], 2000 * MS, 1, |machine| {
            for &phase in phases.iter().cycle().take(std::mem::take(&mut to_start)) {
                machine.spawn([Work(phase, 9000 * MS)]);
            }
        });
        assert_eq!((machine.wakings, profiles[0].lost()), (0, 0));
        machine.cpu_time.iter().for_each(|(phase, &truth)| assert_near(profiles[0].of(Ok(phase)), truth, truth / 50));
    }
}

fn profile_wall(machine: &mut Machine, duration: u64, mut each_step: impl FnMut(&mut Machine)) -> SimulatedProfile {
    let mut clock = WallClock::<Phase>::start(machine, 10 * MS, None, Random(3));
    let mut profile = SimulatedProfile::new(10 * MS, machine);
    for _ in 0..duration / STEP {
        each_step(machine);
        machine.step();
        if machine.now() >= clock.next_round() {
            let awake = clock.round(machine, |credit, stack| profile.add(&credit, stack.copied().unwrap_or_default()));
            awake.into_iter().for_each(|id| machine.request_stack(id));
            clock.plan_next_round(0);
        }
        for (signal, phase) in machine.signals.drain(..) {
            let (credit, stack) = clock.weigh(&signal, phase).unwrap();
            profile.add(&credit, stack.copied().unwrap_or_default());
        }
    }
    clock.unanswered(machine).iter().for_each(|credit| profile.add(credit, ""));
    profile
}

#[test]
fn wall_clock_wakes_each_parked_thread_once_and_loses_nothing() {
    let mut machine = Machine::new(USUAL, 1);
    (0..600).for_each(|_| machine.spawn([Sleep("parked", u64::MAX)]));
    let profile = profile_wall(&mut machine, 300 * MS, |_| ());
    assert_near(profile.of(Ok("parked")), 600 * 300 * MS, 600 * 10 * MS);
    assert_eq!((machine.wakings, profile.lost()), (600, 0));
}

#[test]
fn wall_clock_follows_threads_that_hardly_run_between_two_sleeps() {
    let (mut machine, mut random) = (Machine::new(USUAL, 1), Random(5));
    machine.spawn(forever([Sleep("short wait", 7 * MS), Sleep("long wait", 293 * MS)]));
    machine.spawn(forever([Sleep("idle", 17 * MS), Work("job", 3 * MS)]));
    machine.spawn([WorkWithSignalBlocked("blocked", 100_000 * MS)]);
    let profile = profile_wall(&mut machine, 30_000 * MS, |machine| {
        if random.up_to(100) == 1 {
            machine.spawn([Sleep("brief thread", 3 * MS)]);
        }
    });
    assert_near(profile.of(Err(Loss::SignalBlocked)), 30_000 * MS, 20 * MS);
    for (&phase, &truth) in machine.wall_time.iter().filter(|(phase, _)| **phase != "blocked") {
        assert_near(profile.of(Ok(phase)), truth, profile.margin(phase, truth));
    }
}

#[test]
fn wall_clock_gives_a_burst_of_many_threads_its_time() {
    let (mut machine, mut random) = (Machine::new(USUAL, 1), Random(9));
    let pauses = Vec::from_iter(repeat_with(|| 300 * MS + some_time(&mut random, 200 * MS)).take(100));
    for _ in 0..300 {
        // The pool waits for a job, and then in one call after another.
        let job = |pause| once(Sleep("idle", pause)).chain(forever([Sleep("burst", 2 * MS)]).take(15));
        machine.spawn(pauses.clone().into_iter().flat_map(job));
    }
    let profile = profile_wall(&mut machine, 20_000 * MS, |_| ());
    assert_near(profile.of(Ok("burst")), machine.wall_time["burst"], machine.wall_time["burst"] / 8);
}
