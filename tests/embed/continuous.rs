//! Profile after profile, while sampling goes on.

use crate::support::stacks;
use crate::{builder, drained, queue_of};
use pprof_deck::queue::{Pushed, QueuedSample};
use pprof_deck::{AddressSpace, Counter, LabelValue, Labels, Mapping, Profile, RawProfile, Sample};
use std::sync::{Arc, mpsc};

#[test]
fn intervals_resolved_on_another_thread_add_up_to_what_was_sent() {
    const EACH: i64 = 3_000;
    let space = AddressSpace::new();
    let queue = queue_of(&space, 16 << 10);
    // Each sample has a set of its own, which is released at once: the sharpest race with the drain.
    let produce = |thread: i64| {
        for number in thread * EACH..(thread + 1) * EACH {
            let id = queue.register_labels(&Labels::default().with_number("serial", number, ""));
            if queue.push(QueuedSample::new(&[0x1000], &[1, number]).labels(id)) == Pushed::Lost {
                std::thread::yield_now();
            }
            queue.release_labels(id);
        }
    };
    let (send, receive) = mpsc::sync_channel::<RawProfile>(1);
    let profiles: Vec<Profile> = std::thread::scope(|scope| {
        let producers = [0, 1, 2].map(|thread| scope.spawn(move || produce(thread)));
        let resolver = scope.spawn(|| receive.into_iter().map(|raw| raw.resolve(&())).collect());
        let (mut builder, mut last) = (builder(), false);
        while !last {
            last = producers.iter().all(|producer| producer.is_finished());
            match queue.drain(&mut builder).unwrap() {
                0 if !last => std::thread::yield_now(),
                _ => send.send(builder.take()).unwrap(),
            }
        }
        drop(send);
        resolver.join().unwrap()
    });

    for sample in profiles.iter().flat_map(Profile::samples).filter(|sample| sample.frames().next().is_none()) {
        assert_eq!(sample.label("serial"), Some(LabelValue::Number(sample.values()[1], "count")));
    }
    assert_eq!(Profile::merge(&profiles).unwrap().totals(), [3 * EACH, (0..3 * EACH).sum()]);
}

#[test]
fn builders_of_different_threads_combine() {
    let space = AddressSpace::new();
    let count = |own: u64| {
        let mut builder = builder();
        [own, 0x99].iter().for_each(|&pc| builder.add(Sample::new(&space, &[pc], &[1, own as i64])).unwrap());
        builder.take()
    };
    let [mut all, mut other] =
        std::thread::scope(|scope| [1, 2].map(|own| scope.spawn(move || count(own))).map(|t| t.join().unwrap()));
    all.append(&mut other).unwrap();
    let profile = all.resolve(&());
    let expected = [("0x1".into(), vec![1, 1]), ("0x2".into(), vec![1, 2]), ("0x99".into(), vec![2, 3])];
    assert_eq!((stacks(&profile), profile.samples().len()), (expected.into(), 3));
}

/// Maps a file at 0x1000. The count of the returned pointer shows whether the library still holds the mapping.
fn map_watched(space: &AddressSpace) -> std::sync::Weak<std::fs::File> {
    let file = Arc::new(tempfile::tempfile().unwrap());
    space.map(Mapping::new(0x1000..0x2000, 0, "watched").with_file(file.clone())).unwrap();
    Arc::downgrade(&file)
}

#[test]
fn dead_process_is_freed_with_its_last_sample() {
    let (space, mut builder) = (AddressSpace::new(), builder());
    let file = map_watched(&space);
    builder.add(Sample::new(&space, &[0x1100], &[1, 1])).unwrap();
    drop(space);
    let raw = builder.take();
    assert_eq!(file.strong_count(), 1);
    let profile = raw.resolve(&());
    assert_eq!((profile.mappings().next().unwrap().path(), file.strong_count()), ("watched", 0));
}

#[test]
fn old_epoch_is_freed_with_its_last_sample_and_then_names_nothing() {
    let (space, mut builder) = (AddressSpace::new(), builder());
    let (queue, file) = (queue_of(&space, 4 << 10), map_watched(&space));
    let old = QueuedSample::new(&[0x1100], &[1, 1]).epoch(space.epoch());
    queue.push(old);
    queue.drain(&mut builder).unwrap();
    (0..1_100).for_each(|_| space.map(Mapping::new(0x1000..0x2000, 0, "later")).unwrap());
    assert_eq!(file.strong_count(), 1);
    assert_eq!(builder.take().resolve(&()).mappings().next().unwrap().path(), "watched");
    assert_eq!(file.strong_count(), 0);

    queue.push(old);
    let profile = drained(&queue);
    assert_eq!((profile.mappings().len(), profile.diagnostics().count(Counter::ExpiredEpoch)), (0, 1));
}

#[cfg(target_os = "linux")]
#[test]
fn process_that_has_ended_keeps_its_mappings_for_its_samples() {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // Once it answers, it has been loaded.
    child.stdin.as_ref().unwrap().write_all(b"x").unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let (space, mut builder) = (AddressSpace::for_process(child.id(), 8).unwrap(), builder());
    let module = space.mappings().swap_remove(0);
    builder.add(Sample::new(&space, &[module.range().start], &[1, 1])).unwrap();
    assert!(child.wait().unwrap().success());

    assert_eq!(space.refresh().unwrap_err().kind(), pprof_deck::ErrorKind::NotFound);
    let profile = builder.take().resolve(&());
    let mapping = profile.samples().next().unwrap().locations().next().unwrap().mapping().unwrap();
    assert_eq!((mapping.path().as_ref(), mapping.range()), (module.path(), module.range()));
}

#[test]
fn code_that_was_moved_to_huge_pages_keeps_its_file() {
    let maps = "1000-2000 r--p 0 08:01 7 /bin/server\n2000-6000 r-xp 0 00:00 0\n6000-7000 r--p 5000 08:01 7 /bin/server\n\
                7000-8000 r-xp 0 00:00 0\n";
    let mappings = AddressSpace::from_proc_maps(maps).unwrap().mappings();
    let files: Vec<_> = mappings.iter().map(|code| (code.path().to_str().unwrap(), code.file_offset())).collect();
    assert_eq!(files, [("/bin/server", 0x1000), ("", 0)]);
}

#[test]
fn dropped_frames_go_with_what_they_call_and_a_bad_pattern_is_noted() {
    use pprof_deck::{Frame, Sample, Segment};
    for (pattern, stack, notes) in [("malloc|new", "main", 0), ("(", "grow malloc main", 1)] {
        let (mut builder, frames) = (crate::builder(), ["grow", "malloc", "main"].map(Frame::new));
        builder.add(Sample::from_segments(&[Segment::named(&frames)], &[1, 8])).unwrap();
        let mut raw = builder.take();
        raw.drop_frames(pattern);
        let profile = raw.resolve(&());
        assert_eq!(crate::support::stacks(&profile), [(stack.into(), vec![1, 8])].into());
        assert_eq!(profile.diagnostics().notes().len(), notes);
    }
}
