//! Classifies a reviewer's failure and preserves the client's error message.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use camino::Utf8Path;
use gate_core::usage::{FailureKind, ModelFailure};
use gate_os::process::CapturedOutput;

const MAX_LINE_COUNT: usize = 8;
const MAX_LINE_CHARS: usize = 400;

const RATE_LIMIT_PHRASES: [&str; 8] = [
    "too many requests",
    "rate limit",
    "usage limit",
    "hit your limit",
    "quota",
    "credit balance",
    "overloaded",
    "at capacity",
];
const LOGGED_OUT_PHRASES: [&str; 8] = [
    "401 unauthorized",
    "403 forbidden",
    "not logged in",
    "/login",
    "sign in again",
    "api key not valid",
    "invalid api key",
    "missing environment variable",
];

/// Builds a failure from the first and last lines of `message`, replacing control characters.
pub fn build_failure(kind: FailureKind, message: &str) -> ModelFailure {
    // Skip Node.js stack frames, which would displace the error message.
    let is_relevant = |line: &&str| !line.trim().is_empty() && !line.starts_with("    at ");
    let mut lines: Vec<_> = message.lines().filter(is_relevant).collect();
    if lines.len() > MAX_LINE_COUNT {
        lines.splice(2..lines.len() - (MAX_LINE_COUNT - 3), ["…"]);
    }
    let sanitize_line = |line: &&str| -> String {
        line.chars()
            .take(MAX_LINE_CHARS)
            .map(|character| if character.is_control() { ' ' } else { character })
            .collect()
    };
    ModelFailure { kind, message: lines.iter().map(sanitize_line).collect::<Vec<_>>().join("\n") }
}

/// Classifies a client's error by its HTTP `status` and `message`, if the client reported them.
pub fn classify_client_error(
    status: Option<u64>,
    message: Option<&str>,
    output: &CapturedOutput,
) -> ModelFailure {
    let Some(message) = message else {
        // The clients start with `env node`, which exits with code 127 if Node.js is missing.
        let is_missing = output.exit_reason.get_exit_code() == Some(127);
        return build_exit_failure(
            if is_missing { FailureKind::Missing } else { FailureKind::Crashed },
            output,
        );
    };
    let lowercase_message = message.to_lowercase();
    let contains_any_phrase =
        |phrases: &[&str]| phrases.iter().any(|phrase| lowercase_message.contains(phrase));
    let kind = match status {
        Some(401 | 403) => FailureKind::LoggedOut,
        Some(429 | 529) => FailureKind::RateLimited,
        _ if contains_any_phrase(&LOGGED_OUT_PHRASES) => FailureKind::LoggedOut,
        _ if contains_any_phrase(&RATE_LIMIT_PHRASES) => FailureKind::RateLimited,
        _ => FailureKind::Crashed,
    };
    build_failure(kind, message)
}

pub fn build_exit_failure(kind: FailureKind, output: &CapturedOutput) -> ModelFailure {
    build_failure(kind, &format!("{}\n{}", output.exit_reason, get_diagnostic_output(output)))
}

pub fn build_timeout_failure(timeout: Duration, output: &CapturedOutput) -> ModelFailure {
    build_failure(
        FailureKind::TimedOut,
        &format!("no answer within {timeout:.0?}\n{}", get_diagnostic_output(output)),
    )
}

/// Returns a function that prefixes the message of an I/O error with `path`.
pub fn add_path_context(path: &Utf8Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path}: {error}"))
}

/// Returns the stderr of `output`, or its stdout if stderr is blank.
fn get_diagnostic_output(output: &CapturedOutput) -> Cow<'_, str> {
    String::from_utf8_lossy(if output.stderr.trim_ascii().is_empty() {
        &output.stdout
    } else {
        &output.stderr
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_failure_truncates_and_sanitizes_message() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let fragments = ["\n", "\r\n", "\x1b[2J", "é", "\0", &"long ".repeat(200)];
            let random_text: String = (0..random.usize(..80)).map(|_| fragments[random.usize(..6)]).collect();
            let message = build_failure(FailureKind::Crashed, &format!("first\n{random_text}\nlast")).message;
            assert!(message.starts_with("first\n") && message.ends_with("\nlast"), "{message}");
            assert!(
                message.lines().count() <= MAX_LINE_COUNT
                    && message.chars().count() <= MAX_LINE_COUNT * (MAX_LINE_CHARS + 1)
            );
            assert!(!message.contains(|character: char| character.is_control() && character != '\n'));
        }
    }
}
