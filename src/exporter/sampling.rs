//! The loop that samples this node and publishes its metrics. It must not know where a snapshot comes from.

use std::time::Duration;

use super::scrape::PublishedMetrics;
use crate::{
    daemon::ticks, exporter, hardware::Catalog, model::snapshot::Snapshot,
    prometheus::page::MetricSamples,
};

/// How often a node is sampled, and under which names its metrics are published.
pub(crate) struct Sampling {
    pub interval: Duration,
    /// Whether to publish dcgm-exporter's names too.
    pub dcgm_names: bool,
}

impl Sampling {
    /// Never returns. `on_cycle` is given each cycle's snapshot and metrics.
    pub async fn run(
        &self,
        mut sample: impl AsyncFnMut() -> Snapshot,
        catalog: &Catalog,
        published: &PublishedMetrics,
        mut on_cycle: impl FnMut(&Snapshot, &MetricSamples),
    ) {
        let mut ticks = ticks(self.interval);
        loop {
            ticks.tick().await;
            let snapshot = sample().await;
            let metrics = exporter::node_metrics(&snapshot, catalog);
            on_cycle(&snapshot, &metrics);
            if self.dcgm_names {
                published.set("dcgm", exporter::dcgm_metrics(&snapshot));
            }
            published.set("node", metrics);
            published.set_sources("node", snapshot.sources);
        }
    }
}
