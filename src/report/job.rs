//! What one job held and used.

use itertools::Itertools;
use serde::Serialize;

use crate::{
    model::{
        Run,
        display::{show_duration, show_gpu_time, show_memory, show_percent, show_time},
        period::HOUR,
    },
    usage::DecidedWorkload,
};

/// One attempt of a job that was asked about.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Job {
    pub job_id: String,
    pub cluster: Option<String>,
    pub workload: String,
    pub gpu: String,
    pub profile: String,
    pub devices: u32,
    pub outcome: String,
    pub started_at: Option<String>,
    pub duration_s: Option<f64>,
    pub gpu_hours: Option<f64>,
    pub activity: Option<f64>,
    pub idle_part: Option<f64>,
    pub peak_memory_mib: Option<f64>,
}

impl Job {
    /// Oldest first. A run of a workload that is not among `all` is left out.
    pub fn all_of(runs: &[Run], all: &[DecidedWorkload]) -> Vec<Self> {
        let of = |run: &Run| {
            let decided = all
                .iter()
                .find(|decided| decided.is_of(&run.workload, &run.gpu))?;
            Some(Self {
                job_id: run.job_id.as_deref()?.into(),
                cluster: run.cluster.as_deref().map(String::from),
                workload: run.workload.to_string(),
                gpu: run.gpu.to_string(),
                profile: run.profile.to_string(),
                devices: run.devices(),
                outcome: run.outcome.name().into(),
                started_at: run.started_at.map(show_time),
                duration_s: run.duration_s.get(),
                gpu_hours: run
                    .gpu_seconds(&decided.sized.gpu)
                    .map(|seconds| seconds / HOUR),
                activity: run.mean_activity(),
                idle_part: run.idle_part(),
                peak_memory_mib: run.memory_used_mib.get(),
            })
        };
        runs.iter()
            .sorted_by_key(|run| (run.started_at, &run.cluster))
            .filter_map(of)
            .collect()
    }

    fn held(&self) -> String {
        let Self {
            job_id,
            workload,
            devices,
            profile,
            gpu,
            outcome,
            ..
        } = self;
        let parts = [
            self.cluster
                .as_ref()
                .map(|cluster| format!(" on {cluster}")),
            Some(format!(" ({workload}) held {devices} x {profile} {gpu}")),
            self.duration_s
                .map(|seconds| format!(" for {}", show_duration(seconds))),
            self.started_at.as_ref().map(|time| format!(" from {time}")),
            self.gpu_hours
                .map(|hours| format!(", which is {}", show_gpu_time(hours))),
        ];
        format!(
            "Job {job_id}{}. Its outcome: {outcome}.",
            parts.into_iter().flatten().join("")
        )
    }

    fn used(&self) -> String {
        let parts = [
            self.activity
                .map(|part| format!("{} busy", show_percent(part))),
            self.idle_part
                .map(|part| format!("idle for {} of its time", show_percent(part))),
            self.peak_memory_mib
                .map(|mib| format!("a peak of {}", show_memory(mib))),
        ];
        match parts.into_iter().flatten().join(", ") {
            used if used.is_empty() => "Nothing was recorded of what it used.".into(),
            used => format!("It used: {used}."),
        }
    }

    pub fn sentences(&self) -> String {
        format!("{} {}", self.held(), self.used())
    }
}

impl DecidedWorkload {
    pub fn is_of(&self, workload: &str, gpu: &str) -> bool {
        self.advice().workload == workload && self.advice().gpu == gpu
    }
}
