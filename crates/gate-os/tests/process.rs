//! Tests exit statuses, output capture and process cleanup with real child processes.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gate_os::process::{ExitReason, ProcessLimits, capture_output, stream_output};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Set when a test runs as a subprocess of itself. Its value is the path of the output file.
const SUBPROCESS_VARIABLE: &str = "GATE_PROCESS_TEST_FILE";

fn create_shell_command(script: &str) -> Command {
    let mut command = gate_os::process::create_command("/bin/sh");
    command.args(["-c", script]);
    command
}

fn read_output(output: &mut dyn Read) -> String {
    std::io::read_to_string(output).unwrap()
}

fn wait_until(predicate: impl Fn() -> bool) -> bool {
    let start_time = Instant::now();
    while !predicate() && start_time.elapsed() < TIMEOUT / 4 {
        std::thread::sleep(Duration::from_millis(20));
    }
    predicate()
}

fn wait_for_process_exit(pid: &str) -> bool {
    wait_until(|| {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    })
}

fn create_test_subprocess(test_name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test_name]).stdout(Stdio::null());
    command
}

#[test]
fn captures_stdout_stderr_and_exit_code_with_large_stdin() {
    let input = vec![b'x'; 1 << 20];
    let output = capture_output(
        &mut create_shell_command("cat; echo oops >&2; exit 3"),
        &input,
        ProcessLimits::with_cleanup(TIMEOUT),
    )
    .unwrap();
    assert_eq!((output.exit_reason.get_exit_code(), &output.stderr[..]), (Some(3), &b"oops\n"[..]));
    assert!(output.stdout == input);
}

#[test]
fn preserves_output_when_child_reopens_stream() {
    let script = "echo first line; echo second >> /dev/stdout; echo third";
    assert_eq!(
        capture_output(&mut create_shell_command(script), b"", ProcessLimits::without_cleanup(TIMEOUT))
            .unwrap()
            .stdout,
        b"first line\nsecond\nthird\n"
    );
    let (_, output) = stream_output(
        create_shell_command("echo one; echo two > /dev/stderr"),
        None,
        ProcessLimits::with_cleanup(TIMEOUT),
        read_output,
    )
    .unwrap();
    assert_eq!(output, "one\ntwo\n");
}

#[test]
fn returns_error_for_missing_program() {
    let create_missing_command = || gate_os::process::create_command("/no/such/program");
    assert!(
        capture_output(&mut create_missing_command(), b"", ProcessLimits::with_cleanup(TIMEOUT)).is_err()
    );
    assert!(
        stream_output(create_missing_command(), None, ProcessLimits::with_cleanup(TIMEOUT), read_output)
            .is_err()
    );
}

/// Prints the PID of a grandchild in a different process group, as `timeout` and cargo-nextest create.
const DETACHED_GRANDCHILD_SCRIPT: &str = "exec bash -c 'set -m; sleep 600 & echo $!; wait'";

#[test]
fn kills_descendants_when_output_limit_is_exceeded() {
    for script in ["trap '' TERM; sleep 600 & echo $!; wait", DETACHED_GRANDCHILD_SCRIPT] {
        // Pads the PID to 11 bytes, so that printing it exceeds the 10-byte output limit.
        let script = script.replace("echo $!", "printf %-11s $!");
        let output = capture_output(
            &mut create_shell_command(&script),
            b"",
            ProcessLimits { max_output_bytes: 10, ..ProcessLimits::with_cleanup(TIMEOUT) },
        )
        .unwrap();
        assert_eq!(output.exit_reason, ExitReason::OutputLimitExceeded);
        assert!(wait_for_process_exit(std::str::from_utf8(&output.stdout).unwrap()), "{script}");
    }
}

#[test]
fn kills_stopped_process_group_on_timeout() {
    let limits = ProcessLimits::with_cleanup(Duration::from_millis(200));
    assert_eq!(
        gate_os::process::run_command(&mut create_shell_command("kill -STOP 0"), limits).unwrap(),
        ExitReason::TimedOut
    );
}

#[test]
fn kills_background_processes_when_child_exits() {
    let (exit_reason, pid) = stream_output(
        create_shell_command("sleep 600 & echo $!"),
        None,
        ProcessLimits::with_cleanup(TIMEOUT),
        read_output,
    )
    .unwrap();
    assert!(exit_reason.is_success() && !pid.is_empty() && wait_for_process_exit(&pid));
}

#[test]
fn closes_stream_while_grandchild_is_still_writing() {
    // Cleanup is disabled, so `yes` outlives the shell and writes until the pipe is closed.
    let count_bytes = |output: &mut dyn Read| std::io::copy(output, &mut std::io::sink()).unwrap();
    assert!(
        stream_output(
            create_shell_command("yes &"),
            None,
            ProcessLimits::without_cleanup(TIMEOUT),
            count_bytes
        )
        .unwrap()
        .0
        .is_success()
    );
}

#[test]
fn drains_unread_output_without_blocking_child() {
    let (exit_reason, ()) = stream_output(
        create_shell_command("head -c 5000000 /dev/zero"),
        None,
        ProcessLimits::with_cleanup(TIMEOUT),
        |_| (),
    )
    .unwrap();
    assert!(exit_reason.is_success());
}

#[test]
fn truncates_output_at_limit() {
    let output = capture_output(
        &mut create_shell_command("yes"),
        b"",
        ProcessLimits { max_output_bytes: 1000, ..ProcessLimits::with_cleanup(TIMEOUT) },
    )
    .unwrap();
    assert_eq!((output.exit_reason, output.stdout.len()), (ExitReason::OutputLimitExceeded, 1000));
}

#[test]
fn kills_descendants_when_parent_is_killed() {
    if std::env::var_os(SUBPROCESS_VARIABLE).is_some() {
        gate_os::process::run_command(
            &mut create_shell_command(&format!("{DETACHED_GRANDCHILD_SCRIPT} > \"${SUBPROCESS_VARIABLE}\"")),
            ProcessLimits::with_cleanup(TIMEOUT),
        )
        .unwrap();
        return;
    }
    let pid_file = tempfile::NamedTempFile::new().unwrap();
    let mut parent = create_test_subprocess("kills_descendants_when_parent_is_killed")
        .env(SUBPROCESS_VARIABLE, pid_file.path())
        .spawn()
        .unwrap();
    let read_pid = || std::fs::read_to_string(pid_file.path()).unwrap();
    assert!(wait_until(|| read_pid().ends_with('\n')));
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert!(wait_for_process_exit(&read_pid()));
}

#[test]
fn removes_git_repository_variables_from_environment() {
    if std::env::var_os(SUBPROCESS_VARIABLE).is_some() {
        let output = capture_output(
            &mut create_shell_command("echo ${GIT_INDEX_FILE-unset} $GIT_EDITOR"),
            b"",
            ProcessLimits::without_cleanup(TIMEOUT),
        )
        .unwrap();
        return assert_eq!(output.stdout, b"unset kept\n");
    }
    let mut subprocess = create_test_subprocess("removes_git_repository_variables_from_environment");
    assert!(
        subprocess
            .envs([(SUBPROCESS_VARIABLE, ""), ("GIT_INDEX_FILE", "index"), ("GIT_EDITOR", "kept")])
            .status()
            .unwrap()
            .success()
    );
}
