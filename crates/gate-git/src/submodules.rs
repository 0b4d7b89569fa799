//! Submodules and other repositories inside the worktree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::layout::WorktreeLayout;
use gate_os::environment::read_variable;

use crate::paths::{parse_path, read_metadata, split_records};
use crate::trees::TreeEntry;
use crate::{GitRepository, build_command, build_user_command, run_search, run_without_timeout};

/// The settings in which a CI checkout keeps its credentials. A header or helper without a URL is left out,
/// because the commit chooses a submodule's host.
const ACCESS_KEY_PATTERN: &str = r"^(http|credential|url)\..+\..+$|^core\.sshcommand$";

/// Resolves the `.git` directory or `.git` file of `worktree`.
fn find_git_directory(worktree: &Path) -> Option<PathBuf> {
    let entry = worktree.join(".git");
    if !entry.is_file() {
        return entry.canonicalize().ok();
    }
    let content = fs::read(entry).ok()?;
    worktree.join(parse_path(content.strip_prefix(b"gitdir: ")?.trim_ascii_end())).canonicalize().ok()
}

/// Whether `path` is a worktree that `git worktree add` created for the repository of `layout`.
pub(crate) fn is_linked_worktree(layout: &WorktreeLayout, path: &Path) -> bool {
    find_git_directory(&layout.root.as_std_path().join(path)).is_some_and(|directory| {
        directory.parent() == Some(layout.common_dir.join("worktrees").as_std_path())
    })
}

impl GitRepository {
    /// Returns `None` unless a repository is checked out at `path`.
    pub(crate) fn open_submodule(&self, path: &Path) -> Option<Self> {
        read_metadata(self.layout.root.as_std_path(), path).filter(fs::Metadata::is_dir)?;
        let root = self.layout.root.join(path.to_str()?);
        let git_directory = Utf8PathBuf::try_from(find_git_directory(root.as_std_path())?).ok()?;
        Some(Self::new(WorktreeLayout::new(root, git_directory.clone(), git_directory)))
    }

    /// Lists the roots of the repository's main and linked worktrees, except this one.
    pub fn list_other_worktrees(&self) -> Vec<Utf8PathBuf> {
        let common_directory = &self.layout.common_dir;
        let entries = common_directory.join("worktrees").read_dir_utf8().into_iter().flatten().flatten();
        let read_link = |directory: &Utf8Path| {
            Some(directory.join(fs::read_to_string(directory.join("gitdir")).ok()?.trim_end()))
        };
        let links = entries.filter_map(|entry| read_link(entry.path())).chain([common_directory.clone()]);
        links
            .filter_map(|link| link.parent()?.canonicalize_utf8().ok())
            .filter(|root| *root != self.layout.root)
            .collect()
    }

    /// Returns the path and the repository of each submodule that is checked out in the worktree.
    pub fn list_initialized_submodules(&self) -> Result<Vec<(Utf8PathBuf, Self)>> {
        if !self.layout.root.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        let paths = self.list_submodule_paths("--file=.gitmodules")?.into_iter();
        let is_inside = |path: &PathBuf| {
            path.file_name().is_some()
                && path.components().all(|part| matches!(part, std::path::Component::Normal(_)))
        };
        Ok(paths
            .filter(is_inside)
            .filter_map(|path| Some((path.clone().try_into().ok()?, self.open_submodule(&path)?)))
            .collect())
    }

    /// Points `core.worktree` of a submodule back at its worktree; `git mv` changes that setting.
    pub(crate) fn reattach_worktree(&self) -> Result<()> {
        let mut config = git2::Config::open(self.layout.git_dir.join("config").as_std_path())?;
        if config.get_path("core.worktree").is_ok() {
            let WorktreeLayout { root, git_dir, .. } = &self.layout;
            let shared_count = root.iter().zip(git_dir).take_while(|(left, right)| left == right).count();
            let relative: Utf8PathBuf = git_dir
                .iter()
                .skip(shared_count)
                .map(|_| "..")
                .chain(root.iter().skip(shared_count))
                .collect();
            config.set_str("core.worktree", relative.as_str())?;
        }
        Ok(())
    }

    /// Returns the gitlinks that `to` adds to `from` without an entry in `.gitmodules`. No clone can check them out.
    pub fn find_stray_gitlinks(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        let is_gitlink = |entry: Option<TreeEntry>| entry.is_some_and(TreeEntry::is_gitlink);
        let changes = self.diff_commits(from, to)?.into_iter();
        let added = changes.filter(|change| is_gitlink(change.after) && !is_gitlink(change.before));
        let mut paths: Vec<_> = added.map(|change| change.path).collect();
        if !paths.is_empty()
            && let Some(modules) = self.find_entry(to, Path::new(".gitmodules"))?
        {
            let registered = self.list_submodule_paths(&format!("--blob={}", modules.id))?;
            paths.retain(|path| !registered.contains(path));
        }
        Ok(paths)
    }

    /// Lists the paths in a `.gitmodules` file. `source` is the option by which `git config` finds that file.
    pub(crate) fn list_submodule_paths(&self, source: &str) -> Result<Vec<PathBuf>> {
        let arguments = ["config", source, "-z", "--get-regexp", r"^submodule\..*\.path$"];
        let stdout = run_search(&mut build_command(&self.layout, &arguments), b"")?;
        let values =
            split_records(&stdout).filter_map(|record| record.splitn(2, |byte| *byte == b'\n').nth(1));
        Ok(values.map(parse_path).collect())
    }

    /// Fetches `commit` of the submodule at `path` into a repository under `directory`. `source` is the
    /// option by which `git config` finds `.gitmodules`. Returns `None` if its `update` setting is `none`.
    pub(crate) fn fetch_submodule(
        &self,
        source: &str,
        path: &Path,
        commit: &str,
        directory: &Utf8Path,
    ) -> Result<Option<Self>> {
        let key = self.run_for_text(&[
            "config",
            source,
            "--name-only",
            "--fixed-value",
            "--get-regexp",
            r"^submodule\..*\.path$",
            &path.to_string_lossy(),
        ])?;
        let section = key.trim_end_matches("path");
        let read_setting =
            |name: &str| self.run_for_text(&["config", "--default", "", &format!("{section}{name}")]);
        // Only the user's own config can leave a submodule out; `.gitmodules` comes from the commit.
        if read_setting("update")? == "none" {
            return Ok(None);
        }
        let mut url = read_setting("url")?;
        if url.is_empty() {
            url = self.run_for_text(&["config", source, &format!("{section}url")])?;
        }
        if url.starts_with("./") || url.starts_with("../") {
            let base =
                self.run_for_text(&["config", "--default", self.layout.root.as_str(), "remote.origin.url"])?;
            url = resolve_relative_url(&base, &url);
        }
        let root = directory.join(Digest::compute_short_hash(&url));
        let submodule = Self::new(WorktreeLayout::new(root.clone(), root.join(".git"), root.join(".git")));
        fs::create_dir_all(&root)?;
        let access_variables = self.export_access_settings()?;
        let run_git = |arguments: &[&str]| {
            // Like `git submodule`, this refuses the protocols that a URL from a commit must not use.
            let mut git = build_user_command(&root, arguments);
            run_without_timeout(git.env("GIT_PROTOCOL_FROM_USER", "0").envs(access_variables.clone()))
        };
        run_git(&["init", "-q"])?;
        if run_git(&["cat-file", "-e", commit]).is_err() {
            run_git(&["config", "--", "remote.origin.url", &url])?;
            run_git(&["fetch", "-q", "--tags", "origin", commit])?;
        }
        Ok(Some(submodule))
    }

    /// Returns the environment variables that give another repository this one's [`ACCESS_KEY_PATTERN`] settings.
    /// They are not written to its config, which a check could read.
    fn export_access_settings(&self) -> Result<Vec<(String, String)>> {
        let arguments = ["config", "--local", "--includes", "-z", "--get-regexp", ACCESS_KEY_PATTERN];
        let stdout = run_search(&mut build_command(&self.layout, &arguments), b"")?;
        let mut count: usize = read_variable("GIT_CONFIG_COUNT").map_or(Ok(0), |count| count.parse())?;
        let mut variables = Vec::new();
        for record in split_records(&stdout).map(String::from_utf8_lossy) {
            let (key, value) = record.split_once('\n').unwrap_or((&record, "true"));
            variables.push((format!("GIT_CONFIG_KEY_{count}"), key.to_owned()));
            variables.push((format!("GIT_CONFIG_VALUE_{count}"), value.to_owned()));
            count += 1;
        }
        variables.push(("GIT_CONFIG_COUNT".into(), count.to_string()));
        Ok(variables)
    }
}

/// Resolves a submodule's `relative_url` against `base_url`, which git treats as a directory.
fn resolve_relative_url(base_url: &str, relative_url: &str) -> String {
    let mut url = format!("{}/", base_url.trim_end_matches('/'));
    for segment in relative_url.split('/').filter(|segment| *segment != ".") {
        match segment {
            ".." => url.truncate(url.trim_end_matches('/').rfind(['/', ':']).map_or(0, |index| index + 1)),
            _ => url += &format!("{segment}/"),
        }
    }
    url.trim_end_matches('/').to_owned()
}
