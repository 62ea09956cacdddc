//! Plans one GPU model from its history: seeds the search with the exact solver, and writes the result into the plan.
//! It does not know how a layout is judged.

use std::collections::BTreeMap;

use itertools::Itertools;
use ordered_float::OrderedFloat;

use super::{
    GPUS_PER_NODE, InstanceNeed, InstancePurpose, MAX_COUNT,
    choice::{LayoutChoice, LayoutChooser, SearchStart},
    cuts::{FleetCuts, LayoutSpace},
    draft::PlanDraft,
    from_needs,
    history::{
        HistoryDemand, arrivals,
        capacity::InstancesOutsideSearch,
        judge::{LayoutJudge, LayoutProposal, harm},
        today,
    },
    layouts::Layout,
    needs::least_instances,
    nodes, packing,
    solver::SolverBudget,
    supply::{CutUnit, GpuSupply},
    units,
};
use crate::{
    decision::room::{Replay, ReplayedJobs, gpus_by_node},
    error::{Error, Result},
    hardware::{Gpu, PerProfile, Profile, ProfileId},
    model::{
        Site,
        display::{show_count, show_some, show_wait},
        plan::{Harm, Objection, PlanGoal, PlannedNode},
        site::{self, Node},
    },
};

/// The first guess at a layout, and a fleet that is made up, have room for the jobs during this fraction of the time in
/// which any job runs.
const MOST_OF_BUSY_TIME: f64 = 0.95;
const ALL_OF_BUSY_TIME: f64 = 1.0;
/// Each seed may take one in so many parts of the work that is left.
const WORK_OF_A_SEED_ONE_IN: usize = 8;
/// A seed is only a start, so its solver stops after so many relaxations.
const SEED_RELAXATIONS: usize = 200;
/// A plan names each workload whose mean wait doubles, and then grows by this much more.
const MUCH_LONGER_S: f64 = 3600.0;
/// Placing the fixed instances may take one in so many parts of the work.
const WORK_OF_PLACING_ONE_IN: usize = 3;

/// Searches for the layouts that serve one GPU model's history best, and writes the result into the draft. Without real
/// GPUs, it makes some up. With real ones, the history must have been through [`check_against_fleet`]. Fails if too
/// many instances are needed at once, or if a fixed need has a profile whose placements are not known.
pub(super) fn plan(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    mut demand: HistoryDemand,
    budget: SolverBudget,
) -> Result<()> {
    let gpu = supply.gpu;
    demand.fixed = from_needs::with_reserve(gpu, draft.rules.reserve, demand.fixed)?;
    if draft.rules.proposal.is_some() || draft.plan.is_replay_in_doubt() {
        // An operator's own layouts use the fleet as it is, and a replay that is in doubt can spare no GPU.
        demand.goal = Some(PlanGoal::Waits);
    }
    // The search proves nothing about the best layouts.
    draft.plan.gap = None;
    draft.replays.waits_known |= demand.history.has_submissions;
    if supply.is_real {
        plan_on(draft, supply, 0, &demand, budget);
    } else {
        refuse_too_many_devices(gpu, &demand.history)?;
        plan_on_new_gpus(draft, supply, demand, budget);
    }
    Ok(())
}

/// Leaves out the jobs that took more GPUs than the fleet has. On a known site, it then holds the replay of today's
/// layouts against what really happened, and objects to the plan if the two are far apart. Fails if too many instances
/// are needed at once.
pub(super) fn check_against_fleet(
    draft: &mut PlanDraft,
    gpu: &Gpu,
    history: &mut ReplayedJobs,
) -> Result<()> {
    let site = draft.site_today();
    leave_out_too_wide(draft, &site, gpu, history);
    refuse_too_many_devices(gpu, history)?;
    if draft.rules.decisions.context.site.is_known()
        && let Some(mismatch) = today::mismatch(&site, gpu, history)
    {
        draft.plan.object(Objection::ReplayMismatch(mismatch));
    }
    Ok(())
}

/// Makes up enough whole GPUs for the history's jobs and the fixed needs, plans on those, and drops the ones that the
/// plan does not need. If the demand names no goal, the goal is to use the fewest GPUs.
fn plan_on_new_gpus(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    mut demand: HistoryDemand,
    budget: SolverBudget,
) {
    let gpu = supply.gpu;
    let for_jobs = arrivals::whole_gpus_at_once(&demand.history, gpu, MOST_OF_BUSY_TIME);
    let mut count = for_jobs + least_instances(&demand.fixed);
    if draft.rules.single {
        count = count.next_multiple_of(GPUS_PER_NODE);
    }
    let made_up = site::uniform(&gpu.name, count, GPUS_PER_NODE);
    let first_node = draft.add_made_up_nodes(&made_up);
    let units = units::of_nodes(gpu, &made_up, draft.rules);
    demand.goal.get_or_insert(PlanGoal::Gpus);
    plan_on(
        draft,
        supply.with_units(&units),
        first_node,
        &demand,
        budget,
    );
    draft.drop_unneeded_gpus(first_node);
}

/// Removes the jobs that took more GPUs than the whole fleet has, with a caution if there are any.
fn leave_out_too_wide(draft: &mut PlanDraft, site: &Site, gpu: &Gpu, history: &mut ReplayedJobs) {
    let left_out = history.leave_out_wider_than(gpus_by_node(site, gpu).sum());
    if left_out > 0 {
        draft.plan.cautions.push(format!(
            "The replay leaves out {} that took more {} GPUs than the fleet has",
            show_count(left_out, "job"),
            gpu.name
        ));
    }
}

/// Fails if the history's jobs need more than [`MAX_COUNT`] instances at their peak.
fn refuse_too_many_devices(gpu: &Gpu, history: &ReplayedJobs) -> Result<()> {
    let at_once = least_instances(&arrivals::instances_at_once(history, gpu, ALL_OF_BUSY_TIME));
    if at_once > MAX_COUNT {
        let model = &gpu.name;
        return Err(Error::Input(format!(
            "the runs on {model} held {at_once} devices at once; the limit is {MAX_COUNT}"
        )));
    }
    Ok(())
}

/// Chooses layouts for a supply, and writes them into the draft with their replays and with anything that finds no
/// room. It takes the operator's proposal if there is one and a real fleet, and otherwise searches. The supply's nodes
/// must be in the draft already, from the index `first_node` on.
fn plan_on(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    first_node: usize,
    demand: &HistoryDemand,
    budget: SolverBudget,
) {
    let gpu = supply.gpu;
    let history = &demand.history;
    let rules = draft.rules;

    // The fixed needs are packed first, only to learn which profiles they take.
    let fixed = packing::pack(
        supply,
        &demand.fixed,
        budget.one_part_in(WORK_OF_PLACING_ONE_IN),
    );
    from_needs::note_unplaced(draft, gpu, &demand.fixed, &fixed);
    let outside = InstancesOutsideSearch::new(gpu, &fixed.purposes, rules);

    let mut space = LayoutSpace::new(supply, &wanted_profiles(gpu, history, &outside.fixed));
    let start = match (rules.proposal, draft.fleet) {
        (Some(proposal), Some(fleet)) => SearchStart::Proposed(
            space.split_classes_to_match(&proposed_layouts(supply, fleet, proposal)),
        ),
        _ if draft.plan.is_replay_in_doubt() => SearchStart::TodayOnly,
        _ => SearchStart::Seeds(seeds(&mut space, history, &outside.fixed, budget)),
    };
    let mut judge = LayoutJudge::new(demand, &space, &outside, budget.deadline);
    let chooser = LayoutChooser {
        space: &space,
        demand,
        rules,
        nodes: &draft.plan.nodes,
        first_node,
    };
    let choice = chooser.choose(&mut judge, start);

    // The judge's own replay of today follows the rules, which may reserve GPUs or hold a node to one profile.
    let mut today = today::replay(
        &draft.site_today(),
        gpu,
        history,
        &outside.fixed_without_reserve,
    );
    today.gpus = supply.gpus();
    add_replays(draft, gpu, history, &today, &judge, &choice);
    draft.note_goal(judge.goal);

    let purposes = purposes_in_use(&space, &choice.proposal, fixed.purposes);
    let planned_nodes = &mut draft.plan.nodes[first_node..];
    let without_room = nodes::apply(planned_nodes, supply, &choice.layouts, purposes);
    mark_use(planned_nodes, &space, &choice.proposal.cuts);
    let is_recut = draft
        .plan
        .gpus()
        .any(|card| card.changed && card.model == gpu.name);
    if is_recut {
        if let Some(objection) = objection_to(&choice, &today, &mut judge) {
            draft.plan.object(objection);
        }
        draft.plan.cautions.extend(longer_waits_caution(
            history,
            &today,
            &choice.proposal.replay,
        ));
    }
    if draft.plan.is_replay_in_doubt() {
        // What such a replay cannot place is no reason to buy GPUs.
        return;
    }
    if note_stranded(draft, gpu, &choice.proposal.replay, &without_room) {
        let needs = needs_at_once(gpu, history, &outside.fixed, MOST_OF_BUSY_TIME);
        from_needs::note_missing_gpus(draft, supply, &needs, None, budget);
    }
}

/// Whether a layout may be cut to offer a profile: it is smaller than a whole GPU, and its placements are known.
fn is_worth_cutting(profile: &Profile) -> bool {
    profile.share < 1.0 && profile.can_be_placed()
}

/// Returns the profiles that layouts should offer, smallest first: each that a workload accepts, if it is smaller than
/// a GPU and its placements are known, and each of which `fixed` needs an instance.
fn wanted_profiles(gpu: &Gpu, history: &ReplayedJobs, fixed: &PerProfile<usize>) -> Vec<ProfileId> {
    let slices = history
        .workloads
        .iter()
        .flat_map(|needs| needs.acceptable.iter())
        .filter(|profile| is_worth_cutting(&gpu[*profile]));
    let of_fixed = gpu.ids().filter(|profile| fixed[*profile] > 0);
    slices.chain(of_fixed).sorted().dedup().collect()
}

/// Returns the instances that must exist together: the `fixed` count of each profile, and enough more for the history's
/// jobs during `quantile` (such as 0.95) of the time in which any job runs. Jobs get whole GPUs if their profile fills
/// a GPU, or if its placements are not known.
fn needs_at_once(
    gpu: &Gpu,
    history: &ReplayedJobs,
    fixed: &PerProfile<usize>,
    quantile: f64,
) -> Vec<InstanceNeed> {
    let mut needs = Vec::new();
    for (profile, &count) in fixed.iter() {
        if count > 0 {
            needs.push(InstanceNeed::of_profile(profile, count));
        }
    }
    for need in arrivals::instances_at_once(history, gpu, quantile) {
        // Each of these needs has exactly one profile.
        if is_worth_cutting(&gpu[need.profiles()[0]]) {
            needs.push(need);
        } else {
            needs.push(InstanceNeed::of_profile(
                gpu.whole(),
                need.least_instances(),
            ));
        }
    }
    needs
}

/// Returns layouts for the search to start from. The solver packs the `fixed` instances with enough for the history's
/// jobs, once for most of the time in which any job runs and once for all of it. If the two results are equal, only one
/// is returned.
fn seeds(
    space: &mut LayoutSpace,
    history: &ReplayedJobs,
    fixed: &PerProfile<usize>,
    budget: SolverBudget,
) -> Vec<FleetCuts> {
    let mut seeds = Vec::new();
    for quantile in [MOST_OF_BUSY_TIME, ALL_OF_BUSY_TIME] {
        let budget = budget
            .one_part_in(WORK_OF_A_SEED_ONE_IN)
            .with_relaxations(SEED_RELAXATIONS);
        let needs = needs_at_once(space.supply.gpu, history, fixed, quantile);
        let packing = packing::pack(space.supply, &needs, budget);
        seeds.push(space.cuts_of(&packing.layouts));
    }
    seeds.dedup();
    seeds
}

/// Returns the layout that the operator's `proposal` gives each unit (GPUs that are cut alike), as read from the unit's
/// first GPU. If the proposal lacks that GPU, or its layout there is not understood, the unit gets today's layout, or
/// None if it has none.
fn proposed_layouts(supply: GpuSupply, fleet: &[Node], proposal: &[Node]) -> Vec<Option<Layout>> {
    let by_name = proposal.iter().into_group_map_by(|node| &node.name);
    let in_proposal = |unit: &CutUnit| {
        let first_gpu = unit.gpus[0];
        let node = &fleet[first_gpu.node];
        let index = node.gpus[first_gpu.position].index;
        let proposed_node = by_name.get(&node.name)?.first()?;
        let card = proposed_node.gpus.iter().find(|card| card.index == index)?;
        units::todays_layout(supply.gpu, card)
    };
    let layout = |unit: &CutUnit| in_proposal(unit).or_else(|| unit.today.clone());
    supply.units.iter().map(layout).collect()
}

/// Returns what speaks against new layouts, or None if nothing does. The search offers none that do harm, but the
/// operator's own may, and so may those that a reserve or a strategy forces.
fn objection_to(
    choice: &LayoutChoice,
    today: &Replay,
    judge: &mut LayoutJudge,
) -> Option<Objection> {
    if !judge.has_room_for_all(&choice.proposal) {
        return Some(Objection::Harm(Harm::JobsNeverStart));
    }
    if let Some(harm) = harm(&choice.proposal.replay, today) {
        return Some(Objection::Harm(harm));
    }
    if judge.harm_while_nodes_are_away(&choice.proposal.cuts, &choice.proposal.asks) > 0.0 {
        return Some(Objection::Harm(Harm::LongerWaitsWhileNodesAreAway));
    }
    if choice.gains_too_little {
        return Some(Objection::GainsTooLittle);
    }
    None
}

/// Returns a caution that names the workloads whose jobs wait much longer in the replay `new` than `today`, the worst
/// first. None if there are none.
fn longer_waits_caution(history: &ReplayedJobs, today: &Replay, new: &Replay) -> Option<String> {
    let mut worse = Vec::new();
    for (workload, needs) in history.workloads.iter().enumerate() {
        if let (Some(old_s), Some(new_s)) =
            (today.mean_wait_of(workload), new.mean_wait_of(workload))
            && new_s > 2.0 * old_s + MUCH_LONGER_S
        {
            worse.push((&needs.name, old_s, new_s));
        }
    }
    if worse.is_empty() {
        return None;
    }
    worse.sort_by_key(|(_, old_s, new_s)| OrderedFloat(old_s - new_s));
    let each = worse.iter().map(|(name, old_s, new_s)| {
        format!(
            "{name} ({} in place of {})",
            show_wait(*new_s),
            show_wait(*old_s)
        )
    });
    Some(format!(
        "These workloads' mean waits would grow: {}",
        show_some(each, ", ")
    ))
}

/// Adds one GPU model's replays to the plan's totals: today's, and the chosen layouts with all new requests, with only
/// the policy's, and with today's. On a known site, also adds what really happened.
fn add_replays(
    draft: &mut PlanDraft,
    gpu: &Gpu,
    history: &ReplayedJobs,
    today: &Replay,
    judge: &LayoutJudge,
    choice: &LayoutChoice,
) {
    let price = draft.rules.prices.of(&gpu.name);
    let cuts = &choice.proposal.cuts;
    let with_policy_only = judge.replay(cuts, &choice.asks_without_owners).replay;
    let with_old_requests = judge.replay(cuts, &judge.today.asks).replay;
    let replays = &mut draft.replays;
    replays.today.add(today, price);
    replays.proposal.add(&choice.proposal.replay, price);
    replays.with_policy_only.add(&with_policy_only, price);
    replays.with_old_requests.add(&with_old_requests, price);
    if draft.rules.decisions.context.site.is_known() {
        let mut observed = Replay::observed(history, gpu);
        observed.gpus = today.gpus;
        replays
            .observed
            .get_or_insert_default()
            .add(&observed, price);
    }
}

/// Returns a purpose for each instance that is in use: the `fixed` ones, and then a blank one for every other instance
/// of a profile that a replayed job held. The moves count on the room that all of those give together. The plan shows a
/// slice without a purpose as a spare.
fn purposes_in_use(
    space: &LayoutSpace,
    chosen: &LayoutProposal,
    fixed: PerProfile<Vec<InstancePurpose>>,
) -> PerProfile<Vec<InstancePurpose>> {
    let instances = space.instances(&chosen.cuts);
    let mut purposes = fixed;
    for (profile, peak) in chosen.peaks.iter() {
        if *peak > 0 && purposes[profile].len() < instances[profile] {
            purposes[profile].resize(instances[profile], InstancePurpose::default());
        }
    }
    purposes
}

/// Marks as used each GPU that the replay of `cuts` had and that is not in reserve, and as not needed each that the
/// replay did without.
fn mark_use(nodes: &mut [PlannedNode], space: &LayoutSpace, cuts: &FleetCuts) {
    for (unit, layout) in space.supply.units.iter().zip(space.layout_by_unit(cuts)) {
        for at in &unit.gpus {
            let card = &mut nodes[at.node].gpus[at.position];
            card.used = layout.is_some() && !card.reserved;
            card.not_needed = layout.is_none() && !card.reserved;
        }
    }
}

/// Records as unplaced the fixed instances that are `without_room`, and the devices of the jobs that never start in the
/// replay, added up by profile and workload. Returns true if there are any of either.
fn note_stranded(
    draft: &mut PlanDraft,
    gpu: &Gpu,
    replay: &Replay,
    without_room: &PerProfile<Vec<InstancePurpose>>,
) -> bool {
    // Within a profile, what names no workload is listed first.
    let mut counts = BTreeMap::<(ProfileId, Option<String>), usize>::new();
    for (profile, purposes) in without_room.iter() {
        for purpose in purposes {
            *counts
                .entry((profile, purpose.workload.clone()))
                .or_default() += 1;
        }
    }
    for job in &replay.stranded {
        *counts.entry((job.profile, None)).or_default() += job.devices;
    }
    let is_any_stranded = !counts.is_empty();
    for ((profile, workload), count) in counts {
        draft.note_unplaced(gpu, workload, Some(profile), count);
    }
    is_any_stranded
}
