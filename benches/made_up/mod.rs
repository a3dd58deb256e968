//! A made-up profile of any size.

use pprof_deck::{AddressSpace, Frame, FrameSink, Labels, Mapping, Profile, ProfileBuilder, Result, Sample};
use pprof_deck::{Symbolizer, TraceLink};
use std::time::Duration;

const CODE: u64 = 0x5555_5555_0000;

/// What the samples have beside their stacks.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(dead_code, reason = "each benchmark uses its own part")]
pub enum Extra {
    Nothing,
    /// The labels of 20 processes, of 4 threads each.
    Threads,
    /// A label that no other sample has.
    UniqueLabel,
    /// A time, and one link for every 10.
    Timeline,
}

/// Gives each address three frames.
struct Inlined;

impl Symbolizer for Inlined {
    fn symbolize(&self, _: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        for (index, address) in addresses.iter().enumerate() {
            for bits in [7, 9, 11] {
                let number = (address >> bits).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let (name, file) =
                    (format!("service::part_{bits}::run_{number:x}"), format!("src/{}.rs", number % 300));
                let symbol = format!("_RNvNtCs{:x}7service3run", number.rotate_left(20));
                sink.push(
                    index,
                    &Frame::new(&name).with_system_name(&symbol).with_file(&file).with_line((address % 900) as i64),
                );
            }
        }
        Ok(())
    }
}

/// Each new stack has the callers of an earlier one, as in a real call tree. Profiles of other seeds have the same code.
pub fn profile(stacks: usize, extra: Extra, mut seed: u64) -> Profile {
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::cpu(Duration::from_millis(10)));
    space.map(Mapping::new(CODE..CODE + (1 << 30), 0, "/bin/service").with_build_id("0123456789abcdef")).unwrap();
    builder.set_max_memory(usize::MAX);
    let mut all = vec![Vec::from_iter(CODE + 1..CODE + 17)];
    for number in 0..stacks as u64 {
        let callers = &all[below(all.len())];
        let kept = &callers[below(4).min(callers.len())..];
        let leaves = (0..1 + below(2)).map(|_| CODE + 1 + 37 * below(stacks / 3) as u64);
        let stack: Vec<u64> = leaves.chain(kept.iter().copied()).collect();
        let labels = match (extra, below(80) as i64) {
            (Extra::Threads, tid) => {
                Labels::new([("process", "service")]).with_number("pid", tid / 4, "").with_number("tid", tid, "")
            }
            (Extra::UniqueLabel, _) => Labels::new([("request", number.to_string())]),
            _ => Labels::default(),
        };
        for _ in 0..1 + below(7) {
            let sample = Sample::new(&space, &stack, &[1, 10_000_000]).labels(&labels);
            let span = (1 + number / 10).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let link = TraceLink::new(u128::from(span).pow(2).to_be_bytes(), span.to_be_bytes());
            let time = 1_800_000_000_000_000_000 + below(1 << 30) as u64;
            builder.add(if extra == Extra::Timeline { sample.time(time).link(link) } else { sample }).unwrap();
        }
        all.push(stack);
    }
    builder.take().resolve(&Inlined)
}
