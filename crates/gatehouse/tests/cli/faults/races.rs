//! Tests of concurrent hooks, unreleased locks, and a store on a read-only or full file system.

use std::fs::File;
use std::thread::scope;

use gate_testkit::exit_codes::{
    ARTIFACT_GATE, BLOCKED_OR_USAGE, CONTINUE, INTERNAL_ERROR, NOT_ACCEPTED, STATE_GATE, SUCCESS,
};
use gate_testkit::sandbox::{Sandbox, wait_until};

use super::{
    TOOL_HOOK, build_bash_payload, build_stop_payload, compute_worktree_checksums, is_root,
    require_namespaces, run_command_line, scripted_loop, wait_for_child_processes,
};
use crate::create_project_with_loop;

#[test]
fn handles_fifty_tool_calls_concurrent_with_two_stops() {
    let sandbox = &scripted_loop::create_loop_at_step(1);
    for step in 1..3 {
        scripted_loop::prepare_step(sandbox, step);
        let (checksums, initial_entry_count) =
            (compute_worktree_checksums(sandbox), sandbox.read_ledger().len());
        let mut exit_codes = scope(|scope| {
            let stop_threads = [(); 2].map(|()| scope.spawn(|| sandbox.run_stop_hook().exit_code));
            for _ in 0..25 {
                scope.spawn(|| {
                    assert_eq!(sandbox.run_bash_hook("cargo test").assert_success().get_combined_output(), "")
                });
                scope.spawn(|| {
                    sandbox
                        .run_bash_hook("rm -r .git/gatehouse")
                        .assert_exit_code(STATE_GATE)
                        .assert_output_excludes("STATE-05")
                });
            }
            stop_threads.map(|stop| stop.join().unwrap())
        });
        exit_codes.sort();
        // If the second stop starts after the first has finished, the next round's artifact gates reject
        // it.
        assert!(
            exit_codes == [CONTINUE, CONTINUE] || exit_codes == [CONTINUE, ARTIFACT_GATE],
            "{exit_codes:?}"
        );
        scripted_loop::assert_steps_recorded(sandbox, step + 1);
        assert_eq!(
            sandbox.read_ledger()[initial_entry_count..]
                .iter()
                .filter(|entry| entry["event"]["at"] == "tool")
                .count(),
            25
        );
        assert_eq!(compute_worktree_checksums(sandbox), checksums);
        wait_for_child_processes(sandbox);
    }
}

#[test]
fn starts_one_loop_from_concurrent_starts() {
    let sandbox = &scripted_loop::create_scripted_project();
    let mut exit_codes = scope(|scope| {
        [(); 4]
            .map(|()| {
                scope.spawn(|| run_command_line(sandbox, &[scripted_loop::START_COMMAND], "").exit_code)
            })
            .map(|thread| thread.join().unwrap())
    });
    exit_codes.sort();
    assert_eq!(exit_codes, [SUCCESS, STATE_GATE, STATE_GATE, STATE_GATE]);
    scripted_loop::assert_steps_recorded(sandbox, 1);
}

#[test]
fn cancels_loop_during_final_review() {
    let sandbox = &create_project_with_loop("");
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.commit_round();
    sandbox.queue_review_script(
        "touch ../asked; until [ -e ../go ]; do sleep 0.05; done; cat ../reviewer/accept.json",
    );
    scope(|scope| {
        scope.spawn(|| {
            sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("cancelled")
        });
        wait_until("the review has started", || sandbox.parent_directory.join("asked").exists());
        let cancel_output = sandbox.run_gatehouse(&["cancel", "--force"]);
        sandbox.write_file("../go", "");
        cancel_output.assert_success();
    });
    assert_eq!(sandbox.get_status()["outcome"], "cancel");
}

#[test]
fn times_out_on_unreleased_store_lock() {
    let sandbox = &scripted_loop::create_loop_at_step(2);
    let lock = File::open(sandbox.root.join(".git/gatehouse/lock")).unwrap();
    lock.lock().unwrap();
    sandbox.run_bash_hook("cargo test").assert_success();
    scope(|scope| {
        scope.spawn(|| sandbox.run_bash_hook("rm -r .git/gatehouse").assert_exit_code(STATE_GATE));
        scope.spawn(|| {
            sandbox
                .run_stop_hook()
                .assert_exit_code(INTERNAL_ERROR)
                .assert_output_contains("another process holds")
        });
        assert_ne!(
            sandbox.run_gatehouse(&["cancel"]).assert_output_contains("another process holds").exit_code,
            SUCCESS
        );
    });
    lock.unlock().unwrap();
    assert_eq!(scripted_loop::count_completed_steps(sandbox), 2);
}

/// Returns a command prefix that drops root's capabilities, so that file permissions apply.
fn get_unprivileged_prefix(sandbox: &Sandbox) -> &'static [&'static str] {
    if is_root(sandbox) { &["setpriv", "--bounding-set=-all", "--inh-caps=-all"] } else { &[] }
}

#[test]
fn rejects_completion_and_releases_agent_with_read_only_store() {
    // A read-only anchor is continued in `~/.cache`, unless that is read-only too.
    for directories in [".git/gatehouse", "~/.local ~/.cache", ".git/gatehouse ~/.local ~/.cache"] {
        let sandbox = scripted_loop::create_loop_at_step(3);
        scripted_loop::prepare_step(&sandbox, 3);
        sandbox.run_shell(&format!("mkdir -p ~/.cache; chmod -R a-w {directories}")).assert_success();
        let run_unprivileged = |command: &[&str], stdin: &str| {
            run_command_line(&sandbox, &[get_unprivileged_prefix(&sandbox), command], stdin)
        };
        run_unprivileged(&[TOOL_HOOK], &build_bash_payload(&sandbox, "cargo test").to_string())
            .assert_success();
        run_unprivileged(&[TOOL_HOOK], &build_bash_payload(&sandbox, "rm -r .git/gatehouse").to_string())
            .assert_exit_code(BLOCKED_OR_USAGE);
        assert_eq!(
            run_unprivileged(&["gatehouse", "status", "--json"], "").assert_success().parse_json()["phase"],
            "finalize"
        );
        let exit_codes = [(); 6].map(|()| {
            run_unprivileged(scripted_loop::STOP_COMMAND, &build_stop_payload(&sandbox))
                .assert_output_contains("cannot write")
                .exit_code
        });
        // If both directories are read-only, the block count cannot be stored, so the first stop returns
        // `NOT_ACCEPTED`.
        let expected_code = if directories.contains("gatehouse ~") { NOT_ACCEPTED } else { INTERNAL_ERROR };
        assert_eq!(
            exit_codes,
            [expected_code, expected_code, expected_code, expected_code, expected_code, NOT_ACCEPTED],
            "{directories}"
        );
        sandbox.run_shell(&format!("chmod -R u+w {directories}")).assert_success();
        scripted_loop::execute_step(&sandbox, 3);
        scripted_loop::assert_steps_recorded(&sandbox, 4);
    }
}

#[test]
fn preserves_loop_while_ledger_is_unreadable() {
    let sandbox = scripted_loop::create_loop_at_step(2);
    sandbox.run_shell("chmod 0 .git/gatehouse/ledger.jsonl").assert_success();
    let run_stop = || {
        run_command_line(
            &sandbox,
            &[get_unprivileged_prefix(&sandbox), scripted_loop::STOP_COMMAND],
            &build_stop_payload(&sandbox),
        )
    };
    assert_eq!(
        [(); 6].map(|()| run_stop().assert_output_contains("cannot read").exit_code),
        [INTERNAL_ERROR, INTERNAL_ERROR, INTERNAL_ERROR, INTERNAL_ERROR, INTERNAL_ERROR, NOT_ACCEPTED]
    );
    sandbox.run_shell("chmod 644 .git/gatehouse/ledger.jsonl").assert_success();
    assert_eq!(scripted_loop::count_completed_steps(&sandbox), 2);
}

#[test]
fn rejects_completion_until_disk_space_is_freed() {
    let sandbox = scripted_loop::create_loop_at_step(2);
    if !require_namespaces(&sandbox, "-Urm") {
        return;
    }
    scripted_loop::prepare_step(&sandbox, 2);
    sandbox.write_file("../stop.json", &build_stop_payload(&sandbox));
    let shell_script = r#"cp -a . ../kept; mount -t tmpfs -o size=2m none "$PWD"; cd "$PWD"; cp -a ../kept/. .
        stop() { code=0; gatehouse-stop-hook --host generic <../stop.json >&2 || code=$?; echo $code; }
        cat /dev/zero >.git/ballast || true
        for n in $(seq 25); do stop; done
        rm .git/ballast; gatehouse resume >&2; stop
        echo 'Nothing to simplify.' >.gatehouse/finalize.md; stop"#;
    let output = run_command_line(&sandbox, &[&["unshare", "-Urm", "bash", "-ec", shell_script]], "")
        .assert_success()
        .assert_output_contains("No space left");
    let exit_codes: Vec<i32> = output.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert!(
        exit_codes[..25].iter().all(|code| ![SUCCESS, CONTINUE].contains(code))
            && exit_codes[0] != NOT_ACCEPTED,
        "{}",
        output.get_combined_output()
    );
    assert_eq!(exit_codes[24..], [NOT_ACCEPTED, CONTINUE, SUCCESS], "{}", output.get_combined_output());
}
