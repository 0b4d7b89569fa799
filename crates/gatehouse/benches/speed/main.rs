//! Times the release executables as whole processes; see docs/performance.md.

mod always_on;
mod checkout;
mod evaluate;
mod fleet;
mod harness;
mod rules;

use std::cell::Cell;
use std::fmt::Write;
use std::path::Path;

use clap::{Parser, ValueEnum};
use gate_core::ledger::{HashChain, LedgerEntry};
use gate_testkit::sandbox::{PLAN, Sandbox, build_verdict};
use serde_json::{Value, json};

use crate::harness::{BenchmarkCase, run_benchmark};

/// Raises `max_repeats` and `max_rounds` so that the loop neither pauses nor ends during a benchmark.
const CONFIG: &str = "max_repeats = 1000000\nmax_rounds = 1000000";
const TOOL_HOOK: &str = "gatehouse-pre-tool-use";
const STOP_HOOK: &str = "gatehouse-stop-hook --host generic";
const SAMPLE_COMMANDS: &str = include_str!("../../../../fixtures/commands.jsonl");

#[derive(Parser)]
struct BenchmarkOptions {
    /// The suites to run. Default: all
    suites: Vec<BenchmarkSuite>,
    /// Another tool-call hook to time, given the same payload
    #[arg(long)]
    peer: Vec<String>,
    /// A shell command that prepares the repository for the peers
    #[arg(long)]
    peer_setup: Option<String>,
    /// Another pre-commit hook to time
    #[arg(long)]
    commit_peer: Vec<String>,
    /// The `gatehouse` to time, with the hook executables in the same directory
    #[arg(long, default_value = env!("CARGO_BIN_EXE_gatehouse"))]
    gatehouse: String,
    /// The number of repositories in the suite `fleet`
    #[arg(long, default_value_t = 1000)]
    repositories: usize,
    /// Ignored; `cargo bench` always passes this flag
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum BenchmarkSuite {
    Tool,
    Rules,
    Payload,
    Small,
    Large,
    Checkout,
    Ledger,
    Plan,
    Evaluate,
    Fleet,
    AlwaysOn,
}

fn main() {
    let mut options = BenchmarkOptions::parse();
    // Times copies of the executables, as installed. The time to map the linker's own output varies by build.
    let install_directory = tempfile::tempdir().unwrap();
    let hooks = gate_hosts::Hook::ALL.map(gate_hosts::Hook::get_program_name);
    for name in hooks.into_iter().chain(["gatehouse-pre-commit", "gatehouse"]) {
        std::fs::copy(
            Path::new(&options.gatehouse).with_file_name(name),
            install_directory.path().join(name),
        )
        .unwrap();
    }
    options.gatehouse = install_directory.path().join("gatehouse").display().to_string();
    for suite in BenchmarkSuite::value_variants()
        .iter()
        .filter(|suite| options.suites.is_empty() || options.suites.contains(suite))
    {
        match suite {
            BenchmarkSuite::Tool => benchmark_tool_calls(&options),
            BenchmarkSuite::Rules => rules::benchmark_rules(&options.gatehouse),
            BenchmarkSuite::Payload => benchmark_large_payloads(&options),
            BenchmarkSuite::Small => benchmark_repository(&options, 1_000, 100),
            BenchmarkSuite::Large => benchmark_repository(&options, 100_000, 15),
            BenchmarkSuite::Checkout => checkout::benchmark_checkout(&options),
            BenchmarkSuite::Ledger => benchmark_long_ledger(&options),
            BenchmarkSuite::Evaluate => evaluate::benchmark_evaluation(&options.gatehouse),
            BenchmarkSuite::Fleet => fleet::benchmark_fleet(&options.gatehouse, options.repositories),
            BenchmarkSuite::AlwaysOn => always_on::benchmark_always_on(&options.gatehouse),
            BenchmarkSuite::Plan => benchmark_large_plans(&options),
        }
    }
}

fn build_tool_payload(sandbox: &Sandbox, tool: &str, input: Value) -> Value {
    sandbox.build_payload("PreToolUse", json!({"tool_name": tool, "tool_input": input}))
}

fn create_bash_case<'a>(name: &str, sandbox: &'a Sandbox, hook: &str, command: &str) -> BenchmarkCase<'a> {
    BenchmarkCase::new(name, sandbox, hook).with_stdin(build_tool_payload(
        sandbox,
        "Bash",
        json!({"command": command}),
    ))
}

fn create_stop_case<'a>(name: &str, sandbox: &'a Sandbox, exit_code: i32) -> BenchmarkCase<'a> {
    BenchmarkCase::new(name, sandbox, STOP_HOOK)
        .with_stdin(sandbox.build_payload("Stop", json!({})))
        .with_exit_code(Some(exit_code))
}

fn benchmark_tool_calls(options: &BenchmarkOptions) {
    const TYPICAL_COMMAND: &str = "cargo test 2>&1 | tail -30";
    let (sandbox, sandbox_without_loop) = (
        Sandbox::create_project_with_loop(&options.gatehouse, CONFIG),
        Sandbox::create_project(&options.gatehouse, CONFIG),
    );
    options.peer_setup.iter().for_each(|script| drop(sandbox.run_shell(script).assert_success()));
    let parse_command = |line| {
        serde_json::from_str::<Value>(line).unwrap()["command"]
            .as_str()
            .unwrap()
            .replace("{REPO}", sandbox.root.as_str())
    };
    let measure_min_duration = |command: &String| {
        let case = create_bash_case("", &sandbox, TOOL_HOOK, command).with_exit_code(None);
        (0..5).map(|_| case.measure_duration()).min()
    };
    let slowest_command =
        SAMPLE_COMMANDS.lines().map(parse_command).max_by_key(measure_min_duration).unwrap();
    println!("\nThe slowest sample command is {slowest_command:?}.");
    let settings: Value = serde_json::from_str(&sandbox.read_file(".claude/settings.local.json")).unwrap();
    let hook_command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let edit_input =
        json!({"file_path": sandbox.root.join("src/lib.rs"), "old_string": "greeter", "new_string": "greet"});
    // Evicts a copy of the hook from the page cache. Reloaded from disk in small pages, it maps more slowly.
    let evict_script =
        "cp \"$(which gatehouse-pre-tool-use)\" ../hook; sync ../hook; dd if=../hook iflag=nocache count=0";
    sandbox.run_shell(evict_script).assert_success();
    let mut cases = vec![
        BenchmarkCase::new("`/bin/true`", &sandbox, "/bin/true"),
        create_bash_case("No loop", &sandbox_without_loop, TOOL_HOOK, TYPICAL_COMMAND),
        BenchmarkCase::new("Allowed Edit", &sandbox, TOOL_HOOK)
            .with_stdin(build_tool_payload(&sandbox, "Edit", edit_input)),
        create_bash_case("Allowed Bash", &sandbox, TOOL_HOOK, TYPICAL_COMMAND),
        create_bash_case(
            "The same, read back from disk",
            &sandbox,
            sandbox.parent_directory.join("hook").as_str(),
            TYPICAL_COMMAND,
        ),
        create_bash_case("Denied Bash, recorded", &sandbox, TOOL_HOOK, "rm -rf .gatehouse")
            .with_exit_code(Some(2)),
        create_bash_case("The slowest sample command", &sandbox, TOOL_HOOK, &slowest_command)
            .with_exit_code(None),
        BenchmarkCase::new("`sh -c /bin/true`", &sandbox, "sh -c /bin/true"),
        create_bash_case(
            "Allowed Bash as wired, under `sh -c`",
            &sandbox,
            &format!("sh -c {}", shlex::try_quote(hook_command).unwrap()),
            TYPICAL_COMMAND,
        ),
    ];
    cases.extend(options.peer.iter().enumerate().map(|(index, peer)| {
        create_bash_case(&format!("Peer {}", index + 1), &sandbox, peer, TYPICAL_COMMAND)
    }));
    run_benchmark("Tool calls", 1000, &cases);
}

fn benchmark_large_payloads(options: &BenchmarkOptions) {
    let sandbox = Sandbox::create_project_with_loop(&options.gatehouse, CONFIG);
    let generate_source =
        |byte_count: usize| "let greeting = format!(\"Hello, {name}\");\n".repeat(byte_count / 41);
    let write_payload = build_tool_payload(
        &sandbox,
        "Write",
        json!({"file_path": sandbox.root.join("src/big.rs"), "content": generate_source(10 << 20)}),
    );
    let cases = [
        BenchmarkCase::new("`dd` reading the 10 MiB payload into memory", &sandbox, "dd bs=16M")
            .with_stdin(&write_payload),
        BenchmarkCase::new("Write of 10 MiB", &sandbox, TOOL_HOOK).with_stdin(&write_payload),
        create_bash_case(
            "Bash with a heredoc of 1 MB",
            &sandbox,
            TOOL_HOOK,
            &format!("cat >src/big.rs <<'END'\n{}END", generate_source(1_000_000)),
        ),
    ];
    run_benchmark("Large payloads", 50, &cases);

    let transcript_line = json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": generate_source(2000)}]}});
    let transcript_line = format!("{transcript_line}\n");
    sandbox.write_file("../transcript.jsonl", &transcript_line.repeat((50 << 20) / transcript_line.len()));
    let transcript_field = json!({"transcript_path": sandbox.parent_directory.join("transcript.jsonl")});
    let cases = [
        BenchmarkCase::new("`wc -l` of a transcript of 50 MiB", &sandbox, "wc -l ../transcript.jsonl"),
        create_stop_case("Stop, with that transcript", &sandbox, 16)
            .with_stdin(sandbox.build_payload("Stop", transcript_field)),
    ];
    run_benchmark("A long session", 30, &cases);
}

fn commit_generated_files(sandbox: &Sandbox, file_count: usize) {
    (0..file_count).for_each(|file| {
        sandbox.write_file(&format!("src/{}/{file}.rs", file / 100), &format!("// {file}\n"))
    });
    // `sleep 1` makes the index newer than the files; otherwise every `git status` rehashes them (racy git).
    sandbox
        .run_shell("git config gc.auto 0; sleep 1; git add -A; git commit -qm Files; git repack -qad")
        .assert_success();
}

fn benchmark_repository(options: &BenchmarkOptions, file_count: usize, run_count: usize) {
    let reviewer = "[reviewer]\nkind = 'command'\ncommand = ['cat', '../reviewer/accept.json']";
    let sandbox = Sandbox::create_project(&options.gatehouse, &format!("{CONFIG}\n{reviewer}"));
    commit_generated_files(&sandbox, file_count);
    options.peer_setup.iter().for_each(|script| drop(sandbox.run_shell(script).assert_success()));
    let create_status_case = || BenchmarkCase::new("`git status`", &sandbox, "git status --porcelain");
    let start_case =
        BenchmarkCase::new("`start`, with `cat` as reviewer", &sandbox, "gatehouse start docs/plan.md");
    run_benchmark(
        &format!("Start, {file_count} files"),
        run_count / 3,
        &[create_status_case(), start_case.with_setup(|| drop(sandbox.run_gatehouse(&["cancel"])))],
    );

    let refresh_index_script = "sleep 1; git update-index -q --refresh";
    sandbox
        .run_shell(&format!(
            "echo more >>src/lib.rs; git commit -qam One; echo more >>src/lib.rs; git add -A; {refresh_index_script}"
        ))
        .assert_success();
    let mut cases =
        vec![create_status_case(), BenchmarkCase::new("Pre-commit hook", &sandbox, "gatehouse-pre-commit")];
    cases
        .extend(options.commit_peer.iter().map(|peer| BenchmarkCase::new("Pre-commit peer", &sandbox, peer)));
    run_benchmark(&format!("Commit, {file_count} files"), run_count, &cases);
    sandbox.run_shell("git commit -qm Two").assert_success();
    let end_user_turn = || drop(sandbox.run_stop_hook());
    let cases = [
        create_status_case(),
        // A stop directly after a prompt would not be evaluated, because the turn changed nothing.
        create_stop_case("Stop, all gates, small diff", &sandbox, 16).with_setup(end_user_turn),
        BenchmarkCase::new("`check`", &sandbox, "gatehouse check").with_exit_code(Some(16)),
        BenchmarkCase::new("Prompt", &sandbox, "gatehouse-session-hook")
            .with_stdin(sandbox.build_payload("UserPromptSubmit", json!({"prompt": "Go"}))),
        BenchmarkCase::new("`status`", &sandbox, "gatehouse status --json"),
        BenchmarkCase::new("`log`", &sandbox, "gatehouse log"),
        BenchmarkCase::new("`audit`", &sandbox, "gatehouse audit"),
        BenchmarkCase::new("`report`", &sandbox, "gatehouse report --html ../report.html"),
    ];
    run_benchmark(&format!("Hooks and commands, {file_count} files"), run_count, &cases);
    end_user_turn();
    let cases = [
        BenchmarkCase::new("`/bin/true`", &sandbox, "/bin/true"),
        create_bash_case("Allowed Bash", &sandbox, TOOL_HOOK, "git add -A"),
    ];
    run_benchmark(&format!("Tool call, {file_count} files"), 300, &cases);

    let round_count = Cell::new(0);
    let prepare_next_round = || {
        // Alternates the criterion's status on each review, so that stall detection does not end the loop.
        let mut review_verdict = build_verdict("continue", &[]);
        review_verdict["criteria"][0]["status"] =
            json!(["met", "unmet"][round_count.replace(round_count.get() + 1) % 2]);
        sandbox.write_file("../reviewer/accept.json", &review_verdict.to_string());
        sandbox.commit_round();
    };
    run_benchmark(
        &format!("Reviewed stop, {file_count} files"),
        run_count / 3,
        &[
            create_status_case(),
            create_stop_case("Stop, with `cat` as reviewer", &sandbox, 3).with_setup(prepare_next_round),
        ],
    );

    let history_script = "for n in $(seq 500); do git commit -q --no-verify --allow-empty -m $n; done";
    sandbox.run_shell(&format!("for file in src/[0-9]/*.rs; do echo more >>$file; done; git commit -qam Many; {history_script}; {refresh_index_script}")).assert_success();
    run_benchmark(
        &format!("Large diff, {file_count} files"),
        run_count,
        &[
            create_status_case(),
            create_stop_case("Stop, 1,000 files changed in 500 commits", &sandbox, 16),
            BenchmarkCase::new("Pre-commit hook, after those changes", &sandbox, "gatehouse-pre-commit"),
        ],
    );
}

fn benchmark_long_ledger(options: &BenchmarkOptions) {
    let [short_ledger, long_ledger] = [10, 100_000].map(|entry_count| {
        let sandbox = Sandbox::create_project_with_loop(&options.gatehouse, CONFIG);
        sandbox.run_bash_hook("ls").assert_success();
        sandbox.run_bash_hook("git push").assert_exit_code(13);
        let mut ledger = sandbox.read_file(".git/gatehouse/ledger.jsonl").into_bytes();
        let mut denial: LedgerEntry = serde_json::from_value(sandbox.read_ledger().pop().unwrap()).unwrap();
        let mut chain = HashChain { seq: denial.seq, head: denial.hash.clone().unwrap() };
        (chain.seq..entry_count).for_each(|_| ledger.extend(chain.append_entry(&mut denial).unwrap()));
        std::fs::write(sandbox.root.join(".git/gatehouse/ledger.jsonl"), ledger).unwrap();
        sandbox.run_shell("rm -r ~/.local/state/gatehouse/*; gatehouse resume").assert_success();
        sandbox
    });
    let tool_cases = [
        create_bash_case("After 10 entries", &short_ledger, TOOL_HOOK, "ls"),
        create_bash_case("After 100,000", &long_ledger, TOOL_HOOK, "ls"),
    ];
    run_benchmark("A tool call and the ledger's length", 500, &tool_cases);
    run_benchmark(
        "A stop and the ledger's length",
        100,
        &[
            create_stop_case("After 10 entries", &short_ledger, 16),
            create_stop_case("After 100,000", &long_ledger, 16),
        ],
    );
}

fn benchmark_large_plans(options: &BenchmarkOptions) {
    let sandbox = Sandbox::create_project(&options.gatehouse, CONFIG);
    let create_plan_case = |name: &str, byte_count: usize| {
        let mut plan = PLAN.to_owned();
        for number in (3..).take_while(|number| number * 128 < byte_count) {
            let _ = writeln!(
                plan,
                "- AC-{number:<6}: It greets **every** caller by the name in `config`.\n  - Positive: a known name is used as it was given."
            );
        }
        sandbox.write_file(&format!("../{byte_count}.md"), &plan);
        BenchmarkCase::new(name, &sandbox, &format!("gatehouse plan check --json ../{byte_count}.md"))
    };
    run_benchmark(
        "Reading a plan",
        15,
        &[create_plan_case("400 KiB", 400 << 10), create_plan_case("4 MiB", 4 << 20)],
    );
}
