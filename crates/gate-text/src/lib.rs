//! Parses the Markdown documents of a gatehouse loop: plans, contracts, summaries and lessons.
//!
//! Every parser is pure and infallible, and runs in time linear in the length of its input.

pub mod forms;
pub mod lessons;
pub mod plan;

mod bom;
mod fields;
mod ids;
mod keywords;
mod outline;

pub use bom::{strip_bom, strip_bom_bytes};
