//! What a scheduler is to do with each workload's request, and the mark that the policy leaves on a job.
//!
//! This module does not choose the entries, and knows no scheduler's hooks.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{
    Kind, Run,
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
pub(crate) const STUCK_WITHOUT_MARK: &str = "stuck";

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
    /// How far the policy goes at most.
    pub mode: Mode,
    /// When the policy stops applying. Epoch seconds.
    pub expires_at: i64,
    /// The entries that save most come first.
    pub entries: Vec<PolicyEntry>,
    /// The workloads that have no usual slice. A job's own target, or a slice that is free, may still move their jobs.
    pub standby: Vec<PolicyEntry>,
    /// A job that names one of these accounts is only advised, whatever its workload.
    pub paused_accounts: Vec<String>,
    /// The workloads that have no entry, and why.
    pub left_out: Vec<LeftOut>,
    /// What the operator should know about the policy, for people.
    pub warnings: Vec<String>,
    /// Where the site is from, and what it leaves unsettled.
    pub site: SiteAge,
    /// What to do about the workloads, with the largest gain first.
    pub actions: Vec<super::action::ListedAction>,
}

impl Policy {
    pub fn entries_and_standby(&self) -> impl Iterator<Item = &PolicyEntry> {
        self.entries.iter().chain(&self.standby)
    }
}

/// For a workload's requests of one whole GPU.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Entry)]
pub(crate) struct PolicyEntry {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// How far the policy goes for this workload.
    pub mode: Mode,
    /// Why it goes less far than the policy's mode.
    pub why: Option<String>,
    /// The same, without what only an operator can do about it.
    #[serde(skip)]
    pub why_for_submitter: Option<String>,
    /// Where a job with no target of its own is sent at submission. Null if it keeps its request.
    pub slice: Option<PolicySlice>,
    /// The slice on which one job is to be tried. Null if there is no trial.
    pub trial: Option<PolicySlice>,
    /// Every open slice on which a job is sure to work, given the time. Smallest first.
    pub choices: Vec<PolicySlice>,
    /// How long a job takes on a whole GPU.
    pub whole: RunLength,
    /// The container images that the workload has lately run.
    pub images: Vec<String>,
    /// Whether a pod's image goes unchecked, because the runs come only from files that name none.
    #[serde(skip)]
    pub takes_any_image: bool,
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
    /// The profile's name.
    pub profile: String,
    #[serde(flatten)]
    pub length: RunLength,
    /// Whether it will do for a job with no target of its own.
    pub meets_usual_target: bool,
    /// Whether another GPU model of the fleet has a profile of this name.
    pub is_ambiguous: bool,
    /// The GRES type or the resource.
    pub ask: String,
    /// Slurm's partition. Null if the job keeps its own.
    pub partition: Option<String>,
    #[serde(skip)]
    pub route: Route,
    /// Why a job that asks for it might be refused, or get another device.
    pub doubt: Option<String>,
    /// How many jobs the site can run on it at once.
    #[serde(skip)]
    pub instances: usize,
}

/// How long a job takes on one size. Both figures are 0 where its length is not its speed.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct RunLength {
    /// The time that a job is expected to take.
    pub expected_s: f64,
    /// The time that a job's limit or target must allow.
    pub bound_s: f64,
}

/// How migtune would learn of a pod that is stuck on its slice.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum StuckPodSight {
    #[default]
    Blind,
    /// From kube-state-metrics' default series, which show a slice only if it has a resource name of its own.
    ByResource,
    /// From the label that the policy leaves on a pod.
    ByMark,
    /// The runs come only from files, so nothing says what the cluster would show.
    NotAsked,
}

/// A workload that has no entry in the policy, and why.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct LeftOut {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The reason, for people. Its wording may change.
    pub why: String,
    /// None unless the workload's owner may wonder: the policy has moved its jobs before, or a slice is closed to them.
    #[serde(skip)]
    pub why_for_submitter: Option<String>,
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
            gpu: catalog
                .model(&gpu, ModelClues::default())
                .unwrap_or_else(|_| gpu.into()),
            profile: crate::text::bounded(self.profile).into(),
            policy: Some(NEVER_STARTED.into()),
            ..Run::unstarted(job, submitted_at)
        }
    }
}
