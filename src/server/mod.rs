//! The HTTP routes, and the work that goes on behind them.
//!
//! The server must not decide anything about a workload. It publishes what `advisor` builds.

mod advice_metrics;
mod analyst;
mod api;
mod demo;
mod following;
mod guard;
mod job;
mod limits;
mod live_metrics;
mod live_site;
mod openapi;
mod page_routes;
mod plan_with_options;
mod planning;
mod policy;
mod policy_metrics;
mod policy_state;
mod recommend;
mod recording;
mod refusal;
mod request_counts;
mod routes;
mod service;
mod site;
mod standing_plan;
mod turns;
mod upkeep;
mod usage;
mod usage_metrics;

pub(crate) use analyst::keep_analysing;
pub(crate) use demo::simulate_week;
pub(crate) use following::PrometheusFollower;
pub(crate) use guard::Guard;
pub(crate) use live_site::LiveSite;
pub(crate) use recording::RecordingSetup;
pub(crate) use routes::routes;
pub(crate) use service::{RecordsFrom, Server};
pub(crate) use upkeep::UpkeepSettings;
