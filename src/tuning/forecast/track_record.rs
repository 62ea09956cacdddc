//! How well the bounds from one whole-GPU run have held at this site, and how much wider they must be.
//! It must not know the bounds that it has widened, or the record would feed on itself.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::counters::{CHECKED_AT, time_change};
use crate::{
    hardware::Size,
    model::display::show_count,
    tuning::{
        Advice,
        evidence::{Evidence, agreement::steady_median, timings::Timings},
        noise::{REPEAT_SCALE, error_quantile},
    },
};

/// A widening goes up in steps of this, so that not every new run changes every bound.
const STEP: f64 = 0.02;

/// Returns how far the workload's time on a slice went past the bound that its whole-GPU counters give, for the worst
/// slice and metric. The excess in log time is divided by the log of the slice's loss of resources, and is negative if
/// every bound held. None if the workload has not worked on a whole GPU, or no slice can be compared with such a bound.
pub(crate) fn overshoot(evidence: &Evidence, all: &[Timings]) -> Option<f64> {
    let gpu = evidence.gpu;
    let ran_on_whole_gpu = gpu[evidence.reference].share >= 1.0;
    if !ran_on_whole_gpu {
        return None;
    }
    gpu.sizes()
        .filter(|size| gpu[*size].share < 1.0 && !evidence.runs[*size].is_empty())
        .cartesian_product(all)
        .filter_map(|(slice, timings)| overshoot_on(slice, timings, evidence))
        .reduce(f64::max)
}

/// Returns how far the log time on one slice went past the bound that the whole GPU's counters give, divided by the log
/// of the slice's loss of resources. The reference size must be the whole GPU.
///
/// Returns None without counters on the whole GPU, or without repeats that agree on both sizes. On the slice, an
/// unfinished run that was already past the bound will do instead.
fn overshoot_on(slice: Size, timings: &Timings, evidence: &Evidence) -> Option<f64> {
    let whole = evidence.reference;
    let on_whole = steady_median(timings, whole)?;
    let load = evidence.load(whole);
    let has_counters = load.typical.busy().is_some();
    if !has_counters {
        return None;
    }
    let from = evidence.gpu[whole].resources;
    let to = evidence.gpu[slice].resources;
    let change = time_change(load, from, to, CHECKED_AT);
    let bound = on_whole + change.bound + error_quantile(CHECKED_AT) * REPEAT_SCALE;
    let on_slice = match (steady_median(timings, slice), timings.floors[slice]) {
        (Some(median), _) => median,
        // A run that timed out can only show that the bound failed.
        (None, Some(floor)) if floor > bound => floor,
        (None, _) => return None,
    };
    Some((on_slice - bound) / from.log_loss(to))
}

/// How the bounds held for the workloads on one GPU model that have run on both a whole GPU and a slice.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) struct TrackRecord {
    pub workloads: usize,
    /// The workloads whose bounds held on every slice that they ran on.
    pub bounds_held: usize,
    /// A bound from counters is multiplied by the slice's loss of SMs or bandwidth, to this power.
    pub widening: f64,
}

impl TrackRecord {
    /// Returns, for each GPU model, how well the bounds held for its workloads. A model gets no record if none of its
    /// workloads could be checked on both a whole GPU and a slice.
    pub fn by_model<'a>(advice: impl Iterator<Item = &'a Advice>) -> BTreeMap<String, Self> {
        let overshoots = advice
            .filter_map(|advice| Some((&advice.gpu, advice.facts.overshoot?)))
            .into_group_map();
        overshoots
            .into_iter()
            .map(|(model, overshoots)| (model.to_string(), Self::of(overshoots)))
            .collect()
    }

    /// Builds the record from each workload's overshoot, which is how far it went past its bound (0 or less if the
    /// bound held). The widening is the least, in whole steps, at which the bounds would have held as often as
    /// promised. One workload may always miss, so a single odd one widens nothing.
    fn of(overshoots: Vec<f64>) -> Self {
        /// A tenth of ten workloads comes out just under 1, and must not be rounded down to 0.
        const ROUNDING: f64 = 1e-9;
        let workloads = overshoots.len();
        let bounds_held = overshoots.iter().filter(|over| **over <= 0.0).count();
        let may_miss = ((workloads as f64 * (1.0 - CHECKED_AT) + ROUNDING) as usize).max(1);
        let mut worst_first = overshoots.into_iter().sorted_by(f64::total_cmp).rev();
        let must_cover = match worst_first.nth(may_miss) {
            Some(overshoot) => overshoot.max(0.0),
            None => 0.0,
        };
        Self {
            workloads,
            bounds_held,
            widening: (must_cover / STEP).ceil() * STEP,
        }
    }

    /// Returns the factor by which this `widening` multiplies a bound, for a slice with an eighth of the GPU.
    pub fn factor_on_an_eighth(widening: f64) -> f64 {
        8_f64.powf(widening)
    }

    /// Returns a sentence that says for how many workloads on this GPU `model` the bounds held, and by how much they
    /// are widened, if at all.
    pub fn sentence(&self, model: &str) -> String {
        let held = self.bounds_held;
        let all = show_count(self.workloads, "workload");
        let found = format!(
            "On {model}, the bounds from a whole-GPU run held for {held} of {all} that also ran on a slice"
        );
        let factor = Self::factor_on_an_eighth(self.widening);
        if factor == 1.0 {
            format!("{found}.")
        } else {
            format!("{found}, so such bounds are widened, by up to {factor:.2}x.")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widening(held: usize, missed: &[f64]) -> f64 {
        TrackRecord::of([vec![-0.1; held], missed.to_vec()].concat()).widening
    }

    #[test]
    fn bounds_are_widened_until_nine_in_ten_would_have_held() {
        assert_eq!(widening(18, &[0.5, 0.3]), 0.0);
        assert_eq!(widening(16, &[0.5, 0.3, 0.19, 0.1]), 0.2);
    }

    #[test]
    fn one_odd_workload_widens_nothing() {
        assert_eq!(widening(0, &[0.9]), 0.0);
        assert_eq!(widening(2, &[0.9]), 0.0);
        assert_eq!(widening(2, &[0.9, 0.09]), 0.1);
    }
}
