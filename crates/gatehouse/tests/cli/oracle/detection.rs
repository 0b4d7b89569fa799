//! Tests the checks that `install` detects.

use gate_testkit::sandbox::{Sandbox, assert_contains_all};

#[test]
fn detects_every_project_when_installing_from_subdirectory() {
    let sandbox = Sandbox::create_empty_directory(env!("CARGO_BIN_EXE_gatehouse"));
    sandbox.write_file("backend/go.mod", "module example.com/shop\n");
    sandbox.write_file("backend/shop_test.go", "package shop\n");
    sandbox.write_file("frontend/package.json", r#"{"scripts": {"test": "jest"}}"#);
    sandbox.write_file("frontend/a.test.js", "");
    sandbox.run_shell("git init -q && git add -A && git commit -qm Begin").assert_success();
    sandbox.run_shell("cd backend && gatehouse install").assert_success();
    assert_contains_all(&sandbox.read_file("gatehouse.toml"), &["cd backend && go test", "cd frontend && "]);
}
