//! Lists the files, other than the guarded ones, that can disable the hooks or configure the reviewer.

use camino::Utf8PathBuf;
use gate_core::layout::WorktreeLayout;
use gate_hosts::Hook;
use gate_os::environment;
use gate_wiring::WorktreePaths;

use crate::Worktree;

pub fn get_worktree_paths(worktree: &Worktree) -> WorktreePaths {
    let WorktreeLayout { root, git_dir, common_dir, .. } = worktree.layout.clone();
    WorktreePaths { root, git_dir, common_dir }
}

pub(crate) fn list_hook_settings_paths(worktree: &Worktree) -> Vec<Utf8PathBuf> {
    let layout = &worktree.layout;
    let mut files = vec![layout.common_dir.join("config"), layout.git_dir.join("config.worktree")];
    files.extend([layout.common_dir.join("info/attributes"), layout.git_dir.join("gatehouse-install.json")]);
    files.extend(gate_hosts::list_user_files(environment::read_variable));
    files.extend(worktree.store.find_fallback_anchor());
    let git_config_files = [
        environment::read_variable("HOME").map(|home| Utf8PathBuf::from(home).join(".gitconfig")),
        environment::get_user_directory("XDG_CONFIG_HOME", ".config")
            .map(|directory| directory.join("git/config")),
    ];
    files.extend(git_config_files.into_iter().flatten());
    files.extend(list_executable_paths());
    files
}

/// Lists the gatehouse executables in the directory of the running one.
pub(crate) fn list_executable_paths() -> Vec<Utf8PathBuf> {
    let executable_path = std::env::current_exe().ok().and_then(|path| Utf8PathBuf::try_from(path).ok());
    let programs =
        Hook::ALL.map(Hook::get_program_name).into_iter().chain(["gatehouse-pre-commit", "gatehouse"]);
    programs.filter_map(|name| Some(executable_path.as_ref()?.with_file_name(name))).collect()
}
