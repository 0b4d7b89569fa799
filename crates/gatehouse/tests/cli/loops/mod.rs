//! End-to-end tests of loops, sessions and user-only commands.

mod adoption;
mod amendments;
mod convergence;
mod exit_paths;
mod options;
mod pause;
mod plans;
mod prompt_content;
mod quick;
mod reviewer;
mod sessions;
mod termination;
mod user_commands;
mod verdicts;

use std::thread;

use gate_testkit::sandbox::{ProcessOutput, SUMMARY, Sandbox, build_finding, build_verdict, wait_until};
use serde_json::{Value, json};

/// Configuration for a check that fails until the file `fixed` exists.
const FAILING_CHECK: &str = "[[check]]\nname = 'tests'\nrun = 'test -e fixed'\n";

fn merge_fields(mut verdict: Value, fields: Value) -> Value {
    verdict.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    verdict
}

fn build_complete_verdict() -> Value {
    build_verdict("complete", &[])
}

fn build_resolving_verdict(id: &str) -> Value {
    merge_fields(build_complete_verdict(), json!({"resolved": [id]}))
}

/// Builds a `continue` verdict with one mainline finding named `title`.
fn build_gap_verdict(title: &str) -> Value {
    build_verdict("continue", &[build_finding("mainline", 1, title)])
}

fn build_progress_verdict(progress_value: &str) -> Value {
    merge_fields(build_verdict("continue", &[]), json!({"progress": progress_value}))
}

/// Builds a code review verdict with one blocking finding of `priority` and no criterion results.
fn build_code_verdict(priority: u8, title: &str) -> Value {
    merge_fields(
        build_verdict("continue", &[build_finding("blocking", priority, title)]),
        json!({"criteria": []}),
    )
}

trait LoopTestExt {
    /// Queues `verdicts`, commits a valid change and runs the stop hook. Later reviews return `complete`.
    fn run_round(&self, verdicts: &[Value]) -> ProcessOutput;
    /// Writes the current round's files, with `appendix` appended to the summary.
    fn write_summary_with(&self, appendix: &str);
    /// Asserts that the output of `status --json` contains `fields`.
    fn assert_status(&self, fields: Value);
    /// Returns the kind of each review in call order, excluding plan reviews.
    fn list_review_kinds(&self) -> Vec<String>;
    fn read_last_prompt(&self) -> String;
    /// Returns the ledger entries whose event type is `kind`.
    fn find_ledger_entries(&self, kind: &str) -> Vec<Value>;
    fn get_head_tree(&self) -> String;
    /// Installs `script` as the executable `client` in a directory prepended to `PATH`.
    fn install_mock_client(&mut self, client: &str, script: &str);
    /// Runs the stop hook with a reviewer that blocks until `action` returns, then outputs `verdict`.
    fn stop_with_concurrent_action(&self, verdict: &Value, action: impl FnOnce()) -> ProcessOutput;
}

impl LoopTestExt for Sandbox {
    fn run_round(&self, verdicts: &[Value]) -> ProcessOutput {
        verdicts.iter().for_each(|verdict| self.queue_verdict(verdict));
        self.commit_round();
        self.run_stop_hook()
    }

    fn write_summary_with(&self, appendix: &str) {
        self.write_round_files();
        self.write_file(
            &format!(".gatehouse/round-{}/summary.md", self.get_status()["round"]),
            &format!("{SUMMARY}\n{appendix}\n"),
        );
    }

    #[track_caller]
    fn assert_status(&self, fields: Value) {
        let status = self.get_status();
        assert_eq!(status, merge_fields(status.clone(), fields));
    }

    fn list_review_kinds(&self) -> Vec<String> {
        self.read_review_prompts().into_iter().map(|(kind, _)| kind).filter(|kind| kind != "plan").collect()
    }

    fn read_last_prompt(&self) -> String {
        self.read_review_prompts().pop().unwrap().1
    }

    fn find_ledger_entries(&self, kind: &str) -> Vec<Value> {
        self.read_ledger().into_iter().filter(|entry| entry["event"]["type"] == kind).collect()
    }

    fn get_head_tree(&self) -> String {
        self.run_shell("git rev-parse HEAD^{tree}").assert_success().stdout.trim().to_owned()
    }

    fn install_mock_client(&mut self, client: &str, script: &str) {
        self.write_file(
            &format!("../clients/{client}"),
            &format!("#!/bin/sh\ncd '{}'\n{script}\n", self.parent_directory),
        );
        let path = self.run_shell("chmod +x ../clients/*; printf %s \"$PATH\"").assert_success().stdout;
        self.environment.push(("PATH".into(), format!("{}/clients:{path}", self.parent_directory)));
    }

    fn stop_with_concurrent_action(&self, verdict: &Value, action: impl FnOnce()) -> ProcessOutput {
        /// Unblocks the reviewer on drop, including when `action` panics.
        struct ReviewerReleaseGuard<'a>(&'a Sandbox);
        impl Drop for ReviewerReleaseGuard<'_> {
            fn drop(&mut self) {
                self.0.write_file("../released", "");
            }
        }
        self.write_file("../verdict", &verdict.to_string());
        self.queue_review_script(
            "touch ../review-started; until [ -e ../released ]; do sleep 0.05; done; cat ../verdict",
        );
        thread::scope(|scope| {
            let stop_thread = scope.spawn(|| self.run_stop_hook());
            let release_guard = ReviewerReleaseGuard(self);
            let has_review_started = || self.parent_directory.join("review-started").exists();
            wait_until("the review has started", || has_review_started() || stop_thread.is_finished());
            assert!(
                has_review_started(),
                "the stop hook exited before a review started: {:?}",
                stop_thread.join()
            );
            action();
            drop(release_guard);
            stop_thread.join().unwrap()
        })
    }
}
