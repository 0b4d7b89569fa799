//! Runs an agent client as a reviewer or a builder.
//!
//! A reviewing client starts in a private directory, never in the repository. Clients load instructions,
//! skills, hooks and settings from their working directory, and the builder can write to the repository.

mod builder;
mod programs;

use std::io;
use std::time::Instant;

pub use builder::create_builder_command;
use gate_core::usage::{FailureKind, ModelFailure, ModelUsage};
use gate_os::process::{ExitReason, ProcessLimits};
pub use programs::{find_reviewer_program, is_logged_in, select_reviewer};

use crate::Host;
pub use crate::hosts::commands::{create_isolated_command, find_client_program};
use crate::review::failure::{build_failure, build_timeout_failure};
pub use crate::review::{ModelRequest, RepositorySource, ReviewDirectory};

const MAX_RESPONSE_BYTES: usize = 16 << 20;
/// Larger than [`MAX_RESPONSE_BYTES`], because the output streams also contain logs and tool results.
const MAX_STREAM_BYTES: u64 = 128 << 20;

/// The result of one reviewer process.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelResponse {
    /// An `Ok` value is never blank.
    pub text: Result<String, ModelFailure>,
    /// The tokens, cost and duration, which are also recorded for a failure.
    pub usage: ModelUsage,
}

/// Runs a new reviewer process for `request`.
pub fn query_model(request: &ModelRequest) -> ModelResponse {
    let (start_time, mut usage) = (Instant::now(), ModelUsage::default());
    let text = run_reviewer_process(request, start_time, &mut usage);
    usage.millis = start_time.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
    ModelResponse { text, usage }
}

fn run_reviewer_process(
    request: &ModelRequest,
    start_time: Instant,
    usage: &mut ModelUsage,
) -> Result<String, ModelFailure> {
    let program = find_reviewer_program(request.reviewer, request.root)
        .map_err(|reason| build_failure(FailureKind::Missing, &reason))?;
    let autoloaded_names =
        Host::AGENTS.iter().filter_map(|host| host.get_spec().autoloaded_file_name).collect();
    let (adapter, directory) = match request.reviewer.kind.and_then(Host::from_reviewer_kind) {
        Some(host) => (host.get_adapter(), ReviewDirectory::create_in_state_directory(autoloaded_names)),
        None => (Host::Generic.get_adapter(), ReviewDirectory::create_in_temp_directory(autoloaded_names)),
    };
    let to_setup_failure =
        |error| build_failure(FailureKind::Crashed, &format!("cannot prepare the review: {error}"));
    let directory = directory.map_err(to_setup_failure)?;
    let mut command = create_isolated_command(&program);
    command
        .current_dir(directory.as_path())
        .envs(request.variables.iter().map(|(name, value)| (name, value)));
    let stdin = adapter.prepare_review(request, &directory, &mut command).map_err(to_setup_failure)?;

    let remaining_time = request.timeout.saturating_sub(start_time.elapsed());
    let limits =
        ProcessLimits { max_output_bytes: MAX_STREAM_BYTES, ..ProcessLimits::with_cleanup(remaining_time) };
    let output =
        gate_os::process::capture_output(&mut command, stdin.as_bytes(), limits).map_err(|error| {
            // A script on `PATH` fails with these errors if its interpreter is missing or not executable.
            let is_missing =
                matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied);
            let kind = if is_missing { FailureKind::Missing } else { FailureKind::Crashed };
            build_failure(kind, &format!("cannot start {program}: {error}"))
        })?;
    adapter.read_usage_files(&directory, usage);
    let reject_response = |reason| Err(build_failure(FailureKind::BadAnswer, reason));
    match output.exit_reason {
        ExitReason::TimedOut => Err(build_timeout_failure(request.timeout, &output)),
        ExitReason::OutputLimitExceeded => {
            reject_response("the reviewer's output exceeded 128 MiB; an answer's limit is 16 MiB")
        }
        ExitReason::Exited(_) => match adapter.parse_review(request, &output, usage)? {
            text if text.len() > MAX_RESPONSE_BYTES => {
                reject_response("the answer is over the limit of 16 MiB")
            }
            text if text.trim().is_empty() => reject_response("the answer is empty"),
            text => Ok(text),
        },
    }
}
