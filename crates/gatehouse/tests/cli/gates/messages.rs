//! Tests that a refusal message lists the faults in order of severity and fits the size limit of the hosts.
//! The exact wording is tested in `snapshots`.

use gate_core::engine;
use gate_core::facts::UnknownFact;
use gate_core::gate::GateFault;
use gate_core::refusal::{MAX_FAULT_BYTES, Refusal};
use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, FAILURE, ROUND_GATE, STATE_GATE};
use serde_json::json;

use super::scenario::{Scenario, create_scenario};

const HOST_MESSAGE_LIMIT_BYTES: usize = 10_000;

/// Reads the fault list file that `message` refers to, and asserts that the builder may read it.
fn read_full_fault_list(scenario: &Scenario, message: &str) -> String {
    let path = message.split_once("The whole list is in `").unwrap().1.split('`').next().unwrap();
    scenario.run_file_tool_hook("Read", path).assert_success();
    scenario.read_file(path)
}

#[test]
fn truncates_stop_message_with_thousands_of_faults() {
    let scenario = create_scenario("bounded");
    let setup_script = r#"for n in $(seq 1500); do : >"outside-$n"; done; seq 2001 >long.py; edit_file /AC-2/d docs/plan.md
        echo '# eased' >>gatehouse.toml; git add -f $tracker; commit_all; git switch -qc other
        for n in $(seq 1500); do : >"loose-$n"; done; rm $contract $tracker; set_lesson_delta ''; write_task 1 Greet pending"#;
    scenario.run_script(setup_script).assert_success();
    let gate_ids =
        "STATE-08 STATE-09 PLAN-10 GIT-02 GIT-05 ARTIFACT-01 ARTIFACT-02 LESSON-01 DONE-01 DONE-03 ORACLE-05";
    let message = scenario
        .run_hook("claude", "Stop", json!({}))
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("more left out")
        .stderr;
    let offsets: Vec<_> = gate_ids.split(' ').map(|gate_id| message.find(gate_id).expect(gate_id)).collect();
    assert!(message.len() < HOST_MESSAGE_LIMIT_BYTES && offsets.is_sorted(), "{message}");
    assert!(message.matches("  Fix: ").count() >= offsets.len(), "{message}");
    assert_eq!(read_full_fault_list(&scenario, &message).matches("is untracked").count(), 1500);
    assert_eq!(scenario.read_review_prompts().len(), 1, "expected only the plan review");

    let commit_output = scenario
        .run_program("gatehouse-pre-commit", &[], b"")
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("ORACLE-05")
        .assert_output_contains("more left out");
    assert!(commit_output.get_combined_output().len() < HOST_MESSAGE_LIMIT_BYTES);
    assert_eq!(
        read_full_fault_list(&scenario, &commit_output.get_combined_output()).matches("`outside-").count(),
        1500
    );
}

#[test]
fn truncates_tool_message_with_thousands_of_faults() {
    let paths: String = (1..3000)
        .map(|index| format!(" .git/gatehouse/{index} .gatehouse/round-{index}/summary.md"))
        .collect();
    for scenario in ["round-0", "methodology"].map(create_scenario) {
        let output = scenario.run_bash_hook(&format!("touch{paths}; git push")).assert_exit_code(STATE_GATE);
        let message = output
            .assert_output_contains("ROUND-03")
            .assert_output_contains("GIT-06")
            .assert_output_contains("more left out")
            .get_combined_output();
        assert!(message.len() < HOST_MESSAGE_LIMIT_BYTES);
        assert_eq!(read_full_fault_list(&scenario, &message).matches("ROUND-03").count(), 2999);
    }
}

#[test]
fn does_not_record_denied_command_text() {
    let scenario = create_scenario("round-0");
    scenario
        .run_bash_hook("TOKEN=made-up-secret git push; echo made-up-secret > .gatehouse/tracker.md")
        .assert_exit_code(ROUND_GATE);
    assert_eq!(scenario.read_ledger().last().unwrap()["gates"], json!(["ROUND-08", "GIT-06"]));
    scenario.run_shell("gatehouse cancel; grep -r made-up-secret .git .gatehouse").assert_exit_code(FAILURE);
}

#[test]
fn lists_every_failed_gate_within_size_limit() {
    let mut random = fastrand::Rng::with_seed(1);
    let generate_text = |random: &mut fastrand::Rng| -> String {
        let length = random.choice([1, 40, 700, 5000]).unwrap();
        (0..length).map(|_| random.choice(['a', 'é', '語', ' ', '\n', '\u{1b}']).unwrap()).collect()
    };
    let texts: Vec<_> = (0..30).map(|_| generate_text(&mut random)).collect();
    for _ in 0..60 {
        let (mut refusal, failure_odds) = (Refusal::default(), random.choice([1, 2, 5, 40]).unwrap());
        for gate in engine::list_gates() {
            let (fault_count, is_failing, is_decided) =
                (random.usize(1..5), random.u8(..failure_odds) == 0, random.u8(..8) > 0);
            let mut choose_text = || random.choice(&texts).unwrap().clone();
            match (is_failing, is_decided) {
                (false, _) => {}
                (_, false) => refusal.undecided.push((gate, UnknownFact(choose_text()))),
                _ => {
                    let build_fault = |_| GateFault {
                        problem: choose_text(),
                        remedy: choose_text(),
                        excerpt: choose_text(),
                        path: None,
                        rule: None,
                    };
                    refusal.failed.push((gate, (0..fault_count).map(build_fault).collect()));
                }
            }
        }
        let message = refusal.format_faults(MAX_FAULT_BYTES);
        assert!(message.len() <= MAX_FAULT_BYTES && !message.contains('\u{1b}'), "{} bytes", message.len());
        assert!(refusal.list_gate_ids().iter().all(|id| message.contains(id)), "{message}");
    }
}

#[test]
fn matches_globs_like_git_check_ignore() {
    let (scenario, mut random) = (create_scenario("project"), fastrand::Rng::with_seed(2));
    let mut generate_path = |segments: &[&str]| {
        (0..random.usize(1..4)).map(|_| *random.choice(segments).unwrap()).collect::<Vec<_>>().join("/")
    };
    let paths: Vec<_> = (0..60).map(|_| generate_path(&["a", "b", "ab", "a.rs", ".a"])).collect();
    for iteration in 0..150 {
        let anchor = if iteration % 4 == 0 { "/" } else { "" };
        let glob = format!("{anchor}{}", generate_path(&["a", "b", "*", "**", "*.rs", "a*", "?", "[ab]"]));
        scenario.write_file(".gitignore", &glob);
        let ignored_paths =
            scenario.run_program("git", &["check-ignore", "--stdin"], paths.join("\n").as_bytes()).stdout;
        let matched_paths = paths
            .iter()
            .filter(|path| gate_core::globs::matches_path(std::slice::from_ref(&glob), path.as_ref()));
        assert_eq!(matched_paths.collect::<Vec<_>>(), ignored_paths.lines().collect::<Vec<_>>(), "{glob}");
    }
}
