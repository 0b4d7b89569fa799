//! Signs records and verifies their signatures, both through git.
//!
//! A signature is a signed commit on the record's ref that has the same tree as its parent. It therefore covers
//! every file of the record, and a record that is already published is signed by a fast-forward.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::ledger::{HashChain, LedgerEvent};
use gate_core::record::{RECORD_REF_PREFIX, RecordWriter};
use gate_core::text::to_single_line;
use gate_git::{build_user_command, run_for_output};
use gate_loop::Worktree;
use gate_os::process::{ProcessLimits, capture_output, create_command};
use gate_store::records::{list_record_names, read_record};
use gate_store::{LedgerLines, list_ledger_paths};

use crate::remote::run_git;

const PGP_BLOCK_START: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const PGP_BLOCK_END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const IMPORT_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_MESSAGE_BYTES: usize = 300;

fn format_subject(record_name: &str) -> String {
    format!("Signature of record {record_name}\n")
}

/// Returns whether `commit` has the form that `publish --sign` gives it. A signed commit of source code must not
/// pass for a signature, even if someone has put a record in its tree.
fn is_signature_commit(commit: &git2::Commit, record_name: &str) -> bool {
    commit.message_bytes().starts_with(format_subject(record_name).as_bytes())
        && commit.parent(0).is_ok_and(|parent| parent.tree_id() == commit.tree_id())
}

/// The keys of an `allowed_signers` file. No key of the user's own keyring or git config counts.
pub struct AllowedSigners {
    ssh_lines: String,
    pgp_blocks: String,
}

impl AllowedSigners {
    /// Parses lines in the format of `ssh-keygen`, and ASCII-armored GPG public keys.
    pub fn from_text(text: &str) -> Result<Self> {
        let (mut ssh_lines, mut pgp_blocks, mut is_in_block) = (String::new(), String::new(), false);
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
            is_in_block |= line == PGP_BLOCK_START;
            if is_in_block {
                pgp_blocks.extend([line, "\n"]);
            } else if !line.is_empty() && !line.starts_with('#') {
                ssh_lines.extend([line, "\n"]);
            }
            is_in_block &= line != PGP_BLOCK_END;
        }
        ensure!(
            !ssh_lines.is_empty() || !pgp_blocks.is_empty(),
            "the policy's `allowed_signers` file lists no key"
        );
        Ok(Self { ssh_lines, pgp_blocks })
    }

    /// Creates a GPG home in `directory` that has only the listed keys.
    fn import_pgp_keys(&self, directory: &Utf8Path) -> Result<()> {
        fs::write(directory.join("gpg.conf"), "no-autostart\n")?;
        let mut gpg = create_command("gpg");
        gpg.args(["--batch", "--quiet", "--import"]).env("GNUPGHOME", directory);
        let output = capture_output(
            &mut gpg,
            self.pgp_blocks.as_bytes(),
            ProcessLimits::without_cleanup(IMPORT_TIMEOUT),
        )
        .context("cannot run gpg, which the policy's `allowed_signers` file needs")?;
        ensure!(
            output.exit_reason.is_success(),
            "cannot import the GPG keys of the policy's `allowed_signers` file: {}",
            to_single_line(&String::from_utf8_lossy(&output.stderr), MAX_MESSAGE_BYTES)
        );
        Ok(())
    }

    /// Returns the signer of the record `name`. The inner `Err` is the reason that it has no allowed signature.
    pub fn verify_record(&self, worktree: &Worktree, name: &str) -> Result<Result<String, String>> {
        let repository = worktree.git.open_repository()?;
        let commit = repository.find_reference(&format!("{RECORD_REF_PREFIX}{name}"))?.peel_to_commit().ok();
        let Some(id) = commit.filter(|commit| is_signature_commit(commit, name)).map(|commit| commit.id())
        else {
            return Ok(Err(
                "it is not signed, and the policy has `allowed_signers`; run `gatehouse publish --sign` where the loop ran"
                    .into(),
            ));
        };
        // The directory is created for each record, because a check may have run since the last one.
        let temporary_directory = tempfile::tempdir()?;
        let directory = Utf8PathBuf::try_from(temporary_directory.path().to_owned())?;
        gate_os::disk::create_private_directory(&directory)?;
        fs::write(directory.join("allowed_signers"), &self.ssh_lines)?;
        if !self.pgp_blocks.is_empty() {
            self.import_pgp_keys(&directory)?;
        }
        let signers_setting = format!("gpg.ssh.allowedSignersFile={directory}/allowed_signers");
        // The user's programs could consult other keys. Git selects one by the signature's format.
        let settings = [
            signers_setting.as_str(),
            "gpg.minTrustLevel=undefined",
            "gpg.ssh.program=ssh-keygen",
            "gpg.openpgp.program=gpg",
            "gpg.x509.program=false",
        ];
        let run_on_signature = |arguments: &[&str]| {
            let mut git = build_user_command(
                &worktree.layout.root,
                settings.map(|setting| ["-c", setting]).as_flattened(),
            );
            run_for_output(git.args(arguments).arg(id.to_string()).env("GNUPGHOME", &directory), b"")
        };
        if let Err(error) = run_on_signature(&["verify-commit"]) {
            return Ok(Err(format!(
                "it has no valid signature by a key in the policy's `allowed_signers`; sign it with a listed key, or \
                 have the key added on the policy's branch first ({})",
                to_single_line(&format!("{error:#}"), MAX_MESSAGE_BYTES)
            )));
        }
        let signer = run_on_signature(&["log", "-1", "--no-show-signature", "--format=%GS (%GF)"])?;
        Ok(Ok(to_single_line(&String::from_utf8_lossy(&signer), MAX_MESSAGE_BYTES)))
    }
}

/// Returns the name and the content of the record of each loop in the ledger at `path`.
fn rebuild_records(path: &Utf8Path) -> Result<Vec<(String, Vec<u8>)>> {
    let (mut lines, mut chain) = (LedgerLines::from_file(fs::File::open(path)?), HashChain::default());
    let mut writers: Vec<RecordWriter> = Vec::new();
    while let Some(line) = lines.read_next_entry()? {
        let entry = chain.verify_next_line(line).map_err(anyhow::Error::msg)?;
        if matches!(entry.event, LedgerEvent::Started { .. } | LedgerEvent::Salvaged { .. }) {
            writers.push(RecordWriter::default());
        }
        writers.last_mut().context("its first entry does not start a loop")?.add_entry(entry)?;
    }
    Ok(writers.into_iter().map(RecordWriter::finish_record).collect())
}

/// Hashes the git settings that select the signing key, so that a record is signed again after they change.
fn hash_key_settings(worktree: &Worktree) -> Result<String> {
    let read_setting = |key: &str| run_git(worktree, &["config", "--default", "", key]);
    let values = ["gpg.format", "user.signingkey", "user.email"].map(read_setting);
    Ok(Digest::compute_short_hash(values.into_iter().collect::<Result<String>>()?))
}

/// Signs each record that this repository's ledgers produce, and returns the names of the newly signed ones.
/// A record that was only fetched is never signed, because anyone may have written it.
pub fn sign_records(worktree: &Worktree) -> Result<Vec<String>> {
    worktree.store.write_missing_records(&worktree.git)?;
    let (repository, key_hash) = (worktree.git.open_repository()?, hash_key_settings(worktree)?);
    let (recorded_names, mut signed_names) = (list_record_names(repository)?, Vec::new());
    // `publish` reports a broken ledger.
    let ledger_paths = list_ledger_paths(&worktree.layout.common_dir)?;
    let records = ledger_paths.iter().filter_map(|path| rebuild_records(path).ok()).flatten();
    for (name, content) in records.filter(|(name, _)| recorded_names.contains(name)) {
        let (ref_name, message) =
            (format!("{RECORD_REF_PREFIX}{name}"), format!("{}\nKey: {key_hash}\n", format_subject(&name)));
        let tip = repository.find_reference(&ref_name)?.peel_to_commit()?;
        ensure!(
            read_record(repository, &name)?.content() == content,
            "{ref_name} differs from the ledger, so it was not signed; delete that ref here and on the remote"
        );
        if tip.message_bytes() == message.as_bytes() {
            continue;
        }
        let (parent, tree) = (tip.id().to_string(), tip.tree_id().to_string());
        let id = run_git(worktree, &["commit-tree", "-S", "-p", &parent, "-m", &message, &tree]).context(
            "cannot sign the record, so nothing was published; set up signing as for `git commit -S`",
        )?;
        repository.reference_matching(
            &ref_name,
            worktree.git.parse_oid(id.trim())?,
            true,
            tip.id(),
            "sign",
        )?;
        signed_names.push(name);
    }
    Ok(signed_names)
}
