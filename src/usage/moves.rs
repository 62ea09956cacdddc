//! How a move to a smaller profile turned out.

use arcstr::ArcStr;
use serde::Serialize;

use super::DecidedWorkload;
use crate::{
    decision::standing::has_failed,
    model::{Kind, Period, Run, display::show_time},
    tuning::{AdvisedRuns, advice::Advice, codes::Metric},
};

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Moved {
    pub workload: String,
    pub gpu: String,
    pub kind: Kind,
    pub from: String,
    /// The smaller profile that it ran on last.
    pub to: String,
    /// The start of its first run on less, in RFC 3339.
    pub since: String,
    pub saved_gpu_hours: f64,
    /// Its runs on less within the period, and those of them that failed, ran out of memory or, in a batch job, out of time.
    pub runs: usize,
    pub failures: usize,
    /// The unit of the next three.
    pub metric: Metric,
    pub predicted: Option<f64>,
    pub bound: Option<f64>,
    /// Null where no speed is measured, as for a session or a service.
    pub actual: Option<f64>,
    pub within_bound: Option<bool>,
}

/// A run on less than its workload once had.
pub(super) struct RunOnLess {
    lasted: Period,
    profile: ArcStr,
    has_failed: bool,
}

impl RunOnLess {
    pub fn of(run: &Run, advice: &Advice, ledger: &AdvisedRuns) -> Option<Self> {
        ledger.past.saved_part(run)?;
        Some(Self {
            lasted: Period::lasted_by(run),
            profile: run.profile.clone(),
            has_failed: has_failed(run, advice.kind),
        })
    }
}

impl Moved {
    /// None if the workload had no run on less within the account's period.
    pub(super) fn of(decided: &DecidedWorkload) -> Option<Self> {
        let advice = decided.advice();
        let ever_on_less = decided.spans.on_less.iter();
        let on_less = ever_on_less
            .clone()
            .filter(|run| decided.period.includes(run.lasted));
        let to = &on_less
            .clone()
            .max_by_key(|run| (run.lasted.since, &run.profile))?
            .profile;
        let checked = advice
            .follow_up
            .as_ref()
            .filter(|_| *to == advice.current_profile);
        let by_counters = advice
            .candidate(to)
            .filter(|_| advice.metric == Metric::Slowdown);
        Some(Self {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            kind: advice.kind,
            from: advice.reference_profile.as_ref()?.to_string(),
            to: to.to_string(),
            since: show_time(ever_on_less.filter_map(|run| run.lasted.since).min()?),
            saved_gpu_hours: decided.hours.saved.unwrap_or(0.0),
            runs: on_less.clone().count(),
            failures: on_less.filter(|run| run.has_failed).count(),
            metric: checked.map_or(advice.metric, |check| check.metric),
            predicted: checked
                .map(|check| check.predicted)
                .or(by_counters.map(|slice| slice.estimate)),
            bound: checked
                .map(|check| check.bound)
                .or(by_counters.map(|slice| slice.bound)),
            actual: checked.map(|check| check.actual),
            within_bound: checked.map(|check| check.within_bound),
        })
    }

    /// `1h (≤ 1h10m)`, or `-`.
    pub fn prediction(&self) -> String {
        let (show, side) = (|value| self.metric.show(value), self.metric.side());
        self.predicted
            .zip(self.bound)
            .map_or("-".into(), |(predicted, bound)| {
                format!("{} ({side} {})", show(predicted), show(bound))
            })
    }

    pub fn outcome(&self) -> String {
        let beyond = if self.within_bound == Some(false) {
            ", beyond the bound"
        } else {
            ""
        };
        self.actual.map_or("not measured".into(), |actual| {
            format!("{}{beyond}", self.metric.show(actual))
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::decision::testing::*;

    #[test]
    fn a_move_counts_its_runs_and_failures_on_less() {
        let decided = &decided_workloads(&[LIGHT.on(1..=3), CRASH.on([4]), SENT.on(5..=6)], "")[0];
        let moved = super::Moved::of(decided).unwrap();
        assert_eq!(
            (
                moved.to.as_str(),
                moved.runs,
                moved.failures,
                moved.within_bound
            ),
            ("1g.5gb", 3, 1, Some(true))
        );
        assert!(super::Moved::of(&decided_workloads(&[LIGHT.on(1..=3)], "")[0]).is_none());
    }
}
