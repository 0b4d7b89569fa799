//! Reads and parses a hook's command-line arguments and its payload on stdin.

use camino::Utf8Path;
use gate_core::hook::HookInput;
use gate_hosts::{Hook, Host, INPUT_LIMIT, PayloadError};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;

use super::alarm;
use super::failure::catch_panic;
use super::output::JSON_FLAG;

const INITIAL_CAPACITY: usize = 64 << 10;
/// The payload size from which huge pages are faster.
const LARGE_PAYLOAD_BYTES: usize = 1 << 20;

/// Reads stdin until EOF or until the size exceeds [`INPUT_LIMIT`]. Fails once the alarm has expired,
/// whereas `read_to_end` would retry the interrupted read.
pub fn read_stdin() -> Result<Vec<u8>, String> {
    let mut bytes = Vec::with_capacity(INITIAL_CAPACITY);
    while bytes.len() <= INPUT_LIMIT {
        if bytes.len() == bytes.capacity() {
            grow_buffer(&mut bytes);
        }
        match rustix::io::read(std::io::stdin(), spare_capacity(&mut bytes)) {
            Ok(0) => break,
            _ if alarm::has_expired() => return Err("timed out reading hook input from stdin".into()),
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.to_string()),
        }
    }
    Ok(bytes)
}

/// Grows `bytes` to [`LARGE_PAYLOAD_BYTES`], and then past [`INPUT_LIMIT`]. Unused capacity takes no memory.
#[allow(unsafe_code)]
fn grow_buffer(bytes: &mut Vec<u8>) {
    if bytes.len() < LARGE_PAYLOAD_BYTES {
        return bytes.reserve_exact(LARGE_PAYLOAD_BYTES - bytes.len());
    }
    bytes.reserve_exact(INPUT_LIMIT + 1 - bytes.len());
    // Faulting in small pages takes longer than copying the payload into them.
    #[cfg(target_os = "linux")]
    {
        let spare = bytes.spare_capacity_mut();
        let page_offset = spare.as_ptr().align_offset(INITIAL_CAPACITY);
        let pages = &mut spare[page_offset..];
        // SAFETY: `bytes` owns the range, and `MADV_HUGEPAGE` does not change its content.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_HUGEPAGE) };
    }
}

/// Returns the host that `--host` selects, and whether the host's plugin started this process.
pub fn parse_arguments() -> (Result<Host, String>, bool) {
    let mut arguments: Vec<_> =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect();
    let is_plugin = arguments.pop_if(|argument| argument == gate_wiring::plugin::FLAG).is_some();
    let is_json = arguments.extract_if(.., |argument| argument == JSON_FLAG).count() > 0;
    let host_name = match &arguments[..] {
        [] => Some("claude"),
        [flag, name] if flag == "--host" => Some(name.as_str()),
        [argument] => argument.strip_prefix("--host="),
        _ => None,
    };
    let host = host_name.and_then(|name| name.parse().ok()).filter(|host| !is_json || *host == Host::Generic);
    let format_usage = || {
        format!(
            "the hook takes only --host {}|generic, or --host generic {JSON_FLAG}",
            Host::join_agent_names("|")
        )
    };
    (host.ok_or_else(format_usage), is_plugin)
}

/// Parses `payload` in the format of `host`. An error in either, or a panic, becomes a [`PayloadError`].
pub fn parse_input(
    host: Result<Host, String>,
    hook: Hook,
    payload: Result<&[u8], String>,
    current_directory: &Utf8Path,
) -> Result<HookInput, PayloadError> {
    let to_error = |reason| PayloadError { reason, cwd: None };
    let host = host.map_err(to_error)?;
    let payload = payload.map_err(to_error)?;
    catch_panic(|| Ok(gate_hosts::parse_payload(host, hook, payload, current_directory)))
        .unwrap_or_else(|error| Err(to_error(error.to_string())))
}
