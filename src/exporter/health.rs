//! Follows how each source fares, and logs a fault once rather than in every cycle.

use std::time::Instant;

use crate::model::snapshot::SourceStatus;

#[derive(Default)]
pub(crate) struct Health {
    pub sources: Vec<SourceStatus>,
    /// For a caller that reports faults in its own way.
    pub quiet: bool,
}

impl Health {
    pub fn note(&mut self, name: &'static str, started: Instant, fault: Option<String>) {
        let position = self
            .sources
            .iter()
            .position(|source| source.name == name)
            .unwrap_or_else(|| {
                self.sources.push(SourceStatus {
                    name,
                    fault: None,
                    duration_s: 0.0,
                    last_success: None,
                });
                self.sources.len() - 1
            });
        let source = &mut self.sources[position];
        match &fault {
            _ if self.quiet || fault == source.fault => {}
            Some(cause) => tracing::warn!("{name}: {cause}"),
            None => tracing::info!("{name}: recovered"),
        }
        if fault.is_none() {
            source.last_success = Some(chrono::Utc::now().timestamp_millis());
        }
        (source.fault, source.duration_s) = (fault, started.elapsed().as_secs_f64());
    }

    /// Drops a source that is not needed any more.
    pub fn forget(&mut self, name: &str) {
        self.sources.retain(|source| source.name != name);
    }
}
