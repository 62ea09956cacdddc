//! The three ways to a forecast: along a curve, run by run, and by counters alone.
//! It does not know which of them suits a metric: `speed` chooses.

use std::cell::LazyCell;

use super::{
    Estimate, Forecast,
    counters::{TimeChange, caution, time_change},
    curve::{Curves, Posterior},
    limits,
    neighbours::NeighbourCost,
    slowdowns::slowdowns,
};
use crate::{
    hardware::{PerSize, ProfileResources, Size},
    model::codes::{Basis, Metric},
    tuning::{
        evidence::{
            Evidence,
            load::{DeviceLoad, LoadRange},
            need::SmNeed,
            timings::{MeasuredPoint, SizeMeasurement, Timings},
        },
        lists::Sorted,
        noise::{REPEAT_SCALE, error_quantile},
    },
};

/// Sizes closer than this, such as 7g and the whole A100, say nothing of a curve's knee.
const NARROW_SPAN: f64 = 1.5;
/// On an RTX PRO 6000's 1g, jobs took up to 5.9 times as long with 4.1 times fewer SMs.
const BEYOND_LINEAR: f64 = 1.45;
/// Above the largest measured size, a bound promises at most this part of the expected gain in log time.
const PROMISED_GAIN: f64 = 0.5;

/// All that a workload's forecasts are made from.
pub(crate) struct Forecaster<'a> {
    pub evidence: &'a Evidence<'a>,
    pub curves: &'a Curves,
    /// The chance that a bound holds.
    pub confidence: f64,
    pub neighbours: &'a NeighbourCost,
    /// How much wider the site's [`TrackRecord`](super::track_record::TrackRecord) makes a bound from counters.
    pub widening: f64,
}

/// One run's log time, with the size that it ran on and its own load.
struct RunWithLoad {
    size: Size,
    load: DeviceLoad,
    log_time: f64,
}

/// Returns what an estimate made from this load rests on: counters if the load has SM or engine activity, and otherwise
/// an assumption of linear scaling.
fn basis_of(load: DeviceLoad) -> Basis {
    if load.busy().is_some() {
        Basis::Counters
    } else {
        Basis::Assumed
    }
}

/// Raises the bounds of an estimate for a size above the largest measured one, so that they count on only
/// [`PROMISED_GAIN`] of the expected gain over the log time `on_largest_measured`. A small batch may gain nothing
/// there, however well it has scaled so far. An estimate whose bound is not above its median is returned unchanged.
fn with_modest_promise(mut estimate: Estimate, on_largest_measured: f64) -> Estimate {
    if estimate.bound <= estimate.median {
        return estimate;
    }
    let expected_gain = (estimate.median - on_largest_measured).min(0.0);
    estimate.raise_bounds_to(on_largest_measured + PROMISED_GAIN * expected_gain);
    estimate
}

impl Forecaster<'_> {
    /// Forecasts a metric on every size, from timings whose runs are all the same job. None if no size was measured.
    ///
    /// A measured size keeps its measurement, and the others are read off a curve fitted to the measurements. Counters
    /// are used instead if only one size was measured. They are also used below the smallest measured size, if SM
    /// activity is known or the measured sizes are too close to show a curve.
    pub fn along_curve(&self, timings: &Timings) -> Option<Forecast> {
        let points = timings.points();
        let (smallest, on_smallest) = timings.measured().next()?;
        let largest = *points.last()?;
        let load = self.believable_load(timings, smallest, on_smallest);
        let load_beats_curve = self.are_close(smallest, largest.size) || load.typical.sm.is_some();
        let posterior = LazyCell::new(|| self.curves.fit(&points));

        let estimates = timings.sizes.map(|size, measured| {
            if let Some(measured) = measured {
                return self.as_measured(measured);
            }
            if points.len() == 1 || (size < smallest && load_beats_curve) {
                return self.estimate_by_load(on_smallest, load, smallest, size);
            }
            let on_curve = self.read_off_curve(&posterior, timings, size);
            if size > largest.size {
                with_modest_promise(on_curve, largest.log_time)
            } else {
                on_curve
            }
        });
        let forecast = Forecast {
            metric: timings.metric,
            estimates,
        };
        Some(limits::corrected_forecast(forecast, &timings.floors, self))
    }

    /// Forecasts a metric on every size, from timings whose runs are different jobs. Each run's time is converted to
    /// every size by its own counters, or linearly if it has none. None if the timings have no runs.
    pub fn run_by_run(&self, timings: &Timings) -> Option<Forecast> {
        let gpu = self.evidence.gpu;
        let mut runs = Vec::new();
        for (size, measured) in timings.measured() {
            runs.extend(measured.runs.iter().map(|timed| RunWithLoad {
                size,
                load: DeviceLoad::of(gpu, timed.run),
                log_time: timings.metric.to_log(timed.figure),
            }));
        }
        let firmest_basis = runs.iter().map(|run| basis_of(run.load)).min()?;
        let forecast = Forecast {
            metric: timings.metric,
            estimates: PerSize::new(gpu, |size| {
                self.estimate_from_each_run(size, &runs, firmest_basis)
            }),
        };
        Some(limits::corrected_forecast(forecast, &timings.floors, self))
    }

    /// Forecasts slowdowns against the reference size, from nothing but the `load` on that size. If the load is
    /// unknown, scaling is assumed to be linear.
    pub fn by_counters(&self, load: LoadRange) -> Forecast {
        let gpu = self.evidence.gpu;
        let estimates = PerSize::new(gpu, |size| {
            let change = self.time_change_between(load, self.evidence.reference, size);
            let bound = change.bound + self.repeat_noise();
            Estimate::with_one_bound(change.expected, bound, basis_of(load.typical))
        });
        let forecast = Forecast {
            metric: Metric::Slowdown,
            estimates,
        };
        let no_floors = PerSize::new(gpu, |_| None);
        slowdowns(
            &limits::corrected_forecast(forecast, &no_floors, self),
            self.evidence,
        )
    }

    /// Returns how busy the job would keep the reference size today. A job that has moved to a smaller size may have
    /// grown since, so the counters on its current size are converted to the reference. They raise what was read on the
    /// reference, or replace it if no activity was read there.
    pub fn load_on_reference(&self) -> LoadRange {
        let reference = self.evidence.reference;
        let current = self.evidence.current_size();
        let read_there = self.evidence.load(reference);
        if current >= reference {
            return read_there;
        }
        let on_current = self.evidence.load(current).typical;
        let today =
            on_current.converted_to_size(self.resources(current), self.resources(reference));
        if read_there.typical.busy().is_some() {
            read_there.at_least(today)
        } else {
            LoadRange::exactly(today)
        }
    }

    /// Returns what the usual noise between repeated runs adds to a bound of log time.
    pub(super) fn repeat_noise(&self) -> f64 {
        self.margin_for(REPEAT_SCALE)
    }

    /// Returns what noise of this scale adds to a bound of log time, at the forecaster's confidence.
    fn margin_for(&self, noise_scale: f64) -> f64 {
        error_quantile(self.confidence) * noise_scale
    }

    fn resources(&self, size: Size) -> ProfileResources {
        self.evidence.gpu[size].resources
    }

    /// Whether `larger` has less than [`NARROW_SPAN`] times the SMs of `smaller`, so that the two say nothing of a
    /// curve's shape.
    fn are_close(&self, smaller: Size, larger: Size) -> bool {
        self.resources(larger).sms < NARROW_SPAN * self.resources(smaller).sms
    }

    /// Returns the expected change in log time from one size to another under a `load`, and its bound. If the load has
    /// an activity, the bound is widened by how often such bounds failed at this site, up to [`BEYOND_LINEAR`] times
    /// linear scaling. If it has none, the bound on a move down to one compute slice allows for scaling that is worse
    /// than linear.
    fn time_change_between(&self, load: LoadRange, from: Size, to: Size) -> TimeChange {
        let from = &self.evidence.gpu[from];
        let to = &self.evidence.gpu[to];
        let caution = caution(self.confidence);
        let mut change = time_change(load, from.resources, to.resources, self.confidence);
        if load.typical.busy().is_some() {
            let linear = from.resources.log_loss(to.resources);
            let widened = change.bound + self.widening * linear * caution;
            change.bound = widened.min(linear + BEYOND_LINEAR.ln());
        } else if to.compute_slices == 1 && from.compute_slices > 1 {
            change.bound += BEYOND_LINEAR.ln() * caution;
        }
        change
    }

    /// Returns the least activity on the smallest measured size that explains how much faster the next size is, from 0
    /// (no faster) to 1 (faster in proportion to its SMs). The load is unknown with fewer than two points, or if those
    /// two sizes are close. The points must be sorted by size, smallest first.
    fn load_by_slope(&self, smallest_first: &[MeasuredPoint]) -> DeviceLoad {
        let [smallest, next, ..] = smallest_first else {
            return DeviceLoad::default();
        };
        if self.are_close(smallest.size, next.size) {
            return DeviceLoad::default();
        }
        let more_sms = self.resources(next.size).sms / self.resources(smallest.size).sms;
        let slope = (smallest.log_time - next.log_time) / more_sms.ln();
        let used = slope.clamp(0.0, 1.0);
        DeviceLoad {
            sm: Some(used),
            engine: Some(used),
            dram: None,
            need: Some(SmNeed::exactly(used)),
        }
    }

    /// Returns the load on the `smallest` measured size, raised to what the speed-up on the next size implies. Returns
    /// an unknown load if an unfinished run on a still smaller size already took longer than that load predicts, since
    /// the counters then do not describe this job.
    fn believable_load(
        &self,
        timings: &Timings,
        smallest: Size,
        on_smallest: &SizeMeasurement,
    ) -> LoadRange {
        let by_slope = self.load_by_slope(&timings.points());
        let load = self.evidence.load(smallest).at_least(by_slope);
        for smaller in self.evidence.gpu.sizes().filter(|size| *size < smallest) {
            let Some(floor) = timings.floors[smaller] else {
                continue;
            };
            let allowed = self
                .estimate_by_load(on_smallest, load, smallest, smaller)
                .bound;
            if floor > on_smallest.median && floor > allowed {
                return LoadRange::default();
            }
        }
        load
    }

    /// Turns a size's measurement into an estimate. More runs narrow the bound on the median, but not the bound on one
    /// run. A measurement that was filled in from another metric or from outdated runs gets the basis `Curve`.
    fn as_measured(&self, measured: &SizeMeasurement) -> Estimate {
        let runs = measured.runs.len().max(1) as f64;
        let noise_of_median = (measured.noise_scale / runs.sqrt()).max(REPEAT_SCALE);
        Estimate {
            median: measured.median,
            median_bound: measured.median + self.margin_for(noise_of_median),
            bound: measured.median + self.margin_for(measured.noise_scale),
            basis: if measured.is_direct {
                Basis::Measured
            } else {
                Basis::Curve
            },
        }
    }

    /// Estimates the log time on size `to`, from the time `measured` on size `from` and the `load` there. If the load
    /// is unknown, scaling is assumed to be linear.
    fn estimate_by_load(
        &self,
        measured: &SizeMeasurement,
        load: LoadRange,
        from: Size,
        to: Size,
    ) -> Estimate {
        let change = self.time_change_between(load, from, to);
        Estimate {
            median: measured.median + change.expected,
            median_bound: measured.median + change.bound + self.repeat_noise(),
            bound: measured.median + change.bound + self.margin_for(measured.noise_scale),
            basis: basis_of(load.typical),
        }
    }

    /// Estimates the log time on an unmeasured size from the fitted curve. If the job's repeats vary more than usual on
    /// any measured size, the bound on one run is widened by as much.
    fn read_off_curve(&self, posterior: &Posterior, timings: &Timings, size: Size) -> Estimate {
        let extra_variance = timings
            .measured()
            .map(|(_, measured)| measured.noise_scale.powi(2) - REPEAT_SCALE.powi(2))
            .fold(0.0, f64::max);
        let mut estimate = posterior.estimate(size, self.confidence);
        let margin_of_curve = estimate.median_bound - estimate.median;
        let margin_of_repeats = self.margin_for(extra_variance.sqrt());
        estimate.bound = estimate.median + margin_of_curve.hypot(margin_of_repeats);
        estimate
    }

    /// Converts each run's log time to `size` by the run's own load, and returns the median of those times. The bound
    /// is the quantile of the runs' bounds at the forecaster's confidence, plus the usual noise. `runs` must not be
    /// empty.
    fn estimate_from_each_run(&self, size: Size, runs: &[RunWithLoad], basis: Basis) -> Estimate {
        let (times, bounds): (Vec<_>, Vec<_>) = runs
            .iter()
            .map(|run| {
                let change = self.time_change_between(LoadRange::exactly(run.load), run.size, size);
                (run.log_time + change.expected, run.log_time + change.bound)
            })
            .unzip();
        let median = Sorted::new(times).map_or(0.0, |times| times.median());
        // At a confidence of one half, a bound is the median itself.
        let asks_for_margin = error_quantile(self.confidence) > 0.0;
        let mut slow_run = median;
        if asks_for_margin && let Some(bounds) = Sorted::new(bounds) {
            slow_run = bounds.above(self.confidence).max(median);
        }
        Estimate::with_one_bound(median, slow_run + self.repeat_noise(), basis)
    }
}
