//! What a client reviewer can read. The client is a script that prints every file that it is directed to.

use gate_testkit::exit_codes::CONTINUE;
use gate_testkit::sandbox::{Sandbox, assert_contains_all};

use crate::GATEHOUSE;

const CONFIG: &str = "base_branch = 'main'\n[reviewer]\nkind = 'claude'\n[[check]]\nname = 'hidden'\nrun = 'true'\n\
    sealed = true\nfiles = ['cases', 'untracked-cases']";

#[test]
fn client_reads_no_ignored_or_sealed_file() {
    let mut sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    let parent = sandbox.parent_directory.clone();
    let client_script = format!(
        r#"#!/bin/sh
cat >{parent}/seen
find -L "$(sed -n 's/^The repository: //p' {parent}/seen)" -type f -exec cat {{}} + >>{parent}/seen
printf '{{"is_error": false, "result": "Fine.", "structured_output": %s}}' "$(cat {parent}/reviewer/accept.json)"
"#
    );
    sandbox.write_file("../bin/claude", &client_script);
    sandbox.environment[0].1.insert_str(0, &format!("{parent}/bin:"));
    sandbox.run_shell("chmod +x ../bin/claude; git init -q; mkdir cases").assert_success();
    sandbox.populate_project(CONFIG);
    let setup_script = "mkdir build; echo PRIVATE-ignored >build/key; echo PRIVATE-sealed >cases/a
        ln -s \"$PWD/build/key\" key-link; ln -s \"$PWD/cases\" cases-link; echo public-committed >notes
        git add -A; git commit -qm Cases; echo PRIVATE-untracked-sealed >untracked-cases; echo draft-text >draft";
    sandbox.run_shell(setup_script).assert_success();
    let read_client_input = || {
        let input = sandbox.read_file("../seen");
        assert_contains_all(&input, &["public-committed", "A link to"]);
        assert!(!input.contains("PRIVATE"), "{input}");
        input
    };

    sandbox.run_gatehouse(&["ask", "What is here?"]).assert_success();
    assert!(read_client_input().contains("draft-text"));

    sandbox.run_gatehouse(&["start", "docs/plan.md", "--skip-impl"]).assert_success();
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    let input = read_client_input();
    assert!(input.contains("+public-committed") && !input.contains("draft-text"), "{input}");
}
