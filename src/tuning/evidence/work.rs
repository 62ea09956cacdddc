//! How much work a run of a workload does, where its runs differ in that.

use itertools::Itertools;

use super::{Evidence, current::preferring};
use crate::model::{Outcome, Run};

/// The most work among the last few runs, so that one crash or smoke test does not shrink the job.
pub(crate) fn usual_work(runs: &[&Run]) -> Option<f64> {
    const LAST_FEW: usize = 5;
    let dated = |outcome| {
        let alike = runs.iter().filter(move |run| run.outcome == outcome);
        alike
            .filter_map(|run| Some((run.started_at, run.work.get()?.to_bits())))
            .k_largest(LAST_FEW)
    };
    let completed = dated(Outcome::Ok).collect_vec();
    let since = completed.last().and_then(|run| run.0);
    let others = [Outcome::Unknown, Outcome::Timeout, Outcome::Running]
        .into_iter()
        .flat_map(dated);
    others
        .filter(|run| run.0 >= since)
        .chain(completed)
        .map(|run| f64::from_bits(run.1))
        .reduce(f64::max)
}

/// The runs that have `work`: the real ones, or else the trials.
pub(crate) fn with_work<'a>(evidence: &Evidence<'a>) -> Vec<&'a Run> {
    let sized = evidence
        .all()
        .filter(|run| run.work.get().is_some() && run.outcome.did_work());
    preferring(&sized.collect_vec(), |run| !run.is_trial())
}
