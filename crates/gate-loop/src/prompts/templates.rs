//! Renders templates, with filters that delimit untrusted text.

use std::sync::OnceLock;

use anyhow::Result;
use gate_core::digest::Digest;
use gate_core::text;
use minijinja::Environment;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde::Serialize;

const SHARED_TEMPLATE: (&str, &str) = ("parts", include_str!("../../prompts/parts.md"));

/// A set of named templates. Each is compiled on first use, and may import from `parts`.
pub struct TemplateSet {
    /// The name and the source of each template.
    sources: &'static [(&'static str, &'static str)],
    environment: OnceLock<Environment<'static>>,
}

impl TemplateSet {
    pub const fn new(sources: &'static [(&str, &str)]) -> Self {
        Self { sources, environment: OnceLock::new() }
    }

    pub fn render_template(&self, name: &str, context: impl Serialize) -> Result<String> {
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
        let environment = self.environment.get_or_init(|| {
            let (mut environment, sources) = (Environment::new(), self.sources);
            environment.set_syntax(syntax);
            environment.add_filter("line", |value: &str, limit: Option<usize>| {
                text::to_single_line(value, limit.unwrap_or(usize::MAX))
            });
            environment.add_filter("code", format_code_span);
            environment.add_filter("element", format_xml_element);
            environment.set_loader(move |name| {
                let template =
                    sources.iter().chain([&SHARED_TEMPLATE]).find(|(candidate, _)| *candidate == name);
                Ok(template.map(|(_, source)| (*source).to_owned()))
            });
            environment
        });
        Ok(environment.get_template(name)?.render(Serde(&context))?.trim().to_owned() + "\n")
    }
}

/// Wraps `text` in a Markdown code span whose delimiter is longer than any run of backticks in `text`.
fn format_code_span(text: &str) -> String {
    let max_backtick_count = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (delimiter, padding) =
        ("`".repeat(max_backtick_count + 1), if max_backtick_count > 0 { " " } else { "" });
    format!(
        "{delimiter}{padding}{}{padding}{delimiter}",
        text::sanitize_text(text).trim_end().replace('\n', "\\n")
    )
}

/// Wraps `text` in the XML element `name`. If `text` contains the closing tag, `name` gets a hash suffix.
fn format_xml_element(text: &str, name: &str) -> String {
    let has_closing_tag = text.to_ascii_lowercase().contains(&format!("</{name}"));
    let name = if has_closing_tag {
        format!("{name}-{}", Digest::compute_short_hash(text))
    } else {
        name.to_owned()
    };
    format!("<{name}>\n{}\n</{name}>", text.trim_end())
}
