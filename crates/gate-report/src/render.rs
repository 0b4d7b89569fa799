//! Renders the HTML and Markdown templates. The formatter sanitizes every string value, so
//! templates need no explicit escaping.

use std::collections::HashSet;

use anyhow::Result;
use gate_core::evidence::TestEvidence;
use gate_core::sanitize::mask_json;
use gate_core::text::{abbreviate_id, sanitize_text, to_single_line, truncate_text};
use gate_core::user_action::format_author;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, escape_formatter};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::chart::build_chart;
use crate::{LoopReport, escape_markdown, formatting};

const MAX_LISTED_CASES: usize = 20;
const PAGE_TEXT_MAX_BYTES: usize = 4000;
const SUMMARY_TEXT_MAX_BYTES: usize = 300;
const TEMPLATES: [(&str, &str); 8] = [
    ("macros", include_str!("../templates/macros.jinja")),
    ("page.css", include_str!("../templates/page.css")),
    ("head.html", include_str!("../templates/head.html")),
    ("inline_code.html", include_str!("../templates/inline_code.html")),
    ("page.html", include_str!("../templates/page.html")),
    ("inspection.html", include_str!("../templates/inspection.html")),
    ("audit.html", include_str!("../templates/audit.html")),
    ("summary.md", include_str!("../templates/summary.md")),
];

pub struct TemplateRenderer(Environment<'static>);

impl TemplateRenderer {
    pub fn for_html() -> Result<Self> {
        Self::new(|text| sanitize_text(&truncate_text(text, PAGE_TEXT_MAX_BYTES)))
    }

    fn new(sanitize_text: fn(&str) -> String) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_formatter(move |output, state, value| {
            match value.as_str().filter(|_| !value.is_safe()) {
                Some(text) => escape_formatter(output, state, &Value::from(sanitize_text(text))),
                None => escape_formatter(output, state, value),
            }
        });
        environment.add_filter("single_line", |text: &str, limit: usize| to_single_line(text, limit));
        environment.add_filter("short_hash", |hash: &str| abbreviate_id(hash).to_owned());
        environment.add_filter("symbol", |status: &str| formatting::get_status_symbol(status));
        environment.add_filter("author", |author: &Value| format_author(author.as_str()).to_owned());
        environment.add_filter("code", |text: &str| format!("`{text}`"));
        environment.add_filter("number", formatting::format_number);
        environment.add_filter("duration", formatting::format_duration);
        environment.add_filter("thousands", formatting::format_count);
        environment.add_filter("date", formatting::format_date);
        for (name, source) in TEMPLATES {
            environment.add_template(name, source)?;
        }
        Ok(Self(environment))
    }

    pub fn render_template(&self, name: &str, context: &impl Serialize) -> Result<String> {
        Ok(self.0.get_template(name)?.render(Serde(context))?.trim().to_owned() + "\n")
    }
}

/// Returns true if `content` is a page that `report` or `audit` wrote.
pub fn is_html_report(content: &str) -> bool {
    content.starts_with("<!doctype html>") && content.contains("<p class=\"eyebrow\"><b>gatehouse</b> ")
}

impl LoopReport {
    /// Serializes the report, with credentials redacted in every string.
    pub fn to_json(&self) -> Json {
        let mut json = json!(self);
        mask_json(&mut json);
        json
    }

    /// Renders a self-contained HTML page with no scripts or external resources.
    pub fn render_html(&self) -> Result<String> {
        TemplateRenderer::for_html()?.render_template("page.html", &self.build_template_context())
    }

    pub fn render_markdown(&self) -> Result<String> {
        TemplateRenderer::new(|text| escape_markdown(&to_single_line(text, SUMMARY_TEXT_MAX_BYTES)))?
            .render_template("summary.md", &self.build_template_context())
    }

    fn build_template_context(&self) -> Json {
        let mut evidence = self.evidence.clone().unwrap_or_default();
        let (exceptions, hints) =
            (std::mem::take(&mut evidence.exceptions), std::mem::take(&mut evidence.hints));
        let mut listed_names: HashSet<_> =
            exceptions.iter().map(|exception| exception.name.clone()).collect();
        let released_tests = self.steps.iter().flat_map(|step| &step.released);
        let test_paths: HashSet<_> = evidence.changed_test_paths.iter().map(|path| path.as_str()).collect();
        let (test_files, other_files): (Vec<_>, Vec<_>) =
            self.changed_files.iter().flatten().partition(|file| test_paths.contains(file.path.as_str()));
        let mut context = json!(self);
        // `self.id` is serialized as `loop`, which is a reserved name in Jinja.
        context["id"] = json!(self.id);
        context["released_tests"] =
            json!(released_tests.filter(|name| listed_names.insert((*name).clone())).collect::<Vec<_>>());
        context["file_groups"] = json!([("Changed test files", test_files), ("Changed files", other_files)]);
        context["inspection_sections"] = json!(
            TestEvidence { exceptions, hints, ..TestEvidence::default() }
                .summarize_sections(MAX_LISTED_CASES)
        );
        context["evidence_sections"] = json!(evidence.summarize_sections(MAX_LISTED_CASES));
        mask_json(&mut context);
        context["charts"] = json!(self.checks.iter().map(build_chart).collect::<Vec<_>>());
        context
    }
}
