//! The command-line options that select entries for `log` and `audit`.

use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use gate_core::engine::find_gate;
use gate_core::gate::CATEGORIES;
use gate_core::state::LoopPhase;

use crate::chain::{EntryHeader, VerifiedEntry};
use crate::source::{EntrySource, SourceProblem, scan_sources};

/// An entry must match every specified option, and at least one value of a multi-valued option.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Filters")]
pub struct EntryFilter {
    /// Entries of this loop: an id, an id prefix or `latest`
    #[arg(long = "loop", value_name = "ID")]
    loop_id: Option<String>,
    /// Entries at which this gate fired, by id or name
    #[arg(long, value_delimiter = ',', value_parser = parse_gate)]
    gate: Vec<&'static str>,
    /// Entries at which a gate of this category fired, such as GIT
    #[arg(long, value_delimiter = ',', value_parser = parse_category)]
    category: Vec<&'static str>,
    /// Entries with this exit code
    #[arg(long, value_delimiter = ',')]
    code: Vec<u8>,
    /// Entries of this phase: implement, review, finalize or methodology
    #[arg(long, value_delimiter = ',', value_parser = parse_phase)]
    phase: Vec<LoopPhase>,
    /// Entries at or after this time: 2027-01-31, 2027-01-31T09:00:00Z, or an age such as 12h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<u64>,
    /// Entries before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<u64>,
    /// Calls to a model that cost at least this many US dollars
    #[arg(long, value_name = "USD")]
    min_cost: Option<f64>,
}

pub(crate) fn get_gate_category(gate_id: &str) -> &str {
    gate_id.split_once('-').map_or(gate_id, |(category, _)| category)
}

impl EntryFilter {
    /// Calls `visitor` for each entry of the loops selected by `loop_id`. Its second argument is true if
    /// the entry also matches the other options. Returns the inputs that were skipped.
    pub(crate) fn scan_entries(
        &self,
        sources: &[EntrySource],
        mut visitor: impl FnMut(&VerifiedEntry, bool) -> Result<()>,
    ) -> Result<Vec<SourceProblem>> {
        let id_prefix = match self.loop_id.as_deref() {
            Some("latest") => find_latest_loop_id(sources)?,
            id_prefix => id_prefix.unwrap_or_default().to_owned(),
        };
        let mut loop_found = false;
        let problems = scan_sources(sources, &mut |entry| {
            let is_selected = entry.header.loop_id.starts_with(&id_prefix);
            loop_found |= is_selected;
            if is_selected { visitor(entry, self.matches_entry(&entry.header)) } else { Ok(()) }
        })?;
        ensure!(
            loop_found || id_prefix.is_empty() || !problems.is_empty(),
            "there is no loop `{id_prefix}`; `gatehouse audit` lists them"
        );
        Ok(problems)
    }

    pub(crate) fn matches_time(&self, time: u64) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }

    /// Returns whether the options select `header`, which belongs to no loop.
    pub(crate) fn matches_without_loop(&self, header: &EntryHeader) -> bool {
        self.loop_id.is_none() && self.phase.is_empty() && self.matches_entry(header)
    }

    fn matches_entry(&self, header: &EntryHeader) -> bool {
        let cost = header.usage.and_then(|usage| usage.cost_usd);
        (self.gate.is_empty() || header.gates.iter().any(|gate| self.gate.contains(gate)))
            && (self.category.is_empty()
                || header.gates.iter().any(|gate| self.category.contains(&get_gate_category(gate))))
            && (self.code.is_empty() || self.code.contains(&header.code))
            && (self.phase.is_empty() || self.phase.contains(&header.phase))
            && self.matches_time(header.time)
            && self.min_cost.is_none_or(|min_cost| cost.is_some_and(|cost| cost >= min_cost))
    }
}

fn find_latest_loop_id(sources: &[EntrySource]) -> Result<String> {
    let (mut latest_time, mut latest_id) = (0, String::new());
    scan_sources(sources, &mut |entry| {
        if entry.header.time >= latest_time {
            latest_time = entry.header.time;
            entry.header.loop_id.clone_into(&mut latest_id);
        }
        Ok(())
    })?;
    Ok(latest_id)
}

fn parse_gate(input: &str) -> Result<&'static str, &'static str> {
    find_gate(input).map(|gate| gate.id.as_str()).ok_or("there is no such gate; `gatehouse gates` lists them")
}

fn parse_category(input: &str) -> Result<&'static str, String> {
    let category = CATEGORIES.into_iter().find(|category| category.eq_ignore_ascii_case(input));
    category.ok_or_else(|| format!("the categories are {}", CATEGORIES.join(", ")))
}

fn parse_phase(input: &str) -> serde_json::Result<LoopPhase> {
    serde_json::from_value(input.to_lowercase().into())
}

/// Parses `input` as a UTC date, a UTC timestamp or a duration before now. Returns Unix milliseconds.
fn parse_time(input: &str) -> Result<u64, &'static str> {
    if let Ok(age) = humantime::parse_duration(input) {
        return Ok(
            gate_os::clock::get_time_millis().saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX))
        );
    }
    let time = humantime::parse_rfc3339_weak(input)
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{input} 00:00:00")))
        .map_err(
            |_| "expected a UTC date or time, such as 2027-01-31T09:00:00Z, or a duration such as 12h",
        )?;
    Ok(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
}
