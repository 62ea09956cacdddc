//! A plan, as the command line and the server give it.

use serde::Serialize;

use super::{Sharing, display::show_count};
use crate::hardware::FULL;

/// How to cut the GPUs.
#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Plan {
    /// GPUs that hold something wanted.
    pub gpus_used: usize,
    pub(crate) gpus_reserved: usize,
    pub(crate) gpus_changed: usize,
    /// Whether it is proved that no plan places more, uses fewer GPUs or, for a queue, ends sooner.
    pub optimal: bool,
    /// By what part the best possible plan could be better. Absent if that is not known.
    pub(crate) gap: Option<f64>,
    pub(crate) unplaced: Vec<Unplaced>,
    /// The further GPUs that would place it all.
    pub(crate) more_gpus_needed: usize,
    pub(crate) mig_strategy: MigStrategy,
    /// The nodes that must be drained.
    pub(crate) drain: Vec<String>,
    /// The requests that must change before the GPUs do.
    pub(crate) request_changes: Vec<RequestChange>,
    pub(crate) queue: Option<QueueFinish>,
    pub(crate) replay: Option<Comparison>,
    /// What may go wrong that the replay does not show.
    pub(crate) cautions: Vec<String>,
    pub(crate) notes: Vec<String>,
    /// Every node, with the layout of each of its GPUs.
    pub nodes: Vec<PlannedNode>,
}

/// The MIG strategy that Kubernetes needs for a plan.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MigStrategy {
    #[default]
    None,
    Single,
    Mixed,
}

impl MigStrategy {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Single => "single",
            Self::Mixed => "mixed",
        }
    }
}

/// Whether a proposal is better than what is there.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PlanAdvice {
    Apply,
    Keep,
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
    pub advice: PlanAdvice,
    pub today: ReplayResult,
    pub proposal: ReplayResult,
    pub proposal_with_old_requests: ReplayResult,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Outcome)]
pub(crate) struct ReplayResult {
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

/// One node of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedNode {
    /// As the fleet has it, or `node-1` and so on.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cpus: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) memory_mib: Option<f64>,
    /// In the order of their indexes.
    pub gpus: Vec<PlannedGpu>,
}

/// One GPU of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedGpu {
    /// Its number on its node.
    pub index: u32,
    /// As the catalog names it.
    pub model: String,
    /// False for a GPU that is used whole.
    pub mig_enabled: bool,
    /// Whether it holds something wanted. With MIG off it has no instances to say so.
    pub(crate) used: bool,
    pub(crate) reserved: bool,
    pub(crate) changed: bool,
    /// What it is for, with MIG off.
    #[serde(flatten)]
    pub(crate) assignment: Assignment,
    /// In the order of their starts.
    pub instances: Vec<PlannedInstance>,
    /// Today's layout, where it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) today: Option<Today>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Today {
    pub mig_enabled: bool,
    pub instances: Vec<PlannedInstance>,
}

/// One MIG instance of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedInstance {
    /// The profile's name.
    pub profile: String,
    /// Its placement on the GPU, as `nvidia-smi mig -cgi PROFILE:START` takes it.
    pub start: u32,
    #[serde(flatten)]
    pub(crate) assignment: Assignment,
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
    pub(crate) fn todays_profiles(&self) -> Vec<&str> {
        self.today.as_ref().map_or_else(|| self.profiles(), |today| profiles(today.mig_enabled, &today.instances))
    }

    /// Its profiles, in the order of their starts. With MIG off, that is `full`.
    pub(crate) fn profiles(&self) -> Vec<&str> {
        profiles(self.mig_enabled, &self.instances)
    }
}

fn profiles(mig_enabled: bool, instances: &[PlannedInstance]) -> Vec<&str> {
    if mig_enabled { instances.iter().map(|instance| instance.profile.as_str()).collect() } else { vec![FULL] }
}

impl Plan {
    pub(crate) fn gpus(&self) -> impl Iterator<Item = &PlannedGpu> {
        self.nodes.iter().flat_map(|node| &node.gpus)
    }

    /// What speaks against applying it as it is.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.cautions.clone();
        if self.replay.as_ref().is_some_and(|replay| replay.advice == PlanAdvice::Keep) {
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
    pub(crate) fn headline(&self) -> String {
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
