//! Tests of `plan check`, `ask`, `lessons` and the plan quiz.

use gate_testkit::exit_codes::FAILURE;
use gate_testkit::sandbox::Sandbox;
use serde_json::{Value, json};

use super::{PLAN, PlanningTestExt, create_planning_project};

fn list_consultations(sandbox: &Sandbox) -> Vec<Value> {
    let is_consultation =
        |entry: &Value| entry.to_string().contains("\"consulted\"") && entry["usage"].is_object();
    sandbox.read_ledger().into_iter().filter(is_consultation).collect()
}

#[test]
fn checks_plan_outside_repository_and_reports_problems() {
    let sandbox = Sandbox::create_empty_directory(crate::GATEHOUSE);
    let check_plan = |text: &str| {
        sandbox.write_file("plan.md", text);
        sandbox.run_gatehouse(&["plan", "check", "plan.md", "--json"])
    };
    let parsed_plan = check_plan("\u{feff}# T\r\n## Goal\r\nGreet.\r\n## Success criteria\r\n- Hello.\r\n")
        .assert_success()
        .parse_json();
    assert_eq!(
        [&parsed_plan["goal"], &parsed_plan["criteria"][0]["id"], &parsed_plan["criteria"][0]["text"]],
        ["Greet.", "AC-1", "Hello."]
    );
    assert_eq!(parsed_plan["warnings"], json!(["criteria without tests: AC-1"]));
    assert_eq!(
        check_plan("Greet people.")
            .assert_success()
            .assert_output_contains("no acceptance criteria")
            .parse_json()["criteria"],
        json!([])
    );
    check_plan("# Only a title").assert_success().assert_output_contains("`start` will refuse it");
    check_plan(&"a".repeat((4 << 20) + 1)).assert_exit_code(FAILURE).assert_output_contains("limit of 4 MiB");
    sandbox
        .run_gatehouse(&["plan", "check", "absent.md"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("does not exist");
    sandbox.write_file("plan.md", "## Acceptance Criteria\n- AC-1: Bell\u{7}. Check: `make test`\n");
    sandbox
        .run_gatehouse(&["plan", "check", "plan.md"])
        .assert_success()
        .assert_output_contains("Runs: make test")
        .assert_output_excludes("\u{7}");
}

#[test]
fn warns_on_start_when_plan_has_no_criteria() {
    let sandbox = create_planning_project("");
    sandbox.write_file("../loose.md", "Greet people by name.\n");
    sandbox
        .run_gatehouse(&["start", "../loose.md"])
        .assert_success()
        .assert_output_contains("no acceptance criteria found")
        .assert_output_contains("AC-1: The whole plan");
}

#[test]
fn saves_question_with_response_or_error() {
    let sandbox = create_planning_project("");
    sandbox.run_gatehouse(&["ask", "Why?"]).assert_exit_code(FAILURE).assert_output_contains("no answer");
    sandbox.run_shell("grep -l 'no answer' .gatehouse/asks/*/metadata.json").assert_success();
    sandbox.queue_responses("ask", &["Because."]);
    let ask_result = sandbox
        .run_program("gatehouse", &["ask", "-", "--model", "small:low", "--json"], b"Why $(this)?")
        .assert_success()
        .parse_json();
    let read_saved_file =
        |name| sandbox.read_file(&format!("{}/{name}", ask_result["saved"].as_str().unwrap()));
    assert_eq!([read_saved_file("input.md"), read_saved_file("output.md")], ["Why $(this)?", "Because."]);
    let metadata: Value = serde_json::from_str(&read_saved_file("metadata.json")).unwrap();
    assert_eq!([&metadata["reviewer"]["effort"], &metadata["reviewer"]["timeout"]], ["low", "1h"]);

    let question = "isn't \"$(touch x)\"  the --web way?";
    sandbox.run_slash_command("ask", &format!("--timeout 90 {question}")).assert_output_contains("Because.");
    assert!(sandbox.read_prompts("ask")[2].contains(&format!("<question>\n{question}\n")));
    sandbox
        .run_gatehouse(&["ask", "Why?", "--reviewer", "none"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("no model to ask");
    assert_eq!(sandbox.run_shell("git status --porcelain").stdout, "");
}

#[test]
fn runs_analysis_tasks_with_reviewer_model_in_dependency_order() {
    let sandbox = create_planning_project("");
    let task_rows = "coding | - |\n| task2 | Survey greetings | AC-1 | analyze | - |\n| task3 | Audit it | AC-2 | analyze | task1 |";
    sandbox.write_file("../plan.md", &PLAN.replace("coding | - |", task_rows));
    sandbox.queue_responses("analyze", &["Say hi.", "It is sound."]);
    sandbox.run_gatehouse(&["start", "../plan.md"]).assert_success();
    let prompt = sandbox.read_file(".gatehouse/round-0/prompt.md");
    let result_path = prompt.split('`').find(|segment| segment.contains("/asks/")).unwrap();
    assert_eq!(sandbox.read_file(result_path), "Say hi.");
    sandbox.run_file_tool_hook("Read", result_path).assert_success();

    assert!(prompt.contains("`gatehouse ask --task task3`"), "{prompt}");
    sandbox.run_bash_hook("gatehouse ask --task task3").assert_success();
    sandbox
        .run_gatehouse(&["ask", "--task", "task3"])
        .assert_success()
        .assert_output_contains("It is sound.");
    sandbox
        .run_gatehouse(&["ask", "--task", "task1"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("tagged `analyze`");
    assert!(sandbox.read_prompts("analyze")[1].contains("Your task, task3: Audit it"));
    assert_eq!(list_consultations(&sandbox).len(), 2);
}

#[test]
fn starts_loop_when_analysis_fails() {
    let sandbox = create_planning_project("");
    sandbox.write_file("../plan.md", &PLAN.replace("coding", "analyze"));
    sandbox
        .run_gatehouse(&["start", "../plan.md"])
        .assert_success()
        .assert_output_contains("task1 is left for the builder");
    assert!(sandbox.read_file(".gatehouse/round-0/prompt.md").contains("ask --task task1"));
}

#[test]
fn calls_model_to_select_lessons_only_when_lessons_exist() {
    let sandbox = create_planning_project("");
    sandbox.run_gatehouse(&["lessons", "Fix the parser"]).assert_success().assert_output_contains("NONE");
    assert!(sandbox.read_prompts("lessons").is_empty());

    let format_lesson = |name| {
        format!("## Lesson: About {name}\n- Lesson ID: BL-20260101-{name}\n- Solution: Mind the {name}.\n\n")
    };
    sandbox.write_file(".gatehouse/lessons.md", &(format_lesson("parser") + &format_lesson("cache")));
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    assert!(sandbox.read_file(".gatehouse/round-0/prompt.md").contains("gatehouse lessons"));
    sandbox
        .run_gatehouse(&["lessons"])
        .assert_success()
        .assert_output_contains("BL-20260101-cache: About cache");
    let selection = json!({"ids": ["BL-20260101-parser", "BL-20260101-invented"], "reason": "Same file."});
    sandbox.queue_responses("lessons", &[selection.to_string(), "No idea.".into()]);
    let select_lessons =
        || sandbox.run_gatehouse(&["lessons", "Fix it", "--path", "src/parse.rs"]).assert_success();
    select_lessons()
        .assert_output_contains("Mind the parser.")
        .assert_output_excludes("cache")
        .assert_output_excludes("invented");
    select_lessons()
        .assert_output_contains("Mind the cache.")
        .assert_output_contains("none could be selected");
    assert!(
        sandbox.read_prompts("lessons")[0].contains("src/parse.rs")
            && list_consultations(&sandbox).len() == 2
    );
}

fn create_project_with_quiz(config: &str) -> Sandbox {
    let sandbox = create_planning_project(config);
    let question = json!({"question": "How?", "right": "Print", "wrong": ["Mail", "Sing", "Wave"], "explanation": "It prints."});
    sandbox.queue_responses("quiz", &[json!({"mechanism": question, "architecture": question})]);
    sandbox
}

#[test]
fn runs_advisory_quiz_on_terminal() {
    let sandbox = create_project_with_quiz("");
    for question in sandbox.run_shell("gatehouse plan quiz docs/plan.md --json").assert_success().parse_json()
        ["questions"]
        .as_array()
        .unwrap()
    {
        assert_eq!(question["options"]["ABCD".find(question["answer"].as_str().unwrap()).unwrap()], "Print");
    }
    let start_command = "gatehouse start docs/plan.md";
    sandbox
        .run_on_terminal(start_command, "y\nx\nx\nn\n")
        .assert_output_contains("It prints.")
        .assert_output_contains("nothing was started");
    assert_eq!(sandbox.get_status()["phase"], "none");
    sandbox
        .run_on_terminal(start_command, "y\nx\nx\n\n")
        .assert_success()
        .assert_output_contains("Started loop");

    sandbox.run_shell("gatehouse cancel").assert_success();
    sandbox.queue_responses("quiz", &["No quiz today."]);
    sandbox
        .run_on_terminal(start_command, "y\n")
        .assert_success()
        .assert_output_contains("quiz is skipped")
        .assert_output_contains("Started loop");
}

#[test]
fn skips_quiz_without_terminal_or_with_flag() {
    let sandbox = create_project_with_quiz("");
    let cancel_and_assert_started = |output: gate_testkit::sandbox::ProcessOutput| {
        sandbox.run_shell("gatehouse cancel").assert_success();
        output.assert_success().assert_output_contains("Started loop")
    };
    cancel_and_assert_started(sandbox.run_shell("echo y | gatehouse start docs/plan.md"))
        .assert_output_excludes("quiz");
    cancel_and_assert_started(sandbox.run_on_terminal("gatehouse start docs/plan.md", ""))
        .assert_output_contains("quiz");
    cancel_and_assert_started(sandbox.run_slash_command("start", "docs/plan.md"))
        .assert_output_contains("gatehouse plan quiz");
    for option in ["--skip-quiz", "--yolo", "--skip-impl"] {
        cancel_and_assert_started(
            sandbox.run_on_terminal(&format!("gatehouse start docs/plan.md {option}"), "y\n"),
        )
        .assert_output_excludes("quiz");
        cancel_and_assert_started(sandbox.run_slash_command("start", &format!("docs/plan.md {option}")))
            .assert_output_excludes("quiz");
    }
    assert!(sandbox.read_prompts("quiz").is_empty());
}
