//! Whose moves a plan can count on, and what owners would add to the policy's. It knows no layout.

use std::collections::BTreeSet;

use crate::{
    advisor::Analysis,
    model::{
        action::Mover,
        plan::{OwnersGain, Plan, ReplayResult},
    },
    schedulers::Scheduler,
    usage::{By, DecidedWorkload},
};

pub(super) const NO_TIME_FOR_OWNERS: &str =
    "There was no time to see what owners' edits would add. `--moves all` shows that";

/// Whether a policy could be installed for any workload: the site is known, and the workload has dated jobs that a
/// scheduler with a policy starts.
pub(super) fn can_have_policy(analysis: &Analysis) -> bool {
    let site = &analysis.site;
    let of_site = site.scheduler.and_then(Scheduler::named);
    let is_under_policy = |decided: &DecidedWorkload| {
        let jobs = &decided.sized.jobs;
        let scheduler = decided.advice().request_style.scheduler.or(of_site);
        let has_policy = scheduler.is_some_and(|scheduler| scheduler.policy().is_some());
        has_policy && jobs.has_replayable_runs && !jobs.is_from_unsupported_launcher
    };
    site.is_known() && analysis.decided_workloads.iter().any(is_under_policy)
}

/// Counts the owners of the workloads whose requests the plan leaves to their owners to change.
pub(super) fn owners_to_act(plan: &Plan, workloads: &[DecidedWorkload]) -> usize {
    let to_edit: BTreeSet<(&str, &str)> = plan
        .request_changes
        .iter()
        .filter(|change| change.moved_by == Mover::Owner)
        .map(|change| (change.workload.as_str(), change.gpu.as_str()))
        .collect();
    let mut owners = BTreeSet::new();
    for decided in workloads {
        let advice = decided.advice();
        if !to_edit.contains(&(advice.workload.as_str(), advice.gpu.as_str())) {
            continue;
        }
        let mut of_workload = decided.hours_by(By::Owner).peekable();
        if of_workload.peek().is_none() {
            // A workload with no hours in the period still has somebody to edit it.
            owners.insert(advice.workload.as_str());
        }
        owners.extend(of_workload.map(|(owner, _)| owner));
    }
    owners.len()
}

/// Adds to `plan`, which counts only on the policy, what the plan `with_owners` comes to. Adds nothing unless that plan
/// needs an owner, is better, and has nothing against it.
pub(super) fn add_owners_gain(plan: &mut Plan, with_owners: Plan) {
    let (Some(replay), Some(of_owners)) = (&mut plan.replay, with_owners.replay) else {
        return;
    };
    let is_advisable = with_owners.objections.is_empty() && with_owners.owners_to_act > 0;
    if is_advisable && is_better(&of_owners.proposal, &replay.proposal) {
        replay.with_owners = Some(OwnersGain {
            owners: with_owners.owners_to_act,
            gpus_changed: with_owners.gpus_changed,
            proposal: of_owners.proposal,
        });
    }
}

/// Whether `new` has shorter waits than `old`, fewer GPUs, or more jobs that meet their targets.
fn is_better(new: &ReplayResult, old: &ReplayResult) -> bool {
    new.mean_wait_s < old.mean_wait_s
        || new.gpus < old.gpus
        || new.jobs_on_target > old.jobs_on_target
}
