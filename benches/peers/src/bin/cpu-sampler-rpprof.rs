//! Measures rpprof, which exports a symbol that pprof-rs has too, and so cannot be in its program.

use peers::sampler::cpu::{HERTZ, measure};

fn main() {
    measure(&std::env::args().next_back().unwrap(), || {
        let guard = rpprof::ProfilerGuard::new(HERTZ).unwrap();
        Box::new(move || guard.report().build_unresolved().unwrap().data.values().sum::<isize>() as usize)
    });
}
