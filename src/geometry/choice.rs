//! Chooses between the layouts that the search has found and today's, by what `decide` makes of each.

use std::rc::Rc;

use super::{
    Rules,
    cuts::{Cuts, Space},
    history::{
        Past,
        search::{Proposal, Search},
    },
    layouts::Layout,
    nodes,
    supply::Unit,
};
use crate::{
    decision::Action,
    hardware::{PerProfile, ProfileId},
    model::plan::{Moves, PlannedNode},
};

/// What the plan will show for one GPU model.
pub(super) struct Choice {
    pub proposal: Proposal,
    /// By unit, with None for one that is not needed.
    pub layouts: Vec<Option<Layout>>,
    /// What the jobs ask for if no owner edits a script.
    pub asks_without_owners: Vec<ProfileId>,
    pub is_worthwhile: bool,
}

pub(super) struct Chooser<'a> {
    pub space: &'a Space<'a>,
    pub past: &'a Past,
    pub rules: &'a Rules<'a>,
    /// The plan's nodes so far. Those of this model's units begin at `first`.
    pub nodes: &'a [PlannedNode],
    pub first: usize,
}

/// Whether the GPUs get the layouts of their cuts, or all stay exactly as they are.
#[derive(Clone, Copy, PartialEq)]
enum Cutting {
    Anew,
    Nothing,
}

impl Chooser<'_> {
    /// `given` are the operator's own layouts, which are shown however they do.
    pub fn choose(&self, search: &mut Search, given: Option<Cuts>, seeds: Vec<Cuts>) -> Choice {
        let supply = self.space.supply;
        let must_cut = supply.units.iter().any(|unit| supply.must_change(unit));
        let uncut = self.on_fewest(
            search,
            self.space.today(),
            if must_cut {
                Cutting::Anew
            } else {
                Cutting::Nothing
            },
        );
        let is_given = given.is_some();
        let found = match given {
            Some(cuts) => self.decided(search, cuts, Cutting::Anew),
            None => {
                let best = search.best(seeds);
                self.on_fewest(search, best.cuts, Cutting::Anew)
            }
        };
        let is_worthwhile = search.is_worth_draining(&found.proposal, &uncut.proposal);
        if is_worthwhile || is_given {
            return Choice {
                is_worthwhile,
                ..found
            };
        }
        Choice {
            is_worthwhile: uncut.proposal.asks != search.today.asks,
            ..uncut
        }
    }

    /// The decided requests may need more or fewer GPUs than the guessed ones. A change in the layouts is decided again.
    fn on_fewest(&self, search: &mut Search, cuts: Cuts, cutting: Cutting) -> Choice {
        let decided = self.decided(search, cuts, cutting);
        let fewest = search.on_fewest(decided.proposal.clone());
        if fewest.cuts == decided.proposal.cuts {
            decided
        } else {
            self.decided(search, fewest.cuts, cutting)
        }
    }

    fn decided(&self, search: &Search, cuts: Cuts, cutting: Cutting) -> Choice {
        let layouts = self.layouts(&cuts, cutting);
        let actions = self.actions_on(&layouts);
        let asks = self.asks(&actions, self.past.moves, search.staying(&cuts));
        Choice {
            asks_without_owners: self.asks(&actions, Moves::Policy, search.today.asks.clone()),
            proposal: search.proposal(cuts, asks),
            layouts,
            is_worthwhile: false,
        }
    }

    fn layouts(&self, cuts: &Cuts, cutting: Cutting) -> Vec<Option<Layout>> {
        let supply = self.space.supply;
        let layout = |(chosen, unit): (Option<&Layout>, &Unit)| match chosen {
            Some(_) if cutting == Cutting::Nothing => unit.today.clone(),
            None if supply.must_change(unit) => Some(Layout::whole(supply.gpu)),
            chosen => chosen.cloned(),
        };
        self.space
            .by_unit(cuts)
            .into_iter()
            .zip(supply.units)
            .map(layout)
            .collect()
    }

    /// The Actions once the GPUs have these layouts.
    fn actions_on(&self, layouts: &[Option<Layout>]) -> Rc<[Action]> {
        let supply = self.space.supply;
        let mut planned = self.nodes.to_vec();
        let of_model = &mut planned[self.first..];
        nodes::apply(
            of_model,
            supply.gpu,
            supply.units,
            layouts,
            PerProfile::new(supply.gpu, |_| Vec::new()),
        );
        if !supply.is_real {
            remove_unneeded(of_model, supply.units, layouts);
        }
        let decisions = self.rules.decisions;
        decisions.on(&decisions.context.site.after(&planned, self.rules.single))
    }

    /// `unmoved`, with each move that the plan counts on.
    fn asks(
        &self,
        actions: &[Action],
        moves: Moves,
        mut unmoved: Vec<ProfileId>,
    ) -> Vec<ProfileId> {
        for (needs, ask) in self.past.history.workloads.iter().zip(&mut unmoved) {
            let Some(place) = self
                .rules
                .decisions
                .place_of(&needs.name, &self.space.supply.gpu.name)
            else {
                continue;
            };
            let action = &actions[place];
            if action.counted_on.is_some_and(|mover| moves.count_on(mover)) {
                *ask = action.ask.unwrap_or(needs.current);
            }
        }
        unmoved
    }
}

/// A made-up GPU that is not needed will never exist. Its index is its position on its node.
fn remove_unneeded(nodes: &mut [PlannedNode], units: &[Unit], layouts: &[Option<Layout>]) {
    let unneeded = units
        .iter()
        .zip(layouts)
        .filter(|(_, layout)| layout.is_none());
    for &(node, position) in unneeded.flat_map(|(unit, _)| &unit.gpus) {
        nodes[node]
            .gpus
            .retain(|gpu| gpu.index as usize != position);
    }
}
