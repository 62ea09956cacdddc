//! The flags that say where runs come from.

use std::path::PathBuf;

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{
    flags::{benchmark::BenchmarkFlags, dialect::DialectFlags, prometheus::PrometheusFlags, site::SiteFlags},
    inputs::AdvisorFlags,
};
use crate::{
    advisor::{
        self, Advisor, Keeping, Query,
        query::{self, moment},
    },
    error::{Error, Result},
    formats::Context,
    history::{self, Extent, Runs, Store, input},
    model::{Run, Site},
    recorder::{Recorder, backfill::Backfill},
    usage::Account,
};

/// Files and Prometheus.
#[derive(Args)]
pub(super) struct Outside {
    /// Runs as CSV or JSON, or the output of sacct, condor_history, perf_analyzer or vLLM's benchmark. `-` is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    pub dialect: DialectFlags,
    #[command(flatten)]
    prometheus: PrometheusFlags,
    /// Where to stop [default: now]
    #[arg(long, value_name = "T", value_parser = moment)]
    until: Option<i64>,
    #[command(flatten)]
    benchmark: BenchmarkFlags,
}

impl Outside {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && !self.prometheus.is_given()
    }

    /// Whether `--until` was given with nothing that it could stop.
    pub fn stops_nothing(&self) -> bool {
        self.until.is_some() && !self.prometheus.is_given()
    }

    pub fn files(&self, context: Context) -> Result<Vec<Runs>> {
        let benchmark = &self.benchmark.setup();
        self.files.iter().map(|file| input::read_file(file, Context { benchmark, ..context })).collect()
    }

    /// Gives `keep` the runs in Prometheus, batch by batch.
    pub async fn record(&self, context: Context<'_>, mut keep: impl FnMut(Vec<Run>) -> Result<()>) -> Result<()> {
        let Some(client) = self.prometheus.client()? else { return Ok(()) };
        let (since, now) = (self.prometheus.start(), chrono::Utc::now().timestamp_millis());
        let until = self.until.unwrap_or(now).min(now);
        if since >= until {
            return Err(Error::Usage("--since must be before --until, and before now".into()));
        }
        let style = ProgressStyle::with_template("Reading Prometheus {wide_bar} {percent}%, {eta} left")
            .expect("valid template");
        let progress = ProgressBar::new((until - since) as u64).with_style(style).with_finish(ProgressFinish::AndClear);
        let mut backfill = Backfill::new(&client, context);
        let (mut recorder, mut read_until, mut found) = (Recorder::new(since), since, false);
        while read_until < until {
            let runs;
            (read_until, runs) = backfill.advance(&mut recorder, read_until, until).await?;
            progress.set_position((read_until - since) as u64);
            if !runs.is_empty() {
                found = true;
                keep(runs)?;
            }
        }
        backfill.check_label();
        if found { Ok(()) } else { Err(backfill.nothing_found(since, until)) }
    }
}

/// All that an answer is made from.
#[derive(Args)]
pub(super) struct Sources {
    #[command(flatten)]
    advisor: AdvisorFlags,
    /// A SQLite file, or a postgres:// URL
    #[arg(long, value_name = "DB", env = "MIGTUNE_HISTORY", hide_env_values = true)]
    history: Option<String>,
    #[command(flatten)]
    site: SiteFlags,
    #[command(flatten)]
    outside: Outside,
}

/// Every workload that bears on a question, and what its Action was decided against.
pub(super) struct Decided {
    pub all: Vec<Account>,
    pub site: Site,
    pub extent: Extent,
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.outside.is_empty() && self.history.is_none()
    }

    pub fn advisor(&self) -> Result<Advisor> {
        Ok(Advisor { dialect: self.outside.dialect.dialect()?, ..self.advisor.advisor()? })
    }

    /// The site that is listed, or else the last that Prometheus shows within the period.
    pub async fn site(&self, advisor: &Advisor, query: &Query, last_run_at: Option<i64>) -> Result<Site> {
        let context = advisor.context(query.gpu.as_deref());
        let listed = self.site.site(context)?;
        let Some(client) = self.outside.prometheus.client()?.filter(|_| !listed.is_known()) else { return Ok(listed) };
        let (since, now) = (self.outside.prometheus.start(), chrono::Utc::now().timestamp_millis());
        let until = self.outside.until.unwrap_or(now).min(now);
        let seen = Backfill::new(&client, context).last_fleet(since, until, last_run_at).await?;
        Ok(listed.with_nodes_of(seen.unwrap_or_default()))
    }

    /// Also tells `query` the period. Of a history it reads other workloads only if they may take room on the site.
    pub async fn runs(&self, advisor: &Advisor, query: &mut Query) -> Result<(Runs, Extent)> {
        query.period = query::period(self.outside.prometheus.since, self.outside.until)?;
        if self.is_empty() {
            return Err(Error::Usage("there are no runs to judge; give a file, --history or --prometheus".into()));
        }
        let context = advisor.context(query.gpu.as_deref());
        let (mut sources, mut extent) = (self.outside.files(context)?, Extent::default());
        if let Some(location) = &self.history {
            let may_know_site = self.site.nodes.is_some() || self.outside.prometheus.is_given();
            let store = Store::open(location, false).await?;
            let stored = advisor::stored_runs(&store, query.workload.as_deref().filter(|_| !may_know_site)).await;
            let of_store = store.extent().await;
            store.close().await;
            sources.push(stored?);
            extent = of_store?;
        }
        let keep = |runs| {
            sources.push(Runs::from_iter(runs));
            Ok(())
        };
        self.outside.record(context, keep).await?;
        let runs = history::combined(sources);
        let extent = extent.with(&runs);
        Ok((runs, extent))
    }

    /// `adjust` has the last word on the site.
    pub async fn decide(
        &self,
        advisor: &Advisor,
        query: &mut Query,
        keeping: Keeping,
        adjust: impl FnOnce(&mut Site),
    ) -> Result<Decided> {
        let (runs, extent) = self.runs(advisor, query).await?;
        let mut site = self.site(advisor, query, extent.last_seen_at).await?;
        adjust(&mut site);
        let fitted = advisor.fit_runs(&runs, query, &site, &extent, keeping)?;
        Ok(Decided { all: advisor.decide(&fitted, query, &site, &extent), site, extent })
    }
}
