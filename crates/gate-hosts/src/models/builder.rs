//! Prepares the process of an agent client as an unattended builder.

use std::io;
use std::process::Command;

use crate::Host;
use crate::builder::BuilderRequest;
use crate::hosts::commands::{create_isolated_command, find_client_program};
use crate::review::ReviewDirectory;

/// Creates the command for a builder that reads its prompt from stdin and runs the gatehouse tool hook,
/// with or without `install`. The returned directory contains its settings, and must outlive the process.
pub fn create_builder_command(
    host: Host,
    request: &BuilderRequest,
) -> io::Result<(Command, ReviewDirectory)> {
    let mut command = create_isolated_command(&find_client_program(host).map_err(io::Error::other)?);
    let directory = ReviewDirectory::create_in_state_directory(Vec::new())?;
    host.get_adapter().prepare_builder(request, &directory, command.current_dir(request.root))?;
    Ok((command, directory))
}
