//! Installs and uninstalls the wiring. All edits are computed first, so an unreadable file prevents every write.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use camino::Utf8Path;
use gate_hosts::Host;

use crate::journal::{FileEdit, InstallJournal, JournalEntry, OwnershipKind};
use crate::slash_commands::SLASH_COMMANDS;
use crate::{
    InstallReport, WorktreePaths, files, git, list_installed_hosts, managed_block, pre_commit, settings,
};

pub const EXCLUDE_FILE: &str = "info/exclude";

/// Adds `hosts` to the installed hosts, and configures all of them to run the executables in `bin_directory`.
pub fn install_wiring(
    worktree: &WorktreePaths,
    hosts: &[Host],
    bin_directory: &Utf8Path,
) -> Result<InstallReport> {
    ensure!(
        bin_directory.is_absolute() && !bin_directory.as_str().contains(char::is_control),
        "the directory of the executables must be an absolute path without control characters: {bin_directory:?}"
    );
    let (mut local_journal, mut shared_journal) =
        (InstallJournal::load_local(worktree)?, InstallJournal::load_shared(worktree)?);
    let mut report = InstallReport::default();
    local_journal.hosts.extend(list_installed_hosts(worktree).iter().chain(hosts));
    local_journal.bin_directory = Some(bin_directory.to_owned());

    let mut edits = Vec::new();
    for (host, file) in settings::list_hooks_files().filter(|(host, _)| local_journal.hosts.contains(host)) {
        let plan_settings_edit = |path| {
            FileEdit::new(path, OwnershipKind::Settings(host), |text| {
                settings::add_hooks(host, text, bin_directory)
            })
        };
        let edit = plan_settings_edit(worktree.root.join(file))?;
        if let Some(hooks_path) = settings::find_hooks_path(worktree, host).filter(|path| *path != edit.path)
        {
            report
                .notes
                .push(format!("In a linked worktree {host} reads {hooks_path}, so that file is wired too."));
            edits.push(plan_settings_edit(hooks_path)?);
        }
        if edit.old_text.as_ref().is_some_and(|text| *text != edit.new_text)
            && git::is_tracked(worktree, &edit.path)?
        {
            report.notes.push(format!(
                "{file} is tracked and now names {bin_directory}; leave that change uncommitted."
            ));
        }
        edits.push(edit);
    }
    for &host in &local_journal.hosts {
        if let Some((file, source)) = host.get_adapter().get_extension_file() {
            edits.push(FileEdit::new(worktree.root.join(file), OwnershipKind::Whole, |_| Ok(source.into()))?);
        }
        edits.extend(plan_slash_commands(worktree, host, &local_journal)?);
    }
    edits.extend(pre_commit::plan_edits(worktree, bin_directory, &mut report.notes)?);
    edits.extend(plan_exclusions(worktree, &edits)?);

    for edit in &edits {
        let journal = if to_worktree_path(worktree, &edit.path).is_some() {
            &mut local_journal
        } else {
            &mut shared_journal
        };
        journal.record_edit(edit)?;
    }
    // Save the journals first, so that an interrupted installation can be reverted.
    local_journal.save_file()?;
    shared_journal.save_file()?;
    for edit in edits.into_iter().filter(|edit| edit.old_text.as_ref() != Some(&edit.new_text)) {
        if let Some(backup_path) = &edit.backup_path {
            pre_commit::back_up_hook(&edit.path, backup_path)
                .with_context(|| format!("cannot move {} to {backup_path}", edit.path))?;
            report.notes.push(format!(
                "Your pre-commit hook is now {backup_path}, and runs after the gatehouse hook."
            ));
        }
        files::write_text(&edit.path, &edit.new_text, edit.mode)?;
        report.changed.push(edit.path);
    }
    Ok(report)
}

/// Returns `path` relative to the worktree root, or `None` if it is outside or in the git directory.
fn to_worktree_path<'a>(worktree: &WorktreePaths, path: &'a Utf8Path) -> Option<&'a Utf8Path> {
    path.strip_prefix(&worktree.root).ok().filter(|_| !path.starts_with(&worktree.common_dir))
}

/// Computes the edits that create the slash command files of `host`.
fn plan_slash_commands(
    worktree: &WorktreePaths,
    host: Host,
    local_journal: &InstallJournal,
) -> Result<Vec<FileEdit>> {
    let mut edits = Vec::new();
    for (command, path) in
        SLASH_COMMANDS.iter().filter_map(|command| Some((command, command.find_paths(host)?.0)))
    {
        let edit =
            FileEdit::new(worktree.root.join(path), OwnershipKind::Whole, |_| Ok(command.format_file(host)))?;
        // Keep a file that the user wrote or edited, because any content triggers the event.
        if edit.old_text.is_none()
            || edit.old_text.as_ref() == local_journal.find_entry(&edit.path).map(|entry| &entry.written_text)
        {
            edits.push(edit);
        }
    }
    Ok(edits)
}

/// Computes the edit that adds the files that `edits` create to `info/exclude`.
fn plan_exclusions(worktree: &WorktreePaths, edits: &[FileEdit]) -> Result<Option<FileEdit>> {
    let created_paths = edits
        .iter()
        .filter(|edit| edit.old_text.is_none())
        .filter_map(|edit| to_worktree_path(worktree, &edit.path));
    let escape_pattern = |path: &Utf8Path| -> String {
        path.as_str()
            .chars()
            .flat_map(|character| "\\*?[".contains(character).then_some('\\').into_iter().chain([character]))
            .collect()
    };
    let mut patterns: BTreeSet<String> =
        created_paths.map(|path| format!("/{}\n", escape_pattern(path))).collect();
    if patterns.is_empty() {
        return Ok(None);
    }
    let edit = FileEdit::new(worktree.common_dir.join(EXCLUDE_FILE), OwnershipKind::Block, |text| {
        patterns.extend(managed_block::list_lines(text).map(|line| format!("{line}\n")));
        Ok(managed_block::insert_block(text, text.len(), &patterns.into_iter().collect::<String>()))
    });
    edit.map(Some)
}

/// Restores each file that is unchanged since the installation, and removes the managed part from the others.
pub fn uninstall_wiring(worktree: &WorktreePaths) -> Result<InstallReport> {
    let mut report = InstallReport::default();
    let host_files =
        settings::list_hooks_files().filter(|(host, _)| list_installed_hosts(worktree).contains(host));
    let mut journals = vec![(
        InstallJournal::load_local(worktree)?,
        host_files.map(|(host, file)| (file, OwnershipKind::Settings(host))).collect(),
    )];
    // Paths to skip: those that other worktrees use, and those already handled through the other journal.
    let mut skipped_paths = BTreeSet::new();
    if InstallJournal::has_installed_sibling(worktree) {
        skipped_paths.extend(InstallJournal::load_shared(worktree)?.list_paths());
        report.notes.push(
            "Files that other worktrees use, such as the git hook, remain until the last one is uninstalled."
                .into(),
        );
    } else {
        let default_files = ["hooks/pre-commit", EXCLUDE_FILE].into_iter().filter(|file| {
            files::contains_text(&worktree.common_dir.join(file), managed_block::BEGIN_MARKER)
        });
        journals.push((
            InstallJournal::load_shared(worktree)?,
            default_files.map(|file| (file, OwnershipKind::Block)).collect::<Vec<_>>(),
        ));
    }

    let mut reverts = Vec::new();
    for (journal, detected_files) in &mut journals {
        for &(file, kind) in detected_files.iter() {
            if journal.find_entry(&journal.resolve_path(file.as_ref())).is_none() {
                journal.entries.push(JournalEntry::new_unrecorded(file.into(), kind));
            }
        }
        for entry in &journal.entries {
            let path = journal.resolve_path(&entry.path);
            if !skipped_paths.insert(path.clone()) {
                continue;
            }
            // Skip a hook that was replaced by a binary file, which has no managed lines.
            let text = match files::read_text(&path) {
                Err(_) if fs::read(&path).is_ok() => continue,
                result => result?,
            };
            let reverted_text = text.as_deref().map(|text| entry.revert_content(text)).transpose();
            let reverted_text = reverted_text.with_context(|| {
                format!("cannot read {path}, so no file was changed; repair it and try again")
            })?;
            let backup_path = entry
                .backup_path
                .as_ref()
                .map(|backup_path| journal.resolve_path(backup_path))
                .filter(|path| files::is_present(path));
            reverts.push((path, text, reverted_text.flatten(), backup_path));
        }
    }

    for (path, text, reverted_text, backup_path) in reverts {
        match (&reverted_text, backup_path) {
            (None, Some(backup_path)) => pre_commit::restore_hook(&backup_path, &path)
                .with_context(|| format!("cannot restore {path}"))?,
            (Some(_), Some(backup_path)) => report
                .notes
                .push(format!("{path} has changed, so your previous hook remains at {backup_path}.")),
            (None, None) if text.is_some() => files::remove_file(&path)?,
            _ => {}
        }
        if reverted_text != text {
            reverted_text
                .map(|reverted_text| files::write_text(&path, &reverted_text, files::DEFAULT_MODE))
                .transpose()?;
            report.changed.push(path);
        }
    }
    for (journal, _) in journals {
        // `remove_dir` fails for a directory that contains the user's files, which must be kept.
        journal
            .created_directories
            .iter()
            .rev()
            .for_each(|directory| _ = fs::remove_dir(journal.resolve_path(directory)));
        files::remove_file(&journal.file_path)?;
    }
    Ok(report)
}
