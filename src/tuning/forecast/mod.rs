//! Step 2: estimates a workload's speed on every size, with bounds.

pub(crate) mod counters;
pub(crate) mod curve;
pub(crate) mod limits;
mod mixture;
pub(crate) mod neighbours;
pub(crate) mod open_ended;
pub(crate) mod prior;
pub(crate) mod refit;
pub(crate) mod refit_need;
mod slowdowns;
pub(crate) mod speed;
pub(crate) mod track_record;

use std::cell::LazyCell;

use counters::{CHECKED_AT, TimeChange, time_change};
use curve::{Curves, Posterior};
use neighbours::NeighbourCost;

use super::{
    codes::{Basis, Metric},
    evidence::{
        Evidence,
        load::{Load, LoadRange},
        need::Need,
        timings::{Measured, Point, Timings},
    },
    lists::Sorted,
    noise::{REPEAT_SCALE, deviate},
};
use crate::hardware::{PerSize, Resources, Size};

/// Sizes closer than this, such as 7g and the whole A100, say nothing of a curve's knee.
const NARROW_SPAN: f64 = 1.5;
/// On an RTX PRO 6000's 1g, jobs took up to 5.9 times as long with 4.1 times fewer SMs.
const BEYOND_LINEAR: f64 = 1.45;
/// Above the largest measured size, a bound promises at most this part of the expected gain in log time.
const PROMISED_GAIN: f64 = 0.5;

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

impl Estimate {
    /// A small batch may gain nothing from a larger size, however it has scaled up to the `measured` one.
    fn promising_little_over(self, measured: f64) -> Self {
        if self.bound <= self.median {
            return self;
        }
        let least = measured + PROMISED_GAIN * (self.median - measured).min(0.0);
        Self {
            median_bound: self.median_bound.max(least),
            bound: self.bound.max(least),
            ..self
        }
    }
}

/// One metric's estimates.
#[derive(Clone)]
pub(crate) struct Forecast {
    pub metric: Metric,
    pub estimates: PerSize<Estimate>,
}

pub(crate) struct Forecaster<'a> {
    pub evidence: &'a Evidence<'a>,
    pub curves: &'a Curves,
    pub confidence: f64,
    pub neighbours: &'a NeighbourCost,
    /// By the site's [`track_record`].
    pub widening: f64,
}

fn basis_of(load: Load) -> Basis {
    if load.busy().is_some() {
        Basis::Counters
    } else {
        Basis::Assumed
    }
}

impl Forecaster<'_> {
    fn resources(&self, size: Size) -> Resources {
        self.evidence.gpu[size].resources
    }

    fn change(&self, load: LoadRange, from: Size, to: Size) -> TimeChange {
        let mut change = time_change(
            load,
            self.resources(from),
            self.resources(to),
            self.confidence,
        );
        let (gpu, caution) = (
            self.evidence.gpu,
            deviate(self.confidence) / deviate(CHECKED_AT),
        );
        if load.typical.busy().is_some() {
            let linear = self.resources(from).log_loss(self.resources(to));
            change.bound =
                (change.bound + self.widening * linear * caution).min(linear + BEYOND_LINEAR.ln());
        } else if gpu[to].compute_slices == 1 && gpu[from].compute_slices > 1 {
            change.bound += BEYOND_LINEAR.ln() * caution;
        }
        change
    }

    fn are_close(&self, smaller: Size, larger: Size) -> bool {
        self.resources(larger).sms < NARROW_SPAN * self.resources(smaller).sms
    }

    /// However low the counters read, a job uses its smallest size at least as hard as the slope to the next says.
    fn load_by_slope(&self, points: &[Point]) -> Load {
        let [(smallest, slow), (next, fast), ..] = *points else {
            return Load::default();
        };
        if self.are_close(smallest, next) {
            return Load::default();
        }
        let slope = (slow - fast) / (self.resources(next).sms / self.resources(smallest).sms).ln();
        let used = Some(slope.clamp(0.0, 1.0));
        Load {
            sm: used,
            engine: used,
            dram: None,
            need: used.map(Need::exactly),
        }
    }

    /// The load on the smallest measured size. A run on a still smaller one that took longer than the counters allow
    /// shows that they do not describe this job.
    fn believable_load(&self, timings: &Timings, smallest: Size, anchor: &Measured) -> LoadRange {
        let load = self
            .evidence
            .load(smallest)
            .at_least(self.load_by_slope(&timings.points()));
        let refutes = |size: Size, floor: f64| {
            let allowed = anchor.median
                + self.change(load, smallest, size).bound
                + deviate(self.confidence) * anchor.scale;
            size < smallest && floor > anchor.median && floor > allowed
        };
        if timings
            .floors
            .iter()
            .any(|(size, floor)| floor.is_some_and(|floor| refutes(size, floor)))
        {
            return LoadRange::default();
        }
        load
    }

    fn as_measured(&self, measured: &Measured) -> Estimate {
        let z = deviate(self.confidence);
        let scale_of_median = measured.scale / (measured.runs.len().max(1) as f64).sqrt();
        Estimate {
            median: measured.median,
            median_bound: measured.median + z * scale_of_median.max(REPEAT_SCALE),
            bound: measured.median + z * measured.scale,
            basis: if measured.direct {
                Basis::Measured
            } else {
                Basis::Curve
            },
        }
    }

    fn carried_by_load(
        &self,
        anchor: &Measured,
        load: LoadRange,
        from: Size,
        to: Size,
    ) -> Estimate {
        let (change, z) = (self.change(load, from, to), deviate(self.confidence));
        Estimate {
            median: anchor.median + change.expected,
            median_bound: anchor.median + change.bound + z * REPEAT_SCALE,
            bound: anchor.median + change.bound + z * anchor.scale,
            basis: basis_of(load.typical),
        }
    }

    /// A job whose repeats vary more than usual varies as much on an unmeasured size.
    fn read_off_curve(&self, posterior: &Posterior, timings: &Timings, size: Size) -> Estimate {
        let extra_variance = timings
            .measured()
            .map(|(_, m)| m.scale.powi(2) - REPEAT_SCALE.powi(2))
            .fold(0.0, f64::max);
        let (median, median_bound) = posterior.at(size, self.confidence);
        let bound = median
            + (median_bound - median).hypot(deviate(self.confidence) * extra_variance.sqrt());
        Estimate {
            median,
            median_bound,
            bound,
            basis: Basis::Curve,
        }
    }

    /// From runs that agree.
    pub fn along_curve(&self, timings: &Timings) -> Option<Forecast> {
        let points = timings.points();
        let ((smallest, anchor), (largest, largest_time)) =
            (timings.measured().next()?, *points.last()?);
        let load = self.believable_load(timings, smallest, anchor);
        let load_says_more = self.are_close(smallest, largest) || load.typical.sm.is_some();
        let posterior = LazyCell::new(|| self.curves.fit(&points));
        let estimates = timings.sizes.map(|size, measured| match measured {
            Some(measured) => self.as_measured(measured),
            None if points.len() == 1 || (size < smallest && load_says_more) => {
                self.carried_by_load(anchor, load, smallest, size)
            }
            None if size > largest => self
                .read_off_curve(&posterior, timings, size)
                .promising_little_over(largest_time),
            None => self.read_off_curve(&posterior, timings, size),
        });
        Some(self.finish(timings.metric, estimates, &timings.floors))
    }

    /// From runs that are different jobs: each is carried to every size by its own counters.
    pub fn run_by_run(&self, timings: &Timings) -> Option<Forecast> {
        let (gpu, z) = (self.evidence.gpu, deviate(self.confidence));
        let mut runs = Vec::new();
        for (size, measured) in timings.measured() {
            runs.extend(
                measured.runs.iter().map(|(run, figure)| {
                    (size, Load::of(gpu, run), timings.metric.to_log(*figure))
                }),
            );
        }
        let basis = runs.iter().map(|(_, load, _)| basis_of(*load)).min()?;
        let estimates = PerSize::new(gpu, |size| {
            let moved = runs.iter().map(|&(from, load, time)| {
                let change = self.change(LoadRange::exactly(load), from, size);
                (time + change.expected, time + change.bound)
            });
            let (times, bounds): (Vec<_>, Vec<_>) = moved.unzip();
            let median = Sorted::new(times).map_or(0.0, |times| times.median());
            let slow = match Sorted::new(bounds) {
                Some(bounds) if z > 0.0 => bounds.above(self.confidence).max(median),
                _ => median,
            };
            let bound = slow + z * REPEAT_SCALE;
            Estimate {
                median,
                median_bound: bound,
                bound,
                basis,
            }
        });
        Some(self.finish(timings.metric, estimates, &timings.floors))
    }

    /// The load that the job would put on the reference size today. It may have grown since the job left that size.
    pub fn load_on_reference(&self) -> LoadRange {
        let (reference, current) = (self.evidence.reference, self.evidence.current_size());
        let then = self.evidence.load(reference);
        if current >= reference {
            return then;
        }
        let now = self
            .evidence
            .load(current)
            .typical
            .moved(self.resources(current), self.resources(reference));
        if then.typical.busy().is_some() {
            then.at_least(now)
        } else {
            LoadRange::exactly(now)
        }
    }

    /// Slowdowns against the reference, from a load on it alone.
    pub fn by_counters(&self, load: LoadRange) -> Forecast {
        let (gpu, reference) = (self.evidence.gpu, self.evidence.reference);
        let estimates = PerSize::new(gpu, |size| {
            let change = self.change(load, reference, size);
            let bound = change.bound + deviate(self.confidence) * REPEAT_SCALE;
            Estimate {
                median: change.expected,
                median_bound: bound,
                bound,
                basis: basis_of(load.typical),
            }
        });
        self.slowdowns(&self.finish(Metric::Slowdown, estimates, &PerSize::new(gpu, |_| None)))
    }
}
