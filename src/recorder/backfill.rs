//! Feeds a recorder from Prometheus, in pieces that stay within the server's limits.
//!
//! It asks for raw samples. A range query's steps would miss memory spikes, and stretch each job by the look-back.

use itertools::Itertools;

use super::{Recorder, window};
use crate::{
    error::{Error, Result},
    formats::SourceContext,
    model::{
        Run, Site, counter::Counter, display, period::DAY_MS, site::Listing,
        snapshot::SIMULATED_UUID,
    },
    prometheus::{
        Series,
        client::{Client, MAX_REPLY, SeriesSelector, literal},
        dcgm::{self, Meaning},
        http::Failure,
        llm, others,
    },
    schedulers::{
        kubernetes::{node_metrics, policy, state_metrics},
        traits::Lookup,
    },
};

/// Pieces are sized to hold about this many samples: a reply of 10 MiB, and under 1% of Prometheus's default limit.
const SAMPLES_PER_QUERY: f64 = 450_000.0;
/// A series' labels take as much memory as this many samples: about 2 KiB against 50 bytes.
const SAMPLES_PER_SERIES: usize = 40;
/// Pieces grow while they are empty, so the first with data can be far too long. Its reply is abandoned at this size.
const OVERSIZED_REPLY: usize = 16 << 20;
const SHORTEST_MS: i64 = 5_000;
const FIRST_MS: i64 = 600_000;
const LONGEST_MS: i64 = DAY_MS;
/// Prometheus's default interval.
const SCRAPE_MS: i64 = 60_000;
/// VictoriaMetrics takes a query of 16 KiB, and a list of names stands in one twice, with its escapes.
const NAME_BYTES_PER_QUERY: usize = 4000;
/// How far back an instant query looks, by Prometheus's default.
const LOOKBACK_MS: i64 = 300_000;

pub(crate) struct Backfill<'a> {
    client: &'a Client,
    context: SourceContext<'a>,
    /// Of the metrics of GPUs and their jobs.
    names: Vec<String>,
    piece_ms: i64,
    /// At first half of the last piece that was too large.
    ceiling_ms: i64,
    /// Whether any series was found.
    pub found_series: bool,
    found_label: bool,
}

fn in_parts<'a, 'b>(names: &'a [&'b str]) -> std::slice::Chunks<'a, &'b str> {
    let longest = names.iter().map(|name| name.len() + 1).max().unwrap_or(1);
    names.chunks((NAME_BYTES_PER_QUERY / longest).max(1))
}

impl<'a> Backfill<'a> {
    pub fn new(client: &'a Client, context: SourceContext<'a>) -> Self {
        Self {
            client,
            context,
            names: window::series_names(),
            piece_ms: FIRST_MS,
            ceiling_ms: LONGEST_MS,
            found_series: false,
            found_label: false,
        }
    }

    fn failed(&self, cause: Failure) -> Error {
        Error::io(format_args!("Prometheus at {}", self.client.name), cause)
    }

    /// A query that is not asked again in smaller pieces.
    async fn query(&self, query: &str, at: i64) -> Result<Vec<Series>> {
        self.client
            .query(query, at, MAX_REPLY)
            .await
            .map_err(|failure| self.failed(failure))
    }

    /// The same, for several metrics.
    async fn read(&self, wanted: &SeriesSelector<'_>, at: i64) -> Result<Vec<Series>> {
        self.client
            .read(wanted, at, MAX_REPLY)
            .await
            .map_err(|failure| self.failed(failure))
    }

    fn gpu_metrics(&self, seconds: Option<u64>) -> SeriesSelector<'_> {
        SeriesSelector {
            names: &self.names,
            matchers: self.client.selector(),
            seconds,
        }
    }

    /// Reads the next piece after `from`. Returns where it ends, and the runs to store. After an error the recorder
    /// may have taken in part of the piece, which does no harm when it is read again.
    ///
    /// `site` tells the model of a GPU whose series do not.
    pub async fn advance(
        &mut self,
        recorder: &mut Recorder,
        from: i64,
        until: i64,
        site: Option<&Site>,
    ) -> Result<(i64, Vec<Run>)> {
        let (to, mut series) = loop {
            let to = until.min(from + self.piece_ms);
            // On a large fleet the labels alone are oversized, and a shorter piece would not help.
            let limit = if to - from > FIRST_MS {
                OVERSIZED_REPLY
            } else {
                MAX_REPLY
            };
            match self
                .client
                .read(&self.gpu_metrics(Some(whole_seconds(to - from))), to, limit)
                .await
            {
                Ok(series) => break (to, others::respelt(real(series))),
                Err(Failure::TooLarge(_) | Failure::TimedOut(_)) if to - from > SHORTEST_MS => {
                    self.ceiling_ms = ((to - from) / 2).max(SHORTEST_MS);
                    self.piece_ms = self.ceiling_ms;
                }
                Err(failure) => return Err(self.failed(failure)),
            }
        };
        series.extend(self.hidden_instances(&series, from, to).await?);
        let samples: usize = series.iter().map(|series| series.samples.len()).sum();
        // What was too large may have been a passing load, so the ceiling doubles again over about seven pieces.
        self.ceiling_ms = (self.ceiling_ms + self.ceiling_ms / 10).min(LONGEST_MS);
        self.piece_ms =
            next_piece_ms(to - from, series.len(), samples).clamp(SHORTEST_MS, self.ceiling_ms);
        if let Some(first) = series
            .iter()
            .filter_map(|series| Some(series.samples.first()?.0))
            .min()
        {
            if recorder.has_seen_nothing() && self.storage_begins_at(first).await? {
                recorder.begins_at(first);
            }
            self.found_series = true;
        }

        recorder.observe(&series, self.context);
        drop(series);
        for lookup in state_metrics::LOOKUPS {
            let subjects = recorder.subjects(lookup);
            let found = self.look_up(lookup, &subjects, from, to).await?;
            recorder.learn(lookup, &found, self.context);
        }
        if recorder.has_open_job() {
            self.read_llm_servers(recorder, from, to).await?;
        }
        self.found_label |= recorder.has_labelled_job();
        let mut runs = recorder.harvest(
            to,
            to == until,
            SourceContext {
                site,
                ..self.context
            },
        );
        let stuck = self
            .query(&policy::never_started_query(whole_seconds(to - from)), to)
            .await?;
        runs.extend(
            stuck
                .iter()
                .filter_map(|series| policy::never_started(series, self.context)),
        );
        Ok((to, runs))
    }

    /// From a little before `from`, since a counter's growth needs the sample before. The user's selector is about GPUs.
    async fn read_llm_servers(&self, recorder: &mut Recorder, from: i64, to: i64) -> Result<()> {
        let seconds = whole_seconds(to - from + LOOKBACK_MS);
        let series = self
            .read(
                &SeriesSelector {
                    names: &llm::series_names(),
                    matchers: None,
                    seconds: Some(seconds),
                },
                to,
            )
            .await?;
        let mut pods = Vec::new();
        for hosts in in_parts(&super::llm::bare_hosts(&series)) {
            pods.extend(
                self.query(
                    &format!(
                        "max_over_time(kube_pod_info{{pod_ip=~{}}}[{seconds}s])",
                        any_of(hosts)
                    ),
                    to,
                )
                .await?,
            );
        }
        recorder.learn_of_llm_servers(&series, &pods);
        Ok(())
    }

    /// Warns if jobs were read, and none had the label of `--group-by`.
    pub fn check_label(&self) {
        if let Some(label) = self.context.group_by
            && self.found_series
            && !self.found_label
        {
            tracing::warn!(
                "no series has the label {label:?} of --group-by, so jobs keep their own names; kube-state-metrics \
                 gives a pod's labels only if they are in its --metric-labels-allowlist"
            );
        }
    }

    /// Whether the server has scraped targets from this moment on, and none before, as where its retention ends.
    async fn storage_begins_at(&self, first: i64) -> Result<bool> {
        let scraped = async |at| {
            self.query("count(up)", at)
                .await
                .map(|found| !found.is_empty())
        };
        Ok(!scraped(first - SCRAPE_MS).await? && scraped(first + SCRAPE_MS).await?)
    }

    /// The instances of the same GPUs, without their jobs. A selector that picks jobs hides the others' instances, whose
    /// sizes decide whether an A100's counters can be believed.
    async fn hidden_instances(&self, series: &[Series], from: i64, to: i64) -> Result<Vec<Series>> {
        if !self.client.selects_within_gpus() {
            return Ok(Vec::new());
        }
        let cut = series
            .iter()
            .filter_map(dcgm::device)
            .filter(|device| device.instance.is_some());
        let engine = dcgm::FIELDS
            .iter()
            .filter(|field| field.1 == Meaning::Activity(Counter::Engine))
            .map(|field| field.0);
        let names = engine.flat_map(dcgm::spellings).collect_vec();
        let (seconds, mut found) = (Some(whole_seconds(to - from)), Vec::new());
        for uuids in in_parts(&cut.map(|device| device.uuid).unique().collect_vec()) {
            let of_these = format!("UUID=~{}", any_of(uuids));
            found.extend(
                self.read(
                    &SeriesSelector {
                        names: &names,
                        matchers: Some(&of_these),
                        seconds,
                    },
                    to,
                )
                .await?,
            );
        }
        for series in &mut found {
            series.labels.retain(|label, _| {
                ["__name__", "UUID", "GPU_I_ID", "GPU_I_PROFILE"].contains(&label.as_str())
            });
        }
        Ok(found)
    }

    async fn look_up(
        &self,
        lookup: &Lookup,
        subjects: &[&str],
        from: i64,
        to: i64,
    ) -> Result<Vec<Series>> {
        // Back far enough to find the metric's last scrape, however short the piece.
        let (metric, seconds, mut found) = (
            lookup.metric,
            whole_seconds(to - from + LOOKBACK_MS),
            Vec::new(),
        );
        for subjects in in_parts(subjects) {
            let names = any_of(subjects);
            let by_label =
                |label| format!("max_over_time({metric}{{{label}=~{names}}}[{seconds}s]) > 0");
            found.extend(
                self.query(&lookup.labels.iter().map(by_label).join(" or "), to)
                    .await?,
            );
        }
        Ok(found)
    }

    /// The GPUs as they were last seen from `since` to `until`. It looks at `last_run_at`, and ever further back.
    pub async fn last_fleet(
        &self,
        since: i64,
        until: i64,
        last_run_at: Option<i64>,
    ) -> Result<Option<Listing>> {
        let ages = std::iter::successors(Some(LOOKBACK_MS), |age| age.checked_mul(2));
        let earlier = ages.map(|age| until - age).take_while(|at| *at > since);
        let last_run_at = last_run_at.filter(|at| (since..until).contains(at));
        for at in earlier.chain([until]).chain(last_run_at).sorted().rev() {
            let series = self.read(&self.gpu_metrics(None), at).await?;
            let seen = super::fleet::listing(&real(series), at, self.context);
            if !seen.nodes.is_empty() {
                let described = self
                    .read(
                        &SeriesSelector {
                            names: &node_metrics::METRICS.map(String::from),
                            ..self.gpu_metrics(None)
                        },
                        at,
                    )
                    .await?;
                return Ok(Some(node_metrics::over(seen, &described, self.context)));
            }
        }
        Ok(None)
    }

    /// Says what was looked for, when no run came of it.
    pub fn nothing_found(&self, since: i64, until: i64) -> Error {
        let (name, span) = (
            &self.client.name,
            [since, until].map(display::show_time).join(" to "),
        );
        Error::NotFound(if self.found_series {
            format!(
                "{name} has GPU series from {span}, but none names a job. migtune looked for migtune_job_info, \
                 nvidia_gpu_jobId, HAMi's series, and the labels exported_pod, pod, pod_name, hpc_job and jobid. Turn on \
                 dcgm-exporter's --kubernetes or --hpc-job-mapping-dir, or run `migtune exporter`"
            )
        } else {
            let selected = self
                .client
                .selector()
                .map(|matchers| format!(" with {matchers}"))
                .unwrap_or_default();
            format!(
                "{name} has no GPU series from {span}. migtune looked for activity, memory and jobs among \
                 migtune_*, DCGM_FI_*, nvidia_gpu_*, slurm_job_*_gpu and HAMi's series{selected}. Check --since and --selector"
            )
        })
    }
}

/// The length of the piece that follows one which held so many series and samples.
fn next_piece_ms(last_ms: i64, series: usize, samples: usize) -> i64 {
    let to_fit = |load: usize| {
        (last_ms as f64 * (SAMPLES_PER_QUERY / load.max(1) as f64).clamp(0.25, 2.0)) as i64
    };
    // A short piece has nearly as many series as a long one, so they alone never make it very short.
    to_fit(samples + SAMPLES_PER_SERIES * series).max(to_fit(samples).min(FIRST_MS))
}

/// A pattern for a label that has one of these values.
fn any_of(values: &[&str]) -> String {
    literal(&values.iter().map(|value| regex::escape(value)).join("|"))
}

fn whole_seconds(millis: i64) -> u64 {
    millis.unsigned_abs().div_ceil(1000).max(1)
}

/// Prometheus may have scraped a demo, which must stay out of a real history.
fn real(mut series: Vec<Series>) -> Vec<Series> {
    series.retain(|series| {
        !series
            .label(&["gpu_uuid", "UUID"])
            .is_some_and(|uuid| uuid.starts_with(SIMULATED_UUID))
    });
    series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_settle_at_a_length_that_suits_the_fleet() {
        let settled_minutes = |series: usize| {
            let next =
                |millis: i64, _| next_piece_ms(millis, series, series * millis as usize / 60_000);
            ((0..200).fold(FIRST_MS, next) as f64 / 60_000.0).round()
        };
        assert_eq!(
            [300, 3_000, 20_000, 150_000].map(settled_minutes),
            [1460.0, 110.0, 10.0, 3.0]
        );
    }
}
