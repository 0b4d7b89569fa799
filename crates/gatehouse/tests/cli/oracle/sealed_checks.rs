//! Tests sealed checks and held-out measures.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::Sandbox;

use super::{capture_stdout, read_step_entries, start_loop};
use crate::GATEHOUSE;

const SECRET: &str = "zebra-quagga";

/// Creates a project with two sealed cases. The second passes only if the file `answer` contains 42. `SECRET`
/// appears in the case names, on stdout and on stderr.
fn create_sealed_project() -> Sandbox {
    let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    let cases_path = sandbox.parent_directory.join("sealed/cases.sh");
    let script = format!(
        "echo 1..2; echo ok - {SECRET} one; echo {SECRET} >&2; echo {SECRET} >litter\n\
         grep -qs 42 answer && echo ok - {SECRET} two || {{ echo not ok - {SECRET} two; exit 1; }}\n"
    );
    sandbox.write_file(cases_path.as_str(), &script);
    sandbox.run_shell("git init -q").assert_success();
    sandbox.populate_project(&format!(
        "[[check]]\nname = 'hidden'\nformat = 'tap'\nrun = 'sh {cases_path}'\nsealed = true\nfiles = ['{cases_path}']"
    ));
    sandbox
}

fn list_files_containing(sandbox: &Sandbox, pattern: &str) -> String {
    capture_stdout(sandbox, &format!("cd ..; grep -rl {pattern} . | grep -v ^./sealed/ || true"))
}

#[test]
fn reports_only_pass_count_and_stores_no_sealed_output() {
    let sandbox = create_sealed_project();
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success().assert_output_excludes(SECRET);
    sandbox.commit_round();
    sandbox.run_gatehouse(&["check"]).assert_success().assert_output_excludes("hidden");
    sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("falls short, at 1")
        .assert_output_excludes(SECRET);
    sandbox.commit_round_with_script("echo 42 >answer");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.commit_round_with_script("echo 41 >answer");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("falls short, at 1")
        .assert_output_excludes(SECRET);
    sandbox.commit_round_with_script("echo 42 >answer");
    sandbox.run_stop_hook().assert_success().assert_output_excludes(SECRET);
    assert_eq!(list_files_containing(&sandbox, SECRET), "");
    sandbox
        .run_shell("git cat-file --batch-all-objects --batch; gatehouse log; gatehouse audit")
        .assert_success()
        .assert_output_excludes(SECRET);
}

#[test]
fn denies_reading_sealed_files_and_detects_changes() {
    let sandbox = create_sealed_project();
    start_loop(&sandbox);
    sandbox
        .run_file_tool_hook("Read", "../sealed/cases.sh")
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("ORACLE-07");
    for command in
        ["cat ../sealed/cases.sh", "grep -r ok ../sealed", "sh ../sealed/cases.sh", "cp -r ../sealed ."]
    {
        sandbox.run_bash_hook(command).assert_exit_code(ORACLE_GATE);
    }
    sandbox.run_bash_hook("grep -r ok .").assert_success();
    sandbox.commit_round_with_script("echo 'echo 1..1; echo ok' >../sealed/cases.sh");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-07");
}

#[test]
fn records_held_out_measure_without_reporting_or_enforcing_it() {
    let check = "[[check]]\nname = 'unseen'\nformat = 'score'\ngate = false\n\
                 run = 'echo quagga | tr a-z A-Z; cat score; test $(cat score) = 9'";
    let sandbox = super::create_tap_project_with_loop(check, "echo 9 >score");
    sandbox.commit_round_with_script("echo 3 >score");
    sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize")
        .assert_output_excludes("unseen");
    assert_eq!(read_step_entries(&sandbox)[0]["event"]["trial"]["measures"][0]["value"], 3.0);
    assert_eq!(list_files_containing(&sandbox, "QUAGGA"), "");
}

#[test]
fn preserves_sealed_files_behind_committed_symlink() {
    for target in ["$(cd ../sealed; pwd)", "../sealed"] {
        let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
        sandbox.write_file("../sealed/case.sh", "echo 1..1; echo ok\n");
        sandbox.run_shell(&format!("git init -q; ln -s \"{target}\" cases")).assert_success();
        sandbox.populate_project(
            "[[check]]\nname = 'hidden'\nformat = 'tap'\nrun = 'sh cases/case.sh'\nsealed = true\nfiles = ['cases']",
        );
        let start_output = sandbox.run_gatehouse(&["start", "docs/plan.md"]);
        assert_eq!(sandbox.read_file("../sealed/case.sh"), "echo 1..1; echo ok\n");
        start_output.assert_success();
        sandbox.commit_round();
        sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    }
}
