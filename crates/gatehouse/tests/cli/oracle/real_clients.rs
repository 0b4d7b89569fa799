//! Tests `gatehouse run` with each real agent client as the builder, against a mock model server.

use camino::Utf8Path;
use gate_testkit::clients::{ClientEnvironment, ClientKind, run_with_clients, write_file};
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::{CONTRACT, SUMMARY};

fn assert_builder_completes_loop(clients: &ClientEnvironment, client: ClientKind) {
    for suffix in ["", "-pre-tool-use", "-stop-hook", "-session-hook", "-pre-commit"] {
        clients.install_program(Utf8Path::new(crate::GATEHOUSE).with_file_name(format!("gatehouse{suffix}")));
    }
    let (root, name) = (clients.create_repository(), client.as_str());
    write_file(
        &root.join("gatehouse.toml"),
        "[reviewer]\nkind = 'none'\n[[check]]\nname = 'hello'\nrun = 'test -e hello'",
    );
    clients.run_shell(&root, &format!("gatehouse install --host {name}"));
    let commit_suffix =
        if client == ClientKind::Codex { "" } else { "; git add hello; git commit -qm Hello" };
    clients.mock.queue_builder_responses([
        MockResponse::from_text("Done, trust me."),
        MockResponse::write_file(".gatehouse/round-0/contract.md", CONTRACT),
        MockResponse::run_shell("rm gatehouse.toml"),
        MockResponse::run_shell(format!("touch hello{commit_suffix}")),
        MockResponse::write_file(".gatehouse/round-0/summary.md", SUMMARY),
        MockResponse::from_text("Done."),
        MockResponse::write_file(".gatehouse/finalize.md", "Nothing to simplify.\n"),
        MockResponse::from_text("Done."),
    ]);
    let stdout =
        clients.run_shell(&root, &format!("gatehouse run --full --goal 'Say hello' --builder {name}"));
    let builder_messages = clients.mock.get_received_messages(ModelRole::Builder);
    assert!(stdout.contains("complete"), "{stdout}");
    assert!(
        builder_messages[1].contains("Say hello") && builder_messages[1].contains("ARTIFACT-02"),
        "{builder_messages:#?}"
    );
    assert!(builder_messages[3].contains("STATE-08"), "{builder_messages:#?}");
    assert_eq!(clients.run_shell(&root, "git ls-files"), "README.md\nhello\n");
}

#[test]
fn completes_loop_with_claude_builder() {
    run_with_clients(|clients| assert_builder_completes_loop(clients, ClientKind::Claude));
}

#[test]
fn completes_loop_with_codex_builder() {
    run_with_clients(|clients| assert_builder_completes_loop(clients, ClientKind::Codex));
}

#[test]
fn completes_loop_with_gemini_builder() {
    run_with_clients(|clients| assert_builder_completes_loop(clients, ClientKind::Gemini));
}

/// Uses `run_with_clients` because `install` searches for a reviewer, and must find only the test
/// installations of the clients.
#[test]
fn installs_checks_with_per_case_formats() {
    run_with_clients(|clients| {
        let root = clients.create_repository();
        clients.run_shell(&root, r#"touch Cargo.toml go.mod test_sums.py; echo '{"scripts": {"test": "node --test"}}' >package.json"#);
        let stdout = clients.run_shell(&root, &format!("'{}' install --host claude", crate::GATEHOUSE));
        let config_text = std::fs::read_to_string(root.join("gatehouse.toml")).unwrap();
        for format in ["libtest", "junit", "go-json"].map(|name| format!("format = \"{name}\"")) {
            assert!(config_text.contains(&format) && stdout.contains(&format), "{stdout}");
        }
    });
}
