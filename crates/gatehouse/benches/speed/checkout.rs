//! Times a stop that updates the checkout and runs a check that does nothing.

use std::cell::Cell;

use gate_testkit::exit_codes::CONTINUE;
use gate_testkit::sandbox::{Sandbox, build_verdict};

use crate::harness::{BenchmarkCase, run_benchmark};
use crate::{BenchmarkOptions, CONFIG, create_stop_case};

const TRACKED_FILE_COUNT: usize = 20_000;
const DEPENDENCY_FILE_COUNT: usize = 30_000;
const RUN_COUNT: usize = 15;

pub fn benchmark_checkout(options: &BenchmarkOptions) {
    let reviewer = "[reviewer]\nkind = 'command'\ncommand = ['cat', '../reviewer/accept.json']";
    let config = format!("{CONFIG}\n[[check]]\nname = 'nothing'\nrun = 'true'\n{reviewer}");
    let sandbox = Sandbox::create_project(&options.gatehouse, &config);
    for index in 0..TRACKED_FILE_COUNT {
        sandbox.write_file(&format!("src/{}/{index}.js", index / 50), &format!("// {index}\n"));
    }
    for index in 0..DEPENDENCY_FILE_COUNT {
        sandbox.write_file(&format!("node_modules/{}/{index}.js", index / 10), &format!("// {index}\n"));
    }
    let commit_script = "echo node_modules >>.gitignore; git config gc.auto 0; sleep 1; git add -A; git commit -qm Files; git repack -qad";
    sandbox.run_shell(&format!("{commit_script}; gatehouse start docs/plan.md")).assert_success();
    let round_count = Cell::new(0);
    let prepare_next_round = || {
        // Alternates the criterion's status on each review, so that stall detection does not end the loop.
        let mut verdict = build_verdict("continue", &[]);
        verdict["criteria"][0]["status"] =
            ["met", "unmet"][round_count.replace(round_count.get() + 1) % 2].into();
        sandbox.write_file("../reviewer/accept.json", &verdict.to_string());
        sandbox.commit_round();
    };
    let create_reference = || {
        BenchmarkCase::new(
            "`git status` and `find`",
            &sandbox,
            "sh -c 'git status --porcelain; find node_modules'",
        )
    };
    let title = format!("{TRACKED_FILE_COUNT} tracked and {DEPENDENCY_FILE_COUNT} dependency files");
    let cases = [
        create_reference(),
        create_stop_case("Stop, with `cat` as reviewer", &sandbox, CONTINUE).with_setup(prepare_next_round),
        BenchmarkCase::new("`check`", &sandbox, "gatehouse check").with_setup(|| sandbox.commit_round()),
    ];
    run_benchmark(&title, RUN_COUNT, &cases);
    // Timed separately, because its writes would slow the cases that follow it.
    let clone_case = BenchmarkCase::new(
        "A fresh clone and copy",
        &sandbox,
        "sh -c 'git clone -q . ../clone; cp -a node_modules ../clone'",
    );
    run_benchmark(
        &title,
        3,
        &[create_reference(), clone_case.with_setup(|| drop(sandbox.run_shell("rm -rf ../clone")))],
    );
}
