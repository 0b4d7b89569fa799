//! Executes the `/gatehouse:NAME ARGS` slash commands of Claude Code. `ARGS` is never passed to a shell.

use anyhow::Result;
use clap::{CommandFactory, Parser};
use gate_core::hook::HookReply;
use gate_core::text::{sanitize_text, truncate_text};
use gate_loop::hooks::SlashCommand;
use gate_loop::planning_guard::begin_planning;
use gate_wiring::{ArgumentKind, SLASH_COMMANDS};

use crate::Cli;
use crate::context::CommandContext;

/// Truncation limit for a command's output, so that the builder's prompt also fits in the hook's reply.
const MAX_RESULT_LENGTH: usize = 3000;

/// Returns the message for the agent, or `None` if `name` is not a gatehouse slash command.
pub fn run_slash_command(SlashCommand { name, args, session, cwd }: SlashCommand) -> Result<Option<String>> {
    let Some(command) = SLASH_COMMANDS.iter().find(|command| command.name == name) else { return Ok(None) };
    let args = match command.argument_kind {
        ArgumentKind::FreeText => split_options_and_text(command.subcommand, args),
        _ => split_arguments(args, !["resume", "waive"].contains(&name)),
    };
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    let tokens = ["gatehouse"].into_iter().chain(command.subcommand.split(' ')).chain(args.iter().copied());
    let context =
        CommandContext { cwd: cwd.to_owned(), json: false, slash_command_session: Some(session.to_owned()) };
    let output = Cli::try_parse_from(tokens)?.command.run_subcommand(&context)?;

    let worktree = context.open_worktree()?;
    let (state, is_planning) =
        (worktree.store.load_active_state().ok(), command.subcommand.starts_with("plan "));
    if is_planning && state.is_none() {
        begin_planning(&worktree, session, cwd, &args)?;
    }
    let format_agent_message = |text: &str| {
        let instruction =
            if output.json["instructions"].is_null() { "Pass on its result" } else { "Do as it says" };
        format!(
            "The user ran `gatehouse {}`. {instruction}:\n\n{}\n\n",
            command.subcommand,
            sanitize_text(text)
        )
    };
    let advances_loop = name == "start" || command.argument_kind == ArgumentKind::UserOnlyTokens;
    if let Some(state) = state.filter(|state| state.is_running() && advances_loop)
        && let HookReply::Continue(prompt) = gate_loop::stop::build_state_reply(
            &worktree,
            &state,
            &format_agent_message(&truncate_text(&output.text, MAX_RESULT_LENGTH)),
        )?
    {
        gate_loop::user_turn::record_build_order(&worktree, &state);
        return Ok(Some(prompt));
    }
    Ok(Some(format_agent_message(&output.text)))
}

/// Splits `args` by shell quoting rules, or by whitespace if the quotes are unbalanced (an apostrophe).
/// If `has_file_arguments`, strips the `@` prefix that the host puts on file paths.
fn split_arguments(args: &str, has_file_arguments: bool) -> Vec<String> {
    // Replaces `#` with NUL during the split, because `shlex` parses `#` as the start of a comment.
    let shell_tokens = shlex::split(&args.replace('#', "\0"))
        .map(|tokens| tokens.iter().map(|token| token.replace('\0', "#")).collect());
    let tokens: Vec<String> =
        shell_tokens.unwrap_or_else(|| args.split_whitespace().map(String::from).collect());
    tokens
        .iter()
        .map(|token| token.strip_prefix('@').filter(|_| has_file_arguments).unwrap_or(token).to_owned())
        .collect()
}

/// Splits `args` into the leading options of `subcommand` and one free-text argument.
/// An option such as `--output` after the start of the text is part of the text.
fn split_options_and_text(subcommand: &str, args: &str) -> Vec<String> {
    let root_command = Cli::command();
    let command = subcommand
        .split(' ')
        .fold(&root_command, |parent, name| parent.find_subcommand(name).unwrap_or(parent));
    let (mut tokens, mut remaining, mut expects_value) = (Vec::new(), args.trim(), false);
    while let Some(token) = remaining.split_whitespace().next() {
        let name = token.strip_prefix("--").and_then(|option| option.split('=').next());
        let option = command.get_arguments().find(|argument| name.is_some() && argument.get_long() == name);
        if !expects_value && option.is_none() && name != Some("help") {
            break;
        }
        expects_value = !expects_value
            && !token.contains('=')
            && option.is_some_and(|argument| argument.get_action().takes_values());
        tokens.push(token.to_owned());
        remaining = remaining[token.len()..].trim_start();
    }
    let free_text = remaining.strip_prefix('@').filter(|file| file.ends_with(".md")).unwrap_or(remaining);
    tokens.extend(["--", free_text].map(String::from).into_iter().filter(|_| !free_text.is_empty()));
    tokens
}
