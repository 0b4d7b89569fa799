//! Denies code changes by a session that is planning. The restriction applies only to that session and
//! expires after [`RESTRICTION_DURATION`]. No loop is active, so an error here allows the call.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::call::{FileAccess, ProgramRun, ToolCall};
use gate_core::digest::Digest;
use gate_core::hook::{HookEvent, HookInput, HookReply, ToolInput};
use gate_core::layout::{LOOP_DIRECTORY, LoopFile};
use gate_core::text::to_single_line;
use gate_os::disk;
use gate_shell::{AnalysisContext, GitAction};

use crate::Worktree;
use crate::file_system::FileSystem;

/// The store directory with one marker file per planning session. The file lists the session's writable
/// documents, and its modification time is the start of the restriction.
const MARKER_DIRECTORY: &str = "planning";
const RESTRICTION_DURATION: Duration = Duration::from_hours(1);
/// The exit code of the plan's gates.
const PLAN_EXIT_CODE: u8 = 11;

fn is_marker_active(marker_path: &Utf8Path) -> bool {
    let age = marker_path.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
    // A future modification time counts as age, so that a clock change cannot extend the restriction indefinitely.
    age.is_ok_and(|age| age.unwrap_or_else(|error| error.duration()) < RESTRICTION_DURATION)
}

/// Returns the arguments after `gatehouse plan`, or `None` if `run` is a different command.
fn parse_planning_arguments(run: &ProgramRun) -> Option<Vec<&str>> {
    let arguments = run.args.iter().flatten().map(String::as_str).filter(|argument| *argument != "--json");
    (run.get_gatehouse_subcommand() == Some("plan")).then(|| arguments.skip(1).collect())
}

fn get_marker_path(worktree: &Worktree, session: &str) -> Utf8PathBuf {
    worktree.store.get_path(MARKER_DIRECTORY).join(Digest::compute_short_hash(session))
}

fn list_writable_documents(worktree: &Worktree, session: &str) -> Vec<Utf8PathBuf> {
    let marker_text = disk::read_document(&get_marker_path(worktree, session)).ok().flatten();
    marker_text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

/// Starts or renews the restriction for `session`. The Markdown files in `arguments` remain writable.
pub fn begin_planning(worktree: &Worktree, session: &str, cwd: &Utf8Path, arguments: &[&str]) -> Result<()> {
    let marker_path = get_marker_path(worktree, session);
    let mut documents =
        if is_marker_active(&marker_path) { list_writable_documents(worktree, session) } else { Vec::new() };
    let values = arguments.iter().map(|argument| {
        Utf8Path::new(
            argument
                .strip_prefix("--")
                .and_then(|option| option.split_once('='))
                .map_or(*argument, |(_, value)| value),
        )
    });
    let markdown_paths =
        values.filter(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")));
    documents.extend(markdown_paths.map(|path| disk::resolve_path(&cwd.join(path))));
    fs::create_dir_all(worktree.store.get_path(MARKER_DIRECTORY))?;
    Ok(fs::write(marker_path, serde_json::to_vec(&documents)?)?)
}

/// Removes the restriction of every session, and returns whether any was active.
pub fn end_planning(worktree: &Worktree) -> bool {
    let directory = worktree.store.get_path(MARKER_DIRECTORY);
    let was_active = disk::list_files(&directory)
        .is_ok_and(|marker_paths| marker_paths.iter().any(|path| is_marker_active(path)));
    fs::remove_dir_all(directory).is_ok() && was_active
}

/// Evaluates a tool call in a worktree with no active loop. For a session that is not planning, the cost is one `stat`.
pub(crate) fn guard_planning(worktree: &Worktree, input: &HookInput) -> Result<HookReply> {
    let HookEvent::Tool(tool) = &input.event else { return Ok(HookReply::Allow) };
    let mut is_planning = is_marker_active(&get_marker_path(worktree, &input.session));
    let may_begin = matches!(tool, ToolInput::Shell { command, .. } if command.contains("gatehouse") && command.contains("plan"));
    if !is_planning && !may_begin {
        return Ok(HookReply::Allow);
    }
    let (root, git_dir) = (&worktree.layout.root, &worktree.layout.git_dir);
    let analysis_context = AnalysisContext {
        cwd: &input.cwd,
        root,
        git_dir,
        watched_paths: &[],
        watched_programs: &[],
        file_system: &FileSystem,
    };
    let call =
        ToolCall::from_tool(tool, &analysis_context, worktree).map_err(|limit| anyhow::anyhow!("{limit}"))?;
    // The hook writes the marker, because it has the session id in every host and runs outside the sandbox.
    for arguments in call.program_runs.iter().filter_map(parse_planning_arguments) {
        if matches!(arguments[..], ["idea" | "draft" | "refine", ..])
            || (is_planning && arguments.first() == Some(&"critique"))
        {
            begin_planning(worktree, &input.session, &input.cwd, &arguments)?;
            is_planning = true;
        }
    }
    let Some(violation) = is_planning.then(|| find_violation(worktree, &call, &input.session)).flatten()
    else {
        return Ok(HookReply::Allow);
    };
    let reason = format!(
        "gatehouse: this session is planning, so {violation}. Write only the plan and the files in \
         `{LOOP_DIRECTORY}/plans/`.\nIf the user wants code now, tell them to start the loop (`/gatehouse:start PLAN`, or \
         `gatehouse start PLAN` in a terminal) or to stop planning (`/gatehouse:cancel`, or `gatehouse cancel` in \
         a terminal). The ban binds no other session, and ends an hour after the last planning command."
    );
    Ok(HookReply::block_without_gate(PLAN_EXIT_CODE, reason))
}

fn find_violation(worktree: &Worktree, call: &ToolCall, session: &str) -> Option<String> {
    let (layout, documents) = (&worktree.layout, list_writable_documents(worktree, session));
    let modifies_code = |access: &&FileAccess| {
        let is_in_repository =
            access.path.starts_with(&layout.root) || access.path.starts_with(&layout.git_dir);
        let is_plan = layout.classify_path(&access.path) == Some(LoopFile::Planning)
            || documents.contains(&access.path);
        access.is_modification() && is_in_repository && !is_plan
    };
    if let Some(access) = call.file_accesses.iter().find(modifies_code) {
        Some(format!(
            "`{}` may not change",
            to_single_line(layout.to_display_path(&access.path).as_str(), 300)
        ))
    } else if call
        .git_actions
        .iter()
        .any(|action| !matches!(action, GitAction::Other | GitAction::SetRef { .. }))
    {
        Some("git may change nothing".into())
    } else {
        let ends_planning = call
            .program_runs
            .iter()
            .any(|run| matches!(run.get_gatehouse_subcommand(), Some("cancel" | "uninstall")));
        ends_planning.then(|| "only the user ends that".into())
    }
}
