//! Lists the files that make up the wiring, which a loop exempts from the clean-worktree gate and guards.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;
use gate_hosts::Host;

use crate::install::EXCLUDE_FILE;
use crate::journal::InstallJournal;
use crate::{
    ArgumentKind, SLASH_COMMANDS, WorktreePaths, list_installed_hosts, list_selected_hosts,
    list_settings_files, plugin, settings,
};

/// Lists every file that the installation wrote or changed, as sorted absolute paths.
pub fn list_wired_files(worktree: &WorktreePaths) -> Vec<Utf8PathBuf> {
    let journals = [InstallJournal::load_local(worktree), InstallJournal::load_shared(worktree)];
    let hooks_paths = list_installed_hosts(worktree)
        .into_iter()
        .filter_map(|host| settings::find_hooks_path(worktree, host));
    let paths: BTreeSet<_> =
        journals.iter().flatten().flat_map(InstallJournal::list_paths).chain(hooks_paths).collect();
    paths.into_iter().collect()
}

/// Lists the files that determine whether the hooks run and who can trigger them. Some may not exist.
pub fn list_guarded_files(worktree: &WorktreePaths) -> Vec<Utf8PathBuf> {
    let mut paths: BTreeSet<_> =
        list_wired_files(worktree).into_iter().filter(|path| !path.ends_with(EXCLUDE_FILE)).collect();
    // Guarding a file also guards its directory against removal, and `.github` has other uses.
    let selected_hosts = list_selected_hosts(worktree);
    let is_guarded =
        |(host, file): &(Host, &str)| selected_hosts.contains(host) || file.starts_with(&format!(".{host}/"));
    paths.extend(list_settings_files().filter(is_guarded).map(|(_, file)| worktree.root.join(file)));
    for command in &SLASH_COMMANDS {
        for (project_path, _) in Host::AGENTS.into_iter().filter_map(|host| command.find_paths(host)) {
            let path = worktree.root.join(project_path);
            // Editing a user-only command, or shadowing the plugin's copy, could let the model invoke it.
            if command.argument_kind != ArgumentKind::UserOnlyTokens {
                paths.remove(&path);
            } else if plugin::get_session_file(worktree).exists() {
                paths.insert(path);
            }
        }
    }
    paths.into_iter().collect()
}
