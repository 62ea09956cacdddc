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
    /// The links that a run has, the surest first.
    fn all_of(run: &'a Run) -> impl Iterator<Item = Self> {
        let by_limit = run.time_limit_s.get().map(|s| Self::TimeLimit(s as u64));
        [Self::by_name(run), by_limit].into_iter().flatten()
    }

    /// The name that all of a job's attempts bear. None if the run has none.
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

    /// Whether a run that ended with this outcome can have a further attempt by this link.
    fn stays_open(self, outcome: Outcome) -> bool {
        match self {
            Self::TimeLimit(_) => outcome == Outcome::Timeout,
            Self::JobId(_) | Self::KubernetesJob { .. } => {
                !matches!(outcome, Outcome::Ok | Outcome::Oom)
            }
        }
    }

    /// Whether `later` followed `earlier` soon enough to be its next attempt by this link. False without dates.
    fn joins(self, earlier: &Run, later: &Run) -> bool {
        let (Some(end), Some(start)) = (earlier.ended_at(), later.started_at) else {
            return false;
        };
        let follows_within = |most_ms: i64| (-MINUTE_MS..=most_ms).contains(&(start - end));
        match self {
            Self::JobId(_) => follows_within(REQUEUED_WITHIN_MS),
            Self::KubernetesJob { .. } => follows_within(RETRIED_WITHIN_MS),
            Self::TimeLimit(_) => {
                may_have_submitted(earlier, later)
                    && earlier.profile == later.profile
                    && follows_within(REQUEUED_WITHIN_MS)
            }
        }
    }
}

/// Whether `later` was submitted while `earlier` ran, or just after. False if any of those times is unknown.
fn may_have_submitted(earlier: &Run, later: &Run) -> bool {
    match (earlier.started_at, earlier.ended_at(), later.submitted_at) {
        (Some(start), Some(end), Some(submitted)) => {
            (start..=end + RESUBMITTED_WITHIN_MS).contains(&submitted)
        }
        _ => false,
    }
}

/// An attempt that another may follow.
struct OpenAttempt {
    /// The place of the attempt's chain among the chains.
    chain: usize,
    /// The attempt's own place among the runs.
    place: usize,
}

/// The places of the dated runs that are not trials, oldest first. The job id and the outcome only make the order
/// independent of the input's.
fn oldest_first(runs: &[Cow<Run>]) -> impl Iterator<Item = usize> {
    (0..runs.len())
        .filter(|place| runs[*place].started_at.is_some() && !runs[*place].is_trial())
        .sorted_by_key(|place| {
            let run = &runs[*place];
            let lasted = (Recency::of_start(run), Recency::of_end(run));
            (lasted, &run.job_id, run.outcome)
        })
}

/// For each job that took several attempts, their places in `runs`, oldest first. An undated run is in no chain.
pub(super) fn chains(runs: &[Cow<Run>]) -> Vec<Vec<usize>> {
    let mut chains: Vec<Vec<usize>> = Vec::new();
    let mut open: HashMap<AttemptLink, OpenAttempt> = HashMap::default();
    for place in oldest_first(runs) {
        let run = &runs[place];
        let chain_continued_by = |link: AttemptLink| {
            let earlier = open.get(&link)?;
            // The earlier attempt may already have got its successor by another link.
            let is_still_last = chains[earlier.chain].last() == Some(&earlier.place);
            (is_still_last && link.joins(&runs[earlier.place], run)).then_some(earlier.chain)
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
        chains[chain].push(place);
        for link in AttemptLink::all_of(run) {
            if link.stays_open(run.outcome) {
                open.insert(link, OpenAttempt { chain, place });
            }
        }
    }
    chains.retain(|chain| chain.len() > 1);
    chains
}
