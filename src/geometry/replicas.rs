//! The sets of replicas that can serve a rate. It does not know which of them fit on the GPUs at hand.
//!
//! Choosing one set for each service gives a far tighter relaxation than asking only that throughputs add up.

use crate::{
    hardware::{Gpu, Profile, ProfileId},
    model::Setting,
};

/// For a service with more sets than this to try, the solver asks only that throughputs add up. Such a service has
/// so many replicas that rounding matters little.
const MOST_TRIED: usize = 200_000;
/// Beyond this many minimal sets, each of which would be a variable, the solver also asks only that throughputs add up.
const MOST_SETS: usize = 600;
/// This fraction of a rate counts as all of it, so that an error in the last digit costs no replica.
const NEARLY_ALL: f64 = 1.0 - 1e-9;

/// One way to run a replica of a service.
#[derive(Debug, Clone)]
pub(crate) struct ReplicaChoice {
    pub profile: ProfileId,
    pub setting: Setting,
    /// The replica's throughput over all its clients.
    pub throughput: f64,
}

impl ReplicaChoice {
    /// How many copies of this replica serve `rate` by themselves.
    pub(super) fn count_for(&self, rate: f64) -> usize {
        (rate / self.throughput).ceil() as usize
    }
}

/// Whether `throughput` is enough for `rate`, allowing for a rounding error.
pub(super) fn serves(throughput: f64, rate: f64) -> bool {
    throughput >= rate * NEARLY_ALL
}

/// Whether an instance of `small` can take the place of one of `large` on a GPU: it is no variant such as `+me`, has a
/// smaller share, and needs no more compute or memory slices.
fn can_replace(small: &Profile, large: &Profile) -> bool {
    small.is_plain()
        && small.share < large.share
        && small.compute_slices <= large.compute_slices
        && small.memory_slices <= large.memory_slices
}

/// Returns the highest throughput among the `replicas` on a smaller profile that fits in the place of `replica`'s, or 0
/// if there is none.
fn best_smaller_throughput(gpu: &Gpu, replica: &ReplicaChoice, replicas: &[ReplicaChoice]) -> f64 {
    replicas
        .iter()
        .filter(|other| can_replace(&gpu[other.profile], &gpu[replica.profile]))
        .map(|other| other.throughput)
        .fold(0.0, f64::max)
}

/// How many copies are taken of each of a service's first replicas.
#[derive(Default)]
struct PartialReplicaSet {
    counts: Vec<usize>,
    throughput: f64,
}

impl PartialReplicaSet {
    /// Returns a copy of the set that also has `count` copies of the replica `next`.
    fn with(&self, count: usize, next: &ReplicaChoice) -> Self {
        Self {
            counts: [&self.counts[..], &[count]].concat(),
            throughput: self.throughput + count as f64 * next.throughput,
        }
    }

    /// Returns how many copies of the replica `next` the set needs to reach `rate`, which is 0 if it does already.
    fn enough_of(&self, next: &ReplicaChoice, rate: f64) -> usize {
        let missing = rate * NEARLY_ALL - self.throughput;
        (missing / next.throughput).ceil().max(0.0) as usize
    }

    /// Whether the set serves `rate` with nothing to spare. `losses` has, for each kind of replica, the throughput that
    /// is lost by dropping or shrinking one copy. The set must fall short after any one such loss, of a kind that it
    /// has.
    fn is_just_enough(&self, rate: f64, losses: &[f64]) -> bool {
        let can_spare =
            |(count, loss): (&usize, &f64)| *count > 0 && serves(self.throughput - loss, rate);
        serves(self.throughput, rate) && !self.counts.iter().zip(losses).any(can_spare)
    }
}

/// Lists each set of replicas that serves `rate`, and would not if one replica were dropped or, if `may_shrink`,
/// swapped for a smaller one. A set has a count for each of `replicas`. Returns None if there are too many sets to
/// list.
pub(super) fn minimal_sets(
    gpu: &Gpu,
    rate: f64,
    replicas: &[ReplicaChoice],
    may_shrink: bool,
) -> Option<Vec<Vec<usize>>> {
    let least_loss = |replica: &ReplicaChoice| {
        if may_shrink {
            replica.throughput - best_smaller_throughput(gpu, replica, replicas)
        } else {
            replica.throughput
        }
    };
    let losses: Vec<f64> = replicas.iter().map(least_loss).collect();

    let mut minimal = Vec::new();
    let mut open = vec![PartialReplicaSet::default()];
    for _ in 0..MOST_TRIED {
        let Some(set) = open.pop() else {
            return (minimal.len() <= MOST_SETS).then_some(minimal);
        };
        let Some(next) = replicas.get(set.counts.len()) else {
            if set.is_just_enough(rate, &losses) {
                minimal.push(set.counts);
            }
            continue;
        };
        let most = set.enough_of(next, rate);
        // The last replica has to make up all that is missing.
        let is_last = set.counts.len() + 1 == replicas.len();
        let least = if is_last { most } else { 0 };
        if open.len().saturating_add(most - least) >= MOST_TRIED {
            return None;
        }
        open.extend((least..=most).map(|count| set.with(count, next)));
    }
    None
}
