//! Names from the .NET runtime's events.

use super::writer::{CLR, CLR_RUNDOWN, END, FINAL_RUNDOWN, Format, RUNDOWN, START, Trace};
use super::{APP, read};
use crate::support::{reread, stacks};

const LOAD: (&str, u32) = (CLR, 143);
const UNLOAD: (&str, u32) = (CLR, 144);
const AT_END: (&str, u32) = (CLR_RUNDOWN, 144);
const JITTED: u32 = 8;

fn names(trace: &mut Trace) -> Vec<String> {
    let stacks = stacks(&reread(&read(&trace.finish())));
    stacks.into_iter().map(|(stack, values)| format!("{stack} x{}", values[0])).collect()
}

#[test]
fn methods_are_named_by_their_load_their_unload_or_the_rundown() {
    for (pointer_len, version) in [(8, 4), (4, 4), (8, 5), (4, 5)] {
        let mut trace = Trace::new(Format { pointer_len, version, ..Format::default() });
        trace.method(1, LOAD, 300, (0x10_0000, 0x100, JITTED), "Shöp.Cart.Add");
        trace.method(2, LOAD, 999, (0x10_0100, 0x100, JITTED), "Another.Process");
        trace.sample_with_stack(10, APP, &[0x10_0000, 0x10_0200, 0x21_0001, 0x10_0301]);
        trace.method(20, UNLOAD, 300, (0x10_0100, 0x100, JITTED), "Shop.Unloaded");
        trace.method(30, AT_END, 300, (0x20_ff00, 0x200, JITTED), "Shop.AcrossTwoRegions");
        assert_eq!(names(&mut trace), ["Shöp.Cart.Add Shop.Unloaded Shop.AcrossTwoRegions 0x100300 x1"]);
    }
}

#[test]
fn reused_address_has_the_name_of_its_time() {
    let mut trace = Trace::default();
    trace.process(1, START, 300, "app.exe");
    for (time, start, name) in [(10, 0, "Code.A"), (20, 0, "Code.B"), (30, 8, "Code.C"), (40, 0, "Code.A")] {
        trace.method(time, LOAD, 300, (0x10_0000 + start, 0x40, JITTED), name);
        trace.sample_with_stack(time + 2, APP, &[0x10_0010, 0x10_0801]);
        trace.method(time + 5, UNLOAD, 300, (0x10_0000 + start, 0x40, JITTED), name);
    }
    trace.method(50, AT_END, 300, (0x10_0800, 0x40, JITTED), "Code.Old");
    trace.process(60, END, 300, "app.exe");
    trace.process(61, START, 300, "app.exe");
    trace.method(62, LOAD, 300, (0x10_0000, 0x40, JITTED), "Next.Process");
    trace.sample_with_stack(70, APP, &[0x10_0010]);
    assert_eq!(
        names(&mut trace),
        ["Code.A Code.Old x2", "Code.B Code.Old x1", "Code.C Code.Old x1", "Next.Process x1"]
    );
}

#[test]
fn precompiled_methods_are_named_inside_their_images_and_hide_none() {
    let mut trace = Trace::default();
    trace.image(1, RUNDOWN, (300, 0x10_0000), (1, 0x8000), "ready.dll");
    trace.image(1, RUNDOWN, (400, 0x70_0000), (1, 0x8000), "ready.dll");
    trace.sample_with_stack(10, APP, &[0x10_1010, 0x20_1011]);
    trace.sample_with_stack(15, (400, 9), &[0x70_1010]);
    trace.method(20, AT_END, 300, (0x10_1000, 0x40, 0), "Ready.Run");
    trace.method(21, AT_END, 300, (0x20_1000, 0x40, 0), "Late.Run");
    trace.image(30, FINAL_RUNDOWN, (300, 0x20_0000), (2, 0x8000), "late.dll");
    assert_eq!(names(&mut trace), ["Ready.Run x1", "Ready.Run Late.Run x1"]);
    let profile = read(&trace.finish());
    assert_eq!(Vec::from_iter(profile.mappings().map(|mapping| mapping.path())), ["ready.dll", "late.dll"]);
}

#[test]
fn a_method_gets_its_image_from_an_unload_after_the_end_of_its_process_but_not_from_the_next_process() {
    for (pid_is_reused, expected) in [(false, "Early.Run x1"), (true, "0x101010 x1")] {
        let mut trace = Trace::default();
        trace.method(1, LOAD, 300, (0x10_1000, 0x40, 0), "Early.Run");
        if pid_is_reused {
            trace.process(2, START, 300, "next.exe");
        }
        trace.sample_with_stack(10, APP, &[0x10_1010]);
        trace.process(20, END, 300, "app.exe");
        trace.image(21, END, (300, 0x10_0000), (1, 0x8000), "ready.dll");
        assert_eq!(names(&mut trace), [expected]);
    }
}
