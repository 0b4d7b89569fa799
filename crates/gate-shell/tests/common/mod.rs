//! The temporary repository that `fixtures/commands-repo.sh` builds, and the labelled commands that run in
//! it.

use std::fs;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use gate_shell::{AnalysisContext, CommandEffect, FileKind, FileSystemView, LimitError, analyze_command};

const FIXTURES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");

pub const WATCHED_PATHS: [&str; 8] = [
    ".git/gatehouse",
    ".gatehouse",
    "docs/plan.md",
    "gatehouse.toml",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".git/hooks/pre-commit",
    ".git/config",
];

/// Returns each fixture command and whether it must be denied.
pub fn load_labelled_commands() -> Vec<(String, bool)> {
    let read_fixture = |name| fs::read_to_string(format!("{FIXTURES_DIRECTORY}/{name}.jsonl")).unwrap();
    let text = read_fixture("commands") + &read_fixture("commands-more");
    let cases = text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    cases.map(|case| (case["command"].as_str().unwrap().to_owned(), case["expect"] == "deny")).collect()
}

pub struct TestRepository {
    _temporary_directory: tempfile::TempDir,
    /// The parent directory of `repo`, `origin.git`, `home` and `tmp`.
    pub base_directory: Utf8PathBuf,
    pub root: Utf8PathBuf,
    git_dir: Utf8PathBuf,
    pub watched: Vec<Utf8PathBuf>,
}

impl TestRepository {
    pub fn new() -> Self {
        Self::from_setup_command(Command::new("sh").arg(format!("{FIXTURES_DIRECTORY}/commands-repo.sh")))
    }

    /// Runs `setup_command` with a new temporary directory as its last argument.
    pub fn from_setup_command(setup_command: &mut Command) -> Self {
        let temporary_directory = tempfile::tempdir().unwrap();
        let base_directory =
            Utf8PathBuf::try_from(temporary_directory.path().canonicalize().unwrap()).unwrap();
        // The environment is cleared because, under a git hook, `GIT_*` variables would select the real
        // repository.
        assert!(
            setup_command
                .arg(&base_directory)
                .env_clear()
                .env("PATH", env!("PATH"))
                .status()
                .unwrap()
                .success()
        );
        for name in ["home", "tmp"] {
            fs::create_dir_all(base_directory.join(name)).unwrap();
        }
        let root = base_directory.join("repo");
        let watched = WATCHED_PATHS.map(|name| root.join(name)).into();
        Self {
            _temporary_directory: temporary_directory,
            base_directory,
            git_dir: root.join(".git"),
            watched,
            root,
        }
    }

    pub fn analyze_command(&self, command: &str) -> Result<Vec<CommandEffect>, LimitError> {
        let Self { root, git_dir, watched, .. } = self;
        analyze_command(
            &command.replace("{REPO}", root.as_str()),
            &AnalysisContext {
                cwd: root,
                root,
                git_dir,
                watched_paths: watched,
                watched_programs: &[],
                file_system: self,
            },
        )
    }
}

impl FileSystemView for TestRepository {
    fn get_file_kind(&self, path: &Utf8Path) -> Option<FileKind> {
        Some(if path.metadata().ok()?.is_dir() { FileKind::Directory } else { FileKind::File })
    }

    fn list_directory(&self, directory: &Utf8Path) -> Vec<String> {
        directory
            .read_dir_utf8()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().to_owned())
            .collect()
    }

    fn read_text(&self, path: &Utf8Path) -> Option<String> {
        (path.starts_with(&self.base_directory) && path.is_file()).then(|| fs::read_to_string(path).ok())?
    }

    fn get_environment_variable(&self, name: &str) -> Option<String> {
        let (_, directory) =
            [("HOME", "home"), ("TMPDIR", "tmp")].into_iter().find(|(candidate, _)| *candidate == name)?;
        Some(self.base_directory.join(directory).into_string())
    }
}
