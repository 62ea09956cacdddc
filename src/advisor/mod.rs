//! Joins the history, tuning and geometry. All that the command line and the server call.

mod accounts;
mod availability;
mod changes;
mod demands;
pub(crate) mod plan_query;
mod planning;
pub(crate) mod policy_query;
mod query;
mod recurrence;
mod workloads;

use crate::model::prices::Prices;
use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::hardware::UNKNOWN;
use crate::model::period::{NamedPeriod, Period};
use crate::{
    error::{Error, Result},
    formats::{Context, targets::TargetRules},
    hardware::{Catalog, Clues, Gpu},
    history::Store,
    model::Run,
    schedulers::requests,
    tuning::{self, Options, Prior, Tuner, backtest::Backtest, report::Recommendation},
};

pub(crate) use plan_query::PlanQuery;
pub(crate) use planning::Wanted;
pub use query::Query;
pub(crate) use query::Selector;

/// The answer to a [`Query`].
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Report {
    /// One for each workload and GPU model, ordered by name.
    pub recommendations: Vec<Recommendation>,
    /// The time over which their hours are counted.
    #[serde(default)]
    pub(crate) period: NamedPeriod,
}

impl Report {
    /// With that of later workloads.
    pub(crate) fn joined(mut self, other: Self) -> Self {
        self.recommendations.extend(other.recommendations);
        let since = self.period.since.into_iter().chain(other.period.since).min();
        Self { period: NamedPeriod { since, until: self.period.until.max(other.period.until) }, ..self }
    }
}

/// What stays the same from one question to the next.
pub(crate) struct Advisor {
    pub catalog: Catalog,
    pub prior: Prior,
    pub rules: TargetRules,
    pub headroom: f64,
    /// Whether every bound on a slice allows for the published cost of busy neighbours.
    pub neighbour_allowance: bool,
    pub prices: Prices,
}

impl Default for Advisor {
    fn default() -> Self {
        let (rules, headroom) = (TargetRules::default(), Options::default().headroom);
        Self {
            catalog: Catalog::embedded(),
            prior: Prior::embedded(),
            rules,
            headroom,
            neighbour_allowance: false,
            prices: Prices::default(),
        }
    }
}

/// The runs of each workload and GPU model, ordered by name.
pub(crate) fn by_workload<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<Vec<&'a Run>> {
    let mut groups: HashMap<(&str, &str), Vec<&Run>> = HashMap::default();
    for run in runs {
        groups.entry((&run.workload, &run.gpu)).or_default().push(run);
    }
    groups.into_iter().sorted_unstable_by_key(|(key, _)| *key).map(|(_, runs)| runs).collect()
}

const PRUNED_AT_ONCE: usize = 100;

/// The names of the stored workloads that match `pattern`.
pub(crate) async fn matching(store: &Store, pattern: Option<&str>) -> Result<Vec<String>> {
    let selector = Selector::new(pattern);
    Ok(store.workloads().await?.into_iter().filter(|name| selector.matches(name)).sorted().collect())
}

/// The stored runs of the workloads that match `pattern`.
pub(crate) async fn stored_runs(store: &Store, pattern: Option<&str>) -> Result<Vec<Run>> {
    let selector = Selector::new(pattern);
    match (pattern, selector.literal()) {
        (None, _) => store.all_runs().await,
        (_, Some(name)) => store.runs_of(&[name.into()]).await,
        _ => store.runs_of(&matching(store, pattern).await?).await,
    }
}

/// The workloads that a query picks, and a tuner for each of their GPU models.
struct Selection<'a> {
    groups: Vec<Vec<&'a Run>>,
    tuners: BTreeMap<&'a str, Tuner>,
    options: Options,
    /// The query's, with its open ends closed.
    period: Period,
    offer: crate::model::fleet::Offer,
}

impl Advisor {
    pub fn context<'a>(&'a self, gpu: Option<&'a str>) -> Context<'a> {
        Context::new(&self.catalog, gpu)
    }

    /// A model by its catalog name. One that the catalog lacks has no MIG.
    pub fn gpu(&self, name: &str) -> Gpu {
        self.catalog.get(name).cloned().unwrap_or_else(|| Gpu::without_mig(name.into()))
    }

    fn select<'a>(&self, runs: &'a [Run], query: &Query) -> Result<Selection<'a>> {
        let now = chrono::Utc::now().timestamp_millis();
        let last_seen_at = Period::default().closed_around(runs.iter(), now).until;
        let mut options = Options {
            now: Some(now),
            among_neighbours: self.neighbour_allowance,
            ends_at: query.period.until.or(last_seen_at.max(query.extent.last_seen_at)),
            ..query.options(self.headroom)?
        };
        let model = query.gpu.as_deref().map(|name| self.catalog.model(name, Clues::default())).transpose();
        let (model, selector) = (model.map_err(Error::Usage)?, Selector::new(query.workload.as_deref()));
        let mut groups = by_workload(runs);
        let all_models =
            groups.iter().map(|runs| runs[0].gpu.as_str()).chain(query.extent.models.iter().map(String::as_str));
        options.is_mixed_fleet = !all_models.filter(|model| *model != UNKNOWN).all_equal();
        groups.retain(|runs| selector.matches(&runs[0].workload));
        if let (Some(pattern), []) = (&query.workload, &groups[..]) {
            return Err(Error::NotFound(format!("no workload matches {pattern:?}")));
        }
        let models = groups.iter().map(|runs| runs[0].gpu.as_str()).sorted().dedup().collect_vec();
        groups.retain(|runs| model.as_ref().is_none_or(|model| runs[0].gpu == *model));
        if let (Some(model), [], [_, ..]) = (&model, &groups[..], &models[..]) {
            return Err(Error::NotFound(format!("no run is on {model}, only on {}", models.join(", "))));
        }
        let tuners: BTreeMap<_, _> =
            models.into_iter().map(|name| (name, Tuner::new(self.gpu(name), &self.prior))).collect();
        for name in &options.profiles {
            let known = tuners
                .values()
                .map(|tuner| &tuner.gpu)
                .chain(query.extent.models.iter().filter_map(|model| self.catalog.get(model)));
            let found = known.filter(|gpu| gpu.has_mig()).map(|gpu| gpu.resolve_profile(name));
            found.reduce(Result::or).transpose().map_err(Error::Usage)?;
        }
        let period = query.period.closed_around(groups.iter().flatten().copied(), now);
        Ok(Selection { groups, tuners, options, period, offer: query.extent.offer.clone() })
    }

    fn advise(&self, selection: &Selection, runs: &[&Run]) -> Recommendation {
        let tuner = &selection.tuners[runs[0].gpu.as_str()];
        let mut advice = tuner.recommend(runs, self.rules.find(&runs[0].workload), &selection.options);
        availability::add(&mut advice, &selection.offer);
        advice
    }

    fn advise_all(&self, selection: &Selection) -> Vec<Recommendation> {
        selection.groups.par_iter().with_min_len(8).map(|runs| self.advise(selection, runs)).collect()
    }

    pub fn recommend(&self, runs: &[Run], query: &Query) -> Result<Report> {
        let selection = self.select(runs, query)?;
        Ok(Report { recommendations: self.advise_all(&selection), period: selection.period.named() })
    }

    pub fn add_other_requests(&self, advice: &mut Recommendation) {
        let advised =
            self.catalog.get(&advice.gpu).and_then(|gpu| Some((gpu, gpu.profile(advice.profile.as_deref()?)?)));
        if let Some((gpu, profile)) = advised
            && !advice.requests.is_empty()
        {
            advice.requests.extend(requests::for_other_tools(gpu, profile));
        }
    }

    pub fn backtest(&self, runs: &[Run], query: &Query) -> Result<Backtest> {
        let Selection { groups, tuners, options, .. } = self.select(runs, query)?;
        let mut backtest = Backtest::default();
        for runs in groups.iter().flat_map(|runs| tuning::by_setting(runs).into_values()) {
            backtest.add(&tuners[runs[0].gpu.as_str()], &runs, &options);
        }
        for runs in &groups {
            backtest.add_sharing(&tuners[runs[0].gpu.as_str()], runs);
        }
        Ok(backtest)
    }

    /// Deletes the old runs. Unless `forget` is set, it spares those that
    /// later advice depends on. Returns how many it deleted.
    pub async fn prune(
        &self,
        store: &Store,
        pattern: Option<&str>,
        is_old: impl Fn(&Run) -> bool,
        forget: bool,
    ) -> Result<usize> {
        // In parts, so that other writers get their turns.
        let mut deleted = 0;
        for workloads in matching(store, pattern).await?.chunks(PRUNED_AT_ONCE) {
            deleted += store.prune(workloads, &|runs: &[Run]| self.doomed(runs, &is_old, forget)).await?;
        }
        Ok(deleted)
    }

    /// How many runs [`Self::prune`] would delete.
    pub async fn would_prune(
        &self,
        store: &Store,
        pattern: Option<&str>,
        is_old: impl Fn(&Run) -> bool,
        forget: bool,
    ) -> Result<usize> {
        let mut count = 0;
        for workload in matching(store, pattern).await? {
            count += self
                .doomed(&store.runs_of(&[workload]).await?, &is_old, forget)
                .into_iter()
                .filter(|doomed| *doomed)
                .count();
        }
        Ok(count)
    }

    /// For each of one workload's runs, whether pruning deletes it.
    fn doomed(&self, runs: &[Run], is_old: impl Fn(&Run) -> bool, forget: bool) -> Vec<bool> {
        let mut doomed = runs.iter().map(is_old).collect_vec();
        if forget {
            return doomed;
        }
        for (model, rows) in (0..runs.len()).into_group_map_by(|row| &runs[*row].gpu) {
            let spared = tuning::anchors(&self.gpu(model), &rows.iter().map(|row| &runs[*row]).collect_vec());
            rows.into_iter().zip(spared).for_each(|(row, spared)| doomed[row] &= !spared);
        }
        doomed
    }
}
