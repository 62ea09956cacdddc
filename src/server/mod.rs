//! The HTTP routes, and the work that goes on behind them.

mod advice_metrics;
mod analyst;
mod api;
mod demo;
mod following;
mod guard;

mod limits;
mod openapi;
mod planning;
mod policy;
mod policy_metrics;
mod recording;
mod refusal;
mod report;
mod requests;
mod service;
mod site;
mod standing_plan;
mod upkeep;
mod usage;
mod usage_metrics;

pub(crate) use demo::simulate_week;
pub(crate) use following::Follower;
pub(crate) use guard::Guard;
pub(crate) use recording::Recording;
pub(crate) use service::{RecordsFrom, Server};
pub(crate) use site::LiveSite;
pub(crate) use upkeep::Upkeep;
