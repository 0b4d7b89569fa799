//! Marks a project and the hash of each of its hook handlers as trusted in Codex's `config.toml`.

use std::fs;

use camino::Utf8Path;

pub fn trust_project(config_path: &Utf8Path, root: &Utf8Path) {
    set_config_value(config_path, &["projects", root.as_str()], "trust_level", "trusted");
    for hook in gate_hosts::list_codex_hooks(root).unwrap() {
        set_config_value(config_path, &["hooks", "state", &hook.key], "trusted_hash", &hook.hash);
    }
}

fn set_config_value(config_path: &Utf8Path, table_path: &[&str], key: &str, value: &str) {
    let mut settings: toml::Table = fs::read_to_string(config_path).unwrap().parse().unwrap();
    let table = table_path.iter().fold(&mut settings, |table, name| {
        table.entry(*name).or_insert(toml::Table::new().into()).as_table_mut().unwrap()
    });
    table.insert(key.into(), value.into());
    fs::write(config_path, settings.to_string()).unwrap();
}
