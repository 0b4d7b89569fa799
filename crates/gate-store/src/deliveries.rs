//! Lets one of several hook processes answer an event for which the host starts them all.
//!
//! A hook can be registered by `install` for two hosts and by a plugin, and settings files do not show
//! which registrations a session has loaded. So a process defers only to one that has received the event.

use std::fs;
use std::io::{Read, Seek, Write};
use std::time::Duration;

use anyhow::Result;

use crate::LoopStore;

/// Has one line for each recent event: its id, then the registrations that have received it.
const EVENTS_FILE_NAME: &str = "received-events";
const MAX_EVENT_COUNT: usize = 64;
const MAX_FILE_BYTES: u64 = 16 << 10;
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

impl LoopStore {
    /// Records that `registration` received the event `event_id`, and returns whether another registration
    /// did so first. Neither argument may contain whitespace.
    pub fn record_event_delivery(&self, event_id: &str, registration: &str) -> Result<bool> {
        fs::create_dir_all(&self.layout.store_directory)?;
        let mut file = self.open_writable_file(EVENTS_FILE_NAME)?;
        anyhow::ensure!(crate::lock::acquire_file_lock(&file, LOCK_TIMEOUT)?, "{EVENTS_FILE_NAME} is locked");
        let mut bytes = Vec::new();
        (&file).take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let (matching_lines, other_lines): (Vec<_>, Vec<_>) =
            text.lines().partition(|line| line.split(' ').next() == Some(event_id));
        // A registration that receives an id again has received a new event with an identical payload.
        let earlier_line =
            matching_lines.first().filter(|line| line.split(' ').all(|name| name != registration));
        let new_line = format!("{} {registration}", earlier_line.unwrap_or(&event_id));
        let lines: Vec<_> =
            [new_line.as_str()].into_iter().chain(other_lines).take(MAX_EVENT_COUNT).collect();
        let content = lines.join("\n");
        file.rewind()?;
        file.write_all(content.as_bytes())?;
        file.set_len(content.len() as u64)?;
        Ok(earlier_line.is_some())
    }
}
