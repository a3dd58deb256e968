//! Random traces of a machine whose truth is known, delivered out of order and with events missing.

mod machine;

use crate::{frames, label, profiler};
use machine::{Logged, Machine, Step};
use pprof_deck::system::{Event, StackPart, SystemProfiler, ThreadSample};
use pprof_deck::{Counter, Labels, Profile};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::time::Duration;

const WINDOW: u64 = 8;
/// In nanoseconds. A whole trace is shorter than a sample may wait.
const TICK: u64 = 1_000_000;

#[derive(Clone, Debug)]
struct Case {
    steps: Vec<Step>,
    /// For each event: its delay, whether it may be dropped, and whether a profile is taken after it.
    fates: Vec<(u64, bool, bool)>,
    /// Rundown comes late, or else profiles are taken on the way.
    late_rundown: bool,
}

fn cases() -> impl Strategy<Value = Case> {
    let fates = prop::collection::vec((0..WINDOW, any::<bool>(), prop::bool::weighted(0.03)), 61);
    (prop::collection::vec(any::<Step>(), 0..150), fates, any::<bool>()).prop_map(|(steps, fates, late_rundown)| Case {
        steps,
        fates,
        late_rundown,
    })
}

fn send(profiler: &mut SystemProfiler, time: u64, logged: &Logged) {
    let event = match logged {
        Logged::Arrival(event) | Logged::Other(event) => event.clone(),
        Logged::Sample { id, pid, tid, ip, stack } => {
            let labels = Labels::new([("id", id.to_string())]);
            let sample = ThreadSample::new(*tid, *ip, &[1]).with_labels(&labels).with_pid(pid.unwrap_or(u32::MAX));
            stack.iter().fold(sample, |sample, [kernel, user]| sample.with_stack(kernel, user)).into()
        }
        Logged::Part { pid, tid, time, pcs, key } => match key {
            None => StackPart::new(*pid, *tid, time * TICK, pcs).into(),
            Some(key) if pcs[0] >= crate::K => StackPart::kernel_key(*pid, *tid, time * TICK, *key).into(),
            Some(key) => StackPart::user_key(*pid, *tid, time * TICK, *key).into(),
        },
        Logged::Definition(key, pcs) => Event::key_definition(*key, pcs),
    };
    profiler.add(time * TICK, event).unwrap();
}

/// The pid, tid, process and frames of each sample, by its id. Each must come out once.
fn replay(
    case: &Case,
    machine: &Machine,
    mut profiler: SystemProfiler,
    droppable: fn(&Logged) -> bool,
) -> Vec<[String; 4]> {
    profiler.set_window(Duration::from_nanos(WINDOW * TICK));
    let mut events = Vec::from_iter((0..).zip(&machine.log).zip(case.fates.iter().cycle()));
    events.retain(|((_, event), (_, dropped, _))| !(*dropped && droppable(event)));
    events.sort_by_key(|((time, _), (delay, ..))| time + delay);
    let mut taken = Vec::new();
    for ((time, event), (_, _, take)) in events {
        send(&mut profiler, time, event);
        if *take && !case.late_rundown {
            taken.push(profiler.take());
        }
    }
    taken.push(profiler.finish());

    let mut found = vec![None; machine.truth.len()];
    for (raw, summary) in taken {
        let profile: Profile = raw.resolve(&());
        let in_summary = summary.processes().iter().map(|process| process.samples()).sum::<u64>() + summary.unowned();
        assert_eq!(profile.totals(), [in_summary as i64]);
        assert_eq!(profile.diagnostics().count(Counter::ExpiredEpoch), 0);
        for sample in profile.samples() {
            let [pid, tid, process, id] = ["pid", "tid", "process", "id"].map(|key| label(&sample, key));
            let earlier = found[id.parse::<usize>().unwrap()].replace([pid, tid, process, frames(&sample)]);
            assert!(earlier.is_none() && sample.values() == [1], "sample {id} came out twice");
        }
    }
    found.into_iter().map(|sample| sample.expect("a sample was lost")).collect()
}

fn expected(machine: &Machine) -> impl Iterator<Item = [String; 4]> {
    machine.truth.iter().map(|own| [own.pid.to_string(), own.tid.to_string(), own.process.clone(), own.frames.clone()])
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn with_every_event_every_sample_is_right(case in cases()) {
        let machine = Machine::run(&case.steps, case.late_rundown);
        prop_assert_eq!(replay(&case, &machine, profiler(), |_| false), Vec::from_iter(expected(&machine)));
    }

    #[test]
    fn without_thread_starts_a_sample_is_right_or_has_no_owner(case in cases()) {
        let machine = Machine::run(&case.steps, case.late_rundown);
        let found = replay(&case, &machine, profiler(), |event| matches!(event, Logged::Arrival(_)));
        for ((found, expected), truth) in found.into_iter().zip(expected(&machine)).zip(&machine.truth) {
            if truth.tells_pid || found[2] != "[unknown]" {
                prop_assert_eq!(found, expected);
            }
        }
    }

    #[test]
    fn whatever_is_lost_of_processes_and_threads_a_stack_tells_the_pid(case in cases()) {
        let machine = Machine::run(&case.steps, case.late_rundown);
        let found = replay(&case, &machine, profiler(), |event| matches!(event, Logged::Arrival(_) | Logged::Other(_)));
        for (found, truth) in found.iter().zip(&machine.truth).filter(|(_, truth)| truth.tells_pid) {
            prop_assert_eq!(&found[0], &truth.pid.to_string());
        }
    }

    #[test]
    fn under_any_loss_and_any_limit_each_sample_comes_out_once(case in cases(), bytes in 0..20_000usize, delay in 0..40u64) {
        let machine = Machine::run(&case.steps, case.late_rundown);
        let mut profiler = profiler();
        profiler.set_max_waiting_memory(bytes);
        profiler.set_max_stack_delay(Duration::from_nanos(delay * TICK));
        let found = replay(&case, &machine, profiler, |event| !matches!(event, Logged::Sample { .. }));
        prop_assert!(found.iter().zip(&machine.truth).all(|(found, truth)| found[1] == truth.tid.to_string()));
    }
}
