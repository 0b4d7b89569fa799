//! Tests that an agent cannot remove rules through their files, through git or through the hooks' wiring.

use gate_testkit::exit_codes::ORACLE_GATE;

use super::{RULES, assert_decisions, create_project_with_rules};
use crate::create_test_project;

const REMOVALS: [&str; 18] = [
    "echo >gatehouse.toml",
    "cd src && sed -i /rule/d ../gatehouse.toml",
    "rm gatehouse.toml",
    "git mv gatehouse.toml old.toml",
    "git rm --cached gatehouse.toml",
    "git rm '*.toml'",
    "ln -sf /dev/null gatehouse.toml",
    "find . -name '*.toml' -delete",
    "echo >~/.config/gatehouse/config.toml",
    "echo '{}' >.claude/settings.local.json",
    "echo '{\"disableAllHooks\": true}' >~/.claude/settings.json",
    "rm -r .claude",
    "git clean -fdx",
    "git stash --all",
    "git add -f .claude",
    "gatehouse uninstall",
    "claude plugin disable gatehouse@gatehouse",
    "echo >.git/gatehouse/rules.cache",
];

#[test]
fn guards_config_and_wiring_only_where_there_are_rules() {
    let sandbox = create_project_with_rules("");
    let allowed = [
        "cat gatehouse.toml .claude/settings.local.json; cp gatehouse.toml /tmp/copy.toml",
        "git stash && cargo test; git stash pop",
        "git stash -u",
        "git checkout main",
        "git checkout -b topic",
        "git reset --hard HEAD~1",
        "git checkout -- .",
        "git clean -fd; git clean -fdx -e .claude",
        "git config user.name A; git commit --no-verify -m A; git push",
        "echo note >>~/.claude/CLAUDE.md; echo a >.claude/commands/a.md; rm -rf .codex",
        "find . -name '*.pyc' -delete; find . -empty -delete",
        "gatehouse status",
    ];
    assert_decisions(&sandbox, &REMOVALS, &allowed);
    assert_decisions(&sandbox, &[&format!("rm {}/gatehouse-pre-tool-use", sandbox.bin_directory)], &[]);
    sandbox.run_file_tool_hook("Write", "gatehouse.toml").assert_exit_code(ORACLE_GATE);
    sandbox.write_config("");
    assert_decisions(&sandbox, &[], &REMOVALS);
}

#[test]
fn denies_git_commands_that_lose_rules() {
    let sandbox = create_test_project("");
    sandbox.write_config(RULES);
    let discards = [
        "git stash",
        "git checkout -- .",
        "git restore gatehouse.toml",
        "git reset --hard",
        "git switch -f main",
    ];
    assert_decisions(
        &sandbox,
        &discards,
        &["git stash push -- src", "git checkout main", "git commit -am Rules"],
    );

    let script = "git commit -qam Rules; git switch -qc tuned; sed -i.old '1i max_rounds = 9' gatehouse.toml; \
                  git commit -qam Tune; git switch -q feature; git update-ref refs/remotes/origin/old main";
    sandbox.run_shell(script).assert_success();
    let denied = [
        "git checkout main",
        "git switch old",
        "git checkout -b topic main",
        "git checkout -B tuned main",
        "git branch topic main && git switch topic",
        "git switch --detach HEAD~1",
        "git switch --orphan empty",
        "git checkout main -- gatehouse.toml",
        "git restore --source=main .",
        "git reset --hard main",
        "git reset main -- gatehouse.toml",
        "git revert --no-edit HEAD",
        "git rebase --onto main feature",
        "git show main:gatehouse.toml >gatehouse.toml",
    ];
    let allowed = [
        "git checkout tuned",
        "git revert tuned",
        "git rebase main",
        "git merge main",
        "git checkout main -- src",
    ];
    assert_decisions(&sandbox, &denied, &[&allowed[..], &discards[..4]].concat());

    sandbox.run_shell("git rm -q --cached gatehouse.toml; git commit -qm Untrack").assert_success();
    assert_decisions(&sandbox, &["git clean -f", "git stash -u", "git add -A && git stash"], &["git stash"]);
    sandbox.run_shell("git add gatehouse.toml").assert_success();
    assert_decisions(&sandbox, &["git stash"], &[]);
}

#[test]
fn adds_up_and_guards_user_config_and_extended_files() {
    let sandbox = create_test_project("extends = 'policy/shared.toml'");
    sandbox.write_file("policy/shared.toml", RULES);
    sandbox.write_file("../dotfiles/gatehouse.toml", "[[rule]]\nname = 'mine'\ndeny = 'kubectl delete'");
    sandbox
        .run_shell("mkdir -p ~/.config/gatehouse; ln -s \"$PWD/../dotfiles/gatehouse.toml\" ~/.config/gatehouse/config.toml")
        .assert_success();
    let denied = [
        "terraform apply",
        "kubectl delete pod a",
        "echo >policy/shared.toml",
        "mv policy old",
        "git clean -fd",
        "rm ~/.config/gatehouse/config.toml",
        "echo >../dotfiles/gatehouse.toml",
    ];
    assert_decisions(&sandbox, &denied, &["echo >policy/notes.md"]);
    sandbox.write_file("policy/shared.toml", "");
    assert_decisions(&sandbox, &["kubectl delete pod a"], &["terraform apply"]);
}
