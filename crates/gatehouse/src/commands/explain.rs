//! Implements `gatehouse explain`, which describes a gate or a rule, or tries the rules on a command or a path.

use anyhow::{Result, anyhow, bail};
use camino::Utf8PathBuf;
use gate_core::engine::find_gate;
use gate_core::hook::{FileOperation, ToolInput};
use gate_core::refusal::Refusal;
use gate_core::rules::Rule;
use gate_core::text::quote_shell_word;
use gate_loop::Worktree;
use gate_loop::hooks::analyze_tool_call;
use gate_loop::rules::RuleGuard;
use serde_json::json;

use super::reference::describe_gate;
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct ExplainArgs {
    /// A gate's id or name, such as GIT-02; a rule's name; or a command to try the rules on
    #[arg(value_name = "ID")]
    words: Vec<String>,
    /// Try the rules on this shell command, without running it. Exits 20 if they deny it
    #[arg(long, allow_hyphen_values = true)]
    command: Option<String>,
    /// Try the rules on a write to this file. Exits 20 if they deny it
    #[arg(long)]
    path: Option<Utf8PathBuf>,
}

impl ExplainArgs {
    pub fn explain_subject(self, context: &CommandContext) -> Result<CommandOutput> {
        let name = self.words.first().filter(|_| self.words.len() == 1);
        if let Some(gate) = name.and_then(|name| find_gate(name)) {
            return Ok(describe_gate(gate));
        }
        let worktree = context.open_worktree().unwrap_or_else(|_| Worktree::create_standalone(&context.cwd));
        let state = worktree.store.load_active_state().ok();
        let guard = RuleGuard::load_rules(&worktree, state.as_ref())?;
        if let Some(error) = guard.as_ref().and_then(RuleGuard::get_config_error) {
            bail!("{error}");
        }
        let rules = guard.as_ref().map(RuleGuard::list_rules).transpose()?.unwrap_or_default();
        if let Some(rule) = rules.iter().find(|rule| Some(&rule.name) == name) {
            return Ok(describe_rule(rule));
        }

        let join_words =
            || self.words.iter().map(|word| quote_shell_word(word)).collect::<Vec<_>>().join(" ");
        let tool = match self.path {
            Some(path) => ToolInput::Files(vec![(FileOperation::Write, path)]),
            None => ToolInput::Shell {
                command: self.command.or(name.cloned()).unwrap_or_else(join_words),
                dir: None,
            },
        };
        let call = analyze_tool_call(&worktree, &tool, &context.cwd, state.as_ref())
            .map_err(|limit| anyhow!(limit))?;
        let refusal =
            guard.map(|guard| guard.find_refusal(&tool, &context.cwd, &call)).transpose()?.flatten();
        if let Some(name) = name.filter(|name| refusal.is_none() && !name.contains(char::is_whitespace)) {
            bail!(
                "there is no gate `{name}`, and no rule of that name; see `gatehouse gates`, or try the rules \
                 with `--command` or `--path`"
            );
        }
        Ok(describe_decision(refusal.as_ref(), rules.len()))
    }
}

fn describe_rule(rule: &Rule) -> CommandOutput {
    let commands = rule.deny.iter().map(|entry| format!("Denies:    {entry}\n"));
    let entries: String =
        commands.chain(rule.paths.iter().map(|glob| format!("Paths:     {glob}\n"))).collect();
    CommandOutput::new(format!("Rule {}\n\n{entries}Message:   {}", rule.name, rule.message), rule)
}

fn describe_decision(refusal: Option<&Refusal>, rule_count: usize) -> CommandOutput {
    let (text, exit_code) = match refusal {
        Some(refusal) => (format!("Denied.\n{refusal}"), refusal.get_exit_code()),
        None => (format!("No rule denies this. Rules in force: {rule_count}."), 0),
    };
    let json = json!({
        "allowed": refusal.is_none(),
        "code": exit_code,
        "gates": refusal.map(Refusal::list_gate_ids).unwrap_or_default(),
        "rules": refusal.map(Refusal::list_rule_names).unwrap_or_default(),
        "reason": refusal.map(Refusal::to_string),
    });
    CommandOutput::new(text, json).with_exit_code(exit_code)
}
