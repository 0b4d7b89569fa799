//! Finds the rules and variables of a Makefile or a justfile that run the tests. Build rules are source.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use gate_core::text::is_listed;
use regex::Regex;

use super::ini::split_statements;
use super::outline::{END_OF_FILE, Outline};
use crate::test_files::check_scripts::is_test_name;

/// The variables and special targets that change how every recipe runs.
const GLOBAL_SETTINGS: &str = "SHELL .SHELLFLAGS MAKEFLAGS .IGNORE .ONESHELL .DEFAULT_GOAL PATH";

struct Statement<'a> {
    /// The variable, or the targets of the rule.
    names: Vec<&'a str>,
    is_rule: bool,
    /// The value, or the prerequisites and the recipe.
    body: &'a str,
    range: Range<usize>,
}

fn parse_statements(text: &str) -> Vec<Statement<'_>> {
    static HEAD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(?:export|override) +)*([^:=\n]*?)\s*(:{0,3}=|[?+!]=|::?)").unwrap()
    });
    let parse_statement = |range: Range<usize>| {
        let statement = &text[range.clone()];
        let (head, [names, operator]) = HEAD.captures(statement)?.extract();
        let (names, is_rule) = (names.split_whitespace().collect(), !operator.ends_with('='));
        Some(Statement { names, is_rule, body: &statement[head.len()..], range })
    };
    split_statements(text).into_iter().filter_map(parse_statement).collect()
}

/// Selects the rules of `targets`, the rules and variables that are named after tests, and the variables that
/// name the program of a command in those rules.
fn select_test_statements<'a>(text: &'a str, targets: &BTreeSet<String>) -> Vec<Statement<'a>> {
    let is_test_statement = |statement: &Statement| {
        statement.names.iter().any(|name| {
            // A target with an extension or a directory is a file that is built.
            let is_phony = !name.contains(['.', '/', '$', '%']);
            is_listed(GLOBAL_SETTINGS, name)
                || (statement.is_rule && targets.contains(*name))
                || (is_phony && (is_test_name(name) || name.starts_with("check")))
        })
    };
    let (mut selected, others): (Vec<_>, Vec<_>) =
        parse_statements(text).into_iter().partition(is_test_statement);
    let commands: Vec<_> = selected.iter().filter(|rule| rule.is_rule).flat_map(list_recipe_lines).collect();
    let is_program = |name: &&str| {
        commands
            .iter()
            .any(|line| line.starts_with(&format!("$({name})")) || line.starts_with(&format!("${{{name}}}")))
    };
    selected.extend(others.into_iter().filter(|other| !other.is_rule && other.names.iter().any(is_program)));
    selected.sort_by_key(|statement| statement.range.start);
    selected
}

fn list_recipe_lines<'a>(rule: &Statement<'a>) -> Vec<&'a str> {
    let recipe = rule.body.split_once([';', '\n']).map_or("", |(_, recipe)| recipe);
    recipe.lines().map(|line| line.trim_start_matches([' ', '\t', '@', '-', '+'])).collect()
}

/// Returns the recipe of each test rule as a shell script, with the Makefile's own variables expanded once.
pub fn list_recipes(text: &str, targets: &BTreeSet<String>) -> Vec<String> {
    let variables: Vec<_> =
        parse_statements(text).into_iter().filter(|statement| !statement.is_rule).collect();
    let expand_recipe = |rule: &Statement| {
        variables.iter().fold(list_recipe_lines(rule).join("\n"), |recipe, variable| {
            recipe.replace(&format!("$({})", variable.names.concat()), variable.body.trim())
        })
    };
    select_test_statements(text, targets).iter().filter(|rule| rule.is_rule).map(expand_recipe).collect()
}

pub fn add_regions(outline: &mut Outline, text: &str, targets: &BTreeSet<String>) {
    outline.add_anchor("start", 0);
    for statement in select_test_statements(text, targets) {
        let name = format!("{} {}", statement.names.join(" "), if statement.is_rule { ":" } else { "=" });
        // The first rule is the default goal, and a variable must precede the rules that use it.
        outline.add_region(&name, if statement.is_rule { END_OF_FILE } else { "start" }, statement.range);
    }
}
