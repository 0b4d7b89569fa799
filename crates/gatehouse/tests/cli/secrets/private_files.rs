//! Tests that copies of private files have owner-only permissions, and that `restore` reproduces modes and
//! symlinks.

use gate_testkit::sandbox::Sandbox;

use crate::create_test_project;

const CONFIG: &str = "protect = ['.env']\n[[check]]\nname = 'tests'\nrun = 'cat .env'\n";
const CREATE_FILE: &str = "echo original >.env; chmod 600 .env";
const CREATE_SYMLINK: &str = "echo original >../env; chmod 600 ../env; ln -s ../env .env";

fn start_with_env_file(setup: &str) -> Sandbox {
    let sandbox = create_test_project(CONFIG);
    sandbox
        .run_shell(&format!(
            "echo .env >>.git/info/exclude; {setup}; umask 022; gatehouse start docs/plan.md"
        ))
        .assert_success();
    sandbox
}

#[track_caller]
fn assert_restored(sandbox: &Sandbox) {
    sandbox
        .run_shell("umask 022; gatehouse restore")
        .assert_success()
        .assert_output_contains("Restored .env");
    assert_eq!(sandbox.read_file(".env"), "original\n");
    sandbox.run_shell("ls -lL .env").assert_success().assert_output_contains("-rw-------");
}

#[test]
fn restricts_permissions_of_frozen_files_logs_and_archive() {
    let sandbox = start_with_env_file(CREATE_FILE);
    sandbox.write_file(".env", "changed\n");
    assert_restored(&sandbox);
    let directories = ".git/gatehouse/frozen .git/gatehouse/logs .gatehouse/archive";
    sandbox.run_shell("cat .gatehouse/archive/*/.env").assert_success().assert_output_contains("changed");
    let non_private_files =
        sandbox.run_shell(&format!("find {directories} ! -perm 600 ! -perm 700")).assert_success();
    assert_eq!(non_private_files.stdout, "");
}

#[test]
fn restores_mode_of_deleted_or_replaced_file() {
    let sandbox = start_with_env_file(CREATE_FILE);
    sandbox.write_file("../other", "unrelated\n");
    for change_command in ["rm .env", "rm .env; echo changed >.env", "ln -sf ../other .env"] {
        sandbox.run_shell(change_command).assert_success();
        assert_restored(&sandbox);
        sandbox.run_shell("test ! -L .env").assert_success();
    }
    assert_eq!(sandbox.read_file("../other"), "unrelated\n");
}

#[test]
fn restores_symlink_and_its_target() {
    let sandbox = start_with_env_file(CREATE_SYMLINK);
    sandbox.write_file("../other", "unrelated\n");
    for change_command in [
        "echo changed >.env",
        "rm ../env",
        "ln -sf ../other .env",
        "rm .env; echo replaced >.env; echo rotated >../env",
    ] {
        sandbox.run_shell(change_command).assert_success();
        assert_restored(&sandbox);
        assert_eq!(
            sandbox.run_shell("readlink .env").assert_success().stdout,
            "../env\n",
            "{change_command}"
        );
    }
    assert_eq!(sandbox.read_file("../other"), "unrelated\n");
    sandbox
        .run_shell("grep -rh . .gatehouse/archive")
        .assert_success()
        .assert_output_contains("changed")
        .assert_output_contains("replaced")
        .assert_output_contains("rotated");
}
