//! Times an allowed tool call with 100 rules against one with none.

use gate_testkit::sandbox::Sandbox;
use serde_json::json;

use crate::harness::{BenchmarkCase, run_benchmark};
use crate::{CONFIG, TOOL_HOOK, build_tool_payload};

const RULE_COUNT: usize = 100;

/// Half of the rules deny paths. The others deny subcommands, also of the program that the Bash case runs.
fn format_rule(index: usize) -> String {
    let restriction = match index % 4 {
        0 => format!("deny = 'cargo task-{index}'"),
        1 => format!("deny = ['tool-{index} apply', 'git task-{index} --force']"),
        2 => format!("paths = 'src/generated-{index}/**'"),
        _ => format!("paths = '*.extension{index}'"),
    };
    format!(
        "[[rule]]\nname = 'rule-{index}'\n{restriction}\nmessage = 'Ask the platform team to do this for you.'\n"
    )
}

pub fn benchmark_rules(gatehouse: &str) {
    for (title, create_project) in [
        ("no loop", Sandbox::create_project as fn(&str, &str) -> Sandbox),
        ("in a loop", Sandbox::create_project_with_loop),
    ] {
        let sandboxes = [0, RULE_COUNT].map(|rule_count| {
            let rules: String = (0..rule_count).map(format_rule).collect();
            (rule_count, create_project(gatehouse, &format!("{CONFIG}\n{rules}")))
        });
        sandboxes[1].1.run_bash_hook("cargo task-96").assert_exit_code(20);
        for (tool, input) in [
            ("Bash", json!({"command": "cargo test 2>&1 | tail -30"})),
            ("Write", json!({"file_path": "src/lib.rs", "content": "text"})),
        ] {
            let cases = sandboxes.each_ref().map(|(rule_count, sandbox)| {
                BenchmarkCase::new(&format!("{rule_count} rules"), sandbox, TOOL_HOOK)
                    .with_stdin(build_tool_payload(sandbox, tool, input.clone()))
            });
            run_benchmark(&format!("Allowed {tool}, {title}"), 1000, &cases);
        }
    }
}
