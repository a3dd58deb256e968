//! Runs contenders in turn, so that a noisy moment hits them alike, and takes medians.

use anyhow::Result;
use std::time::Instant;

pub const ROUNDS: usize = 15;

pub type Contender<'a, const N: usize> = (&'a str, Box<dyn FnMut() -> Result<[f64; N]> + 'a>);

/// Prints each contender's medians, and how many times the first's each is.
pub fn compare<const N: usize>(units: [&str; N], mut contenders: Vec<Contender<'_, N>>) -> Result<()> {
    let mut results = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for ((_, run), results) in contenders.iter_mut().zip(&mut results) {
            results.push(run()?);
        }
    }
    let median = |rounds: &[[f64; N]], column: usize| {
        let mut values: Vec<f64> = rounds.iter().map(|round| round[column]).collect();
        *values.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    };
    for ((name, _), rounds) in contenders.iter().zip(&results) {
        print!("{name:34}");
        for (column, unit) in units.iter().enumerate() {
            let value = median(rounds, column);
            print!("{value:9.1} {unit} ({:.2}x)", value / median(&results[0], column));
        }
        println!();
    }
    Ok(())
}

/// The result of `work`, and its wall and CPU time in seconds. Dropping the result is not timed.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64, f64) {
    let cpu = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for writing.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let (wall_start, cpu_start) = (Instant::now(), cpu());
    let result = std::hint::black_box(work());
    (result, wall_start.elapsed().as_secs_f64(), cpu() - cpu_start)
}
