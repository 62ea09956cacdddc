//! The history's jobs in time: how many run at once, and how they would fare on a set of instances.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, VecDeque},
};

use itertools::Itertools;

use super::packing::{Need, Purpose};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::{plan::ReplayResult, run::STILL_RUNNING_MS},
    tuning::Sorted,
};

/// What a workload's jobs can ask for.
#[derive(Debug, Clone)]
pub(crate) struct JobNeeds {
    /// What it asks for today.
    pub current: ProfileId,
    /// Those that meet its target, smallest first.
    pub acceptable: Vec<ProfileId>,
    /// Its time, as a multiple of any one base.
    pub pace: PerProfile<f64>,
    /// Whether it is expected to fit in memory and meet its target.
    pub on_target: PerProfile<bool>,
}

/// One recorded run. Times are epoch milliseconds.
#[derive(Debug, Clone)]
pub(crate) struct Arrival<'a> {
    pub needs: &'a JobNeeds,
    pub submitted_at: i64,
    pub started_at: i64,
    pub seconds: f64,
    pub is_running: bool,
    /// The profile that `seconds` was measured on. None for a service, which is no longer for being slower.
    pub ran_on: Option<ProfileId>,
    pub devices: usize,
}

impl Arrival<'_> {
    pub fn ended_at(&self) -> i64 {
        self.started_at + (self.seconds * 1000.0) as i64
    }

    fn millis_on(&self, profile: ProfileId) -> i64 {
        let stretch = self.ran_on.map_or(1.0, |ran_on| self.needs.pace[profile] / self.needs.pace[ran_on]);
        (self.seconds * stretch * 1000.0).clamp(1.0, 1e15) as i64
    }
}

/// Each job's start and end, as a change in the number of devices held, in order of time.
fn changes<'a>(jobs: impl Iterator<Item = (&'a Arrival<'a>, ProfileId, usize)>) -> Vec<(i64, i64, usize)> {
    let ends = |(job, profile, class): (&Arrival, ProfileId, usize)| {
        [
            (job.started_at, job.devices as i64, class),
            (job.started_at + job.millis_on(profile), -(job.devices as i64), class),
        ]
    };
    jobs.flat_map(ends).sorted_unstable().collect()
}

/// How many devices the classes up to `last` stay within, for a part of the time in which any job runs.
fn at_once(changes: &[(i64, i64, usize)], last: usize, part: f64) -> usize {
    let (mut all, mut counted, mut time_at) = (0, 0, BTreeMap::<i64, f64>::new());
    for (&(at, change, class), next) in changes.iter().tuple_windows() {
        (all, counted) = (all + change, counted + if class <= last { change } else { 0 });
        if all > 0 && next.0 > at {
            *time_at.entry(counted).or_default() += (next.0 - at) as f64;
        }
    }
    let (total, mut passed) = (time_at.values().sum::<f64>(), 0.0);
    let reached = time_at.into_iter().find(|(_, time)| {
        passed += time;
        passed >= part * total
    });
    reached.map_or(0, |(count, _)| count as usize)
}

/// The jobs that are still running where the history ends. No percentile may leave them without a device.
fn running_now<'a>(arrivals: &'a [Arrival]) -> impl Iterator<Item = &'a Arrival<'a>> {
    let end = arrivals.iter().map(Arrival::ended_at).max().unwrap_or(0);
    arrivals.iter().filter(move |job| job.is_running && end - job.ended_at() <= STILL_RUNNING_MS)
}

/// Enough instances for the jobs that run at the same time, each on the smallest profile that meets its target.
///
/// Classes of jobs are counted from the most demanding down, since the others can use what those leave idle.
pub(crate) fn concurrent_needs(arrivals: &[Arrival], part: f64) -> Vec<Need> {
    let classes = arrivals
        .iter()
        .map(|job| &job.needs.acceptable)
        .unique()
        .sorted_by_key(|class| (Reverse(class[0]), class.len(), *class))
        .collect_vec();
    let class_of = |job: &Arrival| classes.iter().position(|class| **class == job.needs.acceptable).unwrap_or(0);
    let changes = changes(arrivals.iter().map(|job| (job, job.needs.acceptable[0], class_of(job))));
    let running = running_now(arrivals).map(|job| (class_of(job), job.devices)).collect_vec();
    let mut needs: Vec<Need> = Vec::new();
    for (at, class) in classes.iter().enumerate() {
        let widest =
            arrivals.iter().filter(|job| job.needs.acceptable == **class).map(|job| job.devices).max().unwrap_or(0);
        let usable = needs
            .iter()
            .filter(|need| need.profiles().iter().all(|profile| class.contains(profile)))
            .map(Need::least_instances)
            .sum();
        let now = running.iter().filter(|(class, _)| *class <= at).map(|(_, devices)| devices).sum();
        let more = at_once(&changes, at, part).max(now).saturating_sub(needs.iter().map(Need::least_instances).sum());
        // However rare a job is, it must be able to run.
        let count = more.max(widest.saturating_sub(usable));
        needs.extend((count > 0).then(|| Need::Instances {
            count,
            profiles: class.to_vec(),
            purpose: Purpose::default(),
        }));
    }
    needs
}

/// The whole GPUs that the same jobs would need by the same rule.
pub(crate) fn whole_gpus_at_once(gpu: &Gpu, arrivals: &[Arrival], part: f64) -> usize {
    let widest = arrivals.iter().map(|job| job.devices).max().unwrap_or(0);
    at_once(&changes(arrivals.iter().map(|job| (job, gpu.whole(), 0))), 0, part)
        .max(widest)
        .max(running_now(arrivals).map(|job| job.devices).sum())
}

/// The sums of a replay, over any number of GPU models.
#[derive(Default)]
pub(crate) struct Replay {
    gpu_hours: f64,
    waits: Vec<f64>,
    on_target: usize,
    stranded: usize,
}

impl Replay {
    /// Runs the arrivals on `instances`, counted by profile. A job takes the first free profile that it asks for.
    /// The one that has waited longest goes first, but holds up none that asks for something else.
    pub fn run<'a>(
        &mut self,
        gpu: &Gpu,
        arrivals: &'a [Arrival],
        instances: &PerProfile<usize>,
        asks: impl Fn(&'a JobNeeds) -> Vec<ProfileId>,
    ) {
        let (mut free, mut running) = (instances.clone(), BinaryHeap::<Reverse<(i64, ProfileId, usize)>>::new());
        let mut waiting: BTreeMap<(Vec<ProfileId>, usize), VecDeque<&Arrival>> = BTreeMap::new();
        let mut coming = arrivals.iter().sorted_by_key(|job| (job.submitted_at, job.seconds.to_bits())).peekable();
        while let Some(now) =
            coming.peek().map(|job| job.submitted_at).into_iter().chain(running.peek().map(|Reverse(job)| job.0)).min()
        {
            while let Some(&Reverse((_, profile, devices))) = running.peek().filter(|Reverse(job)| job.0 <= now) {
                running.pop();
                free[profile] += devices;
            }
            for job in coming.peeking_take_while(|job| job.submitted_at <= now) {
                waiting.entry((asks(job.needs), job.devices)).or_default().push_back(job);
            }
            loop {
                let startable = waiting.iter_mut().filter_map(|((asked, devices), queue)| {
                    Some((
                        queue.front()?.submitted_at,
                        *asked.iter().find(|profile| free[**profile] >= *devices)?,
                        queue,
                    ))
                });
                let Some((job, profile)) = startable
                    .min_by_key(|start| start.0)
                    .and_then(|(_, profile, queue)| Some((queue.pop_front()?, profile)))
                else {
                    break;
                };
                free[profile] -= job.devices;
                running.push(Reverse((now.saturating_add(job.millis_on(profile)), profile, job.devices)));
                self.gpu_hours += gpu[profile].share * job.devices as f64 * job.millis_on(profile) as f64 / 3.6e6;
                self.waits.push((now - job.submitted_at) as f64 / 1000.0);
                self.on_target += usize::from(job.needs.on_target[profile]);
            }
        }
        self.stranded += waiting.values().map(VecDeque::len).sum::<usize>();
    }

    pub fn outcome(&self, gpus: usize, price: Option<f64>) -> ReplayResult {
        ReplayResult {
            gpus,
            gpu_hours: self.gpu_hours,
            cost: price.map(|price| price * self.gpu_hours),
            mean_wait_s: self.waits.iter().sum::<f64>() / self.waits.len().max(1) as f64,
            p95_wait_s: Sorted::new(self.waits.iter().copied()).map_or(0.0, |waits| waits.above(0.95)),
            jobs: self.waits.len() + self.stranded,
            jobs_on_target: self.on_target,
            jobs_stranded: self.stranded,
        }
    }
}
