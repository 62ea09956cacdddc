//! Takes runs through `tuning`, `decision` and `geometry`. All that the command line and the server call.

mod filter;
mod planning;
mod pruning;
pub(crate) mod query;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use filter::{Selector, no_match};
use itertools::Itertools;
pub(crate) use planning::Wanted;
pub use query::Query;
pub(crate) use query::{plan::PlanQuery, policy::PolicyQuery};
use rayon::prelude::*;

use crate::{
    decision::{self, Case, Demand, RECENT_MS, Scene, standing::Standing},
    error::{Error, Result},
    formats::{Context, Dialect, targets::TargetRules},
    hardware::{Catalog, Gpu, UNKNOWN},
    history::{Extent, Group, Runs, Store},
    model::{Outcome, Period, Run, Site, prices::Prices},
    tuning::{self, Options, Prior, TrackRecord, Tuner, backtest::Backtest},
    usage::{Account, Spans},
};

/// What stays the same from one question to the next.
pub(crate) struct Advisor {
    pub catalog: Catalog,
    pub prior: Prior,
    pub rules: TargetRules,
    pub dialect: Dialect,
    pub headroom: f64,
    /// Whether every bound on a slice allows for the published cost of busy neighbours.
    pub neighbour_allowance: bool,
    pub prices: Prices,
}

impl Default for Advisor {
    fn default() -> Self {
        Self {
            catalog: Catalog::embedded(),
            prior: Prior::embedded(),
            rules: TargetRules::default(),
            dialect: Dialect::default(),
            headroom: Options::default().headroom,
            neighbour_allowance: false,
            prices: Prices::default(),
        }
    }
}

/// The names of the stored workloads that match `pattern`.
pub(crate) async fn matching(store: &Store, pattern: Option<&str>) -> Result<Vec<String>> {
    let selector = Selector::new(pattern);
    if let Some(name) = selector.literal() {
        return store.workloads_named(name).await;
    }
    Ok(store
        .workloads()
        .await?
        .into_iter()
        .filter(|name| selector.matches(name))
        .sorted()
        .collect())
}

/// Returns the workloads that match `pattern`, none of whose failures counts against a slice any more.
pub(crate) async fn clear_failures(store: &Store, pattern: &str) -> Result<Vec<String>> {
    let workloads = matching(store, Some(pattern)).await?;
    if workloads.is_empty() {
        return Err(no_match(pattern));
    }
    store.clear_failures(&workloads).await.map(|()| workloads)
}

/// The stored runs of the workloads that match `pattern`.
pub(crate) async fn stored_runs(store: &Store, pattern: Option<&str>) -> Result<Runs> {
    match pattern {
        None => store.all_runs().await,
        Some(_) => store.runs_of(&matching(store, pattern).await?).await,
    }
}

/// What a workload's runs come to before the site is looked at. A server keeps these until the runs change.
#[derive(Clone)]
pub(crate) struct Fitted {
    pub case: Arc<Case>,
    pub spans: Arc<Spans>,
}

/// For [`Extent::widening`].
pub(crate) fn widening<'a>(all: impl IntoIterator<Item = &'a Fitted>) -> BTreeMap<String, f64> {
    let records =
        TrackRecord::by_model(all.into_iter().map(|fitted| &fitted.case.advice)).into_iter();
    records
        .map(|(model, record)| (model, record.widening))
        .filter(|(_, widening)| *widening > 0.0)
        .collect()
}

/// The time whose jobs are replayed to decide the Actions. It ends at `as_of`, or where the history does.
fn replayed(as_of: Option<i64>, extent: &Extent) -> Period {
    let until = as_of.into_iter().chain(extent.last_seen_at).min();
    Period {
        since: until.map(|end| end - RECENT_MS),
        until,
    }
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

impl Advisor {
    pub fn context<'a>(&'a self, gpu: Option<&'a str>) -> Context<'a> {
        self.dialect.context(&self.catalog, gpu)
    }

    /// A model by its catalog name. One that the catalog lacks has no MIG.
    pub fn gpu(&self, name: &str) -> Gpu {
        self.catalog
            .get(name)
            .cloned()
            .unwrap_or_else(|| Gpu::without_mig(name.into()))
    }

    pub fn options(&self, query: &Query, extent: &Extent) -> Result<Options> {
        for name in &query.profiles {
            let with_mig = extent
                .models
                .iter()
                .filter_map(|model| self.catalog.get(model))
                .filter(|gpu| gpu.has_mig());
            with_mig
                .map(|gpu| gpu.resolve_profile(name))
                .reduce(Result::or)
                .transpose()
                .map_err(Error::Usage)?;
        }
        Ok(Options {
            among_neighbours: self.neighbour_allowance,

            is_mixed_fleet: extent
                .models
                .iter()
                .filter(|model| *model != UNKNOWN)
                .count()
                > 1,
            ..query.options(self.headroom)?
        })
    }

    fn tuners<'a>(&self, groups: &[Group<'a>], extent: &Extent) -> BTreeMap<&'a str, Tuner> {
        let models = groups
            .iter()
            .map(|group| group.gpu.as_str())
            .sorted()
            .dedup();
        let gpu = |name: &str| {
            let mut gpu = self.gpu(name).with_memory(|profile| {
                extent
                    .memory_mib
                    .get(&(name.into(), profile.into()))
                    .copied()
            });
            gpu.highest_draw_w = extent.highest_draws.of(name);
            gpu
        };
        models
            .map(|name| (name, Tuner::new(gpu(name), &self.prior)))
            .collect()
    }

    fn fit_one(&self, tuner: &Tuner, runs: &[&Run], options: &Options, now: i64) -> Fitted {
        // A target that was written for a name follows its runs into their family.
        let names = [runs[0].workload.as_str()]
            .into_iter()
            .chain(runs.iter().filter_map(|run| run.former_name()));
        let listed_as = self.rules.first_listed(names);
        let (gpu, target) = (&tuner.gpu, listed_as.and_then(|name| self.rules.find(name)));
        let mut advice = tuner.recommend(runs, target, options);
        let standing = Standing::of(gpu, &advice, runs);
        if let Some((size, _)) = standing.left {
            advice = tuner.recommend(
                runs,
                target,
                &Options {
                    fails_up_to: Some(size),
                    ..options.clone()
                },
            );
        }
        let spans = Spans::of(gpu, &advice, runs, now);
        let case = Case {
            gpu: gpu.clone(),
            demand: Demand::of(gpu, &advice, &standing, runs, now),
            standing,
            listed_as: listed_as.map(String::from),
            wish: target.and_then(|target| target.policy),
            held: spans.total(Period::default()),
            advice,
        };
        Fitted {
            case: Arc::new(case),
            spans: Arc::new(spans),
        }
    }

    /// Ordered by workload. Only the workloads that are being worked on are unpacked.
    pub fn fit(&self, groups: &[Group], query: &Query, extent: &Extent) -> Result<Vec<Fitted>> {
        let (of_shown, of_others) = (
            self.options(query, extent)?,
            self.options(&query.for_others(), extent)?,
        );
        let (selector, tuners) = (
            Selector::new(query.workload.as_deref()),
            self.tuners(groups, extent),
        );
        let now = chrono::Utc::now().timestamp_millis();
        let fit = |group: &Group| {
            let (mut runs, options) = (
                group.unpacked(),
                if selector.matches(group.workload) {
                    &of_shown
                } else {
                    &of_others
                },
            );
            undate_runs_ahead(&mut runs, now);
            // No result depends on the order, and every pass is faster with runs of as many slices side by side.
            let runs = runs
                .iter()
                .sorted_by_key(|run| run.profile.bytes().next())
                .collect_vec();
            let widening = extent
                .widening
                .get(group.gpu.as_str())
                .copied()
                .unwrap_or(0.0);
            self.fit_one(
                &tuners[group.gpu.as_str()],
                &runs,
                &Options {
                    widening,
                    ..options.clone()
                },
                now,
            )
        };
        Ok(groups.par_iter().with_min_len(8).map(fit).collect())
    }

    /// Fits them a second time if their own results widen the bounds.
    fn fit_corrected(
        &self,
        groups: &[Group],
        query: &Query,
        extent: &Extent,
    ) -> Result<Vec<Fitted>> {
        let fitted = self.fit(groups, query, extent)?;
        let widening = widening(&fitted);
        if widening.is_empty() {
            return Ok(fitted);
        }
        drop(fitted);
        self.fit(
            groups,
            query,
            &Extent {
                widening,
                ..extent.clone()
            },
        )
    }

    /// The workloads that bear on a question. On a site that is not known, none takes another's room.
    pub fn fit_runs(
        &self,
        runs: &Runs,
        query: &Query,
        site: &Site,
        extent: &Extent,
    ) -> Result<Vec<Fitted>> {
        let selector = Selector::new(query.workload.as_deref());
        let mut fitted = self.fit_corrected(&runs.by_name(), query, extent)?;
        fitted.retain(|fitted| site.is_known() || selector.matches(&fitted.case.advice.workload));
        Ok(fitted)
    }

    /// Every workload's Action. No filter has been applied yet.
    pub fn decide(
        &self,
        fitted: &[Fitted],
        query: &Query,
        site: &Site,
        extent: &Extent,
    ) -> Vec<Account> {
        let site = Arc::new(site.with_types(&extent.types));
        let scene = Scene {
            site: &site,
            names: &self.dialect.names,
            replayed: replayed(query.as_of, extent),
        };
        let actions = decision::decide(
            &fitted.iter().map(|fitted| &*fitted.case).collect_vec(),
            scene,
        );
        let prices = Arc::new(self.prices.clone());
        let account = |(Fitted { case, spans }, action): (Fitted, _)| Account {
            period: Period::default(),
            hours: case.held,
            case,
            action,
            spans,
            site: site.clone(),
            prices: prices.clone(),
        };
        fitted.iter().cloned().zip(actions).map(account).collect()
    }

    /// What is shown of runs on a site that is not known.
    pub fn advise(&self, runs: &Runs, query: &Query) -> Result<Vec<Account>> {
        let (site, extent) = (Site::default(), Extent::default().with(runs));
        let fitted = self.fit_runs(runs, query, &site, &extent)?;
        self.shown(&self.decide(&fitted, query, &site, &extent), query)
    }

    pub fn backtest(&self, runs: &Runs, query: &Query) -> Result<Backtest> {
        let (mut groups, filter) = (runs.by_name(), self.filter(query)?);
        groups.retain(|group| filter.shows(group.workload, group.gpu));
        let extent = Extent::default().with(runs);
        let (tuners, options) = (self.tuners(&groups, &extent), self.options(query, &extent)?);
        let mut backtest = Backtest::default();
        let fitted = self.fit(&groups, query, &extent)?;
        backtest.track_records =
            TrackRecord::by_model(fitted.iter().map(|fitted| &fitted.case.advice));
        for group in groups {
            let (tuner, runs) = (&tuners[group.gpu.as_str()], group.unpacked());
            let runs = runs.iter().collect_vec();
            tuning::by_setting(&runs)
                .values()
                .for_each(|of_setting| backtest.add(tuner, of_setting, &options));
            backtest.add_sharing(tuner, &runs);
        }
        Ok(backtest)
    }
}
