//! Follows the command of a check through the base's scripts, to find the files that decide its result.
//!
//! A file that a command runs is either the script behind the check or the program under test. It is the
//! script if it has the name of one, prints the check's report, or starts a test runner.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{Check, ResultFormat};
use gate_core::text::is_listed;
use regex::Regex;

use super::commit_tree::{CommitTree, get_parent, resolve_path};
use super::shell_commands::{SimpleCommand, list_commands};
use super::splice::list_recipes;

const SHELLS: &str = "sh bash dash zsh ksh . source";
const INTERPRETERS: &str = "python node ruby perl php lua deno tsx ts-node Rscript awk";
const PACKAGE_MANAGERS: &str = "npm pnpm yarn bun turbo lerna nx run-s run-p npm-run-all composer";
const RUNNERS: &str = "pytest unittest jest vitest mocha ava rspec phpunit ctest bats tox nox prove";
/// Programs that are test runners when one of their arguments is `test` or `--test`.
const BUILD_TOOLS: &str = "cargo go node npm pnpm yarn bun deno dotnet mvn mvnw gradle gradlew make";
/// The options by which a runner loads a configuration file or a setup file.
const LOADING_OPTIONS: &str = "-c --config --configuration --rcfile -r --require --import --preload --bootstrap \
    --setupFiles --test-reporter --reporter --file";
const SCRIPT_NAME_WORDS: &str = "check checks verify validate ci lint bench benchmark score scorer grade grader \
    eval evaluate assert smoke e2e harness";
pub const MAKEFILE_NAMES: [&str; 6] =
    ["GNUmakefile", "makefile", "Makefile", "justfile", "Justfile", ".justfile"];

/// What the checks run, directly or through scripts.
#[derive(Default)]
pub struct CheckInvocations {
    /// Scripts, configuration files and expected outputs.
    pub files: BTreeSet<Utf8PathBuf>,
    /// The paths at which `make` or `just` looks for its rules.
    pub makefiles: BTreeSet<Utf8PathBuf>,
    pub make_targets: BTreeSet<String>,
    /// The names of scripts in `package.json`. They apply to every manifest, as they do in a workspace.
    pub package_scripts: BTreeSet<String>,
    /// The base names of programs, and the modules that `python -m` runs.
    pub programs: BTreeSet<String>,
    pub working_directories: BTreeSet<Utf8PathBuf>,
    /// The text of every command and script that was followed.
    pub script_text: String,
}

/// `package_directories` may contain manifests whose scripts a workspace command runs.
pub fn trace_checks(
    base: &CommitTree,
    checks: &[Check],
    package_directories: &BTreeSet<&Utf8Path>,
) -> Result<CheckInvocations> {
    let mut tracer = ScriptTracer { base, found: CheckInvocations::default(), visited: BTreeSet::new() };
    for check in checks {
        let prints_report = !matches!(check.format, ResultFormat::Exit | ResultFormat::Score);
        tracer.trace_script(&check.run, "".into(), prints_report)?;
    }
    for name in tracer.found.package_scripts.clone() {
        for directory in package_directories {
            tracer.trace_package_script(&name, directory, false)?;
        }
    }
    Ok(tracer.found)
}

/// Splits `name` into lower-case words, at punctuation and at camel-case boundaries.
pub fn split_name(name: &str) -> impl Iterator<Item = String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Z]?[a-z0-9]+|[A-Z]+").unwrap());
    WORD.find_iter(name).map(|word| word.as_str().to_lowercase())
}

pub fn is_test_name(name: &str) -> bool {
    split_name(name)
        .any(|word| is_listed("test tests runtests runtest unittest unittests selftest pytest", &word))
}

fn get_program_name(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    if name.starts_with("python") { "python" } else { name }
}

fn is_runner_command(command: &SimpleCommand) -> bool {
    let program = get_program_name(&command.words[0]);
    let has_argument = |list| command.words[1..].iter().any(|word| is_listed(list, word));
    is_listed(RUNNERS, program)
        || (program == "python" && has_argument(RUNNERS))
        || (is_listed(BUILD_TOOLS, program) && has_argument("test --test nextest"))
}

/// Lists the values of `options`, written as `--name value` or `--name=value`.
fn list_option_values<'a>(arguments: &'a [String], options: &'a str) -> impl Iterator<Item = &'a str> {
    arguments.iter().enumerate().filter_map(move |(index, argument)| match argument.split_once('=') {
        Some((name, value)) => is_listed(options, name).then_some(value),
        None => arguments.get(index + 1).filter(|_| is_listed(options, argument)).map(String::as_str),
    })
}

struct ScriptTracer<'a> {
    base: &'a CommitTree<'a>,
    found: CheckInvocations,
    /// The working directory and the text of each script that was traced.
    visited: BTreeSet<(Utf8PathBuf, String)>,
}

impl ScriptTracer<'_> {
    /// `prints_report` is true if `script` must print the test report of its check.
    fn trace_script(&mut self, script: &str, directory: &Utf8Path, prints_report: bool) -> Result<()> {
        if !self.visited.insert((directory.to_owned(), script.to_owned())) {
            return Ok(());
        }
        self.found.script_text.extend([script, "\n"]);
        let commands = list_commands(script);
        let mut directory = directory.to_owned();
        for (index, command) in commands.iter().enumerate() {
            if let [program, target] = &command.words[..]
                && program == "cd"
                && !target.contains('$')
            {
                directory = resolve_path(&directory, target).unwrap_or(directory);
            }
            self.found.working_directories.insert(directory.clone());
            // An earlier command may be a build step or a run of the program under test.
            self.trace_command(command, &directory, prints_report && index + 1 == commands.len())?;
        }
        Ok(())
    }

    fn trace_command(
        &mut self,
        command: &SimpleCommand,
        directory: &Utf8Path,
        prints_report: bool,
    ) -> Result<()> {
        let (program, arguments) = (get_program_name(&command.words[0]), &command.words[1..]);
        let operands: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
        let modules = list_option_values(arguments, "-m").filter(|_| program == "python");
        self.found.programs.extend(modules.chain([program]).map(String::from));
        let resolve_operand = |path: &str| resolve_path(directory, path);
        if is_runner_command(command) {
            self.found
                .files
                .extend(list_option_values(arguments, LOADING_OPTIONS).filter_map(resolve_operand));
        }
        let directory_options = "-C --directory --prefix --dir --cwd";
        let target_directory = list_option_values(arguments, directory_options).find_map(resolve_operand);
        let target_directory = target_directory.as_deref().unwrap_or(directory);
        match program {
            "make" | "gmake" | "$(MAKE)" | "just" => return self.trace_make(arguments, target_directory),
            "rake" => self.found.files.insert(directory.join("Rakefile")),
            "nox" => self.found.files.insert(directory.join("noxfile.py")),
            // The other operand is the output of the program under test.
            "diff" | "cmp" if arguments.iter().any(|argument| argument == "-") => {
                self.found.files.extend(operands.iter().filter_map(|path| resolve_operand(path)));
                return Ok(());
            }
            _ => false,
        };
        if is_listed(PACKAGE_MANAGERS, program) {
            for operand in &operands {
                let name = if *operand == "t" { "test" } else { operand };
                self.trace_package_script(name, target_directory, prints_report)?;
            }
        }
        let is_shell = is_listed(SHELLS, program);
        if let Some(script) = list_option_values(arguments, "-c -ec -lc").next().filter(|_| is_shell) {
            return self.trace_script(script, directory, prints_report);
        }
        let candidates = if is_shell || is_listed(INTERPRETERS, program) || program == "bun" {
            operands
        } else {
            command.words[..1].iter().filter(|word| word.contains('/')).collect()
        };
        for candidate in candidates {
            // A variable at the start of a path usually names the root or the script's own directory.
            let relative_path = match candidate.rsplit_once(['$', ')', '}']) {
                Some((_, rest)) => rest.split_once('/').map_or("", |(_, path)| path),
                None => candidate,
            };
            let Some(path) = resolve_operand(relative_path) else { continue };
            if let Some(text) = self.base.read_text(&path)? {
                let prints_report = prints_report && !is_runner_command(command);
                return self.trace_file(&path, &text, command, directory, prints_report);
            }
        }
        Ok(())
    }

    fn trace_file(
        &mut self,
        path: &Utf8Path,
        text: &str,
        command: &SimpleCommand,
        directory: &Utf8Path,
        prints_report: bool,
    ) -> Result<()> {
        let first_line = text.lines().next().unwrap_or_default();
        let is_shell_script = is_listed(SHELLS, get_program_name(&command.words[0]))
            || path.extension() == Some("sh")
            || (first_line.starts_with("#!")
                && first_line.split([' ', '/']).any(|word| is_listed(SHELLS, word)));
        let name = path.file_stem().unwrap_or_default();
        // `validate.py input.json` and `src/check.js` are more likely products than scripts.
        let has_script_name = split_name(name).any(|word| is_listed(SCRIPT_NAME_WORDS, &word))
            && !get_parent(path).iter().any(|component| is_listed("src lib app", component))
            && (is_shell_script || !self.is_called_by_test_script(path));
        let is_script = is_test_name(name)
            || (!command.is_output_examined && (prints_report || has_script_name))
            || (is_shell_script && list_commands(text).iter().any(is_runner_command));
        if is_script {
            self.found.files.insert(path.to_owned());
            if is_shell_script {
                return self.trace_script(text, directory, false);
            }
            self.found.script_text.extend([text, "\n"]);
        }
        Ok(())
    }

    /// Whether a script with a test's name was found before `path`, which is then its subject.
    fn is_called_by_test_script(&self, path: &Utf8Path) -> bool {
        self.found.files.iter().any(|file| file != path && is_test_name(file.as_str()))
    }

    fn trace_package_script(&mut self, name: &str, directory: &Utf8Path, prints_report: bool) -> Result<()> {
        let manifest = self.base.read_text(&directory.join("package.json"))?.unwrap_or_default();
        let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap_or_default();
        let scripts = manifest["scripts"].as_object().into_iter().flatten();
        let matching = scripts.map(|(key, _)| key.as_str()).filter(|key| fast_glob::glob_match(name, key));
        for name in matching.chain(is_test_name(name).then_some(name)) {
            self.found.package_scripts.insert(name.to_owned());
            for prefix in ["pre", "", "post"] {
                if let Some(script) = manifest["scripts"][format!("{prefix}{name}")].as_str() {
                    self.trace_script(script, directory, prints_report && prefix.is_empty())?;
                }
            }
        }
        Ok(())
    }

    fn trace_make(&mut self, arguments: &[String], directory: &Utf8Path) -> Result<()> {
        let mut paths: Vec<_> = list_option_values(arguments, "-f --file --makefile --justfile")
            .filter_map(|path| resolve_path(directory, path))
            .collect();
        if paths.is_empty() {
            paths.extend(MAKEFILE_NAMES.map(|name| directory.join(name)));
        }
        let operands =
            arguments.iter().filter(|argument| !argument.starts_with('-') && !argument.contains('='));
        self.found.make_targets.extend(operands.cloned());
        for path in paths {
            let text = self.base.read_text(&path)?.unwrap_or_default();
            for recipe in list_recipes(&text, &self.found.make_targets) {
                self.trace_script(&recipe, directory, false)?;
            }
            self.found.makefiles.insert(path);
        }
        Ok(())
    }
}
