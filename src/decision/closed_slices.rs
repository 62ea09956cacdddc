//! What closes a slice to the policy although the replay would find room there: the real queues, namespaces' quotas,
//! and the size of a policy. None of it binds an owner.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{DecisionContext, WorkloadOnSite, room::Arrival};
use crate::{
    hardware::ProfileId,
    model::{Period, Reason, Site, action::Mover, period::DAY_MS, policy::Mode},
};

/// Jobs that started longer ago than this say nothing of today's queue.
const LATELY_MS: i64 = 2 * DAY_MS;
/// The waits of fewer jobs may be chance. This and the next two are judgements.
const LEAST_JOBS: usize = 3;
/// A slice whose jobs wait this much longer than those for a whole GPU gets no further workload.
const SLOW_MS: f64 = 30.0 * 60_000.0;
/// A slice whose jobs wait this much longer also loses the workloads that the policy has sent.
const JAMMED_MS: f64 = 4.0 * 3_600_000.0;

/// The recorded waits of some jobs, added up.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordedWaits {
    jobs: usize,
    ms: f64,
}

impl RecordedWaits {
    /// Adds a job's wait in the real queue to the total. Does nothing if the wait is unknown, or if the job takes
    /// several devices, since waiting for several says little about waiting for one.
    pub fn add(&mut self, job: &Arrival) {
        if job.devices == 1
            && let Some(waited_ms) = job.waited_ms
        {
            self.jobs += 1;
            self.ms += f64::from(waited_ms);
        }
    }

    /// Returns the mean wait in milliseconds, or None if no wait was counted.
    pub fn mean_ms(self) -> Option<f64> {
        if self.jobs == 0 {
            return None;
        }
        Some(self.ms / self.jobs as f64)
    }
}

/// Records in each workload's `closed` the slices to which the policy may not send it, because the real queue is slow
/// or the quota is too small. Where the policy chooses the profile, also removes those slices from its choices.
///
/// `workloads` must not be empty, and must all be on one GPU model.
pub(super) fn close_slices_to_policy(
    workloads: &mut [&mut WorkloadOnSite],
    context: DecisionContext,
) {
    // A history without dates shows no recent waits. A renewal that moves pending jobs sees the queue itself.
    if let Some(until) = context.replayed.until
        && !context.site.listing.moves_pending_jobs
    {
        close_slow_queues(workloads, until);
    }
    if !context.site.listing.quotas.is_empty() {
        let gpu = workloads[0].sized.gpu.clone();
        for slice in gpu.ids().rev().filter(|profile| *profile != gpu.whole()) {
            close_full_quotas(workloads, slice, context.replayed);
        }
    }
    for on_site in workloads {
        if on_site.mover() == Some(Mover::Policy)
            && let Some(needs) = &mut on_site.needs
        {
            let needs = Arc::make_mut(needs);
            for (profile, _) in &on_site.closed {
                needs.acceptable = needs.acceptable.without(*profile);
            }
        }
    }
}

/// Adds up the real waits of the jobs that started in the two days before `until`, by the profile that they held. A job
/// whose profile or wait is unknown, or that took several devices, is not counted.
fn recent_waits(
    workloads: &[&mut WorkloadOnSite],
    until: i64,
) -> BTreeMap<ProfileId, RecordedWaits> {
    let since = until - LATELY_MS;
    let lately = Period {
        since: Some(since),
        until: Some(until),
    };
    let mut waits = BTreeMap::<ProfileId, RecordedWaits>::new();
    for on_site in workloads {
        for job in on_site.sized.jobs.jobs_in(lately) {
            if job.started_at >= since
                && let Some(profile) = job.held
            {
                waits.entry(profile).or_default().add(&job);
            }
        }
    }
    waits
}

/// Forbids the policy each profile whose jobs waited much longer than those for a whole GPU, in the two days before
/// `until`. A workload that is on the profile already tolerates a longer wait. A profile with too few known waits stays
/// open, and an unknown wait for a whole GPU counts as 0.
fn close_slow_queues(workloads: &mut [&mut WorkloadOnSite], until: i64) {
    let waits = recent_waits(workloads, until);
    let for_whole = waits.get(&workloads[0].sized.gpu.whole());
    let for_whole_ms = for_whole.and_then(|waited| waited.mean_ms()).unwrap_or(0.0);
    for (profile, waited) in waits {
        let Some(mean_ms) = waited.mean_ms() else {
            continue;
        };
        if waited.jobs < LEAST_JOBS {
            continue;
        }
        for on_site in workloads.iter_mut() {
            let is_there = on_site.sized.current == Some(profile);
            let most_ms = if is_there { JAMMED_MS } else { SLOW_MS };
            if mean_ms - for_whole_ms > most_ms {
                on_site.closed.push((profile, Reason::QueueIsSlow));
            }
        }
    }
}

/// Returns the most jobs that were waiting or running at any one moment. The result is at least 1, even without jobs.
fn most_jobs_at_once(jobs: impl Iterator<Item = Arrival>) -> usize {
    let changes = jobs
        .flat_map(|job| [(job.submitted_at, 1), (job.ended_at(), -1)])
        .sorted_unstable();
    let mut open = 0_i64;
    let mut most = 1;
    for (_, change) in changes {
        open += change;
        most = most.max(open);
    }
    most as usize
}

/// Forbids the policy to send a workload to `slice` if its pods would not all fit in its namespace's quota, since
/// Kubernetes refuses such a pod. Workloads that are on the slice already get their part of the quota first, and then
/// those that the policy may move there. A workload without a quota is left alone.
fn close_full_quotas(workloads: &mut [&mut WorkloadOnSite], slice: ProfileId, replayed: Period) {
    let mut promised_by_namespace = BTreeMap::<&str, usize>::new();
    let newcomers_last = workloads
        .iter_mut()
        .sorted_by_key(|on_site| on_site.sized.current != Some(slice));
    for on_site in newcomers_last {
        let sized = on_site.sized;
        let is_there = sized.current == Some(slice);
        let may_come = on_site.mover() == Some(Mover::Policy) && on_site.will_do.contains(slice);
        if !is_there && !may_come {
            continue;
        }
        let Some(quota) = on_site.access.quota(slice) else {
            continue;
        };
        let promised = promised_by_namespace.entry(sized.namespace()).or_default();
        // The quota's own count includes the pods of a workload that is there already.
        let in_use = if is_there {
            *promised
        } else {
            quota.used.max(*promised)
        };
        let needed = most_jobs_at_once(sized.jobs.jobs_in(replayed));
        if in_use + needed <= quota.hard {
            *promised = in_use + needed;
        } else {
            on_site.closed.push((slice, Reason::QuotaTooSmall));
        }
    }
}

/// Lowers to `Advise` the limit of each workload that does not fit in its scheduler's policy, whose size is limited.
/// Only workloads that the policy could send to a slice take space, and those that held most GPU-hours get it first.
/// Unknown hours count as 0.
pub(super) fn only_advise_where_policy_is_full(workloads: &mut [WorkloadOnSite], site: &Site) {
    let held = |on_site: &WorkloadOnSite| on_site.sized.held.all.unwrap_or(0.0);
    let largest_first = workloads
        .iter_mut()
        .filter(|on_site| {
            on_site.policy_limit.mode >= Mode::OptIn && !on_site.slices_for_policy().is_empty()
        })
        .sorted_by(|a, b| held(b).total_cmp(&held(a)));
    let mut space_by_scheduler = BTreeMap::new();
    for on_site in largest_first {
        let scheduler = on_site.sized.scheduler(site);
        let Some(policy) = scheduler.policy() else {
            continue;
        };
        let space_used = space_by_scheduler.entry(scheduler).or_insert(0);
        *space_used += policy.expected_space(&on_site.sized.advice.workload);
        if *space_used > policy.most_space() {
            on_site
                .policy_limit
                .lower_to(Mode::Advise, Reason::PolicyIsFull);
        }
    }
}
