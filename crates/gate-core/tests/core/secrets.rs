//! Tests that masking removes secrets, preserves other text and is deterministic.

use gate_core::sanitize::{mask_secrets, sanitize_document, sanitize_stream};
use gate_core::text::{to_single_line, truncate_text};

/// Builds a token with `prefix` at run time, so that secret scanners do not report this file.
fn build_token(prefix: &str) -> String {
    format!("{prefix}{}", "A1b2".repeat(9))
}

fn build_key_header(label: &str) -> String {
    format!("-----{label} RSA {} KEY-----", "PRIVATE")
}

#[test]
fn masks_token_in_any_context() {
    let prefixes = "ghp_ github_pat_ sk-ant- sk_live_ xoxb- glpat- AIza hf_ eyJhbGciOi.eyJzdWIiOi.";
    for token in prefixes.split(' ').map(build_token) {
        let mask = mask_secrets(&token).into_owned();
        assert!(mask.starts_with("[redacted-") && mask.len() == 19, "{mask}");
        for template in ["Use @ here", "login[@]", "test_@", "TOKEN=@ make", "\"@\"", "é@é", "logs/@/x"] {
            assert_eq!(mask_secrets(&template.replace('@', &token)), template.replace('@', &mask));
        }
    }
}

#[test]
fn masks_password_without_hash() {
    for (template, password) in [
        ("DB_PASSWORD=% make", "swordfish"),
        ("/x?token=%&page=2", "abcdef"),
        ("run --password=% now", "swordfish"),
        (r#"{"apiKey": "%"}"#, "opensesame"),
        ("password = '%'", "P@ss$w0rd!"),
        ("The password is `%`.", "hunter2"),
        ("token: password=%", "hunter2"),
        ("login[password=%]", "hunter2"),
        ("Authorization: Basic %", "dXNlcjpwYXNz"),
        ("curl -s -u bot:% localhost", "swordfish"),
        ("postgres://app:%@db:5432/x", "p@ss"),
        ("password: str = \"%\"", "hunter2hunter2"),
        ("password: Optional[str] = '%'", "swordfish"),
        ("const PASSWORD: &'static str = \"%\";", "swordfish"),
        ("config['password'] = '%'", "swordfish"),
        ("'password' => '%',", "swordfish"),
        ("DB_PASSWORD=% make", "Xk2$9fLq7mZp4"),
        ("DB_PASSWORD=\"%\"", "$up3rS3cretValue"),
        ("DB_PASSWORD_PROD=%", "swordfish"),
        ("SECRET_ACCESS_KEY=%", "swordfish"),
    ] {
        assert_eq!(mask_secrets(&template.replace('%', password)), template.replace('%', "[redacted]"));
    }
}

#[test]
fn masks_random_value_in_each_assignment_form() {
    let value = "9f8e7d6c".repeat(4);
    for template in [
        "SECRET_KEY_BASE=%",
        "secret_key_base: %",
        "API_TOKEN_PROD=\"%\"",
        "apiKeyForBilling = '%'",
        "const apiKey: string = \"%\";",
        "var apiKey string = \"%\"",
        "api_key: str | None = \"%\"",
        "os.environ[\"API_KEY\"] = \"%\"",
        ":token => '%'",
    ] {
        let (prefix, suffix) = template.split_once('%').unwrap();
        let masked = mask_secrets(&template.replace('%', &value)).into_owned();
        let mask = masked.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        assert!(mask.is_some_and(|mask| mask.starts_with("[redacted-") && mask.len() == 19), "{masked}");
    }
}

#[test]
fn assigns_distinct_masks_to_distinct_tokens() {
    assert_ne!(mask_secrets(&build_token("ghp_1")), mask_secrets(&build_token("ghp_2")));
}

#[test]
fn preserves_text_and_source_code_without_secrets() {
    for text in [
        "The password is Argon2-hashed, and a bearer token expires after 3600 seconds.",
        "Token: optional. TOKEN=$CI_TOKEN, password: \"<yours>\", and token == other",
        "See http://localhost:8080/a@b and src/token.rs:12 at 499b57e39c15499b57e39c15499b57e39c15",
        "Run task-list-for-2024-and-later with npm_config_registry_for_tests",
        "client = Client(token=session_token, password=password1, secret=self.secret)",
        "let token = next_token2(); let secret: Uint8Array = sha256_digest;",
        "SECRET_KEY=os.environ['KEY']; API_TOKEN=settings.value; LAST_TOKEN=256",
        "token = \"identifier\"; PASSWORD = \"password\"; secret = \"DB_SECRET_NAME\"",
        "docker run --user 1000:1000 image; precision highp_float_qualifier_name",
        "token=delete_everything1234567(); secret = \"rm -rf /\"; API_TOKEN=/bin/evil",
        "u='http://a:b';evil();v='c@d'",
        "token_count = 1024; token_type = \"bearer\"; password_hash = hash(x); TOKEN_TYPE=bearer",
        "PASSWORD_FILE=secrets/db1.txt; token_digest = compute_sha256checksum; tokenizer = \"gpt2-large\"",
        "DB_PASSWORD=prefix_$USER; PASSWORD=\"$DB_PASS1\"; secret = \"$HOME/key1\"; TOKEN=abc123$(evil)",
        "map(password => value12); Field::Password => \"Hidden\"; if password: mode = \"strict\"",
        "password: str = read(\"file12\"); Rename token-parser 499b57e39c15499b",
    ] {
        assert_eq!(mask_secrets(text), text);
    }
}

#[test]
fn masks_only_private_key_body() {
    let (begin, end, body) = (build_key_header("BEGIN"), build_key_header("END"), "Zm9v".repeat(16));
    for separator in ["\n", "\r\n+", "\n-", "\\n", " ", "\"\n  \""] {
        let key = [&begin, &body, &body, "dGFpbA==", &end].join(separator);
        let masked = mask_secrets(&key);
        assert!(
            masked.starts_with(&begin) && !masked.contains("Zm9v") && !masked.contains("dGF"),
            "{masked}"
        );
    }
    let code = "\n+reboot\n+run(payload)\n";
    for text in
        [format!("{begin}{code}"), format!("{begin}{code}{end}"), format!("{begin}\n{body}{code}{end}")]
    {
        assert!(mask_secrets(&text).contains(code), "{text}");
    }
}

#[test]
fn replaces_control_characters_and_preserves_line_endings() {
    let sanitized = sanitize_document("a\x1b]0;title\x07\r\n\t# comment\rcode\u{202e}\n");
    assert_eq!(sanitized, "a\u{fffd}]0;title\u{fffd}\r\n\t# comment\u{fffd}code\u{fffd}\n");
}

#[test]
fn masks_token_before_truncation() {
    let text = format!("Use {} here", build_token("ghp_"));
    for limit in 0..text.len() {
        assert!(
            !(to_single_line(&text, limit) + &truncate_text(&text, limit)).contains("A1"),
            "limit {limit}"
        );
    }
}

#[test]
fn sanitizes_documents_idempotently() {
    let (token, header, body) = (build_token("ghp_"), build_key_header("BEGIN"), "Zm9v".repeat(9));
    let mut fragments: Vec<_> =
        "TOKEN=|password|=|: |\"| |hunter2|://a:|@|Bearer |\n|\r|\x1b|[|_".split('|').collect();
    fragments.extend([&token, &header, &body].map(String::as_str));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String = (0..8).map(|_| fragments[rng.usize(..fragments.len())]).collect();
        let sanitized = sanitize_document(&text);
        assert_eq!(sanitize_document(&sanitized), sanitized, "{text:?}");
    }
}

#[test]
fn sanitizes_stream_across_chunk_boundaries() {
    let key = [build_key_header("BEGIN"), vec!["Zm9v".repeat(16); 40].join("\n")].join("\n");
    for unit in [format!("é {} é", build_token("ghp_")), format!("{key}\nend()\r\n")] {
        let text = unit.repeat((1 << 20) / unit.len() + 50);
        let mut output = Vec::new();
        sanitize_stream(text.as_bytes(), &mut output).unwrap();
        assert!(output == sanitize_document(&text).into_bytes(), "{unit}");
    }
}
