//! From a path on the command line to a profile with names.

use crate::args::{Common, Reading, Stacks};
use crate::download::Downloads;
use crate::failure::{Failure, Result};
use crate::progress::Progress;
use crate::{etl, perf};
use pprof_deck::import::{self, ImportOptions, Imported};
use pprof_deck::{NativeSymbolizer, Profile};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// What messages call an input.
pub fn input_name(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("standard input") } else { path }
}

/// Reads any number of inputs with one symbolizer, so that each binary is parsed once.
pub struct Loader<'a> {
    reading: &'a Reading,
    common: &'a Common,
    symbolizer: NativeSymbolizer,
    downloads: Downloads,
}

impl<'a> Loader<'a> {
    pub fn new(reading: &'a Reading, common: &'a Common, inputs: usize) -> Result<Self> {
        let mut symbolizer = NativeSymbolizer::new().with_threads(common.threads());
        // One input takes one lookup, unless it must be fitted to a binary first. Keeping nothing makes that faster.
        if inputs == 1 && reading.binary.is_none() {
            symbolizer = symbolizer.with_max_debug_memory(0);
        }
        for folder in &reading.debug_dir {
            symbolizer = symbolizer.with_debug_dir(folder);
        }
        if let Some(root) = &reading.sysroot {
            symbolizer = symbolizer.with_sysroot(root);
        }
        if let Some(binary) = &reading.binary {
            symbolizer = symbolizer.with_binary(binary);
        }
        let (symbolizer, downloads) = Downloads::attach(symbolizer, &reading.download, common.threads(), common.quiet)?;
        Ok(Self { reading, common, symbolizer, downloads })
    }

    pub fn load(&self, path: &Path) -> Result<Profile> {
        let progress = Progress::new(self.common);
        self.downloads.show_on(progress.bar());
        let imported = self.read(path, &progress)?;
        progress.step("naming addresses");
        Ok(match imported {
            Imported::Pprof(profile) if self.reading.no_symbolize => profile,
            imported if self.reading.no_symbolize => imported.resolve(&()),
            Imported::Pprof(profile) if self.reading.resymbolize => profile.resymbolize(&self.symbolizer),
            imported => imported.resolve(&self.symbolizer),
        })
    }

    fn read(&self, path: &Path, progress: &Progress) -> Result<Imported> {
        let name = input_name(path);
        let failure = |error: io::Error| Failure::at(name, error);
        if path != Path::new("-") && path.is_dir() {
            // `perf record --threads` and `--kcore` write a folder.
            return perf::read(name, io::empty(), Some(0), (self.reading, self.common), progress, &self.symbolizer)
                .map(Imported::Raw);
        }
        let (input, size): (Box<dyn Read>, _) = if path == Path::new("-") {
            (Box::new(io::stdin().lock()), None)
        } else {
            let file = File::open(path).map_err(failure)?;
            let size = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
            (Box::new(file), size)
        };
        let mut input = progress.reading(input, size);
        let mut magic = Vec::new();
        input.by_ref().take(etl::START_LEN).read_to_end(&mut magic).map_err(failure)?;
        let input = magic.as_slice().chain(input);

        if magic.get(..8).is_some_and(perf::is_magic) {
            return perf::read(name, input, size, (self.reading, self.common), progress, &self.symbolizer)
                .map(Imported::Raw);
        }
        if etl::is_trace(&magic) {
            return etl::read(name, input, size, (self.reading, self.common), progress).map(Imported::Raw);
        }
        if !self.reading.pid.is_empty() {
            return Err(Failure::Usage(format!("--pid is for perf.data and .etl files, and {name:?} is neither")));
        }
        let written = size.and_then(|_| path.metadata().ok()?.modified().ok());
        let options = written.into_iter().fold(self.options(), ImportOptions::with_time);
        Ok(import::read_with(input, &options.with_name(name.to_string_lossy()), &self.symbolizer)?)
    }

    fn options(&self) -> ImportOptions {
        let mut options = ImportOptions::new().with_threads(self.common.threads()).with_timeline(self.reading.timeline);
        if let Some(binary) = &self.reading.binary {
            options = options.with_binary(binary);
        }
        if let Some(root) = &self.reading.sysroot {
            options = options.with_sysroot(root);
        }
        if let Some(stacks) = self.reading.stacks {
            options = options.with_logical_stacks(stacks == Stacks::Logical);
        }
        options
    }
}
