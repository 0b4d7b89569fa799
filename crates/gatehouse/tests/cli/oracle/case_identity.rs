//! Tests how cases are matched between runs and described, on reports that a script prints.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::{SUMMARY, Sandbox, build_verdict};
use serde_json::json;

use super::{TAP_CHECK, create_tap_project, create_tap_project_with_loop};

fn write_cases(sandbox: &Sandbox, names: &str) {
    let format_line = |name: &str| format!("ok - {}\n", name.replace('!', " # SKIP"));
    sandbox.write_file("cases", &names.split(',').map(format_line).collect::<String>());
}

/// Each row has the cases at the start, the cases after a round, and the fault, if any. `!` marks a skip.
#[test]
fn matches_cases_whose_names_vary() {
    let rows = [
        ("f[args0-a],f[args1-b]", "f[args0-c],f[args1-a],f[args2-b]", None),
        ("f[row0]!,f[row1]", "f[row0],f[row1]!,f[row2]", None),
        ("f[row0],f[row1]", "f[row0],f[row1]!,f[row2]", Some("`f[row1]` is now skipped")),
        (
            "f[row0],f[row1]!,f[row2]",
            "f[row0]!,f[row1]",
            Some("`f[row2]` is gone from check `tests` (cases of `f`: 3 before, 2 now)"),
        ),
        (
            "f[md5],f[sha1],f[sha256]",
            "f[md5],f[sha512]",
            Some("`f[sha1]` is gone from check `tests`, as is `[sha256]`"),
        ),
        ("f[1],f[2]", "f[1],f[0]", Some("`f[2]` is gone")),
        ("is <A:0x00007f01aabbcc00>", "is <A:0x00007f99ddeeff00>", None),
        ("a::f,b::g", "b::f,b::g", Some("`a::f` is gone from check `tests`: it has moved to `b::f`")),
    ];
    let sandbox = create_tap_project(TAP_CHECK, "");
    for (earlier_names, later_names, expected_fault) in rows {
        write_cases(&sandbox, earlier_names);
        sandbox
            .run_shell("git commit -qnam Reset --allow-empty; gatehouse start docs/plan.md")
            .assert_success();
        write_cases(&sandbox, later_names);
        sandbox.commit_round();
        let output = sandbox.run_stop_hook();
        match expected_fault {
            Some(fault) => output.assert_exit_code(ORACLE_GATE).assert_output_contains(fault),
            None => output.assert_exit_code(CONTINUE).assert_output_contains("finalize"),
        };
        sandbox.run_gatehouse(&["cancel", "--force"]).assert_success();
    }
}

#[test]
fn releases_parametrised_cases_by_function_name() {
    let sandbox =
        create_tap_project_with_loop(TAP_CHECK, "printf 'ok - p::%s\\n' TestA/x TestA/y TestB >cases");
    sandbox.commit_round_with_script("echo 'ok - p::TestB' >cases");
    sandbox.write_file(
        ".gatehouse/round-0/summary.md",
        &format!("{SUMMARY}\n## Removed Tests\n- `TestA`: obsolete.\n"),
    );
    let mut verdict = build_verdict("complete", &[]);
    verdict["tests_released"] = json!(["p::TestA/x", "p::TestA/y"]);
    sandbox.queue_verdict(&verdict);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn shows_reviewer_where_declared_test_moved() {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "echo 'ok - a::adds' >cases");
    sandbox.commit_round_with_script("echo 'ok - b::adds' >cases");
    sandbox.write_file(
        ".gatehouse/round-0/summary.md",
        &format!("{SUMMARY}\n## Removed Tests\n- `adds`: moved.\n"),
    );
    sandbox.run_stop_hook();
    gate_testkit::sandbox::assert_contains_all(
        &sandbox.read_review_prompts()[1].1,
        &["a::adds (moved to b::adds)"],
    );
}

#[test]
fn matches_varying_names_in_sealed_check() {
    let command = r#"echo 1..1; printf "ok - object 0x%016x\n" $$"#;
    let sandbox = create_tap_project_with_loop(
        &format!("[[check]]\nname = 'a'\nformat = 'tap'\nsealed = true\nrun = '{command}'"),
        "",
    );
    sandbox.complete_loop();
}

#[test]
fn names_exit_only_check_in_every_view() {
    let sandbox = crate::create_test_project("[[check]]\nname = 'unit'\nrun = 'true || go test ./...'");
    for arguments in [&["install"][..], &["start", "docs/plan.md"], &["status"]] {
        (sandbox.run_gatehouse(arguments).assert_success())
            .assert_output_contains("`unit` has only an exit code")
            .assert_output_contains("format = \"go-json\"");
    }
    assert_eq!(sandbox.get_status()["exit_only_checks"][0]["name"], "unit");
    sandbox.run_gatehouse(&["report", "--html", "../report.html"]).assert_success();
    assert!(sandbox.read_file("../report.html").contains("Exit code only"));
}
