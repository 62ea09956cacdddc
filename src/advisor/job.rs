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

/// Returns every attempt with this id, the latest first. Undated attempts come last.
pub(crate) fn attempts_of_job<'a>(analysis: &'a Analysis, id: &str) -> Vec<JobAttempt<'a>> {
    let id = id.trim();
    if id.is_empty() {
        return Vec::new();
    }
    let with_its_workload = |run: Run| {
        let mut all = analysis.decided_workloads.iter();
        let decided = all.find(|decided| decided.is_of(&run.workload, &run.gpu))?;
        Some(JobAttempt { run, decided })
    };
    analysis
        .workloads
        .iter()
        .flat_map(|workload| workload.runs_of_job(id))
        .sorted_by_key(|run| (Reverse(run.start_or_oldest()), run.cluster.clone()))
        .filter_map(with_its_workload)
        .collect()
}

/// Answers for the latest attempt with this id. Fails if there is none, or if pods of several namespaces have that name.
/// `renewals` is None where no history could say whether a policy is installed.
pub(crate) fn explain_job(
    analysis: &Analysis,
    id: &str,
    renewals: Option<&[Renewal]>,
    pauses: &[Pause],
) -> Result<JobAnswer> {
    let attempts = attempts_of_job(analysis, id);
    let Some((latest, earlier)) = attempts.split_first() else {
        return Err(Error::NotFound(format!(
            "no GPU job has the id {id:?}. A job is known a few minutes after its start. Give a task of an array as \
             36_5, and a pod as namespace/name"
        )));
    };
    let full_ids = attempts
        .iter()
        .filter_map(|attempt| attempt.run.job_id.as_deref())
        .filter(|full_id| full_id.contains('/'))
        .sorted()
        .dedup()
        .collect_vec();
    if full_ids.len() > 1 {
        let full_ids = show_some(full_ids.into_iter(), ", ");
        return Err(Error::Usage(format!(
            "several pods have the name {id:?}; give one of {full_ids}"
        )));
    }
    let policy = PolicyToday {
        renewals,
        pause: pause_of(pauses)(latest.decided),
    };
    Ok(JobAnswer::of(latest, earlier, &policy))
}
