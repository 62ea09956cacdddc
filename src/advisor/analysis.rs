//! The one way to an answer: every workload's size, Action and hours, at one moment of the history.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Advisor, Query, Selector,
    extent::{Extent, last_seen_at},
    sizing::{Sizer, Sizing},
};
use crate::{
    decision::{self, Case, RECENT_MS, Scene},
    error::Result,
    history::Workload,
    model::{Period, Site},
    usage::Account,
};

/// It never changes. A clone shares all that is large.
#[derive(Clone)]
pub(crate) struct Analysis {
    /// Ordered by name.
    pub workloads: Arc<[Workload]>,
    pub site: Arc<Site>,
    /// One for each workload and GPU model, in that order, with the hours of the whole history.
    pub accounts: Arc<Vec<Account>>,
    /// Where the history ends, in epoch milliseconds.
    pub last_seen_at: Option<i64>,
    /// The time whose jobs were replayed to decide the Actions.
    pub(super) replayed: Period,
    sizings: Arc<Vec<Sizing>>,
}

impl Analysis {
    /// With only the workloads that match. Their Actions stay right only on a site that is not known.
    pub(super) fn only(&self, workloads: &Selector) -> Self {
        let matches = |case: &Case| workloads.matches(&case.advice.workload);
        Self {
            accounts: Arc::new(
                self.accounts
                    .iter()
                    .filter(|account| matches(&account.case))
                    .cloned()
                    .collect(),
            ),
            sizings: Arc::new(
                self.sizings
                    .iter()
                    .filter(|sizing| matches(&sizing.case))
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
        let accounts = Arc::new(self.accounts(&sizings, &site, replayed));
        Ok(Analysis {
            workloads,
            site,
            accounts,
            last_seen_at,
            replayed,
            sizings: Arc::new(sizings),
        })
    }

    /// The same advice, decided on another site.
    pub fn decided_on(&self, analysis: &Analysis, site: &Site) -> Analysis {
        let site = Arc::new(site.with_types(&analysis.site.spelling.in_history));
        let accounts = if site.offers_the_same(&analysis.site) {
            analysis.accounts.clone()
        } else {
            Arc::new(self.accounts(&analysis.sizings, &site, analysis.replayed))
        };
        Analysis {
            site,
            accounts,
            ..analysis.clone()
        }
    }

    fn accounts(&self, sizings: &[Sizing], site: &Arc<Site>, replayed: Period) -> Vec<Account> {
        let cases = sizings.iter().map(|sizing| &*sizing.case).collect_vec();
        let actions = decision::decide(
            &cases,
            Scene {
                site,
                names: &self.dialect.names,
                replayed,
            },
        );
        let prices = Arc::new(self.prices.clone());
        let account = |(sizing, action): (&Sizing, _)| Account {
            case: sizing.case.clone(),
            action,
            spans: sizing.spans.clone(),
            site: site.clone(),
            prices: prices.clone(),
            period: Period::default(),
            hours: sizing.case.held,
        };
        sizings.iter().zip(actions).map(account).collect()
    }
}
