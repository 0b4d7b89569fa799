//! Tests that every output format escapes untrusted text and omits credentials.

use gate_testkit::exit_codes::{CONTINUE, FAILURE, GIT_GATE, ORACLE_GATE, STATE_GATE};
use gate_testkit::sandbox::{PLAN, build_finding, build_verdict};
use serde_json::json;

use super::{list_record_names, read_record};
use crate::create_test_project;

const MARKUP: &str =
    "</failure><script>alert(1)</script>[link](1){0}\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\u{ffff}";
const FORMATS: [&str; 5] = ["table", "json", "junit", "sarif", "otlp"];

#[track_caller]
fn assert_no_control_characters(text: &str) {
    assert!(!text.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{text:?}");
}

#[test]
fn escapes_markup_and_omits_credentials_in_all_formats() {
    let check_name = toml::Value::from(format!("tests {MARKUP}"));
    let check_command = "cat ~/output; : token-in-config; test ! -e ~/broken";
    let mut sandbox =
        create_test_project(&format!("[[check]]\nname = {check_name}\nrun = '{check_command}'"));
    sandbox.environment.push(("API_KEY".into(), "token-in-environment".into()));
    sandbox.write_file("../home/output", &format!("::error::token-in-output {MARKUP}\n"));
    sandbox.write_file("docs/plan.md", &PLAN.replace("hello", &format!("token-in-plan {MARKUP}")));
    sandbox.run_shell("git commit -qam Plan; gatehouse start docs/plan.md").assert_success();

    sandbox
        .run_bash_hook(&format!("TOKEN=token-in-command git push 'token-in-command {MARKUP}'"))
        .assert_exit_code(GIT_GATE);
    sandbox.run_file_tool_hook("Write", &format!(".git/gatehouse/{MARKUP}")).assert_exit_code(STATE_GATE);
    sandbox.commit_round_with_script("echo // >>src/lib.rs; touch ~/broken");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("token-in-output");
    sandbox.commit_round_with_script("echo // >>src/lib.rs; rm ~/broken");
    sandbox.queue_verdict(&build_verdict(
        "continue",
        &[build_finding("mainline", 1, &format!("token-in-finding {MARKUP}"))],
    ));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.write_file("../reason", MARKUP);
    sandbox.run_with_confirmation("gatehouse waive F-1 --reason \"$(cat ../reason)\"").assert_success();
    sandbox.complete_loop();

    let record = read_record(&sandbox, &list_record_names(&sandbox)[0]);
    assert!(!record.contains("token-in") && !record.contains(".git/gatehouse"), "{record}");
    let list_tags_script = "import sys, xml.etree.ElementTree as tree; print(*{element.tag for element in tree.parse(sys.stdin.buffer).iter()})";
    for (command, format) in ["log --notes", "audit --invariants"]
        .into_iter()
        .flat_map(|command| FORMATS.map(|format| (command, format)))
    {
        let output = sandbox
            .run_shell(&format!("gatehouse {command} --format {format}"))
            .assert_success()
            .assert_output_excludes("token-in");
        assert_no_control_characters(&output.get_combined_output());
        match format {
            "table" => drop(output.assert_output_contains("<script>")),
            "junit" => drop(
                sandbox
                    .run_program("python3", &["-c", list_tags_script], output.stdout.as_bytes())
                    .assert_success()
                    .assert_output_excludes("script"),
            ),
            "sarif" => assert!(output.assert_output_excludes("[link](1)").parse_json().is_object()),
            _ => assert_ne!(output.parse_json(), json!(null)),
        }
    }
    for format in ["junit", "sarif", "otlp"] {
        sandbox
            .run_gatehouse(&["log", "--format", format])
            .assert_success()
            .assert_output_excludes(".git/gatehouse/");
        sandbox
            .run_gatehouse(&["log", "--format", format, "--notes"])
            .assert_success()
            .assert_output_contains(".git/gatehouse/");
    }
    assert_eq!(
        sandbox.run_gatehouse(&["log", "--json"]).parse_json(),
        json!(sandbox.read_ledger()),
        "JSON escaping must be lossless"
    );

    assert_no_control_characters(
        &sandbox
            .run_gatehouse(&["verify", "--allow-waivers"])
            .assert_success()
            .assert_output_contains("<script>")
            .get_combined_output(),
    );
    let failure_output = sandbox
        .run_shell("touch ~/broken; gatehouse verify --allow-waivers")
        .assert_exit_code(FAILURE)
        .assert_output_contains("token-in-output")
        .assert_output_excludes("\n::");
    assert_no_control_characters(&failure_output.get_combined_output());
    assert_no_control_characters(
        &sandbox
            .run_gatehouse(&["verify", "--allow-waivers", "--json"])
            .assert_exit_code(FAILURE)
            .assert_output_excludes("token-in")
            .get_combined_output(),
    );
}
