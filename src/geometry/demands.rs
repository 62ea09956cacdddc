//! Turns workloads into what is asked of each GPU model. It knows nothing of the GPUs that are to meet that demand.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{
    Batch, Demand, InstanceNeed, InstancePurpose, MAX_COUNT, ReplicaChoice, history::HistoryDemand,
};
use crate::{
    decision::{SizedWorkload, WorkloadOnSite, room::ReplayedJobs},
    error::{Error, Result},
    hardware::{Gpu, ProfileId},
    model::plan::JobsToFinish,
    model::{
        Period,
        codes::{Metric, Verdict},
        display::show_count,
        plan::{CountedMoves, PlanGoal},
    },
};

/// One list of workloads for each GPU model. Every workload has `needs`.
pub(crate) type WorkloadsByModel<'a> = Vec<Vec<WorkloadOnSite<'a>>>;

/// How a history is to be planned for.
#[derive(Clone, Copy)]
pub(crate) struct HistoryOptions {
    /// If None, the goal is the waits if any job waits today, and otherwise the GPUs.
    pub goal: Option<PlanGoal>,
    pub moves: CountedMoves,
    pub replayed: Period,
    /// How many jobs of one GPU model there is time to replay.
    pub most_jobs: usize,
}

impl HistoryOptions {
    /// Returns the time from which one GPU model's jobs must be replayed, so that only the latest `most_jobs` are.
    /// Returns None if there are no more jobs than that. `most_jobs` must be at least 1.
    pub fn only_since(self, workloads_on_site: &[WorkloadOnSite]) -> Option<i64> {
        let mut starts = job_starts(workloads_on_site, self.replayed).collect_vec();
        if starts.len() <= self.most_jobs {
            return None;
        }
        let left_out = starts.len() - self.most_jobs;
        let (_, first_kept, _) = starts.select_nth_unstable(left_out);
        Some(*first_kept)
    }
}

/// Yields the start time of each job that started within the period `replayed`. A period without a beginning leaves out
/// no early job, and undated runs are not included.
fn job_starts<'a>(
    workloads_on_site: &'a [WorkloadOnSite],
    replayed: Period,
) -> impl Iterator<Item = i64> + 'a {
    workloads_on_site
        .iter()
        .flat_map(move |on_site| on_site.sized.jobs.jobs_in(replayed))
        .map(|job| job.started_at)
        .filter(move |start| replayed.since.is_none_or(|since| *start >= since))
}

/// Returns the most jobs that any one GPU model may replay, so that all together replay at most `in_all`. What a quiet
/// model does not use goes to the busy ones. The result is at least 1, and is `usize::MAX` if every job can be
/// replayed.
pub(crate) fn most_jobs_of_each(
    by_model: &WorkloadsByModel,
    replayed: Period,
    in_all: usize,
) -> usize {
    let fewest_first = by_model
        .iter()
        .map(|workloads_on_site| job_starts(workloads_on_site, replayed).count())
        .sorted();
    let mut jobs_left = in_all;
    for (models_done, jobs) in fewest_first.enumerate() {
        let models_left = by_model.len() - models_done;
        if jobs * models_left > jobs_left {
            return (jobs_left / models_left).max(1);
        }
        jobs_left -= jobs;
    }
    usize::MAX
}

/// Returns the profiles that are good enough for a workload, smallest first. Any whose placements are not known is
/// replaced by the whole GPU.
fn placeable_profiles(on_site: &WorkloadOnSite) -> Vec<ProfileId> {
    let gpu = &on_site.sized.gpu;
    let or_whole = |profile: ProfileId| {
        if gpu[profile].can_be_placed() {
            profile
        } else {
            gpu.whole()
        }
    };
    on_site
        .will_do
        .iter()
        .map(or_whole)
        .sorted()
        .dedup()
        .collect()
}

/// Returns the need of a workload whose runs have no times: enough instances to run one copy of it all the time. If
/// owners are counted on to move, any profile that is good enough will do. Otherwise only today's will, and the list of
/// profiles is empty if that is not known.
fn need_for_one_copy(on_site: &WorkloadOnSite, moves: CountedMoves) -> InstanceNeed {
    let sized = on_site.sized;
    let profiles = match moves {
        CountedMoves::All => placeable_profiles(on_site),
        CountedMoves::Policy => sized.current.into_iter().collect(),
    };
    InstanceNeed::Instances {
        count: sized.jobs.most_devices,
        profiles,
        purpose: InstancePurpose {
            workload: Some(sized.advice.workload.to_string()),
            ..InstancePurpose::default()
        },
    }
}

/// Returns a service's need for enough replicas to serve its target's rate, or None if the workload is no service or
/// has no rate. An option on a profile that the catalog lacks is left out.
fn need_for_replicas(sized: &SizedWorkload) -> Option<InstanceNeed> {
    let service = sized.advice.service.as_ref()?;
    let rate = service.rate?;
    let replicas = service.options.iter().filter_map(|option| {
        Some(ReplicaChoice {
            profile: sized.gpu.id(&option.profile)?,
            setting: option.setting,
            throughput: option.throughput_bound,
        })
    });
    Some(InstanceNeed::Service {
        workload: sized.advice.workload.to_string(),
        rate,
        replicas: replicas.collect(),
    })
}

/// Returns the instances that a workload gets to itself: replicas for a service with a rate, if owners are counted on
/// to move, or else room for one copy if its runs are undated. Returns None for any other workload, whose jobs are
/// replayed instead.
fn fixed_need(on_site: &WorkloadOnSite, moves: CountedMoves) -> Option<InstanceNeed> {
    // Only a service's owner can change its replicas.
    if moves == CountedMoves::All
        && let Some(need) = need_for_replicas(on_site.sized)
    {
        return Some(need);
    }
    if on_site.sized.jobs.has_replayable_runs {
        return None;
    }
    Some(need_for_one_copy(on_site, moves))
}

/// Returns `count` jobs of a workload, with one job's seconds on each profile that is good enough. Returns None if a
/// job takes several devices, if the workload is not measured by duration, or if there is no estimate for one of those
/// profiles or for the whole GPU.
fn batch_of(on_site: &WorkloadOnSite, count: usize) -> Option<Batch> {
    let sized = on_site.sized;
    if sized.advice.request_style.count > 1 || sized.advice.metric != Metric::DurationS {
        return None;
    }
    let mut seconds = Vec::new();
    for profile in placeable_profiles(on_site) {
        seconds.push((profile, sized.candidate(profile)?.estimate));
    }
    Some(Batch {
        workload: sized.advice.workload.to_string(),
        count,
        seconds,
        whole_gpu_seconds: sized.candidate(sized.gpu.whole())?.estimate,
    })
}

/// Adds up a queue's jobs by workload name, and leaves out workloads with none. Fails if the queue has more than
/// [`MAX_COUNT`] jobs.
fn jobs_by_workload(queue: &[JobsToFinish]) -> Result<BTreeMap<&str, usize>> {
    let jobs = queue
        .iter()
        .map(|queued| queued.count)
        .fold(0, usize::saturating_add);
    if jobs > MAX_COUNT {
        return Err(Error::Usage(format!(
            "the queue has {jobs} jobs; the limit is {MAX_COUNT}"
        )));
    }
    let mut by_workload = BTreeMap::new();
    for JobsToFinish { workload, count } in queue {
        if *count > 0 {
            *by_workload.entry(workload.as_str()).or_default() += count;
        }
    }
    Ok(by_workload)
}

/// A batch, and the GPU model that it is to run on.
struct BatchOnModel {
    /// An index into [`WorkloadsByModel`].
    model: usize,
    batch: Batch,
}

/// Returns `count` jobs of the named workload, on the GPU model where it has most runs. Only models count on which its
/// jobs take one device and have known durations. Returns None if there is no such model.
fn batch_on_usual_model(
    by_model: &WorkloadsByModel,
    name: &str,
    count: usize,
) -> Option<BatchOnModel> {
    let with_runs = |(model, workloads_on_site): (usize, &Vec<WorkloadOnSite>)| {
        let on_site = workloads_on_site
            .iter()
            .find(|on_site| on_site.sized.advice.workload == name)?;
        let batch = batch_of(on_site, count)?;
        Some((on_site.sized.advice.runs, BatchOnModel { model, batch }))
    };
    let candidates = by_model.iter().enumerate().filter_map(with_runs);
    let (_, with_most_runs) = candidates.max_by_key(|(runs, _)| *runs)?;
    Some(with_most_runs)
}

/// Returns each GPU model's share of a queue, where a workload's jobs all go to the model on which it usually runs.
/// Removes every other entry from `by_model`, and adds a note for each workload that meets its target on no profile.
/// Fails if the queue is too long, or if a workload has no known duration on one device.
pub(crate) fn of_queue(
    by_model: &mut WorkloadsByModel,
    queue: &[JobsToFinish],
    notes: &mut Vec<String>,
) -> Result<Vec<(Gpu, Demand)>> {
    let mut batches_by_model = vec![Vec::new(); by_model.len()];
    for (name, count) in jobs_by_workload(queue)? {
        let Some(BatchOnModel { model, batch }) = batch_on_usual_model(by_model, name, count)
        else {
            return Err(Error::Input(format!(
                "the queue's {name:?} has no runs with a duration on one device of the GPUs at hand"
            )));
        };
        batches_by_model[model].push(batch);
    }
    let mut demands = Vec::new();
    for (workloads_on_site, batches) in by_model.iter_mut().zip(batches_by_model) {
        workloads_on_site.retain(|on_site| {
            let name = &on_site.sized.advice.workload;
            batches.iter().any(|batch| batch.workload == *name)
        });
        note_workloads_without_fit(workloads_on_site, notes);
        if let Some(first) = workloads_on_site.first() {
            demands.push((Gpu::clone(&first.sized.gpu), Demand::Queue(batches)));
        }
    }
    Ok(demands)
}

/// Adds a note for each workload that meets its target on no profile.
fn note_workloads_without_fit(workloads_on_site: &[WorkloadOnSite], notes: &mut Vec<String>) {
    for on_site in workloads_on_site {
        let advice = &on_site.sized.advice;
        if advice.verdict == Verdict::NoFit {
            notes.push(format!(
                "{:?} is planned on its closest profile, but none qualifies; `migtune recommend` says why",
                advice.workload
            ));
        }
    }
}

/// Returns what the workloads' past runs ask of each GPU model. A service with a rate gets replicas if owners are
/// counted on to move. Otherwise dated jobs are replayed, and a workload with only undated runs gets instances of its
/// own.
///
/// Removes from `by_model`, with a note, the workloads on slices whose placements are not known. If any service has a
/// rate, it also removes the undated workloads that have none. A workload whose mover `aim` does not count on is marked
/// as staying where it is.
pub(crate) fn of_history(
    by_model: &mut WorkloadsByModel,
    aim: HistoryOptions,
    notes: &mut Vec<String>,
) -> Vec<(Gpu, Demand)> {
    let has_services = by_model
        .iter()
        .flatten()
        .any(|on_site| on_site.sized.advice.has_rate());
    let is_undated = |on_site: &WorkloadOnSite| {
        !on_site.sized.advice.has_rate() && !on_site.sized.jobs.has_replayable_runs
    };
    let mut undated = 0;
    for workloads_on_site in by_model.iter_mut() {
        drop_workloads_on_unplaceable_slices(workloads_on_site, notes);
        undated += workloads_on_site
            .iter()
            .filter(|on_site| is_undated(on_site))
            .count();
        if has_services {
            // Beside services, undated runs are benchmarks of something that nobody asked to serve.
            workloads_on_site.retain(|on_site| !is_undated(on_site));
        }
        keep_only_counted_moves(workloads_on_site, aim.moves);
    }
    if undated > 0 {
        let fate = if has_services {
            "and no target with a rate, and are left out"
        } else {
            "and get one slice each"
        };
        notes.push(format!(
            "Runs of {} have no start time or no duration, {fate}",
            show_count(undated, "workload")
        ));
    }
    by_model
        .iter()
        .filter_map(|workloads_on_site| demand_on_model(workloads_on_site, aim))
        .collect()
}

/// Removes one model's workloads that run on a profile whose placements are not known, with a note if there are any.
/// A workload whose profile is not known stays.
fn drop_workloads_on_unplaceable_slices(
    workloads_on_site: &mut Vec<WorkloadOnSite>,
    notes: &mut Vec<String>,
) {
    let is_unplaceable = |on_site: &WorkloadOnSite| {
        let sized = on_site.sized;
        sized
            .current
            .is_some_and(|profile| !sized.gpu[profile].can_be_placed())
    };
    if let Some(on_site) = workloads_on_site
        .iter()
        .find(|on_site| is_unplaceable(on_site))
    {
        let model = &on_site.sized.gpu.name;
        notes.push(format!(
            "The placements on {model} are not known, so its slices are left as they are"
        ));
    }
    workloads_on_site.retain(|on_site| !is_unplaceable(on_site));
}

/// Marks a workload as staying on its profile if `moves` does not count on its mover (the policy or the owner). A
/// workload without needs or without a mover is not changed.
fn keep_only_counted_moves(workloads_on_site: &mut [WorkloadOnSite], moves: CountedMoves) {
    for on_site in workloads_on_site {
        if let Some(needs) = &mut on_site.needs
            && let Some(mover) = needs.mover
            && !moves.count_on(mover)
        {
            Arc::make_mut(needs).leave_unmoved();
        }
    }
}

/// Returns the demand of one GPU model's workloads: a history if they have jobs to replay, and otherwise only the
/// instances that they get to themselves. A history with too many jobs keeps the latest. Returns None if there is
/// neither, or no workload.
fn demand_on_model(
    workloads_on_site: &[WorkloadOnSite],
    aim: HistoryOptions,
) -> Option<(Gpu, Demand)> {
    let gpu = Gpu::clone(&workloads_on_site.first()?.sized.gpu);
    let mut fixed = Vec::new();
    let mut replayed = Vec::new();
    for on_site in workloads_on_site {
        match fixed_need(on_site, aim.moves) {
            Some(need) => fixed.push(need),
            None => replayed.push(on_site),
        }
    }
    let mut history = match aim.only_since(workloads_on_site) {
        Some(since) => ReplayedJobs::of_jobs_since(&replayed, aim.replayed, since),
        None => ReplayedJobs::of(&replayed, aim.replayed),
    };
    if let Some(since) = aim.replayed.since {
        history.remember_jobs_before(since, &replayed);
    }
    let demand = if !history.jobs.is_empty() {
        Demand::History(HistoryDemand {
            history,
            fixed,
            goal: aim.goal,
            moves: aim.moves,
        })
    } else if !fixed.is_empty() {
        Demand::Needs(fixed)
    } else {
        return None;
    };
    Some((gpu, demand))
}
