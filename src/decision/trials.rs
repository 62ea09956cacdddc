//! The smaller slice to which the policy may send a part of a recurring batch workload's jobs.

use itertools::Itertools;

use super::{
    Claim,
    room::{History, JobNeeds, Pools, Room},
};
use crate::{
    hardware::ProfileId,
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
    let mut deadlines = advice.targets.iter().filter(|limit| limit.metric != Metric::Slowdown);
    deadlines.all(|limit| limit.metric == Metric::DurationS && slice.bound <= limit.limit)
}

/// The trial that is safe, whether or not there is room for it.
fn safe_trial(claim: &Claim) -> Option<ProfileId> {
    let (case, advice) = (claim.case, &claim.case.advice);
    let slice = advice.candidate(advice.next_trial.as_deref()?)?;
    let is_recurring_batch = advice.kind == Kind::Batch && advice.runs > 1 && advice.metric == Metric::DurationS;
    let is_untried = !case.standing.ended_on.iter().any(|profile| *profile == slice.profile);
    let is_safe =
        slice.memory == Memory::Fits && is_within_deadlines(advice, slice) && !advice.facts.takes_several_attempts;
    let can_be_sent = |trial: &ProfileId| {
        claim.reach.mode == Mode::Apply && claim.access.is_open_to_policy(*trial) && claim.why_closed(*trial).is_none()
    };
    case.gpu.id(&slice.profile).filter(can_be_sent).filter(|_| is_recurring_batch && is_untried && is_safe)
}

/// Makes one in eight of a workload's jobs a workload of their own, which may take `trial`. Returns its place.
fn split_off(history: &mut History, jobs: &[usize], workload: usize, trial: ProfileId) -> usize {
    let (needs, place) = (history.workloads[workload].clone(), history.workloads.len());
    jobs.iter().step_by(TRIAL_ONE_IN as usize).for_each(|job| history.jobs[*job].workload = place);
    history.workloads.push(JobNeeds { acceptable: vec![trial, needs.current], mover: Some(Mover::Policy), ..needs });
    place
}

/// By claim. `asks` are what the workloads ask for once the policy has made its moves.
pub(super) fn with_room(
    claims: &[&Claim],
    history: &History,
    pools: &Pools,
    asks: &[ProfileId],
) -> Vec<Option<ProfileId>> {
    let gpu = &claims[0].case.gpu;
    let smaller =
        |(claim, ask): (&&Claim, &ProfileId)| safe_trial(claim).filter(|trial| gpu[*trial].share < gpu[*ask].share);
    let wanted = claims.iter().zip(asks).map(smaller).collect_vec();
    if wanted.iter().all(Option::is_none) {
        return wanted;
    }
    let mut history = history.fixed_at(asks);
    let jobs = (0..history.jobs.len()).into_group_map_by(|job| history.jobs[*job].workload);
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
    const UNSURE: Job = Job { busy: 0.16, ..LIGHT };

    fn trial(runs: &[String], layouts: &str) -> Option<String> {
        let account = &accounts(runs, layouts)[0];
        account.action.trial.map(|profile| account.case.gpu[profile].name.to_string())
    }

    #[test]
    fn a_trial_needs_its_slice_and_room_on_it() {
        let wanted = accounts(&[UNSURE.on(1..=3)], "")[0].advice().next_trial.clone().unwrap();
        let site = format!("full, {wanted}");
        assert_eq!(trial(&[UNSURE.on(1..=3)], &site), Some(wanted.clone()));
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
