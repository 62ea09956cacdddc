//! What every command that keeps running needs: a clock, a signal to stop, and a port to listen on.

pub(crate) mod listen;

/// A clock whose first tick is at once, and that does not hurry to make up for a slow round.
pub(crate) fn ticks(period: std::time::Duration) -> tokio::time::Interval {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    ticks
}
