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

/// Each round aims to finish in this fraction of the best time so far.
const AIMS: [f64; 3] = [0.95, 0.98, 0.995];
/// An aim that no job meets, so that each goes where it ends soonest.
const AS_SOON_AS_POSSIBLE: f64 = 0.0;

/// A split of the jobs that have an instance to go to.
struct QuickSplit {
    split: JobSplit,
    /// The jobs none of whose profiles has an instance.
    jobs_left_out: usize,
}

/// Returns the batches' indices, longest job first. A job's length is taken on its fastest profile that has an
/// instance. A batch with no such profile cannot run, and comes last.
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

/// Chooses the profile for a batch's next job: among those on which it would end by `aim_s`, the one that takes the
/// least GPU time, or if there is none, the one on which it ends soonest. Returns that profile and the job's seconds
/// there, or None if none of the batch's profiles has an instance.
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

/// Schedules the batches on these instances, longest jobs first. Each job goes where it ends by `aim_s` for the least
/// GPU time, or else where it ends soonest. A job none of whose profiles has an instance is counted as left out.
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
    /// Schedules the batches on the instances of the layouts `cuts`, aiming to end by `aim_s`, and charges that work to
    /// the deadline.
    fn schedule_on(&self, cuts: &FleetCuts, aim_s: f64) -> QuickSplit {
        let jobs: usize = self.batches.iter().map(|batch| batch.count).sum();
        self.deadline.spend(jobs + self.batches.len());
        let instances = self.space.instances(cuts);
        schedule(self.space.supply.gpu, &instances, self.batches, aim_s)
    }

    /// Schedules the batches on the layouts `cuts`, and returns a key by which lower is better: first the number of
    /// jobs left out, and then the finishing time.
    fn cost(&self, cuts: &FleetCuts, aim_s: f64) -> impl Ord + use<> {
        let quick = self.schedule_on(cuts, aim_s);
        (quick.jobs_left_out, OrderedFloat(quick.split.finish_s()))
    }

    /// Tries each layout on all GPUs that may have it, until the deadline, and returns the best for the queue. The
    /// first layout is tried even past the deadline, so None would mean that there is no layout at all.
    fn best_uniform_cuts(&self) -> Option<FleetCuts> {
        self.space
            .layout_ids()
            .take_while_inclusive(|_| !self.deadline.is_past())
            .map(|layout| self.space.all_cut_as(layout))
            .min_by_key(|cuts| self.cost(cuts, AS_SOON_AS_POSSIBLE))
    }

    /// Changes the layouts of `start` for as long as that improves the schedule and the deadline is not past, and
    /// returns the best. Jobs are scheduled to end by `aim_s` where they can.
    fn climb(&self, start: FleetCuts, aim_s: f64) -> FleetCuts {
        self.space.climb(start, |cuts| {
            if self.deadline.is_past() {
                return None;
            }
            Some(self.cost(cuts, aim_s))
        })
    }
}

/// Hill-climbs over layouts until no sooner finish is found or the deadline is past, and returns how the jobs are
/// shared out between profiles on the best. Returns None if it finds no layouts that offer every batch a profile.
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
    for fraction in AIMS {
        while !deadline.is_past() {
            let aim_s = fraction * best.split.finish_s();
            let cuts = search.climb(best_cuts.clone(), aim_s);
            let candidate = search.schedule_on(&cuts, aim_s);
            let is_sooner =
                candidate.jobs_left_out == 0 && candidate.split.finish_s() < best.split.finish_s();
            if !is_sooner {
                break;
            }
            best_cuts = cuts;
            best = candidate;
        }
    }
    Some(best.split)
}
