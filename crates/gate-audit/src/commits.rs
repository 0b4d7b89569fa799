//! Lists the first-parent commits of a range, each with the record that accepts it. No check runs.

use anyhow::{Context, Result};
use gate_core::text::to_single_line;
use gate_git::{GitRepository, build_user_command, run_for_output};
use schemars::JsonSchema;
use serde::Serialize;

use crate::acceptance::{CommitPosition, RecordIndex};
use crate::breakdown::{ActivityTotals, GroupTotals};
use crate::filter::EntryFilter;
use crate::repositories::NamedRepository;
use crate::source::{EntrySource, SourceProblem};
use crate::totals::{AuditTotals, EpochDay};

const MAX_TEXT_BYTES: usize = 200;

#[derive(Serialize, JsonSchema)]
pub struct CommitSummary {
    pub repository: String,
    pub commit: String,
    /// Whether a record accepts the commit's tree, or its patch on a newer base.
    pub accepted: bool,
    pub status: CommitStatus,
    /// `None` if `status` is `Unrecorded`.
    pub record: Option<String>,
    /// The committer date, in Unix milliseconds.
    pub time: u64,
    pub author: String,
    pub subject: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CommitStatus {
    SameTree,
    SamePatch,
    /// The commit is between an accepted commit and its base.
    Intermediate,
    Unrecorded,
}

#[derive(Clone, Copy)]
pub enum CommitSelection<'a> {
    /// Lists every commit of this revision range.
    Range(&'a str),
    /// Counts the commits of HEAD since the start of the first loop, and lists the newest unrecorded ones of
    /// each repository, up to `limit`.
    SinceFirstLoop { limit: usize },
}

/// Lists the first-parent commits that the `git rev-list` arguments `revisions` select, newest first.
fn list_commits(repository: &NamedRepository, revisions: &[&str]) -> Result<Vec<CommitSummary>> {
    let options = [
        "rev-list",
        "--first-parent",
        "--encoding=UTF-8",
        "--no-commit-header",
        "--format=%H%x00%ct%x00%an%x00%s",
    ];
    let mut command = build_user_command(&repository.path, &[&options[..], revisions, &["--"]].concat());
    let stdout = run_for_output(&mut command, b"")?;
    let parse_line = |line: &str| {
        let mut fields = line.splitn(4, '\0');
        Some(CommitSummary {
            repository: repository.name.clone(),
            commit: fields.next()?.into(),
            accepted: false,
            status: CommitStatus::Unrecorded,
            record: None,
            time: fields.next()?.parse::<u64>().unwrap_or_default().saturating_mul(1000),
            author: to_single_line(fields.next()?, MAX_TEXT_BYTES),
            subject: to_single_line(fields.next()?, MAX_TEXT_BYTES),
        })
    };
    String::from_utf8_lossy(&stdout)
        .lines()
        .map(parse_line)
        .collect::<Option<_>>()
        .context("cannot parse the output of `git rev-list`")
}

/// Sets the status of each of `commits`, which are a first-parent chain, newest first.
fn match_records(git: &GitRepository, commits: &mut [CommitSummary]) -> Result<()> {
    let mut records = RecordIndex::load_records(git)?;
    for index in (0..commits.len()).rev() {
        let (summary, ancestors) = commits[index..].split_first_mut().context("the index is out of range")?;
        let Some((change, patch_move)) =
            records.find_accepting_record(git, &summary.commit, &CommitPosition::Merged)?
        else {
            continue;
        };
        let (status, mut bases) = match patch_move {
            Some(patch_move) => (CommitStatus::SamePatch, vec![patch_move.new_base]),
            None => (CommitStatus::SameTree, change.patches.iter().map(|patch| patch.base.clone()).collect()),
        };
        (summary.accepted, summary.status, summary.record) = (true, status, Some(change.record.clone()));
        bases.retain(|base| git.has_commit(base));
        for ancestor in ancestors {
            if ancestor.record.is_some() || !is_after_bases(git, &ancestor.commit, &bases)? {
                break;
            }
            (ancestor.status, ancestor.record) = (CommitStatus::Intermediate, summary.record.clone());
        }
        // A merged patch is not tried again. Otherwise each commit would be compared with every earlier
        // record that changes the same paths.
        let merged =
            records.changes.iter_mut().find(|change| summary.record.as_ref() == Some(&change.record));
        merged.into_iter().for_each(|change| change.patches.clear());
    }
    Ok(())
}

/// Returns whether `commit` descends from one of `bases` and is in the history of none.
fn is_after_bases(git: &GitRepository, commit: &str, bases: &[String]) -> Result<bool> {
    let mut is_descendant = false;
    for base in bases {
        if git.is_ancestor(commit, base)? {
            return Ok(false);
        }
        is_descendant |= git.is_ancestor(base, commit)?;
    }
    Ok(is_descendant)
}

impl AuditTotals {
    /// Adds the selected commits of each repository in `sources`. A repository that fails is added to `problems`.
    pub fn add_commits(&mut self, sources: &[EntrySource], filter: &EntryFilter, selection: CommitSelection) {
        let first_start_time = self.loops.iter().map(|summary| summary.started).min();
        let age_option =
            format!("--max-age={}", first_start_time.unwrap_or_else(gate_os::clock::get_time_millis) / 1000);
        let revisions = match selection {
            CommitSelection::Range(range) => vec!["--end-of-options", range],
            // HEAD is unborn in a repository that has only records, or whose default branch has another name.
            CommitSelection::SinceFirstLoop { .. } => vec![age_option.as_str(), "--ignore-missing", "HEAD"],
        };
        let mut all_commits = Vec::new();
        for repository in sources.iter().filter_map(EntrySource::get_repository) {
            let git = repository.open_git();
            // `from_sources` has reported this error.
            if git.open_repository().is_err() {
                continue;
            }
            let result = list_commits(&repository, &revisions).and_then(|mut commits| {
                if !commits.is_empty() {
                    match_records(&git, &mut commits)?;
                }
                Ok(commits)
            });
            let mut commits = result.context("cannot list the commits").unwrap_or_else(|error| {
                self.problems.push(SourceProblem::new(&repository.name, None, &error));
                Vec::new()
            });
            commits.retain(|summary| filter.matches_time(summary.time));
            for summary in &commits {
                let unrecorded_commits = u32::from(summary.status == CommitStatus::Unrecorded);
                let activity = ActivityTotals { commits: 1, unrecorded_commits, ..ActivityTotals::default() };
                let group = GroupTotals { activity, ..GroupTotals::default() };
                self.breakdown.add_group(&repository.name, EpochDay::from_week_of(summary.time), &group);
            }
            if let CommitSelection::SinceFirstLoop { limit } = selection {
                commits.retain(|summary| summary.status == CommitStatus::Unrecorded);
                commits.truncate(limit);
            }
            all_commits.append(&mut commits);
        }
        self.commits = Some(all_commits);
    }
}
