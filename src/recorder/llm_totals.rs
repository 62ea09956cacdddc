//! Sums up an LLM server's own series over one job, in constant space. It must not know any engine's names for them.

use std::{collections::BTreeMap, ops::RangeInclusive};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    formats::units::MAX_QUANTITY,
    model::{counter::possible_ratio, llm::LlmServer},
    prometheus::{
        Series,
        llm::{LlmMetric, LlmSeries},
    },
};

/// The metrics that only grow.
const COUNTERS: [LlmMetric; 9] = [
    LlmMetric::Preemptions,
    LlmMetric::Requests,
    LlmMetric::Tokens,
    LlmMetric::FirstTokenSeconds,
    LlmMetric::FirstTokens,
    LlmMetric::BetweenTokensSeconds,
    LlmMetric::BetweenTokens,
    LlmMetric::PrefixHits,
    LlmMetric::PrefixQueries,
];

/// What has been read so far of the LLM server in one job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct LlmTotals {
    /// The server's setup and its peaks.
    server: LlmServer,
    first_at: Option<i64>,
    read_until: i64,
    /// By how much each of the [`COUNTERS`] has grown.
    grown: BTreeMap<LlmMetric, f64>,
    queue: QueueSamples,
}

/// How often a server's queue was read. The counts are stored as a pair.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "(u64, u64)", into = "(u64, u64)")]
struct QueueSamples {
    all: u64,
    /// The samples in which a request waited.
    waiting: u64,
}

impl From<(u64, u64)> for QueueSamples {
    fn from((all, waiting): (u64, u64)) -> Self {
        Self { all, waiting }
    }
}

impl From<QueueSamples> for (u64, u64) {
    fn from(samples: QueueSamples) -> Self {
        (samples.all, samples.waiting)
    }
}

/// Rounds up to four decimals.
fn rounded(number: f64) -> f64 {
    (number * 1e4).ceil() / 1e4
}

/// Returns the rounded quotient, or None if either number is unknown or nothing was counted.
fn ratio(sum: Option<f64>, count: Option<f64>) -> Option<f64> {
    match (sum, count) {
        (Some(sum), Some(count)) if count > 0.0 => Some(rounded(sum / count)),
        _ => None,
    }
}

/// Returns the highest of `values` and the peak so far, or None if there is neither.
fn raised(peak: Option<f64>, values: impl IntoIterator<Item = f64>) -> Option<f64> {
    values.into_iter().chain(peak).reduce(f64::max)
}

fn believable_samples(series: &Series) -> impl Iterator<Item = (i64, f64)> {
    series
        .samples
        .iter()
        .copied()
        .filter(|(_, value)| (0.0..MAX_QUANTITY).contains(value))
}

/// The samples of one server that have not been taken in yet.
struct NewSamples<'a> {
    series: &'a LlmSeries<'a>,
    times: RangeInclusive<i64>,
}

impl NewSamples<'_> {
    fn of(&self, metric: LlmMetric) -> impl Iterator<Item = (i64, f64)> {
        self.series
            .of(metric)
            .into_iter()
            .flat_map(believable_samples)
            .filter(|(at, _)| self.times.contains(at))
    }

    fn values(&self, metric: LlmMetric) -> impl Iterator<Item = f64> {
        self.of(metric).map(|(_, value)| value)
    }

    /// A counter that went down was reset by a restart, and has grown from 0.
    fn growth(&self, counter: &Series) -> f64 {
        believable_samples(counter)
            .tuple_windows()
            .filter(|(_, (at, _))| self.times.contains(at))
            .map(|((_, before), (_, now))| if now >= before { now - before } else { now })
            .sum()
    }
}

impl LlmTotals {
    /// Takes in the samples from `from` to `until`, without those that were taken in before.
    pub fn add(&mut self, series: &LlmSeries, from: i64, until: i64) {
        series.read_setup(&mut self.server);
        let server_count = series.server_count();
        if server_count > 1 {
            self.server.servers = raised(self.server.servers, [server_count as f64]);
        }
        let new = NewSamples {
            series,
            times: from.max(self.read_until + 1)..=until,
        };
        self.add_peaks(&new);
        self.add_queue(&new);
        self.add_growth(&new);
        let times = new
            .of(LlmMetric::CacheUse)
            .chain(new.of(LlmMetric::Waiting))
            .map(|(at, _)| at)
            .collect_vec();
        if self.first_at.is_none() {
            self.first_at = times.iter().copied().min();
        }
        self.read_until = times.into_iter().fold(self.read_until, i64::max);
    }

    fn add_peaks(&mut self, new: &NewSamples) {
        let cache_use = new
            .values(LlmMetric::CacheUse)
            .filter_map(|part| possible_ratio(rounded(part)));
        self.server.peak_use = raised(self.server.peak_use, cache_use);
        self.server.peak_running = raised(self.server.peak_running, new.values(LlmMetric::Running));
    }

    fn add_queue(&mut self, new: &NewSamples) {
        for requests in new.values(LlmMetric::Waiting) {
            self.queue.all += 1;
            if requests > 0.0 {
                self.queue.waiting += 1;
            }
        }
    }

    fn add_growth(&mut self, new: &NewSamples) {
        for metric in COUNTERS {
            for series in new.series.of(metric) {
                *self.grown.entry(metric).or_default() += new.growth(series);
            }
        }
        // The preemptions from before the first sample count too, though nobody saw them.
        if self.first_at.is_none()
            && let Some(earlier) = new.values(LlmMetric::Preemptions).next()
        {
            *self.grown.entry(LlmMetric::Preemptions).or_default() += earlier;
        }
    }

    /// Returns the server's setup and peaks, with the rates and means of all that was read.
    pub fn server(&self) -> LlmServer {
        let grown = |metric| self.grown.get(&metric).copied();
        let grown_ms = |metric| grown(metric).map(|seconds| seconds * 1000.0);
        let seconds_read = self
            .first_at
            .map(|first| (self.read_until - first) as f64 / 1000.0);
        let counted_prefix_hits = ratio(
            grown(LlmMetric::PrefixHits),
            grown(LlmMetric::PrefixQueries),
        )
        .and_then(possible_ratio);
        LlmServer {
            queued_part: ratio(Some(self.queue.waiting as f64), Some(self.queue.all as f64)),
            preemptions: grown(LlmMetric::Preemptions),
            requests_per_s: ratio(grown(LlmMetric::Requests), seconds_read),
            tokens_per_s: ratio(grown(LlmMetric::Tokens), seconds_read),
            first_token_ms: ratio(
                grown_ms(LlmMetric::FirstTokenSeconds),
                grown(LlmMetric::FirstTokens),
            ),
            between_tokens_ms: ratio(
                grown_ms(LlmMetric::BetweenTokensSeconds),
                grown(LlmMetric::BetweenTokens),
            ),
            prefix_hits: counted_prefix_hits.or(self.server.prefix_hits),
            ..self.server
        }
    }
}
