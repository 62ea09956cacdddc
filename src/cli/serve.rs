//! `migtune serve`: builds the server from its flags, and runs its tasks. It must not know any route.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use clap::{ArgMatches, Args};
use tempfile::TempDir;
use tokio::sync::mpsc;

use super::{
    flags::{
        dialect::DialectFlags, hosts::HostsFlag, node::SamplingFlags, prometheus::PrometheusFlags,
        site::SiteFlags, tls::TlsFlags,
    },
    inputs::AdvisorFlags,
    own_commands,
};
use crate::{
    advisor::Advisor,
    daemon::listen::listen,
    error::{Error, Result},
    exporter::{
        Sampler,
        demo::{self, DemoNode},
    },
    formats::units,
    history::Store,
    model::{prices::Prices, snapshot::Snapshot},
    prometheus::{Series, client::PrometheusClient, page::MetricSamples},
    server::{
        self, Guard, LiveSite, PrometheusFollower, RecordingSetup, RecordsFrom, Server,
        UpkeepSettings,
    },
};

/// Cycles that may wait for a slow store. The jobs' totals make up for any that are dropped.
const WAITING_CYCLES: usize = 16;

#[derive(Args)]
pub(super) struct ServeArguments {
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
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_RETENTION", value_parser = parse_retention)]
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

/// Refuses less than a day. `90` would be seconds, and `3m` minutes: either would delete nearly everything.
fn parse_retention(text: &str) -> Result<f64, String> {
    let seconds = units::seconds(text)?;
    if seconds >= 86_400.0 {
        Ok(seconds)
    } else {
        Err("must be at least a day, such as 90d".into())
    }
}

/// What a server reads, round after round, to record runs.
enum RunFeed {
    Nothing,
    Node(Box<Sampler>),
    Prometheus(Box<PrometheusClient>),
    Simulation(DemoNode),
}

impl RunFeed {
    /// There is a `client` only for a server that records from Prometheus. A simulation first records its past week.
    async fn open(
        arguments: &ServeArguments,
        server: &Server,
        client: Option<PrometheusClient>,
    ) -> Result<Self> {
        if let Some(client) = client {
            return Ok(Self::Prometheus(Box::new(client)));
        }
        if arguments.demo {
            return Ok(Self::Simulation(server::simulate_week(server).await?));
        }
        if arguments.no_sampling {
            return Ok(Self::Nothing);
        }
        let sampler = arguments.sampling.node.sampler(&server.advisor.catalog)?;
        Ok(Self::Node(Box::new(sampler)))
    }

    /// The name under which the node's recorder keeps its cursor. A server that samples no real node uses the demo's.
    fn node_name(&self) -> &str {
        match self {
            Self::Node(sampler) => &sampler.node,
            Self::Nothing | Self::Prometheus(_) | Self::Simulation(_) => demo::NODE,
        }
    }

    /// Never returns. A node's series go to `cycles`, for its recorder. A follower of Prometheus stores its own runs.
    async fn run(
        self,
        arguments: &ServeArguments,
        recording: &RecordingSetup<'_>,
        cycles: mpsc::Sender<Vec<Series>>,
    ) {
        let sampling = arguments.sampling.sampling();
        let catalog = &recording.server.advisor.catalog;
        let published = &recording.server.published;
        let record = |snapshot: &Snapshot, metrics: &MetricSamples| {
            let _ = cycles.try_send(metrics.series(snapshot.at));
        };
        match self {
            Self::Nothing => std::future::pending().await,
            Self::Node(mut sampler) => {
                let sample = async || sampler.sample().await;
                sampling.run(sample, catalog, published, record).await;
            }
            Self::Prometheus(client) => {
                let since = arguments.prometheus.start();
                let lag = arguments.lag.unwrap_or(recording.period * 4);
                PrometheusFollower::new(recording, &client, since, lag)
                    .run()
                    .await;
            }
            Self::Simulation(mut node) => {
                let sample = async || node.snapshot(chrono::Utc::now().timestamp_millis());
                sampling.run(sample, catalog, published, record).await;
            }
        }
    }
}

/// The demo's prices, for an operator who gave none.
fn demo_prices() -> Prices {
    Prices {
        of_others: Some(demo::PRICE),
        currency: Some("$".into()),
        ..Prices::default()
    }
}

fn records_from(arguments: &ServeArguments) -> RecordsFrom {
    if arguments.demo {
        RecordsFrom::Simulation
    } else if arguments.prometheus.is_given() {
        RecordsFrom::Prometheus
    } else if arguments.no_sampling {
        RecordsFrom::Nowhere
    } else {
        RecordsFrom::Node
    }
}

/// A folder for the demo's history, which is deleted when it is dropped. None for a real server.
fn demo_folder(arguments: &ServeArguments) -> Result<Option<TempDir>> {
    if !arguments.demo {
        return Ok(None);
    }
    let folder = tempfile::tempdir().map_err(|e| Error::io("temporary folder", e))?;
    Ok(Some(folder))
}

/// Reads the site and the token, and then opens the history: that of `--history`, or a new one in `demo_folder`.
async fn open_server(
    arguments: &ServeArguments,
    given: &ArgMatches,
    advisor: Advisor,
    demo_folder: Option<&TempDir>,
) -> Result<Arc<Server>> {
    let context = advisor.context(arguments.gpu.as_deref());
    let listed = arguments.site.site(None, context).await?;
    let site = LiveSite::new(
        listed,
        arguments.site.listed.nodes.clone(),
        arguments.gpu.clone(),
    );
    let hosts = arguments.hosts.allowed_at(arguments.listen);
    let guard = Guard::new(arguments.token_file.as_deref(), arguments.private, hosts)?;
    let location = match demo_folder {
        Some(folder) => folder.path().join("simulated.db").display().to_string(),
        None => arguments.history.clone(),
    };
    let store = Store::open(&location, true).await?;
    let history = (!arguments.demo).then(|| store.for_a_shell());
    Ok(Server::new(
        advisor,
        store,
        site,
        guard,
        records_from(arguments),
        own_commands::of(given, history),
    ))
}

pub(super) async fn run(arguments: ServeArguments, given: &ArgMatches) -> Result<()> {
    let mut advisor = arguments.advisor.advisor()?;
    let client = arguments.prometheus.client()?;
    advisor.dialect = arguments.dialect.dialect()?;
    if arguments.demo && advisor.prices == Prices::default() {
        advisor.prices = demo_prices();
    }
    let demo_folder = demo_folder(&arguments)?;
    let server = open_server(&arguments, given, advisor, demo_folder.as_ref()).await?;
    let feed = RunFeed::open(&arguments, &server, client).await?;
    let node = feed.node_name().to_string();

    let recording = RecordingSetup {
        server: &server,
        context: server.advisor.context(arguments.gpu.as_deref()),
        period: arguments.record_interval,
    };
    // Read before listening, since from then on an outage of the history must not end the server.
    let cursor = recording.cursor_of(&node).await?;
    let upkeep = UpkeepSettings {
        period: arguments.record_interval,
        max_workloads: arguments.max_workloads,
        retention_s: arguments.retention,
    };
    let (cycles, received) = mpsc::channel(WAITING_CYCLES);
    // Only listening ever ends. The feed is then dropped with `cycles`, and the recorder writes what it has left.
    let serve = async {
        tokio::select! {
            outcome = listen(arguments.listen, arguments.tls.tls(), server::routes(&server)) => outcome,
            () = feed.run(&arguments, &recording, cycles) => Ok(()),
            () = server::keep_analysing(&server) => Ok(()),
            () = upkeep.run(&server) => Ok(()),
        }
    };
    let outcome = tokio::try_join!(serve, recording.record_node(&node, cursor, received));
    server.store.close().await;
    outcome.map(drop)
}
