//! The C API beside the Rust API, in CPU time: adding a recording's samples, and that with resolving them cold.
//!
//! Each sample's structs are filled in as a C program would, and passed through a function pointer, which is what a
//! call into a shared library costs.

use super::add::{add_all, new_builder, time_each};
use super::{Figures, Line, Row, Setup, in_turn};
use crate::input::{Map, Recording, Samples, space_of};
use anyhow::{Result, ensure};
use peers::measure::timed;
use pprof_deck::NativeSymbolizer;
use pprof_deck_capi::*;
use std::hint::black_box;
use std::mem::zeroed;
use std::ptr::{null, null_mut};

pub const ROW: Row = Row {
    name: "c",
    inputs: ["python.txt", "rg.txt"],
    measure,
    lines: &[
        Line { work: "C API, adding", peer: "Rust API", unit: "ns", target: "0.9" },
        Line { work: "C API, adding and resolving", peer: "Rust API", unit: "ms", target: "0.9" },
    ],
};

fn measure(setup: &Setup) -> Result<Figures> {
    let recording = Recording::read(&setup.input)?;
    let figures = |[add_nanos, resolve_seconds]: [f64; 2]| {
        [add_nanos, add_nanos * recording.samples.rows.len() as f64 / 1e6 + 1e3 * resolve_seconds]
    };
    in_turn(|| through_c(&recording).map(figures), || through_rust(&recording).map(figures))
}

/// The nanoseconds to add a sample, and the seconds to resolve all.
fn through_rust(Recording { maps, samples }: &Recording) -> Result<[f64; 2]> {
    let (space, mut builder, symbolizer) = (space_of(maps)?, new_builder()?, NativeSymbolizer::new());
    let add = time_each(samples, || add_all(&mut builder, &space, samples))?;
    Ok([add, timed(|| builder.take().resolve(&symbolizer)).1.cpu])
}

/// The same.
fn through_c(Recording { maps, samples }: &Recording) -> Result<[f64; 2]> {
    let (space, builder) = (c_space(maps)?, c_builder()?);
    // SAFETY: the options may be NULL.
    let symbolizer = create(|out| unsafe { pprof_deck_symbolizer_new_native(null(), out, None) })?;
    let add = time_each(samples, || c_add_all(&builder, &space, samples))?;
    let (profile, resolve) = timed(|| {
        let raw = create(|out| pprof_deck_builder_take(Some(&builder), out, None))?;
        create(|out| pprof_deck_raw_profile_resolve(Some(&raw), Some(&symbolizer), out, None))
    });
    profile.map(|_| [add, resolve.cpu])
}

fn check(status: pprof_deck_status) -> Result<()> {
    ensure!(status == PPROF_DECK_OK, "the C API gave the status {status}");
    Ok(())
}

fn create<T>(call: impl FnOnce(Option<&mut *mut T>) -> pprof_deck_status) -> Result<Box<T>> {
    let mut object = null_mut();
    check(call(Some(&mut object)))?;
    // SAFETY: the call has boxed it, and its `_free` function takes that box.
    Ok(unsafe { Box::from_raw(object) })
}

fn text(text: &str) -> pprof_deck_str {
    pprof_deck_str { ptr: text.as_ptr().cast(), len: text.len() }
}

fn c_space(maps: &[Map]) -> Result<Box<pprof_deck_space>> {
    let space = create(|out| pprof_deck_space_new(out, None))?;
    for map in maps {
        // SAFETY: zeros are the defaults, and the texts outlive the call.
        check(unsafe {
            let mapping = pprof_deck_mapping {
                size: size_of::<pprof_deck_mapping>(),
                path: text(&map.path),
                build_id: text(&map.build_id),
                start: map.start,
                end: map.end,
                file_offset: map.offset,
                ..zeroed()
            };
            pprof_deck_space_map(Some(&space), &mapping, None)
        })?;
    }
    Ok(space)
}

fn c_builder() -> Result<Box<pprof_deck_builder>> {
    let sample_type = pprof_deck_value_type { name: text("samples"), unit: text("count") };
    // SAFETY: zeros are the defaults, and the sample type outlives the call.
    create(|out| unsafe {
        let size = size_of::<pprof_deck_builder_options>();
        let options = pprof_deck_builder_options { size, sample_types: &sample_type, sample_types_len: 1, ..zeroed() };
        pprof_deck_builder_new(&options, out, None)
    })
}

#[inline(never)]
fn c_add_all(builder: &pprof_deck_builder, space: &pprof_deck_space, samples: &Samples<u64>) -> Result<()> {
    let add = black_box(pprof_deck_builder_add as unsafe extern "C" fn(_, _, _) -> _);
    samples.iter().try_for_each(|(stack, value)| {
        // SAFETY: zeros are the defaults, and all that the structs point to outlives the call.
        check(unsafe {
            let segment = pprof_deck_segment {
                size: size_of::<pprof_deck_segment>(),
                space,
                pcs: stack.as_ptr(),
                pcs_len: stack.len(),
                kind: PPROF_DECK_STACK_ADJUSTED,
                ..zeroed()
            };
            let sample = pprof_deck_sample {
                size: size_of::<pprof_deck_sample>(),
                segments: &segment,
                segments_len: 1,
                values: &value,
                values_len: 1,
                ..zeroed()
            };
            add(Some(builder), &raw const sample, None)
        })
    })
}
