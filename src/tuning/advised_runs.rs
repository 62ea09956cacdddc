//! Which runs the advice is about, and what an earlier move has freed.
//! It knows nothing of hours or periods: `usage` counts those.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::{advice::Advice, evidence::current::DeployedFilter, workload::has_other_tenants};
use crate::{
    hardware::{Gpu, Size},
    model::{Outcome, Run, Setting},
};

/// So many runs in a row on a slice are no longer chance. It is a judgement.
const STAYED_RUNS: usize = 5;

/// Returns the `recorded` runs that the advice is about: those on one device of this `size`, at this `setting`. Trials
/// and undated crashes are left out, unless there is nothing else.
pub(super) fn advised_runs<'r>(
    gpu: &Gpu,
    size: Size,
    setting: Setting,
    recorded: &[&'r Run],
) -> Vec<&'r Run> {
    let filter = AdvisedFilter::among(recorded, gpu, size, setting);
    let runs = recorded.iter().copied();
    runs.filter(|run| filter.keeps(run)).collect()
}

/// Whether a run was on one device of this `size`, at this `setting`. False for a profile that the catalog lacks. A run
/// that shared its device with other jobs matches any setting, since its count of clients includes those jobs.
fn is_on_size_and_setting(run: &Run, gpu: &Gpu, size: Size, setting: Setting) -> bool {
    gpu.size_named(&run.profile) == Some(size)
        && !run.spans_gpus()
        && (run.setting() == setting || has_other_tenants(run))
}

/// Tells whether a run is one of a workload's [`advised_runs`].
struct AdvisedFilter<'a> {
    gpu: &'a Gpu,
    size: Size,
    setting: Setting,
    deployed: DeployedFilter,
}

impl<'a> AdvisedFilter<'a> {
    /// Builds the filter for one size and setting. The `recorded` runs there decide whether trials and undated crashes
    /// are left out: they are kept only if there is nothing else.
    fn among(recorded: &[&Run], gpu: &'a Gpu, size: Size, setting: Setting) -> Self {
        let runs = recorded.iter().copied();
        let alike = runs.filter(|run| is_on_size_and_setting(run, gpu, size, setting));
        Self {
            gpu,
            size,
            setting,
            deployed: DeployedFilter::among(alike),
        }
    }

    /// Whether a run is on the filter's size and setting, and shows how the workload is deployed.
    fn keeps(&self, run: &Run) -> bool {
        is_on_size_and_setting(run, self.gpu, self.size, self.setting) && self.deployed.keeps(run)
    }
}

/// What a workload's advice means for each of its recorded runs.
pub(crate) struct AdvisedRuns<'a> {
    advice: &'a Advice,
    /// None for a workload that cannot be sized.
    filter: Option<AdvisedFilter<'a>>,
    /// The start of the first real run on the profile that slowdown is measured against. None if no such run is dated.
    first_on_reference: Option<i64>,
    /// The stretches in which the owner is known to have asked for a smaller profile.
    owners_moves: Vec<SliceStretch>,
}

impl<'a> AdvisedRuns<'a> {
    /// Works out from the `recorded` runs which of them the advice is about, and when the workload moved to a smaller
    /// profile. If the advice has no setting, or a current profile that the catalog lacks, it is about every run.
    pub fn new(gpu: &'a Gpu, advice: &'a Advice, recorded: &[&Run]) -> Self {
        let filter = match (gpu.size_named(&advice.current_profile), advice.setting) {
            (Some(size), Some(setting)) => Some(AdvisedFilter::among(recorded, gpu, size, setting)),
            _ => None,
        };
        Self {
            advice,
            filter,
            first_on_reference: first_start_on_reference(advice, recorded),
            owners_moves: owners_moves(advice, recorded),
        }
    }

    /// Whether the advice is about this recorded run. For a workload that cannot be sized, it is about all of them.
    pub fn is_advised(&self, run: &Run) -> bool {
        match &self.filter {
            Some(filter) => filter.keeps(run),
            None => true,
        }
    }

    /// Returns the GPU time that a run saved by being on a smaller profile than the workload's reference (the largest
    /// it has worked on), as a multiple of the GPU time that the run held. A job that was killed for memory or time
    /// gives -1, and one that failed gives 0, unless the workload's runs last as long on any profile.
    ///
    /// Returns None for a trial, an undated run, a run that is not both later and smaller than the first on the
    /// reference, and one that neither a policy nor a known move by its owner put there.
    pub fn saved_part(&self, run: &Run) -> Option<f64> {
        let started_at = run.started_at?;
        if run.is_trial_or_unstarted() || started_at <= self.first_on_reference? {
            return None;
        }
        let is_owners_move = self
            .owners_moves
            .iter()
            .any(|stretch| stretch.starts.contains(&started_at));
        if !run.is_marked() && !is_owners_move {
            return None;
        }
        let advice = self.advice;
        let before = advice.candidate(advice.reference_profile.as_deref()?)?;
        let now = advice.candidate(&run.profile)?;
        if now.share >= before.share {
            return None;
        }
        if advice.has_fixed_length() {
            return Some(before.share / now.share - 1.0);
        }
        Some(match run.outcome {
            // The job has to be run again, so all of its hours are lost.
            Outcome::Oom | Outcome::Timeout => -1.0,
            Outcome::Failed => 0.0,
            Outcome::Ok | Outcome::Unknown | Outcome::Running => {
                before.share / (now.share * now.slowdown) - 1.0
            }
        })
    }
}

/// Returns the start of the first run on the profile that slowdown is measured against, trials aside. None if there is
/// no such profile, or no such run is dated.
fn first_start_on_reference(advice: &Advice, recorded: &[&Run]) -> Option<i64> {
    let reference = advice.reference_profile.as_deref()?;
    recorded
        .iter()
        .filter(|run| run.profile == reference && !run.is_trial_or_unstarted())
        .filter_map(|run| run.started_at)
        .min()
}

/// An owner's consecutive runs on profiles that are smaller than the workload's reference.
struct SliceStretch {
    /// From the start of the first run to that of the last, in epoch milliseconds.
    starts: RangeInclusive<i64>,
    runs: usize,
    /// Whether the first run was in the partition of the run on the reference before it. False if either is unknown.
    kept_partition: bool,
    /// Whether the last run had no failure, and a run on the reference followed all the same.
    went_back_unprompted: bool,
}

/// Returns the stretches on smaller profiles that the owner chose. Empty if the advice has no reference profile.
///
/// A job that asks for any GPU may get a slice by chance, and the records do not say what it asked for. There are two
/// signs of chance: the stretch kept its partition, or the workload has at some time gone back unprompted after only a
/// few runs. With either sign, a stretch counts only if it has [`STAYED_RUNS`] runs.
fn owners_moves(advice: &Advice, recorded: &[&Run]) -> Vec<SliceStretch> {
    let Some(reference) = advice
        .reference_profile
        .as_deref()
        .and_then(|name| advice.candidate(name))
    else {
        return Vec::new();
    };
    if recorded.iter().all(|run| run.profile == reference.profile) {
        return Vec::new();
    }
    let mut stretches = stretches_below(reference.share, advice, recorded);
    let goes_back_and_forth = stretches
        .iter()
        .any(|stretch| stretch.went_back_unprompted && stretch.runs < STAYED_RUNS);
    stretches.retain(|stretch| {
        stretch.runs >= STAYED_RUNS || !(stretch.kept_partition || goes_back_and_forth)
    });
    stretches
}

/// Returns every stretch of runs on less than `share` of a GPU, oldest first. Trials, undated runs, runs that a policy
/// placed and runs on a profile without an estimate are ignored.
fn stretches_below(share: f64, advice: &Advice, recorded: &[&Run]) -> Vec<SliceStretch> {
    let owners_runs = recorded
        .iter()
        .filter(|run| !run.is_marked() && !run.is_trial_or_unstarted())
        .filter_map(|run| {
            Some(OwnersRun {
                run,
                started_at: run.started_at?,
                is_on_less: advice.candidate(&run.profile)?.share < share,
            })
        })
        .sorted_unstable_by_key(|each| {
            (
                each.started_at,
                &each.run.profile,
                each.run.outcome,
                &each.run.partition,
            )
        })
        .collect_vec();

    let mut stretches = Vec::new();
    let mut partition_of_reference = None;
    let mut groups = owners_runs
        .chunk_by(|a, b| a.is_on_less == b.is_on_less)
        .peekable();
    while let Some(group) = groups.next() {
        let first = &group[0];
        let last = &group[group.len() - 1];
        if !first.is_on_less {
            partition_of_reference = last.run.partition.as_ref();
            continue;
        }
        let has_failed = matches!(
            last.run.outcome,
            Outcome::Failed | Outcome::Oom | Outcome::Timeout
        );
        stretches.push(SliceStretch {
            starts: first.started_at..=last.started_at,
            runs: group.len(),
            kept_partition: partition_of_reference.is_some()
                && first.run.partition.as_ref() == partition_of_reference,
            went_back_unprompted: groups.peek().is_some() && !has_failed,
        });
    }
    stretches
}

/// A dated run whose request was its owner's own.
struct OwnersRun<'a> {
    run: &'a Run,
    started_at: i64,
    is_on_less: bool,
}
