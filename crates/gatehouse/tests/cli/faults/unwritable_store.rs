//! Tests that `cancel` and `uninstall` disable the hooks while the store is not writable.

use super::{build_bash_payload, build_stop_payload, require_namespaces, run_command_line};
use crate::create_test_project;

const SETTINGS: &str = "{\"model\": \"mine\"}\n";
/// Moves the repository and the home directory to a 3 MiB tmpfs.
const MOUNT_TMPFS: &str = r#"base=$(dirname "$PWD"); mkdir "$base/mount"; mount -t tmpfs -o size=3m none "$base/mount"
    cp -a "$base/repo" "$base/home" "$base/mount"
    for name in repo home; do mount --bind "$base/mount/$name" "$base/$name"; done; cd "$base/repo""#;
const FILL_DISK: &str = "cat /dev/zero >.git/ballast || true";
const MOUNT_READ_ONLY: &str = "mount -o bind,ro .git/gatehouse .git/gatehouse";

/// Runs `fault_command`, `cancel`, `uninstall` and `recovery_command`, then starts another loop.
fn assert_cancel_and_uninstall_succeed(fault_command: &str, recovery_command: &str) {
    let sandbox = create_test_project("");
    if !require_namespaces(&sandbox, "-Urm") {
        return;
    }
    sandbox.run_shell("gatehouse uninstall").assert_success();
    sandbox.write_file(".claude/settings.local.json", SETTINGS);
    sandbox.write_file("../stop.json", &build_stop_payload(&sandbox));
    sandbox.write_file("../push.json", &build_bash_payload(&sandbox, "git push").to_string());
    let shell_script = format!(
        r#"set -x; {MOUNT_TMPFS}
        gatehouse install; gatehouse start docs/plan.md
        # Pads the ledger to a block boundary, so that the next append needs a new block.
        truncate -s %4096 .git/gatehouse/ledger.jsonl; tr '\0' '\n' <.git/gatehouse/ledger.jsonl >../ledger
        cp ../ledger .git/gatehouse/ledger.jsonl; gatehouse status
        {fault_command}
        gatehouse cancel
        gatehouse-pre-tool-use <../push.json; gatehouse-stop-hook <../stop.json; gatehouse-pre-commit
        gatehouse uninstall; test ! -e .git/hooks/pre-commit; cp .claude/settings.local.json ../settings
        {recovery_command}
        gatehouse status --json | grep '"outcome": "cancel"'
        git for-each-ref refs/gatehouse/records | grep .
        gatehouse install; gatehouse start docs/plan.md
        gatehouse-pre-tool-use <../push.json || echo "guarded again: $?""#
    );
    run_command_line(&sandbox, &[&["unshare", "-Urm", "bash", "-ec", &shell_script]], "")
        .assert_success()
        .assert_output_contains("guarded again: 2");
    assert_eq!(sandbox.read_file("../settings"), SETTINGS);
}

#[test]
fn cancels_and_uninstalls_on_full_disk() {
    assert_cancel_and_uninstall_succeed(FILL_DISK, "rm .git/ballast");
}

#[test]
fn cancels_and_uninstalls_with_read_only_store() {
    assert_cancel_and_uninstall_succeed(MOUNT_READ_ONLY, "umount .git/gatehouse");
}

#[test]
fn cancels_and_uninstalls_with_corrupt_read_only_store() {
    assert_cancel_and_uninstall_succeed(
        &format!("rm .git/gatehouse/state.json; {MOUNT_READ_ONLY}"),
        "umount .git/gatehouse",
    );
}
