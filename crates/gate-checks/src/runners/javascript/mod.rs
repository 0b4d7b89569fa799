//! The runners behind the scripts of `package.json`, under npm, pnpm, Yarn and Bun.
//!
//! An option cannot be passed through nested scripts and workspaces, so the check runs the script unchanged,
//! and `reporters/javascript.sh` gives the options to whichever runners it starts.

mod scripts;

use std::collections::HashSet;
use std::fs;

use camino::Utf8Path;
use gate_core::config::{Check, ResultFormat};
use serde_json::Value;

use self::scripts::{ScriptExpansion, read_manifest};
use super::{ProjectDirectory, ProjectTree, TestRunner, are_all_matching, create_check, create_setup, shell};

const PRELUDE_FILE: &str = "javascript.sh";
const PRELUDE: &str = ". \"$GATEHOUSE_REPORTERS/javascript.sh\" && ";
/// The words that identify a runner. `--test` is Node's.
const RUNNER_WORDS: [&str; 9] =
    ["jest", "jest.js", "vitest", "vitest.mjs", "mocha", "mocha.js", "_mocha", "ava", "--test"];
/// The programs whose `test` subcommand is a runner.
const SUBCOMMAND_RUNNERS: [&str; 4] = ["bun", "playwright", "react-scripts", "craco"];
/// The runners in which `-w` means `--watch`.
const SHORT_WATCH_RUNNERS: [&str; 3] = ["vitest", "mocha", "ava"];
const TEST_DIRECTORY_GLOB: &str = "{test.js,**/{test,tests,spec,__tests__}/**}";
const TEST_MODULE_GLOB: &str = "**/*[._]{test,spec}.{js,jsx,mjs,cjs,ts,tsx,mts,cts}";
/// Each package manager, with its lock files and the command that installs from them.
const PACKAGE_MANAGERS: [(&str, &[&str], &str); 4] = [
    ("pnpm", &["pnpm-lock.yaml"], "CI=1 pnpm install --frozen-lockfile"),
    ("yarn", &["yarn.lock"], "yarn install --frozen-lockfile"),
    ("bun", &["bun.lock", "bun.lockb"], "bun install --frozen-lockfile"),
    ("npm", &["package-lock.json", "npm-shrinkwrap.json"], "npm ci"),
];

pub struct JavaScript;

impl TestRunner for JavaScript {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        find_tested_packages(tree).into_iter().map(|(_, check)| check).collect()
    }

    fn detect_setup(&self, tree: &ProjectTree) -> Vec<String> {
        let tested_packages = find_tested_packages(tree);
        let detect_install = |directory: ProjectDirectory| {
            let manager = find_package_manager(directory);
            let (_, lock_files, command) = PACKAGE_MANAGERS.iter().find(|(name, ..)| *name == manager)?;
            let is_yarn_berry = manager == "yarn" && directory.read_text("yarn.lock").contains("__metadata:");
            let is_needed = tested_packages.iter().any(|(package, _)| directory.contains_directory(*package));
            (is_needed && lock_files.iter().any(|name| directory.has_source_file(name))).then(|| {
                create_setup(directory, if is_yarn_berry { "yarn install --immutable" } else { command })
            })
        };
        tree.find_projects("package.json").into_iter().filter_map(detect_install).collect()
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &[
            TEST_MODULE_GLOB,
            "**/{test,*-test,test-*,*.test-d,*.e2e-spec}.{js,mjs,cjs,ts,mts,cts}",
            "**/spec/**/*.{js,mjs,cjs,ts}",
            "**/{__tests__,__mocks__,__snapshots__,__fixtures__}/**",
            "**/{jest,vitest,ava,playwright}.{config,setup,workspace}.*",
            "**/{.mocharc*,setupTests.*}",
        ]
    }

    /// Jest, Vitest and Node run only the selection. The other runners ignore it.
    fn select_tests(&self, command: &str, paths: &[&Utf8Path]) -> Option<String> {
        let words: Vec<_> = paths.iter().map(|path| path.as_str()).collect();
        (command.starts_with(PRELUDE) && are_all_matching(TEST_MODULE_GLOB, paths))
            .then(|| format!("GATEHOUSE_TESTS='{}' && {command}", words.join(" ")))
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        is_reporting_runner(command).then(|| (format!("{PRELUDE}{command}"), ResultFormat::Junit))
    }
}

/// Returns the package manager that the nearest `packageManager` field or lock file names.
fn find_package_manager(package: ProjectDirectory) -> &'static str {
    let find_in = |directory: ProjectDirectory| {
        let manifest = read_manifest(directory);
        let declared_name = manifest["packageManager"].as_str().and_then(|field| field.split('@').next());
        let has_lock_file = |names: &[&str]| names.iter().any(|name| directory.has_file(name));
        (PACKAGE_MANAGERS.iter().find(|(name, ..)| Some(*name) == declared_name))
            .or_else(|| PACKAGE_MANAGERS.iter().find(|(_, lock_files, _)| has_lock_file(lock_files)))
            .map(|(name, ..)| *name)
            .or(directory.has_file("pnpm-workspace.yaml").then_some("pnpm"))
    };
    package.list_ancestors().find_map(find_in).unwrap_or("npm")
}

/// Returns each package that needs a check of its own, with that check.
fn find_tested_packages(tree: &ProjectTree) -> Vec<(ProjectDirectory<'_>, Check)> {
    let packages = tree.find_projects("package.json");
    let (mut tested_packages, mut covered_paths) = (Vec::new(), HashSet::new());
    for &package in &packages {
        let manifest = read_manifest(package);
        let Some(command) =
            find_test_command(package, &manifest).filter(|_| !covered_paths.contains(package.path))
        else {
            continue;
        };
        let mut expansion = ScriptExpansion::from_script(&command, &manifest);
        let (enters_packages, has_own_runner) =
            (expansion.enters_other_packages(), has_reporting_runner(&expansion));
        let is_workspace = package.has_file("pnpm-workspace.yaml") || !manifest["workspaces"].is_null();
        let (own_commands, script_names) = (expansion.commands.join("\n"), expansion.script_names.clone());
        for nested_package in packages.iter().filter(|other| other.path != package.path) {
            let Some(relative_path) = package.to_relative_path(nested_package.path) else { continue };
            if enters_packages && (is_workspace || own_commands.contains(relative_path.as_str())) {
                let manifest = read_manifest(*nested_package);
                for name in &script_names {
                    expansion
                        .commands
                        .extend(ScriptExpansion::from_script(&format!("npm run {name}"), &manifest).commands);
                }
            } else if !(is_workspace && has_own_runner) {
                continue;
            }
            covered_paths.insert(nested_package.path);
        }
        let name = find_package_manager(package);
        if !has_reporting_runner(&expansion) {
            tested_packages
                .push((package, create_check(package, name, &format!("CI=1 {command}"), ResultFormat::Exit)));
        } else if package.is_root()
            || package.has_match(TEST_MODULE_GLOB)
            || package.has_match(TEST_DIRECTORY_GLOB)
        {
            tested_packages.push((
                package,
                create_check(package, name, &format!("{PRELUDE}{command}"), ResultFormat::Junit),
            ));
        }
    }
    tested_packages
}

fn find_test_command(package: ProjectDirectory, manifest: &Value) -> Option<String> {
    let is_defined = |name: &&str| {
        let script = manifest["scripts"][name].as_str().unwrap_or_default();
        !script.trim().is_empty() && !script.contains("no test specified")
    };
    match (find_package_manager(package), ["test", "test:unit"].into_iter().find(is_defined)) {
        // `bun test` is Bun's own runner, not the script.
        (manager, Some("test")) if manager != "bun" => Some(format!("{manager} test")),
        (manager, Some(name)) => Some(format!("{manager} run {name}")),
        ("bun", None) if package.has_match(TEST_MODULE_GLOB) => Some("bun test".into()),
        (_, None) => None,
    }
}

/// Whether `command` starts a runner that `reporters/javascript.sh` makes report its cases.
fn is_reporting_runner(command: &str) -> bool {
    let words: Vec<_> =
        shell::list_words(command).map(|word| word.rsplit('/').next().unwrap_or(word)).collect();
    let is_subcommand = |pair: &[&str]| pair[1] == "test" && SUBCOMMAND_RUNNERS.contains(&pair[0]);
    words.iter().any(|word| RUNNER_WORDS.contains(word)) || words.windows(2).any(is_subcommand)
}

fn has_reporting_runner(expansion: &ScriptExpansion) -> bool {
    expansion.commands.iter().any(|command| is_reporting_runner(command))
}

/// Returns the option with which `command`, which runs in `directory`, starts a runner in watch mode.
pub fn find_watch_option(command: &str, directory: &Utf8Path) -> Option<String> {
    let disables_watch = |command: &str| {
        shell::list_words(command)
            .any(|word| ["--watch=false", "--watchAll=false", "--no-watch", "--run"].contains(&word))
    };
    if command.contains(PRELUDE_FILE) || disables_watch(command) {
        return None;
    }
    let manifest = match scripts::may_run_script(command) {
        true => {
            scripts::parse_manifest(&fs::read_to_string(directory.join("package.json")).unwrap_or_default())
        }
        false => Value::Null,
    };
    let expansion = ScriptExpansion::from_script(command, &manifest);
    let has_runner = has_reporting_runner(&expansion);
    let is_relevant =
        |command: &&String| is_reporting_runner(command) || (has_runner && command.contains(" -- "));
    let find_option = |command: &String| {
        let is_option = |word: &&str| {
            matches!(word.trim_end_matches("=true"), "--watch" | "--watchAll")
                || (matches!(*word, "watch" | "dev") && command.contains(&format!("vitest {word}")))
        };
        // `-w` selects the workers in Jest, and a workspace in npm.
        let mut runner_arguments =
            shell::list_words(command).skip_while(|word| !SHORT_WATCH_RUNNERS.contains(word));
        let option = shell::list_words(command)
            .find(is_option)
            .or_else(|| runner_arguments.find(|word| *word == "-w"));
        option.filter(|_| !disables_watch(command)).map(String::from)
    };
    expansion.commands.iter().filter(is_relevant).find_map(find_option)
}
