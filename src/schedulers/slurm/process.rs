//! Names the Slurm job of a process, from /proc alone. It never asks slurmctld.

use super::CONVENTIONS;
use crate::{
    model::workload::JobName,
    schedulers::{process::ProcessInfo, slurm::Slurm, traits::JobNaming},
};

const MAX_ANCESTORS: usize = 32;

/// None for a text that is no number.
fn job_number(text: &str) -> Option<String> {
    text.parse::<u64>().ok().map(|id| id.to_string())
}

/// From Slurm 26.05, a job's cgroup has an opaque id such as `sEKNKTV3WPV500`.
fn is_opaque_id(part: &str) -> bool {
    let is_id = |id: &str| {
        id.len() == 13
            && id
                .bytes()
                .all(|b| b.is_ascii_digit() || b.is_ascii_uppercase())
    };
    part.strip_prefix('s').is_some_and(is_id)
}

/// Returns the job's number or opaque id in a cgroup path. None for a path that is not a Slurm job's.
pub(crate) fn job_id(cgroup: &[&str]) -> Option<String> {
    let slurm_at = cgroup.iter().position(|part| part.contains("slurm"))?;
    for part in &cgroup[slurm_at + 1..] {
        if let Some(id) = part.strip_prefix("job_")
            && id.parse::<u64>().is_ok()
        {
            return Some(id.into());
        }
        if is_opaque_id(part) {
            return Some(part.to_string());
        }
    }
    None
}

/// Reads the job's number from a title such as `slurmstepd: [42.batch]`. None for any other process.
fn number_in_title(process: &ProcessInfo) -> Option<String> {
    let title = process.read("cmdline");
    job_number(title.strip_prefix("slurmstepd: [")?.split('.').next()?)
}

/// Returns the number of a job whose cgroup has `cgroup_id`. None if that id is opaque and nothing else has the number.
fn find_job_number(process: &ProcessInfo, cgroup_id: &str) -> Option<String> {
    if let Some(number) = job_number(cgroup_id) {
        return Some(number);
    }
    // The furthest ancestor counts, since a job could give one of its own processes such a title.
    let ancestors =
        std::iter::successors(process.parent(), ProcessInfo::parent).take(MAX_ANCESTORS);
    if let Some(number) = ancestors
        .filter_map(|ancestor| number_in_title(&ancestor))
        .last()
    {
        return Some(number);
    }
    // The job controls its own environment, so that is the last resort.
    job_number(process.raw_variable("SLURM_JOB_ID")?)
}

/// Names a process's job. `cgroup_id` is what [`job_id`] found.
pub(crate) fn job(process: &ProcessInfo, cgroup_id: &str, owner: &str) -> JobName {
    let number = find_job_number(process, cgroup_id);
    let name = process.variable("SLURM_JOB_NAME").unwrap_or_default();
    let job = Slurm.job_named(number.as_deref().unwrap_or(cgroup_id), owner, &name);
    CONVENTIONS.label(job, |variable| process.variable(variable))
}
