//! A plan's rollout, as a short list of steps. This module knows no tool's commands.

use itertools::Itertools;

use crate::model::{
    action::Mover,
    display::{show_count, show_some},
    plan::{Move, Plan, Wave},
};

/// The waves after these are summed up in one step.
const WAVES_IN_FULL: usize = 2;

/// Returns the steps that apply a plan, in order, each as a sentence or a few.
pub(crate) fn rollout_steps(plan: &Plan) -> Vec<String> {
    let mut steps = Vec::new();
    if !plan.redirected().is_empty() {
        steps.push(redirect(plan.redirected()));
    }
    if plan.movers.contains_key(&Mover::Policy) {
        steps.push(
            "Turn the policy on in `apply` mode. Give it the new listing after each cut.".into(),
        );
    }
    let (first_waves, later_waves) = match plan.rollout.split_at_checked(WAVES_IN_FULL) {
        Some((first, later)) if later.len() > 1 => (first, later),
        _ => (&plan.rollout[..], &[][..]),
    };
    for wave in first_waves {
        steps.extend(owners_moves(&wave.move_first));
        steps.push(cut(plan, wave));
        steps.extend(owners_moves(&wave.then_move));
    }
    if !later_waves.is_empty() {
        steps.push(summed_up(later_waves));
    }
    steps
}

fn redirect(moves: &[Move]) -> String {
    let each = moves.iter().map(|change| {
        format!(
            "{} (told {}, is to ask for {})",
            change.workload, change.from, change.to
        )
    });
    format!(
        "Tell these workloads' owners that today's advice names a size which the plan removes: {}.",
        show_some(each, ", ")
    )
}

/// The step in which owners make their part of `moves`. None if the policy makes them all.
fn owners_moves(moves: &[Move]) -> Option<String> {
    let by_owners = moves
        .iter()
        .filter(|change| change.moved_by == Mover::Owner)
        .map(|change| format!("{} to {}", change.workload, change.to))
        .collect_vec();
    if by_owners.is_empty() {
        return None;
    }
    Some(format!(
        "Have owners move {}.",
        show_some(by_owners.iter(), ", ")
    ))
}

fn cut(plan: &Plan, wave: &Wave) -> String {
    let nodes = show_some(wave.nodes.iter(), ", ");
    let offers = wave.offers_in_words();
    let paused = meanwhile(wave.paused.iter().collect());
    let mut partition = String::new();
    if let Some(first) = wave
        .nodes
        .first()
        .and_then(|name| plan.site_after.node(name))
        && first.is_in_slice_partition()
    {
        partition = " Change partitions as `--output slurm` says.".into();
    }
    format!(
        "Drain and cut {nodes}.{partition} Check that the scheduler offers {offers} there.{paused}"
    )
}

fn summed_up(waves: &[Wave]) -> String {
    let nodes: usize = waves.iter().map(|wave| wave.nodes.len()).sum();
    let paused = meanwhile(
        waves
            .iter()
            .flat_map(|wave| &wave.paused)
            .unique()
            .collect(),
    );
    format!(
        "Do the same for the other {nodes} nodes, in {}. Each --output lists those, and the JSON has their moves.{paused}",
        show_count(waves.len(), "wave")
    )
}

/// A sentence on the workloads that cannot run during a cut, after a space. Empty if there are none.
fn meanwhile(paused: Vec<&String>) -> String {
    if paused.is_empty() {
        return String::new();
    }
    format!(
        " Meanwhile no node can run {}.",
        show_some(paused.into_iter(), ", ")
    )
}
