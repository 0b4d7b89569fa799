//! Selects the program that acts as the reviewer or the builder.

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::agent_clients::format_client_names;
use gate_core::config::{ReviewerConfig, ReviewerKind};

use crate::Host;
use crate::hosts::commands::{find_client_program, find_executable};

/// Returns the path of the program for `reviewer`, resolving a relative path from `root`. Starts no process.
pub fn find_reviewer_program(reviewer: &ReviewerConfig, root: &Utf8Path) -> Result<Utf8PathBuf, String> {
    match (reviewer.kind, reviewer.command.first()) {
        (None, _) => Err(format!(
            "no reviewer is configured: set `reviewer.kind` to {}, command or none",
            format_client_names()
        )),
        (Some(ReviewerKind::None), _) => Err("`reviewer.kind` is `none`, so there is no model to ask".into()),
        (Some(ReviewerKind::Command), None) => Err("a `command` reviewer needs `reviewer.command`".into()),
        (Some(ReviewerKind::Command), Some(name)) => find_executable(name, root),
        (Some(kind), _) => find_client_program(require_agent(kind)?),
    }
}

fn require_agent(kind: ReviewerKind) -> Result<Host, String> {
    Host::from_reviewer_kind(kind)
        .ok_or_else(|| format!("expected an agent client: {}", format_client_names()))
}

/// Returns whether the client for `kind` is installed and has credentials. Does not use the network.
pub fn is_logged_in(kind: ReviewerKind) -> bool {
    Host::from_reviewer_kind(kind).is_some_and(|host| {
        find_client_program(host).is_ok_and(|program| host.get_adapter().is_logged_in(&program))
    })
}

/// Selects a logged-in client other than `builder_kind`, or else `builder_kind` itself if it is installed.
pub fn select_reviewer(builder_kind: Option<ReviewerKind>) -> Option<ReviewerKind> {
    let kinds = Host::AGENTS.into_iter().map(Host::to_reviewer_kind);
    let other_kind = kinds.filter(|kind| Some(*kind) != builder_kind).find(|kind| is_logged_in(*kind));
    other_kind.or(builder_kind.filter(|kind| require_agent(*kind).and_then(find_client_program).is_ok()))
}
