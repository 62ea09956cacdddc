//! What an LLM server's own metrics say of one run. This module knows no engine's series names, and does no sizing.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The software that serves the model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Engine {
    Vllm,
    Sglang,
    /// For a benchmark that does not name its engine.
    #[default]
    Unknown,
}

/// An LLM server's readings over one run. The run's `llm` column has them as JSON, with only what is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LlmServer {
    pub engine: Engine,
    /// The tokens that the cache of keys and values can hold.
    pub cache_tokens: Option<f64>,
    /// The largest part of the cache that was in use, from 0 to 1.
    pub peak_use: Option<f64>,
    /// The most requests that ran at once.
    pub peak_running: Option<f64>,
    /// The part of the time in which a request waited.
    pub queued_part: Option<f64>,
    pub preemptions: Option<f64>,
    pub requests_per_s: Option<f64>,
    pub tokens_per_s: Option<f64>,
    /// The mean time to a request's first token.
    pub first_token_ms: Option<f64>,
    /// The mean time from one token to the next.
    pub between_tokens_ms: Option<f64>,
    /// The part of the prompts' tokens that were found in the cache.
    pub prefix_hits: Option<f64>,
    /// The longest request that the server allows, in tokens.
    pub max_len: Option<f64>,
    pub bytes_per_token: Option<f64>,
    /// The part of the device's memory that the server takes.
    pub memory_part: Option<f64>,
    /// Whether the cache has one byte for each value.
    pub is_fp8: bool,
    /// The bits of each value, where the cache has fewer than 8.
    pub cache_bits: Option<f64>,
    /// Whether the cache is of a type whose size migtune does not know.
    pub has_unknown_cache: bool,
    /// How many servers share the job's device, if it has several.
    pub servers: Option<f64>,
    /// Whether the cache's size is set, and does not follow the device's memory.
    pub is_fixed: bool,
    /// Whether the model has sliding-window or Mamba layers.
    pub is_hybrid: bool,
}

impl LlmServer {
    /// Whether any known count, rate or latency is below 0.
    fn has_negative_reading(&self) -> bool {
        let readings = [
            self.peak_running,
            self.preemptions,
            self.requests_per_s,
            self.tokens_per_s,
            self.first_token_ms,
            self.between_tokens_ms,
        ];
        readings.iter().flatten().any(|reading| *reading < 0.0)
    }

    /// Whether every known part is from 0 to 1.
    fn has_possible_parts(&self) -> bool {
        let parts = [
            self.peak_use,
            self.queued_part,
            self.prefix_hits,
            self.memory_part,
        ];
        parts
            .iter()
            .flatten()
            .all(|part| (0.0..=1.0).contains(part))
    }

    /// Whether every known size is at least 1, and not absurdly large.
    fn has_possible_sizes(&self) -> bool {
        let sizes = [
            self.cache_tokens,
            self.max_len,
            self.bytes_per_token,
            self.cache_bits,
            self.servers,
        ];
        sizes
            .iter()
            .flatten()
            .all(|size| (1.0..1e15).contains(size))
    }
}

/// What a targets file says of a server's model.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct ModelShape {
    /// The values that the cache holds for each token, over all layers.
    pub values_per_token: f64,
    /// For a model that is stored in float32: the least that its weights would take if it were served so.
    pub float32_mib: Option<f64>,
    pub context: Option<f64>,
    pub is_hybrid: bool,
}

impl fmt::Display for LlmServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = serde_json::to_value(self).map_err(|_| fmt::Error)?;
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != false);
        }
        write!(f, "{json}")
    }
}

impl FromStr for LlmServer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let server: Self = serde_json::from_str(text).map_err(|e| {
            format!("is not an LLM server's readings: {e}")
                .replace("expected f64", "expected a number")
        })?;
        if server.has_negative_reading() {
            return Err("has a negative reading; leave out what is not known".into());
        }
        if !server.has_possible_parts() || !server.has_possible_sizes() {
            return Err("has a part outside 0 to 1, or a size under 1".into());
        }
        Ok(server)
    }
}
