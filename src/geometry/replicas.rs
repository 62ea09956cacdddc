//! The sets of replicas that can serve a rate.
//!
//! Choosing one set for each service gives a far tighter relaxation than asking only that throughputs add up.

use crate::{
    hardware::{Gpu, ProfileId},
    model::Setting,
};

/// A service with more ways than this to try is left to the plain formulation. It then has so many replicas that
/// rounding matters little.
const MOST_TRIED: usize = 200_000;
const MOST_SETS: usize = 600;

/// One way to run a replica of a service.
#[derive(Debug, Clone)]
pub(crate) struct Replica {
    pub profile: ProfileId,
    pub setting: Setting,
    /// Of all its clients.
    pub throughput: f64,
}

impl Replica {
    /// How many of these serve `rate` by themselves.
    pub(super) fn count_for(&self, rate: f64) -> usize {
        (rate / self.throughput).ceil() as usize
    }
}

pub(super) fn serves(throughput: f64, rate: f64) -> bool {
    throughput >= rate * (1.0 - 1e-9)
}

/// Counts by replica, for each set from which none can be dropped nor, if `may_shrink`, swapped for a smaller one.
/// None if there are too many.
pub(super) fn minimal_sets(
    gpu: &Gpu,
    rate: f64,
    replicas: &[Replica],
    may_shrink: bool,
) -> Option<Vec<Vec<usize>>> {
    let fits_in = |small: &Replica, large: &Replica| {
        let (small, large) = (&gpu[small.profile], &gpu[large.profile]);
        may_shrink
            && small.is_plain()
            && small.share < large.share
            && small.compute_slices <= large.compute_slices
            && small.memory_slices <= large.memory_slices
    };
    // The least throughput that is lost by dropping or shrinking each.
    let losses: Vec<_> = replicas
        .iter()
        .map(|replica| {
            replica.throughput
                - replicas
                    .iter()
                    .filter(|other| fits_in(other, replica))
                    .map(|other| other.throughput)
                    .fold(0.0, f64::max)
        })
        .collect();
    let (mut sets, mut open) = (Vec::new(), vec![(Vec::<usize>::new(), 0.0)]);
    for _ in 0..MOST_TRIED {
        let Some((counts, total)) = open.pop() else {
            return (sets.len() <= MOST_SETS).then_some(sets);
        };
        let Some(next) = replicas.get(counts.len()) else {
            let is_minimal = counts
                .iter()
                .zip(&losses)
                .all(|(count, loss)| *count == 0 || !serves(total - loss, rate));
            sets.extend((serves(total, rate) && is_minimal).then_some(counts));
            continue;
        };
        let enough = ((rate * (1.0 - 1e-9) - total) / next.throughput)
            .ceil()
            .max(0.0) as usize;
        let least = if counts.len() + 1 == replicas.len() {
            enough
        } else {
            0
        };
        if open.len() + (enough - least).min(MOST_TRIED) >= MOST_TRIED {
            break;
        }
        open.extend((least..=enough).map(|count| {
            (
                [&counts[..], &[count]].concat(),
                total + count as f64 * next.throughput,
            )
        }));
    }
    None
}
