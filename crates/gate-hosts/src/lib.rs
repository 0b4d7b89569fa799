//! Adapts gatehouse to each agent client: payloads, replies, settings, and reviewer and builder commands.
//!
//! Each host is one module in `hosts/` that implements [`HostAdapter`]. `dispatch`, `payload`,
//! `tasks`, `models` and `mock_host` call the adapters. The remaining modules contain the types and helpers
//! that the adapters share, and import no host. No gate is evaluated in this crate.

mod adapter;
mod builder;
mod dispatch;
mod environment;
mod events;
mod hosts;
mod json;
pub mod mock_host;
pub mod models;
mod payload;
mod prescan;
mod prompt;
mod reply;
mod review;
pub mod settings;
pub mod tasks;
mod tools;
mod unknown_tools;

pub use adapter::{HostAdapter, HostSpec};
pub use builder::BuilderRequest;
pub use dispatch::{
    find_agent_marker, find_project_directory, identify_caller, list_user_files, render_reply,
};
pub use environment::VariableLookup;
pub use events::{EventKind, Hook};
pub use hosts::Host;
pub use hosts::claude::is_teams_mode_enabled;
pub use hosts::codex::approval::{CodexHook, list_codex_hooks};
pub use json::INPUT_LIMIT;
pub use payload::{PayloadError, parse_payload, predict_edited_content};
pub use prompt::{extract_block_marker, is_user_prompt};
pub use reply::HookOutput;
