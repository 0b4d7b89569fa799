//! An observation about a change that the reviewer should inspect. No gate reads one.

use camino::Utf8PathBuf;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hint {
    pub kind: HintKind,
    /// The source file, unless the hint is about the whole change.
    #[schemars(with = "Option<String>")]
    pub path: Option<Utf8PathBuf>,
    /// The line number in the commit's version of `path`.
    pub line: Option<u32>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HintKind {
    /// The source changed, and no test fails without that change.
    NoFailToPass,
    /// The source detects that it is under test, or can alter the test run.
    TestDetection,
    EqualityOverride,
    /// The source branches on, or returns, the literals of a test.
    TestLiteral,
    Stub,
}
