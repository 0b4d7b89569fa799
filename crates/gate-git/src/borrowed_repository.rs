//! Gives a checkout a `.git` of its own, so that tools can read its status, tags and history.

use std::fmt::Write;
use std::fs;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::facts::HeadState;

use crate::{WrittenRepository, build_command, run_for_output};

const SHA256_HEX_LENGTH: usize = 64;

impl WrittenRepository {
    pub fn get_object_directory(&self) -> Utf8PathBuf {
        self.git.layout.common_dir.join("objects")
    }

    /// Creates `.git` in the checkout, which must not have one. It borrows the objects in `object_directory`,
    /// and has none of the original's configuration, since a remote's URL may contain a token.
    /// `excluded_paths` are ignored in addition to those in `.gitignore`.
    pub fn write_git_directory(
        &self,
        object_directory: &Utf8Path,
        excluded_paths: &[&Utf8Path],
    ) -> Result<()> {
        let directory = self.target.root.join(".git");
        fs::create_dir(&directory)?;
        for name in ["objects/info", "refs", "info"] {
            fs::create_dir_all(directory.join(name))?;
        }
        let branch_ref = match self.git.read_head_state()? {
            HeadState::OnBranch(branch) => Some(format!("refs/heads/{branch}")),
            _ => None,
        };
        let mut packed_refs: String =
            branch_ref.iter().map(|name| format!("{} {name}\n", self.commit)).collect();
        let has_all_objects = object_directory == self.get_object_directory();
        let prefixes = ["refs/tags/", "refs/heads/", "refs/remotes/"];
        for prefix in prefixes.iter().take(if has_all_objects { prefixes.len() } else { 1 }) {
            for reference in self.git.open_repository()?.references_glob(&format!("{prefix}*"))?.flatten() {
                let name = String::from_utf8_lossy(reference.name_bytes());
                if let Some(id) = reference.target().filter(|_| branch_ref.as_deref() != Some(&name)) {
                    writeln!(packed_refs, "{id} {name}")?;
                }
            }
        }
        let config = match self.commit.len() {
            SHA256_HEX_LENGTH => "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n",
            _ => "[core]\nrepositoryformatversion = 0\n",
        };
        let files = [
            ("HEAD", branch_ref.map_or_else(|| self.commit.clone(), |name| format!("ref: {name}")) + "\n"),
            ("config", config.to_owned()),
            ("packed-refs", packed_refs),
            ("objects/info/alternates", format!("{object_directory}\n")),
            ("info/exclude", excluded_paths.iter().map(|path| format!("/{path}\n")).collect()),
        ];
        for (name, content) in files {
            fs::write(directory.join(name), content)?;
        }
        fs::copy(self.target.get_index_path(), directory.join("index"))?;
        let shallow_path = self.git.layout.common_dir.join("shallow");
        if shallow_path.exists() {
            fs::copy(shallow_path, directory.join("shallow"))?;
        }
        Ok(())
    }

    /// Packs the history of the commit and the tags into `object_directory`, without any file's content.
    /// The history of `packed_commit` is already there.
    pub fn pack_history(&self, object_directory: &Utf8Path, packed_commit: Option<&str>) -> Result<()> {
        fs::create_dir_all(object_directory.join("pack"))?;
        let arguments = ["rev-list", "--objects", "--filter=blob:none", "--tags", &self.commit];
        let mut git = build_command(&self.git.layout, &arguments);
        let object_list = run_for_output(git.args(packed_commit.map(|commit| format!("^{commit}"))), b"")?;
        let pack_prefix = object_directory.join("pack/pack");
        // `pack-objects` writes its temporary file in the repository, and cannot move it to another file system.
        let mut git = build_command(&self.git.layout, &["pack-objects", "-q", pack_prefix.as_str()]);
        git.env("GIT_OBJECT_DIRECTORY", object_directory);
        run_for_output(
            git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", self.get_object_directory()),
            &object_list,
        )?;
        Ok(())
    }
}
