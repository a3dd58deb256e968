//! The contention format: a header, `key = value` lines, then `CYCLES COUNT @ 0x…`.

use super::addresses::StackParser;
use super::format::TextFormat;
use super::go;
use super::records::{self, Records};
use super::scanner::{Scanner, quoted};
use crate::profile::Header;
use crate::{Error, ErrorKind, Result, escape_bytes};

const MAX_COMMENTS: usize = 64;
/// A `contentionz` stack is taken when the lock is released, inside these. pprof drops them too.
const UNLOCKING: &str = "(base::)?(RecordLockProfileData|Submit(Mutex|SpinLock)ProfileData).*|\
    (Mutex::)?(AwaitCommon|Unlock|ReaderUnlock).*|(SpinLock::)?(Slow)?Unlock.*|\
    (MutexLock::)?~MutexLock.*|(SpinLockHolder::)?~SpinLockHolder.*";

#[derive(Default)]
struct Contention {
    /// Whether the records are multiplied by the sampling period already, as Go's are.
    scaled: bool,
    cycles_per_second: i64,
    has_attributes: bool,
    has_records: bool,
    stack: StackParser,
    /// The last record's values. It waits for the comments that Go prints under it.
    waiting: Option<[i64; 2]>,
    shown: go::ShownFrames,
}

pub(super) fn start(mut line: Scanner<'_>) -> Result<Option<Box<dyn TextFormat>>> {
    let scaled = line.eat("--- mutex :") || line.eat("--- contention :");
    Ok((scaled || line.eat("--- contentionz")).then(|| Box::new(Contention { scaled, ..Contention::default() }) as _))
}

impl Contention {
    fn flush(&mut self, samples: &mut Records<'_>) -> Result<()> {
        let shown = std::mem::take(&mut self.shown);
        self.waiting.take().map_or(Ok(()), |values| samples.add(shown.without_goexit(&self.stack.pcs), &values, None))
    }

    fn attribute(&mut self, line: &[u8], samples: &mut Records<'_>) -> Result<()> {
        self.has_attributes = true;
        let mut rest = Scanner::new(line);
        if rest.eat("cycles/second =") {
            self.cycles_per_second = rest.number("a number of cycles")?;
        } else if rest.eat("sampling period =") {
            samples.header.period = rest.signed_number("a period")?.max(1);
        } else if rest.eat("ms since reset =") {
            samples.header.duration_nanos = rest.number("a time")?.saturating_mul(1_000_000);
        } else if rest.eat("discarded samples =") {
            let count = rest.number("a count")?;
            samples.notes.extend((count > 0).then(|| format!("the profiler discarded {count} samples")));
        } else if rest.eat("format =") || rest.eat("resolution =") {
            let message = format!("{} is of Java's contention format, which has no addresses", quoted(line));
            return Err(Error::new(ErrorKind::Unsupported, message));
        } else if !line.iter().take_while(|&&byte| byte != b'=').all(|byte| matches!(byte, b'\t' | b' '..=b'~')) {
            // It may be one of the keys above with an invisible character in it.
            return Err(Error::malformed(format!("the key in {} is not plain text", quoted(line))));
        } else {
            if samples.header.comments.len() < MAX_COMMENTS {
                samples.header.comments.push(escape_bytes(line).into());
            }
            return Ok(());
        }
        rest.expect_end()
    }
}

impl TextFormat for Contention {
    fn header(&self) -> Header {
        let header = records::header(&[("contentions", "count"), ("delay", "nanoseconds")]);
        let drop_frames = if self.scaled { "" } else { UNLOCKING }.into();
        Header { period_type: Some(("contentions", "count").into()), drop_frames, ..header }
    }

    fn line(&mut self, line: &[u8], samples: &mut Records<'_>) -> Result<()> {
        if !self.has_records && line.contains(&b'=') && !line.contains(&b'@') {
            return self.attribute(line, samples);
        }
        self.has_records = true;
        self.flush(samples)?;
        let mut rest = Scanner::new(line);
        let (cycles, count) = (rest.number("a number of cycles")?, rest.number("a count")?);
        rest.expect("@")?;
        self.stack.parse(line, rest)?;
        let period = if self.scaled { 1 } else { samples.header.period };
        let delay = match self.cycles_per_second {
            0 => cycles.saturating_mul(period),
            // In the order that pprof and Go compute it, so that the last digit is theirs.
            rate => (cycles as f64 * period as f64 / (rate as f64 / 1e9)) as i64,
        };
        self.waiting = Some([count.saturating_mul(period), delay]);
        Ok(())
    }

    fn comment(&mut self, text: &[u8]) {
        self.shown.read(text);
    }

    fn finish(&mut self, at_end: bool, samples: &mut Records<'_>) -> Result<()> {
        self.flush(samples)?;
        if at_end && !self.has_attributes && !self.has_records {
            return Err(Error::malformed("nothing follows the header"));
        }
        if self.cycles_per_second == 0 && self.has_records {
            samples.header.sample_types[1].unit = "cycles".into();
            samples.notes.push("the input has no \"cycles/second\", so its delays stay in cycles".into());
        }
        Ok(())
    }
}
