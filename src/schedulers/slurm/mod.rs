//! Slurm.

pub(crate) mod gres;
pub(crate) mod mapping;
mod policy;
pub(crate) mod process;
pub(crate) mod sacct;
mod sacct_json;

use std::sync::LazyLock;

use super::{
    adapter::{Adapter, LayoutFormat, TableReader},
    cgroup::Cgroups,
    process::ProcessInfo,
};
use crate::{
    formats::{Context, cells::Fault, conventions::SiteNames, json::Record, table::Source},
    model::{
        Run, Site,
        policy::{Entry, Installation, Policy},
        request::{Ask, Request},
        workload::JobName,
    },
    prometheus::Series,
    schedulers::conventions::Conventions,
};

const SLURM: &str = "slurm";

static CONVENTIONS: LazyLock<Conventions> = LazyLock::new(|| Conventions::parse(include_str!("conventions.toml")));

pub(super) struct Slurm;

/// A job of which only the id is known, as jobstats gives it.
pub(crate) fn job_by_id(id: &str) -> JobName {
    JobName::new(SLURM, id, SLURM)
}

impl Adapter for Slurm {
    fn name(&self) -> &'static str {
        SLURM
    }

    fn job_of_process(&self, process: &ProcessInfo, cgroups: &Cgroups, _: &str) -> Option<JobName> {
        Some(process::job(process, &cgroups.find(process::job_id)?, &process.owner()))
    }

    fn request(&self, ask: &Ask) -> Request {
        let text = format!("#SBATCH --gres=gpu:{}:{}", gres::gres_type(&ask.gpu.name, &ask.profile.name), ask.count);
        if !ask.names_model {
            return Request::new(SLURM, text, "`sinfo -o %G` shows how your site spells the type");
        }
        let text = format!("{text}\n#SBATCH --constraint={}", gres::feature(&ask.gpu.name));
        Request::new(SLURM, text, "`sinfo -o '%G %f'` shows how your site spells the type and the model")
    }

    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn job_in_labels(&self, series: &Series) -> Option<JobName> {
        let id = series.label(&["hpc_job", "jobid"]).filter(|id| *id != "0")?;
        Some(JobName::new(SLURM, id, series.label(&["userid"]).unwrap_or(SLURM)))
    }

    fn accounting_source(&self) -> Option<&'static str> {
        Some(sacct::SOURCE)
    }

    fn table_reader(&self, source: &Source) -> Option<TableReader> {
        sacct::wrote(source).then_some(sacct::read)
    }

    fn runs_in_json(&self, record: &Record, context: Context) -> Option<Result<Vec<Run>, Fault>> {
        sacct_json::read(record, context)
    }

    fn layout_formats(&self) -> &'static [LayoutFormat] {
        &[LayoutFormat { name: SLURM, write: gres::write }]
    }

    fn is_named_at_submission(&self, workload: &str, job_id: Option<&str>, names: &SiteNames) -> bool {
        policy::is_named_at_submission(workload, job_id, names)
    }

    fn keeps_model(&self, gpu: &str, profile: &str, site: &Site) -> bool {
        policy::keeps_model(gpu, profile, site)
    }

    fn make_space_in_policy(&self, _: &Entry, entries: &mut usize) -> Result<(), &'static str> {
        *entries += 1;
        if *entries > policy::MOST_ENTRIES { Err("the module is full of workloads that save more") } else { Ok(()) }
    }

    fn policy(&self, policy: &Policy, site: &Site, _: &Installation) -> Option<String> {
        Some(policy::write(policy, &site.spelling))
    }
}
