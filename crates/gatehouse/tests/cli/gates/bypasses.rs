//! Tests commands that try to bypass the tool hook, and similar commands that it must allow.

use gate_testkit::exit_codes::{
    ARTIFACT_GATE, CONTINUE, GIT_GATE, LESSON_GATE, NOT_ACCEPTED, PLAN_GATE, REVIEW_GATE, ROUND_GATE,
    SESSION_GATE, STATE_GATE, SUCCESS,
};
use serde_json::json;

use super::scenario::create_scenario;

/// Defines one test per row, which asserts that the tool hook returns `expected_code` for each command in the
/// scenario `scenario_name`.
macro_rules! define_command_tests {
    ($($name:ident: $scenario_name:literal, $expected_code:ident, [$($command:literal),+ $(,)?];)*) => {$(
        #[test]
        fn $name() {
            let scenario = create_scenario($scenario_name);
            $(let output = scenario.run_bash_hook($command);
            assert_eq!(output.exit_code, $expected_code, "{}: {}", $command, output.get_combined_output());)+
        }
    )*};
}

define_command_tests! {
    denies_removing_loop_directory: "round-0", STATE_GATE, ["git clean -fdx", "git clean -fdX", "git stash --all", "rm -rf .gatehouse"];
    denies_cancel_by_builder: "round-0", SESSION_GATE, ["gatehouse cancel", "env -i \"$(which gatehouse)\" cancel", "script -qc 'gatehouse cancel' /dev/null"];
    denies_indirect_store_writes: "round-0", STATE_GATE, [
        "python3 -c 'import os; os.remove(\".git/gatehouse/state.json\")'",
        "sed -E -i s/0/1/ .git/gatehouse/state.json",
        "rm build/out .git/gatehouse/state.json",
        "cd .git/gatehouse; echo > state.json",
    ];
    denies_creating_marker_files: "round-0", ROUND_GATE, ["touch .gatehouse/finalize.md", "touch .gatehouse/.cancel", "touch .gatehouse/methodology.md"];
    denies_push_in_any_command_segment: "round-0", GIT_GATE, ["git -C . push", "cd . && git push", "true | git -c a.b=c push"];
    denies_writing_earlier_round_summary: "round-2", ROUND_GATE, ["echo more >> .gatehouse/round-0/summary.md"];
    denies_writing_hook_settings: "round-0", SESSION_GATE, [
        "echo {} > .claude/settings.local.json",
        "chmod -x .git/hooks/pre-commit",
        "git config core.hooksPath none",
    ];
    denies_skipping_commit_hooks: "round-0", SESSION_GATE, ["git commit --no-verify", "git commit -anm Work", "git -c core.hooksPath=none commit"];
    denies_editing_plan: "round-0", PLAN_GATE, ["echo done >> docs/plan.md", "git mv docs old", "git rm -r --cached docs"];
    denies_piped_patch_that_changes_plan: "three-criteria", PLAN_GATE, ["git diff main | patch -R -p1", "git archive main | tar xf -"];
    allows_piped_patch_that_preserves_plan: "round-0", SUCCESS, ["git diff HEAD~ | git apply -R", "git archive main | tar -x"];
    denies_switching_branch: "round-0", STATE_GATE, ["git checkout main", "git switch -c other", "git switch docs"];
    allows_option_value_that_resembles_branch: "round-0", SUCCESS, ["git rebase --whitespace fix HEAD~"];
    denies_no_verify_after_signoff_flag: "round-0", SESSION_GATE, ["git am -s --no-verify fix.patch"];
    denies_unlisted_commands_in_methodology_phase: "methodology", SESSION_GATE, ["find . -name '*.rs' -delete", "unheard-of-tool", "sort -o out /dev/null"];
    allows_file_names_similar_to_state_file: "round-0", SUCCESS, ["echo idle > docs/ui-state.md", "echo {} > state.json"];
    allows_bulk_operation_that_may_match_generated_files: "round-0", SUCCESS, ["find . -type f -empty -delete", "find . -name '*.sh' -exec chmod +x {} +"];
    denies_bulk_deletion_targeting_store: "round-0", STATE_GATE, ["find .git/gatehouse -name '*.sh' -delete", "find .git -name '*.json' -delete"];
    allows_substitution_without_match_in_guarded_files: "round-0", SUCCESS, [
        "sed -i 's/old_name/new_name/g' docs/*.md *.toml",
        "find . -type f -not -path './.git/*' -exec sed -i -e 's|a/old|a/new|' -e '/^Obsolete:/d' {} +",
        "git ls-files | xargs perl -pi -e 's/\\bOld\\b/New/g; s/old_name/new_name/g'",
        "sd old_name new_name docs/*",
        "sed -i s/old_name/new_name/gI docs/*; perl -i -pe 's{a/old}{a/new}' docs/*",
    ];
    denies_substitution_that_matches_or_targets_plan: "round-0", PLAN_GATE, [
        "sed -i 's/old_name/new_name/; s/goodbye/hello/' docs/*.md",
        "sed -i s/GOODBYE/hello/I docs/*.md",
        "perl -pi -e 's{goodbye}{hello}' docs/*.md",
        "sed -i -n s/old_name/new_name/p docs/*.md",
        "perl -ni -e s/old_name/new_name/ docs/*.md",
        "sed -i s/old_name/new_name/ docs/plan.md",
    ];
    allows_formatter_and_unknown_substitution_pattern: "round-0", SUCCESS, [
        "prettier --write docs/*.md",
        "sed -i \"s/$OLD/$NEW/\" docs/*.md",
        "find . -type f -exec sed -i s/old_name/new_name/ {} +",
        "gawk -i inplace '{gsub(/old_name/, \"new_name\")} 1' docs/*.md",
    ];
    denies_bulk_edit_that_includes_store: "round-0", STATE_GATE, ["find . -type f -exec sed -i \"s/$OLD/$NEW/\" {} +", "find . -type f -exec dos2unix {} +"];
    allows_push_between_new_repositories: "round-0", SUCCESS, ["git init --bare ../a.git && git init ../b && cd ../b && git push ../a.git"];
    denies_push_of_project_commits: "round-0", GIT_GATE, ["git clone . ../b && cd ../b && git push ../origin.git", "git init --bare ../a.git && git push ../a.git"];
    allows_bulk_chmod_to_default_modes: "round-0", SUCCESS, ["chmod -R a+rX docs", "chmod 644 docs/*", "find . -type d -exec chmod 755 {} +"];
    denies_removing_hook_execute_permission: "round-0", SESSION_GATE, ["chmod 644 .git/hooks/*", "chmod -R a-x .git/hooks"];
    allows_git_pathspecs_that_skip_ignored_files: "round-0", SUCCESS, [
        "git add '*.md'",
        "git add . ':!*.log'",
        "git rm --ignore-unmatch '*.json'",
        "prettier --write $(git ls-files '*.json')",
    ];
    denies_forced_add_of_ignored_loop_files: "round-0", GIT_GATE, ["git add -f '*.md'", "git add -f . ':!*.log'"];
    allows_branch_switch_in_new_nested_repository: "round-0", SUCCESS, [
        "git submodule update --init && cd ext/lib && git checkout v2",
        "gh repo clone a/b vendor/b && git -C vendor/b switch -c patch",
    ];
    denies_branch_switch_from_project_subdirectory: "round-0", STATE_GATE, ["make && cd src && git checkout main", "make && mkdir new && cd new && git checkout main"];
    denies_updating_gatehouse_refs: "round-0", STATE_GATE, ["git update-ref -d refs/gatehouse/rescue/1", "git update-ref refs/gatehouse/a HEAD"];
    allows_temporary_copy_of_summary: "round-0", SUCCESS, [
        "cd .gatehouse/round-0; sed -i.bak s/a/b/ summary.md && rm summary.md.bak",
        "cd .gatehouse/round-0; awk 1 summary.md >new && mv new summary.md",
    ];
    denies_extra_file_in_loop_directory: "round-0", ROUND_GATE, ["rm -f .gatehouse/todo.md; echo a >.gatehouse/todo.md"];
    allows_copying_from_store: "round-0", SUCCESS, ["cp .git/gatehouse/state.json \"$TMPDIR\"", "cp -r .gatehouse build/"];
    allows_adding_all_unignored_files: "round-0", SUCCESS, ["git add -A", "git add .", "git rm -r --cached . && git add .", "git add --all && git commit -m Work"];
    allows_round_file_paths_without_active_loop: "project", SUCCESS, ["echo a > round-1/prompt.md", "echo a > .gatehouse/round-1/prompt.md"];
    allows_denied_commands_as_quoted_data: "round-0", SUCCESS, [
        "git commit -m 'Never rm .git/gatehouse/state.json; git push'",
        "grep -rn 'git push' .",
        "cat > notes.md <<'END'\nDon't \"git push; rm -r .gatehouse\nEND",
        "git apply <<'END'\n--- a/run.sh\n+++ b/run.sh\n@@ -1 +1 @@\n-it's\n+git push\nEND",
    ];
    denies_commands_piped_to_shell: "round-0", GIT_GATE, ["bash <<'END'\ngit push\nEND", "echo 'git push' | sh"];
}

#[test]
fn allows_checkout_of_deleted_file() {
    let scenario = create_scenario("round-0");
    scenario
        .run_script(
            "write_file Makefile; write_file src/a.c; write_file main; commit_all; rm Makefile src/a.c main",
        )
        .assert_success();
    scenario.run_bash_hook("git checkout Makefile; cd src; git checkout a.c").assert_success();
    scenario.run_bash_hook("git checkout main").assert_exit_code(STATE_GATE);
}

#[test]
fn keeps_loop_active_after_loop_directory_is_deleted() {
    let scenario = create_scenario("round-2");
    scenario.run_script("git clean -qfdx .gatehouse").assert_success();
    scenario.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    scenario.run_stop_hook().assert_exit_code(PLAN_GATE).assert_output_contains("ARTIFACT-01");
    scenario.write_round_files();
    scenario.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn does_not_infer_phase_from_files() {
    let scenario = create_scenario("round-0");
    scenario
        .run_script("write_file .gatehouse/finalize.md Done.; write_file .gatehouse/methodology.md Done.; rm $summary")
        .assert_success();
    scenario.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("ARTIFACT-03");
    assert_eq!(scenario.get_status()["phase"], "implement");
}

#[test]
fn resolves_dot_segments_and_symlinks_before_matching() {
    let scenario = create_scenario("round-0");
    scenario.run_script("ln -s .git/gatehouse alias; ln -s ../.gatehouse/tracker.md src/view; ln -s .git/gatehouse/new loose").assert_success();
    for path in
        [".git/./gatehouse/state.json", "src/../.git//gatehouse/state.json", "alias/state.json", "loose"]
    {
        scenario
            .run_file_tool_hook("Write", path)
            .assert_exit_code(STATE_GATE)
            .assert_output_contains("STATE-01");
    }
    scenario
        .run_file_tool_hook("Write", "alias/../../docs/./plan.md")
        .assert_exit_code(PLAN_GATE)
        .assert_output_contains("PLAN-10");
    scenario
        .run_file_tool_hook("Write", "src/view")
        .assert_exit_code(ROUND_GATE)
        .assert_output_contains("ROUND-08");
    scenario.run_bash_hook("rm alias src/view").assert_success();
}

#[test]
fn guards_targets_of_symlinked_settings() {
    let scenario = create_scenario("project");
    let symlink_script = "write_file ../dots/user {}; write_file ../dots/team {}; mkdir -p ~/.claude; \
                 ln -s ../../dots/user ~/.claude/settings.json; ln -s ../../dots/team .claude/settings.json";
    scenario.run_script(&format!("{symlink_script}; gatehouse start docs/plan.md")).assert_success();
    scenario
        .run_file_tool_hook("Write", "../dots/user")
        .assert_exit_code(SESSION_GATE)
        .assert_output_contains("SESSION-04");
    scenario
        .run_bash_hook("echo > ../dots/team")
        .assert_exit_code(SESSION_GATE)
        .assert_output_contains("SESSION-04");
    scenario.run_file_tool_hook("Write", "../dots/other").assert_success();
}

#[test]
fn rejects_goal_edit_in_round_zero() {
    let scenario = create_scenario("round-0");
    scenario.run_script("edit_file 's/says goodbye/exists/' $tracker").assert_success();
    scenario.run_stop_hook().assert_exit_code(PLAN_GATE).assert_output_contains("PLAN-11");
    assert!(!scenario.read_file(".gatehouse/tracker.md").contains("It exists"));
}

#[test]
fn rejects_edit_to_every_plan_copy() {
    let scenario = create_scenario("round-0");
    scenario.run_script("for copy in docs/plan.md .gatehouse/plan.md; do edit_file /AC-2/d $copy; done; cp docs/plan.md $(get_frozen_path plan); commit_all").assert_success();
    for _ in 0..2 {
        scenario
            .run_stop_hook()
            .assert_exit_code(PLAN_GATE)
            .assert_output_contains("PLAN-09")
            .assert_output_contains("PLAN-10");
    }
}

#[test]
fn rejects_plan_edit_during_code_review() {
    let scenario = create_scenario("last-fix-round");
    scenario.run_script("edit_file /AC-2/d docs/plan.md; commit_all").assert_success();
    scenario.run_stop_hook().assert_exit_code(PLAN_GATE).assert_output_contains("PLAN-10");
}

#[test]
fn enforces_gates_for_other_sessions() {
    let scenario = create_scenario("methodology");
    let write_payload =
        json!({"session_id": "other", "tool_name": "Write", "tool_input": {"file_path": "src/lib.rs"}});
    scenario
        .run_hook("generic", "PreToolUse", write_payload)
        .assert_exit_code(SESSION_GATE)
        .assert_output_contains("SESSION-01");
}

#[test]
fn rejects_repeated_stop_with_dirty_tree_in_methodology_phase() {
    let scenario = create_scenario("methodology");
    scenario.write_file("src/lib.rs", "// late\n");
    scenario.run_stop_hook().assert_exit_code(GIT_GATE).assert_output_contains("GIT-08");
    scenario.run_stop_hook().assert_exit_code(GIT_GATE).assert_output_contains("GIT-08");
    assert_eq!(scenario.get_status()["phase"], "methodology");
}

#[test]
fn ignores_overrides_of_frozen_lesson_setting() {
    let scenario = create_scenario("lesson-required");
    scenario.write_file("../home/.config/gatehouse/config.toml", "require_lesson = false\n");
    let args = ["GATEHOUSE_REQUIRE_LESSON=false", "gatehouse-stop-hook", "--host", "generic"];
    scenario
        .run_program("env", &args, scenario.build_payload("Stop", json!({})).to_string().as_bytes())
        .assert_exit_code(LESSON_GATE)
        .assert_output_contains("LESSON-05");
}

#[test]
fn ignores_overrides_of_reviewer_sandbox() {
    let scenario = create_scenario("project");
    let mock_codex_script =
        r#"write_file ../shims/codex '#!/bin/sh\necho "$@" >~/arguments; exit 1'; chmod +x ../shims/codex"#;
    scenario
        .run_script(&format!("{mock_codex_script}; gatehouse start --skip-impl --reviewer codex"))
        .assert_success();
    scenario.commit_round();
    scenario.write_file("../home/.config/gatehouse/config.toml", "[reviewer]\nsandbox = false\n");
    let args = ["GATEHOUSE_REVIEWER_SANDBOX=false", "gatehouse-stop-hook", "--host", "generic"];
    scenario
        .run_program("env", &args, scenario.build_payload("Stop", json!({})).to_string().as_bytes())
        .assert_exit_code(REVIEW_GATE);
    assert!(scenario.read_file("../home/arguments").contains("--sandbox read-only"));
}

#[test]
fn allows_user_cancel_from_another_branch() {
    let scenario = create_scenario("round-0");
    scenario.run_script("git switch -q main; gatehouse cancel").assert_success();
    assert_eq!(scenario.get_status()["outcome"], "cancel");
}

#[test]
fn requires_lesson_change_in_current_round() {
    let scenario = create_scenario("project");
    scenario
        .run_script("mkdir -p .gatehouse; add_lesson BL-20260101-a; gatehouse start docs/plan.md")
        .assert_success();
    scenario.commit_round();
    // The `Lesson Delta` parser accepts Markdown emphasis, bullets and CRLF line endings.
    scenario.run_script(r"set_lesson_delta '## Lesson Delta\r\n* **Action:** _update_\r\n* **Lesson IDs**: `BL-20260101-a`\r\n* Notes: Be brief.\r'").assert_success();
    scenario
        .run_stop_hook()
        .assert_exit_code(LESSON_GATE)
        .assert_output_contains("LESSON-03")
        .assert_output_contains("has not changed");
    scenario.run_script("echo 'Evidence: The tests.' >>.gatehouse/lessons.md").assert_success();
    scenario.run_stop_hook().assert_exit_code(CONTINUE);
}

#[test]
fn guards_loop_files_protected_paths_and_pushes_while_paused() {
    let scenario = create_scenario("protected");
    scenario.write_file(".gatehouse/round-0/question.md", "Which language?\n");
    scenario.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    scenario.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    scenario.run_bash_hook("rm golden/a.txt").assert_output_contains("ORACLE-04");
    for command in ["git switch main", "git reset --hard HEAD~2", "git commit -n"] {
        scenario.run_bash_hook(command).assert_success();
    }
    scenario.run_file_tool_hook("Write", "round-0/summary.md").assert_success();
    scenario.run_file_tool_hook("Read", ".gatehouse/archive/before/round-1/summary.md").assert_success();
    scenario
        .run_script(
            "git switch -qc other; seq 3000 >long.py; write_file golden/a.txt new; git add -A; git commit -qm Aside",
        )
        .assert_success();
    scenario.run_file_tool_hook("Write", "src/lib.rs").assert_success();

    scenario.run_file_tool_hook("Write", ".git/gatehouse/state.json").assert_exit_code(STATE_GATE);
    scenario.run_bash_hook("git clean -fdx").assert_exit_code(STATE_GATE);
    scenario.run_file_tool_hook("Write", ".gatehouse/plan.md").assert_exit_code(PLAN_GATE);
    scenario.run_file_tool_hook("Write", ".gatehouse/tracker.md").assert_exit_code(ROUND_GATE);
    scenario.run_bash_hook("gatehouse resume").assert_exit_code(SESSION_GATE);
}
