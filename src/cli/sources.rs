//! The flags that say where runs come from.

use std::{path::PathBuf, sync::Arc};

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{
    flags::{dialect::DialectFlags, prometheus::PrometheusFlags, site::SiteFlags},
    inputs::AdvisorFlags,
};
use crate::{
    advisor::{
        Advisor, Analysis, Query, last_seen_at,
        query::{self, moment},
    },
    error::{Error, Result},
    formats::SourceContext,
    history::{self, Runs, Store, Workload, input},
    model::{Period, Run, Site},
    recorder::{Recorder, backfill::Backfill},
};

/// Files and Prometheus.
#[derive(Args)]
pub(super) struct Outside {
    /// Runs as CSV or JSON, or the output of sacct, condor_history, nvidia-smi --query-gpu or a serving benchmark. `-` is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    pub dialect: DialectFlags,
    #[command(flatten)]
    prometheus: PrometheusFlags,
    /// Where to stop reading Prometheus and counting hours. All but `usage` also decide as of then [default: now]
    #[arg(long, value_name = "T", value_parser = moment)]
    until: Option<i64>,
}

impl Outside {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && !self.prometheus.is_given()
    }

    /// Whether `--until` was given with nothing that it could stop.
    pub fn stops_nothing(&self) -> bool {
        self.until.is_some() && !self.prometheus.is_given()
    }

    pub fn files(&self, context: SourceContext) -> Result<Vec<Runs>> {
        self.files
            .iter()
            .map(|file| input::read_file(file, context))
            .collect()
    }

    /// Gives `keep` the runs in Prometheus, batch by batch.
    pub async fn record(
        &self,
        context: SourceContext<'_>,
        mut keep: impl FnMut(Vec<Run>) -> Result<()>,
    ) -> Result<()> {
        let Some(client) = self.prometheus.client()? else {
            return Ok(());
        };
        let (since, now) = (
            self.prometheus.start(),
            chrono::Utc::now().timestamp_millis(),
        );
        let until = self.until.unwrap_or(now).min(now);
        if since >= until {
            return Err(Error::Usage(
                "--since must be before --until, and before now".into(),
            ));
        }
        let style =
            ProgressStyle::with_template("Reading Prometheus {wide_bar} {percent}%, {eta} left")
                .expect("valid template");
        let progress = ProgressBar::new((until - since) as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        let mut backfill = Backfill::new(&client, context);
        let (mut recorder, mut read_until, mut found) = (Recorder::new(since), since, false);
        while read_until < until {
            let runs;
            (read_until, runs) = backfill
                .advance(&mut recorder, read_until, until, context.site)
                .await?;
            progress.set_position((read_until - since) as u64);
            if !runs.is_empty() {
                found = true;
                keep(runs)?;
            }
        }
        backfill.check_label();
        if found {
            Ok(())
        } else {
            Err(backfill.nothing_found(since, until))
        }
    }
}

/// All that an answer is made from.
#[derive(Args)]
pub(super) struct Sources {
    #[command(flatten)]
    advisor: AdvisorFlags,
    /// A SQLite file, or a postgres:// URL
    #[arg(
        long,
        value_name = "DB",
        env = "MIGTUNE_HISTORY",
        hide_env_values = true
    )]
    history: Option<String>,
    #[command(flatten)]
    site: SiteFlags,
    #[command(flatten)]
    outside: Outside,
}

pub(super) async fn close(store: Option<Store>) {
    if let Some(store) = store {
        store.close().await;
    }
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.outside.is_empty() && self.history.is_none()
    }

    /// The moment up to which runs should have been recorded. None for files, which end where they end.
    pub fn as_of(&self) -> Option<i64> {
        let is_live = self.history.is_some() || self.outside.prometheus.is_given();
        is_live.then(|| {
            self.outside
                .until
                .unwrap_or(i64::MAX)
                .min(chrono::Utc::now().timestamp_millis())
        })
    }

    pub fn advisor(&self) -> Result<Advisor> {
        Ok(Advisor {
            dialect: self.outside.dialect.dialect()?,
            ..self.advisor.advisor()?
        })
    }

    async fn store(&self) -> Result<Option<Store>> {
        let Some(location) = &self.history else {
            return Ok(None);
        };
        Store::open(location, false).await.map(Some)
    }

    /// For a question that reads no runs.
    pub async fn site(&self, advisor: &Advisor, query: &Query) -> Result<Site> {
        let (context, store) = (advisor.context(query.gpu.as_deref()), self.store().await?);
        let listed = self.site.site(store.as_ref(), context).await;
        close(store).await;
        self.outside
            .prometheus
            .site(listed?, context, self.outside.until, None)
            .await
    }

    /// The time within which hours count.
    pub fn period(&self) -> Result<Period> {
        query::period(self.outside.prometheus.since, self.outside.until)
    }

    /// `query`, with the hours of `--since` and `--until`, and decided as of `--until`.
    pub fn dated(&self, query: Query) -> Result<Query> {
        Ok(Query {
            period: self.period()?,
            as_of: self.outside.until,
            ..query
        })
    }

    async fn stored(
        &self,
        store: Option<&Store>,
        context: SourceContext<'_>,
    ) -> Result<(Option<Runs>, Site)> {
        let site = self.site.site(store, context).await?;
        match store {
            Some(store) => Ok((Some(store.all_runs().await?), site)),
            None => Ok((None, site)),
        }
    }

    /// With the site that is listed.
    pub async fn workloads(&self, context: SourceContext<'_>) -> Result<(Arc<[Workload]>, Site)> {
        if self.is_empty() {
            return Err(Error::Usage(
                "there are no runs to judge; give a file, --history or --prometheus".into(),
            ));
        }
        let store = self.store().await?;
        let stored = self.stored(store.as_ref(), context).await;
        close(store).await;
        let (stored, site) = stored?;
        let context = SourceContext {
            site: Some(&site),
            ..context
        };
        let mut sources = self.outside.files(context)?;
        sources.extend(stored);
        let keep = |runs| {
            sources.push(Runs::from_iter(runs));
            Ok(())
        };
        self.outside.record(context, keep).await?;
        Ok((history::group(&history::combined(sources)), site))
    }

    /// `context` is the advisor's, with whatever the command's own flags say of its files.
    pub async fn analyse(
        &self,
        advisor: &Advisor,
        query: &Query,
        context: SourceContext<'_>,
    ) -> Result<Analysis> {
        let (workloads, listed) = self.workloads(context).await?;
        let last_run_at = last_seen_at(&workloads, chrono::Utc::now().timestamp_millis());
        let site = self
            .outside
            .prometheus
            .site(listed, context, self.outside.until, last_run_at)
            .await?;
        advisor.analyse(workloads, &site, query, None)
    }
}
