//! Quick guesses at the one profile that each workload should ask for. `offer` has the instances of each profile.

use itertools::Itertools;

use super::{History, JobNeeds, State};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::action::Mover,
};

/// With twice the square root of its load to spare, a pool makes about one job in forty wait (Halfin and Whitt, 1981).
const AMPLE_SLACK: f64 = 2.0;
/// Together these give ample slack to a pool that services fill exactly, where it would be 0 divided by 0.
const EXACT_FIT: f64 = 1e-2;
const LEAST_LOAD: f64 = 1e-6;

impl JobNeeds {
    pub(super) fn offered<'a>(&'a self, offer: &'a PerProfile<usize>) -> impl Iterator<Item = ProfileId> + 'a {
        self.acceptable.iter().copied().filter(|profile| offer[*profile] > 0)
    }
}

/// The instances that a pool's jobs hold on average.
#[derive(Clone, Copy, Default)]
struct Load {
    steady: f64,
    varying: f64,
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self { steady: self.steady + other.steady, varying: self.varying + other.varying }
    }

    /// What is to spare, in standard deviations of the load.
    fn slack(self, instances: usize) -> f64 {
        (instances as f64 - self.steady - self.varying + EXACT_FIT) / self.varying.max(LEAST_LOAD).sqrt()
    }
}

pub(crate) struct Asks<'a> {
    workloads: &'a [JobNeeds],
    /// By workload, on each profile.
    loads: Vec<PerProfile<Load>>,
    of_wide_jobs: PerProfile<Load>,
    /// The workloads, heaviest first.
    by_load: Vec<usize>,
}

impl<'a> Asks<'a> {
    pub fn new(history: &'a History, gpu: &Gpu) -> Self {
        let (mut of_wide_jobs, span_ms) = (PerProfile::new(gpu, |_| Load::default()), history.span().1 as f64);
        let mut loads = vec![of_wide_jobs.clone(); history.workloads.len()];
        for job in &history.jobs {
            let needs = &history.workloads[job.workload];
            let loads = if job.is_wide { &mut of_wide_jobs } else { &mut loads[job.workload] };
            let may_take = |profile: &ProfileId| match job.is_wide {
                true => *profile == gpu.whole(),
                false => needs.acceptable.contains(profile) || needs.fallbacks.contains(profile),
            };
            for profile in gpu.ids().filter(may_take) {
                match job.state {
                    State::Serving => loads[profile].steady += job.devices as f64,
                    _ => {
                        loads[profile].varying += job.devices as f64 * history.millis_on(job, profile) as f64 / span_ms
                    }
                }
            }
        }
        let weight = |at: &usize| loads[*at].values().map(|load| load.steady + load.varying).fold(0.0, f64::max);
        let by_load = (0..loads.len()).sorted_by(|a, b| weight(b).total_cmp(&weight(a))).collect();
        Self { workloads: &history.workloads, loads, of_wide_jobs, by_load }
    }

    /// The workloads that one of `movers` may move, heaviest first.
    pub fn of(&self, movers: &[Mover]) -> Vec<usize> {
        let is_theirs = |at: &usize| self.workloads[*at].mover.is_some_and(|mover| movers.contains(&mover));
        self.by_load.iter().copied().filter(is_theirs).collect()
    }

    /// If nobody moves. A job whose profile is not offered must be running on a larger one.
    pub fn staying(&self, offer: &PerProfile<usize>) -> Vec<ProfileId> {
        let stay = |needs: &JobNeeds| needs.fallbacks.iter().copied().find(|profile| offer[*profile] > 0);
        self.workloads.iter().map(|needs| stay(needs).unwrap_or(needs.current)).collect()
    }

    /// `from`, in which each of the `movable` takes what `choose` picks for it, if anything.
    fn changed(
        &self,
        from: &[ProfileId],
        movable: &[usize],
        mut choose: impl FnMut(usize, &JobNeeds) -> Option<ProfileId>,
    ) -> Vec<ProfileId> {
        let mut asks = from.to_vec();
        movable.iter().for_each(|&at| asks[at] = choose(at, &self.workloads[at]).unwrap_or(from[at]));
        asks
    }

    pub fn smallest(&self, from: &[ProfileId], movable: &[usize], offer: &PerProfile<usize>) -> Vec<ProfileId> {
        self.changed(from, movable, |_, needs| needs.offered(offer).next())
    }

    /// `from`, as far as its profiles are acceptable and offered.
    pub fn kept(&self, from: &[ProfileId], movable: &[usize], offer: &PerProfile<usize>) -> Vec<ProfileId> {
        self.changed(from, movable, |at, needs| needs.offered(offer).find_or_first(|profile| *profile == from[at]))
    }

    /// Each takes its smallest profile that has ample room, or else the one with most. Those with least choice go first.
    pub fn balanced(&self, from: &[ProfileId], movable: &[usize], offer: &PerProfile<usize>) -> Vec<ProfileId> {
        let mut in_order = movable.to_vec();
        in_order.retain(|at| self.workloads[*at].offered(offer).next().is_some());
        in_order.sort_by_cached_key(|at| self.workloads[*at].offered(offer).count());
        let (mut taken, mut stays) = (self.of_wide_jobs.clone(), vec![true; from.len()]);
        in_order.iter().for_each(|at| stays[*at] = false);
        for (at, ask) in from.iter().enumerate().filter(|(at, _)| stays[*at]) {
            taken[*ask] = taken[*ask].plus(self.loads[at][*ask]);
        }
        self.changed(from, &in_order, |at, needs| {
            let slack = |id: ProfileId| taken[id].plus(self.loads[at][id]).slack(offer[id]).min(AMPLE_SLACK);
            let ask = needs.offered(offer).min_by(|a, b| slack(*b).total_cmp(&slack(*a)))?;
            taken[ask] = taken[ask].plus(self.loads[at][ask]);
            Some(ask)
        })
    }
}
