//! What a scheduler is to do with each workload's request, and the mark that the policy leaves on a job.
//!
//! This module does not choose the entries, and knows no scheduler's hooks.

use serde::Serialize;
use strum::IntoStaticStr;

use super::{
    Kind, Outcome, Run,
    site::{Route, SiteAge},
    workload::JobName,
};
use crate::hardware::{Catalog, ModelClues};

/// One in so many of a workload's jobs goes to its trial.
pub(crate) const TRIAL_ONE_IN: u32 = 8;

/// The values of a run's `policy` column.
pub(crate) const APPLIED: &str = "apply";
pub(crate) const TRIED: &str = "trial";
pub(crate) const NEVER_STARTED: &str = "never-started";
pub(crate) const OPTED_OUT: &str = "off";

/// How far the policy may go with a workload.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    IntoStaticStr,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Mode {
    Off,
    #[default]
    Advise,
    /// Apply, but only to a job that asks for it.
    OptIn,
    Apply,
}

impl Mode {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Reads a mode that a user may ask for, which `opt-in` is not.
    pub fn named(name: &str) -> Result<Self, String> {
        let found = [Self::Off, Self::Advise, Self::Apply]
            .into_iter()
            .find(|mode| mode.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| "must be advise, apply or off".into())
    }
}

/// The advice in the form in which a scheduler passes it on or applies it.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Policy {
    pub mode: Mode,
    /// When the policy stops applying, where the scheduler can tell the time. Epoch seconds.
    pub expires_at: i64,
    /// The entries that save most come first.
    pub entries: Vec<PolicyEntry>,
    pub left_out: Vec<LeftOut>,
    pub warnings: Vec<String>,
    pub site: SiteAge,
    pub actions: Vec<super::action::ListedAction>,
}

/// For a workload's requests of one whole GPU.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Entry)]
pub(crate) struct PolicyEntry {
    pub workload: String,
    pub gpu: String,
    pub mode: Mode,
    /// Why it goes less far than the policy's mode.
    pub why: Option<String>,
    /// Null where there is only a trial.
    pub slice: Option<PolicySlice>,
    pub trial: Option<PolicySlice>,
    /// What its submitter is told.
    pub message: String,
    #[serde(skip)]
    pub kind: Kind,
    /// The id of the workload's latest run.
    #[serde(skip)]
    pub job_id: Option<String>,
}

/// A profile to which the policy sends jobs, and how they ask for it.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Slice)]
pub(crate) struct PolicySlice {
    pub profile: String,
    /// The time that a job's limit must allow. 0 where its length is not its speed.
    pub bound_s: f64,
    /// Whether another GPU model of the fleet has a profile of this name.
    pub is_ambiguous: bool,
    /// The GRES type or the resource, and Slurm's partition.
    pub ask: String,
    pub partition: Option<String>,
    #[serde(skip)]
    pub route: Route,
}

/// A workload that has no entry in the policy, and why.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct LeftOut {
    pub workload: String,
    pub gpu: String,
    pub why: String,
}

/// Where a Kubernetes policy is installed, and how much of it is wanted.
pub(crate) struct PolicyInstallation<'a> {
    pub namespace: &'a str,
    /// The API version of MutatingAdmissionPolicy.
    pub admission_api: &'a str,
    pub part: PolicyPart,
}

/// Which of a Kubernetes policy's objects to print.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PolicyPart {
    /// The admission policies, and the advice as a ConfigMap.
    Whole,
    /// Only the advice, for the chart's renewal.
    CustomResource,
}

/// What a policy wrote on a job, as `apply_A100-80GB_1g.10gb`. The text is valid as a Kubernetes label.
#[derive(Clone, Copy)]
pub(crate) struct PolicyMark<'a> {
    /// [`APPLIED`] or [`TRIED`].
    pub how: &'static str,
    gpu: &'a str,
    profile: &'a str,
}

impl<'a> PolicyMark<'a> {
    pub fn text(how: &str, gpu: &str, profile: &str) -> String {
        // The catalog finds a model by the words of its name, whatever stands between them.
        format!("{how}_{}_{profile}", gpu.replace(' ', "-"))
    }

    /// None for text that no policy would have written.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (how, rest) = text.split_once('_')?;
        let (gpu, profile) = rest.rsplit_once('_')?;
        Some(Self {
            how: [APPLIED, TRIED].into_iter().find(|known| *known == how)?,
            gpu,
            profile,
        })
    }

    /// The model that the policy meant, which a slice's own name does not tell.
    pub fn gpu(&self) -> &'a str {
        self.gpu
    }

    pub fn profile(&self) -> &'a str {
        self.profile
    }

    /// The failed run that stands for a marked job which never started. The run is dated by the submission.
    pub fn never_started(&self, job: JobName, submitted_at: i64, catalog: &Catalog) -> Run {
        let gpu = crate::text::bounded(self.gpu);
        Run {
            workload: job.workload.into(),
            gpu: catalog
                .model(&gpu, ModelClues::default())
                .unwrap_or_else(|_| gpu.into()),
            profile: crate::text::bounded(self.profile).into(),
            outcome: Outcome::Failed,
            policy: Some(NEVER_STARTED.into()),
            scheduler: Some(job.scheduler.into()),
            job_id: Some(job.id.into()),
            owner: Some(job.owner.into()),
            started_at: Some(submitted_at),
            ..Run::default()
        }
    }
}
