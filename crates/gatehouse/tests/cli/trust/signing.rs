//! `publish --sign` and `allowed_signers`, with real SSH and GPG keys.

use gate_core::record::RecordWriter;
use gate_testkit::sandbox::Sandbox;
use serde_json::Value;

use super::{APPEND_LINE, PASSING_CHECK, assert_refusal, commit_on_branch, run_loop};
use crate::create_test_project;

const PUBLISH_COMMAND: &str = "git push -qf origin --all; gatehouse publish";
const VERIFY_IN_CLONE: &str = "rm -rf ../clone; git clone -q -b feature ../remote.git ../clone; cd ../clone; gatehouse verify --policy origin/main";
const RECORD_REF: &str = "$(git for-each-ref --format='%(refname)' refs/gatehouse/records | tail -n 1)";
const UNLISTED_MESSAGE: &str = "no valid signature by a key in the policy's `allowed_signers`";

/// Creates a project whose policy lists the SSH key `~/listed`, and not `~/unlisted`.
fn create_signing_project() -> Sandbox {
    let sandbox = create_test_project(&format!("allowed_signers = 'keys/signers'\n{PASSING_CHECK}"));
    let script = r"for key in listed unlisted; do ssh-keygen -q -t ed25519 -N '' -f ~/$key; done
        mkdir keys; printf '\xef\xbb\xbfdev@example.com %s\r\n# Comment\r\n' $(cut -d' ' -f1,2 ~/listed.pub | tr ' ' :) | tr : ' ' >keys/signers
        git config --global gpg.format ssh; git init -q --bare ../remote.git; git remote add origin ../remote.git";
    commit_on_branch(&sandbox, "main", script);
    sandbox.run_shell("git checkout -qB feature").assert_success();
    sandbox
}

fn publish_with_key(sandbox: &Sandbox, key: &str) -> Value {
    let script = format!("git config --global user.signingkey {key}; {PUBLISH_COMMAND} --sign --json");
    sandbox.run_shell(&script).assert_success().parse_json()
}

#[test]
fn requires_a_signature_by_a_listed_key() {
    let sandbox = create_signing_project();
    run_loop(&sandbox, "", APPEND_LINE);
    assert_refusal(&sandbox, &format!("{PUBLISH_COMMAND} --sign"), &["cannot sign the record"]);
    assert_refusal(
        &sandbox,
        &format!("{PUBLISH_COMMAND}; {VERIFY_IN_CLONE}"),
        &["it is not signed", "publish --sign"],
    );
    sandbox.run_shell("mv ../clone ../teammate").assert_success();

    // The user's own list of signers does not count.
    let script = "echo \"me $(cat ~/unlisted.pub)\" >~/signers; git config --global gpg.ssh.allowedSignersFile ~/signers";
    sandbox.run_shell(script).assert_success();
    publish_with_key(&sandbox, "~/unlisted");
    assert_refusal(&sandbox, VERIFY_IN_CLONE, &[UNLISTED_MESSAGE]);

    assert_eq!(publish_with_key(&sandbox, "~/listed")["signed"].as_array().unwrap().len(), 1);
    assert_eq!(publish_with_key(&sandbox, "~/listed")["signed"], serde_json::json!([]));
    sandbox
        .run_shell(VERIFY_IN_CLONE)
        .assert_success()
        .assert_output_contains("signed by dev@example.com (SHA256:");
    // A clone that fetched the record before it was signed can still publish.
    sandbox
        .run_shell("cd ../teammate; gatehouse publish; gatehouse verify --policy origin/main")
        .assert_success();

    // The signature is copied to a commit whose tree has one more file, as has its parent's.
    let script = format!(
        "tree=$( (git ls-tree {RECORD_REF}; git ls-tree HEAD .gitignore) | git mktree); parent=$(git commit-tree -m Root $tree)
        git update-ref {RECORD_REF} $(git cat-file commit {RECORD_REF} |
            sed \"s/^tree .*/tree $tree/; s/^parent .*/parent $parent/\" | git hash-object -t commit -w --stdin)
        gatehouse verify --policy main --no-fetch"
    );
    assert_refusal(&sandbox, &script, &[UNLISTED_MESSAGE]);
    // A listed key signs an ordinary commit that has the record in its tree.
    let script = format!(
        "git update-ref {RECORD_REF} $(git commit-tree -S -p HEAD -m Work {RECORD_REF}^{{tree}})
        gatehouse verify --policy main --no-fetch"
    );
    assert_refusal(&sandbox, &script, &["it is not signed"]);
}

#[test]
fn refuses_a_made_up_record_and_never_signs_it() {
    let sandbox = create_signing_project();
    run_loop(&sandbox, "", APPEND_LINE);
    publish_with_key(&sandbox, "~/listed");
    let read_output = |script: &str| sandbox.run_shell(script).assert_success().stdout.trim().to_owned();
    let (record, old_ids) = (
        read_output(&format!("git show {RECORD_REF}:record.json")),
        read_output("git rev-parse HEAD HEAD^{tree}"),
    );
    commit_on_branch(&sandbox, "feature", "echo '// unreviewed' >>src/lib.rs");
    let new_ids = read_output("git rev-parse HEAD HEAD^{tree}");
    let record =
        old_ids.lines().zip(new_ids.lines()).fold(record, |record, (old, new)| record.replace(old, new));
    let mut writer = RecordWriter::default();
    for entry in serde_json::from_str::<Value>(&record).unwrap()["entries"].as_array().unwrap() {
        writer.add_entry(serde_json::from_value(entry.clone()).unwrap()).unwrap();
    }
    let (name, content) = writer.finish_record();
    sandbox.write_file("../record.json", std::str::from_utf8(&content).unwrap());
    read_output(&format!(
        r"tree=$(printf '100644 blob %s\trecord.json' $(git hash-object -w ../record.json) | git mktree)
        git update-ref refs/gatehouse/records/{name} $(git commit-tree -m Record $tree); gatehouse verify"
    ));
    assert_eq!(publish_with_key(&sandbox, "~/listed")["signed"], serde_json::json!([]));
    assert_refusal(&sandbox, VERIFY_IN_CLONE, &[&format!("record {name}: it is not signed")]);
}

#[test]
fn refuses_a_key_that_the_branch_adds() {
    let sandbox = create_signing_project();
    run_loop(&sandbox, "", "echo \"dev@example.com $(cat ~/unlisted.pub)\" >>keys/signers");
    publish_with_key(&sandbox, "~/unlisted");
    assert_refusal(&sandbox, VERIFY_IN_CLONE, &[UNLISTED_MESSAGE, "flagged: the change edits keys/signers"]);
    sandbox.run_shell("gatehouse verify --policy feature").assert_success();
    commit_on_branch(&sandbox, "main", "rm keys/signers");
    assert_refusal(
        &sandbox,
        "gatehouse verify --policy main feature",
        &["main:keys/signers: it does not exist"],
    );
}

#[test]
fn verifies_a_gpg_signature_with_only_the_listed_keys() {
    let sandbox = create_signing_project();
    let script = "for name in listed unlisted; do
            gpg -q --batch --passphrase '' --quick-generate-key \"<$name@example.com>\" ed25519 sign
        done
        gpg --armor --export '<listed@example.com>' >>keys/signers; git config --global gpg.format openpgp";
    commit_on_branch(&sandbox, "main", script);
    sandbox.run_shell("git checkout -qB feature").assert_success();
    run_loop(&sandbox, "", APPEND_LINE);
    let outputs = ["'<unlisted@example.com>'", "'<listed@example.com>'"].map(|key| {
        publish_with_key(&sandbox, key);
        sandbox.run_shell(VERIFY_IN_CLONE)
    });
    // This ends the agent that gpg started for the sandbox's home directory.
    sandbox.run_shell("gpgconf --kill gpg-agent").assert_success();
    let [unlisted, listed] = outputs;
    unlisted.assert_exit_code(1).assert_output_contains(UNLISTED_MESSAGE);
    listed.assert_success().assert_output_contains("signed by <listed@example.com>");
}
