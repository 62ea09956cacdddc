//! Searches for the cuts that serve a history best. It replays nothing itself: the judge gives each cost.
//!
//! The search only guesses at the requests. A layout is proposed with those that `decide` gives on it.

use std::cmp::Ordering;

use itertools::Itertools;

use super::judge::{JudgedRequests, LayoutCost, LayoutJudge, LayoutProposal};
use crate::{
    geometry::cuts::{FleetCuts, LayoutSpace, UNUSED},
    model::plan::PlanGoal,
};

/// Something that the judge has given a cost.
struct WithCost<T> {
    value: T,
    cost: LayoutCost,
}

impl<T> WithCost<T> {
    /// Costs that cannot be compared count as equal.
    fn by_cost(&self, other: &Self) -> Ordering {
        self.cost
            .partial_cmp(&other.cost)
            .unwrap_or(Ordering::Equal)
    }
}

/// The best cuts found for the judge's goal, starting from `seeds` and from today's.
pub(in crate::geometry) fn best(judge: &mut LayoutJudge, seeds: &[FleetCuts]) -> LayoutProposal {
    match judge.goal {
        PlanGoal::Waits => least_waiting(judge, seeds),
        PlanGoal::Gpus => fewest_gpus(judge, seeds),
    }
}

/// The cuts of the whole fleet with the least waiting. The seeds and today's cuts are each improved, the most
/// promising first, for as long as there is work left. The first is improved in any case.
fn least_waiting(judge: &mut LayoutJudge, seeds: &[FleetCuts]) -> LayoutProposal {
    let space = judge.space();
    let on_all_gpus = seeds.iter().map(|seed| space.with_all_in_use(seed));
    let mut starts = Vec::new();
    for cuts in on_all_gpus.chain([space.today()]) {
        let cost = judge.cost(&cuts, JudgedRequests::Guessed);
        starts.push(WithCost { value: cuts, cost });
    }
    starts.sort_by(WithCost::by_cost);

    let mut best = improve(judge, starts.remove(0).value);
    for start in starts {
        if judge.is_spent() {
            break;
        }
        let improved = improve(judge, start.value);
        if improved.cost < best.cost {
            best = improved;
        }
    }
    best.value
}

/// Improves `start` by a climb with guessed requests, and then by settling the requests and climbing with those in
/// turn, for as long as that lowers the cost.
fn improve(judge: &mut LayoutJudge, start: FleetCuts) -> WithCost<LayoutProposal> {
    let cuts = climb(judge, start, JudgedRequests::Guessed);
    let mut best = settle_requests(judge, cuts);
    loop {
        let requests = JudgedRequests::KeptIfOffered(&best.value.asks);
        let cuts = climb(judge, best.value.cuts.clone(), requests);
        if cuts == best.value.cuts {
            return best;
        }
        let tried = settle_requests(judge, cuts);
        if tried.cost < best.cost {
            best = tried;
        } else {
            return best;
        }
    }
}

/// Proposes `cuts` with the requests that settle on them, and gives the cost of the two together.
fn settle_requests(judge: &mut LayoutJudge, cuts: FleetCuts) -> WithCost<LayoutProposal> {
    let proposal = judge.with_settled_requests(cuts);
    let cost = judge.cost(
        &proposal.cuts,
        JudgedRequests::KeptIfOffered(&proposal.asks),
    );
    WithCost {
        value: proposal,
        cost,
    }
}

/// Recuts the GPUs in use for as long as that lowers the cost and there is work left.
fn climb(judge: &mut LayoutJudge, start: FleetCuts, requests: JudgedRequests) -> FleetCuts {
    judge.space().climb(start, |cuts| {
        if judge.is_spent() {
            return None;
        }
        Some(judge.cost(cuts, requests))
    })
}

/// The cuts that keep today's waits on the fewest GPUs, and with the least change. If no cuts are found that keep
/// today's waits, it returns those with the least waiting.
fn fewest_gpus(judge: &mut LayoutJudge, seeds: &[FleetCuts]) -> LayoutProposal {
    let space = judge.space();
    let mut harmless = Vec::new();
    for seed in seeds.iter().chain([&space.today()]) {
        harmless.extend(grow_until_harmless(judge, seed));
    }
    let Some(start) = harmless
        .into_iter()
        .min_by_key(|cuts| space.gpus_used(cuts))
    else {
        return least_waiting(judge, seeds);
    };
    let fewest = shrink(judge, start, JudgedRequests::Guessed);
    let least_changed = climb(judge, fewest, JudgedRequests::Guessed);
    let proposal = judge.with_settled_requests(least_changed);
    on_fewest_gpus(judge, proposal)
}

/// Puts the proposal's requests on as few GPUs as keep today's waits, which may be more than it uses. If no number
/// keeps them, all GPUs are used. Where the goal is the waits, the proposal is returned as it is.
pub(in crate::geometry) fn on_fewest_gpus(
    judge: &mut LayoutJudge,
    proposal: LayoutProposal,
) -> LayoutProposal {
    let requests = JudgedRequests::Exactly(&proposal.asks);
    let mut enough = proposal.cuts.clone();
    for cuts in with_ever_more_gpus(judge.space(), &proposal.cuts) {
        enough = cuts;
        if judge.cost(&enough, requests).is_harmless() {
            break;
        }
    }
    // Judging is charged to the deadline, so returning any earlier would change how far later searches get.
    if judge.goal == PlanGoal::Waits {
        return proposal;
    }
    let cuts = shrink(judge, enough, requests);
    judge.proposal(cuts, proposal.asks)
}

/// `cuts`, and then the same with 1, 2, 4 and so on more units of each class in use, until all are.
fn with_ever_more_gpus(space: &LayoutSpace, cuts: &FleetCuts) -> Vec<FleetCuts> {
    let mut growing = vec![cuts.clone()];
    let mut more = 1;
    loop {
        growing.push(space.with_more_in_use(cuts, more));
        if more >= space.supply.units.len() {
            return growing.into_iter().dedup().collect();
        }
        more *= 2;
    }
}

/// Puts ever more GPUs to use beside a seed's, until they can be cut to keep today's waits. None if even all cannot.
fn grow_until_harmless(judge: &mut LayoutJudge, seed: &FleetCuts) -> Option<FleetCuts> {
    with_ever_more_gpus(judge.space(), seed)
        .into_iter()
        .find_map(|start| recut_until_harmless(judge, start, JudgedRequests::Guessed))
}

/// The first cuts that keep today's waits, on a climb from `start`. None if the climb ends without any.
/// Only guessed requests can follow a recut, so with any others `start` alone is tried.
fn recut_until_harmless(
    judge: &mut LayoutJudge,
    start: FleetCuts,
    requests: JudgedRequests,
) -> Option<FleetCuts> {
    let may_recut = matches!(requests, JudgedRequests::Guessed);
    let mut harmless = None;
    judge.space().climb(start, |cuts| {
        let cost = judge.cost(cuts, requests);
        if cost.is_harmless() {
            harmless = Some(cuts.clone());
            return None;
        }
        if !may_recut || judge.is_spent() {
            return None;
        }
        Some(cost)
    });
    harmless
}

/// Takes GPUs out of use for as long as the rest keep today's waits and there is work left.
fn shrink(judge: &mut LayoutJudge, mut cuts: FleetCuts, requests: JudgedRequests) -> FleetCuts {
    for units in judge.space().step_sizes() {
        while let Some(fewer) = with_fewer_units(judge, &cuts, units, requests) {
            cuts = fewer;
        }
    }
    cuts
}

/// `cuts` with up to so many units taken out of use, from the group that is missed least. None if the rest cannot
/// keep today's waits, if no unit is in use, or if there is no work left.
fn with_fewer_units(
    judge: &mut LayoutJudge,
    cuts: &FleetCuts,
    units: usize,
    requests: JudgedRequests,
) -> Option<FleetCuts> {
    if judge.is_spent() {
        return None;
    }
    let without_some_of = |group| {
        let fewer = cuts.recut(group, UNUSED, units)?;
        let cost = judge.cost(&fewer, requests);
        Some(WithCost { value: fewer, cost })
    };
    let tried = cuts.groups_in_use().into_iter().filter_map(without_some_of);
    let cheapest = tried.min_by(WithCost::by_cost)?;
    recut_until_harmless(judge, cheapest.value, requests)
}
