//! Runs that shared their device with other jobs. It knows nothing of who those jobs were.

use std::borrow::Cow;

use super::prevalence::prevails;
use crate::{
    model::{Run, counter::CounterSource},
    tuning::Sorted,
};

/// A run that does not give its clients is one process.
fn has_several_clients(run: &Run) -> bool {
    run.clients.unwrap_or(1) > 1
}

/// Whether other jobs were on a run's device.
///
/// In a benchmark, `clients` are copies of the job. In a recorded run, which has a job id and a known source of
/// counters, they are whoever else was on the device.
pub(crate) fn has_other_tenants(run: &Run) -> bool {
    if !has_several_clients(run) {
        return run.shares_device();
    }
    let source = run.counter_source.as_deref();
    run.job_id.is_some() && source.and_then(CounterSource::named).is_some()
}

/// Makes one process of each run whose clients are other jobs, since those are no part of its setting.
/// The run keeps its part of the device.
pub(super) fn take_out_of_settings(runs: &mut [Cow<Run>]) {
    for run in runs {
        if has_several_clients(run) && has_other_tenants(run) {
            let run = run.to_mut();
            run.held_part = run.own_part().into();
            run.clients = None;
            run.sharing = None;
        }
    }
}

/// The workload's median part of the devices that it shares. None unless sharing is what it does today.
pub(super) fn shared_part(runs: &[&Run]) -> Option<f64> {
    if !prevails(runs, has_other_tenants) {
        return None;
    }
    let shared = runs.iter().filter(|run| has_other_tenants(run));
    Some(Sorted::new(shared.map(|run| run.own_part()))?.median())
}
