//! What one job held and used. It gives no advice.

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
#[schema(as = Job)]
pub(crate) struct ShownJob {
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

impl ShownJob {
    /// Oldest first, and undated runs before all. A run without an id, or of a workload not among `all`, is left out.
    pub fn all_of(runs: &[Run], all: &[DecidedWorkload]) -> Vec<Self> {
        runs.iter()
            .sorted_by_key(|run| (run.started_at.unwrap_or(i64::MIN), &run.cluster))
            .filter_map(|run| Self::of(run, all))
            .collect()
    }

    fn of(run: &Run, all: &[DecidedWorkload]) -> Option<Self> {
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
    }

    fn what_it_held(&self) -> String {
        let mut text = format!("Job {}", self.job_id);
        if let Some(cluster) = &self.cluster {
            text += &format!(" on {cluster}");
        }
        text += &format!(
            " ({}) held {} x {} {}",
            self.workload, self.devices, self.profile, self.gpu
        );
        if let Some(seconds) = self.duration_s {
            text += &format!(" for {}", show_duration(seconds));
        }
        if let Some(time) = &self.started_at {
            text += &format!(" from {time}");
        }
        if let Some(hours) = self.gpu_hours {
            text += &format!(", which is {}", show_gpu_time(hours));
        }
        format!("{text}. Its outcome: {}.", self.outcome)
    }

    fn what_it_used(&self) -> String {
        let mut readings = Vec::new();
        if let Some(part) = self.activity {
            readings.push(format!("{} busy", show_percent(part)));
        }
        if let Some(part) = self.idle_part {
            readings.push(format!("idle for {} of its time", show_percent(part)));
        }
        if let Some(mib) = self.peak_memory_mib {
            readings.push(format!("a peak of {}", show_memory(mib)));
        }
        if readings.is_empty() {
            return "Nothing was recorded of what it used.".into();
        }
        format!("It used: {}.", readings.join(", "))
    }

    pub fn sentences(&self) -> String {
        format!("{} {}", self.what_it_held(), self.what_it_used())
    }
}
