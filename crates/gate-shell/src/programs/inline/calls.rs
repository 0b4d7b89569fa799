//! Models the file and subprocess functions of Python, Node, Perl, Ruby and PHP.

use camino::Utf8PathBuf;

use super::evaluator::{FileHelperFunction, ScriptEvaluator};
use super::tokens::Token;
use super::value::{ScriptValue, join_path_values, substitute_placeholder};
use super::{ScriptLanguage, replacement};
use crate::paths::{get_base_name, join_path};
use crate::programs::file_operations::{CopyOptions, move_path};
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, pattern};

#[derive(Clone, Copy, PartialEq)]
enum LibraryOperation {
    Open,
    Write,
    /// Changes a file mode. In Perl and Ruby the mode argument precedes the paths.
    Chmod,
    Remove,
    MakeDir,
    Move,
    Copy,
    Link,
    Execute,
    ChangeDir,
    Glob,
    List,
    Join,
}

const MAX_HELPER_COUNT: usize = 32;

/// The modules that provide file functions. On any other receiver, `remove` or `replace` is an unrelated
/// method.
const FILE_MODULES: [&str; 22] = [
    "os",
    "shutil",
    "io",
    "codecs",
    "glob",
    "path",
    "pathlib",
    "subprocess",
    "sp",
    "fs",
    "fsp",
    "node:fs",
    "fs/promises",
    "child_process",
    "cp",
    "process",
    "Deno",
    "Bun",
    "File",
    "FileUtils",
    "Dir",
    "IO",
];

fn classify_function(name: &str) -> Option<LibraryOperation> {
    Some(match name.strip_suffix("Sync").unwrap_or(name) {
        "open" | "fopen" => LibraryOperation::Open,
        "write" | "write_text" | "write_bytes" | "writeFile" | "writeTextFile" | "appendFile"
        | "truncate" | "createWriteStream" | "file_put_contents" | "binwrite" => LibraryOperation::Write,
        "chmod" => LibraryOperation::Chmod,
        "remove" | "unlink" | "rm" | "rmtree" | "rm_rf" | "rm_r" | "rm_f" | "delete" | "remove_tree" => {
            LibraryOperation::Remove
        }
        "mkdir" | "makedirs" | "mkdir_p" => LibraryOperation::MakeDir,
        "rename" | "replace" | "move" | "mv" => LibraryOperation::Move,
        "copy" | "copy2" | "copyfile" | "copytree" | "copyFile" | "cp" | "cp_r" => LibraryOperation::Copy,
        "symlink" | "link" | "ln_s" | "ln_sf" => LibraryOperation::Link,
        "system" | "popen" | "run" | "call" | "check_call" | "check_output" | "Popen" | "getoutput"
        | "exec" | "execFile" | "spawn" | "shell_exec" => LibraryOperation::Execute,
        "chdir" => LibraryOperation::ChangeDir,
        "glob" | "iglob" | "rglob" => LibraryOperation::Glob,
        "listdir" | "readdir" | "iterdir" => LibraryOperation::List,
        "join" | "joinpath" | "resolve" | "Path" | "Pathname" | "abspath" | "realpath" | "absolute"
        | "str" | "sorted" | "list" => LibraryOperation::Join,
        _ => return None,
    })
}

pub fn is_file_function(name: &str) -> bool {
    classify_function(name).is_some()
}

fn record_script_access(
    shell: &mut Shell,
    script: &[Token],
    build_action: fn(Utf8PathBuf) -> CommandAction,
    file: &str,
) {
    match build_action(Utf8PathBuf::new()) {
        CommandAction::Write(_) => shell
            .record_in_place_edit(file, |shell, text| replacement::would_change_text(shell, script, text)),
        _ => shell.record_access(build_action, file),
    }
}

impl<'a> ScriptEvaluator<'a, '_, '_> {
    pub fn record_access(&mut self, build_action: fn(Utf8PathBuf) -> CommandAction, files: &ScriptValue) {
        files
            .strings
            .iter()
            .for_each(|file| record_script_access(self.shell, self.script, build_action, file));
        if let Some(parameter_index) = files.parameter_index.filter(|_| self.helpers.len() < MAX_HELPER_COUNT)
        {
            self.helpers.push(FileHelperFunction { function: self.function, parameter_index, build_action });
        }
    }

    pub fn evaluate_call(
        &mut self,
        receiver: Option<ScriptValue<'a>>,
        name: &'a str,
        arguments: &[ScriptValue<'a>],
    ) -> ScriptValue<'a> {
        let (module, is_path_method) =
            receiver.as_ref().map_or((None, false), |receiver| (Some(receiver.name), receiver.is_path));
        for helper in self.helpers.iter().filter(|helper| module.is_none() && helper.function == name) {
            let files = arguments.get(helper.parameter_index).into_iter().flat_map(|files| &files.strings);
            files.for_each(|file| record_script_access(self.shell, self.script, helper.build_action, file));
        }
        match (name, arguments) {
            ("input" | "FileInput", [files, rest @ ..])
                if rest.iter().any(|value| value.name == "inplace") =>
            {
                self.record_access(CommandAction::Write, files)
            }
            ("rmdir" | "rmdirSync", [directory, _options]) => {
                self.record_access(CommandAction::Remove, directory)
            }
            ("format", _) => {
                return arguments.iter().take(8).fold(receiver.unwrap_or_default(), |text, item| {
                    text.combine_with(item, substitute_placeholder)
                });
            }
            ("split", [] | [_]) => {
                let text = if module == Some("shlex") {
                    arguments.first()
                } else {
                    receiver.as_ref().filter(|_| arguments.is_empty())
                };
                let fields = text
                    .and_then(|text| text.strings.first())
                    .into_iter()
                    .flat_map(|text| text.split_whitespace());
                return ScriptValue {
                    is_list: true,
                    ..ScriptValue::from_strings(fields.map(str::to_owned).collect())
                };
            }
            // `str.replace` takes two arguments, whereas `Path.replace` takes one.
            ("replace", [_, _, ..]) if module != Some("os") => return ScriptValue::default(),
            ("require" | "__import__" | "import", [module]) => {
                let module_name = module.strings.first().map(|text| text.trim_start_matches("node:"));
                return ScriptValue {
                    name: FILE_MODULES
                        .into_iter()
                        .find(|candidate| Some(*candidate) == module_name)
                        .unwrap_or_default(),
                    ..ScriptValue::default()
                };
            }
            ("promises", []) => return receiver.unwrap_or_default(),
            ("cwd" | "getcwd", []) => {
                return ScriptValue {
                    is_path: true,
                    ..ScriptValue::from_strings(vec![self.shell.get_cwd().to_owned()])
                };
            }
            ("parent", []) if is_path_method => {
                return receiver
                    .unwrap_or_default()
                    .combine_with(&ScriptValue::from_strings(vec!["..".into()]), join_path_values);
            }
            _ => {}
        }
        // A `Sync` suffix identifies a Node function regardless of the module's alias.
        let is_library = is_path_method
            || name.ends_with("Sync")
            || module.is_none_or(|module| FILE_MODULES.contains(&module));
        let is_ambiguous = module.is_none()
            && matches!(name, "write" | "run" | "call" | "replace" | "delete" | "exec")
            && self.language == ScriptLanguage::Python;
        let Some(operation) = classify_function(name).filter(|_| is_library && !is_ambiguous) else {
            return ScriptValue::default();
        };
        let operands: Vec<ScriptValue> =
            receiver.filter(|_| is_path_method).into_iter().chain(arguments.iter().cloned()).collect();
        let Some((first, rest)) = operands.split_first() else { return ScriptValue::default() };
        let is_variadic = matches!(self.language, ScriptLanguage::Perl | ScriptLanguage::Ruby);
        match operation {
            LibraryOperation::Open => self.evaluate_open(&operands),
            LibraryOperation::Write => self.record_access(CommandAction::Write, first),
            LibraryOperation::Chmod if is_variadic => {
                rest.iter().for_each(|files| self.record_access(CommandAction::Write, files))
            }
            LibraryOperation::Chmod => self.record_access(CommandAction::Write, first),
            LibraryOperation::Remove if is_variadic => {
                operands.iter().for_each(|files| self.record_access(CommandAction::Remove, files))
            }
            LibraryOperation::Remove => self.record_access(CommandAction::Remove, first),
            LibraryOperation::MakeDir
                if first.strings.iter().all(|directory| self.shell.is_directory(directory)) => {}
            LibraryOperation::MakeDir => self.record_access(CommandAction::MakeDir, first),
            LibraryOperation::Link => {
                rest.iter().take(1).for_each(|name| self.record_access(CommandAction::Write, name))
            }
            LibraryOperation::Move | LibraryOperation::Copy => {
                self.evaluate_copy_or_move(first, rest.first(), operation, name)
            }
            LibraryOperation::Execute => self.evaluate_subprocess(&operands),
            LibraryOperation::ChangeDir => self.shell.change_directory(&first.to_strings_or_unknown()[0]),
            LibraryOperation::Glob | LibraryOperation::List => {
                return self.evaluate_listing(first, rest.first().filter(|_| is_path_method), name);
            }
            LibraryOperation::Join if first.strings.is_empty() && rest.is_empty() => {
                return ScriptValue {
                    is_path: name.starts_with("Path"),
                    parameter_index: first.parameter_index,
                    ..ScriptValue::default()
                };
            }
            LibraryOperation::Join => {
                let joined =
                    rest.iter().fold(first.clone(), |path, part| path.combine_with(part, join_path_values));
                return ScriptValue {
                    is_path: name != "str" && (joined.is_path || name.starts_with("Path")),
                    name: "",
                    ..joined
                };
            }
        }
        ScriptValue::default()
    }

    fn evaluate_open(&mut self, arguments: &[ScriptValue]) {
        let get_first_string = |value: &ScriptValue| value.strings.first().cloned().unwrap_or_default();
        let (mode, file) = match arguments {
            [_, mode, file] if self.language == ScriptLanguage::Perl => {
                (get_first_string(mode), file.clone())
            }
            [_, mode_and_path]
                if self.language == ScriptLanguage::Perl
                    && get_first_string(mode_and_path).starts_with(['>', '+', '<']) =>
            {
                let mode_and_path = get_first_string(mode_and_path);
                let file = mode_and_path.trim_start_matches(['>', '+', '<', ' ']);
                (
                    mode_and_path[..mode_and_path.len() - file.len()].to_owned(),
                    ScriptValue::from_strings(vec![file.to_owned()]),
                )
            }
            [file, rest @ ..] => {
                let is_mode = |value: &&ScriptValue| !matches!(value.name, "encoding" | "errors" | "newline");
                (rest.iter().find(is_mode).map(get_first_string).unwrap_or_default(), file.clone())
            }
            [] => return,
        };
        let is_write = arguments.iter().any(|flag| matches!(flag.name, "O_WRONLY" | "O_RDWR"))
            || mode.starts_with(['w', 'a', 'x', '>', '+'])
            || mode.starts_with('r') && mode.contains('+');
        self.record_access(if is_write { CommandAction::Write } else { CommandAction::Read }, &file);
    }

    fn evaluate_copy_or_move(
        &mut self,
        sources: &ScriptValue,
        targets: Option<&ScriptValue>,
        operation: LibraryOperation,
        name: &str,
    ) {
        let Some(targets) = targets else { return };
        for source in sources.to_strings_or_unknown() {
            for mut target in targets.to_strings_or_unknown() {
                if matches!(name, "copy" | "copy2" | "move" | "cp" | "mv") && self.shell.is_directory(&target)
                {
                    target = join_path(&target, get_base_name(&source));
                }
                if operation == LibraryOperation::Move {
                    move_path(self.shell, &source, &target)
                } else {
                    CopyOptions::default().copy_path(self.shell, &source, &target)
                }
            }
        }
    }

    /// Analyses a subprocess call. A single string in `arguments` is shell code. A list or several strings is
    /// an argument vector.
    pub fn evaluate_subprocess(&mut self, arguments: &[ScriptValue]) {
        let directory = arguments
            .iter()
            .find(|value| value.name == "cwd")
            .map(|value| value.to_strings_or_unknown().swap_remove(0));
        let argv = match arguments {
            [list, ..] if list.is_list => list.strings.clone(),
            [program, list, ..] if list.is_list => {
                [program.to_strings_or_unknown(), list.strings.clone()].concat()
            }
            [_, _, ..] if matches!(self.language, ScriptLanguage::Perl | ScriptLanguage::Ruby) => {
                arguments.iter().flat_map(ScriptValue::to_strings_or_unknown).collect()
            }
            _ => Vec::new(),
        };
        self.shell.run_in_directory(directory.as_deref(), |shell| {
            let code =
                arguments.first().filter(|_| argv.is_empty()).into_iter().flat_map(|code| &code.strings);
            code.for_each(|code| _ = shell.run_in_child_shell(code));
            shell.run_wrapped_command(&argv)
        });
    }

    /// Returns the paths that the glob or directory listing function `name` yields.
    fn evaluate_listing(
        &mut self,
        first: &ScriptValue,
        glob: Option<&ScriptValue>,
        name: &str,
    ) -> ScriptValue<'a> {
        let start = first.strings.first().map_or(UNKNOWN_TEXT, String::as_str);
        let glob = glob.map(|glob| glob.to_strings_or_unknown().swap_remove(0));
        let strings = match (name, glob) {
            ("iterdir", _) => {
                self.shell.list_directory(start).iter().map(|name| join_path(start, name)).collect()
            }
            ("rglob", Some(glob)) if as_known_text(&glob).is_some() => {
                // `UNKNOWN_TEXT` represents the unwatched files.
                let unwatched = (!self.shell.is_watched(start)).then(|| UNKNOWN_TEXT.to_owned());
                let descendants = self.shell.list_watched_paths(start).into_iter();
                descendants
                    .filter(|path| pattern::matches_glob(&glob, get_base_name(path)))
                    .map(|path| join_path(start, &path))
                    .chain(unwatched)
                    .collect()
            }
            (_, Some(glob)) => self.shell.expand_glob(&join_path(start, &glob)),
            _ if name.contains("glob") => self.shell.expand_glob(start),
            _ => self.shell.list_directory(start),
        };
        ScriptValue { is_list: true, is_path: first.is_path, ..ScriptValue::from_strings(strings) }
    }
}
