//! The temporary directory of one review, and the prompt that lists its files.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use camino::{Utf8Path, Utf8PathBuf};
use gate_os::environment::{get_state_directory, write_in_state_directory};
use tempfile::TempDir;

use super::ModelRequest;
use super::failure::add_path_context;

/// Starts every prompt, so that none starts with a `/command`. The mock model identifies a reviewer by it.
const PREAMBLE: &str = "You are being consulted by gatehouse. Read what you need and change nothing.";
/// Clients reject or truncate a prompt of 1 MiB or more, and a model's context window is smaller still.
const MAX_PROMPT_BYTES: usize = 400_000;
const STALE_DIRECTORY_AGE: Duration = Duration::from_hours(72);

/// A directory that only its owner can access. It is removed on drop.
pub struct ReviewDirectory {
    path: Utf8PathBuf,
    /// The file names that some client loads as instructions.
    autoloaded_names: Vec<&'static str>,
    _temp_directory: TempDir,
}

impl ReviewDirectory {
    /// Creates the directory in the user's state directory. Clients also load settings from ancestor
    /// directories, and a sandboxed builder or check can write to the temporary and cache directories.
    pub(crate) fn create_in_state_directory(autoloaded_names: Vec<&'static str>) -> io::Result<Self> {
        let state_directory = get_state_directory()
            .ok_or_else(|| io::Error::other("neither HOME nor XDG_STATE_HOME is set"))?;
        let create_directory = |directory: &Utf8Path| {
            let parent = directory.join("reviewers");
            fs::create_dir_all(&parent)?;
            // Remove the stale directories of hook processes that were killed.
            for entry in fs::read_dir(&parent)?.flatten() {
                let age =
                    entry.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
                if matches!(age, Ok(Ok(age)) if age > STALE_DIRECTORY_AGE) {
                    let _ = fs::remove_dir_all(entry.path());
                }
            }
            Self::create_in_directory(parent.as_std_path(), autoloaded_names.clone())
        };
        write_in_state_directory(&state_directory, create_directory)
            .map_err(add_path_context(&state_directory))
    }

    pub(crate) fn create_in_temp_directory(autoloaded_names: Vec<&'static str>) -> io::Result<Self> {
        Self::create_in_directory(&env::temp_dir(), autoloaded_names)
    }

    fn create_in_directory(parent: &Path, autoloaded_names: Vec<&'static str>) -> io::Result<Self> {
        let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let directory =
            tempfile::Builder::new().prefix("review-").permissions(owner_only).tempdir_in(parent)?;
        let path = directory.path().canonicalize()?.try_into().map_err(io::Error::other)?;
        Ok(Self { path, autoloaded_names, _temp_directory: directory })
    }

    pub fn as_path(&self) -> &Utf8Path {
        &self.path
    }

    pub(super) fn is_autoloaded(&self, file_name: &str) -> bool {
        self.autoloaded_names.iter().any(|name| name.eq_ignore_ascii_case(file_name))
    }

    /// Returns the absolute path for `relative_path`, and creates its parent directories. Appends
    /// `.quoted` to a file name that a client would load as instructions.
    fn prepare_path(&self, relative_path: &Utf8Path) -> io::Result<Utf8PathBuf> {
        let file_name = relative_path.file_name().unwrap_or_default();
        let suffix = if self.is_autoloaded(file_name) { ".quoted" } else { "" };
        let path = self.path.join(format!("{relative_path}{suffix}"));
        fs::create_dir_all(path.parent().unwrap_or(&self.path)).map_err(add_path_context(&path))?;
        Ok(path)
    }

    /// Creates the file `name`, which must not exist, and returns its absolute path.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<Utf8PathBuf> {
        let path = self.prepare_path(name.as_ref())?;
        let mut file = fs::File::create_new(&path).map_err(add_path_context(&path))?;
        io::Write::write_all(&mut file, content.as_ref()).map_err(add_path_context(&path))?;
        Ok(path)
    }

    /// Writes `request.attachments`, and returns the prompt section that lists their paths and `repository`.
    pub fn write_attachments(&self, request: &ModelRequest, repository: &Utf8Path) -> io::Result<String> {
        let mut section = format!("\n\n## Where things are\n\nThe repository: {repository}\n");
        for (name, content) in request.attachments {
            if Utf8Path::new(name).file_name() != Some(name) {
                return Err(io::Error::other(format!("the attachment `{name}` is not a plain file name")));
            }
            let path = self.write_file(&format!("attachments/{name}"), "")?;
            let mut source = content;
            io::Seek::rewind(&mut source)?;
            let size = io::copy(&mut source, &mut std::fs::File::create(&path)?)?;
            section += &format!("The attachment {name} ({size} bytes): {path}\n");
        }
        Ok(section)
    }

    /// Builds an agent client's stdin. A prompt over [`MAX_PROMPT_BYTES`] is passed in a file.
    pub fn build_prompt(&self, request: &ModelRequest, repository: &Utf8Path) -> io::Result<String> {
        if request.prompt.len() > MAX_PROMPT_BYTES {
            return self.build_indirect_prompt(request, repository);
        }
        Ok(format!("{PREAMBLE}\n\n{}{}", request.prompt, self.describe_locations(request, repository)?))
    }

    fn describe_locations(&self, request: &ModelRequest, repository: &Utf8Path) -> io::Result<String> {
        Ok(format!(
            "{}That repository is a copy without git history, ignored files or sealed files. In it, a symlink \
             is a text file that names its target, and {} has the suffix .quoted.\n",
            self.write_attachments(request, repository)?,
            self.autoloaded_names.join(" or ")
        ))
    }

    /// Writes `request.prompt` to `request.md`, and builds a prompt that refers to that file.
    pub fn build_indirect_prompt(&self, request: &ModelRequest, repository: &Utf8Path) -> io::Result<String> {
        let locations = self.describe_locations(request, repository)?;
        let (path, line_count) =
            (self.write_file("request.md", request.prompt)?, request.prompt.lines().count());
        Ok(format!(
            "{PREAMBLE}\n\nThe request is in a file. Read all {line_count} lines of it, \
             in pieces, and then do as it asks.\nThe request: {path}{locations}"
        ))
    }
}
