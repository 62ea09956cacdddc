//! The flags that say what a benchmark's file does not. This module knows no benchmark's format.

use clap::Args;

use crate::formats::BenchmarkSetup;

#[derive(Args, Clone)]
#[command(next_help_heading = "Benchmark files")]
pub(crate) struct BenchmarkFlags {
    /// The profile that a benchmark ran on
    #[arg(long, value_name = "PROFILE")]
    profile: Option<String>,
    /// The workload that a benchmark or an nvidia-smi log is of [default: vLLM's model, or the file's name]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// The latency to use: p50, p90, p95, p99 or mean [default: p95]
    #[arg(long, value_name = "STATISTIC", value_parser = ["p50", "p90", "p95", "p99", "mean"], hide_possible_values = true)]
    latency: Option<String>,
    /// Use an LLM benchmark's time to the first token, not to the end of the request
    #[arg(long)]
    first_token: bool,
    /// The batch size of each of perf_analyzer's requests (its -b) [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    request_batch_size: Option<u16>,
}

impl BenchmarkFlags {
    pub fn setup(&self) -> BenchmarkSetup {
        let Self {
            profile,
            name,
            latency,
            first_token,
            request_batch_size,
        } = self.clone();
        BenchmarkSetup {
            profile,
            name,
            latency,
            first_token,
            request_batch_size,
        }
    }
}
