//! Schedules the retries of a builder or a reviewer during an outage.

use std::time::{Duration, Instant};

const INITIAL_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_mins(5);

/// The exponential backoff of consecutive failures.
#[derive(Default)]
pub struct RetrySchedule {
    first_failure_time: Option<Instant>,
    retry_count: u32,
}

impl RetrySchedule {
    /// Excludes `duration`, in which the agent was working, from `retry_timeout`. The delays still count, so
    /// the retries end even if every attempt makes a change.
    pub fn exclude_duration(&mut self, duration: Duration) {
        self.first_failure_time = self.first_failure_time.map(|time| time + duration);
    }

    /// Returns the delay before the next attempt, or `None` once `retry_timeout` has elapsed since the
    /// first failure. The last attempt starts at that timeout.
    pub fn compute_next_delay(&mut self, retry_timeout: Duration) -> Option<Duration> {
        let elapsed = self.first_failure_time.get_or_insert_with(Instant::now).elapsed();
        let remaining_time = retry_timeout.checked_sub(elapsed).filter(|time| !time.is_zero())?;
        let max_delay = INITIAL_DELAY.saturating_mul(2_u32.saturating_pow(self.retry_count)).min(MAX_DELAY);
        self.retry_count += 1;
        // The jitter separates the retries of loops that share a rate limit.
        Some(max_delay.mul_f64(0.5 + fastrand::f64() / 2.0).min(remaining_time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_delay_up_to_limit_and_ends_at_retry_timeout() {
        let mut schedule = RetrySchedule::default();
        for max_seconds in [1, 2, 4, 8, 16, 32, 64, 128, 256].into_iter().chain([300; 40]) {
            let delay = schedule.compute_next_delay(Duration::from_hours(1)).unwrap();
            let max_delay = Duration::from_secs(max_seconds);
            assert!((max_delay / 2..=max_delay).contains(&delay), "{delay:?}");
        }
        assert!(schedule.compute_next_delay(Duration::from_secs(100)).unwrap() <= Duration::from_secs(100));
        assert_eq!(schedule.compute_next_delay(Duration::ZERO), None);
    }
}
