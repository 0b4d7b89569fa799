//! Collects the faults of one event and formats them as one message.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::digest::Digest;
use crate::exit_codes::EXIT_INTERNAL_ERROR;
use crate::facts::UnknownFact;
use crate::gate::{Gate, GateFault};
use crate::gate_id::GateId;
use crate::protocol::ReportedFault;
use crate::sanitize::mask_secrets;
use crate::text::{sanitize_text, to_single_line, truncate_text};

/// The size limit of the fault list. Hosts truncate a message at about 10,000 bytes, including the
/// surrounding text.
pub const MAX_FAULT_BYTES: usize = 8_400;
const MAX_NOTE_COUNT: usize = 20;
const MAX_LINE_BYTES: usize = 600;
const MAX_REPORTED_FAULTS_PER_GATE: usize = 100;
const UNDECIDED_REMEDY: &str = "repair that and try again. If you cannot, tell the user.";

/// The gates that blocked an event. Both lists are in catalog order, which is by decreasing severity.
#[derive(Clone, Default)]
pub struct Refusal {
    pub failed: Vec<(&'static Gate, Vec<GateFault>)>,
    pub undecided: Vec<(&'static Gate, UnknownFact)>,
}

impl Refusal {
    /// Returns the failed gates, or the undecided gates if none failed. An undecided gate is usually a
    /// consequence of another gate's fault.
    fn list_blocking_gates(&self) -> Vec<&'static Gate> {
        match self.failed.is_empty() {
            true => self.undecided.iter().map(|(gate, _)| *gate).collect(),
            false => self.failed.iter().map(|(gate, _)| *gate).collect(),
        }
    }

    pub fn get_exit_code(&self) -> u8 {
        self.list_blocking_gates()
            .iter()
            .map(|gate| gate.get_exit_code())
            .min()
            .unwrap_or(EXIT_INTERNAL_ERROR)
    }

    pub fn list_gate_ids(&self) -> Vec<String> {
        self.list_blocking_gates().iter().map(|gate| gate.id.to_string()).collect()
    }

    /// Returns the names of the rules that were broken, each once.
    pub fn list_rule_names(&self) -> Vec<String> {
        let names =
            self.failed.iter().flat_map(|(_, faults)| faults).filter_map(|fault| fault.rule.as_deref());
        BTreeSet::from_iter(names.map(sanitize_text)).into_iter().collect()
    }

    /// Whether the gate `id` reported a fault.
    pub fn has_fault_from(&self, id: GateId) -> bool {
        self.failed.iter().any(|(gate, _)| gate.id == id)
    }

    pub fn is_only_from(&self, id: GateId) -> bool {
        self.undecided.is_empty() && matches!(self.failed[..], [(gate, _)] if gate.id == id)
    }

    fn list_problem_lines(&self) -> impl Iterator<Item = String> {
        let failed = self
            .failed
            .iter()
            .flat_map(|(gate, faults)| faults.iter().map(|fault| (gate.id, &fault.problem)));
        let undecided = self
            .undecided
            .iter()
            .filter(|_| self.failed.is_empty())
            .map(|(gate, reason)| (gate.id, &reason.0));
        failed
            .chain(undecided)
            .map(|(id, problem)| format!("{id}: {}", to_single_line(problem, MAX_LINE_BYTES)))
    }

    /// Returns a hash of the gate ids and problems, which identifies a repeated refusal.
    pub fn compute_short_hash(&self) -> String {
        Digest::compute_short_hash(self.list_problem_lines().collect::<String>())
    }

    /// Formats the problems as ledger notes. A fault's `problem` contains no command text or check output.
    pub fn format_notes(&self) -> Vec<String> {
        self.list_problem_lines().take(MAX_NOTE_COUNT).collect()
    }

    /// Lists the sanitized faults of the blocking gates, up to [`MAX_REPORTED_FAULTS_PER_GATE`] for each.
    pub fn list_reported_faults(&self) -> Vec<ReportedFault> {
        let build_fault = |gate: &Gate, problem: &str, remedy: &str, path: Option<&str>| ReportedFault {
            gate: gate.id.to_string(),
            problem: to_single_line(problem, MAX_LINE_BYTES),
            remedy: to_single_line(remedy, MAX_LINE_BYTES),
            path: path.map(|path| mask_secrets(path).into_owned()),
        };
        let failed = self.failed.iter().flat_map(|(gate, faults)| {
            let faults = faults.iter().take(MAX_REPORTED_FAULTS_PER_GATE);
            faults.map(move |fault| build_fault(gate, &fault.problem, &fault.remedy, fault.path.as_deref()))
        });
        let undecided = self.undecided.iter().filter(|_| self.failed.is_empty()).map(|(gate, reason)| {
            build_fault(gate, &format!("cannot be decided: {}", reason.0), UNDECIDED_REMEDY, None)
        });
        failed.chain(undecided).collect()
    }

    pub fn merge_with(mut self, other: Self) -> Self {
        for (gate, faults) in other.failed {
            match self.failed.iter_mut().find(|(existing_gate, _)| existing_gate.id == gate.id) {
                Some((_, existing_faults)) => existing_faults.extend(faults),
                None => self.failed.push((gate, faults)),
            }
        }
        self.failed.sort_by_key(|(gate, _)| gate.get_exit_code());
        self.undecided.extend(other.undecided);
        self
    }

    /// Formats the faults of every gate, dividing `max_bytes` among the gates and counting omitted faults.
    pub fn format_faults(&self, max_bytes: usize) -> String {
        let undecided = self.format_undecided_gates();
        let mut remaining_bytes = max_bytes.saturating_sub(undecided.len());
        let mut text = String::new();
        for (index, (gate, faults)) in self.failed.iter().enumerate() {
            let section = format_gate_faults(gate, faults, remaining_bytes / (self.failed.len() - index));
            remaining_bytes = remaining_bytes.saturating_sub(section.len());
            text += &section;
        }
        text + &undecided
    }

    fn format_undecided_gates(&self) -> String {
        let Some((_, reason)) = self.undecided.first() else { return String::new() };
        let ids: Vec<_> = self.undecided.iter().map(|(gate, _)| gate.id.as_str()).collect();
        match self.failed.is_empty() {
            false => format!("Not decided until those are fixed: {}.\n", ids.join(", ")),
            true => format!(
                "{} cannot be decided: {}\n  Fix: {UNDECIDED_REMEDY}\n",
                ids.join(", "),
                to_single_line(&reason.0, MAX_LINE_BYTES)
            ),
        }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.format_faults(MAX_FAULT_BYTES).trim_end())
    }
}

impl std::fmt::Debug for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Refusal {}

fn format_gate_faults(gate: &Gate, faults: &[GateFault], max_bytes: usize) -> String {
    const OMITTED_COUNT_BYTES: usize = 48;
    /// The minimum size at which a truncated fault and its remedy remain readable.
    const MIN_SECTION_BYTES: usize = 150;
    let available_bytes = max_bytes.saturating_sub(OMITTED_COUNT_BYTES);
    if available_bytes < MIN_SECTION_BYTES {
        return format!("{}: {} left out.\n", gate.id, faults.len());
    }
    let format_problem = |fault: &GateFault| {
        to_single_line(
            &format!("{} {}: {}", gate.id, gate.name, fault.problem),
            MAX_LINE_BYTES.min(available_bytes / 3),
        ) + "\n"
    };
    let mut text = String::new();
    let mut shown_count = 0;
    // Consecutive faults with the same remedy and excerpt print them once.
    for group in faults
        .chunk_by(|previous, next| (&previous.remedy, &previous.excerpt) == (&next.remedy, &next.excerpt))
    {
        let remedy =
            format!("  Fix: {}\n", to_single_line(&group[0].remedy, MAX_LINE_BYTES.min(available_bytes / 2)));
        let excerpt =
            truncate_text(sanitize_text(&group[0].excerpt).trim_end(), available_bytes / 3).into_owned();
        let excerpt: String = excerpt.lines().map(|line| format!("  | {line}\n")).collect();
        let fits = format_problem(&group[0]).len() + excerpt.len() + remedy.len() <= available_bytes;
        let excerpt = if fits { excerpt } else { String::new() };
        let previous_count = shown_count;
        for fault in group {
            let problem = format_problem(fault);
            if text.len() + problem.len() + excerpt.len() + remedy.len() > available_bytes {
                break;
            }
            text += &problem;
            shown_count += 1;
        }
        if shown_count > previous_count {
            text += &(excerpt + &remedy);
        }
    }
    if shown_count < faults.len() {
        let _ = writeln!(text, "{}: {} more left out.", gate.id, faults.len() - shown_count);
    }
    text
}
