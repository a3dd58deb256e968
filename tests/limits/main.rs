//! The library on a host's worst day: little memory, a small stack, and an allocator that calls back into it.

mod allocator;
#[cfg(feature = "native")]
mod debug_memory;
mod hooks;
mod memory;
mod random_calls;
mod small_stack;
mod timeline;

use pprof_deck::{AddressSpace, Mapping, ProfileBuilder, TraceLink};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn builder_of(max_memory: usize) -> ProfileBuilder {
    let mut builder = ProfileBuilder::new([("samples", "count"), ("weight", "count")]).unwrap();
    builder.set_max_memory(max_memory);
    builder
}

fn link(number: u64) -> TraceLink {
    TraceLink::new((u128::from(number) << 70 | 1).to_be_bytes(), number.to_be_bytes())
}

/// Maps a JIT's method, in place of any that had its number, and returns an address in it.
fn compile(space: &AddressSpace, method: u64) -> u64 {
    let start = 0x10_0000 + (method << 12);
    space.map(Mapping::new(start..start + 256, 0, "")).unwrap();
    start + 16
}

/// SplitMix64, so that a seed repeats a run.
struct Random(u64);

impl Random {
    fn below(&mut self, end: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (bits ^ bits >> 31) % end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}
