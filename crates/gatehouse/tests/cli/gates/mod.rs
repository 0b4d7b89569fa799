//! Tests that each gate blocks violations and allows valid work.

mod bypasses;
mod fixtures;
mod hidden_changes;
mod labeled_commands;
mod messages;
mod pre_commit;
mod prompts;
mod scenario;
mod snapshots;
mod timeouts;
mod tool_hook;
mod unknown_facts;

const FIXTURES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{FIXTURES_DIRECTORY}/{name}")).unwrap()
}
