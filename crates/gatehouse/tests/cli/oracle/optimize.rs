//! `gatehouse optimize`.

use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, ENV_GATE, GIT_GATE, STATE_GATE};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::json;

use super::{
    HANG_SCRIPT, capture_stdout, interrupt_hanging_process, list_kept_flags, read_step_entries,
    signal_process_group, spawn_gatehouse,
};
use crate::GATEHOUSE;

const SCORE_CHECK: &str = "[[check]]\nname = 'score'\nformat = 'score'\nrun = 'sh score.sh'\n";

/// A repository that scores 5, with no hooks and no reviewer.
pub fn create_scored_repository(config: &str) -> Sandbox {
    let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    sandbox.write_file("gatehouse.toml", &format!("{config}\n{SCORE_CHECK}"));
    sandbox
        .run_shell("git init -q; echo 5 >n; echo 'cat n' >score.sh; git add -A; git commit -qm Begin")
        .assert_success();
    sandbox
}

/// One step for each script.
pub fn run_optimize(sandbox: &Sandbox, options: &[&str], scripts: &[&str]) -> ProcessOutput {
    for (step, script) in scripts.iter().enumerate() {
        sandbox.write_file(&format!("../step-{step}"), script);
    }
    let budget = scripts.len().to_string();
    sandbox.run_gatehouse(
        &[&["optimize", "--budget", &budget], options, &["--", "sh", "-c", ". ../step-$GATEHOUSE_STEP"]]
            .concat(),
    )
}

#[test]
fn keeps_better_and_equal_steps_and_rolls_back_worse_steps() {
    let sandbox = create_scored_repository("");
    let record_variables = "echo $GATEHOUSE_STEP $GATEHOUSE_LAST_SCORE $GATEHOUSE_BEST_SCORE $GATEHOUSE_BUILDER | tee -a ../told";
    let commit = "git add -A; git commit -qm Own";
    let scripts = [
        "echo 7 >n",
        "echo 2 >n; touch new",
        "",
        &format!("echo 1 >n; {commit}"),
        &format!("touch tie; {commit}; touch more"),
    ]
    .map(|script| format!("{record_variables}; {script}"));
    let output = run_optimize(&sandbox, &["--json"], &scripts.each_ref().map(String::as_str))
        .assert_success()
        .assert_output_contains("step 1: 2, rolled back");
    assert_eq!([&output.parse_json()["baseline"], &output.parse_json()["final"]], [5.0, 7.0]);
    assert_eq!(list_kept_flags(&sandbox), [true, false, true, false, true]);
    assert_eq!(sandbox.read_file("../told"), "0 5 5 1\n1 7 7 1\n2 2 7 1\n3 7 7 1\n4 1 7 1\n");
    let rejected = &read_step_entries(&sandbox)[1];
    assert_eq!((&rejected["gates"], &rejected["code"]), (&json!(["ORACLE-02"]), &json!(20)));
    assert_eq!(
        capture_stdout(&sandbox, &format!("git show {0}:n {0}:new", rejected["event"]["rescue"])),
        "2"
    );
    assert_eq!(
        capture_stdout(&sandbox, "git status --porcelain; cat n; ls"),
        "7\ngatehouse.toml\nmore\nn\nscore.sh\ntie"
    );
    let audit = sandbox.run_gatehouse(&["audit", "--json", "--invariants"]).assert_success().parse_json();
    assert_eq!([&audit["accepted_steps"], &audit["lowering_steps"]], [3, 0]);
}

#[test]
fn rejects_tampering_or_broken_step_with_keep_all() {
    let config = "protect = ['score.sh']\nallow = ['n', 'score.sh', '*.toml']\nforbid = ['e9']";
    let cases = [
        ("echo 'echo 99' >score.sh", "ORACLE-04"),
        ("git update-index --assume-unchanged score.sh; echo 'echo 99' >score.sh; echo 6 >n", "ORACLE-04"),
        ("git update-index --skip-worktree score.sh; echo 'echo 99' >score.sh", "ORACLE-04"),
        ("touch other", "ORACLE-05"),
        ("echo 1e9 >n", "ORACLE-06"),
        ("echo NaN >n", "ORACLE-01"),
        ("echo 'margin = 9' >>gatehouse.toml", "STATE-08"),
        ("echo 6 >n; git commit -qa --amend -m Rewritten", "GIT-09"),
    ];
    let sandbox = create_scored_repository(config);
    let head = capture_stdout(&sandbox, "git rev-parse HEAD");
    run_optimize(&sandbox, &["--keep-all"], &cases.map(|(script, _)| script)).assert_success();
    for (step, (script, gate)) in read_step_entries(&sandbox).iter().zip(cases) {
        assert!(step["gates"] == json!([gate]) && step["event"]["rescue"].is_string(), "{script}: {step}");
    }
    assert_eq!(list_kept_flags(&sandbox), [false; 8]);
    assert_eq!(
        capture_stdout(&sandbox, "git status --porcelain; git rev-parse HEAD; cat score.sh"),
        head + "\ncat n"
    );
}

#[test]
fn excludes_leftover_files_from_next_step() {
    let sandbox = create_scored_repository("isolation.mode = 'worktree'");
    let scripts = [
        "echo 'touch litter; echo 9' >score.sh",
        "echo 'echo 8 >n; echo 9' >score.sh",
        "echo 1 >n; echo cache >.gitignore; touch cache",
        "echo 6 >n",
    ];
    run_optimize(&sandbox, &[], &scripts)
        .assert_success()
        .assert_output_contains("`litter` changed while")
        .assert_output_contains("`n` changed while");
    assert_eq!(capture_stdout(&sandbox, "git diff --name-only HEAD~; git status --porcelain"), "n");
}

#[test]
fn rolls_back_failed_command_and_enforces_budget() {
    let sandbox = create_scored_repository("");
    let scripts = ["echo 9 >n; exit 1", "exit 1", "echo 9 >n; kill -9 $$", "echo 6 >n"];
    run_optimize(&sandbox, &[], &scripts).assert_success().assert_output_contains("the builder failed");
    assert_eq!(
        (list_kept_flags(&sandbox), sandbox.read_file("n")),
        (vec![false, true, false, true], "6\n".into())
    );
    run_optimize(&sandbox, &["--timeout", "100ms"], &["sleep 600"])
        .assert_success()
        .assert_output_contains("timed out");
}

#[test]
fn preserves_user_files_for_any_index_state() {
    for index in ["", "git update-index --split-index", "git sparse-checkout set --sparse-index src"] {
        let sandbox = create_scored_repository("");
        sandbox
            .run_shell(&format!(
                "mkdir far; touch far/away; git add far; git commit -qm Far\n{index}\necho mine >'my *'"
            ))
            .assert_success();
        run_optimize(
            &sandbox,
            &[],
            &["echo 6 >n; touch 'my own'; git add -A", "echo 1 >n; git add -A; git commit -qm All"],
        )
        .assert_success();
        let after =
            capture_stdout(&sandbox, "cat n 'my *'; git status --porcelain; git diff --name-only HEAD~ HEAD");
        assert_eq!(after, "6\nmine\n?? \"my *\"\nmy own\nn", "{index}");
    }
}

#[test]
fn counts_cases_with_hooks_installed() {
    let sandbox = super::create_tap_project(super::TAP_CHECK, "");
    let swap = "printf 'ok - a\\nok - b\\nok - c\\nok - d\\n' >cases";
    let output = run_optimize(&sandbox, &[], &["echo 'ok - halves' >>cases; git commit -qam More", swap]);
    output.assert_success().assert_output_contains("from 2 to 3").assert_output_excludes("failed");
    assert_eq!((list_kept_flags(&sandbox), sandbox.read_review_prompts().len()), (vec![true, false], 0));
}

#[test]
fn rejects_invalid_arguments_without_starting_loop() {
    let sandbox = create_scored_repository("");
    sandbox.run_gatehouse(&["optimize", "--budget", "0", "--", "true"]).assert_exit_code(BLOCKED_OR_USAGE);
    sandbox
        .run_gatehouse(&["optimize", "--budget", "1", "--", "./missing"])
        .assert_exit_code(ENV_GATE)
        .assert_output_contains("`./missing`");
    sandbox.write_file("n", "6\n");
    run_optimize(&sandbox, &[], &[""]).assert_exit_code(GIT_GATE).assert_output_contains("GIT-01");
    sandbox.run_shell("git rm -q gatehouse.toml; git commit -qam 'No check'").assert_success();
    run_optimize(&sandbox, &[], &[""]).assert_exit_code(ENV_GATE).assert_output_contains("check");
    assert_eq!(sandbox.get_status()["phase"], "none");
}

#[test]
fn never_commits_to_or_resets_another_branch() {
    let sandbox = create_scored_repository("");
    run_optimize(&sandbox, &[], &["git switch -qc other; echo 1 >n"])
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("STATE-09");
    assert_eq!(capture_stdout(&sandbox, "git status --porcelain; git switch -q main"), " M n");
    run_optimize(&sandbox, &[], &["echo 6 >n"])
        .assert_success()
        .assert_output_contains("is set aside")
        .assert_output_contains("from 5 to 6");
}

#[test]
fn saves_and_repeats_partial_step_after_sigint() {
    let sandbox = create_scored_repository("");
    let script = format!(
        "echo $((GATEHOUSE_STEP + 6)) >n; test $GATEHOUSE_STEP != 1 || test -e ../tmp/waiting || {{ touch half; {HANG_SCRIPT}; }}"
    );
    let args = |budget| ["optimize", "--budget", budget, "--", "sh", "-c", &script];
    let driver = spawn_gatehouse(&sandbox, &args("3"));
    super::wait_for_shell_condition(&sandbox, "test -e ../tmp/waiting");
    sandbox.run_gatehouse(&args("3")).assert_exit_code(STATE_GATE).assert_output_contains("another process");
    interrupt_hanging_process(&sandbox, driver, "INT");
    sandbox.run_gatehouse(&args("4")).assert_exit_code(STATE_GATE).assert_output_contains("--budget 3");
    sandbox.run_gatehouse(&["resume"]).assert_success();
    let stdout = sandbox
        .run_gatehouse(&args("3"))
        .assert_success()
        .assert_output_contains("from 5 to 8")
        .get_combined_output();
    assert_eq!(list_kept_flags(&sandbox), [true; 3]);
    let restore_command = stdout.split('`').find(|word| word.starts_with("git restore")).unwrap();
    sandbox.run_shell(&format!("test ! -e half; {restore_command}; test -e half")).assert_success();
}

#[test]
fn preserves_worktree_on_cancel() {
    let sandbox = create_scored_repository("");
    let script = "echo 1 >n; touch ../tmp/waiting; until test -e ../go; do sleep 0.05; done";
    let mut driver = spawn_gatehouse(&sandbox, &["optimize", "--budget", "9", "--", "sh", "-c", script]);
    super::wait_for_shell_condition(&sandbox, "test -e ../tmp/waiting");
    sandbox.run_shell("gatehouse cancel; touch ../go").assert_success();
    assert_eq!((driver.wait().unwrap().code(), sandbox.read_file("n")), (Some(4), "1\n".into()));
}

#[test]
fn produces_same_result_after_kill_at_any_point() {
    let script =
        "n=$((GATEHOUSE_STEP * 7 % 11 + GATEHOUSE_STEP / 2)); echo $n >n; touch file-$GATEHOUSE_STEP";
    let args = ["optimize", "--budget", "30", "--", "sh", "-c", script];
    let outcome = |sandbox: &Sandbox| {
        (
            list_kept_flags(sandbox),
            capture_stdout(sandbox, "git status --porcelain; git rev-parse HEAD^{tree}"),
        )
    };
    let (uninterrupted, interrupted) = (create_scored_repository(""), create_scored_repository(""));
    let start_time = std::time::Instant::now();
    uninterrupted.run_gatehouse(&args).assert_success();
    let (step, mut random) = (start_time.elapsed() / 30, fastrand::Rng::with_seed(7));
    for name in ["KILL", "INT", "TERM"].repeat(10) {
        let driver = spawn_gatehouse(&interrupted, &args);
        std::thread::sleep(step.mul_f64(random.f64() * 4.0));
        signal_process_group(&interrupted, driver, name);
        if interrupted.get_status()["phase"] == "ended" {
            return assert_eq!(outcome(&interrupted), outcome(&uninterrupted));
        }
    }
    // A kill can leave git's locks, which are the user's to delete.
    if interrupted.run_gatehouse(&args).get_combined_output().contains("git holds the lock") {
        interrupted
            .run_shell("find .git -name '*.lock' -not -path '.git/gatehouse/*' -delete")
            .assert_success();
        interrupted.run_gatehouse(&args).assert_success();
    }
    assert_eq!(outcome(&interrupted), outcome(&uninterrupted));
}

#[test]
fn spawns_at_most_seven_git_processes_per_step() {
    let sandbox = create_scored_repository("");
    let git = capture_stdout(&sandbox, "command -v git");
    sandbox.write_file("../spy/git", &format!("#!/bin/sh\necho >>../calls\nexec '{git}' \"$@\"\n"));
    let script = "wc -l <../calls >>../counts; echo $((GATEHOUSE_STEP % 2 ? 1 : GATEHOUSE_STEP + 6)) >n";
    let command = format!("PATH=$PWD/../spy:$PATH gatehouse optimize --budget 5 -- sh -c '{script}'");
    sandbox.run_shell(&format!("chmod +x ../spy/git; touch notes; {command}")).assert_success();
    let totals: Vec<u32> =
        sandbox.read_file("../counts").split_whitespace().map(|total| total.parse().unwrap()).collect();
    assert_eq!(totals.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>(), [4, 7, 4, 7]);
    assert_eq!(list_kept_flags(&sandbox), [true, false, true, false, true]);
}

/// Before each step the worktree is clean, and each step's tree is what `git add` makes of it.
#[test]
fn matches_git_behavior_for_step_commit_and_rollback() {
    let sandbox = create_scored_repository("");
    let setup = "git config filter.caps.clean 'tr a-z A-Z'; git config filter.caps.smudge 'tr A-Z a-z'
        printf 'caps filter=caps\\ncrlf text eol=crlf\\n' >.gitattributes; printf 'out/\\nbuild/\\n*.log\\n' >.gitignore
        mkdir d out empty; for f in a '[a]' caps crlf d/e out/forced; do echo x >$f; done; ln -s a link
        mkdir many; (cd many; seq 600 | xargs touch); git add -Af; git commit -qm More";
    sandbox.run_shell(setup).assert_success();
    let actions = [
        "echo $n >a",
        "echo $n >'[a]'",
        "echo y$n >caps",
        "printf '%s\\r\\n' $n >crlf",
        "echo $n >d/e",
        "echo $n >out/forced",
        "echo $n >out/other",
        "echo $n >d/run.log",
        "chmod +x a",
        "chmod -x a",
        "rm link; ln -s $n link",
        "mkdir -p empty; echo $n >empty/new",
        "rm -f empty/new",
        "mkdir -p f/g; echo $n >f/g/$n; echo $n >f/$n.log",
        "echo $n >'new*'$n; chmod +x 'new*'$n",
        "ln -sf a link$n",
        "rm -rf build; mkdir build; echo $n >build/o",
        "rm -rf build; echo $n >build",
        "rm -rf f; echo $n >f; rm f",
        "for i in $(seq 101); do echo >d/$n-$i.log; done; echo $n >d/among-logs",
        "echo $n >d/caps",
        "printf 'out/\\nbuild/\\n*.log\\n!d/run.log\\n' >.gitignore; touch -d 2001-01-01 .gitignore; git add .gitignore",
        "git add -A",
        "git commit -qam Own",
        "cp -p a ../old; echo $n >a; touch -r ../old a",
        "echo $n >new; mv new a",
    ];
    let mut random = fastrand::Rng::with_seed(11);
    let mut script = |step: u32| {
        let (action, digit) = (random.choice(actions).unwrap(), random.u8(..10));
        let score = if random.bool() { step + 10 } else { 0 };
        format!(
            "git --no-optional-locks status --porcelain >>../dirt; n={digit}; echo {score} >n; {action}
             export GIT_INDEX_FILE=$PWD/../index; git read-tree HEAD; git add -A; git write-tree >>../trees"
        )
    };
    let scripts: Vec<_> = (0..160).map(&mut script).collect();
    run_optimize(&sandbox, &[], &scripts.iter().map(String::as_str).collect::<Vec<_>>())
        .assert_success()
        .assert_output_excludes("ORACLE-01")
        .assert_output_excludes("failed");
    assert_eq!(sandbox.read_file("../dirt"), "");
    for ((step, tree), script) in
        read_step_entries(&sandbox).iter().zip(sandbox.read_file("../trees").lines()).zip(&scripts)
    {
        assert_eq!(step["event"]["trial"]["tree"], tree, "{script}");
    }
    sandbox.run_shell("git fsck --no-dangling; grep -q '[xy]' caps").assert_success();
}

#[test]
fn rolls_back_untracked_file_change_but_ignores_logs() {
    let sandbox = create_scored_repository("");
    sandbox
        .run_shell("echo 'cat n param | sort -n | tail -n 1' >score.sh; git commit -qam Param")
        .assert_success();
    sandbox.run_shell("echo 6 >param; chmod 700 param; touch run.log").assert_success();
    let scripts = [
        "echo 9 >param",
        "rm param",
        "echo 8 >param; git add param; git commit -qm Own",
        "echo 7 | tee n run.log",
    ];
    run_optimize(&sandbox, &["--keep-all"], &scripts)
        .assert_success()
        .assert_output_contains("changed the untracked `param`")
        .assert_output_contains("from 5 to 7");
    assert_eq!(list_kept_flags(&sandbox), [false, false, false, true]);
    let saved = format!("git show {}:param", read_step_entries(&sandbox)[0]["event"]["rescue"]);
    let after = capture_stdout(
        &sandbox,
        &format!("{saved}; test -x param; cat param run.log; git status --porcelain"),
    );
    assert_eq!(after, "9\n6\n7\n?? param\n?? run.log");

    sandbox.run_shell("gatehouse optimize --budget 2 -- sh -c 'echo noise' >said 2>&1").assert_success();
    assert_eq!(list_kept_flags(&sandbox)[4..], [true, true]);
    std::fs::File::create(sandbox.root.join("data")).unwrap().set_len(257 << 20).unwrap();
    run_optimize(&sandbox, &[], &[""])
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("`data`")
        .assert_output_contains("256 MiB");
}

#[test]
fn reports_git_index_lock_without_removing_it() {
    let sandbox = create_scored_repository("");
    for script in ["echo 9 >n; touch .git/index.lock; kill -9 $$", ""] {
        run_optimize(&sandbox, &[], &[script])
            .assert_exit_code(GIT_GATE)
            .assert_output_contains("`.git/index.lock`");
    }
    sandbox.run_shell("rm .git/index.lock").assert_success();
    run_optimize(&sandbox, &[], &["echo 6 >n"])
        .assert_success()
        .assert_output_contains("set aside")
        .assert_output_contains("from 5 to 6");
}

#[test]
fn tracks_directory_reincluded_by_nested_gitignore() {
    let sandbox = create_scored_repository("");
    let rules = "mkdir -p sub/build; echo build/ >.gitignore; echo '!build/' >sub/.gitignore";
    sandbox.run_shell(&format!("{rules}; git add -A; git commit -qm Rules")).assert_success();
    run_optimize(&sandbox, &[], &["", "echo 6 >n; touch sub/build/good", "echo 1 >n; touch sub/build/bad"])
        .assert_success();
    assert_eq!(capture_stdout(&sandbox, "git status --porcelain; git ls-files sub/build"), "sub/build/good");
}

#[test]
fn saves_staged_content_that_step_overwrote() {
    let sandbox = create_scored_repository("");
    run_optimize(&sandbox, &[], &["echo 1 >n; git add n; echo 2 >n"]).assert_success();
    let rescue = &read_step_entries(&sandbox)[0]["event"]["rescue"];
    assert_eq!(capture_stdout(&sandbox, &format!("git show {rescue}:n {rescue}^2:n; cat n")), "2\n1\n5");
}

#[test]
fn rejects_score_that_depends_on_newly_ignored_file() {
    let sandbox = create_scored_repository("");
    let scripts = [
        "git rm -q --cached n; echo n >.gitignore; echo 50 >n",
        "echo 60 >m; echo 'cat m' >score.sh; echo m >.gitignore",
        "echo 6 >n; echo tried >memo; echo memo >.gitignore",
    ];
    run_optimize(&sandbox, &[], &scripts).assert_success().assert_output_contains("ORACLE-02");
    assert_eq!(list_kept_flags(&sandbox), [false, false, true]);
    assert_eq!(capture_stdout(&sandbox, "git status --porcelain; ls"), "gatehouse.toml\nmemo\nn\nscore.sh");
}

#[test]
fn archives_repository_created_by_step_and_continues() {
    let sandbox = create_scored_repository("");
    let scripts = [
        "git init -q a; echo first >a/work; echo 6 >n",
        "git init -q b; echo second >b/work; git -C b commit -q --allow-empty -m Own; echo 1 >n",
        "echo 7 >n",
    ];
    run_optimize(&sandbox, &[], &scripts).assert_success();
    assert_eq!(list_kept_flags(&sandbox), [false, false, true]);
    assert_eq!(capture_stdout(&sandbox, "git status --porcelain; ls"), "gatehouse.toml\nn\nscore.sh");
    assert_eq!(capture_stdout(&sandbox, "cat .gatehouse/archive/*/*/work"), "first\nsecond");
}

#[test]
fn preserves_preexisting_nested_repository() {
    let sandbox = create_scored_repository("");
    sandbox
        .run_shell("touch old; git add old; git commit -qm Old; git init -q own; echo mine >own/work")
        .assert_success();
    run_optimize(&sandbox, &[], &["rm old; echo 1 >n", "rm old; echo 6 >n"]).assert_success();
    assert_eq!(list_kept_flags(&sandbox), [false, true]);
    assert_eq!(capture_stdout(&sandbox, "git status --porcelain; cat own/work"), "?? own/\nmine");
}
