//! A quick answer for a queue: a hill climb over layouts, each judged by starting the longest jobs first.

use std::{cmp::Reverse, collections::BinaryHeap};

use itertools::Itertools;

use super::{
    Batch, Deadline,
    cuts::{Cuts, Space},
    split::{Lane, Split},
    supply::Supply,
};
use crate::hardware::PerProfile;

/// The jobs that the climb may place. They are counted so that the plan does not depend on the machine.
const MOST_WORK: usize = 20_000_000;

/// Gives each job the instance on which it ends soonest. Also returns how many jobs have none.
fn schedule(instances: &PerProfile<usize>, batches: &[Batch]) -> (usize, Split) {
    // The bits of a positive number sort as the number does.
    let mut ends = instances.map(|_, count| BinaryHeap::from(vec![Reverse(0_f64.to_bits()); *count]));
    let mut lanes = instances.map(|_, count| Lane { instances: *count, jobs: vec![0; batches.len()], finish_s: 0.0 });
    let offered = |at: usize| batches[at].seconds.iter().copied().filter(|(profile, _)| instances[*profile] > 0);
    let least = |at: &usize| offered(*at).map(|(_, seconds)| seconds).reduce(f64::min).map(f64::to_bits);
    let mut left_out = 0;
    for at in (0..batches.len()).sorted_by_key(|at| Reverse(least(at))) {
        for _ in 0..batches[at].count {
            let each = offered(at).filter_map(|(id, seconds)| Some((f64::from_bits(ends[id].peek()?.0) + seconds, id)));
            let Some((end, profile)) = each.min_by(|a, b| a.0.total_cmp(&b.0)) else {
                left_out += 1;
                continue;
            };
            ends[profile].pop();
            ends[profile].push(Reverse(end.to_bits()));
            lanes[profile].jobs[at] += 1;
            lanes[profile].finish_s = lanes[profile].finish_s.max(end);
        }
    }
    (left_out, Split { lanes })
}

/// None if it finds no layout that offers every batch a profile.
pub(super) fn split(supply: Supply, batches: &[Batch], deadline: Deadline) -> Option<Split> {
    let wanted = batches.iter().flat_map(|batch| &batch.seconds).map(|(profile, _)| *profile).sorted().dedup();
    let space = Space::new(supply, &wanted.collect_vec());
    let cost = |cuts: &Cuts| {
        let (left_out, split) = schedule(&space.instances(cuts), batches);
        (left_out, split.finish_s().to_bits())
    };
    let mut tries = 0..MOST_WORK / batches.iter().map(|batch| batch.count).sum::<usize>().max(1);
    let in_time = space.places().take_while_inclusive(|_| !deadline.is_past());
    let start = in_time.map(|place| space.all_cut_as(place)).min_by_key(cost)?;
    let best = space.climb(start, |cuts| tries.next().filter(|_| !deadline.is_past()).map(|_| cost(cuts)));
    let (left_out, split) = schedule(&space.instances(&best), batches);
    (left_out == 0).then_some(split)
}
