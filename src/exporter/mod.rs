//! Samples a node, and turns its snapshots into metrics.

mod dcgm_names;
pub(crate) mod demo;
pub(crate) mod health;
pub(crate) mod ledger;
mod metrics;
mod sampler;
pub(crate) mod sampling;
pub(crate) mod scrape;

pub(crate) use dcgm_names::dcgm_metrics;
pub(crate) use metrics::{node_metrics, source_metrics};
pub(crate) use sampler::{NodeSettings, Sampler};
