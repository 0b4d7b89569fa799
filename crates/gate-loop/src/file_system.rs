//! Implements file system access and path resolution for the analysis of tool calls.

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::call::PathResolver;
use gate_os::disk::{self, read_file};
use gate_shell::{FileKind, FileSystemView};

use crate::Worktree;

/// The real file system and environment, as the shell analysis reads them.
pub struct FileSystem;

impl FileSystemView for FileSystem {
    fn get_file_kind(&self, path: &Utf8Path) -> Option<FileKind> {
        path.metadata()
            .ok()
            .map(|metadata| if metadata.is_dir() { FileKind::Directory } else { FileKind::File })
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
        String::from_utf8(read_file(path, 1 << 20).ok()??).ok()
    }

    fn get_environment_variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }
}

impl PathResolver for Worktree {
    fn resolve_path(&self, path: &Utf8Path) -> Utf8PathBuf {
        disk::resolve_path(path)
    }

    fn is_loop_repository(&self, directory: &Utf8Path) -> bool {
        let git_dir = &self.layout.git_dir;
        directory == self.layout.root
            || directory == git_dir
            || Self::list_enclosing(directory)
                .next()
                .is_some_and(|worktree| worktree.layout.git_dir == *git_dir)
    }
}
