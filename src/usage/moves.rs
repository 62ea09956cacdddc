//! How a move to a smaller profile turned out. It knows nothing of who made the move, or why.

use arcstr::ArcStr;
use itertools::Itertools;
use serde::Serialize;

use super::DecidedWorkload;
use crate::{
    decision::standing::has_failed,
    model::{Kind, Period, Run, codes::Metric, display::show_time},
    tuning::advice::Advice,
};

/// A workload's move to a smaller profile.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Moved)]
pub(crate) struct CompletedMove {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// What sort of job it is.
    pub kind: Kind,
    /// The largest profile that it has run on.
    pub from: String,
    /// The smaller profile that it ran on last.
    pub to: String,
    /// The start of its first run on less, in RFC 3339.
    pub since: String,
    /// What the move has freed within the period. Negative if it has cost more.
    pub saved_gpu_hours: f64,
    /// The workload's runs on less within the period.
    pub runs: usize,
    /// How many of `runs` failed, ran out of memory or, in a batch job, out of time.
    pub failures: usize,
    /// The unit of `predicted`, `bound` and `actual`.
    pub metric: Metric,
    /// The figure that was expected on the smaller profile.
    pub predicted: Option<f64>,
    /// The pessimistic figure that was predicted.
    pub bound: Option<f64>,
    /// Null where no speed is measured, as for a session or a service.
    pub actual: Option<f64>,
    /// Whether the actual figure stayed within the bound. Null if it was not measured.
    pub within_bound: Option<bool>,
}

/// A run on less than its workload once had. Such a run is always dated.
pub(super) struct RunOnLess {
    lasted: Period,
    profile: ArcStr,
    has_failed: bool,
}

impl RunOnLess {
    pub fn new(run: &Run, kind: Kind) -> Self {
        Self {
            lasted: Period::lasted_by(run),
            profile: run.profile.clone(),
            has_failed: has_failed(run, kind),
        }
    }
}

/// The profile of the run that started last, and the last by name in a tie. None if there are no runs.
fn latest_profile<'a>(runs: &[&'a RunOnLess]) -> Option<&'a ArcStr> {
    let (_, profile) = runs
        .iter()
        .filter_map(|run| Some((run.lasted.since?, &run.profile)))
        .max()?;
    Some(profile)
}

impl CompletedMove {
    /// None if the workload had no run on less within its period.
    pub(super) fn of(decided: &DecidedWorkload) -> Option<Self> {
        let advice = decided.advice();
        let ever = &decided.spans.on_less;
        let in_period = ever
            .iter()
            .filter(|run| decided.period.includes(run.lasted))
            .collect_vec();
        let to = latest_profile(&in_period)?;
        let first_start = ever.iter().filter_map(|run| run.lasted.since).min()?;
        let mut moved = Self {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            kind: advice.kind,
            from: advice.reference_profile.as_ref()?.to_string(),
            to: to.to_string(),
            since: show_time(first_start),
            saved_gpu_hours: decided.hours.saved.unwrap_or(0.0),
            runs: in_period.len(),
            failures: in_period.iter().filter(|run| run.has_failed).count(),
            metric: advice.metric,
            predicted: None,
            bound: None,
            actual: None,
            within_bound: None,
        };
        moved.fill_in_speed(advice);
        Some(moved)
    }

    /// Takes the predicted and the actual speed from the advice's follow-up, if that is about this move. Where no speed
    /// is measured, only the slowdown that the counters predict is known. Otherwise nothing is.
    fn fill_in_speed(&mut self, advice: &Advice) {
        if let Some(follow_up) = &advice.follow_up
            && advice.current_profile == self.to
        {
            self.metric = follow_up.metric;
            self.predicted = Some(follow_up.predicted);
            self.bound = Some(follow_up.bound);
            self.actual = Some(follow_up.actual);
            self.within_bound = Some(follow_up.within_bound);
        } else if advice.metric == Metric::Slowdown
            && let Some(slice) = advice.candidate(&self.to)
        {
            self.predicted = Some(slice.estimate);
            self.bound = Some(slice.bound);
        }
    }

    /// The predicted speed with its bound, as in `1h (≤ 1h10m)`, or `-` if there is none.
    pub fn prediction(&self) -> String {
        let (Some(predicted), Some(bound)) = (self.predicted, self.bound) else {
            return "-".into();
        };
        let metric = self.metric;
        format!(
            "{} ({} {})",
            metric.show(predicted),
            metric.side(),
            metric.show(bound)
        )
    }

    /// The actual speed in words, and whether that broke the bound.
    pub fn outcome(&self) -> String {
        let Some(actual) = self.actual else {
            return "not measured".into();
        };
        let actual = self.metric.show(actual);
        if self.within_bound == Some(false) {
            format!("{actual}, beyond the bound")
        } else {
            actual
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CompletedMove;
    use crate::decision::testing::*;

    #[test]
    fn a_move_counts_its_runs_and_failures_on_less() {
        let decided = &decided_workloads(&[LIGHT.on(1..=3), CRASH.on([4]), SENT.on(5..=6)], "")[0];
        let moved = CompletedMove::of(decided).unwrap();
        assert_eq!(moved.to, "1g.5gb");
        assert_eq!(moved.runs, 3);
        assert_eq!(moved.failures, 1);
        assert_eq!(moved.within_bound, Some(true));

        let never_moved = &decided_workloads(&[LIGHT.on(1..=3)], "")[0];
        assert!(CompletedMove::of(never_moved).is_none());
    }
}
