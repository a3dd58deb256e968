//! [`NativeSymbolizer`]: finds a module's files, picks a backend for them, and caches its answers.
//!
//! [`backend`] describes the parts, and how to add a format.

mod backend;
mod cache;
mod demangle;
mod dwarf;
mod elf;
mod formats;
mod go;
mod jit;
mod kernel;
mod locate;
mod macho;
mod mapped;
mod pe;
mod search;
mod symbols;
mod table;

use crate::{FrameSink, Mapping, Result, Symbolizer};
use cache::{Cache, Limits};
use search::{Options, Search, Trail};
use std::path::PathBuf;

/// Names machine code from the files on this host, with inline frames wherever the format has them.
///
/// It picks a backend for each module by itself; `docs/symbols.md` has the formats and the search order. Keep one for
/// as long as you make profiles, and share it between threads: it remembers its answers, within limits.
///
/// It memory-maps binaries and debug files. **If one is cut short while a call reads it, the process gets `SIGBUS`**;
/// `cp` over an existing file does that. Renaming over a file, deleting it, and any change between calls are safe.
///
/// ```
/// use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample};
///
/// let symbols = NativeSymbolizer::new().with_debug_dir("/srv/symbols");
/// let process = AddressSpace::new();
/// process.map(Mapping::new(0x40_1000..0x40_2000, 0x1000, "/opt/app/server").with_build_id("77c1"))?;
/// let mut builder = ProfileBuilder::new([("samples", "count")])?;
/// builder.add(Sample::new(&process, &[0x40_1234], &[1]))?;
///
/// let profile = builder.take().resolve(&symbols);
/// println!("{:#}", profile.diagnostics()); // what was used, or where it looked
/// # Ok::<(), pprof_deck::Error>(())
/// ```
pub struct NativeSymbolizer {
    options: Options,
    limits: Limits,
    cache: Cache,
}

impl NativeSymbolizer {
    /// A symbolizer that also searches `/usr/lib/debug` and the local debuginfod cache, and starts no thread.
    pub fn new() -> Self {
        Self { options: Options::new(), limits: Limits::default(), cache: Cache::default() }
    }

    /// Adds a folder of binaries or debug files, by build id or by name. Folders are searched in the order in which
    /// they were added, before the system's.
    #[must_use]
    pub fn with_debug_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.debug_dirs.push(path.into());
        Self { cache: Cache::default(), ..self }
    }

    /// Says where the profiled system's `/` is. This host's own files are then used only if their build id matches.
    #[must_use]
    pub fn with_sysroot(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.sysroot = Some(path.into());
        Self { cache: Cache::default(), ..self }
    }

    /// Lets a call read debug info on up to this many threads, the caller's included. They end before it returns. The
    /// default is 1; the answers are the same with any number.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.options.threads = threads.max(1);
        self
    }

    /// Limits the bytes of answers that are kept between calls. The default is 64 MiB, about 200,000 addresses.
    ///
    /// Over this or another limit, the modules that were used longest ago give way. No limit changes an answer.
    #[must_use]
    pub fn with_max_answer_memory(mut self, bytes: usize) -> Self {
        self.limits.answers = bytes;
        self
    }

    /// Limits the bytes of parsed and decompressed debug data that are kept between calls. The default is 256 MiB.
    ///
    /// Compressed DWARF counts at its full size. A module that does not fit is read again for each profile that has a
    /// new address in it, and its diagnostics say so.
    #[must_use]
    pub fn with_max_debug_memory(mut self, bytes: usize) -> Self {
        self.limits.debug_data = bytes;
        self
    }

    /// Limits the files that stay open and mapped between calls. The default is 64.
    #[must_use]
    pub fn with_max_open_files(mut self, files: usize) -> Self {
        self.limits.files = files;
        self
    }

    /// Finds a module's binary as [`symbolize`](Symbolizer::symbolize) would, and says what it is. ELF only.
    #[allow(dead_code, reason = "only importers use it")]
    pub(crate) fn inspect(&self, module: &Mapping) -> Result<Inspection> {
        let mut trail = Trail::default();
        let mut search = Search::new(module, &self.options, &mut trail);
        let (image, _) = locate::image(&mut search).ok_or_else(|| search.failure("binary"))?;
        elf::inspect(&image, module.path()).map_err(|error| error.at(image.path().display()))
    }
}

/// What an importer needs to know about a binary.
#[allow(dead_code, reason = "only importers use it")]
#[derive(Debug)]
pub(crate) struct Inspection {
    /// Go's stacks are logical.
    pub is_go: bool,
    pub build_id: Option<String>,
    /// The executable segments at their link-time addresses, with the module's path and the build id.
    pub segments: Vec<Mapping>,
}

impl Symbolizer for NativeSymbolizer {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        let mut trail = Trail::default();
        let source = locate::source(&mut Search::new(module, &self.options, &mut trail));
        trail.notes.into_iter().for_each(|note| sink.note(note));
        let Some(source) = source? else { return Ok(()) };
        self.cache.with(source.key, &self.limits, |entry| {
            entry.symbolize(source.open, &self.options, module, addresses, sink)
        })
    }
}

impl Default for NativeSymbolizer {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for NativeSymbolizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("NativeSymbolizer");
        fields.field("options", &self.options).field("limits", &self.limits).finish_non_exhaustive()
    }
}
