//! Tests that stores and records written by version 0.1.0 remain readable.

use gate_testkit::exit_codes::{CONTINUE, STATE_GATE, SUCCESS};
use gate_testkit::sandbox::Sandbox;
use serde_json::json;

use super::FIXTURES_DIRECTORY;
use crate::GATEHOUSE;

fn load_fixture_store(store_name: &str, commit: &str) -> Sandbox {
    let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    let import_script = format!(
        "from='{FIXTURES_DIRECTORY}/format-1'; git init -qb feature; git fast-import --quiet <\"$from/history.fast-import\"
         git reset -q --hard {commit}; cp -R \"$from/{store_name}\" .git/gatehouse"
    );
    sandbox.run_shell(&import_script).assert_success();
    sandbox
}

#[test]
fn reads_ended_store_and_verifies_record() {
    let sandbox = load_fixture_store("ended", "accepted");
    let status = sandbox.get_status();
    assert_eq!((&status["outcome"], &status["damage"]), (&json!("complete"), &json!(null)));
    assert_eq!(status["accepted_tree"], sandbox.run_shell("git rev-parse HEAD^{tree}").stdout.trim());
    assert_eq!(status["criteria"][1]["text"], "It ends by saying goodbye.");
    sandbox.run_gatehouse(&["log"]).assert_success().assert_output_contains("ARTIFACT-02");
    sandbox.run_gatehouse(&["audit", "--invariants"]).assert_success();

    sandbox.run_shell("rm -r .git/gatehouse").assert_success();
    sandbox.run_gatehouse(&["verify"]).assert_success();
    assert_ne!(sandbox.run_gatehouse(&["verify", "HEAD~"]).exit_code, SUCCESS);
}

#[test]
fn completes_loop_from_active_store() {
    let sandbox = load_fixture_store("active", "feature");
    let status = sandbox.get_status();
    assert_eq!(
        (&status["phase"], &status["round"], &status["damage"]),
        (&json!("implement"), &json!(1), &json!(null))
    );
    assert_eq!([0, 1].map(|index| &status["findings"][index]["title"]), ["No goodbye", "Only English"]);
    sandbox
        .run_gatehouse(&["log"])
        .assert_success()
        .assert_output_contains(status["loop"].as_str().unwrap())
        .assert_output_contains("finalized");
    sandbox
        .run_bash_hook("rm -r .git/gatehouse")
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("STATE-03");

    // `gatehouse restore` regenerates the wiring and the `.gatehouse` directory from the store.
    sandbox.run_gatehouse(&["restore"]).assert_success();
    assert!(sandbox.read_file(".gatehouse/round-1/prompt.md").contains("No goodbye"));
    sandbox.run_shell("echo goodbye >>src/greetings; git commit -qnam 'Say goodbye'").assert_success();
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success().assert_output_contains("complete");
    for commit in ["HEAD", "accepted"] {
        sandbox.run_gatehouse(&["verify", commit]).assert_success();
    }
}
