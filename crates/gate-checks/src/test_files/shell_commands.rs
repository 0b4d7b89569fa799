//! Lists the simple commands of a shell script, without their assignments and wrappers.

use brush_parser::Token;
use gate_core::text::is_listed;

/// Words that precede the program: shell keywords, and programs that run their operands.
const PREFIX_WORDS: &str = "if then else elif do while until ! { time exec command env cross-env timeout nice \
    npx bunx xvfb-run c8 nyc";
/// Programs that run the operands that follow their `run` or `exec` subcommand.
const ENVIRONMENT_MANAGERS: &str = "uv poetry pipenv pdm hatch bundle coverage";
/// Programs that copy their input to their output without judging it.
const PASS_THROUGH_PROGRAMS: &str = "tee cat tail head";

#[derive(Default)]
pub struct SimpleCommand {
    /// The program and its arguments. Never empty.
    pub words: Vec<String>,
    /// Whether another program reads the output, as `grep` does in `python3 main.py | grep 180`.
    pub is_output_examined: bool,
}

/// Command substitutions are not searched: what runs in one is the subject of a test, not its script.
pub fn list_commands(script: &str) -> Vec<SimpleCommand> {
    let tokens = brush_parser::uncached_tokenize_str(script, &Default::default()).unwrap_or_default();
    let (mut commands, mut words) = (Vec::<SimpleCommand>::new(), Vec::new());
    let (mut follows_pipe, mut follows_redirection) = (false, false);
    for token in tokens.iter().map(Some).chain([None]) {
        match token {
            Some(Token::Word(..)) if follows_redirection => follows_redirection = false,
            Some(Token::Word(word, _)) => {
                words.push(shlex::split(word).map_or(word.clone(), |parts| parts.concat()))
            }
            Some(Token::Operator(operator, _)) if operator.contains(['<', '>']) => follows_redirection = true,
            _ => {
                let command_words = strip_wrappers(&words).to_vec();
                words.clear();
                if let Some(program) = command_words.first() {
                    if let Some(previous) = commands.last_mut().filter(|_| follows_pipe) {
                        previous.is_output_examined = !is_listed(PASS_THROUGH_PROGRAMS, program);
                    }
                    commands.push(SimpleCommand { words: command_words, is_output_examined: false });
                }
                follows_pipe = token.is_some_and(|token| matches!(token.to_str(), "|" | "|&"));
            }
        }
    }
    commands
}

fn strip_wrappers(mut words: &[String]) -> &[String] {
    loop {
        words = match words {
            [manager, subcommand, rest @ ..]
                if is_listed(ENVIRONMENT_MANAGERS, manager) && is_listed("run exec", subcommand) =>
            {
                rest
            }
            [first, rest @ ..]
                if is_listed(PREFIX_WORDS, first)
                    || first.contains('=')
                    || first
                        .starts_with(|character: char| character == '-' || character.is_ascii_digit()) =>
            {
                rest
            }
            _ => return words,
        };
    }
}
