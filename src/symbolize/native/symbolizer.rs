//! The public face of the native backends.

use super::budget::CallMemory;
use super::cache::{Cache, CacheSize};
use super::elf::may_have_vmlinux;
use super::groups::{Grouper, Pass, Reply};
use crate::files::{SearchOptions, Session};
use crate::{FrameSink, Lookups, Mapping, Result, Symbolizer, WantedFile};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

const DEFAULT_LIMITS: CacheSize = CacheSize { answers: 64 << 20, debug_data: 80 << 20, files: 64 };
const PASSES: [Pass; 2] = [Pass::Vmlinux, Pass::Main];

/// Names machine code from the files on this host, with inline frames wherever the format has them.
///
/// It picks a backend for each module by itself; `docs/symbols.md` has the formats and the search order. Keep one for
/// as long as you make profiles, and share it between threads: it remembers its answers, within limits. Files may be
/// replaced, cut or deleted at any time.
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
    pub(super) options: SearchOptions,
    limits: CacheSize,
    cache: Arc<Cache>,
}

impl NativeSymbolizer {
    /// A symbolizer that also searches `/usr/lib/debug` and the local caches of debuginfod and perf, and starts no
    /// thread.
    pub fn new() -> Self {
        Self { options: SearchOptions::new(), limits: DEFAULT_LIMITS, cache: Arc::default() }
    }

    /// Adds a folder of binaries or debug files, by build id or by name. Folders are searched in the order in which
    /// they were added, before the system's.
    #[must_use]
    pub fn with_debug_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.debug_dirs.push(path.into());
        Self { cache: Arc::default(), ..self }
    }

    /// Says where the profiled system's `/` is. This host's own files are then used only if their build id matches.
    #[must_use]
    pub fn with_sysroot(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.sysroot = Some(path.into());
        Self { cache: Arc::default(), ..self }
    }

    /// Has `locator` asked for each file that is in none of the places that we search. It returns the file, or `None`;
    /// its error goes into the diagnostics. What it returns is checked like any other file.
    ///
    /// It is asked again in each profile until it has the file, so remember misses if asking is slow. It may run on any
    /// of the [threads](Self::with_threads), and must not use this symbolizer: it would wait for itself.
    ///
    /// ```
    /// use pprof_deck::{FileKind, NativeSymbolizer};
    ///
    /// let symbols = NativeSymbolizer::new().with_locator(|wanted| {
    ///     let id = wanted.build_id().filter(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit()));
    ///     let id = id.filter(|_| wanted.kind() == FileKind::Dwarf);
    ///     Ok(id.and_then(|id| std::fs::File::open(format!("/srv/builds/{id}.dbg")).ok()))
    /// });
    /// ```
    #[must_use]
    pub fn with_locator(
        mut self,
        locator: impl Fn(&WantedFile) -> Result<Option<File>> + Send + Sync + 'static,
    ) -> Self {
        self.options.set_locator(Box::new(locator));
        Self { cache: Arc::default(), ..self }
    }

    /// With `false`, no DWARF is read. Names then come from symbol tables, without lines or inlined calls, and the
    /// largest binary takes a few MiB. Go's function table and PDBs are still read: they are all the names that their
    /// code has.
    #[must_use]
    pub fn with_debug_info(mut self, is_read: bool) -> Self {
        self.options.reads_dwarf = is_read;
        Self { cache: Arc::default(), ..self }
    }

    /// Lets a call read files and debug info on up to this many threads, the caller's included. They end before it
    /// returns. The default is 1; the answers are the same with any number.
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

    /// Limits the bytes of debug data, during a call too. The default is 80 MiB. About half of it is kept between calls,
    /// and a call may always use 8 MiB.
    ///
    /// A lower limit costs time: units are read again for new addresses. A module whose symbols and indexes alone do not
    /// fit passes the limit during a call, is read again for each profile with a new address, and says so in its notes.
    #[must_use]
    pub fn with_max_debug_memory(mut self, bytes: usize) -> Self {
        self.limits.debug_data = bytes;
        self
    }

    /// Limits the files that stay open between calls. The default is 64. With 0, nothing is read ahead for later
    /// calls, which suits a symbolizer that makes only one profile.
    #[must_use]
    pub fn with_max_open_files(mut self, files: usize) -> Self {
        self.limits.files = files;
        self
    }

    /// For an unwinder or a reader that is to look in the same places.
    #[cfg(any(feature = "unwind", feature = "import"))]
    pub(crate) fn search_options(&self) -> &SearchOptions {
        &self.options
    }

    /// A symbolizer with the same options and the same cache.
    #[cfg(feature = "import")]
    pub(crate) fn share(&self) -> Self {
        Self { options: self.options.clone(), limits: self.limits, cache: self.cache.clone() }
    }

    /// A reply for each module.
    fn run<'a>(
        &self,
        pass: Pass,
        session: &Session<'_>,
        budget: &CallMemory,
        modules: impl Iterator<Item = (&'a Mapping, &'a [u64])>,
    ) -> Vec<Reply> {
        let requests: Vec<_> = modules.map(|(mapping, addresses)| (mapping.module(), addresses)).collect();
        Grouper { session, cache: &self.cache, limits: &self.limits, budget }.run(pass, &requests)
    }
}

impl Symbolizer for NativeSymbolizer {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        let (session, budget) = (Session::new(&self.options), self.cache.budget(&self.limits, addresses.len()));
        for pass in PASSES {
            sink.fill_gaps(addresses, |addresses, sink| {
                self.run(pass, &session, &budget, [(module, addresses)].into_iter()).remove(0).give(addresses, sink);
                Ok(())
            });
        }
        Ok(())
    }

    fn symbolize_all(&self, lookups: &mut Lookups<'_>) {
        let count = lookups.iter().map(|(_, addresses)| addresses.len()).sum();
        let (session, budget) = (Session::new(&self.options), self.cache.budget(&self.limits, count));
        for pass in PASSES {
            if matches!(pass, Pass::Vmlinux) && !lookups.iter().any(|(mapping, _)| may_have_vmlinux(mapping.module())) {
                continue;
            }
            let mut replies = self.run(pass, &session, &budget, lookups.iter()).into_iter();
            lookups.answer_each(|_, addresses, sink| {
                replies.next().unwrap_or_default().give(addresses, sink);
                Ok(())
            });
        }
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
