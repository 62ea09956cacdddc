//! Publishes this node's metrics.

use std::time::Duration;

use super::scrape::Published;
use crate::{
    daemon::ticks, exporter, hardware::Catalog, model::snapshot::Snapshot,
    prometheus::page::Metrics,
};

pub(crate) struct Sampling {
    pub interval: Duration,
    /// Whether to publish dcgm-exporter's names too.
    pub dcgm_names: bool,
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
        let mut ticks = ticks(self.interval);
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
