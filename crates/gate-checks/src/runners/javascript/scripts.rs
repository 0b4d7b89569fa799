//! Follows a command through the scripts of `package.json`, to the commands that it finally runs.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::runners::{ProjectDirectory, shell};

/// The programs that run a script, given its name.
const SCRIPT_RUNNERS: [&str; 13] = [
    "npm",
    "pnpm",
    "yarn",
    "bun",
    "node",
    "turbo",
    "nx",
    "lerna",
    "run-s",
    "run-p",
    "npm-run-all",
    "npm-run-all2",
    "concurrently",
];
/// The words with which a script runs the scripts of other packages.
const WORKSPACE_WORDS: [&str; 16] = [
    "-r",
    "--recursive",
    "--filter",
    "-F",
    "--workspaces",
    "-ws",
    "--ws",
    "--workspace",
    "-w",
    "workspace",
    "workspaces",
    "turbo",
    "nx",
    "lerna",
    "--prefix",
    "cd",
];

pub fn read_manifest(directory: ProjectDirectory) -> Value {
    parse_manifest(&directory.read_text("package.json"))
}

pub fn parse_manifest(text: &str) -> Value {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

pub fn may_run_script(script: &str) -> bool {
    split_commands(script).any(|command| list_script_names(command).next().is_some())
}

fn split_commands(script: &str) -> impl Iterator<Item = &str> {
    script.split(['&', '|', ';', '\n']).filter(|command| !command.trim().is_empty())
}

/// Returns the words of `command` that may name a script, or a glob of scripts.
fn list_script_names(command: &str) -> impl Iterator<Item = &str> {
    let is_runner = |word: &str| SCRIPT_RUNNERS.contains(&word);
    let words = shell::list_words(command).skip_while(move |word| !is_runner(word));
    let is_builtin = command.contains("bun test") || (is_node_command(command) && !command.contains("--run"));
    words.skip(1).filter(move |_| !is_builtin).map(|word| word.strip_prefix("npm:").unwrap_or(word))
}

fn is_node_command(command: &str) -> bool {
    shell::list_words(command).find(|word| SCRIPT_RUNNERS.contains(word)) == Some("node")
}

/// The simple commands that a script may run.
#[derive(Default)]
pub struct ScriptExpansion {
    pub commands: Vec<String>,
    /// The names of the scripts that were looked up.
    pub script_names: BTreeSet<String>,
}

impl ScriptExpansion {
    /// Expands `script` with the scripts in `manifest`.
    pub fn from_script(script: &str, manifest: &Value) -> Self {
        let mut expansion = Self::default();
        expansion.add_script(script, manifest);
        expansion
    }

    fn add_script(&mut self, script: &str, manifest: &Value) {
        for command in split_commands(script) {
            self.commands.push(command.to_owned());
            for pattern in list_script_names(command) {
                if !self.script_names.insert(pattern.to_owned()) {
                    continue;
                }
                for (name, script) in manifest["scripts"].as_object().into_iter().flatten() {
                    let main_name = name.strip_prefix("pre").or(name.strip_prefix("post"));
                    if fast_glob::glob_match(pattern, name) || main_name == Some(pattern) {
                        self.add_script(script.as_str().unwrap_or_default(), manifest);
                    }
                }
            }
        }
    }

    /// Whether a command may run the scripts of other packages.
    pub fn enters_other_packages(&self) -> bool {
        self.commands.iter().any(|command| {
            let mut options = shell::list_words(command).filter_map(|word| word.split('=').next());
            (list_script_names(command).next().is_some() || command.trim_start().starts_with("cd "))
                && options.any(|option| WORKSPACE_WORDS.contains(&option))
        })
    }
}
