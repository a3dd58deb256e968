//! A running kernel with modules, made of files in a folder.

use crate::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample};

struct Machine(tempfile::TempDir, NativeSymbolizer);

impl Machine {
    /// Loads a build of the module `xfs`, whose one function is named after the build.
    fn load(&self, start: u64, build: u8) {
        let symbols = format!("1000 T _text\n2000 T _etext\n{start:x} t read_{build}\t[xfs]\nf000 t program\t[bpf]\n");
        for (path, bytes) in [
            ("proc/kallsyms", symbols.into_bytes()),
            ("proc/modules", format!("xfs 8192 0 - Live {start:#x}\n").into_bytes()),
            (
                "sys/module/xfs/notes/.note.gnu.build-id",
                [&b"\x04\0\0\0\x01\0\0\0\x03\0\0\0GNU\0"[..], &[build]].concat(),
            ),
        ] {
            let path = self.0.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
    }

    /// The name of a mapping's first byte, or else the diagnostics.
    fn name(&self, path: &str, start: u64, build_id: &str) -> String {
        let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")]).unwrap());
        space.map(Mapping::new(start..start + 0x2000, 0, path).with_build_id(build_id)).unwrap();
        builder.add(Sample::new(&space, &[start], &[1])).unwrap();
        let profile = builder.take().resolve(&self.1);
        let frame = profile.samples().next().unwrap().frames().next();
        frame.map_or_else(|| profile.diagnostics().to_string(), |frame| frame.name().to_owned())
    }
}

#[test]
fn running_modules_name_only_their_own_build_at_their_own_address() {
    let mut machine = Machine(tempfile::tempdir().unwrap(), NativeSymbolizer::new());
    machine.1.options.running_kernel = Some(machine.0.path().into());
    machine.load(0x8000, 1);
    assert_eq!(machine.name("[xfs]", 0x8000, "01"), "read_1");
    assert_eq!(machine.name("[xfs]", 0x8000, ""), "read_1");
    assert_eq!(machine.name("[bpf]", 0xf000, ""), "program");
    for (path, start, id, reason) in [
        ("[xfs]", 0x9000, "01", "no module xfs at 0x9000"),
        ("[xfs]", 0x8000, "02", "build id 01 is not the profile's 02"),
        ("[bpf]", 0xf010, "", "another boot"),
        ("[kernel.kallsyms]_text", 0x1000, "03", "does not tell its build id"),
    ] {
        let report = machine.name(path, start, id);
        assert!(report.contains(reason), "{report}");
    }

    machine.load(0x8000, 2);
    assert_eq!(machine.name("[xfs]", 0x8000, "02"), "read_2");
    machine.load(0xa000, 2);
    assert_eq!(machine.name("[xfs]", 0xa000, "02"), "read_2");
}
