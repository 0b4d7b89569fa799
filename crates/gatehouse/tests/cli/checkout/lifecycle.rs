//! The checkout's updates, its recovery from damage, and its removal.

use std::fmt::Write;

use gate_testkit::exit_codes::ORACLE_GATE;
use gate_testkit::sandbox::Sandbox;

use super::{assert_round_accepted, create_project, get_checkout_root, start_passing_loop};

/// Prints the type, executable bit, link target and checksum of each entry outside `.git` and `.gatehouse`.
const LIST_TREE: &str = r"find . -name .git -prune -o -name .gatehouse -prune -o -name .claude -prune \
    -o -type f -exec cksum {} \; -perm -100 -print -o -type l -print -exec readlink {} \; -o -type d -print | sort";
const DEPENDENCIES: &str = "echo node_modules >>.gitignore; mkdir -p node_modules/a/b node_modules/c a/b c
    for file in {node_modules/,}{a/x,a/b/x,c/x}; do echo $file >$file; done";

fn count_checkouts(sandbox: &Sandbox) -> usize {
    sandbox.parent_directory.join("home/.local/state/gatehouse/checkouts").read_dir().unwrap().count()
}

/// Returns a script that changes a few random paths under the directories in `prefixes`.
fn generate_mutations(random: &mut fastrand::Rng, prefixes: &[&str], outside_directory: &str) -> String {
    let mut script = String::new();
    for _ in 0..4 {
        let mut choose_path = || {
            let name = random.choice(["a", "a/b", "a/x", "a/b/x", "c", "c/x", "d", "d/x"]).unwrap();
            format!("{}{name}", random.choice(prefixes).unwrap())
        };
        let (path, other_path, value) = (choose_path(), choose_path(), random.u32(..10));
        let mutation = match random.u32(..8) {
            0 => format!("rm -rf {path}"),
            1 => format!("rm -rf {path}; echo {value} >{path}"),
            2 => format!("rm -rf {path}; mkdir -p {path}; echo {value} >{path}/x"),
            3 => format!("rm -rf {path}; ln -s {outside_directory} {path}"),
            4 => format!("mv {path} swap; mv {other_path} {path}; mv swap {other_path}; rm -rf swap"),
            5 => format!("test -f {path} && chmod +x {path}"),
            6 => format!("mkdir -p {path}/new; touch {path}/new/x"),
            _ => format!(
                "test -f {path} && cp -p {path} swap && printf {value} 1<>{path} && touch -r swap {path}; rm -f swap"
            ),
        };
        // The script itself must not write through a symlink.
        writeln!(script, "find {{node_modules/,}}{{a,c,d}} -type l | grep -q . || {{ {mutation}; }} || true")
            .unwrap();
    }
    format!("exec 2>/dev/null; set +e\n{script}set -e")
}

#[test]
fn matches_commit_and_dependencies_after_random_changes() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sandbox = create_project("", "sh ../tmp/list >../tmp/actual", DEPENDENCIES);
        sandbox.write_file("../tmp/list", LIST_TREE);
        sandbox.write_file("../outside/x", "outside\n");
        let outside_directory = sandbox.parent_directory.join("outside");
        start_passing_loop(&sandbox);
        for step in 0..8 {
            let damage = generate_mutations(&mut random, &["", "node_modules/"], outside_directory.as_str());
            sandbox.run_shell(&format!("cd '{}'\n{damage}", get_checkout_root(&sandbox))).assert_success();
            let edits = generate_mutations(&mut random, &[""], outside_directory.as_str());
            sandbox.commit_round_with_script(&format!(
                "find a c d -type l -delete || true\n{edits}\ngit add -A; git clean -qfd"
            ));
            sandbox.run_gatehouse(&["check"]).assert_success();
            let expected = sandbox.run_shell(LIST_TREE).stdout;
            assert_eq!(
                sandbox.read_file("../tmp/actual"),
                expected,
                "seed {seed}, step {step}\n{damage}\n{edits}"
            );
            assert_eq!(sandbox.run_shell("cd ../outside; find .; cat x").stdout, ".\n./x\noutside\n");
        }
    }
}

#[test]
fn rewrites_only_changed_files() {
    let sandbox = create_project(
        "",
        "ls -i src/lib.rs a/x node_modules/c/x >../tmp/inodes; ls -l --full-time a/x >>../tmp/inodes",
        DEPENDENCIES,
    );
    start_passing_loop(&sandbox);
    let list_unchanged = || sandbox.run_shell("grep -v lib.rs ../tmp/inodes").stdout;
    let before = list_unchanged();
    sandbox.commit_round();
    assert_round_accepted(&sandbox);
    assert_eq!(list_unchanged(), before);
}

#[test]
fn refuses_check_that_changes_tracked_file() {
    let sandbox = create_project(
        "",
        "touch litter src/lib.rs; test ! -e active || echo '// formatted' >>src/lib.rs",
        "",
    );
    start_passing_loop(&sandbox);
    sandbox.commit_round_with_script("touch active");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`src/lib.rs` changed while the checks ran");
    assert_eq!(sandbox.run_shell("git status --porcelain").stdout, "");
}

#[test]
fn passes_nothing_after_interrupted_update() {
    // The filter stands in for a kill or a full disk: it fails after `a.txt` is written and before `z.txt` is.
    for fault in ["kill -9 $(cat ../tmp/hook) $PPID", "exit 1"] {
        let sandbox = create_project("", "grep 1 z.txt && grep 1 node_modules/c/y", &format!(
            "{DEPENDENCIES}; echo 1 | tee a.txt m.data z.txt node_modules/c/y; echo '*.data filter=faulty' >.gitattributes
            git config filter.faulty.clean cat; git config filter.faulty.required true
            git config filter.faulty.smudge 'test ! -e ../tmp/armed || {{ {fault}; }}; cat'"
        ));
        start_passing_loop(&sandbox);
        sandbox
            .commit_round_with_script("echo 2 | tee a.txt m.data z.txt node_modules/c/y; touch ../tmp/armed");
        let payload = sandbox.build_payload("Stop", serde_json::json!({})).to_string();
        let script = "echo $$ >../tmp/hook; exec gatehouse-stop-hook --host generic";
        let output =
            sandbox.run_program("sh", &["-c", script], payload.as_bytes()).assert_output_excludes("finalize");
        assert_ne!(output.exit_code, 0);
        sandbox.run_shell("rm ../tmp/armed").assert_success();
        sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("now fails");
        sandbox.commit_round_with_script("echo 1 >z.txt");
        assert_round_accepted(&sandbox);
    }
}

#[test]
fn uses_temporary_checkout_if_state_directory_is_unusable() {
    let sandbox = create_project("", "grep x node_modules/c/x && test ! -e broken", DEPENDENCIES);
    start_passing_loop(&sandbox);
    sandbox.commit_round_with_script(
        "cd ../home/.local/state/gatehouse; rm -rf checkouts; touch checkouts; cd -; touch a/y",
    );
    sandbox.run_gatehouse(&["check"]).assert_success();
    assert!(get_checkout_root(&sandbox).starts_with(sandbox.parent_directory.join("tmp").as_str()));
    sandbox.commit_round_with_script("touch broken");
    sandbox.run_gatehouse(&["check"]).assert_exit_code(ORACLE_GATE);
}

#[test]
fn removes_checkouts_of_deleted_and_uninstalled_worktrees() {
    let sandbox = create_project("", "true", "");
    sandbox
        .run_shell("git worktree add -q -b side ../side; cd ../side; gatehouse install; gatehouse start docs/plan.md")
        .assert_success();
    assert_eq!(count_checkouts(&sandbox), 1);
    let side_checkout = get_checkout_root(&sandbox);
    sandbox.run_shell("git worktree remove --force ../side").assert_success();
    start_passing_loop(&sandbox);
    assert!(!std::path::Path::new(&side_checkout).exists());
    assert_eq!(count_checkouts(&sandbox), 1);
    sandbox.run_shell("gatehouse cancel; gatehouse uninstall").assert_success();
    assert_eq!(count_checkouts(&sandbox), 0);
}
