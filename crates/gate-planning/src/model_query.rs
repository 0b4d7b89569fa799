//! Renders the planning prompts, sends them to a model and validates its answers.

use anyhow::{Context, Result};
use gate_loop::model_client::ModelClient;
use gate_loop::prompts::TemplateSet;
use schemars::{JsonSchema, schema_for};
use serde::de::DeserializeOwned;
use serde_json::Value;

macro_rules! include_templates {
    ($($name:literal),*) => { TemplateSet::new(&[$(($name, include_str!(concat!("../prompts/", $name, ".md")))),*]) };
}
static TEMPLATES: TemplateSet = include_templates! {
    "ask", "lessons", "directions", "explore", "choose", "idea", "assess", "form", "write", "critique",
    "revise", "refine", "comment-ledger", "translate", "quiz"
};

pub fn render_template(template: &str, context: Value) -> Result<String> {
    TEMPLATES.render_template(template, context)
}

/// Sends the prompt `template` to `model`. If `parse_answer` fails, retries once with the error appended.
pub fn query_model<T>(
    model: &ModelClient,
    template: &str,
    context: Value,
    schema: Option<&Value>,
    parse_answer: impl Fn(&str) -> Result<T>,
) -> Result<T> {
    let prompt = render_template(template, context)?;
    parse_answer(&model.send_prompt(template, &prompt, schema).0?).or_else(|error| {
        let prompt = format!("{prompt}\nAn earlier answer to this could not be used: {error:#}.\n");
        parse_answer(&model.send_prompt(template, &prompt, schema).0?)
            .context("the model's answer cannot be used")
    })
}

/// Calls [`query_model`] with the JSON schema of `T`, and requires the parsed answer to pass `validate`.
pub fn query_model_json<T: DeserializeOwned + JsonSchema>(
    model: &ModelClient,
    template: &str,
    context: Value,
    validate: impl Fn(&T) -> Result<()>,
) -> Result<T> {
    query_model(model, template, context, Some(schema_for!(T).as_value()), |answer| {
        parse_json_answer(answer).and_then(|parsed| validate(&parsed).map(|()| parsed))
    })
}

/// Deserializes the first JSON object in `answer`, ignoring any surrounding prose or code fence.
pub fn parse_json_answer<T: DeserializeOwned>(answer: &str) -> Result<T> {
    let answer = gate_text::strip_bom(answer).trim_start();
    let start = if answer.starts_with('{') { Some(0) } else { answer.find("\n{").or(answer.find('{')) };
    let json = &answer[start.context("the answer contains no JSON object")?..];
    Ok(T::deserialize(&mut serde_json::Deserializer::from_str(json))?)
}
