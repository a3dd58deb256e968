//! Sends this program's CPU and heap profiles to Pyroscope and to an OTLP collector, every ten seconds.
//!
//! ```text
//! cargo run --release -p pprof-deck-sampler --features otlp --example push -- PYROSCOPE_URL COLLECTOR_URL
//! ```
//!
//! The two usually listen on the ports 4040 and 4318. While one is down, a bounded number of profiles wait for it, and the
//! other is not held up.
#![forbid(unsafe_code)]

use pprof_deck_sampler::pprof_deck::{Budget, NativeSymbolizer, OtlpRevision, Result, WriteOptions};
use pprof_deck_sampler::{CpuProfiler, HeapProfiler};
use std::alloc::System;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{sleep, spawn};
use std::time::Duration;

#[global_allocator]
static HEAP: HeapProfiler<System> = HeapProfiler::new(System, 512 << 10);

const SERVICE: &str = "checkout";
/// For each backend: a minute of both profiles. Each is under 2 MiB, and mostly far smaller.
pub const MAX_WAITING: usize = 12;
const MAX_PAUSE: Duration = Duration::from_secs(60);

fn main() -> Result<()> {
    let [_, pyroscope, collector] = &std::env::args().collect::<Vec<_>>()[..] else {
        eprintln!("usage: push PYROSCOPE_URL COLLECTOR_URL");
        std::process::exit(2);
    };
    spawn(|| {
        loop {
            std::hint::black_box((0..100_000).map(|number: u32| number.to_string()).collect::<Vec<_>>());
            sleep(Duration::from_millis(20));
        }
    });
    push_every(Duration::from_secs(10), pyroscope, collector)
}

/// Returns only if profiling fails.
pub fn push_every(interval: Duration, pyroscope: &str, collector: &str) -> Result<()> {
    let pyroscope = uploader(format!("{pyroscope}/ingest?name={SERVICE}&format=pprof"), &[]);
    let collector = uploader(
        format!("{collector}/v1development/profiles"),
        &[("Content-Type", "application/x-protobuf"), ("Content-Encoding", "gzip")],
    );
    let (cpu, symbolizer) = (CpuProfiler::start(100)?, NativeSymbolizer::new());
    loop {
        sleep(interval);
        // Backends add up what they get, so each profile is of its own interval: `take`, and not `snapshot`.
        for raw in [cpu.take(), HEAP.take()] {
            let mut profile = raw.resolve(&symbolizer);
            // Each thread id would be a series of its own.
            profile.map_labels(|labels| labels.without("tid").with_text("service.name", SERVICE));
            // This also suits a collector, whose exporter may well lead to Pyroscope.
            let profile = profile.fit(&Budget::pyroscope())?;
            let mut otlp = Vec::new();
            profile.write_otlp(&mut otlp, OtlpRevision::V1_10, &WriteOptions::new())?;
            for (name, queue, body) in
                [("Pyroscope", &pyroscope, profile.to_gzip()?), ("the collector", &collector, otlp)]
            {
                if queue.try_send(body).is_err() {
                    eprintln!("a profile for {name} was dropped, since {MAX_WAITING} are waiting");
                }
            }
        }
    }
}

/// Starts a thread that posts each body until the server has taken or refused it.
fn uploader(url: String, headers: &'static [(&str, &str)]) -> SyncSender<Vec<u8>> {
    let (queue, bodies) = sync_channel::<Vec<u8>>(MAX_WAITING);
    let config =
        ureq::Agent::config_builder().http_status_as_error(false).timeout_global(Some(Duration::from_secs(10)));
    let client: ureq::Agent = config.build().into();
    spawn(move || {
        for body in bodies {
            for backoff in (0..).map(|tries: u32| Duration::from_secs(2u64.saturating_pow(tries))) {
                let request =
                    headers.iter().fold(client.post(&url), |request, &(key, value)| request.header(key, value));
                let pause = match request.send(&body) {
                    Ok(response) if response.status().is_success() => break,
                    Ok(busy) if matches!(busy.status().as_u16(), 429 | 502..=504) => {
                        let asked =
                            busy.headers().get("Retry-After").and_then(|value| value.to_str().ok()?.parse().ok());
                        asked.map_or(backoff, Duration::from_secs)
                    }
                    Ok(mut refusal) => {
                        let why = refusal.body_mut().read_to_string().unwrap_or_default();
                        eprintln!("{url} refused a profile: {} {why:.200?}", refusal.status());
                        break;
                    }
                    Err(error) => {
                        eprintln!("{url}: {error}");
                        backoff
                    }
                };
                sleep(pause.min(MAX_PAUSE));
            }
        }
    });
    queue
}
