//! `extends`, and how the layers of a config add up.

use gate_testkit::exit_codes::{ORACLE_GATE, STATE_GATE};

use super::{APPEND_LINE, PASSING_CHECK, assert_refusal, commit_on_branch, run_loop};
use crate::create_test_project;

#[test]
fn adds_up_restrictions_across_layers() {
    let project = "extends = 'team/shared.toml'\nprotect = ['!golden', 'data', '!data/free']\nallow = ['*']\n\
        forbid = []\nrule = []\nmax_file_lines = 100";
    let sandbox = create_test_project(&format!("{project}\n{PASSING_CHECK}"));
    let shared = "\u{feff}extends = ['../base.toml']\r\nprotect = ['golden']\r\nforbid = ['HACK']\r\nmax_file_lines = 1\r\n\
        [[rule]]\r\nname = 'no-infra'\r\npaths = ['infra']\r\n[[check]]\r\nname = 'shared'\r\nrun = 'test ! -e broken'\r\n";
    sandbox.write_file("team/shared.toml", shared);
    sandbox.write_file("base.toml", "allow = ['*', '!outside']");
    sandbox.write_file(
        "../home/.config/gatehouse/config.toml",
        "protect = ['mine']\n[[check]]\nname = 'user'\nrun = 'false'",
    );
    sandbox.write_file("../central.toml", "protect = ['central', '!data']\nforbid = ['TODO']");
    commit_on_branch(&sandbox, "main", "");
    let evaluate_change = |script: &str| {
        commit_on_branch(&sandbox, "-B feature main", &format!("mkdir -p data; {script}"));
        sandbox.run_shell("gatehouse evaluate --base main --policy-file ../central.toml")
    };
    evaluate_change("seq 2 >>src/lib.rs; echo 1 >data/free").assert_success();
    let output = evaluate_change(
        "touch golden mine central data/held outside infra broken; printf 'HACK\\nTODO\\n' >>src/lib.rs
        : >team/shared.toml; : >base.toml",
    );
    gate_testkit::sandbox::assert_contains_all(
        &output.assert_exit_code(ORACLE_GATE).stdout,
        &[
            "`golden` is protected",
            "`mine` is protected",
            "`central` is protected",
            "`data/held` is protected",
            "`outside` is outside",
            "matches `HACK`",
            "matches `TODO`",
            "denied by rule `no-infra`",
            "shared: fails",
            "edits team/shared.toml, which is part of the policy",
        ],
    );
}

#[test]
fn freezes_and_guards_extended_files() {
    let sandbox = create_test_project(&format!(
        "extends = ['shared.toml', '~/org.toml']\nprotect = ['!golden']\n{PASSING_CHECK}"
    ));
    sandbox.write_file("../home/org.toml", "protect = ['org']\nallow = ['src']");
    commit_on_branch(&sandbox, "feature", "echo \"protect = ['golden']\nallow = ['*.rs']\" >shared.toml");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    gate_testkit::sandbox::assert_contains_all(
        &sandbox.read_file(".gatehouse/round-0/prompt.md"),
        &["`org`", "`*.rs`"],
    );
    for (path, exit_code) in [
        ("golden", ORACLE_GATE),
        ("org", ORACLE_GATE),
        ("shared.toml", STATE_GATE),
        ("../home/org.toml", STATE_GATE),
    ] {
        sandbox.run_file_tool_hook("Write", path).assert_exit_code(exit_code);
    }
    sandbox.commit_round_with_script(": >shared.toml; echo 1 >golden");
    sandbox
        .run_stop_hook()
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("`shared.toml`, the loop's policy, has changed")
        .assert_output_contains("`golden` is protected");
}

#[test]
fn names_the_cause_of_an_invalid_extends() {
    let sandbox = create_test_project(&format!("extends = 'team/shared.toml'\n{PASSING_CHECK}"));
    let cases = [
        ("extends = '../gatehouse.toml'", "`extends` forms a cycle"),
        ("extends = 'absent.toml'", "team/absent.toml, which does not exist"),
        ("\nprotec = []", "team/shared.toml: TOML parse error at line 2"),
        ("extends = 1", "expected a path or a list of paths"),
    ];
    for (text, expected_message) in cases {
        sandbox.write_file("team/shared.toml", text);
        commit_on_branch(&sandbox, "main", "");
        sandbox
            .run_gatehouse(&["start", "docs/plan.md"])
            .assert_exit_code(STATE_GATE)
            .assert_output_contains(expected_message);
        assert_refusal(&sandbox, "gatehouse verify --policy main", &[expected_message]);
    }
    sandbox.write_file("../outside.toml", "forbid = ['HACK']");
    commit_on_branch(&sandbox, "main", "echo \"extends = '../../outside.toml'\" >team/shared.toml");
    assert_refusal(&sandbox, "gatehouse verify --policy main", &["outside the repository", "--policy-file"]);
    sandbox.run_shell("git checkout -qB feature").assert_success();
    run_loop(&sandbox, "", APPEND_LINE);
    sandbox.run_shell("gatehouse verify --policy main --policy-file ../outside.toml").assert_success();
}

#[test]
fn reads_an_extended_file_from_the_submodule_commit_that_the_policy_pins() {
    let sandbox = create_test_project(&format!("extends = 'org/shared.toml'\n{PASSING_CHECK}"));
    let add_submodule = "git init -q ../org; echo \"protect = ['golden']\" >../org/shared.toml
        git -C ../org add -A; git -C ../org commit -qm Policy; git -c protocol.file.allow=always submodule -q add ../org org";
    commit_on_branch(&sandbox, "main", add_submodule);
    commit_on_branch(
        &sandbox,
        "-B feature",
        ": >org/shared.toml; git -C org commit -qam Empty; echo 1 >golden",
    );
    sandbox
        .run_shell("gatehouse evaluate --base main")
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`golden` is protected")
        .assert_output_contains("edits org, which is part of the policy");
}
