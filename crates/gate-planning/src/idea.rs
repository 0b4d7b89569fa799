//! Turns an idea into a draft: explores several directions in parallel and selects the main one.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::call::normalize_path;
use gate_loop::model_client::map_in_parallel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Planner;
use crate::files::{self, OutputFile};
use crate::model_query::{query_model_json, render_template};

/// Selecting a main direction requires at least one alternative.
const MIN_DIRECTION_COUNT: usize = 2;

#[derive(Deserialize, JsonSchema)]
struct DirectionProposal {
    title: String,
    directions: Vec<DesignAlternative>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct DesignAlternative {
    name: String,
    angle: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct AlternativeAnalysis {
    approach: String,
    evidence: Vec<SourceReference>,
    risks: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct SourceReference {
    path: String,
    #[serde(rename = "shows")]
    description: String,
}

#[derive(Deserialize, JsonSchema)]
struct DirectionChoice {
    /// The 1-based index of the selected direction.
    number: usize,
    reason: String,
}

#[derive(Serialize)]
pub struct ExplorationResult {
    pub draft: Utf8PathBuf,
    /// The path of the backup of the file that `draft` overwrote, if any.
    pub replaced: Option<Utf8PathBuf>,
    /// The names of the explored directions, with the main direction first.
    pub directions: Vec<String>,
    pub warnings: Vec<String>,
}

impl DirectionProposal {
    fn deduplicate_directions(&self) -> Vec<&DesignAlternative> {
        let mut seen = HashSet::from([String::new()]);
        self.directions.iter().filter(|direction| seen.insert(direction.name.trim().to_lowercase())).collect()
    }
}

impl Planner<'_> {
    pub fn explore_idea(
        &self,
        idea: &str,
        count: usize,
        output: Option<OutputFile>,
    ) -> Result<ExplorationResult> {
        ensure!(!idea.trim().is_empty(), "the idea is empty");
        let (model, root) = (self.create_critic(), &self.worktree.layout.root);
        (self.report_progress)("Looking for distinct directions");
        let proposal = query_model_json(
            &model,
            "directions",
            json!({"idea": idea, "count": count}),
            |proposal: &DirectionProposal| {
                ensure!(
                    proposal.deduplicate_directions().len() >= MIN_DIRECTION_COUNT,
                    "`directions` has fewer than {MIN_DIRECTION_COUNT} distinct names"
                );
                Ok(())
            },
        )?;
        let directions: Vec<_> = proposal.deduplicate_directions().into_iter().take(count).collect();

        (self.report_progress)(&format!("Exploring {} directions", directions.len()));
        let results = map_in_parallel(&directions, |direction| {
            let context = json!({"idea": idea, "direction": direction, "all": directions});
            query_model_json(&model, "explore", context, |exploration: &AlternativeAnalysis| {
                ensure!(!exploration.approach.trim().is_empty(), "`approach` is empty");
                Ok(())
            })
        });
        let (mut explorations, mut warnings) = (Vec::new(), Vec::new());
        for (direction, result) in directions.iter().zip(results) {
            match result {
                Ok(mut exploration) => {
                    exploration.evidence.retain(|evidence| exists_under_root(root, &evidence.path));
                    explorations.push((direction.name.clone(), exploration));
                }
                Err(error) => warnings.push(format!("`{}` was not explored: {error:#}", direction.name)),
            }
        }
        let failures = warnings.join("; ");
        ensure!(
            explorations.len() >= MIN_DIRECTION_COUNT,
            "fewer than {MIN_DIRECTION_COUNT} explorations succeeded: {failures}"
        );

        (self.report_progress)("Choosing the main direction");
        let choice = query_model_json(
            &model,
            "choose",
            json!({"idea": idea, "found": explorations}),
            |choice: &DirectionChoice| {
                ensure!(
                    (1..=explorations.len()).contains(&choice.number),
                    "`number` must be from 1 to {}",
                    explorations.len()
                );
                Ok(())
            },
        );
        // Falls back to the first direction so that the explorations are not lost.
        let DirectionChoice { number, reason } = choice.unwrap_or_else(|error| {
            warnings.push(format!("selection failed, so the first direction is the main one: {error:#}"));
            DirectionChoice { number: 1, reason: String::new() }
        });
        explorations[..number].rotate_right(1);

        let output = match output {
            Some(output) => output,
            None => files::choose_unused_output(&self.prepare_directory("ideas")?, &proposal.title),
        };
        let draft = render_template(
            "idea",
            json!({"title": proposal.title, "found": explorations, "reason": reason}),
        )?;
        let trailing_newline = if idea.ends_with('\n') { "" } else { "\n" };
        let replaced = self.write_with_backup(&output, &format!("{draft}\n{idea}{trailing_newline}"))?;
        let directions = explorations.into_iter().map(|(name, _)| name).collect();
        Ok(ExplorationResult { draft: output.path, replaced, directions, warnings })
    }
}

/// Whether `citation`, a path with an optional `:line` suffix, exists under `root`.
fn exists_under_root(root: &Utf8Path, citation: &str) -> bool {
    let path = normalize_path(&root.join(citation.split(':').next().unwrap_or(citation)));
    path.starts_with(root) && path.exists()
}
