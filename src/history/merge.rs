//! Decides which rows are one run, and joins them. Rows that agree with each other give one result in any order.

use std::cmp::Reverse;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    formats::units::MAX_QUANTITY,
    hardware::{FULL, UNKNOWN},
    model::{
        Kind, Outcome, Run,
        run::{COLUMNS, Column, STILL_RUNNING_MS, Value},
        workload::placeholder,
    },
    schedulers::Scheduler,
};

/// Earlier formats of the history lacked these columns, so a row that was stored without them is still the same run.
/// `repeats` tells apart the rows that differ in them.
const DETAILS: [&str; 5] = [
    "partition",
    "qos",
    "gres_type",
    "disrupted",
    "power_limit_w",
];
/// A stored run may differ in these from the row that it came from.
const AMENDED_LATER: [&str; 2] = ["name_from", "cleared"];

pub(super) fn detail_columns() -> impl Iterator<Item = &'static Column> {
    COLUMNS
        .iter()
        .filter(|column| DETAILS.contains(&column.name))
}

/// A hash of a run's values. Empty columns take no part, so adding a column changes no stored identity.
fn fingerprint(run: &Run) -> u128 {
    hash_of(
        run,
        COLUMNS.iter().filter(|column| {
            !DETAILS.contains(&column.name) && !AMENDED_LATER.contains(&column.name)
        }),
    )
}

pub(super) fn hash_of(run: &Run, columns: impl Iterator<Item = &'static Column>) -> u128 {
    let mut bytes = Vec::with_capacity(512);
    for column in columns {
        match (column.get)(run) {
            Value::Empty => continue,
            Value::Text(text) => bytes.extend(text.as_bytes()),
            Value::Number(number) => bytes.extend(number.to_le_bytes()),
            Value::Integer(integer) => bytes.extend(integer.to_le_bytes()),
        }
        bytes.push(0xff);
        bytes.extend(column.name.as_bytes());
        bytes.push(0xff);
    }
    xxh3_128(&bytes)
}

/// What rows of one job have in common. Only some of them may name its cluster. An undated row has no span, so it
/// joins nothing.
pub(super) fn job_identity(run: &Run) -> Option<u128> {
    run.started_at?;
    let mut bytes = Vec::with_capacity(64);
    // The empty part keeps the identities that are already stored.
    for part in [
        run.job_id.as_deref()?,
        "",
        run.scheduler.as_deref().unwrap_or(""),
    ] {
        bytes.extend(part.as_bytes());
        bytes.push(0xfe);
    }
    Some(xxh3_128(&bytes))
}

pub(crate) fn identity(run: &Run) -> u128 {
    job_identity(run).unwrap_or_else(|| fingerprint(run))
}

/// Joins the rows that describe one run.
pub(crate) fn merged(mut runs: Vec<Run>) -> Vec<Run> {
    let mut jobs = runs
        .iter()
        .enumerate()
        .filter_map(|(index, run)| Some((job_identity(run)?, index)))
        .collect_vec();
    jobs.sort_unstable();
    let (mut joined, mut taken) = (Vec::new(), vec![false; runs.len()]);
    for rows in jobs
        .chunk_by(|a, b| a.0 == b.0)
        .filter(|rows| rows.len() > 1)
    {
        rows.iter().for_each(|&(_, index)| taken[index] = true);
        joined.extend(merge_job(
            rows.iter()
                .map(|&(_, index)| std::mem::take(&mut runs[index]))
                .collect(),
        ));
    }
    let mut taken = taken.into_iter();
    runs.retain(|_| taken.next() != Some(true));
    runs.append(&mut joined);
    runs
}

/// Joins those rows of one job id and cluster whose spans overlap. A requeued job, or a reused id, stays several runs.
pub(super) fn merge_job(mut rows: Vec<Run>) -> Vec<Run> {
    fill_in_clusters(&mut rows);
    sort_by_cluster_and_start(&mut rows);
    let mut groups: Vec<Vec<Run>> = Vec::new();
    // The places of the groups that a later row could still join.
    let mut open: Vec<usize> = Vec::new();
    for row in rows {
        open.retain(|place| {
            groups[*place][0].cluster == row.cluster && reaches(&groups[*place], &row)
        });
        let is_its_job = |place: &&usize| {
            !groups[**place]
                .iter()
                .any(|known| are_of_two_users(known, &row))
        };
        match open.iter().find(is_its_job) {
            Some(place) => groups[*place].push(row),
            None => {
                open.push(groups.len());
                groups.push(vec![row]);
            }
        }
    }
    let mut runs = groups
        .into_iter()
        .filter_map(|group| group.into_iter().reduce(join))
        .collect_vec();
    sort_by_cluster_and_start(&mut runs);
    runs
}

fn sort_by_cluster_and_start(runs: &mut [Run]) {
    runs.sort_by_cached_key(|run| {
        (
            run.cluster.clone(),
            run.started_at,
            hash_of(run, COLUMNS.iter()),
        )
    });
}

/// Two clusters can give one id to different users' jobs. Only a scheduler is sure of a job's owner.
fn are_of_two_users(a: &Run, b: &Run) -> bool {
    let is_accounted =
        |run: &Run| run.owner.is_some() && run.observed_s.get().is_none() && !from_telemetry(run);
    is_accounted(a) && is_accounted(b) && a.owner != b.owner
}

/// A row that names no cluster takes that of the rows which may be of the same job, if they all name one.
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

/// For two rows with one job id. Some exporters give an owner's number where the scheduler gives the name.
fn may_be_one_job(a: &Run, b: &Run) -> bool {
    fn owner_name(run: &Run) -> Option<&str> {
        run.owner
            .as_deref()
            .filter(|owner| owner.parse::<u32>().is_err())
    }
    let differ = |a: Option<&str>, b: Option<&str>| a.zip(b).is_some_and(|(a, b)| a != b);
    if differ(a.gpu_uuid.as_deref(), b.gpu_uuid.as_deref()) || differ(owner_name(a), owner_name(b))
    {
        return false;
    }
    let (first, second) = if a.started_at <= b.started_at {
        (a, b)
    } else {
        (b, a)
    };
    reaches(std::slice::from_ref(first), second)
}

fn reaches(group: &[Run], next: &Run) -> bool {
    let slack = if group.iter().all(|run| run.outcome == Outcome::Running) {
        STILL_RUNNING_MS
    } else {
        0
    };
    group.iter().any(|run| {
        run.started_at == next.started_at || run.ended_at().map(|end| end + slack) > next.started_at
    })
}

fn from_telemetry(run: &Run) -> bool {
    match run.counter_source.as_deref() {
        Some(source) => !Scheduler::accounts_with(source),
        None => run.sm_active.get().or(run.gr_engine_active.get()).is_some(),
    }
}

fn has_real_name(run: &Run) -> bool {
    !run.job_id
        .as_deref()
        .is_some_and(|id| run.workload.ends_with(&placeholder(id)))
}

/// The kind goes with the name. Where both have one, any other kind says more than `batch` does.
fn joined_kind(a: &Run, b: &Run) -> Option<Kind> {
    let rank = |run: &Run| Some((has_real_name(run), run.kind?));
    rank(a).max(rank(b)).map(|(_, kind)| kind)
}

/// The higher peak that the device could hold. Where both rows read one device, `seen` says what was not the job's.
fn joined_peak(seen: &Run, other: &Run, total_mib: Option<f64>) -> Option<f64> {
    let mut others_peak = other.memory_used_mib.get();
    if seen.gpu_uuid.is_some() && seen.gpu_uuid == other.gpu_uuid {
        let background = |run: &Run| run.background_memory_mib.get().unwrap_or(0.0);
        others_peak =
            others_peak.map(|mib| (mib + (background(other) - background(seen))).max(0.0));
    }
    let most_mib = total_mib
        .filter(|total| *total > 0.0)
        .unwrap_or(MAX_QUANTITY);
    seen.memory_used_mib
        .get()
        .into_iter()
        .chain(others_peak)
        .filter(|mib| *mib <= most_mib)
        .reduce(f64::max)
}

/// Gives `run` the value of `from` in each of `columns` that it has left empty.
pub(super) fn fill_in_empty(
    run: &mut Run,
    from: &Run,
    columns: impl Iterator<Item = &'static Column>,
) {
    for column in columns {
        if (column.get)(run) == Value::Empty {
            (column.set)(run, (column.get)(from).into_owned());
        }
    }
}

/// The scheduler's outcome and times win, telemetry's counters win, and finished beats running.
fn join(a: Run, b: Run) -> Run {
    let seen_for = |run: &Run| {
        run.observed_s
            .get()
            .or(run.duration_s.get())
            .map(f64::to_bits)
    };
    // The recorder learns what else was on a device only after the job has left it.
    let background = |run: &Run| {
        (
            run.background_memory_mib.get().map(f64::to_bits),
            run.counters_doubtful,
        )
    };
    let counter_rank = |run: &Run| {
        (
            from_telemetry(run),
            seen_for(run),
            run.outcome,
            background(run),
            hash_of(run, COLUMNS.iter()),
        )
    };
    let (seen, other) = if counter_rank(&a) >= counter_rank(&b) {
        (a, b)
    } else {
        (b, a)
    };

    let mut run = seen.clone();
    fill_in_empty(&mut run, &other, COLUMNS.iter());
    let named = if has_real_name(&seen) { &seen } else { &other };
    (run.workload, run.name_from) = (named.workload.clone(), named.name_from.clone());
    // Telemetry that saw a slice outranks a scheduler that names a whole GPU. A later listing that raises a doubt does not.
    if seen.profile == UNKNOWN && (other.profile != FULL || !from_telemetry(&seen)) {
        (run.gpu, run.profile) = (other.gpu.clone(), other.profile.clone());
    }
    if run.gpu == UNKNOWN {
        run.gpu = other.gpu.clone();
    }
    run.kind = joined_kind(&seen, &other);
    if seen.monitored_from != other.monitored_from {
        run.monitored_from = seen.counted_from().min(other.counted_from());
    }
    run.background_memory_mib = seen.background_memory_mib;
    run.memory_used_mib = joined_peak(&seen, &other, run.memory_total_mib.get()).into();
    // A job's nodes are recorded one by one, while its scheduler knows them all.
    run.gpu_count = seen.gpu_count.max(other.gpu_count);
    if from_telemetry(&seen)
        && seen.observed_s.get().is_none()
        && seen.duration_s != other.duration_s
    {
        run.observed_s = seen.duration_s;
    }

    // A scheduler that says that a job has ended is right about when, even if it does not say how.
    let settled = |run: &Run| {
        run.outcome > Outcome::Unknown
            || (run.outcome == Outcome::Unknown
                && run
                    .counter_source
                    .as_deref()
                    .is_some_and(Scheduler::accounts_with))
    };
    let time_rank = |run: &Run| {
        (
            settled(run),
            run.ended_at(),
            run.outcome,
            Reverse(run.started_at),
        )
    };
    let last = if time_rank(&seen) >= time_rank(&other) {
        &seen
    } else {
        &other
    };
    (run.outcome, run.started_at) = (last.outcome, last.started_at);
    run.time_limit_s = last.time_limit_s.get().or(run.time_limit_s.get()).into();
    run.duration_s = last.duration_s.get().or(run.duration_s.get()).into();
    let first_seen = seen.started_at.min(other.started_at);
    // Telemetry that saw no gap can bridge two attempts of a requeued job, and the run then lasts for both.
    let is_attempt = |run: &Run| settled(run) && run.ended_at() <= last.started_at;
    let began_earlier = first_seen != last.started_at
        && (!settled(last) || is_attempt(&seen) || is_attempt(&other));
    if let (true, Some(start), Some(end)) = (began_earlier, first_seen, last.ended_at()) {
        (run.started_at, run.duration_s) = (Some(start), ((end - start) as f64 / 1000.0).into());
    }
    if run.outcome == Outcome::Ok {
        // A speed of 0 is from the row in which it had not yet completed.
        for speed in [
            &mut run.duration_s,
            &mut run.throughput,
            &mut run.latency_ms,
        ] {
            *speed = speed.get().filter(|speed| *speed > 0.0).into();
        }
    }
    run
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(start_s: i64, duration: f64, outcome: Outcome, source: &str, activity: f64) -> Run {
        Run {
            workload: format!("ann/{source}").into(),
            job_id: Some("7".into()),
            started_at: Some(start_s * 1000),
            duration_s: duration.into(),
            observed_s: (source != "sacct").then_some(duration).into(),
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
        assert_eq!(
            (runs.len(), runs[0].duration_s.get(), runs[0].outcome),
            (1, Some(180.0), Outcome::Unknown)
        );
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
