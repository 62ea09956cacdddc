//! Chooses trials. A trial is a smaller slice to which the policy sends a part of a recurring batch workload's jobs, to
//! learn whether that slice would do.
//!
//! Trials take only the room that the policy's moves leave. This module never changes those moves, and words nothing.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    WorkloadOnSite,
    room::{JobNeeds, Pools, ReplayedJobs, RequestSearch},
};
use crate::{
    hardware::{ProfileId, ProfileSet},
    model::{
        Kind,
        action::Mover,
        codes::{Memory, Metric},
        policy::{Mode, TRIAL_ONE_IN},
    },
    tuning::{Advice, advice::Candidate},
};

/// Chooses for each workload a smaller slice on which the policy may try a few of its jobs. The result is in the order
/// of `workloads_on_site`. An entry is None if no slice is safe to try, if the replay finds no room there, or if it has
/// no job of the workload to judge by.
///
/// `workloads_on_site` must not be empty, and must all be on one GPU model. `asks` must have, in the same order, the
/// profile that each asks for once the policy has made its moves.
pub(super) fn choose_trials(
    workloads_on_site: &[&WorkloadOnSite],
    mut replayed: ReplayedJobs,
    pools: &Pools,
    asks: &[ProfileId],
) -> Vec<Option<ProfileId>> {
    let gpu = &workloads_on_site[0].sized.gpu;
    let wanted = workloads_on_site
        .iter()
        .zip(asks)
        .map(|(on_site, ask)| nearest_safe_trial(on_site, *ask))
        .collect_vec();
    if wanted.iter().all(Option::is_none) {
        return wanted;
    }

    // With every other job held to its request, only the trials' jobs are left to settle.
    replayed.pin_requests(asks);
    let trials = split_off_trials(&mut replayed, &wanted);
    let settled = RequestSearch::new(&replayed, gpu).settle(pools).by_policy;

    let mut granted = vec![None; wanted.len()];
    for trial in trials {
        if settled[trial.stand_in] == trial.profile {
            granted[trial.workload] = Some(trial.profile);
        }
    }
    granted
}

/// Returns the largest profile that is safe to try, and is smaller than both `ask` and the advised profile. If no
/// profile is advised, only `ask` limits it. Whether it has room is not checked. None if there is none, or the workload
/// gets no trials.
fn nearest_safe_trial(on_site: &WorkloadOnSite, ask: ProfileId) -> Option<ProfileId> {
    if !may_have_trials(on_site) {
        return None;
    }
    let gpu = &on_site.sized.gpu;
    let advised = on_site
        .sized
        .advice
        .profile
        .as_deref()
        .and_then(|name| gpu.id(name));
    let smallest_so_far = match advised {
        Some(advised) => ask.min(advised),
        None => ask,
    };
    // Profiles come smallest first, so the search from the back finds the largest.
    gpu.ids()
        .filter(|profile| gpu[*profile].share < gpu[smallest_so_far].share)
        .rfind(|profile| can_be_sent_to(on_site, *profile) && is_safe_to_try(on_site, *profile))
}

/// Whether the policy may rewrite this workload's requests, and one run's length would tell how fast a slice is. That
/// takes a batch job that recurs, is sized by its duration, and finishes in one attempt.
fn may_have_trials(on_site: &WorkloadOnSite) -> bool {
    let advice = &on_site.sized.advice;
    on_site.policy_limit.mode == Mode::Apply
        && advice.kind == Kind::Batch
        && advice.runs > 1
        && advice.metric == Metric::DurationS
        && !advice.facts.takes_several_attempts
}

/// Whether the site has the profile, the policy is sure that this workload's jobs can reach it, and nothing has closed
/// it to them. A route with any doubt about it does not count.
fn can_be_sent_to(on_site: &WorkloadOnSite, profile: ProfileId) -> bool {
    on_site.access.is_open_to_policy(profile) && on_site.why_closed(profile).is_none()
}

/// Whether a trial on the profile would teach something, and cannot be expected to lose the job. The job's memory must
/// be known to fit. False for a profile that the advice has no estimate for.
fn is_safe_to_try(on_site: &WorkloadOnSite, profile: ProfileId) -> bool {
    let sized = on_site.sized;
    let Some(slice) = sized.candidate(profile) else {
        return false;
    };
    let is_untried = !sized.standing.ended_on.contains(profile);
    slice.is_a_hopeful_trial
        && is_untried
        && slice.memory == Memory::Fits
        && is_within_deadlines(&sized.advice, slice)
}

/// Whether even the cautious estimate of a run's length on the slice meets every deadline. True if there is no
/// deadline.
fn is_within_deadlines(advice: &Advice, slice: &Candidate) -> bool {
    advice.targets.iter().all(|target| match target.metric {
        // Learning the slowdown is what a trial is for, so a trial may exceed it.
        Metric::Slowdown => true,
        Metric::DurationS => slice.bound_for_target <= target.limit,
        // An estimate of a length cannot show that these are met.
        Metric::Throughput | Metric::LatencyMs | Metric::BurstSlowdown => false,
    })
}

/// One workload's trial, as it stands in the replay. The numbers are indexes into [`ReplayedJobs::workloads`].
struct ReplayedTrial {
    /// The workload whose jobs are tried.
    workload: usize,
    /// The made-up workload that has the tried jobs, so that they can ask for another profile than the rest.
    stand_in: usize,
    profile: ProfileId,
}

/// Moves the jobs that each trial would take to a new, made-up workload in `replayed`, and returns those trials.
/// `wanted` must have one entry for each workload: the profile to try, or None for no trial. A workload with no job in
/// the replay gets no trial, since nothing would show that there is room for it.
fn split_off_trials(
    replayed: &mut ReplayedJobs,
    wanted: &[Option<ProfileId>],
) -> Vec<ReplayedTrial> {
    let mut jobs_by_workload = vec![Vec::new(); wanted.len()];
    for (index, job) in replayed.jobs.iter().enumerate() {
        if wanted[job.workload].is_some() {
            jobs_by_workload[job.workload].push(index);
        }
    }
    let mut trials = Vec::new();
    for (workload, jobs) in jobs_by_workload.iter().enumerate() {
        if let Some(profile) = wanted[workload]
            && !jobs.is_empty()
        {
            trials.push(split_off_trial(replayed, workload, jobs, profile));
        }
    }
    trials
}

/// Gives one in every [`TRIAL_ONE_IN`] of a workload's jobs to a new stand-in workload, which the policy may move to
/// `profile` or leave where it is. `jobs` has the indexes of the workload's jobs in the replay.
fn split_off_trial(
    replayed: &mut ReplayedJobs,
    workload: usize,
    jobs: &[usize],
    profile: ProfileId,
) -> ReplayedTrial {
    let needs = JobNeeds::clone(&replayed.workloads[workload]);
    let stand_in = replayed.workloads.len();
    replayed.workloads.push(Arc::new(JobNeeds {
        acceptable: ProfileSet::from(profile).with(needs.current),
        mover: Some(Mover::Policy),
        ..needs
    }));
    for job in jobs.iter().step_by(TRIAL_ONE_IN as usize) {
        replayed.jobs[*job].workload = stand_in;
    }
    ReplayedTrial {
        workload,
        stand_in,
        profile,
    }
}

#[cfg(test)]
mod tests {
    use crate::decision::testing::*;

    /// A job whose counters leave open whether a smaller slice would do.
    const UNSURE: Job = Job {
        busy: 0.16,
        ..LIGHT
    };

    /// The name of the profile that the first workload is to try.
    fn trial(runs: &[String], layouts: &str) -> Option<String> {
        let decided = &decided_workloads(runs, layouts)[0];
        decided
            .action
            .trial
            .map(|profile| decided.sized.gpu[profile].name.to_string())
    }

    #[test]
    fn a_trial_needs_its_slice_and_room_on_it() {
        const SLICE: &str = "3g.20gb";
        let on_unknown_site = decided_workloads(&[UNSURE.on(1..=3)], "");
        assert_eq!(
            on_unknown_site[0].advice().next_trial.as_deref(),
            Some(SLICE)
        );

        let site = format!("full, {SLICE}");
        assert_eq!(trial(&[UNSURE.on(1..=3)], &site).as_deref(), Some(SLICE));
        assert_eq!(trial(&[UNSURE.on(1..=3)], "full"), None);

        let holds_the_slice = Job {
            workload: "u/web",
            profile: SLICE,
            outcome: "running",
            kind: "service",
            hours: 90.0,
            busy: 0.9,
            ..LIGHT
        };
        assert_eq!(
            trial(&[UNSURE.on(1..=3), holds_the_slice.on([0])], &site),
            None
        );
    }
}
