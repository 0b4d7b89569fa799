//! Parses the named fields of a form. Each field is a heading or a `Label: value` line, followed by a body.

use crate::keywords;
use crate::outline::{self, LineKind, OutlineLine};

/// A field's display name, and the `|`-separated keywords that match its title.
pub type FieldSpec = (&'static str, &'static str);

pub struct FormField<'a> {
    name: &'static str,
    title: &'a OutlineLine,
    pub body: &'a [OutlineLine],
}

impl FormField<'_> {
    pub fn render_text(&self) -> String {
        outline::render_lines(self.title.get_value(), self.body)
    }

    pub fn has_inline_text(&self) -> bool {
        !self.title.get_value().is_empty()
    }

    /// Returns the inline value, or the full text if that value is empty or ends with a comma.
    pub fn render_short_text(&self) -> String {
        let value = self.title.get_value();
        if value.is_empty() || value.ends_with(',') { self.render_text() } else { value.to_owned() }
    }

    /// Whether the field contains text other than placeholders.
    fn is_filled(&self) -> bool {
        let has_filled_line =
            || !keywords::is_placeholder(self.title.get_value()) || self.body.iter().any(has_content);
        let text = self.render_text();
        !keywords::is_placeholder(text.trim_start_matches("- ")) && has_filled_line()
    }
}

/// Whether `line` contains text other than a heading, a label without a value, or a placeholder.
pub fn has_content(line: &OutlineLine) -> bool {
    let value = keywords::split_label(&line.text).map_or(line.text.as_str(), |(_, value)| value);
    match line.kind {
        LineKind::Heading | LineKind::Rule | LineKind::TableHeader => false,
        LineKind::Code => true,
        LineKind::Row => !line.iter_cells().all(keywords::is_placeholder),
        _ => !keywords::is_placeholder(value) && !keywords::is_placeholder(&line.text),
    }
}

pub struct Form<'a>(Vec<FormField<'a>>);

impl<'a> Form<'a> {
    pub fn from_lines(lines: &'a [OutlineLine], specs: &[FieldSpec]) -> Self {
        let match_field_name = |line: &OutlineLine| {
            let key = line.get_key();
            // A short label matches by prefix ("Blocking issues in scope:"). Other lines must match exactly.
            let is_label = line.split_label().is_some() && key.split(' ').count() <= 6;
            let matches_title = |keys| {
                if is_label {
                    keywords::starts_with_keyword(key, keys)
                } else {
                    keywords::matches_keyword(key, keys)
                }
            };
            specs.iter().find(|(_, keys)| matches_title(keys)).map(|(name, _)| *name)
        };
        let headings = lines.iter().filter(|line| line.kind == LineKind::Heading);
        let heading_names: std::collections::HashSet<_> = headings.filter_map(match_field_name).collect();
        let mut fields: Vec<FormField> = Vec::new();
        let mut title_index: Option<usize> = None;
        for (index, line) in lines.iter().enumerate() {
            let title = title_index.map(|start| &lines[start]);
            let is_nested = title.is_some_and(|title| match title.kind {
                LineKind::Heading => line.is_item_or_row(),
                LineKind::Item => line.kind == LineKind::Item && line.rank > title.rank,
                _ => false,
            });
            let can_start_field =
                |name: &&str| line.kind == LineKind::Heading || !(is_nested || heading_names.contains(name));
            if let Some(name) = match_field_name(line).filter(can_start_field) {
                fields.push(FormField { name, title: line, body: &[] });
                title_index = Some(index);
            } else if line.kind == LineKind::Heading && title.is_some_and(|title| line.rank <= title.rank) {
                title_index = None;
            } else if let (Some(start), Some(field)) = (title_index, fields.last_mut()) {
                field.body = &lines[start + 1..=index];
            }
        }
        Self(fields)
    }

    pub fn iter_fields(&self, spec: FieldSpec) -> impl Iterator<Item = &FormField<'a>> {
        self.0.iter().filter(move |field| field.name == spec.0)
    }

    pub fn iter_filled_fields(&self, spec: FieldSpec) -> impl Iterator<Item = &FormField<'a>> {
        self.iter_fields(spec).filter(|field| field.is_filled())
    }

    /// Joins the text of all filled fields that match `spec`. Returns `None` if there are none.
    pub fn join_field_texts(&self, spec: FieldSpec) -> Option<String> {
        let texts: Vec<_> = self.iter_filled_fields(spec).map(FormField::render_text).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    /// Returns an error message that names `display_name` if the field `spec` is missing or unfilled.
    pub fn validate_required_field(&self, spec: FieldSpec, display_name: &str) -> Option<String> {
        match (self.iter_fields(spec).next(), self.iter_filled_fields(spec).next()) {
            (None, _) => Some(format!("`{display_name}` is missing")),
            (_, None) => Some(format!("`{display_name}` is empty or still contains template text")),
            _ => None,
        }
    }
}
