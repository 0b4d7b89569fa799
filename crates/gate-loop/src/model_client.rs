//! Queries the reviewer's model outside a review. Its responses cannot accept work.

use anyhow::{Result, anyhow};
use camino::Utf8PathBuf;
use gate_core::config::ReviewerConfig;
use gate_core::ledger::LedgerEvent;
use gate_core::usage::ModelUsage;
use gate_hosts::models::{ModelRequest, RepositorySource};
use gate_store::EntryDraft;

use crate::Worktree;
use crate::freeze::{list_sealed_project_paths, read_config};

#[derive(Clone)]
pub struct ModelClient {
    pub reviewer: ReviewerConfig,
    pub allows_web_search: bool,
    root: Utf8PathBuf,
    sealed_paths: Vec<Utf8PathBuf>,
    pub(crate) variables: Vec<(&'static str, String)>,
}

impl ModelClient {
    /// Sends `prompt` and returns the response and its usage. A `command` reviewer receives `purpose` in `GATEHOUSE_REVIEW`.
    pub fn send_prompt(
        &self,
        purpose: &str,
        prompt: &str,
        schema: Option<&serde_json::Value>,
    ) -> (Result<String>, ModelUsage) {
        let response = gate_hosts::models::query_model(&ModelRequest {
            reviewer: &self.reviewer,
            root: &self.root,
            source: RepositorySource::Worktree,
            sealed_paths: &self.sealed_paths,
            prompt,
            attachments: &[],
            schema,
            variables: &[&self.variables[..], &[("GATEHOUSE_REVIEW", purpose.to_owned())]].concat(),
            allows_web_search: self.allows_web_search,
            timeout: self.reviewer.timeout,
        });
        (
            response.text.map_err(|failure| anyhow!("the model gave no answer: {}", failure.message)),
            response.usage,
        )
    }
}

/// Applies `operation` to each of `items` in its own thread, and returns the results in input order.
pub fn map_in_parallel<T: Sync, R: Send>(items: &[T], operation: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| operation(item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

pub fn create_model_client(worktree: &Worktree, reviewer: ReviewerConfig) -> ModelClient {
    let frozen_config =
        worktree.store.load_active_state().and_then(|state| worktree.store.load_config(&state));
    let configs = [frozen_config.ok(), read_config(worktree, toml::Table::new()).ok()];
    ModelClient {
        reviewer,
        allows_web_search: false,
        root: worktree.layout.root.clone(),
        sealed_paths: configs
            .iter()
            .flatten()
            .flat_map(|config| list_sealed_project_paths(worktree, config))
            .collect(),
        variables: Vec::new(),
    }
}

/// Records the `usage` of a model query in the ledger, if a loop is active.
pub fn record_consultation(worktree: &Worktree, subject: &str, usage: ModelUsage) -> Result<()> {
    if worktree.store.load_state().has_active_loop() {
        worktree.store.append_event(
            EntryDraft { usage: Some(usage), ..EntryDraft::new(LedgerEvent::Consulted) }.with_note(subject),
        )?;
    }
    Ok(())
}
