//! A rollback loses nothing, and spares what is the user's.

use gate_loop::Worktree;
use gate_loop::rollback::PlannedRollback;
use gate_testkit::exit_codes::{CONTINUE, FAILURE, ORACLE_GATE};
use gate_testkit::sandbox::Sandbox;

use super::{TAP_CHECK, capture_stdout, create_tap_project, read_step_entries, start_loop};

const FAIL_CASE_SCRIPT: &str = "echo 'not ok - adds' >cases";
/// Every file outside git's directory and the loop's, with its content.
const CHECKSUM_FILES_SCRIPT: &str = "find . -type f -not -path './.git/*' -not -path './.gatehouse/*' | sort | tr '\\n' '\\0' | xargs -0 cksum";

/// `user_setup` creates the user's uncommitted files.
fn start_rollback_loop(setup: &str, user_setup: &str) -> Sandbox {
    let sandbox = create_tap_project(&format!("on_regression = 'rollback'\n{TAP_CHECK}"), setup);
    sandbox.run_shell(user_setup).assert_success();
    start_loop(&sandbox);
    sandbox
}

/// Rolls back as a stop does, but in any state, and returns the rescue ref.
fn trigger_rollback(sandbox: &Sandbox) -> String {
    let worktree = Worktree::find_enclosing(&sandbox.root).unwrap();
    let state: gate_core::state::LoopState =
        serde_json::from_str(&sandbox.read_file(".git/gatehouse/state.json")).unwrap();
    let scan = worktree.git.scan_worktree().unwrap();
    let planned = PlannedRollback::new(&worktree, &state, &state.kept.commit, &scan, None).unwrap();
    planned.apply_plan(&worktree, &state).unwrap().rescue_ref
}

#[test]
fn rescues_edit_that_preserves_size_and_mtime_within_one_second() {
    let sandbox = start_rollback_loop("", "echo 1 >value; git add value; git commit -qm Value");
    let script = "second=$(date +%s); while [ $(date +%s) = $second ]; do sleep 0.01; done; sleep 0.05
        touch -t 200101010000 value; git add value; sleep 0.05; echo 2 >value; touch -t 200101010000 value";
    sandbox.run_shell(script).assert_success();
    let rescue_ref = trigger_rollback(&sandbox);
    assert_eq!(sandbox.read_file("value"), "1\n");
    assert_eq!(capture_stdout(&sandbox, &format!("git show {rescue_ref}:value")).trim(), "2");
}

#[test]
fn prints_working_restore_commands_that_gates_allow() {
    let sandbox = start_rollback_loop("", "");
    let (head, before) =
        (capture_stdout(&sandbox, "git rev-parse HEAD"), capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT));
    sandbox.commit_round_with_script(&format!("{FAIL_CASE_SCRIPT}; echo new >src/new.rs; rm src/lib.rs"));
    let work = capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT);
    let refusal = sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`adds` now fails")
        .get_combined_output();
    assert_eq!(
        (capture_stdout(&sandbox, "git rev-parse HEAD"), capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT)),
        (head, before)
    );
    let rescue = read_step_entries(&sandbox)[0]["event"]["rescue"].as_str().unwrap().to_owned();
    let commands: Vec<_> =
        refusal.split('`').filter(|word| word.starts_with("git ") && word.contains(&rescue)).collect();
    assert_eq!(commands.len(), 2, "{refusal}");
    for command in commands {
        sandbox.run_bash_hook(command).assert_success();
        sandbox.run_shell(command).assert_success();
    }
    assert_eq!(capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT), work);
    sandbox.commit_round_with_script("git checkout HEAD cases");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_eq!(capture_stdout(&sandbox, "git stash list"), "");
}

#[test]
fn preserves_committed_untracked_ignored_and_wiring_files() {
    let settings = "mkdir -p .gemini; echo '{}' >.gemini/settings.json; echo .env >>.gitignore";
    let user_setup =
        "echo key >.env; mkdir notes; echo mine >'notes/[to do] *é'; gatehouse install --host gemini";
    let sandbox = start_rollback_loop(settings, user_setup);
    let before =
        (capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT), capture_stdout(&sandbox, "git status --porcelain"));
    sandbox.commit_round_with_script(&format!("{FAIL_CASE_SCRIPT}; git add -f .env"));
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("refs/gatehouse/rescue/");
    assert_eq!(
        (capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT), capture_stdout(&sandbox, "git status --porcelain")),
        before
    );
}

#[test]
fn preserves_user_edit_hidden_by_index_flag() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let user_setup = format!("git update-index {flag} local.conf; echo mine >local.conf");
        let sandbox = start_rollback_loop("echo shared >local.conf", &user_setup);
        sandbox.commit_round_with_script(FAIL_CASE_SCRIPT);
        sandbox
            .run_stop_hook()
            .assert_exit_code(ORACLE_GATE)
            .assert_output_contains("refs/gatehouse/rescue/");
        assert_eq!(sandbox.read_file("local.conf"), "mine\n", "{flag}");
        sandbox.complete_loop();
    }
}

#[test]
fn saves_file_edited_after_removal_from_index() {
    let sandbox = start_rollback_loop("", "");
    sandbox.commit_round_with_script(&format!(
        "{FAIL_CASE_SCRIPT}; git rm -q --cached src/lib.rs; echo lib.rs >>.gitignore; echo precious >src/lib.rs"
    ));
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
    let rescue = read_step_entries(&sandbox)[0]["event"]["rescue"].as_str().unwrap().to_owned();
    assert_eq!(capture_stdout(&sandbox, &format!("git show {rescue}:src/lib.rs")), "precious");
    assert_eq!(sandbox.read_file("src/lib.rs"), "// greeter\n");
}

#[test]
fn saves_committed_staged_unstaged_untracked_and_hidden_changes() {
    let sandbox = start_rollback_loop("", "echo mine >notes");
    let before = capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT);
    let work = "echo committed >a; git add a; git commit -qm A; echo staged >b; git add b; echo edited >b
                echo untracked >c; git update-index --assume-unchanged cases; echo hidden >cases";
    sandbox.run_shell(work).assert_success();
    let rescue = trigger_rollback(&sandbox);
    let saved = capture_stdout(
        &sandbox,
        &format!("r={rescue}; git show $r^:a $r^2:b $r:b $r:c $r:cases; ! git cat-file -e $r:notes"),
    );
    assert_eq!(saved, "committed\nstaged\nedited\nuntracked\nhidden");
    assert_eq!(capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT), before);
}

#[test]
fn rolls_back_and_restores_any_combination_of_changes() {
    let sandbox = start_rollback_loop("echo 0 >a; mkdir d; echo 0 >d/e", "echo mine >notes");
    let before = capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT);
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..25 {
        let mut generate_action = |_| {
            let (path, digit) = (random.choice(["a", "b", "d", "'s p'"]).unwrap(), random.u8(1..10));
            match random.u8(..8) {
                0 => format!("rm -rf {path}"),
                1 => format!("rm -rf {path}; mkdir {path}; echo {digit} >{path}/e"),
                2 => "git add -A".into(),
                3 => "git commit -q --no-verify --allow-empty -m Work".into(),
                4 => "git update-index --split-index".into(),
                _ => format!("test -f {path} || rm -rf {path}; echo {digit} >{path}"),
            }
        };
        let script = (0..6).map(&mut generate_action).collect::<Vec<_>>().join("\n");
        sandbox.run_shell(&script).assert_success();
        let work = capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT);
        let rescue = trigger_rollback(&sandbox);
        assert_eq!(capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT), before, "{round}:\n{script}");
        sandbox.run_shell(&format!("git restore --source={rescue} -- .")).assert_success();
        assert_eq!(capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT), work, "{round}:\n{script}");
        trigger_rollback(&sandbox);
    }
}

#[test]
fn changes_nothing_when_stop_is_killed_during_checks() {
    let sandbox = start_rollback_loop("", "");
    sandbox.commit_round_with_script(&format!(
        "echo 'test -e ../tmp/waiting || {{ {}; }}' | cat - suite.sh >new; mv new suite.sh",
        super::HANG_SCRIPT
    ));
    let describe =
        || capture_stdout(&sandbox, &format!("{CHECKSUM_FILES_SCRIPT}; git ls-files -s; git rev-parse HEAD"));
    let before = describe();
    sandbox.write_file("../stop.json", &sandbox.build_payload("Stop", serde_json::json!({})).to_string());
    let mut hook = sandbox.create_command("gatehouse-stop-hook", &[]);
    let hook = hook.stdin(std::fs::File::open(sandbox.parent_directory.join("stop.json")).unwrap());
    super::interrupt_hanging_process(
        &sandbox,
        std::os::unix::process::CommandExt::process_group(hook, 0).spawn().unwrap(),
        "KILL",
    );
    assert_eq!(describe(), before);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn checks_index_used_by_commit() {
    let sandbox = super::create_tap_project_with_loop("protect = ['cases']", "");
    sandbox.run_shell("echo more >>cases; echo more >>src/lib.rs").assert_success();
    for commit in ["git commit -qam Work", "git commit -qm Work cases"] {
        sandbox.run_shell(commit).assert_exit_code(FAILURE).assert_output_contains("ORACLE-04");
    }
    sandbox.run_shell("git add cases; git commit -qm Work src/lib.rs").assert_success();
}

#[test]
fn saves_ignored_files_that_conflict_with_kept_commit() {
    let sandbox = start_rollback_loop(
        "echo kept >data; mkdir d; echo kept >d/e; printf '*.db\\n/d\\n!/d/\\n' >>.gitignore",
        "",
    );
    let before = capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT);
    for commit in ["git add -A; git commit -qnm Work", ""] {
        sandbox
            .run_shell(&format!("rm -r data d; mkdir data; echo rows >data/r.db; echo file >d; {commit}"))
            .assert_success();
        let rescue = trigger_rollback(&sandbox);
        let archive = format!(".gatehouse/archive/rollback-{}", rescue.rsplit('/').next().unwrap());
        assert_eq!(capture_stdout(&sandbox, &format!("cd {archive}; cat data/r.db d")), "rows\nfile");
        assert_eq!(capture_stdout(&sandbox, CHECKSUM_FILES_SCRIPT), before);
    }
}
