//! A temporary git repository for running the real executables, isolated from the user's config and state.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::text::quote_shell_word;
use gate_hosts::{Hook, HookOutput, Host, mock_host};
use gate_os::environment;
use gate_os::process::ProcessLimits;

use crate::commands::install::get_bin_directory;

const GIT_CONFIG: &str = "[user]\nname = gatehouse\nemail = gatehouse@example.invalid\n\
    [init]\ndefaultBranch = main\n";
const COMMAND_TIMEOUT: Duration = Duration::from_mins(2);

/// Minimal contents of `contract.md`, `summary.md` and `finalize.md` that pass the artifact gates.
pub const CONTRACT: &str =
    "Objective: Meet the plan.\nTarget ACs: AC-1\nBlocking: none\nQueued: none\nSuccess: The tests pass.\n";
pub const SUMMARY: &str = "## Work Done\nAll of it.\n\n## Files Changed\nSee the commits.\n\n\
    ## Validation\nRan the tests.\n\n## Remaining\nNone.\n\n## Lesson Delta\nAction: none\n";
pub const FINALIZE_REPORT: &str = "Nothing to simplify. The tests pass.\n";

pub struct TempRepository {
    temp_directory: tempfile::TempDir,
    parent_directory: Utf8PathBuf,
    pub root: Utf8PathBuf,
    search_path: String,
}

impl TempRepository {
    /// Creates a repository with `files` in its initial commit. Paths that start with `../` are written outside it.
    pub fn new(files: &[(&str, &str)]) -> Result<Self> {
        let temp_directory = tempfile::Builder::new().prefix("gatehouse-").tempdir();
        let temp_directory = temp_directory.context("cannot create a temporary directory")?;
        let parent_directory = Utf8PathBuf::try_from(temp_directory.path().canonicalize()?)?;
        let search_path =
            format!("{}:{}", get_bin_directory()?, environment::read_variable("PATH").unwrap_or_default());
        let repository =
            Self { temp_directory, root: parent_directory.join("repository"), parent_directory, search_path };
        fs::create_dir(&repository.root)?;
        for (name, text) in [("../gitconfig", GIT_CONFIG)].iter().chain(files) {
            repository.write_file(name, text)?;
        }
        repository.run_checked_script("git init -q --template= && git add -A && git commit -qm Begin")?;
        Ok(repository)
    }

    pub fn disable_cleanup(&mut self) {
        self.temp_directory.disable_cleanup(true);
    }

    pub fn write_file(&self, name: &str, text: &str) -> Result<()> {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        fs::write(&path, text).with_context(|| format!("cannot write {path}"))
    }

    pub fn run_script(&self, script: &str) -> Result<HookOutput> {
        capture_output(self.create_shell_command("sh", script), "")
    }

    /// Runs `script` and returns its stdout. Fails if the exit code is not 0.
    pub fn run_checked_script(&self, script: &str) -> Result<String> {
        let HookOutput { exit_code: code, stdout, stderr } = self.run_script(script)?;
        ensure!(code == 0, "`{script}` exited {code}: {}", (stderr + &stdout).trim());
        Ok(stdout)
    }

    pub fn get_status(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&self.run_checked_script("gatehouse status --json")?)?)
    }

    /// Runs `hook_command` with the shell, environment and payload of `host`. For the tool hook, `command`
    /// is the shell command in the payload.
    pub fn run_hook(&self, host: Host, hook: Hook, hook_command: &str, command: &str) -> Result<HookOutput> {
        let mut shell = self.create_shell_command(host.get_spec().hook_shell, hook_command);
        // The user's wiring may find the executables through `HOME`.
        shell.envs(std::env::var_os("HOME").filter(|_| host != Host::Generic).map(|home| ("HOME", home)));
        shell.envs(host.get_spec().project_directory_variables.iter().map(|name| (name, &self.root)));
        capture_output(shell, &mock_host::build_payload(host, hook, &self.root, command))
    }

    fn create_shell_command(&self, shell: &str, script: &str) -> Command {
        let mut command = gate_hosts::models::create_isolated_command(Utf8Path::new(shell));
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        for name in names.filter(|name| name.starts_with("GATEHOUSE_")) {
            command.env_remove(name);
        }
        command.args(["-c", script]).current_dir(&self.root);
        command.env("PATH", &self.search_path).env("GIT_CONFIG_NOSYSTEM", "1");
        let isolated_paths =
            [("GIT_CONFIG_GLOBAL", "gitconfig"), ("XDG_CONFIG_HOME", "config"), ("XDG_STATE_HOME", "state")];
        // The sandbox creates the toolchains' caches in the home directory.
        command.env("HOME", self.parent_directory.join("home"));
        command.envs(isolated_paths.map(|(name, entry)| (name, self.parent_directory.join(entry))));
        command
    }
}

/// Returns the command line for `hook` with `--host generic`, using this executable's directory.
pub fn format_generic_hook_command(hook: Hook) -> Result<String> {
    Ok(format!(
        "{} --host generic",
        quote_shell_word(get_bin_directory()?.join(hook.get_program_name()).as_str())
    ))
}

fn capture_output(mut command: Command, stdin: &str) -> Result<HookOutput> {
    let program = command.get_program().display().to_string();
    let captured = gate_os::process::capture_output(
        &mut command,
        stdin.as_bytes(),
        ProcessLimits::with_cleanup(COMMAND_TIMEOUT),
    );
    let captured = captured.with_context(|| format!("cannot start {program}"))?;
    let code = captured
        .exit_reason
        .get_exit_code()
        .with_context(|| format!("{program} ended without an exit code ({})", captured.exit_reason))?;
    let decode = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok(HookOutput {
        exit_code: code.try_into()?,
        stdout: decode(&captured.stdout),
        stderr: decode(&captured.stderr),
    })
}
