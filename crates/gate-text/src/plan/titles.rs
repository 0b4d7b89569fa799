//! Classifies headings and labels by keyword. Each keyword list is a string of `|`-separated keys.

use std::sync::LazyLock;

use crate::ids;
use crate::keywords::{matches_keyword, normalize_key, starts_with_keyword};
use crate::outline::{self, LineKind, OutlineLine};

pub const DECISIONS: &str = "pending user decisions|pending decisions|open decisions|unresolved decisions|\
    user decisions|decisions|decision log|open questions";
pub const DRAFT: &str = "original design draft|original draft";
pub const TASKS: &str = "task breakdown|tasks|task list|implementation tasks|任务分解|任务拆分|任务列表";

const CRITERIA: &str = "acceptance criteria|acceptance criterion|acceptance conditions|success criteria|\
    success criterion|definition of done|done criteria|completion criteria|exit criteria|done when|\
    criteria for success|criteria for acceptance|conditions of satisfaction|\
    验收标准|验收条件|验收准则|验收要求|成功标准|完成标准|完成定义|完成条件|驗收標準|驗收條件|成功標準|完成標準|\
    受け入れ基準|受け入れ条件|受入基準|受入条件|成功基準|完了条件|完了基準|完了の定義|\
    수용 기준|인수 기준|인수 조건|수락 기준|승인 기준|성공 기준|완료 기준|완료 조건|\
    akzeptanzkriterien|abnahmekriterien|erfolgskriterien|acceptatiecriteria|acceptanskriterier|\
    critères d acceptation|critères de succès|critères de réussite|définition de terminé|\
    criterios de aceptación|criterios de aceptacion|criterios de éxito|definición de hecho|definición de terminado|\
    critérios de aceitação|critérios de aceite|criterios de aceite|critérios de sucesso|definição de pronto|\
    criteri di accettazione|criteri di successo|kryteria akceptacji|kryteria sukcesu|akceptační kritéria|\
    критерии приемки|критерии приёмки|критерии успеха|критерии готовности|критерії приймання|\
    kabul kriterleri|kriteria penerimaan|tiêu chí chấp nhận|tiêu chí nghiệm thu|معايير القبول";
static CRITERIA_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| CRITERIA.split('|').collect());
/// Keywords that match only as a whole title, because they are common words.
const STANDALONE_CRITERIA: &str = "acceptance|criteria|ac|acs|dod|done means|acceptance checklist|验收|驗收";
/// Words that indicate a title that refers to criteria without defining any, such as "Parse acceptance
/// criteria".
const META_WORDS: &str = "add|check|define|extract|parse|read|review|update|validate|verify|write|implement|\
    map|mapped|mapping|coverage|traceability|related|covered|covers|target|no|non|not|without|missing|example|the";

const NON_GOALS: &str = "non goals|non goal|nongoals|out of scope|not in scope|not included|excluded|exclusions|\
    future work|won t have|非目标|非目標|不在范围";
/// Titles of subsections that may appear in a criteria section but contain no criteria.
const AUXILIARY: &str = "notes|note|examples|example|assumptions|dependencies|references|risks|open questions|rationale|\
    tasks|steps|files|implementation notes|technical notes|acceptance scenarios|key entities|备注|说明";
const OPTIONAL: &str = "optional|nice to have|nice to haves|stretch|stretch goal|stretch goals|could have|bonus|\
    optional criteria|optional acceptance criteria|可选|可選|任意|선택|optionnel|opcional";

pub fn is_section_named(line: &OutlineLine, keywords: &str) -> bool {
    line.is_section_title() && line.has_key_prefix(keywords)
}

/// Returns the title indices of the outermost sections whose key starts with one of `keywords`.
pub fn find_sections(lines: &[OutlineLine], keywords: &str) -> Vec<usize> {
    outline::find_outermost(lines, 0..lines.len(), |line| is_section_named(line, keywords))
}

pub fn is_criteria_title(line: &OutlineLine) -> bool {
    let title = match (line.kind, line.split_label()) {
        (LineKind::Heading, _) => &line.text,
        (LineKind::Label | LineKind::Item | LineKind::Text, Some((label, _))) => label,
        (LineKind::Item | LineKind::Text, None) => {
            return !line.is_continuation && is_exact_criteria_title(line.get_key());
        }
        _ => return false,
    };
    if title.len() > 200 {
        return false;
    }
    // Matches each part of a compound title, such as "Phase 2: Exit criteria" or "验收标准 (Acceptance
    // Criteria)".
    let title = title.to_lowercase().replace(" and ", "&").replace(" - ", "&");
    let parts: Vec<_> =
        title.split([':', '：', '&', '/', '(', '（', '—', '–', '与', '和']).map(normalize_key).collect();
    let contains_criteria_keyword = |part: &String| {
        CRITERIA_NAMES
            .iter()
            .filter(|name| part.contains(**name))
            .filter_map(|name| part.split_once(name))
            .any(|(before, after)| {
                let is_qualifier =
                    before.split_whitespace().count() <= 3 && before.len() <= 30 && !has_meta_word(before);
                let is_scope = starts_with_keyword(after.trim(), "for|of|per|by|phase|checklist|all")
                    || !after.contains(char::is_alphabetic);
                is_qualifier && is_scope
            })
    };
    let is_standalone = parts.iter().any(|part| matches_keyword(part, STANDALONE_CRITERIA))
        && parts.iter().filter(|part| !part.is_empty()).all(|part| {
            matches_keyword(part, STANDALONE_CRITERIA)
                || matches_keyword(part, "validation|verification|testing|tests|测试")
        });
    is_standalone
        || matches_keyword(&normalize_key(&title), STANDALONE_CRITERIA)
        || parts.iter().any(contains_criteria_keyword)
}

pub fn is_exact_criteria_title(key: &str) -> bool {
    matches_keyword(key, CRITERIA)
}

pub fn is_definition_of_done(line: &OutlineLine) -> bool {
    line.matches_key("definition of done|dod")
}

/// Whether `line` is a title such as "Release criteria", or a table header with a criteria column.
pub fn mentions_criteria(line: &OutlineLine) -> bool {
    if line.kind == LineKind::TableHeader {
        return line.iter_cells().any(|name| is_exact_criteria_title(&normalize_key(name)));
    }
    line.is_section_title()
        && (line.get_key().contains("criteria") || line.has_key_prefix("acceptance tests"))
        && !has_meta_word(line.get_key())
}

fn has_meta_word(key: &str) -> bool {
    key.split(' ').any(|word| matches_keyword(word, META_WORDS))
}

pub fn is_draft_title(line: &OutlineLine) -> bool {
    let is_marker = line.kind == LineKind::Heading || line.text.starts_with("---");
    is_marker && line.has_key_prefix(DRAFT)
}

pub fn is_step_title(line: &OutlineLine) -> bool {
    line.kind == LineKind::Heading
        && parse_title_number(line, "task|step|phase|milestone|requirement|story|user story").is_some()
}

pub fn is_non_goal(line: &OutlineLine) -> bool {
    is_section_named(line, NON_GOALS)
        || (line.kind == LineKind::Item && line.split_label().is_some() && line.matches_key(NON_GOALS))
}

pub fn is_auxiliary_title(line: &OutlineLine) -> bool {
    line.is_section_title() && line.matches_key(AUXILIARY)
}

pub fn has_test_label(line: &OutlineLine) -> bool {
    line.split_label().is_some() && line.matches_key("positive tests|negative tests|check")
}

/// Whether `line` starts a Given/When/Then scenario or is a code block that contains one.
pub fn is_scenario_start(line: &OutlineLine) -> bool {
    if line.kind == LineKind::Code {
        let has_step = |keywords| {
            line.text.lines().any(|step| starts_with_keyword(&step.trim().to_lowercase(), keywords))
        };
        return has_step("given|when") && has_step("then");
    }
    // A continuation line must be capitalized, since wrapped prose can start with "given".
    line.starts_with_word("scenario|given")
        && (!line.is_continuation || line.text.starts_with(char::is_uppercase))
}

/// Returns the id that `line` defines and the text after it.
pub fn parse_id_definition(line: &OutlineLine) -> Option<(&str, &str)> {
    let (id, text) = ids::split_leading_id(&line.text).filter(|_| line.kind != LineKind::Code)?;
    // A continuation line may start with a reference to an id, which is not a definition.
    let separator = line.text.strip_prefix(id).and_then(|rest| rest.strip_suffix(text));
    let is_reference = matches!(separator, Some("" | "." | ". "))
        || (separator == Some(" ") && !text.starts_with(char::is_uppercase));
    (!line.is_continuation || !is_reference).then_some((id, text))
}

/// Returns the number and the text of a line such as "2: The label shows the branch".
pub fn parse_colon_number(line: &OutlineLine) -> Option<(&str, &str)> {
    let is_entry = |(number, text): &(&str, &str)| number.parse::<u16>().is_ok() && !text.is_empty();
    line.split_label().filter(|_| line.kind == LineKind::Label).filter(is_entry)
}

/// Returns the number that follows one of `nouns` at the start of `line`: `3` for "Requirement 3: Search".
pub fn parse_title_number<'a>(line: &'a OutlineLine, nouns: &str) -> Option<&'a str> {
    let (noun, rest) = line.text.split_at(
        line.text.find(|character: char| character.is_ascii_digit()).filter(|&offset| offset < 30)?,
    );
    let length = rest
        .find(|character: char| !character.is_ascii_alphanumeric() && character != '.')
        .unwrap_or(rest.len());
    (length <= 12 && matches_keyword(&normalize_key(noun), nouns))
        .then(|| rest[..length].trim_end_matches('.'))
}

/// Whether `text` starts or ends with a marker such as "(optional)". A marker in mid-sentence does not count:
/// "the port (optional) defaults to 80".
pub fn has_optional_marker(text: &str) -> bool {
    // Checks the length first, because `normalize_key` is expensive and most statements are too long to
    // match.
    let is_short = |part: &str| part.split(' ').nth(6).is_none() || part.contains('(');
    let is_marker = |text: &str| {
        text.len() < 60
            && text
                .split([',', ';', '—'])
                .any(|part| is_short(part) && matches_keyword(&normalize_key(part), OPTIONAL))
    };
    let text = text.trim_end_matches(['.', '。', ':', ' ']);
    let leading_text =
        text.strip_prefix(['(', '[', '（']).and_then(|rest| rest.split([')', ']', '）']).next());
    let trailing_text =
        text.strip_suffix([')', ']', '）']).and_then(|rest| rest.rsplit(['(', '[', '（']).next());
    // Searches only the first 60 bytes, since a marker is at most 59 bytes long.
    let label = text[..text.ceil_char_boundary(60)]
        .split([':', '：', '—'])
        .next()
        .filter(|label| !label.contains(','));
    [leading_text, trailing_text, label].into_iter().flatten().any(is_marker)
}

/// Whether `key`, from a label or a column header, introduces a criterion's tests.
pub fn is_test_key(key: &str) -> bool {
    const TESTS: &str = "positive|negative|test|tests|check|checks|verify|verification|verified by|validation|\
        evidence|pass|expected|how to verify|how to test|正向|反向|负向|测试|验证";
    starts_with_keyword(key, TESTS)
}

pub fn has_resolution_keyword(text: &str) -> bool {
    text.split(|character: char| !character.is_alphabetic())
        .any(|word| matches_keyword(&word.to_lowercase(), "resolved|decided|approved"))
}
