//! The deadline and the progress callback of slow work.

use std::time::{Duration, Instant};

pub struct RunContext<'a> {
    pub deadline: Option<Instant>,
    pub report_progress: &'a dyn Fn(&str),
}

impl RunContext<'_> {
    pub fn get_remaining_time(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }
}
