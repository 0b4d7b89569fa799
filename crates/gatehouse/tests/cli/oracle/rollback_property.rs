//! Random steps on random worktrees are rolled back to the same bytes and modes, and all that they
//! wrote is in the rescue ref or the archive that the message names.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use gate_testkit::exit_codes::ORACLE_GATE;
use gate_testkit::sandbox::Sandbox;

use super::optimize::{create_scored_repository, run_optimize};
use super::{capture_stdout, create_tap_project, read_step_entries, start_loop};

const CREATE_TRACKED_FILES_SCRIPT: &str = r"mkdir -p app/src; echo a >app/src/a; echo lib >lib; echo conf >conf; chmod 600 conf
    ln -s lib link; echo '* text=auto' >.gitattributes
    printf '.env\n*.csv\n/app/data\n/clone\n' >>.gitignore; git add -A; git commit -qm Files";
const ADD_SUBMODULE_SCRIPT: &str = "git init -q ../origin; echo s >../origin/s; git -C ../origin add s; git -C ../origin commit -qm S
    git -c protocol.file.allow=always submodule -q add ../origin sub; git commit -qm Submodule; echo e >sub/.git-note
    git -C sub config core.excludesFile $PWD/../ignore; echo .git-note >../ignore";
const USER_FILES: [&str; 8] = [
    "echo key >.env; chmod 600 .env",
    r"printf 'a\r\n' >data.csv",
    r"mkdir -p app/data/empty; printf 'b\r\n' >app/data/db; chmod 700 app/data",
    "echo notes >app/notes; chmod 750 app/notes",
    r"echo latin >$'app/caf\xe9' || true",
    "ln -s missing dangling; ln -s ../lib app/link.csv",
    "git init -q clone; echo c >clone/c; git -C clone add c; git -C clone commit -qm C",
    "git init -q own; echo o >own/o; git -C own add o; git -C own commit -qm O",
];
/// `w PATH` writes unique content, and `r PATH` creates a repository. An action may fail.
const SHELL_FUNCTIONS: &str = r#"i=0; w() { i=$((i + 1)); printf "written-$STEP-$i$2\n" >"$1"; }
    r() { rm -rf "$1"; git init -q "$1" && w "$1/file" && git -C "$1" add file && git -C "$1" commit -qm R; }"#;
const STEP_ACTIONS: [&str; 22] = [
    "w lib",
    "w conf",
    "w new",
    r"w crlf '\r'",
    r#"w "$(printf 'new\351')""#,
    "mkdir -p d/e; w d/e/f",
    "echo other >.gitignore",
    "echo hidden >>.gitignore; w hidden",
    "git mv app web",
    "mv app moved; ln -s moved app",
    "rm -rf app; w app",
    "git clean -qffdx -e .gatehouse",
    "git add -Af -- . ':!.gatehouse'",
    "git add -A; git commit -qnm Step",
    "rm -rf lib; mkdir lib; w lib/inner.csv",
    "r lib",
    "r nested",
    "w sub/s; w sub/new",
    "w sub/s; git -C sub commit -qam Step",
    "git rm -qf sub",
    "mv clone clone2; mv own own2; mv .env renamed",
    "mkdir -p keys; w keys/id_rsa",
];
/// A loop refuses these before the checks, unless the work is committed and registered.
const COMMIT_ALL: &str = "for d in lib nested clone clone2 own own2; do git config -f .gitmodules submodule.$d.path $d; done
    test ! -e sub/.git || { git -C sub add -A; git -C sub commit -qm Step; }; git add -A; git commit -qnm All";

type WorktreeSnapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

/// The mode and content of everything under `root`. A `.git` directory counts as its `HEAD`.
fn take_snapshot(root: &Path) -> WorktreeSnapshot {
    let (mut snapshot, mut pending) = (WorktreeSnapshot::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let content = if metadata.is_symlink() {
            path.read_link().unwrap().as_os_str().as_bytes().to_vec()
        } else if metadata.is_file() {
            fs::read(&path).unwrap()
        } else if path.ends_with(".git") {
            fs::read(path.join("HEAD")).unwrap()
        } else {
            let children = path.read_dir().unwrap().map(|child| child.unwrap().path());
            pending.extend(children.filter(|child| !child.ends_with(".gatehouse")));
            Vec::new()
        };
        snapshot.insert(path.strip_prefix(root).unwrap().to_owned(), (metadata.mode(), content));
    }
    snapshot
}

fn populate_worktree(sandbox: &Sandbox, random: &mut Rng) {
    let user_files = USER_FILES.into_iter().filter(|_| random.u8(..5) > 0);
    sandbox
        .run_shell(
            &[CREATE_TRACKED_FILES_SCRIPT, ADD_SUBMODULE_SCRIPT]
                .into_iter()
                .chain(user_files)
                .collect::<Vec<_>>()
                .join("\n"),
        )
        .assert_success();
}

/// The script ends by listing, in `../written`, the unique content that is then in the worktree.
fn generate_step(random: &mut Rng, index: usize, last_action: &str) -> String {
    let actions: Vec<_> = (0..4).map(|_| random.choice(STEP_ACTIONS).unwrap()).collect();
    format!(
        "set +e; STEP={index}; {SHELL_FUNCTIONS}\n{}\necho 1 >n; {last_action}
         grep -rah --exclude-dir=.git --exclude-dir=.gatehouse ^written-$STEP- . >../written; true",
        actions.join("\n")
    )
}

fn assert_rolled_back(sandbox: &Sandbox, expected: &WorktreeSnapshot, message: &str, script: &str) {
    let actual = take_snapshot(sandbox.root.as_std_path());
    let paths = expected.keys().chain(actual.keys());
    let differences: Vec<_> = paths.filter(|path| expected.get(*path) != actual.get(*path)).collect();
    assert!(differences.is_empty(), "{differences:?} differ after\n{script}\n{message}");
    let rescue_ref =
        read_step_entries(sandbox).last().unwrap()["event"]["rescue"].as_str().unwrap().to_owned();
    assert!(message.contains(&rescue_ref), "{message}");
    let mut search = format!("git grep -ah ^written- {rescue_ref} || true");
    if message.contains("rescue ref of the same name: `sub`") {
        search += &format!("; git -C sub grep -ah ^written- {rescue_ref} || true");
    }
    if let Some(archive) = message.split('`').find(|word| word.starts_with(".gatehouse/archive/")) {
        search += &format!("; grep -rah ^written- {archive} || true");
    }
    let saved = sandbox.run_shell(&search).assert_success().stdout;
    for content in sandbox.read_file("../written").split_inclusive('\n') {
        assert!(saved.contains(content), "{content:?} is lost after\n{script}\n{message}");
    }
    assert_eq!(capture_stdout(sandbox, "git status --porcelain -uno"), "", "{script}");
}

fn list_seeds() -> std::ops::Range<u64> {
    0..std::env::var("GATEHOUSE_TEST_SEEDS").map_or(3, |count| count.parse().unwrap())
}

#[test]
fn restores_random_worktrees_in_optimize() {
    for seed in list_seeds() {
        let (sandbox, mut random) = (create_scored_repository(""), Rng::with_seed(seed));
        populate_worktree(&sandbox, &mut random);
        let expected = take_snapshot(sandbox.root.as_std_path());
        for index in 0..6 {
            let script = generate_step(&mut random, index, "");
            let message = run_optimize(&sandbox, &[], &[&script]).assert_success().get_combined_output();
            assert_rolled_back(&sandbox, &expected, &message, &script);
        }
    }
}

#[test]
fn restores_random_worktrees_on_regression() {
    for seed in list_seeds() {
        let config =
            "on_regression = 'rollback'\nmax_repeats = 20\n[[check]]\nname = 'tests'\nrun = 'grep -q 5 n'";
        let (sandbox, mut random) = (create_tap_project(config, "echo 5 >n"), Rng::with_seed(100 + seed));
        populate_worktree(&sandbox, &mut random);
        start_loop(&sandbox);
        let expected = take_snapshot(sandbox.root.as_std_path());
        for index in 0..6 {
            // `git clean -x` would also delete the installed hooks.
            let script = generate_step(&mut random, index, COMMIT_ALL)
                .replace("-e .gatehouse", "-e .gatehouse -e .claude");
            sandbox.run_shell(&script).assert_success();
            sandbox.write_round_files();
            let output = sandbox.run_stop_hook();
            assert_eq!(output.exit_code, ORACLE_GATE, "{script}\n{}", output.get_combined_output());
            assert_rolled_back(&sandbox, &expected, &output.get_combined_output(), &script);
        }
    }
}
