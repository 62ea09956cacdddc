//! A quick answer for a queue: a hill climb over layouts, each judged by starting the longest jobs first.
//! It uses no solver, and proves nothing.

use std::cmp::Reverse;

use itertools::Itertools;
use ordered_float::OrderedFloat;

use super::{
    Batch, Deadline,
    batches::{FreeTimes, JobSplit, ProfileSchedule},
    cuts::{FleetCuts, LayoutSpace},
    supply::GpuSupply,
};
use crate::hardware::{Gpu, PerProfile, ProfileId};

/// Each round aims for this part of the best finish so far.
const AIMS: [f64; 3] = [0.95, 0.98, 0.995];
/// An aim that no job meets, so that each goes where it ends soonest.
const AS_SOON_AS_POSSIBLE: f64 = 0.0;

/// A split of the jobs that have an instance to go to.
struct QuickSplit {
    split: JobSplit,
    /// The jobs none of whose profiles has an instance.
    jobs_left_out: usize,
}

/// The batches' indices, by the time of a job on its fastest profile that has an instance, longest first.
/// A batch with no such profile counts as taking no time, since it is left out wherever it stands.
fn longest_first(batches: &[Batch], instances: &PerProfile<usize>) -> Vec<usize> {
    let fastest_s = |batch: &Batch| {
        let offered = batch
            .seconds
            .iter()
            .filter(|(profile, _)| instances[*profile] > 0);
        offered
            .map(|(_, seconds)| *seconds)
            .reduce(f64::min)
            .unwrap_or(0.0)
    };
    (0..batches.len())
        .sorted_by_key(|index| Reverse(OrderedFloat(fastest_s(&batches[*index]))))
        .collect()
}

/// Where a batch's next job should go: the profile on which it ends by `aim_s` for the least GPU time, or else ends
/// soonest. Returns that profile and the job's seconds there, or None if none of its profiles has an instance.
fn best_profile(
    gpu: &Gpu,
    batch: &Batch,
    free_times: &PerProfile<FreeTimes>,
    aim_s: f64,
) -> Option<(ProfileId, f64)> {
    let with_cost = |&(profile, seconds): &(ProfileId, f64)| {
        let end_s = free_times[profile].soonest()? + seconds;
        let gpu_seconds = gpu[profile].share * seconds;
        let cost = (OrderedFloat(end_s.max(aim_s)), OrderedFloat(gpu_seconds));
        Some((cost, profile, seconds))
    };
    let options = batch.seconds.iter().filter_map(with_cost);
    let (_, profile, seconds) = options.min_by_key(|(cost, ..)| *cost)?;
    Some((profile, seconds))
}

/// Starts the longest jobs first on these instances, each on its [`best_profile`].
fn schedule(gpu: &Gpu, instances: &PerProfile<usize>, batches: &[Batch], aim_s: f64) -> QuickSplit {
    let mut free_times = instances.map(|_, count| FreeTimes::of_idle(*count));
    let mut by_profile = instances.map(|_, count| ProfileSchedule {
        instances: *count,
        jobs: vec![0; batches.len()],
        finish_s: 0.0,
    });
    let mut jobs_left_out = 0;
    for index in longest_first(batches, instances) {
        let batch = &batches[index];
        for _ in 0..batch.count {
            if let Some((profile, seconds)) = best_profile(gpu, batch, &free_times, aim_s)
                && let Some(end_s) = free_times[profile].start_job(seconds)
            {
                let schedule = &mut by_profile[profile];
                schedule.jobs[index] += 1;
                schedule.finish_s = schedule.finish_s.max(end_s);
            } else {
                jobs_left_out += 1;
            }
        }
    }
    QuickSplit {
        split: JobSplit { by_profile },
        jobs_left_out,
    }
}

/// Looks for the layouts on which the batches finish soonest.
struct QueueClimb<'a> {
    space: LayoutSpace<'a>,
    batches: &'a [Batch],
    deadline: Deadline<'a>,
}

impl QueueClimb<'_> {
    /// Schedules the batches on these cuts, and charges that work to the deadline.
    fn schedule_on(&self, cuts: &FleetCuts, aim_s: f64) -> QuickSplit {
        let jobs: usize = self.batches.iter().map(|batch| batch.count).sum();
        self.deadline.spend(jobs + self.batches.len());
        let instances = self.space.instances(cuts);
        schedule(self.space.supply.gpu, &instances, self.batches, aim_s)
    }

    /// Lower is better: first the jobs that are left out, and then the finish.
    fn cost(&self, cuts: &FleetCuts, aim_s: f64) -> impl Ord + use<> {
        let quick = self.schedule_on(cuts, aim_s);
        (quick.jobs_left_out, OrderedFloat(quick.split.finish_s()))
    }

    /// The best way to cut every GPU alike, of those that there is time to try. One is tried in any case.
    fn best_uniform_cuts(&self) -> Option<FleetCuts> {
        self.space
            .layout_ids()
            .take_while_inclusive(|_| !self.deadline.is_past())
            .map(|layout| self.space.all_cut_as(layout))
            .min_by_key(|cuts| self.cost(cuts, AS_SOON_AS_POSSIBLE))
    }

    fn climb(&self, start: FleetCuts, aim_s: f64) -> FleetCuts {
        self.space.climb(start, |cuts| {
            if self.deadline.is_past() {
                return None;
            }
            Some(self.cost(cuts, aim_s))
        })
    }
}

/// The soonest split that a hill climb finds. None if it finds no layouts that offer every batch a profile.
pub(super) fn split(supply: GpuSupply, batches: &[Batch], deadline: Deadline) -> Option<JobSplit> {
    let wanted = batches
        .iter()
        .flat_map(|batch| &batch.seconds)
        .map(|(profile, _)| *profile)
        .sorted()
        .dedup()
        .collect_vec();
    let search = QueueClimb {
        space: LayoutSpace::new(supply, &wanted),
        batches,
        deadline,
    };
    let mut best_cuts = search.climb(search.best_uniform_cuts()?, AS_SOON_AS_POSSIBLE);
    let mut best = search.schedule_on(&best_cuts, AS_SOON_AS_POSSIBLE);
    if best.jobs_left_out > 0 {
        return None;
    }
    for part in AIMS {
        while !deadline.is_past() {
            let aim_s = part * best.split.finish_s();
            let cuts = search.climb(best_cuts.clone(), aim_s);
            let tried = search.schedule_on(&cuts, aim_s);
            let is_sooner =
                tried.jobs_left_out == 0 && tried.split.finish_s() < best.split.finish_s();
            if !is_sooner {
                break;
            }
            best_cuts = cuts;
            best = tried;
        }
    }
    Some(best.split)
}
