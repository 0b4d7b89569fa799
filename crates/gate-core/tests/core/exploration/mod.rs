//! A breadth-first search of every state that the state machine can reach under small round limits.
//! `cargo test -p gate-core --test core exploration -- --nocapture` prints the counts.

mod events;
mod invariants;

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use gate_core::ledger::{HashChain, LedgerEntry, LedgerEvent};
use gate_core::machine::apply_entry;
use gate_core::settings::LoopSettings;
use gate_core::state::{
    FindingStatus, LoopOutcome, LoopPhase, LoopState, RefusalCounters, to_serialized_name,
};

use self::events::{
    EventGenerator, generate_basic_events, generate_fault_events, generate_rebase_events,
    generate_second_tree_events, generate_user_events, generate_verdict_events,
};
use self::invariants::{
    EVENT_AFTER_END, FALSE_COMPLETE, LIMIT_EXCEEDED, NO_PROGRESS, ReferenceModel, UNAUTHORIZED_RESUME,
    is_waiting_for_user,
};
use crate::samples::{build_entry, build_settings, build_started_event};

type TransitionFunction = fn(Option<LoopState>, &LedgerEntry) -> Result<LoopState, String>;

/// For each visited state, the index of its parent state and the entry that produced it.
#[derive(Default)]
struct SearchTree(Vec<(Option<usize>, LedgerEntry)>);

impl SearchTree {
    fn get_path_to(&self, index: usize) -> Vec<LedgerEntry> {
        let ancestor_indices = std::iter::successors(Some(index), |index| self.0[*index].0);
        let mut entries: Vec<_> = ancestor_indices.map(|index| self.0[index].1.clone()).collect();
        entries.reverse();
        entries
    }
}

/// Hashes the fields of `state` and `model` that affect future transitions, excluding append-only history.
fn hash_canonical_state(state: &LoopState, model: &ReferenceModel) -> u64 {
    let mut hasher = DefaultHasher::new();
    (state.phase, state.outcome, state.pending_outcome, &state.accepted_tree).hash(&mut hasher);
    if !state.is_active() {
        return hasher.finish();
    }
    let (counters, refusals, settings) = (&state.counters, &state.refusals, &state.settings);
    let has_status = [FindingStatus::Open, FindingStatus::Refuted]
        .map(|status| state.findings.iter().any(|finding| finding.status == status));
    let last_review = state
        .last_review
        .as_ref()
        .map(|last_review| (last_review.tree == "red", state.rejected_trees.contains(&last_review.tree)));
    let waivers: Vec<_> = state.waivers.iter().map(|waiver| waiver.kind as u8).collect();
    let criteria: Vec<_> = state.criteria.values().map(|status| *status as u8).collect();
    (model, state.round, counters.reviews, counters.fix_rounds, counters.stalls, counters.idle)
        .hash(&mut hasher);
    (state.last_run.as_ref().map(|run| &run.tree), &state.kept.tree, &state.approved_tree, state.finalized)
        .hash(&mut hasher);
    (has_status, last_review, waivers, criteria, &settings.plan, &settings.config, &settings.base)
        .hash(&mut hasher);
    (state.is_running(), is_waiting_for_user(state), state.question_asked, state.parking.stops)
        .hash(&mut hasher);
    // During a pause the refusal counters have no effect, and `resume` resets them, so they are not hashed.
    (!is_waiting_for_user(state))
        .then_some((&refusals.short_hash, refusals.repeat_count, refusals.total))
        .hash(&mut hasher);
    hasher.finish()
}

/// Replays `entries`, serializing and parsing each entry and each snapshot as crash recovery does.
fn replay_entries(entries: Vec<LedgerEntry>) -> LoopState {
    let (mut writer, mut reader, mut state) = (HashChain::default(), HashChain::default(), None);
    for mut entry in entries {
        let entry = reader.verify_next_line(&writer.append_entry(&mut entry).unwrap()).unwrap();
        let snapshot = serde_json::to_vec(&apply_entry(state, &entry).unwrap()).unwrap();
        state = serde_json::from_slice(&snapshot).unwrap();
    }
    state.unwrap()
}

/// Returns the reachable outcomes, or the first violated invariant with the shortest event sequence that
/// violates it.
fn explore_states(
    name: &str,
    settings: LoopSettings,
    generators: &[EventGenerator],
    apply_transition: TransitionFunction,
) -> Result<Vec<String>, String> {
    const REPLAY_INTERVAL: usize = 200;
    let first_entry = build_entry(&LoopState::default(), build_started_event(settings));
    let initial_state = apply_transition(None, &first_entry)?;
    let mut queue =
        VecDeque::from([(ReferenceModel::from_initial_state(&initial_state), initial_state, 0_usize)]);
    let mut search_tree = SearchTree(vec![(None, first_entry)]);
    let (mut visited, mut outcomes, mut transition_count) = (HashSet::new(), BTreeSet::new(), 0);
    while let Some((model, state, index)) = queue.pop_front() {
        if !state.is_active() || index.is_multiple_of(REPLAY_INTERVAL) {
            assert_eq!(replay_entries(search_tree.get_path_to(index)), state);
        }
        outcomes.extend(state.outcome.map(to_serialized_name));
        for event in generators.iter().flat_map(|generate_events| generate_events(&state)) {
            transition_count += 1;
            let (entry, mut model) = (build_entry(&state, event), model.clone());
            let Ok(next_state) = apply_transition(Some(state.clone()), &entry) else { continue };
            if let Err(violation) = model.verify_transition(&state, &entry.event, &next_state) {
                let events: Vec<_> = search_tree
                    .get_path_to(index)
                    .into_iter()
                    .chain([entry])
                    .map(|entry| entry.event)
                    .collect();
                return Err(format!("{violation}, after {}", serde_json::json!(events)));
            }
            if visited.insert(hash_canonical_state(&next_state, &model)) {
                queue.push_back((model, next_state, search_tree.0.len()));
                search_tree.0.push((Some(index), entry));
            }
        }
    }
    println!("{name}: {} states, {transition_count} transitions", search_tree.0.len());
    Ok(outcomes.into_iter().collect())
}

const REVIEW_OUTCOMES: [&str; 3] = ["complete", "maxiter", "stop"];
const ALL_OUTCOMES: [&str; 4] = ["cancel", "complete", "maxiter", "stop"];

#[test]
fn preserves_invariants_for_all_verdicts_and_trees() {
    let settings = LoopSettings { max_rounds: 3, max_fix_rounds: 2, ..build_settings() };
    assert_eq!(
        explore_states(
            "verdicts",
            settings,
            &[generate_basic_events, generate_verdict_events, generate_second_tree_events],
            apply_entry
        )
        .unwrap(),
        REVIEW_OUTCOMES
    );
}

#[test]
fn preserves_invariants_for_faults_questions_and_parking() {
    let settings = LoopSettings { max_repeats: 2, ..build_settings() };
    assert_eq!(
        explore_states("faults", settings, &[generate_basic_events, generate_fault_events], apply_entry)
            .unwrap(),
        REVIEW_OUTCOMES
    );
}

#[test]
fn preserves_invariants_for_all_user_commands() {
    let settings = LoopSettings { max_rounds: 1, methodology: true, ..build_settings() };
    assert_eq!(
        explore_states(
            "user",
            settings,
            &[generate_basic_events, generate_verdict_events, generate_fault_events, generate_user_events],
            apply_entry
        )
        .unwrap(),
        ALL_OUTCOMES
    );
}

#[test]
fn preserves_invariants_with_skip_impl_or_no_reviewer() {
    let review_only = LoopSettings { skip_impl: true, ..build_settings() };
    assert_eq!(
        explore_states(
            "skip-impl",
            review_only,
            &[generate_basic_events, generate_verdict_events, generate_user_events],
            apply_entry
        )
        .unwrap(),
        ALL_OUTCOMES
    );
    let unreviewed = LoopSettings { reviewer: None, ..build_settings() };
    assert_eq!(
        explore_states(
            "unreviewed",
            unreviewed,
            &[generate_basic_events, generate_second_tree_events, generate_user_events],
            apply_entry
        )
        .unwrap(),
        ALL_OUTCOMES
    );
}

#[test]
fn preserves_invariants_for_quick_loop_and_rebase() {
    let quick = LoopSettings { quick: true, ..build_settings() };
    let generators: [EventGenerator; 4] =
        [generate_basic_events, generate_verdict_events, generate_second_tree_events, generate_user_events];
    assert_eq!(explore_states("quick", quick, &generators, apply_entry).unwrap(), ALL_OUTCOMES);
    let generators: [EventGenerator; 2] = [generate_basic_events, generate_rebase_events];
    assert_eq!(
        explore_states("rebase", build_settings(), &generators, apply_entry).unwrap(),
        REVIEW_OUTCOMES
    );
}

#[test]
fn detects_invariant_violation_in_each_mutant() {
    fn apply_with_mutation(
        state: Option<LoopState>,
        entry: &LedgerEntry,
        mutate: fn(&mut LoopState, &LedgerEvent),
    ) -> Result<LoopState, String> {
        let mut state = state;
        state.iter_mut().for_each(|state| mutate(state, &entry.event));
        apply_entry(state, entry)
    }
    let finalizes_any_tree: TransitionFunction = |state, entry| {
        apply_with_mutation(state, entry, |state, event| {
            if let LedgerEvent::Finalized { tree, .. } = event {
                state.approved_tree = Some(tree.clone());
            }
        })
    };
    let mutants: [(TransitionFunction, &str); 7] = [
        (finalizes_any_tree, FALSE_COMPLETE),
        (
            |state, entry| apply_with_mutation(state, entry, |state, _| state.settings.allow_failing = true),
            FALSE_COMPLETE,
        ),
        (
            |state, entry| apply_with_mutation(state, entry, |state, _| state.counters.reviews = 0),
            LIMIT_EXCEEDED,
        ),
        (
            |state, entry| apply_with_mutation(state, entry, |state, _| state.counters.fix_rounds = 0),
            LIMIT_EXCEEDED,
        ),
        (
            |state, entry| {
                apply_with_mutation(state, entry, |state, _| state.refusals = RefusalCounters::default())
            },
            NO_PROGRESS,
        ),
        (
            |state, entry| apply_with_mutation(state, entry, |state, _| state.paused = None),
            UNAUTHORIZED_RESUME,
        ),
        (
            |state, entry| match state {
                Some(ended) if ended.outcome == Some(LoopOutcome::Maxiter) => {
                    Ok(LoopState { phase: LoopPhase::Implement, ..ended })
                }
                state => apply_entry(state, entry),
            },
            EVENT_AFTER_END,
        ),
    ];
    for (mutant, invariant) in mutants {
        let violation = explore_states(
            "mutant",
            LoopSettings { max_repeats: 2, ..build_settings() },
            &[generate_basic_events],
            mutant,
        )
        .unwrap_err();
        assert!(violation.starts_with(invariant), "{violation}");
    }
}
