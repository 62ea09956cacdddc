//! The time over which hours are counted, and how much of a run falls within it.

use chrono::DateTime;
use serde::Serialize;

use super::{Outcome, Run, display::show_time};
use crate::{hardware::Gpu, model::steps::Steps};

/// In seconds.
pub(crate) const HOUR: f64 = 3600.0;
pub(crate) const MINUTE_MS: i64 = 60_000;
pub(crate) const DAY_MS: i64 = 86_400_000;

/// Clocks differ a little. A run that starts later than this from now has a wrong date.
const CLOCK_SKEW_MS: i64 = 5 * 60_000;

/// Epoch milliseconds. A missing end is open.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Period {
    pub since: Option<i64>,
    pub until: Option<i64>,
}

/// A period as a report names it, in RFC 3339. An end is null if no run has a date.
#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct NamedPeriod {
    pub since: Option<String>,
    pub until: Option<String>,
}

impl Period {
    pub fn has_limits(self) -> bool {
        self != Self::default()
    }

    /// From a run's start to its end. Both are open for a run with no date, and the end for one with no length.
    pub fn lasted_by(run: &Run) -> Self {
        Self {
            since: run.started_at,
            until: run.duration_s.get().and(run.ended_at()),
        }
    }

    /// Whether a run that `lasted` so falls within this period. A run with no date needs a period without limits.
    pub fn includes(self, lasted: Self) -> bool {
        let Some(start) = lasted.since else {
            return !self.has_limits();
        };
        let starts_too_late = self.until.is_some_and(|until| start >= until);
        let ends_too_soon = lasted
            .until
            .zip(self.since)
            .is_some_and(|(end, since)| end < since);
        !starts_too_late && !ends_too_soon
    }

    /// From when a run's hours begin to count, to its end.
    pub fn of(run: &Run) -> Self {
        Self {
            since: run.counted_from(),
            until: run.ended_at(),
        }
    }

    /// From the first to the last moment of those of `runs` that are not dated ahead.
    pub fn around<'a>(runs: impl IntoIterator<Item = &'a Run>, now: i64) -> Self {
        runs.into_iter()
            .filter(|run| !run.is_dated_ahead(now))
            .map(Self::of)
            .fold(Self::default(), Self::joined)
    }

    /// With its open ends closed at those of `other`. If all of `other` lies outside it, it has no length.
    pub fn closed_by(self, other: Self) -> Self {
        let since = self.since.or(other
            .since
            .map(|since| self.until.map_or(since, |until| since.min(until))));
        Self {
            since,
            until: self.until.or(other
                .until
                .map(|until| self.since.map_or(until, |since| until.max(since)))),
        }
    }

    /// The shortest period that holds the known ends of both.
    pub fn joined(self, other: Self) -> Self {
        Self {
            since: self.since.into_iter().chain(other.since).min(),
            until: self.until.max(other.until),
        }
    }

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
        let part = |time: &str, length| time.get(..length).unwrap_or(time).replace('T', " ");
        if part(since, 10) == part(until, 10) {
            return format!(" from {} to {} UTC", part(since, 16), part(until, 16));
        }
        // A period that ends at midnight has nothing of the day that then begins.
        let last_moment =
            DateTime::parse_from_rfc3339(until).map(|end| show_time(end.timestamp_millis() - 1));
        format!(
            " from {} to {}",
            part(since, 10),
            part(last_moment.as_ref().unwrap_or(until), 10)
        )
    }
}

/// Whether a moment is so far after `now` that its date is wrong.
pub(crate) fn is_ahead(moment: i64, now: i64) -> bool {
    moment > now.saturating_add(CLOCK_SKEW_MS)
}

impl Run {
    /// When its hours begin to count: at its start, or when monitoring first saw it.
    pub(crate) fn counted_from(&self) -> Option<i64> {
        let start = self.started_at?;
        let seen_from = match (self.monitored_from, self.observed_s.get()) {
            (Some(first_seen), _) if first_seen <= self.ended_at()? => first_seen,
            // Monitoring cannot have first seen a job after its end.
            (Some(_), _) => start,
            // The first format of the history has only the time for which a service was watched.
            (None, Some(observed)) if self.outcome == Outcome::Running => {
                self.ended_at()? - (observed * 1000.0) as i64
            }
            _ => start,
        };
        Some(seen_from.max(start))
    }

    /// The GPUs that the run's devices come to. None if its profile is not known.
    pub(crate) fn gpus(&self, gpu: &Gpu) -> Option<f64> {
        Some(gpu.profile(&self.profile)?.share * f64::from(self.devices()))
    }

    /// How the run's part of a shared device changed over time.
    pub(crate) fn steps(&self) -> Option<Steps> {
        self.held_steps.as_deref()?.parse().ok()
    }

    /// The GPU-seconds that the whole run held. None if its length, or its share of a GPU, is not known.
    pub(crate) fn gpu_seconds(&self, gpu: &Gpu) -> Option<f64> {
        let length_s = self.duration_s.get()?;
        let gpus = self.gpus(gpu)?;
        let Some((start, end)) = self.counted_from().zip(self.ended_at()) else {
            return Some(gpus * self.own_part() * length_s);
        };
        let own_part = self
            .steps()
            .map_or(self.own_part(), |steps| steps.mean(start, end));
        Some(gpus * own_part * (end - start) as f64 / 1000.0)
    }

    pub(crate) fn is_dated_ahead(&self, now: i64) -> bool {
        self.started_at.is_some_and(|start| is_ahead(start, now))
    }
}
