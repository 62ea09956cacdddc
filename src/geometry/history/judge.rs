//! Judges one way to cut the fleet against today's, by replaying the history on it. It does not choose which way to
//! try next.

use super::{
    HistoryDemand,
    capacity::{InstancesOutsideSearch, PoolsOfCuts, ReplayCapacity},
    in_service::FleetInService,
    in_use::{QueueInUse, queues_in_use},
};
use crate::{
    decision::room::{
        Replay, ReplayWithPeaks, ReplayedJobs, RequestSearch, WaitMeter, WaitTotals, beyond_p95,
    },
    geometry::{
        Deadline,
        cuts::{FleetCuts, LayoutSpace},
    },
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        action::Mover,
        plan::{CountedMoves, Harm, PlanGoal},
    },
};

/// Recutting the whole fleet must save this fraction of today's waiting, and recutting a tenth of it a tenth as much.
const COST_OF_CHANGE: f64 = 0.05;
/// A drain must bring the waiting below this fraction of what it would be without.
const WORTHWHILE_FRACTION: f64 = 0.95;
/// A drain must also take this much off the mean wait.
const LEAST_GAIN_MS: f64 = 60_000.0;
/// Counting the instances of so many units takes as long as replaying one job.
const UNITS_PER_JOB: usize = 4;

/// How badly some cuts serve the history. Lower is better, and an earlier field decides.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct LayoutCost {
    /// The jobs that never start, and the instances and queues that must exist and do not.
    cannot_run: usize,
    /// How much worse the waits are than today's.
    harm_to_waits: f64,
    /// What the goal makes as small as it can, once nothing is harmed.
    for_goal: f64,
}

impl LayoutCost {
    /// Whether everything can run, and waits no longer than today.
    pub fn is_harmless(self) -> bool {
        self.cannot_run == 0 && self.harm_to_waits == 0.0
    }
}

/// A way to cut the fleet, the profile that each workload then asks for, and how the history fares.
#[derive(Clone)]
pub(in crate::geometry) struct LayoutProposal {
    pub cuts: FleetCuts,
    pub asks: Vec<ProfileId>,
    pub replay: Replay,
    /// The most instances of each profile that were held at once.
    pub peaks: PerProfile<usize>,
}

/// Which requests some cuts are judged with.
#[derive(Clone, Copy)]
pub(super) enum JudgedRequests<'a> {
    /// The better of two quick guesses for those cuts.
    Guessed,
    /// One profile for each workload, which a movable workload keeps if the cuts offer that profile.
    KeptIfOffered(&'a [ProfileId]),
    Exactly(&'a [ProfileId]),
}

/// Replays one GPU model's history on any cuts of a fleet, and holds the result against today's.
pub(in crate::geometry) struct LayoutJudge<'a> {
    history: &'a ReplayedJobs,
    gpu: &'a Gpu,
    capacity: ReplayCapacity<'a>,
    /// The capacity as `decide` will see it, which knows of no reserve.
    capacity_without_reserve: ReplayCapacity<'a>,
    request_search: RequestSearch<'a>,
    /// The workloads whose requests may change, heaviest first.
    movable: Vec<usize>,
    /// None if no node is away.
    in_service: Option<FleetInService<'a>>,
    /// The queues that jobs will go on joining, whatever the plan says. Empty if owners are to edit their scripts.
    must_remain: Vec<QueueInUse>,
    meter: WaitMeter<'a>,
    deadline: Deadline<'a>,
    pub goal: PlanGoal,
    /// Today's layouts, with nobody moved.
    pub today: LayoutProposal,
    todays_waits: WaitTotals,
}

/// Returns the goal for a plan that was given none: shorter waits if any job waits or never starts today, and otherwise
/// fewer GPUs.
fn default_goal(today: &Replay) -> PlanGoal {
    if today.waited_ms() > 0.0 || !today.stranded.is_empty() {
        PlanGoal::Waits
    } else {
        PlanGoal::Gpus
    }
}

/// Returns the worst way in which the replay `new` serves the jobs worse than `today`, or None if there is none. The
/// waits are not compared if some job never starts today, since today's are then no standard.
pub(in crate::geometry) fn harm(new: &Replay, today: &Replay) -> Option<Harm> {
    if !new.stranded.is_empty() {
        Some(Harm::JobsNeverStart)
    } else if new.on_target < today.on_target {
        Some(Harm::FewerOnTarget)
    } else if today.stranded.is_empty() && new.p95_ms() > today.p95_ms() {
        Some(Harm::LongerWaits)
    } else {
        None
    }
}

impl<'a> LayoutJudge<'a> {
    /// Makes a judge, and replays the history on today's layouts with nobody moved, as the standard for all other
    /// layouts. If the demand names no goal, the goal is shorter waits if any job waits or never starts today, and
    /// otherwise fewer GPUs.
    pub fn new(
        demand: &'a HistoryDemand,
        space: &'a LayoutSpace,
        outside: &'a InstancesOutsideSearch,
        deadline: Deadline<'a>,
    ) -> Self {
        let gpu = space.supply.gpu;
        let history = &demand.history;
        let largest_node = space.supply.largest_node().max(outside.largest_node);
        let capacity = ReplayCapacity {
            space,
            fixed: &outside.fixed,
            left_alone: &outside.left_alone,
            largest_node: history.has_wide_jobs().then_some(largest_node),
        };
        let request_search = RequestSearch::new(history, gpu);

        let cuts = space.today();
        let pools = capacity.on(&cuts).pools;
        let asks = request_search.guesser.requests_if_nobody_moves(&pools);
        let ReplayWithPeaks { mut replay, peaks } =
            ReplayWithPeaks::of(history, gpu, &pools, &asks);
        replay.gpus = space.supply.gpus();

        let goal = demand.goal.unwrap_or_else(|| default_goal(&replay));
        let mut meter = match goal {
            PlanGoal::Waits => WaitMeter::with_variations(history, gpu, replay.p95_ms()),
            PlanGoal::Gpus => WaitMeter::new(history, gpu, replay.p95_ms()),
        };
        let must_remain = match demand.moves {
            CountedMoves::Policy => queues_in_use(history, gpu, &pools, &asks),
            CountedMoves::All => Vec::new(),
        };
        let mut in_service = None;
        if let Some(left_alone) = &outside.left_alone_in_service {
            let capacity = ReplayCapacity {
                left_alone,
                ..capacity
            };
            in_service = Some(FleetInService::new(history, capacity, &asks));
        }
        Self {
            history,
            gpu,
            capacity,
            capacity_without_reserve: ReplayCapacity {
                fixed: &outside.fixed_without_reserve,
                ..capacity
            },
            movable: request_search
                .guesser
                .movable_by(&[Mover::Policy, Mover::Owner]),
            request_search,
            in_service,
            must_remain,
            todays_waits: meter.waits(&pools, &asks),
            meter,
            deadline,
            goal,
            today: LayoutProposal {
                cuts,
                asks,
                replay,
                peaks,
            },
        }
    }

    pub(super) fn space(&self) -> &'a LayoutSpace<'a> {
        self.capacity.space
    }

    /// Whether the work or the time for judging has run out.
    pub(super) fn is_past_deadline(&self) -> bool {
        self.deadline.is_past()
    }

    /// Replays the history on the fleet as `cuts` divides it, with each workload asking for its profile in `asks`.
    pub fn replay(&self, cuts: &FleetCuts, asks: &[ProfileId]) -> ReplayWithPeaks {
        let pools = self.capacity.on(cuts).pools;
        let mut replayed = ReplayWithPeaks::of(self.history, self.gpu, &pools, asks);
        replayed.replay.gpus = self.space().gpus_used(cuts);
        replayed
    }

    /// Returns the profile that each workload asks for on the layouts `cuts` if neither the policy nor its owner
    /// changes its request.
    pub fn unmoved_asks(&self, cuts: &FleetCuts) -> Vec<ProfileId> {
        self.request_search
            .guesser
            .requests_if_nobody_moves(&self.capacity.on(cuts).pools)
    }

    /// Replays the history on GPUs that are cut as `cuts` says, while each workload asks for its profile in `asks`.
    /// Returns the result together with both inputs, so that proposals can be compared.
    pub fn proposal(&self, cuts: FleetCuts, asks: Vec<ProfileId>) -> LayoutProposal {
        let ReplayWithPeaks { replay, peaks } = self.replay(&cuts, &asks);
        LayoutProposal {
            cuts,
            asks,
            replay,
            peaks,
        }
    }

    /// Works out the requests that `decide` is likely to give on the layouts `cuts`, charges that work to the deadline,
    /// and returns the layouts with those requests and their replay. The requests are chosen as if jobs could also use
    /// the reserve and any real GPUs that `cuts` leaves unused, because `decide` sees those too.
    pub(super) fn propose_with_settled_requests(&self, cuts: FleetCuts) -> LayoutProposal {
        let space = self.space();
        let as_listed = if space.supply.is_real {
            &space.with_all_units_in_use(&cuts)
        } else {
            &cuts
        };
        let pools = self.capacity_without_reserve.on(as_listed).pools;
        let settled = self
            .request_search
            .settle_until_late(&pools, &|| self.deadline.is_out_of_time());
        self.deadline.spend(settled.work);
        self.proposal(cuts, settled.by_all)
    }

    /// Replays the history on the layouts `cuts`, returns how badly they serve it, and charges the work to the
    /// deadline. `requests` says what the workloads ask for: exactly the given profiles, the given ones where a
    /// workload can move and they are offered, or the cheaper of two quick guesses.
    pub(super) fn cost(&mut self, cuts: &FleetCuts, requests: JudgedRequests) -> LayoutCost {
        let offered = self.capacity.on(cuts);
        let pools = &offered.pools;
        let work_before = self.meter.work;
        let cost = match requests {
            JudgedRequests::Exactly(asks) => self.cost_with(cuts, &offered, asks),
            JudgedRequests::KeptIfOffered(earlier) => {
                let mut asks = self.request_search.guesser.requests_if_nobody_moves(pools);
                for &workload in &self.movable {
                    asks[workload] = earlier[workload];
                }
                let kept = self.request_search.guesser.requests_with_fewest_changes(
                    &asks,
                    &self.movable,
                    pools,
                );
                self.cost_with(cuts, &offered, &kept)
            }
            JudgedRequests::Guessed => {
                let unmoved = self.request_search.guesser.requests_if_nobody_moves(pools);
                let smallest = self.request_search.guesser.requests_for_smallest_profiles(
                    &unmoved,
                    &self.movable,
                    pools,
                );
                let balanced = self.request_search.guesser.requests_that_spread_load(
                    &unmoved,
                    &self.movable,
                    pools,
                );
                let of_smallest = self.cost_with(cuts, &offered, &smallest);
                let of_balanced = self.cost_with(cuts, &offered, &balanced);
                if of_balanced < of_smallest {
                    of_balanced
                } else {
                    of_smallest
                }
            }
        };
        let work_of_counting = self.space().supply.units.len() / UNITS_PER_JOB;
        self.deadline
            .spend(self.meter.work - work_before + work_of_counting);
        cost
    }

    /// Returns the cost of the layouts `cuts`, whose instances must be `offered`, if each workload asks for its profile
    /// in `asks`. It counts first what cannot run, then any waits worse than today's, and last the goal: the waiting
    /// plus a charge for changed GPUs, or only the fraction of GPUs changed if the goal is to save GPUs.
    fn cost_with(
        &mut self,
        cuts: &FleetCuts,
        offered: &PoolsOfCuts,
        asks: &[ProfileId],
    ) -> LayoutCost {
        let space = self.space();
        let waits = self.meter.waits(&offered.pools, asks);
        let fraction_changed = space.gpus_changed(cuts) as f64 / space.supply.gpus() as f64;
        let for_goal = match self.goal {
            PlanGoal::Waits => {
                waits.varied_ms + COST_OF_CHANGE * fraction_changed * self.todays_waits.varied_ms
            }
            // The search itself takes GPUs out of use. Among cuts of equally many, the least change wins.
            PlanGoal::Gpus => fraction_changed,
        };
        let mut harm_to_waits = self.harm_while_nodes_are_away(cuts, asks);
        // If some job never starts today, today's waits are no standard.
        if self.todays_waits.stranded == 0 {
            harm_to_waits += self.harm_to_waits(waits, self.todays_waits);
        }
        LayoutCost {
            cannot_run: waits.stranded + self.count_missing(cuts, offered),
            harm_to_waits,
            for_goal,
        }
    }

    /// Returns a score of how much worse `waits` are than today's, which is 0 if they are no worse. It counts the jobs
    /// that wait longer than today's 95th percentile, beyond the 5% that may. If the goal is to save GPUs, any rise in
    /// the total wait is added, in milliseconds.
    fn harm_to_waits(&self, waits: WaitTotals, today: WaitTotals) -> f64 {
        let may_be_late = beyond_p95(self.history.jobs.len());
        let too_many_late = waits.late.saturating_sub(may_be_late) as f64;
        match self.goal {
            PlanGoal::Waits => too_many_late,
            PlanGoal::Gpus => too_many_late + (waits.ms - today.ms).max(0.0),
        }
    }

    /// Returns the same score for the time in which the nodes that are away have not come back, and charges the work to
    /// the deadline. Returns 0 if no node is away.
    pub fn harm_while_nodes_are_away(&mut self, cuts: &FleetCuts, asks: &[ProfileId]) -> f64 {
        let Some(in_service) = &mut self.in_service else {
            return 0.0;
        };
        let pools = in_service.capacity.on(cuts).pools;
        let asks =
            self.request_search
                .guesser
                .requests_with_fewest_changes(asks, &self.movable, &pools);
        let work_before = in_service.meter.work;
        let waits = in_service.meter.waits(&pools, &asks);
        self.deadline.spend(in_service.meter.work - work_before);
        let today = in_service.todays_waits;
        self.harm_to_waits(waits, today)
    }

    /// Counts what the layouts `cuts`, whose instances must be `offered`, lack: instances of fixed needs, and queues
    /// that must remain.
    fn count_missing(&self, cuts: &FleetCuts, offered: &PoolsOfCuts) -> usize {
        let is_gone = |queue: &&QueueInUse| !queue.is_served_by(&offered.pools);
        let mut missing = offered.fixed_missing + self.must_remain.iter().filter(is_gone).count();
        if let Some(in_service) = &self.in_service {
            missing += in_service.count_queues_lost(cuts, &offered.pools);
        }
        missing
    }

    /// Whether every job starts, and no fixed instance or queue that must remain is missing.
    pub fn has_room_for_all(&self, proposal: &LayoutProposal) -> bool {
        let offered = self.capacity.on(&proposal.cuts);
        proposal.replay.stranded.is_empty() && self.count_missing(&proposal.cuts, &offered) == 0
    }

    /// Whether the replay `new` is enough better than `old` to pay for draining nodes. If the goal is shorter waits,
    /// the total must fall below [`WORTHWHILE_FRACTION`] of the old one, and the mean by at least [`LEAST_GAIN_MS`]. If
    /// the goal is to save GPUs, it must use fewer.
    fn gains_enough(&self, new: &Replay, old: &Replay) -> bool {
        match self.goal {
            PlanGoal::Waits => {
                let gain_per_job_ms =
                    (old.waited_ms() - new.waited_ms()) / self.history.jobs.len() as f64;
                new.waited_ms() < WORTHWHILE_FRACTION * old.waited_ms()
                    && gain_per_job_ms >= LEAST_GAIN_MS
            }
            PlanGoal::Gpus => new.gpus < old.gpus,
        }
    }

    /// Whether a proposal is worth draining nodes for. It must be no worse than today, and better than `uncut`, which
    /// keeps today's layouts and changes only requests. It is better if `uncut` lacks room for something, if more jobs
    /// meet their targets, or if it gains enough in waits or GPUs.
    pub fn is_worth_draining(&mut self, proposal: &LayoutProposal, uncut: &LayoutProposal) -> bool {
        let mends =
            !self.has_room_for_all(uncut) || proposal.replay.on_target > uncut.replay.on_target;
        let is_harmless = self.has_room_for_all(proposal)
            && harm(&proposal.replay, &self.today.replay).is_none()
            && self.harm_while_nodes_are_away(&proposal.cuts, &proposal.asks) == 0.0;
        is_harmless && (mends || self.gains_enough(&proposal.replay, &uncut.replay))
    }
}
