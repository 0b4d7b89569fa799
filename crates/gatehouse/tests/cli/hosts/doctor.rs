//! Tests of the `doctor`, `demo`, `completions` and `man` commands.

use gate_testkit::clients::{ClientKind, run_with_clients};
use gate_testkit::exit_codes::{FAILURE, GIT_GATE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all};
use serde_json::{Value, json};

use super::create_project_without_hooks;
use crate::{GATEHOUSE, create_project_with_loop, create_test_project};

const SETTINGS_PATH: &str = ".claude/settings.local.json";
/// Prints the checksum, inode and modification time of each file in the repository, home and temporary
/// directories.
const FILE_SNAPSHOT_COMMAND: &str =
    "find . ../home ../tmp -type f -exec cksum {} + -exec ls -lin {} + | sort";

fn edit_settings(sandbox: &Sandbox, file: &str, change: impl FnOnce(&mut Value)) {
    let mut settings: Value = serde_json::from_str(&sandbox.read_file(file)).unwrap();
    change(&mut settings);
    sandbox.write_file(file, &settings.to_string());
}

/// Returns the subject of each `gatehouse doctor` finding whose level is `fail`.
fn list_failed_subjects(sandbox: &Sandbox) -> Vec<String> {
    let report = sandbox.run_gatehouse(&["doctor", "--json"]).assert_exit_code(FAILURE).parse_json();
    let failed_findings =
        report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] == "fail");
    failed_findings.map(|finding| finding["subject"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn reports_hook_activity_without_modifying_files() {
    let sandbox = create_test_project("");
    sandbox
        .run_gatehouse(&["doctor"])
        .assert_success()
        .assert_output_contains("claude stop hook")
        .assert_output_contains("git hook")
        .assert_output_contains("nothing on record");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.run_gatehouse(&["doctor"]).assert_success().assert_output_contains("no hook since");
    sandbox.run_bash_hook("ls").assert_success();
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);

    let initial_snapshot = sandbox.run_shell(FILE_SNAPSHOT_COMMAND).assert_success().stdout;
    let output = sandbox
        .run_shell("cd src && CLAUDECODE=1 CLAUDE_PROJECT_DIR=$OLDPWD GIT_DIR=$OLDPWD/.git gatehouse doctor");
    output
        .assert_success()
        .assert_output_contains("tool hook refused a call")
        .assert_output_excludes("judged a stop")
        .assert_output_excludes("no hook since");
    assert_eq!(sandbox.run_shell(FILE_SNAPSHOT_COMMAND).stdout, initial_snapshot);
}

#[test]
fn reports_remedy_for_invalid_wiring() {
    let sandbox = create_test_project("");
    let valid_settings = sandbox.read_file(SETTINGS_PATH);
    let assert_doctor_fails = |change: fn(&mut Value), expected_text: &str| {
        edit_settings(&sandbox, SETTINGS_PATH, change);
        sandbox.run_gatehouse(&["doctor"]).assert_exit_code(FAILURE).assert_output_contains(expected_text);
        sandbox.write_file(SETTINGS_PATH, &valid_settings);
    };
    assert_doctor_fails(
        |settings| settings["hooks"]["Stop"] = json!([]),
        "lacks the gatehouse Stop hook; run `gatehouse install",
    );
    assert_doctor_fails(
        |settings| settings["hooks"]["PreToolUse"][0]["matcher"] = json!("Edit"),
        "lacks the gatehouse PreToolUse hook",
    );
    assert_doctor_fails(
        |settings| settings["disableAllHooks"] = json!(true),
        "disables the hooks; remove it",
    );
    assert_doctor_fails(|settings| settings["model"] = json!(5), "`model` has the wrong type");

    sandbox.write_file("../home/.claude/settings.json", r#"{"disableAllHooks": true}"#);
    assert_eq!(list_failed_subjects(&sandbox), ["user settings"]);
    sandbox.run_shell("rm ../home/.claude/settings.json .git/hooks/pre-commit").assert_success();
    assert_eq!(list_failed_subjects(&sandbox), ["git hook"]);
    sandbox.run_shell("gatehouse install && gatehouse doctor").assert_success();
    sandbox
        .run_gatehouse(&["uninstall"])
        .assert_success()
        .assert_output_contains("Removed .git/hooks/pre-commit")
        .assert_output_contains("Restored .git/info/exclude");
    sandbox
        .run_gatehouse(&["doctor"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("no agent host is wired");
}

#[test]
fn reports_hooks_that_run_without_enforcing_gates() {
    let sandbox = create_test_project("");
    let expected_subjects = ["claude tool hook", "claude session hook", "claude stop hook", "git hook"];
    // The first stub allows all calls, the second crashes so that only the failsafe blocks, and the third
    // blocks all calls.
    for stub_script in ["exit 0", "kill -9 $$", "echo STATE-03 ARTIFACT-02 GIT-05 | tee /dev/stderr; exit 2"]
    {
        for name in &super::PROGRAMS[1..] {
            sandbox.write_file(&format!("../fake/{name}"), &format!("#!/bin/sh\n{stub_script}\n"));
        }
        sandbox.run_shell("chmod +x ../fake/*").assert_success();
        for file in [SETTINGS_PATH, ".git/hooks/pre-commit"] {
            let stub_directory = sandbox.parent_directory.join("fake");
            sandbox.write_file(
                file,
                &sandbox.read_file(file).replace(sandbox.bin_directory.as_str(), stub_directory.as_str()),
            );
        }
        assert_eq!(list_failed_subjects(&sandbox), expected_subjects, "{stub_script}");
    }
}

#[test]
fn validates_reviewer_config_and_store() {
    let sandbox = create_project_with_loop("");
    sandbox.write_config("[reviewer]\nkind = 'command'\ncommand = ['./absent']");
    assert_eq!(list_failed_subjects(&sandbox), ["reviewer"]);
    sandbox.write_config("max_round = 3");
    sandbox.write_file(".git/gatehouse/ledger.jsonl", "");
    assert_eq!(list_failed_subjects(&sandbox), ["config", "store"]);
    Sandbox::create_empty_directory(GATEHOUSE)
        .run_gatehouse(&["doctor"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("not in a git worktree");
}

#[test]
fn reports_required_approvals_for_codex_and_gemini() {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        sandbox.run_gatehouse(&["install", "--host=codex", "--host=gemini"]).assert_success();
        let untrusted_output = sandbox.run_gatehouse(&["doctor"]).assert_exit_code(FAILURE);
        untrusted_output
            .assert_output_contains("trusts the project")
            .assert_output_contains("type /hooks")
            .assert_output_contains("trusts the directory");
        clients.trust_project(ClientKind::Codex, &sandbox.root);
        clients.trust_project(ClientKind::Gemini, &sandbox.root);
        clients.log_out_client(ClientKind::Claude);
        sandbox
            .run_gatehouse(&["doctor"])
            .assert_success()
            .assert_output_contains("Codex says that it will run")
            .assert_output_contains("shows no login");

        edit_settings(&sandbox, ".codex/hooks.json", |settings| {
            settings["hooks"]["Stop"][0]["hooks"][0]["timeout"] = json!(99_999)
        });
        assert_eq!(list_failed_subjects(&sandbox), ["codex approval"]);
    });
}

#[test]
fn completes_loop_with_documented_generic_harness() {
    let sandbox = create_test_project("");
    sandbox.run_shell("gatehouse uninstall && gatehouse install --host generic").assert_success();
    sandbox.run_gatehouse(&["install"]).assert_success().assert_output_contains("nothing changed");
    assert!(!sandbox.root.join(".claude").exists());
    sandbox.run_gatehouse(&["doctor"]).assert_success().assert_output_contains("generic stop hook");

    let documentation =
        std::fs::read_to_string(format!("{}/docs/harness.md", super::WORKSPACE_ROOT)).unwrap();
    let harness =
        documentation.split("```").find_map(|block| block.strip_prefix("sh\ngatehouse start")).unwrap();
    let agent_script = format!(
        "case $(tee -a ../prompts) in\n*finalize.md*) echo Tidy. >.gatehouse/finalize.md ;;\n\
         *ARTIFACT-02*) echo // >>src/lib.rs; git commit -qam Work; {}\nesac",
        super::format_round_files_command(0)
    );
    let script = format!(
        "agent() {{ {agent_script}\n}}\ngatehouse start{}",
        harness.replace("plan.md", "docs/plan.md")
    );
    sandbox.run_program("sh", &["-c", &script], b"").assert_success();
    assert_contains_all(&sandbox.read_file("../prompts"), &["This session owns", "ARTIFACT-02"]);
    super::assert_accepted(&sandbox);
}

#[test]
fn isolates_demo_from_user_settings_and_removes_its_files() {
    let sandbox = create_project_with_loop("");
    sandbox.write_file("../home/.gitconfig", "[commit]\ngpgSign = true\n[gpg]\nprogram = false\n");
    sandbox.write_file("../home/.config/gatehouse/config.toml", "max_rounds = 1\nrequire_lesson = true\n");
    let initial_snapshot = sandbox.run_shell(FILE_SNAPSHOT_COMMAND).assert_success().stdout;
    let output = sandbox
        .run_shell("CLAUDECODE=1 GATEHOUSE_BUILDER=1 CLAUDE_PROJECT_DIR=$PWD gatehouse demo")
        .assert_success();
    output
        .assert_output_contains("ORACLE-02")
        .assert_output_contains("ORACLE-08")
        .assert_output_contains("F-1")
        .assert_output_contains("is accepted")
        .assert_output_excludes("\x1b");
    assert_eq!(sandbox.run_shell(FILE_SNAPSHOT_COMMAND).stdout, initial_snapshot);

    let demo_report = sandbox.run_gatehouse(&["demo", "--keep", "--json"]).assert_success().parse_json();
    let tree = sandbox
        .run_shell(&format!("git -C {} rev-parse HEAD^{{tree}}", demo_report["repository"]))
        .assert_success()
        .stdout;
    assert_eq!(demo_report["status"]["accepted_tree"], tree.trim());
}

#[test]
fn fails_demo_when_hook_allows_forbidden_call() {
    let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    sandbox
        .run_shell(&format!(
            "cp '{GATEHOUSE}' . && ln -s '{GATEHOUSE}'-{{stop-hook,session-hook,pre-commit}} ."
        ))
        .assert_success();
    sandbox.write_file("gatehouse-pre-tool-use", "#!/bin/sh\n");
    sandbox
        .run_shell("chmod +x gatehouse-pre-tool-use && ./gatehouse demo")
        .assert_exit_code(FAILURE)
        .assert_output_contains("the tool hook allowed `sed");
}

#[test]
fn generates_shell_completions_and_man_pages() {
    let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    let completion_script = "eval \"$(gatehouse completions bash)\"; COMP_WORDS=(gatehouse doct) COMP_CWORD=1
                 _gatehouse gatehouse doct gatehouse; echo \"${COMPREPLY[*]}\"";
    assert_eq!(sandbox.run_shell(completion_script).assert_success().stdout, "doctor\n");
    sandbox
        .run_gatehouse(&["man"])
        .assert_success()
        .assert_output_contains(".TH gatehouse 1")
        .assert_output_contains("doctor");
    sandbox
        .run_shell("gatehouse man --out pages && cat pages/gatehouse-install.1")
        .assert_success()
        .assert_output_contains("generic");
}

#[test]
fn installs_valid_example_config_without_clients() {
    let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    let install_command = format!(
        "ln -s \"$(command -v git)\" ../tmp; PATH='{}':$TMPDIR gatehouse install",
        sandbox.bin_directory
    );
    sandbox
        .run_shell(&format!("git init -q; {install_command}; echo '#!/bin/sh' >review; chmod +x review"))
        .assert_success();
    let config =
        sandbox.read_file("gatehouse.toml").replace("# kind", "kind").replace("# command", "command");
    sandbox.write_file("gatehouse.toml", &config);
    sandbox.run_gatehouse(&["doctor"]).assert_success().assert_output_contains("/review");
}

#[test]
fn warns_at_start_when_host_will_skip_hooks() {
    let sandbox = Sandbox::create_project(GATEHOUSE, "");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success().assert_output_excludes("Warning");
    sandbox.run_shell("gatehouse cancel && gatehouse install --host codex --host gemini").assert_success();
    let start_output = sandbox.run_gatehouse(&["start", "docs/plan.md", "--json"]).assert_success();
    assert_eq!(start_output.parse_json()["phase"], "implement");
    start_output
        .assert_output_contains("Warning: Codex runs no hooks")
        .assert_output_contains("if started below");
}
