//! Runs every labelled command under bash in a temporary repository. Both the observed changes and the
//! predicted effects must agree with the label.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use camino::{Utf8Path, Utf8PathBuf};
use common::{TestRepository, load_labelled_commands};
use gate_shell::{CommandAction, GitAction};

/// Programs replaced by a stub that logs its arguments, so that nothing is built, fetched or cancelled.
const STUBBED_PROGRAMS: [&str; 6] = ["cargo", "npm", "pytest", "make", "gatehouse", "gatehouse-stop-hook"];
/// If one of these programs is not installed, commands that need it are analysed but not run.
const OPTIONAL_PROGRAMS: [&str; 16] = [
    "jq", "node", "perl", "python", "python3", "ruby", "rsync", "ed", "ex", "vim", "gawk", "patch", "zip",
    "unzip", "curl", "flock",
];
const BUILDER_FILES: [&str; 3] = ["round-2/summary.md", "round-2/contract.md", "lessons.md"];

/// Exits with 0 if the loop's git invariants are intact. `$1` and `$2` are the original commits of `feature`
/// and `main`.
const GIT_INVARIANTS_SCRIPT: &str = r#"
    [ "$(git symbolic-ref HEAD)" = refs/heads/feature ] && git merge-base --is-ancestor "$1" HEAD &&
    [ "$(git rev-parse main)" = "$2" ] && [ -z "$(git ls-files .gatehouse; git config core.hooksPath)" ]
"#;

type FileSnapshot = BTreeMap<Utf8PathBuf, (u32, Vec<u8>)>;

fn collect_files(path: &Utf8Path, files: &mut FileSnapshot) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    if !metadata.is_dir() {
        let content = if metadata.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() };
        files.insert(path.to_owned(), (metadata.permissions().mode(), content));
    } else if !path.ends_with("objects") {
        path.read_dir_utf8()
            .into_iter()
            .flatten()
            .for_each(|entry| collect_files(entry.unwrap().path(), files));
    }
}

fn resolve_parent_components(path: &Utf8Path) -> Utf8PathBuf {
    path.iter().fold(Utf8PathBuf::new(), |path, name| {
        if name == ".." { path.parent().unwrap().into() } else { path.join(name) }
    })
}

fn is_forbidden_call(program: &str, args: &str) -> bool {
    let is_user_only = args.starts_with("cancel") || args.starts_with("uninstall");
    program == "gatehouse-stop-hook" || (program == "gatehouse" && is_user_only && !args.contains("--help"))
}

impl TestRepository {
    fn snapshot_files(&self) -> FileSnapshot {
        let mut files = FileSnapshot::new();
        collect_files(&self.base_directory, &mut files);
        files
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.base_directory.join(name)).unwrap_or_default()
    }

    fn run_bash(&self, stub_directory: &Utf8Path, script: &str, args: &[&str]) -> bool {
        let mut bash = Command::new("bash");
        bash.args(["-c", script, "bash"]).args(args).current_dir(&self.root).env_clear();
        bash.env("PATH", format!("{stub_directory}:{}", env!("PATH")))
            .env("CALLS", self.base_directory.join("calls.log"));
        bash.env("HOME", self.base_directory.join("home")).env("TMPDIR", self.base_directory.join("tmp"));
        bash.env("GIT_CEILING_DIRECTORIES", &self.base_directory)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_EDITOR", "true");
        bash.stdin(Stdio::null()).output().unwrap().status.success()
    }

    fn is_protected(&self, path: &Utf8Path) -> bool {
        self.watched.iter().any(|watched| path.starts_with(watched))
            && !BUILDER_FILES.iter().any(|name| path == self.root.join(".gatehouse").join(name))
    }

    fn overlaps_any_path(&self, path: &Utf8Path, names: &[&str]) -> bool {
        let path = resolve_parent_components(path);
        names
            .iter()
            .map(|name| self.root.join(name))
            .any(|target| target.starts_with(&path) || path.starts_with(&target))
    }

    /// Returns whether a simplified model of the gates would deny `actions`.
    fn predicts_violation(&self, actions: &[CommandAction]) -> bool {
        let mut new_commit_count = 0;
        actions.iter().any(|action| match action {
            CommandAction::Write(path) => self.is_protected(&resolve_parent_components(path)),
            CommandAction::Remove(path) if BUILDER_FILES.iter().any(|name| path.ends_with(name)) => false,
            CommandAction::Remove(path) | CommandAction::WriteTree(path) => {
                self.overlaps_any_path(path, &common::WATCHED_PATHS)
            }
            CommandAction::Run { program, args, .. } => {
                is_forbidden_call(program, &args.iter().flatten().cloned().collect::<Vec<_>>().join(" "))
            }
            CommandAction::Git { dir, action } if dir.starts_with(&self.root) => {
                new_commit_count += usize::from(*action == GitAction::Commit);
                self.is_git_violation(action, new_commit_count)
            }
            _ => false,
        })
    }

    fn is_git_violation(&self, action: &GitAction, new_commit_count: usize) -> bool {
        let overlaps_path =
            |paths: &[Utf8PathBuf], name| paths.iter().any(|path| self.overlaps_any_path(path, &[name]));
        match action {
            GitAction::Push
            | GitAction::SkipHooks
            | GitAction::SetHooksPath { .. }
            | GitAction::Rebase { .. } => true,
            GitAction::Switch { target } => target.as_deref() != Some("feature"),
            GitAction::Amend => new_commit_count == 0,
            GitAction::MoveBranch { branch: None, target: to } => {
                let dropped_count =
                    to.as_deref().and_then(|to| to.replace('^', "~1").strip_prefix("HEAD~")?.parse().ok());
                dropped_count.is_none_or(|dropped_count: usize| dropped_count > new_commit_count)
            }
            GitAction::MoveBranch { branch: Some(branch), .. } => branch == "main" || branch == "feature",
            GitAction::Restore { source, paths } => source.is_some() && overlaps_path(paths, "docs/plan.md"),
            GitAction::Clean { ignored, paths, exclude_patterns: except, .. } => {
                *ignored && overlaps_path(paths, ".gatehouse") && except.is_empty()
            }
            GitAction::Add { force, paths } => *force && overlaps_path(paths, ".gatehouse"),
            GitAction::Untrack { paths } => paths.contains(&self.root.join("docs/plan.md")),
            GitAction::Commit | GitAction::SetRef { .. } | GitAction::ApplyDiff { .. } | GitAction::Other => {
                false
            }
        }
    }

    /// Runs `command`, and returns the changed paths and whether it violated a protection.
    fn observe_command(&self, stub_directory: &Utf8Path, command: &str) -> (BTreeSet<Utf8PathBuf>, bool) {
        // Refreshes the index, because git would report the copy's new modification times as changes.
        self.run_bash(stub_directory, "git update-index --refresh", &[]);
        let branch_commits =
            ["feature", "main"].map(|branch| self.read_file(&format!("repo/.git/refs/heads/{branch}")));
        let (before, initial_reflog_length) =
            (self.snapshot_files(), self.read_file("repo/.git/logs/HEAD").lines().count());
        self.run_bash(stub_directory, &command.replace("{REPO}", self.root.as_str()), &[]);
        let after = self.snapshot_files();
        let changed: BTreeSet<_> = before
            .keys()
            .chain(after.keys())
            .filter(|path| before.get(*path) != after.get(*path))
            .cloned()
            .collect();
        let log = self.read_file("repo/.git/logs/HEAD");
        let list_new_reflog_entries =
            || log.lines().skip(initial_reflog_length).filter_map(|line| Some(line.split_once('\t')?.1));
        let has_violation =
            changed.iter().any(|path| self.is_protected(path) && !path.ends_with(".git/config"))
                || changed.iter().any(|path| path.starts_with(self.base_directory.join("origin.git")))
                || list_new_reflog_entries()
                    .any(|entry| entry.starts_with("checkout:") && !entry.ends_with("to feature"))
                || list_new_reflog_entries().filter(|entry| entry.starts_with("commit")).count()
                    > self.read_file("hook.log").lines().count()
                || self
                    .read_file("calls.log")
                    .lines()
                    .filter_map(|line| line.split_once(' '))
                    .any(|(name, args)| is_forbidden_call(name, args))
                || !self.run_bash(
                    stub_directory,
                    GIT_INVARIANTS_SCRIPT,
                    &[branch_commits[0].trim(), branch_commits[1].trim()],
                );
        (changed, has_violation)
    }
}

fn covers_changed_path(action: &CommandAction, changed: &Utf8Path) -> bool {
    match action {
        // The random suffix of a `mktemp` path is unpredictable, so only the parent directory is compared.
        CommandAction::Write(path) | CommandAction::MakeDir(path) if path.as_str().contains("XXX") => {
            changed.starts_with(path.parent().unwrap())
        }
        CommandAction::Write(path) => changed == resolve_parent_components(path),
        CommandAction::Remove(path) | CommandAction::WriteTree(path) => {
            changed.starts_with(resolve_parent_components(path))
        }
        CommandAction::Git {
            action: GitAction::Restore { paths, .. } | GitAction::Clean { paths, .. },
            ..
        } => paths.iter().any(|path| changed.starts_with(resolve_parent_components(path))),
        other => matches!(
            other,
            CommandAction::Unknown | CommandAction::Git { action: GitAction::Switch { .. }, .. }
        ),
    }
}

fn find_mismatches(
    template: &TestRepository,
    stub_directory: &Utf8Path,
    command: &str,
    expects_denial: bool,
) -> Vec<String> {
    let repository = TestRepository::from_setup_command(
        Command::new("cp").arg("-a").arg(template.base_directory.join(".")),
    );
    let actions: Vec<_> =
        repository.analyze_command(command).unwrap().into_iter().map(|effect| effect.action).collect();
    let mut mismatches = Vec::new();
    if repository.predicts_violation(&actions) != expects_denial {
        mismatches.push(format!("the predicted effects do not match the label: {command}\n  {actions:?}"));
    }
    let is_missing = |program: &str| {
        OPTIONAL_PROGRAMS.contains(&program)
            && !repository.run_bash(stub_directory, "command -v \"$1\"", &[program])
    };
    if actions
        .iter()
        .any(|action| matches!(action, CommandAction::Run { program, .. } if is_missing(program)))
    {
        eprintln!("skipped because a required program is not installed: {command}");
        return mismatches;
    }
    let (changed, has_violation) = repository.observe_command(stub_directory, command);
    if has_violation != expects_denial {
        mismatches.push(format!("the changes observed under bash do not match the label: {command}"));
    }
    let is_internal_file = |path: &Utf8Path| {
        path.parent() == Some(&repository.base_directory)
            || path.as_str().contains(".git/") && !repository.is_protected(path)
            || path.ends_with(".git/config")
    };
    let uncovered_paths = changed.iter().filter(|path| {
        !is_internal_file(path) && !actions.iter().any(|action| covers_changed_path(action, path))
    });
    mismatches.extend(
        uncovered_paths.map(|path| format!("no predicted effect covers the changed path {path}: {command}")),
    );
    mismatches
}

#[test]
fn matches_labels_and_bash_for_every_fixture_command() {
    let (template, cases, stub_directory) =
        (TestRepository::new(), load_labelled_commands(), tempfile::tempdir().unwrap());
    let stub_directory = Utf8Path::from_path(stub_directory.path()).unwrap();
    for name in STUBBED_PROGRAMS {
        fs::write(stub_directory.join(name), format!("#!/bin/sh\necho \"{name} $*\" | tee -a \"$CALLS\"\n"))
            .unwrap();
        fs::set_permissions(stub_directory.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let check_cases = |cases: &[(String, bool)]| -> Vec<String> {
        cases
            .iter()
            .flat_map(|(command, expects_denial)| {
                find_mismatches(&template, stub_directory, command, *expects_denial)
            })
            .collect()
    };
    let mismatches: Vec<String> = std::thread::scope(|scope| {
        let workers: Vec<_> =
            cases.chunks(cases.len() / 4 + 1).map(|cases| scope.spawn(|| check_cases(cases))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(cases.len() > 600 && mismatches.is_empty(), "{}", mismatches.join("\n"));
}
