//! A temporary repository with the real executables, an isolated environment and a mock reviewer.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Value, json};

use crate::exit_codes::{CONTINUE, SUCCESS};

pub const PLAN: &str = "# Greeter\n\n## Goal\n\nGreet people.\n\n## Acceptance Criteria\n\n\
    - AC-1: It says hello.\n- AC-2: It says goodbye.\n";
pub const CONTRACT: &str = "Objective: Greet.\nTarget ACs: AC-1\nBlocking: none\nQueued: none\n\
    Success: The tests pass.\nDrift cause: The objective was too wide.\n";
pub const SUMMARY: &str = "## Work Done\nGreeted.\n\n## Files Changed\nsrc/lib.rs\n\n## Validation\nRan it.\n\n\
    ## Remaining\nNone.\n\n## Lesson Delta\nAction: none\n";
pub const SESSION_ID: &str = "builder";

/// The mock reviewer. Saves its prompt, then runs the next script in `queue` (`plan-queue` for a plan
/// review). Prints `accept.json` if the queue is empty.
const MOCK_REVIEWER_SCRIPT: &str = r#"#!/bin/sh
cd "$(dirname "$0")" || exit
cat >"heard/$(ls heard | wc -l | tr -d ' ').$GATEHOUSE_REVIEW"
[ "$GATEHOUSE_REVIEW" = plan ] && queue=plan-queue || queue=queue
next=$(ls "$queue" | sort -n | head -n 1)
[ -n "$next" ] || exec cat accept.json
script=$(cat "$queue/$next") && rm "$queue/$next" && cd "$OLDPWD" && exec sh -c "$script"
"#;

pub struct Sandbox {
    _temp_directory: tempfile::TempDir,
    /// The parent directory of `repo`, `home`, `tmp` and `reviewer`.
    pub parent_directory: Utf8PathBuf,
    /// The working directory of commands and hook payloads.
    pub root: Utf8PathBuf,
    pub bin_directory: Utf8PathBuf,
    /// The environment variables of every command. No others are inherited.
    pub environment: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct ProcessOutput {
    /// The exit code, or -1 if a signal terminated the process.
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl ProcessOutput {
    pub fn get_combined_output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn assert_exit_code(self, expected_code: i32) -> Self {
        assert_eq!(self.exit_code, expected_code, "{}", self.get_combined_output());
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit_code(SUCCESS)
    }

    #[track_caller]
    pub fn assert_output_contains(self, expected: &str) -> Self {
        assert!(
            self.get_combined_output().contains(expected),
            "expected `{expected}` in:\n{}",
            self.get_combined_output()
        );
        self
    }

    #[track_caller]
    pub fn assert_output_excludes(self, unexpected: &str) -> Self {
        assert!(
            !self.get_combined_output().contains(unexpected),
            "did not expect `{unexpected}` in:\n{}",
            self.get_combined_output()
        );
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}", self.get_combined_output()))
    }
}

#[track_caller]
pub fn assert_contains_all(text: &str, substrings: &[&str]) {
    for substring in substrings {
        assert!(text.contains(substring), "expected `{substring}` in:\n{text}");
    }
}

/// Polls `predicate` until it returns true. Panics with `description` after 2 minutes.
#[track_caller]
pub fn wait_until(description: &str, predicate: impl Fn() -> bool) {
    let start_time = Instant::now();
    while !predicate() {
        assert!(start_time.elapsed() < Duration::from_mins(2), "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Prints the `reason` that a test cannot run. Panics if the environment variable `CI` is set.
#[track_caller]
pub fn report_skipped_test(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "a test must not be skipped when `CI` is set: {reason}");
    // Writes to the stream directly, because the test harness discards the `eprintln!` output of a passing test.
    let message = format!("skipped {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(message.as_bytes()).unwrap();
}

/// Builds a verdict for `PLAN`. AC-1 is always met; AC-2 is met only if `decision` is `complete`.
pub fn build_verdict(decision: &str, findings: &[Value]) -> Value {
    let second_status = if decision == "complete" { "met" } else { "unmet" };
    json!({
        "progress": "advanced", "decision": decision, "summary": format!("The verdict is {decision}."),
        "criteria": [{"id": "AC-1", "status": "met", "evidence": "src"}, {"id": "AC-2", "status": second_status, "evidence": "src"}],
        "findings": findings, "resolved": [],
    })
}

pub fn build_finding(lane: &str, priority: u8, title: &str) -> Value {
    json!({"lane": lane, "priority": priority, "title": title, "detail": "See the code.", "path": null, "line": null})
}

impl Sandbox {
    /// Creates a sandbox with no git repository. `gatehouse_path` must be in the same directory as the
    /// hook executables.
    pub fn create_empty_directory(gatehouse_path: &str) -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let outside = Utf8Path::from_path(temp_directory.path()).unwrap().canonicalize_utf8().unwrap();
        let bin = Utf8Path::new(gatehouse_path).parent().unwrap().to_owned();
        for directory in ["repo", "home", "tmp", "reviewer/heard", "reviewer/queue", "reviewer/plan-queue"] {
            fs::create_dir_all(outside.join(directory)).unwrap();
        }
        let variables = [
            ("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap())),
            ("HOME", outside.join("home").into()),
            ("TMPDIR", outside.join("tmp").into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value)).to_vec();
        let sandbox = Self {
            _temp_directory: temp_directory,
            root: outside.join("repo"),
            parent_directory: outside,
            bin_directory: bin,
            environment: variables,
        };
        sandbox.write_file(
            "../home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        sandbox.write_file("../reviewer/review", MOCK_REVIEWER_SCRIPT);
        sandbox.write_file("../reviewer/accept.json", &build_verdict("complete", &[]).to_string());
        sandbox
    }

    /// Uses the test process's environment for all commands. Inside `run_with_clients`, this provides
    /// the isolated home directory, clients and credentials.
    pub fn inherit_environment(mut self) -> Self {
        self.environment = std::env::vars().collect();
        self
    }

    /// Creates a repository on branch `feature`, with `PLAN` at `docs/plan.md`, the mock reviewer and the
    /// hooks installed. `config` is written at the start of `gatehouse.toml`.
    pub fn create_project(gatehouse_path: &str, config: &str) -> Self {
        let sandbox = Self::create_empty_directory(gatehouse_path);
        sandbox.run_shell("git init -q").assert_success();
        sandbox.populate_project(config);
        sandbox
    }

    /// Commits the project files to the repository at `root`, creates branch `feature` and installs the hooks.
    pub fn populate_project(&self, config: &str) {
        self.write_file("docs/plan.md", PLAN);
        self.write_file("src/lib.rs", "// greeter\n");
        self.write_file(".gitignore", "build/\n");
        self.write_config(config);
        self.run_shell("git add -A && git commit -qm Begin && git checkout -qb feature && gatehouse install")
            .assert_success();
    }

    /// Calls `create_project` and starts a loop, which is then in round 0.
    pub fn create_project_with_loop(gatehouse_path: &str, config: &str) -> Self {
        let sandbox = Self::create_project(gatehouse_path, config);
        sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
        sandbox
    }

    /// Writes `config` to `gatehouse.toml`, and appends the mock reviewer unless it has a `[reviewer]` table.
    pub fn write_config(&self, config: &str) {
        let reviewer_table = format!(
            "[reviewer]\nkind = 'command'\ncommand = ['sh', '{}/reviewer/review']\n",
            self.parent_directory
        );
        self.write_file(
            "gatehouse.toml",
            &format!("{config}\n{}", if config.contains("[reviewer]") { "" } else { &reviewer_table }),
        );
    }

    pub fn write_file(&self, path: &str, text: &str) {
        crate::clients::write_file(&self.root.join(path), text);
    }

    #[track_caller]
    pub fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn create_command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.root).env_clear().envs(self.environment.iter().cloned());
        command
    }

    pub fn run_program(&self, program: &str, args: &[&str], stdin: &[u8]) -> ProcessOutput {
        let mut command = self.create_command(program, args);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // Ignores a broken pipe, because `program` may exit before reading all of `stdin`.
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let output = child.wait_with_output().unwrap();
        let decode = |bytes| String::from_utf8_lossy(bytes).into_owned();
        ProcessOutput {
            exit_code: output.status.code().unwrap_or(-1),
            stdout: decode(&output.stdout),
            stderr: decode(&output.stderr),
        }
    }

    pub fn run_shell(&self, script: &str) -> ProcessOutput {
        self.run_program("bash", &["-ec", script], b"")
    }

    pub fn run_gatehouse(&self, args: &[&str]) -> ProcessOutput {
        self.run_program("gatehouse", args, b"")
    }

    /// Runs the shell command `command` in a pseudo-terminal, with `y` as its input.
    pub fn run_with_confirmation(&self, command: &str) -> ProcessOutput {
        let pty_script =
            "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(['sh', '-c', sys.argv[1]])))";
        self.run_program("python3", &["-c", pty_script, command], b"y\n")
    }

    pub fn get_status(&self) -> Value {
        self.run_gatehouse(&["status", "--json"]).assert_success().parse_json()
    }

    pub fn read_ledger(&self) -> Vec<Value> {
        let content = self
            .run_shell("cat \"$(git rev-parse --git-dir)/gatehouse/ledger.jsonl\"")
            .assert_success()
            .stdout;
        content.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Builds a Claude Code hook payload for `event`. `fields` overrides the default `session_id` and `cwd`.
    pub fn build_payload(&self, event: &str, fields: Value) -> Value {
        let mut payload = json!({"session_id": SESSION_ID, "cwd": self.root, "hook_event_name": event});
        payload.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        payload
    }

    /// Runs the hook executable for `event` with `--host` set to `host`.
    pub fn run_hook(&self, host: &str, event: &str, fields: Value) -> ProcessOutput {
        let program = match event {
            "PreToolUse" => "gatehouse-pre-tool-use",
            "Stop" => "gatehouse-stop-hook",
            _ => "gatehouse-session-hook",
        };
        self.run_program(program, &["--host", host], self.build_payload(event, fields).to_string().as_bytes())
    }

    /// Runs the `PreToolUse` hook for tool `name`. The `generic` host has the most specific exit codes.
    pub fn run_tool_hook(&self, name: &str, input: Value) -> ProcessOutput {
        self.run_hook("generic", "PreToolUse", json!({"tool_name": name, "tool_input": input}))
    }

    pub fn run_bash_hook(&self, command: &str) -> ProcessOutput {
        self.run_tool_hook("Bash", json!({"command": command}))
    }

    /// Runs the `PreToolUse` hook for `path`. `name` is `Read` or `Write`.
    pub fn run_file_tool_hook(&self, name: &str, path: &str) -> ProcessOutput {
        self.run_tool_hook(name, json!({"file_path": self.root.join(path), "content": "text"}))
    }

    pub fn run_stop_hook(&self) -> ProcessOutput {
        self.run_hook("generic", "Stop", json!({}))
    }

    /// Simulates the user entering `/gatehouse:{name} {args}` in the builder's Claude Code session.
    pub fn run_slash_command(&self, name: &str, args: &str) -> ProcessOutput {
        let fields = json!({"command_name": format!("gatehouse:{name}"), "command_args": args});
        self.run_hook("claude", "UserPromptExpansion", fields).assert_success()
    }

    /// Queues the shell script `script` as the next review. It runs in `root`.
    pub fn queue_review_script(&self, script: &str) {
        self.enqueue_script("queue", script);
    }

    pub fn queue_plan_review_script(&self, script: &str) {
        self.enqueue_script("plan-queue", script);
    }

    pub fn queue_verdict(&self, verdict: &Value) {
        self.queue_review_script(&format!("cat <<'VERDICT'\n{verdict}\nVERDICT"));
    }

    fn enqueue_script(&self, queue_name: &str, script: &str) {
        let queue = self.parent_directory.join("reviewer").join(queue_name);
        let used_indexes =
            queue.read_dir_utf8().unwrap().map(|entry| entry.unwrap().file_name().parse::<u32>().unwrap());
        fs::write(queue.join(used_indexes.max().map_or(0, |last| last + 1).to_string()), script).unwrap();
    }

    /// Returns the kind and the prompt of each review in call order, including plan reviews.
    pub fn read_review_prompts(&self) -> Vec<(String, String)> {
        let entries = self.parent_directory.join("reviewer/heard").read_dir_utf8().unwrap();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().into_path()).collect();
        files.sort_by_key(|file| file.file_stem().unwrap().parse::<u32>().unwrap());
        files
            .iter()
            .map(|file| (file.extension().unwrap().to_owned(), fs::read_to_string(file).unwrap()))
            .collect()
    }

    /// Writes the files that the current phase requires: `finalize.md`, `methodology.md`, or the round's
    /// `contract.md` and `summary.md`.
    pub fn write_round_files(&self) {
        let status = self.get_status();
        match status["phase"].as_str().unwrap() {
            "finalize" => self.write_file(".gatehouse/finalize.md", "Nothing to simplify; tests pass.\n"),
            "methodology" => self.write_file(".gatehouse/methodology.md", "No suggestions.\n"),
            _ => {
                self.write_file(&format!(".gatehouse/round-{}/contract.md", status["round"]), CONTRACT);
                self.write_file(&format!(".gatehouse/round-{}/summary.md", status["round"]), SUMMARY);
            }
        }
    }

    /// Runs `script`, commits all changes with `--no-verify` and writes the round files.
    pub fn commit_round_with_script(&self, script: &str) {
        self.run_shell(&format!("{script}\ngit add -A\ngit commit -q --no-verify --allow-empty -m Work"))
            .assert_success();
        self.write_round_files();
    }

    /// Commits a change to `src/lib.rs` and writes the round files.
    pub fn commit_round(&self) {
        self.commit_round_with_script("echo '// more' >>src/lib.rs");
    }

    /// Advances the loop through finalization to `complete`. The reviewer must accept the round.
    pub fn complete_loop(&self) {
        self.commit_round();
        self.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
        self.write_round_files();
        self.run_stop_hook().assert_success().assert_output_contains("complete");
    }
}
