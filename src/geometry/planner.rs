//! Plans each GPU model's demand in turn. It does not know how any one kind of demand is solved.

use itertools::Itertools;

use super::{
    Demand, PlanRules, draft::PlanDraft, from_history, from_needs, from_queue,
    solver::SolverBudget, supply::GpuSupply, units,
};
use crate::{
    error::Result,
    hardware::{Catalog, Gpu},
    model::{plan::Plan, site::Node},
};

/// Finds the layouts for each GPU model's demand. With no `fleet`, it makes up as few GPUs as it can.
///
/// If the replay of any model is unlike what really happened, no GPU of any model is cut.
pub(crate) fn plan(
    catalog: &Catalog,
    mut demands: Vec<(Gpu, Demand)>,
    fleet: Option<&[Node]>,
    rules: &PlanRules,
) -> Result<Plan> {
    let mut draft = PlanDraft::new(catalog, fleet, rules);
    if fleet.is_some() {
        for (gpu, demand) in &mut demands {
            if let Demand::History(demand) = demand {
                from_history::check_against_fleet(&mut draft, gpu, &mut demand.history)?;
            }
        }
    }
    if draft.plan.is_replay_in_doubt() {
        demands.retain(|(_, demand)| matches!(demand, Demand::History(_)));
    }
    let models = demands.len();
    for (done, (gpu, demand)) in demands.into_iter().enumerate() {
        // The work that one model does not use is shared between the models after it.
        let budget = SolverBudget::until(rules.deadline.one_part_in(models - done));
        plan_model(&mut draft, &gpu, demand, budget)?;
    }
    Ok(draft.finish())
}

/// Adds one GPU model's layouts to the draft. Without a fleet the supply is empty, and GPUs are made up as needed.
fn plan_model(
    draft: &mut PlanDraft,
    gpu: &Gpu,
    demand: Demand,
    budget: SolverBudget,
) -> Result<()> {
    let rules = draft.rules;
    let fillers = gpu
        .ids()
        .filter(|profile| gpu[*profile].is_plain() && gpu.is_among(*profile, &rules.profiles))
        .collect_vec();
    let units = units::of_nodes(gpu, draft.fleet.unwrap_or_default(), rules);
    let supply = GpuSupply {
        gpu,
        units: &units,
        fillers: &fillers,
        is_real: draft.fleet.is_some(),
    };
    match demand {
        Demand::Needs(needs) => from_needs::plan(draft, supply, needs, budget),
        Demand::Queue(batches) => from_queue::plan(draft, supply, &batches, budget),
        Demand::History(demand) => from_history::plan(draft, supply, demand, budget),
    }
}
