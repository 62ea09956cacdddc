//! The flags that say where runs come from, and the reading of them. This module must never write to a history.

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
    model::{Period, Run, Site, pause::Pause, policy::StuckPodSight, renewal::Renewal},
    recorder::{Recorder, backfill::Backfill},
};

/// The sources of runs other than a history: files and Prometheus.
#[derive(Args)]
pub(super) struct OutsideSources {
    /// Runs as CSV or JSON, or the output of sacct (--parsable2 or --json), condor_history -json, nvidia-smi --query-gpu or a serving benchmark. `-` is standard input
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

impl OutsideSources {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && !self.prometheus.is_given()
    }

    /// Whether `--until` was given without `--prometheus`, which is the only source that it can stop.
    pub fn has_until_without_prometheus(&self) -> bool {
        self.until.is_some() && !self.prometheus.is_given()
    }

    /// The moment of `--until`, or the present if that is earlier or there is no `--until`.
    fn until_or_now(&self) -> i64 {
        let now = chrono::Utc::now().timestamp_millis();
        match self.until {
            Some(until) => until.min(now),
            None => now,
        }
    }

    pub fn read_files(&self, context: SourceContext) -> Result<Vec<Runs>> {
        self.files
            .iter()
            .map(|file| input::read_file(file, context))
            .collect()
    }

    /// Gives `keep` the runs in Prometheus, batch by batch. Does nothing without `--prometheus`, and fails if it has no run.
    pub async fn read_prometheus(
        &self,
        context: SourceContext<'_>,
        mut keep: impl FnMut(Vec<Run>) -> Result<()>,
    ) -> Result<()> {
        let Some(client) = self.prometheus.client()? else {
            return Ok(());
        };
        let since = self.prometheus.start();
        let until = self.until_or_now();
        if since >= until {
            return Err(Error::Usage(
                "--since must be before --until, and before now".into(),
            ));
        }
        let progress = progress_bar(until - since);
        let mut backfill = Backfill::new(&client, context);
        let mut recorder = Recorder::new(since);
        let mut read_until = since;
        let mut found_runs = false;
        while read_until < until {
            let piece = backfill
                .advance(&mut recorder, read_until, until, context.site)
                .await?;
            read_until = piece.ends_at;
            progress.set_position((read_until - since) as u64);
            if !piece.runs.is_empty() {
                found_runs = true;
                keep(piece.runs)?;
            }
        }
        backfill.check_label();
        if found_runs {
            Ok(())
        } else {
            Err(backfill.nothing_found(since, until))
        }
    }
}

fn progress_bar(length_ms: i64) -> ProgressBar {
    let template = "Reading Prometheus {wide_bar} {percent}%, {eta} left";
    let style = ProgressStyle::with_template(template).expect("valid template");
    ProgressBar::new(length_ms as u64)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

/// What is known before any file of runs is read: the listed site, by which the files are read, and the history's runs.
struct SiteAndStoredRuns {
    site: Site,
    /// None without `--history`.
    stored_runs: Option<Runs>,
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
    outside: OutsideSources,
}

/// Closes a history, if one was opened.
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
    pub fn should_be_recorded_until(&self) -> Option<i64> {
        if self.history.is_none() && !self.outside.prometheus.is_given() {
            return None;
        }
        Some(self.outside.until_or_now())
    }

    /// How Prometheus shows stuck pods now. With `--until`, it is how it showed them at the last run before then.
    pub async fn stuck_pod_sight(
        &self,
        context: SourceContext<'_>,
        last_run_at: Option<i64>,
    ) -> Result<StuckPodSight> {
        let Some(mut at) = self.should_be_recorded_until() else {
            return Ok(StuckPodSight::NotAsked);
        };
        let Some(client) = self.outside.prometheus.client()? else {
            return Ok(StuckPodSight::Blind);
        };
        if self.outside.until.is_some()
            && let Some(last_run_at) = last_run_at
        {
            at = at.min(last_run_at);
        }
        Backfill::new(&client, context).stuck_pod_sight(at).await
    }

    /// The pauses that the history holds. None without `--history`.
    pub async fn pauses(&self) -> Result<Vec<Pause>> {
        let Some(store) = self.open_store().await? else {
            return Ok(Vec::new());
        };
        let pauses = store.pauses().await;
        store.close().await;
        pauses
    }

    /// The last renewal of each scheduler. None without `--history`, since nothing else says whether there was any.
    pub async fn renewals(&self) -> Result<Option<Vec<Renewal>>> {
        let Some(store) = self.open_store().await? else {
            return Ok(None);
        };
        let renewals = store.renewals().await;
        store.close().await;
        renewals.map(Some)
    }

    pub fn advisor(&self) -> Result<Advisor> {
        Ok(Advisor {
            dialect: self.outside.dialect.dialect()?,
            ..self.advisor.advisor()?
        })
    }

    /// None without `--history`. A history that does not exist is an error, and is not created.
    async fn open_store(&self) -> Result<Option<Store>> {
        let Some(location) = &self.history else {
            return Ok(None);
        };
        Store::open(location, false).await.map(Some)
    }

    /// The site, for a question that reads no runs.
    pub async fn site(&self, advisor: &Advisor, query: &Query) -> Result<Site> {
        let context = advisor.context(query.gpu.as_deref());
        let store = self.open_store().await?;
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

    async fn read_site_and_store(
        &self,
        store: Option<&Store>,
        context: SourceContext<'_>,
    ) -> Result<SiteAndStoredRuns> {
        let site = self.site.site(store, context).await?;
        let stored_runs = match store {
            Some(store) => Some(store.all_runs().await?),
            None => None,
        };
        Ok(SiteAndStoredRuns { site, stored_runs })
    }

    /// The runs of every source, grouped into workloads, and the listed site by which they were read.
    pub async fn workloads(&self, context: SourceContext<'_>) -> Result<(Arc<[Workload]>, Site)> {
        if self.is_empty() {
            return Err(Error::Usage(
                "there are no runs to judge; give a file, --history or --prometheus".into(),
            ));
        }
        let store = self.open_store().await?;
        let read = self.read_site_and_store(store.as_ref(), context).await;
        close(store).await;
        let SiteAndStoredRuns { site, stored_runs } = read?;
        let context = SourceContext {
            site: Some(&site),
            ..context
        };
        let mut sources = self.outside.read_files(context)?;
        sources.extend(stored_runs);
        let keep = |runs| {
            sources.push(Runs::from_iter(runs));
            Ok(())
        };
        self.outside.read_prometheus(context, keep).await?;
        Ok((history::group(&history::combined(sources)), site))
    }

    /// Reads every source and the site, and builds their Analysis.
    ///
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
