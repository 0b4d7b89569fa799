//! The resource limits beyond which a command is rejected instead of analysed.

use std::fmt;

pub const MAX_COMMAND_BYTES: usize = 1 << 20;
pub const MAX_NESTING_DEPTH: usize = 64;
/// The number of bytes that may be processed in addition to an allowance proportional to the command length.
pub const MAX_EXPANDED_BYTES: usize = 32 << 20;
/// The maximum number of words that one brace expression or glob expands to. The remainder is unknown.
pub const MAX_EXPANDED_WORDS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitError {
    Size,
    Nesting,
    /// Expansion of variables, functions or `eval` exceeded `MAX_EXPANDED_BYTES`, as repeated `a=$a$a` does.
    Expansion,
}

impl fmt::Display for LimitError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Size => {
                write!(formatter, "the command is longer than the limit of {} MiB", MAX_COMMAND_BYTES >> 20)
            }
            Self::Nesting => {
                write!(
                    formatter,
                    "the command is deeper than the limit of {MAX_NESTING_DEPTH} levels of nesting"
                )
            }
            Self::Expansion => {
                write!(formatter, "the command expands past the limit of {} MiB", MAX_EXPANDED_BYTES >> 20)
            }
        }
    }
}

impl std::error::Error for LimitError {}
