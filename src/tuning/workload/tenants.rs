//! Runs that shared their device with other jobs. It knows nothing of who those jobs were.

use std::borrow::Cow;

use super::prevalence::prevails;
use crate::{
    model::{Run, counter::CounterSource},
    tuning::Sorted,
};

/// Whether a run had more than one client process. A run that does not give its clients has one.
fn has_several_clients(run: &Run) -> bool {
    run.clients.unwrap_or(1) > 1
}

/// Whether other jobs were on a run's device. With one client, the run's own record of sharing decides.
///
/// Several clients are other jobs only in a recorded run, which has a job id and a known source of counters. In a
/// benchmark, which lacks either, they are copies of the same job.
pub(crate) fn has_other_tenants(run: &Run) -> bool {
    if !has_several_clients(run) {
        return run.shares_device();
    }
    let source = run.counter_source.as_deref();
    run.job_id.is_some() && source.and_then(CounterSource::named).is_some()
}

/// Clears `clients` and `sharing` on each run whose several clients were other jobs, so that the run counts as one
/// process and not as a setting of its own. The run's fraction of the device is kept in `held_part`.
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

/// Returns the median fraction of a device that the workload had, over its runs that shared one with other jobs. None
/// unless the workload shares its device today.
pub(super) fn shared_part(runs: &[&Run]) -> Option<f64> {
    if !prevails(runs, has_other_tenants) {
        return None;
    }
    let shared = runs.iter().filter(|run| has_other_tenants(run));
    Some(Sorted::new(shared.map(|run| run.own_part()))?.median())
}
