//! Shows the author of a live ETW consumer how each event maps onto [`pprof_deck::system`], by replaying an export.
//! To read an `.etl` file, call `pprof_deck::import::open` instead.
//!
//! ```sh
//! cargo run --release --example etw_replay EVENTS.jsonl OUT.pb.gz
//! ```
//!
//! The input has one JSON object on each line, and may be gzipped. Each has the kind `e` and the time `t`, in ticks of
//! 100 ns. Addresses and keys are hex, and `pcs` is leaf first. The phase `ph` is `start`, `stop`, `dcstart` or `dcstop`.
//!
//! | ETW event | `e` | Fields | Becomes |
//! |---|---|---|---|
//! | Process | `process` | `ph`, `pid`, `name` | `process_start`, `process_end`, `process_name` |
//! | Thread | `thread` | `ph`, `pid`, `tid` | `thread_start`, `thread_end`, `thread_rundown` |
//! | Image | `image` | `ph`, `pid`, `base`, `size`, `path` | `image_load`, `image_unload`, `image_rundown` |
//! | DbgID_RSDS | `rsds` | `pid`, `base`, `guid`, `age` | The mapping's build id |
//! | Sampling interval | `interval` | `source`, `new` | The period |
//! | SampleProf | `sample` | `cpu`, `tid`, `ip`; maybe `dpc`, `isr`, `count` | `ThreadSample` |
//! | Stack | `stack` | `cpu`, `et`, `pid`, `tid`, `pcs` | `StackPart::new`, for the sample at time `et` |
//! | StackKeyKernel, StackKeyUser | `key_kernel`, `key_user` | `cpu`, `et`, `pid`, `tid`, `key` | `StackPart::kernel_key`, `user_key` |
//! | KeyDelete, KeyRundown | `key_delete`, `key_rundown` | `key`, `pcs` | `key_definition` |
//!
//! A live consumer makes the same calls from its `EventRecordCallback`, and calls `take` for each interval. It also passes
//! thread names to `thread_name`, and a rise in its session's `EventsLost` to `lost_events`.

use pprof_deck::system::{Event, StackPart, Summary, SystemProfiler, ThreadSample};
use pprof_deck::{Mapping, Profile, ProfileBuilder};
use serde_json::Value;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// ETW counts time in ticks of 100 ns.
const TICK: u64 = 100;
/// Windows samples each millisecond unless it is told otherwise.
const DEFAULT_PERIOD: Duration = Duration::from_millis(1);

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [input, output] = &arguments[..] else {
        eprintln!("usage: etw_replay EVENTS.jsonl OUT.pb.gz");
        return ExitCode::from(2);
    };
    convert(input.as_ref(), output.as_ref()).map_or_else(
        |error| {
            eprintln!("etw_replay: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn convert(input: &Path, output: &Path) -> Result<()> {
    let replayed = open(input).and_then(replay);
    let (profile, summary) = replayed.map_err(|error| format!("{}: {error}", input.display()))?;
    let mut bytes = Vec::new();
    profile.write_gzip(&mut bytes)?;
    std::fs::write(output, bytes).map_err(|error| format!("{}: {error}", output.display()))?;
    eprintln!("{summary}\n\n{}", profile.diagnostics());
    Ok(())
}

/// The lines of a file, gzipped or not.
pub fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(match file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        true => Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(file))),
        false => Box::new(file),
    })
}

/// The profile has no names yet. Its mappings say which PDBs have them, for `Profile::symbolize`.
pub fn replay(input: impl BufRead) -> Result<(Profile, Summary)> {
    let mut profiler = SystemProfiler::new(ProfileBuilder::cpu(DEFAULT_PERIOD))?;
    profiler.set_kernel_pids([0, 4]);
    let period = DEFAULT_PERIOD.as_nanos() as i64;
    let mut consumer = Consumer { profiler, period, span: None, images: Vec::new(), pdbs: HashMap::new() };
    for (line, number) in input.lines().zip(1..) {
        let mut take = |line: String| match line.trim_start_matches('\u{feff}').trim() {
            "" => Ok(()),
            text => consumer.event(&Fields(serde_json::from_str(text)?)),
        };
        line.map_err(Into::into).and_then(&mut take).map_err(|error| format!("line {number}: {error}"))?;
    }
    consumer.send_images()?;
    let (first, last) = consumer.span.ok_or("there are no events")?;
    // The export has no wall-clock time.
    consumer.profiler.set_time(SystemTime::UNIX_EPOCH, Duration::from_nanos(last - first));
    let (raw, summary) = consumer.profiler.finish();
    Ok((raw.resolve(&()), summary))
}

struct Consumer {
    profiler: SystemProfiler,
    /// In nanoseconds.
    period: i64,
    span: Option<(u64, u64)>,
    /// The images of the current timestamp. Each one's PDB is an event of that time too, before or after it.
    images: Vec<Image>,
    /// By pid and base address.
    pdbs: HashMap<(u32, u64), String>,
}

struct Image {
    time: u64,
    pid: u32,
    phase: String,
    mapping: Mapping,
}

impl Consumer {
    fn event(&mut self, event: &Fields) -> Result<()> {
        let time = event.time("t")?;
        self.span = Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        if self.images.last().is_some_and(|image| image.time != time) {
            self.send_images()?;
        }
        let (pid, tid) = (|| event.id("pid"), || event.id("tid"));
        let (pcs, values);
        let ours: Event<'_> = match (event.text("e")?, event.text("ph").unwrap_or_default()) {
            // Process/Start, End, DCStart and DCEnd. A defunct process ended before the trace began.
            ("process", "start") => Event::process_start(pid()?, event.text("name")?),
            ("process", "stop") => Event::process_end(pid()?),
            ("process", "dcstart" | "dcstop") => Event::process_name(pid()?, event.text("name")?),

            // Thread/Start, End, DCStart and DCEnd. The ids are the payload's: the header has those of the creator.
            ("thread", "start") => Event::thread_start(pid()?, tid()?),
            ("thread", "stop") => Event::thread_end(pid()?, tid()?),
            ("thread", "dcstart" | "dcstop") => Event::thread_rundown(pid()?, tid()?),

            // Image/Load, Unload, DCStart and DCEnd, and ImageID/DbgID_RSDS.
            ("image", phase) => {
                let base = event.hex("base")?;
                let mapping = Mapping::new(base..base.saturating_add(event.number("size")?), 0, event.text("path")?);
                self.images.push(Image { time, pid: pid()?, phase: phase.into(), mapping });
                return Ok(());
            }
            ("rsds", _) => {
                // As a symbol store spells it.
                let id = format!("{}{:X}", event.text("guid")?.replace('-', "").to_uppercase(), event.number("age")?);
                self.pdbs.insert((pid()?, event.hex("base")?), id);
                return Ok(());
            }

            // PerfInfo/CollectionStart and SetInterval. Source 0 is the timer.
            ("interval", _) if event.number("source")? == 0 => {
                self.period = event.time("new")?.try_into()?;
                self.profiler.set_period(("cpu", "nanoseconds"), self.period);
                return Ok(());
            }

            // PerfInfo/SampleProf. It has no pid.
            ("sample", _) => {
                let count = i64::from(event.id("count").unwrap_or(1));
                values = [count, count.saturating_mul(self.period)];
                let sample = ThreadSample::new(tid()?, event.hex("ip")?, &values).with_cpu(event.id("cpu")?);
                match ["isr", "dpc"].into_iter().find(|&kind| event.flag(kind)) {
                    Some(kind) => sample.with_interrupt(kind).into(),
                    None => sample.into(),
                }
            }

            // StackWalk/Stack, StackKeyKernel and StackKeyUser. `et` is the time of the event that they belong to.
            (kind @ ("stack" | "key_kernel" | "key_user"), _) => {
                let (pid, tid, sample_time) = (pid()?, tid()?, event.time("et")?);
                let part = match kind {
                    "key_kernel" => StackPart::kernel_key(pid, tid, sample_time, event.hex("key")?),
                    "key_user" => StackPart::user_key(pid, tid, sample_time, event.hex("key")?),
                    _ => {
                        pcs = event.pcs()?;
                        StackPart::new(pid, tid, sample_time, &pcs)
                    }
                };
                part.with_cpu(event.id("cpu")?).into()
            }

            // StackWalk/KeyDelete and KeyRundown.
            ("key_delete" | "key_rundown", _) => {
                pcs = event.pcs()?;
                Event::key_definition(event.hex("key")?, &pcs)
            }
            _ => return Ok(()),
        };
        Ok(self.profiler.add(time, ours)?)
    }

    fn send_images(&mut self) -> Result<()> {
        for Image { time, pid, phase, mapping } in self.images.drain(..) {
            let range = mapping.range();
            let mapping = mapping.with_build_id(self.pdbs.remove(&(pid, range.start)).unwrap_or_default());
            match phase.as_str() {
                "start" => self.profiler.add(time, Event::image_load(pid, mapping))?,
                // An unload may be the first that we hear of an image, so it is its rundown too.
                _ => self.profiler.add(time, Event::image_rundown(pid, mapping))?,
            }
            if phase == "stop" {
                self.profiler.add(time, Event::image_unload(pid, range))?;
            }
        }
        Ok(())
    }
}

/// The fields of one line.
struct Fields(Value);

impl Fields {
    fn get<'a, T>(&'a self, key: &str, what: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<T> {
        Ok(self.0.get(key).and_then(read).ok_or_else(|| format!("\"{key}\" is missing, or not {what}"))?)
    }

    fn text(&self, key: &str) -> Result<&str> {
        self.get(key, "text", Value::as_str)
    }

    fn number(&self, key: &str) -> Result<u64> {
        self.get(key, "a number", Value::as_u64)
    }

    /// Exporters write an unknown id as -1.
    fn id(&self, key: &str) -> Result<u32> {
        self.get(key, "a 32-bit number", |id| if id == -1 { Some(u32::MAX) } else { id.as_u64()?.try_into().ok() })
    }

    fn time(&self, key: &str) -> Result<u64> {
        self.get(key, "a time", |ticks| ticks.as_u64()?.checked_mul(TICK))
    }

    fn flag(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|flag| flag == 1 || flag == true)
    }

    fn hex(&self, key: &str) -> Result<u64> {
        self.get(key, "a hex number", hex)
    }

    fn pcs(&self) -> Result<Vec<u64>> {
        self.get("pcs", "a list of hex numbers", |pcs| pcs.as_array()?.iter().map(hex).collect())
    }
}

fn hex(value: &Value) -> Option<u64> {
    u64::from_str_radix(value.as_str()?.trim_start_matches("0x"), 16).ok()
}
