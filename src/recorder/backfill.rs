//! Feeds a recorder from Prometheus, in pieces that stay within the server's limits. It must not know how runs are
//! stored.
//!
//! The queries ask for raw samples. A range query's steps would miss memory spikes, and stretch each job by the
//! look-back.

use itertools::Itertools;

use super::{Recorder, sorting};
use crate::{
    error::{Error, Result},
    formats::SourceContext,
    model::{
        Run, Site, counter::Counter, display, period::DAY_MS, policy::StuckPodSight,
        site::SiteListing, snapshot::SIMULATED_UUID,
    },
    prometheus::{
        Series,
        client::{MAX_REPLY, PrometheusClient, SeriesSelector, literal},
        dcgm::{self, DcgmField},
        http::FetchFailure,
        llm, others,
    },
    schedulers::{
        kubernetes::{node_metrics, state_metrics, stuck_series},
        traits::JobMetricLookup,
    },
};

/// Pieces are sized to hold about this many samples: a reply of 10 MiB, and under 1% of Prometheus's default limit.
const SAMPLES_PER_QUERY: f64 = 450_000.0;
/// A series' labels take as much memory as this many samples: about 2 KiB against 50 bytes.
const SAMPLES_PER_SERIES: usize = 40;
/// Pieces grow while they are empty, so the first with data can be far too long. Its reply is abandoned at this size.
const OVERSIZED_REPLY: usize = 16 << 20;
/// The shortest piece, the first, and the longest.
const SHORTEST_MS: i64 = 5_000;
const FIRST_MS: i64 = 600_000;
const LONGEST_MS: i64 = DAY_MS;
/// Prometheus's default interval.
const SCRAPE_MS: i64 = 60_000;
/// VictoriaMetrics takes a query of 16 KiB, and a list of names stands in one twice, with its escapes.
const NAME_BYTES_PER_QUERY: usize = 4000;
/// How far back an instant query looks, by Prometheus's default.
const LOOKBACK_MS: i64 = 300_000;

/// Reads a stretch of Prometheus's past, one piece after another.
pub(crate) struct Backfill<'a> {
    client: &'a PrometheusClient,
    context: SourceContext<'a>,
    /// The names of the metrics of GPUs and their jobs.
    names: Vec<String>,
    /// The length of the next piece.
    piece_ms: i64,
    /// The longest piece to try. A piece that was too large sets this to half its own length.
    ceiling_ms: i64,
    /// Whether any series was found.
    pub found_series: bool,
    /// Whether any job had the label of `--group-by`.
    found_label: bool,
}

/// What reading one piece of time has yielded.
pub(crate) struct RecordedPiece {
    /// Where the next piece begins, in epoch milliseconds.
    pub ends_at: i64,
    /// The runs to store.
    pub runs: Vec<Run>,
}

/// The GPUs' series over one piece of time.
struct SeriesPiece {
    ends_at: i64,
    series: Vec<Series>,
}

/// Splits names into lists that each fit in one query.
fn in_parts<'a, 'b>(names: &'a [&'b str]) -> std::slice::Chunks<'a, &'b str> {
    let longest = names.iter().map(|name| name.len() + 1).max().unwrap_or(1);
    names.chunks((NAME_BYTES_PER_QUERY / longest).max(1))
}

impl<'a> Backfill<'a> {
    pub fn new(client: &'a PrometheusClient, context: SourceContext<'a>) -> Self {
        Self {
            client,
            context,
            names: sorting::series_names(),
            piece_ms: FIRST_MS,
            ceiling_ms: LONGEST_MS,
            found_series: false,
            found_label: false,
        }
    }

    fn failed(&self, cause: FetchFailure) -> Error {
        Error::io(format_args!("Prometheus at {}", self.client.name), cause)
    }

    /// Evaluates a query that is not asked again in smaller pieces if it is too large.
    async fn query(&self, query: &str, at: i64) -> Result<Vec<Series>> {
        self.client
            .query(query, at, MAX_REPLY)
            .await
            .map_err(|failure| self.failed(failure))
    }

    /// Reads several metrics, which are not asked for again in smaller pieces if they are too large.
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

    /// Reads the next piece after `from`. After an error the recorder may have taken in part of the piece, which
    /// does no harm when the piece is read again.
    ///
    /// `site` tells the model of a GPU whose series do not.
    pub async fn advance(
        &mut self,
        recorder: &mut Recorder,
        from: i64,
        until: i64,
        site: Option<&Site>,
    ) -> Result<RecordedPiece> {
        let SeriesPiece {
            ends_at: to,
            mut series,
        } = self.read_piece(from, until).await?;
        series.extend(self.hidden_instances(&series, from, to).await?);
        self.size_next_piece(to - from, &series);
        if let Some(first) = series.iter().filter_map(Series::first_time).min() {
            if recorder.has_seen_nothing() && self.storage_begins_at(first).await? {
                recorder.begins_at(first);
            }
            self.found_series = true;
        }
        recorder.observe(&series, self.context);
        // The piece is the largest thing in memory, and is not needed while the next replies come in.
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

        let is_last_piece = to == until;
        let context = SourceContext {
            site,
            ..self.context
        };
        let mut runs = recorder.harvest(to, is_last_piece, context);
        runs.extend(self.never_started_pods(from, to).await?);
        Ok(RecordedPiece { ends_at: to, runs })
    }

    /// Reads the GPUs' series after `from`, and halves the piece for as long as the server finds it too large.
    async fn read_piece(&mut self, from: i64, until: i64) -> Result<SeriesPiece> {
        loop {
            let ends_at = until.min(from + self.piece_ms);
            let length_ms = ends_at - from;
            // On a large fleet the labels alone are oversized, and a shorter piece would not help.
            let limit = if length_ms > FIRST_MS {
                OVERSIZED_REPLY
            } else {
                MAX_REPLY
            };
            let wanted = self.gpu_metrics(Some(whole_seconds(length_ms)));
            match self.client.read(&wanted, ends_at, limit).await {
                Ok(series) => {
                    let series = others::respelt(without_simulated(series));
                    return Ok(SeriesPiece { ends_at, series });
                }
                Err(FetchFailure::TooLarge(_) | FetchFailure::TimedOut(_))
                    if length_ms > SHORTEST_MS =>
                {
                    self.ceiling_ms = (length_ms / 2).max(SHORTEST_MS);
                    self.piece_ms = self.ceiling_ms;
                }
                Err(failure) => return Err(self.failed(failure)),
            }
        }
    }

    /// Sets the length of the next piece, from the `series` that a piece of `last_ms` held.
    fn size_next_piece(&mut self, last_ms: i64, series: &[Series]) {
        let samples: usize = series.iter().map(|series| series.samples.len()).sum();
        // What was too large may have been a passing load, so the ceiling doubles again over about seven pieces.
        self.ceiling_ms = (self.ceiling_ms + self.ceiling_ms / 10).min(LONGEST_MS);
        self.piece_ms =
            next_piece_ms(last_ms, series.len(), samples).clamp(SHORTEST_MS, self.ceiling_ms);
    }

    /// Returns how the server's series would show a pod that is stuck on its slice, at the moment `at`.
    pub async fn stuck_pod_sight(&self, at: i64) -> Result<StuckPodSight> {
        let found = self.query(&stuck_series::sight_query(), at).await?;
        Ok(stuck_series::sight(&found))
    }

    /// Returns a run for each pod that the policy may have given a slice, and that was unschedulable or in a crash loop.
    async fn never_started_pods(&self, from: i64, to: i64) -> Result<Vec<Run>> {
        let query = stuck_series::query(whole_seconds(to - from));
        let pods = self.query(&query, to).await?;
        let runs = pods
            .iter()
            .filter_map(|pod| stuck_series::run_of(pod, self.context));
        Ok(runs.collect())
    }

    async fn read_llm_servers(&self, recorder: &mut Recorder, from: i64, to: i64) -> Result<()> {
        // From a little before `from`, since a counter's growth needs the sample before.
        let seconds = whole_seconds(to - from + LOOKBACK_MS);
        let wanted = SeriesSelector {
            names: &llm::series_names(),
            // The user's selector is about the GPUs' series.
            matchers: None,
            seconds: Some(seconds),
        };
        let series = self.read(&wanted, to).await?;
        let mut pods = Vec::new();
        for hosts in in_parts(&super::llm::bare_hosts(&series)) {
            let addresses = any_of(hosts);
            let query = format!("max_over_time(kube_pod_info{{pod_ip=~{addresses}}}[{seconds}s])");
            pods.extend(self.query(&query, to).await?);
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

    /// Whether the server has scraped targets from the moment `first` on, and none before, as where its retention ends.
    async fn storage_begins_at(&self, first: i64) -> Result<bool> {
        if self.has_targets_at(first - SCRAPE_MS).await? {
            return Ok(false);
        }
        self.has_targets_at(first + SCRAPE_MS).await
    }

    async fn has_targets_at(&self, at: i64) -> Result<bool> {
        Ok(!self.query("count(up)", at).await?.is_empty())
    }

    /// Returns a series for every instance of the GPUs in `series`, without its job. A selector that picks jobs hides
    /// the instances of other jobs, whose sizes decide whether an A100's counters can be believed.
    async fn hidden_instances(&self, series: &[Series], from: i64, to: i64) -> Result<Vec<Series>> {
        const DEVICE_LABELS: [&str; 4] = ["__name__", "UUID", "GPU_I_ID", "GPU_I_PROFILE"];
        if !self.client.selects_within_gpus() {
            return Ok(Vec::new());
        }
        let cut_gpus = series
            .iter()
            .filter_map(dcgm::device)
            .filter(|device| device.instance.is_some())
            .map(|device| device.uuid)
            .unique()
            .collect_vec();
        let engine_metrics = dcgm::FIELDS
            .iter()
            .filter(|(_, field, _)| *field == DcgmField::Activity(Counter::Engine))
            .flat_map(|(name, ..)| dcgm::spellings(name))
            .collect_vec();
        let mut found = Vec::new();
        for uuids in in_parts(&cut_gpus) {
            let matcher = format!("UUID=~{}", any_of(uuids));
            let wanted = SeriesSelector {
                names: &engine_metrics,
                matchers: Some(&matcher),
                seconds: Some(whole_seconds(to - from)),
            };
            found.extend(self.read(&wanted, to).await?);
        }
        for series in &mut found {
            series
                .labels
                .retain(|label, _| DEVICE_LABELS.contains(&label.as_str()));
        }
        Ok(found)
    }

    /// Returns the series of one of kube-state-metrics' metrics that are about `subjects`.
    async fn look_up(
        &self,
        lookup: &JobMetricLookup,
        subjects: &[&str],
        from: i64,
        to: i64,
    ) -> Result<Vec<Series>> {
        let metric = lookup.metric;
        // Back far enough to find the metric's last scrape, however short the piece.
        let seconds = whole_seconds(to - from + LOOKBACK_MS);
        let mut found = Vec::new();
        for subjects in in_parts(subjects) {
            let names = any_of(subjects);
            let by_label =
                |label| format!("max_over_time({metric}{{{label}=~{names}}}[{seconds}s]) > 0");
            let query = lookup.labels.iter().map(by_label).join(" or ");
            found.extend(self.query(&query, to).await?);
        }
        Ok(found)
    }

    /// Returns the GPUs as they were last seen from `since` to `until`, or None if none was seen.
    pub async fn last_fleet(
        &self,
        since: i64,
        until: i64,
        last_run_at: Option<i64>,
    ) -> Result<Option<SiteListing>> {
        for at in moments_to_look_at(since, until, last_run_at) {
            let series = self.read(&self.gpu_metrics(None), at).await?;
            let listing = super::fleet::listing(&without_simulated(series), at, self.context);
            if listing.nodes.is_empty() {
                continue;
            }
            let wanted = SeriesSelector {
                names: &node_metrics::METRICS.map(String::from),
                matchers: self.client.selector(),
                seconds: None,
            };
            let of_nodes = self.read(&wanted, at).await?;
            return Ok(Some(node_metrics::overlay_on_listing(
                listing,
                &of_nodes,
                self.context,
            )));
        }
        Ok(None)
    }

    /// Returns the error for a backfill that gave no run, which says what was looked for.
    pub fn nothing_found(&self, since: i64, until: i64) -> Error {
        let name = &self.client.name;
        let span = [since, until].map(display::show_time).join(" to ");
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

/// Returns `until`, moments ever further before it, and the time of the last run, newest first.
fn moments_to_look_at(since: i64, until: i64, last_run_at: Option<i64>) -> Vec<i64> {
    let ages = std::iter::successors(Some(LOOKBACK_MS), |age| age.checked_mul(2));
    let mut moments = vec![until];
    moments.extend(ages.map(|age| until - age).take_while(|at| *at > since));
    moments.extend(last_run_at.filter(|at| (since..until).contains(at)));
    moments.sort();
    moments.reverse();
    moments
}

/// Returns the length of the piece that follows one which held so many series and samples.
fn next_piece_ms(last_ms: i64, series: usize, samples: usize) -> i64 {
    let to_fit = |load: usize| {
        (last_ms as f64 * (SAMPLES_PER_QUERY / load.max(1) as f64).clamp(0.25, 2.0)) as i64
    };
    // A short piece has nearly as many series as a long one, so they alone never make it very short.
    let shortest = to_fit(samples).min(FIRST_MS);
    to_fit(samples + SAMPLES_PER_SERIES * series).max(shortest)
}

/// Returns a quoted pattern that matches each of these values, and no other.
fn any_of(values: &[&str]) -> String {
    literal(&values.iter().map(|value| regex::escape(value)).join("|"))
}

fn whole_seconds(millis: i64) -> u64 {
    millis.unsigned_abs().div_ceil(1000).max(1)
}

/// Prometheus may have scraped a demo, which must stay out of a real history.
fn without_simulated(mut series: Vec<Series>) -> Vec<Series> {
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
