//! `.etl` files: small ones from [`writer`], and a real one.

#[cfg(feature = "cli")]
mod command;
mod damage;
mod dotnet;
mod events;
mod real;
mod writer;

use pprof_deck::import::{self, ImportOptions};
use pprof_deck::system::Summary;
use pprof_deck::{Error, ErrorKind, Profile};
use writer::{END, FINAL_RUNDOWN, Format, RUNDOWN, START, Trace};

const APP_ID: &str = "00112233445566778899AABBCCDDEEFF1A";
/// The pid and tid of the usual thread.
const APP: (u32, u32) = (300, 7);

fn try_read(bytes: &[u8], options: &ImportOptions) -> pprof_deck::Result<(Profile, Summary)> {
    let imported = import::read(bytes, options)?;
    let Some(summary) = imported.summary().cloned() else { return Err(Error::new(ErrorKind::Unsupported, "no trace")) };
    Ok((imported.resolve(&()), summary))
}

fn read(bytes: &[u8]) -> Profile {
    try_read(bytes, &ImportOptions::new()).unwrap().0
}

fn notes(profile: &Profile) -> String {
    Vec::from_iter(profile.diagnostics().notes()).join("\n")
}

/// A trace with every kind of event about processes and stacks, on three processors. It gives [`ROWS`].
fn machine(format: Format) -> Trace {
    let kernel = if format.pointer_len == 8 { 0xffff_f800_0000_0000 } else { 0x8280_0000 };
    let mut trace = Trace::new(format);
    for (pid, name) in [(0, "Idle"), (4, "System")] {
        trace.process(1, RUNDOWN, pid, name);
        trace.thread(2, RUNDOWN, (pid, 2 * pid), "");
    }
    trace.image(3, RUNDOWN, (0, kernel), (0, 0x9000), "ntoskrnl.exe");
    trace.interval(4, 73, 0, (10_000, 10_000), "Timer");
    trace.process(10, START, 300, "app.exe");
    trace.thread(11, START, APP, "");
    trace.image_ids(12, (300, 0x40_0000), (0x5000_0001, 0x8000), APP_ID, r"D:\build\app.pdb");
    trace.image(12, START, (300, 0x40_0000), (0, 0x8000), "äpp😀.exe");
    trace.image(13, START, (300, 0x50_0000), (0, 0x1000), "first.dll");

    trace.cpu = 300;
    trace.sample_with_stack(1000, APP, &[0x40_0010, 0x50_0021]);
    trace.sample(2000, 7, kernel + 0x10, 0);
    trace.stack(2001, (2000, 300, 7), &[kernel + 0x10, kernel + 0x21]);
    trace.sample(4000, 7, kernel + 0x30, 0);
    trace.stack_key(4001, (4000, 300, 7), true, 0xf0);
    trace.stack_key(4002, (4000, 300, 7), false, 0xf0);

    // This processor's records come earlier in the file than those above.
    trace.cpu = 1;
    trace.sample(1000, 0, kernel + 0x40, 0);
    trace.stack(2500, (2000, 300, 7), &[0x40_0030]);
    trace.image(3000, END, (300, 0x50_0000), (0, 0x1000), "first.dll");
    trace.image(3001, START, (300, 0x50_0000), (0, 0x1000), "second.dll");
    trace.sample(5000, 0, kernel + 0x50, 1);
    trace.stack(5001, (5000, 0, 0), &[kernel + 0x50]);
    trace.sample_with_stack(6000, (4, 8), &[kernel + 0x60]);
    trace.thread(7000, END, APP, "");
    trace.process(7001, END, 300, "app.exe");
    trace.process(7002, START, 400, "next.exe");
    trace.thread(7003, START, (400, 7), "");
    trace.sample(8000, 7, 0x40_0070, 0);
    trace.define_key(9000, 35, 0xf0, &[kernel + 0x30]);
    trace.define_key(9001, 36, 0xf0, &[0x50_0040, 0x40_0051]);
    trace.image(9002, FINAL_RUNDOWN, (400, 0x40_0000), (0, 0x1000), "next.exe");
    trace
}

const ROWS: [&str; 6] = [
    "Idle 0/0: ntoskrnl.exe+50 x1",
    "System 4/8: ntoskrnl.exe+60 x1",
    "app.exe 300/7: ntoskrnl.exe+10 ntoskrnl.exe+20 äpp😀.exe+30 x1",
    "app.exe 300/7: ntoskrnl.exe+30 second.dll+40 äpp😀.exe+50 x1",
    "app.exe 300/7: äpp😀.exe+10 first.dll+20 x1",
    "next.exe 400/7: next.exe+70 [no stack] x1",
];
