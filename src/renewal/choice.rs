//! Chooses which pending jobs to move, and where. It does no I/O, and does not know why a job may have a slice.

use std::fmt;

use foldhash::{HashMap, HashSet};

use super::{
    forecast::{JobSize, JobStart, QueueForecast, UNKNOWN_END_S},
    module::AllowedMove,
    queue::QueuedJob,
    request::{GAVE_BACK, GpuRequest, MoveRecord, NEEDS_SLICE},
};
use crate::{
    model::{display::show_duration, policy::RunLength},
    schedulers::slurm::{marks, states},
};

/// Each move takes a few of Slurm's commands, so no job is sent to a slice after so many. The next renewal goes on.
const MOST_MOVES: usize = 1000;
/// Once so many tasks have been given a start, only the first task of each further array is.
const MOST_TASKS: usize = 50_000;

/// A pending job, with what the module says of it.
pub(super) struct PendingJob {
    pub job: QueuedJob,
    pub size: JobSize,
    pub time_limit_s: Option<f64>,
    /// None if the job has its owner's request.
    pub record: Option<MoveRecord>,
    /// With its owner's request.
    pub first_length: Option<RunLength>,
    /// Whether the job's account has a job that holds GPUs.
    pub has_running_neighbours: bool,
    /// Smallest slice first.
    pub allowed: Vec<AllowedMove>,
}

/// What is to be done to one job, or to one task of an array.
pub(super) struct PlannedMove {
    pub id: String,
    pub job: QueuedJob,
    pub first_request: GpuRequest,
    pub destination: Destination,
}

#[derive(Clone)]
pub(super) enum Destination {
    Slice {
        allowed: AllowedMove,
        starts_in_s: f64,
    },
    /// For a job that was given its first request back, and cannot start with that.
    SliceAgain(AllowedMove),
    FirstRequest(WhyBack),
}

/// Why a job gets its first request back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WhyBack {
    StartsSooner,
    NoLongerAllowed,
    /// The job is then never sent to a slice again.
    CannotStart {
        /// Whether its account has running jobs, so that the cause may be a limit that their end would lift.
        may_pass: bool,
    },
}

impl PlannedMove {
    /// Whether the move shows that the workload's jobs cannot start on their slice.
    pub fn is_slices_failure(&self) -> bool {
        let lasting = WhyBack::CannotStart { may_pass: false };
        matches!(self.destination, Destination::FirstRequest(why) if why == lasting)
    }
}

impl fmt::Display for PlannedMove {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (request, why) = match &self.destination {
            Destination::Slice {
                allowed,
                starts_in_s,
            } if *starts_in_s < 1.0 => (self.first_request.after(allowed), "one is free".into()),
            Destination::Slice {
                allowed,
                starts_in_s,
            } => {
                let wait = show_duration(starts_in_s.round());
                (
                    self.first_request.after(allowed),
                    format!("one should be free in {wait}"),
                )
            }
            Destination::SliceAgain(allowed) => (
                self.first_request.after(allowed),
                "it cannot start with its first request".into(),
            ),
            Destination::FirstRequest(why) => {
                let why = match why {
                    WhyBack::StartsSooner => "its first request starts sooner",
                    WhyBack::NoLongerAllowed => "the policy no longer gives it its slice",
                    WhyBack::CannotStart { .. } => {
                        "a limit or something unknown keeps it off its slice"
                    }
                };
                (self.first_request.clone(), why.into())
            }
        };
        let gpu = match request.gpus() {
            Some(gpus) if !gpus.gres_type.is_empty() => format!("gpu:{}", gpus.gres_type),
            _ => "any GPU".into(),
        };
        let QueuedJob { user, name, .. } = &self.job;
        write!(
            f,
            "{} ({user}/{name}) to {gpu} in {}: {why}",
            self.id, request.partitions
        )
    }
}

/// Where one task could run, and when.
struct TaskOption {
    start: JobStart,
    length: RunLength,
    /// None where the task keeps the request that it has.
    destination: Option<Destination>,
}

impl PendingJob {
    pub fn first_request(&self) -> &GpuRequest {
        match &self.record {
            Some(record) => &record.first_request,
            None => &self.job.request,
        }
    }

    /// The allowed move that the job has been given, whole. None if it has not been moved, or no longer may be.
    fn current_move(&self) -> Option<&AllowedMove> {
        self.record.as_ref()?;
        marks::mark(&self.job.admin_comment)?;
        let is_current = |allowed: &&AllowedMove| {
            self.first_request()
                .after(allowed)
                .is_like(&self.job.request)
        };
        self.allowed.iter().find(is_current)
    }

    /// A length that is not known is the job's time limit, as Slurm's own scheduler has it.
    fn or_time_limit(&self, length: Option<RunLength>) -> RunLength {
        let limit_s = self.time_limit_s.unwrap_or(UNKNOWN_END_S);
        match length {
            Some(length) if length.bound_s > 0.0 => length,
            _ => RunLength {
                expected_s: limit_s,
                bound_s: limit_s,
            },
        }
    }

    fn cannot_start(&self) -> WhyBack {
        WhyBack::CannotStart {
            may_pass: self.has_running_neighbours,
        }
    }

    /// The move that the job needs, whatever is free. None if it needs none.
    fn forced_move(&self) -> Option<Destination> {
        let reason = &self.job.reason;
        let is_kept_out = !states::waits_its_turn(reason) && states::may_wait_for_its_gpu(reason);
        if self.record.is_none() {
            let was_given_back = self.job.admin_comment.contains(GAVE_BACK);
            let slice = self
                .allowed
                .iter()
                .find(|allowed| !allowed.is_only_at_submission)?;
            return (was_given_back && is_kept_out).then(|| Destination::SliceAgain(slice.clone()));
        }
        if self.current_move().is_none() {
            return Some(Destination::FirstRequest(WhyBack::NoLongerAllowed));
        }
        is_kept_out.then(|| Destination::FirstRequest(self.cannot_start()))
    }

    /// How long the job has been able to start on its slice. None if it has not been moved, or that is not known.
    fn seconds_waiting_for_slice(&self, now: i64) -> Option<f64> {
        let sent_at = match &self.record.as_ref()?.sent {
            Some(sent) => sent.at,
            None => self.job.submitted_at?,
        };
        Some((now - sent_at.max(self.job.eligible_at?)) as f64)
    }
}

/// Goes through the pending jobs in the order in which Slurm would start them.
pub(super) struct MoveChooser {
    pub forecast: QueueForecast,
    /// For each array that limits its tasks: when each of its places comes free, in seconds from now.
    pub array_places: HashMap<u32, Vec<f64>>,
    /// The time until the next renewal.
    pub interval_s: f64,
    /// The GPU types on which a job started or ended within the last minute. Slurm may not have filled those yet.
    pub unsettled_types: HashSet<String>,
    /// Epoch seconds.
    pub now: i64,
}

impl MoveChooser {
    /// The place that an array's next task would take, under its limit on tasks. None if the job has no such limit.
    fn next_place(&mut self, pending: &PendingJob) -> Option<&mut f64> {
        let places = self.array_places.get_mut(&pending.job.array_id)?;
        places.iter_mut().min_by(|a, b| a.total_cmp(b))
    }

    fn start_of(&mut self, pending: &PendingJob, request: &GpuRequest) -> JobStart {
        let mut start = self.forecast.start_of(request, pending.size);
        if let Some(place) = self.next_place(pending) {
            start.in_s = start.in_s.max(*place);
        }
        start
    }

    /// Returns the slice that starts first, of those that are free before the next renewal and on which the task would
    /// start sooner and end no later than with `first`. The smallest wins a tie.
    fn best_slice(&mut self, pending: &PendingJob, first: &TaskOption) -> Option<TaskOption> {
        let first_ends_in_s = first.start.in_s + first.length.expected_s;
        let mut best: Option<TaskOption> = None;
        for allowed in pending
            .allowed
            .iter()
            .filter(|allowed| !allowed.is_only_at_submission)
        {
            let start = self.start_of(pending, &pending.first_request().after(allowed));
            let length = pending.or_time_limit(Some(allowed.length));
            let is_soon = start.in_s <= self.interval_s;
            let ends_in_time = start.in_s + length.bound_s <= first_ends_in_s;
            if is_soon && ends_in_time && start.in_s < best.as_ref().unwrap_or(first).start.in_s {
                let destination = Destination::Slice {
                    allowed: allowed.clone(),
                    starts_in_s: start.in_s,
                };
                best = Some(TaskOption {
                    start,
                    length,
                    destination: Some(destination),
                });
            }
        }
        best
    }

    /// Chooses for a task that the policy has sent to a slice, and that may stay there.
    fn for_moved_task(
        &mut self,
        pending: &PendingJob,
        current: &AllowedMove,
        first: TaskOption,
    ) -> TaskOption {
        let stay = TaskOption {
            start: self.start_of(pending, &pending.job.request),
            length: pending.or_time_limit(Some(current.length)),
            destination: None,
        };
        // If a slice is free and the task has not started in a whole interval, something unknown keeps it out.
        let waited_s = pending.seconds_waiting_for_slice(self.now).unwrap_or(0.0);
        let asked = pending.job.request.gpus();
        let is_settled = asked.is_some_and(|gpus| !self.unsettled_types.contains(&gpus.gres_type));
        if stay.start.in_s == 0.0 && is_settled && waited_s > self.interval_s {
            return given_back(first, pending.cannot_start());
        }
        if pending.job.admin_comment.contains(NEEDS_SLICE) {
            return stay;
        }
        if let Some(other) = self.best_slice(pending, &first)
            && other.start.in_s < stay.start.in_s
        {
            return other;
        }
        // A start on a slice of any size is no gain, since that slice may be too slow.
        let starts_sooner = first.start.in_s < stay.start.in_s && !first.start.may_be_any_slice;
        if starts_sooner || stay.start.in_s.is_infinite() {
            return given_back(first, WhyBack::StartsSooner);
        }
        stay
    }

    /// Chooses for the next task of a job that waits its turn, and has the task take its GPUs in the forecast.
    fn for_next_task(&mut self, pending: &PendingJob) -> Option<Destination> {
        let first = TaskOption {
            start: self.start_of(pending, pending.first_request()),
            length: pending.or_time_limit(pending.first_length),
            destination: None,
        };
        let chosen = match pending.current_move() {
            Some(current) => self.for_moved_task(pending, current, first),
            None => self.best_slice(pending, &first).unwrap_or(first),
        };
        if chosen.start.in_s.is_finite() {
            let ends_in_s = chosen.start.in_s + chosen.length.expected_s;
            self.forecast.take(&chosen.start, pending.size, ends_in_s);
            if let Some(place) = self.next_place(pending) {
                *place = ends_in_s;
            }
        }
        chosen.destination
    }

    /// `queue` must be in the order in which Slurm would start the jobs.
    pub fn choose(mut self, queue: &[PendingJob]) -> Vec<PlannedMove> {
        let mut moves = Vec::new();
        let mut tasks_left = MOST_TASKS;
        for pending in queue {
            let forced = pending.forced_move();
            let waits_its_turn = states::waits_its_turn(&pending.job.reason);
            if forced.is_none() && !waits_its_turn {
                continue;
            }
            for id in pending.job.ids().take(tasks_left.max(1)) {
                tasks_left = tasks_left.saturating_sub(1);
                let mut destination = forced.clone();
                if waits_its_turn && moves.len() < MOST_MOVES {
                    destination = self.for_next_task(pending).or(destination);
                }
                if let Some(destination) = destination {
                    moves.push(PlannedMove {
                        id,
                        job: pending.job.clone(),
                        first_request: pending.first_request().clone(),
                        destination,
                    });
                }
            }
        }
        moves
    }
}

fn given_back(first: TaskOption, why: WhyBack) -> TaskOption {
    TaskOption {
        destination: Some(Destination::FirstRequest(why)),
        ..first
    }
}
