//! Tests the generated plugin and slash command files.

use std::fs;
use std::process::Command;

use camino::Utf8Path;
use gate_wiring::plugin::generate_plugin_files;

#[test]
fn committed_plugin_files_match_generated_files() {
    let root = Utf8Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut expected = generate_plugin_files();
    expected.sort();
    if std::env::var_os("REGENERATE").is_some() {
        let _ = fs::remove_dir_all(root.join("plugins"));
        for (path, text) in &expected {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
    }
    let find_output =
        Command::new("find").args(["plugins", ".claude-plugin", "-type", "f"]).current_dir(&root).output();
    let path_list = String::from_utf8(find_output.unwrap().stdout).unwrap();
    let load_entry = |path: &str| (path.to_owned(), fs::read_to_string(root.join(path)).unwrap());
    let mut actual: Vec<_> = path_list.lines().map(load_entry).collect();
    actual.sort();
    assert!(
        actual == expected,
        "the committed plugin files are outdated; run `REGENERATE=1 cargo test -p gate-wiring plugin`"
    );
}

#[test]
fn command_files_contain_no_argument_or_shell_placeholder() {
    for (path, text) in generate_plugin_files().iter().filter(|(path, _)| !path.ends_with(".json")) {
        assert!(
            !["$ARGUMENTS", "{{args}}", "!`", "!{", "@{"]
                .iter()
                .any(|placeholder| text.contains(placeholder)),
            "{path}"
        );
        let is_user_only = ["cancel", "resume", "amend", "waive"].iter().any(|name| path.contains(name));
        assert!(!is_user_only || text.contains("disable-model-invocation: true"), "{path}");
        if path.ends_with(".toml") {
            assert!(text.parse::<toml::Table>().unwrap()["prompt"].as_str().unwrap().contains("gatehouse "));
        }
    }
}
