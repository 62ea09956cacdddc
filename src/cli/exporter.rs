//! `migtune exporter`

use std::net::SocketAddr;

use axum::routing::get;
use clap::Args;

use super::inputs::CatalogFlag;
use crate::{
    daemon::listen::{Tls, listen},
    error::Result,
    exporter::{Sampler, sampling::Sampling, scrape::Published},
    server,
};

#[derive(Args)]
pub(super) struct Arguments {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "MIGTUNE_LISTEN", default_value = "127.0.0.1:9481")]
    listen: SocketAddr,
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    catalog: CatalogFlag,
    #[command(flatten)]
    sampling: Sampling,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let (catalog, published) = (arguments.catalog.load()?, Published::default());
    let mut sampler = Sampler::new(&arguments.sampling.node, catalog.clone())?;
    let routes = published
        .routes()
        .route("/healthz", get(server::healthy))
        .route("/", get(async || "migtune exporter: see /metrics\n"));
    tokio::select! {
        outcome = listen(arguments.listen, &arguments.tls, routes) => outcome,
        () = arguments.sampling.run(async || sampler.sample().await, &catalog, &published, |_, _| ()) => Ok(()),
    }
}
