//! Injects `SIGKILL` or `ENOSPC` at each write syscall of each command. strace lists the syscalls of a
//! normal run, then injects the fault in one run per syscall.

use std::collections::HashMap;
use std::time::Instant;

use gate_testkit::exit_codes::{
    ARTIFACT_GATE, BLOCKED_OR_USAGE, CONTINUE, GIT_GATE, NOT_ACCEPTED, ORACLE_GATE, STATE_GATE, SUCCESS,
};
use gate_testkit::sandbox::{Sandbox, build_verdict};
use serde_json::json;

use super::{
    KILLED_BY_SIGNAL, TOOL_HOOK, build_bash_payload, build_stop_payload, compute_worktree_checksums,
    read_numeric_variable, restore_snapshot, run_command_line, save_snapshot, scripted_loop, spawn_command,
    wait_for_child_processes,
};

const WRITE_SYSCALL_FILTER: &str =
    "trace=/^(write|pwrite64|ftruncate|fdatasync|(rename|unlink|mkdir|link|symlink)(at2?)?)$";

#[derive(Clone, Copy, PartialEq)]
enum InjectedFault {
    Kill,
    /// The selected syscall and all later calls of it fail with `ENOSPC`.
    FullDisk,
}

/// Calls [`inject_fault_at_each_write`], and asserts that `command` does not modify the working tree.
fn inject_faults_and_compare_worktree(
    sandbox: &Sandbox,
    fault: InjectedFault,
    command: &[&str],
    stdin: &str,
    assert_recovery: impl Fn(i32),
) {
    let checksums = compute_worktree_checksums(sandbox);
    inject_fault_at_each_write(sandbox, fault, command, stdin, |exit_code| {
        assert_eq!(compute_worktree_checksums(sandbox), checksums);
        assert_recovery(exit_code);
    });
}

/// Runs `command` from a restored snapshot once per write syscall, injecting `fault` at that syscall. Calls
/// `assert_recovery` with the exit code of each run.
fn inject_fault_at_each_write(
    sandbox: &Sandbox,
    fault: InjectedFault,
    command: &[&str],
    stdin: &str,
    assert_recovery: impl Fn(i32),
) {
    save_snapshot(sandbox);
    restore_snapshot(sandbox);
    let run_with_strace = |expression: &str| {
        run_command_line(sandbox, &[&["strace", "-y", "-o", "../trace", "-e", expression], command], stdin)
    };
    run_with_strace(WRITE_SYSCALL_FILTER);
    let (trace, mut syscall_counts, mut injection_count) = (sandbox.read_file("../trace"), HashMap::new(), 0);
    let mut frozen_write_count = 0;
    for (syscall, arguments) in trace.lines().filter_map(|line| line.split_once('(')) {
        let occurrence = *syscall_counts.entry(syscall).and_modify(|count| *count += 1).or_insert(1);
        let target =
            arguments.split(", \"").next().filter(|_| syscall.contains("write")).unwrap_or(arguments);
        let is_persistent = ["/repo/", "/home/"].iter().any(|directory| target.contains(directory))
            && !arguments.contains("= -1");
        // Tests only the first 6 syscalls under `frozen/`, because one function writes all frozen files.
        frozen_write_count += usize::from(target.contains("/frozen/"));
        let is_persistent = is_persistent && (frozen_write_count <= 6 || !target.contains("/frozen/"));
        let inject_expression = match fault {
            InjectedFault::Kill if is_persistent => format!("inject={syscall}:signal=KILL:when={occurrence}"),
            InjectedFault::FullDisk
                if is_persistent && ["write", "mkdir"].iter().any(|name| syscall.contains(name)) =>
            {
                format!("inject={syscall}:error=ENOSPC:when={occurrence}+")
            }
            _ => continue,
        };
        println!("{inject_expression}: {arguments}");
        restore_snapshot(sandbox);
        let output = run_with_strace(&inject_expression);
        // The number of `mkdir` calls depends on the record's object ids, so `occurrence` may not be
        // reached.
        let is_reached =
            sandbox.read_file("../trace").matches(&format!("\n{syscall}(")).count() >= occurrence;
        assert_eq!(
            output.exit_code == KILLED_BY_SIGNAL,
            is_reached && fault == InjectedFault::Kill,
            "{}",
            output.get_combined_output()
        );
        wait_for_child_processes(sandbox);
        assert_recovery(output.exit_code);
        injection_count += usize::from(is_reached);
    }
    assert!(injection_count >= 3, "{trace}");
    println!("{injection_count} write points");
}

/// Retries `step` after a fault, and asserts that the ledger records it exactly once.
fn assert_step_recovers(sandbox: &Sandbox, step: usize) {
    let output = run_command_line(
        sandbox,
        &[if step == 0 { scripted_loop::START_COMMAND } else { scripted_loop::STOP_COMMAND }],
        &build_stop_payload(sandbox),
    );
    // The second exit code of each pair applies if `step` finished before the fault.
    assert!(
        [[SUCCESS, STATE_GATE], [CONTINUE, ARTIFACT_GATE], [CONTINUE, ARTIFACT_GATE], [SUCCESS, SUCCESS]]
            [step]
            .contains(&output.exit_code),
        "{}",
        output.get_combined_output()
    );
    scripted_loop::assert_steps_recorded(sandbox, step + 1);
    assert_eq!(scripted_loop::count_completed_steps(sandbox), step + 1);
}

fn interrupt_step(step: usize, fault: InjectedFault) {
    let sandbox = scripted_loop::create_loop_at_step(step);
    let command = scripted_loop::prepare_step(&sandbox, step);
    inject_faults_and_compare_worktree(
        &sandbox,
        fault,
        command,
        &build_stop_payload(&sandbox),
        |exit_code| {
            if step > 0 && exit_code == SUCCESS {
                assert_eq!(
                    (step, scripted_loop::count_completed_steps(&sandbox)),
                    (3, 4),
                    "only a recorded `complete` may exit 0"
                );
            }
            assert_step_recovers(&sandbox, step);
        },
    );
}

macro_rules! define_step_tests {
    ($($name:ident: $step:literal $fault:ident,)*) => {
        $(#[test] fn $name() { interrupt_step($step, InjectedFault::$fault) })*
    };
}

define_step_tests! {
    recovers_from_kill_during_start: 0 Kill,
    recovers_from_kill_during_round_transition: 1 Kill,
    recovers_from_kill_during_two_reviews: 2 Kill,
    recovers_from_kill_during_completion: 3 Kill,
    recovers_from_full_disk_during_start: 0 FullDisk,
    recovers_from_full_disk_during_round_transition: 1 FullDisk,
    recovers_from_full_disk_during_two_reviews: 2 FullDisk,
    recovers_from_full_disk_during_completion: 3 FullDisk,
}

#[test]
fn finishes_killed_rollback_at_next_stop_without_data_loss() {
    let sandbox = crate::create_project_with_loop(
        "on_regression = 'rollback'\n[[check]]\nname = 'tests'\nrun = 'grep -q greeter src/lib.rs'",
    );
    sandbox.commit_round();
    sandbox.queue_verdict(&build_verdict("continue", &[]));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.commit_round_with_script("echo '// precious' >src/lib.rs");
    inject_fault_at_each_write(
        &sandbox,
        InjectedFault::Kill,
        scripted_loop::STOP_COMMAND,
        &build_stop_payload(&sandbox),
        |_| {
            let output = sandbox.run_stop_hook();
            assert!([CONTINUE, ORACLE_GATE].contains(&output.exit_code), "{}", output.get_combined_output());
            assert_eq!(
                sandbox.run_shell("git status --porcelain; cat src/lib.rs").assert_success().stdout,
                "// greeter\n// more\n"
            );
            sandbox
                .run_shell("git log -p --glob=refs/gatehouse/rescue")
                .assert_success()
                .assert_output_contains("+// precious");
        },
    );
}

#[test]
fn retries_killed_resume() {
    let sandbox = scripted_loop::create_loop_at_step(2);
    sandbox.write_file(".gatehouse/round-1/question.md", "Which language?");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    inject_faults_and_compare_worktree(&sandbox, InjectedFault::Kill, &["gatehouse", "resume"], "", |_| {
        sandbox.run_gatehouse(&["resume"]).assert_success();
        assert_eq!(scripted_loop::count_completed_steps(&sandbox), 2);
    });
}

#[test]
fn records_killed_amendment_or_waiver_once_on_retry() {
    for (name, args, event) in [("amend", "../new.md", "amended"), ("waive", "AC-2 Not now", "waived")] {
        let sandbox = crate::create_project_with_loop("");
        sandbox.write_file("../new.md", &gate_testkit::sandbox::PLAN.replace("goodbye", "farewell"));
        let fields = json!({"command_name": format!("gatehouse:{name}"), "command_args": args});
        let (hook, payload) =
            (["gatehouse-session-hook"], sandbox.build_payload("UserPromptExpansion", fields).to_string());
        inject_faults_and_compare_worktree(&sandbox, InjectedFault::Kill, &hook, &payload, |_| {
            run_command_line(&sandbox, &[&hook], &payload).assert_success();
            assert_eq!(
                sandbox.read_ledger().iter().filter(|entry| entry["event"]["type"] == event).count(),
                1
            );
            sandbox.commit_round();
            sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
        });
    }
}

#[test]
fn retries_interrupted_cancel() {
    for fault in [InjectedFault::Kill, InjectedFault::FullDisk] {
        let sandbox = scripted_loop::create_loop_at_step(2);
        inject_faults_and_compare_worktree(&sandbox, fault, &["gatehouse", "cancel"], "", |exit_code| {
            let status = sandbox.get_status();
            assert!(status["damage"].is_null(), "{status}");
            if status["outcome"] != "cancel" {
                assert_ne!(exit_code, SUCCESS);
                sandbox.run_gatehouse(&["cancel"]).assert_success();
            }
            assert_eq!(sandbox.run_stop_hook().assert_success().get_combined_output(), "");
        });
    }
}

#[test]
fn preserves_state_when_non_stop_hooks_are_interrupted() {
    for fault in [InjectedFault::Kill, InjectedFault::FullDisk] {
        let sandbox = scripted_loop::create_loop_at_step(1);
        let denied_payload = build_bash_payload(&sandbox, "rm -r .git/gatehouse").to_string();
        let session_start_payload =
            sandbox.build_payload("SessionStart", json!({"source": "startup"})).to_string();
        for (hook, stdin, expected_code) in [
            (TOOL_HOOK, denied_payload.as_str(), BLOCKED_OR_USAGE),
            ("gatehouse-session-hook", &session_start_payload, SUCCESS),
            ("gatehouse-pre-commit", "", GIT_GATE),
        ] {
            if stdin.is_empty() {
                sandbox.run_shell("git add -f .gatehouse/plan.md").assert_success();
            }
            inject_faults_and_compare_worktree(&sandbox, fault, &[hook], stdin, |exit_code| {
                assert!(
                    [KILLED_BY_SIGNAL, expected_code].contains(&exit_code),
                    "{hook} exited with {exit_code}"
                );
                assert_eq!(scripted_loop::count_completed_steps(&sandbox), 1);
                sandbox
                    .run_bash_hook("rm -r .git/gatehouse")
                    .assert_exit_code(STATE_GATE)
                    .assert_output_contains("STATE-03");
            });
            restore_snapshot(&sandbox);
        }
    }
}

#[test]
fn retries_killed_store_repair() {
    for (deleted_file, expected_outcomes) in
        [("state.json", [None, None]), ("ledger.jsonl", [Some("unexpected"), None])]
    {
        let sandbox = scripted_loop::create_loop_at_step(2);
        sandbox.run_shell(&format!("rm .git/gatehouse/{deleted_file}")).assert_success();
        inject_faults_and_compare_worktree(
            &sandbox,
            InjectedFault::Kill,
            scripted_loop::STOP_COMMAND,
            &build_stop_payload(&sandbox),
            |_| {
                sandbox.run_stop_hook();
                let status = sandbox.get_status();
                assert!(
                    status["damage"].is_null() && expected_outcomes.contains(&status["outcome"].as_str()),
                    "{status}"
                );
                assert_eq!(
                    status["phase"] == "implement" && status["round"] == 1,
                    deleted_file == "state.json"
                );
            },
        );
    }
}

/// `GATEHOUSE_TEST_KILLS` sets the minimum number of kills (default 25).
#[test]
fn completes_loops_despite_random_kills() {
    let (mut random, target_kill_count) =
        (fastrand::Rng::with_seed(8), read_numeric_variable("GATEHOUSE_TEST_KILLS", 25));
    let sandbox = scripted_loop::create_scripted_project();
    save_snapshot(&sandbox);
    let (mut kill_count, mut loop_count, mut step_durations) = (0, 0, [None; 4]);
    while kill_count < target_kill_count {
        restore_snapshot(&sandbox);
        for (step, step_duration) in step_durations.iter_mut().enumerate() {
            let command = scripted_loop::prepare_step(&sandbox, step);
            let checksums = compute_worktree_checksums(&sandbox);
            // Kills `command` up to 4 times consecutively, with no other command in between that could
            // repair the store.
            for _ in 0..if step_duration.is_some() { random.u8(1..5) } else { 0 } {
                let mut child = spawn_command(&sandbox, command, &build_stop_payload(&sandbox));
                std::thread::sleep(
                    step_duration
                        .map(|step_duration: std::time::Duration| step_duration.mul_f64(random.f64()))
                        .unwrap(),
                );
                child.kill().unwrap();
                if child.wait().unwrap().code().is_some() {
                    break;
                }
                kill_count += 1;
                wait_for_child_processes(&sandbox);
            }
            if step_duration.is_none() {
                let start_time = Instant::now();
                scripted_loop::execute_step(&sandbox, step);
                *step_duration = Some(start_time.elapsed());
            }
            assert_step_recovers(&sandbox, step);
            assert_eq!(compute_worktree_checksums(&sandbox), checksums);
        }
        loop_count += 1;
    }
    println!("{kill_count} kills in {loop_count} loops, each complete");
}
