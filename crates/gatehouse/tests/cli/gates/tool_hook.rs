//! Tests how the tool hook handles wrapper programs, shell dialects and upstream refs, and how it selects the
//! loop for a tool call.

use gate_testkit::exit_codes::{
    BLOCKED_OR_USAGE, CONTINUE, GIT_GATE, PLAN_GATE, SESSION_GATE, STATE_GATE, SUCCESS,
};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::json;

use super::scenario::{Scenario, create_scenario};

const ALLOWED: &str = "";

/// Asserts that the gate `gate_id` denies all `commands`, or that all are allowed if `gate_id` is
/// [`ALLOWED`].
#[track_caller]
fn assert_decisions(sandbox: &Sandbox, gate_id: &str, commands: &[&str]) {
    let describe_mismatch = |command: &&str| {
        let output = sandbox.run_bash_hook(command);
        let is_expected = (output.exit_code == SUCCESS) == (gate_id == ALLOWED)
            && output.get_combined_output().contains(gate_id);
        (!is_expected)
            .then(|| format!("{command}: exit {}: {}", output.exit_code, output.get_combined_output()))
    };
    let mismatches: Vec<_> = commands.iter().filter_map(describe_mismatch).collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

fn run_codex_command(sandbox: &Sandbox, cwd: &str, command: &str) -> ProcessOutput {
    sandbox.run_hook(
        "codex",
        "PreToolUse",
        json!({"cwd": cwd, "tool_name": "Bash", "tool_input": {"command": command}}),
    )
}

/// Creates a loop in round 2. On `origin`, the branches `main` and `feature` point to the start commit.
fn create_loop_with_remote() -> Scenario {
    let scenario = create_scenario("round-2");
    scenario
        .run_script("add_remote; git push -q origin main main:feature; git branch -qu origin/feature")
        .assert_success();
    scenario
}

#[test]
fn denies_commands_behind_unknown_wrappers() {
    let scenario = create_scenario("round-0");
    assert_decisions(
        &scenario,
        "GIT-06",
        &[
            "rtk git push",
            "rtk -v proxy git push origin feature",
            "rtk test git push",
            "outer --retries 3 inner run /usr/bin/git push",
            "mise exec node -- git push",
            "launcher --shell bash git push",
            "launcher --log-level info --color git push",
            "conda run -n python3.12 --live-stream git push",
            "direnv exec . git push",
            "./tools/with-env git push",
            "$WRAPPER git push",
            "launcher sh -c 'cd src && git push'",
            "nix-shell --run 'git push'",
            "launcher run --command='cd src; git push'",
            "retry 3 'git push'",
            "doppler run --command 'FOO=1 git push'",
            "uv run --group dev git push",
        ],
    );
    assert_decisions(
        &scenario,
        "SESSION-04",
        &["rtk git commit --no-verify", "launcher gatehouse-stop-hook"],
    );
    assert_decisions(&scenario, "SESSION-05", &["rtk gatehouse cancel"]);
    assert_decisions(&scenario, "STATE-", &["rtk proxy rm -rf .gatehouse", "poetry run rm -r .gatehouse"]);
    assert_decisions(
        &scenario,
        "PLAN-10",
        &[
            "launcher -q sed -i s/a/b/ docs/plan.md",
            "ls | rtk tee docs/plan.md",
            "echo docs/plan.md | launcher -q xargs rm",
        ],
    );
}

#[test]
fn allows_arguments_that_only_mention_commands() {
    assert_decisions(
        &create_scenario("round-0"),
        ALLOWED,
        &[
            "echo git push",
            "print git push",
            "man git push",
            "grep git push docs/plan.md",
            "ag gatehouse-stop-hook",
            "rtk echo git push",
            "rtk -v grep rm docs/plan.md",
            "rtk man git push",
            "rtk read docs/plan.md",
            "rtk git commit -m 'git push; rm -r .gatehouse'",
            "rtk -v git grep rm docs/plan.md",
            "rtk git status && rtk git add src/lib.rs",
            "rtk proxy cat -A docs/plan.md | sed -n 1,5p",
            "notify-send 'git push failed'",
            "psql -c 'select 1 > docs/plan.md'",
            "cargo build --bin gatehouse-stop-hook",
            "ssh builder git push",
            "docker exec app rm -rf docs",
        ],
    );
}

#[test]
fn denies_push_and_merge_through_forge_clients() {
    let scenario = create_scenario("round-0");
    assert_decisions(
        &scenario,
        "GIT-06",
        &[
            "gh pr merge 1 --squash --delete-branch",
            "gh -R owner/name pr merge --auto",
            "gh pr update-branch",
            "gh release create v1",
            "gh api -X PUT repos/owner/name/pulls/1/merge",
            "gh api repos/owner/name/merges -f base=main -f head=feature",
            "gh api --method PATCH repos/owner/name/git/refs/heads/main -f sha=abc",
            "gh api graphql -f query='mutation { mergePullRequest(input: {}) { clientMutationId } }'",
            "glab mr merge 1",
            "glab mr create --fill",
            "hub push",
        ],
    );
    assert_decisions(
        &scenario,
        ALLOWED,
        &[
            "gh pr merge --help",
            "gh pr merge 1 --disable-auto",
            "gh pr view 1 --json mergeable",
            "gh pr comment 1 --body merge",
            "gh api repos/owner/name/pulls/1/merge",
            "gh api -X GET repos/owner/name/contents/README.md -f ref=main",
            "gh api repos/owner/name/pulls/1/comments -f body='see /contents/ and merge'",
            "glab mr list",
        ],
    );
}

#[test]
fn denies_zsh_bsd_and_gnu_prefixed_command_variants() {
    let scenario = create_scenario("round-0");
    let templates = [
        "echo x >! FILE",
        "echo x >>! FILE",
        "echo x >>| FILE",
        "echo x &>! FILE",
        "echo x 2>!FILE",
        "noglob rm FILE",
        "nocorrect mv FILE old",
        "repeat 2 rm FILE",
        "=rm FILE",
        "rm FILE &!",
        "zf_rm FILE",
        "sed -I '' s/a/b/ FILE",
        "sed -I.bak -e s/a/b/ FILE",
        "grm FILE",
        "gcp /dev/null FILE",
        "gtruncate -s 0 FILE",
        "echo FILE | gxargs grm",
    ];
    for (file, gate_id) in [("docs/plan.md", "PLAN-10"), ("src/lib.rs", ALLOWED)] {
        let commands = templates.map(|template| template.replace("FILE", file));
        assert_decisions(&scenario, gate_id, &commands.each_ref().map(String::as_str));
    }
}

#[test]
fn finds_loop_from_hook_working_directory() {
    let scenario = create_scenario("round-0");
    let parent = scenario.parent_directory.as_str();
    run_codex_command(&scenario, parent, "git -C repo push origin feature")
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("GIT-06");
    run_codex_command(&scenario, parent, "gatehouse cancel")
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("SESSION-05");
    scenario.run_script("git clone -q . ../clone").assert_success();
    run_codex_command(&scenario, &format!("{parent}/clone"), "git push").assert_success();
}

#[test]
fn finds_loop_from_modified_paths() {
    let mut sandbox = crate::create_project_with_loop("");
    sandbox.run_shell("git clone -q . ../clone").assert_success();
    let assert_guarded = |sandbox: &Sandbox| {
        assert_decisions(sandbox, "GIT-06", &["git -C ../repo push", "cd ../repo/src && git push"]);
        assert_decisions(sandbox, "PLAN-10", &["rm ../repo/docs/plan.md"]);
        assert_decisions(sandbox, ALLOWED, &["echo >../repo/src/lib.rs", "git -C ../repo add src"]);
        sandbox.run_file_tool_hook("Write", "../repo/.git/gatehouse/state.json").assert_exit_code(STATE_GATE);
    };
    // The session's directory is first outside any repository, then in a repository without a loop, and
    // finally in a repository with a different loop.
    for directory in ["tmp", "clone"] {
        sandbox.root = sandbox.parent_directory.join(directory);
        assert_guarded(&sandbox);
    }
    sandbox.run_shell("gatehouse install && gatehouse start docs/plan.md").assert_success();
    assert_guarded(&sandbox);
    sandbox.root = sandbox.parent_directory.join("repo");
    assert_eq!(sandbox.get_status()["owner"], "unclaimed");
}

#[test]
fn reports_that_denied_tool_call_did_not_run() {
    let scenario = create_scenario("round-0");
    scenario
        .run_bash_hook("git commit -m x && git push")
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("Nothing in this tool call ran");
    scenario
        .run_file_tool_hook("Write", "docs/plan.md")
        .assert_exit_code(PLAN_GATE)
        .assert_output_contains("Nothing in this tool call ran");
    scenario.write_file("src/lib.rs", "// uncommitted\n");
    scenario
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_excludes("Nothing in this tool call ran");
}

#[test]
fn suggests_explicit_directory_for_git_denial_under_codex() {
    let scenario = create_scenario("round-0");
    run_codex_command(&scenario, scenario.root.as_str(), "git push")
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("git -C DIRECTORY");
    run_codex_command(&scenario, scenario.root.as_str(), "rm docs/plan.md")
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_excludes("workdir");
    scenario.run_bash_hook("git push").assert_exit_code(GIT_GATE).assert_output_excludes("workdir");
}

#[test]
fn allows_equivalent_hooks_path_in_tool_hook() {
    let scenario = create_scenario("round-0");
    scenario.run_script("ln -s repo/.git/hooks ../link").assert_success();
    assert_decisions(
        &scenario,
        ALLOWED,
        &[
            "git config core.hooksPath \"$PWD/.git/hooks\"",
            "cd src && git config set core.hooksPath .git/hooks/",
            "git config core.hooksPath '~/../link'",
            "git config --unset core.hooksPath",
            "git -c core.hooksPath=.git/hooks commit -m Work",
        ],
    );
    assert_decisions(
        &scenario,
        "SESSION-04",
        &[
            "git config core.hooksPath hooks",
            "git config core.hooksPath ''",
            "git config core.hooksPath \"$UNSET\"",
            "git config --global core.hooksPath .git/hooks",
            "git -c core.hooksPath=.git/hooks commit --no-verify",
        ],
    );
}

#[test]
fn allows_equivalent_hooks_path_at_stop() {
    let scenario = create_scenario("round-0");
    scenario.run_script("git config core.hooksPath \"$PWD/.git/hooks\"").assert_success();
    scenario.run_stop_hook().assert_exit_code(CONTINUE);
    for value in ["hooks", "''"] {
        scenario.restore_backup().run_script(&format!("git config core.hooksPath {value}")).assert_success();
        scenario.run_stop_hook().assert_exit_code(SESSION_GATE).assert_output_contains("SESSION-04");
    }
}

#[test]
fn allows_equivalent_initial_hooks_path_but_denies_unset() {
    let scenario = create_scenario("project");
    scenario
        .run_script("git config core.hooksPath .git/custom; gatehouse install; gatehouse start docs/plan.md")
        .assert_success();
    assert_decisions(&scenario, "SESSION-04", &["git config --unset core.hooksPath"]);
    scenario.commit_round_with_script("git config core.hooksPath \"$PWD/.git/custom\"; echo >>src/lib.rs");
    scenario.run_stop_hook().assert_exit_code(CONTINUE);
}

#[test]
fn allows_only_no_op_rebase() {
    let scenario = create_loop_with_remote();
    let no_op_commands = [
        "git rebase main",
        "git rebase --autostash origin/main 2>&1 || true",
        "git rebase main --onto origin/main",
        "git pull --rebase",
        "git pull -q --rebase origin main",
    ];
    assert_decisions(&scenario, ALLOWED, &no_op_commands);
    let head = scenario.run_shell("git rev-parse HEAD").stdout;
    scenario.run_shell(&no_op_commands.join("\n")).assert_success();
    assert_eq!(scenario.run_shell("git rev-parse HEAD").stdout, head);
    assert_decisions(
        &scenario,
        "GIT-09",
        &[
            "git rebase -i main",
            "git rebase --force-rebase main",
            "git rebase --signoff main",
            "git rebase --onto main HEAD~",
            "git pull --rebase=interactive",
        ],
    );

    scenario
        .run_script("git update-ref refs/heads/main $(git commit-tree -p main -m Upstream 'main^{tree}')")
        .assert_success();
    assert_decisions(&scenario, "GIT-09", &["git rebase main"]);
    // `main` is now an ancestor of `HEAD`, but a rebase would still drop the merge commit.
    scenario.run_script("git merge -q --no-edit --no-verify main").assert_success();
    assert_decisions(&scenario, "GIT-09", &["git rebase main"]);
    scenario
        .run_shell(&format!("git rebase -q main; ! git merge-base --is-ancestor {} HEAD", head.trim()))
        .assert_success();
}

#[test]
fn recovers_from_rebase_onto_unfetched_commits() {
    let scenario = create_scenario("project");
    scenario.run_script("add_remote; git push -q origin main; gatehouse start docs/plan.md").assert_success();
    scenario.run_hook("generic", "UserPromptSubmit", json!({})).assert_success();
    scenario.commit_round();
    scenario.queue_review_script(&super::scenario::build_review_script("gaps"));
    scenario.run_stop_hook().assert_exit_code(CONTINUE);
    scenario
        .run_script(
            "git clone -q -b main $(git remote get-url origin) ../clone; cd ../clone
             echo text >upstream.txt; git add -A; git commit -qm Upstream; git push -q",
        )
        .assert_success();
    let command = "git pull -q --rebase origin main";
    assert_decisions(&scenario, ALLOWED, &[command]);
    scenario.run_shell(command).assert_success();
    scenario.commit_round();
    let refusal = scenario
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("GIT-09")
        .get_combined_output();
    let remedy = refusal.split('`').find(|span| span.starts_with("git merge")).unwrap();
    scenario.run_shell(remedy).assert_success();
    scenario.run_stop_hook().assert_exit_code(CONTINUE);
    let (_, prompt) = scenario.read_review_prompts().pop().unwrap();
    assert!(prompt.contains("src/lib.rs") && !prompt.contains("upstream.txt"), "{prompt}");
}

#[test]
fn denies_forging_upstream_refs() {
    let scenario = create_loop_with_remote();
    assert_decisions(
        &scenario,
        "GIT-09",
        &[
            "git update-ref refs/remotes/origin/main HEAD",
            "git update-ref refs/remotes/other/trunk $(git rev-parse HEAD)",
            "git update-ref refs/remotes/origin/feature HEAD",
            "echo 'create refs/heads/develop HEAD' | git update-ref --stdin",
            "git fetch . HEAD:refs/remotes/origin/main",
            "git fetch . +feature:remotes/origin/main",
            "git fetch . 'refs/heads/*:refs/remotes/origin/*'",
            "git fetch ../clone main:refs/remotes/origin/main",
            "git branch -f develop",
            "git branch trunk",
            "git branch -c feature master",
            "git worktree add -b develop ../develop",
            "git symbolic-ref refs/remotes/origin/HEAD refs/heads/feature",
            "git symbolic-ref refs/heads/main refs/heads/feature",
            "git remote set-head origin feature",
            "git rev-parse HEAD >.git/refs/remotes/origin/main",
            "cp .git/refs/heads/feature .git/refs/heads/develop",
        ],
    );
    assert_decisions(
        &scenario,
        ALLOWED,
        &[
            "git fetch --all --prune && git pull && git merge main",
            "git fetch origin main:refs/remotes/origin/main",
            "git fetch origin feature:refs/remotes/origin/feature",
            "git fetch origin '+refs/heads/*:refs/remotes/origin/*'",
            "git fetch origin pull/7/head:refs/remotes/origin/pr-7",
            "git branch backup && git branch fix/main",
            "git branch develop origin/develop",
            "git symbolic-ref refs/remotes/origin/HEAD",
            "git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main",
            "git remote set-head origin --auto",
        ],
    );
}

#[test]
fn denies_push_to_upstream_branch_with_push_every_round() {
    let scenario = create_scenario("pushing");
    assert_decisions(
        &scenario,
        "GIT-09",
        &["git push origin HEAD:main", "git push . +feature:refs/heads/main", "gh pr merge"],
    );
    assert_decisions(&scenario, ALLOWED, &["git push -u origin HEAD", "git push origin HEAD:feature"]);
}
