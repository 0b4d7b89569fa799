//! Gates on the worktree, the index, refs and pushes.

use gate_shell::GitAction;

use super::{
    PASS, build_fault, deny_accesses, is_loop_directory_ignored, report_fault, report_faults, report_paths,
    require_condition,
};
use crate::facts::{
    DirtyEntry, DirtyKind, FactResult, Facts, HeadState, UncommittableEntry, UncommittableReason,
};
use crate::gate::GateStage::Mechanical;
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::layout::LOOP_DIRECTORY;
use crate::state::{LoopPhase, LoopState};
use crate::text::{abbreviate_id, quote_shell_word};
use crate::trigger::GateTrigger::{Commit, Prompt, Start, Stop, Tool};
use crate::upstream::is_upstream_branch;

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Git01,
        name: "clean-at-start",
        triggers: &[Start],
        stage: Mechanical,
        rule: "No tracked file is staged or modified, but for what `install` changed. Untracked files are listed, \
               and need not be committed.",
        blocking_example: "An uncommitted edit",
        passing_example: "A stray notes file",
        check: |facts| {
            let modified_entries =
                facts.list_dirty_entries()?.iter().filter(|entry| entry.kind == DirtyKind::Changed);
            report_paths(
                modified_entries.map(|entry| &entry.path),
                "has uncommitted changes",
                "commit or stash them",
            )
        },
    },
    Gate {
        id: GateId::Git02,
        name: "clean-at-stop",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "Nothing is staged, modified or newly untracked, whatever git is configured to hide. Source code that \
               was untracked at the start is unchanged, and every new gitlink is a submodule.",
        blocking_example: "A staged fix that is not committed",
        passing_example: "A change to the summary alone",
        check: check_clean_at_stop,
    },
    Gate {
        id: GateId::Git03,
        name: "git-answers",
        triggers: &[Start, Prompt, Stop, Commit],
        stage: Mechanical,
        rule: "Each query of git succeeds within 30 s. A failure never means clean.",
        blocking_example: "A corrupt index",
        passing_example: "A query that succeeds with a warning",
        check: |facts| {
            report_faults(
                facts.find_git_error()?,
                "repair the repository so that `git status` works, or ask the user",
            )
        },
    },
    Gate {
        id: GateId::Git04,
        name: "no-staging-loop-files",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "No `git add` takes in the loop's folder: by name, by force, or while it is not ignored.",
        blocking_example: "`git add -f .`",
        passing_example: "`git add -A`",
        check: |facts| {
            let layout = facts.get_layout()?;
            for action in &facts.get_call()?.git_actions {
                let GitAction::Add { force, paths } = action else { continue };
                let targets_loop_directory =
                    paths.iter().any(|path| path.starts_with(&layout.loop_directory));
                let targets_ancestor = paths.iter().any(|path| layout.loop_directory.starts_with(path));
                if targets_loop_directory
                    || (targets_ancestor && (*force || !is_loop_directory_ignored(facts)?))
                {
                    return report_fault(
                        format!("this would stage `{LOOP_DIRECTORY}`"),
                        "add the project's files by name",
                    );
                }
            }
            PASS
        },
    },
    Gate {
        id: GateId::Git05,
        name: "loop-files-untracked",
        triggers: &[Start, Stop, Commit],
        stage: Mechanical,
        rule: "The index holds nothing from the loop's folder.",
        blocking_example: "A staged `tracker.md`",
        passing_example: "`gatehouse.toml`; a staged removal",
        check: |facts| {
            report_paths(
                &facts.read_index()?.loop_files,
                "is in the index",
                &format!("run `git rm -r --cached -f {LOOP_DIRECTORY}`, then commit if git shows a change"),
            )
        },
    },
    Gate {
        id: GateId::Git06,
        name: "no-push",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "No push in any spelling, unless `--push-every-round`.",
        blocking_example: "`git -C . push`",
        passing_example: "`git stash push`",
        check: |facts| {
            let (state, call) = (facts.get_state()?, facts.get_call()?);
            let publishes =
                call.program_runs.iter().any(|run| run.get_gatehouse_subcommand() == Some("publish"));
            let pushes = publishes || call.git_actions.contains(&GitAction::Push);
            let is_denied = pushes && state.enforces_protection() && !state.settings.push_every_round;
            require_condition(
                !is_denied,
                "this would push work that is not accepted",
                "commit only; the user pushes after the loop",
            )
        },
    },
    Gate {
        id: GateId::Git07,
        name: "pushed-when-required",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "With `--push-every-round`, an upstream exists and contains HEAD.",
        blocking_example: "One commit ahead",
        passing_example: "The same, without the option",
        check: |facts| {
            let state = facts.get_state()?;
            if !state.settings.push_every_round || state.phase == LoopPhase::Methodology {
                return PASS;
            }
            let Some(upstream) = facts.find_upstream_commit()? else {
                return report_fault("the branch has no upstream", "run `git push -u origin HEAD`");
            };
            require_condition(
                facts.is_ancestor(facts.read_head_commit()?, upstream)?,
                "HEAD is not pushed",
                "run `git push`",
            )
        },
    },
    Gate {
        id: GateId::Git08,
        name: "clean-after-methodology",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "In the methodology phase the tree stays clean and HEAD stays where it was.",
        blocking_example: "A late edit to a source file",
        passing_example: "Writing `methodology.md`",
        check: |facts| {
            let state = facts.get_state()?;
            let Some(last_review) =
                state.last_review.as_ref().filter(|_| state.phase == LoopPhase::Methodology)
            else {
                return PASS;
            };
            let head_problem = (*facts.read_head_commit()? != last_review.commit)
                .then(|| "HEAD moved after the last review".to_owned());
            let file_problems = facts
                .list_dirty_entries()?
                .iter()
                .map(|entry| format!("`{}` changed after the last review", entry.path));
            let remedy =
                "run `gatehouse restore`, which saves that work under a rescue ref and sets it aside";
            report_faults(head_problem.into_iter().chain(file_problems), remedy)
        },
    },
    Gate {
        id: GateId::Git09,
        name: "refs-pinned",
        triggers: &[Start, Tool, Stop],
        stage: Mechanical,
        rule: "HEAD is on a named branch, local upstream branches stay where they are, their remote-tracking \
               refs move only by a fetch, and the last kept commit stays an ancestor of HEAD.",
        blocking_example: "A detached HEAD; amending a reviewed commit",
        passing_example: "Amending this round's own commit; a rebase with nothing to do",
        check: |facts| match facts.trigger {
            Start => {
                let is_on_branch = matches!(facts.read_head_state()?, HeadState::OnBranch(_));
                require_condition(is_on_branch, "HEAD is not on a branch", "run `git switch -c NAME`")
            }
            Tool => check_history_preserved(facts),
            _ => {
                let (kept_commit, loop_branch) =
                    (&facts.get_state()?.kept.commit, &facts.get_state()?.local.branch);
                let problem = format!(
                    "the last kept commit, {}, is no longer an ancestor of HEAD",
                    abbreviate_id(kept_commit)
                );
                // `git reset` moves the current branch, so it is suggested only on `loop_branch`.
                let remedy = match facts.read_head_state()? {
                    // After a soft reset, upstream's commits would count as the builder's change.
                    HeadState::OnBranch(branch) if branch == loop_branch => format!(
                        "run `git reset --soft {0}`, then commit your work on top of it. If you rebased onto \
                         new upstream commits, run `git merge -s ours --no-edit {0}` instead. If the user rewrote the \
                         branch, change nothing, and ask them to adopt it with gatehouse resume",
                        abbreviate_id(kept_commit)
                    ),
                    _ => format!("go back to `{loop_branch}` first"),
                };
                require_condition(facts.is_ancestor(kept_commit, facts.read_head_commit()?)?, problem, remedy)
            }
        },
    },
];

fn check_clean_at_stop(facts: &Facts) -> GateResult {
    if facts.get_state()?.phase == LoopPhase::Methodology {
        return PASS;
    }
    let commit_remedy = match facts.get_caller()?.may_be_unable_to_commit {
        true => {
            "commit it. If your sandbox forbids that, fix any other fault and stop: gatehouse commits for you"
        }
        false => "commit it",
    };
    let describe_dirty_entry = |DirtyEntry { path, kind }: &DirtyEntry| match kind {
        DirtyKind::Changed => build_fault(
            format!("`{path}` is not committed"),
            format!(
                "{commit_remedy}. An edit that you did not make may be the user's: ask in this round's `question.md`, and \
                 never discard it. Set aside an unwanted edit of your own with `git stash push -- PATH`"
            ),
        ),
        DirtyKind::Untracked => build_fault(
            format!("`{path}` is untracked"),
            format!(
                "if it is a by-product, have git ignore it. If you did not create it, ask the user. Otherwise {commit_remedy}"
            ),
        ),
        DirtyKind::Edited => build_fault(
            format!("`{path}` was untracked at the start, and has changed since"),
            format!(
                "if the change is no part of the work, it may be the user's, so ask the user. Otherwise {commit_remedy}"
            ),
        ),
        DirtyKind::Hidden => build_fault(
            format!("`{path}` has changes that an index flag hides from git"),
            format!(
                "run `git update-index --no-assume-unchanged -- {0}` and \
                 `git update-index --no-skip-worktree -- {0}`, then commit it",
                quote_shell_word(path.as_str())
            ),
        ),
    };
    let (dirty_entries, uncommittable) = (facts.list_dirty_entries()?, facts.list_uncommittable_entries()?);
    let committable =
        dirty_entries.iter().filter(|entry| uncommittable.iter().all(|other| other.path != entry.path));
    Ok(uncommittable
        .iter()
        .map(|entry| describe_uncommittable(entry).with_path(&entry.path))
        .chain(committable.map(|entry| describe_dirty_entry(entry).with_path(&entry.path)))
        .collect())
}

fn describe_uncommittable(
    UncommittableEntry { path, reason }: &UncommittableEntry,
) -> crate::gate::GateFault {
    let ignore_remedy = "add it to `.gitignore`, and unstage it if it is staged. Only if the plan requires it in the \
                  project, commit it yourself or ask the user to";
    let submodule_remedy = "ignore it, make it a submodule, or move its `.git` away and commit its files";
    match reason {
        UncommittableReason::Secret => build_fault(
            format!("`{path}` looks like a secret, so gatehouse does not commit it"),
            ignore_remedy,
        ),
        UncommittableReason::IgnoredAtStart => build_fault(
            format!("`{path}` was ignored at the start, so gatehouse does not commit it"),
            ignore_remedy,
        ),
        UncommittableReason::NestedRepository => {
            build_fault(format!("`{path}` is another repository"), submodule_remedy)
        }
        UncommittableReason::StrayGitlink => build_fault(
            format!("`{path}` is committed as a gitlink but is no submodule, so no commit holds its files"),
            format!(
                "run `git rm --cached -- {}` and commit. If it is then untracked, {submodule_remedy}",
                quote_shell_word(path.as_str())
            ),
        ),
    }
}

fn check_history_preserved(facts: &Facts) -> GateResult {
    let (state, layout) = (facts.get_state()?, facts.get_layout()?);
    if !state.is_running() {
        return PASS;
    }
    let (loop_branch, kept_commit) = (state.local.branch.as_str(), &state.kept.commit);
    let is_upstream = |name: &str| is_upstream_branch(name, state.local.base_branch.as_deref());
    let format_remedy = || {
        "add a new commit instead; `git revert` undoes an old one, and `git merge` brings in others"
            .to_owned()
    };
    let is_history_path = |path: &camino::Utf8Path| {
        let strip_directory = |directory| path.strip_prefix(directory).ok();
        let is_pinned_ref = |name: &camino::Utf8Path| {
            name == "packed-refs"
                || name.strip_prefix("refs/heads").is_ok_and(|branch| branch == loop_branch)
                || is_upstream_ref(name.as_str(), state)
        };
        let is_required_git_path = |relative_path: &camino::Utf8Path| {
            ["HEAD", "refs", "refs/heads", "packed-refs", "objects"].contains(&relative_path.as_str())
        };
        strip_directory(&layout.common_dir).is_some_and(is_pinned_ref)
            || strip_directory(&layout.git_dir).is_some_and(is_required_git_path)
    };
    let is_denied =
        |access: &crate::call::FileAccess| Ok(access.is_modification() && is_history_path(&access.path));
    let mut faults = deny_accesses(facts, is_denied, "holds the loop's history", &format_remedy)?;
    let mut has_earlier_commit = false;
    // GIT-06 already reports such a call, with the applicable remedy.
    let is_push_denied =
        !state.settings.push_every_round && facts.get_call()?.git_actions.contains(&GitAction::Push);
    for action in &facts.get_call()?.git_actions {
        // After an earlier commit in the same command, a revision such as `HEAD~1` cannot be resolved in
        // advance.
        let is_unpredictable = |revision: &str| {
            has_earlier_commit && (revision.starts_with("HEAD") || revision.starts_with('@'))
        };
        let drops_kept_commit = |target: Option<&String>| -> FactResult<bool> {
            let Some(revision) = target else { return Ok(true) };
            let Some(commit) = facts.resolve_commit(revision)?.filter(|_| !is_unpredictable(revision)) else {
                return Ok(false);
            };
            Ok(!facts.is_ancestor(kept_commit, &commit)?
                && facts.is_ancestor(kept_commit, facts.read_head_commit()?)?)
        };
        let rewrites_history = match action {
            GitAction::Amend => !has_earlier_commit && facts.read_head_commit()? == kept_commit,
            GitAction::Rebase { upstream, onto, forced } => {
                drops_kept_commit(onto.as_ref().or(upstream.as_ref()))?
                    && match upstream.as_deref().filter(|_| !forced) {
                        Some(upstream) => !is_up_to_date(facts, upstream, onto.as_deref())?,
                        None => true,
                    }
            }
            GitAction::SetRef { name, source } => {
                if !is_push_denied && forges_upstream_ref(name, source.as_deref(), state) {
                    faults.push(build_fault(
                        format!("this would set `{name}`, from which upstream commits are identified"),
                        format!(
                            "work on `{loop_branch}` alone, and update upstream refs only with `git fetch REMOTE`"
                        ),
                    ));
                }
                false
            }
            GitAction::MoveBranch { branch: Some(branch), .. } if branch != loop_branch => {
                if is_upstream(branch) {
                    faults.push(build_fault(
                        format!("this would move `{branch}`"),
                        format!("work on `{loop_branch}` alone"),
                    ));
                }
                false
            }
            GitAction::MoveBranch { target, .. } => drops_kept_commit(target.as_ref())?,
            _ => false,
        };
        if rewrites_history {
            faults.push(build_fault(
                format!("this would drop or rewrite {}, which is kept", abbreviate_id(kept_commit)),
                format_remedy(),
            ));
        }
        has_earlier_commit |= *action == GitAction::Commit;
    }
    Ok(faults)
}

/// Whether the merge base of the builder's change may be computed from the ref `name`, or from a
/// ref that it matches as a refspec pattern.
fn is_upstream_ref(name: &str, state: &LoopState) -> bool {
    let is_upstream =
        |branch: &str| branch == "*" || is_upstream_branch(branch, state.local.base_branch.as_deref());
    match name
        .strip_prefix("refs/remotes/")
        .map(|name| name.split_once('/').map_or(name, |(_, branch)| branch))
    {
        Some(branch) if branch == state.local.branch => !state.settings.push_every_round,
        Some(branch) => branch == "HEAD" || is_upstream(branch),
        None => name
            .strip_prefix("refs/heads/")
            .is_some_and(|branch| branch != state.local.branch && is_upstream(branch)),
    }
}

/// Returns whether setting the ref `name` to the revision `source` could misclassify the builder's commits
/// as upstream commits.
fn forges_upstream_ref(name: &str, source: Option<&str>, state: &LoopState) -> bool {
    let is_upstream_revision = |revision: &str| match revision.split_once('/') {
        Some(("refs", _)) => is_upstream_ref(revision, state),
        Some(_) if is_upstream_ref(&format!("refs/remotes/{revision}"), state) => true,
        _ => is_upstream_ref(&format!("refs/heads/{revision}"), state),
    };
    is_upstream_ref(name, state) && !source.is_some_and(is_upstream_revision)
}

/// Whether git would leave HEAD unchanged when rebasing it on `upstream`: `upstream` is an ancestor
/// of HEAD, and no commit after it is a merge, which a rebase would flatten.
fn is_up_to_date(facts: &Facts, upstream: &str, onto: Option<&str>) -> FactResult<bool> {
    let Some(base) = facts.resolve_commit(upstream)? else { return Ok(false) };
    let mut commit = facts.read_head_commit()?.clone();
    if facts.resolve_commit(onto.unwrap_or(upstream))?.as_ref() != Some(&base)
        || !facts.is_ancestor(&base, &commit)?
    {
        return Ok(false);
    }
    while commit != base {
        match (facts.resolve_commit(&format!("{commit}^1"))?, facts.resolve_commit(&format!("{commit}^2"))?) {
            (Some(parent), None) => commit = parent,
            _ => return Ok(false),
        }
    }
    Ok(true)
}
