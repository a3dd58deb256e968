//! Values in the unit that suits their size.

/// Units from the smallest up, each with its size in the first.
type UnitScale = &'static [(f64, &'static str)];

const TIME: UnitScale = &[(1.0, "ns"), (1e3, "us"), (1e6, "ms"), (1e9, "s")];
const SIZE: UnitScale =
    &[(1.0, "B"), (1024.0, "KiB"), (1_048_576.0, "MiB"), (1_073_741_824.0, "GiB"), (1_099_511_627_776.0, "TiB")];

/// A value as people read it: `1.50s` for nanoseconds, `12.00MiB` for bytes, or the number itself if `unit` is not
/// one of time or size.
pub fn format_amount(value: i128, unit: &str) -> String {
    let Some(scale) = scale_from(unit) else { return value.to_string() };
    let base = value as f64 * scale[0].0;
    match scale[1..].iter().rfind(|(size, _)| base.abs() >= *size) {
        Some((size, symbol)) => format!("{:.2}{symbol}", base / size),
        None if value == 0 => "0".into(),
        None => format!("{value}{}", scale[0].1),
    }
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
