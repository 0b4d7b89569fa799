//! Decodes and skips backslash escapes.

/// Decodes the backslash escapes in `text`, as `$'…'`, `printf` and most languages do. NUL decodes to a
/// newline, because commands use it only to separate file names.
pub fn decode_escapes(text: &str) -> String {
    let (mut output, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        output += before;
        let Some(escape_character) = after.chars().next() else { return output + "\\" };
        rest = &after[escape_character.len_utf8()..];
        let (digits, radix, max_digit_count) = match escape_character {
            'x' => (rest, 16, 2),
            'u' => (rest, 16, 4),
            '0'..='7' => (after, 8, 3),
            _ => ("", 8, 0),
        };
        let digit_count =
            digits.chars().take(max_digit_count).take_while(|character| character.is_digit(radix)).count();
        if let Some(character) =
            u32::from_str_radix(&digits[..digit_count], radix).ok().and_then(char::from_u32)
        {
            output.push(if character == '\0' { '\n' } else { character });
            rest = &digits[digit_count..];
            continue;
        }
        match escape_character {
            'n' => output.push('\n'),
            't' => output.push('\t'),
            '\\' | '\'' | '"' => output.push(escape_character),
            _ => output.extend(['\\', escape_character]),
        }
    }
    output + rest
}

/// Splits `text` at the first unescaped `delimiter`. The second part is empty if there is none.
pub fn split_at_unescaped<'a>(text: &'a str, delimiter: &str) -> (&'a str, &'a str) {
    let mut chars = text.char_indices();
    while let Some((offset, character)) = chars.next() {
        if character == '\\' {
            chars.next();
        } else if let Some(rest) = text[offset..].strip_prefix(delimiter) {
            return (&text[..offset], rest);
        }
    }
    (text, "")
}
