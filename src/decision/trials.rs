//! The smaller slice to which the policy may send a part of a recurring batch workload's jobs.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    WorkloadOnSite,
    room::{JobNeeds, Pools, ReplayedJobs, Room},
};
use crate::{
    hardware::{ProfileId, ProfileSet},
    model::{
        Kind,
        action::Mover,
        policy::{Mode, TRIAL_ONE_IN},
    },
    tuning::{
        Advice,
        advice::Candidate,
        codes::{Memory, Metric},
    },
};

fn is_within_deadlines(advice: &Advice, slice: &Candidate) -> bool {
    let mut deadlines = advice
        .targets
        .iter()
        .filter(|limit| limit.metric != Metric::Slowdown);
    deadlines
        .all(|limit| limit.metric == Metric::DurationS && slice.bound_for_target <= limit.limit)
}

fn is_safe(on_site: &WorkloadOnSite, trial: ProfileId) -> bool {
    let (sized, advice) = (on_site.sized, &on_site.sized.advice);
    let Some(slice) = sized.candidate(trial) else {
        return false;
    };
    let is_untried = !sized.standing.ended_on.contains(trial);
    slice.is_a_hopeful_trial
        && is_untried
        && slice.memory == Memory::Fits
        && is_within_deadlines(advice, slice)
}

/// The nearest size below `ask` that is safe to try and that the site has, whether or not there is room on it.
fn nearest_trial(on_site: &WorkloadOnSite, ask: ProfileId) -> Option<ProfileId> {
    let (gpu, advice) = (&on_site.sized.gpu, &on_site.sized.advice);
    let is_recurring_batch =
        advice.kind == Kind::Batch && advice.runs > 1 && advice.metric == Metric::DurationS;
    if on_site.policy_limit.mode != Mode::Apply
        || !is_recurring_batch
        || advice.facts.takes_several_attempts
    {
        return None;
    }
    let can_be_sent = |trial: ProfileId| {
        on_site.access.is_open_to_policy(trial) && on_site.why_closed(trial).is_none()
    };
    let advised = advice
        .profile
        .as_deref()
        .and_then(|profile| gpu.id(profile))
        .unwrap_or(ask);
    let mut smaller = gpu
        .ids()
        .filter(|trial| gpu[*trial].share < gpu[ask.min(advised)].share);
    smaller.rfind(|trial| can_be_sent(*trial) && is_safe(on_site, *trial))
}

/// Makes one in eight of a workload's jobs a workload of their own, which may take `trial`. Returns its place.
fn split_off(
    history: &mut ReplayedJobs,
    jobs: &[usize],
    workload: usize,
    trial: ProfileId,
) -> usize {
    let needs = JobNeeds::clone(&history.workloads[workload]);
    let place = history.workloads.len();
    jobs.iter()
        .step_by(TRIAL_ONE_IN as usize)
        .for_each(|job| history.jobs[*job].workload = place);
    history.workloads.push(Arc::new(JobNeeds {
        acceptable: ProfileSet::from(trial).with(needs.current),
        mover: Some(Mover::Policy),
        ..needs
    }));
    place
}

/// By claim. `asks` are what the workloads ask for once the policy has made its moves.
pub(super) fn with_room(
    workloads_on_site: &[&WorkloadOnSite],
    mut history: ReplayedJobs,
    pools: &Pools,
    asks: &[ProfileId],
) -> Vec<Option<ProfileId>> {
    let gpu = &workloads_on_site[0].sized.gpu;
    let wanted = workloads_on_site
        .iter()
        .zip(asks)
        .map(|(on_site, ask)| nearest_trial(on_site, *ask))
        .collect_vec();
    if wanted.iter().all(Option::is_none) {
        return wanted;
    }
    history.fix_at(asks);
    let jobs = (0..history.jobs.len())
        .filter(|job| wanted[history.jobs[*job].workload].is_some())
        .into_group_map_by(|job| history.jobs[*job].workload);
    let mut split = |at: usize| Some(split_off(&mut history, jobs.get(&at)?, at, wanted[at]?));
    let places = (0..wanted.len()).map(&mut split).collect_vec();
    let settled = Room::new(&history, gpu).settle(pools).by_policy;
    wanted
        .into_iter()
        .zip(places)
        .map(|(trial, place)| trial.filter(|_| place.map(|at| settled[at]) == trial))
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::decision::testing::*;

    /// Its counters leave open whether a smaller slice would do.
    const UNSURE: Job = Job {
        busy: 0.16,
        ..LIGHT
    };

    fn trial(runs: &[String], layouts: &str) -> Option<String> {
        let decided = &decided_workloads(runs, layouts)[0];
        decided
            .action
            .trial
            .map(|profile| decided.sized.gpu[profile].name.to_string())
    }

    #[test]
    fn a_trial_needs_its_slice_and_room_on_it() {
        let wanted = decided_workloads(&[UNSURE.on(1..=3)], "")[0]
            .advice()
            .next_trial
            .clone()
            .unwrap();
        let site = format!("full, {wanted}");
        assert_eq!(trial(&[UNSURE.on(1..=3)], &site), Some(wanted.to_string()));
        assert_eq!(trial(&[UNSURE.on(1..=3)], "full"), None);
        let holder = Job {
            workload: "u/web",
            profile: wanted.leak(),
            outcome: "running",
            kind: "service",
            hours: 90.0,
            busy: 0.9,
            ..LIGHT
        };
        assert_eq!(trial(&[UNSURE.on(1..=3), holder.on([0])], &site), None);
    }
}
