//! How many instances a workload keeps busy, and what else a policy needs of its runs.

use arcstr::ArcStr;
use itertools::Itertools;

use crate::model::{Outcome, Period, Run};

const DAY_MS: i64 = 86_400_000;
const RECENT_MS: i64 = 14 * DAY_MS;

/// Over the last two weeks in which it ran.
#[derive(Debug, Clone, Default)]
pub(crate) struct Demand {
    pub mean: f64,
    pub peak: usize,
    /// The profiles on which a run has ended.
    pub ended_on: Vec<ArcStr>,
    pub latest_job_id: Option<ArcStr>,
}

impl Demand {
    pub(super) fn of(runs: &[&Run], last_run_at: Option<i64>) -> Self {
        let recent = Period { since: last_run_at.map(|last| last - RECENT_MS), until: last_run_at };
        let spans = runs.iter().filter_map(|run| recent.span_of(run)).filter(|(start, end)| start < end).collect_vec();
        let first = spans.iter().map(|(start, _)| *start).min();
        let length_ms = last_run_at.zip(first).map_or(0, |(last, first)| last - first).max(DAY_MS);
        let changes = spans.iter().flat_map(|(start, end)| [(*start, 1_isize), (*end, -1)]).sorted_unstable();
        let at_once = changes.scan(0, |count, (_, change)| {
            *count += change;
            Some(*count as usize)
        });
        Self {
            mean: spans.iter().fold(0.0, |sum, (start, end)| sum + (end - start) as f64) / length_ms as f64,
            peak: at_once.max().unwrap_or(1),
            ended_on: runs
                .iter()
                .filter(|run| run.outcome != Outcome::Running)
                .map(|run| &run.profile)
                .dedup()
                .unique()
                .cloned()
                .collect(),
            latest_job_id: runs
                .iter()
                .max_by_key(|run| (run.started_at, &run.job_id))
                .and_then(|run| run.job_id.clone()),
        }
    }
}
