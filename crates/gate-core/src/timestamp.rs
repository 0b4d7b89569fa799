//! Formats ledger timestamps.

use std::time::{Duration, UNIX_EPOCH};

/// The last millisecond of the year 9999. RFC 3339 cannot represent a later time.
const MAX_UNIX_MILLIS: u64 = 253_402_300_799_999;

/// Formats `unix_millis` as RFC 3339 in UTC, such as `2027-01-31T09:00:00Z`.
pub fn format_timestamp(unix_millis: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_millis(unix_millis.min(MAX_UNIX_MILLIS));
    humantime::format_rfc3339_seconds(time).to_string()
}
