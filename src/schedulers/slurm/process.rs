//! Names a Slurm job.

use super::CONVENTIONS;
use crate::{
    model::workload::JobName,
    schedulers::{process::ProcessInfo, slurm::Slurm, traits::JobNaming},
};

const MAX_ANCESTORS: usize = 32;

fn number(text: &str) -> Option<String> {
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

pub(crate) fn job_id(cgroup: &[&str]) -> Option<String> {
    let below = &cgroup[cgroup.iter().position(|part| part.contains("slurm"))? + 1..];
    below
        .iter()
        .find_map(|part| match part.strip_prefix("job_") {
            Some(id) if id.parse::<u64>().is_ok() => Some(id.into()),
            _ => is_opaque_id(part).then(|| part.to_string()),
        })
}

/// `id` is from the cgroup. Where that is not the job's number, the title of the step's slurmstepd has it. The job's
/// own environment, which it controls, is the last resort.
pub(crate) fn job(process: &ProcessInfo, id: &str, owner: &str) -> JobName {
    let from_title = || {
        let ancestors =
            std::iter::successors(process.parent(), ProcessInfo::parent).take(MAX_ANCESTORS);
        let titled = ancestors.filter_map(|ancestor| {
            number(
                ancestor
                    .read("cmdline")
                    .strip_prefix("slurmstepd: [")?
                    .split('.')
                    .next()?,
            )
        });
        // The furthest, since a job could give one of its own processes such a title.
        titled.last()
    };
    let found = number(id)
        .or_else(from_title)
        .or_else(|| number(process.raw_variable("SLURM_JOB_ID")?));
    let name = process.variable("SLURM_JOB_NAME").unwrap_or_default();
    let job = Slurm.job_named(found.as_deref().unwrap_or(id), owner, &name);
    CONVENTIONS.label(job, |variable| process.variable(variable))
}
