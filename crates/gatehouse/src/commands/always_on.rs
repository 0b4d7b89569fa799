//! Implements `gatehouse install --always-on`.

use std::fs;

use anyhow::{Context, Result};
use camino::Utf8Path;
use serde::Deserialize;
use toml::Spanned;

pub const ALWAYS_ON_NOTICE: &str =
    "`always_on` is set: with no loop, a turn that breaks a passing test is refused.";

#[derive(Deserialize)]
struct AlwaysOnKey {
    always_on: Option<Spanned<bool>>,
}

/// Sets `always_on = true` in the config at `path`, preserving every other byte. Returns whether that changed it.
pub fn enable_always_on(path: &Utf8Path) -> Result<bool> {
    let mut text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let body = gate_text::strip_bom(&text);
    let offset = text.len() - body.len();
    let key: AlwaysOnKey =
        toml::from_str(body).with_context(|| format!("cannot set `always_on` in {path}"))?;
    match key.always_on {
        Some(value) if *value.get_ref() => return Ok(false),
        Some(value) => text.replace_range(offset + value.span().start..offset + value.span().end, "true"),
        // A top-level key must precede every table.
        None if text.contains("\r\n") => text.insert_str(offset, "always_on = true\r\n"),
        None => text.insert_str(offset, "always_on = true\n"),
    }
    fs::write(path, text).with_context(|| format!("cannot write {path}"))?;
    Ok(true)
}
