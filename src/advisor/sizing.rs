//! Sizes workloads, and keeps an earlier result wherever nothing that it rests on has changed.
//!
//! Sizing must not know what the site offers or how busy it is. Of the site, it takes only the profiles' memory.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use arcstr::ArcStr;
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Advisor, Query, WorkloadSelector,
    future_dates::{first_moment_ahead, undate_runs_ahead},
    history_facts::HistoryFacts,
    listed_as,
};
use crate::{
    decision::{SizedWorkload, WorkloadJobs, standing::Standing},
    error::{Error, Result},
    formats::targets::TargetRules,
    hardware::{Catalog, Gpu, ProfileSet},
    history::Workload,
    model::{
        Period, Run, Site, Target,
        period::{RECENT_MS, is_ahead},
        power::StandInLimits,
    },
    tuning::{SizingOptions, TrackRecord, Tuner},
    usage::Spans,
};

/// The fewest workloads that are worth handing to another thread.
const FEWEST_FOR_A_THREAD: usize = 8;

/// One workload's size and hours on one GPU model, and what they were worked out from.
#[derive(Clone)]
pub(super) struct WorkloadSizing {
    pub sized: Arc<SizedWorkload>,
    pub spans: Arc<Spans>,
    workload: Workload,
    stand_in_limits: Arc<StandInLimits>,
    options: Arc<SizingOptions>,
    targets: Arc<TargetRules>,
    /// The first start or end that was ahead of the clock when the workload was sized, if any was.
    first_moment_ahead: Option<i64>,
}

impl WorkloadSizing {
    /// Whether the clock has reached a start or an end that lay in the future when the workload was sized. False if
    /// there was none.
    pub fn has_expired(&self, now: i64) -> bool {
        match self.first_moment_ahead {
            Some(moment) => !is_ahead(moment, now),
            None => false,
        }
    }

    /// Whether sizing `workload` again, on this GPU and with these options, would give the same result.
    fn still_holds(
        &self,
        workload: &Workload,
        gpu: &Gpu,
        stand_in_limits: &StandInLimits,
        options: &SizingOptions,
        now: i64,
    ) -> bool {
        self.workload.shares_runs_with(workload)
            && *self.options == *options
            && has_same_memory(&self.sized.gpu, gpu)
            && *self.stand_in_limits == *stand_in_limits
            && !self.has_expired(now)
    }

    /// The names of the workload and of the GPU model, by which every list of sizings is ordered.
    fn sort_key(&self) -> (&str, &str) {
        (&self.workload.name, &self.sized.advice.gpu)
    }
}

/// Whether two copies of one GPU model agree on what the site adds to the catalog, which is memory.
///
/// An unknown figure agrees only with another unknown one.
fn has_same_memory(before: &Gpu, now: &Gpu) -> bool {
    let memory_before = before.profiles.iter().map(|profile| profile.memory_mib);
    let memory_now = now.profiles.iter().map(|profile| profile.memory_mib);
    memory_before.eq(memory_now)
}

/// Returns the catalog's GPU model. A model that the catalog lacks is taken to have no MIG.
///
/// Where the catalog lacks a profile's memory, the site's listing gives it. If neither does, it stays unknown.
pub(super) fn gpu_at_site(advisor: &Advisor, site: &Site, model: &str) -> Gpu {
    let listed_mib = site.memory_figures();
    advisor
        .gpu(model)
        .with_memory(|profile| listed_mib.get(&(model.into(), profile.into())).copied())
}

/// How the workloads on one GPU model are sized.
struct ModelSettings {
    tuner: Tuner,
    /// For the workloads that the question names.
    options_of_shown: Arc<SizingOptions>,
    options_of_others: Arc<SizingOptions>,
}

/// Sizes every workload of a history for one question.
pub(super) struct Sizer<'a> {
    targets: Arc<TargetRules>,
    shown: WorkloadSelector<'a>,
    facts: &'a HistoryFacts,
    /// Has every GPU model that any run was on.
    settings_by_model: BTreeMap<ArcStr, ModelSettings>,
    now: i64,
}

impl<'a> Sizer<'a> {
    /// Prepares to size workloads on each GPU model of the history, with one set of options for the workloads that
    /// `query` names and one for the others. If `query` names no workload, all get the first set.
    ///
    /// Fails if a target, a profile or another option of `query` is not valid.
    pub fn new(
        advisor: &'a Advisor,
        query: &'a Query,
        site: &Site,
        facts: &'a HistoryFacts,
        now: i64,
    ) -> Result<Self> {
        let options_of_shown = Arc::new(sizing_options(advisor, query, facts)?);
        let options_of_others = Arc::new(sizing_options(
            advisor,
            &query.for_other_workloads(),
            facts,
        )?);
        let mut settings_by_model = BTreeMap::new();
        for model in facts.models() {
            let gpu = gpu_at_site(advisor, site, model);
            let settings = ModelSettings {
                tuner: Tuner::new(gpu, &advisor.prior),
                options_of_shown: options_of_shown.clone(),
                options_of_others: options_of_others.clone(),
            };
            settings_by_model.insert(model.clone(), settings);
        }
        Ok(Self {
            targets: advisor.targets.rules(),
            shown: WorkloadSelector::new(query.workload.as_deref()),
            facts,
            settings_by_model,
            now,
        })
    }

    /// Returns one sizing for each workload and GPU model, and reuses those of `earlier` that still hold. `workloads`
    /// must be sorted by name. `earlier` must be sorted by workload and then by model, as the result is, and may be
    /// empty.
    ///
    /// Where real runs on a GPU model have often exceeded the predicted bounds, that model's bounds are widened. How
    /// much is known only once every workload is sized. So the earlier widening is tried first, and a model whose
    /// widening turns out to have changed is sized again.
    pub fn size_all(
        mut self,
        workloads: &[Workload],
        earlier: &[WorkloadSizing],
    ) -> Vec<WorkloadSizing> {
        self.set_widening_from(earlier);
        let mut sizings = self.size_each(workloads, earlier);
        let changed_models = self.set_widening_from(&sizings);
        if changed_models.is_empty() {
            return sizings;
        }
        sizings.retain(|sizing| {
            let model = &sizing.sized.advice.gpu;
            !changed_models.iter().any(|changed| changed == model)
        });
        self.size_each(workloads, &sizings)
    }

    /// Sets how much each GPU model's predicted bounds are widened, from how often real runs exceeded them in
    /// `sizings`. A model with no such record is not widened. Returns the models whose widening changed.
    fn set_widening_from(&mut self, sizings: &[WorkloadSizing]) -> Vec<ArcStr> {
        let records = TrackRecord::by_model(sizings.iter().map(|sizing| &sizing.sized.advice));
        let mut changed_models = Vec::new();
        for (model, settings) in &mut self.settings_by_model {
            let widening = match records.get(model.as_str()) {
                Some(record) => record.widening,
                None => 0.0,
            };
            if widening != settings.options_of_shown.widening {
                Arc::make_mut(&mut settings.options_of_shown).widening = widening;
                Arc::make_mut(&mut settings.options_of_others).widening = widening;
                changed_models.push(model.clone());
            }
        }
        changed_models
    }

    /// Sizes each workload on each GPU model that it ran on, in parallel, and reuses any sizing of `earlier` that still
    /// holds. `earlier` must be sorted by workload and then by model.
    fn size_each(&self, workloads: &[Workload], earlier: &[WorkloadSizing]) -> Vec<WorkloadSizing> {
        let workloads_on_models = workloads
            .iter()
            .flat_map(|workload| workload.models().map(move |model| (workload, model)))
            .collect_vec();
        workloads_on_models
            .into_par_iter()
            .with_min_len(FEWEST_FOR_A_THREAD)
            .map(|(workload, model)| self.keep_or_size(workload, model, earlier))
            .collect()
    }

    /// Returns the workload's sizing on this GPU model from `earlier`, if there is one and it still holds. Otherwise
    /// sizes the workload anew. `earlier` must be sorted by workload and then by model.
    fn keep_or_size(
        &self,
        workload: &Workload,
        model: &str,
        earlier: &[WorkloadSizing],
    ) -> WorkloadSizing {
        let settings = &self.settings_by_model[model];
        let options = if self.shown.matches(&workload.name) {
            &settings.options_of_shown
        } else {
            &settings.options_of_others
        };
        let gpu = &settings.tuner.gpu;
        let limits = self.facts.stand_in_limits(workload, model, gpu);
        let key = (workload.name.as_str(), model);
        if let Ok(index) = earlier.binary_search_by_key(&key, WorkloadSizing::sort_key)
            && Arc::ptr_eq(&earlier[index].targets, &self.targets)
            && earlier[index].still_holds(workload, gpu, &limits, options, self.now)
        {
            return earlier[index].clone();
        }
        self.size(workload, &settings.tuner, model, limits, options)
    }

    /// Sizes a workload from its runs on one GPU model, against its entry in the targets file if it has one. Also sums
    /// up its failures, jobs and hours. Sizes on which it keeps failing are not advised, and a stray run that is dated
    /// in the future is treated as undated.
    fn size(
        &self,
        workload: &Workload,
        tuner: &Tuner,
        model: &str,
        stand_in_limits: StandInLimits,
        options: &Arc<SizingOptions>,
    ) -> WorkloadSizing {
        let mut runs = workload.runs();
        let last_stuck_without_mark_at = last_stuck_without_mark_at(&runs);
        runs.retain(|run| run.gpu == model && !run.is_stuck_without_mark());
        stand_in_limits.fill_in(&mut runs);
        undate_runs_ahead(&mut runs, self.now);
        // Every pass over the runs is faster when those of one profile lie side by side.
        let runs = runs.iter().sorted_by_key(|run| &run.profile).collect_vec();

        let gpu = &tuner.gpu;
        let listed_as = listed_as(&self.targets, workload);
        let target = listed_as.and_then(|name| self.targets.find(name));
        let mut advice = tuner.recommend(&runs, target, options);
        let standing = Standing::of(gpu, &advice, &runs);
        // A workload that must leave a size because it fails there is advised again, with only the larger sizes.
        let mut above_failures = Cow::Borrowed(&**options);
        if let Some(ruled_out) = &standing.ruled_out {
            above_failures.to_mut().fails_up_to = Some(ruled_out.size);
            advice = tuner.recommend(&runs, target, &above_failures);
        }
        let qualifying_without_own_target = advice
            .has_jobs_own_target()
            .then(|| qualifying_without_own_target(tuner, &runs, target, &above_failures));
        // The advice has an unpacked run's copy of the name. Sharing the workload's own lets that copy be freed.
        advice.workload = workload.name.clone();

        let spans = Spans::of(gpu, &advice, &runs, self.now);
        let jobs = WorkloadJobs::of(gpu, &advice, &standing, &runs, self.now);
        let sized = SizedWorkload {
            gpu: gpu.clone(),
            current: gpu.id(&advice.current_profile),
            has_recent_runs_under_another_name: has_recent_runs_under_another_name(
                workload,
                jobs.last_run_at,
            ),
            jobs,
            standing,
            qualifying_without_own_target,
            last_stuck_without_mark_at,
            listed_as: listed_as.map(ArcStr::from),
            wish: target.and_then(|target| target.policy),
            held: spans.total(Period::default()),
            advice,
        };
        WorkloadSizing {
            sized: Arc::new(sized),
            spans: Arc::new(spans),
            workload: workload.clone(),
            stand_in_limits: Arc::new(stand_in_limits),
            options: options.clone(),
            targets: self.targets.clone(),
            first_moment_ahead: first_moment_ahead(workload, self.now),
        }
    }
}

/// Returns the profiles that would qualify if no job had given a target of its own. One job's generous target must not
/// slow down the next job, which may give none.
fn qualifying_without_own_target(
    tuner: &Tuner,
    runs: &[&Run],
    from_file: Option<&Target>,
    options: &SizingOptions,
) -> ProfileSet {
    let without_targets = runs
        .iter()
        .map(|&run| Run {
            target_s: None.into(),
            ..run.clone()
        })
        .collect_vec();
    let advice = tuner.recommend(&without_targets.iter().collect_vec(), from_file, options);
    let qualifying = advice.candidates.iter().filter(|slice| slice.qualifies);
    qualifying
        .filter_map(|slice| tuner.gpu.id(&slice.profile))
        .collect()
}

/// When a pod was last stuck on a slice while no mark could be seen. One that the operator has cleared does not count.
fn last_stuck_without_mark_at(runs: &[Run]) -> Option<i64> {
    runs.iter()
        .filter(|run| run.is_stuck_without_mark() && run.cleared != Some(true))
        .filter_map(|run| run.started_at)
        .max()
}

/// Whether a recent job has a name of its own, and joined this workload only by its likeness to the other jobs.
///
/// If the time of the last run is unknown, every job counts as recent. If it is known, no undated job does.
fn has_recent_runs_under_another_name(workload: &Workload, last_run_at: Option<i64>) -> bool {
    let recent = Period {
        since: last_run_at.map(|last| last - RECENT_MS),
        until: None,
    };
    workload
        .members
        .iter()
        .any(|member| member.name != workload.name && recent.includes(member.lasted))
}

/// Returns the options for sizing: the query's targets and options, with the operator's headroom and allowance for
/// neighbours. Fails if any part of the query is not valid, or it names a profile that none of the history's models
/// with MIG has.
pub(super) fn sizing_options(
    advisor: &Advisor,
    query: &Query,
    facts: &HistoryFacts,
) -> Result<SizingOptions> {
    for profile in &query.profiles {
        check_some_model_has(profile, &advisor.catalog, facts)?;
    }
    Ok(SizingOptions {
        among_neighbours: advisor.neighbour_allowance,
        is_mixed_fleet: facts.is_mixed_fleet(),
        ..query.options(advisor.headroom)?
    })
}

/// Fails if none of the history's GPU models has `profile`.
///
/// Only the catalog's models with MIG are asked. If the history has no such model, any name passes.
fn check_some_model_has(profile: &str, catalog: &Catalog, facts: &HistoryFacts) -> Result<()> {
    let models_with_mig = facts
        .models()
        .filter_map(|model| catalog.get(model))
        .filter(|gpu| gpu.has_mig());
    let mut last_mistake = None;
    for gpu in models_with_mig {
        match gpu.resolve_profile(profile) {
            Ok(_) => return Ok(()),
            Err(mistake) => last_mistake = Some(mistake),
        }
    }
    match last_mistake {
        Some(mistake) => Err(Error::Usage(mistake)),
        None => Ok(()),
    }
}
