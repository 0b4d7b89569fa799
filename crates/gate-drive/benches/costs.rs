//! Benchmarks `gatehouse optimize`: step overhead against a shell loop, 100,000 test cases and 1 GiB of output.
//!
//! `cargo bench -p gate-drive -- DIRECTORY`, where DIRECTORY contains the release executables and is
//! absolute or relative to the workspace root. Exits 1 if a target is missed.

use std::process::{ExitCode, Stdio};
use std::time::Instant;

use camino::Utf8Path;
use gate_testkit::sandbox::Sandbox;

const STEP_COUNT: u32 = 100;
const SAMPLE_COUNT: usize = 5;
/// Even steps raise the score and odd ones lower it, so that half are rolled back.
const EDIT_SCRIPT: &str = "echo $((GATEHOUSE_STEP % 2 ? 0 : GATEHOUSE_STEP + 2)) >n";
const ADD_FILE_SCRIPT: &str = "echo new >new-$GATEHOUSE_STEP";

#[derive(Clone, Copy)]
struct ResourceUsage {
    elapsed_ms: f64,
    /// Peak RSS of the largest process.
    peak_mebibytes: f64,
}

/// Measures `script` in a new repository populated by `setup_script`.
#[allow(unsafe_code, clippy::zombie_processes)]
fn measure_script(gatehouse: &str, check_config: &str, setup_script: &str, script: &str) -> ResourceUsage {
    let sandbox = Sandbox::create_empty_directory(gatehouse);
    sandbox.write_file("gatehouse.toml", &format!("[[check]]\nname = 'check'\n{check_config}\n"));
    sandbox
        .run_shell(&format!("git init -q; echo 1 >n\n{setup_script}\ngit add -A; git commit -qm Begin"))
        .assert_success();
    let start_time = Instant::now();
    let child = sandbox
        .create_command("sh", &["-ec", script])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut status = -1;
    // SAFETY: a zeroed `rusage` is valid, and both pointers outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &raw mut status, 0, &raw mut usage);
        usage
    };
    assert_eq!(status, 0, "{script}");
    let rss_units_per_mebibyte = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    ResourceUsage {
        elapsed_ms: start_time.elapsed().as_secs_f64() * 1e3,
        peak_mebibytes: usage.ru_maxrss as f64 / f64::from(rss_units_per_mebibyte),
    }
}

/// Returns the median sample of each of `variants`. Interleaves them, so that system load affects all equally.
fn measure_medians<T, const N: usize>(
    variants: [T; N],
    measure: impl Fn(&T) -> ResourceUsage,
) -> [ResourceUsage; N] {
    let mut samples: Vec<_> = (0..SAMPLE_COUNT).map(|_| variants.each_ref().map(&measure)).collect();
    std::array::from_fn(|variant_index| {
        samples.sort_by(|left, right| {
            left[variant_index].elapsed_ms.total_cmp(&right[variant_index].elapsed_ms)
        });
        samples[SAMPLE_COUNT / 2][variant_index]
    })
}

fn report_result(summary: String, is_target_met: bool) -> bool {
    println!("{summary}: {}", if is_target_met { "met" } else { "MISSED" });
    is_target_met
}

/// Compares the per-step overhead of `optimize` and of a shell loop, excluding the proposer and the scorer.
fn benchmark_step(gatehouse: &str, file_count: u32, adds_file: bool) -> bool {
    let (kind, propose_script) = if adds_file {
        ("adds", format!("{EDIT_SCRIPT}; {ADD_FILE_SCRIPT}"))
    } else {
        ("edits", EDIT_SCRIPT.into())
    };
    // `sleep 1` makes the index newer than the files; otherwise git rehashes them on every call (racy git).
    let setup_script = format!(
        "for i in $(seq {file_count}); do d=src/$((i / 50)); test -d $d || mkdir -p $d; echo $i >$d/$i; done; sleep 1"
    );
    let build_shell_loop = |commit: &str, reset: &str| {
        format!(
            "best=1; for step in $(seq 0 {}); do GATEHOUSE_STEP=$step sh -c '{propose_script}'; {commit}; score=$(sh -c 'cat n')
             if [ $score -ge $best ]; then best=$score; else {reset}; fi; done",
            STEP_COUNT - 1
        )
    };
    let scripts = [
        build_shell_loop(":", ":"),
        build_shell_loop("git add -A; git commit -qm Step", "git reset -q --hard HEAD~"),
        format!("gatehouse optimize --budget {STEP_COUNT} -- sh -c '{propose_script}'"),
    ];
    let [baseline, shell_loop, optimize] = measure_medians(scripts, |script| {
        measure_script(gatehouse, "run = 'cat n'\nformat = 'score'", &setup_script, script)
    });
    let [shell_loop, optimize] =
        [shell_loop, optimize].map(|usage| (usage.elapsed_ms - baseline.elapsed_ms) / f64::from(STEP_COUNT));
    let summary = format!(
        "A step that {kind} a file, of {file_count}: {optimize:.2} ms, the shell loop {shell_loop:.2} ms, {:.2} times",
        optimize / shell_loop
    );
    report_result(summary + " (target: 1, goal: 0.5)", optimize <= shell_loop)
}

/// Measures parsing and comparing test cases for a baseline, a kept step and a step that renames every case.
/// `name_template` is a replacement for `sed`, in which `\1` is a number and `\2` is its last digit.
fn benchmark_many_cases(gatehouse: &str, kind: &str, name_template: &str, rename_expression: &str) -> bool {
    let script = "gatehouse optimize --budget 2 -- sh -c 'echo $((GATEHOUSE_STEP + 2)) >n'";
    let check_config = "run = 'if grep -q 3 n; then cat ../renamed; else cat ../cases; fi'\nformat = 'tap'";
    let [small_run, large_run] = measure_medians([10_000, 100_000], |case_count| {
        let setup_script = format!(
            "(echo 1..{case_count}; seq {case_count} | sed -E 's/(.*)(.)/ok - tests::parser::{name_template}/') >../cases
             sed -E '{rename_expression}' ../cases >../renamed"
        );
        measure_script(gatehouse, check_config, &setup_script, script)
    });
    let ratio = large_run.elapsed_ms / small_run.elapsed_ms;
    let summary = format!(
        "100,000 {kind} cases: {:.0} ms and {:.0} MiB; 10,000: {:.0} ms; {ratio:.1} times (target: 12 times, 200 MiB)",
        large_run.elapsed_ms, large_run.peak_mebibytes, small_run.elapsed_ms
    );
    report_result(summary, ratio <= 12.0 && large_run.peak_mebibytes < 200.0)
}

fn benchmark_large_output(gatehouse: &str) -> bool {
    let [small_output, large_output] = [1 << 20, 1 << 30].map(|byte_count| {
        let check_config =
            format!("run = 'yes {} | head -c {byte_count}; echo; cat n'\nformat = 'score'", "x".repeat(79));
        measure_script(gatehouse, &check_config, "", "gatehouse optimize --budget 1 -- true")
    });
    let summary = format!(
        "1 GiB of output: {:.0} ms and {:.1} MiB; 1 MiB of it: {:.1} MiB (target: within 1 MiB)",
        large_output.elapsed_ms, large_output.peak_mebibytes, small_output.peak_mebibytes
    );
    report_result(summary, large_output.peak_mebibytes < small_output.peak_mebibytes + 1.0)
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let bin_directory = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'))
        .unwrap_or("target/release".into());
    let gatehouse =
        Utf8Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(bin_directory).join("gatehouse");
    assert!(gatehouse.is_file(), "{gatehouse} is missing: run `cargo build --release`");
    let gatehouse = gatehouse.as_str();
    let step_results = [(10, false), (10, true), (5000, false), (5000, true)]
        .map(|(file_count, adds_file)| benchmark_step(gatehouse, file_count, adds_file));
    let case_results = [
        ("plain", r"reads_the_sample_\1\2", "s/reads/skips/"),
        // Functions of ten rows each, whose positions all change.
        ("grouped", r"reads_the_sample_\1[args\2-\2 kB]", r"s/args0/args9/;t;s/args[1-9]/args0/"),
    ]
    .map(|(kind, name_template, rename)| benchmark_many_cases(gatehouse, kind, name_template, rename));
    let results = [&step_results[..], &case_results, &[benchmark_large_output(gatehouse)]].concat();
    ExitCode::from(u8::from(results.contains(&false)))
}
