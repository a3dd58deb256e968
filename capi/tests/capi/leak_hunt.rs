//! The tracker, the object graph and the thread dump, from C.

use crate::c_program::{C_SANITIZED, CProgram};
use crate::support::{run, stacks};
use pprof_deck::Profile;
use std::time::{Duration, SystemTime};

const PRINTED: &str = r#"2 threads
  lock
  = thread 1 (1.5µs)
  = thread 2 (1.5µs)
1 thread
  work
  = thread 0 "main" (running)
deadlock of 1 thread (2 -> 2)
  thread 2 (1.5µs) waits for thread 2
thread 0 "main" (running) blocks 1 thread
  thread 1 (1.5µs) waits for thread 0
chain 1: 2, then 0 waiting
chain 0: 0, then 1 waiting
"#;

#[test]
#[ignore = "needs gcc"]
fn c_program_gets_allocations_retention_paths_and_wait_chains() {
    let program = CProgram::build("tests/c/leak_hunt.c", C_SANITIZED);
    assert_eq!(run(&mut program.command()), PRINTED);

    let check = |file, expected: &[(&str, &[i64])]| {
        let profile = Profile::read(std::fs::File::open(program.file(file)).unwrap()).unwrap();
        assert_eq!(stacks(&profile), expected.iter().map(|&(stack, sums)| (stack.into(), sums.into())).collect());
        assert_eq!(profile.start_time(), Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(5)));
    };
    // The second is a snapshot, which the take before it does not disturb.
    for file in ["taken.pb.gz", "left.pb.gz"] {
        check(file, &[("freed", &[2, 1582, 0, 0]), ("resized", &[2, 16, 0, 0]), ("weighted", &[3, 300, 3, 300])]);
    }
    check("threads.pb.gz", &[("lock", &[2, 3000]), ("work", &[1, 0])]);
    check(
        "graph.pb.gz",
        &[
            ("Held [other root]", &[1, 0]),
            ("Held App [static]", &[1, 1]),
            ("Key Held App [static]", &[1, 16]),
            ("Value Key Held App [static]", &[1, 24]),
            ("Held [stack]", &[1, 2]),
            ("Held [handle]", &[1, 3]),
            ("Held [finalizer queue]", &[1, 4]),
        ],
    );
}
