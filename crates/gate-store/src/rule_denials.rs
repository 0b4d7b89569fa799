//! The log of the calls that rules denied while no loop was active, and so no ledger could record them.
//! All worktrees of a repository share it. It has no hash chain.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::refusal::Refusal;
use gate_os::{clock, disk};
use serde::{Deserialize, Serialize};

/// One line of the log. The fields mean what those of a ledger entry do.
#[derive(Serialize, Deserialize)]
pub struct RuleDenial {
    pub time: u64,
    pub code: u8,
    pub gates: Vec<String>,
    pub rules: Vec<String>,
}

/// Returns the path of the log of the repository whose common git directory is `common_dir`.
pub fn get_log_path(common_dir: &Utf8Path) -> Utf8PathBuf {
    common_dir.join("gatehouse/rule-denials.jsonl")
}

pub fn append_denial(common_dir: &Utf8Path, refusal: &Refusal) -> Result<()> {
    let denial = RuleDenial {
        time: clock::get_time_millis(),
        code: refusal.get_exit_code(),
        gates: refusal.list_gate_ids(),
        rules: refusal.list_rule_names(),
    };
    let path = get_log_path(common_dir);
    fs::create_dir_all(path.with_file_name(""))?;
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let mut file = OpenOptions::new().append(true).create(true).custom_flags(flags).open(path)?;
    // One write keeps concurrent lines apart, and the leading newline ends a line that a full disk cut off.
    Ok(file.write_all(format!("\n{}", serde_json::to_string(&denial)?).as_bytes())?)
}

/// Calls `visitor` for each denial in the log, oldest first. Skips a line that was cut off.
pub fn scan_denials(common_dir: &Utf8Path, mut visitor: impl FnMut(RuleDenial)) -> Result<()> {
    let path = get_log_path(common_dir);
    let format_error = || format!("cannot read {path}");
    let Some((file, _)) = disk::open_regular_file(&path).with_context(format_error)? else { return Ok(()) };
    for line in BufReader::new(file).split(b'\n') {
        if let Ok(denial) = serde_json::from_slice(&line.with_context(format_error)?) {
            visitor(denial);
        }
    }
    Ok(())
}
