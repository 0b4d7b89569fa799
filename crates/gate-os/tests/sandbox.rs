//! The sandbox and the reaper, through the real shell.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use gate_os::process::{CapturedOutput, ExitReason, ProcessLimits, capture_output};
use gate_os::sandbox::{PathAccess, SandboxPolicy, create_confined_command, seatbelt};

const TIMEOUT: Duration = Duration::from_secs(60);

fn run_script(
    policy: Option<&SandboxPolicy>,
    directory: &Utf8Path,
    script: &str,
    timeout: Duration,
) -> CapturedOutput {
    let mut command = create_confined_command("/bin/sh", policy).unwrap();
    command.args(["-c", script]).current_dir(directory);
    capture_output(&mut command, b"", ProcessLimits::with_reaper(timeout)).unwrap()
}

/// Creates a directory that contains the files in the whitespace-separated `paths`.
fn create_tree(paths: &str) -> (tempfile::TempDir, Utf8PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let root = Utf8PathBuf::try_from(directory.path().canonicalize().unwrap()).unwrap();
    for path in paths.split_whitespace().map(|path| root.join(path)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "content").unwrap();
    }
    (directory, root)
}

#[track_caller]
fn assert_outcomes(policy: &SandboxPolicy, root: &Utf8Path, allowed: &[&str], denied: &[&str]) {
    for script in allowed.iter().chain(denied) {
        let output = run_script(Some(policy), root, script, TIMEOUT);
        assert_eq!(output.exit_reason.is_success(), allowed.contains(script), "{script}: {output:?}");
    }
    for script in denied {
        let output = run_script(None, root, script, TIMEOUT);
        assert!(output.exit_reason.is_success(), "{script} must succeed unconfined: {output:?}");
    }
}

#[test]
fn most_specific_rule_decides() {
    let (_directory, root) =
        create_tree("hidden/a hidden/objects/a hidden/checkout/a home/a home/key other/a");
    symlink("hidden", root.join("link")).unwrap();
    symlink("home/key", root.join("key-link")).unwrap();
    let mut policy = SandboxPolicy::new(true);
    for (path, access) in [
        ("", PathAccess::Writable),
        ("hidden", PathAccess::Hidden),
        ("hidden/objects", PathAccess::ReadOnly),
        ("hidden/checkout", PathAccess::Workspace),
        ("home", PathAccess::ReadOnly),
        ("key-link", PathAccess::Hidden),
    ] {
        policy.set_access(&root.join(path), access);
    }
    let allowed = [
        "cat hidden/objects/a home/a other/a",
        "ls . hidden /",
        "echo >other/new",
        "cd hidden/checkout && mkdir -p b && mv a b && cat b/a",
    ];
    let denied = [
        "cat hidden/a",
        "cat link/a",
        "cat home/key",
        "ln -sf ../hidden/a other/link && cat other/link",
        "ln hidden/a other/hard-link",
        "echo >hidden/new",
        "echo >hidden/objects/a",
        "echo >home/a",
        "rm home/a",
        "mv hidden other",
    ];
    assert_outcomes(&policy, &root, &allowed, &denied);
}

#[test]
fn grants_paths_of_rules_in_crowded_temporary_directory() {
    let (_directory, root) = create_tree("project/hidden/a project/sibling/a");
    fs::set_permissions(&root, fs::Permissions::from_mode(0o1777)).unwrap();
    (0..1500).for_each(|index| fs::write(root.join(index.to_string()), "").unwrap());
    let mut policy = SandboxPolicy::new(true);
    policy.set_access(&root.join("project/hidden"), PathAccess::Hidden);
    assert_outcomes(&policy, &root, &["cat project/sibling/a"], &["cat project/hidden/a"]);
}

#[cfg(target_os = "linux")]
#[test]
fn denies_ip_sockets_and_access_to_other_processes() {
    let create_socket = |arguments| format!("python3 -c 'from socket import *; socket({arguments})'");
    let [unix, tcp, udp] = ["AF_UNIX", "AF_INET", "AF_INET, SOCK_DGRAM"].map(create_socket);
    let read_environment = format!("cat /proc/{}/environ", std::process::id());
    let mut policy = SandboxPolicy::new(false);
    policy.set_access("/dev/null".into(), PathAccess::Writable);
    assert_outcomes(
        &policy,
        "/".into(),
        &[&unix, "cat /proc/self/environ"],
        &[&tcp, &udp, &read_environment],
    );
}

#[cfg(target_os = "linux")]
#[test]
fn kills_daemons_on_exit_and_on_timeout() {
    let start_daemon =
        "(setsid sh -c 'sleep 600 & echo $! >pid; wait' &); until [ -s pid ]; do sleep 0.01; done";
    for (ending, timeout) in
        [("exit 3", TIMEOUT), ("kill -9 0", TIMEOUT), ("sleep 600", Duration::from_secs(2))]
    {
        let (_directory, root) = create_tree("");
        let exit_reason = run_script(None, &root, &format!("{start_daemon}; {ending}"), timeout).exit_reason;
        assert_eq!(exit_reason == ExitReason::TimedOut, timeout < TIMEOUT);
        assert_eq!(exit_reason.get_exit_code(), (ending == "exit 3").then_some(3));
        let pid = fs::read_to_string(root.join("pid")).unwrap();
        assert!(!Utf8Path::new("/proc").join(pid.trim()).exists(), "the daemon survived `{ending}`");
    }
}

#[test]
fn formats_seatbelt_rules_from_general_to_specific() {
    let mut policy = SandboxPolicy::new(false);
    policy.set_access(r#"/a "b"\/c"#.into(), PathAccess::Workspace);
    policy.set_access(r#"/a "b"\"#.into(), PathAccess::Hidden);
    let profile = seatbelt::format_profile(&policy).unwrap();
    let expected_rules = r#"
(allow file-read-data (subpath "/"))
(deny file-write* (subpath "/"))
(deny file-read-data (subpath "/a \"b\"\\"))
(deny file-write* (subpath "/a \"b\"\\"))
(allow file-read-data (subpath "/a \"b\"\\/c"))
(allow file-write* (subpath "/a \"b\"\\/c"))
"#;
    assert!(profile.contains(expected_rules) && profile.contains("(deny network-outbound"), "{profile}");
    assert!(!seatbelt::format_profile(&SandboxPolicy::new(true)).unwrap().contains("network"));
}
