//! Implements `gatehouse install` and `gatehouse uninstall`.

use std::fmt::Write;
use std::fs;

use anyhow::{Context as _, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::agent_clients::format_client_names;
use gate_core::config::{self, Check};
use gate_core::digest::Digest;
use gate_core::state::to_serialized_name;
use gate_hosts::Host;
use gate_loop::Worktree;
use gate_loop::freeze::read_config;
use gate_loop::hook_settings::get_worktree_paths;
use gate_loop::user_commands::accept_wiring;
use gate_os::{disk, environment};
use gate_store::LoadResult;
use gate_wiring::InstallReport;
use toml::Value;

use super::always_on::{ALWAYS_ON_NOTICE, enable_always_on};
use crate::context::{CommandContext, CommandOutput};

/// File in the git directory with the digest of the generated config. `uninstall` deletes the config
/// only if its digest still matches.
const CONFIG_DIGEST_FILE: &str = "gatehouse-config.sha256";

#[derive(clap::Args)]
pub struct InstallArgs {
    #[arg(long = "host", value_name = "HOST", help = format!(
        "{}, or generic for a harness that calls the hooks itself. Default: those already wired, or claude",
        Host::join_agent_names(", ")
    ))]
    hosts: Vec<Host>,
    /// Set `always_on` in gatehouse.toml: with no loop, refuse a turn that breaks a passing test
    #[arg(long)]
    always_on: bool,
}

/// Returns the directory that contains `gatehouse` and the four hook executables.
pub fn get_bin_directory() -> Result<Utf8PathBuf> {
    // On macOS, `current_exe` may return a symlink in another directory, so the path is canonicalized.
    let executable = Utf8PathBuf::try_from(std::env::current_exe()?.canonicalize()?)?;
    Ok(executable.parent().context("the executable has no parent directory")?.to_owned())
}

pub fn install_hooks(args: &InstallArgs, context: &CommandContext) -> Result<CommandOutput> {
    let worktree = Worktree::find_enclosing(&context.cwd)?;
    let has_live_loop = worktree.store.load_state().has_active_loop();
    if has_live_loop {
        context.require_user("install")?;
        ensure!(!args.always_on, "the active loop has frozen the config; use `--always-on` after it ends");
    }
    let configured_hosts = gate_wiring::list_selected_hosts(&get_worktree_paths(&worktree));
    let hosts = if args.hosts.is_empty() && configured_hosts.is_empty() {
        vec![Host::Claude]
    } else {
        args.hosts.clone()
    };
    let mut report =
        gate_wiring::install_wiring(&get_worktree_paths(&worktree), &hosts, &get_bin_directory()?)?;
    gate_loop::rules::refresh_cache(&worktree);
    let path = worktree.layout.root.join(config::CONFIG_FILE_NAME);
    if has_live_loop {
        accept_wiring(&worktree)?;
    } else if path.symlink_metadata().is_err() {
        let mut text =
            generate_initial_config(&worktree, hosts.iter().chain(&configured_hosts).next().copied())?;
        text.insert_str(0, if args.always_on { "always_on = true\n\n" } else { "" });
        fs::write(&path, &text)?;
        fs::write(worktree.layout.git_dir.join(CONFIG_DIGEST_FILE), Digest::from_content(&text).as_str())?;
        report.changed.push(path);
        report.notes.push(format!(
            "\n{} contains the detected settings. Commit it to share it:\n\n{text}",
            config::CONFIG_FILE_NAME
        ));
    } else if args.always_on && enable_always_on(&path)? {
        report.changed.push(path);
    }
    report.notes.extend(args.always_on.then(|| ALWAYS_ON_NOTICE.into()));
    // `start` and `doctor` report a config that cannot be read.
    let checks = read_config(&worktree, toml::Table::new()).map(|config| config.checks).unwrap_or_default();
    report.notes.extend(checks.iter().filter_map(gate_checks::describe_exit_only_check));
    report
        .notes
        .extend(gate_wiring::list_user_problems(&get_worktree_paths(&worktree), environment::read_variable));
    Ok(format_report(&worktree, &report, "Wrote", "Already installed; nothing changed."))
}

fn generate_initial_config(worktree: &Worktree, host: Option<Host>) -> Result<String> {
    let builder_kind = host.filter(|host| *host != Host::Generic).map(Host::to_reviewer_kind);
    let configured_kind =
        read_config(worktree, toml::Table::new()).ok().and_then(|config| config.reviewer.kind);
    let setup = gate_checks::detect_setup(&worktree.layout.root);
    let mut text = setup.map(|command| format!("setup = {}\n\n", Value::from(command))).unwrap_or_default();
    text += "[reviewer]\n";
    match configured_kind.or_else(|| gate_hosts::models::select_reviewer(builder_kind)) {
        Some(kind) => writeln!(text, "kind = \"{}\"", to_serialized_name(kind))?,
        None => write!(
            text,
            "# No agent client was found. Choose {}, command or none:\n# kind = \"command\"\n\
             # command = [\"./review\"]  # gets the prompt on stdin, and prints a verdict\n",
            format_client_names()
        )?,
    }
    let checks = gate_checks::detect_checks(&worktree.layout.root);
    for Check { name, run, format, reports, .. } in &checks {
        let (name, run) = (Value::from(name.as_str()), Value::from(run.as_str()));
        write!(
            text,
            "\n[[check]]\nname = {name}\nrun = {run}\nformat = \"{}\"\n",
            to_serialized_name(format)
        )?;
        if !reports.is_empty() {
            writeln!(text, "reports = {}", Value::from(reports.clone()))?;
        }
    }
    if checks.is_empty() {
        text +=
            "\n# No tests were found. Name yours:\n# [[check]]\n# name = \"tests\"\n# run = \"make test\"\n";
    }
    Ok(text)
}

pub fn uninstall_hooks(context: &CommandContext) -> Result<CommandOutput> {
    context.require_user("uninstall")?;
    let worktree = Worktree::find_enclosing(&context.cwd)?;
    ensure!(
        !worktree.store.load_state().has_active_loop(),
        "a loop is active; end it first with `gatehouse cancel`"
    );
    let mut report = gate_wiring::uninstall_wiring(&get_worktree_paths(&worktree))?;
    let (digest_path, path) = (
        worktree.layout.git_dir.join(CONFIG_DIGEST_FILE),
        worktree.layout.root.join(config::CONFIG_FILE_NAME),
    );
    if let Some(generated_digest) = disk::read_document(&digest_path)? {
        let is_unmodified =
            fs::read(&path).is_ok_and(|content| Digest::from_content(content).as_str() == generated_digest);
        if is_unmodified
            && worktree.git.run_command(&["ls-files", "--", config::CONFIG_FILE_NAME])?.is_empty()
        {
            fs::remove_file(&path)?;
            report.changed.push(path);
        }
        fs::remove_file(digest_path)?;
    }
    let mut state_directories = Vec::from_iter(environment::get_state_directory());
    if let LoadResult::Valid(state) = worktree.store.load_state() {
        state_directories.push(state.local.anchor_directory);
    }
    // A checkout that cannot be deleted must not leave the user unable to uninstall.
    match gate_checks::remove_checkouts(&worktree.layout, &state_directories) {
        Ok(paths) => report.changed.extend(paths),
        Err(error) => report.notes.push(format!("The checkout for checks stays: {error:#}")),
    }
    if worktree.layout.store_directory.exists() {
        let store = worktree.layout.to_display_path(&worktree.layout.store_directory);
        report
            .notes
            .push(format!("The history of past loops stays, in .gatehouse, {store} and refs/gatehouse."));
    }
    Ok(format_report(&worktree, &report, "Restored", "Not installed; nothing changed."))
}

fn format_report(
    worktree: &Worktree,
    report: &InstallReport,
    verb: &str,
    unchanged_message: &str,
) -> CommandOutput {
    let paths: Vec<_> = report.changed.iter().map(|path| worktree.layout.to_display_path(path)).collect();
    // Groups paths by their first two components, so that a host's command files share one output line.
    let get_directory = |path: &Utf8Path| path.iter().take(2).collect::<Utf8PathBuf>();
    let is_same_directory = |left: &&Utf8Path, right: &&Utf8Path| {
        left.is_relative() && get_directory(left) == get_directory(right)
    };
    let select_verb =
        |path: &Utf8Path| if worktree.layout.root.join(path).exists() { verb } else { "Removed" };
    let change_lines = paths
        .chunk_by(|left, right| is_same_directory(left, right) && select_verb(left) == select_verb(right))
        .map(|group| match group {
            [path] => format!("{} {path}", select_verb(path)),
            _ => format!("{} {} files in {}", select_verb(group[0]), group.len(), get_directory(group[0])),
        });
    let lines = change_lines
        .chain(report.changed.is_empty().then(|| unchanged_message.to_owned()))
        .chain(report.notes.clone());
    CommandOutput::new(lines.collect::<Vec<_>>().join("\n"), report)
}
