//! An advisory two-question quiz that tests the user's understanding of a plan before it is frozen.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Planner;
use crate::model_query::query_model_json;
use crate::terminal::{PROMPT_TIMEOUT, Terminal};

const OPTION_LETTERS: [char; 4] = ['A', 'B', 'C', 'D'];

#[derive(Deserialize, JsonSchema)]
struct GeneratedQuiz {
    mechanism: GeneratedQuestion,
    architecture: GeneratedQuestion,
}

#[derive(Deserialize, JsonSchema)]
struct GeneratedQuestion {
    question: String,
    #[serde(rename = "right")]
    correct_answer: String,
    #[serde(rename = "wrong")]
    incorrect_answers: [String; 3],
    explanation: String,
}

#[derive(Serialize)]
pub struct QuizQuestion {
    pub question: String,
    pub options: Vec<String>,
    pub answer: char,
    pub explanation: String,
}

impl From<GeneratedQuestion> for QuizQuestion {
    /// Inserts `correct_answer` at a random index, because models are biased towards one position.
    fn from(
        GeneratedQuestion { question, correct_answer, incorrect_answers, explanation }: GeneratedQuestion,
    ) -> Self {
        let (mut options, answer_index) =
            (incorrect_answers.to_vec(), fastrand::usize(..OPTION_LETTERS.len()));
        options.insert(answer_index, correct_answer);
        Self { question, options, answer: OPTION_LETTERS[answer_index], explanation }
    }
}

impl std::fmt::Display for QuizQuestion {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(formatter, "{}", self.question)?;
        let mut options = OPTION_LETTERS.iter().zip(&self.options);
        options.try_for_each(|(letter, option)| writeln!(formatter, "  {letter}. {option}"))
    }
}

impl Planner<'_> {
    pub fn generate_quiz(&self, plan: &str) -> Result<[QuizQuestion; 2]> {
        (self.report_progress)("Asking the reviewer's model for two questions");
        let quiz = query_model_json(
            &self.create_critic(),
            "quiz",
            json!({"plan": plan}),
            |quiz: &GeneratedQuiz| {
                for GeneratedQuestion { question, correct_answer, incorrect_answers, .. } in
                    [&quiz.mechanism, &quiz.architecture]
                {
                    let texts: HashSet<_> = incorrect_answers
                        .iter()
                        .chain([question, correct_answer])
                        .map(|text| text.trim())
                        .collect();
                    ensure!(
                        texts.len() == 5 && !texts.contains(""),
                        "a question needs four different options"
                    );
                }
                Ok(())
            },
        )?;
        Ok([quiz.mechanism.into(), quiz.architecture.into()])
    }
}

/// Asks `questions` on `terminal` and returns the number of incorrect answers. Stops at the first timeout.
pub fn run_quiz(questions: &[QuizQuestion], terminal: Terminal) -> usize {
    let mut incorrect_count = 0;
    for question in questions {
        let Some(user_answer) = terminal.prompt_user(&format!("\n{question}Your answer:"), PROMPT_TIMEOUT)
        else {
            break;
        };
        if user_answer.to_uppercase().starts_with(question.answer) {
            eprintln!("Right.");
        } else {
            eprintln!("It is {}. {}", question.answer, gate_core::text::sanitize_text(&question.explanation));
            incorrect_count += 1;
        }
    }
    incorrect_count
}
