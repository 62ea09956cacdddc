//! Turns workloads into what is asked of each GPU model.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{Batch, Demand, MAX_COUNT, Need, Purpose, Replica, history::Past};
use crate::{
    decision::{WorkloadOnSite, room::ReplayedJobs},
    error::{Error, Result},
    hardware::{Gpu, ProfileId},
    model::{
        Period,
        display::show_count,
        plan::{Goal, Moves},
    },
    tuning::codes::{Metric, Verdict},
};

/// The claims on each GPU model. Every one has needs.
pub(crate) type ByModel<'a> = Vec<Vec<WorkloadOnSite<'a>>>;

/// How a history is to be planned for.
#[derive(Clone, Copy)]
pub(crate) struct Aim {
    pub goal: Option<Goal>,
    pub moves: Moves,
    pub replayed: Period,
    /// The jobs of one GPU model that there is time to replay.
    pub most_jobs: usize,
}

impl Aim {
    /// Where the replay of one model's `workloads_on_site` begins, if there is no time for all their jobs.
    pub fn only_since(self, workloads_on_site: &[WorkloadOnSite]) -> Option<i64> {
        let mut starts = starts(workloads_on_site, self.replayed).collect_vec();
        let left_out = starts
            .len()
            .checked_sub(self.most_jobs)
            .filter(|count| *count > 0)?;
        Some(*starts.select_nth_unstable(left_out).1)
    }
}

fn starts<'a>(
    workloads_on_site: &'a [WorkloadOnSite],
    replayed: Period,
) -> impl Iterator<Item = i64> + 'a {
    let jobs = workloads_on_site
        .iter()
        .flat_map(move |on_site| on_site.sized.demand.jobs_in(replayed));
    jobs.map(|job| job.started_at)
        .filter(move |start| Some(*start) >= replayed.since)
}

/// Shares out `in_all` jobs between the GPU models. What a quiet model does not use goes to the busy ones.
pub(crate) fn most_jobs_of_each(by_model: &ByModel, replayed: Period, mut in_all: usize) -> usize {
    let counts = by_model
        .iter()
        .map(|workloads_on_site| starts(workloads_on_site, replayed).count())
        .sorted();
    for (count, models_left) in counts.zip((1..=by_model.len()).rev()) {
        if count * models_left > in_all {
            return (in_all / models_left).max(1);
        }
        in_all -= count;
    }
    usize::MAX
}

impl WorkloadOnSite<'_> {
    fn model(&self) -> Gpu {
        Gpu::clone(&self.sized.gpu)
    }

    /// The profiles that will do, with the whole GPU for those that no plan can cut.
    fn placeable(&self) -> Vec<ProfileId> {
        let gpu = &self.sized.gpu;
        let or_whole = |profile: ProfileId| {
            if gpu[profile].can_be_placed() {
                profile
            } else {
                gpu.whole()
            }
        };
        self.will_do.iter().map(or_whole).sorted().dedup().collect()
    }

    /// For a workload whose runs have no times: one copy, always there.
    fn one_copy(&self, moves: Moves) -> Need {
        let profiles = if moves == Moves::All {
            self.placeable()
        } else {
            self.sized.current.into_iter().collect()
        };
        let purpose = Purpose {
            workload: Some(self.sized.advice.workload.to_string()),
            ..Purpose::default()
        };
        Need::Instances {
            count: self.sized.demand.most_devices,
            profiles,
            purpose,
        }
    }

    /// For a workload whose target has a rate. Only its owner can change its replicas.
    fn replicas(&self, moves: Moves) -> Option<Need> {
        let advice = &self.sized.advice;
        let service = advice.service.as_ref().filter(|_| moves == Moves::All)?;
        let replicas = service.options.iter().filter_map(|option| {
            let profile = self.sized.gpu.id(&option.profile)?;
            Some(Replica {
                profile,
                setting: option.setting,
                throughput: option.throughput_bound,
            })
        });
        Some(Need::Service {
            workload: advice.workload.to_string(),
            rate: service.rate?,
            replicas: replicas.collect(),
        })
    }

    /// None if its durations are not known, or if it takes several devices at once.
    fn batch(&self, count: usize) -> Option<Batch> {
        let sized = self.sized;
        if sized.advice.request_style.count > 1 || sized.advice.metric != Metric::DurationS {
            return None;
        }
        let seconds = |profile: ProfileId| Some(sized.candidate(profile)?.estimate);
        Some(Batch {
            workload: sized.advice.workload.to_string(),
            count,
            seconds: self
                .placeable()
                .into_iter()
                .map(|id| Some((id, seconds(id)?)))
                .collect::<Option<_>>()?,
            whole_gpu_seconds: seconds(sized.gpu.whole())?,
        })
    }
}

/// A workload that ran on several models is queued on the one with most of its runs.
pub(crate) fn queued(
    by_model: &mut ByModel,
    queue: &[(String, usize)],
    notes: &mut Vec<String>,
) -> Result<Vec<(Gpu, Demand)>> {
    let jobs = queue
        .iter()
        .fold(0, |sum: usize, (_, count)| sum.saturating_add(*count));
    if jobs > MAX_COUNT {
        return Err(Error::Usage(format!(
            "the queue has {jobs} jobs; the limit is {MAX_COUNT}"
        )));
    }
    let mut batches: BTreeMap<usize, Vec<_>> = BTreeMap::new();
    let counts = queue
        .iter()
        .map(|(name, count)| (name, *count))
        .into_grouping_map()
        .sum();
    for (name, count) in counts.into_iter().filter(|(_, count)| *count > 0).sorted() {
        let known = by_model
            .iter()
            .enumerate()
            .filter_map(|(at, workloads_on_site)| {
                let on_site = workloads_on_site
                    .iter()
                    .find(|on_site| on_site.sized.advice.workload == *name)?;
                Some((on_site.sized.advice.runs, at, on_site.batch(count)?))
            });
        let (_, at, batch) = known.max_by_key(|found| found.0).ok_or_else(|| {
            Error::Input(format!(
                "the queue's {name:?} has no runs with a duration on one device of the GPUs at hand"
            ))
        })?;
        batches.entry(at).or_default().push(batch);
    }
    for (at, workloads_on_site) in by_model.iter_mut().enumerate() {
        let queued = batches.get(&at).map_or(&[][..], Vec::as_slice);
        workloads_on_site.retain(|on_site| {
            queued
                .iter()
                .any(|batch| batch.workload == on_site.sized.advice.workload)
        });
        for advice in workloads_on_site
            .iter()
            .map(|on_site| &on_site.sized.advice)
            .filter(|advice| advice.verdict == Verdict::NoFit)
        {
            let why = advice.reasons.first().map_or("", |reason| &reason.message);
            notes.push(format!(
                "{:?} is planned on its closest profile, but none qualifies: {why}",
                advice.workload
            ));
        }
    }
    Ok(batches
        .into_iter()
        .map(|(at, batches)| (by_model[at][0].model(), Demand::Queue(batches)))
        .collect())
}

fn of_model(workloads_on_site: &[WorkloadOnSite], aim: Aim) -> Option<(Gpu, Demand)> {
    let own_instances = |on_site: &WorkloadOnSite| {
        on_site
            .replicas(aim.moves)
            .or((!on_site.sized.demand.is_dated).then(|| on_site.one_copy(aim.moves)))
    };
    let (fixed, replayed): (Vec<_>, Vec<_>) = workloads_on_site
        .iter()
        .map(|on_site| own_instances(on_site).ok_or(on_site))
        .partition_result();
    let history = match aim.only_since(workloads_on_site) {
        Some(since) => ReplayedJobs::of_latest(&replayed, aim.replayed, since),
        None => ReplayedJobs::of(&replayed, aim.replayed),
    };
    let gpu = workloads_on_site.first()?.model();
    if history.jobs.is_empty() {
        return (!fixed.is_empty()).then_some((gpu, Demand::Needs(fixed)));
    }
    Some((
        gpu,
        Demand::History(Past {
            history,
            fixed,
            goal: aim.goal,
            moves: aim.moves,
        }),
    ))
}

/// Services get their rate, undated workloads an instance each, and dated jobs are replayed.
pub(crate) fn as_they_came(
    by_model: &mut ByModel,
    aim: Aim,
    notes: &mut Vec<String>,
) -> Vec<(Gpu, Demand)> {
    let has_services = by_model
        .iter()
        .flatten()
        .any(|on_site| on_site.sized.has_rate());
    let is_undated =
        |on_site: &WorkloadOnSite| !on_site.sized.has_rate() && !on_site.sized.demand.is_dated;
    let mut undated = 0;
    for workloads_on_site in by_model.iter_mut() {
        let is_stuck = |on_site: &mut WorkloadOnSite| {
            on_site
                .sized
                .current
                .is_some_and(|id| !on_site.sized.gpu[id].can_be_placed())
        };
        if let Some(model) = workloads_on_site
            .extract_if(.., is_stuck)
            .last()
            .map(|on_site| &on_site.sized.gpu.name)
        {
            notes.push(format!(
                "The placements on {model} are not known, so its slices are left as they are"
            ));
        }
        undated += workloads_on_site
            .iter()
            .filter(|on_site| is_undated(on_site))
            .count();
        // Beside services, undated runs are benchmarks of something that nobody asked to serve.
        workloads_on_site.retain(|on_site| !(has_services && is_undated(on_site)));
        let needs = workloads_on_site
            .iter_mut()
            .filter_map(|on_site| on_site.needs.as_mut());
        needs
            .filter(|needs| needs.mover.is_some_and(|mover| !aim.moves.count_on(mover)))
            .for_each(|needs| Arc::make_mut(needs).fix());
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
        .filter_map(|workloads_on_site| of_model(workloads_on_site, aim))
        .collect()
}
