//! How much of its SMs a job needs, by whichever counters one run has.
//!
//! Activity says for how long SMs had something to do, and power says how hard they worked at it.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{
    hardware::{FULL, Gpu},
    model::{Outcome, Run},
};

/// The bound from engine activity `e` alone is for a need of `e * (0.75 + 0.4 * e)`. It is set by the A100's real
/// slices, on which a rule fitted to the H200 missed 7% of targets.
const ENGINE_BOUND: [f64; 2] = [0.75, 0.4];

static FITTED: LazyLock<Rules> = LazyLock::new(|| {
    toml::from_str(include_str!("need.toml")).expect("the embedded rules are valid")
});

/// The part of its SMs without which a job would be slower, from 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Need {
    pub likely: f64,
    pub at_most: f64,
}

/// A weighted sum of activity and power.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    pub activity: f64,
    pub power: f64,
    /// The bound is for this many times the likely need.
    pub margin: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    sm_and_power: Rule,
    engine_and_power: Rule,
}

/// The readings that a need is taken from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Readings {
    SmAndPower { sm: f64, power: f64 },
    Sm(f64),
    EngineAndPower { engine: f64, power: f64 },
    Engine(f64),
}

/// The limit that a run's source reports. Failing that, the site's highest draw shows how far a cap lets a job go.
fn power_limit_w(gpu: &Gpu, run: &Run) -> Option<f64> {
    if let Some(reported) = run.power_limit_w.get() {
        return Some(reported);
    }
    let range = gpu.power_w?;
    let highest = gpu
        .highest_draw_w
        .filter(|watts| range.is_possible(*watts))?;
    // Where a model's boards differ, the job may have had the one with the lowest limit.
    Some(highest.min(range.limit_w()))
}

/// Power is the whole board's, and its mean. A running job's counters are those of its busiest minutes.
fn own_power(gpu: &Gpu, run: &Run) -> Option<f64> {
    let has_the_board =
        run.profile == FULL && run.devices() == 1 && run.clients <= Some(1) && !run.shares_device();
    if !has_the_board || run.outcome == Outcome::Running {
        return None;
    }
    gpu.power_w?
        .part(run.power_w.get()?, power_limit_w(gpu, run)?)
}

impl Readings {
    /// The best that a run has.
    pub fn of(gpu: &Gpu, run: &Run) -> Option<Self> {
        Some(
            match (
                run.sm_active.get(),
                run.gr_engine_active.get(),
                own_power(gpu, run),
            ) {
                (Some(sm), _, Some(power)) => Self::SmAndPower { sm, power },
                (Some(sm), _, None) => Self::Sm(sm),
                (None, Some(engine), Some(power)) => Self::EngineAndPower { engine, power },
                (None, Some(engine), None) => Self::Engine(engine),
                (None, None, _) => return None,
            },
        )
    }

    pub fn need(self) -> Need {
        match self {
            Self::SmAndPower { sm, power } => FITTED.sm_and_power.need(sm, power),
            Self::EngineAndPower { engine, power } => FITTED.engine_and_power.need(engine, power),
            Self::Sm(sm) => Need::exactly(sm),
            // A job with gaps between its kernels tends to have small kernels too.
            Self::Engine(engine) => Need {
                likely: engine * engine,
                at_most: (engine * (ENGINE_BOUND[0] + ENGINE_BOUND[1] * engine)).min(1.0),
            },
        }
    }
}

impl Rule {
    /// A job cannot need SMs for longer than it keeps them active.
    pub fn need(&self, activity: f64, power: f64) -> Need {
        let likely = self.activity * activity + self.power * power;
        Need {
            likely: likely.min(activity),
            at_most: (self.margin * likely).min(activity),
        }
    }
}

impl Need {
    pub fn exactly(part: f64) -> Self {
        Self {
            likely: part,
            at_most: part,
        }
    }

    pub fn at_least(self, other: Self) -> Self {
        Self {
            likely: self.likely.max(other.likely),
            at_most: self.at_most.max(other.at_most),
        }
    }

    /// Tensor cores that are at work, and warps that are resident, take SMs whatever else was read.
    pub fn with_floor(self, run: &Run) -> Self {
        let floors = [run.tensor_active, run.sm_occupancy]
            .into_iter()
            .filter_map(|reading| reading.get());
        floors.map(Self::exactly).fold(self, Self::at_least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::tests::{A100, runs};

    fn readings(columns: &str, cells: &str) -> Readings {
        let table = format!("gr_engine_active,power_limit_w,power_w,{columns}; 0.5,250,{cells}");
        Readings::of(&A100.gpu, &runs(&table)[0]).unwrap()
    }

    #[test]
    fn power_counts_only_where_it_is_the_jobs_own() {
        assert_eq!(
            readings("profile", "250,full"),
            Readings::EngineAndPower {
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
            assert_eq!(readings(columns, cells), Readings::Engine(0.5), "{cells}");
        }
    }

    #[test]
    fn power_is_held_against_the_reported_limit_or_else_the_sites_highest_draw() {
        let power = |limit: &str, highest_draw_w: Option<f64>| {
            let mut gpu = Gpu::clone(&A100.gpu);
            gpu.highest_draw_w = highest_draw_w;
            own_power(
                &gpu,
                &runs(&format!("profile,power_w,power_limit_w; full,83,{limit}"))[0],
            )
        };
        // This model idles at 33 W.
        assert_eq!(
            [
                power("133", None),
                power("133", Some(233.0)),
                power("", Some(133.0))
            ],
            [Some(0.5); 3]
        );
        assert_eq!(
            [
                power("", None),
                power("", Some(9999.0)),
                power("0", Some(133.0))
            ],
            [None; 3]
        );
    }

    #[test]
    fn low_power_lowers_the_need_but_not_below_the_tensor_cores_use() {
        let need = |power| Readings::SmAndPower { sm: 0.6, power }.need();
        assert!(need(0.1).at_most < 0.35 && need(1.0) == Need::exactly(0.6));
        assert_eq!(
            need(0.1).with_floor(&runs("profile,tensor_active; full,0.5")[0]),
            Need::exactly(0.5)
        );
    }
}
