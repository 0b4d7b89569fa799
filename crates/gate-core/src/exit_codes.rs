//! The exit codes of the hooks and commands.

pub const FIRST_GATE_EXIT_CODE: u8 = 10;
pub const EXIT_CONTINUE: u8 = 3;
pub const EXIT_NOT_ACCEPTED: u8 = 4;
pub const EXIT_INTERNAL_ERROR: u8 = 70;
