//! How well the bounds from one whole-GPU run have held at this site, and how much wider they must be.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::counters::{CHECKED_AT, time_change};
use crate::{
    model::display::show_count,
    tuning::{
        Advice,
        evidence::{Evidence, timings::Timings},
        noise::{REPEAT_SCALE, deviate},
    },
};

/// A widening goes up in steps of this, so that not every new run changes every bound.
const STEP: f64 = 0.02;

/// How far a workload's worst slice went past the bound that its whole-GPU counters give, or stayed below it.
/// The unit is that of [`TrackRecord::widening`].
pub(crate) fn overshoot(evidence: &Evidence, all: &[Timings]) -> Option<f64> {
    let (gpu, whole) = (evidence.gpu, evidence.reference);
    let slices = gpu
        .sizes()
        .filter(|size| gpu[*size].share < 1.0 && !evidence.runs[*size].is_empty());
    let overshoots = slices.cartesian_product(all).filter_map(|(size, timings)| {
        let on_whole = timings
            .steady_median(whole)
            .filter(|_| gpu[whole].share >= 1.0)?;
        let load = Some(evidence.load(whole)).filter(|load| load.typical.busy().is_some())?;
        let (from, to) = (gpu[whole].resources, gpu[size].resources);
        let bound = on_whole
            + time_change(load, from, to, CHECKED_AT).bound
            + deviate(CHECKED_AT) * REPEAT_SCALE;
        // A run that timed out can only show that the bound failed.
        let on_slice = timings
            .steady_median(size)
            .or(timings.floors[size].filter(|floor| *floor > bound))?;
        Some((on_slice - bound) / from.log_loss(to))
    });
    overshoots.reduce(f64::max)
}

/// Of the workloads on one GPU model that have run on both a whole GPU and a slice.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) struct TrackRecord {
    pub workloads: usize,
    /// Those whose bounds held on every slice that they ran on.
    pub bounds_held: usize,
    /// A bound from counters is multiplied by the slice's loss of SMs or bandwidth, to this power.
    pub widening: f64,
}

impl TrackRecord {
    pub fn by_model<'a>(advice: impl Iterator<Item = &'a Advice>) -> BTreeMap<String, Self> {
        let overshoots = advice
            .filter_map(|advice| Some((&advice.gpu, advice.facts.overshoot?)))
            .into_group_map();
        overshoots
            .into_iter()
            .map(|(model, overshoots)| (model.to_string(), Self::of(overshoots)))
            .collect()
    }

    /// Widens until the bounds would have held as often as promised. One odd workload alone widens nothing.
    fn of(overshoots: Vec<f64>) -> Self {
        let (workloads, bounds_held) = (
            overshoots.len(),
            overshoots.iter().filter(|over| **over <= 0.0).count(),
        );
        let may_miss = ((workloads as f64 * (1.0 - CHECKED_AT) + 1e-9) as usize).max(1);
        let worst_to_hold = overshoots
            .into_iter()
            .sorted_by(f64::total_cmp)
            .nth_back(may_miss);
        Self {
            workloads,
            bounds_held,
            widening: (worst_to_hold.unwrap_or(0.0).max(0.0) / STEP).ceil() * STEP,
        }
    }

    /// The factor on a bound for a slice with an eighth of the GPU.
    pub fn factor_on_an_eighth(widening: f64) -> f64 {
        8_f64.powf(widening)
    }

    pub fn sentence(&self, model: &str) -> String {
        let (held, all) = (self.bounds_held, show_count(self.workloads, "workload"));
        let found = format!(
            "On {model}, the bounds from a whole-GPU run held for {held} of {all} that also ran on a slice"
        );
        match Self::factor_on_an_eighth(self.widening) {
            1.0 => format!("{found}."),
            factor => format!("{found}, so such bounds are widened, by up to {factor:.2}x."),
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
        assert_eq!(
            [
                widening(0, &[0.9]),
                widening(2, &[0.9]),
                widening(2, &[0.9, 0.09])
            ],
            [0.0, 0.0, 0.1]
        );
    }
}
