//! Samples a node, and turns its snapshots into metrics. It must not know of runs, the history or advice.

mod dcgm_names;
pub(crate) mod demo;
pub(crate) mod health;
mod joining;
mod ledger;
mod metrics;
mod sampler;
pub(crate) mod sampling;
pub(crate) mod scrape;

pub(crate) use dcgm_names::dcgm_metrics;
pub(crate) use metrics::{node_metrics, source_metrics};
pub(crate) use sampler::{NodeSettings, Sampler};
