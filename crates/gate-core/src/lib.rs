//! The gates and the state machine of gatehouse. This crate performs no I/O: callers supply files, git
//! data, time and environment as facts.

pub mod agent_clients;
pub mod call;
pub mod checks;
pub mod config;
pub mod digest;
pub mod engine;
pub mod evidence;
pub mod exit_codes;
pub mod facts;
mod frozen_plan;
pub mod gate;
pub mod gate_id;
pub mod gates;
pub mod globs;
pub mod hook;
pub mod isolation;
pub mod layout;
pub mod ledger;
pub mod machine;
mod masking;
pub mod oracle;
pub mod protocol;
pub mod record;
pub mod refusal;
pub mod review;
pub mod rules;
pub mod sanitize;
pub mod settings;
pub mod state;
pub mod text;
pub mod timestamp;
pub mod trigger;
pub mod upstream;
pub mod usage;
pub mod user_action;
pub mod verdict;
