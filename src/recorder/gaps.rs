//! Counts a job's long idle stretches, and how often it woke from one. It must not know what reading counts as idle.

use serde::{Deserialize, Serialize};

use crate::model::{Run, run::GAP_S};

/// A job's gaps: its idle stretches of at least [`GAP_S`].
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct IdleGaps {
    watched_s: f64,
    /// The time since the job last worked.
    pub idle_s: f64,
    /// How many gaps work has ended.
    wakes: u32,
    /// The length of the ended gaps in all.
    ended_s: f64,
}

impl IdleGaps {
    pub fn add(&mut self, is_idle: bool, seconds: f64) {
        self.watched_s += seconds;
        if is_idle {
            self.idle_s += seconds;
        } else if seconds > 0.0 {
            self.end_idle_stretch();
        }
    }

    fn end_idle_stretch(&mut self) {
        if self.idle_s >= GAP_S {
            self.wakes += 1;
            self.ended_s += self.idle_s;
        }
        self.idle_s = 0.0;
    }

    /// Sets a run's gaps, unless fewer than `observed_s` were watched for them: a job that was open when an older
    /// release stopped has gaps that nobody counted.
    pub fn fill(&self, run: &mut Run, observed_s: f64) {
        if self.watched_s < observed_s.max(GAP_S) {
            return;
        }
        run.wakes = Some(self.wakes);
        // A gap that is still going on counts as a gap, but not as a wake.
        let mut closed = *self;
        closed.end_idle_stretch();
        run.gaps = Some(closed.wakes);
        run.gap_s = closed.ended_s.round().into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the run of a job that is idle and works in turn, for so many hours each.
    fn run_with(hours_in_turn: &[u32], observed_hours: f64) -> Run {
        let mut gaps = IdleGaps::default();
        for (turn, hours) in hours_in_turn.iter().enumerate() {
            for _ in 0..*hours {
                gaps.add(turn % 2 == 0, 3600.0);
            }
        }
        let mut run = Run::default();
        gaps.fill(&mut run, observed_hours * 3600.0);
        run
    }

    #[test]
    fn only_long_stretches_are_gaps_and_the_last_has_no_wake() {
        let long = run_with(&[5, 1, 3, 1, 8], 18.0);
        assert_eq!(long.gaps, Some(2));
        assert_eq!(long.wakes, Some(1));
        assert_eq!(long.gap_s.get(), Some(13.0 * 3600.0));

        let short = run_with(&[3, 1, 3, 1], 8.0);
        assert_eq!(short.gaps, Some(0));
        assert_eq!(short.wakes, Some(0));
        assert_eq!(short.gap_s.get(), Some(0.0));
    }

    #[test]
    fn gaps_are_unknown_unless_the_whole_job_was_counted() {
        let run = run_with(&[5], 100.0);
        assert_eq!(run.gaps, None);
        assert_eq!(run.wakes, None);
        assert_eq!(run.gap_s.get(), None);
    }
}
