//! The input is an ELF file. Its bytes also serve as the stack, with some of its words pointed at the code. Seed it
//! with tests/fixtures/elf/bin, and with programs built from tests/fixtures/unwind.
#![no_main]

use pprof_deck::unwind::{Registers, Unwinder};
use pprof_deck::{AddressSpace, Mapping};

const BASE: u64 = 0x5612_0000;
const CODE_BYTES: u64 = 0x2000;
const SP: u64 = 0x7ffc_0000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    let (space, unwinder) = (AddressSpace::new(), Unwinder::new().with_max_memory(1 << 20));
    space.map(Mapping::new(BASE..BASE + CODE_BYTES, 0, file.path())).unwrap();

    let words = bytes.rchunks_exact(8).take(512).map(|word| u64::from_le_bytes(word.try_into().unwrap()));
    let words = words.map(|word| [BASE + word / 3 % CODE_BYTES, SP + word / 3 % 512 * 8, word][(word % 3) as usize]);
    let stack: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
    let table = unwinder.table(&space);
    let read =
        |address: u64| stack.get(address.checked_sub(SP)? as usize..)?.first_chunk().copied().map(u64::from_le_bytes);

    let (mut addresses, mut by_table) = (Vec::new(), vec![0; 1 << 16]);
    for pc in (BASE..BASE + CODE_BYTES).step_by(12) {
        for registers in [Registers::x86_64(pc, SP, SP + 32), Registers::aarch64(pc, SP, SP + 32, pc ^ 0x40)] {
            addresses.clear();
            let end = unwinder.unwind(&space, &registers, &stack, &mut addresses);
            let (len, table_end) = table.walk(&registers, read, &mut by_table);
            assert_eq!((&addresses[..], end), (&by_table[..len], table_end));
            assert!(addresses[0] == pc && addresses.len() <= stack.len() + 3);
        }
    }
});
