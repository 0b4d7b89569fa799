//! What the checkout contains besides the commit: dependencies, data, git metadata and siblings.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};

use super::{assert_round_accepted, create_project, start_passing_loop};

#[test]
fn provides_dependencies_data_tags_submodules_and_siblings() {
    let command = "set -ex; . ./.env; test \"$DATA\" = \"$PWD/data\"; grep 1 data/a.csv ../shared/b lib/c; \
                   test -s large/file; test \"$(basename \"$PWD\")\" = repo; test -z \"$(git status --porcelain)\"; \
                   git describe --tags --dirty | grep -v dirty | grep ^v1.2; git -C lib rev-parse HEAD; \
                   test \"$(cd node_modules/absolute; pwd -P)\" = \"$PWD/src\"; \
                   test \"$(cd node_modules/relative; pwd -P)\" = \"$PWD/src\"; \
                   test -e settings.py; test ! -e dist; test ! -e api_pb2.py; test ! -e node_modules/.vite; ! truncate -s 0 large/file";
    let sandbox = create_project(
        "",
        command,
        r#"printf '%s\n' .env data large node_modules dist settings.py '*_pb2.py' >>.gitignore
        mkdir -p data large dist node_modules/.vite ../shared; echo 1 | tee data/a.csv ../shared/b dist/a.js settings.py api_pb2.py
        echo "DATA=$PWD/data" >.env; truncate -s 300M large/file; ln -s "$PWD/src" node_modules/absolute; ln -s ../src node_modules/relative
        git init -q ../library; echo 1 >../library/c; git -C ../library add c; git -C ../library commit -qm Add
        git -c protocol.file.allow=always submodule -q add ../library lib; git tag -am Release v1.2"#,
    );
    start_passing_loop(&sandbox);
    sandbox.commit_round_with_script(
        "echo 2 >data/a.csv; echo DATA=other >.env; echo 11 >lib/c; git -C lib commit -qam Edit",
    );
    assert_round_accepted(&sandbox);
    sandbox.commit_round_with_script("echo 2 >lib/c; git -C lib commit -qam Break");
    sandbox.run_shell("echo 2 >../shared/b; echo 1 >data/a.csv").assert_success();
    sandbox.run_gatehouse(&["check"]).assert_success();
    sandbox.run_shell(&format!("grep 2 '{}/lib/c'", super::get_checkout_root(&sandbox))).assert_success();
}

#[test]
fn runs_setup_only_when_manifest_changes() {
    let setup = "setup = 'echo run >>../tmp/setups; mkdir -p deps; cp package.json deps/installed'";
    let sandbox = create_project(
        setup,
        "cmp package.json deps/installed && echo >>deps/installed",
        "echo 1 >package.json",
    );
    let count_setups = || sandbox.read_file("../tmp/setups").lines().count();
    start_passing_loop(&sandbox);
    sandbox.commit_round();
    sandbox.run_gatehouse(&["check"]).assert_success();
    assert_eq!(count_setups(), 1);
    sandbox.commit_round_with_script("echo 2 >package.json");
    sandbox.run_gatehouse(&["check"]).assert_success();
    sandbox.complete_loop();
    assert_eq!(count_setups(), 2);
    assert!(!sandbox.root.join("deps").exists());

    let script = "git clone -q . ../teammate; cd ../teammate; git fetch -q origin 'refs/gatehouse/*:refs/gatehouse/*'; gatehouse verify";
    sandbox.run_shell(script).assert_success();
}

#[test]
fn reruns_setup_that_builds_for_each_commit() {
    for output_path in ["dist/value", "generated/value.py"] {
        let setup = format!("setup = 'mkdir $(dirname {output_path}); cat val* >{output_path}'");
        let sandbox = create_project(&setup, &format!("grep 1 {output_path}"), "echo 1 >value");
        start_passing_loop(&sandbox);
        sandbox.commit_round_with_script("echo 2 >value");
        sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("now fails");
    }
}

#[test]
fn reports_failed_setup_with_its_output() {
    let sandbox = create_project(
        "setup = 'cat package.json; grep -q valid package.json'",
        "true",
        "echo valid >package.json",
    );
    start_passing_loop(&sandbox);
    sandbox.commit_round_with_script("echo no-such-package >package.json");
    let output = sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
    output.assert_output_contains("the setup failed").assert_output_contains("no-such-package");
}

#[test]
fn names_missing_input_and_its_setting_at_start() {
    let setup_script = "echo generated >>.gitignore; mkdir generated; echo 'x = 1' >generated/api.py";
    let sandbox = create_project("", "python3 -c 'import generated.api'", setup_script);
    let output = sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_exit_code(ORACLE_GATE);
    output.assert_output_contains("needs `generated`").assert_output_contains(r#"copy = ["generated"]"#);
    sandbox
        .run_shell("printf '[isolation]\\ncopy = [\"generated\"]\\n' >>gatehouse.toml; git commit -qam Copy")
        .assert_success();
    start_passing_loop(&sandbox);

    sandbox.commit_round_with_script("echo 'raise SystemExit(1)' >generated/api.py");
    sandbox.run_gatehouse(&["check"]).assert_success();
    sandbox.run_with_confirmation("gatehouse amend").assert_success().assert_output_contains("copied again");
    sandbox.run_gatehouse(&["check"]).assert_exit_code(ORACLE_GATE);
}

#[test]
fn starts_with_failing_check_that_lacks_nothing() {
    let sandbox = create_project("", "test -e feature", "mkdir build; touch build/unrelated");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.commit_round_with_script("touch feature");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn refuses_start_if_check_reads_worktree() {
    let sandbox = create_project("", "sh suite.sh", r#"echo "grep -qs greeter $PWD/src/lib.rs" >suite.sh"#);
    let output = sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_exit_code(ORACLE_GATE);
    output.assert_output_contains("reads the worktree").assert_output_contains("mode = \"worktree\"");
}

#[test]
fn refuses_start_if_command_names_worktree() {
    let sandbox = create_project("", "true", "");
    for (settings, command) in
        [("", "! grep -r TODO ROOT/src"), ("isolation.sandbox = false", "cd ROOT && true")]
    {
        let command = command.replace("ROOT", sandbox.root.as_str());
        sandbox.write_config(&format!("{settings}\n[[check]]\nname = 'tests'\nrun = '{command}'"));
        let output = sandbox.run_shell("git commit -qam Configure; gatehouse start docs/plan.md");
        output.assert_exit_code(ORACLE_GATE).assert_output_contains("reads the worktree");
    }
}

#[test]
fn installs_uncommitted_manifest_in_dry_run() {
    let setup = "setup = 'mkdir -p deps; cp package.json deps'";
    let sandbox = create_project(setup, "cmp package.json deps/package.json", "echo 1 >package.json");
    start_passing_loop(&sandbox);
    sandbox.write_file("package.json", "2");
    sandbox.run_gatehouse(&["check"]).assert_output_contains("GIT-02").assert_output_excludes("ORACLE");
}

#[test]
fn hides_sealed_files_of_other_worktrees() {
    let sealed_check =
        "[[check]]\nname = 'hidden'\nrun = 'grep quagga cases/a'\nsealed = true\nfiles = ['cases']";
    let setup_script =
        "mkdir cases; echo quagga >cases/a; git add cases; git commit -qm Cases; git worktree add -q ../side";
    start_passing_loop(&create_project(
        sealed_check,
        "cat ../side/src/lib.rs && ! cat ../side/cases/a",
        setup_script,
    ));
}

#[test]
fn hides_committed_sealed_files_from_other_checks() {
    let sealed_check =
        "[[check]]\nname = 'hidden'\nrun = 'grep quagga cases/a'\nsealed = true\nfiles = ['cases']";
    let command =
        "git describe --tags && test ! -e cases && ! git show HEAD:cases/a && ! git log -p | grep quagga";
    let sandbox = create_project(sealed_check, command, "mkdir cases; echo quagga >cases/a; git tag v1");
    start_passing_loop(&sandbox);
    sandbox.complete_loop();
    sandbox.run_shell("! grep -rx quagga ../home/.local/state").assert_success();
}
