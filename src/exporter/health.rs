//! Follows how each source fares, and logs a fault once rather than in every cycle. It must not know what a source reads.

use std::time::Instant;

use crate::model::snapshot::SourceStatus;

/// The latest status of each source.
#[derive(Default)]
pub(crate) struct SourceHealth {
    pub sources: Vec<SourceStatus>,
    /// Turns the log off, for a caller that reports faults in its own way.
    pub quiet: bool,
}

impl SourceHealth {
    /// Notes how a read of the source `name` went, which began at `started` and has just ended.
    pub fn note(&mut self, name: &'static str, started: Instant, fault: Option<String>) {
        let quiet = self.quiet;
        let source = self.status_mut(name);
        if !quiet && fault != source.fault {
            match &fault {
                Some(cause) => tracing::warn!("{name}: {cause}"),
                None => tracing::info!("{name}: recovered"),
            }
        }
        if fault.is_none() {
            source.last_success = Some(chrono::Utc::now().timestamp_millis());
        }
        source.fault = fault;
        source.duration_s = started.elapsed().as_secs_f64();
    }

    /// Returns a source's status, which is added if the source is new.
    fn status_mut(&mut self, name: &'static str) -> &mut SourceStatus {
        let known = self.sources.iter().position(|source| source.name == name);
        let position = known.unwrap_or(self.sources.len());
        if known.is_none() {
            self.sources.push(SourceStatus {
                name,
                fault: None,
                duration_s: 0.0,
                last_success: None,
            });
        }
        &mut self.sources[position]
    }

    /// Drops a source that is not needed any more.
    pub fn forget(&mut self, name: &str) {
        self.sources.retain(|source| source.name != name);
    }
}
