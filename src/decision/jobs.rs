//! What one workload's runs ask of a site: its jobs as they arrived, how they are submitted, and whether more will
//! come.
//!
//! This module knows nothing of what the site offers, or of other workloads.

use std::collections::BTreeSet;

use arcstr::ArcStr;
use itertools::Itertools;

use super::{
    room::{Arrival, JobState},
    standing::Standing,
};
use crate::{
    hardware::{FULL, Gpu},
    model::{
        Kind, Outcome, Period, Run,
        live::RunningJob,
        period::{DAY_MS, HOUR, RECENT_MS},
        site::UsualRequest,
    },
    schedulers::{Scheduler, slurm::may_have_lost_its_mark},
    tuning::{Advice, Sorted},
};

const WEEK_MS: i64 = 7 * DAY_MS;

/// One workload's jobs, as the replay of queues and the choice of a partition need them.
#[derive(Debug, Clone)]
pub(crate) struct WorkloadJobs {
    /// Every job that can be replayed, with its whole length.
    jobs: Box<[Arrival]>,
    /// The last moment of any run, in epoch milliseconds. None if no run has a date that can be believed.
    pub last_run_at: Option<i64>,
    /// Whether any run other than a trial has a start, and has a length or is still running. A run that is dated in the
    /// future does not count.
    pub has_replayable_runs: bool,
    /// Whether any run says when it was submitted, so that its real wait is known.
    pub has_submissions: bool,
    /// The most devices that one job took on the current profile, or 1 if no run is on that profile.
    pub most_devices: usize,
    pub cpus: PerDeviceTotal,
    pub host_memory_mib: PerDeviceTotal,
    pub usual_request: UsualRequest,
    /// The partitions of the recent jobs that are not known to have named a GPU type. None stands for any partition.
    pub untyped_in: Box<[Option<ArcStr>]>,
    /// The container images that the workload has lately run.
    pub images: Box<[ArcStr]>,
    /// The jobs that were seen running within the last day.
    pub running: Box<[RunningJob]>,
    /// None if the latest run has no id.
    pub latest_job_id: Option<ArcStr>,
    /// Whether the latest job came from a shell, Docker or a scheduler that migtune does not know.
    pub is_from_unsupported_launcher: bool,
    /// For how long the workload may pause and still be expected back. None if `last_run_at` is unknown.
    pub(super) patience_ms: Option<i64>,
}

/// What runs took of something for each of their devices, in a form from which a mean over several workloads can be made.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PerDeviceTotal {
    pub sum: f64,
    /// The number of runs in `sum`.
    pub runs: usize,
}

impl WorkloadJobs {
    /// Sums up a workload's runs on one GPU model: the jobs to replay, how they are submitted, and how long the
    /// workload may pause.
    ///
    /// A run that starts after `now` has a wrong date. It is not replayed and does not count as the last run, but it
    /// counts for the other fields. If no run has a usable date, there is no last run and no limit on a pause, and
    /// every run counts as recent.
    pub fn of(gpu: &Gpu, advice: &Advice, standing: &Standing, runs: &[&Run], now: i64) -> Self {
        let last_run_at = last_run_at(runs, now);
        let recent = Period {
            since: last_run_at.map(|last| last - RECENT_MS),
            until: None,
        };
        Self {
            jobs: arrivals(gpu, advice.kind, runs, now),
            last_run_at,
            has_replayable_runs: runs
                .iter()
                .any(|run| can_be_replayed(run) && !run.is_dated_ahead(now)),
            has_submissions: runs.iter().any(|run| run.submitted_at.is_some()),
            most_devices: most_devices_on(&advice.current_profile, runs),
            cpus: total_per_device(runs, |run| run.cpus.get()),
            host_memory_mib: total_per_device(runs, |run| run.host_memory_mib.get()),
            usual_request: usual_request(runs, standing.is_placed_by_policy, recent),
            untyped_in: partitions_of_untyped_jobs(runs, recent),
            is_from_unsupported_launcher: is_from_unsupported_launcher(runs),
            images: recent_images(advice.kind, runs),
            running: runs.iter().filter_map(|run| as_running(run, now)).collect(),
            latest_job_id: latest_job_id(runs),
            patience_ms: last_run_at.map(|last| patience_ms(advice.kind, runs, last)),
        }
    }

    /// Returns the jobs that ran at some time within `period`. A job that outlasted the period is cut off at the
    /// period's end. An open end of the period leaves no job out.
    pub fn jobs_in(&self, period: Period) -> impl Iterator<Item = Arrival> + Clone {
        let started = self
            .jobs
            .iter()
            .filter_map(move |job| job.as_of(period.until));
        started.filter(move |job| period.since.is_none_or(|since| job.ended_at() >= since))
    }

    /// Whether the workload's last run is known to have ended before `period` began.
    pub fn ended_before(&self, period: Period) -> bool {
        match (self.last_run_at, period.since) {
            (Some(last_run_at), Some(since)) => last_run_at < since,
            _ => false,
        }
    }

    /// Whether more of the workload's jobs can still be expected at `moment`: its last run was no more than
    /// `patience_ms` ago. True if `moment` or the date of the last run is unknown, since nothing then shows that the
    /// workload has stopped.
    pub(super) fn is_expected_back_at(&self, moment: Option<i64>) -> bool {
        match (moment, self.last_run_at, self.patience_ms) {
            (Some(moment), Some(last_run_at), Some(patience_ms)) => {
                moment - last_run_at <= patience_ms
            }
            _ => true,
        }
    }
}

/// None for a run that has ended, was last seen over a day before `now`, or does not say which job it is.
fn as_running(run: &Run, now: i64) -> Option<RunningJob> {
    if run.outcome != Outcome::Running || now - run.ended_at()? > DAY_MS {
        return None;
    }
    Some(RunningJob {
        scheduler: run.scheduler.clone()?,
        id: run.job_id.clone()?,
        owners_id: run.owners_job_id()?.clone(),
        cluster: run.cluster.clone(),
        owner: run.owner.clone(),
        team: run.team.clone(),
        devices: run.devices(),
    })
}

/// Returns the latest moment at which any run ended or was last seen. Runs with no date, or that start after `now`, are
/// left out. None if that leaves no run.
fn last_run_at(runs: &[&Run], now: i64) -> Option<i64> {
    runs.iter()
        .filter(|run| !run.is_dated_ahead(now))
        .filter_map(|run| run.ended_at())
        .max()
}

/// Returns how long a workload may pause and still be expected back: a week, or twice its longest gap between two
/// starts if that is more. Trials and undated runs are left out. With fewer than two starts, a session or a service
/// gets a week, and any other workload a day.
fn patience_ms(kind: Kind, runs: &[&Run], last_run_at: i64) -> i64 {
    let starts = runs
        .iter()
        .filter(|run| !run.is_trial_or_unstarted())
        .filter_map(|run| run.started_at)
        // A start after the last run has a wrong date.
        .filter(|start| *start <= last_run_at)
        .sorted_unstable();
    let gaps = starts
        .tuple_windows()
        .map(|(earlier, later)| later - earlier);
    match gaps.max() {
        Some(longest_gap) => (2 * longest_gap).max(WEEK_MS),
        None if kind.is_open_ended() => WEEK_MS,
        None => DAY_MS,
    }
}

/// Returns one job for the replay from each run. Leaves out trials, runs with no start or with one after `now`, ended
/// runs whose length is unknown, and runs whose length is impossible.
fn arrivals(gpu: &Gpu, kind: Kind, runs: &[&Run], now: i64) -> Box<[Arrival]> {
    let mut jobs = Vec::with_capacity(runs.len());
    for run in runs {
        if run.is_dated_ahead(now) || !can_be_replayed(run) {
            continue;
        }
        if let Some(job) = arrival(gpu, run, kind) {
            jobs.push(job);
        }
    }
    jobs.into()
}

/// Whether the run is an ordinary job, and not a trial, with a known start. Its length must be known too, unless it is
/// still running.
fn can_be_replayed(run: &Run) -> bool {
    let is_length_usable = run.duration_s.get().is_some() || run.outcome == Outcome::Running;
    is_length_usable && run.started_at.is_some() && !run.is_trial_or_unstarted()
}

/// Turns a run into a job for the replay. None if the run has no start, or an impossible length. A run whose length is
/// unknown gets 0 seconds, and `has_length` says so.
fn arrival(gpu: &Gpu, run: &Run, kind: Kind) -> Option<Arrival> {
    let counted_from = run.counted_from()?;
    let has_length = run.duration_s.get().is_some();
    let seconds = if has_length {
        (run.ended_at()? - counted_from) as f64 / 1000.0
    } else {
        0.0
    };
    let profile = gpu.id(&run.profile);
    let ran_on = if length_depends_on_profile(run, kind) {
        profile
    } else {
        None
    };
    // Only a job on one device can have shared it.
    let own_part = if run.devices() == 1 {
        run.own_part()
    } else {
        1.0
    };
    Some(Arrival {
        // The replay numbers the workloads when it gathers their jobs.
        workload: 0,
        started_at: counted_from,
        submitted_at: joins_queue_at(run, counted_from),
        seconds,
        has_length,
        state: job_state(run, kind),
        ran_on,
        held: profile,
        waited_ms: waited_ms(run),
        devices: run.devices() as usize,
        is_wide: run.spans_gpus() || (run.has_opted_out() && run.profile == FULL),
        own_part,
    })
}

/// Whether the run would have taken longer on a slower profile. A session or a service lasts as long as it is wanted, a
/// running job's full length is unknown, and a job that never used its GPU does not depend on it.
fn length_depends_on_profile(run: &Run, kind: Kind) -> bool {
    !kind.is_open_ended() && run.outcome != Outcome::Running && !run.left_gpu_unused()
}

/// When the job joins the replayed queue: at its submission. If that is unknown, or the job was already running when
/// monitoring began, it joins at `counted_from`, the moment from which its hours count.
fn joins_queue_at(run: &Run, counted_from: i64) -> i64 {
    let was_seen_from_its_start = run.started_at == Some(counted_from);
    match run.submitted_at {
        Some(submitted_at) if was_seen_from_its_start => submitted_at,
        _ => counted_from,
    }
}

/// Returns whether the job has ended, is still running, or is a running service. A run whose outcome is unknown counts
/// as ended.
fn job_state(run: &Run, kind: Kind) -> JobState {
    match (run.outcome, kind) {
        (Outcome::Running, Kind::Service) => JobState::Serving,
        (Outcome::Running, _) => JobState::Running,
        _ => JobState::Ended,
    }
}

/// How long the job waited in the real queue, kept between 0 and the 49 days that a `u32` holds. None if its submission
/// or its start is unknown.
fn waited_ms(run: &Run) -> Option<u32> {
    let waited_ms = (run.started_at? - run.submitted_at?).max(0);
    Some(u32::try_from(waited_ms).unwrap_or(u32::MAX))
}

/// The most devices that one run took on this profile, or 1 if no run was on it.
fn most_devices_on(profile: &str, runs: &[&Run]) -> usize {
    let on_profile = runs.iter().filter(|run| run.profile == profile);
    on_profile
        .map(|run| run.devices() as usize)
        .max()
        .unwrap_or(1)
}

/// Divides each run's `amount` by its devices, and adds up the results. A run whose amount is unknown is left out.
fn total_per_device(runs: &[&Run], amount: fn(&Run) -> Option<f64>) -> PerDeviceTotal {
    let per_device = runs
        .iter()
        .filter_map(|run| Some(amount(run)? / f64::from(run.devices())));
    let count = per_device.clone().count();
    // Summed in sorted order, so that the order of rows cannot change the last digit.
    let sum = Sorted::new(per_device).map_or(0.0, |sorted| sorted.sum());
    PerDeviceTotal { sum, runs: count }
}

/// Returns how the workload's next job is likely to be submitted. The account, partition, QOS and node are the latest
/// that its owner chose. The time limit, CPUs and RAM are the largest among the runs that are `recent` or have no date,
/// since old limits say nothing of the next job.
///
/// If no such run has a time limit, the longest one's length is used. Anything else that no run reports is None.
fn usual_request(runs: &[&Run], is_placed_by_policy: bool, recent: Period) -> UsualRequest {
    let may_have_been_placed = is_placed_by_policy || may_have_lost_marks(runs);
    let owners_runs = runs
        .iter()
        .copied()
        .filter(|run| has_owners_request(run, may_have_been_placed));
    let recent_runs = runs
        .iter()
        .copied()
        .filter(|run| may_be_within(recent, run));
    let longest_run_s = largest_known(recent_runs.clone(), |run| run.duration_s.get());
    // A limit that is not known was at least long enough for the longest run.
    let time_limit_s =
        largest_known(recent_runs.clone(), |run| run.time_limit_s.get()).or(longest_run_s);
    UsualRequest {
        account: latest_known(owners_runs.clone(), |run| run.team.as_ref()),
        partition: latest_known(owners_runs.clone(), |run| run.partition.as_ref()),
        qos: latest_known(owners_runs.clone(), |run| run.qos.as_ref()),
        node: latest_known(owners_runs, |run| run.node.as_ref()),
        time_limit_s,
        longest_run_s,
        cpus: largest_known(recent_runs.clone(), |run| run.cpus.get()),
        host_memory_mib: largest_known(recent_runs, |run| run.host_memory_mib.get()),
    }
}

/// Returns the partition of each `recent` run that has no GPU type on record, or None where that is not known either.
///
/// Telemetry never sees a job's request. So a run without a time of submission counts only if no run has a type.
fn partitions_of_untyped_jobs(runs: &[&Run], recent: Period) -> Box<[Option<ArcStr>]> {
    let has_any_type = runs.iter().any(|run| run.gres_type.is_some());
    let mut partitions = BTreeSet::new();
    for run in runs {
        if run.gres_type.is_some() || run.is_trial_or_unstarted() || !may_be_within(recent, run) {
            continue;
        }
        if run.submitted_at.is_some() || !has_any_type {
            partitions.insert(&run.partition);
        }
    }
    partitions.into_iter().cloned().collect()
}

/// Whether the workload has run on a whole GPU, and its latest run was on a slice and may have lost the policy's mark.
fn may_have_lost_marks(runs: &[&Run]) -> bool {
    let Some(latest) = latest_run(runs.iter().copied(), |run| Some(&run.profile)) else {
        return false;
    };
    latest.profile != FULL
        && may_have_lost_its_mark(latest)
        && runs.iter().any(|run| run.profile == FULL)
}

/// Whether a run shows what its image needs: it ended by itself, or has served for an hour.
fn has_tried_its_image(run: &Run, kind: Kind) -> bool {
    match run.outcome {
        Outcome::Ok | Outcome::Unknown => true,
        Outcome::Running => {
            kind.is_open_ended() && run.duration_s.get().is_some_and(|seconds| seconds >= HOUR)
        }
        Outcome::Failed | Outcome::Timeout | Outcome::Oom => false,
    }
}

/// Returns the images of the last three versions of the workload that have been tried.
fn recent_images(kind: Kind, runs: &[&Run]) -> Box<[ArcStr]> {
    const VERSIONS: usize = 3;
    let newest_first = runs
        .iter()
        .filter(|run| has_tried_its_image(run, kind))
        .filter_map(|run| Some((run.start_or_oldest(), run.images.as_ref()?)))
        .sorted_unstable()
        .rev();
    let versions = newest_first
        .map(|(_, images)| images)
        .unique()
        .take(VERSIONS);
    versions
        .flat_map(|images| images.split_whitespace())
        .unique()
        .map(ArcStr::from)
        .collect()
}

/// Whether the run got what its owner asked for, and not what the policy or a trial chose. The policy's mark can go
/// unrecorded, so for a workload that the policy places, only runs on a whole GPU count.
fn has_owners_request(run: &Run, is_placed_by_policy: bool) -> bool {
    if run.is_marked() || run.is_trial_or_unstarted() {
        return false;
    }
    !is_placed_by_policy || run.profile == FULL
}

/// Whether any part of the run lies within the period. True for a run with no date.
fn may_be_within(period: Period, run: &Run) -> bool {
    run.started_at.is_none() || period.includes(Period::lasted_by(run))
}

/// The `text` of the latest run that has one, or None if no run has. A run with no date is the oldest, and a tie goes
/// to the text that sorts last.
fn latest_known<'a>(
    runs: impl Iterator<Item = &'a Run>,
    text: fn(&Run) -> Option<&ArcStr>,
) -> Option<ArcStr> {
    let dated_texts = runs.filter_map(|run| Some((run.start_or_oldest(), text(run)?)));
    let (_, latest) = dated_texts.max()?;
    Some(latest.clone())
}

/// The largest `amount` among the runs that report one, or None if no run does.
fn largest_known<'a>(
    runs: impl Iterator<Item = &'a Run>,
    amount: fn(&Run) -> Option<f64>,
) -> Option<f64> {
    runs.filter_map(amount).reduce(f64::max)
}

/// The run that started last, or None if there are no runs. A run with no date is the oldest. Among runs that started
/// together, one with a `tie_break` beats one without, and then the text that sorts last wins.
fn latest_run<'a>(
    runs: impl Iterator<Item = &'a Run>,
    tie_break: fn(&Run) -> Option<&str>,
) -> Option<&'a Run> {
    runs.max_by_key(|run| {
        let text = tie_break(run);
        (run.start_or_oldest(), text.is_some(), text.unwrap_or(""))
    })
}

/// The id of the run that started last. None if that run has no id, even if an earlier one has.
fn latest_job_id(runs: &[&Run]) -> Option<ArcStr> {
    let latest = latest_run(runs.iter().copied(), |run| run.job_id.as_deref())?;
    latest.job_id.clone()
}

/// Whether the latest job, other than a trial, was started by something that migtune cannot write a request for, such
/// as a shell or Docker. False if there is no such job, or it does not say what started it.
fn is_from_unsupported_launcher(runs: &[&Run]) -> bool {
    let ordinary_runs = runs
        .iter()
        .copied()
        .filter(|run| !run.is_trial_or_unstarted());
    let Some(latest) = latest_run(ordinary_runs, |run| run.scheduler.as_deref()) else {
        return false;
    };
    latest.scheduler.is_some() && Scheduler::of(latest).is_none()
}

#[cfg(test)]
mod tests {
    use crate::decision::testing::*;

    #[test]
    fn a_job_with_no_submission_time_arrives_when_it_started() {
        let job = decided_workloads(&[LIGHT.on([1])], "")[0].sized.jobs.jobs[0].clone();
        assert_eq!(job.submitted_at, job.started_at);
        assert_eq!(job.seconds, 3600.0);
    }

    #[test]
    fn a_run_dated_ahead_does_not_set_the_current_profile() {
        let ahead = Job {
            profile: "3g.20gb",
            hours: 100.0,
            ..LIGHT
        };
        let decided = &decided_workloads(&[LIGHT.on(1..=3), ahead.on([20_000])], "")[0];
        assert_eq!(decided.advice().current_profile, "full");
    }

    #[test]
    fn a_workload_with_only_future_runs_is_planned_like_an_undated_one() {
        let decided = &decided_workloads(&[LIGHT.on(20_000..=20_002)], "")[0];
        assert!(!decided.sized.jobs.has_replayable_runs);
    }

    #[test]
    fn trials_and_old_jobs_are_not_replayed() {
        let trial = Job {
            policy: "trial",
            ..SENT
        };
        let runs = [LIGHT.on([1, 50, 51]), trial.on([52])];
        let demand = &decided_workloads(&runs, "")[0].sized.jobs.clone();
        let recent = super::Period {
            since: demand.last_run_at.map(|last| last - super::RECENT_MS),
            until: None,
        };
        assert_eq!(demand.jobs_in(recent).count(), 2);
    }

    #[test]
    fn a_workload_may_pause_for_a_week_or_twice_its_longest_gap() {
        let is_expected = |days: &[i64], pause_days: i64| {
            let decided = decided_workloads(&[LIGHT.on(days.iter().copied())], "");
            let sized = &decided[0].sized;
            let history_ends_at = sized.jobs.last_run_at.unwrap() + pause_days * super::DAY_MS;
            sized.jobs.is_expected_back_at(Some(history_ends_at))
        };
        assert!(is_expected(&[1], 1));
        assert!(!is_expected(&[1], 2));
        assert!(is_expected(&[1, 2], 7));
        assert!(!is_expected(&[1, 2], 8));
        assert!(is_expected(&[1, 11], 20));
        assert!(!is_expected(&[1, 11], 21));
    }
}
