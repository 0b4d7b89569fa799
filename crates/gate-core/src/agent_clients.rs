//! The one list of agent clients, and the reviewer kinds that are derived from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Invokes the macro `$callback` with each agent client as `Variant: name`, in order of preference
/// as a reviewer. `name` is the client's program, its configuration value and its module in `gate-hosts`.
#[macro_export]
macro_rules! with_agent_clients {
    ($callback:ident) => {
        $callback! { Codex: codex, Claude: claude, Gemini: gemini, Copilot: copilot, Pi: pi }
    };
}

macro_rules! declare_reviewer_kind {
    ($($variant:ident: $name:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum ReviewerKind {
            $($variant,)*
            Command,
            None,
        }

        /// The names of the agent clients, in order of preference as a reviewer.
        pub const CLIENT_NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}
with_agent_clients!(declare_reviewer_kind);

/// Joins [`CLIENT_NAMES`] with commas, for help and error messages.
pub fn format_client_names() -> String {
    CLIENT_NAMES.join(", ")
}
