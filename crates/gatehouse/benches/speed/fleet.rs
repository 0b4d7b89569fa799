//! Times `gatehouse audit` over many bare repositories.

use std::io::Write;

use gate_core::ledger::{HashChain, LedgerEntry};
use gate_core::record::{RECORD_FILE_NAME, RECORD_REF_PREFIX};
use gate_testkit::sandbox::Sandbox;

use crate::harness::{BenchmarkCase, run_benchmark};

const RECORDS_PER_REPOSITORY: u64 = 100;
const MILLIS_PER_WEEK: u64 = 7 * 24 * 60 * 60 * 1000;

/// Returns the `git fast-import` commands for a record that repeats `template` as `loop_id`, `week` weeks earlier.
fn build_record(template: &[LedgerEntry], loop_id: &str, week: u64) -> Vec<u8> {
    let (mut chain, mut lines) = (HashChain::default(), Vec::new());
    for entry in template {
        let mut entry = LedgerEntry {
            loop_id: loop_id.into(),
            time: entry.time - week * MILLIS_PER_WEEK,
            ..entry.clone()
        };
        lines.push(String::from_utf8(chain.append_entry(&mut entry).unwrap()).unwrap());
    }
    let content = format!(r#"{{"schema_version":1,"entries":[{}]}}"#, lines.join(","));
    let (hash, mut commands) = (&chain.head.as_str()[..16], Vec::new());
    writeln!(commands, "commit {RECORD_REF_PREFIX}{loop_id}.{hash}\ncommitter gatehouse <> 0 +0000\ndata 0")
        .unwrap();
    writeln!(commands, "M 100644 inline {RECORD_FILE_NAME}\ndata {}\n{content}", content.len()).unwrap();
    commands
}

/// Every record is distinct, because `audit` reads a record that several repositories share only once. Each is
/// in a different week, which gives the largest breakdown.
pub fn benchmark_fleet(gatehouse: &str, repository_count: usize) {
    let sandbox = Sandbox::create_project_with_loop(gatehouse, "[[check]]\nname = 'tests'\nrun = 'true'");
    sandbox.run_bash_hook("git push");
    sandbox.complete_loop();
    let entries = sandbox.run_gatehouse(&["log", "--records", "--json"]).assert_success().parse_json();
    let template: Vec<LedgerEntry> = serde_json::from_value(entries).unwrap();
    let paths: Vec<_> = (0..repository_count).map(|index| format!("../fleet/{index}.git")).collect();
    for (index, path) in paths.iter().enumerate() {
        let commands: Vec<_> = (0..RECORDS_PER_REPOSITORY)
            .flat_map(|week| build_record(&template, &format!("20270101-{week:06}-{index:06}"), week))
            .collect();
        let script = format!(
            "git init -q --bare --template= {path}; cd {path}; git fast-import --quiet; git pack-refs --all"
        );
        sandbox.run_program("sh", &["-ec", &script], &commands).assert_success();
    }
    let create_case = |count: usize, option: &str| {
        let command = format!("gatehouse audit {option} --repo {}", paths[..count].join(" "));
        BenchmarkCase::new(&format!("`audit {option}`, {count} repositories"), &sandbox, &command)
    };
    let cases = [
        create_case(repository_count.div_ceil(100), "--json"),
        create_case(repository_count.div_ceil(10), "--json"),
        create_case(repository_count, "--json"),
        create_case(repository_count, "--html"),
    ];
    let title =
        format!("Repositories with {RECORDS_PER_REPOSITORY} records of {} entries each", template.len());
    run_benchmark(&title, 1, &cases);
}
