//! Reruns a test in a subprocess that is isolated from the developer's clients, credentials and network.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use camino::{Utf8Path, Utf8PathBuf};
use gate_os::process::ProcessLimits;

use super::{ClientEnvironment, ClientKind, write_file};
use crate::mock::MockServer;

const TEMP_DIRECTORY_VARIABLE: &str = "GATEHOUSE_TEST_SCRATCH";
const MOCK_ADDRESS_VARIABLE: &str = "GATEHOUSE_TEST_MOCK";
const TOOLS_VARIABLE: &str = "GATEHOUSE_TEST_TOOLS";
const COMPLETION_MARKER: &str = "finished";
const TEST_TIMEOUT: Duration = Duration::from_mins(20);

/// Runs `test` in a subprocess with a new home directory and environment. If user namespaces are
/// available, the subprocess is not root and has only a loopback interface.
///
/// This call must be the entire body of a `#[test]` function.
pub fn run_with_clients(test: impl FnOnce(&ClientEnvironment)) {
    let Ok(temp_directory) = env::var(TEMP_DIRECTORY_VARIABLE).map(Utf8PathBuf::from) else {
        return rerun_test_in_subprocess();
    };
    let mock = MockServer::start_server(&env::var(MOCK_ADDRESS_VARIABLE).unwrap());
    let clients = ClientEnvironment {
        mock,
        home_directory: temp_directory.join("home"),
        bin_directory: temp_directory.join("bin"),
        temp_directory,
    };
    write_file(
        &clients.home_directory.join(".gitconfig"),
        "[user]\nname = Test\nemail = test@example.invalid\n",
    );
    ClientKind::ALL.into_iter().for_each(|client| clients.log_in_client(client));
    test(&clients);
    write_file(&clients.temp_directory.join(COMPLETION_MARKER), "");
}

fn rerun_test_in_subprocess() {
    let temp_directory = tempfile::Builder::new().prefix("gatehouse-test-").tempdir().unwrap();
    let temp_path = Utf8PathBuf::try_from(temp_directory.path().canonicalize().unwrap()).unwrap();
    let [home, bin, tmp] = ["home", "bin", "tmp"].map(|name| temp_path.join(name));
    [&home, &bin, &tmp].into_iter().for_each(|directory| fs::create_dir(directory).unwrap());
    link_programs(&bin);
    let address =
        TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap().to_string();
    let url = format!("http://{address}");

    let mut command = create_isolated_command(&env::current_exe().unwrap());
    command.args([
        "--exact",
        thread::current().name().expect("the test thread must be named after the test"),
        "--nocapture",
    ]);
    command.env_clear().envs([
        (TEMP_DIRECTORY_VARIABLE, temp_path.as_str()),
        (MOCK_ADDRESS_VARIABLE, &address),
        ("HOME", home.as_str()),
        ("PATH", bin.as_str()),
        ("TMPDIR", tmp.as_str()),
        ("SHELL", "/bin/bash"),
        ("LANG", "C.UTF-8"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("ANTHROPIC_BASE_URL", &url),
        ("CLAUDE_CODE_MAX_RETRIES", "0"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_TELEMETRY", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("GOOGLE_GEMINI_BASE_URL", &url),
        ("COPILOT_PROVIDER_BASE_URL", &format!("{url}/copilot/v1")),
        ("COPILOT_MODEL", "mock"),
        ("COPILOT_OFFLINE", "true"),
        ("COPILOT_AUTO_UPDATE", "false"),
        // Copilot CLI unpacks 235 MB on its first start, so the tests share one copy.
        ("COPILOT_PKG_CACHE_HOME", get_tools_directory().join("node22/copilot-cache").to_str().unwrap()),
        ("PI_OFFLINE", "1"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
        (TOOLS_VARIABLE, get_tools_directory().to_str().unwrap()),
    ]);
    let output =
        gate_os::process::capture_output(&mut command, b"", ProcessLimits::with_cleanup(TEST_TIMEOUT))
            .unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    // Also requires `COMPLETION_MARKER`, because the test harness exits 0 if the filter matches no test.
    let passed = output.exit_reason.is_success() && temp_path.join(COMPLETION_MARKER).exists();
    assert!(passed, "{}\n{}", output.exit_reason, String::from_utf8_lossy(&output.stdout));
}

/// Returns the directory into which `scripts/test-tools.sh` installs the clients.
pub fn get_tools_directory() -> std::path::PathBuf {
    let get_default_directory = || concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/test-tools").into();
    std::path::absolute(env::var_os(TOOLS_VARIABLE).unwrap_or_else(get_default_directory)).unwrap()
}

/// Symlinks the pinned clients and then the system programs into `bin_directory`.
fn link_programs(bin_directory: &Utf8Path) {
    let tools_directory = get_tools_directory();
    for name in ClientKind::ALL.map(ClientKind::as_str) {
        let program = tools_directory.join("bin").join(name);
        assert!(program.exists(), "{} is missing: run scripts/test-tools.sh", program.display());
    }
    let create_link = |program: &std::path::Path| {
        symlink(program, bin_directory.as_std_path().join(program.file_name().unwrap()))
    };
    let directories =
        [tools_directory.join("bin"), "/usr/local/bin".into(), "/usr/bin".into(), "/bin".into()];
    for entry in directories.iter().flat_map(fs::read_dir).flatten().flatten() {
        // Ignores an existing link, so earlier directories take precedence, as on `PATH`.
        let _ = create_link(&entry.path());
    }
}

/// Builds a command that runs `program` in new user and network namespaces, if they are available.
fn create_isolated_command(program: &std::path::Path) -> Command {
    let create_unshare_command = || {
        // The outer namespace maps to root to bring up `lo`. The inner one maps to an unprivileged user.
        let script = "PATH=$PATH:/usr/sbin:/sbin ip link set lo up && \
                      exec unshare --map-user=1000 --map-group=1000 \"$@\"";
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "/bin/sh", "-c", script, "sh"]);
        command
    };
    if !create_unshare_command().arg("true").output().is_ok_and(|output| output.status.success()) {
        eprintln!("user namespaces are unavailable: the clients run without network isolation");
        return Command::new(program);
    }
    let mut command = create_unshare_command();
    command.arg(program);
    command
}
