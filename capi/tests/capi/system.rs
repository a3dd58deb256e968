//! The system-wide profiler, from C.

use crate::c_program::{C_SANITIZED, CProgram};
use crate::support::{run, stack_text};
use pprof_deck::{LabelValue, Profile};
use std::time::{Duration, SystemTime};

#[test]
#[ignore = "needs gcc"]
fn an_agent_gets_its_events_joined_and_its_stack_copy_unwound() {
    // AddressSanitizer would take the copy of a stack for an overflow.
    let flags = [&C_SANITIZED[..2], &["-fsanitize=leak,undefined", "-O1", "-fomit-frame-pointer"]].concat();
    let program = CProgram::build("tests/c/agent.c", &flags);
    let summary = run(&mut program.command());
    assert!(summary.contains("3  60.0%        3  app") && summary.contains("[lost samples]"), "{summary}");

    let profile = Profile::read(std::fs::File::open(program.file("out.pb.gz")).unwrap()).unwrap();
    let mut rows = Vec::from_iter(profile.samples().map(|sample| {
        let text = |key| if let Some(LabelValue::Text(text)) = sample.label(key) { text } else { "-" };
        assert_eq!(sample.label("pid"), None);
        format!("{}/{}/{}: {}", text("process"), text("thread"), text("span_id"), stack_text(&sample))
    }));
    rows.sort();
    let own = rows.remove(1);
    assert!(own.starts_with("agent/-/-: sample_own_stack main ") && own.ends_with(" _start"), "{own}");
    let expected = [
        "-/-/-: [lost samples]",
        "app/app/-: 0x1010 [truncated]",
        "app/app/-: 0x8000000000000001 0x1010 0x1020",
        "app/worker/0700000000000000: 0x8000000000000001 0x1010 handle",
    ];
    assert_eq!(rows, expected);
    let is_in_app = |sample: &pprof_deck::SampleView<'_>| {
        sample.locations().any(|at| at.mapping().is_some_and(|file| file.path() == "/no/app"))
    };
    assert_eq!(profile.samples().filter(is_in_app).count(), 2);
    assert_eq!(profile.start_time(), Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(1003)));
}
