//! Whatever the events, their order and the limits, each sample comes out once or is counted as idle, and nothing is
//! left of a process that has ended.
#![no_main]

use pprof_deck::system::{Event, StackPart, Summary, SystemProfiler, ThreadSample};
use pprof_deck::{Counter, Frame, Mapping, ProfileBuilder, RawProfile};
use std::time::Duration;

const TICK: u64 = 50_000_000;
const IDS: [u32; 6] = [0, 1, 2, 3, 4, u32::MAX];

fn address(bits: u8) -> u64 {
    u64::from(bits & 1) << 63 | u64::from(bits >> 1 & 7) << 8
}

fn count((raw, summary): (RawProfile, Summary)) -> u64 {
    let profile = raw.resolve(&());
    let owned: u64 = summary.processes().iter().map(|process| process.samples()).sum();
    assert_eq!(profile.totals(), [(owned + summary.unowned() + summary.lost()) as i64]);
    assert_eq!(profile.diagnostics().count(Counter::ExpiredEpoch), 0);
    profile.totals()[0] as u64 + summary.idle()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[window, delay, room], bytes)) = bytes.split_first_chunk() else { return };
    let mut profiler = SystemProfiler::new(ProfileBuilder::new([("samples", "count")]).unwrap()).unwrap();
    profiler.set_window(Duration::from_nanos(u64::from(window % 16) * TICK));
    profiler.set_max_stack_delay(Duration::from_nanos(u64::from(delay) * TICK));
    profiler.set_max_waiting_memory(usize::from(room) << 8);
    profiler.set_max_tracking_memory(if room & 1 == 0 { usize::MAX } else { usize::from(delay) << 8 });
    profiler.set_timeline(window & 16 != 0);
    let script = [Frame::new("script")];
    profiler.set_kernel_pids([0, 4]);
    let (mut time, mut last_sample, mut added, mut taken) = (0u64, 0, 0, 0);
    for &[kind, step, ids, a, b] in bytes.as_chunks().0 {
        time = time.saturating_add_signed(i64::from(step as i8 / 4) * TICK as i64);
        let id = |bits: u8| IDS[usize::from(bits) % IDS.len()];
        let (pid, tid, name, key) = (id(ids & 15), id(ids >> 4), ["", "a", "b"][usize::from(a % 3)], u64::from(a % 3));
        let pcs = &[address(a), address(a >> 4), address(b)][..usize::from(b >> 6)];
        let range = address(a)..address(a) + 1 + 4 * u64::from(b);
        let image = Mapping::new(range.clone(), 0, name);
        let sample_time = if b & 16 == 0 { last_sample } else { time.saturating_sub(u64::from(b % 16) * TICK) };
        let sample = ThreadSample::new(tid, address(b), &[1]).with_pid(pid).with_cpu((a & 1).into());
        let event = match kind % 22 {
            0 => Event::process_start(pid, name),
            1 => Event::process_name(pid, name),
            2 => Event::process_end(pid),
            3 => Event::fork(id(a), id(b), pid, tid),
            4 => Event::exec(pid, name),
            5 => Event::thread_start(pid, tid),
            6 => Event::thread_rundown(pid, tid),
            7 => Event::thread_name(pid, tid, name),
            8 => Event::thread_end(pid, tid),
            9 => Event::image_load(pid, image),
            10 => Event::image_rundown(pid, image),
            11 => Event::image_unload(pid, range),
            12 => Event::key_definition(key, pcs),
            13 => Event::lost_events(1),
            14 => StackPart::new(pid, tid, sample_time, pcs).with_cpu((a >> 7).into()).into(),
            15 => StackPart::kernel_key(pid, tid, sample_time, key).into(),
            16 => StackPart::user_key(pid, tid, sample_time, key).into(),
            17 => {
                taken += count(profiler.take());
                continue;
            }
            18 => Event::lost_samples(&[1]),
            19 => sample.with_interrupt("dpc").into(),
            20 if a & 2 != 0 => sample.with_frames(&script).into(),
            20 => sample.with_stack(&pcs[..pcs.len() / 2], &pcs[pcs.len() / 2..]).into(),
            _ => sample.into(),
        };
        if kind % 22 >= 18 {
            (added, last_sample) = (added + 1, time);
        }
        profiler.add(time, event).unwrap();
    }
    let end = u64::MAX / 4;
    profiler.advance(end);
    IDS.into_iter().for_each(|pid| profiler.add(end, Event::process_end(pid)).unwrap());
    profiler.advance(2 * end);
    // The threads of a process that was forgotten for lack of memory stay, within their own limit.
    let left = if room & 1 == 0 { "processes: 0, threads: 0," } else { "processes: 0," };
    assert!(format!("{profiler:?}").contains(left), "{profiler:?}");
    assert_eq!(taken + count(profiler.finish()), added);
});
