//! `migtune exporter`

use std::net::SocketAddr;

use axum::routing::get;
use clap::Args;

use super::{
    flags::{node::SamplingFlags, tls::TlsFlags},
    inputs::CatalogFlag,
};
use crate::{
    daemon::{healthy, listen::listen},
    error::Result,
    exporter::scrape::Published,
};

#[derive(Args)]
pub(super) struct Arguments {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "MIGTUNE_LISTEN", default_value = "127.0.0.1:9481")]
    listen: SocketAddr,
    #[command(flatten)]
    tls: TlsFlags,
    #[command(flatten)]
    catalog: CatalogFlag,
    #[command(flatten)]
    sampling: SamplingFlags,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let (catalog, published) = (arguments.catalog.load()?, Published::default());
    let (mut sampler, sampling) = (arguments.sampling.node.sampler(&catalog)?, arguments.sampling.sampling());
    let routes =
        published.routes().route("/healthz", get(healthy)).route("/", get(async || "migtune exporter: see /metrics\n"));
    tokio::select! {
        outcome = listen(arguments.listen, arguments.tls.tls(), routes) => outcome,
        () = sampling.run(async || sampler.sample().await, &catalog, &published, |_, _| ()) => Ok(()),
    }
}
