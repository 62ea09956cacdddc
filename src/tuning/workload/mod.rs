//! Before the steps: tells what a workload is, and turns its recorded runs into those that it is sized by.
//!
//! Hours are always counted from the runs as they were recorded.

mod attempts;
pub(super) mod idleness;
mod kind;
mod odd_runs;
mod open_ended;
mod siblings;
#[cfg(test)]
mod tests;
mod time_limits;
mod unread;

use std::borrow::Cow;

use itertools::Itertools;
pub(super) use time_limits::TightestLimit;
pub(super) use unread::Unread;

use super::evidence::{load::is_partly_observed, seconds};
use crate::{
    hardware::Gpu,
    model::{Kind, Outcome, Run, Target, counter::CounterSource},
    tuning::lists::Sorted,
};

/// What holds for a workload as a whole.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Traits {
    pub kind: Kind,
    /// Whether no run that was read touched its GPU.
    pub leaves_gpu_unused: bool,
    /// Whether its pods start and end together, and may so be one distributed job.
    pub runs_together: bool,
    /// Its part of a device that it shares with other jobs.
    pub shared_part: Option<f64>,
    /// The part of a session's time in which it works.
    pub working_part: Option<f64>,
    /// Whether some of its jobs were requeued, retried or resumed.
    pub takes_several_attempts: bool,
    pub tightest_limit: Option<TightestLimit>,
    /// How many runs are too unlike the others to size it by.
    pub odd_runs: usize,
    pub unread: Option<Unread>,
}

impl Traits {
    /// Whether a slower device would make its runs no longer.
    pub fn has_fixed_length(&self) -> bool {
        self.kind.is_open_ended() || self.leaves_gpu_unused
    }
}

/// One workload on one GPU model.
pub(crate) struct Workload<'a> {
    pub traits: Traits,
    runs: Vec<Cow<'a, Run>>,
}

impl<'a> Workload<'a> {
    pub fn new(gpu: &Gpu, recorded: &[&'a Run], from_file: Option<&Target>) -> Self {
        let given_kind = from_file.and_then(|target| target.kind);
        let mut runs = recorded.iter().copied().map(Cow::Borrowed).collect_vec();

        let odd_widths = odd_runs::set_aside_odd_widths(&mut runs);
        let mut traits = Traits {
            kind: given_kind.unwrap_or_else(|| kind::of(&borrowed(&runs))),
            leaves_gpu_unused: leaves_gpu_unused(recorded),
            runs_together: given_kind.is_none() && siblings::run_together(&borrowed(&runs)),
            shared_part: shared_part(&borrowed(&runs)),
            odd_runs: odd_widths,
            unread: Unread::among(recorded),
            ..Traits::default()
        };
        runs.iter_mut()
            .filter(|run| run.clients > Some(1) && has_other_tenants(run))
            .for_each(|run| as_if_alone(run.to_mut()));
        if traits.has_fixed_length() {
            traits.working_part = open_ended::working_part(recorded, &traits);
            runs.iter_mut()
                .for_each(|run| open_ended::forget_length(run, &traits));
        } else {
            traits.tightest_limit = time_limits::tightest(gpu, attempts::stretches(&runs));
            attempts::leave_out_lost_time(&mut runs);
            traits.takes_several_attempts = attempts::join(&mut runs);
            traits.odd_runs += odd_runs::set_aside_short_tries(&mut runs);
        }
        Self { traits, runs }
    }

    pub fn runs(&self) -> Vec<&Run> {
        borrowed(&self.runs)
    }
}

fn borrowed<'a>(runs: &'a [Cow<Run>]) -> Vec<&'a Run> {
    runs.iter().map(AsRef::as_ref).collect()
}

fn leaves_gpu_unused(runs: &[&Run]) -> bool {
    let shows_use = |run: &Run| {
        let readings = [
            run.memory_used_mib,
            run.gr_engine_active,
            run.sm_active,
            run.throughput,
        ];
        run.outcome == Outcome::Oom || readings.iter().any(|reading| reading.get() > Some(0.0))
    };
    runs.iter()
        .all(|run| run.left_gpu_unused() || !shows_use(run))
        && runs
            .iter()
            .any(|run| run.left_gpu_unused() && !is_partly_observed(run))
}

/// In a benchmark, `clients` are copies of the job. In a recorded run they are whoever else was on the device.
pub(crate) fn has_other_tenants(run: &Run) -> bool {
    if run.clients <= Some(1) {
        return run.shares_device();
    }
    run.job_id.is_some()
        && run
            .counter_source
            .as_deref()
            .and_then(CounterSource::named)
            .is_some()
}

/// The other tenants are no part of its setting.
fn as_if_alone(run: &mut Run) {
    run.held_part = run.own_part().into();
    (run.clients, run.sharing) = (None, None);
}

fn shared_part(runs: &[&Run]) -> Option<f64> {
    if !odd_runs::prevails(runs, has_other_tenants) {
        return None;
    }
    let shared = runs.iter().filter(|run| has_other_tenants(run));
    Sorted::new(shared.map(|run| run.own_part())).map(|parts| parts.median())
}
