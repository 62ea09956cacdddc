//! The one model of room: replay the history's jobs on a site's instances, and move a workload only if that pays.
//! It takes the instances as they are, and knows nothing of how GPUs could be cut.

mod asks;
mod history;
mod instances;
mod on_demand;
mod pools;
mod queue;
mod replay;
mod waits;

use asks::RequestGuesser;
pub(crate) use history::{Arrival, JobNeeds, JobState, ReplayedJobs};
pub(crate) use pools::{InstanceCounts, Pools, QueueId, WholeGpusOnNode};
pub(crate) use replay::{Replay, ReplayWithPeaks, beyond_p95};
pub(crate) use waits::{WaitMeter, WaitTotals};

use super::WorkloadOnSite;
use crate::{
    hardware::{FULL, Gpu, PerProfile, ProfileId},
    model::{Kind, Site, action::Mover, site::Node},
};

/// An hour of a whole GPU is worth this much of an hour's waiting. So where nothing waits, the smallest slice wins.
const WAIT_PER_GPU_TIME: f64 = 0.02;
/// The requests of so many of the heaviest workloads are tried one by one.
const MOST_REFINED: usize = 200;
/// The jobs that may be replayed for each mover. They are counted, so that no Action depends on the machine.
const MOST_WORK: usize = 3_000_000;
/// Keeps shares that add up to a whole GPU from being rounded up to two.
const SHARE_ROUNDING: f64 = 1e-6;

/// The profile that each workload asks for, once every move that pays has been made.
#[derive(Clone)]
pub(crate) struct SettledRequests {
    /// After the policy's moves, if no owner changes anything.
    pub by_policy: Vec<ProfileId>,
    /// After the policy's moves and the owners' too.
    pub by_all: Vec<ProfileId>,
    /// The work that it took to find these, in replayed jobs.
    pub work: usize,
}

/// Finds the requests under which one GPU model's jobs fare best on some instances.
pub(crate) struct RequestSearch<'a> {
    history: &'a ReplayedJobs,
    gpu: &'a Gpu,
    pub guesser: RequestGuesser<'a>,
}

/// Returns the site's healthy instances of one GPU model, by queue, for a replay. The instances that are `set_aside`
/// are subtracted. If any job takes several whole GPUs, the pools also say which node has each whole GPU.
///
/// GPUs that are cut on demand are divided between the profiles, by what the jobs would ask for if all had room.
pub(crate) fn pools_of(
    site: &Site,
    search: &RequestSearch,
    set_aside: &PerProfile<usize>,
) -> Pools {
    let RequestSearch { history, gpu, .. } = *search;
    let pools_from = |mut free: InstanceCounts| {
        free.set_aside(set_aside, gpu.whole());
        let mut pools = Pools::of(&free);
        if history.has_wide_jobs() {
            let largest_node = gpus_by_node(site, gpu).max().unwrap_or(1);
            pools.spread_over_nodes(gpu.whole(), &whole_gpus_by_node(site, gpu), largest_node);
        }
        pools
    };
    let offers = site.offers_of(&gpu.name);
    let as_listed = pools_from(InstanceCounts::of(gpu, offers.clone()));
    if !offers.clone().any(|offer| offer.is_cut_on_demand) {
        return as_listed;
    }
    let wishes = search.settle(&as_listed).by_all;
    let loads = search.guesser.load_by_profile(gpu, &wishes, &as_listed);
    let divided = on_demand::with_room_divided(gpu, offers.cloned().collect(), &loads);
    pools_from(InstanceCounts::of(gpu, divided.iter()))
}

/// Counts the instances of each profile that services hold whose runs have no dates, and so cannot be replayed. A
/// service whose profile is unknown is left out.
pub(super) fn held_by_undated_services(
    gpu: &Gpu,
    workloads_on_site: &[&WorkloadOnSite],
) -> PerProfile<usize> {
    let mut counts = PerProfile::new(gpu, |_| 0);
    for on_site in workloads_on_site {
        let sized = on_site.sized;
        let is_undated_service =
            !sized.jobs.has_replayable_runs && sized.advice.kind == Kind::Service;
        if is_undated_service && let Some(held) = sized.current {
            counts[held] += sized.jobs.most_devices;
        }
    }
    counts
}

/// The whole GPUs of one model on each node that is in service and has that model.
fn whole_gpus_by_node(site: &Site, gpu: &Gpu) -> Vec<WholeGpusOnNode> {
    let mut by_node = Vec::new();
    for node in site.nodes().iter().filter(|node| !node.is_out) {
        if let Some(place) = site.place_of(&node.name, &gpu.name) {
            by_node.push(WholeGpusOnNode {
                queue: place.whole_gpu_queue(),
                gpus: node.count(&gpu.name, FULL),
            });
        }
    }
    by_node
}

/// How many GPUs of a model each node has, cut or not.
pub(crate) fn gpus_by_node(site: &Site, gpu: &Gpu) -> impl Iterator<Item = usize> {
    site.nodes().iter().map(|node| gpus_on_node(node, gpu))
}

/// How many GPUs of a model a node has. Where its listing only counts slices, this is the fewest that could hold them.
fn gpus_on_node(node: &Node, gpu: &Gpu) -> usize {
    let listed = node
        .gpus
        .iter()
        .filter(|card| card.model == gpu.name)
        .count();
    if listed > 0 {
        return listed;
    }
    let mut on_demand = PerProfile::new(gpu, |_| 0);
    let mut fixed_shares = 0.0;
    for devices in &node.devices {
        if devices.gpu.as_deref() != Some(&gpu.name) {
            continue;
        }
        let Some(profile) = devices.profile.as_deref().and_then(|name| gpu.id(name)) else {
            continue;
        };
        if devices.is_cut_on_demand {
            on_demand[profile] += devices.count;
        } else {
            fixed_shares += gpu[profile].share * devices.count as f64;
        }
    }
    (fixed_shares - SHARE_ROUNDING).ceil() as usize + on_demand::gpus_behind(gpu, &on_demand)
}

/// How badly jobs fare under some requests. Lower is better, and the first field decides.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct RequestsCost {
    stranded_jobs: usize,
    waiting_and_gpu_time: f64,
}

impl RequestsCost {
    /// Turns a replay's totals into a cost: first the jobs that never start, and then the waiting plus a small charge
    /// for GPU time.
    fn of(waits: WaitTotals) -> Self {
        Self {
            stranded_jobs: waits.stranded,
            waiting_and_gpu_time: waits.varied_ms + WAIT_PER_GPU_TIME * waits.held_ms,
        }
    }
}

/// A profile for each workload, and the cost if each asks for its one.
struct CostedRequests {
    asks: Vec<ProfileId>,
    cost: RequestsCost,
}

impl CostedRequests {
    fn new(asks: Vec<ProfileId>, pools: &Pools, meter: &mut WaitMeter) -> Self {
        let cost = RequestsCost::of(meter.waits(pools, &asks));
        Self { asks, cost }
    }

    /// Changes one workload's request to `profile` if that lowers the cost, or leaves the cost equal and `profile` is
    /// smaller. Otherwise nothing changes. `workload` is an index into `self.asks`.
    fn move_if_it_pays(
        &mut self,
        workload: usize,
        profile: ProfileId,
        pools: &Pools,
        meter: &mut WaitMeter,
    ) {
        let before = std::mem::replace(&mut self.asks[workload], profile);
        let cost = RequestsCost::of(meter.waits(pools, &self.asks));
        if cost < self.cost || (cost == self.cost && profile < before) {
            self.cost = cost;
        } else {
            self.asks[workload] = before;
        }
    }
}

impl<'a> RequestSearch<'a> {
    pub fn new(history: &'a ReplayedJobs, gpu: &'a Gpu) -> Self {
        Self {
            history,
            gpu,
            guesser: RequestGuesser::new(history, gpu),
        }
    }

    /// Chooses the profile that each workload asks for on `pools`. It aims for the fewest jobs that never start, and
    /// then for the least waiting. Owners may ignore advice, so the policy's moves are chosen first, and the owners get
    /// the room that is left.
    pub fn settle(&self, pools: &Pools) -> SettledRequests {
        self.settle_until_late(pools, &|| false)
    }

    /// Chooses the profile that each workload asks for on `pools`: first with only the policy's moves, and then with
    /// the owners' moves too. Each step makes a quick guess, and improves it one workload at a time. Once `is_late`
    /// returns true, the guesses are still made but no longer improved.
    pub fn settle_until_late(&self, pools: &Pools, is_late: &dyn Fn() -> bool) -> SettledRequests {
        // Late jobs are not counted here, so there is no percentile to hold them against.
        let mut meter = WaitMeter::with_variations(self.history, self.gpu, i64::MAX);
        let unmoved = self.guesser.requests_if_nobody_moves(pools);
        let by_policy =
            self.requests_after_moves_by(Mover::Policy, unmoved, pools, &mut meter, is_late);
        let by_all = self.requests_after_moves_by(
            Mover::Owner,
            by_policy.clone(),
            pools,
            &mut meter,
            is_late,
        );
        SettledRequests {
            by_policy,
            by_all,
            work: meter.work,
        }
    }

    /// Returns each workload's request after `mover` has made the moves that lower the cost, starting from the requests
    /// in `from`. Takes the best of three quick guesses, and then tries each profile for each of the heaviest
    /// workloads, until the limit on replayed jobs is reached or `is_late` returns true. Returns `from` if `mover` can
    /// move nobody.
    fn requests_after_moves_by(
        &self,
        mover: Mover,
        from: Vec<ProfileId>,
        pools: &Pools,
        meter: &mut WaitMeter,
        is_late: &dyn Fn() -> bool,
    ) -> Vec<ProfileId> {
        let work_limit = meter.work + MOST_WORK;
        let movable = self.guesser.movable_by(&[mover]);
        if movable.is_empty() {
            return from;
        }
        let mut best = self.best_guess(&from, &movable, pools, meter);
        for &workload in movable.iter().take(MOST_REFINED) {
            for profile in pools.choices_of(&self.history.workloads[workload]) {
                if meter.work >= work_limit || is_late() {
                    return best.asks;
                }
                best.move_if_it_pays(workload, profile, pools, meter);
            }
        }
        best.asks
    }

    /// Replays three quick guesses at the `movable` workloads' requests, and returns the cheapest: change as little as
    /// possible, take the smallest profiles, or spread the load. A tie goes to the earlier guess. The other workloads
    /// keep their requests in `from`.
    fn best_guess(
        &self,
        from: &[ProfileId],
        movable: &[usize],
        pools: &Pools,
        meter: &mut WaitMeter,
    ) -> CostedRequests {
        let mut best = CostedRequests::new(
            self.guesser
                .requests_with_fewest_changes(from, movable, pools),
            pools,
            meter,
        );
        let smallest = self
            .guesser
            .requests_for_smallest_profiles(from, movable, pools);
        let balanced = self.guesser.requests_that_spread_load(from, movable, pools);
        for asks in [smallest, balanced] {
            let guess = CostedRequests::new(asks, pools, meter);
            if guess.cost < best.cost {
                best = guess;
            }
        }
        best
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
