//! Counts how near one method's answers come to the measured truth. It does not know how the method reaches them.

use serde::Serialize;

use crate::{
    hardware::{Gpu, PerSize, Size},
    tuning::{Sorted, evidence::timings::MeasuredPoint},
};

/// The targets tried, as slowdowns against the largest measured size.
const SLOWDOWNS: [f64; 6] = [1.1, 1.25, 1.5, 2.0, 3.0, 5.0];

/// What a method says of one size, in log time.
pub(super) struct PredictedTime {
    pub estimate: f64,
    pub bound: f64,
}

/// One method's record when it is shown certain sizes. Every figure but `cases` is a part of 1.
#[derive(Debug, Serialize)]
pub(crate) struct MethodScore {
    pub scenario: &'static str,
    pub method: &'static str,
    pub cases: usize,
    /// This and the next two are None for a method that gives no estimates.
    pub median_error: Option<f64>,
    pub p90_error: Option<f64>,
    pub bound_held: Option<f64>,
    pub targets_missed: f64,
    /// GPU share freed, as a part of what perfect knowledge would free. None if that would free nothing.
    pub savings: Option<f64>,
}

/// The running counts behind a [`MethodScore`].
#[derive(Default)]
pub(super) struct MethodTally {
    cases: usize,
    /// |estimate / measured - 1| on each hidden size.
    errors: Vec<f64>,
    bounds_held: usize,
    choices: usize,
    missed: usize,
    /// Shares of a GPU: what the method's choices freed, and what the best choices would have.
    freed: f64,
    freeable: f64,
}

impl MethodTally {
    /// Scores a method's predictions on the sizes that it was not `shown`, and the choices that its bounds lead to.
    /// `truth` holds every measured size, and must be sorted smallest first.
    pub fn add_predictions(
        &mut self,
        gpu: &Gpu,
        truth: &[MeasuredPoint],
        shown: &[MeasuredPoint],
        predictions: &PerSize<PredictedTime>,
    ) {
        for hidden in truth.iter().filter(|point| !shown.contains(point)) {
            let predicted = &predictions[hidden.size];
            let error = (predicted.estimate - hidden.log_time).exp_m1();
            self.errors.push(error.abs());
            if hidden.log_time <= predicted.bound {
                self.bounds_held += 1;
            }
        }
        self.add_choices(gpu, truth, |size, limit| predictions[size].bound <= limit);
    }

    /// Scores a method's choice of size under each of the [`SLOWDOWNS`] targets. The choice is the smallest size in
    /// `truth` that the method `accepts` under the target's limit on log time, or the largest if it accepts none.
    /// `truth` must be sorted by size, smallest first. If it is empty, nothing is counted.
    pub fn add_choices(
        &mut self,
        gpu: &Gpu,
        truth: &[MeasuredPoint],
        accepts: impl Fn(Size, f64) -> bool,
    ) {
        let Some(largest) = truth.last() else {
            return;
        };
        let freed_by = |point: &MeasuredPoint| gpu[largest.size].share - gpu[point.size].share;
        self.cases += 1;
        for slowdown in SLOWDOWNS {
            let limit = largest.log_time + slowdown.ln();
            let chosen = truth
                .iter()
                .find(|point| accepts(point.size, limit))
                .unwrap_or(largest);
            self.choices += 1;
            if chosen.log_time > limit {
                self.missed += 1;
            } else {
                self.freed += freed_by(chosen);
            }
            if let Some(best) = truth.iter().find(|point| point.log_time <= limit) {
                self.freeable += freed_by(best);
            }
        }
    }

    /// Turns the counts into fractions. The errors and `bound_held` are None if the method gave no estimates, and
    /// `savings` is None if no choice could have freed anything.
    pub fn score(&self, scenario: &'static str, method: &'static str) -> MethodScore {
        let mut score = MethodScore {
            scenario,
            method,
            cases: self.cases,
            median_error: None,
            p90_error: None,
            bound_held: None,
            targets_missed: self.missed as f64 / self.choices as f64,
            savings: None,
        };
        if self.freeable > 0.0 {
            score.savings = Some(self.freed / self.freeable);
        }
        if let Some(errors) = Sorted::new(self.errors.iter().copied()) {
            score.median_error = Some(errors.median());
            score.p90_error = Some(errors.above(0.9));
            score.bound_held = Some(self.bounds_held as f64 / self.errors.len() as f64);
        }
        score
    }
}
