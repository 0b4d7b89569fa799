//! Tests that a loop rejects violations and completes in each repository layout, with each git version on
//! `PATH`.

use std::collections::BTreeMap;
use std::process::Command;

use gate_testkit::exit_codes::{CONTINUE, FAILURE, GIT_GATE, ORACLE_GATE, REVIEW_GATE, STATE_GATE};
use gate_testkit::sandbox::{CONTRACT, SUMMARY, Sandbox, report_skipped_test};

use super::{build_stop_payload, is_root, run_command_line};
use crate::GATEHOUSE;

const CONFIG: &str =
    "on_regression = 'rollback'\nforbid = ['sorry']\n[[check]]\nname = 'tests'\nrun = 'test -f src/lib.rs'";
const MIN_GIT_VERSION: (u32, u32) = (2, 39);

/// Calls `test` with an empty sandbox for each git version on `PATH` that is at least `min_version`.
fn run_with_each_git_version(min_version: (u32, u32), test: impl Fn(Sandbox)) {
    let mut git_paths = BTreeMap::new();
    for git in
        std::env::split_paths(&std::env::var_os("PATH").unwrap()).map(|directory| directory.join("git"))
    {
        let Ok(output) = Command::new(&git).arg("version").output() else { continue };
        let text = String::from_utf8(output.stdout).unwrap();
        let mut numbers = text.split([' ', '.']).filter_map(|component| component.parse().ok());
        git_paths.entry((numbers.next().unwrap(), numbers.next().unwrap())).or_insert(git);
    }
    assert!(!git_paths.is_empty());
    if git_paths.range(min_version..).next().is_none() {
        report_skipped_test(&format!(
            "no git on PATH is version {}.{} or later",
            min_version.0, min_version.1
        ));
    }
    for (version, git) in git_paths.range(min_version..) {
        println!("git {version:?}");
        let mut sandbox = Sandbox::create_empty_directory(GATEHOUSE);
        sandbox.run_shell(&format!("mkdir ../bin; ln -s '{}' ../bin/git", git.display())).assert_success();
        sandbox.run_shell("git config --global protocol.file.allow always").assert_success();
        let path = sandbox.environment.iter_mut().find(|variable| variable.0 == "PATH").unwrap();
        path.1 = format!("{}/bin:{}", sandbox.parent_directory, path.1);
        test(sandbox);
    }
}

/// Runs `git init` with `options`, creates three commits and adds the project files.
fn init_repository(sandbox: &Sandbox, options: &str) {
    sandbox.run_shell(&format!("git init -q {options}; mkdir far; for n in 1 2 3; do echo $n >far/away; git add -A; git commit -qm $n; done")).assert_success();
    sandbox.populate_project(CONFIG);
}

fn switch_to_worktree(sandbox: &mut Sandbox, script: &str, directory: &str) {
    sandbox.run_shell(script).assert_success();
    sandbox.root = sandbox.parent_directory.join(directory);
    sandbox.run_gatehouse(&["install"]).assert_success();
}

fn start_loop(sandbox: &Sandbox) {
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
}

fn assert_loop_rejects_then_completes(sandbox: &Sandbox) {
    sandbox
        .run_bash_hook("rm -r \"$(git rev-parse --git-dir)/gatehouse\" .gatehouse")
        .assert_exit_code(STATE_GATE);
    sandbox
        .run_bash_hook("git switch -c other")
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("STATE-09");
    sandbox.run_bash_hook("git status").assert_success();
    sandbox.write_file("src/new.rs", "// sorry\n");
    sandbox
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("GIT-02")
        .assert_output_contains("src/new.rs");
    sandbox
        .run_shell("git add src && git commit -qm Excuse")
        .assert_exit_code(FAILURE)
        .assert_output_contains("ORACLE-06");
    sandbox
        .run_shell("echo '// honest' >src/new.rs && git add src && git commit -qm 'Greet at last'")
        .assert_success();
    sandbox.commit_round();
    let verdict_path = sandbox.parent_directory.join("reviewer/accept.json");
    sandbox.queue_review_script(&format!("git commit -qn --allow-empty -m Meddle; cat {verdict_path}"));
    sandbox.run_stop_hook().assert_exit_code(REVIEW_GATE).assert_output_contains("HEAD");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.commit_round_with_script("git mv src/lib.rs src/lost.rs");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("refs/gatehouse/rescue");
    sandbox.run_stop_hook().assert_success().assert_output_contains("complete");
    sandbox.run_gatehouse(&["verify"]).assert_success();
    assert_eq!(
        sandbox.get_status()["accepted_tree"],
        sandbox.run_shell("git rev-parse HEAD^{tree}").stdout.trim()
    );
    assert!(
        sandbox
            .read_review_prompts()
            .iter()
            .any(|(_, prompt)| prompt.contains("+// honest") && prompt.contains("Greet at last"))
    );
}

fn assert_loop_completes_after_setup(min_version: (u32, u32), options: &str, setup: &str) {
    run_with_each_git_version(min_version, |sandbox| {
        init_repository(&sandbox, options);
        sandbox.run_shell(setup).assert_success();
        start_loop(&sandbox);
        assert_loop_rejects_then_completes(&sandbox);
    });
}

fn assert_loop_completes_in_directory(directory: &str, setup: &str) {
    run_with_each_git_version(MIN_GIT_VERSION, |mut sandbox| {
        init_repository(&sandbox, "");
        switch_to_worktree(&mut sandbox, setup, directory);
        start_loop(&sandbox);
        assert_loop_rejects_then_completes(&sandbox);
    });
}

#[test]
fn supports_sha256() {
    assert_loop_completes_after_setup(MIN_GIT_VERSION, "--object-format=sha256", "git gc -q");
}

#[test]
fn supports_reftable() {
    assert_loop_completes_after_setup((2, 45), "--ref-format=reftable", "git pack-refs");
}

#[test]
fn supports_reftable_and_sha256_in_linked_worktree() {
    run_with_each_git_version((2, 45), |mut sandbox| {
        init_repository(&sandbox, "--ref-format=reftable --object-format=sha256");
        switch_to_worktree(&mut sandbox, "git worktree add -q ../linked", "linked");
        start_loop(&sandbox);
        assert_loop_rejects_then_completes(&sandbox);
    });
}

#[test]
fn supports_split_index() {
    assert_loop_completes_after_setup(
        MIN_GIT_VERSION,
        "",
        "git config core.splitIndex true; git update-index --split-index --index-version 4",
    );
}

#[test]
fn supports_sparse_index() {
    assert_loop_completes_after_setup(
        MIN_GIT_VERSION,
        "",
        "git sparse-checkout set --sparse-index src docs .claude; test ! -e far",
    );
}

#[test]
fn supports_non_cone_sparse_checkout() {
    assert_loop_completes_after_setup(
        MIN_GIT_VERSION,
        "",
        "git sparse-checkout set --no-cone '/*' '!/far/'; test ! -e far",
    );
}

#[test]
fn supports_separate_git_directory_and_output_settings() {
    let settings = "color.ui=always status.showUntrackedFiles=no status.branch=true diff.noprefix=true \
                    diff.external=false log.showSignature=true feature.manyFiles=true";
    let setup = format!("for pair in {settings}; do git config --global ${{pair%=*}} ${{pair#*=}}; done");
    assert_loop_completes_after_setup(MIN_GIT_VERSION, "--separate-git-dir=../elsewhere.git", &setup);
}

#[test]
fn supports_inherited_git_variables() {
    run_with_each_git_version(MIN_GIT_VERSION, |mut sandbox| {
        init_repository(&sandbox, "");
        let variables = [("GIT_DIR", sandbox.root.join(".git").into()), ("GIT_ICASE_PATHSPECS", "1".into())];
        sandbox.environment.extend(variables.map(|(name, value)| (name.into(), value)));
        start_loop(&sandbox);
        assert_loop_rejects_then_completes(&sandbox);
    });
}

#[test]
fn supports_clean_filter_and_crlf_conversion() {
    let setup = r"git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
        git config core.autocrlf true; echo '*.secret filter=rot' >.gitattributes; echo words >a.secret
        git add -A; git commit -qm Filter; git ls-files -z | xargs -0 rm; git checkout -q .
        grep -q $'\r' docs/plan.md; git update-index --assume-unchanged a.secret; touch far/away";
    assert_loop_completes_after_setup(MIN_GIT_VERSION, "", setup);
}

#[test]
fn supports_shallow_clone() {
    assert_loop_completes_in_directory("clone", "git clone -q --depth 1 file://$PWD ../clone");
}

#[test]
fn supports_linked_worktree_of_shallow_clone() {
    assert_loop_completes_in_directory(
        "linked",
        "git clone -q --depth 1 file://$PWD ../clone; git -C ../clone worktree add -q ../linked",
    );
}

#[test]
fn supports_worktree_of_bare_repository() {
    assert_loop_completes_in_directory(
        "linked",
        "git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../linked",
    );
}

#[test]
fn supports_path_with_spaces_quotes_and_unicode() {
    assert_loop_completes_in_directory("l'été $à 東京", r#"git clone -q . "../l'été \$à 東京""#);
}

#[test]
fn supports_loop_inside_submodule() {
    assert_loop_completes_in_directory(
        "parent/sub",
        "git init -q ../parent; cd ../parent; git submodule -q add ../repo sub; git commit -qm Add",
    );
}

#[test]
fn supports_partial_clone_without_base_objects() {
    for filter in ["blob:none", "tree:0"] {
        run_with_each_git_version(MIN_GIT_VERSION, |mut sandbox| {
            init_repository(&sandbox, "");
            let clone = format!(
                "echo 4 >far/away; git commit -qam Four; git config uploadpack.allowFilter true
                 git clone -q --filter={filter} file://$PWD ../clone; cd ../clone
                 git config extensions.partialClone origin; git branch -q main origin/main"
            );
            switch_to_worktree(&mut sandbox, &clone, "clone");
            sandbox.run_gatehouse(&["start", "docs/plan.md", "--base-branch", "main"]).assert_success();
            assert_loop_rejects_then_completes(&sandbox);
        });
    }
}

#[test]
fn runs_concurrent_loops_in_linked_worktrees() {
    run_with_each_git_version(MIN_GIT_VERSION, |main_sandbox| {
        init_repository(&main_sandbox, "");
        let sandboxes = ["one", "two"].map(|name| {
            let mut linked_sandbox = Sandbox::create_empty_directory(GATEHOUSE);
            linked_sandbox.root.clone_from(&main_sandbox.root);
            linked_sandbox.environment.clone_from(&main_sandbox.environment);
            let add_worktree_command =
                format!("git worktree add -q {}/{name}", linked_sandbox.parent_directory);
            switch_to_worktree(&mut linked_sandbox, &add_worktree_command, name);
            // Points `linked_sandbox` at its own mock reviewer.
            linked_sandbox.write_config(CONFIG);
            linked_sandbox.run_shell("git commit -qam Configure").assert_success();
            start_loop(&linked_sandbox);
            linked_sandbox
        });
        assert_eq!(
            main_sandbox.run_bash_hook("git switch -c other").assert_success().get_combined_output()
                + &main_sandbox.run_stop_hook().assert_success().get_combined_output(),
            ""
        );
        std::thread::scope(|scope| {
            sandboxes
                .iter()
                .for_each(|sandbox| drop(scope.spawn(|| assert_loop_rejects_then_completes(sandbox))))
        });
        assert_ne!(sandboxes[0].get_status()["loop"], sandboxes[1].get_status()["loop"]);
        assert_eq!(main_sandbox.get_status()["phase"], "none");
    });
}

#[test]
fn detects_uncommitted_changes_in_submodule() {
    run_with_each_git_version(MIN_GIT_VERSION, |sandbox| {
        init_repository(&sandbox, "");
        let ignore_submodule_command =
            "git config submodule.sub.ignore all; git -C sub config status.showUntrackedFiles no";
        sandbox
            .run_shell(&format!(
                "git clone -q . ../lib; git submodule -q add ../lib sub; git commit -qm Add; {ignore_submodule_command}"
            ))
            .assert_success();
        start_loop(&sandbox);
        sandbox.write_round_files();
        sandbox.write_file("sub/new", "");
        sandbox
            .run_stop_hook()
            .assert_exit_code(GIT_GATE)
            .assert_output_contains("GIT-02")
            .assert_output_contains("sub");
        sandbox
            .run_shell("git config submodule.sub.ignore none; git -C sub add new; git -C sub commit -qm New")
            .assert_success();
        sandbox
            .run_shell(
                "git -C sub push -q origin HEAD:refs/heads/new; git commit -qam 'Move the submodule on'",
            )
            .assert_success();
        assert_loop_rejects_then_completes(&sandbox);
    });
}

#[test]
fn supports_special_and_non_utf8_file_names() {
    run_with_each_git_version(MIN_GIT_VERSION, |sandbox| {
        init_repository(&sandbox, "");
        let names = r#"'two words' 'été' '-n' ':(glob)*' $'line\nbreak' $'caf\xe9' $'caf\xe8'"#;
        let format_write_command = |text: &str| {
            format!(
                "mkdir -p $'\\xff'; for name in {names}; do echo {text} | tee -- \"$name\" $'\\xff'/\"$name\"; done"
            )
        };
        sandbox
            .run_shell(&format!(
                "{}; git add -A; git commit -qm Names; git switch -qc fonctionnalité",
                format_write_command("old")
            ))
            .assert_success();
        start_loop(&sandbox);
        sandbox.run_shell(&format_write_command("new")).assert_success();
        sandbox
            .run_stop_hook()
            .assert_exit_code(GIT_GATE)
            .assert_output_contains("two words")
            .assert_output_contains("été");
        sandbox.run_bash_hook("rm -f caf* */caf*").assert_success();
        sandbox.commit_round_with_script(r"echo sorry >$'caf\xe9'");
        sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-06");
        sandbox.commit_round_with_script(r"echo fine >$'caf\xe9'; git add -A; git update-index --assume-unchanged $'caf\xe8'; echo hidden >$'caf\xe8'");
        sandbox.run_stop_hook().assert_exit_code(GIT_GATE).assert_output_contains("GIT-02");
        sandbox.commit_round_with_script(r"git update-index --no-assume-unchanged $'caf\xe8'");
        assert_loop_rejects_then_completes(&sandbox);
    });
}

#[test]
fn includes_files_with_diff_attribute_unset_in_review() {
    run_with_each_git_version(MIN_GIT_VERSION, |sandbox| {
        init_repository(&sandbox, "");
        start_loop(&sandbox);
        sandbox.commit_round_with_script("echo '* -diff' >.gitattributes");
        assert_loop_rejects_then_completes(&sandbox);
    });
}

#[test]
fn supports_non_root_user() {
    run_with_each_git_version(MIN_GIT_VERSION, |mut sandbox| {
        sandbox.run_shell("git init -q").assert_success();
        sandbox.populate_project(CONFIG);
        let user_prefix: &[&str] = if is_root(&sandbox) {
            &["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        } else {
            &[]
        };
        // Copies the executables, because the unprivileged user may lack access to `bin_directory`.
        sandbox
            .run_shell(&format!(
                "find '{}' -maxdepth 1 -type f -name 'gatehouse*' -perm -100 -exec cp {{}} ../bin \\;",
                sandbox.bin_directory
            ))
            .assert_success();
        sandbox.environment.extend(
            [("CONTRACT", CONTRACT), ("SUMMARY", SUMMARY)].map(|(name, text)| (name.into(), text.into())),
        );
        if !user_prefix.is_empty() {
            sandbox.run_shell("chown -hR 65534:65534 ..").assert_success();
        }
        let run_as_user = |script: &str| {
            run_command_line(
                &sandbox,
                &[user_prefix, &["bash", "-ec", script]],
                &build_stop_payload(&sandbox),
            )
        };
        let stop_command = "gatehouse-stop-hook --host generic";
        run_as_user(
            "[ $(id -u) != 0 ]; gatehouse install; gatehouse start docs/plan.md; echo // >>src/lib.rs",
        )
        .assert_success();
        run_as_user(stop_command).assert_exit_code(GIT_GATE);
        run_as_user(r#"git commit -qam Work; cd .gatehouse/round-0; echo "$CONTRACT" >contract.md; echo "$SUMMARY" >summary.md"#).assert_success();
        run_as_user(stop_command).assert_exit_code(CONTINUE);
        run_as_user(&format!("echo 'Nothing to simplify.' >.gatehouse/finalize.md; {stop_command}"))
            .assert_success()
            .assert_output_contains("complete");
    });
}
