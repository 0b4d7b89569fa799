//! Rollbacks and gatehouse's own commits neither lose nor publish the user's files.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::json;

use super::optimize::{create_scored_repository, run_optimize};
use super::{TAP_CHECK, capture_stdout, create_tap_project, list_kept_flags, read_step_entries, start_loop};

const GIT_GATE: i32 = 13;
const ADD_SUBMODULE: &str =
    "git init -q ../lib; echo v1 >../lib/file; git -C ../lib add file; git -C ../lib commit -qm Lib
    git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm Submodule";

/// The backquoted word in `output` that starts with `prefix`.
#[track_caller]
pub fn find_code_span(output: &ProcessOutput, prefix: &str) -> String {
    let text = output.get_combined_output();
    text.split('`')
        .find(|word| word.starts_with(prefix))
        .unwrap_or_else(|| panic!("no `{prefix}` in {text}"))
        .into()
}

fn list_committed_paths(sandbox: &Sandbox) -> String {
    capture_stdout(
        sandbox,
        "git log --exclude='refs/gatehouse/records/*' --all -m --name-only --format= | sort -u",
    )
}

#[test]
fn preserves_nested_repository_that_replaces_tracked_file() {
    let sandbox = create_tap_project(&format!("on_regression = 'rollback'\n{TAP_CHECK}"), "echo file >lib");
    start_loop(&sandbox);
    sandbox.commit_round_with_script(
        "rm lib; git init -q lib; echo work >lib/file; git -C lib add file; git -C lib commit -qm Precious
         echo 'not ok - adds' >cases",
    );
    sandbox
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("`lib` is committed as a gitlink");
    sandbox.commit_round_with_script("git config -f .gitmodules submodule.lib.path lib");
    let archive =
        find_code_span(&sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE), ".gatehouse/archive/");
    let script = format!("cat lib; cd {archive}/lib; cat file; git log --format=%s");
    assert_eq!(capture_stdout(&sandbox, &script), "file\nwork\nPrecious");
}

#[test]
fn preserves_ignored_files_when_step_rewrites_ignore_rules() {
    let sandbox = create_scored_repository("");
    let setup = r"printf '.env\ndata.csv\nclone/\n' >.gitignore; echo '* text=auto' >.gitattributes
        git add -A; git commit -qm Rules; git clone -q . clone
        echo key >.env; chmod 600 .env; printf 'a\r\nb\r\n' >data.csv";
    sandbox.run_shell(setup).assert_success();
    let describe =
        || capture_stdout(&sandbox, "ls -li .env data.csv clone/n; cksum .env data.csv; git -C clone log");
    let expected = describe();
    let scripts = ["echo other >.gitignore; echo 1 >n", "echo other >.gitignore; echo 6 >n", "echo 7 >n"];
    run_optimize(&sandbox, &[], &scripts).assert_success().assert_output_excludes("archive");
    assert_eq!((list_kept_flags(&sandbox), describe()), (vec![false, true, true], expected));
    assert_eq!(list_committed_paths(&sandbox), ".gitattributes\n.gitignore\ngatehouse.toml\nn\nscore.sh");
}

#[test]
fn restores_ignored_directory_after_parent_is_moved_or_cleaned() {
    let sandbox = create_scored_repository("");
    let setup =
        "mkdir -p app/data; touch app/main; echo /app/data >.gitignore; git add -A; git commit -qm App
        echo rows >app/data/db; chmod 700 app/data";
    sandbox.run_shell(setup).assert_success();
    for script in ["git mv app web", "git clean -qfdx", "rm -r app; ln -s .. app"] {
        run_optimize(&sandbox, &[], &[&format!("{script}; echo 1 >n")])
            .assert_success()
            .assert_output_contains("rolled back");
        let state = capture_stdout(
            &sandbox,
            "cat app/data/db; ls -ld app/data | cut -c1-10; ls; git status --porcelain",
        );
        assert_eq!(state, "rows\ndrwx------\napp\ngatehouse.toml\nn\nscore.sh", "{script}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn preserves_untracked_file_with_latin1_name() {
    let sandbox = create_scored_repository("");
    sandbox.run_shell(r"echo mine >$'caf\xe9'").assert_success();
    run_optimize(&sandbox, &[], &["echo 1 >n", "echo 6 >n", "echo 7 >n; echo changed >caf*; rm caf*"])
        .assert_success();
    assert_eq!(list_kept_flags(&sandbox), [false, true, false]);
    assert_eq!(
        capture_stdout(&sandbox, r"cat $'caf\xe9'; git ls-files"),
        "mine\ngatehouse.toml\nn\nscore.sh"
    );
}

#[test]
fn saves_and_rolls_back_submodule_edit_and_scores_later_steps() {
    let sandbox = create_scored_repository("");
    sandbox.run_shell(ADD_SUBMODULE).assert_success();
    let scripts = [
        "echo v2 >sub/file",
        "git rm -qf sub; echo 1 >n",
        "mkdir d; git mv sub d/sub; echo 1 >n",
        "echo 6 >n",
    ];
    run_optimize(&sandbox, &[], &scripts)
        .assert_success()
        .assert_output_contains("submodule `sub`")
        .assert_output_contains("from 5 to 6");
    assert_eq!(list_kept_flags(&sandbox), [false, false, false, true]);
    let rescue_ref = &read_step_entries(&sandbox)[0]["event"]["rescue"];
    let script = format!("cat sub/file; git -C sub show {rescue_ref}:file; git status --porcelain");
    assert_eq!(capture_stdout(&sandbox, &script), "v1\nv2");
}

#[test]
fn saves_uncommitted_edits_once_on_refused_stop() {
    let sandbox = super::create_tap_project_with_loop("", "echo old >README.md");
    sandbox.commit_round();
    sandbox.write_file("README.md", "the user's edit\n");
    sandbox
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("may be the user's")
        .assert_output_excludes("undo it");
    let command =
        find_code_span(&sandbox.run_stop_hook().assert_exit_code(GIT_GATE), "git restore --source=")
            .replace("PATH", "README.md");
    assert_eq!(capture_stdout(&sandbox, "git for-each-ref refs/gatehouse/rescue").lines().count(), 1);
    for permitted in [&command, "git stash push -- README.md"] {
        sandbox.run_bash_hook(permitted).assert_success();
    }
    sandbox.run_shell(&format!("git restore README.md; {command}")).assert_success();
    assert_eq!(sandbox.read_file("README.md"), "the user's edit\n");
}

#[test]
fn excludes_secrets_and_ignored_files_from_codex_commit() {
    let sandbox = create_tap_project("", "echo data.csv >>.gitignore");
    sandbox.write_file("data.csv", "private\n");
    start_loop(&sandbox);
    sandbox.write_round_files();
    let work = "echo KEY=1 | tee .env .env.example; echo '-----BEGIN RSA PRIVATE KEY-----' >deploy
        echo build/ >.gitignore; git add .env";
    sandbox.run_shell(work).assert_success();
    sandbox.write_file("ci.yml", &format!("auth: ghp_{}\n", "A1b2".repeat(9)));
    let reply = sandbox
        .run_hook("codex", "Stop", json!({}))
        .assert_output_contains("GIT-02")
        .assert_output_contains("`data.csv` was ignored at the start");
    reply
        .assert_output_contains("`.env` looks like a secret")
        .assert_output_contains("`ci.yml` looks like a secret")
        .assert_output_contains("`deploy` looks like a secret")
        .assert_output_contains("add it to `.gitignore`");
    sandbox.run_shell(r"printf 'ci.yml\n.env\ndeploy\ndata.csv\n' >>.gitignore").assert_success();
    sandbox.run_hook("codex", "Stop", json!({})).assert_output_contains("finalize");
    let paths = list_committed_paths(&sandbox);
    let is_committed = |name| paths.lines().any(|path| path == name);
    assert_eq!([".env.example", ".env", "deploy", "data.csv"].map(is_committed), [true, false, false, false]);
    assert_eq!(capture_stdout(&sandbox, "git reflog -1 --format=%gs feature | cut -c1-8"), "commit:");
}

#[test]
fn archives_secret_written_by_step_without_committing_it() {
    let sandbox = create_scored_repository("");
    let output = run_optimize(&sandbox, &[], &["echo KEY=1 >.env; git add .env; echo 6 >n"])
        .assert_success()
        .assert_output_contains("GIT-02");
    let archive = find_code_span(&output, ".gatehouse/archive/");
    let script = format!("test ! -e .env; cat {archive}/.env; ls -ld {archive} {archive}/.env | cut -c1-10");
    assert_eq!(capture_stdout(&sandbox, &script), "KEY=1\ndrwx------\n-rw-------");
    assert!(!list_committed_paths(&sandbox).contains(".env"));
}

#[test]
fn ignores_linked_worktree_and_rejects_its_gitlink() {
    for config in ["", TAP_CHECK] {
        let sandbox = super::create_tap_project_with_loop(config, "");
        sandbox
            .commit_round_with_script("git worktree add -q .claude/worktrees/a -b side; echo >>src/lib.rs");
        sandbox
            .run_stop_hook()
            .assert_exit_code(GIT_GATE)
            .assert_output_contains("`.claude/worktrees/a` is committed as a gitlink");
        sandbox.run_shell("git rm -q --cached .claude/worktrees/a; git commit -qm Unlink").assert_success();
        sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    }
    let sandbox = create_scored_repository("");
    run_optimize(
        &sandbox,
        &[],
        &["git worktree add -q side; echo 6 >n", "echo 7 >n; git add -A; git commit -qm All"],
    )
    .assert_success();
    assert_eq!((list_kept_flags(&sandbox), sandbox.read_file("side/n")), (vec![true, false], "5\n".into()));
}

#[test]
fn preserves_user_files_in_loop_without_inventory() {
    let sandbox = create_tap_project(
        &format!("on_regression = 'rollback'\n{TAP_CHECK}"),
        "echo '* text=auto' >.gitattributes",
    );
    sandbox
        .run_shell(r"mkdir build; printf 'a\r\n' >build/data; chmod 600 build/data; echo mine >notes")
        .assert_success();
    start_loop(&sandbox);
    let describe = || {
        capture_stdout(&sandbox, "ls -li build/data notes; cksum build/data notes; git status --porcelain")
    };
    let expected = describe();
    sandbox.commit_round_with_script(
        "rm -rf .git/gatehouse/inventory; rm .gitignore; echo 'not ok - adds' >cases",
    );
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("refs/gatehouse/rescue/");
    assert_eq!(describe(), expected);
}

#[test]
fn leaves_worktree_unchanged_when_rollback_fails() {
    let check = "[[check]]\nname = 'tests'\nrun = 'test ! -e broken || { touch .git/index.lock; false; }'";
    let sandbox =
        create_tap_project(&format!("on_regression = 'rollback'\nisolation.mode = 'worktree'\n{check}"), "");
    start_loop(&sandbox);
    sandbox.commit_round_with_script("touch broken; echo edit >>src/lib.rs");
    let head = capture_stdout(&sandbox, "git rev-parse HEAD");
    sandbox.run_stop_hook().assert_output_contains("the worktree's files are unchanged");
    assert_eq!(capture_stdout(&sandbox, "git status --porcelain; git rev-parse HEAD"), head);
}

/// Runs `setup` and then the rejected step `script`, and asserts that the output of `probe` is unchanged.
#[track_caller]
fn assert_step_is_reverted(setup: &str, script: &str, probe: &str) {
    let sandbox = create_scored_repository("");
    sandbox.run_shell(setup).assert_success();
    let probe = format!("{probe}; git status --porcelain");
    let expected = capture_stdout(&sandbox, &probe);
    run_optimize(&sandbox, &[], &[script]).assert_success().assert_output_contains("rolled back");
    assert_eq!(capture_stdout(&sandbox, &probe), expected, "{script}");
}

#[test]
fn restores_submodule_whose_git_file_was_deleted() {
    for script in ["git submodule -q deinit -f sub", "rm sub/.git; echo v2 >sub/file"] {
        assert_step_is_reverted(ADD_SUBMODULE, &format!("{script}; echo 1 >n"), "cat sub/file sub/.git");
    }
}

#[test]
fn preserves_empty_untracked_directory() {
    for script in ["touch results/a; echo 1 >n", "git clean -qfd; echo 1 >n"] {
        assert_step_is_reverted("mkdir results", script, "ls -A results");
    }
}

#[test]
fn restores_custom_modes_of_tracked_files() {
    let setup = "touch a b; git add -A; git commit -qm Files; chmod 666 a; chmod 444 b";
    assert_step_is_reverted(setup, "echo x >a; rm -f b; echo 1 >n", "ls -l a b | cut -c1-10");
}

#[test]
fn preserves_linked_worktree_in_newly_ignored_directory() {
    let setup = "git worktree add -q agents/a -b side";
    assert_step_is_reverted(setup, "echo agents/ >.gitignore; echo 1 >n", "cat agents/a/n");
}

#[test]
fn preserves_mode_of_user_file_when_archiving_its_hard_link() {
    let setup = "echo data >>.git/info/exclude; echo rows >data; chmod 644 data";
    assert_step_is_reverted(setup, "ln data .env; echo 1 >n", "ls -l data | cut -c1-10");
}

#[test]
fn restores_deleted_directory_above_entry_limit() {
    let setup = "echo data >>.git/info/exclude; mkdir data; cd data; seq 10001 | xargs touch; echo rows >7";
    assert_step_is_reverted(setup, "git clean -qfdx; echo 1 >n", "ls data | wc -l; cat data/7");
}

#[test]
fn restores_ignored_file_when_step_changes_nothing_else() {
    let setup =
        "echo 'cat data' >score.sh; git commit -qam Data; echo data >>.git/info/exclude; echo 5 >data";
    for script in ["git clean -qfdx", "echo 9 >data; exit 1"] {
        assert_step_is_reverted(setup, script, "cat data");
    }
}

#[test]
fn applies_untracked_gitignore_during_rollback() {
    let sandbox = create_scored_repository("");
    sandbox.run_shell("echo data/ >.gitignore; mkdir data; touch data/old").assert_success();
    run_optimize(&sandbox, &[], &["touch data/new; echo 1 >n"]).assert_success();
    assert_eq!(capture_stdout(&sandbox, "ls data"), "new\nold");
}

#[test]
fn restores_archive_that_later_step_deletes() {
    let sandbox = create_scored_repository("");
    let scripts = ["git init -q a; echo first >a/work", "git clean -qffdx; echo 6 >n"];
    let archive =
        find_code_span(&run_optimize(&sandbox, &[], &scripts).assert_success(), ".gatehouse/archive/");
    assert_eq!(sandbox.read_file(&format!("{archive}/a/work")), "first\n");
}

#[test]
fn excludes_staged_and_deleted_secret_from_rescue_ref() {
    let sandbox = create_scored_repository("");
    run_optimize(&sandbox, &[], &["echo KEY=1 >.env; git add .env; rm .env; echo 1 >n"]).assert_success();
    assert!(!list_committed_paths(&sandbox).contains(".env"));
}
