//! Validates a review decision and applies it to the loop state.

use super::{MAX_IDLE_REVIEWS, MAX_STALL_COUNT, require_condition};
use crate::config::ResultFormat;
use crate::ledger::ReviewDecision;
use crate::review::{CriterionStatus, ReviewKind, ReviewProgress, RoundDecision};
use crate::settings::{CheckSettings, parse_criterion_id};
use crate::state::{
    CheckMeasurement, CheckRun, Finding, FindingStatus, LastReview, LoopOutcome, LoopPause, LoopPhase,
    LoopState, PauseKind, RefusalCounters, VerdictReference, WaiverKind,
};

impl LoopState {
    pub(super) fn apply_review(&mut self, review: &ReviewDecision, detail: String) -> Result<(), String> {
        self.validate_review(review)?;
        let check_run = self.find_reviewed_run(review)?.clone();
        let has_progress = self.has_measurable_progress(review, &check_run);
        let has_reopened_finding = self.record_review(review, &check_run);
        if review.decision == RoundDecision::NeedsHuman {
            return self.pause_loop(PauseKind::NeedsHuman, detail);
        }
        if review.kind.rates_criteria() {
            self.counters.reviews += 1;
            self.counters.idle = if has_progress { 0 } else { self.counters.idle + 1 };
        }
        if self.is_acceptance(review) {
            self.accept_work(review);
        } else if self.reject_work(review) && has_reopened_finding {
            self.paused = Some(LoopPause { kind: PauseKind::RefutedFinding, detail });
        }
        Ok(())
    }

    /// Reuses the last verdict for `commit` and increments `counters.stalls`.
    pub(super) fn repeat_last_verdict(&mut self, commit: &str) -> Result<(), String> {
        let last_review =
            self.last_review.as_mut().filter(|last_review| self.rejected_trees.contains(&last_review.tree));
        last_review.ok_or("there is no rejecting review to repeat")?.commit = commit.to_owned();
        (self.counters.stalls, self.refusals) = (self.counters.stalls + 1, RefusalCounters::default());
        if self.counters.stalls >= MAX_STALL_COUNT {
            self.conclude_loop(LoopOutcome::Stop);
        }
        Ok(())
    }

    pub(super) fn finalize_loop(&mut self, commit: &str, tree: &str) -> Result<(), String> {
        require_condition(self.phase == LoopPhase::Finalize, "the loop is not in the finalize phase")?;
        require_condition(
            self.approved_tree.as_deref() == Some(tree),
            "the finalized tree is not the approved tree",
        )?;
        self.last_review.as_mut().ok_or("the loop has no review")?.commit = commit.to_owned();
        self.conclude_loop(LoopOutcome::Complete);
        Ok(())
    }

    /// Returns an error if `review` could not have been derived from a valid verdict.
    fn validate_review(&self, review: &ReviewDecision) -> Result<(), String> {
        require_condition(
            review.kind == self.get_next_review_kind() && self.settings.optimize.is_none(),
            "unexpected review kind for the current phase",
        )?;
        require_condition(
            review.verdict.is_some() == self.settings.reviewer.is_some(),
            "the presence of `verdict` does not match the frozen reviewer setting",
        )?;
        let rates_all_criteria = self.list_required_criteria().all(|id| review.criteria.contains_key(id));
        let must_rate_criteria = review.kind.rates_criteria() && !review.decision.halts_loop();
        require_condition(
            rates_all_criteria || !must_rate_criteria,
            "the review omits a required criterion",
        )?;
        let is_valid_finding = |(number, finding): (usize, &Finding)| {
            finding.id == format!("F-{number}")
                && finding.status == self.classify_finding(finding.lane, finding.priority)
        };
        let mut numbered_findings = (self.findings.len() + 1..).zip(&review.findings);
        require_condition(
            numbered_findings.all(is_valid_finding),
            "a finding has an incorrect id or status",
        )?;
        let is_unresolved = |id: &String| self.list_unresolved_findings().any(|finding| finding.id == *id);
        require_condition(
            review.resolved.iter().chain(&review.refuted).all(is_unresolved),
            "the review closes an unknown or closed finding",
        )?;
        let has_objection = review.progress == ReviewProgress::Regressed
            || review.findings.iter().any(|finding| finding.status == FindingStatus::Open);
        require_condition(
            !(has_objection && review.decision == RoundDecision::Complete),
            "`complete` conflicts with a regression or an open finding",
        )
    }

    /// Returns the run of the frozen checks on `review.commit`, or an error if `review` is inconsistent
    /// with it.
    fn find_reviewed_run(&self, review: &ReviewDecision) -> Result<&CheckRun, String> {
        let matching_run =
            self.last_run.as_ref().filter(|run| (&run.commit, &run.tree) == (&review.commit, &review.tree));
        let check_run = matching_run.ok_or("the checks did not run on the reviewed commit and tree")?;
        let checks = &self.settings.checks;
        let all_checks_ran = check_run
            .measurements
            .iter()
            .map(|measurement| &measurement.name)
            .eq(checks.iter().map(|check| &check.name));
        require_condition(
            all_checks_ran && check_run.config == self.settings.config,
            "the checks that ran differ from the frozen checks",
        )?;
        let mut results = checks.iter().zip(&check_run.measurements);
        let has_unexcused_failure =
            results.any(|(check, measurement)| !measurement.passed && !self.is_failure_allowed(check));
        require_condition(
            !(has_unexcused_failure && review.checks_passed),
            "`green` is true although a check failed",
        )?;
        Ok(check_run)
    }

    /// Returns whether the settings or a waiver could excuse a failure of `check`. The ledger has no
    /// per-case results, so any test waiver counts.
    fn is_failure_allowed(&self, check: &CheckSettings) -> bool {
        let failed_at_start = self
            .baseline
            .measurements
            .iter()
            .any(|measurement| measurement.name == check.name && !measurement.passed);
        let has_cases = !matches!(check.format, ResultFormat::Exit | ResultFormat::Score);
        !check.gate
            || (self.settings.allow_failing && failed_at_start)
            || self.is_waived(WaiverKind::Check, &check.name)
            || self.is_waived(WaiverKind::Criterion, parse_criterion_id(&check.name))
            || (has_cases && self.list_waived_ids(WaiverKind::Test).next().is_some())
    }

    fn has_measurable_progress(&self, review: &ReviewDecision, check_run: &CheckRun) -> bool {
        let previous_measurements = self
            .last_review
            .as_ref()
            .map_or(&self.baseline.measurements, |last_review| &last_review.measurements);
        let has_improved = |(check, current): (&CheckSettings, &CheckMeasurement)| {
            let previous_value = previous_measurements
                .iter()
                .find(|measurement| measurement.name == check.name)
                .and_then(|measurement| measurement.value);
            check.gate
                && current.value.zip(previous_value).is_some_and(|(value, previous_value)| {
                    check.goal.compute_gain(value, previous_value) > 0.0
                })
        };
        self.settings.checks.iter().zip(&check_run.measurements).any(has_improved)
            || review.criteria.iter().any(|(id, status)| *status > self.get_criterion_status(id))
            || !review.resolved.is_empty()
            || !review.refuted.is_empty()
    }

    /// Stores the findings and ratings of `review`. Returns whether it reopened a refuted finding.
    fn record_review(&mut self, review: &ReviewDecision, check_run: &CheckRun) -> bool {
        let mut has_reopened_finding = false;
        for existing_finding in &mut self.findings {
            if existing_finding.status == FindingStatus::Refuted
                && review.find_reopened_finding(existing_finding).is_some()
            {
                // Marking the finding `Resolved` ensures that it pauses the loop only once.
                (existing_finding.status, has_reopened_finding) = (FindingStatus::Resolved, true);
            } else if review.refuted.contains(&existing_finding.id) {
                existing_finding.status = FindingStatus::Refuted;
            } else if review.resolved.contains(&existing_finding.id) {
                existing_finding.status = FindingStatus::Resolved;
            }
        }
        self.findings.extend(review.findings.iter().cloned());
        self.criteria.extend(review.criteria.clone());
        self.last_review = Some(LastReview {
            commit: review.commit.clone(),
            tree: review.tree.clone(),
            replies: review.replies.clone(),
            measurements: check_run.measurements.clone(),
        });
        let (round, kind) = (self.round, review.kind);
        self.verdicts.extend(review.verdict.clone().map(|text| VerdictReference { round, kind, text }));
        self.finalized |= self.phase == LoopPhase::Finalize;
        (self.refusals, self.approved_tree) = (RefusalCounters::default(), None);
        has_reopened_finding
    }

    fn is_acceptance(&self, review: &ReviewDecision) -> bool {
        let decision_allows_acceptance = match review.decision {
            RoundDecision::Complete => true,
            // A code review that returns `continue` with no open finding reported only queued findings.
            RoundDecision::Continue => review.kind == ReviewKind::Code,
            RoundDecision::Stop | RoundDecision::NeedsHuman => false,
        };
        // Only a code review may omit a criterion, and it must list those that are no longer met.
        let is_criterion_met =
            |id| review.criteria.get(id).is_none_or(|status| *status == CriterionStatus::Met);
        decision_allows_acceptance
            && review.progress != ReviewProgress::Regressed
            && review.checks_passed
            && self.kept.tree == review.tree
            && self.list_open_findings().next().is_none()
            && self.list_required_criteria().all(is_criterion_met)
    }

    fn accept_work(&mut self, review: &ReviewDecision) {
        (self.counters.stalls, self.counters.idle) = (0, 0);
        self.rejected_trees.clear();
        if !self.is_next_review_final() {
            self.phase = LoopPhase::Review;
            return;
        }
        let met_criteria: Vec<_> =
            self.list_required_criteria().map(|id| (id.clone(), CriterionStatus::Met)).collect();
        self.criteria.extend(met_criteria);
        self.approved_tree = Some(review.tree.clone());
        match self.finalized || self.settings.quick {
            true => self.conclude_loop(LoopOutcome::Complete),
            false => self.phase = LoopPhase::Finalize,
        }
    }

    /// Records the rejection of `review.tree`. Returns true if a new round opens, and false if the loop
    /// concludes.
    fn reject_work(&mut self, review: &ReviewDecision) -> bool {
        let is_stalled =
            review.progress != ReviewProgress::Advanced || self.counters.idle >= MAX_IDLE_REVIEWS;
        self.counters.stalls = if is_stalled { self.counters.stalls + 1 } else { 0 };
        self.rejected_trees.push(review.tree.clone());
        let (next_phase, reached_round_limit) = match review.kind {
            ReviewKind::Code => (LoopPhase::Review, self.counters.fix_rounds >= self.settings.max_fix_rounds),
            _ => (LoopPhase::Implement, self.counters.reviews >= self.settings.max_rounds),
        };
        let should_stop = review.decision == RoundDecision::Stop || self.counters.stalls >= MAX_STALL_COUNT;
        if should_stop || reached_round_limit {
            self.conclude_loop(if should_stop { LoopOutcome::Stop } else { LoopOutcome::Maxiter });
            return false;
        }
        self.counters.fix_rounds += u32::from(next_phase == LoopPhase::Review);
        self.open_round(next_phase);
        self.lessons_hash.clone_from(&review.lessons);
        true
    }
}

impl ReviewDecision {
    /// Returns the open finding of this review that has the same `short_hash` as `existing_finding`.
    pub fn find_reopened_finding(&self, existing_finding: &Finding) -> Option<&Finding> {
        self.findings.iter().find(|finding| {
            finding.status == FindingStatus::Open && finding.short_hash == existing_finding.short_hash
        })
    }
}
