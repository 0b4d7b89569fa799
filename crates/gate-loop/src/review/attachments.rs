//! Sanitizes texts for the reviewer, and inlines short ones in the prompt and attaches long ones as files.

use std::fs::File;
use std::io::{Read, Seek};

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gate_core::gate_id::GateId;
use gate_core::sanitize::sanitize_stream;
use gate_git::{GitRepository, PATCH_SIZE_LIMIT, PatchOutcome};
use tempfile::{SpooledData, SpooledTempFile};

use crate::stop_error::StopError;

/// The maximum size of an inlined text. A longer one becomes an attachment.
const MAX_INLINE_BYTES: usize = 60_000;

/// The name and the unlinked temporary file of each attachment.
#[derive(Default)]
pub struct ReviewAttachments(pub Vec<(String, File)>);

impl ReviewAttachments {
    /// Returns the text for the prompt: `text` itself, or a reference to the attachment `name`.
    pub fn add_text(&mut self, name: &str, text: &str) -> Result<String> {
        self.add_stream(name, text.as_bytes())
    }

    /// Like [`Self::add_text`], for the patch from the commit `base` to `head`, without `sealed_paths`.
    pub fn add_patch(
        &mut self,
        name: &str,
        git: &GitRepository,
        base: &str,
        head: &str,
        sealed_paths: &[Utf8PathBuf],
    ) -> Result<String, StopError> {
        // The patch is buffered first, so that git's timeout and the size limit apply before it is sanitized.
        let mut patch = SpooledTempFile::new(MAX_INLINE_BYTES);
        if let PatchOutcome::TooLarge(path) = git.write_patch(base, head, sealed_paths, &mut patch)? {
            let cause = path.map(|path| format!(" with `{path}`")).unwrap_or_default();
            let problem = format!("the diff exceeds the limit of {} MiB{cause}", PATCH_SIZE_LIMIT >> 20);
            let remedy = "remove generated files and data from the branch, or ask the user to split the work";
            return Err(GateId::Review01.build_refusal(problem, remedy).into());
        }
        patch.rewind().context("cannot read the diff")?;
        Ok(self.add_stream(name, patch)?)
    }

    fn add_stream(&mut self, name: &str, content: impl Read) -> Result<String> {
        let mut sanitized = SpooledTempFile::new(MAX_INLINE_BYTES);
        sanitize_stream(content, &mut sanitized)
            .with_context(|| format!("cannot write the attachment {name}"))?;
        match sanitized.into_inner() {
            SpooledData::InMemory(text) => Ok(String::from_utf8(text.into_inner())?.trim_end().to_owned()),
            SpooledData::OnDisk(file) => {
                let size = file.metadata()?.len();
                self.0.push((name.to_owned(), file));
                Ok(format!("[{size} bytes: read the attached file {name}, all of it]"))
            }
        }
    }
}
