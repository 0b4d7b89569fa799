//! The hook executables, and the kinds of host event that each one receives.

const SHORT_TIMEOUT_SECONDS: u64 = 60;
/// For events that run checks and a reviewer. The hook's own deadline expires first.
const LONG_TIMEOUT_SECONDS: u64 = 6 * 60 * 60;

/// An executable that a host calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hook {
    Tool,
    Stop,
    Session,
}

impl Hook {
    pub const ALL: [Self; 3] = [Self::Tool, Self::Stop, Self::Session];

    pub fn get_program_name(self) -> &'static str {
        match self {
            Self::Tool => "gatehouse-pre-tool-use",
            Self::Stop => "gatehouse-stop-hook",
            Self::Session => "gatehouse-session-hook",
        }
    }
}

/// The meaning of a hook event, independent of the host's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    ToolCall,
    ToolResult,
    Stop,
    /// A stop on which no gate runs: a subagent's, or one caused by an API error.
    UngatedStop,
    SessionStart,
    SessionEnd,
    Prompt,
    /// A slash command that only a human can enter.
    SlashCommand,
    SettingsChange,
}

impl EventKind {
    /// Returns the executable that handles this kind of event.
    pub fn get_hook(self) -> Hook {
        match self {
            Self::ToolCall | Self::ToolResult => Hook::Tool,
            Self::Stop | Self::UngatedStop => Hook::Stop,
            _ => Hook::Session,
        }
    }

    /// Returns the timeout that `install` configures, or `None` to keep the host's default.
    pub fn get_timeout_seconds(self) -> Option<u64> {
        match self {
            Self::Stop | Self::SlashCommand => Some(LONG_TIMEOUT_SECONDS),
            // Hosts use a short default timeout for this event so that they exit quickly.
            Self::SessionEnd => None,
            _ => Some(SHORT_TIMEOUT_SECONDS),
        }
    }
}
