//! Records runs by following Prometheus, where samples may arrive late.
//!
//! The stored cursor stays three hours behind, where no more samples are expected. A copy of it reads on to the present.
//! Now and then that copy is made anew, and so reads the three hours again. Its runs merge with those that are stored.

use std::time::{Duration, Instant};

use super::{Recording, recording::now};
use crate::{
    daemon::ticks, error::Result, exporter::health::Health, history::Cursor,
    prometheus::client::Client, recorder::backfill::Backfill,
};

/// Remote write keeps about two hours of samples for a receiver that is down, and Thanos uploads a block every two hours.
const LATEST_ARRIVAL_MS: i64 = 3 * 3_600_000;
/// The hours are read again after this many rounds, but no sooner than this many times as long as the last reading took.
const ROUNDS_BETWEEN_READINGS: u32 = 30;
const REST_FOR_EACH_READING: u32 = 20;

/// The copy of the stored cursor that has read on.
struct Ahead {
    cursor: Cursor,
    read_again_at: Instant,
}

pub(crate) struct Follower<'a> {
    recording: &'a Recording<'a>,
    backfill: Backfill<'a>,
    /// The name of the stored cursor.
    source: String,
    /// Where a source without a cursor begins.
    since: i64,
    /// How far to stay behind the present, since the newest scrapes may be only partly stored.
    lag: Duration,
    ahead: Option<Ahead>,
}

impl<'a> Follower<'a> {
    pub fn new(
        recording: &'a Recording<'a>,
        client: &'a Client,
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
            ahead: None,
        }
    }

    /// Never returns. The cursor is in the store, so it catches up after any outage, and replicas take turns.
    pub async fn run(mut self) {
        // The first Analysis loads the stored listing, by which the runs are read.
        let _ = self.recording.server.analysis().await;
        let mut health = Health::default();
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
                .report(&mut health, "prometheus", started, outcome);
        }
    }

    async fn round(&mut self, until: i64) -> Result<()> {
        self.ahead = match self.ahead.take() {
            Some(mut ahead) if Instant::now() < ahead.read_again_at => {
                self.read_on(&mut ahead.cursor, until).await?;
                Some(ahead)
            }
            _ => self.read_again(until).await?,
        };
        self.look_at_fleet(until).await
    }

    /// None while another replica is moving the stored cursor.
    async fn read_again(&mut self, until: i64) -> Result<Option<Ahead>> {
        let Some(mut cursor) = self.move_stored_cursor(until - LATEST_ARRIVAL_MS).await? else {
            return Ok(None);
        };
        let started = Instant::now();
        self.read_on(&mut cursor, until).await?;
        let rest = (self.recording.period * ROUNDS_BETWEEN_READINGS)
            .max(started.elapsed() * REST_FOR_EACH_READING);
        Ok(Some(Ahead {
            cursor,
            read_again_at: Instant::now() + rest,
        }))
    }

    /// A cursor that is already past `until` is stored as it is, so that a restart keeps a new source's first moment.
    async fn move_stored_cursor(&mut self, until: i64) -> Result<Option<Cursor>> {
        let mut cursor = self.recording.cursor(&self.source, self.since).await?;
        loop {
            let from = cursor.read_until;
            let mut runs = Vec::new();
            if from < until {
                let site = self.recording.server.site.last();
                (cursor.read_until, runs) = self
                    .backfill
                    .advance(&mut cursor.recorder, from, until, Some(&site))
                    .await?;
            }
            if !self
                .recording
                .server
                .store
                .record(&self.source, Some(from), &cursor, &runs)
                .await?
            {
                return Ok(None);
            }
            if cursor.read_until >= until {
                return Ok(Some(cursor));
            }
        }
    }

    /// Stores the runs, and not the cursor.
    async fn read_on(&mut self, cursor: &mut Cursor, until: i64) -> Result<()> {
        let site = self.recording.server.site.last();
        while cursor.read_until < until {
            let (read_until, runs) = self
                .backfill
                .advance(&mut cursor.recorder, cursor.read_until, until, Some(&site))
                .await?;
            cursor.read_until = read_until;
            if !runs.is_empty() {
                self.recording.server.store.add([Ok(runs)]).await?;
            }
        }
        Ok(())
    }

    async fn look_at_fleet(&self, until: i64) -> Result<()> {
        let site = &self.recording.server.site;
        let since = if site.last().is_known() {
            until
        } else {
            self.since
        };
        // Where the GPUs are gone from Prometheus by now, they were there when the last run was.
        let last_run_at = if site.last().is_known() {
            None
        } else {
            self.recording
                .server
                .analysis_with_write()
                .await
                .ok()
                .and_then(|latest| latest.last_seen_at)
        };
        site.observe(
            self.backfill
                .last_fleet(since, until, last_run_at)
                .await?
                .unwrap_or_default(),
        );
        Ok(())
    }
}
