//! What the advice would free of each run's hours, and what an earlier move has freed. Every total comes from here.

use itertools::Itertools;

use super::{
    codes::{Code, Verdict},
    evidence::current::deployed,
    report::Recommendation,
    workload::has_other_tenants,
};
use crate::{
    hardware::{Gpu, Size},
    model::{Outcome, Run, Setting},
};

/// Of the `recorded` runs, those that advice is about: on one device of the current size, at the current setting.
pub(super) fn advised_runs<'r>(gpu: &Gpu, size: Size, setting: Setting, recorded: &[&'r Run]) -> Vec<&'r Run> {
    let is_alike = |run: &&Run| {
        gpu.size_named(&run.profile) == Some(size)
            && !run.spans_gpus()
            && (run.setting() == setting || has_other_tenants(run))
    };
    deployed(&recorded.iter().copied().filter(is_alike).collect_vec())
}

pub(crate) struct Ledger<'a> {
    advice: &'a Recommendation,
    advised: foldhash::HashSet<*const Run>,
    /// The start of its first run on the profile that slowdown is measured against.
    first_on_reference: Option<i64>,
}

impl<'a> Ledger<'a> {
    pub fn new(gpu: &Gpu, advice: &'a Recommendation, recorded: &[&Run]) -> Self {
        let changing =
            gpu.size_named(&advice.current_profile).zip(advice.setting).filter(|_| advice.verdict != Verdict::Keep);
        let advised = changing.map(|(size, setting)| advised_runs(gpu, size, setting, recorded)).unwrap_or_default();
        let on_reference =
            recorded.iter().filter(|run| Some(run.profile.as_str()) == advice.reference_profile.as_deref());
        Self {
            advice,
            advised: advised.into_iter().map(std::ptr::from_ref).collect(),
            first_on_reference: on_reference.filter(|run| !run.is_trial()).filter_map(|run| run.started_at).min(),
        }
    }

    /// The part of a run's hours that the advice would have freed. It is negative where the advice costs more.
    pub fn savable_part(&self, run: &Run) -> f64 {
        self.advice.savings.part_saved.filter(|_| self.advised.contains(&std::ptr::from_ref(run))).unwrap_or(0.0)
    }

    /// For a run on less than the workload once had: the hours that this freed, as a multiple of those that it held.
    pub fn saved_part(&self, run: &Run) -> Option<f64> {
        let (before, now) =
            (self.advice.candidate(self.advice.reference_profile.as_deref()?)?, self.advice.candidate(&run.profile)?);
        if now.share >= before.share || run.is_trial() || run.started_at? <= self.first_on_reference? {
            return None;
        }
        let has_fixed_length = self.advice.kind.is_open_ended() || self.advice.has(Code::GpuUnused);
        Some(match run.outcome {
            _ if has_fixed_length => before.share / now.share - 1.0,
            // It has to be run again.
            Outcome::Oom | Outcome::Timeout => -1.0,
            Outcome::Failed => 0.0,
            _ => before.share / (now.share * now.slowdown) - 1.0,
        })
    }
}
