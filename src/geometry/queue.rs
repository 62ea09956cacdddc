//! The instances that finish a batch of jobs soonest.
//!
//! A deadline is possible only if each profile's instances have room for the time of the jobs put on them, and for
//! their number, since an instance fits only whole jobs. Halving finds the earliest such deadline, which no layout can
//! beat. The jobs are then scheduled on that layout. For one workload the two times are equal.

use std::{cmp::Reverse, collections::BinaryHeap};

use itertools::Itertools;

use super::{
    packing::{Need, Purpose},
    solver::{Budget, Program, Terms, Var, scaled},
    supply::Supply,
};

/// Finishing times this close count as equal.
pub(super) const PRECISION: f64 = 1e-4;
const RELAXATIONS_PER_DEADLINE: usize = 300;

/// Equal jobs.
#[derive(Debug, Clone)]
pub(crate) struct Batch {
    pub workload: String,
    pub count: usize,
    /// Each profile that meets its target, and the seconds that one job takes there.
    pub seconds: Vec<(usize, f64)>,
    pub whole_gpu_seconds: f64,
}

pub(super) struct Schedule {
    pub needs: Vec<Need>,
    pub finish_s: f64,
    pub least_finish_s: f64,
}

/// By profile: the instances, and how many jobs of each batch go to them.
type Split = Vec<(usize, Vec<usize>)>;

/// A split that might meet `deadline`. The error says whether it is proved that there is none.
fn split(supply: Supply, batches: &[Batch], deadline: f64, polish: bool, budget: Budget) -> Result<Split, bool> {
    let in_time =
        |batch: &Batch| batch.seconds.iter().copied().filter(|(_, seconds)| *seconds <= deadline).collect_vec();
    if batches.iter().any(|batch| in_time(batch).is_empty()) {
        return Err(true);
    }
    let (mut program, profiles) = (Program::default(), supply.gpu.profiles.len());
    let offer = supply.offer(
        &mut program,
        &batches.iter().flat_map(in_time).map(|(profile, _)| profile).sorted().dedup().collect_vec(),
    );
    let instances = (0..profiles).map(|_| program.var(batches.iter().map(|batch| batch.count).sum())).collect_vec();
    let taken = instances.iter().map(|var| vec![(*var, 1.0)]).collect_vec();
    offer.limit(&mut program, &taken);
    let mut jobs: Vec<Vec<(usize, Var, f64)>> = vec![Vec::new(); profiles];
    for (at, batch) in batches.iter().enumerate() {
        let vars = in_time(batch)
            .into_iter()
            .map(|(profile, seconds)| (profile, program.var(batch.count), seconds))
            .collect_vec();
        program.at_least(vars.iter().map(|(_, var, _)| (*var, 1.0)), batch.count as f64);
        vars.into_iter().for_each(|(profile, var, seconds)| jobs[profile].push((at, var, seconds)));
    }
    for (jobs, instances) in jobs.iter().zip(&taken).filter(|(jobs, _)| !jobs.is_empty()) {
        program.at_most(
            jobs.iter().map(|(_, var, seconds)| (*var, seconds / deadline)).chain(scaled(instances, -1.0)),
            0.0,
        );
        let waves = |seconds: f64| (deadline / seconds).floor();
        for most in jobs.iter().map(|(.., seconds)| waves(*seconds) as u64).sorted().dedup().take(8) {
            let long: Terms = jobs
                .iter()
                .filter(|(.., seconds)| waves(*seconds) <= most as f64)
                .map(|(_, var, _)| (*var, 1.0))
                .collect();
            program.at_most(long.into_iter().chain(scaled(instances, -(most as f64))), 0.0);
        }
    }
    let objective = if polish { offer.gpus_used.clone() } else { Terms::new() };
    let found = program.minimise(&objective, None, Budget { relaxations: RELAXATIONS_PER_DEADLINE, ..budget });
    let solution = found.best.ok_or(found.bound.is_infinite())?;
    let solution = if polish { offer.polish(&mut program, solution, &taken, budget) } else { solution };
    let mut left = batches.iter().map(|batch| batch.count).collect_vec();
    let of_profile = |(jobs, instances): (&Vec<(usize, Var, f64)>, &Var)| {
        let mut counts = vec![0; batches.len()];
        for &(at, var, _) in jobs {
            counts[at] = (solution[var] as usize).min(left[at]);
            left[at] -= counts[at];
        }
        (solution[*instances] as usize, counts)
    };
    Ok(jobs.iter().zip(&instances).map(of_profile).collect())
}

/// When the last job ends if the longest go first, each to the instance that is free soonest. Each job is a count
/// and its seconds.
pub(super) fn finish(instances: usize, jobs: impl Iterator<Item = (usize, f64)>) -> f64 {
    // The bits of a positive number sort as the number does.
    let mut ends: BinaryHeap<_> = (0..instances).map(|_| Reverse(0_f64.to_bits())).collect();
    for seconds in
        jobs.sorted_by(|a, b| b.1.total_cmp(&a.1)).flat_map(|(count, seconds)| std::iter::repeat_n(seconds, count))
    {
        let Some(mut soonest) = ends.peek_mut() else { return f64::INFINITY };
        soonest.0 = (f64::from_bits(soonest.0) + seconds).to_bits();
    }
    ends.into_iter().map(|Reverse(end)| f64::from_bits(end)).fold(0.0, f64::max)
}

fn finish_of(split: &Split, batches: &[Batch]) -> f64 {
    let on = |(profile, (instances, counts)): (usize, &(usize, Vec<usize>))| {
        let seconds =
            |batch: &Batch| batch.seconds.iter().find(|(own, _)| *own == profile).map(|(_, seconds)| *seconds);
        finish(*instances, counts.iter().zip(batches).filter_map(|(count, batch)| Some((*count, seconds(batch)?))))
    };
    split.iter().enumerate().map(on).fold(0.0, f64::max)
}

/// None if the GPUs cannot offer every batch a profile at once.
pub(super) fn schedule(supply: Supply, batches: &[Batch], budget: Budget) -> Option<Schedule> {
    let pick = |batch: &Batch, pick: fn(f64, f64) -> f64| {
        batch.seconds.iter().map(|(_, seconds)| *seconds).reduce(pick).unwrap_or(0.0)
    };
    let mut proved = batches.iter().map(|batch| pick(batch, f64::min)).fold(0.0, f64::max);
    let (mut low, mut high) = (
        proved,
        batches.iter().map(|batch| batch.count as f64 * pick(batch, f64::max)).sum::<f64>() * (1.0 + PRECISION),
    );
    let timed = |split: Split| (finish_of(&split, batches), split);
    let mut best = timed(split(supply, batches, high, false, budget).ok()?);
    while high.min(best.0) > low * (1.0 + PRECISION / 2.0) && std::time::Instant::now() < budget.deadline {
        let deadline = (low * high.min(best.0)).sqrt();
        match split(supply, batches, deadline, false, budget).map(timed) {
            Ok(found) => (high, best) = (deadline, if found.0 < best.0 { found } else { best }),
            Err(is_proved) => (low, proved) = (deadline, if is_proved { deadline } else { proved }),
        }
    }
    let polished = split(supply, batches, best.0 * (1.0 + 1e-9), true, budget).map(timed);
    let (finish_s, split) = polished.ok().filter(|found| found.0 <= best.0 * (1.0 + 1e-9)).unwrap_or(best);
    let needs = split.into_iter().enumerate().map(|(profile, (instances, counts))| {
        let workload =
            counts.iter().positions(|count| *count > 0).exactly_one().ok().map(|at| batches[at].workload.clone());
        Need::Instances {
            count: instances.min(counts.iter().sum()),
            profiles: vec![profile],
            purpose: Purpose { workload, ..Purpose::default() },
        }
    });
    Some(Schedule {
        needs: needs.filter(|need| need.least_instances() > 0).collect(),
        finish_s,
        least_finish_s: proved,
    })
}
