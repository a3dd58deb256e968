//! Keeps each file's rules once, for all the mappings of all processes, within a limit.
//!
//! There are two tables. `files` has the compiled rules by the file's identity, which takes I/O to find out. `bindings`
//! remembers for each mapping which of those files it is.

use super::code::{FileRules, MappedRules};
use super::elf;
use super::jit::OpenDumps;
use crate::Mapping;
use crate::files::{FileKey, Identity, Layout, Module, Search, SearchOptions, Session, Trail, jitdump};
use crate::util::lock;
use foldhash::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// How long a file that was missing or damaged is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A file, and in a jitdump the offset of one function.
type RulesKey = (FileKey, Option<u64>);

/// What came of the search for one file.
struct CompiledFile {
    rules: Option<(Arc<FileRules>, Layout)>,
    /// The path of the first mapping, for notes.
    name: String,
    /// The paths that the search tried, and what it missed.
    trail: Trail,
    /// False if something was missing or damaged, so that a later search may find more.
    is_final: bool,
    bytes: usize,
    last_used: AtomicU64,
}

/// Ties a mapping to its file, so that a walk need not identify the file again.
struct Binding {
    /// Keeps the address, which is the binding's key, from being reused.
    mapping: Weak<Mapping>,
    file: Arc<CompiledFile>,
    rules: MappedRules,
    retry_at: Option<Instant>,
}

#[derive(Default)]
struct CachedRules {
    files: HashMap<RulesKey, Arc<CompiledFile>>,
    bindings: HashMap<usize, Binding>,
    bytes: usize,
    /// Counts uses, to order them.
    clock: u64,
    /// The number of bindings at which to drop those of mappings that are gone.
    sweep_at: usize,
}

pub(super) struct RuleCache {
    pub options: SearchOptions,
    max_bytes: usize,
    entries: Mutex<CachedRules>,
    /// Held while a file is compiled, so that no two threads do that work. Walks through known files go on meanwhile.
    compiling: Mutex<OpenDumps>,
}

impl RuleCache {
    pub fn new(options: SearchOptions, max_bytes: usize) -> Self {
        Self { options, max_bytes, entries: Mutex::default(), compiling: Mutex::default() }
    }

    pub fn rules_of(&self, mapping: &Arc<Mapping>) -> MappedRules {
        let known = lock(&self.entries).bound(mapping);
        known.unwrap_or_else(|| self.bind(mapping))
    }

    /// A line for each file that gave no rules, or not all, in order.
    pub fn notes(&self) -> Vec<String> {
        let entries = lock(&self.entries);
        let lacking = entries.files.values().filter(|file| file.trail.lacking);
        let mut notes: Vec<_> =
            lacking.map(|file| format!("unwinding {}: {}", file.name, file.trail.notes.join("; "))).collect();
        notes.sort_unstable();
        notes.dedup();
        notes
    }

    #[cold]
    fn bind(&self, mapping: &Arc<Mapping>) -> MappedRules {
        // A perf map has only names.
        if mapping.module().is_anonymous() || mapping.path().extension().is_some_and(|end| end == "map") {
            return MappedRules::default();
        }
        let (mut dumps, session) = (lock(&self.compiling), Session::new(&self.options));
        let module = mapping.module();
        let key = Identity::of(&Search::new(module, &session, &mut Trail::default()), || None).key;
        let key = (key, jitdump::pid_in_name(&module.path).map(|_| module.file_offset));
        let known = lock(&self.entries).files.get(&key).cloned();
        let known = known.filter(|file| file.is_final || !file.trail.may_find_more(&session));
        let file = known.unwrap_or_else(|| {
            let file = Arc::new(self.compile(module, &session, &key, &mut dumps));
            lock(&self.entries).insert(key, file.clone(), self.max_bytes);
            file
        });
        let placed = file.rules.as_ref().and_then(|(rules, layout)| Some((rules.clone(), shift_of(module, layout)?)));
        let rules = placed.map(|(file, shift)| MappedRules { file: Some(file), shift }).unwrap_or_default();
        let retry_at = (!file.is_final).then(|| Instant::now() + RETRY_AFTER);
        lock(&self.entries).bind(Binding { mapping: Arc::downgrade(mapping), file, rules: rules.clone(), retry_at });
        rules
    }

    fn compile(&self, module: &Module, session: &Session<'_>, key: &RulesKey, dumps: &mut OpenDumps) -> CompiledFile {
        let mut trail = Trail::default();
        let mut search = Search::new(module, session, &mut trail);
        let (is_jit, max_bytes) = (key.1.is_some(), self.max_bytes);
        let loaded = match is_jit {
            true => dumps.load(&mut search, max_bytes).map(|rules| Some((rules?, Layout::Image))),
            false => elf::load(&mut search, max_bytes).map(Some),
        };
        let loaded = loaded.map_err(|error| search.lack(error)).ok().flatten();
        // A jitdump grows while it is read.
        let is_intact = trail.settle() || is_jit;
        let rules = loaded.filter(|_| is_intact).map(|(rules, layout)| (Arc::new(rules), layout));
        let name = module.path.display().to_string();
        let bytes = size_of::<CompiledFile>()
            + name.len()
            + key.0.memory()
            + trail.memory()
            + rules.as_ref().map_or(0, |(rules, layout)| rules.memory() + layout.memory());
        CompiledFile { is_final: is_intact && !trail.lacking, rules, name, trail, bytes, last_used: 0.into() }
    }
}

/// What to add to a run-time address to get the link-time address. It is found at an address inside the code, since the
/// first and last page of a mapping may also hold other segments.
fn shift_of(module: &Module, layout: &Layout) -> Option<u64> {
    let (range, translate) = (&module.range, layout.translator(module));
    let len = range.end.saturating_sub(range.start);
    let own_code = match layout {
        Layout::Segments { list, .. } => list.iter().filter(|segment| segment.executable).find_map(|segment| {
            let first = segment.offset.max(module.file_offset);
            let is_shown = first - segment.offset < segment.file_size && first - module.file_offset < len;
            is_shown.then(|| range.start + (first - module.file_offset))
        }),
        _ => None,
    };
    let mut probes = own_code.into_iter().chain([range.start + len / 2, range.start]);
    probes.find_map(|address| Some(translate(address)?.wrapping_sub(address)))
}

impl CachedRules {
    /// The rules of a mapping that was seen before, unless it is time to search for its file again.
    fn bound(&mut self, mapping: &Arc<Mapping>) -> Option<MappedRules> {
        let binding = self.bindings.get(&(Arc::as_ptr(mapping) as usize))?;
        self.clock += 1;
        binding.file.last_used.store(self.clock, Ordering::Relaxed);
        binding.retry_at.is_none_or(|time| Instant::now() < time).then(|| binding.rules.clone())
    }

    fn bind(&mut self, binding: Binding) {
        if self.bindings.len() >= self.sweep_at {
            self.bindings.retain(|_, binding| binding.mapping.strong_count() > 0);
            self.sweep_at = 64 + 2 * self.bindings.len();
        }
        self.clock += 1;
        binding.file.last_used.store(self.clock, Ordering::Relaxed);
        self.bindings.insert(binding.mapping.as_ptr() as usize, binding);
    }

    /// Over the limit, it drops the files that were used longest ago.
    fn insert(&mut self, key: RulesKey, file: Arc<CompiledFile>, max_bytes: usize) {
        self.remove(&key);
        while self.bytes + file.bytes > max_bytes
            && let Some((oldest, _)) = self.files.iter().min_by_key(|(_, file)| file.last_used.load(Ordering::Relaxed))
        {
            self.remove(&oldest.clone());
        }
        self.bytes += file.bytes;
        self.files.insert(key, file);
    }

    fn remove(&mut self, key: &RulesKey) {
        if let Some(file) = self.files.remove(key) {
            self.bytes -= file.bytes;
            self.bindings.retain(|_, binding| !Arc::ptr_eq(&binding.file, &file));
        }
    }
}
