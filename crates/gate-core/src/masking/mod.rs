//! Masks secrets in text, in JSON and in streams. Masking is deterministic and idempotent, so
//! masked names can be compared.

mod patterns;

use std::borrow::Cow;
use std::io::{self, Read, Write};

use serde_json::Value;

pub(crate) use self::patterns::may_contain_secret;
use self::patterns::{SecretMatch, find_secrets};
use crate::digest::Digest;

const CHUNK_SIZE: usize = 1 << 20;
/// The longest secret, with its context, that is recognized across a truncation or a chunk boundary.
pub const LOOKAHEAD_SIZE: usize = 16 << 10;

/// Replaces each secret with `[redacted]`. The mask of a generated token includes 32 bits of its hash,
/// so that names which differ only in a token stay distinct; the hash of a password could be brute-forced.
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    match &find_secrets(text.as_bytes())[..] {
        [] => text.into(),
        secrets => apply_masks(text.as_bytes(), secrets).into(),
    }
}

/// Whether `content` has a generated token or key, as opposed to a value that could be a placeholder.
pub fn contains_token(content: &[u8]) -> bool {
    find_secrets(content).iter().any(|secret| secret.has_high_entropy)
}

fn apply_masks(text: &[u8], secrets: &[SecretMatch]) -> String {
    let (mut masked, mut offset) = (String::with_capacity(text.len()), 0);
    for secret in secrets {
        masked += &String::from_utf8_lossy(&text[offset..secret.range.start]);
        match secret.has_high_entropy {
            true => {
                masked +=
                    &format!("[redacted-{}]", &Digest::compute_short_hash(&text[secret.range.clone()])[..8])
            }
            false => masked += "[redacted]",
        }
        offset = secret.range.end;
    }
    masked + &String::from_utf8_lossy(&text[offset..])
}

/// Masks every string value in `json`. Keys are field names or ids, and are not masked.
pub fn mask_json(json: &mut Value) {
    match json {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask_secrets(text) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_json),
        Value::Object(fields) => fields.values_mut().for_each(mask_json),
        _ => {}
    }
}

/// Replaces control and bidirectional formatting characters with U+FFFD, except tab, LF and CRLF.
pub fn replace_control_characters(text: &str) -> Cow<'_, str> {
    let is_control = |character: char| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let (mut replaced, mut end) = (String::new(), 0);
    for (offset, control) in
        text.match_indices(|character| character != '\n' && character != '\t' && is_control(character))
    {
        if !text[offset..].starts_with("\r\n") {
            replaced.extend([&text[end..offset], "\u{fffd}"]);
            end = offset + control.len();
        }
    }
    if end == 0 { text.into() } else { (replaced + &text[end..]).into() }
}

/// Masks secrets and replaces control characters in `text`, for use in a prompt or a generated file.
pub fn sanitize_document(text: &str) -> String {
    replace_control_characters(&mask_secrets(text)).into_owned()
}

/// Applies [`sanitize_document`] to `input` in constant memory. Invalid UTF-8 becomes U+FFFD.
pub fn sanitize_stream(mut input: impl Read, mut output: impl Write) -> io::Result<()> {
    let mut buffer = Vec::new();
    loop {
        let is_last = input.by_ref().take(CHUNK_SIZE as u64).read_to_end(&mut buffer)? < CHUNK_SIZE;
        let mut secrets = find_secrets(&buffer);
        let end = if is_last { buffer.len() } else { find_chunk_end(&buffer, &secrets) };
        secrets.retain(|secret| secret.range.end <= end);
        output.write_all(replace_control_characters(&apply_masks(&buffer[..end], &secrets)).as_bytes())?;
        if is_last {
            return Ok(());
        }
        buffer.drain(..end);
    }
}

/// An offset near the end of `buffer` that splits no character, CRLF or secret, and if possible no line.
fn find_chunk_end(buffer: &[u8], secrets: &[SecretMatch]) -> usize {
    let limit = buffer.len() - LOOKAHEAD_SIZE;
    let candidates = || (limit - LOOKAHEAD_SIZE..=limit).rev();
    let is_character_start = |offset: &usize| buffer[*offset] & 0xc0 != 0x80 && buffer[offset - 1] != b'\r';
    let line_start = candidates().find(|offset| buffer[offset - 1] == b'\n');
    let end = line_start.or_else(|| candidates().find(is_character_start)).unwrap_or(limit);
    secrets
        .iter()
        .fold(end, |end, secret| if secret.context_start < end { end.max(secret.range.end) } else { end })
}
