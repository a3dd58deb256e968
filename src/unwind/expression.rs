//! The DWARF expressions of call-frame rules.
//!
//! gimli decodes them, once. Its evaluator is not used, because it needs more stack than a signal handler may take.

use super::end::StackEnd;
use gimli::{EndianSlice, LittleEndian, Operation};

/// Compilers write a dozen operations at most.
const MAX_BYTES: usize = 256;
const MAX_DEPTH: usize = 16;
/// Ends an expression that branches in a circle.
const MAX_STEPS: usize = 1024;

/// What an expression can ask of a frame.
pub(super) trait Inputs {
    fn register(&mut self, number: u8) -> Result<u64, StackEnd>;
    fn word(&mut self, address: u64) -> Result<u64, StackEnd>;
}

#[derive(Clone, Copy)]
enum Op {
    Constant(u64),
    Register(u8, i64),
    Load {
        bytes: u8,
    },
    Add(u64),
    Unary(fn(i64) -> i64),
    /// The second argument is the top of the stack.
    Binary(fn(i64, i64) -> Option<i64>),
    Pick(u8),
    Drop,
    /// Moves the top of the stack below this many entries.
    Sink(u8),
    Jump {
        to: usize,
        unless_zero: bool,
    },
    Nothing,
}

pub(super) struct Expression(Box<[Op]>);

impl Expression {
    /// `None` if it is damaged, or has an operation that means nothing in a call-frame rule.
    pub fn compile(code: &[u8]) -> Option<Self> {
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut rest = EndianSlice::new(Some(code).filter(|code| code.len() <= MAX_BYTES)?, LittleEndian);
        let (mut ops, mut offsets) = (Vec::new(), vec![0]);
        while !rest.is_empty() {
            let operation = Operation::parse(&mut rest, encoding).ok()?;
            let next = code.len() - rest.len();
            ops.push(translate(operation, next)?);
            offsets.push(next);
        }
        for op in &mut ops {
            if let Op::Jump { to, .. } = op {
                *to = offsets.binary_search(to).ok()?;
            }
        }
        Some(Self(ops.into()))
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.0)
    }

    /// A register's rule starts with the frame's address on the stack.
    pub fn evaluate(&self, first: Option<u64>, inputs: &mut impl Inputs) -> Result<u64, StackEnd> {
        let mut stack = ExpressionStack { values: [first.unwrap_or(0); MAX_DEPTH], len: first.is_some().into() };
        let mut next = 0;
        for _ in 0..MAX_STEPS {
            let Some(&op) = self.0.get(next) else { return stack.pop() };
            next += 1;
            let result = match op {
                Op::Constant(value) => Some(value),
                Op::Register(number, offset) => Some(inputs.register(number)?.wrapping_add_signed(offset)),
                Op::Load { bytes } => Some(inputs.word(stack.pop()?)? & u64::MAX >> (64 - 8 * bytes)),
                Op::Add(value) => Some(stack.pop()?.wrapping_add(value)),
                Op::Unary(apply) => Some(apply(stack.pop()? as i64) as u64),
                Op::Binary(apply) => {
                    let (right, left) = (stack.pop()?, stack.pop()?);
                    Some(apply(left as i64, right as i64).ok_or(StackEnd::BadFrame)? as u64)
                }
                Op::Pick(depth) => Some(stack.top(depth)?[0]),
                Op::Drop => stack.pop().map(|_| None)?,
                Op::Sink(depth) => {
                    let top = stack.top(depth)?;
                    (1..top.len()).rev().for_each(|at| top.swap(at, at - 1));
                    None
                }
                Op::Jump { to, unless_zero } => {
                    next = if unless_zero && stack.pop()? == 0 { next } else { to };
                    None
                }
                Op::Nothing => None,
            };
            if let Some(value) = result {
                *stack.values.get_mut(stack.len).ok_or(StackEnd::BadFrame)? = value;
                stack.len += 1;
            }
        }
        Err(StackEnd::BadFrame)
    }
}

struct ExpressionStack {
    values: [u64; MAX_DEPTH],
    len: usize,
}

impl ExpressionStack {
    fn pop(&mut self) -> Result<u64, StackEnd> {
        let value = self.top(0)?[0];
        self.len -= 1;
        Ok(value)
    }

    /// The top entry and `depth` more, deepest first.
    fn top(&mut self, depth: u8) -> Result<&mut [u64], StackEnd> {
        let start = self.len.checked_sub(usize::from(depth) + 1).ok_or(StackEnd::BadFrame)?;
        Ok(&mut self.values[start..self.len])
    }
}

/// A jump's target is still a byte offset. `next` is that of the following operation.
fn translate(operation: Operation<EndianSlice<'_, LittleEndian>>, next: usize) -> Option<Op> {
    let jump = |by: i16, unless_zero| Some(Op::Jump { to: next.checked_add_signed(by.into())?, unless_zero });
    Some(match operation {
        Operation::UnsignedConstant { value } => Op::Constant(value),
        Operation::SignedConstant { value } => Op::Constant(value as u64),
        Operation::RegisterOffset { register, offset, .. } => Op::Register(register.0.try_into().ok()?, offset),
        Operation::Deref { size: bytes @ 1..=8, space: false, .. } => Op::Load { bytes },
        Operation::PlusConstant { value } => Op::Add(value),
        Operation::Pick { index } => Op::Pick(index),
        Operation::Drop => Op::Drop,
        Operation::Swap => Op::Sink(1),
        Operation::Rot => Op::Sink(2),
        Operation::Abs => Op::Unary(i64::wrapping_abs),
        Operation::Neg => Op::Unary(i64::wrapping_neg),
        Operation::Not => Op::Unary(|a| !a),
        Operation::And => Op::Binary(|a, b| Some(a & b)),
        Operation::Or => Op::Binary(|a, b| Some(a | b)),
        Operation::Xor => Op::Binary(|a, b| Some(a ^ b)),
        Operation::Plus => Op::Binary(|a, b| Some(a.wrapping_add(b))),
        Operation::Minus => Op::Binary(|a, b| Some(a.wrapping_sub(b))),
        Operation::Mul => Op::Binary(|a, b| Some(a.wrapping_mul(b))),
        Operation::Div => Op::Binary(i64::checked_div),
        Operation::Mod => Op::Binary(|a, b| Some((a as u64).checked_rem(b as u64)? as i64)),
        Operation::Shl => Op::Binary(|a, b| a.checked_shl(b.try_into().ok()?)),
        Operation::Shr => Op::Binary(|a, b| Some((a as u64).checked_shr(b.try_into().ok()?)? as i64)),
        Operation::Shra => Op::Binary(|a, b| a.checked_shr(b.try_into().ok()?)),
        Operation::Eq => Op::Binary(|a, b| Some((a == b).into())),
        Operation::Ne => Op::Binary(|a, b| Some((a != b).into())),
        Operation::Ge => Op::Binary(|a, b| Some((a >= b).into())),
        Operation::Gt => Op::Binary(|a, b| Some((a > b).into())),
        Operation::Le => Op::Binary(|a, b| Some((a <= b).into())),
        Operation::Lt => Op::Binary(|a, b| Some((a < b).into())),
        Operation::Bra { target } => jump(target, true)?,
        Operation::Skip { target } => jump(target, false)?,
        Operation::Nop => Op::Nothing,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A register holds 1,000 times its number, and a word of memory its address plus 0x101.
    struct Patterns;

    impl Inputs for Patterns {
        fn register(&mut self, number: u8) -> Result<u64, StackEnd> {
            Ok(1000 * u64::from(number))
        }

        fn word(&mut self, address: u64) -> Result<u64, StackEnd> {
            Ok(address + 0x101)
        }
    }

    #[test]
    fn operations_mean_what_dwarf_says() {
        for (what, code, expected) in [
            ("breg7 -8; deref", &[0x77, 0x78, 0x06][..], Some(6992 + 0x101)),
            ("lit2; deref_size 1", &[0x32, 0x94, 1], Some(3)),
            ("lit1; lit2; swap; minus", &[0x31, 0x32, 0x16, 0x1c], Some(1)),
            ("lit1; lit2; lit7; rot", &[0x31, 0x32, 0x37, 0x17], Some(2)),
            ("lit1; lit2; lit7; rot; drop; drop", &[0x31, 0x32, 0x37, 0x17, 0x13, 0x13], Some(7)),
            ("lit4; lit2; over", &[0x34, 0x32, 0x14], Some(4)),
            ("lit12; lit11; ge; lit3; shl", &[0x3c, 0x3b, 0x2a, 0x33, 0x24], Some(8)),
            ("lit5; lit1; bra over; lit9", &[0x35, 0x31, 0x28, 1, 0, 0x39], Some(5)),
            ("lit5; lit0; bra over; lit9", &[0x35, 0x30, 0x28, 1, 0, 0x39], Some(9)),
            ("skip to itself", &[0x2f, 0xfd, 0xff], None),
            ("lit1; skip back", &[0x31, 0x2f, 0xfc, 0xff], None),
            ("lit1; lit0; div", &[0x31, 0x30, 0x1b], None),
            ("plus", &[0x22], None),
            ("call_frame_cfa", &[0x9c], None),
        ] {
            let value = Expression::compile(code).and_then(|code| code.evaluate(None, &mut Patterns).ok());
            assert_eq!(value, expected, "{what}");
        }
    }
}
