//! Sizes workloads, and keeps an earlier result wherever nothing that it rests on has changed.

use std::{collections::BTreeMap, sync::Arc};

use arcstr::ArcStr;
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Advisor, Query, Selector,
    extent::{Extent, first_ahead},
};
use crate::{
    decision::{RECENT_MS, SizedWorkload, WorkloadJobs, standing::Standing},
    error::{Error, Result},
    hardware::{Gpu, UNKNOWN},
    history::Workload,
    model::{Outcome, Period, Run, Site, period::is_ahead},
    tuning::{SizingOptions, TrackRecord, Tuner},
    usage::Spans,
};

/// One workload on one GPU model, before the site is looked at.
#[derive(Clone)]
pub(super) struct Sizing {
    pub sized: Arc<SizedWorkload>,
    pub spans: Arc<Spans>,
    /// With the GPU in `sized`, these three are all that the sizing rests on.
    workload: Workload,
    options: Arc<SizingOptions>,
    first_ahead: Option<i64>,
}

impl Sizing {
    /// Whether the clock has reached a run that was dated ahead.
    pub fn has_expired(&self, now: i64) -> bool {
        self.first_ahead
            .is_some_and(|moment| !is_ahead(moment, now))
    }

    fn names(&self) -> (&str, &str) {
        (&self.workload.name, &self.sized.advice.gpu)
    }
}

/// How the workloads on one GPU model are sized.
struct OnModel {
    tuner: Tuner,
    /// For the workloads that the question names, and for the others.
    of_shown: Arc<SizingOptions>,
    of_others: Arc<SizingOptions>,
}

pub(super) struct Sizer<'a> {
    advisor: &'a Advisor,
    shown: Selector<'a>,
    models: BTreeMap<ArcStr, OnModel>,
    now: i64,
}

/// A few runs that start in the future have wrong dates, and count as undated. If most do, the clock may be wrong.
fn undate_runs_ahead(runs: &mut [Run], now: i64) {
    if 2 * runs.iter().filter(|run| run.is_dated_ahead(now)).count() > runs.len() {
        return;
    }
    for run in runs {
        // Without its date, any success would count as later, and so would cancel the lack of memory.
        if run.is_dated_ahead(now) && run.outcome != Outcome::Oom {
            run.started_at = None;
        }
    }
}

/// Whether any recent job got the workload's name only from its siblings.
fn is_named_by_evidence(workload: &Workload, last_run_at: Option<i64>) -> bool {
    let recent = Period {
        since: last_run_at.map(|last| last - RECENT_MS),
        until: None,
    };
    workload
        .members
        .iter()
        .any(|member| member.name != workload.name && recent.includes(member.lasted))
}

/// The facts of a GPU model that the site and the history add to the catalog's.
fn added_facts(gpu: &Gpu) -> (Option<f64>, Vec<Option<u32>>) {
    (
        gpu.highest_draw_w,
        gpu.profiles
            .iter()
            .map(|profile| profile.memory_mib)
            .collect(),
    )
}

fn track_records(sizings: &[Sizing]) -> BTreeMap<String, TrackRecord> {
    TrackRecord::by_model(sizings.iter().map(|sizing| &sizing.sized.advice))
}

impl Advisor {
    pub(super) fn options(&self, query: &Query, extent: &Extent) -> Result<SizingOptions> {
        for name in &query.profiles {
            let with_mig = extent
                .models()
                .filter_map(|model| self.catalog.get(model))
                .filter(|gpu| gpu.has_mig());
            with_mig
                .map(|gpu| gpu.resolve_profile(name))
                .reduce(Result::or)
                .transpose()
                .map_err(Error::Usage)?;
        }
        Ok(SizingOptions {
            among_neighbours: self.neighbour_allowance,
            is_mixed_fleet: extent.models().filter(|model| **model != UNKNOWN).count() > 1,
            ..query.options(self.headroom)?
        })
    }

    /// A model as the catalog, the site's listing and the history's power readings know it.
    pub(super) fn gpu_on(&self, site: &Site, extent: &Extent, model: &str) -> Gpu {
        let memory_mib = site.memory_figures();
        let mut gpu = self
            .gpu(model)
            .with_memory(|profile| memory_mib.get(&(model.into(), profile.into())).copied());
        gpu.highest_draw_w = extent.highest_draws_w.get(model).copied().flatten();
        gpu
    }
}

impl<'a> Sizer<'a> {
    pub fn new(
        advisor: &'a Advisor,
        query: &'a Query,
        site: &Site,
        extent: &Extent,
        now: i64,
    ) -> Result<Self> {
        let of_shown = Arc::new(advisor.options(query, extent)?);
        let of_others = Arc::new(advisor.options(&query.for_others(), extent)?);
        let on_model = |model: &ArcStr| OnModel {
            tuner: Tuner::new(advisor.gpu_on(site, extent, model), &advisor.prior),
            of_shown: of_shown.clone(),
            of_others: of_others.clone(),
        };
        Ok(Self {
            advisor,
            shown: Selector::new(query.workload.as_deref()),
            models: extent
                .models()
                .map(|model| (model.clone(), on_model(model)))
                .collect(),
            now,
        })
    }

    /// Ordered by workload and GPU model, as `earlier` is.
    ///
    /// The site's track record widens the bounds, and is known only once every workload is sized. So the earlier
    /// record is tried first, and a model whose record turns out to have changed is sized again.
    pub fn size_all(mut self, workloads: &[Workload], earlier: &[Sizing]) -> Vec<Sizing> {
        self.widen_by(&track_records(earlier));
        let mut sizings = self.size_or_keep(workloads, earlier);
        let changed_models = self.widen_by(&track_records(&sizings));
        if changed_models.is_empty() {
            return sizings;
        }
        sizings.retain(|sizing| {
            !changed_models
                .iter()
                .any(|model| *model == sizing.sized.advice.gpu)
        });
        self.size_or_keep(workloads, &sizings)
    }

    /// Returns the models whose widening has changed.
    fn widen_by(&mut self, records: &BTreeMap<String, TrackRecord>) -> Vec<ArcStr> {
        let mut changed = Vec::new();
        for (model, on_model) in &mut self.models {
            let widening = records
                .get(model.as_str())
                .map_or(0.0, |record| record.widening);
            if widening != on_model.of_shown.widening {
                Arc::make_mut(&mut on_model.of_shown).widening = widening;
                Arc::make_mut(&mut on_model.of_others).widening = widening;
                changed.push(model.clone());
            }
        }
        changed
    }

    fn size_or_keep(&self, workloads: &[Workload], earlier: &[Sizing]) -> Vec<Sizing> {
        let on_each_model = workloads
            .iter()
            .flat_map(|workload| workload.models().map(move |model| (workload, model)));
        let size_or_keep = |(workload, model): (&Workload, &ArcStr)| {
            let on_model = &self.models[model];
            let options = if self.shown.matches(&workload.name) {
                &on_model.of_shown
            } else {
                &on_model.of_others
            };
            let place =
                earlier.binary_search_by(|sizing| sizing.names().cmp(&(&workload.name, model)));
            match place.map(|place| &earlier[place]) {
                Ok(sizing) if self.still_holds(sizing, workload, &on_model.tuner.gpu, options) => {
                    sizing.clone()
                }
                _ => self.size(workload, &on_model.tuner, model, options),
            }
        };
        on_each_model
            .collect_vec()
            .into_par_iter()
            .with_min_len(8)
            .map(size_or_keep)
            .collect()
    }

    fn still_holds(
        &self,
        sizing: &Sizing,
        workload: &Workload,
        gpu: &Gpu,
        options: &SizingOptions,
    ) -> bool {
        sizing.workload.shares_runs_with(workload)
            && *sizing.options == *options
            && added_facts(&sizing.sized.gpu) == added_facts(gpu)
            && !sizing.has_expired(self.now)
    }

    fn size(
        &self,
        workload: &Workload,
        tuner: &Tuner,
        model: &str,
        options: &Arc<SizingOptions>,
    ) -> Sizing {
        let mut runs = workload.runs();
        runs.retain(|run| run.gpu == model);
        undate_runs_ahead(&mut runs, self.now);
        // No result depends on the order, and every pass is faster with the runs of one profile side by side.
        // A profile's first byte is its count of slices, which sorts them well enough.
        let runs = runs
            .iter()
            .sorted_by_key(|run| run.profile.bytes().next())
            .collect_vec();

        let gpu = &tuner.gpu;
        let listed_as = self.advisor.listed_as(workload);
        let target = listed_as.and_then(|name| self.advisor.rules.find(name));
        let mut advice = tuner.recommend(&runs, target, options);
        let standing = Standing::of(gpu, &advice, &runs);
        if let Some((size, _)) = standing.left {
            advice = tuner.recommend(
                &runs,
                target,
                &SizingOptions {
                    fails_up_to: Some(size),
                    ..SizingOptions::clone(options)
                },
            );
        }
        // Each unpacked run has a copy of the name, which need not outlive it.
        advice.workload = workload.name.clone();
        let spans = Spans::of(gpu, &advice, &runs, self.now);
        let demand = WorkloadJobs::of(gpu, &advice, &standing, &runs, self.now);
        let sized = SizedWorkload {
            gpu: gpu.clone(),
            current: gpu.id(&advice.current_profile),
            is_named_by_evidence: is_named_by_evidence(workload, demand.last_run_at),
            demand,
            standing,
            listed_as: listed_as.map(ArcStr::from),
            wish: target.and_then(|target| target.policy),
            held: spans.total(Period::default()),
            advice,
        };
        Sizing {
            sized: Arc::new(sized),
            spans: Arc::new(spans),
            workload: workload.clone(),
            options: options.clone(),
            first_ahead: first_ahead(workload, self.now),
        }
    }
}
