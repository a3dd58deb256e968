//! Files that are cut short or damaged.

use super::writer::{Format, Trace};
use super::{APP, machine, notes, read, try_read};
use crate::support::reread;
use pprof_deck::import::ImportOptions;

/// A header's buffer, then three with one sample each.
fn three_buffers(compressed: bool) -> (Vec<u8>, Vec<usize>) {
    let mut trace = Trace::new(Format { compressed, ..Format::default() });
    for time in [10, 20, 30] {
        trace.sample_with_stack(time, APP, &[time]);
        trace.flush();
    }
    let bytes = trace.finish();
    let starts = (0..3).map(|first| bytes.len() - trace.buffers[first..].concat().len()).collect();
    (bytes, starts)
}

#[test]
fn cut_file_gives_its_whole_buffers_or_an_error_and_names_the_byte() {
    for compressed in [false, true] {
        let (bytes, starts) = three_buffers(compressed);
        // The first 80 bytes tell that it is a trace.
        for len in (80..bytes.len()).filter(|len| len % 7 == 0 || starts.contains(len)) {
            let whole = starts[1..].iter().filter(|&&start| start <= len).count();
            match try_read(&bytes[..len], &ImportOptions::new()) {
                Ok((profile, _)) => {
                    assert_eq!(profile.totals()[0], whole as i64);
                    let note = format!("byte {}: the file ends", starts[whole]);
                    assert!(notes(&profile).contains(&note), "{len}: {}", notes(&profile));
                    assert!(reread(&profile).comments().any(|comment| comment.contains(&note)));
                }
                Err(error) => assert!(whole == 0 && error.to_string().starts_with("byte "), "{len}: {error}"),
            }
        }
    }
}

#[test]
fn damage_costs_its_record_or_its_buffer_and_is_noted() {
    // The place in the second buffer, what is put there, the samples that are left, and the place that is named.
    for (compressed, at, wrong, samples, (named, what)) in [
        (false, 0, &[0xff, 0xff, 0xff, 0x7f][..], 2, (0, "a buffer's header is damaged")),
        (false, 48, &[0, 0, 1, 0], 2, (0, "a buffer's header is damaged")),
        (false, 76, &[0, 0], 2, (72, "a record's header is damaged")),
        (false, 76, &[0xff, 0x7f], 2, (72, "a record's header is damaged")),
        (false, 76, &[25, 0], 2, (72, "a record is too short")),
        (true, 0, &[0, 0, 0, 0], 1, (0, "a buffer's header is damaged")),
        (true, 48, &[0, 0, 0xf0, 0], 1, (0, "a buffer's header is damaged")),
        (true, 48, &[0, 4, 0, 0], 2, (0, "a compressed buffer is damaged")),
        (true, 72, &[0xff; 4], 2, (0, "a compressed buffer is damaged")),
    ] {
        let (mut bytes, starts) = three_buffers(compressed);
        bytes[starts[1] + at..][..wrong.len()].copy_from_slice(wrong);
        let profile = read(&bytes);
        let note = format!("byte {}: {what}", starts[1] + named);
        assert!(profile.totals()[0] == samples && notes(&profile).contains(&note), "{note}\n{}", notes(&profile));
    }
}

#[test]
fn room_that_was_never_used_is_no_damage() {
    let (mut bytes, _) = three_buffers(false);
    bytes.extend([0; 4096]);
    let profile = read(&bytes);
    assert!(profile.totals()[0] == 3 && !notes(&profile).contains("byte"), "{}", notes(&profile));
}

#[test]
fn any_wrong_byte_gives_an_error_or_every_sample_of_the_summary() {
    for compressed in [false, true] {
        let bytes = machine(Format { compressed, version: 5, ..Format::default() }).finish();
        for at in (0..bytes.len()).step_by(if compressed { 2 } else { 5 }).filter(|&at| bytes[at] != 0xff) {
            let mut bytes = bytes.clone();
            bytes[at] ^= [0xff, 0x80, 0x01][at % 3];
            let Ok((profile, summary)) = try_read(&bytes, &ImportOptions::new()) else { continue };
            let counted = summary.unowned() + summary.processes().iter().map(|process| process.samples()).sum::<u64>();
            assert_eq!(profile.totals()[0], counted as i64, "byte {at}");
        }
    }
}
