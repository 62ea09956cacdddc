//! Chooses how each metric is forecast.

use super::{Forecast, Forecaster};
use crate::tuning::{evidence::timings::Series, report::Metric};

/// Everything that can be said of a workload's speed.
pub(crate) struct Speed {
    /// One for each metric that was measured.
    forecasts: Vec<Forecast>,
    /// Against the reference size. Always there: without measurements it rests on counters, or on linear scaling.
    pub slowdown: Forecast,
    /// The metric measured on most sizes.
    pub best: Metric,
    pub runs_disagree: bool,
    /// Whether durations are scaled by `work`.
    pub per_work: bool,
    /// Whether it has durations, but only from runs that timed out.
    pub never_finished: bool,
}

impl Speed {
    pub fn new(forecaster: &Forecaster, work: Option<f64>) -> Self {
        let evidence = forecaster.evidence;
        let all = Series::all(evidence, work);
        let agrees: Vec<_> = all.iter().map(|series| series.agrees(evidence)).collect();
        let sound: Vec<_> = all.iter().zip(&agrees).filter(|(_, agrees)| **agrees).map(|(series, _)| series).collect();
        let best = sound.iter().rev().max_by_key(|series| series.count()).filter(|series| series.count() > 0);

        let (mut forecasts, mut slowdown) = (Vec::new(), None);
        let profiles = &evidence.gpu.profiles;
        for metric in [Metric::DurationS, Metric::Throughput, Metric::LatencyMs] {
            let Some(first) = all.iter().position(|series| series.metric == metric && series.count() > 0) else {
                continue;
            };
            if !agrees[first] {
                forecasts.extend(forecaster.run_by_run(&all[first]));
                continue;
            }
            let mut series = all[first].clone();
            sound.iter().for_each(|other| series.fill_from(other));
            forecasts.extend(forecaster.along_curve(&series));
            let reaches_reference =
                series.measured().any(|(size, _)| profiles[size].share >= profiles[evidence.reference].share);
            if reaches_reference && best.is_some_and(|best| best.metric == metric) {
                slowdown = forecasts.last().map(|forecast| forecast.against(evidence.reference));
            }
        }
        let durations = all.iter().find(|series| series.metric == Metric::DurationS && series.count() > 0);
        Self {
            slowdown: slowdown.unwrap_or_else(|| forecaster.by_counters()),
            best: best.map(|series| series.metric).or(forecasts.first().map(|f| f.metric)).unwrap_or(Metric::Slowdown),
            runs_disagree: best.is_none() && agrees.contains(&false),
            per_work: durations.is_some_and(|series| series.per_work),
            never_finished: durations.is_none() && all.iter().any(|series| series.metric == Metric::DurationS),
            forecasts,
        }
    }

    pub fn of(&self, metric: Metric) -> Option<&Forecast> {
        self.forecasts.iter().chain([&self.slowdown]).find(|forecast| forecast.metric == metric)
    }
}
