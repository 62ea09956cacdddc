//! Adds up the waits under a layout and its requests, remembering each pool that it has replayed.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::FixedState};
use itertools::Itertools;

use super::{Arrival, History, Pool, Pools, QueueId, State, pools::Queued};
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
/// Passing over so many jobs of other pools takes as long as replaying one.
const PASSED_OVER_PER_JOB: usize = 8;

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
    history: &'a History,
    gpu: &'a Gpu,
    variations: Vec<Vec<Arrival>>,
    span_ms: i64,
    has_wide_jobs: bool,
    todays_p95_ms: i64,
    known: HashMap<u64, Waits>,
    /// How many jobs it has replayed.
    pub work: usize,
}

fn varied(history: &History, number: usize, lengthening: f64) -> Vec<Arrival> {
    let first = history.span().0;
    let days = history
        .jobs
        .last()
        .map_or(0, |last| (last.submitted_at - first) / DAY_MS)
        + 1;
    let moved = |job: &Arrival| {
        if job.state == State::Serving {
            return job.clone();
        }
        let name = &history.workloads[job.workload].name;
        let shift = (xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), number as u64)
            % days as u64) as i64;
        let submitted_at = first + (job.submitted_at - first + shift * DAY_MS) % (days * DAY_MS);
        Arrival {
            submitted_at,
            seconds: job.seconds * lengthening,
            state: State::Ended,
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
    pub fn new(history: &'a History, gpu: &'a Gpu, todays_p95_ms: i64, varies: bool) -> Self {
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
        let (mut all, queued) = (
            Waits::default(),
            Queued::new(self.history, self.gpu, pools, asks, self.has_wide_jobs),
        );
        for queue in queued.all() {
            let askers = queued
                .by_workload
                .iter()
                .chain(&queued.of_wide_jobs)
                .positions(|its| *its == queue)
                .collect_vec();
            let key = FixedState::default().hash_one((queue.0, pools.get(queue), askers));
            let waits = self
                .known
                .get(&key)
                .copied()
                .unwrap_or_else(|| self.replay(queue, pools.get(queue), &queued));
            self.known.insert(key, waits);
            all.stranded += waits.stranded;
            all.late += waits.late;
            all.ms += waits.ms;
            all.varied_ms += waits.varied_ms;
            all.held_ms += waits.held_ms;
        }
        self.work += WORK_PER_WORKLOAD * asks.len();
        all
    }

    fn replay(&mut self, queue @ (profile, _): QueueId, pool: &Pool, queued: &Queued) -> Waits {
        let (history, gpu, mut waits) = (self.history, self.gpu, Waits::default());
        let asks_for_it = |job: &&Arrival| queued.of(job) == queue;
        history.run_pool(
            history.jobs.iter().filter(asks_for_it),
            profile,
            pool,
            |job, waited| {
                let replays = 1 + self.variations.len();
                self.work += replays;
                waits.held_ms +=
                    (replays * job.devices) as f64 * gpu[profile].share * job.seconds * 1000.0;
                waits.stranded += usize::from(waited.is_none());
                waits.late += usize::from(waited > Some(self.todays_p95_ms));
                waits.ms += waited.unwrap_or(0) as f64;
            },
        );
        self.work += history.jobs.len() / PASSED_OVER_PER_JOB;
        waits.varied_ms = waits.ms;
        for jobs in &self.variations {
            history.run_pool(
                jobs.iter().filter(asks_for_it),
                profile,
                pool,
                |_, waited| {
                    waits.varied_ms += waited.unwrap_or(self.span_ms) as f64;
                },
            );
        }
        waits
    }
}
