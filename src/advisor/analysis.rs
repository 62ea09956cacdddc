//! The one way to an answer: every workload's size, Action and hours, at one moment of the history.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Advisor, Query, Selector,
    extent::{Extent, last_seen_at},
    sizing::{Sizer, Sizing},
};
use crate::{
    decision::{self, DecisionContext, RECENT_MS, SizedWorkload},
    error::Result,
    history::Workload,
    model::{Period, Site},
    usage::DecidedWorkload,
};

/// It never changes. A clone shares all that is large.
#[derive(Clone)]
pub(crate) struct Analysis {
    /// Ordered by name.
    pub workloads: Arc<[Workload]>,
    pub site: Arc<Site>,
    /// One for each workload and GPU model, in that order, with the hours of the whole history.
    pub decided_workloads: Arc<Vec<DecidedWorkload>>,
    /// Where the history ends, in epoch milliseconds.
    pub last_seen_at: Option<i64>,
    /// The time whose jobs were replayed to decide the Actions.
    pub(super) replayed: Period,
    sizings: Arc<Vec<Sizing>>,
}

impl Analysis {
    /// With only the workloads that match. Their Actions stay right only on a site that is not known.
    pub(super) fn only(&self, workloads: &Selector) -> Self {
        let matches = |sized: &SizedWorkload| workloads.matches(&sized.advice.workload);
        Self {
            decided_workloads: Arc::new(
                self.decided_workloads
                    .iter()
                    .filter(|decided| matches(&decided.sized))
                    .cloned()
                    .collect(),
            ),
            sizings: Arc::new(
                self.sizings
                    .iter()
                    .filter(|sizing| matches(&sizing.sized))
                    .cloned()
                    .collect(),
            ),
            ..self.clone()
        }
    }

    /// Whether the clock has reached a run that was dated ahead, so that a new Analysis could differ.
    pub fn has_expired(&self) -> bool {
        let now = chrono::Utc::now().timestamp_millis();
        self.sizings.iter().any(|sizing| sizing.has_expired(now))
    }
}

impl Advisor {
    /// `earlier` only saves time: the workloads that have not changed since are not sized again.
    pub fn analyse(
        &self,
        workloads: Arc<[Workload]>,
        site: &Site,
        query: &Query,
        earlier: Option<&Analysis>,
    ) -> Result<Analysis> {
        let now = chrono::Utc::now().timestamp_millis();
        let extent = Extent::of(&workloads);
        let earlier_sizings = earlier.map_or(&[][..], |earlier| &earlier.sizings);
        let sizings =
            Sizer::new(self, query, site, &extent, now)?.size_all(&workloads, earlier_sizings);

        let last_seen_at = last_seen_at(&workloads, now);
        let as_of = query.as_of.into_iter().chain(last_seen_at).min();
        let replayed = Period {
            since: as_of.map(|end| end - RECENT_MS),
            until: as_of,
        };
        let site = Arc::new(site.with_types(&extent.types));
        let decided_workloads = Arc::new(self.decided_workloads(&sizings, &site, replayed));
        Ok(Analysis {
            workloads,
            site,
            decided_workloads,
            last_seen_at,
            replayed,
            sizings: Arc::new(sizings),
        })
    }

    /// The same advice, decided on another site.
    pub fn decided_on(&self, analysis: &Analysis, site: &Site) -> Analysis {
        let site = Arc::new(site.with_types(&analysis.site.spelling.in_history));
        let decided_workloads = if site.offers_the_same(&analysis.site) {
            analysis.decided_workloads.clone()
        } else {
            Arc::new(self.decided_workloads(&analysis.sizings, &site, analysis.replayed))
        };
        Analysis {
            site,
            decided_workloads,
            ..analysis.clone()
        }
    }

    fn decided_workloads(
        &self,
        sizings: &[Sizing],
        site: &Arc<Site>,
        replayed: Period,
    ) -> Vec<DecidedWorkload> {
        let sized_workloads = sizings.iter().map(|sizing| &*sizing.sized).collect_vec();
        let actions = decision::decide(
            &sized_workloads,
            DecisionContext {
                site,
                names: &self.dialect.names,
                replayed,
            },
        );
        let prices = Arc::new(self.prices.clone());
        let decided = |(sizing, action): (&Sizing, _)| DecidedWorkload {
            sized: sizing.sized.clone(),
            action,
            spans: sizing.spans.clone(),
            site: site.clone(),
            prices: prices.clone(),
            period: Period::default(),
            hours: sizing.sized.held,
        };
        sizings.iter().zip(actions).map(decided).collect()
    }
}
