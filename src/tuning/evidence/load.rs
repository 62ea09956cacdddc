//! How busy a workload keeps the size that it runs on, by the counters that can be believed.

use itertools::Itertools;

use super::{
    Evidence,
    need::{Need, Readings},
    seconds,
};
use crate::{
    hardware::{Gpu, Size},
    model::{
        Outcome, Run,
        doubt::{self, DRAM_CEILING},
        run::ENOUGH_ALONE,
    },
    tuning::Sorted,
};

/// The activity of a busy run is this quantile of all runs'.
const BUSY_RUN: f64 = 0.9;
/// A run under this part of the longest is short. It is a judgement.
const SHORT_RUN: f64 = 0.1;
/// Two sources read the same job's engine activity within this factor. It is a judgement.
const ALIKE: f64 = 1.25;
/// Counters speak for a run if they cover this part of it, give or take the scrapes at its two ends.
const COVERED: f64 = 0.8;
const UNSCRAPED_S: f64 = 180.0;
/// A job that is still running may spend this long on loading its data.
const WARM_UP_S: f64 = 600.0;

/// Activity from 0 to 1. Without any, a job is taken to fill whatever it is given.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Load {
    pub sm: Option<f64>,
    pub engine: Option<f64>,
    pub dram: Option<f64>,
    pub need: Option<Need>,
}

/// The loads of several runs on one size.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LoadRange {
    pub typical: Load,
    pub high: Load,
}

/// Whether a run's readings are of only a part of it, or also of an earlier attempt under the same id.
pub(crate) fn is_partly_observed(run: &Run) -> bool {
    let (Some(observed), Some(duration)) = (run.observed_s.get(), run.duration_s.get()) else {
        return false;
    };
    if run.outcome == Outcome::Running {
        return observed < WARM_UP_S;
    }
    observed.min(duration) < COVERED * observed.max(duration) - UNSCRAPED_S
}

impl Load {
    pub fn of(gpu: &Gpu, run: &Run) -> Self {
        if doubt::of_stored_run(gpu, run) || is_partly_observed(run) {
            return Self::default();
        }
        Self {
            sm: run.sm_active.get(),
            engine: run.gr_engine_active.get(),
            dram: run.dram_active.get(),
            need: Readings::of(gpu, run).map(|readings| readings.need().with_floor(run)),
        }
    }

    pub fn busy(&self) -> Option<f64> {
        self.sm.or(self.engine)
    }

    /// SM activity tells the need better, so a run without it counts only if its engine was busier than in those with it.
    fn is_like_a_better_known_run(&self, their_engine: Option<f64>) -> bool {
        self.sm.is_none() && self.engine <= their_engine.map(|engine| ALIKE * engine)
    }

    /// How full the memory bus is.
    pub fn bus(&self) -> Option<f64> {
        self.dram.map(|dram| (dram / DRAM_CEILING).min(1.0))
    }

    /// Raises each known counter to `other`'s.
    pub fn at_least(self, other: Self) -> Self {
        let higher =
            |ours: Option<f64>, other: Option<f64>| ours.map(|ours| ours.max(other.unwrap_or(0.0)));
        Self {
            sm: higher(self.sm, other.sm),
            engine: higher(self.engine, other.engine),
            dram: higher(self.dram, other.dram),
            need: self
                .need
                .map(|ours| other.need.map_or(ours, |other| ours.at_least(other))),
        }
    }
}

/// The runs whose activity is their own, if those had enough of the time. The others' can only overstate it.
pub(crate) fn preferring_own_activity<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let total = |runs: &[&Run]| runs.iter().copied().map(seconds).sum::<f64>();
    let own = runs
        .iter()
        .copied()
        .filter(|run| run.has_own_activity())
        .collect_vec();
    if !own.is_empty() && total(&own) >= ENOUGH_ALONE * total(runs) {
        own
    } else {
        runs.to_vec()
    }
}

impl LoadRange {
    /// Many short runs do not outvote the few that hold the hours.
    pub fn of(gpu: &Gpu, runs: &[&Run]) -> Self {
        let longest = runs.iter().copied().map(seconds).fold(0.0, f64::max);
        let long = runs
            .iter()
            .copied()
            .filter(|run| seconds(run) >= SHORT_RUN * longest)
            .collect_vec();
        let of_all = Self::run_by_run(gpu, runs);
        if 2 * long.len() > runs.len() {
            of_all
        } else {
            of_all.at_least(Self::run_by_run(gpu, &long).typical)
        }
    }

    fn run_by_run(gpu: &Gpu, runs: &[&Run]) -> Self {
        let loads = preferring_own_activity(runs)
            .into_iter()
            .map(|run| Load::of(gpu, run))
            .collect_vec();
        let may_read_low = runs
            .first()
            .is_some_and(|run| doubt::may_read_low(Some(gpu), &run.profile, None));
        let believed = |read: &dyn Fn(&Load) -> Option<f64>| {
            let readings = loads.iter().filter_map(read);
            let highest = readings.clone().fold(0.0, f64::max);
            Sorted::new(
                readings
                    .filter(|reading| !(may_read_low && doubt::is_far_below(*reading, highest))),
            )
        };
        let (sm, engine, dram) = (
            believed(&|load| load.sm),
            believed(&|load| load.engine),
            believed(&|load| load.dram),
        );
        let better_known = loads
            .iter()
            .filter(|load| load.sm.is_some())
            .filter_map(|load| load.engine)
            .reduce(f64::max);
        let need = |load: &Load| {
            load.need
                .filter(|_| !load.is_like_a_better_known_run(better_known))
        };
        let needs = believed(&|load| Some(need(load)?.likely))
            .zip(believed(&|load| Some(need(load)?.at_most)));
        let pick = |quantile: fn(&Sorted) -> f64| Load {
            sm: sm.as_ref().map(quantile),
            engine: engine.as_ref().map(quantile),
            dram: dram.as_ref().map(quantile),
            need: needs.as_ref().map(|(likely, at_most)| Need {
                likely: quantile(likely),
                at_most: quantile(at_most),
            }),
        };
        Self {
            typical: pick(Sorted::median),
            high: pick(|readings| readings.above(BUSY_RUN)),
        }
    }

    pub fn exactly(load: Load) -> Self {
        Self {
            typical: load,
            high: load,
        }
    }

    pub fn at_least(self, other: Load) -> Self {
        Self {
            typical: self.typical.at_least(other),
            high: self.high.at_least(other),
        }
    }
}

impl Evidence<'_> {
    /// Whether its load is that of its time alone, though it spent much of its time in company, and may have worked then.
    pub fn rests_on_time_alone(&self) -> bool {
        let shared = self.all().filter(|run| run.shares_device());
        let in_company: f64 = shared
            .map(|run| seconds(run) - run.alone_s.get().unwrap_or(0.0))
            .sum();
        in_company > ENOUGH_ALONE * self.all().map(seconds).sum::<f64>()
            && preferring_own_activity(&self.all().collect_vec())
                .iter()
                .all(|run| run.has_own_activity())
    }

    /// A job is at least as busy on a size as on any larger one.
    pub fn load(&self, size: Size) -> LoadRange {
        let on =
            |size| *self.loads[size].get_or_init(|| LoadRange::of(self.gpu, &self.working(size)));
        let larger = self
            .gpu
            .sizes()
            .filter(|other| *other > size && !self.runs[*other].is_empty());
        larger.fold(on(size), |load, other| load.at_least(on(other).typical))
    }
}
