//! The value of `--time`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// `now`, Unix seconds, or RFC 3339.
pub fn parse(text: &str) -> Result<SystemTime, &'static str> {
    let time = match text.parse() {
        _ if text == "now" => Some(SystemTime::now()),
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok().and_then(|since| UNIX_EPOCH.checked_add(since)),
        Err(_) => rfc_3339(text),
    };
    let time = time.ok_or("write it as 2026-03-01T14:30:00Z, as Unix seconds, or as now")?;
    // pprof holds nanoseconds in 63 bits, and takes 0 for no time.
    let fits = time.duration_since(UNIX_EPOCH).is_ok_and(|since| (1..1 << 63).contains(&since.as_nanos()));
    fits.then_some(time).ok_or("it must be after the start of 1970 and before 2262")
}

/// humantime reads UTC only, so an offset such as `+02:00` is taken off first.
fn rfc_3339(text: &str) -> Option<SystemTime> {
    let (local, zone) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
    let Some((hours, minutes)) = zone.strip_prefix(['+', '-']).and_then(|offset| offset.split_once(':')) else {
        return humantime::parse_rfc3339_weak(text).ok();
    };
    let minutes = u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    let (local, offset) = (humantime::parse_rfc3339_weak(local).ok()?, Duration::from_secs(minutes * 60));
    if zone.starts_with('+') { local.checked_sub(offset) } else { local.checked_add(offset) }
}
