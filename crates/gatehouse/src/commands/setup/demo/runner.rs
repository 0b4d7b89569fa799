//! Runs and prints the demo's steps. Fails if a hook's exit code or output differs from the expected value.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use clap::builder::styling::{AnsiColor, Style};
use gate_core::exit_codes::EXIT_CONTINUE;
use gate_core::text::to_single_line;
use gate_hosts::{Hook, HookOutput, Host};
use gate_os::environment;
use serde::Serialize;

use crate::commands::setup::temp_repository::{TempRepository, format_generic_hook_command};

const LINE_WIDTH: usize = 88;

#[derive(Serialize)]
pub struct DemoStep {
    #[serde(rename = "who")]
    actor: &'static str,
    text: String,
}

pub struct DemoRunner<'a> {
    repository: &'a TempRepository,
    should_print: bool,
    use_color: bool,
    section_count: u32,
    pub stop_count: u32,
    pub steps: Vec<DemoStep>,
}

impl<'a> DemoRunner<'a> {
    pub fn new(repository: &'a TempRepository, should_print: bool) -> Self {
        let use_color = std::io::stdout().is_terminal() && environment::read_variable("NO_COLOR").is_none();
        Self { repository, should_print, use_color, section_count: 0, stop_count: 0, steps: Vec::new() }
    }

    pub fn start_section(&mut self, title: &str) {
        self.section_count += 1;
        let separator = if self.section_count > 1 { "\n" } else { "" };
        self.print_line(separator, Style::new().bold(), &format!("{}. {title}", self.section_count), "");
    }

    pub fn run_user_command(&mut self, command: &str, expected: &[&str]) -> Result<()> {
        self.record_step("you", AnsiColor::Blue, &format!("$ {command}"));
        self.record_matching_lines(
            "frozen",
            AnsiColor::Green,
            &self.repository.run_checked_script(command)?,
            expected,
        )
    }

    /// Runs `command` as the builder. Fails if the tool hook denies it.
    pub fn run_builder_command(&mut self, command: &str) -> Result<()> {
        self.record_step("builder", AnsiColor::Cyan, &format!("$ {command}"));
        self.run_allowed_command(command)
    }

    pub fn edit_file(&mut self, file: &str, text: &str) -> Result<()> {
        self.record_step("builder", AnsiColor::Cyan, &format!("{file}: {text}"));
        self.write_file(file, text)
    }

    pub fn write_round_files(&mut self, files: &[(&str, &str)]) -> Result<()> {
        let names: Vec<_> = files.iter().map(|file| file.0).collect();
        self.record_step("builder", AnsiColor::Cyan, &format!("writes {}", names.join(" and ")));
        files.iter().try_for_each(|(name, text)| self.write_file(&format!(".gatehouse/{name}"), text))
    }

    pub fn expect_denial(&mut self, command: &str, gate_id: &str) -> Result<()> {
        self.record_step("builder", AnsiColor::Cyan, &format!("$ {command}"));
        let output = self.run_hook(Hook::Tool, command)?;
        ensure!(output.exit_code != 0, "the tool hook allowed `{command}`");
        self.record_matching_lines("denied", AnsiColor::Red, &output.stderr, &[gate_id])
    }

    /// Runs the stop hook. Fails unless it exits with `exit_code` and its stderr contains each of `expected`.
    pub fn expect_stop_result(&mut self, claim: &str, exit_code: u8, expected: &[&str]) -> Result<()> {
        self.stop_count += 1;
        self.record_step("builder", AnsiColor::Cyan, &format!("\"{claim}\""));
        let output = self.run_hook(Hook::Stop, "")?;
        ensure!(
            output.exit_code == exit_code,
            "the stop hook exited {}, not {exit_code}:\n{}",
            output.exit_code,
            output.stderr
        );
        let (label, color) = match exit_code {
            0 => ("accepted", AnsiColor::Green),
            EXIT_CONTINUE => ("reviewed", AnsiColor::Yellow),
            _ => ("refused", AnsiColor::Red),
        };
        self.record_matching_lines(label, color, &output.stderr, expected)
    }

    /// Prints `message` if the loop is in `phase`, and fails otherwise.
    pub fn expect_phase(&mut self, phase: &str, message: &str) -> Result<()> {
        let status = self.repository.get_status()?;
        ensure!(status["phase"] == phase, "the loop is not in the phase {phase}: {status}");
        self.record_step("reviewed", AnsiColor::Yellow, message);
        Ok(())
    }

    fn run_hook(&self, hook: Hook, command: &str) -> Result<HookOutput> {
        self.repository.run_hook(Host::Generic, hook, &format_generic_hook_command(hook)?, command)
    }

    fn run_allowed_command(&self, command: &str) -> Result<()> {
        let output = self.run_hook(Hook::Tool, command)?;
        ensure!(output.exit_code == 0, "the tool hook did not allow `{command}`:\n{}", output.stderr);
        self.repository.run_checked_script(command).map(drop)
    }

    fn write_file(&self, file: &str, text: &str) -> Result<()> {
        self.run_allowed_command(&format!("cat >{file} <<'END'\n{text}END"))
    }

    /// Records the first line of `output` that contains each of `expected`. Fails if one is missing.
    fn record_matching_lines(
        &mut self,
        actor: &'static str,
        color: AnsiColor,
        output: &str,
        expected: &[&str],
    ) -> Result<()> {
        let mut lines = Vec::new();
        for substring in expected {
            let matching_line = output.lines().find(|line| line.contains(substring));
            lines.push(
                matching_line.with_context(|| format!("expected `{substring}` in this output:\n{output}"))?,
            );
        }
        lines.dedup();
        for matching_line in lines {
            let message = matching_line.trim_start_matches(['#', '-', ' ']).trim_start_matches("gatehouse: ");
            self.record_step(actor, color, &message.replace("**", ""));
        }
        Ok(())
    }

    fn record_step(&mut self, actor: &'static str, color: AnsiColor, text: &str) {
        let text = to_single_line(text, 4 * LINE_WIDTH);
        let is_same_actor = self.steps.last().is_some_and(|last| last.actor == actor && actor != "builder");
        let mut label = if is_same_actor { "" } else { actor };
        for row in wrap_text(&text) {
            self.print_line("   ", color.on_default(), &format!("{:9}", std::mem::take(&mut label)), &row);
        }
        self.steps.push(DemoStep { actor, text });
    }

    fn print_line(&self, prefix: &str, style: Style, label: &str, text: &str) {
        let style = if self.use_color { style } else { Style::new() };
        if self.should_print {
            // Ignores write errors such as a broken pipe.
            let _ = writeln!(std::io::stdout(), "{prefix}{style}{label}{style:#}{text}");
        }
    }
}

fn wrap_text(text: &str) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match rows.last_mut() {
            Some(row) if row.len() + word.len() < LINE_WIDTH => *row += &format!(" {word}"),
            Some(_) => rows.push(format!("  {word}")),
            None => rows.push(word.to_owned()),
        }
    }
    rows
}
