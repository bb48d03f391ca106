//! How long to wait before trying or looking again.

use std::time::Duration;

const LONGEST_RETRY: Duration = Duration::from_secs(300);
const SHORTEST_POLL: Duration = Duration::from_millis(50);

/// Doubles with each failure in a row.
pub fn retry(first: Duration, earlier_failures: u32) -> Duration {
    first.saturating_mul(1 << earlier_failures.min(20)).min(LONGEST_RETRY.max(first))
}

/// At least what the module asked for. A long wait is polled less often: a short one is
/// overshot by at most half, and a long one by at most a tenth.
pub fn poll(asked: Duration, waited: Duration) -> Duration {
    let stretched =
        (waited / 2).min(Duration::from_secs(5)).max((waited / 10).min(Duration::from_secs(60)));
    asked.max(stretched).max(SHORTEST_POLL)
}

/// Within a tenth either way, so that clusters that share an account do not stay in step.
pub fn jittered(period: Duration) -> Duration {
    period.mul_f64(0.9 + 0.2 * fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_double_from_the_first_delay_to_five_minutes() {
        let seconds =
            [0, 1, 2, 5, 6, 1000].map(|failures| retry(Duration::from_secs(5), failures).as_secs());
        assert_eq!(seconds, [5, 10, 20, 160, 300, 300]);
    }

    #[test]
    fn a_poll_is_never_sooner_than_asked_and_slows_down_with_the_wait() {
        let seconds =
            |asked, waited| poll(Duration::from_secs(asked), Duration::from_secs(waited)).as_secs();
        assert_eq!(
            [seconds(1, 0), seconds(30, 4), seconds(1, 4), seconds(1, 40), seconds(1, 9000)],
            [1, 30, 2, 5, 60]
        );
    }
}
