//! The running Linux kernel as an address space.

use super::kallsyms::{self, Symbol};
use super::live::Lister;
use super::{AddressSpace, Mapping};
use crate::{Error, ErrorKind, Result, escape_bytes};
use foldhash::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Only `/proc/kallsyms` lists BPF programs, and the kernel spends a tenth of a second on printing it.
const BPF_INTERVAL: Duration = Duration::from_secs(60);
/// The list has no sizes, so a program is taken to end at the next symbol, or after this many bytes.
const MAX_BPF_BYTES: u64 = 256 << 10;

impl AddressSpace {
    /// The running Linux kernel and its modules, with build ids, and its BPF programs.
    ///
    /// Share it among all processes, as the first [`Segment`](crate::Segment) of their stacks.
    /// [`refresh`](Self::refresh) follows the modules, and looks for new BPF programs at most once a minute.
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
        Self::kernel_under("/".into())
    }

    fn kernel_under(root: PathBuf) -> Result<Self> {
        let kernel =
            KernelLister { root, listed: None, image: Vec::new(), programs: Vec::new(), known: <_>::default() };
        Self::listed_by(Box::new(kernel))
    }
}

/// A mapping's range and path.
type Region = (Range<u64>, String);

struct KernelLister {
    root: PathBuf,
    /// When `image` and `programs` were read.
    listed: Option<Instant>,
    image: Vec<Region>,
    programs: Vec<Region>,
    /// By region and build id.
    known: HashMap<(Region, Option<String>), Arc<Mapping>>,
}

impl Lister for KernelLister {
    fn list(&mut self, _may_be_reloaded: &dyn Fn(&Mapping) -> bool) -> Result<Vec<Arc<Mapping>>> {
        if self.listed.is_none_or(|listed| listed.elapsed() >= BPF_INTERVAL) {
            let path = self.root.join("proc/kallsyms");
            self.read_symbols(&kallsyms::read(&path)?).map_err(|error| error.at(path.display()))?;
            self.listed = Some(Instant::now());
        }
        let image = self.image.iter().map(|region| (region.clone(), kallsyms::build_id(&self.root, "")));
        let modules = kallsyms::modules(&self.root)
            .into_iter()
            .map(|(name, range)| ((range, format!("[{name}]")), kallsyms::build_id(&self.root, &name)));
        let mut all: Vec<_> = image.chain(modules).chain(self.programs.iter().map(|own| (own.clone(), None))).collect();
        all.sort_by_key(|((range, _), _)| range.start);

        // A module's size counts its data, which may lie elsewhere, so its range can reach into the next one's code.
        let starts: Vec<u64> = all.iter().skip(1).map(|((range, _), _)| range.start).chain([u64::MAX]).collect();
        let mut before = std::mem::take(&mut self.known);
        let listed = all.into_iter().zip(starts).map(|(mut key, next)| {
            key.0.0.end = key.0.0.end.min(next);
            let mapping = before.remove(&key).unwrap_or_else(|| {
                let ((range, path), build_id) = key.clone();
                Arc::new(Mapping::new(range, 0, path).with_build_id(build_id.unwrap_or_default()))
            });
            self.known.insert(key, mapping.clone());
            mapping
        });
        Ok(listed.filter(|mapping| !mapping.range().is_empty()).collect())
    }
}

impl KernelLister {
    fn read_symbols(&mut self, text: &[u8]) -> Result<()> {
        let (mut base, mut end, mut loaded) = (None, 0, Vec::new());
        for symbol in kallsyms::lines(text).filter_map(Symbol::parse) {
            match (symbol.module, symbol.name) {
                (b"", b"_text") => base = Some((symbol.address, "_text")),
                (b"", b"_stext") => base = base.or(Some((symbol.address, "_stext"))),
                (b"", _) if symbol.is_code() => end = end.max(symbol.address),
                (b"", _) => {}
                _ => loaded.push(symbol),
            }
        }
        let (start, base) = base.ok_or_else(|| Error::malformed("it lists neither _text nor _stext"))?;
        if end == 0 {
            return Err(kallsyms::hidden_addresses());
        }
        self.image = vec![(start..end, format!("[kernel.kallsyms]{base}"))];

        loaded.sort_by_key(|symbol| symbol.address);
        let ends = loaded.iter().skip(1).map(|next| next.address).chain([u64::MAX]);
        let programs = loaded.iter().zip(ends).filter(|(symbol, _)| symbol.module == b"bpf").map(|(symbol, next)| {
            let range = symbol.address..next.min(symbol.address.saturating_add(MAX_BPF_BYTES));
            (range, escape_bytes(symbol.name).into_owned())
        });
        self.programs = programs.collect();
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
        let space = AddressSpace::kernel_under(root.path().into()).unwrap();
        let expected = [
            r#"1000..2000 [kernel.kallsyms]_text Some("abcd")"#,
            r#"8000..9000 [xfs] Some("77")"#,
            "9000..a000 [tun] None",
            "a000..a100 bpf_prog_01_a None",
            "a100..4a100 bpf_prog_02_b None",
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
        let error = AddressSpace::kernel_under(root.path().into()).unwrap_err();
        assert!(error.to_string().contains("kptr_restrict"), "{error}");
    }
}
