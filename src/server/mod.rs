//! The HTTP routes, and the work that goes on behind them.

mod advice_metrics;
mod api;
mod demo;
mod guard;
mod latest;
mod listen;
mod openapi;
mod planning;
mod recording;
mod refusal;
mod report;
mod requests;
mod sampling;
mod scrape;
mod service;
mod upkeep;

pub(crate) use api::healthy;
pub(crate) use demo::simulate_week;
pub(crate) use guard::Guard;
pub(crate) use listen::{Tls, listen, stop_signal};
pub(crate) use recording::Recording;
pub(crate) use sampling::Sampling;
pub(crate) use scrape::Published;
pub(crate) use service::Service;
pub(crate) use upkeep::Upkeep;

/// A clock whose first tick is at once, and that does not hurry to make up for a slow round.
pub(crate) fn ticks(period: std::time::Duration) -> tokio::time::Interval {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    ticks
}
