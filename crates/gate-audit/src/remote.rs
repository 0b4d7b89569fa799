//! Fetches and pushes record refs. Rescue refs contain private work and are never transferred.

use anyhow::Result;
use gate_core::record::{OPEN_LOOP_REF_PREFIX, RECORD_REF_PREFIX, REPORT_REF_PREFIX};
use gate_git::{build_user_command, run_without_timeout};
use gate_loop::Worktree;

/// Runs git in `worktree` with the user's credentials and no timeout. Returns stdout.
pub(crate) fn run_git(worktree: &Worktree, args: &[&str]) -> Result<String> {
    run_without_timeout(&mut build_user_command(&worktree.layout.root, args))
}

/// The refspec has no `+` prefix: records are immutable, so an existing ref must not be overwritten.
pub(crate) fn format_refspec() -> String {
    format!("{RECORD_REF_PREFIX}*:{RECORD_REF_PREFIX}*")
}

/// Returns `origin` if that remote exists, or else the repository's only remote.
pub fn find_default_remote(worktree: &Worktree) -> Result<Option<String>> {
    let stdout = run_git(worktree, &["remote"])?;
    let remotes: Vec<_> = stdout.lines().collect();
    Ok(remotes.iter().find(|name| remotes.len() == 1 || **name == "origin").map(|name| (*name).to_owned()))
}

/// Fetches the records, the open loops and the reports.
pub fn fetch_records(worktree: &Worktree, remote: &str) -> Result<()> {
    // `--no-prune` preserves unpublished records. `--no-filter` makes a partial clone download the blobs.
    let options = ["fetch", "-q", "--no-tags", "--no-prune", "--no-filter", "--no-recurse-submodules"];
    let refspec = format_refspec();
    let [open_loops, reports] =
        [OPEN_LOOP_REF_PREFIX, REPORT_REF_PREFIX].map(|prefix| format!("+{prefix}*:{prefix}*"));
    let args =
        [&options[..], &["--no-write-fetch-head", "--", remote, &refspec, &open_loops, &reports]].concat();
    run_git(worktree, &args).map(drop)
}

/// Fetches more of the history of `commit` into a shallow clone. `option` is `--deepen=N` or `--unshallow`.
pub(crate) fn deepen_history(worktree: &Worktree, remote: &str, commit: &str, option: &str) -> Result<()> {
    let options =
        ["fetch", "-q", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head"];
    run_git(worktree, &[&options[..], &[option, "--", remote, commit]].concat()).map(drop)
}

/// Pushes `refspecs` to `remote`, and returns the remote refs that were created or updated.
pub(crate) fn push_refs(worktree: &Worktree, remote: &str, refspecs: &[String]) -> Result<Vec<String>> {
    // Git rejects a refspec for a mirror remote, and a mirror push would include the rescue refs.
    // `remote` may be a URL that contains `=`, which would terminate the config key.
    let mirror_override = format!("remote.{}.mirror=false", remote.replace('=', "_"));
    let options = [
        "-c",
        &mirror_override,
        "push",
        "--porcelain",
        "--no-follow-tags",
        "--recurse-submodules=no",
        "--",
        remote,
    ];
    let args: Vec<_> = options.into_iter().chain(refspecs.iter().map(String::as_str)).collect();
    let parse_updated_ref = |line: &str| {
        let refspec = line.strip_prefix(['*', '+', ' '])?.strip_prefix('\t')?.split('\t').next()?;
        Some(refspec.split_once(':')?.1.to_owned())
    };
    Ok(run_git(worktree, &args)?.lines().filter_map(parse_updated_ref).collect())
}
