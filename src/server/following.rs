//! Records runs by following Prometheus, where samples may arrive late.
//!
//! The stored cursor stays three hours behind, where no more samples are expected. A copy of it reads on to the present.
//! Now and then that copy is made anew, and so reads the three hours again. Its runs merge with those that are stored.
//!
//! A follower must not assume that it is the only one: replicas share the stored cursor.

use std::time::{Duration, Instant};

use super::{RecordingSetup, recording::now};
use crate::{
    daemon::ticks, error::Result, exporter::health::SourceHealth, history::RecorderCursor,
    prometheus::client::PrometheusClient, recorder::backfill::Backfill,
};

/// Remote write keeps about two hours of samples for a receiver that is down, and Thanos uploads a block every two hours.
const LATEST_ARRIVAL_MS: i64 = 3 * 3_600_000;
/// The hours are read again after this many rounds, but no sooner than this many times as long as the last reading took.
const ROUNDS_BETWEEN_READINGS: u32 = 30;
const REST_FOR_EACH_READING: u32 = 20;

/// The copy of the stored cursor that has read on to the present, and may have missed late samples.
struct ProvisionalCursor {
    cursor: RecorderCursor,
    read_again_at: Instant,
}

/// Reads one Prometheus, round by round, into the history.
pub(crate) struct PrometheusFollower<'a> {
    recording: &'a RecordingSetup<'a>,
    backfill: Backfill<'a>,
    /// The name of the stored cursor.
    source: String,
    /// Where a source without a cursor begins.
    since: i64,
    /// How far to stay behind the present, since the newest scrapes may be only partly stored.
    lag: Duration,
    /// None at first, after a failed reading, and while another replica is moving the stored cursor.
    provisional: Option<ProvisionalCursor>,
}

impl<'a> PrometheusFollower<'a> {
    pub fn new(
        recording: &'a RecordingSetup<'a>,
        client: &'a PrometheusClient,
        since: i64,
        lag: Duration,
    ) -> Self {
        let backfill = Backfill::new(client, recording.context);
        Self {
            recording,
            backfill,
            source: client.source(),
            since,
            lag,
            provisional: None,
        }
    }

    /// Never returns. The cursor is in the store, so the follower catches up after any outage, and replicas take turns.
    pub async fn run(mut self) {
        // The first Analysis loads the stored listing, by which the runs are read.
        let _ = self.recording.server.analyst.latest().await;
        let mut health = SourceHealth::default();
        let mut ticks = ticks(self.recording.period);
        loop {
            ticks.tick().await;
            let started = Instant::now();
            let outcome = self.round(now() - self.lag.as_millis() as i64).await;
            let is_first_round = health.sources.is_empty();
            if is_first_round {
                if outcome.is_ok() && !self.backfill.found_series {
                    tracing::warn!("{}", self.backfill.nothing_found(self.since, now()));
                }
                self.backfill.check_label();
            }
            self.recording
                .publish_health(&mut health, "prometheus", started, outcome);
        }
    }

    /// Reads the runs up to `until`, and then what the policy could see, and the fleet.
    async fn round(&mut self, until: i64) -> Result<()> {
        self.provisional = match self.provisional.take() {
            Some(mut provisional) if Instant::now() < provisional.read_again_at => {
                self.read_on(&mut provisional.cursor, until).await?;
                Some(provisional)
            }
            _ => self.read_again(until).await?,
        };
        if let Some(provisional) = &self.provisional {
            self.recording.note_sighting(&provisional.cursor);
        }
        let sight = self.backfill.stuck_pod_sight(until).await?;
        self.recording.server.stuck_pod_sight.send_replace(sight);
        self.look_at_fleet(until).await
    }

    /// Moves the stored cursor up, and reads the hours after it anew. None while another replica is moving that cursor.
    async fn read_again(&mut self, until: i64) -> Result<Option<ProvisionalCursor>> {
        let Some(mut cursor) = self.move_stored_cursor(until - LATEST_ARRIVAL_MS).await? else {
            return Ok(None);
        };
        let started = Instant::now();
        self.read_on(&mut cursor, until).await?;
        let rest = (self.recording.period * ROUNDS_BETWEEN_READINGS)
            .max(started.elapsed() * REST_FOR_EACH_READING);
        Ok(Some(ProvisionalCursor {
            cursor,
            read_again_at: Instant::now() + rest,
        }))
    }

    /// Reads and stores the runs up to `until`, with the cursor. None if another replica has moved the cursor meanwhile.
    ///
    /// A cursor that is already past `until` is stored as it is, so that a restart keeps a new source's first moment.
    async fn move_stored_cursor(&mut self, until: i64) -> Result<Option<RecorderCursor>> {
        let mut cursor = self.recording.cursor(&self.source, self.since).await?;
        loop {
            let from = cursor.read_until;
            let mut runs = Vec::new();
            if from < until {
                let site = self.recording.server.site.last();
                let piece = self
                    .backfill
                    .advance(&mut cursor.recorder, from, until, Some(&site))
                    .await?;
                cursor.read_until = piece.ends_at;
                runs = piece.runs;
            }
            let store = &self.recording.server.store;
            let is_stored = store
                .record(&self.source, Some(from), &cursor, &runs)
                .await?;
            if !is_stored {
                return Ok(None);
            }
            if cursor.read_until >= until {
                return Ok(Some(cursor));
            }
        }
    }

    /// Reads from `cursor` up to `until`. The runs are stored, and the cursor is not.
    async fn read_on(&mut self, cursor: &mut RecorderCursor, until: i64) -> Result<()> {
        let site = self.recording.server.site.last();
        while cursor.read_until < until {
            let piece = self
                .backfill
                .advance(&mut cursor.recorder, cursor.read_until, until, Some(&site))
                .await?;
            cursor.read_until = piece.ends_at;
            if !piece.runs.is_empty() {
                self.recording.server.store.add([Ok(piece.runs)]).await?;
            }
        }
        Ok(())
    }

    /// Shows the site the GPUs that Prometheus has at `until`. While the site is unknown, it also looks further back.
    async fn look_at_fleet(&self, until: i64) -> Result<()> {
        let site = &self.recording.server.site;
        let seen = if site.last().is_known() {
            self.backfill.last_fleet(until, until, None).await?
        } else {
            // Where the GPUs are gone from Prometheus by now, they were there when the last run was.
            let last_run_at = self.last_run_at().await;
            self.backfill
                .last_fleet(self.since, until, last_run_at)
                .await?
        };
        if let Some(listing) = seen {
            site.observe(listing);
        }
        Ok(())
    }

    /// Where the history ends, with this round's runs. None if it has no dated run, or cannot be read.
    async fn last_run_at(&self) -> Option<i64> {
        let latest = self.recording.server.analyst.refreshed().await.ok()?;
        latest.last_seen_at
    }
}
