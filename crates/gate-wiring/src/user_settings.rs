//! Determines whether the user-level settings of each host allow the hooks to run.

use camino::Utf8Path;
use gate_hosts::settings::{ApprovalStatus, TrustContext};
use gate_hosts::{Host, VariableLookup};

use crate::settings::{find_hooks_path, load_file};
use crate::{WorktreePaths, list_installed_hosts};

/// The problems in the user-level files of one host, each with its remedy.
struct UserProblems {
    settings_problems: Vec<String>,
    trust_problems: Vec<String>,
}

/// Lists the problems outside the repository that prevent the hooks from running, each with its remedy.
pub fn list_user_problems(
    worktree: &WorktreePaths,
    get_variable: impl Fn(&str) -> Option<String>,
) -> Vec<String> {
    let host_problems = list_installed_hosts(worktree)
        .into_iter()
        .filter_map(|host| inspect_user_files(worktree, host, &get_variable));
    host_problems
        .flat_map(|problems| [problems.settings_problems, problems.trust_problems])
        .flatten()
        .collect()
}

/// Lists the conditions under which an installed host does not run the hooks.
pub fn list_limitations(
    worktree: &WorktreePaths,
    get_variable: impl Fn(&str) -> Option<String>,
) -> Vec<String> {
    let adapters = list_installed_hosts(worktree).into_iter().map(Host::get_adapter);
    adapters.filter_map(|adapter| adapter.describe_limitation(&worktree.root, &get_variable)).collect()
}

/// Queries the client of `host` whether it will run the hooks. Returns `None` if it does not support the
/// query, or if the user's files already show a missing approval.
pub fn query_approval(
    worktree: &WorktreePaths,
    host: Host,
    get_variable: VariableLookup,
) -> Option<ApprovalStatus> {
    let lacks_approval = list_installed_hosts(worktree).contains(&host)
        && inspect_user_files(worktree, host, get_variable)
            .is_some_and(|problems| !problems.trust_problems.is_empty());
    if lacks_approval { None } else { host.get_adapter().query_approval(&worktree.root) }
}

/// Returns `None` if `host` has no configuration directory or no hooks file.
fn inspect_user_files(
    worktree: &WorktreePaths,
    host: Host,
    get_variable: VariableLookup,
) -> Option<UserProblems> {
    let adapter = host.get_adapter();
    let config_directory = adapter.find_config_directory(get_variable)?;
    let path = config_directory.join(host.get_spec().user_settings_file);
    let mut settings_problems = Vec::new();
    let user_settings = load_file(host, &path)
        .map_err(|error| settings_problems.push(format!("{error:#}")))
        .unwrap_or_default();
    let keys = adapter.find_disabling_keys(&user_settings);
    settings_problems
        .extend(keys.iter().map(|key| format!("`{key}` in {path} disables {host}'s hooks; remove it")));
    let trust_problems = adapter.list_trust_problems(&TrustContext {
        root: &worktree.root,
        main_root: worktree.find_main_root(),
        hooks_path: &find_hooks_path(worktree, host)?,
        config_directory: &config_directory,
        user_settings: &user_settings,
        get_variable,
        load_json: &|path: &Utf8Path| load_file(host, path).unwrap_or_default(),
    });
    Some(UserProblems { settings_problems, trust_problems })
}
