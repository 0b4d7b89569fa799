//! Operating-system services: files, child processes and their sandbox, the environment, the clock and the debug log.

pub mod clock;
pub mod debug_log;
pub mod disk;
pub mod environment;
pub mod process;
pub mod sandbox;
