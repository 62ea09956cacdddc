//! Runs jobs as a scheduler would: each joins one queue, and waits its turn there. It keeps no totals, and does not
//! choose what a job asks for.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    Arrival, JobState, Pools, ReplayedJobs,
    instances::{DevicesOnNode, FreeInstances, InstancePool},
    pools::QueueAssignment,
};

/// What a running job holds on one node. Ordered by its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RunningJob {
    ends_at: i64,
    node: u32,
    devices: u32,
}

/// The queue for one pool of instances, first come first served.
struct ReplayedQueue {
    free: FreeInstances,
    /// What would be free once every job had ended. Services never end.
    ever_free: FreeInstances,
    /// The job that ends soonest is on top.
    running: BinaryHeap<Reverse<RunningJob>>,
    /// The nodes found for the job in hand. The list is used again for each job, to save an allocation.
    placement: Vec<DevicesOnNode>,
    now: i64,
    held: usize,
    most_held: usize,
    /// The pool's instances, less those of the jobs so far that still run today.
    room_today: usize,
}

impl ReplayedQueue {
    /// Returns a queue with no jobs, in which all of the pool's instances are free.
    fn new(pool: &InstancePool) -> Self {
        let free = FreeInstances::all_of(pool);
        Self {
            ever_free: free.clone(),
            free,
            running: BinaryHeap::new(),
            placement: Vec::new(),
            // Earlier than any job.
            now: i64::MIN,
            held: 0,
            most_held: 0,
            room_today: pool.size(),
        }
    }

    /// Moves the clock on to `time`, never back, and frees the devices of the jobs that have ended by then.
    fn advance_to(&mut self, time: i64) {
        self.now = self.now.max(time);
        while let Some(&Reverse(job)) = self.running.peek()
            && job.ends_at <= self.now
        {
            self.running.pop();
            self.free.give_back(job.node as usize, job.devices as usize);
            self.held -= job.devices as usize;
        }
    }

    /// Starts a job as soon as it has room, and moves the clock on to then. Returns the milliseconds that it waited.
    /// Jobs must be given in the order of their submission.
    ///
    /// None if the job can never start: the pool is too small even once every job but the services has ended, or the
    /// job still runs today and does not fit beside the others that do.
    fn start(&mut self, job: &Arrival, length_ms: i64) -> Option<i64> {
        if job.state != JobState::Ended {
            // The jobs that run today need room for all of them at once.
            self.room_today = self.room_today.checked_sub(job.devices)?;
        }
        if !self.ever_free.find_room(job.devices, &mut self.placement) {
            return None;
        }
        self.advance_to(job.submitted_at);
        while !self.free.find_room(job.devices, &mut self.placement) {
            let Reverse(next_to_end) = *self.running.peek()?;
            self.advance_to(next_to_end.ends_at);
        }
        self.hold_placement(job, length_ms);
        Some(self.now - job.submitted_at)
    }

    /// Gives a job the devices in `self.placement`, from now until it ends. A service keeps them for good.
    fn hold_placement(&mut self, job: &Arrival, length_ms: i64) {
        for &DevicesOnNode { node, devices } in &self.placement {
            self.free.take(node, devices);
            if job.state == JobState::Serving {
                self.ever_free.take(node, devices);
            } else {
                self.running.push(Reverse(RunningJob {
                    ends_at: self.now.saturating_add(length_ms),
                    node: node as u32,
                    devices: devices as u32,
                }));
            }
        }
        self.held += job.devices;
        self.most_held = self.most_held.max(self.held);
    }
}

/// Replays `jobs` first come first served, each in its assigned queue. `jobs` must be sorted by submission. Queues are
/// given by their index in `assignment.queues`, and those for which `is_wanted` is false are skipped with their jobs.
///
/// Calls `on_job` with each job's queue, the job, and the milliseconds that it waited, or None if it never starts.
/// Returns the most instances that each queue's jobs held at once, with 0 for a skipped queue.
pub(super) fn run_queues(
    history: &ReplayedJobs,
    jobs: &[Arrival],
    assignment: &QueueAssignment,
    pools: &Pools,
    is_wanted: impl Fn(usize) -> bool,
    mut on_job: impl FnMut(usize, &Arrival, Option<i64>),
) -> Vec<usize> {
    let mut queues = Vec::with_capacity(assignment.queues.len());
    for (index, id) in assignment.queues.iter().enumerate() {
        if is_wanted(index) {
            queues.push(Some(ReplayedQueue::new(pools.get(*id))));
        } else {
            queues.push(None);
        }
    }
    for job in jobs {
        let index = assignment.queue_of(job);
        if let Some(queue) = &mut queues[index] {
            let length_ms = history.millis_on(job, assignment.queues[index].profile);
            on_job(index, job, queue.start(job, length_ms));
        }
    }
    queues
        .iter()
        .map(|queue| queue.as_ref().map_or(0, |queue| queue.most_held))
        .collect()
}
