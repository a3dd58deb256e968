//! From a path on the command line to a profile with names.

use crate::args::{Common, Reading, Stacks};
use crate::download::Downloads;
use crate::failure::{Failure, Result, tell};
use crate::progress::Progress;
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{ErrorKind, NativeSymbolizer, Profile};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::SystemTime;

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
        let mut symbolizer =
            NativeSymbolizer::new().with_threads(common.threads()).with_debug_info(!reading.names_only);
        // One input takes one lookup, unless it must be fitted to a binary first. Keeping nothing makes that faster.
        if inputs == 1 && reading.binary.is_none() {
            symbolizer = symbolizer.with_max_open_files(0);
        }
        for folder in &reading.debug_dir {
            symbolizer = symbolizer.with_debug_dir(folder);
        }
        if let Some(root) = &reading.sysroot {
            symbolizer = symbolizer.with_sysroot(root);
        }
        let (symbolizer, downloads) = Downloads::attach(symbolizer, &reading.download, common.threads(), common.quiet)?;
        Ok(Self { reading, common, symbolizer, downloads })
    }

    pub fn load(&self, path: &Path) -> Result<Profile> {
        let progress = Progress::new(self.common);
        self.downloads.show_on(progress.bar());
        let options = self.options().with_name(input_name(path).to_string_lossy()).with_progress(progress.reading());
        let imported = match path == Path::new("-") {
            true => import::read(io::stdin().lock(), &stdin_time().into_iter().fold(options, ImportOptions::with_time)),
            false => import::open(path, &options),
        };
        let imported = imported.map_err(|error| match error.kind() {
            ErrorKind::InvalidArgument => Failure::Usage(error.to_string()),
            _ => Failure::Work(error),
        })?;
        if let Some(summary) = imported.summary().filter(|_| !self.common.quiet) {
            progress.interrupt(|| if self.common.verbose { tell(format_args!("{summary:#}")) } else { tell(summary) });
        }

        progress.step("naming addresses");
        Ok(if self.reading.no_symbolize {
            imported.without_symbolizing()
        } else if self.reading.resymbolize || self.offers_debug_info() {
            imported.resymbolize(&self.symbolizer)
        } else {
            imported.resolve(&self.symbolizer)
        })
    }

    /// Whether the user has pointed to files, which may be better than those that a stored profile was named from.
    fn offers_debug_info(&self) -> bool {
        let Reading { debug_dir, sysroot, binary, download, .. } = self.reading;
        !debug_dir.is_empty() || sysroot.is_some() || binary.is_some() || download.any()
    }

    fn options(&self) -> ImportOptions {
        let Reading { binary, stacks, pid, timeline, .. } = self.reading;
        let mut options = ImportOptions::new().with_symbolizer(&self.symbolizer);
        if let Some(binary) = binary {
            options = options.with_binary(binary);
        }
        if let Some(stacks) = *stacks {
            options = options.with_logical_stacks(stacks == Stacks::Logical);
        }
        if !pid.is_empty() {
            options = options.with_pids(pid.iter().copied());
        }
        options.with_threads(self.common.threads()).with_timeline(*timeline)
    }
}

/// When standard input was last written, if it is a file.
fn stdin_time() -> Option<SystemTime> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    File::from(handle.ok()?).metadata().ok().filter(|metadata| metadata.is_file())?.modified().ok()
}
