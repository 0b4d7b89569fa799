//! Assigns a unique id to each criterion. A duplicate source id gets a qualifier or a suffix.

use std::collections::{HashMap, HashSet};

use super::Criterion;
use super::parser::{ParentSection, ParsedCriterion};
use crate::outline::OutlineLine;
use crate::{ids, keywords};

pub fn assign_unique_ids(
    parsed_criteria: Vec<ParsedCriterion>,
    lines: &[OutlineLine],
    warnings: &mut Vec<String>,
) -> Vec<Criterion> {
    let mut parsed_criteria = merge_related_criteria(parsed_criteria, lines);
    let mut id_counts: HashMap<String, usize> = HashMap::with_capacity(parsed_criteria.len());
    for id in parsed_criteria.iter().filter_map(|parsed| parsed.source_id) {
        *id_counts.entry(ids::normalize_id(id)).or_default() += 1;
    }
    let is_number = |id: &str| id.bytes().all(|byte| byte.is_ascii_digit());
    let numbers_restart = id_counts.iter().any(|(id, &count)| count > 1 && is_number(id));
    // A story id disambiguates criterion ids only if the story has exactly one criteria section.
    let mut sections_by_story: HashMap<&str, HashSet<usize>> = HashMap::new();
    for parsed in &parsed_criteria {
        if let Some(ParentSection::Story(story)) = parsed.parent_section {
            sections_by_story.entry(story).or_default().insert(parsed.section);
        }
    }
    for parsed in &mut parsed_criteria {
        let Some(id) = parsed.source_id else { continue };
        let is_ambiguous =
            if is_number(id) { numbers_restart } else { id_counts[&ids::normalize_id(id)] > 1 };
        parsed.criterion.id = match parsed.parent_section {
            Some(ParentSection::Requirement(parent_id)) if is_number(id) || is_ambiguous => {
                format!("{parent_id}.{id}")
            }
            Some(ParentSection::Story(parent_id))
                if is_ambiguous && sections_by_story[parent_id].len() == 1 =>
            {
                format!("{parent_id}.{id}")
            }
            _ if is_ambiguous && is_number(id) => String::new(),
            _ => id.to_owned(),
        };
    }

    let mut criteria: Vec<_> = parsed_criteria.into_iter().map(|parsed| parsed.criterion).collect();
    let mut used_ids = HashSet::with_capacity(criteria.len());
    let unassigned_indices: Vec<_> = (0..criteria.len())
        .filter(|&index| {
            !used_ids.insert(ids::normalize_id(&criteria[index].id)) || criteria[index].id.is_empty()
        })
        .collect();
    let mut counters: HashMap<String, usize> = HashMap::new();
    let mut renamed_indices = Vec::new();
    for index in unassigned_indices {
        let source_id = std::mem::take(&mut criteria[index].id);
        let counter =
            counters.entry(ids::normalize_id(&source_id)).or_insert(usize::from(!source_id.is_empty()));
        criteria[index].id = loop {
            *counter += 1;
            let id = format!("{}-{counter}", if source_id.is_empty() { "AC" } else { &source_id });
            if used_ids.insert(ids::normalize_id(&id)) {
                break id;
            }
        };
        renamed_indices.extend((!source_id.is_empty()).then_some(index));
    }
    let renamed_ids = renamed_indices.iter().map(|&index| &*criteria[index].id);
    warnings.extend(keywords::format_warning("ids that the plan uses twice were made unique", renamed_ids));
    criteria
}

/// Merges each sub-criterion into its parent, and each restated criterion into its first definition.
fn merge_related_criteria<'a>(
    parsed_criteria: Vec<ParsedCriterion<'a>>,
    lines: &[OutlineLine],
) -> Vec<ParsedCriterion<'a>> {
    let mut merged: Vec<ParsedCriterion> = Vec::with_capacity(parsed_criteria.len());
    let mut index_by_id: HashMap<String, usize> = HashMap::with_capacity(parsed_criteria.len());

    for parsed in parsed_criteria {
        let Some(id) = parsed.source_id.filter(|id| !ids::get_prefix(id).is_empty()) else {
            merged.push(parsed);
            continue;
        };

        let normalized_id = ids::normalize_id(id);
        let mut ancestors =
            std::iter::successors(ids::get_parent_id(&normalized_id), |id| ids::get_parent_id(id));
        let parent = ancestors
            .find_map(|id| index_by_id.get(id).copied())
            .filter(|&index| merged[index].section == parsed.section);
        // The same id under a different section title, such as a final checklist, is a restatement.
        let duplicate = index_by_id
            .get(&normalized_id)
            .copied()
            .filter(|&index| lines[merged[index].section].get_key() != lines[parsed.section].get_key());
        let Some(index) = parent.or(duplicate) else {
            index_by_id.insert(normalized_id, merged.len());
            merged.push(parsed);
            continue;
        };
        let (target, addition) = (&mut merged[index].criterion, parsed.criterion);
        if !target.text.starts_with(&addition.text) {
            target.text.push_str(&format!("\n- {id}: {}", addition.text.replace('\n', "\n  ")));
        }
        target.checks.extend(addition.checks);
        target.has_tests |= addition.has_tests;
    }
    merged
}
