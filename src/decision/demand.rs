//! What a workload's runs ask of a site: its jobs as they came, and whether more will come.

use arcstr::ArcStr;
use itertools::Itertools;

use super::{
    room::{Arrival, State},
    standing::Standing,
};
use crate::{
    hardware::{FULL, Gpu},
    model::{Kind, Outcome, Period, Run, period::DAY_MS, site::Habits},
    schedulers::Scheduler,
    tuning::{Advice, Options, Sorted},
};

/// Older jobs say little of today's queues. They are not replayed unless the period names them.
pub(crate) const RECENT_MS: i64 = 30 * DAY_MS;

/// The default is that of a workload whose jobs were not asked for.
#[derive(Debug, Clone, Default)]
pub(crate) struct Demand {
    pub jobs: Vec<Arrival>,
    /// Whether any run has a start and a length, so that it could be replayed.
    pub is_dated: bool,
    pub has_submissions: bool,
    /// Whether a run was still going at the history's end. A later end can change its advice.
    pub is_live: bool,
    /// The most devices that one job took on its current profile.
    pub most_devices: usize,
    /// The sum and the number of its runs' CPUs for each device, and the same for their RAM in MiB.
    pub cpus: (f64, usize),
    pub host_memory_mib: (f64, usize),
    pub habits: Habits,
    pub latest_job_id: Option<ArcStr>,
    /// Whether any recent job got its name only from its siblings, which a policy cannot see.
    pub is_named_by_evidence: bool,
    /// Whether its latest job came from a shell, Docker or a scheduler that migtune does not know.
    pub is_started_otherwise: bool,
    /// For how long it may pause and still be expected back. None if it is not known.
    pub(super) patience_ms: Option<i64>,
}

/// A workload may pause for a week, or for twice its longest gap. A lone batch run is given a day to repeat.
fn patience_ms(advice: &Advice, runs: &[&Run]) -> Option<i64> {
    let last = advice.last_run_at?;
    let starts = runs
        .iter()
        .filter(|run| !run.is_trial())
        .filter_map(|run| run.started_at);
    let starts = starts.filter(|start| *start <= last).sorted_unstable();
    Some(
        match starts
            .tuple_windows()
            .map(|(earlier, later)| later - earlier)
            .max()
        {
            Some(longest_gap) => (2 * longest_gap).max(7 * DAY_MS),
            None if advice.kind.is_open_ended() => 7 * DAY_MS,
            None => DAY_MS,
        },
    )
}

fn can_be_replayed(run: &Run) -> bool {
    let has_length = run.duration_s.get().is_some() || run.outcome == Outcome::Running;
    has_length && run.started_at.is_some() && !run.is_trial()
}

fn state(run: &Run, kind: Kind, ends_at: Option<i64>) -> State {
    let is_going = run.is_live_at(ends_at)
        || (run.outcome == Outcome::Running && run.duration_s.get().is_none());
    match (is_going, kind) {
        (true, Kind::Service) => State::Serving,
        (true, _) => State::Running,
        (false, _) => State::Ended,
    }
}

/// A job with no submission time arrives when it started.
fn arrival(gpu: &Gpu, run: &Run, kind: Kind, options: &Options) -> Option<Arrival> {
    let started_at = run.counted_from()?;
    let until_the_end =
        || (options.ends_at.unwrap_or(started_at) - started_at) as f64 / 1000.0 + 1.0;
    let has_fixed_length =
        kind.is_open_ended() || run.outcome == Outcome::Running || run.left_gpu_unused();
    Some(Arrival {
        workload: 0,
        started_at,
        submitted_at: run
            .submitted_at
            .filter(|_| run.started_at == Some(started_at))
            .unwrap_or(started_at),
        seconds: Period {
            since: None,
            ..options.period
        }
        .seconds_of(run)
        .unwrap_or_else(until_the_end),
        state: state(run, kind, options.ends_at),
        ran_on: gpu.id(&run.profile).filter(|_| !has_fixed_length),
        held: gpu.id(&run.profile),
        waited_ms: run
            .started_at
            .zip(run.submitted_at)
            .map(|(start, submit)| (start - submit).max(0)),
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
fn habits(runs: &[&Run], is_placed_by_policy: bool, recent: Period) -> Habits {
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
        .filter(|run| run.started_at.is_none() || recent.overlaps(run));
    let most =
        |read: fn(&Run) -> Option<f64>| lately.clone().filter_map(|run| read(run)).reduce(f64::max);
    Habits {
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

impl Demand {
    pub fn of(
        gpu: &Gpu,
        advice: &Advice,
        standing: &Standing,
        runs: &[&Run],
        options: &Options,
    ) -> Self {
        let since = options
            .period
            .since
            .or(advice.last_run_at.map(|last| last - RECENT_MS));
        let recent = Period {
            since,
            ..options.period
        };
        let is_ahead = |run: &Run| options.now.is_some_and(|now| run.is_dated_ahead(now));
        let came = runs
            .iter()
            .filter(|run| can_be_replayed(run) && recent.overlaps(run) && !is_ahead(run));
        let on_current = runs
            .iter()
            .filter(|run| run.profile == advice.current_profile);
        let latest = runs.iter().max_by_key(|run| (run.started_at, &run.job_id));
        Self {
            jobs: came
                .filter_map(|run| arrival(gpu, run, advice.kind, options))
                .collect(),
            is_dated: runs.iter().any(|run| can_be_replayed(run)),
            has_submissions: runs.iter().any(|run| run.submitted_at.is_some()),
            is_live: runs
                .iter()
                .any(|run| state(run, advice.kind, options.ends_at) != State::Ended),
            most_devices: on_current
                .map(|run| run.devices() as usize)
                .max()
                .unwrap_or(1),
            cpus: per_device(runs, |run| run.cpus.get()),
            host_memory_mib: per_device(runs, |run| run.host_memory_mib.get()),
            habits: habits(runs, standing.is_placed_by_policy, recent),
            is_named_by_evidence: runs
                .iter()
                .any(|run| run.is_named_by_evidence() && recent.overlaps(run)),
            is_started_otherwise: is_started_otherwise(runs),
            latest_job_id: latest.and_then(|run| run.job_id.clone()),
            patience_ms: patience_ms(advice, runs),
        }
    }
}

impl super::Case {
    /// Whether changing its request is worth anybody's time.
    pub(super) fn is_likely_to_run_again(&self, ends_at: Option<i64>) -> bool {
        let pause_ms = ends_at
            .zip(self.advice.last_run_at)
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
        let job = &accounts(&[LIGHT.on([1])], "")[0].case.demand.jobs[0].clone();
        assert_eq!((job.submitted_at, job.seconds), (job.started_at, 3600.0));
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
        assert_eq!(accounts(&runs, "")[0].case.demand.jobs.len(), 2);
    }

    #[test]
    fn a_workload_may_pause_for_a_week_or_twice_its_longest_gap() {
        let is_expected = |days: &[i64], pause_days: i64| {
            let case = accounts(&[LIGHT.on(days.iter().copied())], "")[0]
                .case
                .clone();
            case.is_likely_to_run_again(
                case.advice
                    .last_run_at
                    .map(|last| last + pause_days * super::DAY_MS),
            )
        };
        assert!(is_expected(&[1], 1) && !is_expected(&[1], 2));
        assert!(is_expected(&[1, 2], 7) && !is_expected(&[1, 2], 8));
        assert!(is_expected(&[1, 11], 20) && !is_expected(&[1, 11], 21));
    }
}
