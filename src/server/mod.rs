//! The HTTP routes.

mod api;
mod listen;
mod planning;
mod recording;
mod refusal;
mod sampling;
mod scrape;

pub(crate) use api::{Service, api};
pub(crate) use listen::{listen, stop_signal};
pub(crate) use recording::Recording;
pub(crate) use sampling::Sampling;
pub(crate) use scrape::Published;

pub(crate) async fn healthy() -> axum::Json<serde_json::Value> {
    axum::Json(serde_json::json!({ "status": "ok" }))
}

/// A clock whose first tick is at once, and that does not hurry to make up for a slow round.
pub(crate) fn ticks(period: std::time::Duration) -> tokio::time::Interval {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    ticks
}
