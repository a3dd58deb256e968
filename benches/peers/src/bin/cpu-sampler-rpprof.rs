//! Measures rpprof, which exports a symbol that pprof-rs has too, and so cannot be in its program.

use peers::sampler::cpu::{HERTZ, measure};

fn main() {
    measure(&Vec::from_iter(std::env::args().skip(2)), || {
        let guard = rpprof::ProfilerGuard::new(HERTZ).unwrap();
        Box::new(move || {
            let report = guard.report().build().unwrap();
            Box::new(move |name| {
                let has = |stack: &rpprof::Frames| stack.frames.iter().flatten().any(|one| one.name().contains(name));
                report.data.iter().filter(|(stack, _)| has(stack)).map(|(_, &count)| count as usize).sum()
            })
        })
    });
}
