//! Applies the user's inline comments to a plan, and records the response to each in a comment ledger.

use std::fs;

use anyhow::{Context, Result, ensure};
use camino::Utf8Path;
use gate_core::digest::Digest;
use gate_os::disk;
use gate_text::plan::split_draft;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::comments::{self, PlanComment};
use crate::files::{self, OutputFile};
use crate::model_query::{parse_json_answer, query_model_json, render_template};
use crate::{PlanAuthor, PlanRequest, Planner, PlanningOutcome, document};

#[derive(Deserialize, JsonSchema)]
struct PlanRefinement {
    /// The complete refined plan. An agent omits it and writes the plan to a separate file.
    #[serde(default)]
    plan: String,
    responses: Vec<CommentResponse>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct CommentResponse {
    id: String,
    kind: CommentKind,
    disposition: CommentResolution,
    response: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CommentKind {
    Question,
    Change,
    Research,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CommentResolution {
    Answered,
    Applied,
    Researched,
    Deferred,
    Resolved,
}

impl PlanRefinement {
    fn extract_plan(&self) -> &str {
        split_draft(document::extract_document(&self.plan)).0
    }

    /// Validates the refined plan and pairs each of `comments` with its single response. `original_plan` is
    /// the input with its comments removed.
    fn match_responses<'a>(
        &'a self,
        original_plan: &str,
        comments: &'a [PlanComment],
    ) -> Result<Vec<(&'a PlanComment, &'a CommentResponse)>> {
        document::validate_structure(self.extract_plan())?;
        ensure!(
            comments::extract_comments(self.extract_plan())?.1.is_empty(),
            "the refined plan still contains a comment"
        );
        let is_unchanged = self.extract_plan().split_whitespace().eq(original_plan.split_whitespace());
        let match_response = |comment: &'a PlanComment| {
            let id = &comment.id;
            let mut matching = self.responses.iter().filter(|response| response.id.eq_ignore_ascii_case(id));
            let response = matching.next().filter(|response| !response.response.trim().is_empty());
            let response = response.with_context(|| format!("{id} has no response"))?;
            ensure!(matching.next().is_none(), "{id} has two responses");
            let is_applied = matches!(response.disposition, CommentResolution::Applied);
            ensure!(!(is_applied && is_unchanged), "{id} is marked `applied`, but the plan has not changed");
            Ok((comment, response))
        };
        comments.iter().map(match_response).collect()
    }
}

impl Planner<'_> {
    /// Refines the plan in `request.input`. If `author` is an agent, the first call returns instructions and
    /// the second reads the files that the agent wrote.
    pub fn refine_plan(
        &self,
        request: &PlanRequest,
        ledger_directory: Option<&Utf8Path>,
        author: &PlanAuthor,
    ) -> Result<PlanningOutcome> {
        let PlanRequest { input, output, options } = request;
        let in_place = OutputFile { path: input.clone(), may_replace: true };
        let text = files::read_document(input)?;
        let (uncommented_text, comments) =
            comments::extract_comments(&text).with_context(|| input.to_string())?;
        ensure!(!comments.is_empty(), "{input} has no comment; write one as `CMT: your words ENDCMT`");
        let (original_plan, draft) = split_draft(&uncommented_text);
        document::validate_structure(original_plan)
            .context("only a plan in the form of `gatehouse plan draft` can be refined")?;

        // The file name is a hash of `text`, so a working copy of an earlier version is never reused.
        let working_copy =
            self.prepare_directory("plan-qa")?.join(format!("work/{}.md", Digest::compute_short_hash(&text)));
        let responses_path = working_copy.with_extension("json");
        let mut context =
            json!({"input": input, "plan": split_draft(&text).0, "comments": comments, "wishes": options});
        let refinement = match author {
            PlanAuthor::Model(model) => {
                (self.report_progress)("Handing the comments to the author");
                query_model_json(model, "refine", context, |refinement: &PlanRefinement| {
                    refinement.match_responses(original_plan, &comments).map(drop)
                })?
            }
            PlanAuthor::Agent { .. } if responses_path.exists() => {
                let parsed = parse_json_answer(&files::read_document(&responses_path)?)
                    .with_context(|| format!("cannot read {responses_path}"))?;
                PlanRefinement { plan: files::read_document(&working_copy)?, ..parsed }
            }
            PlanAuthor::Agent { options: arguments } => {
                if !working_copy.exists() {
                    disk::write_atomically(&working_copy, original_plan)?;
                }
                let command = format!("gatehouse plan refine{arguments}");
                context["agent"] =
                    json!({"work": working_copy, "responses": responses_path, "command": command});
                return Ok(PlanningOutcome::Instructions(render_template("refine", context)?));
            }
        };
        // Only an agent's files can fail here, since `query_model_json` has validated a model's answer.
        let rows = refinement
            .match_responses(original_plan, &comments)
            .with_context(|| format!("invalid refinement: correct {working_copy} or {responses_path}"))?;
        let plan = self.resolve_pending_decisions(refinement.extract_plan().to_owned(), options.mode, author);
        let is_unedited = files::read_document(input)? == text;
        ensure!(
            is_unedited,
            "{input} was modified during refinement, so nothing was written; rerun the command"
        );

        // Writes the ledger first, so that no comment is removed from the plan without a recorded response.
        let directory = ledger_directory.map_or(self.prepare_directory("plan-qa")?, Utf8Path::to_owned);
        let ledger =
            files::choose_unused_output(&directory, &format!("{} qa", input.file_stem().unwrap_or_default()));
        let context = json!({"plan": self.worktree.layout.to_display_path(input), "rows": rows});
        ledger.write_atomically(&render_template("comment-ledger", context)?)?;
        let mut published = self.publish_plan(&plan, draft, output.as_ref().unwrap_or(&in_place), options)?;
        published.ledger = Some(ledger.path);
        [responses_path, working_copy].iter().for_each(|file| drop(fs::remove_file(file)));
        Ok(PlanningOutcome::Done(Box::new(published)))
    }
}
