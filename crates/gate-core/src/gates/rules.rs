//! Gates that enforce a team's `[[rule]]` tables. Those of the stage `Rules` need no loop.

use camino::{Utf8Path, Utf8PathBuf};
use gate_shell::GitAction;

use super::oracle::deny_changed_paths;
use super::rule_integrity::check_rules_intact;
use super::{PASS, build_fault, is_excluded_from_clean};
use crate::call::{AccessMode, FileAccess};
use crate::facts::{FactResult, Facts};
use crate::gate::GateStage::{Mechanical, Rules};
use crate::gate::{Gate, GateFault, GateResult};
use crate::gate_id::GateId;
use crate::globs::matches_path;
use crate::rules::{CommandPattern, Rule, find_path_rule, list_literal_prefixes, list_project_paths};
use crate::trigger::GateTrigger::{Commit, Stop, Tool};

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Oracle12,
        name: "no-denied-command",
        triggers: &[Tool],
        stage: Rules,
        rule: "No command runs what a rule's `deny` names, with or without a loop.",
        blocking_example: "`sudo terraform -chdir=prod apply`",
        passing_example: "`terraform plan -out apply`; the words in a commit message",
        check: check_commands,
    },
    Gate {
        id: GateId::Oracle13,
        name: "no-denied-write",
        triggers: &[Tool],
        stage: Rules,
        rule: "No tool call changes a file under a rule's `paths`, with or without a loop.",
        blocking_example: "Editing such a file; removing its directory",
        passing_example: "Reading it, and editing its neighbour",
        check: check_writes,
    },
    Gate {
        id: GateId::Oracle14,
        name: "rules-intact",
        triggers: &[Tool],
        stage: Rules,
        rule: "Where there are rules, no tool call changes the config or the hooks, and none but a read runs \
               while the config is not valid.",
        blocking_example: "Deleting `gatehouse.toml`; stashing an uncommitted rule",
        passing_example: "`git stash` when the rules are committed",
        check: check_rules_intact,
    },
    Gate {
        id: GateId::Oracle15,
        name: "denied-paths-unchanged",
        triggers: &[Stop, Commit],
        stage: Mechanical,
        rule: "The builder's change includes nothing under a rule's `paths`.",
        blocking_example: "Such a file that a script rewrote",
        passing_example: "A change to its neighbour",
        check: |facts| {
            if !facts.get_state()?.is_running() {
                return PASS;
            }
            let mut faults = Vec::new();
            for rule in facts.load_config()?.rules.iter().filter(|rule| !rule.paths.is_empty()) {
                let problem = format!("is denied by rule `{}`", rule.name);
                for fault in deny_changed_paths(facts, |path| matches_path(&rule.paths, path), &problem)? {
                    faults.push(GateFault {
                        rule: Some(rule.name.clone()),
                        excerpt: rule.message.clone(),
                        ..fault
                    });
                }
            }
            Ok(faults)
        },
    },
];

/// `subject` must not contain text of the command, because the ledger stores the problem.
fn build_rule_fault(rule: &Rule, subject: &str, default_remedy: &str) -> GateFault {
    let remedy = if rule.message.trim().is_empty() { default_remedy } else { &rule.message };
    GateFault {
        rule: Some(rule.name.clone()),
        ..build_fault(format!("rule `{}` denies {subject}", rule.name), remedy)
    }
}

fn check_commands(facts: &Facts) -> GateResult {
    let (runs, mut faults) = (&facts.get_call()?.program_runs, Vec::new());
    for rule in &facts.get_rules()?.rules {
        for entry in &rule.deny {
            let pattern = CommandPattern::parse_entry(entry);
            let Some(run) = runs.iter().find(|run| pattern.matches_run(run)) else { continue };
            let is_certain = run.unresolved_args.is_empty()
                || pattern.find_required_word().is_none_or(|word| run.list_argument_texts().contains(&word));
            let subject = match is_certain {
                true => format!("`{entry}`"),
                false => format!("`{entry}`, and this subcommand is computed at run time; write it out"),
            };
            faults.push(build_rule_fault(rule, &subject, "leave that command to the user"));
        }
    }
    Ok(faults)
}

fn check_writes(facts: &Facts) -> GateResult {
    let (call, rules) = (facts.get_call()?, &facts.get_rules()?.rules);
    if rules.iter().all(|rule| rule.paths.is_empty()) {
        return PASS;
    }
    let mut faults = Vec::new();
    let mut deny_first_match = |paths: Vec<Utf8PathBuf>| {
        let first_match = paths.iter().find_map(|path| Some((find_path_rule(rules, path)?, path)));
        faults.extend(first_match.map(|(rule, path)| {
            build_rule_fault(rule, &format!("a change to `{path}`"), "leave it as it is, or ask the user")
                .with_path(path)
        }));
    };
    for access in call.file_accesses.iter().filter(|access| access.is_modification()) {
        deny_first_match(list_modified_paths(access, rules, facts)?);
    }
    // `git reset --hard REVISION` moves to another commit, as a switch does, and makes no change of its own.
    let moves_branch = call.git_actions.iter().any(|action| matches!(action, GitAction::MoveBranch { .. }));
    for action in &call.git_actions {
        deny_first_match(match action {
            GitAction::Restore { source: Some(source), paths } if !moves_branch => {
                list_restored_paths(source, paths, facts)?
            }
            GitAction::Untrack { paths } => {
                let layout = facts.get_layout()?;
                let paths = paths.iter().filter_map(|path| layout.to_project_path(path));
                paths.map(|path| facts.list_committed_files(path)).collect::<FactResult<Vec<_>>>()?.concat()
            }
            GitAction::Clean { .. } => {
                let mut paths = Vec::new();
                for path in list_literal_prefixes(rules) {
                    paths.extend(is_cleaned(action, &path, facts)?.then_some(path));
                }
                paths
            }
            _ => Vec::new(),
        });
    }
    faults.dedup();
    Ok(faults)
}

/// Lists the project paths that `access` modifies. For a directory, these include its committed files and
/// the existing paths in it that `rules` name.
fn list_modified_paths(access: &FileAccess, rules: &[Rule], facts: &Facts) -> FactResult<Vec<Utf8PathBuf>> {
    let (layout, mut paths) = (facts.get_layout()?, Vec::new());
    let is_directory = match access.mode {
        AccessMode::Remove => facts.has_path(&access.path)? && !facts.is_file(&access.path)?,
        // A formatter or an archive that covers the whole project does not evidently change a denied path.
        AccessMode::WriteTree => access.path != layout.root,
        _ => false,
    };
    for path in list_project_paths(access, layout).filter(|path| !path.as_str().is_empty()) {
        paths.push(path.to_owned());
        if is_directory {
            paths.extend(facts.list_committed_files(path)?);
            for prefix in list_literal_prefixes(rules).into_iter().filter(|prefix| prefix.starts_with(path)) {
                if prefix == path || facts.has_path(&layout.root.join(&prefix))? {
                    // The glob `directory/**` matches every child, but not the directory.
                    paths.extend([prefix.clone(), prefix.join("*")]);
                }
            }
        }
    }
    Ok(paths)
}

/// Lists the files under `paths` that differ in `source` from both HEAD and the base of the builder's change.
fn list_restored_paths(source: &str, paths: &[Utf8PathBuf], facts: &Facts) -> FactResult<Vec<Utf8PathBuf>> {
    let (Some(head), Some(source)) = (facts.resolve_commit("HEAD")?, facts.resolve_commit(source)?) else {
        return Ok(Vec::new());
    };
    let (root, mut restored_paths) = (&facts.get_layout()?.root, Vec::new());
    for change in facts.list_changes_between(&head, &source)? {
        if paths.iter().any(|path| root.join(&change.path).starts_with(path))
            && facts.find_entry_id(facts.find_change_base()?, &change.path)? != change.after
        {
            restored_paths.push(change.path);
        }
    }
    Ok(restored_paths)
}

/// Returns whether `action` is a `git clean` or `git stash` that removes the untracked `relative_path`.
pub(super) fn is_cleaned(action: &GitAction, relative_path: &Utf8Path, facts: &Facts) -> FactResult<bool> {
    let GitAction::Clean { untracked, ignored, paths, exclude_patterns } = action else { return Ok(false) };
    let target = facts.get_layout()?.root.join(relative_path);
    Ok(paths.iter().any(|path| target.starts_with(path))
        && !is_excluded_from_clean(exclude_patterns, *untracked, relative_path)
        && facts.has_path(&target)?
        && facts.list_committed_files(relative_path)?.is_empty()
        && if facts.is_ignored(relative_path)? { *ignored } else { *untracked })
}
