//! The instances that finish a queue of jobs soonest. It says how many of each profile, and not which GPUs hold them.
//!
//! A finishing time is possible only if each profile's instances have room for the time of the jobs put on them, and
//! for their number, since an instance fits only whole jobs. Halving finds the earliest such time, which no layout can
//! beat. The jobs are then scheduled on that layout. For one workload the two times are equal. Where they differ, a
//! second search lists the sets of jobs that one instance can finish in time, which is exact if they are few.

use itertools::Itertools;

use super::{
    Batch, InstanceNeed, InstancePurpose,
    batches::JobSplit,
    longest_first,
    solver::SolverBudget,
    split::{SplitAttempt, SplitGoal, SplitSearch},
    supply::GpuSupply,
};
use crate::hardware::ProfileId;

/// Finishing times that differ by this fraction count as equal.
pub(super) const PRECISION: f64 = 1e-4;
/// Lets a split meet its own finishing time, whatever the error in the last digit.
const ROUNDING: f64 = 1e-9;

/// How many of one batch's jobs go to one profile.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ScheduledJobs {
    /// An index into the batches.
    pub batch: usize,
    pub profile: ProfileId,
    pub count: usize,
}

/// The instances that a queue needs, and when it ends on them.
pub(super) struct QueueSchedule {
    pub needs: Vec<InstanceNeed>,
    /// In order of batch and profile.
    pub jobs: Vec<ScheduledJobs>,
    pub finish_s: f64,
    /// No layout finishes sooner than this, as far as the solver has proved.
    pub least_finish_s: f64,
}

/// What is known so far of the soonest finish.
struct FinishBounds {
    best: JobSplit,
    /// No layout finishes sooner than this, as far as the solver has proved.
    least_finish_s: f64,
}

impl FinishBounds {
    /// Bisects between the proved lower bound and the best finishing time, until they meet or the deadline is past. A
    /// sooner split of the jobs replaces `best`, and a time that is proved impossible raises `least_finish_s`. If the
    /// solver gives up on a time, the search goes on above it, but nothing is proved. Returns true if any time was
    /// tried.
    fn narrow(&mut self, search: &SplitSearch) -> bool {
        let mut low = self.least_finish_s;
        let mut high = self.best.finish_s();
        let mut has_tried = false;
        while high > low * (1.0 + PRECISION / 2.0) && !search.budget.deadline.is_past() {
            has_tried = true;
            let middle = (low * high).sqrt();
            match search.split(middle, SplitGoal::AnySplit) {
                SplitAttempt::Found(split) => {
                    if split.finish_s() < self.best.finish_s() {
                        self.best = split;
                    }
                    high = middle.min(self.best.finish_s());
                }
                SplitAttempt::Impossible => {
                    low = middle;
                    self.least_finish_s = middle;
                }
                SplitAttempt::GaveUp => low = middle,
            }
        }
        has_tried
    }
}

/// Finds the instances on which the batches finish soonest, and among those the ones on the fewest GPUs. Returns them
/// with where the jobs go and when they end, or None if no way was found to offer every batch a profile at once.
pub(super) fn schedule(
    supply: GpuSupply,
    batches: &[Batch],
    budget: SolverBudget,
) -> Option<QueueSchedule> {
    let mut search = SplitSearch {
        supply,
        batches,
        budget,
        lists_job_sets: false,
    };
    let mut bounds = FinishBounds {
        best: first_split(&search)?,
        least_finish_s: batches.iter().map(Batch::fastest_s).fold(0.0, f64::max),
    };
    search.budget = budget.allowed_to_give_up();
    bounds.narrow(&search);
    let exact_search = SplitSearch {
        lists_job_sets: true,
        ..search
    };
    // The sets of jobs are costly, so the last step uses them only if the bounds needed them.
    if bounds.narrow(&exact_search) {
        search = exact_search;
    }
    let split = on_fewest_gpus(&search, bounds.best);
    Some(QueueSchedule {
        needs: instances_needed(&split, batches),
        jobs: scheduled_jobs(&split),
        finish_s: split.finish_s(),
        least_finish_s: bounds.least_finish_s,
    })
}

/// Returns some way to share the jobs out between profiles, for the search to improve. A quick hill climb is tried
/// first. If that fails, the solver is asked for a split that ends no later than running all jobs one by one, which is
/// the loosest goal there is. Returns None if the solver proves that there is none, or gives up.
fn first_split(search: &SplitSearch) -> Option<JobSplit> {
    let half_of_the_work = search.budget.deadline.one_part_in(2);
    if let Some(split) = longest_first::split(search.supply, search.batches, half_of_the_work) {
        return Some(split);
    }
    let one_by_one_s: f64 = search
        .batches
        .iter()
        .map(|batch| batch.count as f64 * batch.slowest_s())
        .sum();
    match search.split(one_by_one_s * (1.0 + PRECISION), SplitGoal::AnySplit) {
        SplitAttempt::Found(split) => Some(split),
        SplitAttempt::Impossible | SplitAttempt::GaveUp => None,
    }
}

/// Returns a split of the jobs that finishes as soon as `best` on the fewest GPUs, or `best` itself if the solver finds
/// none.
fn on_fewest_gpus(search: &SplitSearch, best: JobSplit) -> JobSplit {
    let as_soon_s = best.finish_s() * (1.0 + ROUNDING);
    if let SplitAttempt::Found(split) = search.split(as_soon_s, SplitGoal::FewestGpus)
        && split.finish_s() <= as_soon_s
    {
        return split;
    }
    best
}

/// Returns a need for the instances of each profile that has jobs in `split`, with no more instances than jobs. A need
/// names a workload only if the profile runs no other.
fn instances_needed(split: &JobSplit, batches: &[Batch]) -> Vec<InstanceNeed> {
    let mut needs = Vec::new();
    for (profile, schedule) in split.by_profile.iter() {
        let with_jobs = schedule
            .jobs
            .iter()
            .positions(|count| *count > 0)
            .collect_vec();
        let workload = match with_jobs[..] {
            [] => continue,
            [only] => Some(batches[only].workload.clone()),
            _ => None,
        };
        needs.push(InstanceNeed::Instances {
            count: schedule.instances.min(schedule.jobs.iter().sum()),
            profiles: vec![profile],
            purpose: InstancePurpose {
                workload,
                ..InstancePurpose::default()
            },
        });
    }
    needs
}

/// Lists how many jobs of each batch `split` sends to each profile, sorted by batch and profile, without counts of 0.
fn scheduled_jobs(split: &JobSplit) -> Vec<ScheduledJobs> {
    let mut jobs = Vec::new();
    for (profile, schedule) in split.by_profile.iter() {
        for (batch, &count) in schedule.jobs.iter().enumerate() {
            if count > 0 {
                jobs.push(ScheduledJobs {
                    batch,
                    profile,
                    count,
                });
            }
        }
    }
    jobs.sort_unstable();
    jobs
}
