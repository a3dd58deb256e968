//! A busy service with Go's profiling endpoints, on loopback.
//!
//! ```text
//! cargo run --release -p pprof-deck-sampler --example service 6060
//! go tool pprof -top 'http://127.0.0.1:6060/debug/pprof/profile?seconds=5'
//! go tool pprof -top 'http://127.0.0.1:6060/debug/pprof/heap'
//! ```
#![forbid(unsafe_code)]

use pprof_deck_sampler::pprof_deck::{NativeSymbolizer, Profile, Result};
use pprof_deck_sampler::{CpuProfiler, HeapProfiler, Scope};
use std::alloc::System;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

#[global_allocator]
static HEAP: HeapProfiler<System> = HeapProfiler::new(System, 512 << 10);

/// `None` for a path that is not ours. With `seconds`, the heap profile is of what changed in that time.
fn profile(path: &str, seconds: Option<u64>, symbols: &NativeSymbolizer) -> Result<Option<Profile>> {
    let wait = || std::thread::sleep(Duration::from_secs(seconds.unwrap_or(30).min(600)));
    Ok(Some(match path {
        "/debug/pprof/profile" => {
            let cpu = CpuProfiler::start(100)?;
            wait();
            cpu.take().resolve(symbols)
        }
        "/debug/pprof/heap" if seconds.is_none() => HEAP.snapshot().resolve(symbols),
        "/debug/pprof/heap" => {
            let before = HEAP.snapshot();
            wait();
            let [before, after] = [before, HEAP.snapshot()].map(|raw| raw.resolve(symbols));
            Profile::delta(&before, &after, &["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"])?
        }
        _ => return Ok(None),
    }))
}

fn answer(mut client: TcpStream, symbols: &NativeSymbolizer) -> Result<()> {
    client.set_read_timeout(Some(Duration::from_secs(10)))?;
    let lines = BufReader::new((&client).take(16 << 10)).lines().map_while(std::io::Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let seconds = query.split('&').find_map(|pair| pair.strip_prefix("seconds=")?.parse().ok());
    match profile(path, seconds, symbols) {
        Ok(Some(profile)) => {
            write!(client, "HTTP/1.0 200 OK\r\n\r\n")?;
            profile.write_gzip(client)
        }
        Ok(None) => Ok(write!(client, "HTTP/1.0 404 Not Found\r\n\r\n")?),
        Err(error) => Ok(write!(client, "HTTP/1.0 500 Internal Server Error\r\n\r\n{error}\n")?),
    }
}

fn main() -> Result<()> {
    let port = std::env::args().nth(1).and_then(|port| port.parse().ok()).unwrap_or(6060);
    let (listener, symbols) = (TcpListener::bind(("127.0.0.1", port))?, NativeSymbolizer::new());
    let _cache = fill_cache();
    std::thread::spawn(|| Scope::new().with_text("job", "primes").run(count_primes));
    println!("http://{}/debug/pprof/", listener.local_addr()?);
    std::thread::scope(|threads| {
        for client in listener.incoming().flatten() {
            threads.spawn(|| answer(client, &symbols).map_err(|error| eprintln!("{error}")));
        }
    });
    Ok(())
}

#[inline(never)]
fn fill_cache() -> Vec<String> {
    (0..1000).map(|_| String::with_capacity(64 << 10)).collect()
}

#[inline(never)]
fn count_primes() {
    for number in 2u64.. {
        std::hint::black_box((2..number).all(|divisor| number % divisor != 0));
    }
}
