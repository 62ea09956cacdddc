//! `migtune serve`

use std::{net::SocketAddr, sync::Arc, time::Duration};

use clap::Args;

use super::{
    inputs::AdvisorFlags,
    sources::{Naming, PrometheusFlags},
};
use crate::{
    error::Result,
    exporter::Sampler,
    history::Store,
    model::units,
    prometheus::client::Client,
    server::{self, Published, Recording, Sampling, Service},
};

/// Cycles that may wait for a slow store. The jobs' totals make up for any that are dropped.
const WAITING_CYCLES: usize = 16;

#[derive(Args)]
pub(super) struct Arguments {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "MIGTUNE_LISTEN", default_value = "127.0.0.1:9480")]
    listen: SocketAddr,
    /// A SQLite file, or a postgres:// URL
    #[arg(long, value_name = "DB", env = "MIGTUNE_HISTORY", hide_env_values = true, default_value = "migtune.db")]
    history: String,
    /// How often to write recorded runs, and how far to stay behind Prometheus
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_RECORD_INTERVAL", default_value = "30s", value_parser = units::interval)]
    record_interval: Duration,
    /// Do not read this node's GPUs. --prometheus implies it
    #[arg(long, env = "MIGTUNE_NO_SAMPLING")]
    no_sampling: bool,
    /// The model of recorded GPUs that name none, or an ambiguous one
    #[arg(long, value_name = "MODEL", env = "MIGTUNE_GPU")]
    gpu: Option<String>,
    #[command(flatten)]
    advisor: AdvisorFlags,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    prometheus: PrometheusFlags,
    #[command(flatten)]
    sampling: Sampling,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let (advisor, client) = (arguments.advisor.advisor()?, Client::new(&arguments.prometheus.access)?);
    let samples = client.is_none() && !arguments.no_sampling;
    let sampler = samples.then(|| Sampler::new(&arguments.sampling.node, advisor.catalog.clone())).transpose()?;
    let service =
        Arc::new(Service { advisor, fleet: Default::default(), store: Store::open(&arguments.history, true).await? });
    let (published, catalog) = (Published::default(), &service.advisor.catalog);
    let recording = Recording {
        store: &service.store,
        fleet: &service.fleet,
        published: &published,
        context: arguments.naming.context(catalog, arguments.gpu.as_deref()),
        group_by: arguments.prometheus.group_by.as_deref(),
        period: arguments.record_interval,
    };
    let node = sampler.as_ref().map(|sampler| sampler.node.clone()).unwrap_or_default();
    let (cycles, received) = tokio::sync::mpsc::channel(WAITING_CYCLES);
    let feed = async {
        let cycles = cycles;
        match (&client, sampler) {
            (Some(client), _) => recording.follow(client, arguments.prometheus.since).await,
            (_, Some(sampler)) => {
                arguments
                    .sampling
                    .run(sampler, catalog, &published, |snapshot, metrics| {
                        drop(cycles.try_send(metrics.series(snapshot.at)))
                    })
                    .await;
            }
            _ => std::future::pending().await,
        }
    };
    let serve = async {
        tokio::select! {
            outcome = server::listen(arguments.listen, server::api(service.clone()).merge(published.routes())) => outcome,
            () = feed => Ok(()),
        }
    };
    let outcome = tokio::try_join!(serve, recording.record_node(&node, received));
    service.store.close().await;
    outcome.map(drop)
}
