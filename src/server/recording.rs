//! Records this node's runs in the background. `following` does the same for Prometheus.
//!
//! Recording must not know how runs are judged, and must outlast an outage of the history.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use super::{RecordsFrom, Server};
use crate::{
    daemon::ticks,
    error::Result,
    exporter::health::SourceHealth,
    formats::SourceContext,
    history::RecorderCursor,
    model::{live::LiveFleet, run::STILL_RUNNING_MS},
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

/// What the recorder saw of the devices and the running jobs in one round.
#[derive(Clone)]
pub(super) struct FleetSighting {
    fleet: Arc<LiveFleet>,
    seen: Instant,
}

impl FleetSighting {
    /// None once the sighting is too old to tell an owner of. A shorter outage must not end an alert and send it again.
    pub fn if_recent(self) -> Option<Arc<LiveFleet>> {
        let most_age = Duration::from_millis(STILL_RUNNING_MS as u64);
        (self.seen.elapsed() <= most_age).then_some(self.fleet)
    }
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

    /// Passes on what a recorder sees at the end of its round, for the next metrics.
    pub(super) fn note_sighting(&self, cursor: &RecorderCursor) {
        let site = self.server.site.last();
        let context = SourceContext {
            site: Some(&site),
            ..self.context
        };
        let sighting = FleetSighting {
            fleet: Arc::new(cursor.recorder.live_fleet(cursor.read_until, context)),
            seen: Instant::now(),
        };
        self.server.last_sighting.send_replace(Some(sighting));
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
            if self.server.records_from != RecordsFrom::Prometheus {
                self.note_sighting(&cursor);
            }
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
