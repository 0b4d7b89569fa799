//! Compares a policy with another config, and with the settings in a record.

use std::collections::{BTreeMap, BTreeSet};

use gate_core::config::{Check, Config, ReviewerKind};
use gate_core::isolation::IsolationMode;
use gate_core::sanitize::mask_secrets;
use gate_core::settings::{LoopSettings, ReviewerDigests, compute_check_digest};
use gate_core::state::to_serialized_name;
use gate_core::text::to_single_line;
use serde_json::{Value, json};

const MAX_VALUE_BYTES: usize = 200;

/// Returns the value of each key of `config`, as `key`, `table.key` or `check.name`.
fn flatten_config(config: &Config) -> BTreeMap<String, Value> {
    let mut values = BTreeMap::new();
    let Value::Object(table) = json!(config) else { return values };
    for (key, value) in table.into_iter().filter(|(key, _)| key != "extends") {
        match value {
            Value::Object(table) => {
                values.extend(table.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)))
            }
            Value::Array(tables) if key == "check" || key == "rule" => {
                for mut table in tables {
                    // A loop ties checks to the criteria of its plan.
                    table.as_object_mut().and_then(|fields| fields.remove("criteria"));
                    values.insert(format!("{key}.{}", table["name"].as_str().unwrap_or_default()), table);
                }
            }
            value => drop(values.insert(key, value)),
        }
    }
    values
}

/// Names each key whose value in `config` is not the policy's. `subject` names `config` in the messages.
pub fn list_differences(policy: &Config, config: &Config, subject: &str) -> Vec<String> {
    let (expected, actual) = (flatten_config(policy), flatten_config(config));
    let format_value = |value: Option<&Value>| match value {
        None | Some(Value::Null) => "not set".into(),
        Some(value) => to_single_line(&value.to_string(), MAX_VALUE_BYTES),
    };
    let describe_key = |key: &String| match (expected.get(key), actual.get(key)) {
        (expected, actual) if expected == actual => None,
        // The command of a sealed check must not be printed.
        (Some(Value::Object(_)), Some(_)) => {
            Some(format!("`{key}` differs between the policy and {subject}"))
        }
        (Some(Value::Object(_)), None) => Some(format!("`{key}` is in the policy and not in {subject}")),
        (None, Some(Value::Object(_))) => Some(format!("`{key}` is in {subject} and not in the policy")),
        (expected, actual) => Some(format!(
            "`{key}` is {} in the policy and {} in {subject}",
            format_value(expected),
            format_value(actual)
        )),
    };
    expected
        .keys()
        .chain(actual.keys())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(describe_key)
        .collect()
}

/// Returns `config` with the values that a record states, which include the options of `start`.
pub fn apply_recorded_settings(mut config: Config, settings: &LoopSettings) -> Config {
    (config.max_rounds, config.max_fix_rounds) = (settings.max_rounds, settings.max_fix_rounds);
    (config.fix_priority, config.require_new_test) = (settings.fix_priority, settings.require_new_test);
    config.reviewer.kind = settings.reviewer.or(config.reviewer.kind.map(|_| ReviewerKind::None));
    if let Some(isolation) = settings.isolation {
        (config.isolation.mode, config.isolation.sandbox) = (isolation.mode, isolation.sandbox);
    }
    config
}

/// Returns whether the list `inner` matches no path that `outer` does not, judging by their entries alone.
fn is_glob_subset(inner: &[String], outer: &[String]) -> bool {
    let is_negation = |glob: &&String| glob.starts_with('!');
    inner.iter().filter(|glob| !is_negation(glob)).all(|glob| outer.contains(glob))
        && outer.iter().filter(is_negation).all(|glob| inner.contains(glob))
}

/// Names each restriction of `policy` that `config` lacks.
pub fn list_missing_restrictions(policy: &Config, config: &Config) -> Vec<String> {
    let mut restrictions = Vec::new();
    for globs in policy.protect.get_lists() {
        let negations = globs.iter().filter(|glob| glob.starts_with('!'));
        for glob in globs.iter().filter(|glob| !glob.starts_with('!')) {
            let entry: Vec<_> = negations.clone().chain([glob]).cloned().collect();
            if !config.protect.get_lists().iter().any(|other| is_glob_subset(&entry, other)) {
                restrictions.push(format!("`{glob}` in `protect`"));
            }
        }
    }
    for globs in policy.allow.get_lists() {
        if !config.allow.get_lists().iter().any(|other| is_glob_subset(other, globs)) {
            restrictions.push(format!("the limit of `allow` to {}", globs.join(", ")));
        }
    }
    let patterns = policy.forbid.iter().filter(|pattern| !config.forbid.contains(pattern));
    restrictions.extend(patterns.map(|pattern| format!("`{pattern}` in `forbid`")));
    for rule in &policy.rules {
        let is_kept = config.rules.iter().any(|other| {
            rule.deny.iter().all(|command| other.deny.contains(command))
                && is_glob_subset(&rule.paths, &other.paths)
        });
        restrictions.extend((!is_kept).then(|| format!("the rule `{}`", rule.name)));
    }
    let drops_signers = policy.allowed_signers.is_some() && config.allowed_signers.is_none();
    restrictions.extend(drops_signers.then(|| "`allowed_signers`".into()));
    restrictions
}

/// Returns `check` under the name that `settings` hashed: the masked one, except in version 0.1.0.
pub fn apply_recorded_name(check: &Check, settings: &LoopSettings) -> Check {
    let masked = Check { name: mask_secrets(&check.name).into_owned(), ..check.clone() };
    let digest = compute_check_digest(&masked);
    if settings.checks.iter().any(|recorded| recorded.digest == digest) { masked } else { check.clone() }
}

/// Returns a message for each check, and each setting of isolation or review, that the loop had weaker than
/// `policy`. A loop without a reviewer is judged by `--allow-unreviewed` instead.
pub fn list_weaker_settings(policy: &Config, settings: &LoopSettings) -> Vec<String> {
    let mut problems = Vec::new();
    for check in policy.checks.iter().map(|check| apply_recorded_name(check, settings)) {
        // The digest does not cover `gate`, `margin` and `sealed`.
        let reason =
            match settings.checks.iter().find(|recorded| recorded.digest == compute_check_digest(&check)) {
                None => "lacks",
                Some(recorded) if check.gate && !recorded.gate => "did not gate on",
                Some(recorded) if recorded.margin > check.margin => "gave a wider margin to",
                Some(recorded) if check.sealed && !recorded.sealed => "did not seal",
                Some(_) => continue,
            };
        problems.push(format!("it {reason} the policy's check `{}`", check.name));
    }
    let mut require_setting = |is_met: bool, problem: &str| {
        problems.extend((!is_met).then(|| format!("{problem}; run a new loop with the policy's setting")));
    };
    require_setting(
        !policy.require_new_test || settings.require_new_test,
        "it lacks the policy's `require_new_test`",
    );
    if let Some(isolation) = settings.isolation {
        require_setting(
            isolation.mode == IsolationMode::Checkout || policy.isolation.mode == IsolationMode::Worktree,
            "its checks ran in the worktree, and the policy's `isolation.mode` is `checkout`",
        );
        require_setting(
            isolation.sandbox || !policy.isolation.sandbox,
            "its checks ran without a sandbox, and the policy's `isolation.sandbox` is true",
        );
    }
    let Some(actual_kind) = settings.reviewer else { return problems };
    require_setting(settings.fix_priority >= policy.fix_priority, "its `fix_priority` is below the policy's");
    let Some(expected_kind) = policy.reviewer.kind.filter(|kind| *kind != ReviewerKind::None) else {
        return problems;
    };
    let [actual_name, expected_name] = [actual_kind, expected_kind].map(to_serialized_name);
    let problem =
        format!("its reviewer was `{actual_name}`, and the policy's `reviewer.kind` is `{expected_name}`");
    require_setting(actual_kind == expected_kind, &problem);
    if let Some(actual) = settings.reviewer_digests.as_ref().filter(|_| actual_kind == expected_kind) {
        let expected = ReviewerDigests::from_config(&policy.reviewer);
        let has_command = expected_kind != ReviewerKind::Command || actual.command == expected.command;
        require_setting(has_command, "its reviewer was not the policy's `reviewer.command`");
        let has_model = policy.reviewer.model.is_none() || actual.model == expected.model;
        require_setting(has_model, "its reviewer did not use the policy's `reviewer.model`");
    }
    problems
}
