//! Finds the definitions of a record's checks, which the record identifies only by digest.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{self, Check, Config};
use gate_core::digest::Digest;
use gate_core::settings::{CheckSettings, LoopSettings, add_plan_checks, compute_check_digest, read_plan};
use gate_core::text::MAX_DOCUMENT_BYTES;
use gate_loop::Worktree;
use gate_text::plan::normalize_checkboxes;

use crate::policy::differences::apply_recorded_name;

/// A check's recorded settings, paired with the definition that contains its command.
pub type MatchedCheck<'a> = (&'a CheckSettings, Check);

/// Returns `None` if the file is missing, too large or not UTF-8.
fn read_committed_text(worktree: &Worktree, commit: &str, path: &Utf8Path) -> Option<String> {
    let content = worktree.git.read_file_at(commit, path).ok()??;
    String::from_utf8(content).ok().filter(|text| text.len() as u64 <= MAX_DOCUMENT_BYTES)
}

fn is_document(path: &std::path::Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["md", "markdown", "txt"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Lists the changed documents that are the loop's plan, at most with other checkboxes ticked.
pub fn list_changed_plans(
    worktree: &Worktree,
    [base, commit]: [&str; 2],
    settings: &LoopSettings,
) -> Result<Vec<Utf8PathBuf>> {
    let changes = worktree.git.list_changes(base, commit)?.into_iter();
    let is_plan = |path: &Utf8PathBuf| {
        let Some(text) = read_committed_text(worktree, commit, path) else { return false };
        let normalized = normalize_checkboxes(&text);
        let original =
            read_committed_text(worktree, base, path).filter(|text| normalize_checkboxes(text) == normalized);
        let digests = [Digest::from_content(&text), Digest::from_content(normalized.as_bytes())];
        digests.into_iter().chain(original.map(Digest::from_content)).any(|digest| digest == settings.plan)
    };
    Ok(changes
        .map(|change| change.path)
        .filter(|path| is_document(path.as_std_path()))
        .filter(is_plan)
        .collect())
}

fn parse_plan_checks(text: &str) -> Vec<Check> {
    add_plan_checks(Config::default(), &read_plan(text)).map(|config| config.checks).unwrap_or_default()
}

/// Finds the definition of each gating check in `settings`, by digest, in `configs` or in a plan. The inner
/// `Err` contains one message for each check that has no matching definition.
pub fn match_recorded_checks<'a>(
    worktree: &Worktree,
    commit: &str,
    settings: &'a LoopSettings,
    configs: &[Config],
    is_policy_only: bool,
    plan_path: Option<&Utf8Path>,
) -> Result<Result<Vec<MatchedCheck<'a>>, Vec<String>>> {
    let checks = configs.iter().flat_map(|config| &config.checks);
    let mut definitions: Vec<_> = checks.map(|check| apply_recorded_name(check, settings)).collect();
    let explicit_plan =
        plan_path.map(|path| std::fs::read_to_string(path).with_context(|| format!("cannot read {path}")));
    let committed_plans = (worktree.git.find_files(commit, is_document)?.into_iter())
        .filter_map(|(path, _)| read_committed_text(worktree, commit, Utf8Path::from_path(&path)?));
    let frozen_plan = worktree.store.load_frozen_text(&settings.plan).ok();
    let mut plans = explicit_plan.transpose()?.into_iter().chain(frozen_plan).chain(committed_plans);

    let (mut matched, mut problems) = (Vec::new(), Vec::new());
    for recorded in settings.checks.iter().filter(|check| check.gate) {
        let matches_digest = |check: &Check| compute_check_digest(check) == recorded.digest;
        while !definitions.iter().any(matches_digest)
            && let Some(text) = plans.next()
        {
            definitions.extend(parse_plan_checks(&text));
        }
        match definitions.iter().find(|check| matches_digest(check)) {
            Some(check) => {
                let sealed = check.sealed || recorded.sealed;
                matched.push((recorded, Check { gate: true, sealed, ..check.clone() }));
            }
            None => problems.push(format!(
                "its check `{}` matches none in the {} {file} or in a plan. With --policy REF, name a branch whose \
                 {file} declares it, or name the plan with --plan",
                recorded.name,
                if is_policy_only { "policy's" } else { "commit's" },
                file = config::CONFIG_FILE_NAME,
            )),
        }
    }
    Ok(if problems.is_empty() { Ok(matched) } else { Err(problems) })
}
