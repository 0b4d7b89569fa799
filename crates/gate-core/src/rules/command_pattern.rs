//! Matches one `deny` entry of a rule against the programs that a command runs.
//!
//! The entry's operands must be the leading operands of the run, and its options must occur anywhere before
//! `--`. Which options take a value is unknown for most programs, so both readings are tried.

use gate_shell::{UNKNOWN_TEXT, get_base_name};

use crate::call::ProgramRun;

/// The programs whose first operand is a script or a module, which a rule may name as its program.
const INTERPRETERS: [&str; 11] =
    ["sh", "bash", "dash", "zsh", "source", ".", "python", "node", "ruby", "perl", "php"];
/// The options that take no value in any common program.
const VALUELESS_OPTIONS: [&str; 9] =
    ["--quiet", "--silent", "--verbose", "--debug", "--yes", "--force", "--global", "--offline", "--locked"];
/// The maximum number of letters in a group of short options. `-destroy` is one long option.
const MAX_GROUPED_OPTIONS: usize = 4;

pub struct CommandPattern {
    /// The base name of the program.
    pub program: String,
    words: Vec<String>,
}

impl CommandPattern {
    /// Parses a `deny` entry that passed validation.
    pub fn parse_entry(entry: &str) -> Self {
        let mut words = shlex::split(entry).unwrap_or_default().into_iter();
        Self { program: get_base_name(&words.next().unwrap_or_default()).into(), words: words.collect() }
    }

    /// Returns a word that every matching run with known arguments has as an argument, if there is one.
    pub fn find_required_word(&self) -> Option<&str> {
        let is_operand = |index: &usize| {
            !is_option(&self.words[*index])
                && !self.words[..*index].last().is_some_and(|word| is_option(word))
        };
        (0..self.words.len()).rev().find(is_operand).map(|index| self.words[index].as_str())
    }

    pub fn matches_run(&self, run: &ProgramRun) -> bool {
        list_invocations(run).any(|(name, first_index)| {
            is_same_program(self.program.as_bytes(), name)
                && self.matches_arguments(&run.list_argument_texts()[first_index..])
        })
    }

    fn matches_arguments(&self, arguments: &[&str]) -> bool {
        let separator_index = arguments.iter().position(|argument| *argument == "--");
        let options = &arguments[..separator_index.unwrap_or(arguments.len())];
        // The flag is true for a word that the run has as an option's value, so that it need not be an operand.
        let mut operands: Vec<(&str, bool)> = Vec::new();
        for (index, word) in self.words.iter().enumerate() {
            let previous_option = self.words[..index].last().filter(|word| is_option(word));
            let is_value = |option: &str, value: &str| has_option_value(options, option, value);
            if !is_option(word) {
                operands.push((word, previous_option.is_some_and(|option| is_value(option, word))));
            } else if word != "--"
                && !has_option(options, word)
                && !self.words.get(index + 1).is_some_and(|value| is_value(word, value))
            {
                return false;
            }
        }
        // In `--force origin main` the word after the option is an operand, and in `-n prod delete` it is not.
        [true, false].into_iter().any(|includes_values| {
            let words = operands.iter().filter(|(_, is_value)| includes_values || !is_value);
            self.has_leading_operands(&words.map(|(word, _)| *word).collect::<Vec<_>>(), arguments)
        })
    }

    /// Returns whether some reading of the options in `arguments` leaves `operands` as the first operands.
    fn has_leading_operands(&self, operands: &[&str], arguments: &[&str]) -> bool {
        // Element `n` is true if some reading has matched exactly `n` of `operands` so far.
        let mut is_reachable = vec![false; operands.len() + 1];
        is_reachable[0] = true;
        let (mut previous_arity, mut is_after_separator) = (OptionArity::Flag, false);
        for &argument in arguments {
            let arity = std::mem::replace(&mut previous_arity, OptionArity::Flag);
            if arity == OptionArity::Valued {
                continue;
            }
            if is_option(argument) && !is_after_separator {
                is_after_separator = argument == "--";
                previous_arity = get_option_arity(&self.program, argument);
                continue;
            }
            // `make NAME=value deploy` and `cargo +nightly publish` have settings among their operands.
            let is_skippable =
                arity == OptionArity::Unknown || argument.contains('=') || argument.starts_with('+');
            for count in (0..operands.len()).rev() {
                let is_subcommand = count == 0 && arity == OptionArity::Flag;
                if is_reachable[count] && is_subcommand && may_expand_to(argument, operands[0]) {
                    return true;
                }
                is_reachable[count + 1] |= is_reachable[count] && argument == operands[count];
                is_reachable[count] &= is_skippable;
            }
        }
        is_reachable[operands.len()]
    }
}

/// Lists the name of each program that `run` starts, with the index of its first argument in `run.args`:
/// the program itself and, for an interpreter, its script or module.
pub fn list_invocations(run: &ProgramRun) -> impl Iterator<Item = (&str, usize)> {
    let find_script = || {
        let index = run.args.iter().position(|argument| !argument.as_deref().is_some_and(is_option))?;
        let script = run.args[index].as_deref().or(run.unresolved_args.first().map(String::as_str))?;
        // `sh -c CODE` has no script, and `sh -n SCRIPT` runs none.
        let runs_script = !run.args[..index].iter().flatten().any(|option| option == "-c" || option == "-n");
        runs_script.then(|| (get_base_name(script), index + 1))
    };
    let is_interpreter = INTERPRETERS.iter().any(|name| is_same_program(name.as_bytes(), &run.program));
    std::iter::once((run.program.as_str(), 0)).chain(is_interpreter.then(find_script).flatten())
}

/// Returns whether `name` is `program`, perhaps with a version suffix as in `pip3`. Letter case is ignored,
/// as macOS ignores it when it looks up a program.
fn is_same_program(program: &[u8], name: &str) -> bool {
    name.as_bytes().split_at_checked(program.len()).is_some_and(|(prefix, suffix)| {
        prefix.eq_ignore_ascii_case(program)
            && suffix.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')
    })
}

#[derive(Clone, Copy, PartialEq)]
enum OptionArity {
    Flag,
    /// The next argument is the option's value.
    Valued,
    Unknown,
}

fn get_option_arity(program: &str, option: &str) -> OptionArity {
    match (program, option) {
        ("git", "-C" | "-c" | "--git-dir" | "--work-tree" | "--namespace")
        | ("kubectl" | "oc" | "helm", "-n" | "--namespace" | "--context" | "--kube-context")
        | ("make", "-C" | "-f")
        | ("aws", "--profile" | "--region") => OptionArity::Valued,
        (_, "--") | ("git", "-P" | "--paginate" | "--bare" | "--literal-pathspecs") => OptionArity::Flag,
        _ if option.contains(['=', '\0'])
            || option.trim_start_matches('-').starts_with("no-")
            || VALUELESS_OPTIONS.contains(&option) =>
        {
            OptionArity::Flag
        }
        _ => OptionArity::Unknown,
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// Returns the letters of `option` if it is a group of short options, such as `-rf`.
fn parse_short_options(option: &str) -> Option<&str> {
    option.strip_prefix('-').filter(|letters| {
        letters.len() <= MAX_GROUPED_OPTIONS && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
    })
}

fn has_option(arguments: &[&str], option: &str) -> bool {
    let is_same_option = |argument: &&str| {
        argument.strip_prefix(option).is_some_and(|rest| rest.is_empty() || rest.starts_with('='))
    };
    let groups = || arguments.iter().copied().filter_map(parse_short_options);
    let has_letters =
        |letters: &str| letters.chars().all(|letter| groups().any(|group| group.contains(letter)));
    arguments.iter().any(is_same_option)
        || parse_short_options(option).is_some_and(has_letters)
        || option.split_once('=').is_some_and(|(name, value)| has_option_value(arguments, name, value))
}

/// Returns whether `arguments` give `value` to `option`: as the next argument, after `=`, or attached.
fn has_option_value(arguments: &[&str], option: &str, value: &str) -> bool {
    let has_attached_value = |argument: &&str| {
        argument
            .strip_prefix(option)
            .is_some_and(|rest| rest.strip_prefix('=') == Some(value) || (option.len() == 2 && rest == value))
    };
    arguments.windows(2).any(|pair| pair == [option, value]) || arguments.iter().any(has_attached_value)
}

/// Returns whether `argument` is unresolved and its known parts fit `word`, which looks like a subcommand.
fn may_expand_to(argument: &str, word: &str) -> bool {
    let known_parts = argument.split_once(UNKNOWN_TEXT).zip(argument.rsplit_once(UNKNOWN_TEXT));
    known_parts.is_some_and(|((prefix, _), (_, suffix))| word.starts_with(prefix) && word.ends_with(suffix))
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte))
}
