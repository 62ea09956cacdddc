//! Counts a job's long idle stretches, and how often it woke from one.

use serde::{Deserialize, Serialize};

use crate::model::{Run, run::GAP_S};

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Gaps {
    watched_s: f64,
    /// Since it last worked.
    pub idle_s: f64,
    /// The gaps that work has ended, and their length in all.
    wakes: u32,
    ended_s: f64,
}

impl Gaps {
    pub fn add(&mut self, is_idle: bool, seconds: f64) {
        self.watched_s += seconds;
        if is_idle {
            self.idle_s += seconds;
        } else if seconds > 0.0 {
            self.wakes += u32::from(self.idle_s >= GAP_S);
            (self.ended_s, self.idle_s) = (self.seconds(), 0.0);
        }
    }

    fn seconds(&self) -> f64 {
        self.ended_s
            + if self.idle_s >= GAP_S {
                self.idle_s
            } else {
                0.0
            }
    }

    /// A job that was open when an older release stopped has gaps that nobody counted.
    pub fn fill(&self, run: &mut Run, observed_s: f64) {
        if self.watched_s >= observed_s.max(GAP_S) {
            run.gaps = Some(self.wakes + u32::from(self.idle_s >= GAP_S));
            (run.gap_s, run.wakes) = (self.seconds().round().into(), Some(self.wakes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From hours of idleness and of work in turn.
    fn counted(hours: &[u32], observed_h: f64) -> (Option<u32>, Option<u32>, Option<f64>) {
        let (mut gaps, mut run) = (Gaps::default(), Run::default());
        for (at, hours) in hours.iter().enumerate() {
            (0..*hours).for_each(|_| gaps.add(at % 2 == 0, 3600.0));
        }
        gaps.fill(&mut run, observed_h * 3600.0);
        (
            run.gaps,
            run.wakes,
            run.gap_s.get().map(|seconds| seconds / 3600.0),
        )
    }

    #[test]
    fn only_long_stretches_are_gaps_and_the_last_has_no_wake() {
        assert_eq!(
            counted(&[5, 1, 3, 1, 8], 18.0),
            (Some(2), Some(1), Some(13.0))
        );
        assert_eq!(counted(&[3, 1, 3, 1], 8.0), (Some(0), Some(0), Some(0.0)));
    }

    #[test]
    fn gaps_are_unknown_unless_the_whole_job_was_counted() {
        assert_eq!(counted(&[5], 100.0), (None, None, None));
    }
}
