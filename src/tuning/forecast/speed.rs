//! Chooses how each metric is forecast. It knows nothing of targets, and forecasts every metric that the runs hold.

use itertools::Itertools;

use super::{Forecast, Forecaster, open_ended, slowdowns::slowdowns, track_record};
use crate::{
    model::codes::Metric,
    tuning::evidence::{
        Evidence, agreement, load::LoadRange, metrics::all_timings, timings::Timings,
    },
};

/// Everything that can be said of a workload's speed.
pub(crate) struct SpeedForecast {
    /// One for each metric that was measured.
    forecasts: Vec<Forecast>,
    /// Against the reference size. Without measurements it rests on counters, or on linear scaling.
    pub slowdown: Forecast,
    /// Only for a session or a service whose speed was not measured.
    bursts: Option<Forecast>,
    /// The metric that was measured on most sizes, or `Slowdown` if none was measured.
    pub best: Metric,
    /// Whether the runs seem to be different jobs, and no metric is free of that doubt.
    pub runs_disagree: bool,
    /// Whether durations are scaled by `work`.
    pub per_work: bool,
    /// Whether the workload has durations, but only from runs that timed out.
    pub never_finished: bool,
    /// See [`track_record::overshoot`].
    pub overshoot: Option<f64>,
}

/// The timings of every metric, and which of them can be one job's.
struct CheckedTimings<'a> {
    all: Vec<Timings<'a>>,
    /// One for each of `all`.
    is_of_one_job: Vec<bool>,
}

impl<'a> CheckedTimings<'a> {
    /// Reads the timings of every metric, and notes for each whether its runs can all be the same job. Durations are
    /// scaled to `work`, or to the usual amount of work if that is None.
    fn new(evidence: &Evidence<'a>, work: Option<f64>) -> Self {
        let all = all_timings(evidence, work);
        let is_of_one_job = all
            .iter()
            .map(|timings| agreement::is_of_one_job(timings, evidence.gpu))
            .collect_vec();
        Self { all, is_of_one_job }
    }

    /// Returns the timings whose runs can all be the same job.
    fn of_one_job(&self) -> impl DoubleEndedIterator<Item = &Timings<'a>> {
        let each = self.all.iter().zip(&self.is_of_one_job);
        each.filter(|(_, is_of_one_job)| **is_of_one_job)
            .map(|(timings, _)| timings)
    }

    /// Returns the index in `all` of the first timings that have measurements of this metric. None if there are none.
    fn index_of(&self, metric: Metric) -> Option<usize> {
        self.all
            .iter()
            .position(|timings| timings.metric == metric && timings.has_measurements())
    }

    /// Returns a copy of `timings` in which unmeasured sizes are filled in from other metrics that measured them. Only
    /// metrics whose runs can all be the same job are used.
    fn with_sizes_from_other_metrics(&self, timings: &Timings<'a>) -> Timings<'a> {
        let mut filled_in = timings.clone();
        for other in self.of_one_job() {
            filled_in.fill_from(other);
        }
        filled_in
    }
}

/// The forecasts that rest on measured speeds.
#[derive(Default)]
struct MeasuredForecasts {
    of_each_metric: Vec<Forecast>,
    /// None unless the best metric was measured on a size as large as the reference.
    slowdown: Option<Forecast>,
}

impl MeasuredForecasts {
    /// Forecasts each of duration, throughput and latency that was measured: along a curve if its runs can all be the
    /// same job, and otherwise run by run. The slowdown comes from the `best` metric's curve, and stays None if there
    /// is no such metric or it was not measured on a size as large as the reference. A curve also uses the sizes that
    /// only another metric measured.
    fn new(forecaster: &Forecaster, checked: &CheckedTimings, best: Option<Metric>) -> Self {
        let mut found = Self::default();
        for metric in [Metric::DurationS, Metric::Throughput, Metric::LatencyMs] {
            let Some(index) = checked.index_of(metric) else {
                continue;
            };
            let timings = &checked.all[index];
            if !checked.is_of_one_job[index] {
                if let Some(forecast) = forecaster.run_by_run(timings) {
                    found.of_each_metric.push(forecast);
                }
                continue;
            }
            let filled_in = checked.with_sizes_from_other_metrics(timings);
            let Some(forecast) = forecaster.along_curve(&filled_in) else {
                continue;
            };
            if best == Some(metric) && reaches_reference(&filled_in, forecaster.evidence) {
                found.slowdown = Some(slowdowns(&forecast, forecaster.evidence));
            }
            found.of_each_metric.push(forecast);
        }
        found
    }
}

/// Whether a size as large as the reference was measured, so that slowdowns can be told from measurements.
fn reaches_reference(timings: &Timings, evidence: &Evidence) -> bool {
    let gpu = evidence.gpu;
    timings
        .measured()
        .any(|(size, _)| gpu[size].share >= gpu[evidence.reference].share)
}

/// Forecasts slowdowns from activity counters alone. If there are none, or the timings contradict them, scaling is
/// assumed to be linear. For a session whose idle time is known, only the working time slows down.
fn unmeasured_slowdowns(forecaster: &Forecaster, all: &[Timings]) -> Forecast {
    let evidence = forecaster.evidence;
    let refutes_counters = |timings| agreement::refutes_counters(timings, evidence.gpu);
    let load = if all.iter().any(refutes_counters) {
        LoadRange::default()
    } else {
        forecaster.load_on_reference()
    };
    let slowdowns = forecaster.by_counters(load);
    match evidence.traits.working_part {
        Some(part) => open_ended::with_idle_time(&slowdowns, part),
        None => slowdowns,
    }
}

/// Forecasts how much longer bursts of work take on each size. None unless the workload is a session or a service that
/// uses its GPU.
fn burst_slowdowns(forecaster: &Forecaster) -> Option<Forecast> {
    let traits = forecaster.evidence.traits;
    if !traits.kind.is_open_ended() || traits.leaves_gpu_unused {
        return None;
    }
    let load = forecaster.load_on_reference().typical;
    Some(open_ended::burst_slowdowns(forecaster.evidence, load))
}

impl SpeedForecast {
    /// Forecasts every metric that the runs measured, and the slowdown. Without measurements, the slowdown rests on
    /// counters or on linear scaling, and a session or a service also gets a forecast of its bursts. `work` is the size
    /// of the real job, and None means the usual size.
    pub fn new(forecaster: &Forecaster, work: Option<f64>) -> Self {
        let checked = CheckedTimings::new(forecaster.evidence, work);
        let all = &checked.all;
        let best_of_one_job =
            Timings::on_most_sizes(checked.of_one_job()).map(|timings| timings.metric);
        let measured = MeasuredForecasts::new(forecaster, &checked, best_of_one_job);
        let forecasts = measured.of_each_metric;

        let slowdown = match measured.slowdown {
            Some(slowdown) => slowdown,
            None => unmeasured_slowdowns(forecaster, all),
        };
        let bursts = if forecasts.is_empty() {
            burst_slowdowns(forecaster)
        } else {
            None
        };
        let best = match (best_of_one_job, forecasts.first()) {
            (Some(metric), _) => metric,
            (None, Some(first)) => first.metric,
            (None, None) => Metric::Slowdown,
        };
        let durations = checked.index_of(Metric::DurationS).map(|index| &all[index]);
        let is_duration = |timings: &Timings| timings.metric == Metric::DurationS;
        Self {
            forecasts,
            slowdown,
            bursts,
            best,
            runs_disagree: best_of_one_job.is_none() && checked.is_of_one_job.contains(&false),
            per_work: durations.is_some_and(|timings| timings.per_work),
            never_finished: durations.is_none() && all.iter().any(is_duration),
            overshoot: track_record::overshoot(forecaster.evidence, all),
        }
    }

    /// Returns the forecast of a metric, or None if it has none. `Slowdown` always has one.
    pub fn of(&self, metric: Metric) -> Option<&Forecast> {
        self.forecasts
            .iter()
            .chain([&self.slowdown])
            .chain(&self.bursts)
            .find(|forecast| forecast.metric == metric)
    }
}
