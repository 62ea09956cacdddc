//! Adds up the waits under a layout and its requests, replaying only the queues that it has not met before.
//! It does not say which of two totals is better.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{HashMap, quality::FixedState};
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Arrival, JobState, Pools, QueueId, ReplayedJobs, pools::QueueAssignment, queue::run_queues,
};
use crate::{
    hardware::{Gpu, ProfileId},
    model::period::DAY_MS,
};

/// The future will not repeat the past. So a layout is also judged with each workload on other days, and with jobs
/// that are longer by these factors.
const LENGTHENINGS: [f64; 3] = [1.0, 1.15, 1.3];
/// A history with this many jobs varies enough by itself.
const ENOUGH_JOBS: usize = 20_000;

/// Choosing a workload's request takes as long as replaying so many jobs.
const WORK_PER_WORKLOAD: usize = 2;
/// Besides its own jobs, each queue that is replayed counts for one in so many of all jobs.
const WORK_OF_A_QUEUE_ONE_IN: usize = 8;

/// How the jobs of one queue, or of all queues, fare in a replay.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WaitTotals {
    /// The jobs that never start.
    pub stranded: usize,
    /// The jobs that wait longer than today's 95th percentile.
    pub late: usize,
    /// The waiting in the history as it was.
    pub ms: f64,
    /// The waiting in the history and its variations together.
    pub varied_ms: f64,
    /// The jobs' recorded lengths times the share of a GPU that they take, over as many replays as `varied_ms`.
    pub held_ms: f64,
}

impl WaitTotals {
    fn add(&mut self, other: &Self) {
        self.stranded += other.stranded;
        self.late += other.late;
        self.ms += other.ms;
        self.varied_ms += other.varied_ms;
        self.held_ms += other.held_ms;
    }

    /// Adds one job's wait to the totals, and counts the job as late if it waited longer than `todays_p95_ms`. A wait
    /// of None means that the job never starts, and it is counted only as stranded.
    fn count_job(&mut self, waited_ms: Option<i64>, todays_p95_ms: i64) {
        let Some(waited_ms) = waited_ms else {
            self.stranded += 1;
            return;
        };
        if waited_ms > todays_p95_ms {
            self.late += 1;
        }
        self.ms += waited_ms as f64;
        self.varied_ms += waited_ms as f64;
    }
}

/// Measures one history's waits on many layouts and requests. A search changes few queues at a time, so the totals
/// of each queue are remembered.
pub(crate) struct WaitMeter<'a> {
    history: &'a ReplayedJobs,
    gpu: &'a Gpu,
    variations: Vec<Vec<Arrival>>,
    span_ms: i64,
    has_wide_jobs: bool,
    todays_p95_ms: i64,
    /// By the key that [`queue_keys`] gives a queue.
    known_queues: HashMap<u64, WaitTotals>,
    /// The work done so far, in replayed jobs.
    pub work: usize,
}

/// Returns a made-up version of the history's jobs, sorted by submission. Each job is longer by the factor
/// `lengthening`, and counts as ended. Each workload's jobs are submitted some whole days later, wrapping round at the
/// history's end. The days come from the workload's name and `seed`, so they are the same every time. Services stay as
/// they are.
fn variation(history: &ReplayedJobs, seed: u64, lengthening: f64) -> Vec<Arrival> {
    let first = history.first_submission();
    let last = history.jobs.last().map_or(first, |job| job.submitted_at);
    let days = (last - first) / DAY_MS + 1;
    let vary = |job: &Arrival| {
        if job.state == JobState::Serving {
            return job.clone();
        }
        let name = &history.workloads[job.workload].name;
        let days_later = (xxh3_64_with_seed(name.as_bytes(), seed) % days as u64) as i64;
        let since_first = job.submitted_at - first + days_later * DAY_MS;
        Arrival {
            submitted_at: first + since_first % (days * DAY_MS),
            seconds: job.seconds * lengthening,
            state: JobState::Ended,
            ..job.clone()
        }
    };
    history
        .jobs
        .iter()
        .map(vary)
        .sorted_by_key(|job| job.submitted_at)
        .collect()
}

/// Returns made-up versions of the history, with longer jobs on other days, so that a layout is not judged by one past
/// alone. A history with more jobs gets fewer, and one with over [`ENOUGH_JOBS`] gets none.
fn variations(history: &ReplayedJobs) -> Vec<Vec<Arrival>> {
    let count = ENOUGH_JOBS / history.jobs.len().max(1);
    (0..)
        .zip(LENGTHENINGS)
        .take(count)
        .map(|(seed, lengthening)| variation(history, seed, lengthening))
        .collect()
}

impl<'a> WaitMeter<'a> {
    /// A meter that replays the history only as it was. A job is late if it waits longer than `todays_p95_ms`.
    pub fn new(history: &'a ReplayedJobs, gpu: &'a Gpu, todays_p95_ms: i64) -> Self {
        Self {
            history,
            gpu,
            variations: Vec::new(),
            span_ms: history.span_ms(),
            has_wide_jobs: history.has_wide_jobs(),
            todays_p95_ms,
            known_queues: HashMap::default(),
            work: 0,
        }
    }

    /// Returns a meter that replays the history as it was, and also made-up versions of it with longer jobs on other
    /// days. A job is late if it waits longer than `todays_p95_ms`.
    pub fn with_variations(history: &'a ReplayedJobs, gpu: &'a Gpu, todays_p95_ms: i64) -> Self {
        Self {
            variations: variations(history),
            ..Self::new(history, gpu, todays_p95_ms)
        }
    }

    /// Returns the waiting in all queues together, if each workload asks for its profile in `asks`. A queue is replayed
    /// only if this meter has not yet seen it with the same instances and workloads. Adds the effort to `self.work`.
    pub fn waits(&mut self, pools: &Pools, asks: &[ProfileId]) -> WaitTotals {
        let assignment =
            QueueAssignment::new(self.history, self.gpu, pools, asks, self.has_wide_jobs);
        let keys = queue_keys(&assignment, pools);
        let is_new = keys
            .iter()
            .map(|key| !self.known_queues.contains_key(key))
            .collect_vec();
        if is_new.contains(&true) {
            let replayed = self.replay_new_queues(&assignment, pools, &is_new);
            for (key, waits) in keys.iter().zip(replayed) {
                self.known_queues.entry(*key).or_insert(waits);
            }
        }
        self.work += WORK_PER_WORKLOAD * asks.len();

        let mut all = WaitTotals::default();
        for key in &keys {
            all.add(&self.known_queues[key]);
        }
        all
    }

    /// Replays the history and its variations in each queue that `is_new` marks, and adds the effort to `self.work`.
    /// Returns the totals of every queue, in the order of `assignment.queues`, with zeros for those that were not
    /// replayed.
    fn replay_new_queues(
        &mut self,
        assignment: &QueueAssignment,
        pools: &Pools,
        is_new: &[bool],
    ) -> Vec<WaitTotals> {
        let history = self.history;
        let replays = 1 + self.variations.len();
        let is_wanted = |queue: usize| is_new[queue];
        let mut by_queue = vec![WaitTotals::default(); is_new.len()];

        let count_job = |queue: usize, job: &Arrival, waited_ms: Option<i64>| {
            let share = self.gpu[assignment.queues[queue].profile].share;
            let totals = &mut by_queue[queue];
            totals.held_ms += (replays * job.devices) as f64 * share * job.seconds * 1000.0;
            totals.count_job(waited_ms, self.todays_p95_ms);
            self.work += replays;
        };
        run_queues(
            history,
            &history.jobs,
            assignment,
            pools,
            is_wanted,
            count_job,
        );
        let new_queues = is_new.iter().filter(|is_new| **is_new).count();
        self.work += new_queues * (history.jobs.len() / WORK_OF_A_QUEUE_ONE_IN);

        for jobs in &self.variations {
            // In a variation, a job that never starts counts as waiting for the whole length of the history.
            let count_wait = |queue: usize, _: &Arrival, waited_ms: Option<i64>| {
                by_queue[queue].varied_ms += waited_ms.unwrap_or(self.span_ms) as f64;
            };
            run_queues(history, jobs, assignment, pools, is_wanted, count_wait);
        }
        by_queue
    }
}

/// Returns, for each queue, a hash of all that its waits depend on: its profile, its instances and the workloads that
/// join it.
fn queue_keys(assignment: &QueueAssignment, pools: &Pools) -> Vec<u64> {
    let hash_instances = |queue: &QueueId| {
        let mut hasher = FixedState::default().build_hasher();
        queue.profile.hash(&mut hasher);
        pools.get(*queue).hash(&mut hasher);
        hasher
    };
    let mut hashers = assignment.queues.iter().map(hash_instances).collect_vec();
    let joined = assignment
        .by_workload
        .iter()
        .chain(&assignment.of_wide_jobs);
    for (joiner, queue) in joined.enumerate() {
        hashers[*queue].write_usize(joiner);
    }
    hashers.iter().map(Hasher::finish).collect()
}
