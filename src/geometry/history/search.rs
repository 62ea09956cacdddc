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
    /// Orders two values by their costs. Costs that cannot be compared count as equal.
    fn by_cost(&self, other: &Self) -> Ordering {
        self.cost
            .partial_cmp(&other.cost)
            .unwrap_or(Ordering::Equal)
    }
}

/// Returns the best way to cut the fleet that is found for the judge's goal. The search starts from each of `seeds`,
/// which may be empty, and from today's layouts.
pub(in crate::geometry) fn best(judge: &mut LayoutJudge, seeds: &[FleetCuts]) -> LayoutProposal {
    match judge.goal {
        PlanGoal::Waits => least_waiting(judge, seeds),
        PlanGoal::Gpus => fewest_gpus(judge, seeds),
    }
}

/// Returns the way to cut the whole fleet with the least waiting that is found. The search starts from each of `seeds`,
/// with its unused GPUs put to use, and from today's layouts. The cheapest start is always improved, and the others in
/// order of cost until the deadline.
fn least_waiting(judge: &mut LayoutJudge, seeds: &[FleetCuts]) -> LayoutProposal {
    let space = judge.space();
    let on_all_gpus = seeds.iter().map(|seed| space.with_all_units_in_use(seed));
    let mut starts = Vec::new();
    for cuts in on_all_gpus.chain([space.today()]) {
        let cost = judge.cost(&cuts, JudgedRequests::Guessed);
        starts.push(WithCost { value: cuts, cost });
    }
    // A heavy workload gains from slices only once there are many, so no climb from today's layouts gets that far.
    let mut part_way = Vec::new();
    for cuts in seeds
        .iter()
        .take(1)
        .flat_map(|seed| space.part_way_to(seed))
    {
        if judge.is_past_deadline() {
            break;
        }
        let cost = judge.cost(&cuts, JudgedRequests::Guessed);
        part_way.push(WithCost { value: cuts, cost });
    }
    starts.extend(part_way.into_iter().min_by(WithCost::by_cost));
    starts.sort_by(WithCost::by_cost);

    let mut best = improve(judge, starts.remove(0).value);
    for start in starts {
        if judge.is_past_deadline() {
            break;
        }
        let improved = improve(judge, start.value);
        if improved.cost < best.cost {
            best = improved;
        }
    }
    best.value
}

/// Improves the layouts `start` by a hill climb in which the workloads' requests are only guessed. It then works out
/// the requests for the best layouts and climbs again with those, for as long as that lowers the cost. Returns the best
/// layouts with their requests and their cost.
fn improve(judge: &mut LayoutJudge, start: FleetCuts) -> WithCost<LayoutProposal> {
    let cuts = climb(judge, start, JudgedRequests::Guessed);
    let mut best = settle_requests(judge, cuts);
    loop {
        let requests = JudgedRequests::KeptIfOffered(&best.value.asks);
        let cuts = climb(judge, best.value.cuts.clone(), requests);
        if cuts == best.value.cuts {
            return best;
        }
        let candidate = settle_requests(judge, cuts);
        if candidate.cost < best.cost {
            best = candidate;
        } else {
            return best;
        }
    }
}

/// Works out what each workload would ask for on `cuts`, and returns that proposal with its cost.
fn settle_requests(judge: &mut LayoutJudge, cuts: FleetCuts) -> WithCost<LayoutProposal> {
    let proposal = judge.propose_with_settled_requests(cuts);
    let cost = judge.cost(
        &proposal.cuts,
        JudgedRequests::KeptIfOffered(&proposal.asks),
    );
    WithCost {
        value: proposal,
        cost,
    }
}

/// Changes the layouts of the GPUs that `start` uses, for as long as that lowers the cost and the deadline is not past.
/// Returns the cheapest result.
fn climb(judge: &mut LayoutJudge, start: FleetCuts, requests: JudgedRequests) -> FleetCuts {
    judge.space().climb(start, |cuts| {
        if judge.is_past_deadline() {
            return None;
        }
        Some(judge.cost(cuts, requests))
    })
}

/// Returns the way to cut the fleet that runs every job with no longer waits than today's, on the fewest GPUs and then
/// with the least change. The search starts from `seeds` and from today's layouts. If it finds no such way, it returns
/// the one with the least waiting.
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
    let fewest = take_gpus_out_of_use(judge, start, JudgedRequests::Guessed);
    let least_changed = climb(judge, fewest, JudgedRequests::Guessed);
    let proposal = judge.propose_with_settled_requests(least_changed);
    on_fewest_gpus(judge, proposal)
}

/// Returns a proposal with the same requests, on as few GPUs as run every job with no longer waits than today's. That
/// may be more GPUs than `proposal` uses, and is all of them if no number is enough. If the goal is to shorten the
/// waits and not to save GPUs, `proposal` is returned unchanged.
pub(in crate::geometry) fn on_fewest_gpus(
    judge: &mut LayoutJudge,
    proposal: LayoutProposal,
) -> LayoutProposal {
    if judge.goal == PlanGoal::Waits {
        return proposal;
    }
    let requests = JudgedRequests::Exactly(&proposal.asks);
    let mut enough = proposal.cuts.clone();
    for cuts in cuts_with_ever_more_gpus(judge.space(), &proposal.cuts) {
        enough = cuts;
        if judge.cost(&enough, requests).is_harmless() {
            break;
        }
    }
    let cuts = take_gpus_out_of_use(judge, enough, requests);
    judge.proposal(cuts, proposal.asks)
}

/// Returns a list of ways to cut the fleet that use ever more GPUs, without repeats. The first is `cuts`. The next put
/// 1, 2, 4 and so on unused units (GPUs or nodes) of each kind to use, and the last uses all.
fn cuts_with_ever_more_gpus(space: &LayoutSpace, cuts: &FleetCuts) -> Vec<FleetCuts> {
    let mut growing = vec![cuts.clone()];
    let mut more = 1;
    loop {
        growing.push(space.with_more_units_in_use(cuts, more));
        if more >= space.supply.units.len() {
            return growing.into_iter().dedup().collect();
        }
        more *= 2;
    }
}

/// Puts ever more GPUs to use beside those of `seed`, and returns the first way found to cut them that is harmless:
/// everything runs, with no longer waits than today's. Returns None if none is found even with all GPUs.
fn grow_until_harmless(judge: &mut LayoutJudge, seed: &FleetCuts) -> Option<FleetCuts> {
    cuts_with_ever_more_gpus(judge.space(), seed)
        .into_iter()
        .find_map(|start| recut_until_harmless(judge, start, JudgedRequests::Guessed))
}

/// Hill-climbs from `start`, and returns the first way to cut the fleet that is harmless: everything runs, with no
/// longer waits than today's. Returns None if the climb ends, or the deadline passes, without one. Unless `requests` is
/// `Guessed`, they cannot follow a change of layout, so only `start` is tried.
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
        if !may_recut || judge.is_past_deadline() {
            return None;
        }
        Some(cost)
    });
    harmless
}

/// Takes GPUs of `cuts` out of use, many at a time and then fewer, for as long as the rest run every job with no longer
/// waits than today's and the deadline is not past. Returns what is left.
fn take_gpus_out_of_use(
    judge: &mut LayoutJudge,
    mut cuts: FleetCuts,
    requests: JudgedRequests,
) -> FleetCuts {
    for units in judge.space().step_sizes() {
        while let Some(fewer) = try_taking_units_out_of_use(judge, &cuts, units, requests) {
            cuts = fewer;
        }
    }
    cuts
}

/// Tries to take up to `units` interchangeable units (GPUs or nodes) of `cuts` out of use, and chooses those whose loss
/// costs least. Returns the rest, with new layouts if that is needed and `requests` allows it. Returns None if the rest
/// cannot run every job with no longer waits than today's, if nothing is in use, or if the deadline is past.
fn try_taking_units_out_of_use(
    judge: &mut LayoutJudge,
    cuts: &FleetCuts,
    units: usize,
    requests: JudgedRequests,
) -> Option<FleetCuts> {
    if judge.is_past_deadline() {
        return None;
    }
    let without_some_of = |group| {
        let fewer = cuts.recut(group, UNUSED, units)?;
        let cost = judge.cost(&fewer, requests);
        Some(WithCost { value: fewer, cost })
    };
    let candidates = cuts.groups_in_use().into_iter().filter_map(without_some_of);
    let cheapest = candidates.min_by(WithCost::by_cost)?;
    recut_until_harmless(judge, cheapest.value, requests)
}
