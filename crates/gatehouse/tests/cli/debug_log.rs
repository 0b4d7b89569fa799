//! `GATEHOUSE_LOG=debug`.

use std::os::unix::fs::PermissionsExt;

const LOG_PATH: &str = "../home/.local/state/gatehouse/debug.log";

#[test]
fn traces_gates_git_calls_and_checks_to_a_private_file_only() {
    let token = format!("ghp_{}", "A1b2".repeat(9));
    let mut sandbox =
        crate::create_project_with_loop(&format!("[[check]]\nname = 'tests'\nrun = ': {token}'\n"));
    let read_streams = |sandbox: &gate_testkit::sandbox::Sandbox| {
        let output = sandbox.run_gatehouse(&["check"]);
        (output.exit_code, output.stdout, output.stderr)
    };
    let expected_streams = read_streams(&sandbox);
    assert!(!sandbox.root.join(LOG_PATH).exists());

    sandbox.environment.push(("GATEHOUSE_LOG".into(), "debug".into()));
    assert_eq!(read_streams(&sandbox), expected_streams);
    let allowed_call = sandbox.run_bash_hook("ls");
    assert_eq!(
        (allowed_call.exit_code, allowed_call.stdout, allowed_call.stderr),
        (0, String::new(), String::new())
    );

    let log = sandbox.read_file(LOG_PATH);
    for span in ["gate{id=GIT-02}", "gate{id=GIT-06}", "\"status\"", "check{name=\"tests\"}"] {
        assert!(
            log.lines().any(|line| line.contains(span) && line.contains("time.busy")),
            "{span} is not in:\n{log}"
        );
    }
    assert!(!log.contains(&token), "{log}");
    assert_eq!(sandbox.root.join(LOG_PATH).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
