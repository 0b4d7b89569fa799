//! Formats numbers, times and statuses for display.

use std::time::Duration;

use gate_core::timestamp::format_timestamp;

/// Returns the symbol for a criterion's `status`, so that views do not depend on colour alone.
pub fn get_status_symbol(status: &str) -> &'static str {
    match status {
        "met" => "✓",
        "partial" => "◐",
        "unmet" => "✗",
        "deferred" | "waived" => "–",
        _ => "·",
    }
}

/// Rounds `value` to nine significant digits, which hides floating-point error.
pub fn format_number(value: f64) -> String {
    // Adding 0.0 converts -0.0 to 0.0.
    let rounded = format!("{value:.8e}").parse().unwrap_or(value) + 0.0;
    let use_decimal_notation = rounded == 0.0 || (1e-4..1e9).contains(&f64::abs(rounded));
    if use_decimal_notation { rounded.to_string() } else { format!("{rounded:e}") }
}

/// Formats `count` with commas as thousands separators.
pub fn format_count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", format_count(count / 1000), count % 1000),
    }
}

/// Formats `millis` in its two largest units, such as `2h 5m`.
pub fn format_duration(millis: u64) -> String {
    let all_units = humantime::format_duration(Duration::from_secs(millis / 1000)).to_string();
    all_units.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// Formats `unix_millis` as `2027-01-31 09:00 UTC`.
pub fn format_date(unix_millis: u64) -> String {
    format!("{} UTC", &format_timestamp(unix_millis).replace('T', " ")[..16])
}
