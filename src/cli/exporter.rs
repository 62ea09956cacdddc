//! `migtune exporter`: serves one node's readings as metrics. It keeps no state, and must not know any history.

use std::net::SocketAddr;

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use clap::Args;

use super::{
    flags::{hosts::HostsFlag, node::SamplingFlags, tls::TlsFlags},
    inputs::CatalogFlag,
};
use crate::{
    daemon::{
        healthy,
        hosts::{AllowedHosts, UNKNOWN_HOST},
        listen::listen,
    },
    error::Result,
    exporter::scrape::PublishedMetrics,
    model::snapshot::Snapshot,
    prometheus::page::MetricSamples,
};

#[derive(Args)]
pub(super) struct ExporterArguments {
    /// The address to listen on
    #[arg(
        long,
        value_name = "ADDR",
        env = "MIGTUNE_LISTEN",
        default_value = "127.0.0.1:9481"
    )]
    listen: SocketAddr,
    #[command(flatten)]
    hosts: HostsFlag,
    #[command(flatten)]
    tls: TlsFlags,
    #[command(flatten)]
    catalog: CatalogFlag,
    #[command(flatten)]
    sampling: SamplingFlags,
}

async fn refuse_unknown_hosts(
    State(hosts): State<AllowedHosts>,
    request: Request,
    next: Next,
) -> Response {
    if !hosts.admit(request.headers()) {
        return (StatusCode::FORBIDDEN, UNKNOWN_HOST).into_response();
    }
    next.run(request).await
}

pub(super) async fn run(arguments: ExporterArguments) -> Result<()> {
    let catalog = arguments.catalog.load()?;
    let mut sampler = arguments.sampling.node.sampler(&catalog)?;
    let sampling = arguments.sampling.sampling();
    let published = PublishedMetrics::default();
    let routes = published
        .routes()
        .route("/", get(async || "migtune exporter: see /metrics\n"))
        .layer(middleware::from_fn_with_state(
            arguments.hosts.allowed_at(arguments.listen),
            refuse_unknown_hosts,
        ))
        // Added after the layer, so that a probe is answered under any name.
        .route("/healthz", get(healthy));
    let record_nothing = |_: &Snapshot, _: &MetricSamples| ();
    tokio::select! {
        outcome = listen(arguments.listen, arguments.tls.tls(), routes) => outcome,
        () = sampling.run(async || sampler.sample().await, &catalog, &published, record_nothing) => Ok(()),
    }
}
