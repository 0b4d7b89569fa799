//! The host-independent input and reply of a hook.

use camino::Utf8PathBuf;

use crate::protocol::ReportedFault;
use crate::refusal::Refusal;
use crate::text::sanitize_text;

#[derive(Clone, Debug, PartialEq)]
pub struct HookInput {
    /// The host's session id, which is never empty.
    pub session: String,
    /// The session's working directory, as an absolute path.
    pub cwd: Utf8PathBuf,
    pub event: HookEvent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HookEvent {
    Tool(ToolInput),
    Stop {
        background: Vec<BackgroundTask>,
        transcript: Option<Utf8PathBuf>,
    },
    /// `cleared` is true if this session replaces one whose context the user cleared.
    SessionStart {
        cleared: bool,
    },
    SessionEnd {
        cleared: bool,
    },
    /// A submitted prompt, which does not necessarily come from a human.
    Prompt,
    /// A slash command, which only a human can type. `name` has no leading slash.
    SlashCommand {
        name: String,
        args: String,
    },
    SettingsChanged,
    Other,
}

/// The input of a tool call. Paths are unmodified, and may be relative to [`HookInput::cwd`].
#[derive(Clone, Debug, PartialEq)]
pub enum ToolInput {
    Shell {
        command: String,
        dir: Option<Utf8PathBuf>,
    },
    /// A tool with known file operations. The list is empty if the tool accesses no file.
    Files(Vec<(FileOperation, Utf8PathBuf)>),
    /// An unrecognized tool, with the operations inferred from its name and arguments.
    Unknown {
        files: Vec<(FileOperation, Utf8PathBuf)>,
        commands: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileOperation {
    /// Opens one file.
    Read,
    /// Lists or searches a file or directory.
    Search,
    Write,
    Remove,
}

/// A background task that is still running at a stop.
#[derive(Clone, Debug, PartialEq)]
pub struct BackgroundTask {
    pub id: String,
    pub description: String,
}

/// An entry of the host's task list.
#[derive(Clone, Debug, PartialEq)]
pub struct HostTask {
    pub subject: String,
    pub is_open: bool,
}

impl HostTask {
    pub fn is_queued(&self) -> bool {
        self.subject.trim_start_matches([' ', '*', '`']).to_lowercase().starts_with("[queued]")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum HookReply {
    /// Allows the event without output.
    Allow,
    /// Allows a session or prompt event, and adds the text to the model's context.
    AddContext(String),
    /// The stop is allowed because the work was accepted; the text is for the user.
    Accepted(String),
    /// The stop is allowed, with no loop that could accept the work; the text is for the user.
    Notice(String),
    /// The stop is allowed but the work is not accepted; the text is for the user.
    Released(String),
    /// Blocks the stop without a fault, and continues the loop with this prompt.
    Continue(String),
    /// Blocks the event. `code` is the gate category's exit code, or `EXIT_INTERNAL_ERROR`.
    /// `faults` is empty if no gate caused the block.
    Block { code: u8, reason: String, faults: Vec<ReportedFault> },
}

impl HookReply {
    /// Returns the block for `refusal`, with `reason` as the text for the model.
    pub fn from_refusal(refusal: &Refusal, reason: String) -> Self {
        Self::Block { code: refusal.get_exit_code(), reason, faults: refusal.list_reported_faults() }
    }

    /// Returns a block that no gate caused.
    pub fn block_without_gate(code: u8, reason: String) -> Self {
        Self::Block { code, reason, faults: Vec::new() }
    }

    /// Returns the reply with secrets masked and control characters replaced.
    pub fn to_sanitized(&self) -> Self {
        match self {
            Self::Allow => Self::Allow,
            Self::AddContext(text) => Self::AddContext(sanitize_text(text)),
            Self::Accepted(text) => Self::Accepted(sanitize_text(text)),
            Self::Notice(text) => Self::Notice(sanitize_text(text)),
            Self::Released(text) => Self::Released(sanitize_text(text)),
            Self::Continue(text) => Self::Continue(sanitize_text(text)),
            Self::Block { code, reason, faults } => {
                Self::Block { code: *code, reason: sanitize_text(reason), faults: faults.clone() }
            }
        }
    }
}
