//! Finds a job by the id that its owner knows, and answers for it. It has no words of its own but for errors.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Analysis, pause_of};
use crate::{
    error::{Error, Result},
    model::{Run, display::show_some, pause::Pause, renewal::Renewal},
    report::{
        job::JobAttempt,
        job_answer::{JobAnswer, PolicyToday},
    },
};

/// Returns each of `runs` with what was decided of its workload, the latest first. Undated runs come last.
pub(super) fn latest_first(
    analysis: &Analysis,
    runs: impl Iterator<Item = Run>,
) -> impl Iterator<Item = JobAttempt<'_>> {
    let with_its_workload = |run: Run| {
        let mut all = analysis.decided_workloads.iter();
        let decided = all.find(|decided| decided.is_of(&run.workload, &run.gpu))?;
        Some(JobAttempt { run, decided })
    };
    runs.sorted_by_key(|run| (Reverse(run.start_or_oldest()), run.cluster.clone()))
        .filter_map(with_its_workload)
}

/// Returns every attempt with this id, the latest first.
fn attempts_of_job<'a>(analysis: &'a Analysis, id: &str) -> Vec<JobAttempt<'a>> {
    let id = id.trim();
    if id.is_empty() {
        return Vec::new();
    }
    let runs = analysis
        .workloads
        .iter()
        .flat_map(|workload| workload.runs_of_job(id));
    latest_first(analysis, runs).collect()
}

/// Which job is asked about.
#[derive(clap::Args)]
pub(crate) struct JobQuery {
    /// The id that the job's owner knows, such as 4711, 36_5, or namespace/pod
    #[arg(long)]
    pub id: String,
    /// The job's user or namespace, where the jobs of several have its id
    #[arg(long)]
    pub owner: Option<String>,
}

/// A run that names no owner belongs to the start of its workload's name.
fn owner_of(run: &Run) -> &str {
    let start_of_name = || run.workload.split('/').next().unwrap_or("");
    run.owner.as_deref().unwrap_or_else(start_of_name)
}

/// Answers for the latest attempt with the id. Fails if there is none, or if the jobs of several owners have that id, as
/// on two clusters. `renewals` is None where no history could say whether a policy is installed.
pub(crate) fn explain_job(
    analysis: &Analysis,
    JobQuery { id, owner }: &JobQuery,
    renewals: Option<&[Renewal]>,
    pauses: &[Pause],
) -> Result<JobAnswer> {
    let mut attempts = attempts_of_job(analysis, id);
    if let Some(owner) = owner {
        attempts.retain(|attempt| owner_of(&attempt.run) == owner);
    }
    let Some((latest, earlier)) = attempts.split_first() else {
        return Err(Error::NotFound(format!(
            "no GPU job has the id {id:?}. A job is known a few minutes after its start. Give a task of an array as \
             36_5, and a pod as namespace/name"
        )));
    };
    let owners = attempts.iter().map(|attempt| owner_of(&attempt.run));
    let owners = owners.sorted().dedup().collect_vec();
    if owners.len() > 1 {
        let owners = show_some(owners.into_iter(), ", ");
        return Err(Error::Usage(format!(
            "the jobs of several owners have the id {id:?}; give --owner with one of {owners}"
        )));
    }
    let policy = PolicyToday {
        renewals,
        pause: pause_of(pauses)(latest.decided),
    };
    Ok(JobAnswer::of(latest, earlier, &policy))
}
