//! The one way to an answer: every workload's size, Action and hours, at one moment of the history.
//!
//! This module must not know where the runs are stored, or how an answer is worded.

use std::{borrow::Cow, sync::Arc};

use itertools::Itertools;

use super::{
    Advisor, Query, WorkloadSelector,
    future_dates::last_seen_at,
    history_facts::HistoryFacts,
    sizing::{Sizer, WorkloadSizing},
};
use crate::{
    decision::{self, DecisionContext},
    error::Result,
    history::Workload,
    model::{Period, Site, period::RECENT_MS},
    usage::DecidedWorkload,
};

/// All that is known and decided of the workloads at one moment. An Analysis never changes, and is cheap to clone.
#[derive(Clone)]
pub(crate) struct Analysis {
    /// Ordered by name.
    pub workloads: Arc<[Workload]>,
    pub site: Arc<Site>,
    /// One for each workload and GPU model, in that order, with the hours of the whole history.
    pub decided_workloads: Arc<Vec<DecidedWorkload>>,
    /// Where the history ends, in epoch milliseconds. None if no run has a usable date.
    pub last_seen_at: Option<i64>,
    /// The time whose jobs were replayed to decide the Actions.
    pub(super) replayed: Period,
    /// In the order of `decided_workloads`.
    sizings: Arc<Vec<WorkloadSizing>>,
}

impl Analysis {
    /// Sizes every workload, and decides its Action on `site`. `workloads` must be sorted by name. Fails if `query` is
    /// not valid. If there is an `earlier` Analysis, a workload for which nothing has changed since is not sized again.
    pub(super) fn new(
        advisor: &Advisor,
        workloads: Arc<[Workload]>,
        site: &Site,
        query: &Query,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let now = chrono::Utc::now().timestamp_millis();
        let facts = HistoryFacts::of(&workloads);
        let earlier_sizings = match earlier {
            Some(earlier) => earlier.sizings.as_slice(),
            None => &[],
        };
        let sizer = Sizer::new(advisor, query, site, &facts, now)?;
        let sizings = sizer.size_all(&workloads, earlier_sizings);

        let last_seen_at = last_seen_at(&workloads, now);
        let replayed = period_to_replay(query.as_of, last_seen_at);
        let site = Arc::new(site.with_types(&facts.gres_types));
        let decided_workloads = Arc::new(decide_all(advisor, &sizings, &site, replayed));
        Ok(Self {
            workloads,
            site,
            decided_workloads,
            last_seen_at,
            replayed,
            sizings: Arc::new(sizings),
        })
    }

    /// Every workload with its Action unchanged, and with only the hours that fall within `period`.
    pub fn workloads_within(&self, period: Period) -> Cow<'_, [DecidedWorkload]> {
        if !period.has_limits() {
            return Cow::Borrowed(&self.decided_workloads);
        }
        self.decided_workloads
            .iter()
            .map(|decided| decided.within(period))
            .collect()
    }

    /// Returns a copy whose Actions are decided for another site. No workload is sized again, and the Actions are
    /// reused if both sites offer the same.
    pub fn decided_on(&self, advisor: &Advisor, site: &Site) -> Self {
        let site = Arc::new(site.with_types(&self.site.spelling.in_history));
        let decided_workloads = if site.offers_the_same(&self.site) {
            self.decided_workloads.clone()
        } else {
            Arc::new(decide_all(advisor, &self.sizings, &site, self.replayed))
        };
        Self {
            site,
            decided_workloads,
            ..self.clone()
        }
    }

    /// A copy with the sizings and Actions of only the workloads that `selector` picks.
    ///
    /// Use this only where the site is not known. On a known site, each Action also depends on the room that the
    /// other workloads take.
    pub(super) fn narrowed_to(&self, selector: &WorkloadSelector) -> Self {
        let decided_workloads = self
            .decided_workloads
            .iter()
            .filter(|decided| selector.matches(&decided.sized.advice.workload));
        let sizings = self
            .sizings
            .iter()
            .filter(|sizing| selector.matches(&sizing.sized.advice.workload));
        Self {
            decided_workloads: Arc::new(decided_workloads.cloned().collect()),
            sizings: Arc::new(sizings.cloned().collect()),
            ..self.clone()
        }
    }

    /// Whether the clock has reached a start or an end that lay in the future when this Analysis was made, so that a
    /// new one could differ. False if no run was dated in the future.
    pub fn has_expired(&self) -> bool {
        let now = chrono::Utc::now().timestamp_millis();
        self.sizings.iter().any(|sizing| sizing.has_expired(now))
    }
}

/// Returns the 30 days whose jobs decide the Actions. They end at `as_of` or where the history does, whichever is
/// first. If only one of these is known, they end there. If neither is, the period has no limits.
fn period_to_replay(as_of: Option<i64>, history_ends_at: Option<i64>) -> Period {
    let end = match (as_of, history_ends_at) {
        (Some(as_of), Some(history_ends_at)) => as_of.min(history_ends_at),
        (Some(known), None) | (None, Some(known)) => known,
        (None, None) => return Period::default(),
    };
    Period {
        since: Some(end - RECENT_MS),
        until: Some(end),
    }
}

/// Decides each sized workload's Action on `site`, and gives the workload the hours of its whole history. `sizings`
/// must be sorted by workload name, and the result has the same order.
fn decide_all(
    advisor: &Advisor,
    sizings: &[WorkloadSizing],
    site: &Arc<Site>,
    replayed: Period,
) -> Vec<DecidedWorkload> {
    let sized_workloads = sizings.iter().map(|sizing| &*sizing.sized).collect_vec();
    let context = DecisionContext {
        site,
        names: &advisor.dialect.names,
        replayed,
    };
    let actions = decision::decide(&sized_workloads, context);
    let prices = Arc::new(advisor.prices.clone());
    sizings
        .iter()
        .zip(actions)
        .map(|(sizing, action)| DecidedWorkload {
            sized: sizing.sized.clone(),
            action,
            spans: sizing.spans.clone(),
            site: site.clone(),
            prices: prices.clone(),
            period: Period::default(),
            hours: sizing.sized.held,
        })
        .collect()
}
