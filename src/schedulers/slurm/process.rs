//! Names a Slurm job.

use crate::{
    model::workload::{JobName, NamedBy, SLURM, stable},
    schedulers::process::ProcessInfo,
};

const MAX_ANCESTORS: usize = 32;

fn number(text: &str) -> Option<String> {
    text.parse::<u64>().ok().map(|id| id.to_string())
}

/// `id` is from the cgroup. Where that is not the job's number, the title of the step's slurmstepd has it. The job's
/// own environment, which it controls, is the last resort.
pub(crate) fn job(process: &ProcessInfo, id: &str, owner: &str) -> JobName {
    let from_title = || {
        let ancestors = std::iter::successors(process.parent(), ProcessInfo::parent).take(MAX_ANCESTORS);
        let titled = ancestors
            .filter_map(|ancestor| number(ancestor.read("cmdline").strip_prefix("slurmstepd: [")?.split('.').next()?));
        // The furthest, since a job could give one of its own processes such a title.
        titled.last()
    };
    let found = number(id).or_else(from_title).or_else(|| number(process.raw_variable("SLURM_JOB_ID")?));
    let name = process.variable("SLURM_JOB_NAME").unwrap_or_default();
    JobName::new(SLURM, found.as_deref().unwrap_or(id), owner).named(stable(&name), NamedBy::Job)
}
