//! Any run of call events gives the profile and the timeline of a model that forgets nothing.
#![no_main]

#[path = "../../tests/trace/model.rs"]
mod model;

libfuzzer_sys::fuzz_target!(|tape: &[u8]| model::check(tape));
