//! Estimates a workload's speed on every size, with bounds.

pub(crate) mod counters;
pub(crate) mod curve;
pub(crate) mod neighbours;
pub(crate) mod prior;
pub(crate) mod refit;
pub(crate) mod speed;

use itertools::Itertools;

use super::{
    evidence::{Evidence, size_of, timings::Series},
    noise::{REPEAT_SCALE, Sample, deviate},
    report::{Basis, Metric},
};
use crate::hardware::Resources;
use counters::{Activity, stretch};
use curve::Curves;

/// Sizes closer than this, such as 7g and the whole A100, say nothing of a curve's knee.
const NARROW_SPAN: f64 = 1.5;

/// Log times on one size.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Estimate {
    pub median: f64,
    /// What the median could be, at the confidence asked for.
    pub median_bound: f64,
    /// What one run could take.
    pub bound: f64,
    pub basis: Basis,
}

/// One metric's estimates, by profile.
#[derive(Clone)]
pub(crate) struct Forecast {
    pub metric: Metric,
    pub estimates: Vec<Estimate>,
}

pub(crate) struct Forecaster<'a> {
    pub evidence: &'a Evidence<'a>,
    pub curves: &'a Curves,
    pub confidence: f64,
    /// By size, what busy neighbours add to the bounds. Empty adds nothing.
    pub allowances: &'a [f64],
}

fn basis_of(activity: Activity) -> Basis {
    if activity.busy().is_some() { Basis::Counters } else { Basis::Assumed }
}

impl Forecaster<'_> {
    fn resources(&self, size: usize) -> Resources {
        self.evidence.gpu.profiles[size].resources
    }

    /// Typical and busy counters on one size. A job is at least as busy there as on any larger one.
    pub fn activity(&self, size: usize) -> (Activity, Activity) {
        let on = |size| Activity::summary(self.evidence.gpu, &self.evidence.working(size));
        let larger = (size + 1..self.evidence.runs.len()).filter(|larger| !self.evidence.runs[*larger].is_empty());
        larger.map(on).fold(on(size), |own, (typical, _)| (own.0.at_least(typical), own.1.at_least(typical)))
    }

    /// From runs that agree.
    pub fn along_curve(&self, series: &Series) -> Option<Forecast> {
        let points = series.points();
        let (smallest, anchor) = series.measured().next()?;
        let (largest, z) = (points.last()?.0, deviate(self.confidence));
        let mut activity = self.activity(smallest);
        if let Some(&(next, time)) = points.get(1) {
            // However low the counters read, the job uses a size at least as hard as its measured slope says.
            let slope = (anchor.median - time) / (self.resources(next).sms / self.resources(smallest).sms).ln();
            let slope = Some(slope.clamp(0.0, 1.0))
                .filter(|_| self.resources(next).sms >= NARROW_SPAN * self.resources(smallest).sms);
            let shown = Activity { sm: slope, engine: slope, dram: None };
            activity = (activity.0.at_least(shown), activity.1.at_least(shown));
        }
        // A run that took longer than the counters allow shows that they do not describe this job.
        let refutes = |size: usize| {
            let allowed = || stretch(activity, self.resources(smallest), self.resources(size), self.confidence).bound;
            series.floors[size] > anchor.median && series.floors[size] > anchor.median + allowed() + z * anchor.scale
        };
        if (0..smallest).any(refutes) {
            activity = Default::default();
        }
        let narrow = self.resources(largest).sms < NARROW_SPAN * self.resources(smallest).sms;
        let extra_noise =
            series.measured().map(|(_, m)| m.scale.powi(2) - REPEAT_SCALE.powi(2)).fold(0.0, f64::max).sqrt();
        let posterior = std::cell::LazyCell::new(|| self.curves.fit(&points));

        let estimate = |size: usize| match &series.sizes[size] {
            Some(m) => Estimate {
                median: m.median,
                median_bound: m.median + z * (m.scale / (m.runs.len().max(1) as f64).sqrt()).max(REPEAT_SCALE),
                bound: m.median + z * m.scale,
                basis: if m.direct { Basis::Measured } else { Basis::Curve },
            },
            None if points.len() == 1 || (size < smallest && (narrow || activity.0.sm.is_some())) => {
                let change = stretch(activity, self.resources(smallest), self.resources(size), self.confidence);
                Estimate {
                    median: anchor.median + change.expected,
                    median_bound: anchor.median + change.bound + z * REPEAT_SCALE,
                    bound: anchor.median + change.bound + z * anchor.scale,
                    basis: basis_of(activity.0),
                }
            }
            None => {
                let (median, median_bound) = posterior.at(size, self.confidence);
                let bound = median + (median_bound - median).hypot(z * extra_noise);
                Estimate { median, median_bound, bound, basis: Basis::Curve }
            }
        };
        Some(self.finish(series.metric, estimate, &series.floors))
    }

    /// From runs that are different jobs: each is carried to every size by its own counters.
    pub fn run_by_run(&self, series: &Series) -> Option<Forecast> {
        let runs = series
            .measured()
            .flat_map(|(size, measured)| measured.runs.iter().map(move |(run, time)| (size, *run, *time)));
        let runs = runs.map(|(size, run, time)| (size, Activity::of(self.evidence.gpu, run), time)).collect_vec();
        let basis = runs.iter().map(|run| basis_of(run.1)).min()?;
        let z = deviate(self.confidence);
        let estimate = |size: usize| {
            let moved = runs.iter().map(|&(from, activity, time)| {
                let change = stretch((activity, activity), self.resources(from), self.resources(size), self.confidence);
                (time + change.expected, time + change.bound)
            });
            let (times, bounds): (Vec<_>, Vec<_>) = moved.unzip();
            let median = Sample::new(times).map_or(0.0, |times| times.median());
            let slow = Sample::new(bounds).filter(|_| z > 0.0).map_or(median, |bounds| bounds.above(self.confidence));
            let bound = slow.max(median) + z * REPEAT_SCALE;
            Estimate { median, median_bound: bound, bound, basis }
        };
        Some(self.finish(series.metric, estimate, &series.floors))
    }

    /// Slowdowns against the reference, from its counters alone.
    pub fn by_counters(&self) -> Forecast {
        let (reference, current) = (self.evidence.reference, size_of(self.evidence.gpu, self.evidence.current));
        let (from, mut activity) = (self.resources(reference), self.activity(reference));
        if current < reference {
            // Its load may have grown since it left the reference.
            let now = self.activity(current).0.moved(self.resources(current), from);
            activity = if activity.0.busy().is_some() {
                (activity.0.at_least(now), activity.1.at_least(now))
            } else {
                (now, now)
            };
        }
        let estimate = |size: usize| {
            let change = stretch(activity, from, self.resources(size), self.confidence);
            let bound = change.bound + deviate(self.confidence) * REPEAT_SCALE;
            Estimate { median: change.expected, median_bound: bound, bound, basis: basis_of(activity.0) }
        };
        self.finish(Metric::Slowdown, estimate, &[]).against(reference)
    }

    /// Works from the largest size down, so that an unmeasured size is never better than a larger one, nor than a
    /// run that timed out on it.
    fn finish(&self, metric: Metric, estimate: impl Fn(usize) -> Estimate, floors: &[f64]) -> Forecast {
        let (gpu, margin) = (self.evidence.gpu, deviate(self.confidence) * REPEAT_SCALE);
        let sizes = (0..gpu.profiles.len()).filter(|profile| size_of(gpu, *profile) == *profile);
        let (mut worst, mut found) = ([f64::MIN; 3], Vec::new());
        for size in sizes.rev() {
            let mut own = estimate(size);
            let allowance = self.allowances.get(size).copied().unwrap_or(0.0);
            (own.median_bound, own.bound) = (own.median_bound + allowance, own.bound + allowance);
            // What a smaller size could not finish takes no less here than its SMs account for.
            let first = if own.basis == Basis::Measured { size } else { 0 };
            let carried = floors.iter().enumerate().take(size + 1).skip(first).filter(|(_, floor)| **floor > f64::MIN);
            let floor = carried
                .map(|(from, floor)| floor - (self.resources(size).sms / self.resources(from).sms).ln())
                .fold(f64::MIN, f64::max);
            let bound_of_larger = if own.basis == Basis::Measured { f64::MIN } else { worst[0] };
            let least = floor.max(bound_of_larger);
            if own.median < least {
                let shift = least - own.median;
                own =
                    Estimate { median: least, median_bound: own.median_bound + shift, bound: own.bound + shift, ..own };
            }
            if own.basis != Basis::Measured {
                own.median_bound = own.median_bound.max(worst[1]).max(floor + margin);
                own.bound = own.bound.max(worst[2]).max(floor + margin);
            }
            worst = [worst[0].max(own.median), worst[1].max(own.median_bound), worst[2].max(own.bound)];
            found.push((size, own));
        }
        let of = |profile| found.iter().find(|(size, _)| *size == size_of(gpu, profile)).map(|(_, own)| *own);
        Forecast { metric, estimates: (0..gpu.profiles.len()).filter_map(of).collect() }
    }
}

impl Forecast {
    /// As slowdowns. They compare typical runs, so run-to-run noise, which the reference has too, is left out.
    pub fn against(&self, reference: usize) -> Self {
        let base = self.estimates[reference].median;
        let relative = |(profile, own): (usize, &Estimate)| {
            let bound = own.median_bound - base;
            let bound = if profile >= reference { bound.min((own.median - base).max(0.0)) } else { bound };
            Estimate { median: own.median - base, median_bound: bound, bound, basis: own.basis }
        };
        Self { metric: Metric::Slowdown, estimates: self.estimates.iter().enumerate().map(relative).collect() }
    }
}
