//! A plan, as the command line and the server give it.

use serde::Serialize;

use super::{Sharing, display::show_count};
use crate::hardware::FULL;

#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct Plan {
    /// GPUs that hold something wanted.
    pub gpus_used: usize,
    pub gpus_reserved: usize,
    pub gpus_changed: usize,
    /// Whether it is proved that no plan places more, uses fewer GPUs or, for a queue, ends sooner.
    pub optimal: bool,
    /// By what part the best possible plan could be better. Absent if that is not known.
    pub gap: Option<f64>,
    pub unplaced: Vec<Unplaced>,
    /// The further GPUs that would place it all.
    pub more_gpus_needed: usize,
    /// The MIG strategy that Kubernetes needs for it: `none`, `single` or `mixed`.
    pub mig_strategy: &'static str,
    /// The nodes that must be drained.
    pub drain: Vec<String>,
    /// The requests that must change before the GPUs do.
    pub request_changes: Vec<RequestChange>,
    pub queue: Option<QueueFinish>,
    pub replay: Option<Comparison>,
    /// What may go wrong that the replay does not show.
    pub cautions: Vec<String>,
    pub notes: Vec<String>,
    pub nodes: Vec<PlannedNode>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Unplaced {
    pub gpu: String,
    pub workload: Option<String>,
    /// The smallest that would do. Absent if none does.
    pub profile: Option<String>,
    pub count: usize,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct RequestChange {
    pub workload: String,
    pub gpu: String,
    pub from: String,
    /// The profiles in the plan that it may take, smallest first.
    pub to: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct QueueFinish {
    pub jobs: usize,
    pub finish_s: f64,
    pub finish_on_whole_gpus_s: f64,
    /// What the jobs must ask for, to finish then.
    pub split: Vec<QueuedJobs>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct QueuedJobs {
    pub workload: String,
    pub gpu: String,
    pub profile: String,
    pub jobs: usize,
}

/// The history's arrivals, replayed three times.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Comparison {
    /// `apply`, or `keep` if the proposal is no better than what is there.
    pub advice: &'static str,
    pub today: Outcome,
    pub proposal: Outcome,
    pub proposal_with_old_requests: Outcome,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Outcome {
    pub gpus: usize,
    pub gpu_hours: f64,
    pub cost: Option<f64>,
    pub mean_wait_s: f64,
    pub p95_wait_s: f64,
    pub jobs: usize,
    /// Jobs whose run, waiting apart, is expected to meet their target.
    pub jobs_on_target: usize,
    /// Jobs that never start, because no instance is what they ask for.
    pub jobs_stranded: usize,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct PlannedNode {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<f64>,
    pub gpus: Vec<PlannedGpu>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct PlannedGpu {
    pub index: u32,
    pub model: String,
    pub mig_enabled: bool,
    /// Whether it holds something wanted. With MIG off it has no instances to say so.
    pub used: bool,
    pub reserved: bool,
    pub changed: bool,
    /// What it is for, with MIG off.
    #[serde(flatten)]
    pub assignment: Assignment,
    pub instances: Vec<PlannedInstance>,
    /// Today's layout, where it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub today: Option<Today>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Today {
    pub mig_enabled: bool,
    pub instances: Vec<PlannedInstance>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct PlannedInstance {
    pub profile: String,
    pub start: u32,
    #[serde(flatten)]
    pub assignment: Assignment,
    /// Whether it is there only to fill the GPU.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spare: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct Assignment {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Sharing>,
}

impl PlannedGpu {
    pub fn todays_profiles(&self) -> Vec<&str> {
        self.today.as_ref().map_or_else(|| self.profiles(), |today| profiles(today.mig_enabled, &today.instances))
    }

    /// Its profiles, in the order of their starts. With MIG off, that is `full`.
    pub fn profiles(&self) -> Vec<&str> {
        profiles(self.mig_enabled, &self.instances)
    }
}

fn profiles(mig_enabled: bool, instances: &[PlannedInstance]) -> Vec<&str> {
    if mig_enabled { instances.iter().map(|instance| instance.profile.as_str()).collect() } else { vec![FULL] }
}

impl Plan {
    pub fn gpus(&self) -> impl Iterator<Item = &PlannedGpu> {
        self.nodes.iter().flat_map(|node| &node.gpus)
    }

    /// What speaks against applying it as it is.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.cautions.clone();
        if self.replay.as_ref().is_some_and(|replay| replay.advice == "keep") {
            warnings.push("The proposal is no better than today in the replay. Keep what is there".into());
        }
        for Unplaced { gpu, workload, profile, count } in &self.unplaced {
            let whose = workload.as_ref().map(|name| format!(" for {name:?}")).unwrap_or_default();
            warnings.push(match profile {
                Some(profile) => format!("Unplaced: {count} x {profile} on {gpu}{whose}"),
                None => format!("Unplaced: no measured setting on {gpu} meets the target{whose}"),
            });
        }
        if self.more_gpus_needed > 0 {
            warnings.push(format!("Placing it all takes {}", show_count(self.more_gpus_needed, "more GPU")));
        }
        if !self.request_changes.is_empty() && self.gpus_changed > 0 {
            warnings.push(format!("{} must change first", show_count(self.request_changes.len(), "request")));
        }
        warnings
    }

    /// Its size, and how sure it is, in one sentence.
    pub fn headline(&self) -> String {
        let proof = match self.gap {
            _ if self.optimal => "proved optimal".into(),
            Some(gap) => format!("not proved optimal: the best plan could be {:.1}% better", 100.0 * gap),
            None => "not proved optimal".into(),
        };
        let reserve =
            if self.gpus_reserved > 0 { format!(", and {} in reserve", self.gpus_reserved) } else { String::new() };
        format!(
            "The plan uses {} of {}{reserve} ({proof}), and changes {}.",
            self.gpus_used,
            show_count(self.gpus().count(), "GPU"),
            self.gpus_changed
        )
    }
}
