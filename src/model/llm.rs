//! What an LLM server's own metrics say of one run.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Engine {
    Vllm,
    Sglang,
    /// That of a benchmark which does not say.
    #[default]
    Unknown,
}

/// A run's `llm` column has it as JSON, with only what is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LlmServer {
    pub engine: Engine,
    /// What its cache of keys and values holds.
    pub cache_tokens: Option<f64>,
    /// The most of that which was in use, from 0 to 1.
    pub peak_use: Option<f64>,
    pub peak_running: Option<f64>,
    /// The part of the time in which a request waited.
    pub queued_part: Option<f64>,
    pub preemptions: Option<f64>,
    pub requests_per_s: Option<f64>,
    pub tokens_per_s: Option<f64>,
    /// Means.
    pub first_token_ms: Option<f64>,
    pub between_tokens_ms: Option<f64>,
    /// The part of the prompts' tokens that were found in the cache.
    pub prefix_hits: Option<f64>,
    /// The longest request that it allows, in tokens.
    pub max_len: Option<f64>,
    pub bytes_per_token: Option<f64>,
    /// The part of its device's memory that it takes.
    pub memory_part: Option<f64>,
    /// Whether its cache has one byte for each value.
    pub is_fp8: bool,
    /// The bits of each value, where its cache has fewer than 8.
    pub cache_bits: Option<f64>,
    /// Whether its cache is of a type whose size migtune does not know.
    pub has_unknown_cache: bool,
    /// How many servers share the job's device, if it has several.
    pub servers: Option<f64>,
    /// Whether its cache's size is set, and does not follow its device.
    pub is_fixed: bool,
    /// Whether it has sliding-window or Mamba layers.
    pub is_hybrid: bool,
}

/// What a targets file says of a server's model.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct ModelShape {
    /// For each token, over all layers.
    pub values_per_token: f64,
    /// For a model that is stored in float32: the least that its weights would take if it were served so.
    pub float32_mib: Option<f64>,
    pub context: Option<f64>,
    pub is_hybrid: bool,
}

impl fmt::Display for LlmServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = serde_json::to_value(self).map_err(|_| fmt::Error)?;
        json.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null() && *value != false));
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
        let parts = [
            server.peak_use,
            server.queued_part,
            server.prefix_hits,
            server.memory_part,
        ];
        let amounts = [
            server.cache_tokens,
            server.max_len,
            server.bytes_per_token,
            server.cache_bits,
            server.servers,
        ];
        let readings = [
            server.peak_running,
            server.preemptions,
            server.requests_per_s,
            server.tokens_per_s,
            server.first_token_ms,
            server.between_tokens_ms,
        ];
        if readings.iter().flatten().any(|reading| *reading < 0.0) {
            return Err("has a negative reading; leave out what is not known".into());
        }
        let is_sound = parts
            .iter()
            .flatten()
            .all(|part| (0.0..=1.0).contains(part))
            && amounts
                .iter()
                .flatten()
                .all(|amount| (1.0..1e15).contains(amount));
        is_sound
            .then_some(server)
            .ok_or_else(|| "has a part outside 0 to 1, or a size under 1".into())
    }
}
