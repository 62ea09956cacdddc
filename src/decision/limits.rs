//! What keeps the policy off a slice although the replay has room there: the real queues, namespaces' quotas,
//! and the size of a policy.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{DecisionContext, WorkloadOnSite, room::Arrival};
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
fn excess_waits(
    workloads_on_site: &[&mut WorkloadOnSite],
    until: Option<i64>,
) -> Vec<(ProfileId, f64)> {
    let mut waited = BTreeMap::<ProfileId, Waited>::new();
    let lately = Period {
        since: until.map(|end| end - LATELY_MS),
        until,
    };
    for job in workloads_on_site
        .iter()
        .flat_map(|on_site| on_site.sized.demand.jobs_in(lately))
    {
        let has_started_lately = lately.since.is_some_and(|since| job.started_at >= since);
        if has_started_lately && let Some(profile) = job.held {
            waited.entry(profile).or_default().add(&job);
        }
    }
    let for_whole = waited
        .get(&workloads_on_site[0].sized.gpu.whole())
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

fn close_slow_queues(workloads_on_site: &mut [&mut WorkloadOnSite], until: Option<i64>) {
    for (profile, excess) in excess_waits(workloads_on_site, until) {
        for on_site in workloads_on_site.iter_mut() {
            let most = if on_site.sized.current == Some(profile) {
                JAMMED_MS
            } else {
                SLOW_MS
            };
            on_site
                .closed
                .extend((excess > most).then_some((profile, WAITS_LONGER)));
        }
    }
}

/// Kubernetes refuses a pod that is over its quota. Workloads that are on a slice already have the first right to it.
fn close_full_quotas(workloads_on_site: &mut [&mut WorkloadOnSite], replayed: Period) {
    for profile in workloads_on_site[0].sized.gpu.ids().rev().skip(1) {
        let mut promised = BTreeMap::<&str, usize>::new();
        for on_site in workloads_on_site
            .iter_mut()
            .sorted_by_key(|on_site| on_site.sized.current != Some(profile))
        {
            let (sized, is_there) = (on_site.sized, on_site.sized.current == Some(profile));
            let may_come =
                on_site.mover() == Some(Mover::Policy) && on_site.will_do.contains(profile);
            let Some(quota) = on_site
                .access
                .quota(profile)
                .filter(|_| is_there || may_come)
            else {
                continue;
            };
            let (taken, more) = (
                promised.entry(sized.namespace()).or_default(),
                most_at_once(sized.demand.jobs_in(replayed)),
            );
            let in_use = if is_there {
                *taken
            } else {
                quota.used.max(*taken)
            };
            if in_use + more <= quota.hard {
                *taken = in_use + more
            } else {
                on_site.closed.push((profile, OVER_QUOTA))
            }
        }
    }
}

/// A policy has room for only so many workloads. Those that hold most get it, and the others are left to their owners.
pub(super) fn share_out_policy(workloads_on_site: &mut [WorkloadOnSite], site: &Site) {
    let held = |on_site: &WorkloadOnSite| on_site.sized.held.all.unwrap_or(0.0);
    let wanting = workloads_on_site.iter_mut().filter(|on_site| {
        on_site.policy_limit.mode >= Mode::OptIn && !on_site.slices_for_policy().is_empty()
    });
    let mut taken = BTreeMap::new();
    for on_site in wanting.sorted_by(|a, b| held(b).total_cmp(&held(a))) {
        let scheduler = on_site.sized.scheduler(site);
        let Some(policy) = scheduler.policy() else {
            continue;
        };
        let taken = taken.entry(scheduler).or_insert(0);
        *taken += policy.expected_space(&on_site.sized.advice.workload);
        if *taken > policy.most_space() {
            on_site.policy_limit.lower_to(Mode::Advise, POLICY_IS_FULL);
        }
    }
}

/// `workloads_on_site` are those on one GPU model.
pub(super) fn apply(workloads_on_site: &mut [&mut WorkloadOnSite], context: DecisionContext) {
    close_slow_queues(workloads_on_site, context.replayed.until);
    if !context.site.listing.quotas.is_empty() {
        close_full_quotas(workloads_on_site, context.replayed);
    }
    for on_site in workloads_on_site
        .iter_mut()
        .filter(|on_site| on_site.mover() == Some(Mover::Policy))
    {
        if let Some(needs) = &mut on_site.needs {
            let needs = Arc::make_mut(needs);
            for (profile, _) in &on_site.closed {
                needs.acceptable = needs.acceptable.without(*profile);
            }
        }
    }
}
