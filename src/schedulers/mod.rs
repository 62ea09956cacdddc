//! All that is particular to a scheduler, one to a folder.

pub(crate) mod adapter;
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

use adapter::{Adapter, LayoutFormat};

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

impl Scheduler {
    /// In the order in which they are asked whose a job is: a batch job that runs in a pod is still a batch job.
    pub const ALL: [Self; 3] = [Self::Slurm, Self::Htcondor, Self::Kubernetes];

    pub fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Kubernetes => &kubernetes::Kubernetes,
            Self::Slurm => &slurm::Slurm,
            Self::Htcondor => &htcondor::Htcondor,
        }
    }

    pub fn adapters() -> impl Iterator<Item = &'static dyn Adapter> {
        Self::ALL.into_iter().map(Self::adapter)
    }

    pub fn name(self) -> &'static str {
        self.adapter().name()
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
        Self::adapters().any(|adapter| adapter.accounting_sources().contains(&source))
    }

    /// The job that the labels of another exporter's series name.
    pub fn job_in_labels(series: &Series) -> Option<JobName> {
        Self::adapters().find_map(|adapter| adapter.job_in_labels(series))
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
            .adapter()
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
        Scheduler::adapters()
            .flat_map(|adapter| adapter.layout_formats())
            .copied(),
    )
}

/// Those that can be of use on a plan's cluster.
pub(crate) fn formats_for(plan: &crate::model::plan::Plan) -> impl Iterator<Item = LayoutFormat> {
    let others = Scheduler::adapters().filter(|adapter| !plan.may_be_for(adapter.name()));
    let of_others: Vec<_> = others
        .flat_map(|adapter| adapter.layout_formats())
        .map(|format| format.name)
        .collect();
    layout_formats().filter(move |format| !of_others.contains(&format.name))
}
