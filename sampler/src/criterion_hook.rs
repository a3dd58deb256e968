//! Profiles criterion's benchmarks.

use crate::{CpuOptions, CpuProfiler};
use pprof_deck::{NativeSymbolizer, Result};
use std::path::Path;

/// criterion's profiler hook. With `cargo bench -- --profile-time 10`, it writes
/// `target/criterion/NAME/profile/profile.pb.gz` for each benchmark, and says so on standard error.
///
/// ```
/// use pprof_deck_sampler::{CpuOptions, CriterionProfiler};
///
/// let config = criterion::Criterion::default().with_profiler(CriterionProfiler::new(CpuOptions::new(1000)));
/// ```
#[derive(Debug)]
pub struct CriterionProfiler {
    options: CpuOptions,
    symbols: NativeSymbolizer,
    running: Option<Result<CpuProfiler>>,
}

impl CriterionProfiler {
    /// A hook that samples with these options.
    pub fn new(options: CpuOptions) -> Self {
        Self { options, symbols: NativeSymbolizer::new(), running: None }
    }

    fn write(&self, profiler: CpuProfiler, folder: &Path, path: &Path) -> Result<()> {
        let raw = profiler.take();
        drop(profiler);
        let mut bytes = Vec::new();
        raw.resolve(&self.symbols).write_gzip(&mut bytes)?;
        std::fs::create_dir_all(folder)?;
        Ok(std::fs::write(path, bytes)?)
    }
}

impl criterion::profiler::Profiler for CriterionProfiler {
    fn start_profiling(&mut self, _benchmark: &str, _folder: &Path) {
        self.running = None;
        self.running = Some(CpuProfiler::start_with(&self.options));
    }

    // The hook can return no error.
    fn stop_profiling(&mut self, benchmark: &str, folder: &Path) {
        let (Some(running), path) = (self.running.take(), folder.join("profile.pb.gz")) else { return };
        match running.and_then(|profiler| self.write(profiler, folder, &path)) {
            Ok(()) => eprintln!("{benchmark}: wrote {}", path.display()),
            Err(error) => eprintln!("{benchmark}: could not write {}: {error}", path.display()),
        }
    }
}
