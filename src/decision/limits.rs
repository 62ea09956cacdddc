//! What keeps the policy off a slice although the replay has room there: the real queues, namespaces' quotas,
//! and the size of a policy.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{Claim, Scene, room::Arrival};
use crate::{
    hardware::ProfileId,
    model::{Period, Site, action::Mover, period::DAY_MS, policy::Mode},
};

/// Jobs that started longer ago than this say nothing of today's queue.
const LATELY_MS: i64 = 2 * DAY_MS;
/// The waits of fewer jobs may be chance. This and the next two are judgements.
const LEAST_JOBS: usize = 3;
/// A slice whose jobs wait this much longer than those for a whole GPU gets no further workload.
const SLOW_MS: f64 = 30.0 * 60_000.0;
/// With this much more, it also loses those that the policy has sent.
const JAMMED_MS: f64 = 4.0 * 3_600_000.0;

const WAITS_LONGER: &str = "its jobs have lately waited longer than those for a whole GPU";
const OVER_QUOTA: &str =
    "the namespace's quota for it would not hold all the pods that are sent there";
const POLICY_IS_FULL: &str = "the policy is full of workloads that hold more";

/// The real waits of some jobs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waited {
    jobs: usize,
    ms: f64,
}

impl Waited {
    /// A job of several devices waits for all of them, which says little of one.
    pub fn add(&mut self, job: &Arrival) {
        if let Some(waited) = job.waited_ms.filter(|_| job.devices == 1) {
            (self.jobs, self.ms) = (self.jobs + 1, self.ms + f64::from(waited));
        }
    }

    pub fn mean_ms(self) -> Option<f64> {
        (self.jobs > 0).then(|| self.ms / self.jobs as f64)
    }
}

/// How much longer each profile's jobs have lately waited than those for a whole GPU.
fn excess_waits(claims: &[&mut Claim], until: Option<i64>) -> Vec<(ProfileId, f64)> {
    let mut waited = BTreeMap::<ProfileId, Waited>::new();
    let lately = Period {
        since: until.map(|end| end - LATELY_MS),
        until,
    };
    for job in claims
        .iter()
        .flat_map(|claim| claim.case.demand.jobs_in(lately))
    {
        let has_started_lately = lately.since.is_some_and(|since| job.started_at >= since);
        if has_started_lately && let Some(profile) = job.held {
            waited.entry(profile).or_default().add(&job);
        }
    }
    let for_whole = waited
        .get(&claims[0].case.gpu.whole())
        .and_then(|whole| whole.mean_ms())
        .unwrap_or(0.0);
    let telling = waited
        .into_iter()
        .filter(|(_, waited)| waited.jobs >= LEAST_JOBS);
    telling
        .filter_map(|(profile, waited)| Some((profile, waited.mean_ms()? - for_whole)))
        .collect()
}

/// The most jobs that were submitted and had not ended.
fn most_at_once(jobs: impl Iterator<Item = Arrival>) -> usize {
    let changes = jobs
        .flat_map(|job| [(job.submitted_at, 1), (job.ended_at(), -1)])
        .sorted_unstable();
    let open = changes.scan(0_i64, |open, (_, change)| {
        *open += change;
        Some(*open)
    });
    open.max().unwrap_or(0).max(1) as usize
}

fn close_slow_queues(claims: &mut [&mut Claim], until: Option<i64>) {
    for (profile, excess) in excess_waits(claims, until) {
        for claim in claims.iter_mut() {
            let most = if claim.case.current == Some(profile) {
                JAMMED_MS
            } else {
                SLOW_MS
            };
            claim
                .closed
                .extend((excess > most).then_some((profile, WAITS_LONGER)));
        }
    }
}

/// Kubernetes refuses a pod that is over its quota. Workloads that are on a slice already have the first right to it.
fn close_full_quotas(claims: &mut [&mut Claim], replayed: Period) {
    for profile in claims[0].case.gpu.ids().rev().skip(1) {
        let mut promised = BTreeMap::<&str, usize>::new();
        for claim in claims
            .iter_mut()
            .sorted_by_key(|claim| claim.case.current != Some(profile))
        {
            let (case, is_there) = (claim.case, claim.case.current == Some(profile));
            let may_come = claim.mover() == Some(Mover::Policy) && claim.will_do.contains(profile);
            let Some(quota) = claim.access.quota(profile).filter(|_| is_there || may_come) else {
                continue;
            };
            let (taken, more) = (
                promised.entry(case.namespace()).or_default(),
                most_at_once(case.demand.jobs_in(replayed)),
            );
            let in_use = if is_there {
                *taken
            } else {
                quota.used.max(*taken)
            };
            if in_use + more <= quota.hard {
                *taken = in_use + more
            } else {
                claim.closed.push((profile, OVER_QUOTA))
            }
        }
    }
}

/// A policy has room for only so many workloads. Those that hold most get it, and the others are left to their owners.
pub(super) fn share_out_policy(claims: &mut [Claim], site: &Site) {
    let held = |claim: &Claim| claim.case.held.all.unwrap_or(0.0);
    let wanting = claims
        .iter_mut()
        .filter(|claim| claim.reach.mode >= Mode::OptIn && !claim.slices_for_policy().is_empty());
    let mut taken = BTreeMap::new();
    for claim in wanting.sorted_by(|a, b| held(b).total_cmp(&held(a))) {
        let scheduler = claim.case.scheduler(site);
        let Some(policy) = scheduler.policy() else {
            continue;
        };
        let taken = taken.entry(scheduler).or_insert(0);
        *taken += policy.expected_space(&claim.case.advice.workload);
        if *taken > policy.most_space() {
            claim.reach.lower_to(Mode::Advise, POLICY_IS_FULL);
        }
    }
}

/// `claims` are those on one GPU model.
pub(super) fn apply(claims: &mut [&mut Claim], scene: Scene) {
    close_slow_queues(claims, scene.replayed.until);
    if !scene.site.listing.quotas.is_empty() {
        close_full_quotas(claims, scene.replayed);
    }
    for claim in claims
        .iter_mut()
        .filter(|claim| claim.mover() == Some(Mover::Policy))
    {
        if let Some(needs) = &mut claim.needs {
            let needs = Arc::make_mut(needs);
            for (profile, _) in &claim.closed {
                needs.acceptable = needs.acceptable.without(*profile);
            }
        }
    }
}
