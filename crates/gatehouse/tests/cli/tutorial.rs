//! Runs the commands of `docs/tutorial.md`, and compares their output with the page.

use gate_testkit::sandbox::Sandbox;
use regex::Regex;

const TUTORIAL: &str = include_str!("../../../../docs/tutorial.md");
const SEPARATOR: &str = "END OF BLOCK";

#[test]
fn prints_outputs_shown_in_tutorial() {
    let block_pattern = Regex::new(r"(?ms)^```(sh|text)\n(.*?)^```$").unwrap();
    let mut script = "exec 2>&1\n".to_owned();
    let mut expected_outputs: Vec<Vec<&str>> = Vec::new();
    for (_, [language, content]) in block_pattern.captures_iter(TUTORIAL).map(|captures| captures.extract()) {
        if language == "sh" {
            script += &format!("{content}echo {SEPARATOR}\n");
            expected_outputs.push(Vec::new());
        } else {
            expected_outputs.last_mut().unwrap().extend(content.lines());
        }
    }
    let output =
        Sandbox::create_empty_directory(crate::GATEHOUSE).run_program("bash", &["-c", &script], b"").stdout;
    assert_eq!(output.matches(SEPARATOR).count(), expected_outputs.len(), "{output}");
    assert!(expected_outputs.concat().len() >= 10);
    for (block_output, expected_lines) in output.split(SEPARATOR).zip(expected_outputs) {
        for line in expected_lines {
            let line_pattern =
                Regex::new(&format!("(?m)^{}$", regex::escape(line).replace('…', ".*"))).unwrap();
            assert!(line_pattern.is_match(block_output), "expected `{line}` in:\n{block_output}");
        }
    }
}
