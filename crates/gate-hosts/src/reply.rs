//! The exit code and output by which a hook replies to its host.

/// The exit code and output streams of a hook process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HookOutput {
    pub exit_code: u8,
    pub stdout: String,
    pub stderr: String,
}

impl HookOutput {
    /// Appends a newline to `stdout` and `stderr` unless the stream is empty or already ends with one.
    pub(crate) fn new(exit_code: u8, stdout: &str, stderr: &str) -> Self {
        let terminate_line = |text: &str| {
            if text.is_empty() || text.ends_with('\n') { text.into() } else { format!("{text}\n") }
        };
        Self { exit_code, stdout: terminate_line(stdout), stderr: terminate_line(stderr) }
    }
}

/// Returns `text`, with a prefix if the host could otherwise parse it as JSON.
pub(crate) fn format_plain_context(text: &str) -> String {
    let prefix = if text.trim_start().starts_with(['{', '[']) { "gatehouse: " } else { "" };
    format!("{prefix}{text}")
}
