//! Validates and edits the text of a generated plan: nine required sections, followed by the original draft.

use std::ops::Range;

use anyhow::{Result, ensure};
use gate_core::text::contains_word;
use gate_text::plan::find_section_body;

/// A section's canonical title, and the `|`-separated keywords that identify variants of it.
pub type SectionSpec = (&'static str, &'static str);

pub const DELIBERATION: SectionSpec = ("Deliberation", "deliberation|convergence");
pub const DECISIONS: SectionSpec =
    ("Pending User Decisions", "user decisions|pending decisions|open decisions");
const REQUIRED_SECTIONS: [SectionSpec; 9] = [
    ("Goal Description", "goal"),
    ("Acceptance Criteria", "acceptance"),
    ("Path Boundaries", "boundaries"),
    ("Feasibility Hints", "feasibility"),
    ("Dependencies and Sequence", "dependencies"),
    ("Task Breakdown", "breakdown"),
    DELIBERATION,
    DECISIONS,
    ("Implementation Notes", "notes"),
];
pub const DRAFT_HEADING: &str = "## Original Draft";
pub const PENDING: &str = "PENDING";

/// Returns the byte range in `plan` of the body of the first section whose title contains one of `keywords`.
fn find_section(plan: &str, (_, keywords): SectionSpec) -> Option<Range<usize>> {
    find_section_body(plan, |title| keywords.split('|').any(|keyword| contains_word(title, keyword)))
}

pub fn validate_structure(plan: &str) -> Result<()> {
    let missing = REQUIRED_SECTIONS.iter().filter(|section| find_section(plan, **section).is_none());
    let missing: Vec<_> = missing.map(|(title, _)| format!("`## {title}`")).collect();
    ensure!(missing.is_empty(), "the plan lacks {}", missing.join(", "));
    ensure!(
        !gate_text::plan::parse_plan(plan).criteria.is_empty(),
        "the plan has no acceptance criteria; list them under `## Acceptance Criteria`"
    );
    Ok(())
}

/// Returns the Markdown document in a model's `answer`, without any preamble or enclosing code fence.
pub fn extract_document(answer: &str) -> &str {
    let answer = answer.trim();
    let (preamble, document) = answer.split_at(answer.find("\n# ").map_or(0, |index| index + 1));
    // A heading, list, table or front matter before the title is part of the document, not a preamble.
    if preamble.lines().any(|line| line.starts_with(['#', '-', '*', '+', '|', '1'])) {
        return answer;
    }
    let fence = preamble.lines().next_back().map_or("", |line| line.trim_end_matches(char::is_alphabetic));
    document.strip_suffix(fence).filter(|_| fence.starts_with("```")).unwrap_or(document).trim_end()
}

/// Appends `addition` to `section`, creating the section if it is missing, and removes the section's lines
/// that match `is_stale`.
pub fn append_to_section(
    plan: &str,
    section: SectionSpec,
    addition: &str,
    is_stale: impl Fn(&str) -> bool,
) -> String {
    let Some(body_range) = find_section(plan, section) else {
        return format!("{}\n\n## {}\n\n{addition}", plan.trim_end(), section.0);
    };
    let retained_lines: String =
        plan[body_range.clone()].split_inclusive('\n').filter(|line| !is_stale(line.trim())).collect();
    let parts = [
        plan[..body_range.start].trim_end(),
        retained_lines.trim(),
        addition.trim_end(),
        &plan[body_range.end..],
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Replaces `PENDING` in the decision `id` with `user_decision`. Returns `None` if `id` is not pending.
pub fn resolve_decision(plan: &str, id: &str, user_decision: &str) -> Option<String> {
    let body_range = find_section(plan, DECISIONS)?;
    let (mut offset, mut is_target_decision) = (body_range.start, false);
    for line in plan[body_range].split_inclusive('\n') {
        let unmarked_line = line.trim_start_matches(|character: char| !character.is_alphabetic());
        if unmarked_line.starts_with("DEC") {
            is_target_decision =
                unmarked_line.strip_prefix(id).is_some_and(|rest| !rest.starts_with(char::is_numeric));
        }
        if let Some(index) = line.find(PENDING).filter(|_| is_target_decision) {
            let (before, after) = (&plan[..offset + index], &plan[offset + index + PENDING.len()..]);
            return Some(format!("{before}The user decided: {user_decision}{after}"));
        }
        offset += line.len();
    }
    None
}

#[cfg(test)]
mod tests {
    use gate_text::plan::split_draft;

    use super::*;

    #[test]
    fn ignores_headings_in_code_fences() {
        let plan = "# Notes on goals\n\n```\n## Original Draft\n## Goal\n```\n\n";
        assert_eq!(split_draft(&format!("{plan}## Original draft\nx")), (plan, "## Original draft\nx"));
        let error = validate_structure(plan).unwrap_err().to_string();
        assert!(error.contains("Goal Description") && error.contains("Implementation Notes"), "{error}");
    }

    #[test]
    fn ignores_titles_that_only_mention_the_draft_or_decisions() {
        let plan = "# Keep the original draft\n\n## Design Decisions\n\nUse a queue.\n";
        assert_eq!(split_draft(plan), (plan, ""));
        let extended_plan =
            append_to_section(plan, DECISIONS, "- DEC-1: Why?\n  - Decision: PENDING\n", |_| false);
        assert!(gate_text::plan::parse_plan(&extended_plan).decisions[0].pending);
    }

    #[test]
    fn strips_preamble_and_outer_fence_but_keeps_inner_fences() {
        let plan = "# Plan\n\n```sh\n# a comment\n```";
        for answer in
            [plan.to_owned(), format!("Here it is.\n{plan}\n"), format!("Done:\n````md\n{plan}\n````")]
        {
            assert_eq!(extract_document(&answer), plan);
        }
    }

    #[test]
    fn keeps_document_content_before_the_first_heading() {
        for plan in ["Done when:\n- it runs\n\n```sh\n# try it\n```", "---\nid: 7\n---\n# Plan"] {
            assert_eq!(extract_document(plan), plan);
        }
    }

    #[test]
    fn resolves_only_the_decision_with_the_matching_id() {
        let plan = "DEC-1 is PENDING.\n## Pending User Decisions\n- **DEC-10**: a, unlike DEC-1\n  - Decision: PENDING\n\
            - DEC-1: b\n  - Decision: PENDING\n";
        let resolved_plan = gate_text::plan::parse_plan(&resolve_decision(plan, "DEC-1", "open it").unwrap());
        assert_eq!(
            resolved_plan.decisions.iter().map(|decision| decision.pending).collect::<Vec<_>>(),
            [true, false]
        );
        assert_eq!(resolve_decision(plan, "DEC-2", "no"), None);
    }
}
