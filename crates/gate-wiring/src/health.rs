//! Determines from the project's current files whether the hooks will run. Starts no process.

use std::collections::BTreeSet;

use anyhow::Result;
use gate_hosts::settings::list_handlers;
use gate_hosts::{Hook, Host};
use serde_json::Value;

use crate::journal::InstallJournal;
use crate::settings::{
    find_hooks_path, has_managed_handler, list_hooks_files, list_settings_files, load_file,
};
use crate::{WorktreePaths, files, pre_commit};

/// Lists the agent hosts whose settings in `worktree` contain a gatehouse hook.
pub fn list_installed_hosts(worktree: &WorktreePaths) -> Vec<Host> {
    let is_installed = |&(host, file): &(Host, &str)| {
        load_file(host, &worktree.root.join(file)).is_ok_and(|settings| has_managed_handler(&settings))
    };
    list_hooks_files().filter(is_installed).map(|(host, _)| host).collect()
}

/// Lists the installed hosts and every host in the journal, including `generic`.
pub fn list_selected_hosts(worktree: &WorktreePaths) -> Vec<Host> {
    let mut hosts = InstallJournal::load_local(worktree).unwrap_or_default().hosts;
    hosts.extend(list_installed_hosts(worktree));
    hosts.into_iter().collect()
}

/// Lists the distinct shell commands with which the hosts run the gatehouse hooks.
pub fn list_hook_commands(worktree: &WorktreePaths) -> Result<Vec<(Host, Hook, String)>> {
    let mut hook_commands = BTreeSet::new();
    for host in Host::AGENTS {
        // Skip a file that names no hook executable, so that an unwired host's invalid file is not an error.
        if let Some(path) =
            find_hooks_path(worktree, host).filter(|path| files::contains_text(path, "gatehouse-"))
        {
            for handler in list_handlers(&load_file(host, &path)?) {
                hook_commands.extend(
                    handler.find_hook().map(|(hook, _)| (host, hook, handler.get_command().to_owned())),
                );
            }
        }
    }
    Ok(hook_commands.into_iter().collect())
}

/// Lists the problems in the project's files that prevent the hooks from running, each with its remedy.
pub fn list_project_problems(worktree: &WorktreePaths) -> Vec<String> {
    let mut messages = Vec::new();
    let mut journal = InstallJournal::load_local(worktree)
        .map_err(|error| messages.push(error.to_string()))
        .unwrap_or_default();
    journal.hosts.extend(list_installed_hosts(worktree));
    if journal.hosts.is_empty() {
        messages.push("no agent host is wired in this worktree; run `gatehouse install`".into());
    }
    let mut programs: BTreeSet<_> =
        journal.bin_directory.iter().map(|directory| directory.join(pre_commit::PROGRAM_NAME)).collect();
    for (host, file) in list_settings_files().filter(|(host, _)| journal.hosts.contains(host)) {
        let is_hooks_file = host.get_spec().hooks_file == Some(file);
        let mut paths = BTreeSet::from([worktree.root.join(file)]);
        paths.extend(find_hooks_path(worktree, host).filter(|_| is_hooks_file));
        for path in paths {
            let settings = match load_file(host, &path) {
                Ok(settings) => settings,
                Err(error) => {
                    messages.extend(
                        is_hooks_file.then(|| format!("{error:#}; repair it, then run `gatehouse install`")),
                    );
                    continue;
                }
            };
            if is_hooks_file || !has_enabling_override(worktree, host) {
                let keys = host.get_adapter().find_disabling_keys(&settings);
                messages.extend(
                    keys.iter().map(|key| format!("`{key}` in {path} disables the hooks; remove it")),
                );
            }
            if is_hooks_file {
                let missing_entries = list_missing_entries(host, &settings).join(", ");
                if !missing_entries.is_empty() {
                    messages.push(format!(
                        "{path} lacks {missing_entries}; run `gatehouse install --host {host}`"
                    ));
                }
                programs.extend(
                    list_handlers(&settings).iter().filter_map(|handler| Some(handler.find_hook()?.1)),
                );
            }
        }
    }
    for &host in &journal.hosts {
        if let Some((file, source)) = host.get_adapter().get_extension_file()
            && !files::read_text(&worktree.root.join(file)).is_ok_and(|text| text.as_deref() == Some(source))
        {
            messages.push(format!(
                "{file} is missing, edited or outdated; run `gatehouse install --host {host}`"
            ));
        }
    }
    programs.retain(|path| path.is_absolute() && !files::is_executable(path));
    if !programs.is_empty() {
        messages.push(format!(
            "missing or not executable: {}; reinstall gatehouse, then run `gatehouse install`",
            programs.iter().map(|path| path.as_str()).collect::<Vec<_>>().join(", ")
        ));
    }
    messages
}

/// Returns whether the hooks file of `host` overrides disabling keys in its other project files.
fn has_enabling_override(worktree: &WorktreePaths, host: Host) -> bool {
    let settings = find_hooks_path(worktree, host).and_then(|path| load_file(host, &path).ok());
    settings.is_some_and(|settings| host.get_adapter().has_enabling_override(&settings))
}

/// Describes each handler and variable that `host` requires and `settings` lacks.
fn list_missing_entries(host: Host, settings: &Value) -> Vec<String> {
    let mut handlers = list_handlers(settings);
    // `matcher` and `if` restrict a handler to some tools, and an asynchronous handler cannot block.
    handlers.retain(|handler| {
        matches!(handler.group["matcher"].as_str(), None | Some("" | "*" | ".*"))
            && handler.definition["if"].is_null()
            && ["async", "asyncRewake"].iter().all(|key| handler.definition[key] != true)
    });
    let installed_hooks: Vec<_> =
        handlers.iter().filter_map(|handler| Some((handler.event, handler.find_hook()?.0))).collect();
    let spec = host.get_spec();
    let missing_events =
        spec.wired_events.iter().filter(|(event, kind)| !installed_hooks.contains(&(event, kind.get_hook())));
    let missing_variables =
        spec.required_variables.iter().filter(|(name, value)| settings["env"][name] != *value);
    missing_events
        .map(|(event, _)| format!("the gatehouse {event} hook"))
        .chain(missing_variables.map(|(name, value)| format!("{name}={value}")))
        .collect()
}
