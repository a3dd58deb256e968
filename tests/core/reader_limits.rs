//! Small files that would take much memory, and calls on a small stack.

use crate::allocator::Meter;
use crate::codec::{by_hand, field, gzip};
use crate::{add_named, counting};
use pprof_deck::{Budget, ErrorKind, Profile};

/// `start`, and then `body` so many times. Each is a gzip member, so that the test compresses little.
fn repeated(start: &[u8], body: &[u8], times: usize) -> Vec<u8> {
    [gzip(start), gzip(body).repeat(times)].concat()
}

#[test]
fn rows_that_are_tiny_in_the_file_count_at_their_size_in_memory() {
    let labels = field(2, &[&[16, 1][..], &[26, 0].repeat(2_000_000)].concat());
    let stack = field(2, &[field(1, &vec![70; 8_000_000]), vec![16, 1]].concat());
    let comments = field(13, &vec![0; 12_000_000]);
    for body in [labels, stack, comments] {
        let (file, meter) = (repeated(&by_hand(&[]), &body, 1), Meter::start());
        let error = Profile::read(&file[..]).unwrap_err();
        assert!(meter.peak() < 96 << 20, "{}", meter.peak());
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        assert!(error.to_string().contains("more memory than 96 MiB and 500 times its file's size"), "{error}");
    }
}

#[test]
fn deep_stacks_that_compress_well_are_read() {
    let sample = field(2, &[field(1, &vec![70; 100_000]), vec![16, 1]].concat());
    assert_eq!(Profile::read(&repeated(&by_hand(&[]), &sample, 3)[..]).unwrap().totals(), [6]);
}

#[test]
fn deep_profiles_and_patterns_need_only_a_small_stack() {
    // A debug build's frames are several times as large.
    let thread = std::thread::Builder::new().stack_size(if cfg!(debug_assertions) { 512 << 10 } else { 64 << 10 });
    let work = || {
        let groups = [[0x7b; 10_000], [0x7c; 10_000]].concat();
        assert_eq!(Profile::read(&by_hand(&field(2, &groups))[..]).unwrap_err().kind(), ErrorKind::Malformed);
        let mut builder = counting();
        builder.set_max_depth(usize::MAX);
        (1..4).for_each(|n| add_named(&mut builder, &"f g ".repeat(3000 * n), &[1]));
        let mut profile = crate::support::reread(&builder.take().resolve(&()));
        profile.set_drop_frames(&("(a|".repeat(5) + "f" + &")".repeat(5)), "").unwrap();
        assert!(profile.set_drop_frames(&"(".repeat(10_000), "").is_err());
        profile.retain_frames(|frame| frame.name() == "f");
        #[cfg(feature = "otlp")]
        let profile = crate::otlp::through_otlp(&profile);
        Profile::merge([&profile, &profile]).unwrap().fit(&Budget::new().with_max_samples(2)).unwrap().totals()
    };
    assert_eq!(thread.spawn(work).unwrap().join().unwrap(), [6]);
}
