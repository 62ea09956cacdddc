//! Finds the runs that are attempts of one job, which was requeued, preempted or resumed.
//! It reads only ids, dates, time limits, profiles and outcomes, and knows nothing of what the attempts measured.

use std::borrow::Cow;

use foldhash::HashMap;
use itertools::Itertools;

use crate::{
    model::{Outcome, Run, period::MINUTE_MS},
    schedulers::Scheduler,
    tuning::evidence::recency::Recency,
};

/// A requeued job may wait for days. A job id that comes back later than this was used again.
const REQUEUED_WITHIN_MS: i64 = 7 * 24 * 60 * MINUTE_MS;
/// A Job of the same name that starts later than this is the next day's.
const RETRIED_WITHIN_MS: i64 = 12 * 60 * MINUTE_MS;
/// A job that checkpoints submits its successor as it runs, or as it ends.
const RESUBMITTED_WITHIN_MS: i64 = 15 * MINUTE_MS;
/// Recorded times are not exact, so an attempt may seem to start this long before the previous one ended.
const MOST_OVERLAP_MS: i64 = MINUTE_MS;

/// What a later attempt has in common with an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum AttemptLink<'a> {
    /// The cluster is left out, because only the attempts that telemetry saw name it.
    JobId(&'a str),
    KubernetesJob {
        cluster: Option<&'a str>,
        name: &'a str,
    },
    /// A new job under the same time limit, in seconds, as one that ran into it.
    TimeLimit(u64),
}

impl<'a> AttemptLink<'a> {
    /// Returns the ways in which a run can be linked to other attempts of its job, the surest first: by name, and by
    /// time limit. Each is left out if the run lacks it.
    fn all_of(run: &'a Run) -> impl Iterator<Item = Self> {
        let by_limit = run.time_limit_s.get().map(|s| Self::TimeLimit(s as u64));
        [Self::by_name(run), by_limit].into_iter().flatten()
    }

    /// Returns the name that all of a job's attempts share: the job id or, on Kubernetes, the pod's parent Job. None if
    /// the run has no job id, or is a pod whose parent is unknown or no Job.
    fn by_name(run: &'a Run) -> Option<Self> {
        if Scheduler::of(run) != Some(Scheduler::Kubernetes) {
            return run.job_id.as_deref().map(Self::JobId);
        }
        // A pod's own name will not do: it can be that of an earlier pod, and each of a Job's retries has another.
        let parent = run.parent_id.as_deref()?;
        if !parent.starts_with("Job/") {
            return None;
        }
        Some(Self::KubernetesJob {
            cluster: run.cluster.as_deref(),
            name: parent,
        })
    }

    /// Whether a run that ended with this outcome can have a further attempt by this link. A link by time limit needs a
    /// timeout, and a link by name any outcome but success or running out of memory.
    fn allows_further_attempt(self, outcome: Outcome) -> bool {
        match self {
            Self::TimeLimit(_) => outcome == Outcome::Timeout,
            Self::JobId(_) | Self::KubernetesJob { .. } => {
                !matches!(outcome, Outcome::Ok | Outcome::Oom)
            }
        }
    }

    /// Whether `later` is the next attempt of `earlier`, given that the two share this link. `later` must start after
    /// `earlier` ends, give or take a small overlap, and within the longest wait for this kind of link. If they share
    /// only a time limit, `later` must also have the same profile, and have been submitted while `earlier` ran or just
    /// after. False if any of those times is unknown.
    fn is_next_attempt(self, earlier: &Run, later: &Run) -> bool {
        let (Some(end), Some(start)) = (earlier.ended_at(), later.started_at) else {
            return false;
        };
        let follows_within = |most_ms: i64| (-MOST_OVERLAP_MS..=most_ms).contains(&(start - end));
        match self {
            Self::JobId(_) => follows_within(REQUEUED_WITHIN_MS),
            Self::KubernetesJob { .. } => follows_within(RETRIED_WITHIN_MS),
            Self::TimeLimit(_) => {
                was_submitted_during_or_just_after(earlier, later)
                    && earlier.profile == later.profile
                    && follows_within(REQUEUED_WITHIN_MS)
            }
        }
    }
}

/// Whether `later` was submitted while `earlier` ran, or just after. False if any of those times is unknown.
fn was_submitted_during_or_just_after(earlier: &Run, later: &Run) -> bool {
    match (earlier.started_at, earlier.ended_at(), later.submitted_at) {
        (Some(start), Some(end), Some(submitted)) => {
            (start..=end + RESUBMITTED_WITHIN_MS).contains(&submitted)
        }
        _ => false,
    }
}

/// An attempt that another may follow.
struct OpenAttempt {
    /// The index of the attempt's chain among the chains.
    chain: usize,
    /// The attempt's own index among the runs.
    index: usize,
}

/// Returns the indices of the dated runs that are not trials, oldest first. The job id and the outcome only make the
/// order independent of the input's.
fn oldest_first(runs: &[Cow<Run>]) -> impl Iterator<Item = usize> {
    (0..runs.len())
        .filter(|index| runs[*index].started_at.is_some() && !runs[*index].is_trial_or_unstarted())
        .sorted_by_key(|index| {
            let run = &runs[*index];
            let lasted = (Recency::of_start(run), Recency::of_end(run));
            (lasted, &run.job_id, run.outcome)
        })
}

/// Returns, for each job that took several attempts, the indices of those attempts in `runs`, oldest first. Trials and
/// undated runs are never counted as attempts.
pub(super) fn chains(runs: &[Cow<Run>]) -> Vec<Vec<usize>> {
    let mut chains: Vec<Vec<usize>> = Vec::new();
    let mut open: HashMap<AttemptLink, OpenAttempt> = HashMap::default();
    for index in oldest_first(runs) {
        let run = &runs[index];
        let chain_continued_by = |link: AttemptLink| {
            let earlier = open.get(&link)?;
            // The earlier attempt may already have got its successor by another link.
            let is_still_last = chains[earlier.chain].last() == Some(&earlier.index);
            (is_still_last && link.is_next_attempt(&runs[earlier.index], run))
                .then_some(earlier.chain)
        };
        let chain = match AttemptLink::all_of(run).find_map(chain_continued_by) {
            Some(chain) => chain,
            // A job that completed at once has no further attempt.
            None if run.outcome == Outcome::Ok => continue,
            None => {
                chains.push(Vec::new());
                chains.len() - 1
            }
        };
        chains[chain].push(index);
        for link in AttemptLink::all_of(run) {
            if link.allows_further_attempt(run.outcome) {
                open.insert(link, OpenAttempt { chain, index });
            }
        }
    }
    chains.retain(|chain| chain.len() > 1);
    chains
}
