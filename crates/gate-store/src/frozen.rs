//! Stores plans, configs, verdicts and check results as frozen files, named by digest. All except plans
//! are compressed, so that a repository-wide search and replace cannot modify them.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use flate2::Compression;
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use gate_core::digest::Digest;
use gate_os::disk;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::LoopStore;

const FROZEN_DIRECTORY: &str = "frozen";

fn read_all_bytes(mut stream: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).map(|_| bytes)
}

impl LoopStore {
    pub fn get_frozen_path(&self, digest: &Digest) -> Utf8PathBuf {
        self.get_path(FROZEN_DIRECTORY).join(digest.as_str())
    }

    pub fn freeze_content(&self, content: impl AsRef<[u8]>) -> Result<Digest> {
        self.write_compressed(content.as_ref(), |path, bytes| disk::write_durably(path, bytes))
    }

    /// Like [`Self::freeze_content`], but does not sync to disk. Use it if the original file is retained.
    pub fn freeze_without_sync(&self, content: impl AsRef<[u8]>) -> Result<Digest> {
        self.write_compressed(content.as_ref(), |path, bytes| disk::write_privately(path, bytes))
    }

    /// Stores `text` uncompressed, so that the user can read the plan without gatehouse.
    pub fn freeze_plan(&self, text: impl AsRef<[u8]>) -> Result<Digest> {
        let digest = Digest::from_content(&text);
        disk::create_private_directory(&self.get_path(FROZEN_DIRECTORY))?;
        disk::write_durably(&self.get_frozen_path(&digest), text)?;
        Ok(digest)
    }

    fn write_compressed(
        &self,
        content: &[u8],
        write_file: fn(&Utf8Path, &[u8]) -> Result<()>,
    ) -> Result<Digest> {
        let digest = Digest::from_content(content);
        disk::create_private_directory(&self.get_path(FROZEN_DIRECTORY))?;
        write_file(
            &self.get_frozen_path(&digest),
            &read_all_bytes(ZlibEncoder::new(content, Compression::fast()))?,
        )?;
        Ok(digest)
    }

    pub fn freeze_json(&self, value: &impl Serialize) -> Result<Digest> {
        self.freeze_content(serde_json::to_vec(value)?)
    }

    pub fn load_frozen(&self, digest: &Digest) -> Result<Vec<u8>> {
        let path = self.get_frozen_path(digest);
        let bytes = disk::read_file(&path, u64::MAX)?.with_context(|| format!("{path} is missing"))?;
        let content = read_all_bytes(ZlibDecoder::new(&bytes[..])).unwrap_or(bytes);
        ensure!(Digest::from_content(&content) == *digest, "{path} does not match its hash");
        Ok(content)
    }

    pub fn load_frozen_text(&self, digest: &Digest) -> Result<String> {
        Ok(String::from_utf8(self.load_frozen(digest)?)?)
    }

    pub fn load_frozen_json<T: DeserializeOwned>(&self, digest: &Digest) -> Result<T> {
        Ok(serde_json::from_slice(&self.load_frozen(digest)?)?)
    }
}
