//! SGLang, from 0.4.6, with `--enable-metrics`.

use super::{Dialect, Meaning, Scraped};
use crate::model::{
    counter::possible_ratio,
    llm::{Engine, LlmServer},
};

pub(super) const DIALECT: Dialect = Dialect {
    prefix: "sglang",
    names: &[
        ("max_total_num_tokens", Meaning::Setup),
        ("context_len", Meaning::Setup),
        ("kv_cache_memory_usage_gb", Meaning::Setup),
        ("swa_token_usage", Meaning::Setup),
        ("mamba_usage", Meaning::Setup),
        ("cache_hit_rate", Meaning::Setup),
        ("token_usage", Meaning::CacheUse),
        ("num_running_reqs", Meaning::Running),
        ("num_queue_reqs", Meaning::Waiting),
        ("num_retracted_requests_total", Meaning::Preemptions),
        ("num_requests_total", Meaning::Requests),
        ("generation_tokens_total", Meaning::Tokens),
        (
            "time_to_first_token_seconds_sum",
            Meaning::FirstTokenSeconds,
        ),
        ("time_to_first_token_seconds_count", Meaning::FirstTokens),
        (
            "inter_token_latency_seconds_sum",
            Meaning::BetweenTokensSeconds,
        ),
        ("inter_token_latency_seconds_count", Meaning::BetweenTokens),
    ],
    configure,
};

const GIB: f64 = (1 << 30) as f64;

fn configure(server: &mut LlmServer, scraped: &Scraped) {
    let was_used = |name| {
        scraped
            .named(name)
            .flat_map(|series| &series.samples)
            .any(|(_, value)| *value > 0.0)
    };
    server.engine = Engine::Sglang;
    server.cache_tokens = scraped.last("max_total_num_tokens").or(server.cache_tokens);
    server.max_len = scraped.last("context_len").or(server.max_len);
    let bytes = scraped
        .last("kv_cache_memory_usage_gb")
        .zip(server.cache_tokens)
        .map(|(gib, tokens)| (gib * GIB / tokens).round());
    server.bytes_per_token = bytes
        .filter(|bytes| *bytes >= 1.0)
        .or(server.bytes_per_token);
    // No series names its cache's type.
    server.has_unknown_cache = server.bytes_per_token.is_none();
    server.prefix_hits = scraped
        .last("cache_hit_rate")
        .and_then(possible_ratio)
        .map(|part| (part * 100.0).round() / 100.0)
        .or(server.prefix_hits);
    server.is_hybrid |= was_used("swa_token_usage") || was_used("mamba_usage");
}
