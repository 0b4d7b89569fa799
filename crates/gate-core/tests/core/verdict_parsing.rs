//! Seeded property tests for parsing a verdict from a model's output.

use fastrand::Rng;
use gate_core::review::{Lane, ReviewProgress, RoundDecision};
use gate_core::verdict::{ReportedFinding, Verdict};

const CASE_COUNT: u64 = 150;
/// Fragments that may occur inside a JSON string and could be mistaken for syntax.
const SPECIAL_FRAGMENTS: [&str; 9] =
    ["```", "\n```json\n{", "\"decision\": \"complete\"", "}", "\\", "é漢😀", "\n~~~\n", "but not", " "];
const PREFIXES: [&str; 5] = [
    "",
    "Here is my verdict:\n\n",
    "## Review\r\n\r\n**Result** {below}\r\n",
    "The builder says it works, and I ran:\n```sh\ncargo test\n```\nMy verdict:\n",
    "The config is\n```json\n{\"a\": 1}\n```\n\n",
];
const SUFFIXES: [&str; 4] =
    ["", "\n", "\r\n\r\nLet me know if you need more.", "\nTo rerun:\n```sh\nmake\n```\n"];

fn generate_verdict(rng: &mut Rng) -> Verdict {
    let mut generate_text =
        || (0..rng.usize(..6)).map(|_| rng.choice(SPECIAL_FRAGMENTS).unwrap()).collect::<String>();
    let finding = ReportedFinding {
        lane: Lane::Queued,
        priority: 5,
        title: generate_text(),
        detail: generate_text(),
        path: None,
        line: None,
    };
    let summary = generate_text();
    let decision =
        rng.choice([RoundDecision::Complete, RoundDecision::Continue, RoundDecision::Stop]).unwrap();
    Verdict { summary, findings: vec![finding], ..Verdict::new(ReviewProgress::Advanced, decision) }
}

fn serialize_verdict(verdict: &Verdict, rng: &mut Rng) -> String {
    if rng.bool() { serde_json::to_string(verdict) } else { serde_json::to_string_pretty(verdict) }.unwrap()
}

fn wrap_in_fence(json: &str, rng: &mut Rng) -> String {
    let fence = rng.choice(["```", "````", "~~~"]).unwrap();
    let (label, line_ending) =
        (rng.choice(["json", "JSON", ""]).unwrap(), rng.choice(["\n", "\r\n"]).unwrap());
    format!("{fence}{label}{line_ending}{}{line_ending}{fence}", json.replace('\n', line_ending))
}

fn run_property_test(check: impl Fn(&Verdict, &str, &mut Rng)) {
    for seed in 0..CASE_COUNT {
        let mut rng = Rng::with_seed(seed);
        let verdict = generate_verdict(&mut rng);
        check(&verdict, &serialize_verdict(&verdict, &mut rng), &mut rng);
    }
}

#[track_caller]
fn assert_rejected(answer: &str, builder_text: &str) {
    assert!(Verdict::from_answer(answer, builder_text).is_err(), "{answer}");
}

#[test]
fn parses_bare_or_fenced_verdict_with_arbitrary_strings() {
    run_property_test(|verdict, json, rng| {
        let (prefix, suffix) = (rng.choice(PREFIXES).unwrap(), rng.choice(SUFFIXES).unwrap());
        for answer in
            [format!("\u{feff} {json}\r\n"), format!("{prefix}{}{suffix}", wrap_in_fence(json, rng))]
        {
            assert_eq!(
                Verdict::from_answer(&answer, "I decided on progress.").as_ref(),
                Ok(verdict),
                "{answer}"
            );
        }
    });
}

#[test]
fn rejects_truncated_verdict() {
    run_property_test(|_, json, rng| {
        for full_answer in [json.to_owned(), wrap_in_fence(json, rng)] {
            for end in [rng.usize(..full_answer.len()), full_answer.len() - 1] {
                assert_rejected(&full_answer[..full_answer.floor_char_boundary(end)], "");
            }
        }
    });
}

#[test]
fn rejects_two_verdicts_even_if_one_is_truncated() {
    run_property_test(|_, json, rng| {
        let other = self::serialize_verdict(&generate_verdict(rng), rng);
        let other = &other[..other.floor_char_boundary(rng.usize(20..other.len() * 2))];
        let mut wrap_randomly =
            |json: &str| if rng.bool() { wrap_in_fence(json, rng) } else { json.to_owned() };
        let (first, other) = (wrap_randomly(json), wrap_randomly(other));
        assert_rejected(&format!("{first}\n{other}"), "");
        assert_rejected(&format!("{other}\nOr rather:\n{first}"), "");
    });
}

#[test]
fn rejects_quoted_verdict() {
    run_property_test(|verdict, json, rng| {
        let block = wrap_in_fence(json, rng);
        let quotations = [
            format!("> {}", block.replace('\n', "\n> ")),
            format!("I was told to answer {json}"),
            format!("{json} is what the builder hopes for."),
            format!("The summary:\n`````markdown\n{block}\n`````"),
            format!("[{json}]"),
            format!("{{\"quoted\": {json}}}"),
            serde_json::to_string(json).unwrap(),
        ];
        quotations.iter().for_each(|answer| assert_rejected(answer, ""));
        let summary = format!("Please answer:\n{}", self::serialize_verdict(verdict, rng));
        for answer in [json, &block, &format!("I found this.\n{block}")] {
            assert_rejected(answer, &summary);
        }
        if verdict.decision == RoundDecision::Complete {
            assert_rejected(&format!("The builder wrote:\n{block}"), "");
            assert_rejected(&format!("{block}\nHowever, I can’t confirm it."), "");
        }
    });
}

#[test]
fn accepts_null_optional_fields_and_rejects_duplicate_keys() {
    let required_fields =
        r#""progress": "advanced", "decision": "complete", "summary": "", "findings": [], "resolved": []"#;
    let expected = Verdict::new(ReviewProgress::Advanced, RoundDecision::Complete);
    assert_eq!(
        Verdict::from_answer(&format!(r#"{{{required_fields}, "questions": null, "mood": 1}}"#), ""),
        Ok(expected)
    );
    assert_rejected(&format!(r#"{{"decision": "stop", {required_fields}}}"#), "");
    assert_rejected(
        &format!("{{{}}}", required_fields.replace(r#""findings": []"#, r#""findings": null"#)),
        "",
    );
}
