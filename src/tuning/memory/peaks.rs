//! What the spread of a workload's memory peaks says of its next one. It knows nothing of runs or profiles.
//!
//! The constants come from 3,518 real recurring runs.

use crate::tuning::Sorted;

/// The headroom is this many standard errors of the log of the peaks, up to the most.
const STANDARD_ERRORS: f64 = 0.5;
const MOST_HEADROOM: f64 = 0.25;
/// About half of the runs that outgrew their slice followed fewer peaks than this, with a wider ratio between them.
const ENOUGH_PEAKS: usize = 10;
const WIDE_RATIO: f64 = 1.5;

/// The memory peaks of a workload's runs, in MiB. There may be none.
pub(super) struct MemoryPeaks(Option<Sorted>);

impl MemoryPeaks {
    pub fn new(mib: impl Iterator<Item = f64>) -> Self {
        Self(Sorted::new(mib))
    }

    fn lowest_first(&self) -> &[f64] {
        match &self.0 {
            Some(peaks) => peaks.values(),
            None => &[],
        }
    }

    /// Returns the fraction to add to the highest memory peak, rounded to a whole percent and at most
    /// [`MOST_HEADROOM`]. It grows with the spread of the peaks, and shrinks as runs are added. With fewer than two
    /// peaks it is 0.
    pub fn headroom(&self) -> f64 {
        let peaks = self.lowest_first();
        if peaks.len() < 2 {
            return 0.0;
        }
        let count = peaks.len() as f64;
        let logs = peaks.iter().map(|peak| peak.ln());
        let mean = logs.clone().sum::<f64>() / count;
        let variance = logs.map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let standard_error = (variance / count).sqrt();
        let headroom = (STANDARD_ERRORS * standard_error).exp_m1();
        (headroom.min(MOST_HEADROOM) * 100.0).round() / 100.0
    }

    /// Whether the peaks vary widely, and are too few to show how far. False with fewer than two.
    pub fn are_unsettled(&self) -> bool {
        let peaks = self.lowest_first();
        let [lowest, .., highest] = *peaks else {
            return false;
        };
        peaks.len() < ENOUGH_PEAKS && highest > WIDE_RATIO * lowest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peaks(mib: &[f64]) -> MemoryPeaks {
        MemoryPeaks::new(mib.iter().copied())
    }

    #[test]
    fn few_peaks_that_vary_ask_for_headroom_and_more_of_them_ask_for_less() {
        for without_spread in [peaks(&[]), peaks(&[3000.0]), peaks(&[3000.0; 3])] {
            assert_eq!(without_spread.headroom(), 0.0);
            assert!(!without_spread.are_unsettled());
        }
        let two = peaks(&[2000.0, 8000.0]);
        assert_eq!(two.headroom(), 0.25);
        assert!(two.are_unsettled());

        let ten = peaks(&[2000.0, 8000.0].repeat(5));
        assert_eq!(ten.headroom(), 0.12);
        assert!(!ten.are_unsettled());
    }
}
