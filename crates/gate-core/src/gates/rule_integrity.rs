//! The check that keeps an agent from removing the rules, through their config or through the hooks' wiring.

use camino::{Utf8Path, Utf8PathBuf};
use gate_shell::GitAction;

use super::rules::is_cleaned;
use super::{PASS, build_fault, report_fault};
use crate::agent_clients::CLIENT_NAMES;
use crate::call::{AccessMode, FileAccess, ProgramRun};
use crate::facts::{FactResult, Facts};
use crate::gate::GateResult;
use crate::rules::FileVersion;
use crate::text::{quote_shell_word, to_single_line};

const USER_REMEDY: &str = "leave it as it is; if it has to change, ask the user";
const REMOVAL_SUBCOMMANDS: [&str; 4] = ["uninstall", "disable", "remove", "rm"];

pub fn check_rules_intact(facts: &Facts) -> GateResult {
    let (call, rules, layout) = (facts.get_call()?, facts.get_rules()?, facts.get_layout()?);
    if let Some(error) = &rules.config_error {
        let problem = format!("the config has rules but is not valid: {}", to_single_line(error, 500));
        let remedy = "end your turn and tell the user, who can correct the file in an editor. Until then only \
                      calls that change nothing run";
        return if call.is_read_only() { PASS } else { report_fault(problem, remedy) };
    }
    let mut faults = Vec::new();
    if call.program_runs.iter().any(changes_installation) {
        faults.push(build_fault(
            "this would change how the hooks that enforce the rules are installed",
            USER_REMEDY,
        ));
    }
    let describe_change = |path: &Utf8Path| {
        format!("this would change `{}`, on which the rules depend", layout.to_display_path(path))
    };
    for access in
        call.file_accesses.iter().filter(|access| access.is_modification() && !access.is_side_effect_free())
    {
        let wiring_paths =
            if may_modify_wiring(access, &layout.root) { &facts.list_wiring_paths()?[..] } else { &[] };
        for path in rules.guarded_paths.iter().chain(wiring_paths) {
            if modifies_guarded_path(access, path, facts)? {
                faults.push(build_fault(describe_change(path), USER_REMEDY));
                break;
            }
        }
    }
    if call.git_actions.iter().any(may_replace_files) {
        for path in rules.guarded_paths.iter().chain(facts.list_wiring_paths()?) {
            let Some(relative_path) = layout.to_project_path(path).filter(|path| *path != ".git") else {
                continue;
            };
            let remedy = find_git_remedy(relative_path, facts)?;
            faults.extend(remedy.map(|remedy| build_fault(describe_change(path), remedy)));
        }
    }
    faults.dedup();
    Ok(faults)
}

/// Returns whether `run` rewires the hooks, or has a package manager or an agent client remove gatehouse.
fn changes_installation(run: &ProgramRun) -> bool {
    let is_installer = || {
        ["cargo", "brew", "pip", "pip3", "pipx", "uv"].contains(&run.program.as_str())
            || CLIENT_NAMES.contains(&run.program.as_str())
    };
    let mut operands =
        run.args.iter().flatten().skip_while(|argument| !REMOVAL_SUBCOMMANDS.contains(&argument.as_str()));
    matches!(run.get_gatehouse_subcommand(), Some("install" | "uninstall"))
        || (operands.any(|operand| operand.split('@').next() == Some("gatehouse")) && is_installer())
}

/// Returns false for a write to an ordinary project file, so that such a call need not list the wiring.
fn may_modify_wiring(access: &FileAccess, root: &Utf8Path) -> bool {
    let is_ordinary = |path: &Utf8PathBuf| {
        path.as_str()
            .strip_prefix(root.as_str())
            .is_some_and(|rest| rest.starts_with('/') && !rest.contains("/.") && !rest.contains("/gatehouse"))
    };
    access.mode != AccessMode::Write || !is_ordinary(&access.path) || !is_ordinary(&access.unresolved_path)
}

fn modifies_guarded_path(access: &FileAccess, path: &Utf8Path, facts: &Facts) -> FactResult<bool> {
    let root = &facts.get_layout()?.root;
    let covers_path = |accessed_path: &Utf8PathBuf| match access.mode {
        AccessMode::Write => path.as_str() == accessed_path.as_str(),
        AccessMode::WriteTree => path.starts_with(accessed_path) && !root.starts_with(accessed_path),
        _ => path.starts_with(accessed_path),
    };
    let is_covered = covers_path(&access.path) || covers_path(&access.unresolved_path);
    Ok(is_covered && (access.mode == AccessMode::Write || facts.has_path(path)?))
}

fn may_replace_files(action: &GitAction) -> bool {
    matches!(
        action,
        GitAction::Restore { .. }
            | GitAction::Switch { target: Some(_) }
            | GitAction::ApplyDiff { .. }
            | GitAction::Rebase { onto: Some(_), .. }
            | GitAction::Clean { .. }
            | GitAction::Untrack { .. }
            | GitAction::Add { force: true, .. }
    )
}

/// Returns the remedy if a git action of the call would remove a rule or a hook from `relative_path`.
fn find_git_remedy(relative_path: &Utf8Path, facts: &Facts) -> FactResult<Option<String>> {
    let (actions, target) = (&facts.get_call()?.git_actions, facts.get_layout()?.root.join(relative_path));
    let includes_target = |paths: &[Utf8PathBuf]| paths.iter().any(|path| target.starts_with(path));
    let loses_settings = |before: Option<FileVersion>, after: Option<FileVersion>| -> FactResult<bool> {
        let (Some(before), Some(after)) = (before, after) else { return Ok(false) };
        let after = facts.list_rule_settings(relative_path, &after)?;
        Ok(facts.list_rule_settings(relative_path, &before)?.iter().any(|setting| !after.contains(setting)))
    };
    let is_committed = || FactResult::Ok(!facts.list_committed_files(relative_path)?.is_empty());
    for (index, action) in actions.iter().enumerate() {
        let resolve_version = |revision: &str| resolve_revision(revision, &actions[..index], facts);
        let is_tracked = || -> FactResult<bool> {
            let is_added =
                |action: &GitAction| matches!(action, GitAction::Add { paths, .. } if includes_target(paths));
            Ok(is_committed()?
                || (facts.has_path(&target)?
                    && !facts.is_ignored(relative_path)?
                    && (actions[..index].iter().any(is_added) || facts.is_in_index(relative_path)?)))
        };
        let is_denied = match action {
            GitAction::Restore { source, paths } if includes_target(paths) => {
                let source = resolve_version(source.as_deref().unwrap_or("HEAD"))?;
                let is_in_source = match &source {
                    Some(FileVersion::Commit(commit)) => {
                        facts.find_entry_id(commit, relative_path)?.is_some()
                    }
                    _ => false,
                };
                (is_in_source || is_tracked()?) && loses_settings(Some(FileVersion::Worktree), source)?
            }
            GitAction::Switch { target: Some(revision) } => {
                loses_settings(resolve_version("HEAD")?, resolve_version(revision)?)?
            }
            GitAction::Rebase { upstream: Some(upstream), onto: Some(onto), .. } => {
                loses_settings(resolve_version(upstream)?, resolve_version(onto)?)?
            }
            GitAction::ApplyDiff { from, to, paths } if includes_target(paths) => {
                let after = to.as_deref().map_or(Ok(Some(FileVersion::Absent)), resolve_version)?;
                loses_settings(resolve_version(from)?, after)?
            }
            // Once an ignored file is staged, a stash or a reset removes it.
            GitAction::Add { force: true, paths } if includes_target(paths) => {
                facts.is_ignored(relative_path)?
                    && !is_committed()?
                    && loses_settings(Some(FileVersion::Worktree), Some(FileVersion::Absent))?
            }
            GitAction::Untrack { paths } if includes_target(paths) => {
                loses_settings(resolve_version("HEAD")?, Some(FileVersion::Absent))?
            }
            _ => {
                is_cleaned(action, relative_path, facts)?
                    && loses_settings(Some(FileVersion::Worktree), Some(FileVersion::Absent))?
            }
        };
        if is_denied {
            let path = quote_shell_word(relative_path.as_str());
            return Ok(Some(match action {
                GitAction::Switch { .. } | GitAction::Rebase { .. } | GitAction::ApplyDiff { .. } => {
                    "that revision lacks a rule or a hook. Read it with git show, use a revision that has them, \
                     or ask the user"
                        .into()
                }
                _ => format!("name the paths after --, and leave out {path}"),
            }));
        }
    }
    Ok(None)
}

/// Resolves `revision`, which may be a branch that `earlier_actions` set or that only `origin` has.
/// Returns `None` if git cannot resolve it either, or will only after a fetch.
fn resolve_revision(
    revision: &str,
    earlier_actions: &[GitAction],
    facts: &Facts,
) -> FactResult<Option<FileVersion>> {
    let find_source = |action: &GitAction| match action {
        GitAction::SetRef { name, source } if name.strip_prefix("refs/heads/") == Some(revision) => {
            source.clone()
        }
        GitAction::MoveBranch { branch: Some(branch), target } if branch == revision => target.clone(),
        _ => None,
    };
    let source = earlier_actions.iter().rev().find_map(find_source);
    let revision = source.as_deref().unwrap_or(revision);
    let commit = match facts.resolve_commit(revision)? {
        None if revision == "HEAD" => return Ok(Some(FileVersion::Absent)),
        None => facts.resolve_commit(&format!("refs/remotes/origin/{revision}"))?,
        commit => commit,
    };
    Ok(commit.map(FileVersion::Commit))
}
