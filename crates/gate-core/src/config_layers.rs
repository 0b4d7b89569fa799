//! Expands `extends`, and merges config files. A later file overrides a value, but cannot remove an entry from
//! a list of restrictions.

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

use crate::config::Config;
use crate::rules::validate_rules;

/// Bounds a chain of `extends` that passes through symlinks, where equal files have different paths.
const MAX_EXTENDS_DEPTH: usize = 16;

/// The name of a config file in messages, and its TOML text.
pub type ConfigLayer = (String, String);

/// A location of config files: the file system, or a commit.
pub trait ConfigSource {
    /// Returns `None` if `path` does not exist.
    fn read_text(&self, path: &Utf8Path) -> Result<Option<String>, String>;
    fn format_name(&self, path: &Utf8Path) -> String;
}

/// One path, or a list of paths.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path or a list of paths")]
pub(crate) enum PathList {
    One(String),
    Many(Vec<String>),
}

pub(crate) fn deserialize_paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(match PathList::deserialize(deserializer)? {
        PathList::One(path) => vec![path],
        PathList::Many(paths) => paths,
    })
}

/// Parses one file without validating it. An error reports the file's name and the line number.
pub fn parse_layer<T: serde::de::DeserializeOwned>((name, text): &ConfigLayer) -> Result<T, String> {
    // TOML preserves CRLF in multi-line strings, where it would break shell commands.
    toml::from_str(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
        .map_err(|error| format!("{name}: {error}"))
}

/// Resolves `reference`, a path in the config file `referrer`, without accessing the file system. A path under
/// `~/` is returned unchanged, and a relative result keeps its leading `..` components.
pub fn resolve_reference(referrer: &Utf8Path, reference: &str) -> Utf8PathBuf {
    if reference.starts_with("~/") {
        return reference.into();
    }
    let mut resolved = Utf8PathBuf::new();
    for component in referrer.parent().unwrap_or(referrer).join(reference).components() {
        match component {
            Utf8Component::CurDir => {}
            Utf8Component::ParentDir if resolved.file_name().is_some_and(|name| name != "~") => {
                resolved.pop();
            }
            component => resolved.push(component),
        }
    }
    resolved
}

/// Returns the files that `path` extends, recursively and in increasing precedence, followed by `path` itself.
/// The result is empty if `path` does not exist.
pub fn expand_extends(
    source: &dyn ConfigSource,
    path: &Utf8Path,
) -> Result<Vec<(Utf8PathBuf, ConfigLayer)>, String> {
    let mut files = Vec::new();
    append_file(source, path, &mut Vec::new(), &mut files)?;
    Ok(files)
}

/// `referrers` is the chain of files that led to `path`.
fn append_file(
    source: &dyn ConfigSource,
    path: &Utf8Path,
    referrers: &mut Vec<String>,
    files: &mut Vec<(Utf8PathBuf, ConfigLayer)>,
) -> Result<(), String> {
    let name = source.format_name(path);
    if referrers.contains(&name) {
        return Err(format!("`extends` forms a cycle: {} -> {name}", referrers.join(" -> ")));
    } else if referrers.len() > MAX_EXTENDS_DEPTH {
        return Err(format!("`extends` is nested more than {MAX_EXTENDS_DEPTH} levels deep at {name}"));
    } else if files.iter().any(|(listed_path, _)| listed_path == path) {
        return Ok(());
    }
    let text = match (source.read_text(path), referrers.last()) {
        (Ok(Some(text)), _) => text,
        (Ok(None), None) => return Ok(()),
        (Err(reason), None) => return Err(format!("{name}: {reason}")),
        (Ok(None), Some(referrer)) => return Err(format!("{referrer} extends {name}, which does not exist")),
        (Err(reason), Some(referrer)) => return Err(format!("{referrer} extends {name}: {reason}")),
    };
    let layer = (name.clone(), text);
    referrers.push(name);
    for reference in parse_layer::<Config>(&layer)?.extends {
        append_file(source, &resolve_reference(path, &reference), referrers, files)?;
    }
    referrers.pop();
    files.push((path.to_owned(), layer));
    Ok(())
}

/// Merges the user's files, the project's files and `options`, in increasing precedence.
pub(crate) fn merge_layers(
    user: &[ConfigLayer],
    project: &[ConfigLayer],
    options: Table,
) -> Result<Table, String> {
    let mut merged = Table::new();
    for layers in [user, project] {
        // The user's checks serve only a project that declares none, because no teammate could verify them.
        let fallback_checks = merged.remove("check");
        for layer in layers {
            parse_layer::<Config>(layer)?;
            validate_rules(&layer.1).map_err(|error| format!("{}: {error}", layer.0))?;
            merge_layer(&mut merged, parse_layer(layer)?);
        }
        if let Some(checks) = fallback_checks {
            merged.entry("check").or_insert(checks);
        }
    }
    merge_layer(&mut merged, options);
    merged.remove("extends");
    Ok(merged)
}

fn merge_layer(merged: &mut Table, mut layer: Table) {
    for key in ["protect", "allow", "forbid", "rule", "check"] {
        let (Some(Value::Array(earlier)), Some(Value::Array(later))) = (merged.get(key), layer.get_mut(key))
        else {
            continue;
        };
        let (mut earlier, mut added) = (earlier.clone(), std::mem::take(later));
        if key == "check" {
            earlier.retain(|check| added.iter().all(|other| other.get("name") != check.get("name")));
        } else if key == "protect" || key == "allow" {
            (earlier, added) = (to_glob_lists(earlier), to_glob_lists(added));
        }
        added.retain(|entry| !earlier.contains(entry));
        *later = [earlier, added].concat();
    }
    merge_tables(merged, layer);
}

/// Converts a list of globs to a list of one list, so that its `!` entries cannot affect another layer's.
fn to_glob_lists(values: Vec<Value>) -> Vec<Value> {
    if values.iter().all(Value::is_array) { values } else { vec![Value::Array(values)] }
}

fn merge_tables(base: &mut Table, overrides: Table) {
    for (key, value) in overrides {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base_table)), Value::Table(value)) => merge_tables(base_table, value),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
