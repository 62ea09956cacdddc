//! The runs of sessions and services, whose length and ending say nothing of their speed.

use std::borrow::Cow;

use super::Traits;
use crate::{
    model::{Kind, Outcome, Run, counter::Counter},
    tuning::{Sorted, evidence::load::is_partly_observed},
};

/// A session that has hardly worked so far may still come to.
const LEAST_WORKING_PART: f64 = 0.05;

/// The part of a session's whole time in which it works, if its idle time is known.
pub(super) fn working_part(runs: &[&Run], traits: &Traits) -> Option<f64> {
    if traits.kind != Kind::Session {
        return None;
    }
    let used = runs.iter().filter(|run| !run.left_gpu_unused());
    let known = used.filter_map(|run| Some((run.duration_s.get()?, run.idle_part()?)));
    let working = Sorted::new(known.clone().map(|(seconds, idle)| seconds * (1.0 - idle)))?.sum();
    let all = Sorted::new(known.map(|(seconds, _)| seconds))?.sum();
    (all > 0.0).then(|| (working / all).max(LEAST_WORKING_PART))
}

/// Makes it a run that is still going. Running out of memory stays what it is, and so does a benchmark's speed.
pub(super) fn forget_length(run: &mut Cow<Run>, traits: &Traits) {
    if run.outcome == Outcome::Oom || (run.outcome == Outcome::Running && !traits.leaves_gpu_unused)
    {
        return;
    }
    let run = run.to_mut();
    if run.throughput.get().or(run.latency_ms.get()).is_some() {
        run.duration_s = None.into();
        return;
    }
    let is_crash =
        run.outcome == Outcome::Failed && (traits.kind == Kind::Service || run.is_trial());
    if is_crash {
        return;
    }
    if traits.working_part.is_some() {
        scale_to_working_time(run);
    }
    run.observed_s = is_partly_observed(run).then_some(0.0).into();
    run.outcome = Outcome::Running;
}

/// An ended run has the means of its whole time, where a running one has those of its busy periods.
fn scale_to_working_time(run: &mut Run) {
    let Some(working) = run
        .idle_part()
        .map(|idle| 1.0 - idle)
        .filter(|working| *working > 0.0)
    else {
        return;
    };
    for counter in Counter::ALL {
        let reading = counter.column(run);
        *reading = reading.get().map(|mean| (mean / working).min(1.0)).into();
    }
}
