//! perf.data without perf: stored recordings, their cut and damaged forms, and records that are hard to provoke.

use crate::pipe::Field::{self, Pair, Word};
use crate::pipe::{CPU_CLOCK, IN_KERNEL, IN_USER, KERNEL, Pipe, USER};
use crate::support::project;
use crate::{count_by, label, rows};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::system::Summary;
use pprof_deck::{Counter, Error, ErrorKind, Profile, Result};

const STORED: [&str; 3] = ["plain", "pipe", "zstd"];

fn stored(file: &str) -> Vec<u8> {
    std::fs::read(project("tests/fixtures/system").join(file)).unwrap()
}

fn read(bytes: &[u8]) -> Result<(Profile, Summary)> {
    let imported = import::read(bytes, &ImportOptions::new())?;
    let Some(summary) = imported.summary().cloned() else {
        return Err(Error::new(ErrorKind::Unsupported, "no recording"));
    };
    Ok((imported.resolve(&()), summary))
}

#[test]
fn stored_recordings_give_the_counts_of_perf_script_from_files_and_streams() {
    for name in STORED {
        let bytes = stored(&format!("{name}.data"));
        let (profile, _) = read(&bytes).unwrap();
        let counts = count_by(&profile, |s| format!("{} {}/{}", label(s, "thread"), label(s, "pid"), label(s, "tid")));
        let lines = String::from_iter(counts.iter().map(|(thread, count)| format!("{count:7} {thread}\n")));
        assert_eq!(lines.as_bytes(), stored(&format!("{name}.txt")));
        assert!(profile.sample_types().eq([("samples", "count"), ("cpu", "nanoseconds")]));
        assert_eq!(profile.totals()[1], profile.totals()[0] * profile.period().unwrap().1);
        let main = profile.mappings().next().unwrap();
        assert_eq!((main.path(), main.build_id().map(str::len)), ("/mnt/work", Some(40)));
        let opened = import::open(project(&format!("tests/fixtures/system/{name}.data")), &ImportOptions::new());
        assert_eq!(rows(&opened.unwrap().resolve(&())), rows(&profile));
    }
}

#[test]
fn a_cut_recording_is_an_error_unless_a_pipe_ends_between_records() {
    for name in STORED {
        let bytes = stored(&format!("{name}.data"));
        let mut between = vec![16];
        while let (Some(&[low, high]), "pipe") = (bytes.get(between[0] + 6..between[0] + 8), name) {
            between.insert(0, between[0] + usize::from(u16::from_le_bytes([low, high])));
        }
        for len in (8..bytes.len()).filter(|len| name != "pipe" || !between.contains(len)) {
            let error = read(&bytes[..len]).expect_err(&format!("{name} of {len} bytes"));
            assert!(error.kind() == ErrorKind::Malformed && error.to_string().contains("cut short"), "{error}");
        }
    }
}

#[test]
fn damage_to_any_field_is_an_error_or_a_profile_that_adds_up() {
    for name in STORED {
        let bytes = stored(&format!("{name}.data"));
        for at in (0..bytes.len()).step_by(3) {
            let mut bytes = bytes.clone();
            bytes[at] ^= 0xff;
            let Ok((profile, summary)) = read(&bytes) else { continue };
            let counts = summary.processes().iter().map(|process| process.samples());
            let total = counts.chain([summary.unowned(), summary.lost()]).fold(0, u64::saturating_add);
            assert_eq!(profile.totals()[0], total.try_into().unwrap_or(i64::MAX), "{name} at {at}");
        }
    }
}

#[test]
fn records_are_sorted_across_a_round_and_chains_split_at_their_markers_in_either_byte_order() {
    for big in [false, true] {
        let mut pipe = Pipe::in_order(big, &[CPU_CLOCK]);
        pipe.mmap(0, KERNEL, 0xc000_0000..0xc000_1000, 0xc000_0100, "[kernel.kallsyms]_text");
        pipe.mmap(0, KERNEL, 0xd000_0000..0xd000_1000, 0, "/lib/modules/6.1/snd-pcm.ko.xz");
        pipe.sample(20, KERNEL, 0xd000_0001, &[IN_KERNEL, 0xd000_0001, 0xc000_0111, IN_USER, 0x1010, 0x1021]);
        pipe.record(68, 0, &[]);
        pipe.mmap(10, USER, 0x1000..0x2000, 0x3000, "/a b");
        pipe.mmap(30, USER, 0x1000..0x2000, 0x1000, "//anon");
        pipe.record(68, 0, &[]);
        pipe.sample(25, USER, 0x1001, &[]);
        pipe.sample(40, USER, 0x1002, &[-640i64 as u64, 0x1234]);
        pipe.sample(41, 4, 0xc000_0111, &[-2176i64 as u64, 0xc000_0111]);
        let (profile, _) = read(&pipe.bytes).unwrap();
        let expected = [
            "/a b+3001",
            "/tmp/perf-5.map+1002 [truncated]",
            "[no stack]",
            "[snd_pcm]+1 [kernel.kallsyms]_text+10 /a b+3010 /a b+3020",
        ];
        assert_eq!(rows(&profile), expected.map(|frames| format!("[pid 5] 5/5: {frames} x1")));
        assert_eq!(profile.diagnostics().count(Counter::LateEvent), 0);
    }
}

#[test]
fn junk_in_a_user_chain_is_no_marker() {
    for junk in [u64::MAX, IN_KERNEL, IN_USER, -640i64 as u64] {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        pipe.sample(1, USER, 0x10, &[IN_USER, 0x10, junk, 0x21]);
        let (profile, _) = read(&pipe.bytes).unwrap();
        assert_eq!(rows(&profile), [format!("[pid 5] 5/5: 10 K+{:x} 20 x1", junk - 1 - crate::K)]);
        assert_eq!(Vec::from_iter(profile.diagnostics().notes()), [""; 0]);
    }
}

#[test]
fn a_loss_that_perf_reports_twice_counts_once() {
    let mut pipe = Pipe::new(&[CPU_CLOCK]);
    pipe.record(2, 0, &[Word(1), Word(30), Pair(5, 5), Word(10)]);
    // By the hardware, by a filter, and perf's own total of the overruns.
    for (misc, count, time) in [(0, 100, 20), (1 << 15, 7, 0), (0, 34, 0)] {
        pipe.record(13, misc, &[Word(count), Pair(5, 5), Word(time)]);
    }
    let (profile, summary) = read(&pipe.bytes).unwrap();
    assert_eq!(rows(&profile), ["- -/-: [lost samples] x134"]);
    assert_eq!((profile.totals()[1], summary.lost(), profile.diagnostics().count(Counter::Lost)), (134_000, 134, 134));
}

#[test]
fn an_error_names_its_cause_and_its_byte() {
    let with = |kind, misc, fields: &[Field<'_>]| {
        let mut pipe = Pipe::new(&[CPU_CLOCK]);
        pipe.record(kind, misc, fields);
        pipe.bytes
    };
    let mut unfinished = stored("plain.data");
    unfinished[48..56].fill(0);
    let cases = [
        (vec![], "the input is empty"),
        (unfinished, "perf record was killed"),
        ([Pipe::new(&[CPU_CLOCK]).bytes, vec![0; 8]].concat(), "the record at byte 184: its size is 0 bytes"),
        (with(9, USER, &[Word(1), Pair(5, 5), Word(1), Word(1 << 61)]), "the record at byte 184: it is too short"),
        (with(10, 1 << 14, &[Pair(5, 5), Word(1), Word(1), Word(1), Word(99), Word(0)]), "longer than 20 bytes"),
        (with(71, 0, &[Word(u64::MAX)]), "the record at byte 184: the recording is cut short"),
        (with(81, 0, &[Word(7)]), "its zstd data is damaged"),
    ];
    for (bytes, expected) in cases {
        let error = read(&bytes).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
