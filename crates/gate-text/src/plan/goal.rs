//! Parses a plan's goal from its top-level sections or its title. A problem statement is never the goal.

use super::{inferred_titles, sections, titles};
use crate::keywords;
use crate::outline::{self, LineKind, OutlineLine};

/// Titles of sections that state the goal, in descending priority.
const GOALS: [&str; 2] = [
    "goal description|goal|ultimate goal|objective|目标描述",
    "goals|objectives|purpose|purpose big picture|intent|intent description|目标|目標|目的|목표|ziel|ziele|objectif|objectifs|\
     objetivo|objetivos|obiettivo|цель|цели",
];
const INTRODUCTORY_GOALS: &str = "goal|goals|objective|objectives";
const SUMMARIES: &str = "summary|overview|description|introduction|executive summary|project overview|\
    product overview|feature overview|introduction overview|feature description|tl dr|tldr|概述|概要|简介|개요|はじめに|導入";
const STORIES: &str = "user story|story|input";
/// Titles of sections that describe the change. They supply the goal of a plan without a title.
const SOLUTIONS: &str = "solution|proposed solution|proposal|what changes|what|approach|recommended approach|\
    fix|changes|proposed changes|plan";
const PROBLEMS: &str = "why|problem|problems|the problem|problem statement|motivation|root cause|current state|\
    current behavior|current behaviour|问题|問題|문제|проблема";
const CONTEXTS: &str = "context|background|背景|배경|контекст|contexte|contexto|kontext";
const METADATA: &str = "status|date|created|updated|last updated|author|authors|owner|version|branch|\
    feature branch|priority|index";
/// Words that name a kind of document. A title or title prefix that has no other word is not a goal.
const DOCUMENT_WORDS: &str = "plan|implementation|spec|specification|feature|prd|product|requirements|document|\
    proposal|change|design|delta|added|modified|removed|task|план|计划|計画|계획";
/// The number of leading sections that can be a summary of the plan. A later one summarizes details.
const MAX_SUMMARY_POSITION: usize = 4;

pub fn parse_goal(lines: &[OutlineLine]) -> String {
    let top_level = sections::list_top_level_titles(lines);
    let render_first = |indices: &[usize], keywords: &str, includes_subsections: bool| {
        let mut matching = indices.iter().filter(|&&index| lines[index].matches_key(keywords));
        matching.find_map(|&index| render_section(lines, index, includes_subsections))
    };
    let heading_indices = top_level.iter().filter(|&&index| lines[index].kind == LineKind::Heading);
    let summary_end = heading_indices.copied().nth(MAX_SUMMARY_POSITION).unwrap_or(lines.len());
    let leading = &top_level[..top_level.partition_point(|&index| index < summary_end)];
    // A "Goal" label inside an introductory section belongs to the plan and not to one of its parts.
    let introductory: Vec<usize> = (leading.iter().map(|&index| (index, &lines[index])))
        .filter(|(_, line)| line.kind == LineKind::Heading)
        .filter(|(_, line)| line.matches_key(SUMMARIES) || line.matches_key(CONTEXTS))
        .flat_map(|(index, line)| {
            outline::find_outermost(lines, index + 1..line.end, |line| {
                line.kind == LineKind::Heading
                    || (line.kind == LineKind::Label && line.matches_key(INTRODUCTORY_GOALS))
            })
        })
        .collect();
    (GOALS.iter().find_map(|keywords| render_first(&top_level, keywords, true)))
        .or_else(|| render_first(&introductory, INTRODUCTORY_GOALS, true))
        .or_else(|| render_first(leading, SUMMARIES, false))
        .or_else(|| render_first(&top_level, STORIES, false))
        .or_else(|| render_title(lines))
        .or_else(|| render_first(&top_level, SOLUTIONS, false))
        .unwrap_or_else(|| join_requirement_names(lines))
}

/// Joins the names of the requirements in an OpenSpec delta, which has neither a title nor an introduction.
fn join_requirement_names(lines: &[OutlineLine]) -> String {
    let is_boundary = |line: &OutlineLine| {
        line.kind == LineKind::Heading
            && (line.matches_key("requirement") || inferred_titles::is_excluded_title(line))
    };
    let titles =
        outline::find_outermost(lines, 0..lines.len(), is_boundary).into_iter().map(|index| &lines[index]);
    let names: Vec<_> =
        titles.filter(|line| line.matches_key("requirement")).map(OutlineLine::get_value).collect();
    names.join("; ")
}

/// Renders the section at `index` without its problem statements. Returns `None` if it has no goal text.
fn render_section(lines: &[OutlineLine], index: usize, includes_subsections: bool) -> Option<String> {
    let title = &lines[index];
    let mut body = list_goal_lines(lines, index + 1, title.end, |line| {
        // The subtree of a level-1 heading is the whole plan, so its goal text ends at the next heading.
        titles::is_criteria_title(line) || (title.rank == 1 && line.kind == LineKind::Heading)
    });
    if !includes_subsections {
        let is_heading = |line: &&OutlineLine| line.kind == LineKind::Heading;
        let has_text = !title.get_value().is_empty() || !body.first().is_some_and(is_heading);
        let states_goal = |line: &&OutlineLine| {
            [GOALS[0], GOALS[1], SUMMARIES, SOLUTIONS].iter().any(|keywords| line.matches_key(keywords))
        };
        if !has_text {
            body.drain(..=body.iter().position(|line| is_heading(line) && states_goal(line))?);
        }
        body.truncate(body.iter().position(is_heading).unwrap_or(body.len()));
        if body.first().is_some_and(|line| matches!(line.kind, LineKind::TableHeader | LineKind::Code)) {
            body.clear();
        }
    }
    let goal = outline::render_lines(title.get_value(), body);
    (!keywords::is_placeholder(&goal) && !goal.starts_with("TBD ")).then_some(goal)
}

/// Renders the plan's title and introduction. Returns `None` if the plan starts with a section instead.
fn render_title(lines: &[OutlineLine]) -> Option<String> {
    let first = lines.first()?;
    let ends_introduction = |line: &OutlineLine| {
        titles::is_criteria_title(line)
            || titles::is_scenario_start(line)
            || (line.is_section_title() && line.matches_key(CONTEXTS) && line.get_value().is_empty())
            || (line.get_value().is_empty() && inferred_titles::classify_title(line).is_some())
    };
    let is_section = first.is_section_title()
        && (first.matches_key(PROBLEMS) || first.matches_key(CONTEXTS) || first.matches_key(SOLUTIONS))
        && (first.get_value().is_empty() || first.matches_key(PROBLEMS) || first.matches_key(CONTEXTS));
    if is_section && (first.rank > 1 || !is_document_kind(first.get_key())) {
        return None;
    }
    let title =
        match first.split_label().filter(|(_, value)| !value.is_empty()).or(first.text.split_once(" - ")) {
            Some((label, value)) if is_document_kind(&keywords::normalize_key(label)) => value,
            _ if first.get_value().is_empty() && is_document_kind(first.get_key()) => "",
            _ => &first.text,
        };
    let introduction = list_goal_lines(lines, 1, lines.len(), |line| {
        line.kind == LineKind::Heading || ends_introduction(line)
    });
    Some(outline::render_lines(title, introduction)).filter(|goal| !goal.is_empty())
}

/// Lists the lines from index `start` up to `end` or the first that satisfies `is_end`, without problem
/// statements and without the metadata below the plan's title.
fn list_goal_lines(
    lines: &[OutlineLine],
    start: usize,
    end: usize,
    is_end: impl Fn(&OutlineLine) -> bool,
) -> Vec<&OutlineLine> {
    let (lines, mut index, mut goal_lines) = (&lines[..end.min(lines.len())], start, Vec::new());
    while let Some(line) = lines.get(index).filter(|line| !is_end(line)) {
        let is_metadata = line.kind == LineKind::Label && start == 1 && line.matches_key(METADATA);
        let is_problem_statement = line.is_section_title() && line.matches_key(PROBLEMS);
        if !is_metadata && !is_problem_statement {
            goal_lines.push(line);
            index += 1;
        } else if line.kind == LineKind::Label && !line.get_value().is_empty() {
            index = sections::find_run_end(lines, index + 1, |next| {
                next.is_continuation && next.kind != LineKind::Label
            });
        } else {
            index = line.end;
        }
    }
    goal_lines
}

fn is_document_kind(key: &str) -> bool {
    !key.is_empty() && key.split(' ').all(|word| keywords::matches_keyword(word, DOCUMENT_WORDS))
}
