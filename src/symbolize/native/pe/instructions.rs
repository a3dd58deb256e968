//! Where a function without an unwind entry may end, by its instructions. Exports and public symbols have no length,
//! and the function after them may have no symbol at all.

use super::image::{ARM64, PeImage, Rva, X86, X86_64};

/// How far a function is followed.
const MAX_LEAF_LEN: u32 = 1024;

/// Whether no instruction from `start` up to `rva` could end a function.
pub(super) fn is_one_function(image: &PeImage, start: Rva, rva: Rva) -> Option<bool> {
    let distance = rva.0.checked_sub(start.0).filter(|&distance| distance <= MAX_LEAF_LEN)? as usize;
    // An instruction that starts before `rva` can reach up to 15 bytes past it.
    let stored = image.stored_from(start)?;
    let code = image.pages.bytes(stored.start, (stored.end - stored.start).min(distance as u64 + 16) as usize)?;
    Some(match image.machine {
        X86 | X86_64 => !(0..distance)
            .any(|at| may_end_x86(code.get(at..).unwrap_or_default(), start.0 as usize + at, distance - at)),
        ARM64 => !code.get(..distance)?.as_chunks().0.iter().any(|&word| ends_arm64(u32::from_le_bytes(word))),
        _ => distance == 0,
    })
}

/// Whether a function may end less than `distance` bytes on, if an instruction starts here. We do not know where they
/// start, so an operand can end a function early, but nothing makes one too long.
fn may_end_x86(code: &[u8], rva: usize, distance: usize) -> bool {
    // A call that does not return is followed by padding, or by an aligned function.
    let is_last_call = |len: usize| distance >= len && (rva + len).is_multiple_of(16);
    match *code {
        // `ret`, `iret`, `jmp`, `int3`, `int`, `hlt` and `nop`; then `ud2` and the long `nop`.
        [0xc2 | 0xc3 | 0xca | 0xcb | 0xcf | 0xe9..=0xeb | 0xcc | 0xcd | 0xf4 | 0x90, ..] => true,
        [0x0f, 0x0b | 0x1f, ..] | [] => true,
        [0xff, operand, ..] if matches!(operand >> 3 & 7, 4 | 5) => true,
        [0xe8, ..] => is_last_call(5),
        [0xff, 0x15, ..] => is_last_call(6),
        _ => false,
    }
}

/// `b`, `br` and `ret` in all their forms, `brk` and `udf`.
fn ends_arm64(word: u32) -> bool {
    word >> 26 == 0b101 || word >> 25 == 0b110_1011 || word >> 21 == 0b110_1010_0001 || word >> 16 == 0
}
