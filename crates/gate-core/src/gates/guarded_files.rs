//! The check on guarded files, shared by the gates on the plan, the config, the wiring and the checks.

use gate_shell::GitAction;

use super::{build_fault, is_excluded_from_clean};
use crate::call::{AccessMode, FileAccess};
use crate::digest::Digest;
use crate::facts::{FactResult, Facts};
use crate::gate::GateResult;
use crate::settings::{GuardedFile, GuardedFileRole};
use crate::text::quote_shell_word;
use crate::trigger::GateTrigger;

const AMENDMENT_REMEDY: &str = "a merge of upstream changed it, so do not revert it. Ask the user, in this round's \
                                 `question.md`, to accept it with gatehouse amend";

/// Checks the guarded files that have `role`. A tool call must not modify them; at other triggers their
/// hashes must match. `description` identifies the file's purpose in the fault.
pub fn check_guarded_files(facts: &Facts, role: GuardedFileRole, description: &str) -> GateResult {
    let state = facts.get_state()?;
    let remedy = match role {
        GuardedFileRole::Sealed => "tell the user, who can put it back or accept it with gatehouse amend",
        _ => {
            "run `gatehouse restore`, and commit the result if git shows a change. If the change is the user's, \
             ask them to accept it with gatehouse amend"
        }
    };
    let build_change_fault = |guarded_file: &GuardedFile| {
        let remedy = if was_changed_upstream(guarded_file, facts)? { AMENDMENT_REMEDY } else { remedy };
        Ok(build_fault(format!("`{}`, {description}, has changed", guarded_file.path), remedy)
            .with_path(&guarded_file.path))
    };
    if facts.trigger != GateTrigger::Tool {
        let altered_files = facts
            .list_altered_files()?
            .iter()
            .filter(|guarded_file| guarded_file.role == role && state.is_running());
        return altered_files.map(build_change_fault).collect();
    }
    let mut faults = Vec::new();
    for guarded_file in state.local.guarded_files.iter().filter(|guarded_file| guarded_file.role == role) {
        match find_modification_remedy(guarded_file, facts)? {
            // A call that modifies an already altered file may be restoring it; the next stop verifies the
            // hash.
            Some(_) if facts.is_altered(guarded_file)? || changes_only_checkboxes(guarded_file, facts)? => {}
            Some(remedy) => faults.push(
                build_fault(format!("this would change `{}`, {description}", guarded_file.path), remedy)
                    .with_path(&guarded_file.path),
            ),
            None if matches!(role, GuardedFileRole::Plan | GuardedFileRole::Config)
                && writes_unguarded_file(facts)?
                && facts.is_altered(guarded_file)? =>
            {
                faults.push(build_change_fault(guarded_file)?);
            }
            None => {}
        }
    }
    Ok(faults)
}

/// Whether a merge of upstream changed the file, so that restoring it would revert a teammate's commit.
fn was_changed_upstream(guarded_file: &GuardedFile, facts: &Facts) -> FactResult<bool> {
    let (start, base) = (facts.get_state()?.get_change_base(), facts.find_change_base()?);
    Ok(start != base
        && guarded_file.path.is_relative()
        && facts.find_entry_id(start, &guarded_file.path)?
            != facts.find_entry_id(base, &guarded_file.path)?)
}

/// Returns whether the call writes an unguarded project file, which means that it is not a restore.
fn writes_unguarded_file(facts: &Facts) -> FactResult<bool> {
    let (state, layout) = (facts.get_state()?, facts.get_layout()?);
    let writes = facts.get_call()?.file_accesses.iter().filter(|access| access.mode == AccessMode::Write);
    let mut paths = writes.filter_map(|access| layout.to_project_path(&access.path));
    Ok(state.is_running()
        && paths.any(|path| state.local.guarded_files.iter().all(|guarded_file| guarded_file.path != path)))
}

fn changes_only_checkboxes(guarded_file: &GuardedFile, facts: &Facts) -> FactResult<bool> {
    if guarded_file.role != GuardedFileRole::Plan {
        return Ok(false);
    }
    let edited_text = facts.predict_edited_text(&facts.get_layout()?.root.join(&guarded_file.path))?;
    Ok(edited_text.is_some_and(|text| {
        Digest::from_content(gate_text::plan::normalize_checkboxes(&text)) == guarded_file.fingerprint
    }))
}

/// Returns the remedy if the call would modify `guarded_file`, or `None` if it would not.
fn find_modification_remedy(guarded_file: &GuardedFile, facts: &Facts) -> FactResult<Option<String>> {
    let (call, layout) = (facts.get_call()?, facts.get_layout()?);
    if call.git_actions.is_empty() && !call.file_accesses.iter().any(FileAccess::is_modification) {
        return Ok(None);
    }
    let target = layout.root.join(&guarded_file.path);
    let get_default_remedy = || {
        Some("leave it as it is, and out of any sweep; if it has to change, say why in your summary or ask the user".into())
    };
    let modifies_target = |access: &FileAccess| match access.mode {
        AccessMode::WriteTree => target.starts_with(&access.path) && !layout.root.starts_with(&access.path),
        AccessMode::Remove if guarded_file.copy.is_none() && guarded_file.role != GuardedFileRole::Sealed => {
            false
        }
        _ => access.modifies_path(&target) || (access.is_modification() && access.unresolved_path == target),
    };
    if call.file_accesses.iter().any(modifies_target) {
        return Ok(get_default_remedy());
    }
    let Some(relative_path) = layout.to_project_path(&target) else { return Ok(None) };
    let includes_target = |paths: &[camino::Utf8PathBuf]| paths.iter().any(|path| target.starts_with(path));
    let find_head_entry = || facts.find_entry_id(facts.read_head_commit()?, relative_path);
    let find_baseline_entry = || facts.find_entry_id(&facts.get_state()?.baseline.commit, relative_path);
    for (index, action) in call.git_actions.iter().enumerate() {
        let is_added_again = || {
            call.git_actions[index..].iter().any(
                |later_action| matches!(later_action, GitAction::Add { paths, .. } if includes_target(paths)),
            )
        };
        match action {
            // Untracking a file that was untracked at the start restores the original state.
            GitAction::Untrack { paths }
                if includes_target(paths) && !is_added_again() && find_baseline_entry()?.is_some() =>
            {
                return Ok(get_default_remedy());
            }
            GitAction::Restore { source: Some(source), paths } if includes_target(paths) => {
                let Some(commit) = facts.resolve_commit(source)? else { continue };
                if facts
                    .find_entry_id(&commit, relative_path)?
                    .is_some_and(|source_entry| Ok(Some(source_entry)) != find_head_entry())
                {
                    return Ok(get_default_remedy());
                }
            }
            GitAction::Clean { untracked, ignored, paths, exclude_patterns }
                if includes_target(paths) && guarded_file.copy.is_some() =>
            {
                let is_cleaned = if facts.is_ignored(relative_path)? { *ignored } else { *untracked };
                if is_cleaned
                    && find_head_entry()?.is_none()
                    && !is_excluded_from_clean(exclude_patterns, *untracked, relative_path)
                {
                    let path = quote_shell_word(relative_path.as_str());
                    return Ok(Some(format!(
                        "name the paths to clean or stash after --, and leave out {path}"
                    )));
                }
            }
            _ => {}
        }
    }
    Ok(None)
}
