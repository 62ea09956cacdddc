//! vLLM, from 0.6.

use super::{Dialect, Meaning, Scraped};
use crate::model::llm::{Engine, LlmServer};

pub(super) const DIALECT: Dialect = Dialect {
    prefix: "vllm",
    names: &[
        ("cache_config_info", Meaning::Setup),
        ("kv_cache_usage_perc", Meaning::CacheUse),
        ("gpu_cache_usage_perc", Meaning::CacheUse),
        ("num_requests_running", Meaning::Running),
        ("num_requests_waiting", Meaning::Waiting),
        ("num_preemptions_total", Meaning::Preemptions),
        ("request_success_total", Meaning::Requests),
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
        (
            "time_per_output_token_seconds_sum",
            Meaning::BetweenTokensSeconds,
        ),
        (
            "time_per_output_token_seconds_count",
            Meaning::BetweenTokens,
        ),
        ("prefix_cache_hits_total", Meaning::PrefixHits),
        ("prefix_cache_queries_total", Meaning::PrefixQueries),
    ],
    configure,
};

/// A quantised cache also keeps scales. Leaving them out errs towards a larger slice.
fn cache_bits(kind: &str) -> Option<f64> {
    match kind.split('_').next()? {
        "auto" | "float16" | "bfloat16" => Some(16.0),
        "fp8" | "int8" => Some(8.0),
        "fp4" | "nvfp4" | "mxfp4" | "int4" => Some(4.0),
        _ => None,
    }
}

fn configure(server: &mut LlmServer, scraped: &Scraped) {
    server.engine = Engine::Vllm;
    let Some(config) = scraped.newest("cache_config_info") else {
        return;
    };
    let text = |label: &str| config.label(&[label]).filter(|value| *value != "None");
    let number = |label: &str| {
        text(label)?
            .parse::<f64>()
            .ok()
            .filter(|number| (1e-9..1e15).contains(number))
    };
    let (in_blocks, stated) = (
        number("num_gpu_blocks")
            .zip(number("block_size"))
            .map(|(a, b)| a * b),
        number("kv_cache_size_tokens"),
    );
    let has_other_layers = [
        "sliding_window",
        "mamba_block_size",
        "mamba_page_size_padded",
    ]
    .into_iter()
    .any(|label| text(label).is_some());
    // A hybrid's blocks are shared among groups of layers, so they overstate what it holds.
    let overstates = in_blocks
        .zip(stated)
        .is_some_and(|(in_blocks, stated)| in_blocks > 1.01 * stated);
    server.is_hybrid = has_other_layers || overstates || text("is_attention_free") == Some("True");
    server.cache_tokens = stated.or(in_blocks.filter(|_| !server.is_hybrid));
    server.max_len = stated
        .zip(number("kv_cache_max_concurrency"))
        .map(|(tokens, requests)| (tokens / requests).round().max(1.0));
    server.memory_part = number("gpu_memory_utilization").filter(|part| *part <= 1.0);
    let bits = text("cache_dtype").and_then(cache_bits);
    (server.is_fp8, server.cache_bits) = (bits == Some(8.0), bits.filter(|bits| *bits < 8.0));
    server.has_unknown_cache = bits.is_none();
    server.is_fixed = text("kv_cache_memory_bytes")
        .or(text("num_gpu_blocks_override"))
        .is_some();
}
