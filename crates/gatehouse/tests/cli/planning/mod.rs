//! Tests of the planning commands, with a mock model that selects its response by call purpose.

mod authoring;
mod consultation;
mod hosts;
mod prompts;
mod start;
mod write_guard;

use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::{Value, json};

/// Saves each prompt and prints the next queued response for the purpose in `$GATEHOUSE_REVIEW`.
const MOCK_MODEL_SCRIPT: &str = r#"cd "$(dirname "$0")" || exit
purpose=$GATEHOUSE_REVIEW
call_number=1
until mkdir "$purpose.call.$call_number" 2>/dev/null; do call_number=$((call_number + 1)); done
cat >"$purpose.call.$call_number/prompt"
[ ! -f "$purpose.sh" ] || . "./$purpose.sh"
cat "$purpose.$call_number" 2>/dev/null || cat "$purpose.last"
"#;

const DRAFT: &str = "Greet people, in under 5 ms.\n\n## Acceptance Criteria\n\n- An early thought.\n";
const PLAN: &str = "# Greeter\n\n## Goal Description\nGreet people.\n\n## Acceptance Criteria\n\
    - AC-1: It says hello.\n  - Positive tests: a name is greeted.\n\
    - AC-2: It says goodbye.\n  - Negative tests: no name is refused.\n\n\
    ## Path Boundaries\nOne module.\n\n## Feasibility Hints\nSee src.\n\n## Dependencies and Sequence\nHello first.\n\n\
    ## Task Breakdown\n| Id | Description | Criterion | Tag | Depends on |\n|---|---|---|---|---|\n\
    | task1 | Write both | AC-1, AC-2 | coding | - |\n\n## Deliberation\nAgreed on the scope.\n\n\
    ## Pending User Decisions\nNone.\n\n## Implementation Notes\nNo labels in code.\n";

fn build_assessment(is_related: bool) -> Value {
    json!({"related": is_related, "reason": "It is a recipe.", "risks": ["lib.rs is empty"], "gaps": [], "questions": [], "numbers": ["5 ms"]})
}

fn build_critique(topics: &[&str]) -> Value {
    let build_objection =
        |topic| json!({"topic": topic, "author": "Keep it.", "critic": "Drop it.", "tradeoff": "Speed."});
    json!({"required": topics.iter().map(build_objection).collect::<Vec<_>>(), "optional": []})
}

fn build_comment_responses(disposition: &str) -> Value {
    json!([{"id": "CMT-1", "kind": "change", "disposition": disposition, "response": "Made it warm."}])
}

fn create_planning_project(config: &str) -> Sandbox {
    let sandbox = crate::create_test_project(&format!(
        "{config}\n[reviewer]\nkind = 'command'\ncommand = ['sh', '../model/run']"
    ));
    sandbox.write_file("../model/run", MOCK_MODEL_SCRIPT);
    sandbox.write_file("../draft.md", DRAFT);
    sandbox.queue_responses("plan", &[gate_testkit::sandbox::build_verdict("complete", &[])]);
    sandbox.queue_responses("assess", &[build_assessment(true)]);
    sandbox.queue_responses("write", &[PLAN]);
    sandbox.queue_responses("critique", &[build_critique(&[])]);
    sandbox
}

trait PlanningTestExt {
    /// Queues `responses` for the next model calls of `purpose`. The last response repeats.
    fn queue_responses(&self, purpose: &str, responses: &[impl ToString]);
    /// Returns the prompts that the mock model received for `purpose`, in call order.
    fn read_prompts(&self, purpose: &str) -> Vec<String>;
    /// Runs `command` in a pseudo-terminal with `input` as the keyboard input.
    fn run_on_terminal(&self, command: &str, input: &str) -> ProcessOutput;
}

impl PlanningTestExt for Sandbox {
    fn queue_responses(&self, purpose: &str, responses: &[impl ToString]) {
        for (call_number, response) in (self.read_prompts(purpose).len() + 1..).zip(responses) {
            self.write_file(&format!("../model/{purpose}.{call_number}"), &response.to_string());
            self.write_file(&format!("../model/{purpose}.last"), &response.to_string());
        }
    }

    fn read_prompts(&self, purpose: &str) -> Vec<String> {
        let read_prompt = |call_number| {
            std::fs::read_to_string(
                self.parent_directory.join(format!("model/{purpose}.call.{call_number}/prompt")),
            )
            .ok()
        };
        (1..).map_while(read_prompt).collect()
    }

    fn run_on_terminal(&self, command: &str, input: &str) -> ProcessOutput {
        let script =
            "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(['sh', '-c', sys.argv[1]])))";
        self.run_program("python3", &["-c", script, command], input.as_bytes())
    }
}
