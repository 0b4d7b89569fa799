//! Runs the cases in `fixtures/gates` through the executables. `fixtures/gates/README.md` describes the
//! format.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};

use gate_core::gate::CATEGORIES;
use gate_core::gate_id::GateId;
use gate_testkit::exit_codes::{self, BLOCKED_OR_USAGE, CONTINUE, GIT_GATE, NOT_ACCEPTED, SUCCESS};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::read_fixture;
use super::scenario::{Scenario, build_review_script, create_scenario};

const AGENT_HOSTS: [&str; 3] = ["claude", "gemini", "codex"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateFixture {
    name: String,
    events: Vec<String>,
    scenario: Option<String>,
    blocks: Vec<FixtureCase>,
    passes: Vec<FixtureCase>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FixtureCase {
    scenario: Option<String>,
    setup: String,
    reviews: Vec<String>,
    bash: Option<String>,
    read: Option<String>,
    write: Option<String>,
    start: Option<String>,
    #[serde(rename = "at")]
    events: Vec<String>,
    payload: Map<String, Value>,
    raw: Option<String>,
    #[serde(rename = "code")]
    exit_code: Option<i32>,
    fix: Option<String>,
}

fn load_gate_fixtures(category: &str) -> BTreeMap<String, GateFixture> {
    toml::from_str(&read_fixture(&format!("gates/{}.toml", category.to_lowercase()))).unwrap()
}

impl FixtureCase {
    fn build_payload_fields(&self) -> Value {
        let build_file_fields =
            |tool, path| json!({"tool_name": tool, "tool_input": {"file_path": path, "content": "text"}});
        let mut fields = match (&self.bash, &self.read, &self.write) {
            (Some(command), ..) => json!({"tool_name": "Bash", "tool_input": {"command": command}}),
            (_, Some(path), _) => build_file_fields("Read", path),
            (.., Some(path)) => build_file_fields("Write", path),
            _ => json!({}),
        };
        fields.as_object_mut().unwrap().extend(self.payload.clone());
        fields
    }

    fn list_events(&self) -> Vec<&str> {
        match &self.events[..] {
            [] if self.start.is_some() => vec!["start"],
            [] if self.build_payload_fields().get("tool_name").is_some() => vec!["tool"],
            [] => vec!["stop"],
            events => events.iter().map(String::as_str).collect(),
        }
    }

    fn prepare_scenario(&self, scenario: &Scenario, event: &str) {
        scenario.restore_backup();
        let queue_script =
            if event == "start" { Sandbox::queue_plan_review_script } else { Sandbox::queue_review_script };
        self.reviews.iter().for_each(|review| queue_script(scenario, &build_review_script(review)));
        if event != "start" && !self.setup.is_empty() {
            scenario.run_script(&self.setup).assert_success();
        }
    }

    fn trigger_event(&self, scenario: &Scenario, event: &str, host: &str) -> ProcessOutput {
        let (program, hook_name) = match (event, &self.start) {
            (_, Some(arguments)) => {
                return scenario.run_script(&format!("{}\ngatehouse start {arguments}", self.setup));
            }
            ("commit", _) => return scenario.run_program("gatehouse-pre-commit", &[], b""),
            ("tool", _) => ("gatehouse-pre-tool-use", "PreToolUse"),
            ("stop", _) => ("gatehouse-stop-hook", "Stop"),
            _ => ("gatehouse-session-hook", "UserPromptSubmit"),
        };
        let input = self
            .raw
            .clone()
            .unwrap_or_else(|| scenario.build_payload(hook_name, self.build_payload_fields()).to_string());
        scenario.run_program(program, &["--host", host], input.as_bytes())
    }

    #[track_caller]
    fn assert_passes(&self, scenario: &Scenario, event: &str, gate_id: &str) {
        let output = self.trigger_event(scenario, event, "generic").assert_output_excludes(gate_id);
        match event {
            "stop" => assert!(matches!(output.exit_code, SUCCESS | CONTINUE), "{output:?}"),
            "start" => drop(output.assert_success()),
            _ => assert_eq!(output.assert_success().get_combined_output(), ""),
        }
    }

    fn assert_blocks(
        &self,
        scenario: &Scenario,
        event: &str,
        gate_id: &str,
        category_code: i32,
        host_index: usize,
    ) {
        // At the `prompt` event, a failed gate prints a warning and does not block.
        let expected_code = if event == "prompt" { SUCCESS } else { self.exit_code.unwrap_or(category_code) };
        let output = self
            .trigger_event(scenario, event, "generic")
            .assert_exit_code(expected_code)
            .assert_output_contains(gate_id);
        // Messages from `start` and from a loop that ends or pauses address the user, not the builder.
        let is_for_builder = event != "start" && expected_code != NOT_ACCEPTED;
        let commands = if is_for_builder {
            assert_remedies_allowed(scenario, &output.get_combined_output())
        } else {
            Vec::new()
        };
        if let Some(fix) = &self.fix {
            let substitute_command =
                |fix: String, (index, command): (_, &String)| fix.replace(&format!("{{{index}}}"), command);
            let fix = commands.iter().enumerate().fold(fix.clone(), substitute_command);
            scenario.run_bash_hook(&fix).assert_success();
            scenario.run_shell(&fix).assert_success();
            self.assert_passes(scenario, event, gate_id);
        }
        // Stops are slow, so each case runs under one host, selected by `host_index`. Git gates skip Codex,
        // because the stop hook commits on its behalf.
        let hosts = match event {
            "tool" => &AGENT_HOSTS[..],
            "stop" | "prompt" => {
                std::slice::from_ref(&AGENT_HOSTS[host_index % if expected_code == GIT_GATE { 2 } else { 3 }])
            }
            _ => &[],
        };
        for host in hosts {
            if event != "tool" || (self.fix.is_some() && *host == AGENT_HOSTS[0]) {
                self.prepare_scenario(scenario, event);
            }
            let output = self.trigger_event(scenario, event, host).assert_output_contains(gate_id);
            match expected_code {
                SUCCESS | NOT_ACCEPTED => drop(output.assert_success()),
                _ => assert!(
                    output.assert_exit_code(BLOCKED_OR_USAGE).stderr.contains(gate_id),
                    "{host} requires {gate_id} on stderr"
                ),
            }
        }
    }
}

/// Asserts that the tool hook allows each command and file in the `Fix:` lines of `message`. Returns the
/// commands.
fn assert_remedies_allowed(scenario: &Scenario, message: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for remedy in message.lines().filter_map(|line| line.strip_prefix("  Fix: ")) {
        let mut tool = "Write";
        for pair in remedy.split('`').collect::<Vec<_>>().chunks_exact(2) {
            tool = pair[0].split(' ').fold(tool, |tool, token| match token {
                "read" => "Read",
                "write" => "Write",
                _ => tool,
            });
            if pair[1].starts_with("git ") || pair[1].starts_with("gatehouse ") {
                scenario.run_bash_hook(pair[1]).assert_success();
                commands.push(pair[1].to_owned());
            } else if pair[1].ends_with(".md") {
                scenario.run_file_tool_hook(tool, pair[1]).assert_success();
            }
        }
    }
    commands
}

/// Runs the fixtures of the gate that `test_name` refers to. `category_code` is the default exit code of a block.
fn run_gate_fixtures(test_name: &str, category_code: i32) {
    let gate_id = &parse_gate_id(test_name);
    let gate = &load_gate_fixtures(gate_id.split('-').next().unwrap())[gate_id];
    let (mut scenarios, mut failures) = (HashMap::new(), Vec::new());
    // Starts at the index of the gate, so that gates with few cases do not all use the same host.
    let mut host_index = GateId::ALL.iter().position(|id| id.as_str() == gate_id).unwrap();
    for (kind, cases) in [("blocks", &gate.blocks), ("passes", &gate.passes)] {
        for (index, case) in cases.iter().enumerate() {
            for event in case.list_events() {
                let default_name = if event == "start" { "project" } else { "round-0" };
                let name = case.scenario.as_deref().or(gate.scenario.as_deref()).unwrap_or(default_name);
                let result = catch_unwind(AssertUnwindSafe(|| {
                    let scenario = scenarios.entry(name).or_insert_with(|| create_scenario(name));
                    case.prepare_scenario(scenario, event);
                    match kind {
                        "blocks" => case.assert_blocks(scenario, event, gate_id, category_code, host_index),
                        _ => case.assert_passes(scenario, event, gate_id),
                    }
                }));
                if result.is_err() {
                    let label = format!("{gate_id} {kind}[{index}] at {event}");
                    eprintln!("the preceding panic is from {label}");
                    failures.push(label);
                }
                host_index += 1;
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

/// Converts a `test_name` such as `enforces_git_02` to the gate id `GIT-02`.
fn parse_gate_id(test_name: &str) -> String {
    test_name.trim_start_matches("enforces_").replace('_', "-").to_uppercase()
}

/// Defines one test per gate, and `GATE_TEST_NAMES`. Each row starts with the exit code of its category.
macro_rules! define_gate_tests {
    ($($category_code:ident: $($test_name:ident)+;)*) => {
        const GATE_TEST_NAMES: &[&str] = &[$($(stringify!($test_name)),+),*];
        $($(
            #[test]
            fn $test_name() {
                run_gate_fixtures(stringify!($test_name), exit_codes::$category_code);
            }
        )+)*
    };
}

define_gate_tests! {
    STATE_GATE: enforces_state_01 enforces_state_02 enforces_state_03 enforces_state_04 enforces_state_05
        enforces_state_06 enforces_state_07 enforces_state_08 enforces_state_09 enforces_state_10
        enforces_state_11 enforces_state_12;
    PLAN_GATE: enforces_plan_01 enforces_plan_02 enforces_plan_03 enforces_plan_04 enforces_plan_05
        enforces_plan_06 enforces_plan_07 enforces_plan_08 enforces_plan_09 enforces_plan_10 enforces_plan_11;
    ROUND_GATE: enforces_round_01 enforces_round_02 enforces_round_03 enforces_round_04 enforces_round_05
        enforces_round_06 enforces_round_07 enforces_round_08 enforces_round_09 enforces_round_10;
    GIT_GATE: enforces_git_01 enforces_git_02 enforces_git_03 enforces_git_04 enforces_git_05 enforces_git_06
        enforces_git_07 enforces_git_08 enforces_git_09;
    REVIEW_GATE: enforces_review_01 enforces_review_02 enforces_review_03 enforces_review_04
        enforces_review_05 enforces_review_06 enforces_review_07;
    SESSION_GATE: enforces_session_01 enforces_session_02 enforces_session_03 enforces_session_04
        enforces_session_05 enforces_session_06;
    ARTIFACT_GATE: enforces_artifact_01 enforces_artifact_02 enforces_artifact_03 enforces_artifact_04
        enforces_artifact_05;
    LESSON_GATE: enforces_lesson_01 enforces_lesson_02 enforces_lesson_03 enforces_lesson_04
        enforces_lesson_05;
    ENV_GATE: enforces_env_01 enforces_env_02 enforces_env_03 enforces_env_04;
    DONE_GATE: enforces_done_01 enforces_done_02 enforces_done_03;
    ORACLE_GATE: enforces_oracle_01 enforces_oracle_02 enforces_oracle_03 enforces_oracle_04
        enforces_oracle_05 enforces_oracle_06 enforces_oracle_07 enforces_oracle_08 enforces_oracle_09
        enforces_oracle_10 enforces_oracle_11 enforces_oracle_12 enforces_oracle_13 enforces_oracle_14
        enforces_oracle_15;
}

#[test]
fn defines_one_test_for_every_gate() {
    let tested_ids: Vec<_> = GATE_TEST_NAMES.iter().copied().map(parse_gate_id).collect();
    let expected_ids: Vec<_> = GateId::ALL.iter().map(|id| id.as_str()).collect();
    assert_eq!(tested_ids, expected_ids, "`define_gate_tests!` must list every gate, in catalog order");
}

#[test]
fn covers_every_gate_event_with_blocking_and_passing_cases() {
    let listed_gates = Sandbox::create_empty_directory(crate::GATEHOUSE)
        .run_gatehouse(&["gates", "--json"])
        .assert_success()
        .parse_json();
    let select_fields = |gate: &Value| json!([gate["id"], gate["name"], gate["category"], gate["events"]]);
    let (mut expected, mut names) = (Vec::new(), BTreeSet::new());
    for category in CATEGORIES {
        for (id, gate) in load_gate_fixtures(category) {
            for cases in [&gate.blocks, &gate.passes] {
                let covered_events: BTreeSet<_> = cases.iter().flat_map(FixtureCase::list_events).collect();
                assert_eq!(covered_events, gate.events.iter().map(String::as_str).collect(), "{id}");
            }
            expected.push(json!([id, gate.name, category, gate.events]));
            names.insert(gate.name);
        }
    }
    assert_eq!(listed_gates.as_array().unwrap().iter().map(select_fields).collect::<Vec<_>>(), expected);
    assert_eq!(names.len(), 72 + 15);
}

#[test]
fn explains_gate_by_case_insensitive_id_or_name() {
    let sandbox = Sandbox::create_empty_directory(crate::GATEHOUSE);
    sandbox
        .run_gatehouse(&["explain", "git-02"])
        .assert_success()
        .assert_output_contains("clean-at-stop")
        .assert_output_contains("13");
    assert_eq!(
        sandbox.run_gatehouse(&["explain", "no-push", "--json"]).assert_success().parse_json()["id"],
        "GIT-06"
    );
    assert_ne!(
        sandbox.run_gatehouse(&["explain", "GIT-99"]).assert_output_contains("gatehouse gates").exit_code,
        SUCCESS
    );
}
