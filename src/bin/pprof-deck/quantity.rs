//! Values in the unit that suits their size.

const TIME: &[(f64, &str)] = &[(1.0, "ns"), (1e3, "us"), (1e6, "ms"), (1e9, "s")];
const SIZE: &[(f64, &str)] =
    &[(1.0, "B"), (1024.0, "KiB"), (1_048_576.0, "MiB"), (1_073_741_824.0, "GiB"), (1_099_511_627_776.0, "TiB")];

/// `1.50s`, `12.00MiB`, or the number itself if its unit is not one of time or size.
pub fn quantity(value: i128, unit: &str) -> String {
    let Some(steps) = steps(unit) else { return value.to_string() };
    let base = value as f64 * steps[0].0;
    match steps[1..].iter().rfind(|(step, _)| base.abs() >= *step) {
        Some((step, symbol)) => format!("{:.2}{symbol}", base / step),
        None if value == 0 => "0".into(),
        None => format!("{value}{}", steps[0].1),
    }
}

/// Like [`quantity`], but a plain number says what it counts: `12,500 samples`.
pub fn amount_with_name(value: i128, (name, unit): (&str, &str)) -> String {
    const MAX_NAME_CHARS: usize = 100;
    if steps(unit).is_some() {
        return quantity(value, unit);
    }
    let digits = value.unsigned_abs().to_string();
    let mut text = String::from(if value < 0 { "-" } else { "" });
    for (at, digit) in digits.char_indices() {
        text.extend((at > 0 && (digits.len() - at).is_multiple_of(3)).then_some(','));
        text.push(digit);
    }
    text.push(' ');
    text.extend(if matches!(unit, "count" | "") { name } else { unit }.chars().take(MAX_NAME_CHARS));
    text
}

fn steps(unit: &str) -> Option<&'static [(f64, &'static str)]> {
    match unit {
        "nanoseconds" => Some(TIME),
        "microseconds" => Some(&TIME[1..]),
        "milliseconds" => Some(&TIME[2..]),
        "seconds" => Some(&TIME[3..]),
        "bytes" => Some(SIZE),
        _ => None,
    }
}
