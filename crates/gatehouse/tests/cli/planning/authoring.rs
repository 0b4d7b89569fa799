//! Tests of `plan idea`, `plan draft`, `plan critique` and `plan refine`.

use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, FAILURE};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::{Value, json};

use super::{
    DRAFT, PLAN, PlanningTestExt, build_assessment, build_comment_responses, build_critique,
    create_planning_project,
};

const DRAFT_COMMAND: &str = "gatehouse plan draft --input ../draft.md --output docs/new.md";

fn build_commented_plan() -> String {
    format!(
        "{}\n## Original Draft\n\n{DRAFT}",
        PLAN.replace("says hello.", "says hello. CMT: Warmly! ENDCMT")
    )
}

fn build_revised_plan() -> String {
    PLAN.replace("says hello.", "says hello warmly.")
}

/// Runs the command on the last line of `instructions`, with an agent's environment marker set.
fn run_next_command(sandbox: &Sandbox, instructions: &ProcessOutput) -> ProcessOutput {
    sandbox.run_shell(&format!("GEMINI_CLI=1 {}", instructions.stdout.lines().last().unwrap()))
}

fn find_work_path(instructions: &ProcessOutput, suffix: &str) -> String {
    instructions
        .stdout
        .split('`')
        .find(|segment| segment.contains("/work/") && segment.ends_with(suffix))
        .unwrap()
        .to_owned()
}

fn queue_exploration_responses(sandbox: &Sandbox, names: &[&str]) {
    let directions: Vec<_> = names.iter().map(|name| json!({"name": name, "angle": "Apart."})).collect();
    let evidence = ["src/lib.rs:1", "src/invented.rs", "../draft.md"]
        .map(|path| json!({"path": path, "shows": "A stub."}));
    sandbox.queue_responses("directions", &[json!({"title": "A greeter", "directions": directions})]);
    sandbox.queue_responses("explore", &[json!({"approach": "Add it.", "evidence": evidence, "risks": []})]);
    sandbox.queue_responses(
        "choose",
        &[format!("Here:\n```json\n{}\n```", json!({"number": 2, "reason": "Smallest."}))],
    );
}

#[test]
fn explores_concurrently_and_preserves_idea_and_valid_evidence() {
    let sandbox = create_planning_project("");
    queue_exploration_responses(&sandbox, &["Macro", "macro", "Function", "Trait", "Daemon"]);
    // Each exploration call blocks until the third has started, which requires concurrent execution.
    sandbox.write_file("../model/explore.sh", "until [ -d explore.call.3 ]; do sleep 0.05; done");
    let idea = "Greet  \"$USER\" {{ 1 + 1 }}\n\tby `name`";
    let idea_result = sandbox
        .run_gatehouse(&["plan", "idea", idea, "--n", "3", "--timeout", "120", "--json"])
        .assert_success()
        .parse_json();
    assert_eq!(idea_result["directions"], json!(["Function", "Macro", "Trait"]));
    let draft = sandbox.read_file(".gatehouse/ideas/a-greeter.md");
    assert!(draft.ends_with(&format!("## Original Idea\n\n{idea}\n")), "{draft}");
    assert!(draft.contains("src/lib.rs:1") && !draft.contains("invented") && !draft.contains("../draft"));

    sandbox
        .run_gatehouse(&["plan", "idea", "../draft.md"])
        .assert_success()
        .assert_output_contains("a-greeter-2.md");
    assert!(sandbox.read_file(".gatehouse/ideas/a-greeter-2.md").ends_with(DRAFT));
    assert_eq!(sandbox.run_shell("git status --porcelain").stdout, "");
}

#[test]
fn requires_two_explorations_and_unused_output_path() {
    let sandbox = create_planning_project("");
    for invalid_input in ["x --n 1", "x --n 11"] {
        sandbox.run_shell(&format!("gatehouse plan idea {invalid_input}")).assert_exit_code(BLOCKED_OR_USAGE);
    }
    sandbox.run_shell("gatehouse plan idea ' '").assert_exit_code(FAILURE).assert_output_contains("empty");
    sandbox
        .run_shell("gatehouse plan idea absent.md")
        .assert_exit_code(FAILURE)
        .assert_output_contains("does not exist");
    sandbox
        .run_shell("gatehouse plan idea x --output docs/plan.md")
        .assert_exit_code(FAILURE)
        .assert_output_contains("--force");
    assert!(sandbox.read_prompts("directions").is_empty());

    queue_exploration_responses(&sandbox, &["Macro", "Function", "Trait"]);
    sandbox.write_file(
        "../model/explore.sh",
        "! grep -q 'direction is \"Trait' explore.call.$call_number/prompt || exit 1",
    );
    sandbox
        .run_shell("gatehouse plan idea x")
        .assert_success()
        .assert_output_contains("`Trait` was not explored");
    sandbox.write_file(
        "../model/explore.sh",
        "grep -q 'direction is \"Trait' explore.call.$call_number/prompt || exit 1",
    );
    sandbox
        .run_shell("gatehouse plan idea x --output idea.md")
        .assert_exit_code(FAILURE)
        .assert_output_contains("fewer than 2");
    assert!(!sandbox.root.join("idea.md").exists());
}

#[test]
fn converges_preserves_original_draft_and_auto_starts() {
    let sandbox = create_planning_project("");
    sandbox.queue_responses(
        "write",
        &["# Half a plan\n\n## Goal\nGreet.", &format!("Here:\n```markdown\n{PLAN}```")],
    );
    sandbox.queue_responses("critique", &[build_critique(&["How warm?"]), build_critique(&[])]);
    sandbox.queue_responses("revise", &[build_revised_plan()]);
    sandbox
        .run_shell(&format!("{DRAFT_COMMAND} --auto-start"))
        .assert_success()
        .assert_output_contains("Started loop");

    let plan = sandbox.read_file("docs/new.md");
    assert!(
        plan.starts_with("# Greeter") && plan.ends_with(&format!("## Original Draft\n\n{DRAFT}")),
        "{plan}"
    );
    assert!(
        plan.contains(
            "Agreed on the scope.\n\nConvergence: `converged`. Rounds of critique: 2.\n\n## Pending"
        )
    );
    let write_prompts = sandbox.read_prompts("write");
    assert!(
        write_prompts[0].contains("Number: 5 ms")
            && write_prompts[1].contains("lacks `## Acceptance Criteria`")
    );
    assert!(
        sandbox.read_prompts("revise")[0].contains("How warm?")
            && sandbox.read_prompts("critique")[1].contains("warmly")
    );
    assert_eq!(sandbox.get_status()["criteria"].as_array().unwrap().len(), 2);
}

#[test]
fn records_pending_decisions_after_three_critique_rounds() {
    let sandbox = create_planning_project("");
    sandbox.queue_responses("critique", &[build_critique(&["Cache?\n## Injected", "Log?"])]);
    let plan_with_decision = PLAN.replace("None.", "- DEC-4: Is 5 ms required?\n  - Decision: PENDING");
    sandbox.queue_responses("revise", &[build_revised_plan(), plan_with_decision]);
    sandbox
        .run_shell(&format!("{DRAFT_COMMAND} --auto-start"))
        .assert_success()
        .assert_output_contains("not started")
        .assert_output_contains("open decisions: DEC-4, DEC-5, DEC-6");
    assert_eq!((sandbox.read_prompts("critique").len(), sandbox.read_prompts("revise").len()), (3, 2));
    let plan = sandbox.read_file("docs/new.md");
    assert!(
        plan.contains("partially_converged")
            && plan.contains("- DEC-5: Cache? ## Injected\n  - Author: Keep it.")
    );
    assert_eq!(sandbox.get_status()["phase"], "none");
}

#[test]
fn ends_critique_on_unchanged_plan_and_prompts_user_on_terminal() {
    let sandbox = create_planning_project("");
    sandbox.queue_responses("critique", &[build_critique(&["Cache?", "Log?"])]);
    sandbox.queue_responses("revise", &[PLAN]);
    sandbox
        .run_on_terminal(DRAFT_COMMAND, "No cache\n\n")
        .assert_success()
        .assert_output_contains("open decisions: DEC-2");
    assert_eq!(sandbox.read_prompts("critique").len(), 1);
    let plan = sandbox.read_file("docs/new.md");
    assert!(plan.contains("Decision: The user decided: No cache") && !plan.contains("None."), "{plan}");
}

#[test]
fn skips_revision_in_direct_mode_and_requires_ids_in_translation() {
    let sandbox = create_planning_project("plan_mode = 'direct'\nalt_language = 'de'");
    sandbox.queue_responses("translate", &["# Grüßer\nAC-1"]);
    sandbox
        .run_shell(&format!("{DRAFT_COMMAND} --auto-start"))
        .assert_success()
        .assert_output_contains("not discussed")
        .assert_output_contains("lacks the ids AC-2, task1");
    sandbox.queue_responses("translate", &["# Grüßer\nAC-1 AC-2 task1"]);
    sandbox.run_shell(&format!("{DRAFT_COMMAND} --force")).assert_success();
    assert!(
        sandbox.read_file("docs/new_de.md").starts_with("# Grüßer")
            && sandbox.read_prompts("critique").is_empty()
    );
}

#[test]
fn rejects_invalid_draft_or_existing_output_and_resumes_after_failure() {
    let sandbox = create_planning_project("");
    sandbox
        .run_shell("echo ' ' >../empty.md; gatehouse plan draft ../empty.md")
        .assert_exit_code(FAILURE)
        .assert_output_contains("is empty");
    sandbox
        .run_shell("gatehouse plan draft ../draft.md --output docs/plan.md")
        .assert_exit_code(FAILURE)
        .assert_output_contains("exists");
    sandbox.queue_responses("assess", &[build_assessment(false), build_assessment(true)]);
    sandbox
        .run_shell(DRAFT_COMMAND)
        .assert_exit_code(FAILURE)
        .assert_output_contains("not about this repository: It is a recipe.");

    sandbox.write_file("../model/critique.sh", "exit 1");
    let retry_command = sandbox
        .run_shell(DRAFT_COMMAND)
        .assert_exit_code(FAILURE)
        .stderr
        .rsplit('`')
        .nth(1)
        .unwrap()
        .to_owned();
    sandbox.write_file("../model/critique.sh", "echo mine >../repo/docs/new.md");
    sandbox
        .run_shell(&retry_command)
        .assert_exit_code(FAILURE)
        .assert_output_contains("another process created it");
    assert_eq!(sandbox.read_file("docs/new.md"), "mine\n");
    sandbox.run_shell(&format!("{retry_command} --output docs/other.md")).assert_success();
    assert!(
        sandbox.read_file("docs/other.md").contains("`converged`")
            && sandbox.read_prompts("write").len() == 1
    );
}

#[test]
fn critiques_plan_in_any_format_without_modifying_it() {
    let sandbox = create_planning_project("");
    sandbox.queue_responses("critique", &[build_critique(&["Which names?"])]);
    sandbox.queue_responses("revise", &[sandbox.read_file("docs/plan.md")]);
    let result =
        sandbox.run_shell("gatehouse plan critique docs/plan.md --json").assert_success().parse_json();
    assert_eq!((&result["converged"], &result["decisions"][0]["id"]), (&json!(false), &json!("DEC-1")));
    assert!(sandbox.read_file(".gatehouse/plans/plan.md").contains("## Pending User Decisions"));
    assert_eq!(sandbox.run_shell("git status --porcelain").stdout, "");
}

#[test]
fn delegates_writing_to_agent_and_critique_to_model() {
    let sandbox = create_planning_project("");
    sandbox.queue_responses("critique", &[build_critique(&["How warm?"]), build_critique(&[])]);
    let instructions = sandbox
        .run_shell(&format!("GEMINI_CLI=1 {DRAFT_COMMAND}"))
        .assert_success()
        .assert_output_contains("Risk: lib.rs is empty");
    let work_path = find_work_path(&instructions, ".md");
    sandbox.write_file(&work_path, "# Plan\nSoon.");
    run_next_command(&sandbox, &instructions)
        .assert_exit_code(FAILURE)
        .assert_output_contains("lacks `## Goal Description`");
    sandbox.write_file(&work_path, PLAN);
    let instructions =
        run_next_command(&sandbox, &instructions).assert_success().assert_output_contains("How warm?");
    assert!(!sandbox.root.join("docs/new.md").exists());
    sandbox.write_file(&work_path, &build_revised_plan());
    run_next_command(&sandbox, &instructions).assert_success().assert_output_contains("Wrote docs/new.md");

    sandbox.write_file("docs/my plan.md", &build_commented_plan());
    let instructions = sandbox
        .run_shell("GEMINI_CLI=1 gatehouse plan refine 'docs/my plan.md'")
        .assert_success()
        .assert_output_contains("CMT-1 (line 7): Warmly!");
    sandbox.write_file(
        &find_work_path(&instructions, ".json"),
        &json!({"responses": build_comment_responses("applied")}).to_string(),
    );
    run_next_command(&sandbox, &instructions)
        .assert_exit_code(FAILURE)
        .assert_output_contains("has not changed");
    sandbox.write_file(&find_work_path(&instructions, ".md"), &build_revised_plan());
    run_next_command(&sandbox, &instructions).assert_success();
    assert_eq!(
        sandbox.read_file("docs/my plan.md"),
        build_commented_plan().replace("hello. CMT: Warmly! ENDCMT", "hello warmly.")
    );
    assert!(["write", "revise", "refine"].iter().all(|purpose| sandbox.read_prompts(purpose).is_empty()));
}

#[test]
fn requires_response_to_each_comment_before_writing_refinement() {
    let sandbox = create_planning_project("");
    let (refine_command, original_plan) = (
        "gatehouse plan refine --input docs/new.md --qa-dir qa",
        build_commented_plan().replace('\n', "\r\n"),
    );
    sandbox
        .run_shell("gatehouse plan refine docs/plan.md")
        .assert_exit_code(FAILURE)
        .assert_output_contains("has no comment");
    sandbox.write_file("docs/new.md", "# Plan\nCMT: a ENDCMT\n");
    sandbox
        .run_shell(refine_command)
        .assert_exit_code(FAILURE)
        .assert_output_contains("lacks `## Goal Description`");

    sandbox.write_file("docs/new.md", &original_plan);
    let build_refinement =
        |plan: &str, comment_responses: Value| json!({"plan": plan, "responses": comment_responses});
    for (invalid_input, expected_error) in [
        (build_refinement(&build_revised_plan(), json!([])), "CMT-1 has no response"),
        (
            build_refinement(&build_commented_plan(), build_comment_responses("answered")),
            "still contains a comment",
        ),
        (build_refinement("# Short", build_comment_responses("applied")), "lacks"),
    ] {
        sandbox.queue_responses("refine", &[invalid_input]);
        sandbox.run_shell(refine_command).assert_exit_code(FAILURE).assert_output_contains(expected_error);
        assert_eq!(sandbox.read_file("docs/new.md"), original_plan);
    }
    sandbox.queue_responses(
        "refine",
        &[build_refinement(&build_revised_plan(), build_comment_responses("applied"))],
    );
    sandbox.write_file("../model/refine.sh", "rm refine.sh; printf 'More.' >>../repo/docs/new.md");
    sandbox
        .run_shell(refine_command)
        .assert_exit_code(FAILURE)
        .assert_output_contains("modified during refinement");
    sandbox.run_shell(refine_command).assert_success();
    assert_eq!(
        sandbox.read_file("docs/new.md"),
        original_plan.replace("hello. CMT: Warmly! ENDCMT", "hello warmly.") + "More."
    );
    let qa_log = sandbox.read_file("qa/new-qa.md");
    assert!(qa_log.contains("| CMT-1 | 7 | change | applied |") && qa_log.contains("> Warmly!"), "{qa_log}");
}

#[test]
fn backs_up_files_overwritten_by_refinement() {
    let sandbox = create_planning_project("alt_language = 'de'");
    let original_plan = PLAN.replace("says hello.", "says hello. CMT: Warmly! ENDCMT").replace('\n', "\r\n");
    sandbox.write_file("docs/new.md", &original_plan);
    sandbox.write_file("docs/new_de.md", "Meins");
    sandbox.queue_responses(
        "refine",
        &[json!({"plan": build_revised_plan(), "responses": build_comment_responses("applied")})],
    );
    sandbox.queue_responses("translate", &["# Grüßer\nAC-1 AC-2 task1"]);
    sandbox
        .run_shell("gatehouse plan refine docs/new.md")
        .assert_success()
        .assert_output_contains("as .gatehouse/plans/replaced/new-de.md");
    let backups =
        ["new", "new-de"].map(|name| sandbox.read_file(&format!(".gatehouse/plans/replaced/{name}.md")));
    assert_eq!(backups, [&original_plan, "Meins"]);
    assert_eq!(sandbox.read_file("docs/new.md"), build_revised_plan().replace('\n', "\r\n"));
}
