//! The time over which hours are counted, and whether a run falls within it.
//!
//! This module never reads the clock: the present is passed in.

use chrono::DateTime;
use serde::Serialize;

use super::{Run, display::show_time};

/// The seconds in an hour.
pub(crate) const HOUR: f64 = 3600.0;
pub(crate) const MINUTE_MS: i64 = 60_000;
pub(crate) const DAY_MS: i64 = 86_400_000;
/// Jobs that are older than this say little of today's queues, or of what a workload needs today.
pub(crate) const RECENT_MS: i64 = 30 * DAY_MS;

/// Clocks differ a little. A run that starts later than this from now has a wrong date.
const CLOCK_SKEW_MS: i64 = 5 * 60_000;

/// A stretch of time, in epoch milliseconds. An end that is None is open.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Period {
    pub since: Option<i64>,
    pub until: Option<i64>,
}

/// A period as a report names it, in RFC 3339. An end is null if no run has a date.
#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct NamedPeriod {
    /// The period's first moment, in RFC 3339.
    pub since: Option<String>,
    /// The moment at which the period ends, in RFC 3339.
    pub until: Option<String>,
}

impl Period {
    /// Whether either end is closed.
    pub fn has_limits(self) -> bool {
        self != Self::default()
    }

    /// From a run's start to its end. Both are open for a run with no date, and the end for one with no length.
    pub fn lasted_by(run: &Run) -> Self {
        let has_length = run.duration_s.get().is_some();
        Self {
            since: run.started_at,
            until: if has_length { run.ended_at() } else { None },
        }
    }

    /// Whether any of a run lies within this period. `lasted` comes from [`Self::lasted_by`]. A run with no date lies
    /// only in a period without limits, and one with no known end may still be going.
    pub fn includes(self, lasted: Self) -> bool {
        let Some(start) = lasted.since else {
            return !self.has_limits();
        };
        let starts_too_late = self.until.is_some_and(|until| start >= until);
        let ends_too_soon = match (lasted.until, self.since) {
            (Some(end), Some(since)) => end < since,
            _ => false,
        };
        !starts_too_late && !ends_too_soon
    }

    /// From when a run's hours begin to count, to its end.
    pub fn of(run: &Run) -> Self {
        Self {
            since: run.counted_from(),
            until: run.ended_at(),
        }
    }

    /// From the first to the last moment of `runs`, passing over any whose date is unknown or after `now`.
    pub fn around<'a>(runs: impl IntoIterator<Item = &'a Run>, now: i64) -> Self {
        runs.into_iter()
            .filter(|run| !run.is_dated_ahead(now))
            .map(Self::of)
            .fold(Self::default(), Self::joined)
    }

    /// This period, with each open end closed at that of `other`, if `other` has one. The result has no length if all
    /// of `other` lies outside this period.
    pub fn closed_by(self, other: Self) -> Self {
        let since = match (self.since, other.since) {
            (Some(own), _) => Some(own),
            (None, Some(_)) => earlier_known(other.since, self.until),
            (None, None) => None,
        };
        let until = match (self.until, other.until) {
            (Some(own), _) => Some(own),
            (None, Some(_)) => later_known(other.until, self.since),
            (None, None) => None,
        };
        Self { since, until }
    }

    /// The shortest period that holds the known ends of both. An end is None only if neither period has one.
    pub fn joined(self, other: Self) -> Self {
        Self {
            since: earlier_known(self.since, other.since),
            until: later_known(self.until, other.until),
        }
    }

    /// The period as JSON shows it.
    pub fn named(&self) -> NamedPeriod {
        NamedPeriod {
            since: self.since.map(show_time),
            until: self.until.map(show_time),
        }
    }
}

impl NamedPeriod {
    /// ` from 2026-03-02 to 2026-03-09`, with times if it is within one day. Empty if it has no dates.
    pub fn phrase(&self) -> String {
        let (Some(since), Some(until)) = (&self.since, &self.until) else {
            return String::new();
        };
        if date_of(since) == date_of(until) {
            return format!(" from {} to {} UTC", minute_of(since), minute_of(until));
        }
        // A period that ends at midnight has nothing of the day that then begins.
        let last_moment = match DateTime::parse_from_rfc3339(until) {
            Ok(end) => show_time(end.timestamp_millis() - 1),
            Err(_) => until.clone(),
        };
        format!(" from {} to {}", date_of(since), date_of(&last_moment))
    }
}

/// `2026-03-02`, from a time in RFC 3339.
fn date_of(time: &str) -> &str {
    time.get(.."2026-03-02".len()).unwrap_or(time)
}

/// `2026-03-02 14:05`, from a time in RFC 3339.
pub(crate) fn minute_of(time: &str) -> String {
    time.get(.."2026-03-02T14:05".len())
        .unwrap_or(time)
        .replace('T', " ")
}

/// The earlier of two moments. An unknown one is passed over.
pub(super) fn earlier_known(one: Option<i64>, other: Option<i64>) -> Option<i64> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        (known, None) | (None, known) => known,
    }
}

/// The later of two moments. An unknown one is passed over.
fn later_known(one: Option<i64>, other: Option<i64>) -> Option<i64> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.max(other)),
        (known, None) | (None, known) => known,
    }
}

/// Whether a moment is so far after `now` that its date is wrong.
pub(crate) fn is_ahead(moment: i64, now: i64) -> bool {
    moment > now.saturating_add(CLOCK_SKEW_MS)
}
