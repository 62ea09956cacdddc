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
    /// There are none, because the replay cannot be trusted to judge them.
    TodayOnly,
}

/// What the plan will show for one GPU model.
pub(super) struct LayoutChoice {
    pub proposal: LayoutProposal,
    /// By unit, with None for one that is not needed.
    pub layouts: Vec<Option<Layout>>,
    /// What each workload asks for if no owner edits a script.
    pub asks_without_owners: Vec<ProfileId>,
    /// Whether these are the operator's own layouts, and are not worth draining nodes for.
    pub gains_too_little: bool,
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
    /// Returns new layouts if they are worth draining nodes for, or if the operator proposed them. Otherwise returns
    /// today's layouts.
    pub fn choose(&self, judge: &mut LayoutJudge, start: SearchStart) -> LayoutChoice {
        match start {
            SearchStart::TodayOnly => {
                self.decide_requests(judge, self.space.today(), LayoutSource::Today)
            }
            SearchStart::Proposed(cuts) => {
                let uncut = self.without_recutting(judge);
                let mut proposed = self.decide_requests(judge, cuts, LayoutSource::Cuts);
                proposed.gains_too_little =
                    !judge.is_worth_draining(&proposed.proposal, &uncut.proposal);
                proposed
            }
            SearchStart::Seeds(seeds) => {
                let uncut = self.without_recutting(judge);
                let best = search::best(judge, &seeds);
                let recut =
                    self.decide_requests_and_fit_gpu_count(judge, best.cuts, LayoutSource::Cuts);
                if judge.is_worth_draining(&recut.proposal, &uncut.proposal) {
                    recut
                } else {
                    uncut
                }
            }
        }
    }

    /// Returns the choice that keeps today's layouts and changes only requests. The exception is a node that must have
    /// one profile and does not today, whose GPUs become whole.
    fn without_recutting(&self, judge: &mut LayoutJudge) -> LayoutChoice {
        let source = if self.space.supply.units.iter().any(CutUnit::must_change) {
            LayoutSource::Cuts
        } else {
            LayoutSource::Today
        };
        self.decide_requests_and_fit_gpu_count(judge, self.space.today(), source)
    }

    /// Decides what each workload asks for on `cuts`, and returns the layouts with those requests. If the goal is to
    /// save GPUs and those requests need more or fewer GPUs than `cuts` uses, the number in use is changed to suit, and
    /// the requests are decided once more.
    fn decide_requests_and_fit_gpu_count(
        &self,
        judge: &mut LayoutJudge,
        cuts: FleetCuts,
        source: LayoutSource,
    ) -> LayoutChoice {
        let decided = self.decide_requests(judge, cuts, source);
        let fewest = search::on_fewest_gpus(judge, decided.proposal.clone());
        if fewest.cuts == decided.proposal.cuts {
            decided
        } else {
            self.decide_requests(judge, fewest.cuts, source)
        }
    }

    /// Decides what each workload asks for when the fleet is cut as `cuts` and `source` say, and returns the layouts,
    /// those requests and their replay.
    fn decide_requests(
        &self,
        judge: &LayoutJudge,
        cuts: FleetCuts,
        source: LayoutSource,
    ) -> LayoutChoice {
        let layouts = self.layouts(&cuts, source);
        let actions = self.actions_on(&layouts);
        let asks =
            self.asks_after_counted_moves(judge.unmoved_asks(&cuts), &actions, self.demand.moves);
        LayoutChoice {
            asks_without_owners: self.asks_after_counted_moves(
                judge.today.asks.clone(),
                &actions,
                CountedMoves::Policy,
            ),
            proposal: judge.proposal(cuts, asks),
            layouts,
            gains_too_little: false,
        }
    }

    /// Returns a layout for each unit (a GPU or a node). A unit that `cuts` uses gets its layout in `cuts` or today's,
    /// as `source` says. An unused unit gets None, or the whole GPU if it cannot stay as it is.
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
            .zip(self.space.layout_by_unit(cuts))
            .map(layout)
            .collect()
    }

    /// Returns every workload's Action on the site that results if each unit (a GPU or a node) gets its entry of
    /// `layouts`. With None, a real unit stays as it is, and a made-up one is removed. Nodes that are away count as
    /// back in service.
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
        decisions.on(&site::back_in_service(&site))
    }

    /// Updates and returns `asks`, which has a profile for each workload of the history. A workload gets its Action's
    /// profile if the Action counts on a mover (the policy or the owner) that `moves` includes, or today's profile if
    /// that Action names none. Every other workload keeps its entry, as does one without an Action.
    fn asks_after_counted_moves(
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

/// Removes from made-up nodes the GPUs of each unit whose entry in `layouts` is None, since those GPUs are not needed
/// and will never exist.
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
