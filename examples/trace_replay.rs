//! Replays a text file of call events through the flight recorder, and writes the profile of what it keeps.
//!
//! ```text
//! trace_replay EVENTS.txt OUT.pb.gz [--buffer-bytes N] [--timeline OUT.json]
//! ```
//!
//! Each line is `NANOSECONDS THREAD enter|leave|tail|unwind NAME`, where the name is the rest of the line. Empty lines
//! and lines that start with `#` are skipped. The snapshot is taken at the latest time in the file.

use pprof_deck::trace::{Event, Recorder, RecorderOptions, Snapshot, ThreadRecorder};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const USAGE: &str = "usage: trace_replay EVENTS.txt OUT.pb.gz [--buffer-bytes N] [--timeline OUT.json]";
/// Threads at a time. Room that is not used costs no memory.
const MAX_THREADS: usize = 1 << 18;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    match run(std::env::args_os().skip(1)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trace_replay: {error}");
            ExitCode::FAILURE
        }
    }
}

pub(crate) fn run(mut args: impl Iterator<Item = OsString>) -> Result<()> {
    let (mut paths, mut options, mut timeline) = (Vec::new(), RecorderOptions::new(), None);
    while let Some(arg) = args.next() {
        match arg.to_str() {
            Some("--buffer-bytes") => {
                let value = args.next().ok_or(USAGE)?;
                let bytes = number(value.as_encoded_bytes()).ok_or(format!("{value:?} is not a number of bytes"))?;
                options = options.with_buffer_bytes(bytes);
            }
            Some("--timeline") => timeline = Some(PathBuf::from(args.next().ok_or(USAGE)?)),
            Some("--help" | "-h") => {
                println!("{USAGE}");
                return Ok(());
            }
            Some(flag) if flag.starts_with("--") => return Err(format!("there is no option {flag}; {USAGE}").into()),
            _ => paths.push(PathBuf::from(arg)),
        }
    }
    let [events, out] = &paths[..] else { return Err(USAGE.into()) };

    let mut input = open(events).map_err(|error| format!("{}: {error}", events.display()))?;
    let snapshot = replay(&mut *input, events, options)?;
    let profile = snapshot.profile().resolve(&());
    if let Some(path) = timeline {
        write(&path, |file| snapshot.write_timeline(file, &()))?;
    }
    write(out, |file| profile.write_gzip(file))?;
    profile.comments().for_each(|comment| eprintln!("{comment}"));
    Ok(())
}

trait Input: BufRead + Seek {}
impl<T: BufRead + Seek> Input for T {}

/// The events are read twice, so those from a pipe are held in memory.
fn open(path: &Path) -> std::io::Result<Box<dyn Input>> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        return Ok(Box::new(BufReader::new(file)));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Box::new(Cursor::new(bytes)))
}

fn replay(input: &mut dyn Input, path: &Path, options: RecorderOptions) -> Result<Snapshot> {
    // No event says that a thread has ended, so a first pass finds the last line of each.
    let (mut last_lines, mut now) = (HashMap::<Box<[u8]>, usize>::new(), 0);
    for_each_line(input, path, |line| {
        now = line.time.max(now);
        match last_lines.get_mut(line.thread) {
            Some(last) => *last = line.number,
            None => _ = last_lines.insert(line.thread.into(), line.number),
        }
    })?;
    input.rewind()?;

    let recorder = Recorder::new(&options.with_max_threads(last_lines.len().clamp(1, MAX_THREADS)))?;
    let mut functions = HashMap::<Box<[u8]>, u64>::new();
    // By their last lines, which tell them apart as well as their names do.
    let mut threads = HashMap::<usize, ThreadRecorder>::new();
    // For the threads that go by a name: ids that no other has.
    let numbered: HashSet<u64> = last_lines.keys().filter_map(|thread| number(thread)).collect();
    let mut spare_ids = (1..).filter(|id| !numbered.contains(id));
    for_each_line(input, path, |line| {
        let function = functions.get(line.name).copied().unwrap_or_else(|| {
            let id = functions.len() as u64;
            recorder.name_function(id, line.name);
            functions.insert(line.name.into(), id);
            id
        });
        let last_line = last_lines.get(line.thread).copied().unwrap_or(line.number);
        let thread = threads.entry(last_line).or_insert_with(|| {
            recorder.thread(number(line.thread).or_else(|| spare_ids.next()).unwrap_or(0), line.thread)
        });
        thread.record((line.event)(function).with_time(line.time));
        // A thread with open calls lives on, so that they count up to the snapshot.
        if line.number == last_line && thread.depth() == 0 {
            threads.remove(&last_line);
        }
    })?;
    Ok(recorder.snapshot_at(now))
}

struct Line<'a> {
    number: usize,
    time: u64,
    thread: &'a [u8],
    event: fn(u64) -> Event,
    name: &'a [u8],
}

fn for_each_line(input: &mut dyn Input, path: &Path, mut each: impl FnMut(Line<'_>)) -> Result<()> {
    let (mut bytes, mut number) = (Vec::new(), 0);
    while input.read_until(b'\n', &mut bytes).map_err(|error| format!("{}: {error}", path.display()))? > 0 {
        if number == 0 && matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(format!("{}: it is UTF-16; save it as UTF-8", path.display()).into());
        }
        // Joined files have a byte-order mark on later lines too.
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        // A lone CR ends a line as well, or the rest of the file would become one name.
        for text in text.trim_ascii_end().split(|&byte| byte == b'\r').map(<[u8]>::trim_ascii) {
            number += 1;
            if !text.is_empty() && !text.starts_with(b"#") {
                each(parse(text, number).map_err(|error| format!("{}:{number}: {error}", path.display()))?);
            }
        }
        bytes.clear();
    }
    Ok(())
}

fn parse(mut rest: &[u8], line: usize) -> Result<Line<'_>> {
    let mut field = || {
        let field;
        (field, rest) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = rest.trim_ascii_start();
        Some(field)
    };
    let (Some(time), Some(thread), Some(kind)) = (field(), field(), field()) else {
        return Err("expected NANOSECONDS THREAD enter|leave|tail|unwind NAME".into());
    };
    let quoted = |field: &[u8]| format!("\"{}\"", field[..field.len().min(40)].escape_ascii());
    let time = number(time)
        .ok_or_else(|| format!("{} is not a whole number of nanoseconds from 0 to 2^64 - 1", quoted(time)))?;
    let event = match kind {
        b"enter" => Event::enter,
        b"leave" => Event::leave,
        b"tail" => Event::tail_call,
        b"unwind" => Event::unwind,
        _ => return Err(format!("{} is none of enter, leave, tail and unwind", quoted(kind)).into()),
    };
    Ok(Line { number: line, time, thread, event, name: rest })
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    std::str::from_utf8(digits).ok()?.parse().ok()
}

/// Writes beside `path` and renames, so that a failure leaves no half of a file.
fn write(path: &Path, content: impl FnOnce(&File) -> pprof_deck::Result<()>) -> Result<()> {
    let written = || -> Result<()> {
        if path.symlink_metadata().is_ok_and(|old| !old.is_file()) {
            return Ok(content(&File::create(path)?)?);
        }
        let mut partial = path.as_os_str().to_owned();
        partial.push(format!(".{}.partial", std::process::id()));
        let file = File::create_new(&partial)?;
        let result = content(&file).and_then(|()| Ok(std::fs::rename(&partial, path)?));
        Ok(result.inspect_err(|_| _ = std::fs::remove_file(&partial))?)
    };
    written().map_err(|error| format!("{}: {error}", path.display()).into())
}
