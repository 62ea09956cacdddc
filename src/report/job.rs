//! What one job held and used. It gives no advice.

use serde::Serialize;

use crate::{
    hardware::FULL,
    model::{
        Outcome, Run,
        display::{show_duration, show_gpu_time, show_memory, show_percent, show_time},
        period::HOUR,
        policy::NEVER_STARTED,
        run::UseOfDevices,
    },
    usage::DecidedWorkload,
};

/// One attempt of a job, and what was decided of its workload.
pub(crate) struct JobAttempt<'a> {
    pub run: Run,
    pub decided: &'a DecidedWorkload,
}

/// One attempt of a job that was asked about.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Job)]
pub(crate) struct ShownJob {
    /// The id that the job's owner knows, such as `36_5` for a task of an array.
    pub job_id: String,
    /// The job's cluster, if its records name one.
    pub cluster: Option<String>,
    /// The workload that the job belongs to.
    pub workload: String,
    /// The job's user or namespace.
    pub owner: Option<String>,
    /// Who pays for the job.
    pub team: Option<String>,
    /// The GPU model.
    pub gpu: String,
    /// The profile of the job's devices. `full` is MIG off.
    pub profile: String,
    /// How many GPUs or instances the job held.
    pub devices: u32,
    /// How many of them the job may have used. Null if no source told them apart.
    pub devices_used: Option<u32>,
    /// How the job ended, or `running`.
    pub outcome: String,
    /// When the job started, in RFC 3339.
    pub started_at: Option<String>,
    /// How long the job ran, or has run so far.
    pub duration_s: Option<f64>,
    /// Share of a GPU times hours.
    pub gpu_hours: Option<f64>,
    /// How busy the job kept all its devices, from 0 to 1.
    pub activity: Option<f64>,
    /// The part of all its devices' time in which they did no work.
    pub idle_part: Option<f64>,
    /// The highest memory peak on any one device.
    pub peak_memory_mib: Option<f64>,
    /// `apply`, `trial` or `never-started` if the policy rewrote the job's request, and `off` if the job opted out.
    pub policy: Option<String>,
    /// What the job held, for people. Its wording may change.
    pub held: String,
    /// What the job used, for people. Its wording may change.
    pub used: String,
}

impl ShownJob {
    pub fn of(JobAttempt { run, decided }: &JobAttempt) -> Self {
        let text = |value: &Option<arcstr::ArcStr>| value.as_deref().map(String::from);
        let gpu_hours = run
            .gpu_seconds(&decided.sized.gpu)
            .map(|seconds| seconds / HOUR);
        let all_devices = run.use_of_all_devices();
        let devices_used = run.devices_used();
        Self {
            job_id: id_of(run).into(),
            cluster: text(&run.cluster),
            workload: run.workload.to_string(),
            owner: text(&run.owner),
            team: text(&run.team),
            gpu: run.gpu.to_string(),
            profile: run.profile.to_string(),
            devices: run.devices(),
            devices_used,
            outcome: run.outcome.name().into(),
            started_at: run.started_at.map(show_time),
            duration_s: run.duration_s.get(),
            gpu_hours,
            activity: all_devices.activity,
            idle_part: all_devices.idle_part,
            peak_memory_mib: run.memory_used_mib.get(),
            policy: text(&run.policy),
            held: what_it_held(run, gpu_hours),
            used: what_it_used(run, &all_devices, devices_used),
        }
    }
}

fn id_of(run: &Run) -> &str {
    run.owners_job_id().map_or("", |id| id.as_str())
}

/// `4 x A100-80GB`, or `1 x 3g.40gb of A100-80GB`.
fn devices(run: &Run) -> String {
    if run.profile == FULL {
        format!("{} x {}", run.devices(), run.gpu)
    } else {
        format!("{} x {} of {}", run.devices(), run.profile, run.gpu)
    }
}

fn ending(run: &Run) -> String {
    match (run.outcome, run.ended_at()) {
        (Outcome::Running, Some(at)) => format!("was last seen running at {}", show_time(at)),
        (Outcome::Running, None) => "was last seen running".into(),
        (Outcome::Unknown, _) => "ended".into(),
        (Outcome::Ok, _) => "completed".into(),
        (Outcome::Failed, _) if run.disrupted == Some(true) => "was stopped".into(),
        (Outcome::Failed, _) => "failed".into(),
        (Outcome::Timeout, _) => "reached its time limit".into(),
        (Outcome::Oom, _) => "ran out of GPU memory".into(),
    }
}

fn what_it_held(run: &Run, gpu_hours: Option<f64>) -> String {
    let mut text = match run.owners_job_id() {
        Some(id) => format!("Job {id}"),
        None => "A job".into(),
    };
    if let Some(cluster) = &run.cluster {
        text += &format!(" on {cluster}");
    }
    text += &format!(" ({})", run.workload);
    if run.policy.as_deref() == Some(NEVER_STARTED) {
        return format!("{text} waited for {}, and never started.", devices(run));
    }
    text += &format!(" held {}", devices(run));
    if let Some(seconds) = run.duration_s.get() {
        text += &format!(" for {}", show_duration(seconds));
    }
    if let Some(hours) = gpu_hours {
        text += &format!(" ({})", show_gpu_time(hours));
    }
    format!("{text}, and {}.", ending(run))
}

fn what_it_used(run: &Run, all_devices: &UseOfDevices, devices_used: Option<u32>) -> String {
    let mut readings = Vec::new();
    if let Some(used) = devices_used
        && used < run.devices()
    {
        readings.push(format!("{used} of its {} GPUs", run.devices()));
    }
    if let Some(part) = all_devices.activity {
        let over = if run.device_readings.is_some() {
            " over all"
        } else {
            ""
        };
        readings.push(format!("{} busy{over}", show_percent(part)));
    }
    if let Some(part) = all_devices.idle_part {
        readings.push(format!("{} idle", show_percent(part)));
    }
    if let Some(mib) = run.memory_used_mib.get() {
        // A scheduler's peak may be a sum over several GPUs.
        readings.push(match run.devices() {
            1 => format!("a memory peak of {}", show_memory(mib)),
            _ => format!("up to {} of memory on one GPU", show_memory(mib)),
        });
    }
    if readings.is_empty() {
        return "Used: nothing was recorded.".into();
    }
    format!("Used: {}.", readings.join(", "))
}
