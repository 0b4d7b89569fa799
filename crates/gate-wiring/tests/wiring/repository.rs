//! A temporary git repository whose paths require shell quoting.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use camino::{Utf8Path, Utf8PathBuf};
use gate_hosts::{Hook, Host};
use gate_wiring::{InstallReport, WorktreePaths};

pub const CLAUDE_SETTINGS: &str = ".claude/settings.local.json";
pub const CODEX_HOOKS: &str = ".codex/hooks.json";
pub const GEMINI_SETTINGS: &str = ".gemini/settings.json";
pub const PRE_COMMIT_PROGRAM: &str = "gatehouse-pre-commit";

pub struct TestRepository {
    pub worktree: WorktreePaths,
    pub home: Utf8PathBuf,
    pub bin_directory: Utf8PathBuf,
    _temp_directory: tempfile::TempDir,
}

impl TestRepository {
    pub fn new() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let home = Utf8Path::from_path(temp_directory.path()).unwrap().canonicalize_utf8().unwrap();
        let repository = Self {
            worktree: build_worktree_paths(home.join("my répo")),
            bin_directory: home.join("it's $HOME/bin"),
            home,
            _temp_directory: temp_directory,
        };
        repository.write_file("README", "text\n");
        repository
            .write_file(repository.home.join(".gitconfig"), "[user]\nname = t\nemail = t@example.com\n");
        repository.assert_shell_succeeds("git init -q && git add . && git commit -qm first");
        Hook::ALL.iter().for_each(|hook| repository.write_program(hook.get_program_name(), "exit 0"));
        repository.write_program(PRE_COMMIT_PROGRAM, "echo gatehouse >&2");
        repository
    }

    pub fn install_wiring(&self) -> InstallReport {
        gate_wiring::install_wiring(&self.worktree, &Host::AGENTS, &self.bin_directory).unwrap()
    }

    pub fn uninstall_wiring(&self) -> InstallReport {
        gate_wiring::uninstall_wiring(&self.worktree).unwrap()
    }

    pub fn write_file(&self, path: impl AsRef<Utf8Path>, text: &str) {
        let path = self.worktree.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes an executable file from a child process. A file that any thread of this process has open for
    /// writing cannot be executed (`ETXTBSY`).
    pub fn write_script(&self, path: impl AsRef<Utf8Path>, text: &str) {
        let path = self.worktree.root.join(path);
        let shell_source = r#"mkdir -p "${1%/*}" && printf %s "$2" >"$1" && chmod +x "$1""#;
        assert!(
            Command::new("sh")
                .args(["-c", shell_source, "sh", path.as_str(), text])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn write_program(&self, name: &str, body: &str) {
        self.write_script(self.bin_directory.join(name), &format!("#!/bin/sh\n{body}\n"));
    }

    pub fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.worktree.root.join(path)).unwrap()
    }

    pub fn replace_text(&self, path: &str, old_text: &str, new_text: &str) {
        let text = self.read_file(path);
        assert!(text.contains(old_text), "no {old_text} in {text}");
        self.write_file(path, &text.replacen(old_text, new_text, 1));
    }

    pub fn add_linked_worktree(&self) -> WorktreePaths {
        self.assert_shell_succeeds("git worktree add -q ../linked");
        WorktreePaths {
            root: self.home.join("linked"),
            git_dir: self.worktree.git_dir.join("worktrees/linked"),
            ..self.worktree.clone()
        }
    }

    pub fn activate_loop(&self) {
        self.write_file(".git/gatehouse/failsafe.sh", gate_wiring::FAILSAFE_SCRIPT);
    }

    pub fn build_shell_command(&self, shell: &str, command_line: &str) -> Command {
        let mut command = Command::new(shell);
        command.args(["-c", command_line]).current_dir(&self.worktree.root).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    pub fn run_shell(&self, command_line: &str) -> Output {
        self.build_shell_command("sh", command_line).output().unwrap()
    }

    /// Asserts that `command_line` exits with code 0, and returns its stdout followed by its stderr.
    pub fn assert_shell_succeeds(&self, command_line: &str) -> String {
        let output = self.run_shell(command_line);
        assert!(output.status.success(), "{command_line}: {output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// Runs `git commit` and returns its stderr, as `Err` if a hook rejected the commit.
    pub fn create_commit(&self) -> Result<String, String> {
        let output = self.run_shell("git commit -q --allow-empty -m next");
        let stderr = String::from_utf8(output.stderr).unwrap();
        if output.status.success() { Ok(stderr) } else { Err(stderr) }
    }

    /// Returns the mode and content of every path in the repository.
    pub fn take_snapshot(&self) -> BTreeMap<Utf8PathBuf, (u32, String)> {
        let (mut entries, mut pending_paths) = (BTreeMap::new(), vec![self.worktree.root.clone()]);
        while let Some(path) = pending_paths.pop() {
            let metadata = path.symlink_metadata().unwrap();
            if metadata.is_dir() {
                pending_paths.extend(path.read_dir_utf8().unwrap().map(|entry| entry.unwrap().into_path()));
            }
            let content = path.read_link_utf8().map(Into::into).or_else(|_| fs::read_to_string(&path));
            entries.insert(path, (metadata.permissions().mode(), content.unwrap_or_default()));
        }
        entries
    }

    /// Asserts that installation is idempotent and that uninstallation reverts it, then installs again.
    pub fn assert_round_trip(&self) -> InstallReport {
        let initial_snapshot = self.take_snapshot();
        self.install_wiring();
        let installed_snapshot = self.take_snapshot();
        assert_eq!(self.install_wiring().changed, [] as [&str; 0]);
        assert_eq!(self.take_snapshot(), installed_snapshot);
        self.uninstall_wiring();
        assert_eq!(self.take_snapshot(), initial_snapshot);
        self.install_wiring()
    }
}

pub fn build_worktree_paths(root: Utf8PathBuf) -> WorktreePaths {
    WorktreePaths { git_dir: root.join(".git"), common_dir: root.join(".git"), root }
}
