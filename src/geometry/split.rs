//! Splits a queue's jobs over the profiles so that they might all end by one deadline. Each rule
//! about queues is one method of [`SplitProgram`].

use itertools::Itertools;

use super::{
    Batch,
    queue::finish,
    solver::{Budget, Program, Terms, Var},
    supply::Supply,
};
use crate::hardware::{Gpu, PerProfile, ProfileId};

const RELAXATIONS_PER_DEADLINE: usize = 300;
/// Each set is a variable, and with more of them one relaxation takes milliseconds.
const MOST_SETS: usize = 150;
/// Most sets that are listed on the way have room for more, and are dropped.
const MOST_PARTIAL_SETS: usize = 10 * MOST_SETS;
/// Limits on whole jobs are added for this many of the longest kinds. For short jobs, time alone is nearly exact.
const MOST_WAVE_LIMITS: usize = 8;

/// One profile's part in a schedule.
pub(super) struct Lane {
    pub instances: usize,
    /// By batch.
    pub jobs: Vec<usize>,
    pub finish_s: f64,
}

pub(super) struct Split {
    pub lanes: PerProfile<Lane>,
}

impl Split {
    pub fn finish_s(&self) -> f64 {
        self.lanes
            .values()
            .map(|lane| lane.finish_s)
            .fold(0.0, f64::max)
    }
}

pub(super) enum Attempt {
    Found(Split),
    /// It is proved that no layout meets the deadline.
    Impossible,
    GaveUp,
}

impl Attempt {
    pub fn found(self) -> Option<Split> {
        if let Self::Found(split) = self {
            Some(split)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    AnySplit,
    FewestGpus,
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub supply: Supply<'a>,
    pub batches: &'a [Batch],
    pub budget: Budget<'a>,
    /// Whether to list the sets of jobs that one instance can finish.
    pub exact: bool,
}

/// How many of one batch's jobs go to one profile.
struct Portion {
    batch: usize,
    jobs: Var,
    /// Of one job.
    seconds: f64,
}

/// How many instances run one set of jobs.
struct JobSet {
    instances: Var,
    seconds: f64,
}

struct SplitProgram<'a> {
    program: Program,
    batches: &'a [Batch],
    deadline: f64,
    instances: PerProfile<Var>,
    portions: PerProfile<Vec<Portion>>,
    /// Empty where they are not listed.
    sets: PerProfile<Vec<JobSet>>,
}

impl Batch {
    /// The profiles on which one job ends in time, with its seconds there.
    fn in_time(&self, deadline: f64) -> impl Iterator<Item = (ProfileId, f64)> {
        self.seconds
            .iter()
            .copied()
            .filter(move |(_, seconds)| *seconds <= deadline)
    }
}

impl Search<'_> {
    pub fn split(&self, deadline: f64, aim: Aim) -> Attempt {
        let (gpu, batches) = (self.supply.gpu, self.batches);
        if batches
            .iter()
            .any(|batch| batch.in_time(deadline).next().is_none())
        {
            return Attempt::Impossible;
        }
        let mut program = Program::default();
        let wanted = batches
            .iter()
            .flat_map(|batch| batch.in_time(deadline))
            .map(|(profile, _)| profile);
        let offer = self
            .supply
            .offer(&mut program, &wanted.sorted().dedup().collect_vec());
        let mut rules = SplitProgram::new(program, gpu, batches, deadline);
        let taken = rules.instances.map(|_, instances| vec![(*instances, 1.0)]);
        offer.limit(&mut rules.program, &taken);

        rules.every_job_runs_somewhere();
        let in_use = gpu
            .ids()
            .filter(|profile| !rules.portions[*profile].is_empty())
            .collect_vec();
        for profile in &in_use {
            rules.time_is_enough(*profile);
            rules.jobs_are_whole(*profile);
        }
        if self.exact {
            in_use
                .iter()
                .for_each(|profile| rules.each_instance_runs_one_set(*profile));
        }

        let objective = if aim == Aim::FewestGpus {
            offer.gpus_used.clone()
        } else {
            Terms::new()
        };
        let found = rules.program.minimise(
            &objective,
            None,
            Budget {
                relaxations: RELAXATIONS_PER_DEADLINE,
                ..self.budget
            },
        );
        let solution = match found.best {
            Some(best) if aim == Aim::FewestGpus => {
                offer.polish(&mut rules.program, best, &taken, self.budget)
            }
            Some(best) => best,
            None if found.bound.is_infinite() => return Attempt::Impossible,
            None => return Attempt::GaveUp,
        };
        Attempt::Found(rules.read(&solution))
    }
}

impl<'a> SplitProgram<'a> {
    fn new(mut program: Program, gpu: &Gpu, batches: &'a [Batch], deadline: f64) -> Self {
        let jobs = batches.iter().map(|batch| batch.count).sum();
        let instances = PerProfile::new(gpu, |_| program.var(jobs));
        let (portions, sets) = (
            PerProfile::new(gpu, |_| Vec::new()),
            PerProfile::new(gpu, |_| Vec::new()),
        );
        Self {
            program,
            batches,
            deadline,
            instances,
            portions,
            sets,
        }
    }

    fn every_job_runs_somewhere(&mut self) {
        for (at, batch) in self.batches.iter().enumerate() {
            let mut all = Terms::new();
            for (profile, seconds) in batch.in_time(self.deadline) {
                let jobs = self.program.var(batch.count);
                all.push((jobs, 1.0));
                self.portions[profile].push(Portion {
                    batch: at,
                    jobs,
                    seconds,
                });
            }
            self.program.at_least(all, batch.count as f64);
        }
    }

    /// A profile's jobs take no more time than its instances have.
    fn time_is_enough(&mut self, profile: ProfileId) {
        let time = self.portions[profile]
            .iter()
            .map(|portion| (portion.jobs, portion.seconds / self.deadline));
        self.program
            .at_most(time.chain([(self.instances[profile], -1.0)]), 0.0);
    }

    /// An instance has time for only two of the jobs that each take over a third of it, and so on.
    fn jobs_are_whole(&mut self, profile: ProfileId) {
        let (portions, in_a_row) = (&self.portions[profile], |portion: &Portion| {
            (self.deadline / portion.seconds) as u64
        });
        for most in portions
            .iter()
            .map(in_a_row)
            .sorted()
            .dedup()
            .take(MOST_WAVE_LIMITS)
        {
            let long = portions
                .iter()
                .filter(|portion| in_a_row(portion) <= most)
                .map(|portion| (portion.jobs, 1.0));
            self.program
                .at_most(long.chain([(self.instances[profile], -(most as f64))]), 0.0);
        }
    }

    /// Exact, but possible only where the sets are few.
    fn each_instance_runs_one_set(&mut self, profile: ProfileId) {
        let portions = &self.portions[profile];
        let kinds = portions
            .iter()
            .map(|portion| (self.batches[portion.batch].count, portion.seconds))
            .collect_vec();
        let Some(sets) = full_sets(&kinds, self.deadline) else {
            return;
        };
        let vars = sets
            .iter()
            .map(|_| self.program.var(kinds.iter().map(|kind| kind.0).sum()))
            .collect_vec();
        self.program.at_most(
            vars.iter()
                .map(|var| (*var, 1.0))
                .chain([(self.instances[profile], -1.0)]),
            0.0,
        );
        for (kind, portion) in portions.iter().enumerate() {
            let done = vars
                .iter()
                .zip(&sets)
                .filter(|(_, set)| set[kind] > 0)
                .map(|(var, set)| (*var, set[kind] as f64));
            self.program
                .at_least(done.chain([(portion.jobs, -1.0)]), 0.0);
        }
        let seconds = |set: &Vec<usize>| {
            set.iter()
                .zip(&kinds)
                .map(|(count, kind)| *count as f64 * kind.1)
                .sum()
        };
        self.sets[profile] = vars
            .into_iter()
            .zip(&sets)
            .map(|(instances, set)| JobSet {
                instances,
                seconds: seconds(set),
            })
            .collect();
    }

    /// A solution may give a batch more places than it has jobs. The smallest profiles are filled first.
    fn read(&self, solution: &[f64]) -> Split {
        let mut left = self.batches.iter().map(|batch| batch.count).collect_vec();
        let lanes = self.portions.map(|profile, portions| {
            let (instances, mut jobs) = (
                solution[self.instances[profile]] as usize,
                vec![0; left.len()],
            );
            for portion in portions {
                jobs[portion.batch] = (solution[portion.jobs] as usize).min(left[portion.batch]);
                left[portion.batch] -= jobs[portion.batch];
            }
            let longest_first = finish(
                instances,
                portions
                    .iter()
                    .map(|portion| (jobs[portion.batch], portion.seconds)),
            );
            let sets_in_use = self.sets[profile]
                .iter()
                .filter(|set| solution[set.instances] > 0.0);
            let by_sets = sets_in_use
                .map(|set| set.seconds)
                .reduce(f64::max)
                .unwrap_or(f64::INFINITY);
            Lane {
                instances,
                jobs,
                finish_s: longest_first.min(by_sets),
            }
        });
        Split { lanes }
    }
}

/// Every set of jobs that fits in `time` and to which none can be added, as counts by kind. A kind is the number of
/// its jobs and their seconds. None if there are too many sets.
fn full_sets(kinds: &[(usize, f64)], time: f64) -> Option<Vec<Vec<usize>>> {
    let mut sets = vec![(Vec::new(), time)];
    for (at, &(jobs, seconds)) in kinds.iter().enumerate() {
        let is_last = at + 1 == kinds.len();
        let grown = sets
            .into_iter()
            .flat_map(|(counts, left): (Vec<usize>, f64)| {
                let most = jobs.min((left / seconds) as usize);
                let least = if is_last { most } else { 0 };
                (least..=most).map(move |count| {
                    (
                        [&counts[..], &[count]].concat(),
                        left - count as f64 * seconds,
                    )
                })
            });
        sets = grown.take(MOST_PARTIAL_SETS + 1).collect();
        if sets.len() > MOST_PARTIAL_SETS {
            return None;
        }
    }
    sets.retain(|(counts, left)| {
        counts
            .iter()
            .zip(kinds)
            .all(|(count, kind)| *count == kind.0 || kind.1 > *left)
    });
    (sets.len() <= MOST_SETS).then(|| sets.into_iter().map(|(counts, _)| counts).collect())
}
