//! One small trace for each rule. An event's time is its index.

use crate::{K, SECOND, count_by, label, profile_of, profiler, rows};
use pprof_deck::system::{Event, StackPart, SystemProfiler, ThreadSample};
use pprof_deck::{Counter, ErrorKind, FrameSink, Labels, Mapping, ProfileBuilder, Symbolizer};
use std::time::Duration;

fn sample(tid: u32, ip: u64) -> Event<'static> {
    ThreadSample::new(tid, ip, &[1]).into()
}

fn whole<'a>(pid: u32, tid: u32, kernel: &'a [u64], user: &'a [u64]) -> Event<'a> {
    ThreadSample::new(tid, 0, &[1]).with_pid(pid).with_stack(kernel, user).into()
}

fn part(pid: u32, tid: u32, time: u64, pcs: &[u64]) -> Event<'_> {
    StackPart::new(pid, tid, time, pcs).into()
}

fn image(start: u64, path: &str) -> Mapping {
    Mapping::new(start..start + 0x100, 0, path)
}

#[test]
fn a_reused_thread_id_belongs_to_its_owner_at_the_time() {
    let profile = profile_of(vec![
        Event::process_start(1, "one"),
        Event::process_start(2, "two"),
        Event::thread_start(1, 7),
        sample(7, 0x10),
        Event::thread_end(1, 7),
        Event::thread_start(2, 7),
        sample(7, 0x20),
        part(1, 7, 3, &[0x10, 0x31]),
    ]);
    assert_eq!(rows(&profile), ["one 1/7: 10 30 x1", "two 2/7: 20 [no stack] x1"]);
}

#[test]
fn an_owner_learned_from_a_stack_lasts_until_the_thread_ends() {
    let profile = profile_of(vec![
        sample(7, 0x10),
        sample(7, 0x20),
        part(1, 7, 1, &[0x20]),
        sample(7, 0x30),
        Event::thread_end(1, 7),
        sample(7, 0x40),
    ]);
    let expected = [
        "[pid 1] 1/7: 10 [no stack] x1",
        "[pid 1] 1/7: 20 x1",
        "[pid 1] 1/7: 30 [no stack] x1",
        "[unknown] -/7: 40 [no stack] x1",
    ];
    assert_eq!(rows(&profile), expected);
    let counts = [Counter::UnknownOwner, Counter::MissingStack].map(|counter| profile.diagnostics().count(counter));
    assert_eq!(counts, [1, 3]);
}

#[test]
fn a_user_part_completes_every_kernel_part_that_waits_on_its_thread() {
    let profile = profile_of(vec![
        sample(7, K + 1),
        part(1, 7, 0, &[K + 1, K + 0x11]),
        sample(7, K + 2),
        part(1, 7, 2, &[K + 2]),
        sample(8, K + 3),
        part(1, 8, 4, &[K + 3]),
        // It is the stack of another kind of event.
        part(1, 7, 5, &[0x40, 0x51]),
        sample(9, K + 4),
        part(4, 9, 7, &[K + 4]),
    ]);
    let expected = [
        "[pid 1] 1/7: K+1 K+10 40 50 x1",
        "[pid 1] 1/7: K+2 40 50 x1",
        "[pid 1] 1/8: K+3 [no user stack] x1",
        "[pid 4] 4/9: K+4 x1",
    ];
    assert_eq!(rows(&profile), expected);
    assert_eq!(profile.diagnostics().count(Counter::PartialStack), 1);
}

#[test]
fn a_kernel_part_takes_no_user_part_that_may_be_of_another_call() {
    let reuse = vec![Event::thread_end(1, 7), Event::thread_start(1, 7)];
    for between in [reuse, vec![Event::thread_end(1, 7)], vec![Event::lost_events(3)]] {
        let events = [vec![sample(7, K + 1), part(1, 7, 0, &[K + 1])], between, vec![part(1, 7, 4, &[0x40])]];
        assert_eq!(rows(&profile_of(events.concat())), ["[pid 1] 1/7: K+1 [no user stack] x1"]);
    }
}

#[test]
fn odd_stacks_keep_all_that_is_known_of_them() {
    let cases = [
        (vec![part(1, 7, 0, &[K + 1, K + 3, 0x40, 0x51])], "K+1 K+2 40 50"),
        (vec![part(1, 7, 0, &[0x40])], "K+1 [no kernel stack] 40"),
        (vec![part(1, 7, 0, &[K + 1]), part(1, 7, 0, &[K + 9]), part(1, 7, 0, &[0x40])], "K+1 K+9 40"),
        (vec![StackPart::kernel_key(1, 7, 0, 5).into(), part(1, 7, 0, &[0x40])], "K+1 [no kernel stack] 40"),
        (vec![part(1, 7, 0, &[K + 1]), StackPart::user_key(1, 7, 0, 5).into()], "K+1 [no user stack]"),
        (vec![StackPart::kernel_key(1, 7, 0, 5).into()], "K+1 [no stack]"),
    ];
    for (parts, expected) in cases {
        let profile = profile_of([vec![sample(7, K + 1)], parts].concat());
        assert_eq!(rows(&profile), [format!("[pid 1] 1/7: {expected} x1")]);
    }
}

#[test]
fn kernel_frames_inside_a_user_part_are_the_kernels() {
    let profile = profile_of(vec![
        sample(7, 0x10),
        Event::image_load(0, image(K, "kernel")),
        part(1, 7, 0, &[0x10, K + 5, 0x21]),
    ]);
    assert_eq!(rows(&profile), ["[pid 1] 1/7: 10 kernel+4 20 x1"]);
}

#[test]
fn a_key_means_its_next_definition_on_its_own_side() {
    let profile = profile_of(vec![
        sample(7, K + 1),
        StackPart::kernel_key(1, 7, 0, 5).into(),
        Event::key_definition(5, &[K + 1, K + 3]),
        StackPart::user_key(1, 7, 0, 5).into(),
        Event::key_definition(5, &[K + 8]),
        Event::key_definition(5, &[0x10]),
        sample(7, 0x20),
        StackPart::user_key(1, 7, 6, 5).into(),
        Event::key_definition(5, &[0x20]),
    ]);
    assert_eq!(rows(&profile), ["[pid 1] 1/7: 20 x1", "[pid 1] 1/7: K+1 K+2 10 x1"]);
}

#[test]
fn thread_zero_is_idle_unless_it_serves_an_interrupt_on_that_processor() {
    let mut profiler = profiler();
    profiler.set_kernel_pids([0]);
    let on = |cpu| ThreadSample::new(0, K + u64::from(cpu), &[2]).with_cpu(cpu);
    profiler.add(5, on(1)).unwrap();
    profiler.add(5, on(2).with_interrupt("dpc")).unwrap();
    for cpu in [1, 2] {
        profiler.add(6, StackPart::new(0, 0, 5, &[K + u64::from(cpu)]).with_cpu(cpu)).unwrap();
    }
    let (raw, summary) = profiler.finish();
    let profile = raw.resolve(&());
    assert_eq!((rows(&profile), summary.idle()), (vec!["[pid 0] 0/0: K+2 x2".into()], 2));
    assert_eq!(label(&profile.samples().next().unwrap(), "interrupt"), "dpc");
}

#[test]
fn an_address_is_in_the_file_that_was_there_when_it_was_sampled() {
    let profile = profile_of(vec![
        Event::process_start(1, "p"),
        Event::thread_start(1, 7),
        sample(7, 0x1001),
        Event::image_load(1, image(0x1000, "x")),
        sample(7, 0x1002),
        Event::image_unload(1, 0x1000..0x1100),
        Event::image_load(1, image(0x1000, "y")),
        sample(7, 0x1003),
        part(1, 7, 2, &[0x1001, 0x2002]),
        part(1, 7, 4, &[0x1002, 0x2002]),
        part(1, 7, 7, &[0x1003, 0x2002]),
        Event::image_rundown(1, image(0x2000, "old")),
    ]);
    assert_eq!(rows(&profile), ["p 1/7: 1001 old+1 x1", "p 1/7: x+2 old+1 x1", "p 1/7: y+3 old+1 x1"]);
}

#[test]
fn fork_inherits_exec_clears_and_a_reused_pid_starts_empty() {
    let profile = profile_of(vec![
        Event::exec(1, "sh"),
        Event::image_load(1, image(0x1000, "sh")),
        Event::image_load(0, image(K, "kernel")),
        Event::fork(1, 1, 2, 2),
        Event::image_load(1, image(0x2000, "later")),
        whole(2, 2, &[K + 1], &[0x1001, 0x2002]),
        Event::exec(2, "ls"),
        whole(2, 2, &[], &[0x1002]),
        Event::image_load(2, image(0x1000, "ls")),
        Event::thread_end(2, 2),
        // A thread is in the kernel for a while after its end is logged.
        whole(2, 2, &[K + 2], &[0x1003]),
        whole(2, 2, &[], &[0x1004]),
    ]);
    let expected =
        ["[pid 2] 2/2: 1004 x1", "ls 2/2: 1002 x1", "ls 2/2: kernel+2 ls+3 x1", "sh 2/2: kernel+1 sh+1 2001 x1"];
    assert_eq!(rows(&profile), expected);
}

#[test]
fn a_process_outlives_its_first_thread() {
    let profile = profile_of(vec![
        Event::exec(1, "server"),
        Event::fork(1, 1, 1, 2),
        Event::thread_end(1, 1),
        whole(1, 2, &[], &[0x10]),
        Event::thread_name(1, 2, b"w\xff"),
        whole(1, 2, &[], &[0x10]),
    ]);
    assert_eq!(rows(&profile), ["server 1/2: 10 x2"]);
    assert!(count_by(&profile, |sample| label(sample, "thread")).into_keys().eq(["server", "w\u{fffd}FF"]));
}

#[test]
fn rundown_at_the_end_of_a_long_trace_names_its_first_sample() {
    let mut profiler = profiler();
    profiler.add(0, whole(1, 7, &[], &[0x1001])).unwrap();
    profiler.add(60 * SECOND, Event::process_name(1, "old")).unwrap();
    profiler.add(60 * SECOND, Event::image_rundown(1, image(0x1000, "old.exe"))).unwrap();
    assert_eq!(rows(&profiler.finish().0.resolve(&())), ["old 1/7: old.exe+1 x1"]);
}

#[test]
fn one_file_at_many_addresses_is_one_mapping_but_jit_code_stays_apart() {
    let starts = [0x1000, 0x2000, 0x3000].map(|start| [start + 1, start + 0x802]);
    let profile = profile_of(Vec::from_iter((1..).zip(&starts).flat_map(|(pid, pcs)| {
        let jit = image(pcs[0] + 0x7ff, "").with_pid(pid);
        [Event::image_load(pid, image(pcs[0] - 1, "lib")), Event::image_load(pid, jit), whole(pid, pid, &[], pcs)]
    })));
    assert_eq!(count_by(&profile, crate::frames), [("lib+1 +1".into(), 3)].into());
    assert_eq!(Vec::from_iter(profile.mappings().map(|file| file.range().start)), [0x1000, 0x1800, 0x2800, 0x3800]);
}

#[test]
fn a_file_that_live_processes_list_with_their_pids_is_one_mapping_if_it_has_a_build_id() {
    for (build_id, expected) in [("ab", &[0x1000][..]), ("", &[0x1000, 0x2000])] {
        let listed = |pid, start| Event::image_rundown(pid, image(start, "lib").with_pid(pid).with_build_id(build_id));
        let events =
            vec![listed(1, 0x1000), listed(2, 0x2000), whole(1, 1, &[], &[0x1001]), whole(2, 2, &[], &[0x2002])];
        let profile = profile_of(events);
        assert_eq!(rows(&profile), ["[pid 1] 1/1: lib+1 x1", "[pid 2] 2/2: lib+2 x1"]);
        assert_eq!(Vec::from_iter(profile.mappings().map(|file| file.range().start)), expected);
    }
}

#[test]
fn a_shared_mapping_has_the_open_file_of_any_of_its_processes() {
    struct FromOpenFile;
    impl Symbolizer for FromOpenFile {
        fn symbolize(&self, module: &Mapping, addresses: &[u64], _: &mut FrameSink<'_>) -> pprof_deck::Result<()> {
            assert_eq!(
                (module.file().is_some(), module.range().start, addresses),
                (true, 0x1000, &[0x1001, 0x1002][..])
            );
            Ok(())
        }
    }
    let (mut profiler, file) = (profiler(), tempfile::tempfile().unwrap().into());
    let events = [
        Event::image_rundown(1, image(0x1000, "lib").with_build_id("ab")),
        Event::image_rundown(2, image(0x2000, "lib").with_build_id("ab").with_file(file)),
        whole(1, 1, &[], &[0x1001]),
        whole(2, 2, &[], &[0x2002]),
    ];
    events.into_iter().for_each(|event| profiler.add(0, event).unwrap());
    assert_eq!(profiler.finish().0.resolve(&FromOpenFile).diagnostics().modules()[0].addresses(), 2);
}

#[test]
fn an_event_past_the_window_is_counted_and_still_goes_by_its_time() {
    let mut profiler = profiler();
    profiler.set_window(Duration::from_nanos(5));
    for (time, event) in
        [(10, Event::thread_start(1, 7)), (20, Event::thread_start(2, 7)), (30, sample(7, 2)), (15, sample(7, 1))]
    {
        profiler.add(time, event).unwrap();
    }
    let profile = profiler.finish().0.resolve(&());
    assert_eq!(rows(&profile), ["[pid 1] 1/7: 1 [no stack] x1", "[pid 2] 2/7: 2 [no stack] x1"]);
    assert_eq!(profile.diagnostics().count(Counter::LateEvent), 1);
}

#[test]
fn the_summary_counts_every_process_and_the_profile_only_those_asked_for() {
    let mut profiler = profiler();
    profiler.set_pids([1]);
    let labels = Labels::new([("pod", "a"), ("process", "theirs")]);
    let events = [
        Event::process_start(1, "first"),
        ThreadSample::new(7, 1, &[2]).with_pid(1).with_stack(&[], &[1]).with_labels(&labels).into(),
        Event::process_start(1, "second\n"),
        whole(1, 7, &[], &[1]),
        ThreadSample::new(8, 1, &[4]).with_pid(2).into(),
        sample(9, 1),
        sample(0, K),
        Event::lost_samples(&[2]),
    ];
    events.into_iter().for_each(|event| profiler.add(0, event).unwrap());
    let (raw, summary) = profiler.finish();
    let profile = raw.resolve(&());
    assert_eq!(rows(&profile), ["first 1/7: 1 x2", "second\n 1/7: 1 x1"]);
    assert_eq!(count_by(&profile, |sample| label(sample, "pod"))["a"], 2);
    let table = r"
   samples  share      pid  process
         2  20.0%        1  first
         1  10.0%        1  second\n
         4  40.0%        2  [unnamed] (not selected)
         1  10.0%           [unknown]
         2  20.0%           [lost samples]
         1                  [idle]";
    assert_eq!(format!("\n{summary}"), table);
}

#[test]
fn events_that_cannot_be_right_are_refused() {
    let empty = Event::image_load(1, Mapping::new(5..5, 0, "x"));
    for event in [ThreadSample::new(1, 1, &[]).into(), Event::lost_samples(&[1, 2]), Event::lost_samples(&[-1]), empty]
    {
        assert_eq!(profiler().add(0, event).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    assert!(SystemProfiler::new(ProfileBuilder::new([("cpu", "nanoseconds")]).unwrap()).is_err());
}

#[test]
fn after_a_loss_a_key_takes_only_a_definition_that_nothing_speaks_against() {
    let user = |tid, time, ip| [sample(tid, ip), StackPart::user_key(1, tid, time, 5).into()];
    let kernel =
        |tid, time| [sample(tid, K + 1), part(1, tid, time, &[K + 1]), StackPart::user_key(1, tid, time, 5).into()];
    let mut events = Vec::from_iter(user(1, 0, 0x10).into_iter().chain(user(2, 2, 0x20)).chain(kernel(3, 4)));
    events.push(Event::lost_events(1));
    events.extend(user(4, 8, 0x10).into_iter().chain(kernel(5, 10)));
    events.push(Event::key_definition(5, &[0x20, 0x31]));
    let expected = ["1: 10 [no stack]", "2: 20 30", "3: K+1 [no user stack]", "4: 10 [no stack]", "5: K+1 20 30"];
    assert_eq!(rows(&profile_of(events)), expected.map(|row| format!("[pid 1] 1/{row} x1")));
}

#[test]
fn a_stack_whose_last_part_fills_an_event_is_cut() {
    let (user, kernel) = (Vec::from_iter(1..=192), Vec::from_iter(K + 1..=K + 192));
    let mixed = [&kernel[..2], &user[..190]].concat();
    for (events, is_cut) in [
        (vec![sample(7, 1), part(1, 7, 0, &user)], true),
        (vec![sample(7, 1), part(1, 7, 0, &user[..191])], false),
        (vec![sample(7, K + 1), part(1, 7, 0, &mixed)], true),
        (vec![sample(7, K + 1), part(1, 7, 0, &kernel[..2]), part(1, 7, 0, &user[..190])], false),
        (vec![sample(7, K + 1), part(4, 7, 0, &kernel)], true),
        (vec![sample(7, 1), StackPart::user_key(1, 7, 0, 5).into(), Event::key_definition(5, &user)], true),
        (vec![whole(1, 7, &[], &user)], false),
    ] {
        let profile = profile_of(events);
        let has_note = profile.diagnostics().notes().any(|note| note.contains("192 frames"));
        assert_eq!((rows(&profile)[0].ends_with("[truncated] x1"), has_note), (is_cut, is_cut));
    }
}
