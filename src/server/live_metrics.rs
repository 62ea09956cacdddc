//! The devices and the running jobs, as metrics that are the same whichever exporter read them. The alerts on running
//! jobs and the dashboards rest on these. This module must not judge a job itself.
//!
//! No name here may be one that the recorder reads, since Prometheus hands these series back to it.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    decision::running::{waste_of, works_without_job},
    hardware::MIXED,
    model::{
        Kind,
        live::{LiveDevice, LiveFleet, LiveJob, RunningJob},
    },
    prometheus::page::{MetricFamily, MetricSamples, labels},
    usage::DecidedWorkload,
};

const DEVICE_INFO: MetricFamily = MetricFamily::gauge(
    "migtune_device_info",
    "A GPU instance, or a whole GPU, that some exporter reports",
);
const DEVICE_HELD: MetricFamily = MetricFamily::gauge(
    "migtune_device_held_gpus",
    "The part of a GPU that the device takes while a job holds it, and 0 while none does",
);
const DEVICE_BUSY: MetricFamily = MetricFamily::gauge(
    "migtune_device_busy_ratio",
    "SM activity, or else engine activity. Absent where it is doubtful",
);
const DEVICE_MEMORY: MetricFamily = MetricFamily::gauge(
    "migtune_device_memory_ratio",
    "The part of the device's memory that is in use",
);
const WITHOUT_JOB: MetricFamily = MetricFamily::gauge(
    "migtune_device_work_without_job_seconds",
    "For how long the device has worked while no job held it, from half an hour on",
);
const JOB_HELD: MetricFamily = MetricFamily::gauge(
    "migtune_running_job_held_gpus",
    "The GPUs that a running job's devices come to",
);
const JOB_BUSY: MetricFamily = MetricFamily::gauge(
    "migtune_running_job_busy_ratio",
    "The mean activity of all the job's devices",
);
const JOB_MEMORY: MetricFamily = MetricFamily::gauge(
    "migtune_running_job_memory_ratio",
    "The part of its memory that is in use on the job's fullest device",
);
const JOB_WASTE: MetricFamily = MetricFamily::gauge(
    "migtune_running_job_wasted_devices",
    "How many of the job's devices are wasted, and in which way",
);

/// A job that the history has as running, and its workload.
#[derive(Clone, Copy)]
struct KnownJob<'a> {
    job: &'a RunningJob,
    decided: &'a DecidedWorkload,
}

fn add_device(page: &mut MetricSamples, device: &LiveDevice) {
    let instance = device.instance.map_or("none".into(), |id| id.to_string());
    let named = labels(
        &[],
        &[
            ("node", device.node.as_deref().unwrap_or("")),
            ("gpu_uuid", &device.gpu_uuid),
            ("gpu_index", device.gpu_index.as_deref().unwrap_or("")),
            ("gpu_instance", &instance),
            ("gpu_model", &device.gpu_model),
            ("profile", &device.profile),
        ],
    );
    let source = device.source.as_deref().unwrap_or("");
    page.add(
        DEVICE_INFO,
        &labels(&named, &[("activity_source", source)]),
        1.0,
    );
    let held = if device.is_held {
        device.share
    } else {
        Some(0.0)
    };
    page.add(DEVICE_HELD, &named, held);
    page.add(DEVICE_BUSY, &named, device.now.busy);
    page.add(DEVICE_MEMORY, &named, device.now.memory_part);
    if works_without_job(device) {
        page.add(WITHOUT_JOB, &named, device.work_without_job_s);
    }
}

fn add_job(page: &mut MetricSamples, live: &LiveJob, KnownJob { job, decided }: KnownJob) {
    let advice = decided.advice();
    let granted = job.devices as usize;
    let devices = live.devices(granted);
    let profiles = live.holds.iter().map(|held| held.profile.as_str());
    let named = labels(
        &[],
        &[
            ("job_id", &job.owners_id),
            ("scheduler", &job.scheduler),
            ("cluster", job.cluster.as_deref().unwrap_or("")),
            ("workload", &advice.workload),
            ("kind", advice.kind.name()),
            ("owner", job.owner.as_deref().unwrap_or("")),
            ("team", job.team.as_deref().unwrap_or("")),
            ("node", live.nodes.as_deref().unwrap_or("")),
            ("gpu_model", &advice.gpu),
            ("profile", profiles.dedup().exactly_one().unwrap_or(MIXED)),
            ("devices", &devices.to_string()),
        ],
    );
    let busy: Option<f64> = live.holds.iter().map(|held| held.now.busy).sum();
    let memory_parts = live.holds.iter().filter_map(|held| held.now.memory_part);
    page.add(JOB_HELD, &named, live.gpus());
    page.add(
        JOB_BUSY,
        &named,
        busy.map(|sum| sum / live.holds.len() as f64),
    );
    page.add(JOB_MEMORY, &named, memory_parts.reduce(f64::max));
    // A scheduler's own pod holds its GPUs for others.
    if advice.kind != Kind::System
        && let Some(waste) = waste_of(live, granted)
    {
        let with_kind = labels(&named, &[("waste", waste.kind.into())]);
        page.add(JOB_WASTE, &with_kind, waste.devices as f64);
    }
}

/// Returns each live job with the history's record of it, which has its owner and its team. A job that the history does
/// not have as running is left out, since an exporter may go on naming a job that its scheduler has ended. Where several
/// exporters show one job, the one that sees most of its devices speaks for it.
fn with_records<'a>(
    live_jobs: &'a [LiveJob],
    workloads: &'a [DecidedWorkload],
) -> Vec<(&'a LiveJob, KnownJob<'a>)> {
    let mut by_id = BTreeMap::<(&str, &str), Vec<&LiveJob>>::new();
    for live in live_jobs {
        by_id
            .entry((&live.scheduler, &live.id))
            .or_default()
            .push(live);
    }
    let mut found = Vec::new();
    for decided in workloads {
        for job in &decided.sized.jobs.running {
            let Some(namesakes) = by_id.get_mut(&(job.scheduler.as_str(), job.id.as_str())) else {
                continue;
            };
            let is_in_same_cluster = |live: &mut &LiveJob| match (&live.cluster, &job.cluster) {
                (Some(live), Some(recorded)) => *recorded == *live,
                _ => true,
            };
            let sightings = namesakes.extract_if(.., is_in_same_cluster);
            if let Some(live) = sightings.max_by_key(|live| live.holds.len()) {
                found.push((live, KnownJob { job, decided }));
            }
        }
    }
    found
}

pub(super) fn fleet(fleet: &LiveFleet, workloads: &[DecidedWorkload]) -> MetricSamples {
    let mut page = MetricSamples::default();
    for device in &fleet.devices {
        add_device(&mut page, device);
    }
    for (live, known) in with_records(&fleet.jobs, workloads) {
        add_job(&mut page, live, known);
    }
    page
}
