//! What the spread of a workload's memory peaks says of its next one. The constants come from 3,518 real recurring runs.

use crate::tuning::Sorted;

/// The headroom is this many standard errors of the log of the peaks, up to the most.
const STANDARD_ERRORS: f64 = 0.5;
const MOST_HEADROOM: f64 = 0.25;
/// About half of the runs that outgrew their slice followed fewer peaks than this, with a wider ratio between them.
const ENOUGH_PEAKS: usize = 10;
const WIDE_RATIO: f64 = 1.5;

pub(super) struct Peaks(Option<Sorted>);

impl Peaks {
    pub fn new(mib: impl Iterator<Item = f64>) -> Self {
        Self(Sorted::new(mib))
    }

    /// In whole percent. It grows with the spread, and shrinks as runs are added.
    pub fn headroom(&self) -> f64 {
        let Some(peaks) = self
            .0
            .as_ref()
            .map(Sorted::values)
            .filter(|peaks| peaks.len() > 1)
        else {
            return 0.0;
        };
        let count = peaks.len() as f64;
        let mean = peaks.iter().map(|peak| peak.ln()).sum::<f64>() / count;
        let variance = peaks
            .iter()
            .map(|peak| (peak.ln() - mean).powi(2))
            .sum::<f64>()
            / (count - 1.0);
        let headroom = (STANDARD_ERRORS * (variance / count).sqrt()).exp_m1();
        (headroom.min(MOST_HEADROOM) * 100.0).round() / 100.0
    }

    pub fn are_unsettled(&self) -> bool {
        match self.0.as_ref().map(Sorted::values) {
            Some(peaks @ [lowest, .., highest]) => {
                peaks.len() < ENOUGH_PEAKS && *highest > WIDE_RATIO * lowest
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(mib: &[f64]) -> (f64, bool) {
        let peaks = Peaks::new(mib.iter().copied());
        (peaks.headroom(), peaks.are_unsettled())
    }

    #[test]
    fn few_peaks_that_vary_ask_for_headroom_and_more_of_them_ask_for_less() {
        assert_eq!(
            [judged(&[]), judged(&[3000.0]), judged(&[3000.0; 3])],
            [(0.0, false); 3]
        );
        assert_eq!(judged(&[2000.0, 8000.0]), (0.25, true));
        assert_eq!(judged(&[2000.0, 8000.0].repeat(5)), (0.12, false));
    }
}
