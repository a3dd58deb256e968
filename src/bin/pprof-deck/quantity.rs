//! Values in the unit that suits their size.

const TIME: &[(f64, &str)] = &[(1.0, "ns"), (1e3, "us"), (1e6, "ms"), (1e9, "s")];
const SIZE: &[(f64, &str)] =
    &[(1.0, "B"), (1024.0, "KiB"), (1_048_576.0, "MiB"), (1_073_741_824.0, "GiB"), (1_099_511_627_776.0, "TiB")];

/// `1.50s`, `12.00MiB`, or the number itself if its unit is not one of time or size.
pub fn quantity(value: i128, unit: &str) -> String {
    let steps = match unit {
        "nanoseconds" => TIME,
        "microseconds" => &TIME[1..],
        "milliseconds" => &TIME[2..],
        "seconds" => &TIME[3..],
        "bytes" => SIZE,
        _ => return value.to_string(),
    };
    let base = value as f64 * steps[0].0;
    match steps[1..].iter().rfind(|(step, _)| base.abs() >= *step) {
        Some((step, symbol)) => format!("{:.2}{symbol}", base / step),
        None if value == 0 => "0".into(),
        None => format!("{value}{}", steps[0].1),
    }
}
