//! The one model of room: replay the history's jobs on a site's instances, and move a workload only if that pays.

mod asks;
mod history;
mod judge;
mod pools;
mod replay;

pub(crate) use asks::Asks;
pub(crate) use history::{Arrival, JobNeeds, JobState, ReplayedJobs};
use itertools::Itertools;
pub(crate) use judge::{Judge, Waits};
pub(crate) use pools::{Counts, Pools, QueueId};
use replay::Pool;
pub(crate) use replay::{Replay, beyond_p95};

use super::WorkloadOnSite;
use crate::{
    hardware::{FULL, Gpu, ProfileId},
    model::{Kind, Site, action::Mover, site::Node},
};

/// An hour of a whole GPU is worth this much of an hour's waiting. So where nothing waits, the smallest slice wins.
const WAIT_PER_GPU_TIME: f64 = 0.02;
/// The requests of so many of the heaviest workloads are tried one by one.
const MOST_REFINED: usize = 200;
/// The jobs that may be replayed for each mover. They are counted, so that no Action depends on the machine.
const MOST_WORK: usize = 3_000_000;

/// What each workload asks for.
#[derive(Clone)]
pub(crate) struct Settled {
    /// If no owner changes anything.
    pub by_policy: Vec<ProfileId>,
    pub by_all: Vec<ProfileId>,
    /// The jobs that were replayed to find that out.
    pub work: usize,
}

pub(crate) struct Room<'a> {
    history: &'a ReplayedJobs,
    gpu: &'a Gpu,
    pub asks: Asks<'a>,
}

/// The site's instances of one GPU model, less those of services that cannot be replayed for want of dates.
pub(super) fn pools_of(
    site: &Site,
    gpu: &Gpu,
    history: &ReplayedJobs,
    workloads_on_site: &[&WorkloadOnSite],
) -> Pools {
    let mut free = Counts::of(gpu, site.offers_of(&gpu.name));
    let undated = workloads_on_site
        .iter()
        .map(|on_site| on_site.sized)
        .filter(|sized| !sized.demand.is_dated);
    for sized in undated.filter(|sized| sized.advice.kind == Kind::Service) {
        if let Some(held) = sized.current {
            free.take(held, sized.demand.most_devices);
        }
    }
    let mut pools = Pools::of(&free);
    if history.has_wide_jobs() {
        let whole = |node: &Node| {
            Some((
                site.place_of(&node.name, &gpu.name)?.queue(true),
                node.count(&gpu.name, FULL),
            ))
        };
        let by_node = site
            .nodes()
            .iter()
            .filter(|node| !node.is_out)
            .filter_map(whole)
            .collect_vec();
        pools.spread_over_nodes(
            gpu.whole(),
            &by_node,
            gpus_by_node(site, gpu).max().unwrap_or(1),
        );
    }
    pools
}

/// How many GPUs of a model each node has. Where a listing only counts slices, that is the fewest that could hold them.
pub(super) fn gpus_by_node(site: &Site, gpu: &Gpu) -> impl Iterator<Item = usize> {
    site.nodes().iter().map(|node| {
        let shares: f64 = gpu
            .profiles
            .iter()
            .map(|profile| profile.share * node.count(&gpu.name, &profile.name) as f64)
            .sum();
        match node
            .gpus
            .iter()
            .filter(|card| card.model == gpu.name)
            .count()
        {
            0 => (shares - 1e-6).ceil() as usize,
            listed => listed,
        }
    })
}

/// Lower is better: the jobs that never start, and then the waiting and the GPU time.
fn cost(waits: Waits) -> (usize, f64) {
    (
        waits.stranded,
        waits.varied_ms + WAIT_PER_GPU_TIME * waits.held_ms,
    )
}

impl<'a> Room<'a> {
    pub fn new(history: &'a ReplayedJobs, gpu: &'a Gpu) -> Self {
        Self {
            history,
            gpu,
            asks: Asks::new(history, gpu),
        }
    }

    /// The policy's moves must pay even if no owner follows, so they come first, and the owners get the room that is left.
    pub fn settle(&self, pools: &Pools) -> Settled {
        self.settle_in_time(pools, &|| false)
    }

    /// Once `is_late`, the requests stay as they have been found so far.
    pub fn settle_in_time(&self, pools: &Pools, is_late: &dyn Fn() -> bool) -> Settled {
        let mut judge = Judge::new(self.history, self.gpu, i64::MAX, true);
        let by_policy = self.moved_by(
            Mover::Policy,
            self.asks.staying(pools),
            pools,
            &mut judge,
            is_late,
        );
        let by_all = self.moved_by(Mover::Owner, by_policy.clone(), pools, &mut judge, is_late);
        Settled {
            by_policy,
            by_all,
            work: judge.work,
        }
    }

    fn moved_by(
        &self,
        mover: Mover,
        from: Vec<ProfileId>,
        pools: &Pools,
        judge: &mut Judge,
        is_late: &dyn Fn() -> bool,
    ) -> Vec<ProfileId> {
        let stop_at = judge.work + MOST_WORK;
        let movable = self.asks.of(&[mover]);
        if movable.is_empty() {
            return from;
        }
        let starts = [
            self.asks.kept(&from, &movable, pools),
            self.asks.smallest(&from, &movable, pools),
            self.asks.balanced(&from, &movable, pools),
        ];
        let judged = starts.map(|asks| (cost(judge.waits(pools, &asks)), asks));
        let best = judged
            .into_iter()
            .reduce(|best, other| if other.0 < best.0 { other } else { best });
        let Some((mut least, mut asks)) = best else {
            return from;
        };
        for &workload in movable.iter().take(MOST_REFINED) {
            for profile in self.history.workloads[workload]
                .offered(pools)
                .collect_vec()
            {
                if judge.work >= stop_at || is_late() {
                    return asks;
                }
                let had = std::mem::replace(&mut asks[workload], profile);
                let tried = cost(judge.waits(pools, &asks));
                if tried < least || (tried == least && profile < had) {
                    least = tried
                } else {
                    asks[workload] = had
                }
            }
        }
        asks
    }
}

#[cfg(test)]
mod tests {
    use crate::decision::testing::*;

    fn all_day(workload: &'static str, kind: &'static str) -> String {
        Job {
            workload,
            kind,
            hours: 16.0,
            ..LIGHT
        }
        .on(1..=5)
    }

    #[test]
    fn a_slice_gets_no_job_that_would_wait_longer_for_it() {
        let runs = [all_day("u/a", "batch"), all_day("u/b", "batch")];
        assert_eq!(
            actions(&runs, "full, full, 1g.5gb"),
            ["move to 1g.5gb by Policy", "move-after-recut to 1g.5gb"]
        );
        assert_eq!(
            actions(&runs, "full, full, 1g.5gb 3g.20gb"),
            ["move to 1g.5gb by Policy", "move to 3g.20gb by Policy"]
        );
    }

    #[test]
    fn the_policy_gets_its_room_before_the_owners() {
        let runs = [all_day("u/a", "session"), all_day("u/b", "batch")];
        assert_eq!(
            actions(&runs, "full, full, 1g.5gb"),
            ["move-after-recut to 1g.5gb", "move to 1g.5gb by Policy"]
        );
    }

    #[test]
    fn workloads_that_have_ended_hold_no_slices() {
        let crowd = Job {
            workload: "u/old",
            policy: "",
            hours: 20.0,
            ..SENT
        }
        .on(1..=5)
        .repeat(50);
        assert_eq!(
            actions(&[LIGHT.on(50..=53), crowd], "full, 1g.5gb")[0],
            "move to 1g.5gb by Policy"
        );
    }
}
