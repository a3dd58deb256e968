//! Values in the unit that suits their size.

use crate::profile::sample_type::MILLIONTHS;

/// Units from the smallest up, each with its size in the first.
type UnitScale = &'static [(f64, &'static str)];

const TIME: UnitScale = &[(1.0, "ns"), (1e3, "us"), (1e6, "ms"), (1e9, "s")];
const SIZE: UnitScale =
    &[(1.0, "B"), (1024.0, "KiB"), (1_048_576.0, "MiB"), (1_073_741_824.0, "GiB"), (1_099_511_627_776.0, "TiB")];

/// A value as people read it: `1.50s` for nanoseconds, `12.00MiB` for bytes, `0.25` for millionths, and the number
/// itself for any other unit.
pub fn format_amount(value: i128, unit: &str) -> String {
    let Some(scale) = scale_from(unit) else { return plain_number(value, unit) };
    let base = value as f64 * scale[0].0;
    match scale[1..].iter().rfind(|(size, _)| base.abs() >= *size) {
        Some((size, symbol)) => format!("{:.2}{symbol}", base / size),
        None if value == 0 => "0".into(),
        None => format!("{value}{}", scale[0].1),
    }
}

/// A value as a number without a unit, in which millionths are a decimal fraction.
pub(super) fn plain_number(value: i128, unit: &str) -> String {
    if unit != MILLIONTHS {
        return value.to_string();
    }
    let (sign, size) = (if value < 0 { "-" } else { "" }, value.unsigned_abs());
    let number = format!("{sign}{}.{:06}", size / 1_000_000, size % 1_000_000);
    number.trim_end_matches('0').trim_end_matches('.').into()
}

/// `unit` and the larger ones.
pub(super) fn scale_from(unit: &str) -> Option<UnitScale> {
    match unit {
        "nanoseconds" => Some(TIME),
        "microseconds" => Some(&TIME[1..]),
        "milliseconds" => Some(&TIME[2..]),
        "seconds" => Some(&TIME[3..]),
        "bytes" => Some(SIZE),
        _ => None,
    }
}
