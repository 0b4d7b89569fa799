//! Splits of real commits into tests and source.

mod classification;
mod splicing;

use camino::Utf8Path;
use gate_checks::{ChangeSplit, OverlayEntry, split_change};
use gate_core::config::{Check, ResultFormat};
use gate_core::layout::WorktreeLayout;
use gate_git::GitRepository;

use crate::TestProject;

/// Each path with its content in the base and in the commit. Empty content is an absent file.
pub type FileVersions<'a> = &'a [(&'a str, &'a str, &'a str)];

pub struct TestChange {
    _project: TestProject,
    pub git: GitRepository,
    pub base: String,
    pub commit: String,
    pub split: ChangeSplit,
}

impl TestChange {
    pub fn new(command: &str, files: FileVersions) -> Self {
        Self::with_check(Check::new("tests", command, ResultFormat::Exit), files)
    }

    pub fn with_check(check: Check, files: FileVersions) -> Self {
        let project = TestProject::new();
        let [base, commit] = [0, 1].map(|side| {
            for (path, before, after) in files {
                let (file, text) = (project.root.join(path), [before, after][side]);
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(&file, text).unwrap();
                if text.is_empty() {
                    std::fs::remove_file(file).unwrap();
                }
            }
            let script = "git init -q && git add -Af && \
                git -c user.name=T -c user.email=t@example.com commit -qm Change --allow-empty && git rev-parse HEAD";
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", script]).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&project.root);
            String::from_utf8(shell.output().unwrap().stdout).unwrap().trim().to_owned()
        });
        let git_directory = project.root.join(".git");
        let git = GitRepository::new(WorktreeLayout::new(
            project.root.clone(),
            git_directory.clone(),
            git_directory,
        ));
        let split = split_change(&git, &[check], &base, &commit).unwrap();
        Self { _project: project, git, base, commit, split }
    }

    /// Returns the content of `path` in the original-tests run and in the original-source run.
    fn read_overlaid_file(&self, path: &str) -> [String; 2] {
        let path = Utf8Path::new(path);
        [&self.split.original_tests, &self.split.original_source].map(|overlay| {
            let read_file = |commit| self.git.read_file_at(commit, path).unwrap().unwrap_or_default();
            let content = match overlay.get(path) {
                None => read_file(&self.commit),
                Some(OverlayEntry::FromCommit(commit)) => read_file(commit),
                Some(OverlayEntry::Content(content)) => content.clone(),
                Some(_) => Vec::new(),
            };
            String::from_utf8(content).unwrap()
        })
    }
}
