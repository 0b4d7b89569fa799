//! Locates secrets by their format, or by the name that they are assigned to.
//!
//! A secret contains no bracket or semicolon and, outside the base64 body of a private key, no
//! whitespace or quote. A mask in a diff can therefore cover a literal, but never a call or a statement.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Captures, Regex, RegexBuilder};

const MIN_SECRET_LENGTH: usize = 6;
const MIN_RANDOM_RUN_LENGTH: usize = 12;
const MIN_HIGH_ENTROPY_LENGTH: usize = 20;
/// Algorithms and types with digits in their names, as in "the password is argon2-hashed".
const TECHNICAL_PREFIXES: &str = "base64 sha1 sha256 sha512 sha-256 argon2 pbkdf2 aes256 aes-256 ed25519 oauth2 \
                                  utf8 uint bytes";
/// A value that has one of these words and no digit is a label or a constant, such as `DB_PASSWORD`.
const LABEL_WORDS: &str =
    "password passwd passphrase secret token credential credentials key required optional";
/// The suffixes that select one of several credentials, as in `DB_PASSWORD_PROD`. Any other suffix may name a
/// property of the credential, as in `TOKEN_TYPE`.
const QUALIFIER_SUFFIXES: &str = "prod production staging dev test live old new value";

/// A secret in a text. Offsets are in bytes.
pub struct SecretMatch {
    pub range: Range<usize>,
    /// The start offset of the context that identifies the secret, such as the name in an assignment.
    pub context_start: usize,
    /// Whether the secret has enough entropy for its hash to resist a dictionary attack.
    pub has_high_entropy: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SecretKind {
    /// The format is unique to generated tokens.
    Token,
    /// The format is also possible for an identifier.
    AmbiguousToken,
    /// The position, such as the password field of a URL, identifies a credential.
    Credential,
    /// The value is assigned to a name that suggests a credential.
    Assignment,
}

struct SecretPattern {
    /// Keywords separated by `|`. Every match of `source` contains one of them, ignoring case.
    keywords: &'static str,
    kind: SecretKind,
    /// The regex source, which has a capture group named `secret`.
    source: &'static str,
}

const PATTERNS: [SecretPattern; 10] = [
    SecretPattern {
        keywords: "-----BEGIN",
        kind: SecretKind::Token,
        source: concat!(
            r#"-----BEGIN\x20[A-Z\x20]*PRIVATE\x20KEY[A-Z\x20]*-----"#,
            r#"(?: [\s"'+|>-] | \\[nr] | (?:Proc-Type|DEK-Info|Version):\x20[\w,.-]+ )*?"#,
            r#"(?<secret> [[:alnum:]+/]{32,}=* (?: (?:[\s"'+|>-]|\\[nr])+ [[:alnum:]+/]{32,}=* )*"#,
            r#"(?: (?:[\s"'+|>-]|\\[nr])+ [[:alnum:]+/=]+ (?:[\s"'+|>-]|\\[nr])* -----END )? )"#,
        ),
    },
    SecretPattern {
        keywords: "ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|k_live_|k_test_|whsec_|glpat-|xox",
        kind: SecretKind::Token,
        source: r"(?<secret> (?:gh[pousr]|[sr]k_(?:live|test)|whsec)_[[:alnum:]]{16,} | github_pat_\w{22,}
                  | (?:glpat|xox[a-z])-[\w-]{16,} )",
    },
    SecretPattern {
        keywords: "AKIA|ASIA|AIza|eyJ",
        kind: SecretKind::Token,
        source: r"(?:\b|_) (?<secret> A[KS]IA[A-Z0-9]{16}\b | AIza[\w-]{30,} | eyJ[\w-]{6,}\.[\w-]{8,}\.[\w-]* )",
    },
    SecretPattern {
        keywords: "sk-|pypi-|hf_|npm_|ya29.|SG.",
        kind: SecretKind::AmbiguousToken,
        source: r"(?:\b|_) (?<secret> (?:sk-|pypi-|hf_|npm_|ya29\.|SG\.[\w-]+\.) [\w-]{20,} )",
    },
    SecretPattern {
        keywords: "hooks.slack.com|/api/webhooks/",
        kind: SecretKind::AmbiguousToken,
        source: r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/ (?<secret>[\w/-]+)",
    },
    SecretPattern {
        keywords: "://",
        kind: SecretKind::Credential,
        source: r"://[\w.%+~-]*: (?<secret> [\w+=.~!\#^*-][\w+=.~!@\#%^*$&?-]* | [[:alpha:]][\w+=/]* ) @",
    },
    SecretPattern {
        keywords: "curl|--user",
        kind: SecretKind::Credential,
        source: r#"(?:curl\b[^\n]*?\x20-u|--user)[\x20=]["']?[\w.@-]+: (?<secret> [[:alpha:]][\w+/=.~!@\#%^*-]* )"#,
    },
    SecretPattern {
        keywords: "authorization",
        kind: SecretKind::Credential,
        source: r#"(?i:authorization)["':=\x20]{1,4}(?i:bearer|basic|token)\x20 (?<secret> [\w.~+/-]{8,}=* )"#,
    },
    SecretPattern {
        keywords: "bearer",
        kind: SecretKind::AmbiguousToken,
        source: r"(?i:bearer)\x20 (?<secret> [\w.~+/-]+=* )",
    },
    SecretPattern {
        keywords: "passw|passphrase|secret|token|credential|apikey|accesskey|privatekey|_key|-key|api key|access key|private key",
        kind: SecretKind::Assignment,
        source: r#"(?<name> (?i:(?:api|access|private|secret)[\x20_-]?key
                                |passw(?:or)?d|passphrase|secret|token|credentials?) )
                   (?<suffix> [A-Z0-9_-][\w-]{0,31} )?
                   (?<operator> (?:["'`]\]?)? (?: \x20*(?:=>|:?=|:)\x20* | \x20is\x20 | \x20 ) )
                   (?: (?: (?:&(?:'static\x20)?|[\w.]+[\[<])? [A-Za-z]*(?i:str|string|bytes|final) [\]>?]?
                           (?:\x20\|\x20\w+)? \x20*=\x20* )?  # A type annotation.
                       [br]?["'] (?<secret> [\w+!@\#^*$][\w+/=.~!@\#%^*$&?-]* ) ["']
                     | ["'`]? (?<bare> [[:alnum:]] (?:[\w+/.~!@\#%^*$-]*[\w+/])? =* ) )"#,
    },
];

/// Finds keywords in one pass, and maps each to its index in [`PATTERNS`].
static PREFILTER: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let (keywords, pattern_indices): (Vec<_>, Vec<_>) = (PATTERNS.iter().enumerate())
        .flat_map(|(index, pattern)| pattern.keywords.split('|').map(move |keyword| (keyword, index)))
        .unzip();
    let mut builder = AhoCorasick::builder();
    // A hook scans a few kilobytes, so construction time matters more than throughput.
    builder.ascii_case_insensitive(true).prefilter(false).kind(Some(AhoCorasickKind::ContiguousNFA));
    (builder.build(keywords).expect("the keywords are valid"), pattern_indices)
});

/// Whether `text` contains a keyword of any pattern. For many short texts, it is several times faster than
/// [`find_secrets`].
pub fn may_contain_secret(text: &str) -> bool {
    static KEYWORD_DFA: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).prefilter(false).kind(Some(AhoCorasickKind::DFA));
        let keywords = PATTERNS.iter().flat_map(|pattern| pattern.keywords.split('|'));
        builder.build(keywords).expect("the keywords are valid")
    });
    KEYWORD_DFA.is_match(text)
}

/// The compiled [`PATTERNS`]. Each regex is compiled when a text first contains one of its keywords.
static REGEXES: [OnceLock<Regex>; PATTERNS.len()] = [const { OnceLock::new() }; PATTERNS.len()];

/// Returns the secrets in `text`, sorted by offset and with overlapping ranges merged.
pub fn find_secrets(text: &[u8]) -> Vec<SecretMatch> {
    let (prefilter, pattern_indices) = &*PREFILTER;
    let mut has_keyword = [false; PATTERNS.len()];
    for keyword in prefilter.find_overlapping_iter(text) {
        has_keyword[pattern_indices[keyword.pattern()]] = true;
    }
    let mut secrets = Vec::new();
    for index in (0..PATTERNS.len()).filter(|index| has_keyword[*index]) {
        let regex = REGEXES[index].get_or_init(|| {
            let mut builder = RegexBuilder::new(PATTERNS[index].source);
            builder.unicode(false).ignore_whitespace(true).build().expect("the patterns are valid")
        });
        collect_secrets(regex, PATTERNS[index].kind, text, &mut secrets);
    }
    secrets.sort_by_key(|secret| secret.range.start);
    secrets.dedup_by(|next, previous| {
        let overlaps = next.range.start < previous.range.end;
        if overlaps {
            previous.range.end = previous.range.end.max(next.range.end);
            previous.context_start = previous.context_start.min(next.context_start);
            previous.has_high_entropy |= next.has_high_entropy;
        }
        overlaps
    });
    secrets
}

fn collect_secrets(regex: &Regex, kind: SecretKind, text: &[u8], secrets: &mut Vec<SecretMatch>) {
    let mut offset = 0;
    while let Some(captures) = regex.captures_at(text, offset) {
        let Some(candidate) = captures.name("secret").or(captures.name("bare")) else { break };
        let value = String::from_utf8_lossy(candidate.as_bytes());
        let is_secret = match kind {
            SecretKind::Token | SecretKind::Credential => true,
            SecretKind::AmbiguousToken => is_random(&value),
            SecretKind::Assignment => is_assigned_secret(&value, &captures, text),
        };
        // A rejected match may contain another name, as in `token: password=...` or `SECRET_ACCESS_KEY=...`.
        offset = captures.name("name").filter(|_| !is_secret).unwrap_or(candidate).end();
        if is_secret {
            secrets.push(SecretMatch {
                range: candidate.range(),
                context_start: captures.get_match().start(),
                has_high_entropy: kind == SecretKind::Token
                    || (value.len() >= MIN_HIGH_ENTROPY_LENGTH && is_random(&value)),
            });
        }
    }
}

/// Whether `value` has digits, letters and a longer alphanumeric run than identifiers have.
fn is_random(value: &str) -> bool {
    let mut runs = value.split(|character: char| !character.is_ascii_alphanumeric());
    value.bytes().filter(u8::is_ascii_digit).count() >= 3
        && value.contains(char::is_alphabetic)
        && runs.any(|run| run.len() >= MIN_RANDOM_RUN_LENGTH)
}

/// Whether `value` contains `$`, and each `$` precedes a conventional variable name, as in `app_$USER`.
fn references_variables(value: &str) -> bool {
    let begins_with_variable = |text: &str| {
        let is_delimiter = |character: char| !character.is_ascii_alphanumeric() && character != '_';
        let name = text.split(is_delimiter).next().unwrap_or_default();
        let mixes_lowercase_and_digits = name.contains(char::is_lowercase) && name.contains(char::is_numeric);
        name.starts_with(|first: char| !first.is_ascii_digit())
            && (name.contains('_') || !mixes_lowercase_and_digits)
    };
    value.contains('$') && value.split('$').skip(1).all(begins_with_variable)
}

/// Whether `suffix`, the end of a name after its keyword, is a number or one of [`QUALIFIER_SUFFIXES`].
fn is_qualifier(suffix: &[u8]) -> bool {
    let word = suffix.strip_prefix(b"_").unwrap_or(suffix);
    word.iter().all(u8::is_ascii_digit)
        || QUALIFIER_SUFFIXES.split(' ').any(|qualifier| word.eq_ignore_ascii_case(qualifier.as_bytes()))
}

/// Distinguishes the literal `value` of a credential from an expression, a type or prose.
fn is_assigned_secret(value: &str, captures: &Captures, text: &[u8]) -> bool {
    let (full_match, name, operator) = (captures.get_match(), &captures["name"], &captures["operator"]);
    let is_quoted = captures.name("secret").is_some();
    let is_arrow = operator.trim_ascii_end().ends_with(b"=>");
    let is_expression =
        !is_quoted && (is_arrow || text.get(full_match.end()).is_some_and(|next| b"([{<$".contains(next)));
    let is_expansion = (!is_quoted || value.starts_with('$')) && references_variables(value);
    if is_expression || is_expansion || value.len() < MIN_SECRET_LENGTH {
        return false;
    }
    if captures.name("suffix").is_some_and(|suffix| !is_qualifier(suffix.as_bytes())) {
        let is_assignment = operator.iter().any(|byte| b":=".contains(byte));
        let is_identifier = !is_quoted && operator != b"=" && value.contains(['_', '.']);
        return is_assignment && !is_identifier && is_random(value);
    }
    if is_random(value) {
        return true;
    }
    let lowercase_value = value.to_ascii_lowercase();
    let has_digit = value.contains(|character: char| character.is_ascii_digit());
    let mut words = lowercase_value.split(['_', '-', '.']);
    let is_label = !has_digit && words.any(|word| LABEL_WORDS.split(' ').any(|label| label == word));
    if is_label || TECHNICAL_PREFIXES.split(' ').any(|prefix| lowercase_value.starts_with(prefix)) {
        return false;
    }
    let is_alphanumeric_mix = has_digit && value.contains(char::is_alphabetic);
    if is_quoted && operator != b" " {
        // A quoted value of `token` without digits is usually a lexer token, not a credential. An unquoted
        // name before `=>` is usually the pattern of a match arm.
        let is_match_arm = is_arrow && !matches!(operator[0], b'"' | b'\'');
        return is_alphanumeric_mix || !(is_match_arm || name.eq_ignore_ascii_case(b"token"));
    }
    // Detects an environment variable, query parameter or command-line option, as opposed to a keyword
    // argument.
    let mut preceding = text[..full_match.start()].iter().rev().take(64);
    let delimiter = preceding.find(|byte| !byte.is_ascii_alphanumeric() && **byte != b'_');
    let is_setting =
        !name.iter().any(u8::is_ascii_lowercase) || matches!(delimiter, Some(b'?' | b'&' | b'-'));
    if operator == b"=" && is_setting {
        return has_digit || !value.contains('.');
    }
    let is_identifier = value.contains(['_', '.']) || lowercase_value.starts_with("pass");
    name[..4].eq_ignore_ascii_case(b"pass") && is_alphanumeric_mix && !is_identifier
}
