//! Supplies what the output of `cargo test` lacks: the package of an integration test, and the other targets'
//! results if one does not compile. Cargo then runs no target at all, even with `--no-fail-fast`, which
//! would leave the existing tests unprotected.

use std::fs;
use std::sync::LazyLock;

use camino::Utf8Path;
use regex::Regex;

use crate::formats::TestReport;

/// Prepended to a check's command, makes its `cargo test` run the selected targets one at a time.
/// A command that selects individual targets, or calls cargo from another program, is unaffected.
pub const PER_TARGET_PRELUDE: &str = r#"cargo() (
    case " $* " in
        *" --lib "* | *" --bin"* | *" --test "* | *" --test="* | *" --doc "* | *" --example"* | *" --bench"*) exec cargo "$@" ;;
        " test "*) shift ;;
        *) exec cargo "$@" ;;
    esac
    # Selecting a target overrides its `test = false` or `doctest = false`, so those are excluded here.
    targets=$(command cargo metadata --no-deps --format-version 1 | tr '{' '\n' | grep '^"kind":\[')
    libraries=$(printf '%s\n' "$targets" | grep -Ev '^"kind":\["(bin|test|example|bench|custom-build)"')
    case $libraries in *'"test":false'*) lib_option= ;; *) lib_option=--lib ;; esac
    case $libraries in *'"doctest":false'*) doc_option= ;; *) doc_option=--doc ;; esac
    named_options=$(printf '%s\n' "$targets" | sed -nE 's/^"kind":\["(bin|test)"\].*"name":"([^"]*)".*"test":true.*/--\1=\2/p' | sort -u)
    for argument; do
        shift
        case $argument in --all-targets | --tests) doc_option= ;; *) set -- "$@" "$argument" ;; esac
    done
    for option in $lib_option $named_options $doc_option; do
        command cargo test "$option" "$@"
    done
    exit 101
)
"#;

static TEST_ATTRIBUTE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[^/\n]*#\[(\w+::)*\w*test\b").expect("the pattern is valid"));

/// Whether the source file at `path` defines a test, as in `#[test]` or `#[tokio::test]`.
pub fn defines_tests(path: &Utf8Path) -> bool {
    path.is_file() && fs::read_to_string(path).is_ok_and(|source| TEST_ATTRIBUTE.is_match(&source))
}

/// Prepends the directory of its package to the name of each integration test, as in `parser/tests/cli.rs::adds`.
/// The directory is in the dependency file that rustc writes beside each executable. Cargo ran in `directory`.
pub fn add_package_directories(report: &mut TestReport, directory: &Utf8Path) {
    for binary in &report.integration_binaries {
        let dependency_path = directory.join(format!("{}.d", binary.executable_path));
        // A report that is replayed from a file, or comes from another machine, has no executables.
        let Ok(dependencies) = fs::read_to_string(dependency_path) else { continue };
        // The first rule is `EXECUTABLE.d: ROOT_SOURCE OTHER_SOURCES`, with escaped spaces.
        let sources = dependencies.split_once(".d: ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
        let root_source = sources.split_whitespace().next().unwrap_or_default().replace('\0', " ");
        if let Some(package_directory) = root_source.strip_suffix(&binary.source_path) {
            for entry in &mut report.entries[binary.entry_range.clone()] {
                entry.name.insert_str(0, package_directory);
            }
        }
    }
}
