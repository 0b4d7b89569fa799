//! Reads the host's task list from its task files or from a transcript.

use std::io::BufRead;

use camino::Utf8PathBuf;
use gate_core::hook::HostTask;
use gate_text::strip_bom_bytes;

use crate::Host;
use crate::tools::parse_task;

/// Returns the directory that contains one `N.json` file for each task of `session_id`.
pub fn find_task_directory(
    session_id: &str,
    get_variable: impl Fn(&str) -> Option<String>,
) -> Option<Utf8PathBuf> {
    Host::AGENTS
        .into_iter()
        .find_map(|host| host.get_adapter().find_task_directory(session_id, &get_variable))
}

/// Parses the `bytes` of one task file.
pub fn parse_file(bytes: &[u8]) -> Result<HostTask, String> {
    parse_task(&serde_json::from_slice(strip_bom_bytes(bytes)).map_err(|error| error.to_string())?, "subject")
}

/// Returns the last task list in `transcript`, or `None` if it contains none. Reads one line at a time.
///
/// A malformed line that names the task list tool is an error, unless a valid list follows it.
pub fn parse_transcript(host: Host, mut transcript: impl BufRead) -> Result<Option<Vec<HostTask>>, String> {
    let (adapter, tool_name) = (host.get_adapter(), host.get_spec().task_list_tool);
    if tool_name.is_empty() {
        return Ok(None);
    }
    // `needle` cannot match inside a JSON string, where its closing quote would be escaped.
    let needle = format!("\"{tool_name}\"");
    let finder = memchr::memmem::Finder::new(tool_name);
    let (mut result, mut line_bytes) = (Ok(None), Vec::new());
    for line_number in 1u64.. {
        line_bytes.clear();
        if transcript.read_until(b'\n', &mut line_bytes).map_err(|error| error.to_string())? == 0 {
            break;
        }
        if finder.find(&line_bytes).is_none() {
            continue;
        }
        let line = String::from_utf8_lossy(strip_bom_bytes(&line_bytes));
        match serde_json::from_str(&line) {
            Ok(record) => {
                let calls = adapter.list_transcript_calls(&record).unwrap_or_default();
                let task_calls = calls.iter().filter(|call| call.has_string("name", tool_name));
                let last_list = task_calls.rev().find_map(|call| adapter.parse_task_list(call));
                let update = last_list.map(Ok).or_else(|| adapter.parse_task_script(&record));
                result = update.map_or(result, |tasks| tasks.map(Some));
            }
            Err(_) if !line.contains(&needle) => {}
            Err(error) => result = Err(format!("line {line_number} of the transcript is damaged: {error}")),
        }
    }
    result
}
