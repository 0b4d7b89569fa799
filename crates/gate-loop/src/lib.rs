//! Runs a loop in a worktree: the hooks, `start`, the stop pipeline, the views and the user's commands.

pub mod analysis;
mod analysis_tasks;
mod baseline;
pub mod budget;
pub mod cancellation;
pub mod checks;
pub mod config_files;
pub mod ending;
pub mod facts;
pub mod file_system;
pub mod freeze;
pub mod guarded_files;
pub mod hook_settings;
pub mod hooks;
pub mod loop_directory;
mod merge_base;
pub mod model_client;
mod plan_amendments;
pub mod planning_guard;
pub mod preexisting_paths;
pub mod prompts;
pub mod published_loops;
mod refusal_text;
pub mod review;
pub mod rollback;
pub mod rules;
pub mod start;
mod statistics;
pub mod status;
pub mod stop;
pub mod stop_error;
pub mod user_commands;
pub mod user_files;
pub mod views;
mod worktree;

pub use worktree::Worktree;
