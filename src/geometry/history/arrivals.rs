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

/// Returns the start and the end of every job, sorted by time. Each job starts when it really did, and lasts as long as
/// it would on the profile that `profile_of` gives it.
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

/// Returns a quantile, weighted by time, of the devices held at once by jobs on the profile `smallest` or a larger one.
/// With a `quantile` of 0.95, that many devices are enough for 95% of the time in which any job runs, on whatever
/// profile. Returns 0 if no job ever runs. `changes` must be sorted by time.
fn quantile_of_devices_held(changes: &[DeviceChange], smallest: ProfileId, quantile: f64) -> usize {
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
        if covered_ms >= quantile * busy_ms {
            return held as usize;
        }
    }
    0
}

/// Counts the devices of those `jobs` that have not ended.
fn devices_of_running_jobs<'a>(jobs: impl Iterator<Item = &'a Arrival>) -> usize {
    jobs.filter(|job| job.state != JobState::Ended)
        .map(|job| job.devices)
        .sum()
}

/// Returns how many instances of each profile the history's jobs need, largest profile first. They are enough for
/// `quantile` (such as 0.95) of the time in which any job runs, for all jobs that still run, and for the one job with
/// most devices.
///
/// A job counts on its workload's smallest acceptable profile, or on today's if none is acceptable, and a job on
/// several whole GPUs stays on those. Jobs can use idle instances of larger profiles, so a profile gets only as many as
/// the larger ones fall short by, and is left out if that is none.
pub(in crate::geometry) fn instances_at_once(
    history: &ReplayedJobs,
    gpu: &Gpu,
    quantile: f64,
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
        let enough = quantile_of_devices_held(&changes, profile, quantile)
            .max(devices_of_running_jobs(on_this_or_larger))
            .max(widest_job);
        if enough > larger_instances {
            needs.push(InstanceNeed::of_profile(profile, enough - larger_instances));
            larger_instances = enough;
        }
    }
    needs
}

/// Returns how many GPUs the history's jobs need if each device is a whole GPU. They are enough for `quantile` (such as
/// 0.95) of the time in which any job runs, and for all jobs that still run. They also let any one job run beside the
/// services submitted before it, and any job on several GPUs beside the sessions and services that ran when it started.
pub(in crate::geometry) fn whole_gpus_at_once(
    history: &ReplayedJobs,
    gpu: &Gpu,
    quantile: f64,
) -> usize {
    let changes = device_changes(history, |_| gpu.whole());
    quantile_of_devices_held(&changes, gpu.whole(), quantile)
        .max(devices_of_running_jobs(history.jobs.iter()))
        .max(most_devices_of_job_and_earlier_services(&history.jobs))
        .max(most_devices_of_wide_job_and_sessions(&history.jobs))
}

/// Returns the most devices that any one job needs together with the services submitted before it, which never give
/// theirs back. Returns 0 if there is no job. `jobs` must be sorted by time of submission.
fn most_devices_of_job_and_earlier_services(jobs: &[Arrival]) -> usize {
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

/// Returns the most devices that any job on several whole GPUs needs together with the sessions and services that ran
/// when it started, not counting those that take several whole GPUs themselves. Returns 0 if no job takes several whole
/// GPUs.
fn most_devices_of_wide_job_and_sessions(jobs: &[Arrival]) -> usize {
    let mut changes = Vec::new();
    // `ran_on` is None for a session or a service, whose length does not depend on its profile.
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
