//! `migtune serve`

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::Args;

use super::{
    flags::{
        dialect::DialectFlags, hosts::HostsFlag, node::SamplingFlags, prometheus::PrometheusFlags,
        site::SiteFlags, tls::TlsFlags,
    },
    inputs::AdvisorFlags,
};
use crate::{
    daemon::listen::listen,
    error::{Error, Result},
    exporter::demo,
    formats::units,
    history::Store,
    model::{prices::Prices, snapshot::Snapshot},
    prometheus::page::Metrics,
    server::{self, Follower, Guard, LiveSite, Recording, RecordsFrom, Server, Upkeep},
};

/// Cycles that may wait for a slow store. The jobs' totals make up for any that are dropped.
const WAITING_CYCLES: usize = 16;

#[derive(Args)]
pub(super) struct Arguments {
    /// The address to listen on
    #[arg(
        long,
        value_name = "ADDR",
        env = "MIGTUNE_LISTEN",
        default_value = "127.0.0.1:9480"
    )]
    listen: SocketAddr,
    /// A SQLite file, or a postgres:// URL
    #[arg(
        long,
        value_name = "DB",
        env = "MIGTUNE_HISTORY",
        hide_env_values = true,
        default_value = "migtune.db"
    )]
    history: String,
    /// Serve a simulated node with a week of history, which is thrown away at the end
    #[arg(long, env = "MIGTUNE_DEMO", conflicts_with_all = ["history", "prometheus", "no_sampling"])]
    demo: bool,
    /// A file that holds the bearer token for writes. Without one, writes are off
    #[arg(long, value_name = "FILE", env = "MIGTUNE_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// Make reads need the token too, /metrics included
    #[arg(long, env = "MIGTUNE_PRIVATE", requires = "token_file")]
    private: bool,
    #[command(flatten)]
    tls: TlsFlags,
    /// Delete dated runs older than this, but for the few that later advice depends on [default: keep all]
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_RETENTION", value_parser = retention)]
    retention: Option<f64>,
    /// How often to write recorded runs and publish the advice
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_RECORD_INTERVAL", default_value = "30s", value_parser = units::interval)]
    record_interval: Duration,
    /// How far to stay behind Prometheus. A sample may arrive up to three hours later than that [default: four record intervals]
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_LAG", value_parser = units::interval)]
    lag: Option<Duration>,
    #[command(flatten)]
    hosts: HostsFlag,
    /// The most workloads to publish as metrics, at up to 11 series each
    #[arg(
        long,
        value_name = "N",
        env = "MIGTUNE_MAX_WORKLOADS",
        default_value = "1000"
    )]
    max_workloads: usize,
    /// Do not read this node's GPUs. --prometheus implies it
    #[arg(long, env = "MIGTUNE_NO_SAMPLING")]
    no_sampling: bool,
    /// The model of recorded GPUs that name none, or an ambiguous one
    #[arg(long, value_name = "MODEL", env = "MIGTUNE_GPU")]
    gpu: Option<String>,
    #[command(flatten)]
    advisor: AdvisorFlags,
    #[command(flatten)]
    dialect: DialectFlags,
    #[command(flatten)]
    site: SiteFlags,
    #[command(flatten)]
    prometheus: PrometheusFlags,
    #[command(flatten)]
    sampling: SamplingFlags,
}

/// `90` would be seconds, and `3m` minutes: either would delete nearly everything.
fn retention(text: &str) -> Result<f64, String> {
    Some(units::seconds(text)?)
        .filter(|seconds| *seconds >= 86_400.0)
        .ok_or_else(|| "must be at least a day, such as 90d".into())
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let (mut advisor, client) = (arguments.advisor.advisor()?, arguments.prometheus.client()?);
    if arguments.demo && advisor.prices == Prices::default() {
        advisor.prices = Prices {
            of_others: Some(demo::PRICE),
            currency: Some("$".into()),
            ..Prices::default()
        };
    }
    advisor.dialect = arguments.dialect.dialect()?;
    let site = arguments
        .site
        .site(None, advisor.context(arguments.gpu.as_deref()))
        .await?;
    let site = LiveSite::new(
        site,
        arguments.site.listed.nodes.clone(),
        arguments.gpu.clone(),
    );
    let sampling = arguments.sampling.sampling();
    let hosts = arguments.hosts.allowed_at(arguments.listen);
    let guard = Guard::new(arguments.token_file.as_deref(), arguments.private, hosts)?;
    let scratch = arguments
        .demo
        .then(tempfile::tempdir)
        .transpose()
        .map_err(|e| Error::io("temporary folder", e))?;
    let location = scratch.as_ref().map_or_else(
        || arguments.history.clone(),
        |folder| folder.path().join("simulated.db").display().to_string(),
    );
    let records_from = match client {
        _ if arguments.demo => RecordsFrom::Simulation,
        Some(_) => RecordsFrom::Prometheus,
        None if arguments.no_sampling => RecordsFrom::Nowhere,
        None => RecordsFrom::Node,
    };
    let service = Server::new(
        advisor,
        Store::open(&location, true).await?,
        site,
        guard,
        records_from,
    );
    let (published, catalog) = (service.published.clone(), &service.advisor.catalog);
    let simulated = if arguments.demo {
        Some(server::simulate_week(&service).await?)
    } else {
        None
    };
    let sampler = (records_from == RecordsFrom::Node)
        .then(|| arguments.sampling.node.sampler(catalog))
        .transpose()?;
    let node = sampler
        .as_ref()
        .map_or(demo::NODE, |sampler| &sampler.node)
        .to_string();

    let period = arguments.record_interval;
    let recording = Recording {
        server: &service,
        context: service.advisor.context(arguments.gpu.as_deref()),
        period,
    };
    // Read before listening, since from then on an outage of the history must not end the server.
    let cursor = recording.cursor_of(&node).await?;
    let upkeep = Upkeep {
        period,
        max_workloads: arguments.max_workloads,
        retention_s: arguments.retention,
    };
    let (cycles, received) = tokio::sync::mpsc::channel(WAITING_CYCLES);
    let record = move |snapshot: &Snapshot, metrics: &Metrics| {
        drop(cycles.try_send(metrics.series(snapshot.at)))
    };
    let feed = async {
        match (&client, sampler, simulated) {
            (Some(client), ..) => {
                let lag = arguments.lag.unwrap_or(period * 4);
                Follower::new(&recording, client, arguments.prometheus.start(), lag)
                    .run()
                    .await;
            }
            (_, Some(mut sampler), _) => {
                sampling
                    .run(async || sampler.sample().await, catalog, &published, record)
                    .await
            }
            (.., Some(mut node)) => {
                sampling
                    .run(
                        async || node.snapshot(chrono::Utc::now().timestamp_millis()),
                        catalog,
                        &published,
                        record,
                    )
                    .await;
            }
            _ => std::future::pending().await,
        }
    };
    // When this ends it drops the sampler, and the recorder then writes what it has left.
    let serve = async {
        tokio::select! {
            outcome = listen(arguments.listen, arguments.tls.tls(), service.routes()) => outcome,
            () = feed => Ok(()),
            () = service.keep_analysing() => Ok(()),
            () = upkeep.run(&service) => Ok(()),
        }
    };
    let outcome = tokio::try_join!(serve, recording.record_node(&node, cursor, received));
    service.store.close().await;
    outcome.map(drop)
}
