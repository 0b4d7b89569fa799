//! A number on the last line of standard output, alone or as the only number there (`score: 0.93`).

use super::{LineParser, TestReport};
use crate::lines::MAX_LINE_BYTES;

#[derive(Default)]
pub struct ScoreParser {
    last_line: String,
}

impl LineParser for ScoreParser {
    fn parse_line(&mut self, line: &str) {
        if !line.trim().is_empty() {
            line.clone_into(&mut self.last_line);
        }
    }

    fn into_report(self) -> TestReport {
        if self.last_line.len() >= MAX_LINE_BYTES {
            return TestReport::from_error("its last line is too long to be a score");
        }
        // A progress bar overwrites its line after a carriage return.
        let line = self.last_line.rsplit('\r').next().unwrap_or("").trim().trim_start_matches('\u{feff}');
        let tokens = line.split([' ', '\t', ':', '=']).map(|token| token.trim_end_matches('%'));
        let is_numeric = |token: &&str| {
            token.parse::<f64>().is_ok()
                || (token.contains(char::is_numeric) && !token.starts_with(char::is_alphabetic))
        };
        match tokens.filter(is_numeric).collect::<Vec<_>>()[..] {
            [token] => match token.parse::<f64>() {
                Ok(score) if score.is_finite() => {
                    TestReport { score: Some(score), is_bare_score: token == line, ..TestReport::default() }
                }
                _ => TestReport::from_error("the score on its last line is not a plain, finite number"),
            },
            [] => TestReport::from_error("the last line of its standard output contains no number"),
            _ => TestReport::from_error("its last line contains several numbers; print only the score"),
        }
    }
}
