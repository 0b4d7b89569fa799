//! The action's scripts on the pull request that adopts gatehouse, and with a private submodule.

use super::{
    APPEND_LINE, PASSING_CHECK, VERIFY_SCRIPT_PATH, assert_refusal, clone_branch, commit_on_branch, run_loop,
};
use crate::create_test_project;

const EVALUATE_SCRIPT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gate-audit/ci/evaluate.sh");

#[test]
fn accepts_the_pull_request_that_adds_the_config() {
    let sandbox = create_test_project(PASSING_CHECK);
    commit_on_branch(&sandbox, "main", "mv gatehouse.toml ..");
    commit_on_branch(&sandbox, "-B feature", "mv ../gatehouse.toml .");
    run_loop(&sandbox, "", APPEND_LINE);
    let scripts = [
        format!("VERIFY_POLICY=main sh {VERIFY_SCRIPT_PATH}"),
        format!("EVALUATE_BASE=main EVALUATE_POLICY=main sh {EVALUATE_SCRIPT_PATH}"),
    ];
    for script in scripts {
        clone_branch(&sandbox, "feature", "--depth 1");
        let output = sandbox.run_shell(&format!("cd ../clone; {script}")).assert_success();
        output.assert_output_contains("has no gatehouse.toml yet");
    }
    assert_refusal(
        &sandbox,
        "gatehouse verify --policy main main",
        &["has no gatehouse.toml, and the commit adds none"],
    );
}

#[test]
fn fetches_a_private_submodule_with_the_credentials_of_the_checkout() {
    let sandbox = create_test_project(
        "[[check]]\nname = 'tests'\nrun = 'test -e library/file || test -e ~/optional'\n",
    );
    // This stands in for ssh, and serves the submodule from the file system only if it is given the key.
    sandbox.write_file("../ssh", "[ \"$1\" = key ] || exit 255\nshift $(($# - 1)); exec sh -c \"$1\"\n");
    let parent = &sandbox.parent_directory;
    let settings = format!(
        "git config --global ssh.variant simple; git config --global core.sshCommand 'sh {parent}/ssh'"
    );
    let add_submodule = format!(
        "{settings}; git init -q ../library; touch ../library/file; git -C ../library add -A; git -C ../library commit -qm File
        git -c core.sshCommand='sh {parent}/ssh key' submodule -q add private.invalid:{parent}/library library"
    );
    commit_on_branch(&sandbox, "main", &add_submodule);
    sandbox.run_shell("git checkout -qB feature").assert_success();
    run_loop(&sandbox, "", APPEND_LINE);
    let verify_script = format!("VERIFY_POLICY=main sh {VERIFY_SCRIPT_PATH}");
    let preparations = [
        format!("git config core.sshCommand 'sh {parent}/ssh key'"),
        format!("git -c core.sshCommand='sh {parent}/ssh key' submodule -q update --init"),
        "git config submodule.library.update none; touch ~/optional".into(),
    ];
    clone_branch(&sandbox, "feature", "--depth 1");
    assert_refusal(
        &sandbox,
        &format!("cd ../clone; {verify_script}"),
        &["cannot fetch the submodule library", "update none"],
    );
    for preparation in preparations {
        clone_branch(&sandbox, "feature", "--depth 1");
        sandbox.run_shell(&format!("cd ../clone; {preparation}; {verify_script}")).assert_success();
    }
}
