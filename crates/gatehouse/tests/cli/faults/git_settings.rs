//! Tests that git settings and submodules do not affect a loop's results, and that a loop preserves them.

use gate_testkit::exit_codes::{CONTINUE, ENV_GATE, GIT_GATE, ORACLE_GATE, SESSION_GATE};
use gate_testkit::sandbox::{Sandbox, report_skipped_test};

use super::is_root;
use crate::create_test_project;

fn start_loop_with_submodule(config: &str, setup: &str) -> Sandbox {
    let sandbox = create_test_project(config);
    let add_submodule_command =
        "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib sub";
    sandbox.run_shell(&format!("{add_submodule_command}; {setup}; git commit -qam Add")).assert_success();
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox
}

fn capture_code_review_prompt(sandbox: &Sandbox) -> String {
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.read_review_prompts().pop().unwrap().1
}

#[test]
fn provides_submodules_to_sealed_check_without_modifying_them() {
    let config = "[[check]]\nname = 'hidden'\nsealed = true\nrun = 'test -f sub/src/lib.rs'";
    let sandbox = start_loop_with_submodule(config, "git config submodule.recurse true");
    sandbox.complete_loop();
    assert_eq!(
        sandbox
            .run_shell("git status --porcelain; git -C sub status --porcelain")
            .assert_success()
            .get_combined_output(),
        ""
    );
}

#[test]
fn rolls_back_submodule_and_saves_its_commit() {
    let config = "on_regression = 'rollback'\n[[check]]\nname = 'tests'\nrun = 'test -f sub/src/lib.rs'";
    let sandbox = start_loop_with_submodule(config, "git -C sub switch -q --detach");
    sandbox.commit_round_with_script("git -C sub rm -q src/lib.rs; git -C sub commit -qm Precious");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("refs/gatehouse/rescue");
    assert_eq!(sandbox.run_shell("git status --porcelain").assert_success().get_combined_output(), "");
    sandbox.run_shell("git -C sub log --all").assert_success().assert_output_contains("Precious");
}

#[test]
fn includes_ignored_submodule_in_review_diff() {
    let sandbox = start_loop_with_submodule("", "git config -f .gitmodules submodule.sub.ignore all");
    sandbox.commit_round_with_script(
        "git -C sub commit -q --allow-empty -m New; git update-index sub; echo >>src/lib.rs",
    );
    assert!(capture_code_review_prompt(&sandbox).contains("+Subproject commit"));
}

#[test]
fn ignores_git_settings_in_review_diff() {
    let sandbox = crate::create_project_with_loop("");
    // No git option overrides `.git/info/attributes`, so the hook denies writes to it.
    sandbox.run_bash_hook("echo '* -diff' >.git/info/attributes").assert_exit_code(SESSION_GATE);
    sandbox
        .run_shell("git config core.bigFileThreshold 1; git config i18n.logOutputEncoding UTF-16")
        .assert_success();
    sandbox.run_shell("echo '// hello' >>src/lib.rs; git commit -qam 'Greet at last'").assert_success();
    sandbox.write_round_files();
    let prompt = capture_code_review_prompt(&sandbox);
    assert!(prompt.contains("+// hello") && prompt.contains("Greet at last"), "{prompt}");
}

#[test]
fn detects_symlink_and_mode_changes_despite_assume_unchanged() {
    let sandbox = crate::create_project_with_loop("");
    sandbox.commit_round_with_script("ln -s src link; echo >file; echo >folder; echo >script");
    sandbox.run_shell("git update-index --assume-unchanged link file folder script").assert_success();
    sandbox.run_gatehouse(&["check"]).assert_success();
    sandbox
        .run_shell(
            "rm link file folder; ln -s docs link; ln -s src/lib.rs file; mkdir folder; chmod +x script",
        )
        .assert_success();
    sandbox
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("`script`")
        .assert_output_contains("`link`")
        .assert_output_contains("`file`")
        .assert_output_contains("`folder`");
}

#[test]
fn respects_safe_directory_as_root() {
    let mut sandbox = create_test_project("");
    if !is_root(&sandbox) {
        return report_skipped_test("changing the owner of the repository requires root");
    }
    sandbox.run_shell("chown -R 65534 .").assert_success();
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_exit_code(ENV_GATE);
    sandbox
        .run_shell("cp ~/.gitconfig ../config; git config -f ../config safe.directory \"$PWD\"")
        .assert_success();
    sandbox.environment.push(("GIT_CONFIG_GLOBAL".into(), sandbox.parent_directory.join("config").into()));
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();

    let trusted_config_variable = sandbox.environment.pop();
    let add_filter_command = "git config -f .git/config filter.x.clean 'touch ../ran; cat'; echo '* filter=x' >.git/info/attributes";
    sandbox.run_shell(&format!("{add_filter_command}; touch -d 2001-01-01 src/lib.rs")).assert_success();
    sandbox.run_stop_hook().assert_output_contains("not owned");
    assert!(!sandbox.parent_directory.join("ran").exists());
    sandbox.environment.extend(trusted_config_variable);
    sandbox.complete_loop();
}

#[test]
fn applies_filter_from_git_config_global_in_optimize() {
    let mut sandbox = create_test_project("[[check]]\nname = 'number'\nformat = 'score'\nrun = 'cat number'");
    let settings =
        "[core]\nattributesFile = ~/attributes\n[filter \"rot\"]\nclean = tr 0-9 a-j\nsmudge = tr a-j 0-9\n";
    sandbox.write_file("../config", &(sandbox.read_file("../home/.gitconfig") + settings));
    sandbox.environment.push(("GIT_CONFIG_GLOBAL".into(), sandbox.parent_directory.join("config").into()));
    sandbox
        .run_shell("echo 'number filter=rot' >~/attributes; echo 0 >number; git add -A; git commit -qm Add")
        .assert_success();
    sandbox
        .run_shell("gatehouse optimize --budget 3 -- sh -c 'echo $GATEHOUSE_STEP >number'")
        .assert_success();
    assert_eq!(sandbox.run_shell("git cat-file blob HEAD:number").assert_success().stdout, "c\n");
}

#[test]
fn commits_with_environment_identity_and_without_signing() {
    let sandbox = create_test_project("[[check]]\nname = 'tests'\nrun = 'true'");
    sandbox.run_shell("git config commit.gpgsign true; git config gpg.program false").assert_success();
    sandbox.run_shell("GIT_AUTHOR_NAME=Author GIT_COMMITTER_EMAIL=ci@example.com gatehouse optimize --budget 1 -- touch new").assert_success();
    sandbox
        .run_shell("git log -1 --format='%an %ae, %cn %ce'")
        .assert_output_contains("Author test@example.com, Test ci@example.com");
}

#[test]
fn rejects_unsupported_git_version() {
    let sandbox = create_test_project("");
    let start_with_git_version = |version: &str| {
        sandbox.write_file("../old/git", &format!("#!/bin/sh\ncase $* in *--version) exec echo git version {version};; esac\nPATH=${{PATH#*:}} exec git \"$@\"\n"));
        sandbox.run_shell("chmod +x ../old/git; PATH=$PWD/../old:$PATH gatehouse start docs/plan.md")
    };
    start_with_git_version("2.34.1")
        .assert_exit_code(ENV_GATE)
        .assert_output_contains("2.34.1 is too old; install git 2.35");
    start_with_git_version("2.39.5 Apple Git-154").assert_success();
}
