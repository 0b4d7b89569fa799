//! Reads and atomically writes files, and resolves paths.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};

use anyhow::{Context, Result};
use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use gate_core::call::normalize_path;
use gate_core::text::MAX_DOCUMENT_BYTES;

/// Linux's `PATH_MAX`. A longer path cannot be opened, so it needs no resolution.
const MAX_PATH_LENGTH: usize = 4096;
/// Linux's limit on the number of symlinks in one path lookup.
const MAX_SYMLINK_COUNT: u32 = 40;
const PRIVATE_FILE_MODE: u32 = 0o600;

/// Opens the regular file at `path` and returns it with its size, or `None` if `path` does not exist.
/// Does not block if `path` is a FIFO.
pub fn open_regular_file(path: &Utf8Path) -> io::Result<Option<(File, u64)>> {
    let file = match OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        result => result?,
    };
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok(Some((file, metadata.len())))
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Returns the content of `path`, or `None` if it does not exist. Fails if it exceeds `max_bytes`.
pub fn read_file(path: &Utf8Path, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let Some((file, length)) = open_regular_file(path)? else { return Ok(None) };
    if length > max_bytes {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", max_bytes >> 20)));
    }
    // An allocation failure must return an error, because an abort would prevent the hook from replying.
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize)?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// Reads `path` as UTF-8 text of at most `MAX_DOCUMENT_BYTES`. Returns `None` if it does not exist.
pub fn read_document(path: &Utf8Path) -> io::Result<Option<String>> {
    let decode_text = |bytes| {
        String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
    };
    read_file(path, MAX_DOCUMENT_BYTES)?.map(decode_text).transpose()
}

/// Atomically replaces `path` with a file that contains `content`. A symlink is replaced, not followed.
pub fn write_atomically(path: &Utf8Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_if_changed(path, content.as_ref(), 0o666, |_| Ok(()))
}

/// Like [`write_atomically`], but creates the file with mode 0600.
pub fn write_privately(path: &Utf8Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_if_changed(path, content.as_ref(), PRIVATE_FILE_MODE, |_| Ok(()))
}

/// Like [`write_privately`], but syncs `content` to disk so that it survives a power failure.
pub fn write_durably(path: &Utf8Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_if_changed(path, content.as_ref(), PRIVATE_FILE_MODE, File::sync_data)
}

/// Creates `path` and its missing parents with mode 0700, or restricts an existing `path` to its owner.
pub fn create_private_directory(path: &Utf8Path) -> Result<()> {
    let result = match path.symlink_metadata() {
        Ok(existing) if existing.is_dir() && existing.permissions().mode() & 0o077 != 0 => {
            fs::set_permissions(path, Permissions::from_mode(existing.permissions().mode() & !0o077))
        }
        _ => DirBuilder::new().recursive(true).mode(0o700).create(path),
    };
    result.with_context(|| format!("cannot create {path}"))
}

/// Calls [`replace_file`] unless `path` already contains `content`. Also replaces an empty directory.
fn write_if_changed(
    path: &Utf8Path,
    content: &[u8],
    mode: u32,
    sync_file: fn(&File) -> io::Result<()>,
) -> Result<()> {
    let is_unchanged = !path.is_symlink()
        && read_file(path, content.len() as u64).is_ok_and(|existing| existing.as_deref() == Some(content));
    if is_unchanged {
        return Ok(());
    }
    let prepare_rename = |file: &File| {
        sync_file(file)?;
        let is_directory = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if is_directory { fs::remove_dir(path) } else { Ok(()) }
    };
    replace_file(path, content, mode, prepare_rename).with_context(|| format!("cannot write {path}"))
}

/// Writes `content` to a temporary file with `mode` (masked by the umask), passes that file to
/// `prepare_rename`, and renames it to `path`. Creates missing parent directories.
pub fn replace_file(
    path: &Utf8Path,
    content: &[u8],
    mode: u32,
    prepare_rename: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let prefix = format!("{}.", path.file_name().unwrap_or_default());
    // Unlike `tempfile_in`, `make_in` does not add the random file name to error messages.
    let create_file = || {
        tempfile::Builder::new().prefix(&prefix).suffix(".tmp").make_in(directory, |temp_path| {
            OpenOptions::new().write(true).create_new(true).mode(mode).open(temp_path)
        })
    };
    let temp_file = create_file().or_else(|_| fs::create_dir_all(directory).and_then(|()| create_file()))?;
    temp_file.as_file().write_all(content)?;
    prepare_rename(temp_file.as_file())?;
    temp_file.persist(path)?;
    Ok(())
}

/// Resolves every symlink in the absolute `path`, including dangling ones. `path` need not exist.
pub fn resolve_path(path: &Utf8Path) -> Utf8PathBuf {
    if path.as_str().len() > MAX_PATH_LENGTH {
        return normalize_path(path);
    }
    let resolved = follow_symlinks(Utf8PathBuf::new(), path, &mut 0);
    if cfg!(target_os = "macos") { canonicalize_case(resolved) } else { resolved }
}

/// Appends the components of `path` to `resolved`, and counts the followed symlinks in `symlink_count`.
fn follow_symlinks(mut resolved: Utf8PathBuf, path: &Utf8Path, symlink_count: &mut u32) -> Utf8PathBuf {
    for component in path.components() {
        match component {
            Utf8Component::CurDir => {}
            Utf8Component::ParentDir => drop(resolved.pop()),
            Utf8Component::Normal(name) => {
                resolved.push(name);
                if let Some(target) =
                    resolved.read_link_utf8().ok().filter(|_| *symlink_count < MAX_SYMLINK_COUNT)
                {
                    *symlink_count += 1;
                    resolved.pop();
                    resolved = follow_symlinks(resolved, &target, symlink_count);
                }
            }
            root => resolved.push(root),
        }
    }
    resolved
}

/// Converts the existing prefix of `path` to the letter case stored by a case-insensitive file system.
fn canonicalize_case(path: Utf8PathBuf) -> Utf8PathBuf {
    let canonicalize_prefix = |prefix: &Utf8Path| {
        let suffix = path.strip_prefix(prefix).ok()?;
        Some(prefix.canonicalize_utf8().ok()?.components().chain(suffix.components()).collect())
    };
    path.ancestors().find_map(canonicalize_prefix).unwrap_or_else(|| path.clone())
}

/// Recursively lists the files at or under `path`, sorted by path.
pub fn list_files(path: &Utf8Path) -> io::Result<Vec<Utf8PathBuf>> {
    if !path.is_dir() {
        return Ok(path.exists().then(|| path.to_owned()).into_iter().collect());
    }
    let mut files = Vec::new();
    for entry in path.read_dir_utf8()? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => files.extend(list_files(entry.path())?),
            false => files.push(entry.into_path()),
        }
    }
    files.sort();
    Ok(files)
}
