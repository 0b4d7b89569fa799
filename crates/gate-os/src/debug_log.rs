//! The trace that `GATEHOUSE_LOG=debug` enables. It goes only to a file, because hosts parse a hook's streams.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Mutex;

use camino::Utf8PathBuf;
use gate_core::sanitize::sanitize_document;
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::environment::{get_state_directory, read_variable};

/// Masks the secrets in each event. The subscriber writes one whole event per call.
struct MaskingWriter(File);

impl Write for MaskingWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("[{}] {}", std::process::id(), sanitize_document(&String::from_utf8_lossy(event)));
        self.0.write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Starts the trace if it is enabled. A log file that cannot be opened or written is ignored, so
/// that logging never changes a hook's reply.
pub fn start_debug_log() {
    let level = read_variable("GATEHOUSE_LOG").and_then(|level| level.parse::<Level>().ok());
    let Some((level, file)) = level.and_then(|level| Some((level, open_log_file()?))) else { return };
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_span_events(FmtSpan::CLOSE)
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(Mutex::new(MaskingWriter(file)));
    if subscriber.try_init().is_ok() {
        tracing::debug!(arguments = ?std::env::args_os().collect::<Vec<_>>(), "started");
    }
}

fn open_log_file() -> Option<File> {
    let get_default_path = || Some(get_state_directory()?.join("debug.log"));
    let path = read_variable("GATEHOUSE_LOG_FILE").map(Utf8PathBuf::from).or_else(get_default_path)?;
    std::fs::create_dir_all(path.parent()?).ok()?;
    OpenOptions::new().append(true).create(true).mode(0o600).open(path).ok()
}
