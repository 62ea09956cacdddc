//! Publishes this node's metrics.

use clap::Args;

use super::{NodeFlags, scrape::Published};
use crate::{daemon::ticks, exporter, hardware::Catalog, model::snapshot::Snapshot, prometheus::page::Metrics};

#[derive(Args)]
pub(crate) struct Sampling {
    #[command(flatten)]
    pub node: NodeFlags,
    /// Also publish the DCGM_FI_ series that NVIDIA's Grafana dashboard reads
    #[arg(long, env = "MIGTUNE_DCGM_NAMES")]
    dcgm_names: bool,
}

impl Sampling {
    /// Never returns. `also` is given each cycle's snapshot and metrics.
    pub async fn run(
        &self,
        mut sample: impl AsyncFnMut() -> Snapshot,
        catalog: &Catalog,
        published: &Published,
        mut also: impl FnMut(&Snapshot, &Metrics),
    ) {
        let mut ticks = ticks(self.node.interval);
        loop {
            ticks.tick().await;
            let snapshot = sample().await;
            let metrics = exporter::node_metrics(&snapshot, catalog);
            also(&snapshot, &metrics);
            if self.dcgm_names {
                published.set("dcgm", exporter::dcgm_metrics(&snapshot));
            }
            published.set("node", metrics);
            published.set_sources("node", snapshot.sources);
        }
    }
}
