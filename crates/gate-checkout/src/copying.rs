//! Copies untracked entries, and rewrites the absolute paths in them. An editable install would otherwise
//! import the worktree's code from the copy.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::call::normalize_path;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use crate::entry_kinds::is_node_cache;

/// The directories whose direct children may contain an absolute path: scripts, `.pth` files and finders.
const RELOCATED_DIRECTORIES: [&str; 4] = ["bin", ".bin", "site-packages", "node_modules"];
/// Poetry lists absolute paths in `RECORD`, and deletes those files when it reinstalls the project.
const RELOCATED_FILES: [&str; 3] = ["pyvenv.cfg", "direct_url.json", "RECORD"];
const MAX_RELOCATED_BYTES: u64 = 1 << 20;

/// Pairs of an original directory and its replacement, which are applied in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Relocation(pub Vec<(Utf8PathBuf, Utf8PathBuf)>);

impl Relocation {
    pub fn new(original: &Utf8Path, replacement: &Utf8Path) -> Self {
        Self(vec![(original.to_owned(), replacement.to_owned())])
    }

    /// Replaces each original directory in `text`, unless it is only a part of a longer name or is a URL's host.
    pub fn relocate_text(&self, text: &str) -> String {
        let is_name_character = |character: char| character.is_alphanumeric() || "_-.".contains(character);
        self.0.iter().fold(text.to_owned(), |text, (original, replacement)| {
            let (mut output, mut end) = (String::new(), 0);
            for (start, original) in text.match_indices(original.as_str()) {
                let is_whole_path = !text[..start].ends_with(is_name_character)
                    && !text[..start].ends_with(":/")
                    && !text[start + original.len()..].starts_with(is_name_character);
                output += &text[end..start];
                output += if is_whole_path { replacement.as_str() } else { original };
                end = start + original.len();
            }
            output + &text[end..]
        })
    }
}

/// Walks the entry at `root`, without `excluded_paths` and Node's result caches. No symlink is followed.
pub fn walk_entry(
    root: &Path,
    excluded_paths: &[Utf8PathBuf],
) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    WalkDir::new(root).follow_root_links(false).into_iter().filter_entry(|entry| {
        !is_node_cache(entry.path()) && excluded_paths.iter().all(|excluded| excluded != entry.path())
    })
}

pub struct TreeCopier<'a> {
    pub relocation: &'a Relocation,
    pub excluded_paths: &'a [Utf8PathBuf],
    /// Python validates a package's bytecode by the source's mtime. A build tool needs a new mtime instead.
    pub preserves_times: bool,
}

impl TreeCopier<'_> {
    /// Copies the file, symlink or directory `source` to `destination`, by reflink where the file system
    /// has one. An existing entry is never replaced or followed. Sockets and devices are skipped.
    pub fn copy_entry(&self, source: &Path, destination: &Path) -> Result<()> {
        self.copy_from_link(source, source, destination)
    }

    /// Like [`Self::copy_entry`], for a `source` that the worktree reaches through the symlink `link_path`.
    pub fn copy_from_link(&self, link_path: &Path, source: &Path, destination: &Path) -> Result<()> {
        fs::create_dir_all(destination.with_file_name(""))?;
        let join_suffix =
            |root: &Path, suffix: &Path| root.components().chain(suffix.components()).collect::<PathBuf>();
        let (mut files, mut blocked_directory) = (Vec::new(), None::<PathBuf>);
        for entry in walk_entry(source, self.excluded_paths) {
            let entry = entry?;
            let suffix = entry.path().strip_prefix(source)?;
            let target = join_suffix(destination, suffix);
            if blocked_directory.as_ref().is_some_and(|directory| target.starts_with(directory)) {
                continue;
            }
            match target.symlink_metadata() {
                Ok(existing) if !existing.is_dir() => blocked_directory = Some(target),
                Ok(_) => {}
                Err(_) if entry.file_type().is_dir() => fs::create_dir(&target)?,
                Err(_) => files.push((join_suffix(link_path, suffix), entry, target)),
            }
        }
        files.into_par_iter().try_for_each(|(logical_path, entry, target)| {
            let result = match entry.file_type() {
                kind if kind.is_symlink() => self.copy_symlink(&logical_path, entry.path(), &target),
                kind if kind.is_file() => self.copy_file(entry.path(), &target),
                _ => Ok(()),
            };
            result.with_context(|| format!("cannot copy {} to {}", entry.path().display(), target.display()))
        })
    }

    fn copy_symlink(&self, logical_path: &Path, source: &Path, destination: &Path) -> Result<()> {
        let link = source.read_link()?;
        let Some((link, logical_path)) = Utf8Path::from_path(&link).zip(Utf8Path::from_path(logical_path))
        else {
            return Ok(symlink(link, destination)?);
        };
        // A relative link that is valid only at its real location becomes absolute.
        let is_valid_here =
            logical_path == source || normalize_path(&logical_path.with_file_name(link)).exists();
        let link = if is_valid_here {
            link.into()
        } else {
            normalize_path(<&Utf8Path>::try_from(&*source.with_file_name(link))?)
        };
        Ok(symlink(self.relocation.relocate_text(link.as_str()), destination)?)
    }

    fn copy_file(&self, source: &Path, destination: &Path) -> Result<()> {
        let metadata = source.metadata()?;
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        let may_contain_paths = RELOCATED_FILES.contains(&&*name)
            || name.starts_with(".env")
            || RELOCATED_DIRECTORIES.iter().any(|directory| source.with_file_name("").ends_with(directory));
        if may_contain_paths
            && metadata.len() <= MAX_RELOCATED_BYTES
            && let Ok(text) = fs::read_to_string(source)
            && let relocated_text = self.relocation.relocate_text(&text)
            && relocated_text != text
        {
            fs::write(destination, relocated_text)?;
            return Ok(fs::set_permissions(destination, metadata.permissions())?);
        }
        fs::copy(source, destination)?;
        // `fs::copy` retains the mtime on macOS, and not on Linux.
        let time = if self.preserves_times { metadata.modified()? } else { std::time::SystemTime::now() };
        Ok(File::open(destination)?.set_modified(time)?)
    }
}
