//! Separates the test scripts and runner settings of a JSON or TOML manifest from the rest, which includes
//! the dependencies.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::MixedFormat;
use crate::test_files::check_scripts::CheckInvocations;

// Key paths, in which `*` is any key of a table, or any element of an array of named tables.
const PACKAGE_SETTINGS: &str = "jest jest-junit mocha ava vitest tap c8 nyc";
const PYPROJECT_SETTINGS: &str = "tool/pytest tool/coverage project/entry-points/pytest11 tool/pdm/scripts/test \
    tool/hatch/envs/*/scripts";
const CARGO_SETTINGS: &str = "test package/autotests lib/test lib/doctest lib/harness bin/*/test bin/*/harness \
    example/*/test example/*/harness profile/test profile/dev/debug-assertions profile/dev/overflow-checks";
const CARGO_CONFIG_SETTINGS: &str = "alias env target/*/runner build/rustc build/rustc-wrapper \
    build/rustc-workspace-wrapper build/rustdoc build/rustdocflags profile/test";

type KeyPath = Vec<String>;

pub struct Manifest {
    is_json: bool,
    /// The document without `settings`.
    source: Value,
    settings: BTreeMap<KeyPath, Value>,
}

impl Manifest {
    /// The sections of `tools` in `pyproject.toml` are runner settings too.
    pub fn parse_text(
        format: MixedFormat,
        text: &str,
        invocations: &CheckInvocations,
        tools: &[&str],
    ) -> Option<Self> {
        let is_json = format == MixedFormat::PackageJson;
        let mut source: Value = if is_json && !text.is_empty() {
            serde_json::from_str(text).ok()?
        } else {
            toml::from_str(text).ok()?
        };
        let (list, mut patterns): (_, Vec<KeyPath>) = match format {
            MixedFormat::PackageJson => {
                let names = invocations.package_scripts.iter();
                let keys = names.flat_map(|name| ["pre", "", "post"].map(|prefix| format!("{prefix}{name}")));
                (PACKAGE_SETTINGS, keys.map(|key| vec!["scripts".into(), key]).collect())
            }
            MixedFormat::Pyproject => {
                (PYPROJECT_SETTINGS, tools.iter().map(|&tool| vec!["tool".into(), tool.into()]).collect())
            }
            MixedFormat::CargoManifest => (CARGO_SETTINGS, Vec::new()),
            _ => (CARGO_CONFIG_SETTINGS, Vec::new()),
        };
        patterns
            .extend(list.split_whitespace().map(|pattern| pattern.split('/').map(String::from).collect()));
        let mut settings = BTreeMap::new();
        for pattern in patterns {
            extract_settings(&mut source, &pattern, &[], &mut settings);
        }
        source.is_object().then_some(Self { is_json, source, settings })
    }

    pub fn has_settings(&self) -> bool {
        !self.settings.is_empty()
    }

    pub fn has_same_settings(&self, other: &Self) -> bool {
        self.settings == other.settings
    }

    pub fn has_same_source(&self, other: &Self) -> bool {
        self.source == other.source
    }

    pub fn graft_settings(&self, donor: &Self) -> String {
        let mut document = self.source.clone();
        for (path, value) in &donor.settings {
            insert_setting(&mut document, path, value);
        }
        let text = if self.is_json {
            serde_json::to_string_pretty(&document).ok()
        } else {
            toml::to_string(&document).ok()
        };
        text.expect("a parsed manifest can be serialized") + "\n"
    }
}

/// Moves the values that match `pattern` from `value`, which is at `path`, to `settings`.
fn extract_settings(
    value: &mut Value,
    pattern: &[String],
    path: &[String],
    settings: &mut BTreeMap<KeyPath, Value>,
) {
    let Some((first, rest)) = pattern.split_first() else { return };
    let join_key = |key: &str| [path, &[key.to_owned()]].concat();
    match value {
        Value::Object(table) if rest.is_empty() => {
            settings.extend(table.shift_remove(first).map(|setting| (join_key(first), setting)));
        }
        Value::Object(table) => table.retain(|key, child| {
            let setting_count = settings.len();
            if first == "*" || first == key {
                extract_settings(child, rest, &join_key(key), settings);
            }
            // A table that contained only settings is not source.
            settings.len() == setting_count || child.as_object().is_none_or(|child| !child.is_empty())
        }),
        Value::Array(elements) if first == "*" => {
            for element in elements {
                let name = format!("[{}]", element["name"]);
                extract_settings(element, rest, &join_key(&name), settings);
            }
        }
        _ => {}
    }
}

/// Does nothing if `path` is in an array element that `value` lacks.
fn insert_setting(value: &mut Value, path: &[String], setting: &Value) {
    let Some((key, rest)) = path.split_first() else { return *value = setting.clone() };
    let is_element = |key: &String| key.starts_with('[');
    let child = match value {
        Value::Array(elements) => {
            elements.iter_mut().find(|element| format!("[{}]", element["name"]) == *key)
        }
        Value::Object(table) if rest.first().is_some_and(is_element) => table.get_mut(key),
        Value::Object(table) => Some(table.entry(key).or_insert(Map::new().into())),
        _ => None,
    };
    if let Some(child) = child {
        insert_setting(child, rest, setting);
    }
}
