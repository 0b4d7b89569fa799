//! Fuzzes the parsers with seeded mutations of the fixtures. `GATEHOUSE_TEST_FUZZ` multiplies the iteration
//! count, and `GATEHOUSE_TEST_SEED` sets the random seed.

use std::collections::HashSet;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use camino::Utf8Path;
use fastrand::Rng;
use gate_core::config::{Check, Config, ResultFormat};
use gate_core::ledger::{HashChain, LedgerEntry};
use gate_core::state::LoopState;
use gate_core::verdict::Verdict;
use gate_core::{machine, settings};
use gate_hosts::{Hook, Host};
use gate_loop::Worktree;
use gate_os::disk;
use gate_testkit::sandbox::{CONTRACT, PLAN, SUMMARY, build_finding, build_verdict};
use gate_text::{forms, lessons, plan};
use serde_json::Value;

use super::{FIXTURES_DIRECTORY, read_numeric_variable};

/// Tokens that are significant to at least one parser, separated by `¦`.
const SYNTAX_TOKENS: &str = "\"¦'¦`¦\\¦\n¦\r\n¦\t¦\0¦ ¦é¦東¦İ¦🙂¦\u{feff}¦\u{a0}¦{¦}¦[¦]¦(¦)¦<¦>¦|¦&¦;¦*¦?¦~¦#¦=¦-¦/¦..¦:¦,¦$¦$(¦${¦$((¦$'¦<<¦<<E\n¦\
    {1..9}¦\\u¦\\x¦\\ud800¦null¦0¦-1¦4294967295¦18446744073709551616¦1e999¦nan¦```¦**¦## ¦- [x] ¦AC-1¦<!--¦<![CDATA[¦&#x0;";

fn generate_mutation(random: &mut Rng, samples: &[Vec<u8>], tokens: &[&str]) -> Vec<u8> {
    let mut bytes = random.choice(samples).unwrap().clone();
    for _ in 0..1 << random.u8(0..4) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..=12));
        let (token, other_sample) =
            (random.choice(tokens).unwrap().as_bytes(), random.choice(samples).unwrap());
        let fragment = &other_sample[random.usize(..=other_sample.len())..];
        let (range, replacement) = match random.u8(..16) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (start..end, vec![random.u8(..)]),
            2 => (start..start, token.repeat(random.usize(..200))),
            3 => (start..start, bytes[start..end].repeat(random.usize(..40))),
            4..6 => (start..end, Vec::new()),
            6..9 => (start..start, fragment[..fragment.len().min(random.usize(..80))].to_vec()),
            9..12 => (start..end, token.to_vec()),
            _ => (start..start, token.to_vec()),
        };
        bytes.splice(range, replacement);
    }
    bytes
}

/// Calls `check_input` on `base_iterations` mutations of `samples`. `check_input` asserts the parser's
/// invariants and returns whether the input parsed.
fn fuzz_parser(base_iterations: u64, samples: &[Vec<u8>], check_input: impl Fn(&[u8]) -> bool + Sync) {
    let run_iterations = || {
        let (mut random, tokens) = (
            Rng::with_seed(read_numeric_variable("GATEHOUSE_TEST_SEED", 1)),
            SYNTAX_TOKENS.split('¦').collect::<Vec<_>>(),
        );
        let (iteration_count, mut parsed_count, mut slowest_run) = (
            base_iterations * read_numeric_variable("GATEHOUSE_TEST_FUZZ", 1),
            0,
            (Duration::ZERO, Vec::new()),
        );
        for _ in 0..iteration_count {
            let (input, start_time) = (generate_mutation(&mut random, samples, &tokens), Instant::now());
            let outcome = catch_unwind(AssertUnwindSafe(|| check_input(&input)));
            parsed_count +=
                u64::from(outcome.unwrap_or_else(|_| panic!("panicked on input {:?}", decode_lossy(&input))));
            slowest_run = slowest_run.max((start_time.elapsed(), input));
        }
        println!(
            "{iteration_count} inputs, {parsed_count} parsed; slowest {:?}: {:.300}",
            slowest_run.0,
            decode_lossy(&slowest_run.1)
        );
        assert!(parsed_count > 0, "no mutated input parsed successfully");
    };
    // Uses an 8 MiB stack, the default size for a main thread.
    std::thread::scope(|scope| {
        drop(std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, run_iterations).unwrap())
    });
}

fn decode_lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn read_fixtures(path: &str) -> Vec<Vec<u8>> {
    let files = disk::list_files(&Utf8Path::new(FIXTURES_DIRECTORY).join(path)).unwrap();
    files.iter().map(|file| fs::read(file).unwrap()).collect()
}

fn read_fixture_lines(path: &str) -> Vec<Vec<u8>> {
    read_fixtures(path)[0].split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect()
}

/// Asserts that `reason` names `host` and a defect that an independent parse of `payload` confirms.
fn assert_reason_matches_payload(host: Host, reason: &str, payload: &[u8]) {
    let cause = reason.strip_prefix(&format!("the {host} hook input is invalid: ")).expect(reason);
    let document = serde_json::from_slice::<Value>(gate_text::strip_bom_bytes(payload));
    let is_structure_error = ["the payload is not a JSON event", "the payload is nested past"]
        .iter()
        .any(|prefix| cause.starts_with(prefix));
    let is_confirmed = match &document {
        Ok(document) if is_structure_error => {
            !document.is_object()
                || document.get("tool_input").is_some_and(|arguments| !arguments.is_object())
        }
        Ok(document) => {
            let (object, field_error) = match cause.strip_prefix("in the `tool_input` of ") {
                Some(field_error) => (&document["tool_input"], field_error),
                None => (document, cause),
            };
            let (name, defect) =
                field_error.split_once('`').and_then(|(_, rest)| rest.rsplit_once('`')).expect(reason);
            let value = &object[name];
            match defect {
                " is missing" => value.is_null() || value == "",
                " is not a string" => !value.is_null() && !value.is_string(),
                " is empty" => value.as_str().is_some_and(|text| text.trim().is_empty()),
                " events" => {
                    document["hook_event_name"].as_str().is_some_and(|event| event.starts_with(name))
                }
                _ => false,
            }
        }
        // The hook accepts lone surrogates and large numbers, which `Value` rejects, so it may report a field.
        Err(error) => is_structure_error || !error.is_eof(),
    };
    assert!(is_confirmed, "the payload does not have the reported defect: {reason}");
}

#[test]
fn fuzz_hook_payloads() {
    fuzz_parser(1500, &read_fixtures("payloads"), |input| {
        let mut is_parsed = false;
        for (host, hook) in Host::AGENTS.into_iter().flat_map(|host| Hook::ALL.map(|hook| (host, hook))) {
            gate_hosts::predict_edited_content(input, PLAN);
            match gate_hosts::parse_payload(host, hook, input, "/project".into()) {
                Ok(event) => {
                    assert!(event.cwd.is_absolute());
                    is_parsed = true;
                }
                Err(error) => assert_reason_matches_payload(host, &error.reason, input),
            }
        }
        is_parsed
    });
}

#[test]
fn fuzz_shell_commands() {
    let parse_command =
        |line: Vec<u8>| serde_json::from_slice::<Value>(&line).unwrap()["command"].as_str().unwrap().into();
    let samples: Vec<_> = ["commands.jsonl", "commands-more.jsonl"]
        .into_iter()
        .flat_map(read_fixture_lines)
        .map(parse_command)
        .collect();
    let sandbox = crate::create_project_with_loop("");
    fuzz_parser(3000, &samples, |input| {
        let worktree = &Worktree::find_enclosing(&sandbox.root).unwrap();
        let (root, git_dir) = (&worktree.layout.root, &worktree.layout.git_dir);
        let watched_paths =
            &[worktree.layout.store_directory.clone(), worktree.layout.loop_directory.clone()];
        // Bash executes the first line even if a later line has a syntax error.
        let command = format!("rm -r .gatehouse\n{}", decode_lossy(input).replace("{REPO}", root.as_str()));
        let effects = gate_shell::analyze_command(
            &command,
            &gate_shell::AnalysisContext {
                cwd: root,
                root,
                git_dir,
                watched_paths,
                watched_programs: &[],
                file_system: &gate_loop::file_system::FileSystem,
            },
        );
        effects.is_ok_and(|effects| {
            assert!(
                format!("{effects:?}").contains(watched_paths[1].as_str()),
                "`effects` omits the removal of `.gatehouse`"
            );
            effects.len() > 1
        })
    });
}

#[test]
fn fuzz_plans() {
    fuzz_parser(400, &read_fixtures("plans"), |input| {
        let (parsed_plan, normalized_text) =
            (settings::read_plan(&decode_lossy(input)), plan::normalize_checkboxes(&decode_lossy(input)));
        let ids: HashSet<_> =
            parsed_plan.criteria.iter().map(|criterion| criterion.id.to_lowercase()).collect();
        assert!(ids.len() == parsed_plan.criteria.len() && !ids.is_empty() && !ids.contains(""), "{ids:?}");
        assert_eq!(plan::normalize_checkboxes(&normalized_text), normalized_text);
        settings::format_goal_section(&parsed_plan);
        ids.len() > 1
    });
}

#[test]
fn fuzz_contracts_summaries_and_lessons() {
    fuzz_parser(1500, &[CONTRACT, SUMMARY, lessons::TEMPLATE].map(Vec::from), |input| {
        let form = decode_lossy(input);
        forms::parse_summary(&form);
        lessons::parse_lessons(&form);
        let is_valid = forms::validate_contract(&form, &["AC-1", "AC-2"], true).is_empty();
        if is_valid {
            // A valid contract must fail on `Target ACs` alone when the plan has different criterion ids.
            let problems = forms::validate_contract(&form, &["AC-7001", "AC-7002"], true);
            assert!(matches!(&problems[..], [problem] if problem.contains("`Target ACs`")), "{problems:?}");
        }
        is_valid
    });
}

#[test]
fn fuzz_verdicts() {
    let state: LoopState = serde_json::from_slice(&read_fixtures("format-1/active/state.json")[0]).unwrap();
    let continue_verdict = build_verdict("continue", &[build_finding("mainline", 1, "No goodbye")]);
    let samples = [
        format!("```json\n{continue_verdict:#}\n```"),
        continue_verdict.to_string(),
        build_verdict("complete", &[]).to_string(),
    ];
    fuzz_parser(4000, &samples.map(Vec::from), |input| {
        let Ok(verdict) = Verdict::from_answer(&decode_lossy(input), SUMMARY) else { return false };
        verdict.find_contradictions(&state);
        verdict.number_new_findings(&state);
        assert!(verdict.collect_ratings(&state).keys().all(|id| state.settings.criteria.contains(id)));
        assert!(
            Verdict::from_answer(&decode_lossy(input).repeat(2), "").is_err(),
            "two verdicts were read as one"
        );
        true
    });
}

#[test]
fn fuzz_configs() {
    let sample = "max_rounds = 42\nprotect = ['golden/**', '*.{a,b}']\nforbid = ['\\bsorry\\b']\n[reviewer]\n\
        kind = 'command'\ncommand = ['./review']\ntimeout = '90m'\n[[check]]\nname = 'score'\nrun = 'true'\n\
        format = 'score'\nmargin = 0.5\ncriteria = ['AC-1']\ntimeout = '1h 5s'\n";
    fuzz_parser(2000, &[sample.into()], |input| {
        let Ok(config) =
            Config::from_layers(&[("gatehouse.toml".into(), decode_lossy(input))], toml::Table::new())
        else {
            return false;
        };
        // A valid `config` must be unchanged by a JSON serialization round trip.
        let serialized_config = serde_json::to_string(&config).unwrap();
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Config>(&serialized_config).unwrap()).unwrap(),
            serialized_config
        );
        config.protect.matches_any("golden/one.a".into());
        true
    });
}

#[test]
fn fuzz_ledger_lines() {
    let samples = read_fixture_lines("format-1/active/ledger.jsonl");
    let mut prefix_states = vec![(HashChain::default(), None)];
    for line in &samples {
        let (mut chain, state) = prefix_states.last().unwrap().clone();
        let state = machine::apply_entry(state, &chain.verify_next_line(line).unwrap()).unwrap();
        prefix_states.push((chain, Some(state)));
    }
    fuzz_parser(1000, &samples, |input| {
        let is_unchanged = samples.iter().any(|line| line.trim_ascii_end() == input.trim_ascii_end());
        assert!(
            is_unchanged
                || prefix_states.iter().all(|(chain, _)| chain.clone().verify_next_line(input).is_err())
        );
        // Even without hash verification, `entry` must not accept a tree that no review approved.
        let Ok(entry) = serde_json::from_slice::<LedgerEntry>(input) else { return false };
        for (_, previous_state) in &prefix_states {
            let accepted_tree = machine::apply_entry(previous_state.clone(), &entry)
                .ok()
                .and_then(|next_state| next_state.accepted_tree);
            assert!(
                accepted_tree.is_none()
                    || previous_state
                        .as_ref()
                        .is_some_and(|previous_state| previous_state.approved_tree == accepted_tree)
            );
        }
        true
    });
}

#[test]
fn fuzz_check_output() {
    let libtest_output = "     Running tests/api.rs (target/debug/deps/api-1f)\n\nrunning 2 tests\ntest a::b ... ok\ntest c ... FAILED\n\n\
        test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s\n";
    let tap_output = "TAP version 14\n1..3\n# Subtest: a\n    ok 1 - b\n    1..1\nok 1 - a\nnot ok 2 c # TODO\nok 3 d # SKIP\n";
    let directory = tempfile::tempdir().unwrap();
    let directory = Utf8Path::from_path(directory.path()).unwrap();
    for (format, samples) in [
        (ResultFormat::Junit, read_fixtures("checks/captured/vitest-4.xml")),
        (ResultFormat::Junit, read_fixtures("checks/captured/jest-30.json")),
        (ResultFormat::GoJson, read_fixtures("checks/captured/go-1.26.jsonl")),
        (ResultFormat::Libtest, vec![libtest_output.into()]),
        (ResultFormat::Tap, vec![tap_output.into()]),
        (ResultFormat::Score, vec!["Measuring\nscore: 12.5\n".into(), "-1e3".into()]),
    ] {
        let check_command = if format == ResultFormat::Junit {
            "cp output \"$GATEHOUSE_JUNIT\"; false"
        } else {
            "cat output"
        };
        fuzz_parser(40, &samples, |input| {
            fs::write(directory.join("output"), input).unwrap();
            let check = Check::new("tests", check_command, format);
            let result = gate_checks::run_check(
                &check,
                directory,
                Some(&directory.join("log")),
                Duration::from_secs(60),
                &gate_checks::CheckEnvironment::default(),
            );
            assert!(result.score.is_none_or(f64::is_finite) && result.excerpt.len() <= 2000);
            assert!(!result.broken.as_ref().is_some_and(|reason| reason.contains("panicked")));
            result.score.is_some() || !result.cases.is_empty()
        });
    }
}
