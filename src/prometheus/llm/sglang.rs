//! The metrics of SGLang, from 0.4.6, with `--enable-metrics`. It must not know how they are summed over a job.

use super::{EngineMetrics, LlmMetric, LlmSeries};
use crate::model::{
    counter::possible_ratio,
    llm::{Engine, LlmServer},
};

pub(super) const METRICS: EngineMetrics = EngineMetrics {
    prefix: "sglang",
    names: &[
        ("max_total_num_tokens", LlmMetric::Setup),
        ("context_len", LlmMetric::Setup),
        ("kv_cache_memory_usage_gb", LlmMetric::Setup),
        ("swa_token_usage", LlmMetric::Setup),
        ("mamba_usage", LlmMetric::Setup),
        ("cache_hit_rate", LlmMetric::Setup),
        ("token_usage", LlmMetric::CacheUse),
        ("num_running_reqs", LlmMetric::Running),
        ("num_queue_reqs", LlmMetric::Waiting),
        ("num_retracted_requests_total", LlmMetric::Preemptions),
        ("num_requests_total", LlmMetric::Requests),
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
    ],
    read_setup,
};

const GIB: f64 = (1 << 30) as f64;

/// A setting that the series lack keeps the value that was read earlier.
fn read_setup(server: &mut LlmServer, series: &LlmSeries) {
    server.engine = Engine::Sglang;
    server.cache_tokens = series
        .setting("max_total_num_tokens")
        .or(server.cache_tokens);
    server.max_len = series.setting("context_len").or(server.max_len);
    server.bytes_per_token =
        bytes_per_token(series, server.cache_tokens).or(server.bytes_per_token);
    // No series names the cache's type.
    server.has_unknown_cache = server.bytes_per_token.is_none();
    if let Some(part) = series.setting("cache_hit_rate").and_then(possible_ratio) {
        server.prefix_hits = Some((part * 100.0).round() / 100.0);
    }
    server.is_hybrid |=
        was_above_zero(series, "swa_token_usage") || was_above_zero(series, "mamba_usage");
}

/// Returns None unless the cache's size is known both in bytes and in tokens.
fn bytes_per_token(series: &LlmSeries, cache_tokens: Option<f64>) -> Option<f64> {
    let cache_gib = series.setting("kv_cache_memory_usage_gb")?;
    let bytes = (cache_gib * GIB / cache_tokens?).round();
    (bytes >= 1.0).then_some(bytes)
}

fn was_above_zero(series: &LlmSeries, name: &str) -> bool {
    series
        .named(name)
        .flat_map(|series| &series.samples)
        .any(|(_, value)| *value > 0.0)
}
