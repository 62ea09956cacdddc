//! Adds up the waits under a layout and its requests, remembering each pool that it has replayed.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{HashMap, quality::FixedState};
use itertools::Itertools;

use super::{Arrival, JobState, Pools, QueueId, ReplayedJobs, pools::Queued};
use crate::{
    hardware::{Gpu, ProfileId},
    model::period::DAY_MS,
};

/// The future will not repeat the past. So a layout is also judged with each workload on other days, and with jobs
/// that are longer by these factors.
const VARIATIONS: [f64; 3] = [1.0, 1.15, 1.3];
/// A history with this many jobs varies enough by itself.
const ENOUGH_JOBS: usize = 20_000;

/// Choosing a workload's request takes as long as replaying so many jobs.
const WORK_PER_WORKLOAD: usize = 2;
/// Besides its own jobs, each queue that is replayed counts for one in so many of all jobs.
const WORK_OF_A_QUEUE_ONE_IN: usize = 8;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Waits {
    pub stranded: usize,
    /// The jobs that wait longer than today's 95th percentile.
    pub late: usize,
    pub ms: f64,
    /// Of the history and its variations together.
    pub varied_ms: f64,
    /// Their jobs' recorded lengths, times the share of a GPU that they take.
    pub held_ms: f64,
}

pub(crate) struct Judge<'a> {
    history: &'a ReplayedJobs,
    gpu: &'a Gpu,
    variations: Vec<Vec<Arrival>>,
    span_ms: i64,
    has_wide_jobs: bool,
    todays_p95_ms: i64,
    known: HashMap<u64, Waits>,
    /// How many jobs it has replayed.
    pub work: usize,
}

fn varied(history: &ReplayedJobs, number: usize, lengthening: f64) -> Vec<Arrival> {
    let first = history.span().0;
    let days = history
        .jobs
        .last()
        .map_or(0, |last| (last.submitted_at - first) / DAY_MS)
        + 1;
    let moved = |job: &Arrival| {
        if job.state == JobState::Serving {
            return job.clone();
        }
        let name = &history.workloads[job.workload].name;
        let shift = (xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), number as u64)
            % days as u64) as i64;
        let submitted_at = first + (job.submitted_at - first + shift * DAY_MS) % (days * DAY_MS);
        Arrival {
            submitted_at,
            seconds: job.seconds * lengthening,
            state: JobState::Ended,
            ..job.clone()
        }
    };
    history
        .jobs
        .iter()
        .map(moved)
        .sorted_by_key(|job| job.submitted_at)
        .collect()
}

impl<'a> Judge<'a> {
    pub fn new(history: &'a ReplayedJobs, gpu: &'a Gpu, todays_p95_ms: i64, varies: bool) -> Self {
        let count = if varies {
            ENOUGH_JOBS / history.jobs.len().max(1)
        } else {
            0
        };
        let variations = VARIATIONS
            .iter()
            .take(count)
            .enumerate()
            .map(|(at, factor)| varied(history, at, *factor));
        let (span_ms, known) = (history.span().1, HashMap::default());
        Self {
            history,
            gpu,
            variations: variations.collect(),
            span_ms,
            has_wide_jobs: history.has_wide_jobs(),
            todays_p95_ms,
            known,
            work: 0,
        }
    }

    pub fn waits(&mut self, pools: &Pools, asks: &[ProfileId]) -> Waits {
        let queued = Queued::new(self.history, self.gpu, pools, asks, self.has_wide_jobs);
        let keys = keys(&queued, pools);
        let is_new = keys
            .iter()
            .map(|key| !self.known.contains_key(key))
            .collect_vec();
        if is_new.contains(&true) {
            let replayed = self.replay(&queued, pools, &is_new);
            for (key, waits) in keys.iter().zip(replayed) {
                self.known.entry(*key).or_insert(waits);
            }
        }
        self.work += WORK_PER_WORKLOAD * asks.len();

        let mut all = Waits::default();
        for waits in keys.iter().filter_map(|key| self.known.get(key)) {
            all.stranded += waits.stranded;
            all.late += waits.late;
            all.ms += waits.ms;
            all.varied_ms += waits.varied_ms;
            all.held_ms += waits.held_ms;
        }
        all
    }

    /// The waits in each queue that `is_new`.
    fn replay(&mut self, queued: &Queued, pools: &Pools, is_new: &[bool]) -> Vec<Waits> {
        let history = self.history;
        let replays = 1 + self.variations.len();
        let mut all = vec![Waits::default(); is_new.len()];
        history.run_queues(
            &history.jobs,
            queued,
            pools,
            |place| is_new[place],
            |place, job, waited| {
                let (profile, _) = queued.queues[place];
                let waits = &mut all[place];
                self.work += replays;
                waits.held_ms +=
                    (replays * job.devices) as f64 * self.gpu[profile].share * job.seconds * 1000.0;
                match waited {
                    Some(ms) => {
                        waits.late += usize::from(ms > self.todays_p95_ms);
                        waits.ms += ms as f64;
                        waits.varied_ms += ms as f64;
                    }
                    None => waits.stranded += 1,
                }
            },
        );
        let new_queues = is_new.iter().filter(|is_new| **is_new).count();
        self.work += new_queues * (history.jobs.len() / WORK_OF_A_QUEUE_ONE_IN);
        for jobs in &self.variations {
            history.run_queues(
                jobs,
                queued,
                pools,
                |place| is_new[place],
                |place, _, waited| {
                    all[place].varied_ms += waited.unwrap_or(self.span_ms) as f64;
                },
            );
        }
        all
    }
}

/// For each queue, a hash of all that its waits depend on: its profile, its instances and who joins it.
fn keys(queued: &Queued, pools: &Pools) -> Vec<u64> {
    let start = |queue: &QueueId| {
        let mut hasher = FixedState::default().build_hasher();
        (queue.0, pools.get(*queue)).hash(&mut hasher);
        hasher
    };
    let mut hashers = queued.queues.iter().map(start).collect_vec();
    for (asker, place) in queued
        .by_workload
        .iter()
        .chain(&queued.of_wide_jobs)
        .enumerate()
    {
        hashers[*place].write_usize(asker);
    }
    hashers.iter().map(Hasher::finish).collect()
}
