//! Walks the stack of an allocation, and keeps the mappings that name it.
//!
//! Libraries come and go, and the next one often takes the addresses of the last. Reading the process's map for each
//! sample is too slow, and the dynamic loader cannot be asked: its lock may be held by a thread that waits for the
//! allocator, or for good in a forked child. But a library that is on our own stack cannot be unloaded meanwhile, so it
//! is enough to check those libraries, at the moment of the sample:
//!
//! 1. Walk with the rules of the libraries that earlier samples have met. All other addresses pass for code without
//!    rules, so the walk still writes the first address in a library that is new.
//! 2. From the leaf outwards, check each address against its [`Region`]. For a library, that compares the page with its
//!    ELF header and build id to a copy.
//! 3. At the first address that is in no region, or fails the check, read the map, add its library, and start again.
//!
//! So the map is read once for each library that allocates, and once a second while stacks go through a JIT's code.

use crate::linux::fork::own_space_without_loader;
use crate::linux::stack_reader::{StackReader, read_by_kernel};
use pprof_deck::unwind::{Registers, StackEnd, UnwindTable, Unwinder};
use pprof_deck::{AddressSpace, Epoch, Mapping};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

/// The smallest that there is.
const PAGE_BYTES: usize = 4096;
/// How far below its place by file offset a linker may have put a library's header.
const MAX_HEADER_GAP_BYTES: u64 = 4 << 20;
/// How long the map is trusted for what has no header to check.
const MAP_LIFETIME: Duration = Duration::from_secs(1);
/// With so many pages of garbage addresses, further unknown addresses wait for the end of [`MAP_LIFETIME`].
const MAX_GARBAGE_PAGES: usize = 32;
/// A stack through more new libraries than this is cut.
const MAX_UPDATES: usize = 64;

/// Addresses that one check vouches for.
#[derive(Clone)]
struct Region {
    range: Range<u64>,
    kind: RegionKind,
}

#[derive(Clone)]
enum RegionKind {
    /// The program, the C library, or the library that holds this crate.
    Permanent(Mapping),
    /// A library that is there for as long as `header` is at `header_address`.
    Library { mapping: Mapping, header_address: u64, header: Arc<[u8; PAGE_BYTES]> },
    /// Code without an ELF header, such as a JIT's.
    Headless(Mapping),
    /// No code is there.
    Garbage,
}

impl Region {
    fn of(mapping: Mapping) -> Self {
        let range = mapping.range();
        let permanent_code = [Self::of as *const () as u64, libc::getpid as *const () as u64];
        let kind = if mapping.is_main() || permanent_code.iter().any(|address| range.contains(address)) {
            RegionKind::Permanent(mapping)
        } else if let Some((header_address, header)) = find_header(&mapping) {
            RegionKind::Library { mapping, header_address, header: Arc::new(header) }
        } else {
            RegionKind::Headless(mapping)
        };
        Self { range, kind }
    }

    /// False also where only the map can tell.
    fn is_still_loaded(&self) -> bool {
        match &self.kind {
            RegionKind::Permanent(_) => true,
            RegionKind::Library { header_address, header, .. } => {
                page_at(*header_address).is_some_and(|now| now == **header)
            }
            RegionKind::Headless(_) | RegionKind::Garbage => false,
        }
    }

    fn is_garbage(&self) -> bool {
        matches!(self.kind, RegionKind::Garbage)
    }

    fn mapping(&self) -> Option<&Mapping> {
        match &self.kind {
            RegionKind::Permanent(mapping) | RegionKind::Library { mapping, .. } | RegionKind::Headless(mapping) => {
                Some(mapping)
            }
            RegionKind::Garbage => None,
        }
    }
}

fn is_elf(mapping: &Mapping) -> bool {
    mapping.is_main() || mapping.build_id().is_some() || mapping.path().to_string_lossy().contains(".so")
}

fn page_at(address: u64) -> Option<[u8; PAGE_BYTES]> {
    let mut page = [0; PAGE_BYTES];
    (read_by_kernel(address, &mut page) == PAGE_BYTES).then_some(page)
}

fn find_header(mapping: &Mapping) -> Option<(u64, [u8; PAGE_BYTES])> {
    let highest = mapping.range().start.checked_sub(mapping.file_offset()).filter(|_| is_elf(mapping))?;
    let places = (0..=MAX_HEADER_GAP_BYTES.min(highest)).step_by(PAGE_BYTES).map(|gap| highest - gap);
    places.filter_map(|address| Some((address, page_at(address)?))).find(|(_, page)| page.starts_with(b"\x7fELF"))
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

/// What was known after one reading of the map. It never changes.
struct KnownCode {
    /// Disjoint, and by address.
    regions: Vec<Region>,
    table: UnwindTable,
    /// The epoch of [`LoadedCode::space`] that has these regions.
    epoch: Epoch,
    listed: Instant,
}

/// Why the addresses of a stack cannot be used from some depth on.
enum Objection {
    Garbage,
    NeedsMap,
}

impl KnownCode {
    fn region_of(&self, address: u64) -> Option<&Region> {
        let after = self.regions.partition_point(|region| region.range.end <= address);
        self.regions.get(after).filter(|region| region.range.contains(&address))
    }

    fn has_too_much_garbage(&self) -> bool {
        self.regions.iter().filter(|region| region.is_garbage()).count() >= MAX_GARBAGE_PAGES
    }

    /// The depth of the first return address that fails its check.
    fn first_objection(&self, addresses: &[u64]) -> Option<(usize, Objection)> {
        // Stacks go back and forth between few libraries.
        let mut checked = [const { 0..0 }; 4];
        let is_fresh = || self.listed.elapsed() < MAP_LIFETIME;
        for (depth, call) in addresses.iter().map(|address| address.wrapping_sub(1)).enumerate() {
            if checked.iter().any(|range| range.contains(&call)) {
                continue;
            }
            checked.rotate_right(1);
            checked[0] = match self.region_of(call) {
                Some(Region { range, kind: RegionKind::Headless(_) }) if is_fresh() => range.clone(),
                Some(region) if region.is_still_loaded() => region.range.clone(),
                Some(region) if region.is_garbage() && is_fresh() => return Some((depth, Objection::Garbage)),
                None if self.has_too_much_garbage() && is_fresh() => return Some((depth, Objection::Garbage)),
                _ => return Some((depth, Objection::NeedsMap)),
            };
        }
        None
    }
}

/// The outcome of a walk.
pub(super) struct CapturedStack {
    pub depth: usize,
    pub is_whole: bool,
    pub epoch: Epoch,
}

pub(super) struct LoadedCode {
    /// Has each mapping that was ever a region. It is no live process's, whose refreshes could not tell which library a
    /// sample between two of them was in.
    pub space: AddressSpace,
    known: RwLock<Arc<KnownCode>>,
    /// Follows the process's map. Its lock is held for a whole update, and whenever `unwinder` is used.
    process: Mutex<Option<AddressSpace>>,
    unwinder: Unwinder,
}

impl LoadedCode {
    /// A forked child keeps its `parent`'s compiled rules, unless a thread that it lacks was at work on them.
    pub fn new(parent: Option<&Self>) -> Self {
        let inherited = parent.filter(|parent| parent.process.try_lock().is_ok()).map(|parent| parent.unwinder.clone());
        let (space, unwinder) = (AddressSpace::new(), inherited.unwrap_or_default());
        let table = table_of(&[], &unwinder);
        let known = KnownCode { regions: Vec::new(), table, epoch: space.epoch(), listed: Instant::now() };
        Self { space, known: RwLock::new(Arc::new(known)), process: Mutex::new(None), unwinder }
    }

    /// Walks the calling thread's stack into `addresses`, from a frame that stays meanwhile.
    pub fn capture(&self, registers: &Registers, addresses: &mut [u64]) -> CapturedStack {
        let (mut reader, mut known, mut updates) = (StackReader::new(registers.sp()), self.known(), 0);
        loop {
            let (depth, end) = known.table.walk(registers, |address| reader.word(address), addresses);
            match known.first_objection(&addresses[..depth]) {
                None => return CapturedStack { depth, is_whole: end == StackEnd::Whole, epoch: known.epoch },
                Some((depth, Objection::NeedsMap)) if updates < MAX_UPDATES => {
                    known = self.update(&known, addresses[depth].wrapping_sub(1));
                    updates += 1;
                }
                Some((depth, _)) => return CapturedStack { depth, is_whole: false, epoch: known.epoch },
            }
        }
    }

    fn known(&self) -> Arc<KnownCode> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the map to learn what is at `address`, unless another thread has replaced `old` meanwhile.
    #[cold]
    fn update(&self, old: &Arc<KnownCode>, address: u64) -> Arc<KnownCode> {
        let mut process = self.process.lock().unwrap_or_else(PoisonError::into_inner);
        let latest = self.known();
        if !Arc::ptr_eq(&latest, old) {
            return latest;
        }
        *process =
            process.take().filter(|process| process.refresh().is_ok()).or_else(|| own_space_without_loader().ok());
        let listed = process.as_ref().map(AddressSpace::mappings).unwrap_or_default();

        let mut regions: Vec<_> = old.regions.iter().filter(|region| region.is_still_loaded()).cloned().collect();
        let kept = regions.len();
        for mapping in &listed {
            let range = mapping.range();
            if regions[..kept].iter().any(|region| overlap(&region.range, &range)) {
                continue;
            }
            let is_unchanged = |region: &&Region| match &region.kind {
                RegionKind::Headless(was) => region.range == range && was.path() == mapping.path(),
                _ => false,
            };
            if let Some(region) = old.region_of(range.start).filter(is_unchanged) {
                regions.push(region.clone());
            } else if range.contains(&address) || !is_elf(mapping) {
                _ = self.space.map(mapping.clone());
                regions.push(Region::of(mapping.clone()));
            }
        }

        let is_unlisted = |range: &Range<u64>| !listed.iter().any(|mapping| overlap(&mapping.range(), range));
        let garbage = old.regions.iter().filter(|region| region.is_garbage() && is_unlisted(&region.range));
        regions.extend(garbage.take(if old.has_too_much_garbage() { 0 } else { usize::MAX }).cloned());
        if !regions.iter().any(|region| region.range.contains(&address)) {
            let page = address - address % PAGE_BYTES as u64;
            regions.push(Region { range: page..page.saturating_add(PAGE_BYTES as u64), kind: RegionKind::Garbage });
        }
        regions.sort_by_key(|region| region.range.start);

        let table = table_of(&regions, &self.unwinder);
        let new = Arc::new(KnownCode { regions, table, epoch: self.space.epoch(), listed: Instant::now() });
        *self.known.write().unwrap_or_else(PoisonError::into_inner) = new.clone();
        new
    }
}

/// The rules of the ELF files among `regions`. The rest of the user's addresses is mapped, without rules.
fn table_of(regions: &[Region], unwinder: &Unwinder) -> UnwindTable {
    // The main thread's stack, which has these bytes, is near the top. On AArch64 the bits above are a signature.
    // SAFETY: it only reads what the kernel passed to the program.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) }.next_power_of_two();
    let everything = Mapping::new(PAGE_BYTES as u64..top.max(1 << 39), 0, "");
    let (space, files) =
        (AddressSpace::new(), regions.iter().filter_map(Region::mapping).filter(|mapping| is_elf(mapping)));
    [everything].into_iter().chain(files.cloned()).for_each(|mapping| _ = space.map(mapping));
    unwinder.table(&space)
}
