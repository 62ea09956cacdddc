//! The instances that finish a batch of jobs soonest.
//!
//! A deadline is possible only if each profile's instances have room for the time of the jobs put on them, and for
//! their number, since an instance fits only whole jobs. Halving finds the earliest such deadline, which no layout can
//! beat. The jobs are then scheduled on that layout. For one workload the two times are equal. Where they differ, a
//! second search lists the sets of jobs that one instance can finish in time, which is exact if they are few.

use std::{cmp::Reverse, collections::BinaryHeap};

use itertools::Itertools;

use super::{
    longest_first,
    packing::{Need, Purpose},
    solver::Budget,
    split::{Aim, Attempt, Search},
    supply::Supply,
};
use crate::hardware::ProfileId;

/// Finishing times this close count as equal.
pub(super) const PRECISION: f64 = 1e-4;
/// Equal jobs.
#[derive(Debug, Clone)]
pub(crate) struct Batch {
    pub workload: String,
    pub count: usize,
    /// Each profile that meets its target, and the seconds that one job takes there.
    pub seconds: Vec<(ProfileId, f64)>,
    pub whole_gpu_seconds: f64,
}

pub(super) struct Schedule {
    pub needs: Vec<Need>,
    /// A batch, a profile, and how many of its jobs go there.
    pub jobs: Vec<(usize, ProfileId, usize)>,
    pub finish_s: f64,
    pub least_finish_s: f64,
}

/// When the last job ends if the longest go first, each to the instance that is free soonest. Each job is a count
/// and its seconds.
pub(super) fn finish(instances: usize, jobs: impl Iterator<Item = (usize, f64)>) -> f64 {
    // The bits of a positive number sort as the number does.
    let mut ends: BinaryHeap<_> = (0..instances).map(|_| Reverse(0_f64.to_bits())).collect();
    for seconds in jobs
        .sorted_by(|a, b| b.1.total_cmp(&a.1))
        .flat_map(|(count, seconds)| std::iter::repeat_n(seconds, count))
    {
        let Some(mut soonest) = ends.peek_mut() else {
            return f64::INFINITY;
        };
        soonest.0 = (f64::from_bits(soonest.0) + seconds).to_bits();
    }
    ends.into_iter()
        .map(|Reverse(end)| f64::from_bits(end))
        .fold(0.0, f64::max)
}

/// None if the GPUs cannot offer every batch a profile at once.
pub(super) fn schedule(supply: Supply, batches: &[Batch], budget: Budget) -> Option<Schedule> {
    let pick = |batch: &Batch, pick: fn(f64, f64) -> f64| {
        batch
            .seconds
            .iter()
            .map(|(_, seconds)| *seconds)
            .reduce(pick)
            .unwrap_or(0.0)
    };
    let mut proved = batches
        .iter()
        .map(|batch| pick(batch, f64::min))
        .fold(0.0, f64::max);
    let longest = batches
        .iter()
        .map(|batch| batch.count as f64 * pick(batch, f64::max))
        .sum::<f64>()
        * (1.0 + PRECISION);
    let mut search = Search {
        supply,
        batches,
        budget,
        exact: false,
    };
    let quick = longest_first::split(supply, batches, budget.deadline.first_of(2));
    let mut best = quick.or_else(|| search.split(longest, Aim::AnySplit).found())?;
    // There is an answer already, so the search may give up.
    search.budget.must_answer = false;
    for exact in [false, true] {
        let (mut low, mut high) = (proved, best.finish_s());
        while high.min(best.finish_s()) > low * (1.0 + PRECISION / 2.0)
            && !budget.deadline.is_past()
        {
            search = Search { exact, ..search };
            let deadline = (low * high.min(best.finish_s())).sqrt();
            match search.split(deadline, Aim::AnySplit) {
                Attempt::Found(found) if found.finish_s() < best.finish_s() => {
                    (high, best) = (deadline, found)
                }
                Attempt::Found(_) => high = deadline,
                Attempt::Impossible => (low, proved) = (deadline, deadline),
                Attempt::GaveUp => low = deadline,
            }
        }
    }
    let as_soon = best.finish_s() * (1.0 + 1e-9);
    let polished = search
        .split(as_soon, Aim::FewestGpus)
        .found()
        .filter(|found| found.finish_s() <= as_soon);
    let split = polished.unwrap_or(best);

    let (mut needs, mut jobs) = (Vec::new(), Vec::new());
    for (profile, lane) in split
        .lanes
        .iter()
        .filter(|(_, lane)| lane.jobs.iter().any(|count| *count > 0))
    {
        let in_lane = lane.jobs.iter().positions(|count| *count > 0).collect_vec();
        let workload = in_lane
            .iter()
            .exactly_one()
            .ok()
            .map(|at| batches[*at].workload.clone());
        jobs.extend(in_lane.into_iter().map(|at| (at, profile, lane.jobs[at])));
        needs.push(Need::Instances {
            count: lane.instances.min(lane.jobs.iter().sum()),
            profiles: vec![profile],
            purpose: Purpose {
                workload,
                ..Purpose::default()
            },
        });
    }
    jobs.sort_unstable();
    Some(Schedule {
        needs,
        jobs,
        finish_s: split.finish_s(),
        least_finish_s: proved,
    })
}
