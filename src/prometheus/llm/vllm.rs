//! The metrics of vLLM, from 0.6. It must not know how they are summed over a job.

use super::{EngineMetrics, LlmMetric, LlmSeries, is_possible_setting};
use crate::{
    model::llm::{Engine, LlmServer},
    prometheus::Series,
};

pub(super) const METRICS: EngineMetrics = EngineMetrics {
    prefix: "vllm",
    names: &[
        ("cache_config_info", LlmMetric::Setup),
        ("kv_cache_usage_perc", LlmMetric::CacheUse),
        ("gpu_cache_usage_perc", LlmMetric::CacheUse),
        ("num_requests_running", LlmMetric::Running),
        ("num_requests_waiting", LlmMetric::Waiting),
        ("num_preemptions_total", LlmMetric::Preemptions),
        ("request_success_total", LlmMetric::Requests),
        ("generation_tokens_total", LlmMetric::Tokens),
        (
            "time_to_first_token_seconds_sum",
            LlmMetric::FirstTokenSeconds,
        ),
        ("time_to_first_token_seconds_count", LlmMetric::FirstTokens),
        (
            "inter_token_latency_seconds_sum",
            LlmMetric::BetweenTokensSeconds,
        ),
        (
            "inter_token_latency_seconds_count",
            LlmMetric::BetweenTokens,
        ),
        (
            "time_per_output_token_seconds_sum",
            LlmMetric::BetweenTokensSeconds,
        ),
        (
            "time_per_output_token_seconds_count",
            LlmMetric::BetweenTokens,
        ),
        ("prefix_cache_hits_total", LlmMetric::PrefixHits),
        ("prefix_cache_queries_total", LlmMetric::PrefixQueries),
    ],
    read_setup,
};

/// Returns the bits of each value in a cache of this type, or None for an unknown type. A quantised cache also keeps
/// scales. Leaving those out errs towards a larger slice.
fn cache_bits(kind: &str) -> Option<f64> {
    match kind.split('_').next()? {
        "auto" | "float16" | "bfloat16" => Some(16.0),
        "fp8" | "int8" => Some(8.0),
        "fp4" | "nvfp4" | "mxfp4" | "int4" => Some(4.0),
        _ => None,
    }
}

/// vLLM's `cache_config_info`, whose labels are the server's settings.
struct CacheConfig<'a> {
    info: &'a Series,
}

impl CacheConfig<'_> {
    /// Python writes `None` for a setting that is not set.
    fn text(&self, label: &str) -> Option<&str> {
        self.info.label(&[label]).filter(|value| *value != "None")
    }

    fn has(&self, label: &str) -> bool {
        self.text(label).is_some()
    }

    fn number(&self, label: &str) -> Option<f64> {
        let number = self.text(label)?.parse().ok()?;
        is_possible_setting(number).then_some(number)
    }

    fn stated_tokens(&self) -> Option<f64> {
        self.number("kv_cache_size_tokens")
    }

    fn tokens_in_blocks(&self) -> Option<f64> {
        Some(self.number("num_gpu_blocks")? * self.number("block_size")?)
    }

    /// A hybrid model's blocks are shared among groups of layers, so they overstate what its cache holds.
    fn blocks_overstate(&self) -> bool {
        match (self.tokens_in_blocks(), self.stated_tokens()) {
            (Some(in_blocks), Some(stated)) => in_blocks > 1.01 * stated,
            _ => false,
        }
    }

    fn is_hybrid(&self) -> bool {
        self.has("sliding_window")
            || self.has("mamba_block_size")
            || self.has("mamba_page_size_padded")
            || self.text("is_attention_free") == Some("True")
            || self.blocks_overstate()
    }

    /// Returns how many tokens the cache holds. For a hybrid model that is unknown unless the server states it.
    fn tokens(&self) -> Option<f64> {
        if self.is_hybrid() {
            self.stated_tokens()
        } else {
            self.stated_tokens().or(self.tokens_in_blocks())
        }
    }

    /// Returns the longest request that the server allows, from how many of those its cache holds.
    fn max_len(&self) -> Option<f64> {
        let requests = self.number("kv_cache_max_concurrency")?;
        Some((self.stated_tokens()? / requests).round().max(1.0))
    }
}

fn read_setup(server: &mut LlmServer, series: &LlmSeries) {
    server.engine = Engine::Vllm;
    let Some(info) = series.newest("cache_config_info") else {
        return;
    };
    let config = CacheConfig { info };
    server.is_hybrid = config.is_hybrid();
    server.cache_tokens = config.tokens();
    server.max_len = config.max_len();
    server.memory_part = config
        .number("gpu_memory_utilization")
        .filter(|part| *part <= 1.0);
    server.is_fixed = config.has("kv_cache_memory_bytes") || config.has("num_gpu_blocks_override");

    let bits = config.text("cache_dtype").and_then(cache_bits);
    server.is_fp8 = bits == Some(8.0);
    server.cache_bits = bits.filter(|bits| *bits < 8.0);
    server.has_unknown_cache = bits.is_none();
}
