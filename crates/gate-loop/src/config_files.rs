//! Reads config files, and the files that they extend, from the file system.

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{CONFIG_FILE_NAME, Config};
use gate_core::config_layers::{ConfigLayer, ConfigSource, expand_extends};
use gate_core::layout::WorktreeLayout;
use gate_os::{disk, environment};

use crate::Worktree;

/// The file system. Paths are absolute or under `~/`, and the layout only shortens their names.
pub struct DiskSource<'a>(pub &'a WorktreeLayout);

fn expand_home(path: &Utf8Path) -> Utf8PathBuf {
    let expanded = environment::read_variable("HOME").zip(path.strip_prefix("~").ok());
    expanded
        .map_or_else(|| path.to_owned(), |(home, relative_path)| Utf8PathBuf::from(home).join(relative_path))
}

impl ConfigSource for DiskSource<'_> {
    fn read_text(&self, path: &Utf8Path) -> Result<Option<String>, String> {
        disk::read_document(&expand_home(path)).map_err(|error| error.to_string())
    }

    fn format_name(&self, path: &Utf8Path) -> String {
        self.0.to_display_path(&expand_home(path)).to_string()
    }
}

pub fn get_user_config_path() -> Option<Utf8PathBuf> {
    Some(environment::get_user_directory("XDG_CONFIG_HOME", ".config")?.join("gatehouse/config.toml"))
}

pub fn read_user_layers(layout: &WorktreeLayout) -> Result<Vec<ConfigLayer>, String> {
    let Some(path) = get_user_config_path() else { return Ok(Vec::new()) };
    let files = expand_extends(&DiskSource(layout), &path)?;
    Ok(files.into_iter().map(|(_, layer)| layer).collect())
}

/// Merges, in increasing precedence, the defaults, the user's config, the project's config and `options`.
/// The result's `extends` lists every file that the project's config extends, relative to the root if inside it.
pub fn read_config(worktree: &Worktree, options: toml::Table) -> Result<Config, String> {
    let layout = &worktree.layout;
    let files = expand_extends(&DiskSource(layout), &layout.root.join(CONFIG_FILE_NAME))?;
    let layers: Vec<_> = files.into_iter().map(|(_, layer)| layer).collect();
    let extends =
        layers.iter().map(|(name, _)| name.clone()).filter(|name| name != CONFIG_FILE_NAME).collect();
    Ok(Config { extends, ..Config::from_user_and_project(&read_user_layers(layout)?, &layers, options)? })
}
