//! Tests of `[[rule]]`: what rules deny, where they hold, and that an agent cannot remove them.

mod config;
mod integrity;
mod matching;
mod scope;

use gate_testkit::exit_codes::{ORACLE_GATE, SUCCESS};
use gate_testkit::sandbox::Sandbox;

const RULES: &str = r#"
[[rule]]
name = "no-apply"
deny = ["terraform apply", "terraform destroy"]
message = "Open a pull request; CI applies it."

[[rule]]
name = "production"
paths = ["infra/prod/**", "!infra/prod/README.md", "*.pem", ".env"]
message = "The platform team owns these files."
"#;

/// Creates a project with no loop, whose config has `RULES` and then `more_rules`.
fn create_project_with_rules(more_rules: &str) -> Sandbox {
    let sandbox = crate::create_test_project(&format!("{RULES}\n{more_rules}"));
    for path in ["infra/prod/main.tf", "infra/prod/README.md", "infra/dev/main.tf", "certs/a/site.pem"] {
        sandbox.write_file(path, "text\n");
    }
    sandbox.run_shell("git add -A && git commit -qm Infrastructure").assert_success();
    sandbox
}

/// Asserts that the tool hook gives exit code 20 for each of `denied`, and 0 for each of `allowed`.
#[track_caller]
fn assert_decisions(sandbox: &Sandbox, denied: &[&str], allowed: &[&str]) {
    let mut mismatches = Vec::new();
    for (commands, expected_code) in [(denied, ORACLE_GATE), (allowed, SUCCESS)] {
        for command in commands {
            let output = sandbox.run_bash_hook(command);
            if output.exit_code != expected_code || output.stderr.contains("cannot be decided") {
                mismatches.push(format!("{command}\n  exit code {}: {}", output.exit_code, output.stderr));
            }
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}
