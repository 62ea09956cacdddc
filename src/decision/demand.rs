//! What a workload's runs ask of a site: its jobs as they came, and whether more will come.

use arcstr::ArcStr;
use itertools::Itertools;

use super::{
    room::{Arrival, JobState},
    standing::Standing,
};
use crate::{
    hardware::{FULL, Gpu},
    model::{Kind, Outcome, Period, Run, period::DAY_MS, site::UsualRequest},
    schedulers::Scheduler,
    tuning::{Advice, Sorted},
};

/// Older jobs say little of today's queues. Only a plan can be asked to replay them.
pub(crate) const RECENT_MS: i64 = 30 * DAY_MS;

#[derive(Debug, Clone)]
pub(crate) struct WorkloadJobs {
    /// Every job that can be replayed, with its whole length.
    jobs: Box<[Arrival]>,
    /// The last moment of any run, in epoch milliseconds.
    pub last_run_at: Option<i64>,
    /// Whether any run has a start and a length, so that it could be replayed.
    pub is_dated: bool,
    pub has_submissions: bool,
    /// The most devices that one job took on its current profile.
    pub most_devices: usize,
    /// The sum and the number of its runs' CPUs for each device, and the same for their RAM in MiB.
    pub cpus: (f64, usize),
    pub host_memory_mib: (f64, usize),
    pub usual_request: UsualRequest,
    pub latest_job_id: Option<ArcStr>,
    /// Whether its latest job came from a shell, Docker or a scheduler that migtune does not know.
    pub is_started_otherwise: bool,
    /// For how long it may pause and still be expected back. None if it is not known.
    pub(super) patience_ms: Option<i64>,
}

/// A workload may pause for a week, or for twice its longest gap. A lone batch run is given a day to repeat.
fn patience_ms(advice: &Advice, runs: &[&Run], last: i64) -> i64 {
    let starts = runs
        .iter()
        .filter(|run| !run.is_trial())
        .filter_map(|run| run.started_at);
    let starts = starts.filter(|start| *start <= last).sorted_unstable();
    match starts
        .tuple_windows()
        .map(|(earlier, later)| later - earlier)
        .max()
    {
        Some(longest_gap) => (2 * longest_gap).max(7 * DAY_MS),
        None if advice.kind.is_open_ended() => 7 * DAY_MS,
        None => DAY_MS,
    }
}

fn can_be_replayed(run: &Run) -> bool {
    let has_length = run.duration_s.get().is_some() || run.outcome == Outcome::Running;
    has_length && run.started_at.is_some() && !run.is_trial()
}

fn state(run: &Run, kind: Kind) -> JobState {
    match (run.outcome, kind) {
        (Outcome::Running, Kind::Service) => JobState::Serving,
        (Outcome::Running, _) => JobState::Running,
        _ => JobState::Ended,
    }
}

/// A job with no submission time arrives when it started.
fn arrival(gpu: &Gpu, run: &Run, kind: Kind) -> Option<Arrival> {
    let started_at = run.counted_from()?;
    let seconds = match run.duration_s.get() {
        Some(_) => (run.ended_at()? - started_at) as f64 / 1000.0,
        None => 0.0,
    };
    let has_fixed_length =
        kind.is_open_ended() || run.outcome == Outcome::Running || run.left_gpu_unused();
    Some(Arrival {
        workload: 0,
        started_at,
        submitted_at: run
            .submitted_at
            .filter(|_| run.started_at == Some(started_at))
            .unwrap_or(started_at),
        seconds,
        has_length: run.duration_s.get().is_some(),
        state: state(run, kind),
        ran_on: gpu.id(&run.profile).filter(|_| !has_fixed_length),
        held: gpu.id(&run.profile),
        waited_ms: run
            .started_at
            .zip(run.submitted_at)
            .map(|(start, submit)| u32::try_from((start - submit).max(0)).unwrap_or(u32::MAX)),
        devices: run.devices() as usize,
        is_wide: run.spans_gpus(),
        own_part: if run.devices() == 1 {
            run.own_part()
        } else {
            1.0
        },
    })
}

fn per_device(runs: &[&Run], read: fn(&Run) -> Option<f64>) -> (f64, usize) {
    let each = runs
        .iter()
        .filter_map(|run| Some(read(run)? / f64::from(run.devices())));
    (
        Sorted::new(each.clone()).map_or(0.0, |sorted| sorted.sum()),
        each.count(),
    )
}

/// What a policy changed is not its owner's choice. Limits from long ago say nothing of the next job.
fn usual_request(runs: &[&Run], is_placed_by_policy: bool, recent: Period) -> UsualRequest {
    let is_owners = |run: &&Run| {
        run.policy.is_none() && !run.is_trial() && (!is_placed_by_policy || run.profile == FULL)
    };
    let latest = |read: fn(&Run) -> &Option<ArcStr>| {
        let told = runs
            .iter()
            .copied()
            .filter(is_owners)
            .filter_map(|run| Some((run.started_at, read(run).as_ref()?)));
        told.max().map(|(_, text)| text.clone())
    };
    let lately = runs
        .iter()
        .filter(|run| run.started_at.is_none() || recent.includes(Period::lasted_by(run)));
    let most =
        |read: fn(&Run) -> Option<f64>| lately.clone().filter_map(|run| read(run)).reduce(f64::max);
    UsualRequest {
        account: latest(|run| &run.team),
        partition: latest(|run| &run.partition),
        qos: latest(|run| &run.qos),
        node: latest(|run| &run.node),
        time_limit_s: most(|run| run.time_limit_s.get()).or(most(|run| run.duration_s.get())),
        cpus: most(|run| run.cpus.get()),
        host_memory_mib: most(|run| run.host_memory_mib.get()),
    }
}

fn is_started_otherwise(runs: &[&Run]) -> bool {
    let latest = runs
        .iter()
        .filter(|run| !run.is_trial())
        .max_by_key(|run| (run.started_at, &run.scheduler));
    latest.is_some_and(|run| run.scheduler.is_some() && Scheduler::of(run).is_none())
}

impl WorkloadJobs {
    /// `now` tells which runs have a wrong date.
    pub fn of(gpu: &Gpu, advice: &Advice, standing: &Standing, runs: &[&Run], now: i64) -> Self {
        let real = runs.iter().filter(|run| !run.is_dated_ahead(now));
        let last_run_at = real.clone().filter_map(|run| run.ended_at()).max();
        let recent = Period {
            since: last_run_at.map(|last| last - RECENT_MS),
            until: None,
        };
        let mut jobs = Vec::with_capacity(runs.len());
        jobs.extend(
            real.filter(|run| can_be_replayed(run))
                .filter_map(|run| arrival(gpu, run, advice.kind)),
        );
        let on_current = runs
            .iter()
            .filter(|run| run.profile == advice.current_profile);
        let latest = runs.iter().max_by_key(|run| (run.started_at, &run.job_id));
        Self {
            jobs: jobs.into(),
            last_run_at,
            is_dated: runs.iter().any(|run| can_be_replayed(run)),
            has_submissions: runs.iter().any(|run| run.submitted_at.is_some()),
            most_devices: on_current
                .map(|run| run.devices() as usize)
                .max()
                .unwrap_or(1),
            cpus: per_device(runs, |run| run.cpus.get()),
            host_memory_mib: per_device(runs, |run| run.host_memory_mib.get()),
            usual_request: usual_request(runs, standing.is_placed_by_policy, recent),
            is_started_otherwise: is_started_otherwise(runs),
            latest_job_id: latest.and_then(|run| run.job_id.clone()),
            patience_ms: last_run_at.map(|last| patience_ms(advice, runs, last)),
        }
    }

    /// The jobs that ran within a period, as they stood at its end.
    pub fn jobs_in(&self, period: Period) -> impl Iterator<Item = Arrival> + Clone {
        let jobs = self
            .jobs
            .iter()
            .filter_map(move |job| job.as_of(period.until));
        jobs.filter(move |job| period.since.is_none_or(|since| job.ended_at() >= since))
    }
}

impl super::SizedWorkload {
    /// Whether changing its request is worth anybody's time.
    pub(super) fn is_likely_to_run_again(&self, ends_at: Option<i64>) -> bool {
        let pause_ms = ends_at
            .zip(self.demand.last_run_at)
            .map(|(end, last)| end - last);
        pause_ms
            .zip(self.demand.patience_ms)
            .is_none_or(|(pause, patience)| pause <= patience)
    }
}

#[cfg(test)]
mod tests {
    use crate::decision::testing::*;

    #[test]
    fn a_job_with_no_submission_time_arrives_when_it_started() {
        let job = decided_workloads(&[LIGHT.on([1])], "")[0].sized.demand.jobs[0].clone();
        assert_eq!((job.submitted_at, job.seconds), (job.started_at, 3600.0));
    }

    #[test]
    fn a_run_dated_ahead_does_not_set_the_current_profile() {
        let ahead = Job {
            profile: "3g.20gb",
            hours: 100.0,
            ..LIGHT
        };
        let account = &decided_workloads(&[LIGHT.on(1..=3), ahead.on([20_000])], "")[0];
        assert_eq!(account.advice().current_profile, "full");
    }

    #[test]
    fn trials_and_old_jobs_are_not_replayed() {
        let runs = [
            LIGHT.on([1, 50, 51]),
            Job {
                policy: "trial",
                ..SENT
            }
            .on([52]),
        ];
        let demand = &decided_workloads(&runs, "")[0].sized.demand.clone();
        let recent = super::Period {
            since: demand.last_run_at.map(|last| last - super::RECENT_MS),
            until: None,
        };
        assert_eq!(demand.jobs_in(recent).count(), 2);
    }

    #[test]
    fn a_workload_may_pause_for_a_week_or_twice_its_longest_gap() {
        let is_expected = |days: &[i64], pause_days: i64| {
            let sized = decided_workloads(&[LIGHT.on(days.iter().copied())], "")[0]
                .sized
                .clone();
            sized.is_likely_to_run_again(
                sized
                    .demand
                    .last_run_at
                    .map(|last| last + pause_days * super::DAY_MS),
            )
        };
        assert!(is_expected(&[1], 1) && !is_expected(&[1], 2));
        assert!(is_expected(&[1, 2], 7) && !is_expected(&[1, 2], 8));
        assert!(is_expected(&[1, 11], 20) && !is_expected(&[1, 11], 21));
    }
}
