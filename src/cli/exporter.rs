//! `migtune exporter`

use std::net::SocketAddr;

use axum::routing::get;
use clap::Args;

use super::inputs::CatalogFlag;
use crate::{
    error::Result,
    exporter::{self, NodeFlags, Sampler},
    server::{self, Published},
};

#[derive(Args)]
pub(super) struct Arguments {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "MIGTUNE_LISTEN", default_value = "127.0.0.1:9481")]
    listen: SocketAddr,
    /// Also publish the DCGM_FI_ series that NVIDIA's Grafana dashboard reads
    #[arg(long, env = "MIGTUNE_DCGM_NAMES")]
    dcgm_names: bool,
    #[command(flatten)]
    catalog: CatalogFlag,
    #[command(flatten)]
    node: NodeFlags,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let (catalog, published) = (arguments.catalog.load()?, Published::default());
    let mut sampler = Sampler::new(&arguments.node, catalog.clone())?;
    let routes = published
        .routes()
        .route("/healthz", get(server::healthy))
        .route("/", get(async || "migtune exporter: see /metrics\n"));
    let sample = async {
        let mut ticks = server::ticks(arguments.node.interval);
        loop {
            ticks.tick().await;
            let snapshot = sampler.sample().await;
            if arguments.dcgm_names {
                published.set("dcgm", exporter::dcgm_metrics(&snapshot));
            }
            published.set("node", exporter::node_metrics(&snapshot, &catalog));
            published.set("sources", exporter::source_metrics(&snapshot.sources));
        }
    };
    tokio::select! {
        outcome = server::listen(arguments.listen, routes) => outcome,
        never = sample => never,
    }
}
