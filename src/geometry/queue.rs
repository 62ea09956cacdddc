//! The instances that finish a batch of jobs soonest.
//!
//! A deadline is possible only if each profile's instances have room for the time of the jobs put on them, and for
//! their number, since an instance fits only whole jobs. Halving finds the earliest such deadline, which no layout can
//! beat. The jobs are then scheduled on that layout. For one workload the two times are equal. Where they differ, a
//! second search lists the sets of jobs that one instance can finish in time, which is exact if they are few.

use std::{cmp::Reverse, collections::BinaryHeap, time::Instant};

use itertools::Itertools;

use super::{
    packing::{Need, Purpose},
    solver::{Budget, Program, Terms, Var, scaled},
    supply::Supply,
};

/// Finishing times this close count as equal.
pub(super) const PRECISION: f64 = 1e-4;
const RELAXATIONS_PER_DEADLINE: usize = 300;
/// Each set is a variable, and with more of them one relaxation takes milliseconds.
const MOST_SETS: usize = 150;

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
    /// A batch, a profile, and how many of its jobs go there.
    pub jobs: Vec<(usize, usize, usize)>,
    pub finish_s: f64,
    pub least_finish_s: f64,
}

/// One profile's part in a schedule.
struct Lane {
    instances: usize,
    /// By batch.
    jobs: Vec<usize>,
    finish_s: f64,
}

type Split = Vec<Lane>;

#[derive(Clone, Copy)]
struct Search<'a> {
    supply: Supply<'a>,
    batches: &'a [Batch],
    budget: Budget,
    exact: bool,
}

/// Every set of jobs that fits in `time` and to which none can be added, as counts by kind. A kind is the number of
/// its jobs and their seconds. None if there are too many sets.
fn full_sets(kinds: &[(usize, f64)], time: f64) -> Option<Vec<Vec<usize>>> {
    let fitting = |(count, seconds): (usize, f64), left: f64| count.min((left / seconds) as usize);
    let mut sets = vec![(Vec::new(), time)];
    for (at, kind) in kinds.iter().enumerate() {
        let grown = sets.into_iter().flat_map(|(counts, left)| {
            let most = fitting(*kind, left);
            (if at + 1 == kinds.len() { most } else { 0 }..=most)
                .map(move |count| ([&counts[..], &[count]].concat(), left - count as f64 * kind.1))
        });
        sets = Some(grown.take(10 * MOST_SETS + 1).collect_vec()).filter(|sets| sets.len() <= 10 * MOST_SETS)?;
    }
    sets.retain(|(counts, left)| counts.iter().zip(kinds).all(|(count, kind)| *count == kind.0 || kind.1 > *left));
    (sets.len() <= MOST_SETS).then(|| sets.into_iter().map(|(counts, _)| counts).collect())
}

/// A split that might meet `deadline`. The error says whether it is proved that there is none.
fn split(Search { supply, batches, budget, exact }: Search, deadline: f64, polish: bool) -> Result<Split, bool> {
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
    // By profile, where they are listed: how many instances run each set of jobs, and its seconds.
    let mut listed: Vec<Vec<(Var, f64)>> = vec![Vec::new(); profiles];
    for (profile, jobs) in jobs.iter().enumerate().filter(|(_, jobs)| exact && !jobs.is_empty()) {
        let kinds = jobs.iter().map(|&(at, _, seconds)| (batches[at].count, seconds)).collect_vec();
        let Some(sets) = full_sets(&kinds, deadline) else { continue };
        let vars = sets.iter().map(|_| program.var(kinds.iter().map(|kind| kind.0).sum())).collect_vec();
        program.at_most(vars.iter().map(|var| (*var, 1.0)).chain(scaled(&taken[profile], -1.0)), 0.0);
        for (kind, (_, wanted, _)) in jobs.iter().enumerate() {
            let done =
                vars.iter().zip(&sets).filter(|(_, set)| set[kind] > 0).map(|(var, set)| (*var, set[kind] as f64));
            program.at_least(done.chain([(*wanted, -1.0)]), 0.0);
        }
        let seconds = |set: &Vec<usize>| set.iter().zip(&kinds).map(|(count, kind)| *count as f64 * kind.1).sum();
        listed[profile] = vars.into_iter().zip(sets.iter().map(seconds)).collect();
    }
    let objective = if polish { offer.gpus_used.clone() } else { Terms::new() };
    let found = program.minimise(&objective, None, Budget { relaxations: RELAXATIONS_PER_DEADLINE, ..budget });
    let solution = found.best.ok_or(found.bound.is_infinite())?;
    let solution = if polish { offer.polish(&mut program, solution, &taken, budget) } else { solution };
    let mut left = batches.iter().map(|batch| batch.count).collect_vec();
    let lane = |profile: usize| {
        let (instances, mut counts) = (solution[instances[profile]] as usize, vec![0; batches.len()]);
        for &(at, var, _) in &jobs[profile] {
            counts[at] = (solution[var] as usize).min(left[at]);
            left[at] -= counts[at];
        }
        let by_sets = listed[profile]
            .iter()
            .filter(|(var, _)| solution[*var] > 0.0)
            .map(|(_, seconds)| *seconds)
            .reduce(f64::max);
        let longest_first = finish(instances, jobs[profile].iter().map(|&(at, _, seconds)| (counts[at], seconds)));
        Lane { instances, jobs: counts, finish_s: longest_first.min(by_sets.unwrap_or(f64::INFINITY)) }
    };
    Ok((0..profiles).map(lane).collect())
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

/// None if the GPUs cannot offer every batch a profile at once.
pub(super) fn schedule(supply: Supply, batches: &[Batch], budget: Budget) -> Option<Schedule> {
    let pick = |batch: &Batch, pick: fn(f64, f64) -> f64| {
        batch.seconds.iter().map(|(_, seconds)| *seconds).reduce(pick).unwrap_or(0.0)
    };
    let mut proved = batches.iter().map(|batch| pick(batch, f64::min)).fold(0.0, f64::max);
    let longest =
        batches.iter().map(|batch| batch.count as f64 * pick(batch, f64::max)).sum::<f64>() * (1.0 + PRECISION);
    let timed = |split: Split| (split.iter().map(|lane| lane.finish_s).fold(0.0, f64::max), split);
    let mut search = Search { supply, batches, budget, exact: false };
    let mut best = timed(split(search, longest, false).ok()?);
    for exact in [false, true] {
        let (mut low, mut high) = (proved, best.0);
        while high.min(best.0) > low * (1.0 + PRECISION / 2.0) && Instant::now() < budget.deadline {
            // There is an answer already, so the exact search may give up.
            search = Search { exact, budget: Budget { must_answer: !exact, ..budget }, ..search };
            let deadline = (low * high.min(best.0)).sqrt();
            match split(search, deadline, false).map(timed) {
                Ok(found) => (high, best) = (deadline, if found.0 < best.0 { found } else { best }),
                Err(is_proved) => (low, proved) = (deadline, if is_proved { deadline } else { proved }),
            }
        }
    }
    let polished = split(search, best.0 * (1.0 + 1e-9), true).map(timed);
    let (finish_s, split) = polished.ok().filter(|found| found.0 <= best.0 * (1.0 + 1e-9)).unwrap_or(best);
    let (mut needs, mut jobs) = (Vec::new(), Vec::new());
    for (profile, lane) in split.into_iter().enumerate().filter(|(_, lane)| lane.jobs.iter().any(|count| *count > 0)) {
        let own = lane.jobs.iter().positions(|count| *count > 0).collect_vec();
        let workload = own.iter().exactly_one().ok().map(|at| batches[*at].workload.clone());
        jobs.extend(own.into_iter().map(|at| (at, profile, lane.jobs[at])));
        needs.push(Need::Instances {
            count: lane.instances.min(lane.jobs.iter().sum()),
            profiles: vec![profile],
            purpose: Purpose { workload, ..Purpose::default() },
        });
    }
    jobs.sort_unstable();
    Some(Schedule { needs, jobs, finish_s, least_finish_s: proved })
}
