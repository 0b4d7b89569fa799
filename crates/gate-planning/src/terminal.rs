//! Prompts the user on a terminal. Every prompt has a timeout, because a script may also run in a terminal.

use std::io::{IsTerminal, stderr, stdin};
use std::time::Duration;

use gate_core::text::sanitize_text;
use rustix::event::{PollFd, PollFlags, poll};

/// The prompt timeout for a user who has already responded or who requested an interactive mode.
pub const PROMPT_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Clone, Copy)]
pub struct Terminal(());

impl Terminal {
    /// Returns `None` unless stdin and stderr are terminals and the process is in the foreground. A
    /// background job would be suspended on reading stdin.
    pub fn from_stdin() -> Option<Self> {
        let is_foreground = rustix::termios::tcgetpgrp(stdin())
            .is_ok_and(|process_group| process_group == rustix::process::getpgrp());
        (is_foreground && stderr().is_terminal()).then_some(Self(()))
    }

    /// Prints `question` to stderr and reads one line from stdin. Returns `None` at EOF or after `timeout`.
    pub fn prompt_user(self, question: &str, timeout: Duration) -> Option<String> {
        eprint!("{} ", sanitize_text(question));
        let (input, mut buffer) = (stdin(), [0; 4096]);
        let ready = poll(&mut [PollFd::new(&input, PollFlags::IN)], timeout.try_into().ok().as_ref());
        // Reads without buffering, so that the next `poll` detects lines that were typed ahead.
        match ready.and_then(|ready| if ready > 0 { rustix::io::read(&input, &mut buffer) } else { Ok(0) }) {
            Ok(length @ 1..) => Some(String::from_utf8_lossy(&buffer[..length]).trim().to_owned()),
            _ => {
                eprintln!();
                None
            }
        }
    }
}
