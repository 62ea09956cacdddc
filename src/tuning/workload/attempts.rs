//! Joins the attempts of a job that was requeued, preempted or resumed into one run.

use std::borrow::Cow;

use foldhash::HashMap;
use itertools::Itertools;

use crate::{
    model::{Outcome, Run, counter::Counter, period::MINUTE_MS},
    schedulers::Scheduler,
};

/// A requeued job may wait for days. A job id that comes back later than this was used again.
const REQUEUED_WITHIN_MS: i64 = 7 * 24 * 60 * MINUTE_MS;
/// A Job of the same name that starts later than this is the next day's.
const RETRIED_WITHIN_MS: i64 = 12 * 60 * MINUTE_MS;
/// A job that checkpoints submits its successor as it runs, or as it ends.
const RESUBMITTED_WITHIN_MS: i64 = 15 * MINUTE_MS;

/// What a later attempt has in common with an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link<'a> {
    /// Without its cluster, which only those attempts name that telemetry saw.
    JobId(&'a str),
    Parent(Option<&'a str>, &'a str),
    /// A new job under the same time limit, in seconds, as one that ran into it.
    TimeLimit(u64),
}

fn links(run: &Run) -> impl Iterator<Item = Link<'_>> {
    let cluster = run.cluster.as_deref();
    // A pod can get the name of an earlier one, and a Job's retries each have a name of their own.
    let (id, parent) = if Scheduler::of(run) == Some(Scheduler::Kubernetes) {
        (
            None,
            run.parent_id
                .as_deref()
                .filter(|parent| parent.starts_with("Job/")),
        )
    } else {
        (run.job_id.as_deref(), None)
    };
    let limit = run
        .time_limit_s
        .get()
        .map(|seconds| Link::TimeLimit(seconds as u64));
    [
        id.map(Link::JobId),
        parent.map(|parent| Link::Parent(cluster, parent)),
        limit,
    ]
    .into_iter()
    .flatten()
}

impl Link<'_> {
    /// Whether a run that ended so can have a further attempt by this link.
    fn stays_open(self, outcome: Outcome) -> bool {
        match self {
            Self::TimeLimit(_) => outcome == Outcome::Timeout,
            _ => !matches!(outcome, Outcome::Ok | Outcome::Oom),
        }
    }

    fn joins(self, earlier: &Run, later: &Run) -> bool {
        let (Some(end), Some(start)) = (earlier.ended_at(), later.started_at) else {
            return false;
        };
        let follows_within = |most: i64| (-MINUTE_MS..=most).contains(&(start - end));
        match self {
            Self::JobId(..) => follows_within(REQUEUED_WITHIN_MS),
            Self::Parent(..) => follows_within(RETRIED_WITHIN_MS),
            Self::TimeLimit(_) => {
                let was_resubmitted = later.submitted_at >= earlier.started_at
                    && later.submitted_at <= Some(end + RESUBMITTED_WITHIN_MS);
                was_resubmitted
                    && earlier.profile == later.profile
                    && follows_within(REQUEUED_WITHIN_MS)
            }
        }
    }
}

/// The places in `runs` of each job's attempts, in order.
fn chains(runs: &[Cow<Run>]) -> Vec<Vec<usize>> {
    let dated =
        (0..runs.len()).filter(|at| runs[*at].started_at.is_some() && !runs[*at].is_trial());
    let order = |at: &usize| {
        (
            runs[*at].started_at,
            runs[*at].ended_at(),
            &runs[*at].job_id,
            runs[*at].outcome,
        )
    };
    let mut chains: Vec<Vec<usize>> = Vec::new();
    // For each link, the chain that it would lengthen and that chain's last attempt.
    let mut open: HashMap<Link, (usize, usize)> = HashMap::default();
    for at in dated.sorted_by_key(order) {
        let run = &runs[at];
        let continued = links(run).find_map(|link| {
            let (chain, last) = *open.get(&link)?;
            (chains[chain].last() == Some(&last) && link.joins(&runs[last], run)).then_some(chain)
        });
        if continued.is_none() && run.outcome == Outcome::Ok {
            continue;
        }
        let chain = continued.unwrap_or(chains.len());
        if continued.is_none() {
            chains.push(Vec::new());
        }
        chains[chain].push(at);
        open.extend(
            links(run)
                .filter(|link| link.stays_open(run.outcome))
                .map(|link| (link, (chain, at))),
        );
    }
    chains.retain(|chain| chain.len() > 1);
    chains
}

/// Each job's last attempt, and the seconds that its time limit would have to cover if nothing interrupted the job.
///
/// A job that is resumed after each timeout needs only what came after its last one.
pub(super) fn stretches<'a>(runs: &'a [Cow<Run>]) -> impl Iterator<Item = (&'a Run, f64)> {
    let mut seconds = runs.iter().map(|run| run.duration_s.get()).collect_vec();
    let may_have_attempts = runs
        .iter()
        .any(|run| run.outcome != Outcome::Ok && run.time_limit_s.get().is_some());
    for chain in if may_have_attempts {
        chains(runs)
    } else {
        Vec::new()
    } {
        let Some((&last, earlier)) = chain.split_last() else {
            continue;
        };
        let interrupted = earlier
            .iter()
            .rev()
            .map(|at| &runs[*at])
            .take_while(|run| run.outcome != Outcome::Timeout);
        let on_same_profile = interrupted.filter(|run| run.profile == runs[last].profile);
        let before: f64 = on_same_profile
            .filter_map(|run| run.lasting_work_s().or(run.duration_s.get()))
            .sum();
        seconds[last] = seconds[last].map(|own| own + before);
        for at in earlier {
            seconds[*at] = None;
        }
    }
    runs.iter()
        .zip(seconds)
        .filter_map(|(run, seconds)| Some((run.as_ref(), seconds?)))
}

/// The mean of a counter over the attempts that have it.
fn mean_over(attempts: &mut [Run], counter: Counter) -> Option<f64> {
    let known = attempts
        .iter_mut()
        .filter_map(|run| Some((counter.column(run).get()?, run.duration_s.get()?)));
    let (sum, seconds) = known.fold((0.0, 0.0), |(sum, all), (value, seconds)| {
        (sum + value * seconds, all + seconds)
    });
    (seconds > 0.0).then(|| sum / seconds)
}

/// The last attempt, with the length and the readings of all.
fn whole_job(mut attempts: Vec<Run>) -> Option<Run> {
    let mut job = attempts.last()?.clone();
    let sum = |read: fn(&Run) -> Option<f64>| attempts.iter().map(read).sum::<Option<f64>>();
    job.memory_used_mib = attempts
        .iter()
        .filter_map(|run| run.memory_used_mib.get())
        .reduce(f64::max)
        .into();
    if !attempts.iter().map(|run| &run.profile).all_equal() {
        // No one profile ran the whole job.
        job.duration_s = None.into();
        return Some(job);
    }
    job.started_at = attempts[0].started_at;
    job.duration_s = sum(|run| run.duration_s.get()).into();
    job.observed_s = sum(|run| run.observed_s.get()).into();
    job.idle_s = sum(|run| run.idle_s.get()).into();
    job.counters_doubtful = attempts
        .iter()
        .map(|run| run.counters_doubtful)
        .max()
        .flatten();
    for counter in Counter::ALL {
        *counter.column(&mut job) = mean_over(&mut attempts, counter).into();
    }
    Some(job)
}

/// Shortens each run by the time in which it was suspended, or whose work was thrown away.
pub(super) fn leave_out_lost_time(runs: &mut [Cow<Run>]) {
    for run in runs {
        let Some((lasting, held)) = run.lasting_work_s().zip(run.duration_s.get()) else {
            continue;
        };
        // A run that completed did some lasting work, whatever its record says.
        if lasting == held || (lasting == 0.0 && run.outcome.did_work()) {
            continue;
        }
        let run = run.to_mut();
        for time in [&mut run.duration_s, &mut run.observed_s, &mut run.idle_s] {
            *time = time.get().map(|seconds| seconds * lasting / held).into();
        }
    }
}

/// Puts one run in place of each job's attempts. Returns true if any job had several.
pub(super) fn join(runs: &mut Vec<Cow<Run>>) -> bool {
    if runs.iter().all(|run| run.outcome == Outcome::Ok) {
        return false;
    }
    let chains = chains(runs);
    if chains.is_empty() {
        return false;
    }
    let attempts = |chain: &Vec<usize>| chain.iter().map(|at| runs[*at].as_ref().clone()).collect();
    let jobs = chains
        .iter()
        .map(attempts)
        .filter_map(whole_job)
        .collect_vec();
    for at in chains.into_iter().flatten().sorted().rev() {
        runs.swap_remove(at);
    }
    runs.extend(jobs.into_iter().map(Cow::Owned));
    true
}
