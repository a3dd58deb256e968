//! Reduces x86-64 instructions to what they do to the stack, to the registers and to the flow of control.

use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self, InstDecoder, Opcode, Operand, RegSpec, register_class};

/// The DWARF number of `rbp`.
pub(super) const RBP: u8 = 6;
const RSP: u8 = 7;

/// `mov $SYS_rt_sigreturn, %rax; syscall`, in both encodings. No call leads there, and nothing runs after it.
const SIGNAL_TRAMPOLINES: [&[u8]; 2] = [b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"];
/// In musl's `clone`: `syscall; test %eax, %eax; jnz`, which lacks only the jump's distance.
const BEFORE_THREAD_ENTRY: &[u8] = b"\x0f\x05\x85\xc0\x75";
/// What the new thread runs next: `xor %ebp, %ebp; pop %rdi; call *%r9`.
const THREAD_ENTRY: &[u8] = b"\x31\xed\x5f\x41\xff\xd1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// It may be padding.
    Nop,
    /// Changes no more than memory and these registers: a bit for each DWARF number, but never that of `rsp`.
    Write(u16),
    /// With the register, if it is one that is pushed.
    Push(Option<u8>),
    Pop(Option<u8>),
    /// Takes so many bytes from `rsp`, or gives them back if it is negative.
    Reserve(i32),
    /// `mov %rsp, %rbp`.
    CopySpToFp,
    /// Sets `rsp` to `rbp` plus this.
    SetSpFromFp(i32),
    /// Changes `rsp` by an amount that is known only at run time, as `alloca` does.
    ChangeSp,
    Leave,
    Call(u64),
    /// Through a register or a structure.
    CallPointer,
    /// Through a fixed place, such as the global offset table.
    CallImport,
    Jump(u64),
    /// A conditional jump.
    Branch(u64),
    /// A `switch`, or a tail call.
    JumpPointer,
    Return,
    /// Ends the program.
    Trap,
    /// The call that is the outermost frame of a musl thread.
    ThreadEntry,
    /// An instruction that no compiled function has.
    Unusual,
    /// A byte at which no known instruction starts.
    Undecoded,
}

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    pub address: u64,
    pub end: u64,
    pub effect: Effect,
}

/// Decodes all of `code`, which is at `start`. It also adds to `constants` what may be the addresses of functions.
pub(super) fn decode(start: u64, code: &[u8], instructions: &mut Vec<Instruction>, constants: &mut Vec<u64>) {
    let (decoder, mut offset) = (InstDecoder::default(), 0);
    while let Some((before, rest)) = code.split_at_checked(offset).filter(|(_, rest)| !rest.is_empty()) {
        let address = start.wrapping_add(offset as u64);
        let (len, effect) = special_sequence(before, rest).unwrap_or_else(|| match decoder.decode_slice(rest) {
            Ok(decoded) => {
                let len = decoded.len().to_const().max(1);
                constants.extend(constant_of(&decoded, address.wrapping_add(len)));
                (len as usize, effect_of(&decoded, address.wrapping_add(len)))
            }
            Err(_) => (1, Effect::Undecoded),
        });
        instructions.push(Instruction { address, end: address.wrapping_add(len as u64), effect });
        offset += len;
    }
}

/// The length and effect of instructions that mean more together than one by one.
fn special_sequence(before: &[u8], rest: &[u8]) -> Option<(usize, Effect)> {
    if rest.starts_with(THREAD_ENTRY) && before.split_last()?.1.ends_with(BEFORE_THREAD_ENTRY) {
        return Some((THREAD_ENTRY.len(), Effect::ThreadEntry));
    }
    SIGNAL_TRAMPOLINES.iter().find(|bytes| rest.starts_with(bytes)).map(|bytes| (bytes.len(), Effect::Unusual))
}

/// `end` is the address of the next instruction.
fn effect_of(decoded: &long_mode::Instruction, end: u64) -> Effect {
    use Opcode::*;
    let (opcode, first, second) = (decoded.opcode(), operand(decoded, 0), operand(decoded, 1));
    let target = immediate(&first).map(|distance| end.wrapping_add_signed(distance.into()));
    match opcode {
        NOP => Effect::Nop,
        CMP | TEST | BT | MUL | DIV | IDIV => Effect::Write(0),
        IMUL if second == Operand::Nothing => Effect::Write(0),
        PUSH | POP | PUSHF | POPF | LEAVE if decoded.prefixes.operand_size() => Effect::Unusual,
        PUSH | PUSHF => Effect::Push(general_register(&first)),
        POP if general_register(&first) == Some(RSP) => Effect::ChangeSp,
        POP | POPF => Effect::Pop(general_register(&first)),
        LEAVE => Effect::Leave,
        CALL if offset_from(RegSpec::rip(), &first).is_some() => Effect::CallImport,
        CALL => target.map_or(Effect::CallPointer, Effect::Call),
        JMP => target.map_or(Effect::JumpPointer, Effect::Jump),
        _ if opcode.is_jcc() => target.map_or(Effect::Unusual, Effect::Branch),
        LOOP | LOOPZ | LOOPNZ | JRCXZ | XBEGIN => target.map_or(Effect::Unusual, Effect::Branch),
        RETURN if first == Operand::Nothing => Effect::Return,
        HLT | INT | UD0 | UD1 | UD2 => Effect::Trap,
        RETURN | RETF | CALLF | JMPF | ENTER | IRET | IRETD | IRETQ | Invalid => Effect::Unusual,
        MOV if is(RegSpec::rbp(), &first) && is(RegSpec::rsp(), &second) => Effect::CopySpToFp,
        _ if is(RegSpec::rsp(), &first) => effect_on_sp(opcode, &second).unwrap_or(Effect::ChangeSp),
        _ => {
            let also_written = matches!(opcode, XCHG | XADD | MULX).then_some(&second);
            let written = [Some(&first), also_written].into_iter().flatten().filter_map(general_register);
            let written = written.fold(0, |bits, number| bits | 1 << number);
            if written & 1 << RSP == 0 { Effect::Write(written) } else { Effect::ChangeSp }
        }
    }
}

fn effect_on_sp(opcode: Opcode, source: &Operand) -> Option<Effect> {
    match opcode {
        Opcode::SUB => immediate(source).map(Effect::Reserve),
        Opcode::ADD => immediate(source)?.checked_neg().map(Effect::Reserve),
        Opcode::MOV if is(RegSpec::rbp(), source) => Some(Effect::SetSpFromFp(0)),
        Opcode::LEA => match offset_from(RegSpec::rsp(), source) {
            Some(offset) => offset.checked_neg().map(Effect::Reserve),
            None => offset_from(RegSpec::rbp(), source).map(Effect::SetSpFromFp),
        },
        _ => None,
    }
}

/// The address that the instruction puts into a register or into memory.
fn constant_of(decoded: &long_mode::Instruction, end: u64) -> Option<u64> {
    match decoded.opcode() {
        Opcode::LEA => Some(end.wrapping_add_signed(offset_from(RegSpec::rip(), &operand(decoded, 1))?.into())),
        Opcode::MOV => immediate(&operand(decoded, 1))?.try_into().ok(),
        _ => None,
    }
}

fn operand(decoded: &long_mode::Instruction, index: u8) -> Operand {
    if decoded.operand_present(index) { decoded.operand(index) } else { Operand::Nothing }
}

fn is(register: RegSpec, operand: &Operand) -> bool {
    *operand == Operand::Register { reg: register }
}

fn immediate(operand: &Operand) -> Option<i32> {
    match *operand {
        Operand::ImmediateI8 { imm } => Some(imm.into()),
        Operand::ImmediateI32 { imm } => Some(imm),
        Operand::ImmediateU32 { imm } => imm.try_into().ok(),
        Operand::ImmediateI64 { imm } => imm.try_into().ok(),
        _ => None,
    }
}

/// The offset of a memory operand that has no more than that and `register`.
fn offset_from(register: RegSpec, operand: &Operand) -> Option<i32> {
    match *operand {
        Operand::MemDeref { base } if base == register => Some(0),
        Operand::Disp { base, disp } if base == register => Some(disp),
        _ => None,
    }
}

/// The DWARF number of the general register that the operand is, or is a part of.
fn general_register(operand: &Operand) -> Option<u8> {
    /// By the number that instructions have.
    const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, RSP, RBP, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let Operand::Register { reg } = operand else { return None };
    let number = match reg.class() {
        register_class::Q | register_class::D | register_class::W | register_class::RB => reg.num(),
        // `ah` to `bh` come after `al` to `bl`.
        register_class::B => reg.num() % 4,
        _ => return None,
    };
    DWARF_NUMBERS.get(usize::from(number)).copied()
}
