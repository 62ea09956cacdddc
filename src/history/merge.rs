//! Decides which rows are one run, and joins them. The result does not depend on their order.

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    hardware::{FULL, UNKNOWN},
    model::{
        Kind, Outcome, Run,
        run::{COLUMNS, STILL_RUNNING_MS, Value},
        workload::placeholder,
    },
    schedulers::Scheduler,
};

/// A hash of a run's values. Empty columns take no part, so adding a column changes no stored identity.
fn fingerprint(run: &Run) -> u128 {
    /// A row that was stored without these, or has since been cleared, is still the same run.
    const LEFT_OUT: [&str; 6] = ["name_from", "cleared", "partition", "qos", "gres_type", "disrupted"];
    let mut bytes = Vec::with_capacity(512);
    for column in COLUMNS.iter().filter(|column| !LEFT_OUT.contains(&column.name)) {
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

/// What rows of one job have in common. An undated row has no span, so it joins nothing.
pub(super) fn job_identity(run: &Run) -> Option<u128> {
    run.started_at?;
    let mut bytes = Vec::with_capacity(64);
    for part in [run.job_id.as_deref()?, run.cluster.as_deref().unwrap_or(""), run.scheduler.as_deref().unwrap_or("")] {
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
    let mut jobs = runs.iter().enumerate().filter_map(|(index, run)| Some((job_identity(run)?, index))).collect_vec();
    jobs.sort_unstable();
    let (mut joined, mut taken) = (Vec::new(), vec![false; runs.len()]);
    for rows in jobs.chunk_by(|a, b| a.0 == b.0).filter(|rows| rows.len() > 1) {
        rows.iter().for_each(|&(_, index)| taken[index] = true);
        joined.extend(merge_job(rows.iter().map(|&(_, index)| std::mem::take(&mut runs[index])).collect()));
    }
    let mut taken = taken.into_iter();
    runs.retain(|_| taken.next() != Some(true));
    runs.append(&mut joined);
    runs
}

/// Joins those rows of one job id whose spans overlap. A requeued job, or a reused id, stays several runs.
pub(super) fn merge_job(mut rows: Vec<Run>) -> Vec<Run> {
    rows.sort_by_cached_key(|run| (run.started_at, fingerprint(run)));
    let mut groups: Vec<Vec<Run>> = Vec::new();
    for row in rows {
        match groups.last_mut() {
            Some(group) if reaches(group, &row) => group.push(row),
            _ => groups.push(vec![row]),
        }
    }
    groups.into_iter().filter_map(|group| group.into_iter().reduce(join)).collect()
}

fn reaches(group: &[Run], next: &Run) -> bool {
    let slack = if group.iter().all(|run| run.outcome == Outcome::Running) { STILL_RUNNING_MS } else { 0 };
    group.iter().any(|run| run.started_at == next.started_at || run.ended_at().map(|end| end + slack) > next.started_at)
}

fn from_telemetry(run: &Run) -> bool {
    match run.counter_source.as_deref() {
        Some(source) => !Scheduler::accounts_with(source),
        None => run.sm_active.get().or(run.gr_engine_active.get()).is_some(),
    }
}

fn has_real_name(run: &Run) -> bool {
    !run.job_id.as_deref().is_some_and(|id| run.workload.ends_with(&placeholder(id)))
}

/// The kind goes with the name. Where both have one, any other kind says more than `batch` does.
fn joined_kind(a: &Run, b: &Run) -> Option<Kind> {
    let rank = |run: &Run| Some((has_real_name(run), run.kind?));
    rank(a).max(rank(b)).map(|(_, kind)| kind)
}

/// The scheduler's outcome and times win, telemetry's counters win, and finished beats running.
fn join(a: Run, b: Run) -> Run {
    let seen_for = |run: &Run| run.observed_s.get().or(run.duration_s.get()).map(f64::to_bits);
    let counter_rank = |run: &Run| (from_telemetry(run), seen_for(run), run.outcome, fingerprint(run));
    let (seen, other) = if counter_rank(&a) >= counter_rank(&b) { (a, b) } else { (b, a) };

    let mut run = seen.clone();
    for column in COLUMNS.iter().filter(|column| (column.get)(&seen) == Value::Empty) {
        (column.set)(&mut run, (column.get)(&other).into_owned());
    }
    let named = if !has_real_name(&seen) || (other.is_named_by_evidence() && seen.name_from.is_some()) {
        &other
    } else {
        &seen
    };
    (run.workload, run.name_from) = (named.workload.clone(), named.name_from.clone());
    if seen.profile == UNKNOWN && other.profile != FULL {
        (run.gpu, run.profile) = (other.gpu.clone(), other.profile.clone());
    }
    if run.gpu == UNKNOWN {
        run.gpu = other.gpu.clone();
    }
    run.kind = joined_kind(&seen, &other);
    if run.monitored_from.is_some() {
        run.monitored_from = seen.counted_from().min(other.counted_from());
    }
    run.memory_used_mib = [&seen, &other].iter().filter_map(|run| run.memory_used_mib.get()).reduce(f64::max).into();
    // A job's nodes are recorded one by one, while its scheduler knows them all.
    run.gpu_count = seen.gpu_count.max(other.gpu_count);
    if from_telemetry(&seen) && seen.observed_s.get().is_none() && seen.duration_s != other.duration_s {
        run.observed_s = seen.duration_s;
    }

    // A scheduler that says that a job has ended is right about when, even if it does not say how.
    let settled = |run: &Run| {
        run.outcome > Outcome::Unknown
            || (run.outcome == Outcome::Unknown && run.counter_source.as_deref().is_some_and(Scheduler::accounts_with))
    };
    let time_rank = |run: &Run| (settled(run), run.ended_at(), run.outcome, run.started_at);
    let last = if time_rank(&seen) >= time_rank(&other) { &seen } else { &other };
    (run.outcome, run.started_at) = (last.outcome, last.started_at);
    run.time_limit_s = last.time_limit_s.get().or(run.time_limit_s.get()).into();
    run.duration_s = last.duration_s.get().or(run.duration_s.get()).into();
    let first_seen = seen.started_at.min(other.started_at);
    // Telemetry that saw no gap can bridge two attempts of a requeued job, and the run then lasts for both.
    let is_attempt = |run: &Run| settled(run) && run.ended_at() <= last.started_at;
    let began_earlier = first_seen != last.started_at && (!settled(last) || is_attempt(&seen) || is_attempt(&other));
    if let (true, Some(start), Some(end)) = (began_earlier, first_seen, last.ended_at()) {
        (run.started_at, run.duration_s) = (Some(start), ((end - start) as f64 / 1000.0).into());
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
            Run { time_limit_s: 300.0.into(), ..row(0, 300.0, Outcome::Timeout, "sacct", 0.9) },
        ];
        let expected = Run {
            started_at: Some(0),
            duration_s: 300.0.into(),
            outcome: Outcome::Timeout,
            time_limit_s: 300.0.into(),
            ..rows[1].clone()
        };
        for order in rows.iter().permutations(3) {
            let one_by_one = order.into_iter().fold(Vec::new(), |kept, row| merged([kept, vec![row.clone()]].concat()));
            assert_eq!(one_by_one, std::slice::from_ref(&expected));
        }
    }

    #[test]
    fn a_requeued_job_stays_two_runs() {
        let rows = vec![row(0, 100.0, Outcome::Failed, "sacct", 0.5), row(100, 50.0, Outcome::Ok, "sacct", 0.5)];
        assert_eq!(merged(rows.clone()), rows);
    }

    #[test]
    fn pieces_of_telemetry_join_end_to_end() {
        let runs =
            merged(vec![row(0, 90.0, Outcome::Running, "gpm", 0.5), row(120, 60.0, Outcome::Unknown, "gpm", 0.4)]);
        assert_eq!((runs.len(), runs[0].duration_s.get(), runs[0].outcome), (1, Some(180.0), Outcome::Unknown));
    }

    #[test]
    fn the_scheduler_names_a_job_that_telemetry_knew_by_id() {
        let by_id = Run { workload: "slurm/job-7".into(), ..row(0, 90.0, Outcome::Unknown, "dcgm", 0.5) };
        assert_eq!(merged(vec![by_id, row(0, 95.0, Outcome::Ok, "sacct", 0.9)])[0].workload, "ann/sacct");
    }
}
