//! Fits the rules that use power to the table in data/h200, and scores them on families that they were not fitted to.
//! It knows nothing of files, or of the rules that are built in.

use itertools::Itertools;
use linfa::{Dataset, traits::Fit};
use linfa_linear::LinearRegression;
use ndarray::{Array1, Array2};
use serde::Deserialize;

use super::counters::{CHECKED_AT, need_behind, time_change};
use crate::{
    hardware::{Gpu, Profile, ProfileResources},
    tuning::{
        Sorted,
        evidence::{
            load::{DeviceLoad, LoadRange},
            need::{NeedRule, SmNeed},
        },
        noise::{REPEAT_SCALE, error_quantile},
    },
};

/// The table's limits on SMs, as the profiles that have as many. Every array of three here is in this order.
const PROFILES: [&str; 3] = ["1g.18gb", "2g.35gb", "4g.71gb"];
const WHOLE: ProfileResources = ProfileResources {
    sms: 1.0,
    bandwidth: 1.0,
};
/// More than the 90% that is promised, since a real slice is harsher than a limit on SMs.
const BOUNDS_TO_HOLD: f64 = 0.93;
/// The limits on slowdown that a rule is scored on.
const TARGETS: [f64; 5] = [1.25, 1.5, 2.0, 3.0, 5.0];
/// The table's timings are rough, so a target is missed only if it is passed by more than this factor.
const TIMING_NOISE: f64 = 1.05;

/// One line of the table: a workload's counters on a whole H200, and how it ran with 16, 32 and 64 SMs.
#[derive(Deserialize)]
pub(crate) struct H200Measurement {
    workload: String,
    sm_active: f64,
    gr_engine_active: f64,
    dram_active: f64,
    sm_occupancy: f64,
    tensor_active: f64,
    power_w: f64,
    slowdown_16: f64,
    slowdown_32: f64,
    slowdown_64: f64,
    dram_active_16: f64,
    dram_active_32: f64,
    dram_active_64: f64,
}

impl H200Measurement {
    /// Returns the workload's slowdown on the three `slices`, which must be those with 16, 32 and 64 SMs, in that
    /// order. The measurements limited only SMs, so a run that used more bandwidth than its slice has is slowed by that
    /// excess too.
    fn slowdowns(&self, slices: [&Profile; 3]) -> [f64; 3] {
        let on = |slice: &Profile, slowdown: f64, dram_active: f64| {
            slowdown * (dram_active / slice.resources.bandwidth).max(1.0)
        };
        let [small, middle, large] = slices;
        [
            on(small, self.slowdown_16, self.dram_active_16),
            on(middle, self.slowdown_32, self.dram_active_32),
            on(large, self.slowdown_64, self.dram_active_64),
        ]
    }
}

/// The counter of activity that a site has.
#[derive(Clone, Copy)]
enum ActivityCounter {
    /// SM activity, which comes with occupancy.
    Sm,
    Engine,
}

/// One workload, as a site with only some of the counters sees it.
struct TrainingWorkload<'a> {
    family: &'a str,
    activity: f64,
    power: f64,
    least_need: f64,
    dram: f64,
    slowdowns: [f64; 3],
}

impl<'a> TrainingWorkload<'a> {
    /// Takes from one row of the table what a site with this activity `counter` would see, and the true slowdowns.
    /// Power becomes a fraction from idle to the limit, and is 0 if the catalog has no range for it or the reading is
    /// outside that range.
    fn new(
        row: &'a H200Measurement,
        counter: ActivityCounter,
        h200: &Gpu,
        slices: [&Profile; 3],
    ) -> Self {
        let activity = match counter {
            ActivityCounter::Sm => row.sm_active,
            ActivityCounter::Engine => row.gr_engine_active,
        };
        let least_need = match counter {
            ActivityCounter::Sm => row.tensor_active.max(row.sm_occupancy),
            ActivityCounter::Engine => row.tensor_active,
        };
        let power = h200
            .power_w
            .and_then(|range| range.part(row.power_w, range.limit_w()));
        Self {
            family: row.workload.split('/').next().unwrap_or_default(),
            activity,
            power: power.unwrap_or(0.0),
            least_need,
            dram: row.dram_active,
            slowdowns: row.slowdowns(slices),
        }
    }
}

/// A workload's true slowdown on one slice, beside what a rule estimates and its bound.
#[derive(Clone, Copy)]
struct CheckedSlowdown {
    real: f64,
    estimate: f64,
    bound: f64,
}

/// Returns the fraction of the real slowdowns that were within their bounds.
fn bounds_held(checked: &[[CheckedSlowdown; 3]]) -> f64 {
    let all = checked.as_flattened();
    let held = all.iter().filter(|each| each.real <= each.bound).count();
    held as f64 / all.len() as f64
}

/// The median relative error of the estimates, or 0 if there are none.
fn median_error(checked: &[[CheckedSlowdown; 3]]) -> f64 {
    let all = checked.as_flattened().iter();
    let errors = all.map(|each| (each.estimate / each.real - 1.0).abs());
    Sorted::new(errors).map_or(0.0, |errors| errors.median())
}

/// How it turns out when each workload gets the smallest slice whose bound meets a target.
struct ChoiceScore {
    /// The part of the targets that are missed.
    missed: f64,
    /// The part of the possible savings that are found.
    savings: f64,
}

/// The workloads that one rule is fitted to.
struct TrainingSet<'a> {
    workloads: Vec<TrainingWorkload<'a>>,
    slices: [&'a Profile; 3],
}

impl TrainingSet<'_> {
    /// Fits the weights of activity and power that predict a workload's need for SMs, by least squares on the need that
    /// its slowdown on the smallest slice implies. The family that is `left_out`, if any, is not used. The margin is
    /// left at 1 for the caller to choose. Fails if too few workloads remain.
    fn fit(&self, left_out: Option<&str>) -> Result<NeedRule, String> {
        let [smallest, ..] = self.slices;
        let mut readings = Vec::new();
        let mut needs = Vec::new();
        for workload in &self.workloads {
            if left_out == Some(workload.family) {
                continue;
            }
            let [on_smallest, ..] = workload.slowdowns;
            readings.push([workload.activity, workload.power]);
            needs.push(need_behind(on_smallest, 1.0 / smallest.resources.sms));
        }
        let fitted = LinearRegression::new()
            .with_intercept(false)
            .fit(&Dataset::new(Array2::from(readings), Array1::from(needs)))
            .map_err(|cause| format!("the table has too few workloads to fit: {cause}"))?;
        Ok(NeedRule {
            activity: fitted.params()[0],
            power: fitted.params()[1],
            margin: 1.0,
        })
    }

    /// Returns, for each of the three slices, a workload's real slowdown beside the estimate and the bound that the
    /// `rule` gives.
    fn check(&self, workload: &TrainingWorkload, rule: NeedRule) -> [CheckedSlowdown; 3] {
        let need = rule
            .need(workload.activity, workload.power)
            .at_least(SmNeed::exactly(workload.least_need));
        let load = LoadRange::exactly(DeviceLoad {
            need: Some(need),
            dram: Some(workload.dram),
            ..DeviceLoad::default()
        });
        std::array::from_fn(|slice| {
            let change = time_change(load, WHOLE, self.slices[slice].resources, CHECKED_AT);
            let bound = change.bound + error_quantile(CHECKED_AT) * REPEAT_SCALE;
            CheckedSlowdown {
                real: workload.slowdowns[slice],
                estimate: change.expected.exp(),
                bound: bound.exp(),
            }
        })
    }

    /// Returns each workload's real slowdowns beside the estimates and bounds of its rule, with the rule's margin
    /// replaced by `margin`. `rules` must have one rule for each workload, in the same order.
    fn check_all(&self, rules: &[NeedRule], margin: f64) -> Vec<[CheckedSlowdown; 3]> {
        let each = self.workloads.iter().zip(rules);
        each.map(|(workload, rule)| self.check(workload, NeedRule { margin, ..*rule }))
            .collect()
    }

    /// Gives each workload the smallest slice whose bound meets a target, for each of the [`TARGETS`]. Returns the
    /// fraction of targets that are really missed, and the fraction of the possible savings that is won. A workload
    /// with no such slice stays on a whole GPU, and neither misses nor saves.
    fn score_choices(&self, checked: &[[CheckedSlowdown; 3]]) -> ChoiceScore {
        let mut missed = 0.0;
        let mut freed = 0.0;
        let mut freeable = 0.0;
        for (on_slices, target) in checked.iter().cartesian_product(TARGETS) {
            let really_meets = |slowdown: &CheckedSlowdown| slowdown.real <= target * TIMING_NOISE;
            if let Some(best) = on_slices.iter().position(really_meets) {
                freeable += 1.0 - self.slices[best].share;
            }
            let Some(chosen) = on_slices.iter().position(|each| each.bound <= target) else {
                continue;
            };
            if really_meets(&on_slices[chosen]) {
                freed += 1.0 - self.slices[chosen].share;
            } else {
                missed += 1.0;
            }
        }
        ChoiceScore {
            missed: missed / (checked.len() * TARGETS.len()) as f64,
            savings: freed / freeable,
        }
    }

    /// Fits a rule to all workloads, and returns it as a line of TOML under a comment with its score. Its margin is the
    /// least, from 1 to 3 in steps of 0.05, at which enough bounds hold when each family is left out of the fit in
    /// turn. Fails if no margin does, or a fit fails.
    fn rule_as_toml(&self, name: &str) -> Result<String, String> {
        let without_own_family: Vec<_> = self
            .workloads
            .iter()
            .map(|workload| self.fit(Some(workload.family)))
            .try_collect()?;
        let is_enough =
            |margin| bounds_held(&self.check_all(&without_own_family, margin)) >= BOUNDS_TO_HOLD;
        let margin = (100..=300)
            .step_by(5)
            .map(|percent| f64::from(percent) / 100.0)
            .find(|margin| is_enough(*margin))
            .ok_or_else(|| format!("no margin makes the bounds of {name} hold"))?;

        let checked = self.check_all(&without_own_family, margin);
        let choices = self.score_choices(&checked);
        let error = 100.0 * median_error(&checked);
        let held = 100.0 * bounds_held(&checked);
        let missed = 100.0 * choices.missed;
        let savings = 100.0 * choices.savings;

        let rule = self.fit(None)?;
        Ok(format!(
            "\n# Each family left out: median error {error:.1}%, bound held {held:.1}%, missed {missed:.1}%, savings {savings:.1}%.\n\
             {name} = {{ activity = {:.2}, power = {:.2}, margin = {margin:.2} }}\n",
            rule.activity, rule.power
        ))
    }
}

/// Fits the two rules that give a need for SMs from power and from SM or engine activity, and returns them as the text
/// of `evidence/need.toml`. Fails if the catalog lacks the H200's profiles, or a rule cannot be fitted.
pub(crate) fn fit(h200: &Gpu, rows: &[H200Measurement]) -> Result<String, String> {
    let [Some(small), Some(middle), Some(large)] = PROFILES.map(|name| h200.profile(name)) else {
        return Err("the catalog lacks the H200's profiles".into());
    };
    let slices = [small, middle, large];
    let seen_with = |counter| TrainingSet {
        workloads: rows
            .iter()
            .map(|row| TrainingWorkload::new(row, counter, h200, slices))
            .collect(),
        slices,
    };
    let by_sm = seen_with(ActivityCounter::Sm).rule_as_toml("sm_and_power")?;
    let by_engine = seen_with(ActivityCounter::Engine).rule_as_toml("engine_and_power")?;
    Ok(format!(
        "# Made by `migtune fit-prior --one-run`, from {} workloads. See docs/model.md.\n{by_sm}{by_engine}",
        rows.len()
    ))
}
