use pprof_deck::heap::Sampler;

const INTERVAL: u64 = 1000;

fn assert_chance(picked: usize, trials: usize, size: u64) {
    let chance = 1.0 - (-(size.max(1) as f64) / INTERVAL as f64).exp();
    let (mean, deviation) = (trials as f64 * chance, (trials as f64 * chance * (1.0 - chance)).sqrt());
    assert!((picked as f64 - mean).abs() <= 7.0 * deviation, "{size} bytes: {picked} picked, {mean} expected");
}

#[test]
fn chance_depends_on_the_size_alone_even_in_a_pattern_as_long_as_the_interval() {
    for sizes in [&[0][..], &[1], &[999, 1], &[500, 300, 200], &[8, 5000], &[u64::MAX, 100]] {
        let mut sampler = Sampler::new(INTERVAL).with_seed(3);
        let mut picked = vec![0; sizes.len()];
        for _ in 0..200_000 {
            picked.iter_mut().zip(sizes).for_each(|(picked, &size)| *picked += usize::from(sampler.sample(size)));
        }
        picked.into_iter().zip(sizes).for_each(|(picked, &size)| assert_chance(picked, 200_000, size));
    }
}

#[test]
fn first_block_of_a_thread_has_the_chance_of_any_other() {
    let seeded = (0..20_000).filter(|&seed| Sampler::new(INTERVAL).with_seed(seed).sample(100));
    assert_chance(seeded.count(), 20_000, 100);
    let mut unseeded = vec![Sampler::new(INTERVAL); 20_000];
    assert_chance(unseeded.iter_mut().map(|sampler| usize::from(sampler.sample(100))).sum(), 20_000, 100);
}

#[test]
fn seed_decides_the_picks() {
    let picks = |seed| {
        let mut sampler = Sampler::new(INTERVAL).with_seed(seed);
        (0..1000).filter(|_| sampler.sample(100)).collect::<Vec<_>>()
    };
    assert_eq!(picks(0), picks(0));
    assert_ne!(picks(0), picks(1));
}

#[test]
fn extreme_intervals_pick_all_or_nothing() {
    for (interval, expected) in [(0, 100), (u64::MAX, 0)] {
        let mut sampler = Sampler::new(interval).with_seed(1);
        assert_eq!((0..100).filter(|&size| sampler.sample(size)).count(), expected);
    }
}

#[test]
fn skipping_first_picks_the_same_blocks() {
    let (mut plain, mut skipping) = (Sampler::new(INTERVAL).with_seed(7), Sampler::new(INTERVAL).with_seed(7));
    let mut skipped = 0;
    for size in (0..10_000).map(|step| step % 200) {
        let skips = skipping.skip(size);
        assert_eq!(!skips && skipping.sample(size), plain.sample(size));
        skipped += usize::from(skips);
    }
    assert!(skipped > 8000, "{skipped}");
}
