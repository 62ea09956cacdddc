//! How much of its SMs a job needs, by whichever counters one run has. It knows nothing of other runs or sizes.
//!
//! Activity says for how long SMs had something to do, and power says how hard they worked at it.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{
    hardware::{FULL, Gpu},
    model::{Outcome, Run},
};

/// The bound from engine activity `e` alone is for a need of `e * (BASE + SLOPE * e)`. The two are set by the A100's
/// real slices, on which a rule fitted to the H200 missed 7% of targets.
const ENGINE_BOUND_BASE: f64 = 0.75;
const ENGINE_BOUND_SLOPE: f64 = 0.4;

static FITTED: LazyLock<FittedNeedRules> = LazyLock::new(|| {
    toml::from_str(include_str!("need.toml")).expect("the embedded rules are valid")
});

/// The part of its SMs without which a job would be slower, from 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct SmNeed {
    pub likely: f64,
    pub at_most: f64,
}

impl SmNeed {
    pub fn exactly(part: f64) -> Self {
        Self {
            likely: part,
            at_most: part,
        }
    }

    /// Raises the likely need and its bound each to `other`'s, where that is higher.
    pub fn at_least(self, other: Self) -> Self {
        Self {
            likely: self.likely.max(other.likely),
            at_most: self.at_most.max(other.at_most),
        }
    }

    /// Raises the need to a run's tensor activity and its occupancy, where those were read. Tensor cores that are at
    /// work, and warps that are resident, take SMs whatever the other counters say.
    pub fn with_floor(mut self, run: &Run) -> Self {
        for reading in [run.tensor_active, run.sm_occupancy] {
            if let Some(floor) = reading.get() {
                self = self.at_least(Self::exactly(floor));
            }
        }
        self
    }
}

/// Gives a need as a weighted sum of activity and power.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NeedRule {
    /// The weight of activity.
    pub activity: f64,
    /// The weight of power.
    pub power: f64,
    /// The bound is for this many times the likely need.
    pub margin: f64,
}

impl NeedRule {
    /// Returns the fraction of its SMs that a job needs, as a weighted sum of its `activity` and `power`, each from 0
    /// to 1. Neither the likely need nor its bound is above the activity, since a job cannot need SMs for longer than
    /// it keeps them active.
    pub fn need(&self, activity: f64, power: f64) -> SmNeed {
        let likely = self.activity * activity + self.power * power;
        SmNeed {
            likely: likely.min(activity),
            at_most: (self.margin * likely).min(activity),
        }
    }
}

/// The contents of need.toml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FittedNeedRules {
    sm_and_power: NeedRule,
    engine_and_power: NeedRule,
}

/// The readings that a need is taken from, each from 0 to 1. The variant that tells the need best is first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum NeedReadings {
    SmAndPower { sm: f64, power: f64 },
    Sm(f64),
    EngineAndPower { engine: f64, power: f64 },
    Engine(f64),
}

impl NeedReadings {
    /// Returns the best readings of a run for telling its need for SMs: SM activity, or else engine activity, together
    /// with power if that is known and is the job's own. None if the run has neither activity.
    pub fn of(gpu: &Gpu, run: &Run) -> Option<Self> {
        let sm = run.sm_active.get();
        let engine = run.gr_engine_active.get();
        match (sm, engine, own_power(gpu, run)) {
            (Some(sm), _, Some(power)) => Some(Self::SmAndPower { sm, power }),
            (Some(sm), _, None) => Some(Self::Sm(sm)),
            (None, Some(engine), Some(power)) => Some(Self::EngineAndPower { engine, power }),
            (None, Some(engine), None) => Some(Self::Engine(engine)),
            (None, None, _) => None,
        }
    }

    /// Returns the fraction of its SMs that a job with these readings needs. Readings with power go through the fitted
    /// rules, SM activity alone is taken as it is, and engine activity alone is squared.
    pub fn need(self) -> SmNeed {
        match self {
            Self::SmAndPower { sm, power } => FITTED.sm_and_power.need(sm, power),
            Self::EngineAndPower { engine, power } => FITTED.engine_and_power.need(engine, power),
            Self::Sm(sm) => SmNeed::exactly(sm),
            // A job with gaps between its kernels tends to have small kernels too.
            Self::Engine(engine) => SmNeed {
                likely: engine * engine,
                at_most: (engine * (ENGINE_BOUND_BASE + ENGINE_BOUND_SLOPE * engine)).min(1.0),
            },
        }
    }
}

/// Returns a run's power draw, from 0 at idle to 1 at the limit. None unless the run was one process that had one whole
/// GPU to itself, and has ended. Also None if the draw, the limit or the model's range is unknown, or the draw is
/// impossible.
fn own_power(gpu: &Gpu, run: &Run) -> Option<f64> {
    // Power is read for the whole board.
    let is_one_process = run.clients.unwrap_or(1) <= 1;
    let has_the_board =
        run.profile == FULL && run.devices() == 1 && is_one_process && !run.shares_device();
    if !has_the_board {
        return None;
    }
    // Power is a mean over the whole run, but a running job's activity is that of its busiest minutes.
    if run.outcome == Outcome::Running {
        return None;
    }
    let range = gpu.power_w?;
    range.part(run.power_w.get()?, run.power_limit_w.get()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::tests::{A100, runs};

    fn readings(columns: &str, cells: &str) -> NeedReadings {
        let table = format!("gr_engine_active,power_limit_w,power_w,{columns}; 0.5,250,{cells}");
        NeedReadings::of(&A100.gpu, &runs(&table)[0]).unwrap()
    }

    #[test]
    fn power_counts_only_where_it_is_the_jobs_own() {
        assert_eq!(
            readings("profile", "250,full"),
            NeedReadings::EngineAndPower {
                engine: 0.5,
                power: 1.0
            }
        );
        for (columns, cells) in [
            ("profile", "250,3g.20gb"),
            ("profile", "20,full"),
            ("profile", "9999,full"),
            ("profile,co_running", "250,full,1"),
            ("profile,held_part", "250,full,0.5"),
            ("profile,outcome", "250,full,running"),
        ] {
            assert_eq!(
                readings(columns, cells),
                NeedReadings::Engine(0.5),
                "{cells}"
            );
        }
    }

    #[test]
    fn power_is_held_against_the_limit() {
        let power = |limit: &str| {
            let table = format!("profile,power_w,power_limit_w; full,83,{limit}");
            own_power(&A100.gpu, &runs(&table)[0])
        };
        // This model idles at 33 W, so 83 W is halfway to 133 W.
        assert_eq!(power("133"), Some(0.5));
        assert_eq!(power(""), None);
        assert_eq!(power("0"), None);
    }

    #[test]
    fn low_power_lowers_the_need_but_not_below_the_tensor_cores_use() {
        let need = |power| NeedReadings::SmAndPower { sm: 0.6, power }.need();
        assert!(need(0.1).at_most < 0.35);
        assert_eq!(need(1.0), SmNeed::exactly(0.6));

        let uses_tensor_cores = &runs("profile,tensor_active; full,0.5")[0];
        assert_eq!(
            need(0.1).with_floor(uses_tensor_cores),
            SmNeed::exactly(0.5)
        );
    }
}
