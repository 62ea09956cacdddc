//! Samples a node, and turns its snapshots into metrics.

mod dcgm_names;
pub(crate) mod demo;
pub(crate) mod health;
mod metrics;
mod sampler;

pub(crate) use dcgm_names::dcgm_metrics;
pub(crate) use metrics::{node_metrics, source_metrics};
pub(crate) use sampler::{NodeFlags, Sampler};
