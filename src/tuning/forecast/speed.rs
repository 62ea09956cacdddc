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
    fn new(evidence: &Evidence<'a>, work: Option<f64>) -> Self {
        let all = all_timings(evidence, work);
        let is_of_one_job = all
            .iter()
            .map(|timings| agreement::is_of_one_job(timings, evidence.gpu))
            .collect_vec();
        Self { all, is_of_one_job }
    }

    fn of_one_job(&self) -> impl DoubleEndedIterator<Item = &Timings<'a>> {
        let each = self.all.iter().zip(&self.is_of_one_job);
        each.filter(|(_, is_of_one_job)| **is_of_one_job)
            .map(|(timings, _)| timings)
    }

    /// The place in `all` of the timings that stand for a metric. None if the metric was not measured.
    fn place_of(&self, metric: Metric) -> Option<usize> {
        self.all
            .iter()
            .position(|timings| timings.metric == metric && timings.has_measurements())
    }

    /// A copy of `timings`, with the sizes that only other metrics measured carried over.
    fn filled(&self, timings: &Timings<'a>) -> Timings<'a> {
        let mut filled = timings.clone();
        for other in self.of_one_job() {
            filled.fill_from(other);
        }
        filled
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
    fn new(forecaster: &Forecaster, checked: &CheckedTimings, best: Option<Metric>) -> Self {
        let mut found = Self::default();
        for metric in [Metric::DurationS, Metric::Throughput, Metric::LatencyMs] {
            let Some(place) = checked.place_of(metric) else {
                continue;
            };
            let timings = &checked.all[place];
            if !checked.is_of_one_job[place] {
                found.of_each_metric.extend(forecaster.run_by_run(timings));
                continue;
            }
            let filled = checked.filled(timings);
            let Some(forecast) = forecaster.along_curve(&filled) else {
                continue;
            };
            if best == Some(metric) && reaches_reference(&filled, forecaster.evidence) {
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

/// Slowdowns by the counters. If there are none, or the timings refute them, scaling is taken to be linear.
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

/// None unless the workload is a session or a service that uses its GPU.
fn burst_slowdowns(forecaster: &Forecaster) -> Option<Forecast> {
    let traits = forecaster.evidence.traits;
    if !traits.kind.is_open_ended() || traits.leaves_gpu_unused {
        return None;
    }
    let load = forecaster.load_on_reference().typical;
    Some(open_ended::burst_slowdowns(forecaster.evidence, load))
}

impl SpeedForecast {
    /// `work` is the size of the real job, if one was given.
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
        let durations = checked.place_of(Metric::DurationS).map(|place| &all[place]);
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

    /// None for a metric that has no forecast. `Slowdown` always has one.
    pub fn of(&self, metric: Metric) -> Option<&Forecast> {
        self.forecasts
            .iter()
            .chain([&self.slowdown])
            .chain(&self.bursts)
            .find(|forecast| forecast.metric == metric)
    }
}
