//! Decides whether a Rust file is compiled only for tests, from the `mod` items that declare it.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use super::commit_tree::{CommitTree, get_parent};
use super::splice::{ModuleDeclaration, list_module_declarations};

/// The module declarations of one commit. Each file is parsed at most once.
pub struct ModuleIndex<'a> {
    tree: &'a CommitTree<'a>,
    declarations: RefCell<HashMap<Utf8PathBuf, Vec<ModuleDeclaration>>>,
}

impl<'a> ModuleIndex<'a> {
    pub fn new(tree: &'a CommitTree<'a>) -> Self {
        Self { tree, declarations: RefCell::default() }
    }

    /// Returns `None` if no module declares `path`, as for the root of a crate.
    pub fn is_test_module(&self, path: &Utf8Path) -> Result<Option<bool>> {
        let parents = path.ancestors().skip(1).flat_map(|directory| {
            let roots = ["mod.rs", "lib.rs", "main.rs"].map(|name| directory.join(name));
            roots.into_iter().chain([directory.with_extension("rs")])
        });
        let is_test = self.search_declarations(path, parents.chain([path.to_owned()]))?;
        if is_test.is_some() || path.ends_with("lib.rs") || path.ends_with("main.rs") {
            return Ok(is_test);
        }
        // A `#[path]` attribute may be in any sibling.
        self.search_declarations(path, self.tree.list_children(get_parent(path))?.into_iter())
    }

    fn search_declarations(
        &self,
        path: &Utf8Path,
        files: impl Iterator<Item = Utf8PathBuf>,
    ) -> Result<Option<bool>> {
        let (mut cache, mut is_test) = (self.declarations.borrow_mut(), None);
        for file in files.filter(|file| file.extension() == Some("rs")) {
            if !cache.contains_key(&file) {
                let text = self.tree.read_text(&file)?.unwrap_or_default();
                cache.insert(file.clone(), list_module_declarations(&file, &text));
            }
            for declaration in &cache[&file] {
                let directory = declaration.path.with_extension("");
                if declaration.is_test && (path == declaration.path || path.starts_with(&directory)) {
                    return Ok(Some(true));
                } else if path == declaration.path || path == directory.join("mod.rs") {
                    is_test = Some(false);
                }
            }
        }
        Ok(is_test)
    }
}
