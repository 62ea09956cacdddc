//! All that is particular to a scheduler, one to a folder: who holds a device, what a job is called, its accounting
//! records, its listing of nodes, and the requests, layouts and policies that are written for it.
//!
//! Nothing here sizes a workload or decides an action. Those arrive as plain types from `model`.

pub(crate) mod attribution;
pub(crate) mod cgroup;
pub(crate) mod conventions;
pub(crate) mod device_ids;
pub(crate) mod htcondor;
mod known;
pub(crate) mod kubernetes;
pub(crate) mod names;
pub(crate) mod process;
mod python;
pub(crate) mod requests;
pub(crate) mod site;
pub(crate) mod slurm;
pub(crate) mod traits;

use htcondor::Htcondor;
use kubernetes::Kubernetes;
use slurm::Slurm;
use traits::{AccountingReader, JobNaming, LayoutFormat, PolicyLanguage, RequestWriter};

use crate::{
    formats::{mig_parted, nvidia_smi},
    model::{
        Run,
        plan::Plan,
        workload::{JobName, JobRole},
    },
    prometheus::Series,
};

/// The schedulers that migtune knows. A run may name any other, and then gets none of what is here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scheduler {
    Kubernetes,
    Slurm,
    Htcondor,
}

/// The schedulers that keep records of their jobs.
pub(crate) const ACCOUNTING: [&dyn AccountingReader; 2] = [&Slurm, &Htcondor];

impl Scheduler {
    /// In the order in which they are asked whether a job is theirs: a batch job that runs in a pod is still a batch job.
    pub const ALL: [Self; 3] = [Self::Slurm, Self::Htcondor, Self::Kubernetes];

    /// The name in a run's `scheduler` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubernetes => kubernetes::KUBERNETES,
            Self::Slurm => slurm::SLURM,
            Self::Htcondor => htcondor::HTCONDOR,
        }
    }

    pub fn naming(self) -> &'static dyn JobNaming {
        match self {
            Self::Kubernetes => &Kubernetes,
            Self::Slurm => &Slurm,
            Self::Htcondor => &Htcondor,
        }
    }

    pub fn requesting(self) -> &'static dyn RequestWriter {
        match self {
            Self::Kubernetes => &Kubernetes,
            Self::Slurm => &Slurm,
            Self::Htcondor => &Htcondor,
        }
    }

    /// None for a scheduler that has no policy.
    pub fn policy(self) -> Option<&'static dyn PolicyLanguage> {
        match self {
            Self::Kubernetes => Some(&Kubernetes),
            Self::Slurm => Some(&Slurm),
            Self::Htcondor => None,
        }
    }

    /// The outputs that tell this scheduler, and the tools around it, of a new layout.
    fn layout_formats(self) -> &'static [LayoutFormat] {
        match self {
            Self::Kubernetes => kubernetes::LAYOUT_FORMATS,
            Self::Slurm => slurm::LAYOUT_FORMATS,
            Self::Htcondor => &[],
        }
    }

    /// Ignores case. None for a scheduler that migtune does not know.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|scheduler| scheduler.name().eq_ignore_ascii_case(name))
    }

    /// None for a run that names no scheduler, or one that migtune does not know.
    pub fn of(run: &Run) -> Option<Self> {
        Self::named(run.scheduler.as_deref()?)
    }

    /// Whether a `counter_source` is that of a scheduler's accounting records.
    pub fn is_accounting_source(source: &str) -> bool {
        ACCOUNTING
            .iter()
            .any(|records| records.sources().contains(&source))
    }

    /// The job that the labels of another exporter's series name.
    pub fn job_in_labels(series: &Series) -> Option<JobName> {
        Self::ALL
            .iter()
            .find_map(|scheduler| scheduler.naming().job_in_labels(series))
    }
}

/// Returns what a run's name says of its kind, for a run that was stored without one. None if its scheduler is unknown.
pub(crate) fn role_by_name(run: &Run) -> Option<JobRole> {
    let scheduler = Scheduler::of(run)?;
    let name = match run.workload.split_once('/') {
        Some((_owner, name)) => name,
        None => run.workload.as_str(),
    };
    let job_id = run.job_id.as_deref().unwrap_or("");
    Some(scheduler.naming().job_named(job_id, "", name).role)
}

/// Every way to print a layout: those that cut the GPUs on any cluster, and each scheduler's own.
pub(crate) fn layout_formats() -> impl Iterator<Item = LayoutFormat> {
    let on_any = [
        LayoutFormat {
            name: "mig-parted",
            write: |plan| Ok(mig_parted::write(plan)),
        },
        LayoutFormat {
            name: "nvidia-smi",
            write: |plan| Ok(nvidia_smi::write(plan)),
        },
    ];
    on_any.into_iter().chain(
        Scheduler::ALL
            .into_iter()
            .flat_map(|scheduler| scheduler.layout_formats())
            .copied(),
    )
}

/// Every layout format but those of schedulers that the plan's cluster is known not to run.
pub(crate) fn formats_for(plan: &Plan) -> impl Iterator<Item = LayoutFormat> {
    let ruled_out: Vec<_> = Scheduler::ALL
        .into_iter()
        .filter(|scheduler| !plan.may_be_for(scheduler.name()))
        .flat_map(|scheduler| scheduler.layout_formats())
        .map(|format| format.name)
        .collect();
    layout_formats().filter(move |format| !ruled_out.contains(&format.name))
}
