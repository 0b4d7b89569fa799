//! The agent clients that tests can run.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientKind {
    Claude,
    Codex,
    Gemini,
    Copilot,
    Pi,
    /// Only a builder under `gatehouse run`.
    Qwen,
    /// Only a builder under `gatehouse run`.
    OpenCode,
}

impl ClientKind {
    pub const ALL: [Self; 7] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::Copilot, Self::Pi, Self::Qwen, Self::OpenCode];

    /// Returns the executable name, which is also the value for `--host` and `reviewer.kind`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Copilot => "copilot",
            Self::Pi => "pi",
            Self::Qwen => "qwen",
            Self::OpenCode => "opencode",
        }
    }
}
