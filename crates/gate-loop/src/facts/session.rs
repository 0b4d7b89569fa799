//! Reads the task list of the host session that sent the hook event.

use std::io::BufReader;

use anyhow::{Context, Result, anyhow};
use camino::Utf8Path;
use gate_core::hook::HostTask;
use gate_core::text::MAX_DOCUMENT_BYTES;
use gate_hosts::{Host, tasks};
use gate_os::{disk, environment};

/// Not a multiple of the page size, so that the buffer's alignment to the file differs in each read. At
/// one alignment, AMD processors copy four times more slowly.
const TRANSCRIPT_BUFFER_BYTES: usize = (64 << 10) - 64;

#[derive(Clone, Copy)]
pub struct HostSession<'a> {
    pub host: Host,
    pub id: &'a str,
    pub transcript: Option<&'a Utf8Path>,
    pub payload: &'a [u8],
}

impl HostSession<'_> {
    pub(super) fn read_tasks(self) -> Result<Vec<HostTask>> {
        let directory = tasks::find_task_directory(self.id, environment::read_variable)
            .filter(|directory| directory.is_dir());
        let mut host_tasks = Vec::new();
        for path in directory.map_or(Ok(Vec::new()), |directory| disk::list_files(&directory))? {
            if path.extension() == Some("json") && !path.file_name().is_some_and(|name| name.starts_with('.'))
            {
                let bytes = disk::read_file(&path, MAX_DOCUMENT_BYTES)?.unwrap_or_default();
                host_tasks.push(tasks::parse_file(&bytes).map_err(|reason| anyhow!(reason)).context(path)?);
            }
        }
        // A host without a transcript may report `/dev/null` as its path.
        let transcript = self.transcript.filter(|path| path.is_file());
        if let Some((transcript, _)) = transcript.map(disk::open_regular_file).transpose()?.flatten() {
            let transcript_tasks = tasks::parse_transcript(
                self.host,
                BufReader::with_capacity(TRANSCRIPT_BUFFER_BYTES, transcript),
            );
            host_tasks.extend(transcript_tasks.map_err(|reason| anyhow!(reason))?.unwrap_or_default());
        }
        Ok(host_tasks)
    }
}
