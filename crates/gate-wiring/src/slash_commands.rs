//! The slash commands that a user types in an agent. Every host's command files are generated from this list.

use gate_hosts::settings::CommandDocument;
use gate_hosts::{EventKind, Host};

const HOOK_TEMPLATE: &str = include_str!("../hooks/typed-command.md");
const SHELL_TEMPLATE: &str = include_str!("../hooks/shell-command.md");

/// How a slash command's arguments are parsed, and who may supply them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ArgumentKind {
    /// Options, followed by text that is passed verbatim.
    FreeText,
    /// Whitespace-separated arguments.
    Tokens,
    /// Whitespace-separated arguments, for a command that the model must not invoke.
    UserOnlyTokens,
}

pub struct SlashCommand {
    pub name: &'static str,
    /// The `gatehouse` subcommand that it runs.
    pub subcommand: &'static str,
    pub argument_kind: ArgumentKind,
    argument_hint: &'static str,
    description: &'static str,
}

const fn define_command(
    name: &'static str,
    subcommand: &'static str,
    argument_kind: ArgumentKind,
    [argument_hint, description]: [&'static str; 2],
) -> SlashCommand {
    SlashCommand { name, subcommand, argument_kind, argument_hint, description }
}

pub const SLASH_COMMANDS: [SlashCommand; 11] = [
    define_command(
        "idea",
        "plan idea",
        ArgumentKind::FreeText,
        ["[--n 6] [--output FILE] IDEA", "Explore an idea in several directions and write a draft"],
    ),
    define_command(
        "plan",
        "plan draft",
        ArgumentKind::Tokens,
        [
            "DRAFT [--output FILE] [--direct] [--auto-start]",
            "Turn a draft into a plan, with another model as critic",
        ],
    ),
    define_command(
        "refine",
        "plan refine",
        ArgumentKind::Tokens,
        ["PLAN [--output FILE]", "Work the comments written in a plan into it"],
    ),
    define_command(
        "start",
        "start",
        ArgumentKind::Tokens,
        ["PLAN [OPTIONS]", "Freeze a plan and start a gated loop"],
    ),
    define_command("status", "status", ArgumentKind::Tokens, ["", "Show where the loop stands"]),
    define_command(
        "ask",
        "ask",
        ArgumentKind::FreeText,
        ["[--reviewer KIND] [--web] QUESTION", "Ask the reviewer's model for a second opinion"],
    ),
    define_command(
        "pause",
        "pause",
        ArgumentKind::UserOnlyTokens,
        ["", "Put the loop aside, to switch branches or do other work"],
    ),
    define_command(
        "resume",
        "resume",
        ArgumentKind::UserOnlyTokens,
        ["[ANSWER]", "Unpause the loop, or hand it to this session"],
    ),
    define_command(
        "amend",
        "amend",
        ArgumentKind::UserOnlyTokens,
        ["[PLAN]", "Refreeze an edited plan or configuration"],
    ),
    define_command(
        "waive",
        "waive",
        ArgumentKind::UserOnlyTokens,
        ["ID REASON", "Excuse a criterion, test or finding, with a reason"],
    ),
    define_command(
        "cancel",
        "cancel",
        ArgumentKind::UserOnlyTokens,
        ["[--force]", "End the loop without accepting the work, or stop planning"],
    ),
];

impl SlashCommand {
    /// Returns the paths of this command's file for `host`, in a project and in the gatehouse repository.
    /// Returns `None` for a user-only command if `host` cannot prove that a human entered it.
    pub(crate) fn find_paths(&self, host: Host) -> Option<(String, String)> {
        let is_supported = self.argument_kind != ArgumentKind::UserOnlyTokens || has_command_event(host);
        let (project_template, plugin_template) =
            host.get_spec().command_path_templates.filter(|_| is_supported)?;
        Some((project_template.replace("{name}", self.name), plugin_template.replace("{name}", self.name)))
    }

    /// Returns the content of this command's file for `host`. It has no placeholder for the arguments,
    /// because hosts substitute a placeholder without escaping, but append the arguments safely.
    pub(crate) fn format_file(&self, host: Host) -> String {
        let &Self { name, subcommand, argument_hint, description, argument_kind } = self;
        let (command_line, argument_instructions) = match argument_kind {
            ArgumentKind::FreeText => (
                format!(
                    "{subcommand} - <<'GATEHOUSE_TEXT'\n    the user's text, word for word\n    GATEHOUSE_TEXT"
                ),
                "Keep the quotes around the delimiter. Any options that the user gave go before the `-`.",
            ),
            _ => (
                format!("{subcommand} {argument_hint}").trim_end().to_owned(),
                "Pass the user's arguments, each quoted as one shell word.",
            ),
        };
        let body = match has_command_event(host) {
            true => HOOK_TEMPLATE.replace("@NAME@", name),
            false => {
                SHELL_TEMPLATE.replace("@RUN@", &command_line).replace("@ARGUMENTS@", argument_instructions)
            }
        };
        host.get_adapter().format_command_file(&CommandDocument { name, description, argument_hint, body })
    }
}

/// Returns whether `host` passes slash commands to the session hook. Otherwise the model runs them in its shell.
fn has_command_event(host: Host) -> bool {
    host.find_event_name(EventKind::SlashCommand).is_some()
}
