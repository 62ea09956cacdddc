//! Gathers what a choice of moves needs: the GPUs, the running jobs' ends, and what the module allows each pending job.
//!
//! It changes no job.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{
    choice::{MoveChooser, PendingJob, PlannedMove},
    controller::Controller,
    devices,
    forecast::{HeldGpu, JobSize, QueueForecast, UNKNOWN_END_S},
    module::{AllowedMove, JobDescription, Module},
    queue::{self, QueuedJob},
    request::{GAVE_BACK, GpuRequest, MoveRecord},
    saved_job,
};
use crate::{
    error::{Error, Result},
    formats::node_names,
    model::policy::RunLength,
    schedulers::slurm::{marks::STAYS, states},
};

/// The time left to a job that should have ended, or is ending.
const ABOUT_TO_END_S: f64 = 1.0;

/// The moves to make, and why some jobs could not be looked at.
pub(super) struct PlannedMoves {
    pub moves: Vec<PlannedMove>,
    pub faults: Vec<Error>,
}

fn size_of(job: &QueuedJob, described: &JobDescription) -> JobSize {
    let gpus = job.request.gpus().map_or(1, |asked| {
        let times = match asked.field {
            "tres_per_job" => None,
            "tres_per_task" => described.num_tasks,
            _ => described.min_nodes,
        };
        (asked.count as usize * times.unwrap_or(1) as usize).max(1)
    });
    JobSize {
        gpus,
        cpus_per_gpu: f64::from(described.min_cpus.unwrap_or(1)) / gpus as f64,
        memory_mib_per_gpu: described.min_mem_per_node.unwrap_or(0.0) / gpus as f64,
    }
}

fn time_limit_s(described: &JobDescription) -> Option<f64> {
    described.time_limit.map(|minutes| 60.0 * minutes)
}

fn length_of(module: Option<&Module>, described: &JobDescription) -> Result<Option<RunLength>> {
    match module {
        Some(module) => module.length_of(described),
        None => Ok(None),
    }
}

/// Returns the seconds until a running job ends: when it is expected to, or else at its bound, or else at its time
/// limit, whichever is the first that is still to come. A job that is past them all is about to end.
fn seconds_left(elapsed_s: f64, length: Option<RunLength>, limit_s: Option<f64>) -> f64 {
    let limit_s = limit_s.unwrap_or(UNKNOWN_END_S);
    let by_length = length
        .into_iter()
        .flat_map(|length| [length.expected_s, length.bound_s]);
    let next_end_s = by_length.chain([limit_s]).find(|end_s| *end_s >= elapsed_s);
    (next_end_s.unwrap_or(limit_s).min(limit_s) - elapsed_s).max(ABOUT_TO_END_S)
}

/// What the running jobs hold, and until when.
#[derive(Default)]
struct RunningJobs {
    gpus_by_node: HashMap<String, Vec<HeldGpu>>,
    ends_by_array: HashMap<u32, Vec<f64>>,
    /// When each node's first job ends, with or without a GPU.
    first_ends_by_node: HashMap<String, f64>,
    /// The accounts that hold GPUs.
    accounts: HashSet<Option<String>>,
}

impl RunningJobs {
    fn of(jobs: &[QueuedJob], module: Option<&Module>, now: i64) -> Result<Self> {
        let mut running = Self::default();
        for job in jobs.iter().filter(|job| job.holds_its_nodes()) {
            let described = job.described_with(&job.request);
            let elapsed_s = (now - job.started_at.unwrap_or(now)) as f64;
            let free_in_s = if job.state == "COMPLETING" {
                ABOUT_TO_END_S
            } else {
                seconds_left(
                    elapsed_s,
                    length_of(module, &described)?,
                    time_limit_s(&described),
                )
            };
            // A job whose nodes cannot be read leaves their GPUs with an unknown end.
            let nodes = node_names::parse(&job.node_list).map_or(Vec::new(), |names| names.0);
            for node in &nodes {
                let first_end = running
                    .first_ends_by_node
                    .entry(node.clone())
                    .or_insert(free_in_s);
                *first_end = first_end.min(free_in_s);
            }
            running.add_gpus(job, &described, nodes, free_in_s);
        }
        Ok(running)
    }

    /// Does nothing for a job without GPUs.
    fn add_gpus(
        &mut self,
        job: &QueuedJob,
        described: &JobDescription,
        nodes: Vec<String>,
        free_in_s: f64,
    ) {
        let Some(asked) = job.request.gpus() else {
            return;
        };
        self.accounts.insert(described.account.clone());
        self.ends_by_array
            .entry(job.array_id)
            .or_default()
            .push(free_in_s);
        let on_each_node = size_of(job, described).gpus.div_ceil(nodes.len().max(1));
        let hold = || HeldGpu {
            gres_type: asked.gres_type.clone(),
            free_in_s,
        };
        for node in nodes {
            let holds = self.gpus_by_node.entry(node).or_default();
            holds.extend(std::iter::repeat_with(hold).take(on_each_node));
        }
    }

    /// For each array that limits its tasks: when each of its places comes free.
    fn array_places(&self, jobs: &[QueuedJob]) -> HashMap<u32, Vec<f64>> {
        const MOST_PLACES: usize = 10_000;
        let mut places_by_array = HashMap::default();
        for job in jobs {
            if let Some(most) = job.most_tasks_at_once() {
                let mut places = self
                    .ends_by_array
                    .get(&job.array_id)
                    .cloned()
                    .unwrap_or_default();
                places.resize(most.min(MOST_PLACES), 0.0);
                places_by_array.insert(job.array_id, places);
            }
        }
        places_by_array
    }
}

/// Asks the module about a job as it was submitted, with its script and environment.
async fn allowed_moves(
    controller: &Controller,
    module: &Module,
    job: &QueuedJob,
    first_request: &GpuRequest,
) -> Result<Vec<AllowedMove>> {
    let mut described = job.described_with(first_request);
    if job.has_script {
        let saved = saved_job::read(&controller.state_folder, job.array_id)?;
        described.script = Some(saved.script);
        described.environment = saved.environment;
    }
    let on_one_node = JobDescription {
        max_nodes: described.min_nodes,
        ..described.clone()
    };
    let allowed = module.moves_for(&on_one_node)?;
    // Only several tasks can be spread over more nodes than they must have, and asking takes one more command.
    if allowed.is_empty() || described.num_tasks.unwrap_or(1) == 1 {
        return Ok(allowed);
    }
    described.max_nodes = queue::most_nodes(job).await?;
    module.moves_for(&described)
}

/// The GPU types on which a job started or ended within the last minute.
fn unsettled_types(jobs: &[QueuedJob], now: i64) -> HashSet<String> {
    let is_recent =
        |moment: Option<i64>| moment.is_some_and(|moment| (0..=60).contains(&(now - moment)));
    jobs.iter()
        .filter(|job| {
            !job.node_list.is_empty() && (is_recent(job.started_at) || is_recent(job.ended_at))
        })
        .filter_map(|job| Some(job.request.gpus()?.gres_type))
        .collect()
}

/// Returns what is known of a pending job before the module is asked which slices it may have, and whether to ask.
fn pending_job(
    job: QueuedJob,
    module: Option<&Module>,
    running: &RunningJobs,
) -> Result<(PendingJob, bool)> {
    let record = MoveRecord::of(&job.admin_comment, &job.request);
    let is_overruled = record
        .as_ref()
        .is_some_and(|record| record.is_overruled_by(&job.request));
    let is_left_alone = is_overruled || job.admin_comment.contains(STAYS);
    let record = if is_left_alone { None } else { record };
    let first_request = record
        .as_ref()
        .map_or(&job.request, |record| &record.first_request);
    let described = job.described_with(first_request);
    let size = size_of(&job, &described);
    let may_move = record.is_some()
        || job.admin_comment.contains(GAVE_BACK)
        || (size.gpus == 1 && job.request.has_time_limit() && states::waits_its_turn(&job.reason));
    let pending = PendingJob {
        size,
        time_limit_s: time_limit_s(&described),
        first_length: length_of(module, &described)?,
        has_running_neighbours: running.accounts.contains(&described.account),
        allowed: Vec::new(),
        record,
        job,
    };
    Ok((pending, may_move && !is_left_alone))
}

/// Looks at the queue as it is now. Without a `module`, no job may have a slice.
pub(super) async fn plan(
    controller: &Controller,
    module: Option<&Module>,
    interval_s: f64,
) -> Result<PlannedMoves> {
    let mut nodes = devices::nodes().await?;
    let jobs = queue::all(controller).await?;
    let mut excluded_nodes = queue::excluded_nodes().await?;
    let now = chrono::Utc::now().timestamp();
    let running = RunningJobs::of(&jobs, module, now)?;
    for node in &mut nodes {
        node.first_end_in_s = running.first_ends_by_node.get(&node.name).copied();
    }
    let array_places = running.array_places(&jobs);
    let unsettled_types = unsettled_types(&jobs, now);

    let mut faults = Vec::new();
    let mut pending_jobs = Vec::new();
    let in_slurms_order = jobs
        .into_iter()
        .filter(|job| job.is_pending() && job.request.gpus().is_some())
        .sorted_by_cached_key(|job| (Reverse(job.priority), job.array_id, job.first_task()));
    for mut job in in_slurms_order {
        job.description.exc_nodes = excluded_nodes.remove(&job.raw_id);
        let (mut pending, may_move) = pending_job(job, module, &running)?;
        if may_move && let Some(module) = module {
            match allowed_moves(controller, module, &pending.job, pending.first_request()).await {
                Ok(moves) => pending.allowed = moves,
                // Slurm deletes a job's files when the job is cancelled.
                Err(_) if !is_still_pending(controller, &pending.job).await => continue,
                Err(fault) => faults.push(fault),
            }
        }
        pending_jobs.push(pending);
    }
    let chooser = MoveChooser {
        forecast: QueueForecast::new(nodes, running.gpus_by_node),
        array_places,
        interval_s,
        unsettled_types,
        now,
    };
    Ok(PlannedMoves {
        moves: chooser.choose(&pending_jobs),
        faults,
    })
}

async fn is_still_pending(controller: &Controller, job: &QueuedJob) -> bool {
    let id = job.ids().next().unwrap_or_default();
    matches!(queue::one(controller, &id).await, Ok(Some(job)) if job.is_pending())
}
