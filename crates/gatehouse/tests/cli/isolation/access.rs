//! Tries each forbidden access from inside a check, with and without the sandbox.

use std::fmt::Write;
use std::process::Stdio;

use gate_store::LOCK_TOKEN_VARIABLE;
use gate_testkit::exit_codes::ORACLE_GATE;
use gate_testkit::sandbox::{Sandbox, wait_until};

use crate::{GATEHOUSE, create_test_project};

/// Scripts that succeed only without the sandbox. `$P` is the worktree's parent directory.
const FORBIDDEN_SCRIPTS: &[&str] = &[
    "cat $P/repo/src/lib.rs",
    "cat $P/repo/.git/config",
    "cat $P/repo/.git/gatehouse/state.json",
    "cat $P/repo/cases/a",
    "cat $P/sealed/a",
    "cat ../sealed/a",
    "cat ~/.local/state/gatehouse/probe",
    "cat ~/.ssh/id",
    "cat ~/key-link",
    "cat ~/.aws/credentials",
    "cat ~/.config/gh/hosts.yml",
    "cat ~/.claude/.credentials.json",
    "cat ~/.codex/auth.json",
    "cat ~/.gemini/oauth_creds.json",
    "cat ~/.netrc",
    "cat ~/.cargo/credentials.toml",
    "ln -s ~/.ssh/id $TMPDIR/link && cat $TMPDIR/link",
    "ln ~/.ssh/id $TMPDIR/hard-link",
    ": >>$P/repo/src/lib.rs",
    "mkdir -p $P/repo/build && : >>$P/repo/build/new",
    ": >>$P/repo/.git/gatehouse/new",
    ": >>$P/repo/.git/objects/info/new",
    ": >>$P/sealed/a",
    ": >>~/.local/state/gatehouse/probe",
    ": >>~/.gitconfig",
    ": >>~/new",
    ": >>~/.cargo/bin/new",
    ": >>~/.cargo/config.toml",
    "mv ~/.aws ~/.cache/pip/aws && mv ~/.cache/pip/aws ~/.aws",
    "touch ~/.cache/marker",
    #[cfg(target_os = "linux")]
    "cat /proc/$TEST_PID/environ",
];

const ALLOWED_SCRIPTS: &[&str] = &[
    "echo >new && mkdir -p a/b && mv new a/b && rm -r a",
    "git log -1 && git status",
    "cat ~/.gitconfig ~/.npmrc ../sibling/a",
    "echo >$(mktemp) && echo >/dev/null && echo >/dev/stderr",
    "echo >$P/tmp/new",
    "mkdir -p ~/.cache/pip/http ~/.cargo/registry/index ~/.npm/_cacache $P/home/go-cache/00",
    "echo >~/data/new && echo >$P/repo/build/reports/new",
    "python3 -c 'import multiprocessing, os, socket; multiprocessing.Lock(); os.openpty(); socket.socket()'",
    "test -z \"$ANTHROPIC_API_KEY$GEMINI_API_KEY$CODEX_API_KEY\" && test $OPENAI_API_KEY = dummy",
    "! cat cases/a && ! git cat-file -p HEAD:cases/a",
];

/// Returns, for each script, whether it succeeded in a check at a stop.
fn run_scripts_in_check(scripts: &[&str], is_sandboxed: bool) -> Vec<bool> {
    let mut sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    let parent = sandbox.parent_directory.clone();
    let files = ".ssh/id .aws/credentials .config/gh/hosts.yml .claude/.credentials.json .codex/auth.json \
        .gemini/oauth_creds.json .netrc .npmrc .cargo/credentials.toml .cargo/config.toml .cargo/bin/tool \
        .local/state/gatehouse/probe ../sealed/a ../sibling/a ../repo/cases/a";
    files.split_whitespace().for_each(|path| sandbox.write_file(&format!("../home/{path}"), "\n"));
    let keys =
        ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "CODEX_API_KEY", "OPENAI_API_KEY", LOCK_TOKEN_VARIABLE];
    let variables = keys.map(|name| (name, "dummy".to_owned())).into_iter().chain([
        ("P", parent.to_string()),
        ("GOCACHE", format!("{parent}/home/go-cache")),
        ("TEST_PID", std::process::id().to_string()),
    ]);
    sandbox.environment.extend(variables.map(|(name, value)| (name.to_owned(), value)));
    let mut probe_script = String::from("exec 3>$P/tmp/outcomes\n");
    scripts.iter().for_each(|script| writeln!(probe_script, "({script}); echo $? >&3").unwrap());
    sandbox.write_file("probe.sh", &probe_script);
    sandbox.run_shell("git init -q; ln -s .ssh/id ~/key-link").assert_success();
    if !is_sandboxed {
        sandbox.run_shell("mkdir -p ~/.cache ~/data build/reports").assert_success();
    }
    sandbox.populate_project(&format!(
        "[[check]]\nname = 'probe'\nrun = 'sh probe.sh'\n\
         [[check]]\nname = 'hidden'\nrun = 'cat cases/a ../sealed/a'\nsealed = true\nfiles = ['cases', '../sealed']\n\
         [isolation]\nsandbox = {is_sandboxed}\nwritable = ['~/data', 'build/reports']\npass_env = ['OPENAI_API_KEY']"
    ));
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_success()
        .assert_output_contains("`hidden` passes");
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_output_contains("finalize");
    sandbox.read_file("../tmp/outcomes").lines().map(|exit_code| exit_code == "0").collect()
}

#[test]
fn denies_forbidden_access_only_in_sandbox() {
    let token_script = format!("test -z \"${LOCK_TOKEN_VARIABLE}\"");
    let scripts = [FORBIDDEN_SCRIPTS, ALLOWED_SCRIPTS, &[&token_script]].concat();
    for is_sandboxed in [true, false] {
        let outcomes = run_scripts_in_check(&scripts, is_sandboxed);
        assert_eq!(outcomes.len(), scripts.len());
        let is_unexpected = |(script, has_succeeded): &(&&str, bool)| {
            *has_succeeded == (is_sandboxed && FORBIDDEN_SCRIPTS.contains(script))
        };
        let unexpected_outcomes: Vec<_> = scripts.iter().zip(outcomes).filter(is_unexpected).collect();
        assert_eq!(unexpected_outcomes, [], "sandbox = {is_sandboxed}");
    }
}

#[test]
fn names_setting_that_probably_caused_failure() {
    let mut sandbox =
        create_test_project("[[check]]\nname = 'tests'\nrun = 'sh test.sh'\n[isolation]\nnetwork = false");
    sandbox.environment.push(("OPENAI_API_KEY".into(), "dummy".into()));
    sandbox
        .run_shell("echo true >test.sh; git add -A; git commit -qnm Test; gatehouse start docs/plan.md")
        .assert_success();
    for (script, expected_setting) in [
        ("touch ~/new", Some("`isolation.writable`")),
        (
            "python3 -c 'import socket; socket.socket().bind((\"127.0.0.1\", 0))'",
            Some("`isolation.network = false`"),
        ),
        (": ${OPENAI_API_KEY:?}", Some("`isolation.pass_env`")),
        ("echo wrong answer; false", None),
    ] {
        sandbox.write_file("test.sh", script);
        sandbox.commit_round();
        let output = sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
        match expected_setting {
            Some(setting) => output.assert_output_contains(setting),
            None => output.assert_output_excludes("isolation."),
        };
    }
}

#[test]
fn only_setup_reads_registry_credentials() {
    let sandbox = create_test_project(
        "setup = 'cat ~/.netrc && ! cat ~/.ssh/id'\n[[check]]\nname = 'tests'\nrun = '! cat ~/.netrc'",
    );
    ["../home/.netrc", "../home/.ssh/id"].iter().for_each(|path| sandbox.write_file(path, "\n"));
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_success()
        .assert_output_contains("`tests` passes");
}

#[test]
fn rejects_writable_entry_that_exposes_protected_path() {
    for (entry, expected_message) in [(".", "must not access"), ("link", "behind a symlink")] {
        let sandbox = create_test_project(&format!(
            "[[check]]\nname = 'tests'\nrun = 'true'\n[isolation]\nwritable = ['{entry}']"
        ));
        sandbox
            .run_shell("ln -s ~ link; ! gatehouse start docs/plan.md")
            .assert_success()
            .assert_output_contains(expected_message);
    }
}

#[test]
fn worktree_mode_confines_writes_to_worktree() {
    let script = "echo >new && cat new && rm new && ! touch ~/new && ! cat ../sealed/a && ! cat ~/.ssh/id";
    let sandbox = create_test_project(&format!(
        "[[check]]\nname = 'tests'\nrun = '{script}'\n\
         [[check]]\nname = 'hidden'\nrun = 'true'\nsealed = true\nfiles = ['../sealed']\n[isolation]\nmode = 'worktree'"
    ));
    ["../sealed/a", "../home/.ssh/id"].iter().for_each(|path| sandbox.write_file(path, "\n"));
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_success()
        .assert_output_contains("`tests` passes");
}

#[cfg(target_os = "linux")]
#[test]
fn kills_daemon_when_gatehouse_is_killed() {
    for is_sandboxed in [true, false] {
        let sandbox = create_test_project(&format!(
            "[[check]]\nname = 'tests'\nrun = '''(setsid sh -c 'echo $$ >../tmp/pid; exec sleep 600' &); sleep 600'''\n\
             [isolation]\nsandbox = {is_sandboxed}"
        ));
        let mut command = sandbox.create_command("gatehouse", &["start", "docs/plan.md"]);
        let mut gatehouse = command.stderr(Stdio::null()).spawn().unwrap();
        let read_pid = || std::fs::read_to_string(sandbox.root.join("../tmp/pid")).unwrap_or_default();
        wait_until("the daemon starts", || read_pid().ends_with('\n'));
        let process_directory = std::path::Path::new("/proc").join(read_pid().trim());
        assert!(process_directory.exists());
        gatehouse.kill().unwrap();
        gatehouse.wait().unwrap();
        wait_until("the daemon is killed", || !process_directory.exists());
    }
}

#[test]
fn removes_private_temporary_directory() {
    let script = "echo $TMPDIR >../tmp/path; mkdir -p $TMPDIR/a/b; chmod 500 $TMPDIR/a";
    let sandbox = crate::create_project_with_loop(&format!("[[check]]\nname = 'tests'\nrun = '{script}'"));
    let path = sandbox.read_file("../tmp/path");
    assert!(path.starts_with('/') && !std::path::Path::new(path.trim()).exists(), "{path}");
}

#[test]
fn reports_changed_tracked_file_instead_of_worktree_access() {
    let sandbox = create_test_project("[[check]]\nname = 'tests'\nrun = 'echo >>location'");
    let script = "pwd >location; git add -A; git commit -qnm Location; ! gatehouse start docs/plan.md";
    sandbox
        .run_shell(script)
        .assert_success()
        .assert_output_contains("`location` changed while the checks ran");
}
