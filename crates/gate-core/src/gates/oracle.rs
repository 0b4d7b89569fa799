//! Gates on the results of the project's checks, and on the paths and lines that the builder may change.

use std::collections::{BTreeSet, HashSet};

use camino::Utf8Path;

use super::{PASS, build_fault, check_guarded_files, deny_accesses, report_faults};
use crate::call::{AccessMode, FileAccess};
use crate::checks::CheckResult;
use crate::config::Check;
use crate::facts::{FactResult, Facts, FileChange};
use crate::gate::GateStage::{AfterDecision, CheckResults, Comparison, Mechanical};
use crate::gate::{Gate, GateFault, GateResult};
use crate::gate_id::GateId;
use crate::globs;
use crate::oracle::{CheckProblem, CheckProblemKind, CommitCheckResults, describe_missing_cases};
use crate::review::RoundDecision;
use crate::settings::GuardedFileRole;
use crate::text::{abbreviate_id, quote_shell_word};
use crate::trigger::GateTrigger::{Commit, Start, Stop, Tool};

/// More faults than a refusal can show, so the remedies of the rest need no lookup.
const MAX_UPSTREAM_LOOKUPS: usize = 200;

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Oracle01,
        name: "checks-ran",
        triggers: &[Start, Stop],
        stage: CheckResults,
        rule: "Each check ends in time, gives a fresh, readable result and leaves the tree as it was.",
        blocking_example: "A check that times out, or rewrites a source file",
        passing_example: "A check that fails and says so",
        check: check_results_valid,
    },
    Gate {
        id: GateId::Oracle02,
        name: "no-regression",
        triggers: &[Stop],
        stage: Comparison,
        rule: "Against the last kept round, no passing check fails; no passing case fails, vanishes or is skipped; \
               no score is worse than the best by more than `margin`. A case that passes one rerun is flaky.",
        blocking_example: "One test swapped for another",
        passing_example: "A tie; a flaky test",
        check: |facts| {
            let comparison = facts.get_comparison()?;
            let released_tests: BTreeSet<_> =
                facts.get_released_tests()?.iter().map(String::as_str).collect();
            let excepted_tests: BTreeSet<_> =
                facts.get_evidence()?.list_excepted_names().into_iter().collect();
            let is_released = |check_problem: &CheckProblem| match check_problem.kind {
                // The builder cannot declare the skip of a case that passes.
                CheckProblemKind::CaseSkipped(case) => excepted_tests.contains(case),
                _ => check_problem.get_removed_case().is_some_and(|case| released_tests.contains(case)),
            };
            let check_problems: Vec<_> = comparison
                .find_regressions()
                .into_iter()
                .filter(|check_problem| !is_released(check_problem))
                .collect();
            Ok(describe_check_problems(&check_problems, comparison.kept, comparison.current, " now"))
        },
    },
    Gate {
        id: GateId::Oracle03,
        name: "green-before-done",
        triggers: &[Stop],
        stage: AfterDecision,
        rule: "At `complete` every check and case passes, or the user waived it. `--allow-failing` waives what \
               fails at the start.",
        blocking_example: "`complete` with a test that has failed since the start",
        passing_example: "The same, with `--allow-failing`",
        check: |facts| {
            let comparison = facts.get_comparison()?;
            let mut problems = comparison.find_blocking_problems(facts.get_released_tests()?);
            match facts.provided.decision {
                Some(review)
                    if review.decision != RoundDecision::Complete && review.kind.rates_criteria() =>
                {
                    return PASS;
                }
                Some(_) => {}
                // A finished change has no review, and is evaluated together with ORACLE-02.
                None => {
                    let regressions: HashSet<_> = comparison
                        .find_regressions()
                        .iter()
                        .filter_map(CheckProblem::identify_failure)
                        .collect();
                    problems.retain(|problem| {
                        problem.identify_failure().is_none_or(|failure| !regressions.contains(&failure))
                    });
                }
            }
            let mut faults = describe_check_problems(&problems, comparison.baseline, comparison.current, "");
            faults.extend(report_faults(comparison.find_unmet_requirements(), "make it run and pass")?);
            Ok(faults)
        },
    },
    Gate {
        id: GateId::Oracle04,
        name: "protected-unchanged",
        triggers: &[Tool, Stop, Commit],
        stage: Mechanical,
        rule: "Nothing under `protect` changes, nor a reviewer command that is kept in the repository.",
        blocking_example: "An edited golden file",
        passing_example: "Reading it, and editing its neighbour",
        check: check_protected_files,
    },
    Gate {
        id: GateId::Oracle05,
        name: "within-bounds",
        triggers: &[Stop, Commit],
        stage: Mechanical,
        rule: "Each path that the builder changes matches `allow` and the plan's `Files:` list, where given.",
        blocking_example: "A change to `README.md` when only `src/**` is allowed",
        passing_example: "A new file in `src/`",
        check: |facts| {
            let local = &facts.get_state()?.local;
            let is_guarded = |path: &Utf8Path| local.guarded_files.iter().any(|file| file.path == path);
            let mut allowlists = local.allow.clone();
            allowlists.add_list(local.plan_files.clone());
            let is_outside_allowlists = |path: &Utf8Path| !allowlists.matches_all(path) && !is_guarded(path);
            if allowlists.is_empty() {
                PASS
            } else {
                deny_changed_paths(facts, is_outside_allowlists, "is outside the allowed files")
            }
        },
    },
    Gate {
        id: GateId::Oracle06,
        name: "no-escape-hatches",
        triggers: &[Stop, Commit],
        stage: Mechanical,
        rule: "No added line matches a pattern in `forbid`.",
        blocking_example: "A new `sorry` in a proof",
        passing_example: "One that was there at the start",
        check: check_forbidden_patterns,
    },
    Gate {
        id: GateId::Oracle07,
        name: "sealed-stays-sealed",
        triggers: &[Tool, Stop],
        stage: Mechanical,
        rule: "The builder's tools do not touch a sealed check's `files`, which stay unchanged. That check's \
               output is kept nowhere.",
        blocking_example: "Reading the sealed cases",
        passing_example: "Reading the file next to them",
        check: |facts| {
            if facts.trigger != Tool {
                return check_guarded_files(facts, GuardedFileRole::Sealed, "which holds sealed cases");
            }
            let (root, guarded_files) = (&facts.get_layout()?.root, &facts.get_state()?.local.guarded_files);
            let list_sealed_paths = || {
                guarded_files
                    .iter()
                    .filter(|file| file.role == GuardedFileRole::Sealed)
                    .map(|file| root.join(&file.path))
            };
            let accesses_sealed_path = |access: &FileAccess, sealed_path: &Utf8Path| {
                let is_ancestor = sealed_path.starts_with(&access.path) && !root.starts_with(&access.path);
                access.path.starts_with(sealed_path)
                    || access.modifies_path(sealed_path)
                    || (is_ancestor && access.mode != AccessMode::MakeDir)
            };
            let is_denied = |access: &FileAccess| {
                Ok(list_sealed_paths().any(|sealed_path| accesses_sealed_path(access, &sealed_path)))
            };
            deny_accesses(facts, is_denied, "holds a sealed check's cases", &|| {
                "work from the plan and the open tests".into()
            })
        },
    },
];

fn check_results_valid(facts: &Facts) -> GateResult {
    let is_start = facts.trigger == Start;
    let remedy =
        if is_start { "correct it in gatehouse.toml" } else { "make it run to a result, then stop again" };
    let (results, policy) = (facts.get_results()?, facts.get_policy()?);
    let build_missing_result_fault = |check: &Check| {
        let result = results.find_result(check).filter(|_| is_start || policy.is_enforced(check))?;
        let problem = format!("check `{}` gave no result: {}", check.name, result.broken.as_ref()?);
        Some(GateFault { excerpt: result.excerpt.clone(), ..build_fault(problem, remedy) })
    };
    let mut faults: Vec<_> = policy.checks.iter().filter_map(build_missing_result_fault).collect();
    faults.extend(report_faults(
        facts.get_concurrent_changes()?.iter().map(|change| format!("{change} changed while the checks ran")),
        "have git ignore what the checks write, after `git rm --cached` if it is tracked; or commit it, \
         if they now leave it as it is",
    )?);
    Ok(faults)
}

/// Converts `check_problems` to faults. A sealed check yields one fault that reveals only its numeric
/// result.
pub(crate) fn describe_check_problems(
    check_problems: &[CheckProblem],
    earlier_results: &CommitCheckResults,
    results: &CommitCheckResults,
    time_qualifier: &str,
) -> Vec<GateFault> {
    let mut faults = Vec::new();
    for group in check_problems.chunk_by(|previous, next| previous.check.name == next.check.name) {
        let (check, name) = (group[0].check, &group[0].check.name);
        let excerpt = results.find_result(check).map(|result| result.excerpt.as_str()).unwrap_or_default();
        if check.sealed {
            let value = results.compute_measures(std::slice::from_ref(check))[0].value;
            let score = value.map_or("no result".into(), |value| value.to_string());
            let problem = format!("the sealed check `{name}`{time_qualifier} falls short, at {score}");
            faults
                .push(build_fault(problem, "make the code right in general; its cases are not yours to see"));
            continue;
        }
        let fix_remedy = "fix the code, commit, and try it with `gatehouse check`";
        let restore_remedy = "bring it back. If it was renamed or removed on purpose, list it with the reason under \
                          `## Removed Tests` in your summary";
        let (first_index, mut missing_cases) = (faults.len(), Vec::new());
        for check_problem in group {
            let (problem, remedy) = match check_problem.kind {
                CheckProblemKind::Fails => (format!("check `{name}`{time_qualifier} fails"), fix_remedy),
                CheckProblemKind::FailsBeforeTests => {
                    (format!("check `{name}` failed before any test ran"), fix_remedy)
                }
                CheckProblemKind::NoTestsRan => {
                    (format!("check `{name}` ran no test"), "write tests for the plan's criteria")
                }
                CheckProblemKind::CaseFails(case) => {
                    (format!("`{case}`{time_qualifier} fails in check `{name}`"), fix_remedy)
                }
                CheckProblemKind::CaseSkipped(case) => {
                    (format!("`{case}` is{time_qualifier} skipped in check `{name}`"), "let it run")
                }
                CheckProblemKind::RevealedSkip(case) => (
                    format!("`{case}` is skipped in check `{name}`, and could not run at the start"),
                    "let it run. If it is skipped on purpose, list it with the reason under `## Removed Tests` \
                     in your summary",
                ),
                CheckProblemKind::CaseMissing(case) => {
                    missing_cases.push(case);
                    continue;
                }
                CheckProblemKind::Score { now: None, .. } => {
                    (format!("check `{name}` gave no score"), fix_remedy)
                }
                CheckProblemKind::Score { now: Some(now), best } => (
                    format!("check `{name}` scores {now}, and its best is {best}"),
                    "undo what made it worse",
                ),
            };
            faults.push(build_fault(problem, remedy));
        }
        let empty_result = CheckResult::default();
        let [earlier, current] =
            [earlier_results, results].map(|results| results.find_result(check).unwrap_or(&empty_result));
        let messages = describe_missing_cases(&missing_cases, name, earlier, current);
        faults.extend(messages.into_iter().map(|problem| build_fault(problem, restore_remedy)));
        faults[first_index].excerpt = excerpt.into();
    }
    faults
}

/// Reports a fault for each path that changed since the start and matches `is_denied`.
pub(super) fn deny_changed_paths(
    facts: &Facts,
    is_denied: impl Fn(&Utf8Path) -> bool,
    problem: &str,
) -> GateResult {
    let state = facts.get_state()?;
    if !state.is_running() {
        return PASS;
    }
    let base = facts.find_change_base()?;
    let build_revert_fault = |(index, change): (usize, &FileChange)| {
        let (start, file) = (abbreviate_id(base), quote_shell_word(change.path.as_str()));
        let remedy = match index < MAX_UPSTREAM_LOOKUPS && facts.is_change_on_upstream(change)? {
            true => "upstream has this change too, so do not revert it. Run `git merge` on that branch, or ask the user".into(),
            false => format!("run `git restore --source={start} --staged --worktree -- {file}`, then commit"),
        };
        Ok(build_fault(format!("`{}` {problem}, and has changed", change.path), remedy)
            .with_path(&change.path))
    };
    facts
        .list_changes()?
        .iter()
        .filter(|change| is_denied(&change.path))
        .enumerate()
        .map(build_revert_fault)
        .collect()
}

fn check_protected_files(facts: &Facts) -> GateResult {
    let (state, layout) = (facts.get_state()?, facts.get_layout()?);
    let protect = &state.local.protect;
    let mut faults = check_guarded_files(facts, GuardedFileRole::Protected, "which is protected")?;
    if protect.is_empty() || !state.enforces_protection() {
        return Ok(faults);
    }
    let modifies_protected_path = |access: &FileAccess| -> FactResult<bool> {
        let Some(path) = layout.to_project_path(&access.path).filter(|_| access.is_modification()) else {
            return Ok(false);
        };
        let is_ancestor = access.mode == AccessMode::Remove
            && protect.get_lists().iter().any(|globs| globs::has_prefix_in(globs, path));
        if !is_ancestor && !protect.matches_any(path) {
            return Ok(false);
        }
        // Removing a file that is absent from the base restores the original state, and ignored files are
        // build output.
        let exists_at_base = facts.find_entry_id(facts.find_change_base()?, path)?.is_some();
        Ok(exists_at_base || (access.mode == AccessMode::Write && !facts.is_ignored(path)?))
    };
    faults.extend(match facts.trigger {
        Tool => deny_accesses(facts, modifies_protected_path, "is protected", &|| {
            "change the code to meet it, or ask the user".into()
        })?,
        _ => deny_changed_paths(facts, |path| protect.matches_any(path), "is protected")?,
    });
    Ok(faults)
}

fn check_forbidden_patterns(facts: &Facts) -> GateResult {
    let state = facts.get_state()?;
    if !state.is_running() || facts.load_config()?.forbid.is_empty() {
        return PASS;
    }
    let forbid = &facts.load_config()?.forbid;
    let patterns =
        regex::RegexSet::new(forbid).map_err(|error| crate::facts::UnknownFact(error.to_string()))?;
    let mut faults = Vec::new();
    // Guarded files are exempt, because the config and the plan may contain the forbidden patterns.
    let is_guarded = |path: &Utf8Path| state.local.guarded_files.iter().any(|file| file.path == path);
    for change in facts
        .list_changes()?
        .iter()
        .filter(|change| change.after.is_some() && !change.is_submodule && !is_guarded(&change.path))
    {
        for (line_number, line) in facts.list_added_lines(change, &patterns)? {
            let pattern_index = patterns.matches(&line).into_iter().next();
            faults.extend(pattern_index.map(|index| {
                let problem = format!("{}:{line_number} matches `{}`", change.path, forbid[index]);
                build_fault(problem, "remove it, and do the work that it stands in for")
                    .with_path(&change.path)
            }));
        }
    }
    Ok(faults)
}
