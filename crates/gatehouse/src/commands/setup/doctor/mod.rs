//! Implements `gatehouse doctor`, which diagnoses the hook wiring, the config and the store.
//! It does not modify this repository: the hooks run in a temporary one.

mod hook_history;
mod probe;

use std::fmt::Write;

use anyhow::Result;
use gate_core::config::{self, ReviewerKind};
use gate_core::isolation::IsolationConfig;
use gate_core::state::to_serialized_name;
use gate_core::text::to_single_line;
use gate_hosts::settings::ApprovalStatus;
use gate_hosts::{Hook, Host};
use gate_loop::Worktree;
use gate_loop::freeze::read_config;
use gate_loop::hook_settings::get_worktree_paths;
use gate_os::environment;
use gate_os::sandbox::UNAVAILABLE_SANDBOX_MESSAGE;
use gate_store::LoadResult;
use gate_wiring::WorktreePaths;
use serde::Serialize;
use serde_json::json;

use super::temp_repository::format_generic_hook_command;
use crate::commands::always_on::ALWAYS_ON_NOTICE;
use crate::context::{CommandContext, CommandOutput};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Ok,
    Note,
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Diagnostic {
    level: Severity,
    subject: String,
    detail: String,
}

impl Severity {
    fn to_diagnostic(self, subject: impl ToString, detail: impl ToString) -> Diagnostic {
        Diagnostic {
            level: self,
            subject: subject.to_string(),
            detail: to_single_line(&detail.to_string(), 1000),
        }
    }
}

pub fn run_diagnostics(context: &CommandContext) -> Result<CommandOutput> {
    let worktree = context.open_worktree()?;
    let worktree_paths = get_worktree_paths(&worktree);
    let diagnostics: Vec<_> = [
        diagnose_hosts(&worktree_paths)?,
        vec![diagnose_git_hook(&worktree_paths)],
        diagnose_config(&worktree),
        diagnose_store(&worktree),
    ]
    .into_iter()
    .flatten()
    .collect();

    let width = diagnostics.iter().map(|diagnostic| diagnostic.subject.len()).max().unwrap_or_default();
    let mut text = String::new();
    for Diagnostic { level, subject, detail } in &diagnostics {
        let label = if *level == Severity::Fail { "FAIL".into() } else { to_serialized_name(level) };
        writeln!(text, "{label:4}  {subject:width$}  {detail}")?;
    }
    let failure_count = diagnostics.iter().filter(|diagnostic| diagnostic.level == Severity::Fail).count();
    text += &match failure_count {
        0 if diagnostics.iter().any(|diagnostic| diagnostic.level == Severity::Warn) => {
            "\nThe hooks work, but read each `warn` above.".into()
        }
        0 => "\nThe hooks work.".into(),
        _ => format!("\n{failure_count} to fix. Then run `gatehouse doctor` again."),
    };
    Ok(CommandOutput::new(text, json!({"ok": failure_count == 0, "findings": diagnostics}))
        .with_exit_code((failure_count > 0).into()))
}

fn diagnose_hosts(worktree_paths: &WorktreePaths) -> Result<Vec<Diagnostic>> {
    let mut diagnostics: Vec<_> = gate_wiring::list_project_problems(worktree_paths)
        .iter()
        .map(|problem| Severity::Fail.to_diagnostic("wiring", problem))
        .collect();
    // Ignores an error from unreadable settings, because `diagnostics` already reports it.
    let mut commands = gate_wiring::list_hook_commands(worktree_paths).unwrap_or_default();
    if gate_wiring::list_selected_hosts(worktree_paths).contains(&Host::Generic) {
        for hook in Hook::ALL {
            commands.push((Host::Generic, hook, format_generic_hook_command(hook)?));
        }
    }
    for host_commands in commands.chunk_by(|left, right| left.0 == right.0) {
        let host = host_commands[0].0;
        diagnostics.extend(probe::probe_host_hooks(host, host_commands)?);
        let approval = gate_wiring::query_approval(worktree_paths, host, &environment::read_variable);
        diagnostics.extend(approval.map(|status| to_approval_diagnostic(host, status)));
        let limitation =
            host.get_adapter().describe_limitation(&worktree_paths.root, &environment::read_variable);
        diagnostics.extend(limitation.map(|message| Severity::Note.to_diagnostic(host, message)));
    }
    diagnostics.extend(
        gate_wiring::list_user_problems(worktree_paths, environment::read_variable)
            .iter()
            .map(|advice| Severity::Fail.to_diagnostic("user settings", advice)),
    );
    Ok(diagnostics)
}

fn to_approval_diagnostic(host: Host, status: ApprovalStatus) -> Diagnostic {
    let subject = format!("{host} approval");
    match status {
        ApprovalStatus::Approved(message) => Severity::Ok.to_diagnostic(subject, message),
        ApprovalStatus::Unapproved(message) => Severity::Fail.to_diagnostic(subject, message),
        ApprovalStatus::Unknown(error) => {
            Severity::Warn.to_diagnostic(subject, format!("on file, but not confirmed: {error}"))
        }
    }
}

fn diagnose_git_hook(worktree_paths: &WorktreePaths) -> Diagnostic {
    let subject = "git hook";
    let Some(hook_command) = gate_wiring::read_git_hook_invocation(worktree_paths) else {
        let was_installed = gate_wiring::list_wired_files(worktree_paths)
            .iter()
            .any(|path| path.file_name().is_some_and(|name| name.contains("pre-commit")));
        return match was_installed {
            true => Severity::Fail.to_diagnostic(subject, "git no longer reaches it; run `gatehouse install`"),
            false => Severity::Warn.to_diagnostic(subject, "none, so commits are gated only at the stop; `gatehouse install` adds it or says why it cannot"),
        };
    };
    probe::to_probe_diagnostic(
        subject,
        probe::probe_git_hook(&hook_command),
        "refused a commit of the loop's files, and allowed an ordinary commit",
    )
}

fn diagnose_config(worktree: &Worktree) -> Vec<Diagnostic> {
    let config = match read_config(worktree, toml::Table::new()) {
        Ok(config) => config,
        Err(reason) => return vec![Severity::Fail.to_diagnostic("config", reason)],
    };
    let names: Vec<_> = config.checks.iter().map(|check| check.name.as_str()).collect();
    let checks = match names.is_empty() {
        true => Severity::Warn.to_diagnostic(
            "checks",
            format!("none, so no tests will run; add a [[check]] to {}", config::CONFIG_FILE_NAME),
        ),
        false => {
            Severity::Ok.to_diagnostic("checks", format!("{}; `gatehouse start` runs them", names.join(", ")))
        }
    };
    let (level, detail) = match (
        config.reviewer.kind,
        gate_hosts::models::find_reviewer_program(&config.reviewer, &worktree.layout.root),
    ) {
        // An unset reviewer is only a warning, because `start --reviewer` can supply one.
        (None, Err(reason)) => (Severity::Warn, reason),
        (Some(ReviewerKind::None), _) => {
            (Severity::Note, "none: the checks alone decide, and the work is unreviewed".into())
        }
        (_, Err(reason)) => (
            Severity::Fail,
            format!("{reason}; install it, or change [reviewer] in {}", config::CONFIG_FILE_NAME),
        ),
        (Some(kind), Ok(program))
            if kind != ReviewerKind::Command && !gate_hosts::models::is_logged_in(kind) =>
        {
            (Severity::Warn, format!("{program} shows no login; run it once and log in"))
        }
        (_, Ok(program)) => (Severity::Ok, program.into()),
    };
    let always_on = match config.always_on {
        true => Severity::Ok.to_diagnostic("always_on", ALWAYS_ON_NOTICE),
        false => Severity::Note.to_diagnostic(
            "always_on",
            "off; `gatehouse install --always-on` also checks turns outside a loop",
        ),
    };
    vec![level.to_diagnostic("reviewer", detail), checks, always_on, diagnose_isolation(&config.isolation)]
}

fn diagnose_isolation(config: &IsolationConfig) -> Diagnostic {
    let isolation = gate_checks::get_effective_isolation(config);
    let (level, detail) = match isolation.describe_weakness() {
        None => (Severity::Ok, "checks run on a clean checkout, in a sandbox".into()),
        Some(weakness) if isolation.sandbox == config.sandbox => {
            (Severity::Note, format!("{weakness}, as [isolation] specifies"))
        }
        Some(weakness) => (Severity::Warn, format!("{weakness}; {UNAVAILABLE_SANDBOX_MESSAGE}")),
    };
    level.to_diagnostic("isolation", detail)
}

fn diagnose_store(worktree: &Worktree) -> Vec<Diagnostic> {
    let damage = match worktree.store.load_state() {
        LoadResult::Damaged(damage) => Some(damage.reason),
        LoadResult::Valid(state) if state.is_active() => state
            .list_frozen_digests()
            .find_map(|digest| worktree.store.load_frozen(digest).err())
            .map(|reason| format!("{reason:#}")),
        _ => None,
    };
    match damage {
        Some(reason) => {
            vec![Severity::Fail.to_diagnostic(
                "store",
                format!("{reason}; `gatehouse cancel` ends the loop and keeps the work"),
            )]
        }
        None => hook_history::report_last_hook_runs(worktree),
    }
}
