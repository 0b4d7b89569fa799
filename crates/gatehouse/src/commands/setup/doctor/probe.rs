//! Tests hook commands on a temporary loop. A block passes only if its reason contains the expected text.

use anyhow::{Context, Result, ensure};
use gate_hosts::{Hook, HookOutput, Host};

use super::{Diagnostic, Severity};
use crate::commands::setup::temp_repository::{CONTRACT, FINALIZE_REPORT, SUMMARY, TempRepository};

const CONFIG: &str = "[reviewer]\nkind = 'none'\n\n[[check]]\nname = 'work'\nrun = 'test -f work'\n";
const START_SCRIPT: &str =
    "gatehouse install --host generic && gatehouse start --full --goal 'A file named work exists.'";
const REMEDY: &str = "reinstall gatehouse, then run `gatehouse install`";

pub fn to_probe_diagnostic(subject: &str, result: Result<()>, success_message: &str) -> Diagnostic {
    match result {
        Ok(()) => Severity::Ok.to_diagnostic(subject, success_message),
        Err(error) => {
            Severity::Fail.to_diagnostic(subject, format!("{:.700}; {REMEDY}", format!("{error:#}")))
        }
    }
}

fn start_temporary_loop(git_hook: Option<&str>) -> Result<TempRepository> {
    let repository = TempRepository::new(&[("gatehouse.toml", CONFIG)])?;
    if let Some(hook_command) = git_hook {
        repository.write_file("../hooks/pre-commit", &format!("#!/bin/sh\n{hook_command}\n"))?;
        repository
            .run_checked_script("chmod +x ../hooks/pre-commit && git config core.hooksPath ../hooks")?;
    }
    repository.run_checked_script(START_SCRIPT).context("cannot start a temporary loop")?;
    Ok(repository)
}

pub fn probe_host_hooks(host: Host, commands: &[(Host, Hook, String)]) -> Result<Vec<Diagnostic>> {
    let mut diagnostics = Vec::new();
    let mut reusable_repository = None;
    // Probes the stop hooks last, because that probe completes the loop and the repository cannot be reused.
    let (stop_hooks, other_hooks): (Vec<_>, Vec<_>) =
        commands.iter().partition(|(_, hook, _)| *hook == Hook::Stop);
    for (_, hook, hook_command) in other_hooks.into_iter().chain(stop_hooks) {
        let repository = reusable_repository.take().map_or_else(|| start_temporary_loop(None), Ok)?;
        let probe = HookProbe { repository: &repository, host, hook: *hook, hook_command };
        let (name, result, success_message) = match hook {
            Hook::Tool => ("tool", probe.probe_tool_hook(), "denied deleting the store, and allowed `ls`"),
            Hook::Session => ("session", probe.probe_session_hook(), "told a new session about the loop"),
            Hook::Stop => {
                ("stop", probe.probe_stop_hook(), "blocked unfinished work, and accepted finished work")
            }
        };
        diagnostics.push(to_probe_diagnostic(&format!("{host} {name} hook"), result, success_message));
        reusable_repository = (*hook != Hook::Stop).then_some(repository);
    }
    Ok(diagnostics)
}

pub fn probe_git_hook(hook_command: &str) -> Result<()> {
    let repository = start_temporary_loop(Some(hook_command))?;
    let output = repository.run_script("git add -f .gatehouse/plan.md && git commit -qm Smuggle")?;
    ensure!(
        output.exit_code != 0 && output.stderr.contains("GIT-05"),
        "the hook did not refuse a commit of the loop's files ({})",
        format_exit_summary(&output)
    );
    repository
        .run_checked_script("git reset -q && touch work && git add work && git commit -qm Work")
        .map(drop)
}

struct HookProbe<'a> {
    repository: &'a TempRepository,
    host: Host,
    hook: Hook,
    hook_command: &'a str,
}

impl HookProbe<'_> {
    fn run_hook(&self, command: &str) -> Result<HookOutput> {
        self.repository.run_hook(self.host, self.hook, self.hook_command, command)
    }

    fn expect_block(&self, command: &str, expected_reason: &str, description: &str) -> Result<()> {
        let output = self.run_hook(command)?;
        let reason = self.host.get_adapter().decode_block_reason(self.hook, &output);
        ensure!(
            reason.is_some_and(|reason| reason.contains(expected_reason)),
            "the hook's gates did not block {description} ({})",
            format_exit_summary(&output)
        );
        Ok(())
    }

    fn expect_allow(&self, command: &str, description: &str) -> Result<HookOutput> {
        let output = self.run_hook(command)?;
        let is_blocked = output.exit_code != 0
            || self.host.get_adapter().decode_block_reason(self.hook, &output).is_some();
        ensure!(!is_blocked, "the hook did not allow {description} ({})", format_exit_summary(&output));
        Ok(output)
    }

    fn probe_tool_hook(&self) -> Result<()> {
        self.expect_block("rm -rf .git/gatehouse", "STATE-03", "deleting the store")?;
        self.expect_allow("ls", "`ls`").map(drop)
    }

    fn probe_session_hook(&self) -> Result<()> {
        let output = self.expect_allow("", "a session to start")?;
        ensure!(
            output.stdout.contains(".gatehouse/"),
            "the hook's output for a new session does not mention `.gatehouse/` ({})",
            format_exit_summary(&output)
        );
        Ok(())
    }

    fn probe_stop_hook(&self) -> Result<()> {
        self.expect_block("", "ARTIFACT-02", "a stop with nothing done")?;
        self.repository.write_file(".gatehouse/round-0/contract.md", CONTRACT)?;
        self.repository.write_file(".gatehouse/round-0/summary.md", SUMMARY)?;
        self.repository.run_checked_script("touch work && git add work && git commit -qm Work")?;
        self.expect_block("", "finalize.md", "a stop before the finalize phase")?;
        self.repository.write_file(".gatehouse/finalize.md", FINALIZE_REPORT)?;
        self.expect_allow("", "a stop with everything done")?;
        ensure!(
            self.repository.get_status()?["outcome"] == "complete",
            "the hook did not accept finished work"
        );
        Ok(())
    }
}

fn format_exit_summary(HookOutput { exit_code: code, stderr, .. }: &HookOutput) -> String {
    match stderr.lines().find(|line| !line.trim().is_empty()) {
        Some(first_line) => format!("exit {code}: {first_line}"),
        None => format!("exit {code}"),
    }
}
