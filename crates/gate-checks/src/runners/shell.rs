//! Reads and writes the shell commands of checks.

use std::borrow::Cow;
use std::sync::LazyLock;

use camino::{Utf8Path, Utf8PathBuf};
use regex::Regex;

static DIRECTORY_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*cd +((?:[^\s'"$`;&|]|'[^']*'|"[^"$`]*")+) *&& *"#).expect("the pattern is valid")
});

/// Returns `text` as one shell word.
pub fn quote_word(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).expect("a path contains no NUL byte")
}

/// Returns `path` as one shell word that no program takes for an option.
pub fn quote_path(path: &Utf8Path) -> String {
    match path.as_str() {
        "" => ".".into(),
        text if text.starts_with('-') => quote_word(&format!("./{text}")).into_owned(),
        text => quote_word(text).into_owned(),
    }
}

/// Returns a command that runs `command` in `directory`, which is relative to the root.
pub fn prefix_directory(directory: &Utf8Path, command: &str) -> String {
    match directory.as_str() {
        "" => command.to_owned(),
        _ => format!("cd {} && {command}", quote_path(directory)),
    }
}

/// Splits `command` into the directory of a leading `cd DIRECTORY &&`, or an empty path, and the remainder.
pub fn split_directory(command: &str) -> (Utf8PathBuf, &str) {
    let split = DIRECTORY_PREFIX.captures(command).and_then(|captures| {
        let directory = shlex::split(&captures[1])?.pop()?;
        let components = Utf8Path::new(&directory).iter().filter(|component| *component != ".");
        Some((components.collect(), &command[captures[0].len()..]))
    });
    split.unwrap_or((Utf8PathBuf::new(), command))
}

/// Whether `command` is one simple command, so that an appended argument reaches its program.
pub fn is_simple_command(command: &str) -> bool {
    !command.trim().contains(['&', '|', ';', '\n', '#', '(', '`', '<', '>'])
}

/// Splits `command` at whitespace, quotes and operators.
pub fn list_words(command: &str) -> impl Iterator<Item = &str> {
    let is_delimiter = |character: char| character.is_whitespace() || "&|;()'\"".contains(character);
    command.split(is_delimiter).filter(|word| !word.is_empty())
}

/// Whether a word of `command` is `program`, or a path that ends in it.
pub fn has_program(command: &str, program: &str) -> bool {
    list_words(command).any(|word| word.rsplit('/').next() == Some(program))
}
