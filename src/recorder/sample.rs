//! What was read of one job on one device at one moment. It must not know which exporter read it.

use serde::{Deserialize, Serialize};

use crate::model::counter::Activity;

/// One job on one device at one moment. Times are epoch milliseconds, and memory is in bytes.
#[derive(Debug, Clone, Default)]
pub(crate) struct JobSample {
    pub at: i64,
    /// The job's end, where the exporter goes on showing a job that has ended.
    pub ended_at: Option<i64>,
    /// When the device was last scraped, with or without this job.
    pub scraped_before: Option<i64>,
    pub activity: Activity,
    /// Whether `activity` is the job's alone, even if others are on the device.
    pub is_own_activity: bool,
    pub exporter_sums: Option<ExporterSums>,
    pub memory_used: Option<f64>,
    /// All that is in use on the device, if `memory_used` includes all of that.
    pub device_memory: Option<f64>,
    pub memory_total: Option<f64>,
    pub power: Option<f64>,
    pub power_limit: Option<f64>,
    /// Whether `activity` may read too low.
    pub doubtful: bool,
    /// Whether the GPU also had an instance of another size.
    pub mixed_sizes: bool,
    /// The other jobs on the GPU.
    pub neighbours: u32,
    /// The other jobs on the same device.
    pub sharers: u32,
}

/// The sums that migtune's exporter keeps for a job, which include the bursts between scrapes. They are stored as a pair.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "(f64, Activity)", into = "(f64, Activity)")]
pub(crate) struct ExporterSums {
    pub observed_s: f64,
    /// Each counter, summed over `observed_s`.
    pub busy_s: Activity,
}

impl From<(f64, Activity)> for ExporterSums {
    fn from((observed_s, busy_s): (f64, Activity)) -> Self {
        Self { observed_s, busy_s }
    }
}

impl From<ExporterSums> for (f64, Activity) {
    fn from(sums: ExporterSums) -> Self {
        (sums.observed_s, sums.busy_s)
    }
}
