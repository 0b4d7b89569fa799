//! Tests of `gatehouse watch` in a real tmux server.

use std::time::{Duration, Instant};

use gate_testkit::exit_codes::{CONTINUE, GIT_GATE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all, build_finding, build_verdict};

use super::{SCORE_CHECKS, SECRET, commit_and_start_loop, start_loop_with_injection};
use crate::{create_project_with_loop, create_test_project};

const SCREEN_TIMEOUT: Duration = Duration::from_secs(90);
/// Runs `gatehouse watch`, then prints its exit code if the `stty` settings were restored.
const WATCH_SCRIPT: &str = "modes=$(stty -g); echo before; sh -c 'echo $$ >../watch.pid; exec gatehouse watch'; code=$?; \
    [ \"$modes\" = \"$(stty -g)\" ] && echo \"restored with $code\"; read -r _";

/// A tmux server on a socket in the sandbox. It is killed on drop.
struct TmuxServer<'a>(&'a Sandbox);

impl<'a> TmuxServer<'a> {
    fn start_watch(sandbox: &'a Sandbox) -> Self {
        let tmux = Self(sandbox);
        tmux.run_command(&["new-session", "-d", "-x", "160", "-y", "36", "sh", "-c", WATCH_SCRIPT]);
        tmux
    }

    fn run_command(&self, args: &[&str]) -> String {
        let socket = self.0.parent_directory.join("tmux");
        self.0
            .run_program("tmux", &[&["-u", "-f", "/dev/null", "-S", socket.as_str()], args].concat(), b"")
            .stdout
    }

    #[track_caller]
    fn wait_until(&self, description: &str, predicate: impl Fn(&str) -> bool) -> String {
        let start_time = Instant::now();
        loop {
            let screen = self.run_command(&["capture-pane", "-p"]);
            if predicate(&screen) {
                return screen;
            }
            assert!(
                start_time.elapsed() < SCREEN_TIMEOUT,
                "timed out waiting for {description}; screen content:\n{screen}"
            );
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    #[track_caller]
    fn wait_for_text(&self, substrings: &[&str]) -> String {
        self.wait_until(&format!("{substrings:?}"), |screen| {
            substrings.iter().all(|substring| screen.contains(substring))
        })
    }

    fn resize_window(&self, width: u16, height: u16) {
        self.run_command(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]);
    }

    #[track_caller]
    fn assert_terminal_restored(&self) {
        self.wait_for_text(&["before", "restored with 0"]);
        assert_eq!(self.run_command(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    }
}

impl Drop for TmuxServer<'_> {
    fn drop(&mut self) {
        self.run_command(&["kill-server"]);
    }
}

#[test]
fn updates_display_from_before_start_to_completion() {
    let sandbox = create_test_project(SCORE_CHECKS);
    let tmux = TmuxServer::start_watch(&sandbox);
    tmux.wait_for_text(&["no loop has run here"]);
    sandbox.write_file("score", "10\n");
    commit_and_start_loop(&sandbox);
    tmux.wait_for_text(&[
        "IN PROGRESS",
        "phase implement",
        "0/42 rounds",
        "reviewer command",
        "Criteria 0/2",
        "Git clean",
    ]);

    sandbox.write_file("notes.txt", "");
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    tmux.wait_for_text(&["Git 1 uncommitted", "notes.txt", "tool call denied · GIT-06 no-push"]);

    sandbox.commit_round_with_script("echo 20 >score");
    let mut stalled_verdict = build_verdict("continue", &[build_finding("mainline", 1, "No goodbye")]);
    stalled_verdict["progress"] = "stalled".into();
    let wait_script = "for _ in $(seq 900); do [ -e ../go ] && break; sleep 0.1; done";
    sandbox.queue_review_script(&format!("{wait_script}; echo '{stalled_verdict}'"));
    std::thread::scope(|scope| {
        scope.spawn(|| sandbox.run_stop_hook().assert_exit_code(CONTINUE));
        tmux.wait_for_text(&["▸ Waiting for the round review of round 0", "10 → 20"]);
        sandbox.write_file("../go", "");
    });
    tmux.wait_for_text(&[
        "Waiting for the builder",
        "1/42 rounds",
        "1/3 stalls",
        "Criteria 1/2",
        "F-1 P1 No goodbye",
    ]);

    let mut resolving_verdict = build_verdict("complete", &[]);
    resolving_verdict["resolved"] = ["F-1"].into();
    sandbox.queue_verdict(&resolving_verdict);
    sandbox.complete_loop();
    tmux.wait_for_text(&[
        "COMPLETE",
        &sandbox.get_status()["accepted_tree"].as_str().unwrap()[..12],
        "Findings 0 open",
    ]);
    tmux.run_command(&["send-keys", "q"]);
    tmux.assert_terminal_restored();
}

#[test]
fn escapes_untrusted_text_at_each_terminal_size() {
    let sandbox = start_loop_with_injection();
    let tmux = TmuxServer::start_watch(&sandbox);
    let screen = tmux.wait_for_text(&["PAUSED", "q quits"]);
    assert_contains_all(
        &screen,
        &["P1 <img src=x onerror=alert(1)>", "new     \u{fffd}]0;owned", "sk-in-prose"],
    );
    assert!(!screen.contains(SECRET));
    assert!(!tmux.run_command(&["display", "-p", "#{pane_title}"]).contains("owned"));

    for (width, height) in [(60, 20), (2, 2), (100, 5), (12, 9), (96, 14)] {
        tmux.resize_window(width, height);
        let is_top_border = |line: &str| line.ends_with('╮') && line.chars().count() == usize::from(width);
        let has_borders = height > 6;
        tmux.wait_until("a new layout", |screen| screen.lines().any(is_top_border) == has_borders);
    }
    tmux.resize_window(160, 36);
    tmux.wait_for_text(&["PAUSED", "q quits"]);
    tmux.run_command(&["send-keys", "C-c"]);
    tmux.assert_terminal_restored();
}

#[test]
fn writes_no_files_tolerates_corrupt_state_and_exits_on_sigterm() {
    let sandbox = create_project_with_loop("");
    // A plain `git status` would now refresh the index.
    sandbox.run_shell("touch -d 2020-01-01 src/lib.rs").assert_success();
    let checksum_git_directory =
        || sandbox.run_shell("find .git -type f -exec cksum {} + | sort").assert_success().stdout;
    let initial_checksums = checksum_git_directory();
    let tmux = TmuxServer::start_watch(&sandbox);
    tmux.wait_for_text(&["IN PROGRESS", "Git clean"]);
    assert_eq!(checksum_git_directory(), initial_checksums);

    sandbox.write_file(".git/gatehouse/state.json", "{");
    tmux.wait_for_text(&["damaged", "gatehouse resume"]);
    sandbox.run_gatehouse(&["resume"]).assert_success();
    tmux.wait_for_text(&["IN PROGRESS", "damaged state was rebuilt"]);
    sandbox.run_shell("kill $(cat ../watch.pid)").assert_success();
    tmux.assert_terminal_restored();
}
