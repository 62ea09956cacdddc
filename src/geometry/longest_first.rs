//! A quick answer for a queue: a hill climb over layouts, each judged by starting the longest jobs first.

use std::{cmp::Reverse, collections::BinaryHeap};

use itertools::Itertools;

use super::{
    Batch, Deadline,
    cuts::{Cuts, Space},
    split::{Lane, Split},
    supply::Supply,
};
use crate::hardware::{Gpu, PerProfile};

/// Each round aims for this part of the best finish so far.
const AIMS: [f64; 3] = [0.95, 0.98, 0.995];

/// Gives each job the instance on which it ends by `aim_s` for the least GPU time, or else soonest. Also returns how
/// many jobs have none.
fn schedule(
    gpu: &Gpu,
    instances: &PerProfile<usize>,
    batches: &[Batch],
    aim_s: f64,
) -> (usize, Split) {
    // The bits of a positive number sort as the number does.
    let mut ends =
        instances.map(|_, count| BinaryHeap::from(vec![Reverse(0_f64.to_bits()); *count]));
    let mut lanes = instances.map(|_, count| Lane {
        instances: *count,
        jobs: vec![0; batches.len()],
        finish_s: 0.0,
    });
    let offered = |at: usize| {
        batches[at]
            .seconds
            .iter()
            .copied()
            .filter(|(profile, _)| instances[*profile] > 0)
    };
    let least = |at: &usize| {
        offered(*at)
            .map(|(_, seconds)| seconds)
            .reduce(f64::min)
            .map(f64::to_bits)
    };
    let mut left_out = 0;
    for at in (0..batches.len()).sorted_by_key(|at| Reverse(least(at))) {
        for _ in 0..batches[at].count {
            let each = offered(at).filter_map(|(id, seconds)| {
                let end = f64::from_bits(ends[id].peek()?.0) + seconds;
                Some((
                    end.max(aim_s).to_bits(),
                    (gpu[id].share * seconds).to_bits(),
                    end,
                    id,
                ))
            });
            let Some((.., end, profile)) = each.min_by_key(|(late, cost, ..)| (*late, *cost))
            else {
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

/// Looks for the layout on which the batches finish soonest.
struct Climber<'a> {
    space: Space<'a>,
    batches: &'a [Batch],
    deadline: Deadline<'a>,
}

impl Climber<'_> {
    fn scheduled(&self, cuts: &Cuts, aim_s: f64) -> (usize, Split) {
        self.deadline.spend(
            self.batches.iter().map(|batch| batch.count).sum::<usize>() + self.batches.len(),
        );
        schedule(
            self.space.supply.gpu,
            &self.space.instances(cuts),
            self.batches,
            aim_s,
        )
    }

    /// The jobs that are left out, and then the bits of the finish, which sort as it does.
    fn cost(&self, cuts: &Cuts, aim_s: f64) -> (usize, u64) {
        let (left_out, split) = self.scheduled(cuts, aim_s);
        (left_out, split.finish_s().to_bits())
    }

    /// The best way to cut every GPU alike.
    fn start(&self) -> Option<Cuts> {
        let in_time = self
            .space
            .places()
            .take_while_inclusive(|_| !self.deadline.is_past());
        in_time
            .map(|place| self.space.all_cut_as(place))
            .min_by_key(|cuts| self.cost(cuts, 0.0))
    }

    fn climb(&self, start: Cuts, aim_s: f64) -> Cuts {
        self.space.climb(start, |cuts| {
            (!self.deadline.is_past()).then(|| self.cost(cuts, aim_s))
        })
    }
}

/// None if it finds no layout that offers every batch a profile.
pub(super) fn split(supply: Supply, batches: &[Batch], deadline: Deadline) -> Option<Split> {
    let wanted = batches
        .iter()
        .flat_map(|batch| &batch.seconds)
        .map(|(profile, _)| *profile)
        .sorted()
        .dedup();
    let climber = Climber {
        space: Space::new(supply, &wanted.collect_vec()),
        batches,
        deadline,
    };
    let mut cuts = climber.climb(climber.start()?, 0.0);
    let (0, mut best) = climber.scheduled(&cuts, 0.0) else {
        return None;
    };
    for part in AIMS {
        while !deadline.is_past() {
            let aim_s = part * best.finish_s();
            let tried = climber.climb(cuts.clone(), aim_s);
            match climber.scheduled(&tried, aim_s) {
                (0, split) if split.finish_s() < best.finish_s() => (cuts, best) = (tried, split),
                _ => break,
            }
        }
    }
    Some(best)
}
