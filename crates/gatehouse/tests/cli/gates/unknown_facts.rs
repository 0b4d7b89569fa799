//! Tests that a gate blocks when a fact that it requires cannot be read.

use std::cell::RefCell;
use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::Config;
use gate_core::engine::{self, evaluate_stage, find_gate};
use gate_core::facts::{
    DirtyEntry, EmptyFactSource, FactResult, FactSource, Facts, FileChange, HeadState, HookCaller,
    IndexSummary, ProvidedFacts, StartRequest, UncommittableEntry, UnknownFact,
};
use gate_core::gate::GateStage;
use gate_core::hook::{HostTask, ToolInput};
use gate_core::layout::LoopFile;
use gate_core::settings::GuardedFile;
use gate_core::state::LoopState;
use gate_core::trigger::GateTrigger;
use gate_loop::Worktree;
use gate_loop::hooks::analyze_tool_call;
use gate_testkit::exit_codes::STATE_GATE;
use gate_text::forms::RoundSummary;
use gate_text::plan::Plan;

use super::scenario::create_scenario;

#[test]
fn fails_every_gate_without_facts() {
    for gate in engine::list_gates() {
        for trigger in gate.triggers {
            assert!(
                gate.evaluate_facts(&Facts::new(*trigger, ProvidedFacts::default(), &EmptyFactSource))
                    .is_err(),
                "{} at {trigger:?}",
                gate.id
            );
        }
    }
    let refusal = evaluate_stage(
        GateStage::Mechanical,
        &Facts::new(GateTrigger::Stop, ProvidedFacts::default(), &EmptyFactSource),
    )
    .unwrap_err();
    assert_eq!(i32::from(refusal.get_exit_code()), STATE_GATE);
    assert!(refusal.to_string().contains("cannot be decided"), "{refusal}");
}

#[test]
fn blocks_when_gate_discards_fact_error() {
    let error_discarding_gate = gate_core::gate::Gate {
        check: |facts| Ok(facts.list_dirty_entries().map(|_| Vec::new()).unwrap_or_default()),
        ..*find_gate("GIT-02").unwrap()
    };
    assert!(
        error_discarding_gate
            .evaluate_facts(&Facts::new(GateTrigger::Stop, ProvidedFacts::default(), &EmptyFactSource))
            .is_err()
    );
}

/// A fact source that returns an error from the method named `failing_fact`, and delegates all other methods
/// to `inner`. It records the name of each called method in `requested_facts`.
struct FailingFactSource<'a> {
    inner: &'a dyn FactSource,
    failing_fact: &'a str,
    requested_facts: RefCell<BTreeSet<&'static str>>,
}

macro_rules! implement_fact_source {
    ($($name:ident($($argument:ident: $type:ty),*) -> $return_type:ty;)*) => {
        impl FactSource for FailingFactSource<'_> {$(
            fn $name(&self, $($argument: $type),*) -> FactResult<$return_type> {
                self.requested_facts.borrow_mut().insert(stringify!($name));
                if self.failing_fact == stringify!($name) { Err(UnknownFact("injected failure".into())) } else { self.inner.$name($($argument),*) }
            }
        )*}
        const FACT_NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

implement_fact_source! {
    load_config() -> Config; load_plan() -> Plan; is_frozen_config_intact() -> bool; is_frozen_plan_intact() -> bool;
    load_plan_text() -> String; list_uncommittable_entries() -> Vec<UncommittableEntry>;
    find_git_error() -> Option<String>; read_head_state() -> HeadState; read_head_commit() -> String; list_dirty_entries() -> Vec<DirtyEntry>; read_index() -> IndexSummary;
    is_change_on_upstream(change: &FileChange) -> bool; find_change_base() -> String; find_review_base() -> String;
    list_changes() -> Vec<FileChange>; list_review_changes() -> Vec<FileChange>; find_upstream_commit() -> Option<String>;
    list_altered_files() -> Vec<GuardedFile>; list_hook_settings() -> Vec<Utf8PathBuf>; read_summary() -> Option<RoundSummary>;
    read_host_tasks() -> Result<Vec<HostTask>, String>; find_reviewer_error() -> Option<String>;
    read_loop_document(file: LoopFile) -> Option<Result<String, String>>;
    has_path(path: &Utf8Path) -> bool; is_ignored(path: &Utf8Path) -> bool; is_altered(file: &GuardedFile) -> bool;
    resolve_commit(revision: &str) -> Option<String>; is_ancestor(old: &str, new: &str) -> bool;
    find_entry_id(commit: &str, path: &Utf8Path) -> Option<String>; predict_edited_text(path: &Utf8Path) -> Option<String>;
    count_blob_lines(blob: &str) -> usize; count_file_lines(path: &Utf8Path, limit: usize) -> Option<usize>;
    list_added_lines(change: &FileChange, patterns: &regex::RegexSet) -> Vec<(u32, String)>;
}

#[test]
fn reports_undecided_gate_when_any_requested_fact_fails() {
    let scenario = create_scenario("project");
    let config = "protect = ['golden', 'long.rs']\\nforbid = ['sorry']\\npush_every_round = true";
    scenario.run_script(&format!("set_config \"{config}\"; gatehouse start docs/plan.md")).assert_success();
    scenario.commit_round();
    scenario
        .run_script("seq 2001 >long.rs; git add long.rs; git commit -qnm Long; write_file src/new.rs")
        .assert_success();
    let worktree = Worktree::find_enclosing(&scenario.root).unwrap();
    let state: LoopState = serde_json::from_str(&scenario.read_file(".git/gatehouse/state.json")).unwrap();
    let command = "tee docs/plan.md golden/a round-0/summary.md; git add -A; git reset HEAD~".into();
    let call =
        analyze_tool_call(&worktree, &ToolInput::Shell { command, dir: None }, &scenario.root, Some(&state))
            .unwrap();
    let (caller, request) = (HookCaller::default(), StartRequest::default());
    let provided_facts = ProvidedFacts {
        layout: Some(&worktree.layout),
        state: Some(&state),
        call: Some(&call),
        caller: Some(&caller),
        request: Some(&request),
        ..ProvidedFacts::default()
    };
    let mut failed_facts = BTreeSet::new();
    for trigger in [GateTrigger::Prompt, GateTrigger::Tool, GateTrigger::Stop, GateTrigger::Commit] {
        let worktree_facts = gate_loop::facts::WorktreeFacts::new(&worktree, &state, trigger);
        for gate in engine::list_gates()
            .filter(|gate| gate.stage == GateStage::Mechanical && gate.triggers.contains(&trigger))
        {
            let evaluate_with_failure = |failing_fact| {
                let source = FailingFactSource {
                    inner: &worktree_facts,
                    failing_fact,
                    requested_facts: RefCell::default(),
                };
                let verdict = gate.evaluate_facts(&Facts::new(trigger, provided_facts, &source));
                (verdict, source.requested_facts.into_inner())
            };
            let (verdict, requested_facts) = evaluate_with_failure("");
            assert!(verdict.is_ok(), "{} at {trigger:?}: {verdict:?}", gate.id);
            for fact in requested_facts {
                assert_eq!(
                    evaluate_with_failure(fact).0,
                    Err(UnknownFact("injected failure".into())),
                    "{} with failing {fact}",
                    gate.id
                );
                failed_facts.insert(fact);
            }
        }
    }
    assert_eq!(failed_facts, FACT_NAMES.iter().copied().collect());
}
