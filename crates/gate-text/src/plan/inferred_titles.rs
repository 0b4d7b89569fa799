//! Classifies the titles of sections that supply the criteria of a plan without an acceptance criteria section.

use super::titles;
use crate::keywords::{matches_keyword, normalize_key};
use crate::outline::OutlineLine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionKind {
    Requirements,
    Verification,
    Tests,
    Metrics,
}

const VERIFICATION_WORDS: &str = "verification|verifications|verify|verifying|acceptance|\
    验证|验证方法|验证方式|验证步骤|验证计划|验证方案|验证清单|驗證|驗證方式|検証|検証方法|検証手順|動作確認|確認方法|검증|\
    проверка|верификация|verificación|verificacion|verificação|vérification|verifikation|verifizierung|verifica|\
    weryfikacja|verificatie";
const TEST_WORDS: &str = "test|tests|testing|validation|validate|qa|测试|测试计划|测试方案|測試|テスト|テスト計画|테스트|\
    тестирование|pruebas|testes";
/// Words that may accompany a verification or test word. Any other word makes the title a topic, such as
/// "Email verification".
const QUALIFIER_WORDS: &str = "and|plan|steps|checklist|checks|strategy|approach|commands|criteria|procedure|\
    cases|scenarios|loop|manual|manually|automated|final|overall|local|smoke|build|end|to|e2e|post|after|\
    implementation|how|we|i|will|ll|it|this|the|that|change|changes|fix|works|방법|계획|전략|de|plano";
const REQUIREMENTS: &str = "requirements|functional requirements|product requirements|feature requirements|\
    core requirements|key requirements|user requirements|business requirements|technical requirements|\
    需求|功能需求|要件|機能要件|요구사항|기능 요구사항|anforderungen|exigences|requisitos|requisitos funcionales|\
    requisitos funcionais|требования";
const METRICS: &str = "success metrics|success metric|success measures|measures of success|metrics of success|\
    metrics for success|success indicators|key success metrics|measurable outcomes|key results|kpis|\
    success metrics kpis|success metrics and kpis|goals success metrics|goals and success metrics|\
    expected outcome|expected outcomes|expected result|expected results|成功指标|成功指標|성공 지표";

pub fn classify_title(line: &OutlineLine) -> Option<SectionKind> {
    if !line.is_section_title() {
        return None;
    }
    let is_step = titles::is_step_title(line) && !line.get_value().is_empty();
    let title = if is_step { line.get_value() } else { line.split_label()?.0 };
    // A step with a dotted number, such as "Task 6.4", covers one part of a phase.
    if title.len() > 100 || (is_step && line.split_label()?.0.contains('.')) {
        return None;
    }
    // Ignores a step number before a dash and a remark after one: "Phase 4 — Verification — by hand".
    let title = title.replace(" - ", "—");
    let step_part_count = usize::from(titles::is_step_title(line) && !is_step);
    let key = normalize_key(title.split(['—', '–']).nth(step_part_count)?);
    let has_word = |words| key.split(' ').any(|word| matches_keyword(word, words));
    let has_only_known_words = key.split(' ').all(|word| {
        [VERIFICATION_WORDS, TEST_WORDS, QUALIFIER_WORDS].iter().any(|words| matches_keyword(word, words))
    });
    // "Acceptance Scenarios" and "Acceptance Checklist" alone are parts of a specification template.
    let is_verification = has_word(VERIFICATION_WORDS) && (!has_word("acceptance") || has_word(TEST_WORDS));
    if matches_keyword(&key, REQUIREMENTS) {
        Some(SectionKind::Requirements)
    } else if matches_keyword(&key, METRICS) {
        Some(SectionKind::Metrics)
    } else if has_only_known_words && is_verification {
        Some(SectionKind::Verification)
    } else {
        (has_only_known_words && has_word(TEST_WORDS)).then_some(SectionKind::Tests)
    }
}

/// Whether the subtree of `line` contains nothing to build or verify.
pub fn is_excluded_title(line: &OutlineLine) -> bool {
    const EXCLUDED: &str = "notes|note|assumptions|dependencies|references|risks|open questions|rationale|\
        prerequisites|preconditions|setup|rollback|files touched|files changed|files to modify|critical files|\
        removed requirements|renamed requirements|\
        non functional requirements|non functional|nonfunctional requirements";
    titles::is_non_goal(line) || (line.is_section_title() && line.matches_key(EXCLUDED))
}
