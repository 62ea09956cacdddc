//! Searches for the layouts that serve a history best, and judges them against today's.
//!
//! The search only guesses at the requests. A layout is proposed with those that `decide` gives on it.

use itertools::Itertools;

use super::{Past, capacity::Capacity};
use crate::{
    decision::room::{
        Counts, Judge, Pools, QueueId, Replay, ReplayedJobs, Room, Waits, beyond_p95,
    },
    geometry::{
        Deadline,
        cuts::{Cuts, Space, UNUSED},
    },
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        action::Mover,
        plan::{Goal, Moves},
    },
};

/// Recutting the whole fleet must save this part of today's waiting, and recutting a tenth of it a tenth as much.
const COST_OF_CHANGE: f64 = 0.05;
/// A drain must cut the waiting to this part of what it would be without.
const WORTHWHILE: f64 = 0.95;
/// It must also take this much off the mean wait.
const LEAST_GAIN_MS: f64 = 60_000.0;
/// Counting the instances of so many units takes as long as replaying one job.
const UNITS_PER_JOB: usize = 4;

/// Lower is better, and an earlier field decides.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
struct Cost {
    cannot_run: usize,
    harm_to_waits: f64,
    /// What the goal is about.
    aim: f64,
}

impl Cost {
    const NONE: Self = Self {
        cannot_run: 0,
        harm_to_waits: 0.0,
        aim: 0.0,
    };

    fn is_harmless(self) -> bool {
        self.cannot_run == 0 && self.harm_to_waits == 0.0
    }
}

/// Layouts, the profile that each workload asks for, and how the history fares on them.
#[derive(Clone)]
pub(in crate::geometry) struct Proposal {
    pub cuts: Cuts,
    pub asks: Vec<ProfileId>,
    pub replay: Replay,
    /// The most instances that were held at once.
    pub peaks: PerProfile<usize>,
}

/// How the requests are chosen for each layout that is tried.
#[derive(Clone, Copy)]
enum Asking<'a> {
    Anew,
    /// As far as the layout offers these.
    Keeping(&'a [ProfileId]),
    Exactly(&'a [ProfileId]),
}

pub(in crate::geometry) struct Search<'a> {
    history: &'a ReplayedJobs,
    gpu: &'a Gpu,
    fleet: Capacity<'a>,
    /// The fleet as the decision will see it, which knows of no reserve.
    fleet_as_listed: Capacity<'a>,
    room: Room<'a>,
    movable: Vec<usize>,
    /// The queues that jobs will go on joining, whatever the plan says.
    still_asked_for: Vec<QueueId>,
    judge: Judge<'a>,
    deadline: Deadline<'a>,
    pub goal: Goal,
    pub today: Proposal,
    todays_waits: Waits,
}

/// The instances that take no part in the replay, with the reserve and without it.
pub(in crate::geometry) struct Fixed {
    pub all: PerProfile<usize>,
    pub in_use: PerProfile<usize>,
    /// Those on nodes that the plan leaves alone, which do take part.
    pub beside: Counts,
}

impl<'a> Search<'a> {
    pub fn new(past: &'a Past, space: &'a Space, fixed: &'a Fixed, deadline: Deadline<'a>) -> Self {
        let (gpu, history) = (space.supply.gpu, &past.history);
        let largest_node = history.has_wide_jobs().then(|| space.supply.largest_node());
        let (fleet, room) = (
            Capacity {
                space,
                fixed: &fixed.all,
                beside: &fixed.beside,
                largest_node,
            },
            Room::new(history, gpu),
        );
        let (pools, _) = fleet.pools(&space.today());
        let asks = room.asks.staying(&pools);
        let (mut replay, peaks) = Replay::of(history, gpu, &pools, &asks);
        replay.gpus = space.supply.gpus();
        let is_short = replay.waited_ms() > 0.0 || !replay.stranded.is_empty();
        let goal = past
            .goal
            .unwrap_or(if is_short { Goal::Waits } else { Goal::Gpus });
        let mut judge = Judge::new(history, gpu, replay.p95_ms(), goal == Goal::Waits);
        let unmoved = history
            .workloads
            .iter()
            .zip(&asks)
            .filter(|(needs, _)| needs.mover.is_none());
        let unmoved = unmoved.map(|(needs, ask)| pools.queue(needs, *ask));
        // A workload that fails on its slice comes back to a whole GPU.
        let by_policy = history
            .workloads
            .iter()
            .filter(|needs| needs.mover == Some(Mover::Policy));
        let unmoved = unmoved.chain(by_policy.map(|needs| pools.queue(needs, gpu.whole())));
        let unmoved = unmoved.filter(|(_, queue)| past.moves == Moves::Policy && queue.is_some());
        Self {
            history,
            gpu,
            fleet,
            fleet_as_listed: Capacity {
                fixed: &fixed.in_use,
                ..fleet
            },
            movable: room.asks.of(&[Mover::Policy, Mover::Owner]),
            room,
            still_asked_for: unmoved.sorted().dedup().collect(),
            todays_waits: judge.waits(&pools, &asks),
            judge,
            deadline,
            goal,
            today: Proposal {
                cuts: space.today(),

                asks,
                replay,
                peaks,
            },
        }
    }

    pub fn replayed(&self, cuts: &Cuts, asks: &[ProfileId]) -> (Replay, PerProfile<usize>) {
        let (mut replay, peaks) =
            Replay::of(self.history, self.gpu, &self.fleet.pools(cuts).0, asks);
        replay.gpus = self.fleet.space.gpus_used(cuts);
        (replay, peaks)
    }

    /// What each workload asks for on these layouts if nobody moves it.
    pub fn staying(&self, cuts: &Cuts) -> Vec<ProfileId> {
        self.room.asks.staying(&self.fleet.pools(cuts).0)
    }

    pub fn proposal(&self, cuts: Cuts, asks: Vec<ProfileId>) -> Proposal {
        let (replay, peaks) = self.replayed(&cuts, &asks);
        Proposal {
            cuts,
            asks,
            replay,
            peaks,
        }
    }

    /// With the best guess at the requests. Like the decision, it also sees the GPUs that are not needed.
    fn guessed(&self, cuts: Cuts) -> Proposal {
        let space = self.fleet.space;
        let as_listed = if space.supply.is_real {
            space.with_more_in_use(&cuts, usize::MAX)
        } else {
            cuts.clone()
        };
        let settled = self
            .room
            .settle_in_time(&self.fleet_as_listed.pools(&as_listed).0, &|| {
                self.deadline.is_out_of_time()
            });
        self.deadline.spend(settled.work);
        self.proposal(cuts, settled.by_all)
    }

    fn is_spent(&self) -> bool {
        self.deadline.is_past()
    }

    /// The fixed instances, and the profiles still asked for, that a layout lacks.
    fn pools(&self, cuts: &Cuts) -> (Pools, usize) {
        let (pools, missing) = self.fleet.pools(cuts);
        let gone = self
            .still_asked_for
            .iter()
            .filter(|queue| pools.get(**queue).size() == 0)
            .count();
        (pools, missing + gone)
    }

    fn cost(&self, cuts: &Cuts, waits: Waits, missing: usize) -> Cost {
        let (space, today) = (self.fleet.space, self.todays_waits);
        let changed = space.gpus_changed(cuts) as f64 / space.supply.gpus() as f64;
        let too_late = waits
            .late
            .saturating_sub(beyond_p95(self.history.jobs.len())) as f64;
        let (harm, aim) = match self.goal {
            Goal::Waits => (
                too_late,
                waits.varied_ms + COST_OF_CHANGE * changed * today.varied_ms,
            ),
            Goal::Gpus => (too_late + (waits.ms - today.ms).max(0.0), changed),
        };
        // Today's waits are no standard if they leave jobs out.
        Cost {
            cannot_run: waits.stranded + missing,
            harm_to_waits: if today.stranded == 0 { harm } else { 0.0 },
            aim,
        }
    }

    fn judged(&mut self, cuts: &Cuts, asking: Asking) -> Cost {
        let ((pools, missing), asks) = (self.pools(cuts), &self.room.asks);
        let work_before = self.judge.work;
        let mut staying = asks.staying(&pools);
        let guesses = match asking {
            Asking::Keeping(earlier) => {
                self.movable
                    .iter()
                    .for_each(|at| staying[*at] = earlier[*at]);
                vec![asks.kept(&staying, &self.movable, &pools)]
            }
            Asking::Exactly(these) => vec![these.to_vec()],
            Asking::Anew => {
                vec![
                    asks.smallest(&staying, &self.movable, &pools),
                    asks.balanced(&staying, &self.movable, &pools),
                ]
            }
        };
        let waits = guesses
            .iter()
            .map(|guess| self.judge.waits(&pools, guess))
            .collect_vec();
        self.deadline.spend(
            self.judge.work - work_before + self.fleet.space.supply.units.len() / UNITS_PER_JOB,
        );
        let costs = waits
            .into_iter()
            .map(|waits| self.cost(cuts, waits, missing));
        costs
            .reduce(|least, cost| if cost < least { cost } else { least })
            .unwrap_or(Cost::NONE)
    }

    fn cost_of(&mut self, proposal: &Proposal) -> Cost {
        self.judged(&proposal.cuts, Asking::Keeping(&proposal.asks))
    }

    fn climb(&mut self, start: Cuts, asking: Asking) -> Cuts {
        let space = self.fleet.space;
        space.climb(start, |cuts| {
            (!self.is_spent()).then(|| self.judged(cuts, asking))
        })
    }

    /// Climbs with guesses, and then in turn settles the requests and climbs with those, for as long as that helps.
    fn improved(&mut self, start: Cuts) -> (Cost, Proposal) {
        let cuts = self.climb(start, Asking::Anew);
        let mut best = self.guessed(cuts);
        let mut least = self.cost_of(&best);
        loop {
            let cuts = self.climb(best.cuts.clone(), Asking::Keeping(&best.asks));
            if cuts == best.cuts {
                return (least, best);
            }
            let tried = self.guessed(cuts);
            match self.cost_of(&tried) {
                cost if cost < least => (least, best) = (cost, tried),
                _ => return (least, best),
            }
        }
    }

    fn least_waiting(&mut self, seeds: Vec<Cuts>) -> Proposal {
        let space = self.fleet.space;
        let starts = seeds
            .iter()
            .map(|seed| space.with_more_in_use(seed, usize::MAX))
            .chain([space.today()]);
        let mut starts = starts
            .map(|cuts| (self.judged(&cuts, Asking::Anew), cuts))
            .collect_vec();
        starts.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
        let mut best: Option<(Cost, Proposal)> = None;
        for (_, start) in starts {
            if best.is_none() || !self.is_spent() {
                best = best
                    .into_iter()
                    .chain([self.improved(start)])
                    .reduce(|a, b| if b.0 < a.0 { b } else { a });
            }
        }
        best.map_or_else(|| self.today.clone(), |(_, proposal)| proposal)
    }

    /// Recuts the GPUs in use only until they keep today's waits. None if they do not.
    fn made_harmless(&mut self, start: Cuts, asking: Asking) -> Option<Cuts> {
        let (space, mut found) = (self.fleet.space, None);
        space.climb(start, |cuts| {
            let cost = self.judged(cuts, asking);
            found = cost.is_harmless().then(|| cuts.clone());
            let may_go_on = found.is_none() && matches!(asking, Asking::Anew) && !self.is_spent();
            may_go_on.then_some(cost)
        });
        found
    }

    /// `cuts`, and then the same with ever more GPUs in use.
    fn with_ever_more(&self, cuts: &Cuts) -> Vec<Cuts> {
        let (space, units) = (self.fleet.space, self.fleet.space.supply.units.len());
        let more = std::iter::successors(Some(1), |more| (*more < units).then_some(2 * more));
        [cuts.clone()]
            .into_iter()
            .chain(more.map(|more| space.with_more_in_use(cuts, more)))
            .dedup()
            .collect()
    }

    fn grown(&mut self, seed: &Cuts) -> Option<Cuts> {
        self.with_ever_more(seed)
            .into_iter()
            .find_map(|start| self.made_harmless(start, Asking::Anew))
    }

    /// The same requests, on as few of the GPUs as keep today's waits.
    pub fn on_fewest(&mut self, proposal: Proposal) -> Proposal {
        let asking = Asking::Exactly(&proposal.asks);
        let enough = self
            .with_ever_more(&proposal.cuts)
            .into_iter()
            .find_or_last(|cuts| self.judged(cuts, asking).is_harmless());
        let Some(enough) = enough.filter(|_| self.goal == Goal::Gpus) else {
            return proposal;
        };
        let cuts = self.shrunk(enough, asking);
        self.proposal(cuts, proposal.asks)
    }

    /// Takes GPUs out of use for as long as the rest keep today's waits.
    fn shrunk(&mut self, mut cuts: Cuts, asking: Asking) -> Cuts {
        for step in self.fleet.space.steps() {
            while let Some(fewer) = self.with_fewer(&cuts, step, asking) {
                cuts = fewer;
            }
        }
        cuts
    }

    fn with_fewer(&mut self, cuts: &Cuts, units: usize, asking: Asking) -> Option<Cuts> {
        if self.is_spent() {
            return None;
        }
        let in_use = cuts
            .groups()
            .into_iter()
            .filter(|group| group.layout != UNUSED);
        let tried = in_use
            .filter_map(|group| cuts.recut(group, UNUSED, units))
            .map(|cuts| (self.judged(&cuts, asking), cuts));
        let (_, least_missed) =
            tried.reduce(|best, other| if other.0 < best.0 { other } else { best })?;
        self.made_harmless(least_missed, asking)
    }

    fn fewest_gpus(&mut self, seeds: Vec<Cuts>) -> Proposal {
        let space = self.fleet.space;
        let starts = seeds
            .iter()
            .chain([&space.today()])
            .filter_map(|seed| self.grown(seed))
            .collect_vec();
        let Some(start) = starts.into_iter().min_by_key(|cuts| space.gpus_used(cuts)) else {
            return self.least_waiting(seeds);
        };
        let fewest = self.shrunk(start, Asking::Anew);
        let least_changed = self.climb(fewest, Asking::Anew);
        self.on_fewest(self.guessed(least_changed))
    }

    /// `seeds` are the exact solver's layouts for the jobs that ran at once.
    pub fn best(&mut self, seeds: Vec<Cuts>) -> Proposal {
        match self.goal {
            Goal::Waits => self.least_waiting(seeds),
            Goal::Gpus => self.fewest_gpus(seeds),
        }
    }

    /// Whether every job can run, as many meet their targets, and the p95 wait is no longer.
    fn does_no_harm(&self, proposal: &Proposal) -> bool {
        let (today, new) = (&self.today.replay, &proposal.replay);
        let places_all = new.stranded.is_empty() && self.pools(&proposal.cuts).1 == 0;
        places_all
            && new.on_target >= today.on_target
            && (new.p95_ms() <= today.p95_ms() || !today.stranded.is_empty())
    }

    /// Whether draining nodes gains anything over `uncut`, in which only requests change.
    pub fn is_worth_draining(&self, proposal: &Proposal, uncut: &Proposal) -> bool {
        let (old, new) = (&uncut.replay, &proposal.replay);
        let repairs = !old.stranded.is_empty()
            || self.pools(&uncut.cuts).1 > 0
            || new.on_target > old.on_target;
        let gains = match self.goal {
            Goal::Waits => {
                let per_job_ms =
                    (old.waited_ms() - new.waited_ms()) / self.history.jobs.len() as f64;
                new.waited_ms() < WORTHWHILE * old.waited_ms() && per_job_ms >= LEAST_GAIN_MS
            }
            Goal::Gpus => new.gpus < old.gpus,
        };
        self.does_no_harm(proposal) && (repairs || gains)
    }
}
