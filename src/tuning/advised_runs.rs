//! Which runs the advice is about, and what an earlier move has freed.
//! It knows nothing of hours or periods: `usage` counts those.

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
    /// The owner's runs on less that started after this are a move. None if the owner is not known to have moved.
    moved_by_owner_after: Option<i64>,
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
            moved_by_owner_after: moved_by_owner_after(advice, recorded),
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
        if run.is_trial() || run.started_at? <= self.first_on_reference? {
            return None;
        }
        if run.policy.is_none() && run.started_at? <= self.moved_by_owner_after? {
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
        .filter(|run| run.profile == reference && !run.is_trial())
        .filter_map(|run| run.started_at)
        .min()
}

/// Returns the time after which the owner's runs on a profile smaller than the reference count as a deliberate move:
/// `i64::MIN` if all of them do. Returns None if there is no reference profile, every run is on it, or the smaller
/// profiles may be chance. Trials, undated runs and runs that a policy placed are ignored.
///
/// A job that asks for any GPU may get a slice by chance, and the records do not say what it asked for. There are two
/// signs of chance: a slice in the same partition as the reference, and a return to the reference after a slice had
/// worked. After either sign, it takes [`STAYED_RUNS`] smaller runs in a row to show a move.
fn moved_by_owner_after(advice: &Advice, recorded: &[&Run]) -> Option<i64> {
    let reference = advice.candidate(advice.reference_profile.as_deref()?)?;
    if recorded.iter().all(|run| run.profile == reference.profile) {
        return None;
    }
    let owners_runs = recorded
        .iter()
        .filter(|run| run.policy.is_none() && !run.is_trial())
        .filter_map(|run| Some((run.started_at?, *run)))
        .sorted_unstable_by_key(|(started_at, run)| (*started_at, &run.profile, run.outcome));

    let mut in_doubt_since = None;
    let mut runs_in_a_row = 0;
    let mut worked_on_less = false;
    let mut partition_of_reference = None;
    for (started_at, run) in owners_runs {
        let Some(slice) = advice.candidate(&run.profile) else {
            continue;
        };
        if slice.share >= reference.share {
            partition_of_reference = run.partition.as_ref();
            if worked_on_less {
                in_doubt_since = Some(started_at);
                runs_in_a_row = 0;
            }
            continue;
        }
        if run.partition.is_some() && run.partition.as_ref() == partition_of_reference {
            in_doubt_since.get_or_insert(i64::MIN);
        }
        // Going back after a failure is no sign of chance.
        worked_on_less = run.outcome.did_work() && run.outcome != Outcome::Timeout;
        runs_in_a_row += 1;
    }
    match in_doubt_since {
        None => Some(i64::MIN),
        Some(time) if runs_in_a_row >= STAYED_RUNS => Some(time),
        Some(_) => None,
    }
}
