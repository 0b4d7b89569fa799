//! Recognises the output of a runner that could not start.
//!
//! Such a check exits like one whose tests do not exist or do not load yet, which is a valid state at the
//! start of a loop, so only the message distinguishes the two.

use std::sync::LazyLock;

use regex::Regex;

/// Each names a fault in the toolchain or the environment, never one in the project's own code.
const STARTUP_ERRORS: [&str; 19] = [
    r"No module named '?(pytest|django|coverage|tox|nox)'?$",
    r"Couldn't import Django",
    r"error: unrecognized arguments: ",
    r"error: Failed to spawn: ",
    r"\bEBADDEVENGINES\b|error code EBADENGINE\b",
    r"\bERR_PNPM_(UNSUPPORTED_ENGINE|BAD_PM_VERSION)\b",
    r"Couldn't find the node_modules state file|doesn't seem to have been installed - running an install",
    r"Cannot find module '.*node_modules/(\.bin/)?(jest|vitest|mocha)\b",
    r"\b(jest|vitest|mocha|ava|playwright|turbo|rspec|phpunit|bats): (command )?not found$",
    r"^error: no such command: ",
    r"^error: toolchain .* is not installed|rustup could not choose a version",
    r"^go: (go\.mod requires go|download go\d)",
    r"Could not find (gem )?.* in (locally installed gems|any of the)",
    r"cannot load such file -- (minitest|rspec|bundler)\b",
    r"JAVA_HOME (environment variable )?is (not|set to an invalid)",
    r"/MAVEN/PluginResolutionException$",
    r"Could not open input file: .*phpunit",
    r"No CMAKE_\w+_COMPILER could be found",
    r"A compatible \.NET SDK was not found|No \.NET SDKs were found",
];

static STARTUP_ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&STARTUP_ERRORS.join("|")).expect("the patterns are valid"));

/// Returns the first line of `output` that reports a runner that could not start.
pub fn find_startup_error(output: &str) -> Option<&str> {
    output.lines().map(str::trim).find(|line| STARTUP_ERROR.is_match(line))
}
