//! Which runs show how much power a board can draw. The highest such draw stands in for a cap that no source reports.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use super::{Outcome, Run, period::DAY_MS};
use crate::hardware::{FULL, Gpu};

/// A job that is at least this busy may reach its board's limit. The figure is a judgement.
const BUSY: f64 = 0.8;
/// Caps differ between nodes and change over time, so a draw speaks only for its own node, and for this many days
/// either side. The figure is a judgement.
const NEAR_DAYS: i64 = 3;

/// Returns a board's draw or limit, or None if no board could have it.
pub(crate) fn possible_watts(watts: f64) -> Option<f64> {
    (watts > 0.0 && watts < 5000.0).then_some(watts)
}

/// The mean watts of a busy job that had one whole GPU. None for any other run, or if its power or activity is unknown.
fn busy_draw(run: &Run) -> Option<f64> {
    let watts = possible_watts(run.power_w.get()?)?;
    let is_busy = [run.sm_active, run.gr_engine_active]
        .iter()
        .filter_map(|reading| reading.get())
        .any(|part| part >= BUSY);
    // The mean of a job that is still running may yet fall.
    let is_whole_job = run.profile == FULL && run.devices() == 1 && run.outcome != Outcome::Running;
    (is_busy && is_whole_job).then_some(watts)
}

fn lacks_limit(run: &Run) -> bool {
    run.power_w.get().is_some() && run.power_limit_w.get().is_none()
}

/// Where and when a job ran, as closely as is needed to tell which cap it was under. Runs that name no node count as
/// being on one node, and undated runs as being on one day.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct NodeDay {
    node: Option<ArcStr>,
    day: i64,
}

impl NodeDay {
    fn of(run: &Run) -> Self {
        Self {
            node: run.node.clone(),
            day: run.started_at.map_or(0, |start| start / DAY_MS),
        }
    }

    fn shifted(&self, days: i64) -> Self {
        Self {
            node: self.node.clone(),
            day: self.day + days,
        }
    }
}

/// For each node and day with a run that has a power reading but no limit, the most that a busy job drew there.
/// That is None where no such run was busy.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct HighestDraws(BTreeMap<NodeDay, Option<f64>>);

impl HighestDraws {
    pub fn add_run(&mut self, run: &Run) {
        if lacks_limit(run) {
            self.add(NodeDay::of(run), busy_draw(run));
        }
    }

    pub fn add_all(&mut self, others: &Self) {
        for (place, watts) in &others.0 {
            self.add(place.clone(), *watts);
        }
    }

    fn add(&mut self, place: NodeDay, watts: Option<f64>) {
        let highest = self.0.entry(place).or_default();
        *highest = [*highest, watts].into_iter().flatten().reduce(f64::max);
    }

    /// The most that a busy job drew on the same node within a few days. None if there was no such job.
    fn near(&self, place: &NodeDay) -> Option<f64> {
        let days = place.shifted(-NEAR_DAYS)..=place.shifted(NEAR_DAYS);
        let draws = self.0.range(days).filter_map(|(_, watts)| *watts);
        draws.reduce(f64::max)
    }

    /// Returns the limits for the runs behind `wanted`, which were on `gpu`: the highest draw near each, or the
    /// catalog's limit if that is lower. A run gets none if either is unknown, or the draw is impossible for the model.
    pub fn stand_in_limits<'a>(
        &self,
        gpu: &Gpu,
        wanted: impl Iterator<Item = &'a Self>,
    ) -> StandInLimits {
        let mut limits_w = BTreeMap::new();
        for place in wanted.flat_map(|draws| draws.0.keys()) {
            if let Some(range) = gpu.power_w
                && let Some(highest) = self.near(place)
                && range.is_possible(highest)
            {
                // Where a model's boards differ, the job may have had the one with the lowest limit.
                limits_w.insert(place.clone(), highest.min(range.limit_w()));
            }
        }
        StandInLimits(limits_w)
    }
}

/// The power limits to assume for one workload's runs that report none.
#[derive(Debug, PartialEq)]
pub(crate) struct StandInLimits(BTreeMap<NodeDay, f64>);

impl StandInLimits {
    pub fn fill_in(&self, runs: &mut [Run]) {
        for run in runs.iter_mut().filter(|run| lacks_limit(run)) {
            run.power_limit_w = self.0.get(&NodeDay::of(run)).copied().into();
        }
    }
}
