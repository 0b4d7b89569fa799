//! Tests that the prompts are consistent with the plan and the gates. The exact wording is tested in
//! `snapshots`.

use gate_testkit::exit_codes::REVIEW_GATE;

use super::scenario::create_scenario;

#[test]
fn passes_all_criteria_and_goal_lines_to_tracker_and_reviewer() {
    let scenario = create_scenario("project");
    let goal_lines: Vec<_> = (1..=40).map(|number| format!("Aim number {number}.")).collect();
    let criteria: Vec<_> =
        (1..=40).map(|number| format!("AC-{number}: It greets {number} people.")).collect();
    let plan = format!(
        "## Goal\n{}\n## Acceptance Criteria\n- {}\n",
        goal_lines.join("\n\n"),
        criteria.join("\n- ")
    );
    scenario.write_file("../plan.md", &plan);
    scenario.queue_plan_review_script("cat ../reviewer/accept.json");
    scenario.run_gatehouse(&["start", "../plan.md"]).assert_success();
    let tracker = scenario.read_file(".gatehouse/tracker.md");
    assert!(goal_lines.iter().chain(&criteria).all(|line| tracker.contains(line)), "{tracker}");
    scenario.commit_round();
    scenario
        .run_stop_hook()
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("does not rule on")
        .assert_output_contains("AC-40");
}

#[test]
fn allows_every_file_and_command_named_in_builder_prompts() {
    for name in ["round-0", "recovery", "last-fix-round", "finalize", "methodology", "review-only"] {
        let scenario = create_scenario(name);
        let prompt =
            scenario.read_file(&format!(".gatehouse/round-{}/prompt.md", scenario.get_status()["round"]));
        let code_spans: Vec<_> = prompt.split('`').skip(1).step_by(2).collect();
        let files: Vec<_> = code_spans.iter().filter(|span| span.starts_with(".gatehouse/")).collect();
        assert!(!files.is_empty(), "{prompt}");
        for file in files {
            let writable_stems = ["contract", "summary", "question", "lessons", "finalize", "methodology"];
            let tool = if writable_stems.iter().any(|stem| file.contains(stem)) { "Write" } else { "Read" };
            scenario.run_file_tool_hook(tool, file).assert_success();
        }
        for command in
            code_spans.iter().filter(|span| span.starts_with("gatehouse ") || span.starts_with("git "))
        {
            scenario.run_bash_hook(command).assert_success();
        }
    }
}
