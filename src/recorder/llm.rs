//! Adds to the open jobs what LLM servers' own series say of them.

use std::{collections::BTreeMap, ops::RangeInclusive};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Recorder, job::OpenJob};
use crate::{
    formats::units::MAX_QUANTITY,
    model::{counter::possible_ratio, llm::LlmServer},
    prometheus::{
        Series,
        llm::{Meaning, Scraped},
    },
};

/// A server is scraped at other moments than its GPU.
const SLACK_MS: i64 = 120_000;
const COUNTERS: [Meaning; 9] = [
    Meaning::Preemptions,
    Meaning::Requests,
    Meaning::Tokens,
    Meaning::FirstTokenSeconds,
    Meaning::FirstTokens,
    Meaning::BetweenTokensSeconds,
    Meaning::BetweenTokens,
    Meaning::PrefixHits,
    Meaning::PrefixQueries,
];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct LlmTotals {
    /// Its setup and its peaks.
    server: LlmServer,
    first_at: Option<i64>,
    read_until: i64,
    grown: BTreeMap<Meaning, f64>,
    /// The samples of its queue, and those in which a request waited.
    queue: (u64, u64),
}

fn rounded(number: f64) -> f64 {
    (number * 1e4).ceil() / 1e4
}

fn believable(series: &Series) -> impl Iterator<Item = (i64, f64)> {
    series
        .samples
        .iter()
        .copied()
        .filter(|(_, value)| (0.0..MAX_QUANTITY).contains(value))
}

/// The samples of one server that have not been taken in yet.
struct NewSamples<'a> {
    scraped: &'a Scraped<'a>,
    times: RangeInclusive<i64>,
}

impl NewSamples<'_> {
    fn of(&self, meaning: Meaning) -> impl Iterator<Item = (i64, f64)> {
        self.scraped
            .of(meaning)
            .into_iter()
            .flat_map(believable)
            .filter(|(at, _)| self.times.contains(at))
    }

    /// A counter that went down was reset by a restart.
    fn growth(&self, counter: &Series) -> f64 {
        let steps = believable(counter)
            .tuple_windows()
            .filter(|(_, (at, _))| self.times.contains(at));
        steps
            .map(|((_, before), (_, now))| if now >= before { now - before } else { now })
            .sum()
    }
}

impl LlmTotals {
    /// Takes in the samples up to `until` that it has not had.
    fn add(&mut self, scraped: &Scraped, from: i64, until: i64) {
        (scraped.dialect.configure)(&mut self.server, scraped);
        self.server.servers = Some(scraped.servers() as f64)
            .filter(|count| *count > 1.0)
            .into_iter()
            .chain(self.server.servers)
            .reduce(f64::max);
        let new = NewSamples {
            scraped,
            times: from.max(self.read_until + 1)..=until,
        };
        self.add_peaks(&new);
        self.add_queue(&new);
        self.add_growth(&new);
        let times = new
            .of(Meaning::CacheUse)
            .chain(new.of(Meaning::Waiting))
            .map(|(at, _)| at)
            .collect_vec();
        self.first_at = self.first_at.or(times.iter().copied().min());
        self.read_until = times.into_iter().fold(self.read_until, i64::max);
    }

    fn add_peaks(&mut self, new: &NewSamples) {
        let cache_use = new
            .of(Meaning::CacheUse)
            .filter_map(|(_, part)| possible_ratio(rounded(part)));
        self.server.peak_use = cache_use.chain(self.server.peak_use).reduce(f64::max);
        let running = new.of(Meaning::Running).map(|(_, count)| count);
        self.server.peak_running = running.chain(self.server.peak_running).reduce(f64::max);
    }

    fn add_queue(&mut self, new: &NewSamples) {
        for (_, waiting) in new.of(Meaning::Waiting) {
            self.queue = (self.queue.0 + 1, self.queue.1 + u64::from(waiting > 0.0));
        }
    }

    fn add_growth(&mut self, new: &NewSamples) {
        for meaning in COUNTERS {
            for series in new.scraped.of(meaning) {
                *self.grown.entry(meaning).or_default() += new.growth(series);
            }
        }
        // It has preempted as often as its counter says, seen or not.
        if let (None, Some((_, before))) = (self.first_at, new.of(Meaning::Preemptions).next()) {
            *self.grown.entry(Meaning::Preemptions).or_default() += before;
        }
    }

    pub fn server(&self) -> LlmServer {
        let grown = |meaning| self.grown.get(&meaning).copied();
        let per = |sum: Option<f64>, count: Option<f64>| {
            Some(rounded(sum? / count.filter(|count| *count > 0.0)?))
        };
        let seconds = self
            .first_at
            .map(|first| (self.read_until - first) as f64 / 1000.0);
        let mean_ms = |sum, count| per(grown(sum).map(|seconds| seconds * 1000.0), grown(count));
        LlmServer {
            queued_part: per(Some(self.queue.1 as f64), Some(self.queue.0 as f64)),
            preemptions: grown(Meaning::Preemptions),
            requests_per_s: per(grown(Meaning::Requests), seconds),
            tokens_per_s: per(grown(Meaning::Tokens), seconds),
            first_token_ms: mean_ms(Meaning::FirstTokenSeconds, Meaning::FirstTokens),
            between_tokens_ms: mean_ms(Meaning::BetweenTokensSeconds, Meaning::BetweenTokens),
            prefix_hits: per(grown(Meaning::PrefixHits), grown(Meaning::PrefixQueries))
                .and_then(possible_ratio)
                .or(self.server.prefix_hits),
            ..self.server
        }
    }
}

/// The pod or the Slurm job that a series names.
fn job_id(series: &Series) -> Option<String> {
    let pod = series
        .label(&["namespace", "kubernetes_namespace"])
        .zip(series.label(&["pod", "kubernetes_pod_name", "pod_name"]));
    pod.map(|(namespace, pod)| format!("{namespace}/{pod}"))
        .or(series
            .label(&["hpc_job", "jobid", "job_id"])
            .map(String::from))
}

/// The addresses of the servers whose series name no job.
pub(super) fn bare_hosts(series: &[Series]) -> Vec<&str> {
    series
        .iter()
        .filter(|series| job_id(series).is_none())
        .filter_map(Series::host)
        .sorted()
        .dedup()
        .collect()
}

impl Recorder {
    /// By its own labels, else by the pod that has its address, else as the only job on its host.
    fn id_of_server(&self, series: &Series, pods: &[Series]) -> Option<String> {
        let at_address = || {
            pods.iter()
                .filter(|pod| pod.label(&["pod_ip"]) == series.host())
                .filter_map(job_id)
                .all_equal_value()
                .ok()
        };
        let is_there = |job: &&OpenJob| job.node().is_some_and(|node| Some(node) == series.host());
        let alone = || {
            self.open
                .values()
                .filter(is_there)
                .map(|job| job.facts.name.id.clone())
                .all_equal_value()
                .ok()
        };
        job_id(series).or_else(at_address).or_else(alone)
    }

    /// `pods` are kube-state-metrics' series of the pods at the [`bare_hosts`].
    pub fn learn_of_llm_servers(&mut self, series: &[Series], pods: &[Series]) {
        let by_target = series
            .iter()
            .into_group_map_by(|series| (series.label(&["instance"]), job_id(series)));
        let mut by_job = BTreeMap::<String, Vec<&Series>>::new();
        for (_, of_target) in by_target.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            self.id_of_server(of_target[0], pods)
                .into_iter()
                .for_each(|id| by_job.entry(id).or_default().extend(&of_target));
        }
        for job in self.open.values_mut() {
            let of_job = by_job
                .get(&job.facts.name.id)
                .into_iter()
                .flatten()
                .copied();
            let of_job = of_job
                .filter(|series| {
                    job.cluster.is_none() || job.cluster.as_deref() == series.label(&["cluster"])
                })
                .collect_vec();
            if let (Some(scraped), Some(first), Some(last)) =
                (Scraped::new(&of_job), job.first_at(), job.last_at())
            {
                job.llm
                    .get_or_insert_default()
                    .add(&scraped, first - SLACK_MS, last + SLACK_MS);
                job.changed = true;
            }
        }
    }
}
