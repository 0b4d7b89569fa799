//! Parses `lessons.md`, in which builders record solved problems for later loops in the same repository.

use crate::keywords;
use crate::outline::{self, LineKind, OutlineLine};

pub const TEMPLATE: &str = "\
# Lessons

What earlier rounds learned about this repository. Add an entry when a problem took more than one
attempt and could come back. Copy this form below the fence and fill in every line.

```markdown
## Lesson: [title]

- Lesson ID: BL-[YYYYMMDD]-[short-name]
- Scope: [the files or kind of work that it applies to]
- Problem: [what went wrong]
- Root cause: [why it went wrong]
- Solution: [what works]
- Constraints: [when the solution does not apply]
- Evidence: [the test, command or commit that shows it]
- Source rounds: [the rounds that it came from]
```
";

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Lesson {
    pub id: String,
    pub title: String,
    /// The body under the lesson's heading.
    pub text: String,
}

/// Parses the lessons in `text` that have a non-placeholder title and a valid id. Skips code fences and
/// comments.
pub fn parse_lessons(text: &str) -> Vec<Lesson> {
    let lines = outline::parse_outline(text);
    let is_lesson_title = |line: &OutlineLine| {
        line.kind == LineKind::Heading && line.has_key_prefix("lesson") && !line.get_value().is_empty()
    };
    let parse_lesson = |index: usize| {
        let (title, body) = (lines[index].get_value(), outline::get_descendants(&lines, index));
        let id_line = body.iter().find(|line| line.matches_key("lesson id|id"))?;
        let id = id_line.get_value().split_whitespace().next()?.trim_matches(['`', '.']);
        let is_valid = is_lesson_id(id) && !keywords::is_placeholder(title);
        is_valid.then(|| Lesson { id: id.into(), title: title.into(), text: outline::render_lines("", body) })
    };
    outline::find_outermost(&lines, 0..lines.len(), is_lesson_title)
        .into_iter()
        .filter_map(parse_lesson)
        .collect()
}

/// Whether `id` has the form `BL-YYYYMMDD-name`, where `name` consists of ASCII letters, digits and `._-`.
pub fn is_lesson_id(id: &str) -> bool {
    id.strip_prefix("BL-").and_then(|rest| rest.split_once('-')).is_some_and(|(date, name)| {
        let is_date = date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit());
        is_date
            && !name.is_empty()
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
    })
}
