//! Decides which rows with a job id are one run. Rows that agree with each other give one result in any order.
//!
//! This module does not know which row's values win: `join` decides that.

use itertools::Itertools;

use super::{
    identity::{hash_of, job_identity},
    join::{is_from_telemetry, join},
};
use crate::model::{
    Outcome, Run,
    run::{COLUMNS, STILL_RUNNING_MS},
};

/// A row that belongs to a job, by its index among all rows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct JobRowIndex {
    job: u128,
    index: usize,
}

/// Joins the rows that describe one run. The runs of jobs with several rows come last, and other rows keep their order.
pub(crate) fn merged(mut runs: Vec<Run>) -> Vec<Run> {
    let mut job_rows = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        if let Some(job) = job_identity(run) {
            job_rows.push(JobRowIndex { job, index });
        }
    }
    job_rows.sort_unstable();

    let mut joined = Vec::new();
    let mut is_taken = vec![false; runs.len()];
    for of_one_job in job_rows.chunk_by(|a, b| a.job == b.job) {
        if of_one_job.len() == 1 {
            continue;
        }
        let mut rows = Vec::with_capacity(of_one_job.len());
        for row in of_one_job {
            is_taken[row.index] = true;
            rows.push(std::mem::take(&mut runs[row.index]));
        }
        joined.extend(merge_job(rows));
    }
    // `retain` visits the rows in order, and needs no second copy of them.
    let mut is_taken = is_taken.into_iter();
    runs.retain(|_| is_taken.next() == Some(false));
    runs.append(&mut joined);
    runs
}

/// Joins those rows of one job id and cluster whose spans overlap. A requeued job, or a reused id, stays several runs.
pub(super) fn merge_job(mut rows: Vec<Run>) -> Vec<Run> {
    fill_in_clusters(&mut rows);
    sort_by_cluster_and_start(&mut rows);
    let mut runs = overlapping_groups(rows)
        .into_iter()
        .filter_map(|group| group.into_iter().reduce(join))
        .collect_vec();
    sort_by_cluster_and_start(&mut runs);
    runs
}

/// Divides rows that are ordered by cluster and start into groups, each of which is one run.
fn overlapping_groups(rows: Vec<Run>) -> Vec<Vec<Run>> {
    let mut groups: Vec<Vec<Run>> = Vec::new();
    // The indices of the groups that a later row could still join.
    let mut open: Vec<usize> = Vec::new();
    for row in rows {
        open.retain(|&index| {
            let group = &groups[index];
            group[0].cluster == row.cluster && lasts_until_start_of(group, &row)
        });
        let of_same_user = open.iter().find(|&&index| {
            !groups[index]
                .iter()
                .any(|known| are_of_two_users(known, &row))
        });
        match of_same_user {
            Some(&index) => groups[index].push(row),
            None => {
                open.push(groups.len());
                groups.push(vec![row]);
            }
        }
    }
    groups
}

/// A row's start in epoch milliseconds. Only dated rows have a job's identity, but an undated one would come first.
fn start_ms(run: &Run) -> i64 {
    run.started_at.unwrap_or(i64::MIN)
}

/// Rows that name no cluster come first. A hash settles ties, so that the order of arrival has no say.
fn sort_by_cluster_and_start(runs: &mut [Run]) {
    runs.sort_by_cached_key(|run| {
        (
            run.cluster.is_some(),
            run.cluster.clone().unwrap_or_default(),
            start_ms(run),
            hash_of(run, COLUMNS.iter()),
        )
    });
}

/// Whether two rows surely have different owners, as when two clusters give one id to different users' jobs.
fn are_of_two_users(a: &Run, b: &Run) -> bool {
    has_sure_owner(a) && has_sure_owner(b) && a.owner != b.owner
}

/// Only a scheduler is sure of a job's owner.
fn has_sure_owner(run: &Run) -> bool {
    run.owner.is_some() && run.observed_s.get().is_none() && !is_from_telemetry(run)
}

/// A row that names no cluster takes the cluster of the rows that may be of the same job, if they all name the same.
fn fill_in_clusters(rows: &mut [Run]) {
    if rows.iter().all(|row| row.cluster.is_some()) {
        return;
    }
    let with_cluster = rows
        .iter()
        .filter(|row| row.cluster.is_some())
        .cloned()
        .collect_vec();
    for row in rows.iter_mut().filter(|row| row.cluster.is_none()) {
        let mut clusters = with_cluster
            .iter()
            .filter(|other| may_be_one_job(row, other))
            .map(|other| &other.cluster);
        if let Ok(cluster) = clusters.all_equal_value() {
            row.cluster.clone_from(cluster);
        }
    }
}

/// Whether two rows with one job id overlap in time, and agree on the device and the owner where both name them.
fn may_be_one_job(a: &Run, b: &Run) -> bool {
    if are_known_to_differ(a.gpu_uuid.as_deref(), b.gpu_uuid.as_deref())
        || are_known_to_differ(owner_name(a), owner_name(b))
    {
        return false;
    }
    if start_ms(a) <= start_ms(b) {
        lasts_until_start_of(std::slice::from_ref(a), b)
    } else {
        lasts_until_start_of(std::slice::from_ref(b), a)
    }
}

fn are_known_to_differ(a: Option<&str>, b: Option<&str>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a != b,
        _ => false,
    }
}

/// None if the owner is only a number, which some exporters give where the scheduler gives the name.
fn owner_name(run: &Run) -> Option<&str> {
    run.owner
        .as_deref()
        .filter(|owner| owner.parse::<u32>().is_err())
}

/// Whether some row of `group` starts together with `next`, or ends after `next` starts. A job that was still running
/// is taken to go on for a while, and a row whose end is unknown overlaps nothing later.
fn lasts_until_start_of(group: &[Run], next: &Run) -> bool {
    let is_still_running = group.iter().all(|run| run.outcome == Outcome::Running);
    let slack_ms = if is_still_running {
        STILL_RUNNING_MS
    } else {
        0
    };
    let next_start = start_ms(next);
    group.iter().any(|run| {
        start_ms(run) == next_start
            || run
                .ended_at()
                .is_some_and(|end| end + slack_ms > next_start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(start_s: i64, duration: f64, outcome: Outcome, source: &str, activity: f64) -> Run {
        let observed_s = if source == "sacct" {
            None
        } else {
            Some(duration)
        };
        Run {
            workload: format!("ann/{source}").into(),
            job_id: Some("7".into()),
            started_at: Some(start_s * 1000),
            duration_s: duration.into(),
            observed_s: observed_s.into(),
            outcome,
            counter_source: Some(source.into()),
            gr_engine_active: activity.into(),
            ..Run::default()
        }
    }

    #[test]
    fn any_order_of_arrival_gives_the_schedulers_times_and_the_longest_telemetry() {
        let rows = [
            row(10, 100.0, Outcome::Running, "gpm", 0.1),
            row(10, 280.0, Outcome::Unknown, "gpm", 0.2),
            Run {
                time_limit_s: 300.0.into(),
                ..row(0, 300.0, Outcome::Timeout, "sacct", 0.9)
            },
        ];
        let expected = Run {
            started_at: Some(0),
            duration_s: 300.0.into(),
            outcome: Outcome::Timeout,
            time_limit_s: 300.0.into(),
            ..rows[1].clone()
        };
        for order in rows.iter().permutations(3) {
            let one_by_one = order.into_iter().fold(Vec::new(), |kept, row| {
                merged([kept, vec![row.clone()]].concat())
            });
            assert_eq!(one_by_one, std::slice::from_ref(&expected));
        }
    }

    #[test]
    fn a_job_whose_steps_came_in_several_dumps_keeps_its_busiest_step() {
        let rows = [
            row(0, 100.0, Outcome::Running, "sacct", 0.9),
            row(0, 300.0, Outcome::Ok, "sacct", 0.05),
            row(0, 300.0, Outcome::Ok, "sacct", 0.4),
        ];
        for order in rows.iter().permutations(3) {
            let one_by_one = order.into_iter().fold(Vec::new(), |kept, row| {
                merged([kept, vec![row.clone()]].concat())
            });
            assert_eq!(one_by_one, [row(0, 300.0, Outcome::Ok, "sacct", 0.9)]);
        }
    }

    #[test]
    fn a_requeued_job_stays_two_runs() {
        let rows = vec![
            row(0, 100.0, Outcome::Failed, "sacct", 0.5),
            row(100, 50.0, Outcome::Ok, "sacct", 0.5),
        ];
        assert_eq!(merged(rows.clone()), rows);
    }

    #[test]
    fn pieces_of_telemetry_join_end_to_end() {
        let runs = merged(vec![
            row(0, 90.0, Outcome::Running, "gpm", 0.5),
            row(120, 60.0, Outcome::Unknown, "gpm", 0.4),
        ]);
        assert_eq!(runs.len(), 1);
        assert_eq!(runs[0].duration_s.get(), Some(180.0));
        assert_eq!(runs[0].outcome, Outcome::Unknown);
    }

    #[test]
    fn the_scheduler_names_a_job_that_telemetry_knew_by_id() {
        let by_id = Run {
            workload: "slurm/job-7".into(),
            ..row(0, 90.0, Outcome::Unknown, "dcgm", 0.5)
        };
        assert_eq!(
            merged(vec![by_id, row(0, 95.0, Outcome::Ok, "sacct", 0.9)])[0].workload,
            "ann/sacct"
        );
    }
}
