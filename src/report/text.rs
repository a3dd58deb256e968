//! A whole profile as plain text.

use super::code::address_name;
use super::stacks::check_size;
use crate::profile::{LocationView, SampleView};
use crate::util::text::Printable;
use crate::{LabelValue, Profile, Result};
use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};
use std::time::SystemTime;

/// Writes all that a profile holds, for people to read and search: its header, its mappings, then each sample with
/// its labels and its frames from the leaf. The largest sample of the default type is first. `out` needs no buffer.
///
/// The layout is no format to parse, and may change.
///
/// # Errors
///
/// If `out` fails, or the profile has more than 2²⁸ frames in all its samples together.
pub fn write_text(profile: &Profile, out: impl Write) -> Result<()> {
    check_size(profile)?;
    let mut out = BufWriter::with_capacity(64 << 10, out);
    header(profile, &mut out)?;
    let (mut samples, column) = (profile.samples().collect::<Vec<_>>(), profile.default_sample_index());
    samples.sort_by_key(|sample| Reverse(sample.values().get(column).map(|value| value.unsigned_abs())));
    samples.iter().try_for_each(|one| sample(profile, one, &mut out))?;
    Ok(out.flush()?)
}

fn header(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    for ((name, unit), total) in profile.sample_types().zip(profile.totals()) {
        writeln!(out, "total: {total} {}/{}", Printable(name), Printable(unit))?;
    }
    if let Some(((name, unit), period)) = profile.period() {
        writeln!(out, "period: {period} {}/{}", Printable(name), Printable(unit))?;
    }
    if let Some(since) = profile.start_time().and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok()) {
        writeln!(out, "start: {}.{:09} (Unix time)", since.as_secs(), since.subsec_nanos())?;
    }
    if !profile.duration().is_zero() {
        writeln!(out, "duration: {:?}", profile.duration())?;
    }
    profile.comments().try_for_each(|comment| writeln!(out, "comment: {}", Printable(comment)))?;
    for mapping in profile.mappings() {
        let (range, offset) = (mapping.range(), mapping.file_offset());
        write!(out, "mapping: {:x}-{:x}: {} (@{offset:x})", range.start, range.end, Printable(mapping.path()))?;
        mapping.build_id().iter().try_for_each(|id| write!(out, " {}", Printable(id)))?;
        writeln!(out)?;
    }
    Ok(())
}

fn sample(profile: &Profile, sample: &SampleView<'_>, out: &mut dyn Write) -> io::Result<()> {
    for (column, (value, (name, _))) in sample.values().iter().zip(profile.sample_types()).enumerate() {
        write!(out, "{}{value} {}", if column == 0 { "\n" } else { ", " }, Printable(name))?;
    }
    writeln!(out)?;
    for (key, value) in sample.labels() {
        match value {
            // It is no label of the user's, and says that some inlined calls are still missing.
            _ if key == "pprof_deck::logical" => writeln!(out, "  (logical stack, not yet symbolized)")?,
            LabelValue::Text(text) => writeln!(out, "  {} = {text:?}", Printable(key))?,
            LabelValue::Number(number, "") => writeln!(out, "  {} = {number}", Printable(key))?,
            LabelValue::Number(number, unit) => writeln!(out, "  {} = {number} {}", Printable(key), Printable(unit))?,
        }
    }
    sample.locations().try_for_each(|one| location(&one, out))
}

fn location(location: &LocationView<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut address = if location.address() == 0 { String::new() } else { format!("{:#x}", location.address()) };
    if location.frames().len() == 0 {
        let name = Printable(&address_name(location.address(), location.mapping())).to_string();
        let name = Some(name).filter(|name| *name != address);
        return writeln!(out, "  {address:>18}  {}", name.as_deref().unwrap_or("[no mapping]"));
    }
    for frame in location.frames() {
        let name = if frame.name().is_empty() { frame.system_name() } else { frame.name() };
        let mark = if frame.is_inlined() { " (inlined)" } else { "" };
        write!(out, "  {:>18}  {}{mark}", std::mem::take(&mut address), Printable(name))?;
        match (frame.file(), frame.line()) {
            ("", 0) => writeln!(out)?,
            (file, 0) => writeln!(out, "  {}", Printable(file))?,
            (file, line) => writeln!(out, "  {}:{line}", Printable(file))?,
        }
    }
    Ok(())
}
