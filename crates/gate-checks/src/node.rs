//! Links a file that `node --test` could not load to its future cases.
//!
//! Node's own reporters name that file, but never the file of a case, so the link is made from the titles in
//! the source.

use std::fs;
use std::sync::LazyLock;

use camino::Utf8Path;
use gate_core::checks::ROOT_SCOPE;
use regex::Regex;

const EXTENSIONS: [&str; 6] = [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];

/// Matches a comment, a string, a property access, or a call that defines a test or suite. The first three
/// are matched so that no call is found inside them. `title` is captured if it is a plain string literal.
static SOURCE_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x) (?<comment> //.* | /\*(?s:.*?)\*/ )
        | '(?:[^'\\\n]|\\.)*' | "(?:[^"\\\n]|\\.)*" | `(?:[^`\\]|\\(?s:.))*` | \\. | \.\w+
        | \b(?<function> (?:test|it|describe|suite) (?:\.(?:only|skip|todo|test|it|describe|suite))? ) \(\s*
          (?: (?<title> '[^'\\\n]*' | "[^"\\\n]*" | `[^`\\$\n]*` ) \s*[,)] )?"#;
    Regex::new(pattern).expect("the pattern is valid")
});

struct TestCall {
    /// `None` if the title is computed.
    title: Option<String>,
    is_suite: bool,
}

/// The tests that the source of a JavaScript file declares.
pub struct TestFile {
    name: String,
    calls: Vec<TestCall>,
    imports_runner: bool,
    /// Whether the source has only comments and whitespace.
    pub is_empty: bool,
}

impl TestFile {
    /// Reads the file `name` in `directory`. Returns `None` if it is not a JavaScript file.
    pub fn read_source(directory: &Utf8Path, name: &str) -> Option<Self> {
        let is_script = EXTENSIONS.iter().any(|extension| name.ends_with(extension));
        let path = is_script.then(|| directory.join(name)).filter(|path| path.is_file())?;
        let source = fs::read_to_string(path).ok()?;
        let (mut calls, mut code_length) =
            (Vec::new(), source.split_whitespace().map(str::len).sum::<usize>());
        for token in SOURCE_TOKEN.captures_iter(&source) {
            if let Some(comment) = token.name("comment") {
                code_length -= comment.as_str().split_whitespace().map(str::len).sum::<usize>();
            } else if let Some(function) = token.name("function") {
                let literal = token.name("title").map(|literal| literal.as_str());
                calls.push(TestCall {
                    title: literal.map(|literal| literal[1..literal.len() - 1].trim().to_owned()),
                    is_suite: function.as_str().split('.').any(|part| matches!(part, "describe" | "suite")),
                });
            }
        }
        let imports_runner = source.contains("node:test");
        Some(Self { name: name.to_owned(), calls, imports_runner, is_empty: code_length == 0 })
    }

    /// Returns the scopes of the file's cases, or `None` for a plain script, which Node reports as a test
    /// under its own name.
    pub fn list_scopes(&self) -> Option<Vec<String>> {
        let mut scopes = match self.calls.first().map(|call| &call.title) {
            // `reporters/node.cjs` puts the file before each title.
            Some(Some(_)) => (self.calls.iter().filter_map(|call| call.title.clone()))
                .flat_map(|title| [format!("{}::{title}", self.name), title])
                .collect(),
            None if !self.imports_runner => return None,
            // The outermost title is computed, so any new case may belong to this file.
            _ => vec![ROOT_SCOPE.to_owned()],
        };
        // Its `test` function may be a re-export of Node's, or another library's in a plain script.
        scopes.extend((!self.imports_runner).then(|| self.name.clone()));
        Some(scopes)
    }

    /// Returns each test that has a literal title, as `file::title`.
    pub fn list_declared_tests(&self) -> Vec<String> {
        let titles = self.calls.iter().filter(|call| !call.is_suite).filter_map(|call| call.title.as_ref());
        titles.filter(|title| !title.is_empty()).map(|title| format!("{}::{title}", self.name)).collect()
    }
}
