//! How many of the history's jobs ran at once.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;

use crate::{
    decision::room::{Arrival, JobState, ReplayedJobs},
    geometry::{Need, Purpose},
    hardware::{Gpu, ProfileId},
};

/// How many devices the classes up to `last` stay within, for a part of the time in which any job runs.
fn at_once(changes: &[(i64, i64, usize)], last: usize, part: f64) -> usize {
    let (mut all, mut counted, mut time_at) = (0, 0, BTreeMap::<i64, f64>::new());
    for (&(at, change, class), next) in changes.iter().tuple_windows() {
        (all, counted) = (
            all + change,
            counted + if class <= last { change } else { 0 },
        );
        if all > 0 && next.0 > at {
            *time_at.entry(counted).or_default() += (next.0 - at) as f64;
        }
    }
    let (total, mut passed) = (time_at.values().sum::<f64>(), 0.0);
    let reached = time_at.into_iter().find(|(_, time)| {
        passed += time;
        passed >= part * total
    });
    reached.map_or(0, |(count, _)| count as usize)
}

impl ReplayedJobs {
    /// Each job's start and end, as a change in the number of devices held by its class, in order of time.
    fn changes(&self, place: impl Fn(&Arrival) -> (ProfileId, usize)) -> Vec<(i64, i64, usize)> {
        let ends = |job: &Arrival| {
            let ((profile, class), devices) = (place(job), job.devices as i64);
            [
                (job.started_at, devices, class),
                (
                    job.started_at + self.millis_on(job, profile),
                    -devices,
                    class,
                ),
            ]
        };
        self.jobs.iter().flat_map(ends).sorted_unstable().collect()
    }

    /// The devices of the jobs that run today, among those of which `test` holds. No percentile may leave them out.
    fn held_today(&self, test: impl Fn(&Arrival) -> bool) -> usize {
        self.jobs
            .iter()
            .filter(|job| job.state != JobState::Ended && test(job))
            .map(|job| job.devices)
            .sum()
    }

    /// Enough instances for the jobs that run at the same time, each on the smallest profile that meets its target.
    ///
    /// The profiles are counted from the largest down, since the others' jobs can use what those leave idle.
    pub fn concurrent_needs(&self, gpu: &Gpu, part: f64) -> Vec<Need> {
        let smallest = self
            .workloads
            .iter()
            .map(|needs| needs.acceptable.smallest().unwrap_or(needs.current))
            .collect_vec();
        let ask = |job: &Arrival| Self::ask_of(job, gpu, &smallest);
        let classes = self
            .jobs
            .iter()
            .map(ask)
            .unique()
            .sorted_by_key(|profile| Reverse(*profile))
            .collect_vec();
        let class_of = |job: &Arrival| classes.partition_point(|profile| *profile > ask(job));
        let (changes, mut given) = (self.changes(|job| (ask(job), class_of(job))), 0);
        let need = |(at, profile): (usize, &ProfileId)| {
            let widest = self
                .jobs
                .iter()
                .filter(|job| class_of(job) == at)
                .map(|job| job.devices)
                .max()
                .unwrap_or(0);
            let all = at_once(&changes, at, part)
                .max(self.held_today(|job| class_of(job) <= at))
                .max(widest);
            let count = all.saturating_sub(given);
            given += count;
            (count > 0).then(|| Need::Instances {
                count,
                profiles: vec![*profile],
                purpose: Purpose::default(),
            })
        };
        classes.iter().enumerate().filter_map(need).collect()
    }

    /// The whole GPUs that the same jobs would need by the same rule. However rare a job is, it must be able to run.
    pub fn whole_gpus_at_once(&self, gpu: &Gpu, part: f64) -> usize {
        let (mut serving, mut least) = (0, self.held_today(|_| true));
        for job in &self.jobs {
            least = least.max(serving + job.devices);
            serving += if job.state == JobState::Serving {
                job.devices
            } else {
                0
            };
        }
        let beside_open_ended = self
            .jobs
            .iter()
            .filter(|job| job.is_wide)
            .map(self.with_open_ended_jobs())
            .max();
        at_once(&self.changes(|_| (gpu.whole(), 0)), 0, part)
            .max(least)
            .max(beside_open_ended.unwrap_or(0))
    }

    /// The devices of a job, and of the sessions and services that ran when it started. Those make way for nobody.
    fn with_open_ended_jobs(&self) -> impl Fn(&Arrival) -> usize {
        let open_ended = self
            .jobs
            .iter()
            .filter(|job| job.ran_on.is_none() && !job.is_wide);
        let ends = open_ended.flat_map(|job| {
            [
                (job.started_at, job.devices as i64),
                (job.ended_at(), -(job.devices as i64)),
            ]
        });
        let mut held = 0;
        let held_from: BTreeMap<_, _> = ends
            .sorted_unstable()
            .map(|(at, change)| {
                held += change;
                (at, held)
            })
            .collect();
        move |job| {
            job.devices
                + held_from
                    .range(..=job.started_at)
                    .next_back()
                    .map_or(0, |(_, held)| *held as usize)
        }
    }
}
