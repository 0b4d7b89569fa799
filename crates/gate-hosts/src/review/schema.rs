//! Converts a JSON Schema to the formats that clients accept.

use serde_json::{Value, json};

/// Formats `schema` as a prompt section, for a reviewer that has no schema option.
pub fn format_schema_instructions(schema: Option<&Value>) -> String {
    let instruction = "Your last message must be one JSON value that fits this schema, and nothing else.";
    schema
        .map(|schema| format!("\n## The form of your answer\n\n{instruction}\n\n{schema}\n"))
        .unwrap_or_default()
}

/// Converts `schema` to the subset that OpenAI's strict mode accepts. An optional property becomes
/// required and keeps its type, so that the response still matches `schema`.
pub fn to_strict_schema(schema: &Value) -> Value {
    simplify_schema(schema, true)
}

/// Converts `schema` to the same subset, but keeps optional properties optional, for a client that
/// rejects a response that omits a required property.
pub fn to_lenient_schema(schema: &Value) -> Value {
    simplify_schema(schema, false)
}

fn simplify_schema(schema: &Value, require_all: bool) -> Value {
    let Value::Object(mut node) = schema.clone() else { return schema.clone() };
    if let Some(target) = node.get("$ref") {
        return json!({"$ref": target});
    }
    // The model APIs do not support formats such as `uint8`.
    node.retain(|key, _| !["$schema", "default", "format"].contains(&key.as_str()));
    if let Some(choices) = node.remove("oneOf") {
        node.insert("anyOf".into(), choices);
    }
    if let Some(value) = node.remove("const") {
        node.insert("enum".into(), json!([value]));
    }
    for (key, value) in &mut node {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(subschemas)) => {
                subschemas
                    .values_mut()
                    .for_each(|subschema| *subschema = simplify_schema(subschema, require_all));
            }
            ("anyOf", Value::Array(choices)) => {
                choices.iter_mut().for_each(|choice| *choice = simplify_schema(choice, require_all))
            }
            ("items", item) => *item = simplify_schema(item, require_all),
            _ => {}
        }
    }
    if let Some(Value::Object(properties)) = node.get("properties") {
        if require_all {
            node.insert("required".into(), properties.keys().cloned().collect());
        }
        node.insert("additionalProperties".into(), false.into());
    }
    let inferred_type = match node.get("enum").and_then(Value::as_array) {
        Some(values) => Some(infer_value_types(values)),
        None if node.contains_key("properties") => Some("object".into()),
        None => node.contains_key("items").then(|| "array".into()),
    };
    if let Some(inferred_type) = inferred_type {
        node.entry("type").or_insert(inferred_type);
    }
    node.into()
}

fn infer_value_types(values: &[Value]) -> Value {
    let get_type_name = |value: &Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let type_names: std::collections::BTreeSet<_> = values.iter().map(get_type_name).collect();
    if type_names.len() == 1 { json!(type_names.first()) } else { json!(type_names) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_strict_schema_converts_generated_schema() {
        let generated_schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "properties": {
                "format": {"type": ["integer", "null"], "format": "uint32", "default": null},
                "found": {"items": {"$ref": "#/$defs/Finding", "description": "One fault"}},
            },
            "required": ["found"],
            "$defs": {"Finding": {"properties": {"lane": {"oneOf": [{"const": "queued"}, {"enum": [1, null]}]}}}},
        });
        let lane = json!({"anyOf": [
            {"enum": ["queued"], "type": "string"},
            {"enum": [1, null], "type": ["null", "number"]},
        ]});
        let expected = json!({
            "type": "object",
            "properties": {
                "format": {"type": ["integer", "null"]},
                "found": {"type": "array", "items": {"$ref": "#/$defs/Finding"}},
            },
            "required": ["format", "found"],
            "additionalProperties": false,
            "$defs": {"Finding": {
                "type": "object", "properties": {"lane": lane}, "required": ["lane"], "additionalProperties": false,
            }},
        });
        assert_eq!(to_strict_schema(&generated_schema), expected);
        assert_eq!(to_strict_schema(&expected), expected);
    }
}
