//! How many devices the history's jobs held at once. Each job starts when it really did, and nothing here queues.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;

use crate::{
    decision::room::{Arrival, JobState, ReplayedJobs},
    geometry::InstanceNeed,
    hardware::{Gpu, ProfileId},
};

/// A job's start or end. In this order, the ends at a moment come before the starts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DeviceChange {
    at: i64,
    /// Negative for an end.
    devices: i64,
    profile: ProfileId,
}

/// The start and the end of every job in order of time, if each runs on the profile that `profile_of` gives it.
fn device_changes(
    history: &ReplayedJobs,
    profile_of: impl Fn(&Arrival) -> ProfileId,
) -> Vec<DeviceChange> {
    let start_and_end = |job: &Arrival| {
        let profile = profile_of(job);
        let devices = job.devices as i64;
        let ended_at = job.started_at + history.millis_on(job, profile);
        [
            DeviceChange {
                at: job.started_at,
                devices,
                profile,
            },
            DeviceChange {
                at: ended_at,
                devices: -devices,
                profile,
            },
        ]
    };
    history
        .jobs
        .iter()
        .flat_map(start_and_end)
        .sorted_unstable()
        .collect()
}

/// How many devices are enough for the jobs on `smallest` and on larger profiles, during `part` of the time in which
/// any job runs. Returns 0 if no job ever runs.
fn devices_enough_for(changes: &[DeviceChange], smallest: ProfileId, part: f64) -> usize {
    let mut held_by_all = 0;
    let mut held_by_counted = 0;
    let mut ms_by_held = BTreeMap::<i64, f64>::new();
    for (change, next) in changes.iter().tuple_windows() {
        held_by_all += change.devices;
        if change.profile >= smallest {
            held_by_counted += change.devices;
        }
        if held_by_all > 0 && next.at > change.at {
            *ms_by_held.entry(held_by_counted).or_default() += (next.at - change.at) as f64;
        }
    }
    let busy_ms: f64 = ms_by_held.values().sum();
    let mut covered_ms = 0.0;
    for (held, ms) in ms_by_held {
        covered_ms += ms;
        if covered_ms >= part * busy_ms {
            return held as usize;
        }
    }
    0
}

/// The devices of those among `jobs` that still run today. No percentile may leave these out.
fn held_today<'a>(jobs: impl Iterator<Item = &'a Arrival>) -> usize {
    jobs.filter(|job| job.state != JobState::Ended)
        .map(|job| job.devices)
        .sum()
}

/// Enough instances for the jobs that run at once during `part` of the busy time, for all that run today, and for
/// the widest. Each job is on the smallest profile that its workload accepts, or on today's if it accepts none.
///
/// The profiles are counted from the largest down, since a smaller profile's jobs can use what the larger leave idle.
/// Each need is for one profile.
pub(in crate::geometry) fn instances_at_once(
    history: &ReplayedJobs,
    gpu: &Gpu,
    part: f64,
) -> Vec<InstanceNeed> {
    let asks = history
        .workloads
        .iter()
        .map(|needs| needs.acceptable.smallest().unwrap_or(needs.current))
        .collect_vec();
    let profile_of = |job: &Arrival| job.ask(gpu, &asks);
    let changes = device_changes(history, profile_of);
    let profiles = history.jobs.iter().map(profile_of).unique();

    let mut needs = Vec::new();
    let mut larger_instances = 0;
    for profile in profiles.sorted_by_key(|profile| Reverse(*profile)) {
        let on_this = history.jobs.iter().filter(|job| profile_of(job) == profile);
        let on_this_or_larger = history.jobs.iter().filter(|job| profile_of(job) >= profile);
        let widest_job = on_this.map(|job| job.devices).max().unwrap_or(0);
        let enough = devices_enough_for(&changes, profile, part)
            .max(held_today(on_this_or_larger))
            .max(widest_job);
        if enough > larger_instances {
            needs.push(InstanceNeed::of_profile(profile, enough - larger_instances));
            larger_instances = enough;
        }
    }
    needs
}

/// Enough whole GPUs for the jobs that run at once during `part` of the busy time, and for all that run today.
/// However rare a job is, it must also be able to run beside the jobs that make way for nobody.
pub(in crate::geometry) fn whole_gpus_at_once(
    history: &ReplayedJobs,
    gpu: &Gpu,
    part: f64,
) -> usize {
    let changes = device_changes(history, |_| gpu.whole());
    devices_enough_for(&changes, gpu.whole(), part)
        .max(held_today(history.jobs.iter()))
        .max(most_with_earlier_services(&history.jobs))
        .max(most_with_open_ended_jobs(&history.jobs))
}

/// The most devices that any one job needs together with the services that were submitted before it.
fn most_with_earlier_services(jobs: &[Arrival]) -> usize {
    let mut held_by_services = 0;
    let mut most = 0;
    for job in jobs {
        most = most.max(held_by_services + job.devices);
        if job.state == JobState::Serving {
            held_by_services += job.devices;
        }
    }
    most
}

/// The most devices that any job on several whole GPUs needs together with the sessions and services that ran when it
/// started. Returns 0 if there is no such job.
fn most_with_open_ended_jobs(jobs: &[Arrival]) -> usize {
    let mut changes = Vec::new();
    for job in jobs
        .iter()
        .filter(|job| job.ran_on.is_none() && !job.is_wide)
    {
        changes.push((job.started_at, job.devices as i64));
        changes.push((job.ended_at(), -(job.devices as i64)));
    }
    changes.sort_unstable();
    let mut held = 0;
    let mut held_from = BTreeMap::new();
    for (at, devices) in changes {
        held += devices;
        held_from.insert(at, held);
    }
    let held_at = |moment: i64| match held_from.range(..=moment).next_back() {
        Some((_, held)) => *held as usize,
        None => 0,
    };
    let wide_jobs = jobs.iter().filter(|job| job.is_wide);
    wide_jobs
        .map(|job| job.devices + held_at(job.started_at))
        .max()
        .unwrap_or(0)
}
