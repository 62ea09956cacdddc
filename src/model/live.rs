//! What the devices and the running jobs are doing at one moment. This module knows no exporter, and judges nothing.

use arcstr::ArcStr;

/// Every device that was scraped lately, and every job on one.
#[derive(Debug, Clone, Default)]
pub(crate) struct LiveFleet {
    pub devices: Vec<LiveDevice>,
    pub jobs: Vec<LiveJob>,
}

/// A GPU instance, or a whole GPU.
#[derive(Debug, Clone)]
pub(crate) struct LiveDevice {
    pub node: Option<String>,
    pub gpu_uuid: String,
    pub gpu_index: Option<String>,
    /// None for a whole GPU.
    pub instance: Option<u32>,
    pub gpu_model: ArcStr,
    pub profile: ArcStr,
    /// The name of what read the activity.
    pub source: Option<String>,
    /// The part of a GPU that the device takes. None if its profile is unknown.
    pub share: Option<f64>,
    pub is_held: bool,
    pub now: LatestReadings,
    /// For how long the device has been working while no job held it. None if it is not, or if no job would show.
    pub work_without_job_s: Option<f64>,
}

/// A device's last scrape. None is a reading that is missing, or cannot be believed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LatestReadings {
    /// The activity of the SMs, or else of the engine, from 0 to 1.
    pub busy: Option<f64>,
    /// The part of the device's memory that is in use.
    pub memory_part: Option<f64>,
}

/// A job that still holds its devices.
#[derive(Debug, Clone)]
pub(crate) struct LiveJob {
    pub scheduler: String,
    pub id: String,
    pub cluster: Option<String>,
    /// With commas between them.
    pub nodes: Option<String>,
    /// Never empty.
    pub holds: Vec<LiveHold>,
}

impl LiveJob {
    /// How many devices the job holds, if it was `granted` so many. An exporter may not show them all.
    pub fn devices(&self, granted: usize) -> usize {
        self.holds.len().max(granted)
    }

    /// The GPUs that the job's devices come to. None if any device's share of a GPU is unknown.
    pub fn gpus(&self) -> Option<f64> {
        self.holds.iter().map(|held| held.gpus).sum()
    }
}

/// What a job has done on one of its devices. Time with a missing or doubtful reading is neither idle nor light.
#[derive(Debug, Clone, Default)]
pub(crate) struct LiveHold {
    pub profile: ArcStr,
    /// The part of a GPU that is the job's own. None if the profile is unknown.
    pub gpus: Option<f64>,
    pub now: LatestReadings,
    /// The seconds since the device last worked.
    pub idle_s: f64,
    /// The seconds since the device was last more than lightly used for five minutes.
    pub light_s: f64,
    /// Whether the device has done no work at all since the job was first seen.
    pub is_unused: bool,
    pub peak_mib: Option<f64>,
}

/// A job that the history has as running, with what only its scheduler may know.
#[derive(Debug, Clone)]
pub(crate) struct RunningJob {
    pub scheduler: ArcStr,
    pub id: ArcStr,
    /// The id by which the job's owner knows it.
    pub owners_id: ArcStr,
    pub cluster: Option<ArcStr>,
    pub owner: Option<ArcStr>,
    pub team: Option<ArcStr>,
    /// How many devices the job was given. No exporter may show some of them.
    pub devices: u32,
}
