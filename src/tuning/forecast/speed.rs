//! Chooses how each metric is forecast.

use itertools::Itertools;

use super::{Forecast, Forecaster, track_record};
use crate::tuning::{
    codes::Metric,
    evidence::{Evidence, load::LoadRange, timings::Timings},
};

/// Everything that can be said of a workload's speed.
pub(crate) struct Speed {
    /// One for each metric that was measured.
    forecasts: Vec<Forecast>,
    /// Against the reference size. Always there: without measurements it rests on counters, or on linear scaling.
    pub slowdown: Forecast,
    /// For a session or a service whose speed was not measured.
    bursts: Option<Forecast>,
    /// The metric measured on most sizes.
    pub best: Metric,
    pub runs_disagree: bool,
    /// Whether durations are scaled by `work`.
    pub per_work: bool,
    /// Whether it has durations, but only from runs that timed out.
    pub never_finished: bool,
    pub overshoot: Option<f64>,
}

/// Whether a size as large as the reference was measured, so that slowdowns can be told from measurements.
fn reaches_reference(timings: &Timings, evidence: &Evidence) -> bool {
    timings
        .measured()
        .any(|(size, _)| evidence.gpu[size].share >= evidence.gpu[evidence.reference].share)
}

impl Speed {
    pub fn new(forecaster: &Forecaster, work: Option<f64>) -> Self {
        let evidence = forecaster.evidence;
        let all = Timings::all(evidence, work);
        let sound = all
            .iter()
            .filter(|timings| timings.agrees(evidence))
            .collect_vec();
        let best = Timings::best(sound.iter().copied()).map(|timings| timings.metric);
        let first_of = |metric| {
            all.iter()
                .find(|timings| timings.metric == metric && timings.count() > 0)
        };

        let (mut forecasts, mut slowdown) = (Vec::new(), None);
        for timings in [Metric::DurationS, Metric::Throughput, Metric::LatencyMs]
            .into_iter()
            .filter_map(first_of)
        {
            if !sound.iter().any(|other| std::ptr::eq(*other, timings)) {
                forecasts.extend(forecaster.run_by_run(timings));
                continue;
            }
            let mut filled = timings.clone();
            sound.iter().for_each(|other| filled.fill_from(other));
            let Some(forecast) = forecaster.along_curve(&filled) else {
                continue;
            };
            if best == Some(timings.metric) && reaches_reference(&filled, evidence) {
                slowdown = Some(forecaster.slowdowns(&forecast));
            }
            forecasts.push(forecast);
        }
        let durations = first_of(Metric::DurationS);
        let is_unmeasured = forecasts.is_empty();
        let traits = evidence.traits;
        let by_counters = || {
            let is_refuted = all.iter().any(|timings| timings.refutes_counters(evidence));
            let forecast = forecaster.by_counters(if is_refuted {
                LoadRange::default()
            } else {
                forecaster.load_on_reference()
            });
            match traits.working_part {
                Some(part) => forecast.with_idle_time(part),
                None => forecast,
            }
        };
        Self {
            slowdown: slowdown.unwrap_or_else(by_counters),
            bursts: (traits.kind.is_open_ended() && is_unmeasured && !traits.leaves_gpu_unused)
                .then(|| forecaster.bursts()),
            best: best
                .or(forecasts.first().map(|forecast| forecast.metric))
                .unwrap_or(Metric::Slowdown),
            runs_disagree: best.is_none() && sound.len() < all.len(),
            per_work: durations.is_some_and(|timings| timings.per_work),
            never_finished: durations.is_none()
                && all
                    .iter()
                    .any(|timings| timings.metric == Metric::DurationS),
            overshoot: track_record::overshoot(evidence, &all),
            forecasts,
        }
    }

    pub fn of(&self, metric: Metric) -> Option<&Forecast> {
        self.forecasts
            .iter()
            .chain([&self.slowdown])
            .chain(&self.bursts)
            .find(|forecast| forecast.metric == metric)
    }
}
