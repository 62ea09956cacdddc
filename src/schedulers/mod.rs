//! All that is particular to a scheduler, one to a folder.

pub(crate) mod attribution;
pub(crate) mod cgroup;
pub(crate) mod conventions;
pub(crate) mod device_ids;
pub(crate) mod htcondor;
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
use traits::{Accounting, JobNaming, LayoutFormat, PolicyLanguage, Requesting};

use crate::{
    formats::{mig_parted, nvidia_smi},
    model::{
        Run,
        workload::{JobName, Role},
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
pub(crate) const ACCOUNTING: [&dyn Accounting; 2] = [&Slurm, &Htcondor];

impl Scheduler {
    /// In the order in which they are asked whose a job is: a batch job that runs in a pod is still a batch job.
    pub const ALL: [Self; 3] = [Self::Slurm, Self::Htcondor, Self::Kubernetes];

    /// As the `scheduler` column has it.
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

    pub fn requesting(self) -> &'static dyn Requesting {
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

    /// What tells it, and the tools around it, of a new layout.
    fn layout_formats(self) -> &'static [LayoutFormat] {
        match self {
            Self::Kubernetes => kubernetes::LAYOUT_FORMATS,
            Self::Slurm => slurm::LAYOUT_FORMATS,
            Self::Htcondor => &[],
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|scheduler| scheduler.name().eq_ignore_ascii_case(name))
    }

    pub fn of(run: &Run) -> Option<Self> {
        Self::named(run.scheduler.as_deref()?)
    }

    /// Whether a `counter_source` is that of a scheduler's accounting records.
    pub fn accounts_with(source: &str) -> bool {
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

/// What the name of a run says of its kind, for one that was stored without any.
pub(crate) fn role_by_name(run: &Run) -> Option<Role> {
    let name = run
        .workload
        .split_once('/')
        .map_or(run.workload.as_str(), |(_, name)| name);
    Some(
        Scheduler::of(run)?
            .naming()
            .job_named(run.job_id.as_deref().unwrap_or(""), "", name)
            .role,
    )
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

/// Those that can be of use on a plan's cluster.
pub(crate) fn formats_for(plan: &crate::model::plan::Plan) -> impl Iterator<Item = LayoutFormat> {
    let others = Scheduler::ALL
        .into_iter()
        .filter(|scheduler| !plan.may_be_for(scheduler.name()));
    let of_others: Vec<_> = others
        .flat_map(|scheduler| scheduler.layout_formats())
        .map(|format| format.name)
        .collect();
    layout_formats().filter(move |format| !of_others.contains(&format.name))
}
