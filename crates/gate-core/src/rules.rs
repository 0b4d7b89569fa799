//! A team's own rules: the `[[rule]]` tables of the config, which deny commands or changes to paths.

mod command_pattern;
mod index;

use camino::{Utf8Path, Utf8PathBuf};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) use self::command_pattern::CommandPattern;
pub use self::index::RuleIndex;
pub(crate) use self::index::list_project_paths;
use crate::digest::Digest;
use crate::globs::{matches_path, strip_root_prefix};

const MAX_NAME_BYTES: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The name under which denials are reported and counted.
    pub name: String,
    /// The denied commands, each a program and its leading arguments, such as `terraform apply`.
    #[serde(default, deserialize_with = "deserialize_commands")]
    #[schemars(with = "StringOrList")]
    pub deny: Vec<String>,
    /// The globs of the paths that the agent may not change.
    #[serde(default, deserialize_with = "deserialize_globs")]
    #[schemars(with = "StringOrList")]
    pub paths: Vec<String>,
    /// The text that tells the agent what to do instead.
    #[serde(default)]
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum StringOrList {
    String(String),
    List(Vec<String>),
}

impl From<StringOrList> for Vec<String> {
    fn from(value: StringOrList) -> Self {
        match value {
            StringOrList::String(string) => vec![string],
            StringOrList::List(strings) => strings,
        }
    }
}

/// The rules that may deny one tool call, and the state of the config that declares them.
#[derive(Clone, Debug, Default)]
pub struct ApplicableRules {
    pub rules: Vec<Rule>,
    /// The error in a config that has rules. `rules` then come from its last valid version, if one is known.
    pub config_error: Option<String>,
    /// The absolute paths of the files from which the rules are loaded, whether or not they exist.
    pub guarded_paths: Vec<Utf8PathBuf>,
}

/// A version of a file in the repository.
#[derive(Clone, Debug)]
pub enum FileVersion {
    Worktree,
    Commit(String),
    Absent,
}

/// Returns a short hash that identifies `rules`, or `None` if there are none.
pub fn hash_rules(rules: &[Rule]) -> Option<String> {
    (!rules.is_empty()).then(|| Digest::compute_short_hash(serde_json::json!(rules).to_string()))
}

/// Returns whether a line of `text` begins with the TOML key or table `key`, in any letter case or as a plural.
/// `text` need not be valid TOML.
pub fn mentions_key(text: &str, key: &str) -> bool {
    text.split(['\n', '\r']).any(|line| {
        let line = line.trim_start_matches(['\u{feff}', '\u{fffd}', ' ', '\t', '[', '"', '\'']);
        line.split_at_checked(key.len()).is_some_and(|(word, rest)| {
            word.eq_ignore_ascii_case(key)
                && !rest
                    .trim_start_matches(['s', 'S'])
                    .starts_with(|next: char| next.is_alphanumeric() || "-_".contains(next))
        })
    })
}

/// Describes each restriction in the config file `text`, so that two versions of it can be compared.
/// Returns none if `text` is not valid.
pub fn list_restrictions(text: &str) -> Vec<String> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct RuleSources {
        rule: Vec<Rule>,
        extends: Option<StringOrList>,
    }
    let RuleSources { rule, extends } = toml::from_str(text).unwrap_or_default();
    let extended_files = extends.into_iter().flat_map(Vec::from).map(|path| format!("extends {path}"));
    let commands = rule.iter().flat_map(|rule| &rule.deny).map(|entry| format!("deny {entry}"));
    // A negated glob applies to the others in its list, so such a list is compared as a whole.
    let globs = rule.iter().flat_map(|rule| match rule.paths.iter().any(|glob| glob.starts_with('!')) {
        true => vec![rule.paths.join("\n")],
        false => rule.paths.clone(),
    });
    extended_files.chain(commands).chain(globs.map(|glob| format!("paths {glob}"))).collect()
}

/// Lists, for each glob of `rules`, the path that its leading components without a wildcard form.
pub(crate) fn list_literal_prefixes(rules: &[Rule]) -> Vec<Utf8PathBuf> {
    let find_prefix = |glob: &String| -> Utf8PathBuf {
        let components = strip_root_prefix(glob).split('/').filter(|component| !component.is_empty());
        components.take_while(|component| !component.contains(['*', '?', '[', '{', '\\', '!'])).collect()
    };
    let prefixes = rules.iter().flat_map(|rule| &rule.paths).map(find_prefix);
    prefixes.filter(|prefix| prefix.file_name().is_some()).collect()
}

/// Returns the first of `rules` that denies a change to `relative_path`.
pub fn find_path_rule<'a>(rules: &'a [Rule], relative_path: &Utf8Path) -> Option<&'a Rule> {
    rules.iter().find(|rule| matches_path(&rule.paths, relative_path))
}

/// Validates the rules of one config file as a whole. An error names the line of the rule in `text`.
pub fn validate_rules(text: &str) -> Result<(), String> {
    #[derive(Deserialize)]
    struct RuleTables {
        #[serde(default)]
        rule: Vec<toml::Spanned<Rule>>,
    }
    if !text.contains("rule") {
        return Ok(());
    }
    let tables: RuleTables = toml::from_str(text).map_err(|error| error.to_string())?;
    let mut names = std::collections::HashSet::new();
    for table in &tables.rule {
        let Rule { name, deny, paths, .. } = table.get_ref();
        let problem =
            if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
                format!("a rule's `name` must be one line of 1 to {MAX_NAME_BYTES} bytes")
            } else if !names.insert(name) {
                format!("rule `{name}` is declared twice")
            } else if deny.is_empty() && paths.is_empty() {
                format!("rule `{name}` needs `deny` or `paths`")
            } else if !deny.is_empty() && !paths.is_empty() {
                format!("rule `{name}` has both `deny` and `paths`; split it into two rules")
            } else {
                continue;
            };
        return Err(format!("line {}: {problem}", text[..table.span().start].matches('\n').count() + 1));
    }
    Ok(())
}

fn deserialize_strings<'de, D: Deserializer<'de>>(
    deserializer: D,
    validate_string: fn(&str) -> Result<(), String>,
) -> Result<Vec<String>, D::Error> {
    let strings = Vec::from(StringOrList::deserialize(deserializer)?);
    for string in &strings {
        validate_string(string).map_err(|reason| serde::de::Error::custom(format!("`{string}` {reason}")))?;
    }
    Ok(strings)
}

fn deserialize_commands<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    deserialize_strings(deserializer, validate_command)
}

fn deserialize_globs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let globs = deserialize_strings(deserializer, validate_glob)?;
    if !globs.is_empty() && globs.iter().all(|glob| glob.starts_with('!')) {
        return Err(serde::de::Error::custom("every glob in `paths` is negated, so it matches no path"));
    }
    Ok(globs)
}

/// Rejects a `command` that no parsed command could match, since its rule would silently have no effect.
fn validate_command(command: &str) -> Result<(), String> {
    if let Some(character) = command.trim().chars().find(|character| "*?|&;<>()$`\n".contains(*character)) {
        return Err(format!(
            "contains {character:?}; `deny` takes a program and its leading arguments, without wildcards or \
             shell syntax"
        ));
    }
    let words = shlex::split(command).ok_or("has an unclosed quote")?;
    match words.first() {
        Some(program)
            if !program.starts_with('-')
                && !program.contains(['=', ' '])
                && Utf8Path::new(program).file_name().is_some() =>
        {
            Ok(())
        }
        _ => Err("does not begin with the name of a program".into()),
    }
}

fn validate_glob(glob: &str) -> Result<(), String> {
    let pattern = glob.strip_prefix('!').unwrap_or(glob);
    if pattern.trim_matches('/').is_empty() || pattern != pattern.trim() {
        return Err("is empty, or begins or ends with whitespace".into());
    }
    if pattern.starts_with("~/") || pattern.split('/').any(|component| component == "..") {
        return Err("is outside the repository; `paths` are relative to its root".into());
    }
    fast_glob::validate(pattern).map_err(|error| format!("is not a valid glob: {error}"))
}
