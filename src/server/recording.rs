//! Records this node's runs in the background. `following` does the same for Prometheus.
//!
//! Recording must not know how runs are judged, and must outlast an outage of the history.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::Server;
use crate::{
    daemon::ticks,
    error::Result,
    exporter::health::SourceHealth,
    formats::SourceContext,
    history::RecorderCursor,
    prometheus::Series,
    recorder::{Recorder, fleet},
};

/// Epoch milliseconds.
pub(super) fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

/// The name of the cursor of a node's own recorder.
pub(super) fn node_source(node: &str) -> String {
    format!("node {node}")
}

/// Where recorded runs go, how their series are read, and how often they are written.
pub(crate) struct RecordingSetup<'a> {
    pub server: &'a Server,
    pub context: SourceContext<'a>,
    /// How often runs are written.
    pub period: Duration,
}

impl RecordingSetup<'_> {
    /// Publishes how a round of reading or writing `source` went.
    pub(super) fn publish_health(
        &self,
        health: &mut SourceHealth,
        source: &'static str,
        started: Instant,
        outcome: Result<()>,
    ) {
        let fault = outcome.err().map(|error| error.to_string());
        health.note(source, started, fault);
        self.server
            .published
            .set_sources(source, health.sources.clone());
    }

    /// Where the recording of a source left off. A new source begins at `since`.
    pub(super) async fn cursor(&self, source: &str, since: i64) -> Result<RecorderCursor> {
        let stored = self.server.store.cursor(source).await?;
        Ok(stored.unwrap_or_else(|| RecorderCursor {
            read_until: since,
            recorder: Recorder::new(since),
        }))
    }

    /// Where a node's recorder left off.
    pub async fn cursor_of(&self, node: &str) -> Result<RecorderCursor> {
        self.cursor(&node_source(node), 0).await
    }

    /// Records each cycle's series until the sampler stops, and then writes what is left.
    pub async fn record_node(
        &self,
        node: &str,
        mut cursor: RecorderCursor,
        mut cycles: mpsc::Receiver<Vec<Series>>,
    ) -> Result<()> {
        let source = node_source(node);
        let mut health = SourceHealth::default();
        let mut ticks = ticks(self.period);
        let mut unwritten = Vec::new();
        let mut has_stopped = false;
        while !has_stopped {
            tokio::select! {
                cycle = cycles.recv() => match cycle {
                    Some(series) => {
                        self.server.site.observe(fleet::listing(&series, now(), self.context));
                        cursor.recorder.observe(&series, self.context);
                        continue;
                    }
                    None => has_stopped = true,
                },
                _ = ticks.tick() => {}
            }
            cursor.read_until = now();
            let with_running_jobs = true;
            unwritten.extend(cursor.recorder.harvest(
                cursor.read_until,
                with_running_jobs,
                self.context,
            ));
            if unwritten.is_empty() {
                continue;
            }
            // Merged, so that a long outage of the store keeps one row for each job.
            unwritten = crate::history::merged(unwritten);
            let started = Instant::now();
            let written = self
                .server
                .store
                .record(&source, None, &cursor, &unwritten)
                .await;
            if written.is_ok() {
                unwritten.clear();
            }
            self.publish_health(&mut health, "history", started, written.map(drop));
        }
        Ok(())
    }
}
