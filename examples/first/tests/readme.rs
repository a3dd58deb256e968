//! The README shows this package's program, and what it prints.

use std::process::Command;

const README: &str = include_str!("../../../README.md");

#[test]
#[ignore = "needs glibc"]
fn readme_shows_the_program_and_its_frames() {
    assert!(README.contains(include_str!("../src/main.rs")));

    let output = Command::new(env!("CARGO_BIN_EXE_first")).current_dir(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    for (function, place) in [("first::inlined (inlined)", "main.rs:9"), ("first::main", "main.rs:14")] {
        let has_frame = |text: &str| text.lines().any(|line| line.contains(function) && line.ends_with(place));
        assert!(has_frame(&text) && has_frame(README), "{function} at {place} is not in:\n{text}");
    }
}
