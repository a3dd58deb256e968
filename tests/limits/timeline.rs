//! Times and trace links, from a sample to the profile's occurrences.

use crate::allocator::Meter;
use crate::{MIB, Random, builder_of, link};
use pprof_deck::queue::{QueueOptions, QueuedSample, SampleQueue};
use pprof_deck::{AddressSpace, ProfileBuilder, Sample, TraceLink};
use std::collections::HashMap;

#[test]
fn each_time_and_link_comes_back_with_its_stack_and_values() {
    let (space, mut random) = (AddressSpace::new(), Random(2));
    for columns in [1, 2, 3, 9] {
        let new_builder = || ProfileBuilder::new(vec![("value", "count"); columns]).unwrap();
        let (mut direct, mut drained) = (new_builder(), new_builder());
        let queue = SampleQueue::new(&space, columns, &QueueOptions::new()).unwrap();
        let mut expected = HashMap::<_, Vec<i64>>::new();
        let (mut clock, mut values) = (1_700_000_000_000_000_000u64, vec![1; columns]);
        for _ in 0..4000 {
            // The steps and values are on both sides of what the log stores in short form.
            clock =
                clock.wrapping_add_signed(random.pick(&[0, 1, -1, (1 << 27) - 1, 1 << 27, -(1 << 27), -(1 << 27) - 1]));
            let time = random.pick(&[clock, clock, clock, 0, u64::MAX]);
            let span = [TraceLink::default(), link(1), link(random.below(100))][random.below(3) as usize];
            // These never add up to zero, which would take the stack out of the profile.
            let choices = [7, 7, -1003, (1 << 31) - 10_000, i32::MIN.into(), (1 << 31) + 100_000, -(1 << 40)];
            values[random.below(columns as u64) as usize] = random.pick(&choices);
            let pcs = vec![1 + random.below(300); 1 + random.below(3) as usize];
            match random.below(2) {
                0 => direct.add(Sample::new(&space, &pcs, &values).time(time).link(span)).unwrap(),
                _ => _ = queue.push(QueuedSample::new(&pcs, &values).time(time).link(span)),
            }
            let sums = expected.entry((pcs[0], pcs.len(), time, span)).or_insert(vec![0; columns]);
            sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += value);
        }
        queue.drain(&mut drained).unwrap();
        let mut raw = direct.take();
        raw.append(&mut drained.take()).unwrap();

        let mut found = HashMap::new();
        for sample in raw.resolve(&()).samples() {
            let (leaf, depth) = (sample.locations().next().unwrap().address(), sample.locations().len());
            for each in sample.occurrences() {
                let key = (leaf, depth, each.time().unwrap_or(0), each.link().unwrap_or_default());
                assert_eq!(found.insert(key, each.values().to_vec()), None);
            }
        }
        for sums in [&mut expected, &mut found] {
            sums.retain(|key, sums| (key.2, key.3) != Default::default() && sums.iter().any(|&sum| sum != 0));
        }
        assert!(expected.len() > 3000);
        expected.iter().for_each(|(key, sums)| assert_eq!(found.get(key), Some(sums), "{key:?}"));
        assert_eq!(found.len(), expected.len());
    }
}

#[test]
fn sample_with_its_own_time_link_and_values_takes_under_48_bytes() {
    let (space, mut builder, meter) = (AddressSpace::new(), builder_of(64 * MIB), Meter::start());
    for number in 1..=50_000 {
        let values = [1, number as i64];
        builder.add(Sample::new(&space, &[1 + number % 4], &values).time(number * 1000).link(link(number))).unwrap();
    }
    assert!(meter.in_use() < 48 * 50_000, "{}", meter.in_use());
    assert_eq!(builder.take().resolve(&()).samples().len(), 4);
}
