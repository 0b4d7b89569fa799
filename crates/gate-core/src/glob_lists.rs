//! The globs of `protect` or `allow`, with one list for each config layer.

use camino::Utf8Path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::globs::matches_path;

/// Lists of globs. Each is matched separately, so a `!` entry applies only within its own list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "StoredGlobs", into = "StoredGlobs")]
pub struct GlobLists(Vec<Vec<String>>);

/// A list of globs, or one such list for each config layer.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of globs")]
enum StoredGlobs {
    Single(Vec<String>),
    Layered(Vec<Vec<String>>),
}

impl From<StoredGlobs> for GlobLists {
    fn from(stored: StoredGlobs) -> Self {
        let lists = match stored {
            StoredGlobs::Single(globs) => vec![globs],
            StoredGlobs::Layered(lists) => lists,
        };
        Self(lists.into_iter().filter(|globs| !globs.is_empty()).collect())
    }
}

impl From<GlobLists> for StoredGlobs {
    fn from(GlobLists(lists): GlobLists) -> Self {
        if lists.len() > 1 { Self::Layered(lists) } else { Self::Single(lists.concat()) }
    }
}

impl GlobLists {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the lists, none of which is empty.
    pub fn get_lists(&self) -> &[Vec<String>] {
        &self.0
    }

    pub fn list_globs(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flatten()
    }

    pub fn add_list(&mut self, globs: Vec<String>) {
        self.0.extend((!globs.is_empty()).then_some(globs));
    }

    /// Returns whether any list matches `relative_path`, which is how `protect` adds up.
    pub fn matches_any(&self, relative_path: &Utf8Path) -> bool {
        self.0.iter().any(|globs| matches_path(globs, relative_path))
    }

    /// Returns whether every list matches `relative_path`, which is how `allow` adds up. True if there is no list.
    pub fn matches_all(&self, relative_path: &Utf8Path) -> bool {
        self.0.iter().all(|globs| matches_path(globs, relative_path))
    }
}
