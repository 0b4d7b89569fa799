//! Lists and aggregates the entries of ledgers and records, and verifies commits against records.

pub mod acceptance;
pub mod breakdown;
mod chain;
pub mod commits;
pub mod evaluate;
pub mod filter;
pub mod output;
pub mod policy;
pub mod publish;
pub mod remote;
pub mod repositories;
pub mod signing;
pub mod source;
pub mod steps;
pub mod totals;
pub mod verify;
