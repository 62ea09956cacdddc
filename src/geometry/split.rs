//! Splits a queue's jobs over the profiles so that they might all end by one time. Each rule about queues is one
//! method of [`SplitProgram`]. It does not choose that time.

use itertools::Itertools;

use super::{
    Batch,
    batches::{EqualJobs, JobSplit, ProfileSchedule, finish_longest_first},
    solver::{IntegerProgram, SolverBudget, Terms, Var},
    supply::GpuSupply,
    supply_variables::SupplyVariables,
};
use crate::hardware::{Gpu, PerProfile, ProfileId};

const RELAXATIONS_PER_ATTEMPT: usize = 300;
/// Each set of jobs is a variable, and with more of them one relaxation takes milliseconds.
const MOST_SETS: usize = 150;
/// Most sets that are listed on the way have room for more, and are dropped.
const MOST_PARTIAL_SETS: usize = 10 * MOST_SETS;
/// Limits on whole jobs are added for this many of the longest kinds. For short jobs, time alone is nearly exact.
const MOST_WHOLE_JOB_LIMITS: usize = 8;

/// The outcome of trying to end all jobs by one time.
pub(super) enum SplitAttempt {
    /// The split keeps to every rule, but once its jobs are scheduled it may still finish later.
    Found(JobSplit),
    /// The solver proved that no layout ends the jobs in time.
    Impossible,
    GaveUp,
}

/// Which split is wanted, of those that end in time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SplitGoal {
    AnySplit,
    FewestGpus,
}

/// Asks the solver how some batches could be split over a supply.
#[derive(Clone, Copy)]
pub(super) struct SplitSearch<'a> {
    pub supply: GpuSupply<'a>,
    pub batches: &'a [Batch],
    pub budget: SolverBudget<'a>,
    /// Whether to list the sets of jobs that one instance can finish, which is exact but slower.
    pub lists_job_sets: bool,
}

impl SplitSearch<'_> {
    /// Asks the solver for layouts, and a split of the jobs over their instances, with which all jobs might end within
    /// `limit_s`. Returns `Impossible` if it is proved that there is none, and `GaveUp` if none was found within the
    /// budget.
    pub fn split(&self, limit_s: f64, goal: SplitGoal) -> SplitAttempt {
        let Some(wanted) = self.profiles_within(limit_s) else {
            return SplitAttempt::Impossible;
        };
        let mut program = IntegerProgram::default();
        let gpus = SupplyVariables::new(&mut program, self.supply, &wanted);
        let mut rules = SplitProgram::new(program, self.supply.gpu, self.batches, limit_s);
        let taken = rules.instance_vars.map(|_, var| vec![(*var, 1.0)]);
        gpus.limit_instances(&mut rules.program, &taken);

        rules.require_every_job_to_run();
        for &profile in &wanted {
            rules.require_enough_time(profile);
            rules.require_room_for_whole_jobs(profile);
        }
        if self.lists_job_sets {
            for &profile in &wanted {
                rules.require_one_job_set_per_instance(profile);
            }
        }

        let objective = match goal {
            SplitGoal::AnySplit => &Terms::new(),
            SplitGoal::FewestGpus => &gpus.gpus_used,
        };
        let budget = self.budget.with_relaxations(RELAXATIONS_PER_ATTEMPT);
        let outcome = rules.program.minimise(objective, None, budget);
        if let Some(mut solution) = outcome.best {
            if goal == SplitGoal::FewestGpus {
                solution = gpus.break_ties(&mut rules.program, solution, &taken, self.budget);
            }
            SplitAttempt::Found(rules.read_job_split(&solution))
        } else if outcome.bound.is_infinite() {
            SplitAttempt::Impossible
        } else {
            SplitAttempt::GaveUp
        }
    }

    /// Returns the profiles on which a job of some batch takes at most `limit_s`, smallest first. Returns None if any
    /// batch has no such profile.
    fn profiles_within(&self, limit_s: f64) -> Option<Vec<ProfileId>> {
        let mut profiles = Vec::new();
        for batch in self.batches {
            let count_before = profiles.len();
            profiles.extend(batch.profiles_within(limit_s).map(|(profile, _)| profile));
            if profiles.len() == count_before {
                return None;
            }
        }
        Some(profiles.into_iter().sorted().dedup().collect())
    }
}

/// The solver's variable for how many of one batch's jobs go to one profile.
struct BatchPortion {
    batch: usize,
    jobs_var: Var,
    /// How long one job takes on that profile.
    seconds: f64,
}

/// The solver's variable for how many instances run one set of jobs.
struct JobSet {
    instances_var: Var,
    /// How long the set's jobs take, one after another.
    seconds: f64,
}

/// The integer program that asks whether all jobs can end within `limit_s`.
struct SplitProgram<'a> {
    program: IntegerProgram,
    batches: &'a [Batch],
    limit_s: f64,
    instance_vars: PerProfile<Var>,
    portions: PerProfile<Vec<BatchPortion>>,
    /// Empty for a profile whose sets are not listed.
    sets: PerProfile<Vec<JobSet>>,
}

impl<'a> SplitProgram<'a> {
    /// Adds to `program` a variable for the number of instances of each profile, which is at most one for each job.
    /// `portions` and `sets` start empty, and are filled as the rules are added.
    fn new(mut program: IntegerProgram, gpu: &Gpu, batches: &'a [Batch], limit_s: f64) -> Self {
        let jobs = batches.iter().map(|batch| batch.count).sum();
        let instance_vars = PerProfile::new(gpu, |_| program.var_up_to(jobs));
        Self {
            program,
            batches,
            limit_s,
            instance_vars,
            portions: PerProfile::new(gpu, |_| Vec::new()),
            sets: PerProfile::new(gpu, |_| Vec::new()),
        }
    }

    /// Adds a variable for how many of each batch's jobs go to each profile on which one job ends in time, and requires
    /// these to add up to at least the batch's count.
    fn require_every_job_to_run(&mut self) {
        for (index, batch) in self.batches.iter().enumerate() {
            let mut jobs_placed = Terms::new();
            for (profile, seconds) in batch.profiles_within(self.limit_s) {
                let jobs_var = self.program.var_up_to(batch.count);
                jobs_placed.push((jobs_var, 1.0));
                self.portions[profile].push(BatchPortion {
                    batch: index,
                    jobs_var,
                    seconds,
                });
            }
            self.program.at_least(jobs_placed, batch.count as f64);
        }
    }

    /// Requires that the jobs on a profile take no more seconds in all than its instances have, at `limit_s` each.
    fn require_enough_time(&mut self, profile: ProfileId) {
        let instances_filled = self.portions[profile]
            .iter()
            .map(|portion| (portion.jobs_var, portion.seconds / self.limit_s));
        let less_instances = (self.instance_vars[profile], -1.0);
        self.program
            .at_most(instances_filled.chain([less_instances]), 0.0);
    }

    /// Requires enough instances of a profile for its long jobs, since a job cannot be divided. An instance has time
    /// for only one of the jobs that each take over half of `limit_s`, for only two of those that take over a third,
    /// and so on. Only the first [`MOST_WHOLE_JOB_LIMITS`] such limits are added.
    fn require_room_for_whole_jobs(&mut self, profile: ProfileId) {
        let portions = &self.portions[profile];
        let jobs_in_a_row = |portion: &BatchPortion| (self.limit_s / portion.seconds) as u64;
        let fewest_first = portions.iter().map(jobs_in_a_row).sorted().dedup();
        for most_each in fewest_first.take(MOST_WHOLE_JOB_LIMITS) {
            let long_jobs = portions
                .iter()
                .filter(|portion| jobs_in_a_row(portion) <= most_each)
                .map(|portion| (portion.jobs_var, 1.0));
            let less_room = (self.instance_vars[profile], -(most_each as f64));
            self.program.at_most(long_jobs.chain([less_room]), 0.0);
        }
    }

    /// Lists the sets of jobs that one instance of a profile can finish in time. Requires that each instance runs at
    /// most one set, and that the chosen sets hold all the profile's jobs. This rule is exact, but nothing is added if
    /// there are too many sets to list.
    fn require_one_job_set_per_instance(&mut self, profile: ProfileId) {
        let portions = &self.portions[profile];
        let kinds = portions
            .iter()
            .map(|portion| EqualJobs {
                count: self.batches[portion.batch].count,
                seconds: portion.seconds,
            })
            .collect_vec();
        let Some(sets) = full_sets(&kinds, self.limit_s) else {
            return;
        };
        let all_jobs = kinds.iter().map(|kind| kind.count).sum();
        let mut instances_with_a_set = Terms::new();
        let mut covered_by_kind = vec![Terms::new(); kinds.len()];
        for counts in sets {
            let instances_var = self.program.var_up_to(all_jobs);
            instances_with_a_set.push((instances_var, 1.0));
            let mut seconds = 0.0;
            for (kind, &count) in counts.iter().enumerate() {
                seconds += count as f64 * kinds[kind].seconds;
                if count > 0 {
                    covered_by_kind[kind].push((instances_var, count as f64));
                }
            }
            self.sets[profile].push(JobSet {
                instances_var,
                seconds,
            });
        }
        instances_with_a_set.push((self.instance_vars[profile], -1.0));
        self.program.at_most(instances_with_a_set, 0.0);
        for (portion, mut covered) in portions.iter().zip(covered_by_kind) {
            covered.push((portion.jobs_var, -1.0));
            self.program.at_least(covered, 0.0);
        }
    }

    /// Reads from a solution how many instances each profile has, how many jobs of each batch it runs, and when they
    /// end. A solution may have room for more jobs than a batch has, so the smallest profiles are filled first.
    ///
    /// The end is that of starting the longest jobs first, or that of the solver's own sets of jobs for each instance,
    /// if it chose any and they end sooner.
    fn read_job_split(&self, solution: &[f64]) -> JobSplit {
        let mut jobs_left = self.batches.iter().map(|batch| batch.count).collect_vec();
        let by_profile = self.portions.map(|profile, portions| {
            let instances = solution[self.instance_vars[profile]] as usize;
            let mut jobs = vec![0; self.batches.len()];
            for portion in portions {
                let count = (solution[portion.jobs_var] as usize).min(jobs_left[portion.batch]);
                jobs[portion.batch] = count;
                jobs_left[portion.batch] -= count;
            }
            let kinds = portions.iter().map(|portion| EqualJobs {
                count: jobs[portion.batch],
                seconds: portion.seconds,
            });
            let mut finish_s = finish_longest_first(instances, kinds);
            if let Some(by_sets_s) = self.seconds_of_longest_job_set(profile, solution) {
                finish_s = finish_s.min(by_sets_s);
            }
            ProfileSchedule {
                instances,
                jobs,
                finish_s,
            }
        });
        JobSplit { by_profile }
    }

    /// Returns the seconds that a profile's busiest instance works, where the solution gives each instance a set of
    /// jobs to run one after another. Returns None if the solution chose no such set for the profile, as when none were
    /// listed.
    fn seconds_of_longest_job_set(&self, profile: ProfileId, solution: &[f64]) -> Option<f64> {
        self.sets[profile]
            .iter()
            .filter(|set| solution[set.instances_var] > 0.0)
            .map(|set| set.seconds)
            .reduce(f64::max)
    }
}

/// How many jobs of each of the first kinds one instance runs, and the time that it has left.
struct PartialJobSet {
    counts: Vec<usize>,
    left_s: f64,
}

impl PartialJobSet {
    /// Returns a copy of the set that also has `count` jobs of the kind `next`, and that much less time left.
    fn with(&self, count: usize, next: &EqualJobs) -> Self {
        Self {
            counts: [&self.counts[..], &[count]].concat(),
            left_s: self.left_s - count as f64 * next.seconds,
        }
    }

    /// Whether no job can be added: of each kind, either all jobs are in the set or one takes longer than the time
    /// left.
    fn is_full(&self, kinds: &[EqualJobs]) -> bool {
        let mut each_kind = self.counts.iter().zip(kinds);
        each_kind.all(|(count, kind)| *count == kind.count || kind.seconds > self.left_s)
    }
}

/// Lists every set of jobs that one instance can run one after another within `limit_s`, and to which no job can be
/// added. A set has a count for each of `kinds`. Returns None if there are too many sets.
fn full_sets(kinds: &[EqualJobs], limit_s: f64) -> Option<Vec<Vec<usize>>> {
    let mut sets = vec![PartialJobSet {
        counts: Vec::new(),
        left_s: limit_s,
    }];
    for (index, kind) in kinds.iter().enumerate() {
        let is_last = index + 1 == kinds.len();
        for set in std::mem::take(&mut sets) {
            let most = kind.count.min((set.left_s / kind.seconds) as usize);
            // With fewer jobs of the last kind, a set would not be full.
            let least = if is_last { most } else { 0 };
            for count in least..=most {
                if sets.len() == MOST_PARTIAL_SETS {
                    return None;
                }
                sets.push(set.with(count, kind));
            }
        }
    }
    sets.retain(|set| set.is_full(kinds));
    if sets.len() > MOST_SETS {
        return None;
    }
    Some(sets.into_iter().map(|set| set.counts).collect())
}
