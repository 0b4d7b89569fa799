//! Test utilities: temporary repositories, a mock model server and real agent clients.

mod client_kind;
pub mod clients;
pub mod exit_codes;
pub mod mock;
pub mod sandbox;
