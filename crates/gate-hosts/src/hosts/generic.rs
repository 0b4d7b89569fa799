//! The adapter for the user's own programs.
//!
//! As a host, a harness sends Claude Code's payloads and reads exit codes. As the `command` reviewer, a
//! program reads the prompt from stdin and writes its response to stdout.

use std::io;
use std::process::Command;

use camino::Utf8Path;
use gate_core::hook::{HookReply, HostTask};
use gate_core::usage::{FailureKind, ModelFailure, ModelUsage};
use gate_os::process::CapturedOutput;

use super::claude;
use crate::json::RawObject;
use crate::review::failure::{build_exit_failure, build_failure};
use crate::review::{ModelRequest, ReviewDirectory, schema};
use crate::{Hook, HookOutput, HostAdapter, HostSpec, VariableLookup};

const CONTINUE_EXIT_CODE: u8 = 3;
const RELEASED_EXIT_CODE: u8 = 4;

const SPEC: HostSpec = HostSpec {
    name: "generic",
    hooks_file: None,
    other_settings_files: &[],
    command_path_templates: None,
    ..claude::SPEC
};

pub struct Adapter;

impl HostAdapter for Adapter {
    fn get_spec(&self) -> &'static HostSpec {
        &SPEC
    }

    fn list_transcript_calls<'a>(&self, record: &RawObject<'a>) -> Option<Vec<RawObject<'a>>> {
        claude::Adapter.list_transcript_calls(record)
    }

    fn parse_task_list(&self, call: &RawObject) -> Option<Vec<HostTask>> {
        claude::Adapter.parse_task_list(call)
    }

    fn encode_reply(&self, _hook: Hook, reply: &HookReply) -> HookOutput {
        match reply {
            HookReply::Allow => HookOutput::default(),
            HookReply::AddContext(text) => HookOutput::new(0, text, ""),
            HookReply::Accepted(text) | HookReply::Notice(text) => HookOutput::new(0, "", text),
            HookReply::Continue(prompt) => HookOutput::new(CONTINUE_EXIT_CODE, prompt, prompt),
            HookReply::Released(text) => HookOutput::new(RELEASED_EXIT_CODE, "", text),
            HookReply::Block { code, reason, .. } => HookOutput::new(*code, "", reason),
        }
    }

    fn decode_block_reason(&self, _hook: Hook, output: &HookOutput) -> Option<String> {
        (![0, RELEASED_EXIT_CODE].contains(&output.exit_code)).then(|| output.stderr.clone())
    }

    fn describe_limitation(&self, _root: &Utf8Path, _get_variable: VariableLookup) -> Option<String> {
        Some("your harness has to call these hooks and obey their exit codes".into())
    }

    fn prepare_review(
        &self,
        request: &ModelRequest,
        directory: &ReviewDirectory,
        command: &mut Command,
    ) -> io::Result<String> {
        command.args(request.reviewer.command.iter().skip(1)).current_dir(request.root);
        let locations = directory.write_attachments(request, request.root)?;
        Ok(format!("{}{locations}{}", request.prompt, schema::format_schema_instructions(request.schema)))
    }

    fn parse_review(
        &self,
        _request: &ModelRequest,
        output: &CapturedOutput,
        _usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        if !output.exit_reason.is_success() {
            return Err(build_exit_failure(FailureKind::Crashed, output));
        }
        let text = str::from_utf8(&output.stdout).map_err(|error| {
            build_failure(FailureKind::BadAnswer, &format!("the answer is not text: {error}"))
        })?;
        Ok(gate_text::strip_bom(text).to_owned())
    }
}
