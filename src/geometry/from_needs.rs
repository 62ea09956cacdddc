//! Plans one GPU model from a list of needs, and says what does not fit. It knows nothing of when jobs come.

use super::{
    GPUS_PER_NODE, InstanceNeed, InstancePurpose, MAX_COUNT, ReplicaChoice,
    draft::PlanDraft,
    layouts::Layout,
    needs::least_instances,
    nodes,
    packing::{self, Packing},
    solver::SolverBudget,
    supply::{CutUnit, GpuSupply},
    units,
};
use crate::{
    error::{Error, Result},
    hardware::Gpu,
    model::site,
};

/// Packs the needs and the reserve on the fewest GPUs, real or made up, and writes the result into the draft. Fails if
/// too many instances are needed, or if a profile's placements are not known.
pub(super) fn plan(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    needs: Vec<InstanceNeed>,
    budget: SolverBudget,
) -> Result<()> {
    let needs = with_reserve(supply.gpu, draft.rules.reserve, needs)?;
    if supply.is_real {
        plan_on_fleet(draft, supply, &needs, budget);
    } else {
        plan_on_new_gpus(draft, supply, &needs, budget);
    }
    Ok(())
}

/// Packs the needs on the GPUs that exist, and writes the layouts into the draft. If not all fit, it records what is
/// left out and how many more GPUs it would take. GPUs that are not needed stay as they are, or become whole if they
/// cannot.
fn plan_on_fleet(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    needs: &[InstanceNeed],
    budget: SolverBudget,
) {
    let gpu = supply.gpu;
    // The other half of the work is for finding out what is missing.
    let mut packing = packing::pack(supply, needs, budget.one_part_in(2));
    note_gap(draft, supply, needs, &packing, budget);
    note_unplaced(draft, gpu, needs, &packing);
    if !packing.places_all() {
        let unplaced = packing.unplaced.iter().sum();
        note_missing_gpus(draft, supply, needs, Some(unplaced), budget);
    }
    for (unit, layout) in supply.units.iter().zip(&mut packing.layouts) {
        if layout.is_none() && unit.must_change() {
            *layout = Some(Layout::whole(gpu));
        }
    }
    nodes::apply(
        &mut draft.plan.nodes,
        supply,
        &packing.layouts,
        packing.purposes,
    );
}

/// Packs the needs on made-up GPUs, and adds to the draft as many nodes as that takes.
fn plan_on_new_gpus(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    needs: &[InstanceNeed],
    budget: SolverBudget,
) {
    let units = units::made_up(least_instances(needs), GPUS_PER_NODE, draft.rules.single);
    let supply = supply.with_units(&units);
    let packing = packing::pack(supply, needs, budget);
    note_gap(draft, supply, needs, &packing, budget);
    note_unplaced(draft, supply.gpu, needs, &packing);
    let first_node = draft.add_made_up_nodes(&site::uniform(
        &supply.gpu.name,
        packing.gpus,
        GPUS_PER_NODE,
    ));
    let new_nodes = &mut draft.plan.nodes[first_node..];
    nodes::apply(new_nodes, supply, &packing.layouts, packing.purposes);
}

/// Returns `needs` with a need for `reserve` whole GPUs put first, and without any need for zero instances. Fails if
/// they come to more than [`MAX_COUNT`] instances, or name a profile whose placements are not known.
pub(super) fn with_reserve(
    gpu: &Gpu,
    reserve: usize,
    mut needs: Vec<InstanceNeed>,
) -> Result<Vec<InstanceNeed>> {
    let reserve = InstanceNeed::Instances {
        count: reserve,
        profiles: vec![gpu.whole()],
        purpose: InstancePurpose {
            reserved: true,
            ..InstancePurpose::default()
        },
    };
    needs.insert(0, reserve);
    needs.retain(|need| need.least_instances() > 0);
    let instances = least_instances(&needs);
    if instances > MAX_COUNT {
        return Err(Error::Usage(format!(
            "the demand is for {instances} instances; the limit is {MAX_COUNT}"
        )));
    }
    for profile in needs.iter().flat_map(InstanceNeed::profiles) {
        if !gpu[profile].can_be_placed() {
            return Err(Error::Input(format!(
                "the placements of {} on {} are not known; add them with --catalog",
                gpu[profile].name, gpu.name
            )));
        }
    }
    Ok(needs)
}

/// Records how far a packing may be from the fewest GPUs. Without a proved lower bound, that gap is not known.
///
/// Where CPUs or RAM limit the instances, the packing's own bound assumes that each node's are spread evenly over its
/// GPUs. An uneven spread might do better, so the bound comes from packing again with no such limit, and a note says so
/// unless the packing meets that bound.
fn note_gap(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    needs: &[InstanceNeed],
    packing: &Packing,
    budget: SolverBudget,
) {
    let gpu = supply.gpu;
    let is_limited = |unit: &CutUnit| unit.max_instances < gpu.compute_slices as usize;
    let mut least_gpus = packing.least_gpus;
    if supply.units.iter().any(is_limited) {
        let units = with_max_instances(supply.units.to_vec(), usize::MAX);
        let unlimited = packing::pack(supply.with_units(&units), needs, budget);
        // A bound for placing other instances says nothing about this packing.
        least_gpus = if unlimited.unplaced == packing.unplaced {
            unlimited.least_gpus
        } else {
            None
        };
        let is_proved_fewest = least_gpus == Some(packing.gpus);
        if !is_proved_fewest {
            draft.plan.notes.push(format!(
                "CPUs or RAM limit the instances on {}. Each node's are spread evenly over its GPUs",
                gpu.name
            ));
        }
    }
    draft.widen_gap(packing.gpus as f64, least_gpus.map(|least| least as f64));
}

/// Returns the units with the limit on each GPU's instances set to `max_instances`.
fn with_max_instances(units: Vec<CutUnit>, max_instances: usize) -> Vec<CutUnit> {
    let limited = |unit: CutUnit| CutUnit {
        max_instances,
        ..unit
    };
    units.into_iter().map(limited).collect()
}

/// Records each need that a packing leaves out. Instances are listed under their smallest profile. A service is listed
/// as the replicas that would serve it on the smallest share of a GPU, or without a profile if it has no replica to
/// choose from.
pub(super) fn note_unplaced(
    draft: &mut PlanDraft,
    gpu: &Gpu,
    needs: &[InstanceNeed],
    packing: &Packing,
) {
    for (need, &count) in needs.iter().zip(&packing.unplaced) {
        if count == 0 {
            continue;
        }
        match need {
            InstanceNeed::Instances {
                purpose, profiles, ..
            } => {
                draft.note_unplaced(
                    gpu,
                    purpose.workload.clone(),
                    profiles.first().copied(),
                    count,
                );
            }
            InstanceNeed::Service {
                workload,
                rate,
                replicas,
            } => {
                let workload = Some(workload.clone());
                match leanest_replica(gpu, *rate, replicas) {
                    Some(replica) => {
                        draft.note_unplaced(
                            gpu,
                            workload,
                            Some(replica.profile),
                            replica.count_for(*rate),
                        );
                    }
                    None => draft.note_unplaced(gpu, workload, None, count),
                }
            }
        }
    }
}

/// Returns the replica whose copies serve `rate` on the smallest share of a GPU in all, or None if `replicas` is empty.
fn leanest_replica<'a>(
    gpu: &Gpu,
    rate: f64,
    replicas: &'a [ReplicaChoice],
) -> Option<&'a ReplicaChoice> {
    let share =
        |replica: &ReplicaChoice| gpu[replica.profile].share * replica.count_for(rate) as f64;
    replicas.iter().min_by(|a, b| share(a).total_cmp(&share(b)))
}

/// Packs all the needs on made-up GPUs, and records how many more GPUs that takes than the supply has. A made-up GPU
/// may have as many instances as the supply's best, or any number if the supply is empty.
///
/// `unplaced_today` is how many instances and services the supply leaves out, or None if some have no room but were not
/// counted. At least one GPU is recorded if it is None, or if the made-up GPUs leave out fewer.
pub(super) fn note_missing_gpus(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    needs: &[InstanceNeed],
    unplaced_today: Option<usize>,
    budget: SolverBudget,
) {
    let max_instances = match supply.units.iter().map(|unit| unit.max_instances).max() {
        Some(best) => best.max(1),
        None => usize::MAX,
    };
    let units = units::made_up(least_instances(needs), GPUS_PER_NODE, draft.rules.single);
    let units = with_max_instances(units, max_instances);
    let on_new_gpus = packing::pack(supply.with_units(&units), needs, budget);
    let new_gpus_help = match unplaced_today {
        Some(today) => on_new_gpus.unplaced.iter().sum::<usize>() < today,
        None => true,
    };
    let mut missing = on_new_gpus.gpus.saturating_sub(supply.gpus());
    if new_gpus_help {
        missing = missing.max(1);
    }
    draft.plan.more_gpus_needed += missing;
}
