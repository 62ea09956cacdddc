//! What a workload must achieve. This module does not know where a target was given, or whether a profile meets it.

use serde::Serialize;

use crate::model::Kind;

/// Limits that all hold at once. A limit that is None is not set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub(crate) struct Target {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_duration_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_slowdown: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_throughput: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_latency_ms: Option<f64>,
    /// Requests per second, over all replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    /// What the workload needs, where its peak cannot tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<f64>,
    /// The most that a burst of work on the GPU may slow down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_burst_slowdown: Option<f64>,
    /// For an LLM server.
    #[serde(skip)]
    pub llm: LlmTarget,
    /// Overrides the kind that the workload's runs have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// How far a policy may go with the workload. `apply` opts the workload in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<super::policy::Mode>,
}

/// What is said of an LLM server's model, and the latencies that the server must keep.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct LlmTarget {
    pub bytes_per_token: Option<f64>,
    pub shape: Option<super::llm::ModelShape>,
    pub max_len: Option<f64>,
    pub max_first_token_ms: Option<f64>,
    pub max_between_tokens_ms: Option<f64>,
}
