//! Which runs the advice is about, and what an earlier move has freed. `usage` counts the hours.

use itertools::Itertools;

use super::{advice::Advice, evidence::current::deployed, workload::has_other_tenants};
use crate::{
    hardware::{Gpu, Size},
    model::{Outcome, Run, Setting},
};

/// Of the `recorded` runs, those that advice is about: on one device of the current size, at the current setting.
pub(super) fn advised_runs<'r>(
    gpu: &Gpu,
    size: Size,
    setting: Setting,
    recorded: &[&'r Run],
) -> Vec<&'r Run> {
    let is_alike =
        |run: &&Run| !run.spans_gpus() && (run.setting() == setting || has_other_tenants(run));
    let by_profile = recorded.chunk_by(|a, b| a.profile == b.profile);
    let on_size = by_profile
        .filter(|runs| gpu.size_named(&runs[0].profile) == Some(size))
        .flatten();
    deployed(&on_size.copied().filter(is_alike).collect_vec())
}

pub(crate) struct AdvisedRuns<'a> {
    /// None for a workload that cannot be sized, of which all runs count.
    advised: Option<foldhash::HashSet<*const Run>>,
    pub past: PastMoves<'a>,
}

/// What a workload's moves to smaller profiles have freed.
pub(crate) struct PastMoves<'a> {
    advice: &'a Advice,
    /// The start of its first run on the profile that slowdown is measured against.
    first_on_reference: Option<i64>,
}

impl<'a> AdvisedRuns<'a> {
    pub fn new(gpu: &Gpu, advice: &'a Advice, recorded: &[&Run]) -> Self {
        let current = gpu.size_named(&advice.current_profile).zip(advice.setting);
        let advised = current.map(|(size, setting)| advised_runs(gpu, size, setting, recorded));
        let advised = advised.map(|runs| runs.into_iter().map(std::ptr::from_ref).collect());
        Self {
            advised,
            past: PastMoves::new(advice, recorded),
        }
    }

    pub fn is_advised(&self, run: &Run) -> bool {
        self.advised
            .as_ref()
            .is_none_or(|advised| advised.contains(&std::ptr::from_ref(run)))
    }
}

impl<'a> PastMoves<'a> {
    pub fn new(advice: &'a Advice, recorded: &[&Run]) -> Self {
        let is_on_reference =
            |run: &Run| Some(run.profile.as_str()) == advice.reference_profile.as_deref();
        let starts = recorded.iter().filter_map(|run| {
            run.started_at
                .filter(|_| is_on_reference(run) && !run.is_trial())
        });
        Self {
            advice,
            first_on_reference: starts.min(),
        }
    }

    /// For a run on less than the workload once had: the hours that this freed, as a multiple of those that it held.
    pub fn saved_part(&self, run: &Run) -> Option<f64> {
        if run.is_trial() || run.started_at? <= self.first_on_reference? {
            return None;
        }
        let (before, now) = (
            self.advice
                .candidate(self.advice.reference_profile.as_deref()?)?,
            self.advice.candidate(&run.profile)?,
        );
        if now.share >= before.share {
            return None;
        }
        Some(match run.outcome {
            _ if self.advice.has_fixed_length() => before.share / now.share - 1.0,
            // It has to be run again.
            Outcome::Oom | Outcome::Timeout => -1.0,
            Outcome::Failed => 0.0,
            _ => before.share / (now.share * now.slowdown) - 1.0,
        })
    }
}
