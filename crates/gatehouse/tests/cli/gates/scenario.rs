//! Builds the scenarios defined in `fixtures/gates/scenarios.toml`, and restores them between test cases.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::LazyLock;

use gate_testkit::exit_codes::CONTINUE;
use gate_testkit::sandbox::{ProcessOutput, Sandbox, build_verdict};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{FIXTURES_DIRECTORY, read_fixture};

#[derive(Deserialize)]
struct ScenarioCatalog {
    scenarios: BTreeMap<String, ScenarioDefinition>,
    verdicts: BTreeMap<String, Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ScenarioDefinition {
    config: String,
    setup: String,
    start: Option<String>,
    rounds: Vec<String>,
}

static CATALOG: LazyLock<ScenarioCatalog> =
    LazyLock::new(|| toml::from_str(&read_fixture("gates/scenarios.toml")).unwrap());

/// A sandbox with a backup of its initial state.
pub struct Scenario {
    sandbox: Sandbox,
    backup_directory: tempfile::TempDir,
}

impl Deref for Scenario {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// Returns a shell script that prints the verdict named `review`. If no verdict has that name, returns
/// `review` unchanged, as a script.
pub fn build_review_script(review: &str) -> String {
    let Some(fields) = CATALOG.verdicts.get(review) else { return review.into() };
    let mut verdict = build_verdict(fields["decision"].as_str().unwrap(), &[]);
    verdict.as_object_mut().unwrap().extend(fields.clone());
    format!("cat <<'END'\n{verdict}\nEND")
}

pub fn create_scenario(name: &str) -> Scenario {
    let definition = &CATALOG.scenarios[name];
    let mut sandbox = crate::create_test_project(&definition.config);
    let (_, path) = sandbox.environment.iter_mut().find(|(name, _)| name == "PATH").unwrap();
    *path = format!("{}/shims:{path}", sandbox.parent_directory);
    let scenario = Scenario { sandbox, backup_directory: tempfile::tempdir().unwrap() };
    if let Some(arguments) = &definition.start {
        scenario
            .run_script(&format!("{}\ncommit_all\ngatehouse start {arguments}", definition.setup))
            .assert_success();
        scenario.run_hook("generic", "UserPromptSubmit", json!({})).assert_success();
        scenario.commit_round();
    }
    for reviews in &definition.rounds {
        // `accept` is not queued: it is the default for an empty queue, and the stop in the finalize phase
        // runs no review, so a queued entry would remain unused.
        let queued_reviews = reviews.split('+').filter(|_| reviews != "accept");
        queued_reviews.for_each(|review| scenario.queue_review_script(&build_review_script(review)));
        scenario.run_stop_hook().assert_exit_code(CONTINUE);
        if reviews == "accept" { scenario.write_round_files() } else { scenario.commit_round() }
    }
    scenario.copy_directory(
        scenario.parent_directory.as_str(),
        scenario.backup_directory.path().to_str().unwrap(),
    );
    scenario
}

impl Scenario {
    /// Runs `script` in bash with the functions of `helpers.sh` defined.
    pub fn run_script(&self, script: &str) -> ProcessOutput {
        self.run_program(
            "bash",
            &["-ec", &format!(". \"$0\"\n{script}"), &format!("{FIXTURES_DIRECTORY}/gates/helpers.sh")],
            b"",
        )
    }

    pub fn restore_backup(&self) -> &Self {
        self.copy_directory(self.backup_directory.path().to_str().unwrap(), self.parent_directory.as_str());
        self
    }

    fn copy_directory(&self, source: &str, destination: &str) {
        self.run_program(
            "sh",
            &["-ec", "cd /; rm -rf \"$2\"/*; cp -a \"$1\"/* \"$2\"", "sh", source, destination],
            b"",
        )
        .assert_success();
    }
}
