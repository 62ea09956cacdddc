//! How busy a workload keeps the size that it runs on, by the counters that can be believed.
//! It knows nothing of measured speeds, or of confidence.

use itertools::Itertools;

use super::{
    need::{NeedReadings, SmNeed},
    weight_s,
};
use crate::{
    hardware::{Gpu, ProfileResources},
    model::{
        Outcome, Run,
        doubt::{self, DRAM_CEILING},
        run::ENOUGH_ALONE,
    },
    tuning::Sorted,
};

/// The activity of a busy run is this quantile of all runs'.
const BUSY_RUN: f64 = 0.9;
/// A run under this part of the longest is short. The figure is a judgement.
const SHORT_RUN: f64 = 0.1;
/// Two sources read the same job's engine activity within this factor. The figure is a judgement.
const ALIKE: f64 = 1.25;
/// Counters speak for a run if they cover this part of it, give or take the scrapes at its two ends.
const COVERED: f64 = 0.8;
const UNSCRAPED_S: f64 = 180.0;
/// A job that is still running may spend this long on loading its data.
const WARM_UP_S: f64 = 600.0;

/// Whether a run's readings may not describe the whole run. For a running job, that is so until it has been observed
/// for [`WARM_UP_S`]. For an ended one, it is so if the observed time is clearly shorter than its duration, or clearly
/// longer, as when it includes an earlier attempt. False if either time is unknown.
pub(crate) fn is_partly_observed(run: &Run) -> bool {
    let (Some(observed), Some(duration)) = (run.observed_s.get(), run.duration_s.get()) else {
        return false;
    };
    if run.outcome == Outcome::Running {
        return observed < WARM_UP_S;
    }
    observed.min(duration) < COVERED * observed.max(duration) - UNSCRAPED_S
}

/// Returns the runs whose counters show this job's activity alone, if they hold at least [`ENOUGH_ALONE`] of all runs'
/// time. Otherwise returns all runs, since the counters of a shared device can only overstate a job's activity.
pub(crate) fn preferring_own_activity<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let total_s = |runs: &[&Run]| runs.iter().copied().map(weight_s).sum::<f64>();
    let own = runs
        .iter()
        .copied()
        .filter(|run| run.has_own_activity())
        .collect_vec();
    if !own.is_empty() && total_s(&own) >= ENOUGH_ALONE * total_s(runs) {
        own
    } else {
        runs.to_vec()
    }
}

/// Returns the expected factor on a job's time when a resource becomes `shrink` times smaller. `used` is how busy the
/// job kept that resource: at 0 the factor is 1, and at 1 it is `shrink`.
pub(crate) fn expected_time_factor(used: f64, shrink: f64) -> f64 {
    (1.0 - used * used + (used * shrink).powi(2)).sqrt()
}

/// How busy a job keeps its device, from 0 to 1. None is a counter that was not read, or cannot be believed.
/// Without any, a job is taken to fill whatever it is given.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct DeviceLoad {
    pub sm: Option<f64>,
    pub engine: Option<f64>,
    pub dram: Option<f64>,
    pub need: Option<SmNeed>,
}

impl DeviceLoad {
    /// Returns a run's activity counters, and the need for SMs that they imply. A counter that was not read is None,
    /// and all are None if the run's counters are doubtful or cover only a part of it.
    pub fn of(gpu: &Gpu, run: &Run) -> Self {
        if doubt::of_stored_run(gpu, run) || is_partly_observed(run) {
            return Self::default();
        }
        let need = NeedReadings::of(gpu, run).map(|readings| readings.need().with_floor(run));
        Self {
            sm: run.sm_active.get(),
            engine: run.gr_engine_active.get(),
            dram: run.dram_active.get(),
            need,
        }
    }

    /// SM activity, or engine activity where that is unknown. None if both are.
    pub fn busy(&self) -> Option<f64> {
        self.sm.or(self.engine)
    }

    /// How full the memory bus is. None without DRAM activity.
    pub fn bus(&self) -> Option<f64> {
        self.dram.map(|dram| (dram / DRAM_CEILING).min(1.0))
    }

    /// Raises each known counter to `other`'s. An unknown counter stays unknown.
    pub fn at_least(self, other: Self) -> Self {
        let raised = |ours: Option<f64>, theirs: Option<f64>| match (ours, theirs) {
            (Some(ours), Some(theirs)) => Some(ours.max(theirs)),
            _ => ours,
        };
        let need = match (self.need, other.need) {
            (Some(ours), Some(theirs)) => Some(ours.at_least(theirs)),
            _ => self.need,
        };
        Self {
            sm: raised(self.sm, other.sm),
            engine: raised(self.engine, other.engine),
            dram: raised(self.dram, other.dram),
            need,
        }
    }

    /// Predicts what these counters, read on a size with the resources `from`, would read on a size with the resources
    /// `to`. On a smaller size they rise towards 1. An unknown counter stays unknown.
    pub fn converted_to_size(self, from: ProfileResources, to: ProfileResources) -> Self {
        let after = |used: f64, shrink: f64| used * shrink / expected_time_factor(used, shrink);
        let by_sms = |used: f64| after(used, from.sms / to.sms);
        let by_bandwidth = |used: f64| after(used, from.bandwidth / to.bandwidth);
        Self {
            sm: self.sm.map(by_sms),
            engine: self.engine.map(by_sms),
            dram: self.dram.map(by_bandwidth),
            need: self.need.map(|need| SmNeed {
                likely: by_sms(need.likely),
                at_most: by_sms(need.at_most),
            }),
        }
    }

    /// Returns this run's need for SMs, or None if it is unknown or other runs tell it better. A need from SM activity
    /// always counts. One from engine activity alone is dropped, unless that activity is clearly above
    /// `engine_beside_sm`: the highest engine activity of the runs that also have SM activity, which is None if there
    /// are none.
    fn need_unless_known_better(&self, engine_beside_sm: Option<f64>) -> Option<SmNeed> {
        if self.sm.is_some() {
            return self.need;
        }
        let engine = self.engine?;
        match engine_beside_sm {
            Some(theirs) if engine <= ALIKE * theirs => None,
            _ => self.need,
        }
    }
}

/// The believable readings of each counter, over several runs on one size. None is a counter that no run has.
struct CounterSamples {
    sm: Option<Sorted>,
    engine: Option<Sorted>,
    dram: Option<Sorted>,
    likely_need: Option<Sorted>,
    most_need: Option<Sorted>,
}

/// Returns the readings, sorted. If this GPU's counters `may_read_low`, the readings far below the highest are left
/// out. None if there are no readings.
fn believable_readings(
    readings: impl Iterator<Item = f64> + Clone,
    may_read_low: bool,
) -> Option<Sorted> {
    if !may_read_low {
        return Sorted::new(readings);
    }
    let highest = readings.clone().fold(0.0, f64::max);
    Sorted::new(readings.filter(|reading| !doubt::is_far_below(*reading, highest)))
}

impl CounterSamples {
    /// Collects the believable readings of each counter from runs that must all be on one size, preferring the runs
    /// whose activity is their own. A counter that no run has is None.
    fn of(gpu: &Gpu, runs: &[&Run]) -> Self {
        let loads = preferring_own_activity(runs)
            .into_iter()
            .map(|run| DeviceLoad::of(gpu, run))
            .collect_vec();
        let may_read_low = runs
            .first()
            .is_some_and(|run| doubt::may_read_low(Some(gpu), &run.profile, None));
        let engine_beside_sm = loads
            .iter()
            .filter(|load| load.sm.is_some())
            .filter_map(|load| load.engine)
            .reduce(f64::max);
        let needs = loads
            .iter()
            .filter_map(|load| load.need_unless_known_better(engine_beside_sm));
        Self {
            sm: believable_readings(loads.iter().filter_map(|load| load.sm), may_read_low),
            engine: believable_readings(loads.iter().filter_map(|load| load.engine), may_read_low),
            dram: believable_readings(loads.iter().filter_map(|load| load.dram), may_read_low),
            likely_need: believable_readings(needs.clone().map(|need| need.likely), may_read_low),
            most_need: believable_readings(needs.map(|need| need.at_most), may_read_low),
        }
    }

    /// Returns the load that has every counter at one `quantile` of its readings. A counter without readings stays
    /// unknown.
    fn load_at(&self, quantile: fn(&Sorted) -> f64) -> DeviceLoad {
        let need = match (&self.likely_need, &self.most_need) {
            (Some(likely), Some(at_most)) => Some(SmNeed {
                likely: quantile(likely),
                at_most: quantile(at_most),
            }),
            _ => None,
        };
        DeviceLoad {
            sm: self.sm.as_ref().map(quantile),
            engine: self.engine.as_ref().map(quantile),
            dram: self.dram.as_ref().map(quantile),
            need,
        }
    }
}

/// The loads of a typical run and of a busy run, on one size.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LoadRange {
    pub typical: DeviceLoad,
    pub high: DeviceLoad,
}

impl LoadRange {
    /// Returns the typical (median) and the high load of runs on one size, with each run counting once. If at least
    /// half of the runs are short beside the longest, both loads are raised to the median of the long runs, which hold
    /// most of the hours. A counter that no run has stays unknown.
    pub fn of(gpu: &Gpu, runs: &[&Run]) -> Self {
        let samples = CounterSamples::of(gpu, runs);
        let of_all = Self {
            typical: samples.load_at(Sorted::median),
            high: samples.load_at(|readings| readings.above(BUSY_RUN)),
        };
        let longest_s = runs.iter().copied().map(weight_s).fold(0.0, f64::max);
        let long_runs = runs
            .iter()
            .copied()
            .filter(|run| weight_s(run) >= SHORT_RUN * longest_s)
            .collect_vec();
        let most_are_long = 2 * long_runs.len() > runs.len();
        if most_are_long {
            return of_all;
        }
        of_all.at_least(CounterSamples::of(gpu, &long_runs).load_at(Sorted::median))
    }

    /// The range of runs that all have this load.
    pub fn exactly(load: DeviceLoad) -> Self {
        Self {
            typical: load,
            high: load,
        }
    }

    /// Raises each known counter of both loads to `other`'s.
    pub fn at_least(self, other: DeviceLoad) -> Self {
        Self {
            typical: self.typical.at_least(other),
            high: self.high.at_least(other),
        }
    }
}
