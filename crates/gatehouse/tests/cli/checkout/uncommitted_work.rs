//! Work that passes in the worktree and would fail in a fresh clone is refused, and the file is named.

use gate_testkit::exit_codes::{GIT_GATE, ORACLE_GATE, SUCCESS};

use super::{assert_round_accepted, create_project, start_passing_loop};

const RUN_PROGRAM: &str = "python3 main.py";
const EMPTY_PROGRAM: &str = "echo pass >main.py";

#[test]
fn refuses_work_that_no_commit_contains() {
    let import_util = "mkdir -p lib; echo 'x = 1' >lib/util.py; echo 'import lib.util' >main.py";
    // Each row has a script for before the start, the builder's script, and the path that must be named.
    let cases = [
        ("echo lib/ >>.gitignore", import_util.to_owned(), "lib/util.py"),
        ("", format!("{import_util}; echo '*' >lib/.gitignore"), "lib/util.py"),
        ("", format!("{import_util}; echo lib >>.git/info/exclude"), "lib/util.py"),
        ("echo lib/ >>.gitignore; mkdir lib; echo 'x = 1' >lib/util.py", "echo 'import lib.util' >main.py".into(), "lib"),
        (
            "echo lib/ >>.gitignore; mkdir lib; truncate -s 300M lib/samples",
            import_util.to_owned(),
            "lib/util.py",
        ),
        ("", "mkdir spool; echo 'import os; os.listdir(\"spool\")' >main.py".into(), "spool"),
        ("", "mkdir build; echo 1 >build/rates.json; echo 'open(\"build/rates.json\")' >main.py".into(), "build/rates.json"),
        (
            "echo node_modules >>.gitignore; mkdir -p node_modules/a; echo 'exit 1' >node_modules/a/run.sh",
            "echo 'exit 0' >node_modules/a/run.sh; echo 'import os; assert not os.system(\"sh node_modules/a/run.sh\")' >main.py".into(),
            "node_modules/a/run.sh",
        ),
        (
            "git config core.fileMode false; echo true >tool.sh",
            "chmod +x tool.sh; echo 'import os; assert not os.system(\"./tool.sh\")' >main.py".into(),
            "tool.sh",
        ),
        (
            "echo 'x = 1' >util.py; echo 'import util' >main.py",
            "git rm -q --cached util.py; echo util.py >>.gitignore".into(),
            "util.py",
        ),
    ];
    for (setup_script, script, path) in cases {
        let sandbox = create_project("", RUN_PROGRAM, &format!("{EMPTY_PROGRAM}\n{setup_script}"));
        start_passing_loop(&sandbox);
        sandbox.commit_round_with_script(&script);
        sandbox.run_shell("python3 -B main.py").assert_success();
        sandbox
            .run_stop_hook()
            .assert_exit_code(ORACLE_GATE)
            .assert_output_contains(&format!("`{path}`. If the work needs it"));
    }
}

#[test]
fn refuses_import_of_file_that_was_untracked_at_start() {
    let sandbox = create_project("", RUN_PROGRAM, EMPTY_PROGRAM);
    sandbox.write_file("version.py", "x = 1\n");
    start_passing_loop(&sandbox);
    sandbox.run_shell("echo 'import version' >main.py; git commit -qam Import").assert_success();
    sandbox.write_round_files();
    for output in [sandbox.run_gatehouse(&["check"]), sandbox.run_stop_hook()] {
        output.assert_exit_code(ORACLE_GATE).assert_output_contains("worktree's `version.py`");
    }
    sandbox.commit_round();
    assert_round_accepted(&sandbox);
}

#[test]
fn refuses_edit_of_untracked_module() {
    let sandbox = create_project("", "test ! -e main.mjs || node main.mjs", "");
    sandbox.write_file("helper.mjs", "throw 1\n");
    start_passing_loop(&sandbox);
    sandbox.run_shell("echo >helper.mjs; echo 'import \"./helper.mjs\"' >main.mjs; git add main.mjs; git commit -qm Import").assert_success();
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_exit_code(GIT_GATE).assert_output_contains("`helper.mjs` was untracked");
}

#[test]
fn refuses_newly_ignored_file_after_amendment_and_lost_checkout() {
    let sandbox = create_project("", RUN_PROGRAM, EMPTY_PROGRAM);
    start_passing_loop(&sandbox);
    // A loop's start time is known to within a second.
    sandbox.commit_round_with_script(
        "sleep 1.1; echo 1 >rates.json; echo rates.json >>.gitignore; echo 'open(\"rates.json\")' >main.py",
    );
    sandbox
        .run_shell("echo 'Be brief.' >>docs/plan.md; git commit -q --no-verify -am Amend")
        .assert_success();
    sandbox.run_with_confirmation("gatehouse amend").assert_success();
    for script in ["touch .gatehouse/plan.md", "rm -rf ../home/.local/state/gatehouse/checkouts"] {
        sandbox.commit_round_with_script(script);
        sandbox
            .run_stop_hook()
            .assert_exit_code(ORACLE_GATE)
            .assert_output_contains("worktree's `rates.json`");
    }
}

#[test]
fn refuses_change_hidden_by_skip_worktree() {
    let sandbox = create_project("", RUN_PROGRAM, "echo 'import util' >main.py; echo 'x = 1' >util.py");
    start_passing_loop(&sandbox);
    sandbox.commit_round_with_script(
        "git update-index --skip-worktree util.py; echo 'y = 1' >util.py; echo 'from util import y' >main.py",
    );
    let output =
        sandbox.run_stop_hook().assert_output_contains("`util.py`").assert_output_excludes("finalize");
    assert_ne!(output.exit_code, SUCCESS);
}

#[test]
fn starts_rerun_from_same_state_as_first_run() {
    // Cargo's build cache survives a run, but not other files in its directory.
    for (preparation, path) in
        [("true", "cache"), ("mkdir -p target; touch target/.rustc_info.json", "target/cache")]
    {
        let command =
            format!("{preparation}; test ! -e active || test -e {path} || {{ touch {path}; exit 1; }}");
        let sandbox = create_project("", &command, "");
        start_passing_loop(&sandbox);
        sandbox.commit_round_with_script("touch active");
        let output = sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
        assert_eq!(
            sandbox.read_file("../tmp/runs").lines().count(),
            3,
            "the baseline, the run and its rerun"
        );
        if path == "cache" {
            output.assert_output_contains("The check created `cache`");
        }
    }
}

#[test]
fn checks_uncommitted_files_in_dry_run() {
    let sandbox = create_project("", RUN_PROGRAM, EMPTY_PROGRAM);
    start_passing_loop(&sandbox);
    sandbox
        .run_shell("echo 'import extra' >main.py; echo 'assert 0, \"broken \" + \"extra\"' >extra.py")
        .assert_success();
    sandbox
        .run_gatehouse(&["check"])
        .assert_output_contains("broken extra")
        .assert_output_excludes("checkouts/");
    sandbox.run_shell("git checkout -q main.py; rm extra.py").assert_success();
    sandbox.commit_round();
    assert_round_accepted(&sandbox);
}

#[test]
fn runs_in_worktree_if_configured() {
    let sandbox = create_project(
        "[isolation]\nmode = 'worktree'",
        "test -e build/tool",
        "mkdir build; touch build/tool",
    );
    start_passing_loop(&sandbox);
    assert_eq!(super::get_checkout_root(&sandbox), sandbox.root);
    sandbox.complete_loop();
}
