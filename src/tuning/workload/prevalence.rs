//! Whether something that holds for some of a workload's runs describes the workload today.
//! It does not know what that something is.

use itertools::Itertools;

use crate::{
    model::{Run, period::HOUR},
    tuning::evidence::{recency::Recency, weight_s},
};

/// So many runs in a row, of an hour in all, show that a workload has changed for good.
pub(super) const STREAK: usize = 3;

/// One run's answer to a test. The later run is the greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TestedRun {
    start: Recency,
    passes: bool,
    seconds: u64,
}

fn total_s<'a>(runs: impl Iterator<Item = &'a TestedRun>) -> f64 {
    runs.map(|run| run.seconds as f64).sum()
}

/// Whether `test` describes the workload today. If the latest dated runs give one answer [`STREAK`] times in a row, and
/// last an hour in all, that answer decides. Otherwise the test must hold for at least half of the runs' time. False if
/// there are no runs.
pub(super) fn prevails(runs: &[&Run], test: impl Fn(&Run) -> bool) -> bool {
    prevails_by_index(runs, |index| test(runs[index]))
}

/// Whether `test`, which is given a run's index in `runs`, describes the workload today. If the latest dated runs give
/// one answer [`STREAK`] times in a row, and last an hour in all, that answer decides. Otherwise the test must hold for
/// at least half of the runs' time, where a run of unknown length counts as one second. False if there are no runs.
pub(super) fn prevails_by_index(runs: &[&Run], test: impl Fn(usize) -> bool) -> bool {
    if let Ok(answer_of_all) = (0..runs.len()).map(&test).all_equal_value() {
        return answer_of_all;
    }
    let tested = runs.iter().enumerate().map(|(index, run)| TestedRun {
        start: Recency::of_start(run),
        passes: test(index),
        seconds: weight_s(run).round() as u64,
    });
    let newest_first = tested.sorted().rev().collect_vec();
    let Some(latest) = newest_first.first() else {
        return false;
    };
    let streak = newest_first
        .iter()
        .take_while(|run| run.start.is_dated() && run.passes == latest.passes);
    if streak.clone().count() >= STREAK && total_s(streak) >= HOUR {
        return latest.passes;
    }
    let passing = newest_first.iter().filter(|run| run.passes);
    2.0 * total_s(passing) >= total_s(newest_first.iter())
}
