//! Chooses between the layouts that the search has found and today's, by what `decide` makes of each.
//! It never chooses a request itself.

use std::rc::Rc;

use super::{
    PlanRules,
    cuts::{FleetCuts, LayoutSpace},
    history::{
        HistoryDemand,
        judge::{LayoutJudge, LayoutProposal},
        search,
    },
    layouts::Layout,
    nodes,
    supply::CutUnit,
};
use crate::{
    decision::Action,
    hardware::{PerProfile, ProfileId},
    model::plan::{CountedMoves, PlannedNode},
    schedulers::site,
};

/// Where the layouts come from that are held against today's.
pub(super) enum SearchStart {
    /// The operator's own layouts. There is no search, and they are shown however they do.
    Proposed(FleetCuts),
    /// The solver's layouts for the jobs that ran at once, for the search to improve.
    Seeds(Vec<FleetCuts>),
}

/// What the plan will show for one GPU model.
pub(super) struct LayoutChoice {
    pub proposal: LayoutProposal,
    /// By unit, with None for one that is not needed.
    pub layouts: Vec<Option<Layout>>,
    /// What each workload asks for if no owner edits a script.
    pub asks_without_owners: Vec<ProfileId>,
    /// Whether the choice is better than changing nothing.
    pub is_worthwhile: bool,
}

/// Turns cuts into a site, and asks `decide` what each workload would ask for there.
pub(super) struct LayoutChooser<'a> {
    pub space: &'a LayoutSpace<'a>,
    pub demand: &'a HistoryDemand,
    pub rules: &'a PlanRules<'a>,
    /// The plan's nodes so far.
    pub nodes: &'a [PlannedNode],
    /// Where the nodes of this model's units begin in `nodes`.
    pub first_node: usize,
}

/// What the GPUs in use are given.
#[derive(Clone, Copy, PartialEq)]
enum LayoutSource {
    /// The layouts that their cuts name.
    Cuts,
    /// Exactly the layouts that they have today.
    Today,
}

impl LayoutChooser<'_> {
    /// New layouts if they are worth draining nodes for or are the operator's own, and otherwise today's.
    pub fn choose(&self, judge: &mut LayoutJudge, start: SearchStart) -> LayoutChoice {
        let mut uncut = self.without_recutting(judge);
        let is_operators_own = matches!(start, SearchStart::Proposed(_));
        let mut recut = match start {
            SearchStart::Proposed(cuts) => self.decide_on(judge, cuts, LayoutSource::Cuts),
            SearchStart::Seeds(seeds) => {
                let best = search::best(judge, &seeds);
                self.decide_on_fewest_gpus(judge, best.cuts, LayoutSource::Cuts)
            }
        };
        recut.is_worthwhile = judge.is_worth_draining(&recut.proposal, &uncut.proposal);
        if recut.is_worthwhile || is_operators_own {
            return recut;
        }
        uncut.is_worthwhile = uncut.proposal.asks != judge.today.asks;
        uncut
    }

    /// The choice in which only requests change, apart from any unit that must change in every plan.
    fn without_recutting(&self, judge: &mut LayoutJudge) -> LayoutChoice {
        let source = if self.space.supply.units.iter().any(CutUnit::must_change) {
            LayoutSource::Cuts
        } else {
            LayoutSource::Today
        };
        self.decide_on_fewest_gpus(judge, self.space.today(), source)
    }

    /// As [`Self::decide_on`], but the decided requests may need more or fewer GPUs than the guessed ones did.
    /// If so, the GPUs in use are changed to suit, and the requests are decided once more.
    fn decide_on_fewest_gpus(
        &self,
        judge: &mut LayoutJudge,
        cuts: FleetCuts,
        source: LayoutSource,
    ) -> LayoutChoice {
        let decided = self.decide_on(judge, cuts, source);
        let fewest = search::on_fewest_gpus(judge, decided.proposal.clone());
        if fewest.cuts == decided.proposal.cuts {
            decided
        } else {
            self.decide_on(judge, fewest.cuts, source)
        }
    }

    /// Pairs the cuts with the requests that `decide` gives on them. The caller says whether they are worthwhile.
    fn decide_on(
        &self,
        judge: &LayoutJudge,
        cuts: FleetCuts,
        source: LayoutSource,
    ) -> LayoutChoice {
        let layouts = self.layouts(&cuts, source);
        let actions = self.actions_on(&layouts);
        let asks = self.with_moves(judge.unmoved_asks(&cuts), &actions, self.demand.moves);
        LayoutChoice {
            asks_without_owners: self.with_moves(
                judge.today.asks.clone(),
                &actions,
                CountedMoves::Policy,
            ),
            proposal: judge.proposal(cuts, asks),
            layouts,
            is_worthwhile: false,
        }
    }

    /// Each unit's layout. One that is not needed gets None, or the whole GPU if it cannot stay as it is.
    fn layouts(&self, cuts: &FleetCuts, source: LayoutSource) -> Vec<Option<Layout>> {
        let supply = self.space.supply;
        let layout = |(unit, in_cuts): (&CutUnit, Option<&Layout>)| match (in_cuts, source) {
            (Some(layout), LayoutSource::Cuts) => Some(layout.clone()),
            (Some(_), LayoutSource::Today) => unit.today.clone(),
            (None, _) => unit.must_change().then(|| Layout::whole(supply.gpu)),
        };
        supply
            .units
            .iter()
            .zip(self.space.by_unit(cuts))
            .map(layout)
            .collect()
    }

    /// Every workload's Action once the units have these layouts.
    fn actions_on(&self, layouts: &[Option<Layout>]) -> Rc<[Action]> {
        let supply = self.space.supply;
        let mut planned = self.nodes.to_vec();
        let of_model = &mut planned[self.first_node..];
        let no_purposes = PerProfile::new(supply.gpu, |_| Vec::new());
        nodes::apply(of_model, supply, layouts, no_purposes);
        if !supply.is_real {
            remove_unneeded_gpus(of_model, supply.units, layouts);
        }
        let decisions = self.rules.decisions;
        let site = site::planned::after(decisions.context.site, &planned, self.rules.single);
        decisions.on(&site)
    }

    /// `asks`, with each move among `actions` that `moves` counts on. A workload without an Action keeps its request.
    fn with_moves(
        &self,
        mut asks: Vec<ProfileId>,
        actions: &[Action],
        moves: CountedMoves,
    ) -> Vec<ProfileId> {
        let model = &self.space.supply.gpu.name;
        for (needs, ask) in self.demand.history.workloads.iter().zip(&mut asks) {
            let Some(index) = self.rules.decisions.index_of(&needs.name, model) else {
                continue;
            };
            let action = &actions[index];
            if action.counted_on.is_some_and(|mover| moves.count_on(mover)) {
                // An Action that asks for nothing leaves the request as it is today.
                *ask = action.ask.unwrap_or(needs.current);
            }
        }
        asks
    }
}

/// Removes the GPUs of the units without a layout from made-up nodes, since those GPUs will never exist.
fn remove_unneeded_gpus(nodes: &mut [PlannedNode], units: &[CutUnit], layouts: &[Option<Layout>]) {
    for (unit, layout) in units.iter().zip(layouts) {
        if layout.is_some() {
            continue;
        }
        for unneeded in &unit.gpus {
            // A made-up GPU's index is the position that it had before any was removed.
            nodes[unneeded.node]
                .gpus
                .retain(|gpu| gpu.index as usize != unneeded.position);
        }
    }
}
