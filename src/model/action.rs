//! The names for what is to be done about a workload. It does not know when each applies: `decision` chooses.

use serde::Serialize;
use strum::VariantNames;

/// The sort of thing to do about a workload. docs/actions.md says when each applies.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    utoipa::ToSchema,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum ActionKind {
    Release,
    DropGpu,
    FewerGpus,
    Move,
    MoveAfterRecut,
    Measure,
    Grow,
    Keep,
}

impl ActionKind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Result<Self, String> {
        let known = name.trim().to_lowercase().parse();
        known.map_err(|_| format!("must be one of {}", Self::VARIANTS.join(", ")))
    }

    /// Whether the Action is to give GPUs up, and so is about no size.
    pub fn gives_gpus_up(self) -> bool {
        matches!(self, Self::Release | Self::DropGpu | Self::FewerGpus)
    }

    /// Whether the Action's hours can be freed on the site as it is, with nothing to be measured first.
    pub fn frees_hours_today(self) -> bool {
        self.gives_gpus_up() || self == Self::Move
    }
}

/// Who changes a workload's request. The policy's moves are decided first, since owners may never make theirs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mover {
    Policy,
    Owner,
}

/// An Action, as every JSON reply gives it.
#[derive(Debug, Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct ShownAction {
    /// What to do about the workload.
    pub action: ActionKind,
    /// What the Action would have freed within the period. Negative where it costs more.
    pub gpu_hours: Option<f64>,
    /// `gpu_hours` at the price given.
    pub cost: Option<f64>,
    /// The profile that the workload's jobs are to ask for today. Null if they are to go on as they do.
    pub ask_for: Option<String>,
    /// Who changes the request. Null if no request is to change.
    pub moved_by: Option<Mover>,
    /// For `fewer-gpus`: how many GPUs each job is to ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus_needed: Option<u32>,
    /// For `fewer-gpus` on a service: how many replicas it is to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas_needed: Option<u32>,
    /// What to do, for people. Its wording may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub how: Option<String>,
}

/// One row of a list of Actions.
#[derive(Debug, Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct ListedAction {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    #[serde(flatten)]
    pub action: ShownAction,
}
