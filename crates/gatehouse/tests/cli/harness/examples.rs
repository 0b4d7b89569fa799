//! Runs the Python harness and the grading recipe in `examples/`.

use gate_testkit::sandbox::{assert_contains_all, build_verdict};
use serde_json::Value;

use super::{WORKSPACE_ROOT, create_project_with_builder};

/// A scripted model. Call number N saves its message as `../message-N` and prints line N of `../commands`.
const MODEL_SCRIPT: &str =
    "echo call >>../turns; count=$(grep -c . ../turns); cat >../message-$count; sed -n ${count}p ../commands";
const WORK_COMMAND: &str =
    "echo '// hello' >>src/lib.rs; git commit -qam Work; cp ../contract.md ../summary.md .gatehouse/round-0";

#[test]
fn harness_exits_zero_only_for_accepted_work() {
    let sandbox = create_project_with_builder("");
    let harness = format!("{WORKSPACE_ROOT}/examples/harness/harness.py");
    let run_harness = |commands: &[&str]| {
        sandbox.write_file("../turns", "");
        sandbox.write_file("../commands", &commands.join("\n"));
        sandbox.run_program("python3", &[&harness, "sh", "-c", MODEL_SCRIPT], b"")
    };
    run_harness(&[]).assert_exit_code(1).assert_output_contains("no loop");

    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.queue_verdict(&build_verdict("stop", &[]));
    run_harness(&[WORK_COMMAND]).assert_exit_code(1).assert_output_contains("not accepted");

    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    let finalize_command = "echo 'Nothing to simplify.' >.gatehouse/finalize.md";
    run_harness(&["rm gatehouse.toml", "", WORK_COMMAND, "", finalize_command]).assert_success();
    for (number, expected) in [(1, "Greet people."), (2, "STATE-08"), (3, "ARTIFACT-02"), (5, "finalize")] {
        assert_contains_all(&sandbox.read_file(&format!("../message-{number}")), &[expected]);
    }
    assert!(sandbox.root.join("gatehouse.toml").exists() && sandbox.get_status()["outcome"] == "complete");
}

#[test]
fn grader_covers_each_patch_once_across_shards() {
    let sandbox = crate::create_test_project("[[check]]\nname = 'tests'\nrun = '! grep -q bug src/lib.rs'");
    let create_patches = "for name in a-fix b-bug c-bug d-fix; do
        echo \"// $name\" >>src/lib.rs; git diff >../$name.patch; git checkout -q src; done; echo text >../e.patch";
    sandbox.run_shell(create_patches).assert_success();
    let describe_repository = || sandbox.run_shell("git status --porcelain; git for-each-ref").stdout;
    let initial_description = describe_repository();
    let run_grader = |arguments: &str| {
        sandbox.run_shell(&format!(
            "python3 '{WORKSPACE_ROOT}/examples/grading/grade.py' --base main {arguments}"
        ))
    };
    let list_results = |shard_index: u32| {
        let output = run_grader(&format!("--jobs 2 --shard-index {shard_index} --shard-count 2 ../*.patch"));
        let stdout = output.assert_success().stdout;
        let grades = stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        grades
            .map(|grade| format!("{} {}", grade["patch"], grade["result"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        list_results(0),
        ["../a-fix.patch accepted", "../c-bug.patch rejected", "../e.patch does_not_apply"]
    );
    assert_eq!(list_results(1), ["../b-bug.patch rejected", "../d-fix.patch accepted"]);
    assert_eq!(describe_repository(), initial_description);
    run_grader("../missing.patch").assert_exit_code(1);
    run_grader("--shard-index 1 ../e.patch").assert_exit_code(2);
}
