//! Before the steps: tells what a workload is, and turns its recorded runs into those that it is sized by.
//!
//! It knows nothing of forecasts, and changes no recorded run. Hours are always counted from the runs as recorded.

mod attempts;
mod chains;
pub(super) mod idleness;
mod kind;
mod odd_runs;
mod open_ended;
mod prevalence;
mod replicas;
mod siblings;
mod tenants;
#[cfg(test)]
mod tests;
mod time_limits;
mod unread;
mod unused_gpus;

use std::borrow::Cow;

use itertools::Itertools;
pub(crate) use tenants::has_other_tenants;
pub(super) use time_limits::TightestLimit;

use crate::{
    hardware::Gpu,
    model::{Kind, Reason, Run, Target},
    tuning::advice::UnusedGpus,
};

/// What holds for a workload as a whole.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WorkloadTraits {
    pub kind: Kind,
    /// Whether no run that was read touched its GPU.
    pub leaves_gpu_unused: bool,
    pub unused_gpus: Option<UnusedGpus>,
    /// Whether its pods start and end together, and may so be one distributed job.
    pub runs_together: bool,
    /// The workload's part of a device that it shares with other jobs. None if it mostly has its device to itself.
    pub shared_part: Option<f64>,
    /// The part of a session's time in which it works. None for another kind, or if its idle time is unknown.
    pub working_part: Option<f64>,
    /// Whether some of its jobs were requeued, retried or resumed.
    pub takes_several_attempts: bool,
    /// None if no job ended within a time limit, or its runs have a fixed length.
    pub tightest_limit: Option<TightestLimit>,
    /// How many runs are too unlike the others to size it by.
    pub odd_runs: usize,
    pub unread: Option<Reason>,
}

impl WorkloadTraits {
    /// Whether a slower device would make the workload's runs no longer.
    pub fn has_fixed_length(&self) -> bool {
        self.kind.is_open_ended() || self.leaves_gpu_unused
    }
}

/// One workload on one GPU model, with its runs made ready for sizing.
pub(crate) struct PreparedWorkload<'a> {
    pub traits: WorkloadTraits,
    /// A run is copied only if it has to be changed.
    runs: Vec<Cow<'a, Run>>,
}

impl<'a> PreparedWorkload<'a> {
    /// Works out a workload's traits from its `recorded` runs, and prepares those for sizing. Odd runs are set aside.
    /// If a slower device would not make the runs longer, their lengths are made not to count as speeds. Otherwise each
    /// job's attempts are joined into one run.
    ///
    /// `from_file` is the workload's entry in the targets file, if it has one. A kind that it gives overrides what the
    /// runs show.
    pub fn new(gpu: &Gpu, recorded: &[&'a Run], from_file: Option<&Target>) -> Self {
        let mut runs = recorded.iter().copied().map(Cow::Borrowed).collect_vec();
        let unused_gpus = unused_gpus::of(recorded);
        if unused_gpus.is_some_and(|unused| unused.needed == 1) {
            unused_gpus::narrow_to_one_device(&mut runs);
        }
        let odd_widths = odd_runs::set_aside_odd_widths(&mut runs);

        let given_kind = from_file.and_then(|target| target.kind);
        let mut traits = WorkloadTraits {
            leaves_gpu_unused: idleness::leaves_gpu_unused(recorded),
            unused_gpus,
            odd_runs: odd_widths,
            unread: unread::reason_among(recorded),
            ..traits_of_deployment(&borrowed(&runs), given_kind)
        };
        tenants::take_out_of_settings(&mut runs);

        if traits.has_fixed_length() {
            traits.working_part = open_ended::working_part(recorded, traits.kind);
            for run in &mut runs {
                open_ended::forget_length(run, &traits);
            }
        } else {
            traits.tightest_limit =
                time_limits::tightest_limit(gpu, attempts::time_to_cover(&runs));
            attempts::leave_out_lost_time(&mut runs);
            traits.takes_several_attempts = attempts::join(&mut runs);
            traits.odd_runs += odd_runs::set_aside_short_tries(&mut runs);
        }
        Self { traits, runs }
    }

    /// The runs that the workload is sized by.
    pub fn runs(&self) -> Vec<&Run> {
        borrowed(&self.runs)
    }
}

/// Returns traits with only these set: the workload's kind, whether its pods run together, and its fraction of a shared
/// device. Without a `given_kind`, the kind is told from the runs.
fn traits_of_deployment(runs: &[&Run], given_kind: Option<Kind>) -> WorkloadTraits {
    WorkloadTraits {
        kind: given_kind.unwrap_or_else(|| kind::of(runs)),
        // By giving a kind, the owner has said whether the pods are independent.
        runs_together: given_kind.is_none() && siblings::run_together(runs),
        shared_part: tenants::shared_part(runs),
        ..WorkloadTraits::default()
    }
}

fn borrowed<'a>(runs: &'a [Cow<Run>]) -> Vec<&'a Run> {
    runs.iter().map(AsRef::as_ref).collect()
}
