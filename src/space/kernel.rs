//! The running Linux kernel as an address space.

use super::bpf::{self, BpfFunction};
use super::kallsyms::{self, Symbol};
use super::live::Lister;
use super::loader::{LoadCounts, LoadedObjects, Loader};
use super::{AddressSpace, Mapping};
use crate::files::module_kind::KERNEL_PATH;
use crate::{Error, ErrorKind, Result, escape_bytes};
use foldhash::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Only `/proc/kallsyms` has the names of BPF functions, and the kernel spends a tenth of a second on printing it. So
/// a new one waits for up to this long.
const MIN_KALLSYMS_AGE: Duration = Duration::from_secs(10);

impl AddressSpace {
    /// The running Linux kernel and its modules, with build ids, and its BPF programs.
    ///
    /// Share it among all processes, as the first [`Segment`](crate::Segment) of their stacks.
    /// [`refresh`](Self::refresh) follows the modules and BPF programs; one that is new names only the samples after
    /// the refresh that has seen it. BPF programs need `CAP_SYS_ADMIN`.
    ///
    /// ```no_run
    /// use pprof_deck::{AddressSpace, Sample, Segment};
    ///
    /// let (kernel, process) = (AddressSpace::kernel()?, AddressSpace::for_process(4242, 64)?);
    /// let segments = [Segment::new(&kernel, &[0xffff_ffff_8139_2914]), Segment::new(&process, &[0x40_1234])];
    /// let sample = Sample::from_segments(&segments, &[1]);
    /// # Ok::<(), pprof_deck::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If this is not Linux, or the kernel hides its addresses from us (`kernel.kptr_restrict`).
    pub fn kernel() -> Result<Self> {
        if !cfg!(any(target_os = "linux", target_os = "android")) {
            return Err(Error::new(ErrorKind::Unsupported, "only Linux lists its kernel's mappings; add them by hand"));
        }
        Self::kernel_under("/".into(), bpf::loaded_functions)
    }

    fn kernel_under(root: PathBuf, bpf_functions: fn() -> Vec<BpfFunction>) -> Result<Self> {
        let (bpf_names, known) = (HashMap::default(), HashMap::default());
        Self::listed_by(Box::new(KernelLister { root, bpf_functions, read_at: None, image: None, bpf_names, known }))
    }
}

/// What a mapping is made from. One whose region has not changed stays the same `Arc`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct KernelRegion {
    range: Range<u64>,
    path: String,
    build_id: Option<String>,
}

struct KernelLister {
    root: PathBuf,
    bpf_functions: fn() -> Vec<BpfFunction>,
    /// When kallsyms was read for `image` and `bpf_names`.
    read_at: Option<Instant>,
    image: Option<KernelRegion>,
    /// `None` for a function that kallsyms does not list.
    bpf_names: HashMap<BpfFunction, Option<String>>,
    known: HashMap<KernelRegion, Arc<Mapping>>,
}

/// Nothing counts the modules that have come and gone between two listings.
struct NoCounts;

impl Loader for NoCounts {
    fn counts(&self) -> Option<LoadCounts> {
        None
    }

    fn objects(&self) -> Option<LoadedObjects> {
        None
    }
}

impl Lister for KernelLister {
    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(Arc::new(NoCounts))
    }

    fn list(&mut self, _may_be_reloaded: &dyn Fn(&Mapping) -> bool) -> Result<Vec<Arc<Mapping>>> {
        let functions = (self.bpf_functions)();
        let has_new_function = functions.iter().any(|function| !self.bpf_names.contains_key(function));
        if self.read_at.is_none_or(|then| has_new_function && then.elapsed() >= MIN_KALLSYMS_AGE) {
            let path = self.root.join("proc/kallsyms");
            self.read_symbols(&kallsyms::read(&path)?, &functions).map_err(|error| error.at(path.display()))?;
            self.read_at = Some(Instant::now());
        }
        let modules = kallsyms::modules(&self.root).into_iter().map(|(name, range)| KernelRegion {
            range,
            path: format!("[{name}]"),
            build_id: kallsyms::build_id(&self.root, &name),
        });
        let functions = functions.into_iter().filter_map(|function| {
            Some(KernelRegion { path: self.bpf_names.get(&function)?.clone()?, range: function.range, build_id: None })
        });
        let mut all: Vec<_> = self.image.iter().cloned().chain(modules).chain(functions).collect();
        all.sort_by_key(|region| region.range.start);

        // A module's size counts its data, which may lie elsewhere, so its range can reach into the next one's code.
        let starts: Vec<u64> = all.iter().skip(1).map(|region| region.range.start).chain([u64::MAX]).collect();
        let mut before = std::mem::take(&mut self.known);
        let listed = all.into_iter().zip(starts).map(|(mut region, next)| {
            region.range.end = region.range.end.min(next);
            let mapping = before.remove(&region).unwrap_or_else(|| {
                let KernelRegion { range, path, build_id } = region.clone();
                Arc::new(Mapping::new(range, 0, path).with_build_id(build_id.unwrap_or_default()))
            });
            self.known.insert(region, mapping.clone());
            mapping
        });
        Ok(listed.filter(|mapping| !mapping.range().is_empty()).collect())
    }
}

impl KernelLister {
    fn read_symbols(&mut self, text: &[u8], functions: &[BpfFunction]) -> Result<()> {
        let (mut base, mut end, mut names) = (None, 0, HashMap::default());
        for symbol in kallsyms::lines(text).filter_map(Symbol::parse) {
            match (symbol.module, symbol.name) {
                (b"", b"_text") => base = Some((symbol.address, "_text")),
                (b"", b"_stext") => base = base.or(Some((symbol.address, "_stext"))),
                (b"", _) if symbol.is_code() => end = end.max(symbol.address),
                (b"bpf", name) => _ = names.insert(symbol.address, name),
                _ => {}
            }
        }
        let (start, base) = base.ok_or_else(|| Error::malformed("it lists neither _text nor _stext"))?;
        if end == 0 {
            return Err(kallsyms::hidden_addresses());
        }
        let (path, build_id) = (format!("{KERNEL_PATH}{base}"), kallsyms::build_id(&self.root, ""));
        self.image = Some(KernelRegion { range: start..end, path, build_id });
        let name =
            |function: &BpfFunction| names.get(&function.range.start).map(|name| escape_bytes(name).into_owned());
        self.bpf_names = functions.iter().map(|function| (function.clone(), name(function))).collect();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &tempfile::TempDir, path: &str, bytes: &[u8]) {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    fn listing(space: &AddressSpace) -> Vec<String> {
        let line = |own: &Mapping| format!("{:x?} {} {:?}", own.range(), own.path().display(), own.build_id());
        space.mappings().iter().map(line).collect()
    }

    #[test]
    fn modules_and_bpf_programs_are_listed_and_followed() {
        let root = tempfile::tempdir().unwrap();
        let symbols = "1000 T _stext\n1000 T _text\n2000 T _etext\n3000 D data\n8000 t read\t[xfs]\n\
                       a100 t bpf_prog_02_b\t[bpf]\na000 t bpf_prog_01_a\t[bpf]\n";
        write(&root, "proc/kallsyms", symbols.as_bytes());
        write(&root, "proc/modules", b"tun 4096 0 - Live 0x9000 (E)\nxfs 8192 1 a,b, Live 0x8000\n");
        write(
            &root,
            "sys/kernel/notes",
            b"\x02\0\0\0\x01\0\0\0\x03\0\0\0X\0\0\0\x01\0\0\0\x04\0\0\0\x02\0\0\0\x03\0\0\0GNU\0\xab\xcd",
        );
        write(&root, "sys/module/xfs/notes/.note.gnu.build-id", b"\0\0\0\x04\0\0\0\x01\0\0\0\x03GNU\0\x77");
        let functions = || [0xa000..0xa040, 0xa100..0xa180].map(|range| BpfFunction { program_id: 1, range }).into();
        let space = AddressSpace::kernel_under(root.path().into(), functions).unwrap();
        let expected = [
            r#"1000..2000 [kernel.kallsyms]_text Some("abcd")"#,
            r#"8000..9000 [xfs] Some("77")"#,
            "9000..a000 [tun] None",
            "a000..a040 bpf_prog_01_a None",
            "a100..a180 bpf_prog_02_b None",
        ];
        assert_eq!(listing(&space), expected);

        let epoch = space.epoch();
        space.refresh().unwrap();
        assert_eq!(space.epoch(), epoch);
        write(&root, "proc/modules", b"veth 256 0 - Live 0x9000\nxfs 8192 1 - Live 0x8000\n");
        space.refresh().unwrap();
        assert_ne!(space.epoch(), epoch);
        assert_eq!(listing(&space)[2], "9000..9100 [veth] None");
    }

    #[test]
    fn hidden_addresses_are_an_error() {
        let root = tempfile::tempdir().unwrap();
        write(&root, "proc/kallsyms", b"0000000000000000 T _text\n0000000000000000 T _etext\n");
        let error = AddressSpace::kernel_under(root.path().into(), Vec::new).unwrap_err();
        assert!(error.to_string().contains("kptr_restrict"), "{error}");
    }
}
