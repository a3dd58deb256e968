//! Builds and runs `tests/fixtures/unwind/stepper.c`, and reads the steps that it wrote.

use crate::support::{project, run};
use pprof_deck::AddressSpace;
use pprof_deck::unwind::{Registers, StackEnd, UnwindTable, Unwinder};
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// The register with the size of SVE's vectors.
const VG: u16 = 46;

pub struct Step {
    pub case: String,
    pub registers: Registers,
    pub stack: Vec<u8>,
    /// Leaf first.
    pub truth: Vec<u64>,
}

pub struct Recording {
    pub folder: TempDir,
    pub steps: Vec<Step>,
}

impl Recording {
    /// `compiler` has the flags for both files, and `for_work` those for the code that is stepped through.
    pub fn of(compiler: &str, for_work: &str) -> Self {
        let (folder, is_arm) = (tempfile::tempdir().unwrap(), compiler.contains("aarch64"));
        let compile = |flags: &str, source: &str| {
            let mut words = compiler.split_whitespace().chain(flags.split_whitespace());
            let mut command = Command::new(words.next().unwrap());
            run(command.args(words).arg(project("tests/fixtures/unwind").join(source)).current_dir(&folder));
        };
        compile(&format!("{for_work} -c"), "work.c");
        compile("-pthread -Wl,-z,lazy -o program work.o", "stepper.c");
        let mut command = Command::new("timeout");
        command.arg("60").args(
            is_arm
                .then_some(["qemu-aarch64", "-cpu", "max,sve256=on", "-L", "/usr/aarch64-linux-gnu"])
                .iter()
                .flatten(),
        );
        run(command.arg("./program").current_dir(&folder));

        let (bytes, mut steps) = (std::fs::read(folder.path().join("steps")).unwrap(), Vec::new());
        let mut rest = &bytes[..];
        while let Some(name) = rest.split_off(..32) {
            let mut words = |count: usize| -> Vec<u64> {
                let words = rest.split_off(..8 * count).unwrap().chunks(8);
                words.map(|word| u64::from_le_bytes(word.try_into().unwrap())).collect()
            };
            let (pc, general, depth, callers, len) = (words(1)[0], words(32), words(1)[0], words(64), words(1)[0]);
            let start = if is_arm {
                Registers::aarch64(pc, 0, 0, 0).with_register(VG, 256 / 64)
            } else {
                Registers::x86_64(pc, 0, 0)
            };
            steps.push(Step {
                case: String::from_utf8_lossy(name).trim_end_matches('\0').into(),
                registers: (0..)
                    .zip(general)
                    .fold(start, |registers, (number, value)| registers.with_register(number, value)),
                stack: rest.split_off(..len as usize).unwrap().to_vec(),
                truth: [pc].into_iter().chain(callers[..depth as usize].iter().rev().copied()).collect(),
            });
        }
        Self { folder, steps }
    }

    pub fn program(&self) -> PathBuf {
        self.folder.path().join("program")
    }

    /// Our own pid vouches for the vDSO.
    pub fn space(&self) -> AddressSpace {
        let (maps, space) = (std::fs::read(self.folder.path().join("maps")).unwrap(), AddressSpace::new());
        for mapping in AddressSpace::from_proc_maps(maps).unwrap().mappings() {
            let is_vdso = mapping.path().as_os_str() == "[vdso]";
            space.map(if is_vdso { mapping.with_pid(std::process::id()) } else { mapping }).unwrap();
        }
        space
    }

    pub fn deepest(&self, case: &str) -> &Step {
        self.steps.iter().filter(|step| step.case == case).max_by_key(|step| step.truth.len()).expect(case)
    }
}

impl Step {
    pub fn walk(&self, unwinder: &Unwinder, space: &AddressSpace, stack: &[u8]) -> (Vec<u64>, StackEnd) {
        let mut addresses = Vec::new();
        let end = unwinder.unwind(space, &self.registers, stack, &mut addresses);
        (addresses, end)
    }

    pub fn walk_by(&self, table: &UnwindTable, addresses: &mut [u64]) -> (usize, StackEnd) {
        let read = |address: u64| {
            let bytes = self.stack.get(address.checked_sub(self.registers.sp())? as usize..)?;
            bytes.first_chunk().copied().map(u64::from_le_bytes)
        };
        table.walk(&self.registers, read, addresses)
    }

    /// A whole stack is the true one, and a cut one is its inner frames.
    pub fn assert_honest(&self, (addresses, end): &(Vec<u64>, StackEnd), what: &str) {
        let is_right =
            if *end == StackEnd::Whole { *addresses == self.truth } else { self.truth.starts_with(addresses) };
        assert!(is_right, "{what}, {}: {end:?}\n  got {addresses:x?}\n true {:x?}", self.case, self.truth);
    }
}
