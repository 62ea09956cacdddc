//! Joins two rows of one run, column by column. The result is the same whichever row comes first.
//!
//! This module does not know which rows are one run: `merge` decides that.

use std::cmp::Reverse;

use super::identity::hash_of;
use crate::{
    formats::units::MAX_QUANTITY,
    hardware::{FULL, UNKNOWN},
    model::{
        Kind, Outcome, Run,
        run::{COLUMNS, Column, DeviceReading, DeviceReadings, Value},
        workload::placeholder,
    },
    schedulers::Scheduler,
};

/// The scheduler's outcome and times win, telemetry's counters win, and finished beats running.
pub(super) fn join(a: Run, b: Run) -> Run {
    if CounterRank::of(&a) >= CounterRank::of(&b) {
        join_ranked(&a, &b)
    } else {
        join_ranked(&b, &a)
    }
}

/// `measured` is the row with the better counters. Its values stand wherever no rule below says otherwise.
fn join_ranked(measured: &Run, other: &Run) -> Run {
    let mut run = measured.clone();
    fill_in_empty(&mut run, other, COLUMNS.iter());
    // These two go with the counters of a running job, and must not outlast them.
    run.mean_active = measured.mean_active;
    run.peak_active = measured.peak_active;
    join_names(&mut run, measured, other);
    join_devices(&mut run, measured, other);
    join_memory(&mut run, measured, other);
    join_accounted_activity(&mut run, measured, other);
    join_observed_times(&mut run, measured, other);
    join_times_and_outcomes(&mut run, measured, other);
    if run.outcome == Outcome::Ok {
        forget_zero_speeds(&mut run);
    }
    run
}

/// Gives `run` the value of `from` in each of `columns` that `run` has left empty.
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

/// Whether a row's counters were read from the device, and not from a scheduler's accounting. A row that names no
/// source is telemetry if it has an activity.
pub(super) fn is_from_telemetry(run: &Run) -> bool {
    match run.counter_source.as_deref() {
        Some(source) => !Scheduler::is_accounting_source(source),
        None => run.sm_active.get().is_some() || run.gr_engine_active.get().is_some(),
    }
}

/// How good a row's counters are. The fields are compared in order, and an unknown ranks below any known value.
#[derive(PartialEq, PartialOrd)]
struct CounterRank {
    is_from_telemetry: bool,
    observed_s: f64,
    outcome: Outcome,
    /// The recorder learns what else was on a device only after the job has left it, so the row that says more of the
    /// background, or of a doubt, is the later one.
    background_mib: f64,
    says_whether_doubtful: bool,
    is_doubtful: bool,
    /// Settles a tie in the same way for either order of the rows.
    hash: u128,
}

impl CounterRank {
    fn of(run: &Run) -> Self {
        Self {
            is_from_telemetry: is_from_telemetry(run),
            observed_s: run.watched_s().unwrap_or(f64::NEG_INFINITY),
            outcome: run.outcome,
            background_mib: run.background_memory_mib.get().unwrap_or(f64::NEG_INFINITY),
            says_whether_doubtful: run.counters_doubtful.is_some(),
            is_doubtful: run.counters_doubtful == Some(true),
            hash: hash_of(run, COLUMNS.iter()),
        }
    }
}

/// False for a row whose workload is only a placeholder, made from its job id.
fn has_real_name(run: &Run) -> bool {
    match run.job_id.as_deref() {
        Some(job_id) => !run.workload.ends_with(&placeholder(job_id)),
        None => true,
    }
}

fn join_names(run: &mut Run, measured: &Run, other: &Run) {
    let named = if has_real_name(measured) {
        measured
    } else {
        other
    };
    run.workload = named.workload.clone();
    run.name_from = named.name_from.clone();
    run.kind = joined_kind(measured, other);
}

/// The kind goes with the real name. Where both rows or neither have one, any other kind says more than `batch` does.
fn joined_kind(a: &Run, b: &Run) -> Option<Kind> {
    let (Some(kind_of_a), Some(kind_of_b)) = (a.kind, b.kind) else {
        return a.kind.or(b.kind);
    };
    match (has_real_name(a), has_real_name(b)) {
        (true, false) => Some(kind_of_a),
        (false, true) => Some(kind_of_b),
        (true, true) | (false, false) => Some(kind_of_a.max(kind_of_b)),
    }
}

fn join_devices(run: &mut Run, measured: &Run, other: &Run) {
    // Telemetry that saw a slice of unknown profile outranks a scheduler that names a whole GPU. An unknown profile
    // from any other source is only a doubt, and gives way.
    let saw_slice_of_whole_gpu = other.profile == FULL && is_from_telemetry(measured);
    if measured.profile == UNKNOWN && !saw_slice_of_whole_gpu {
        run.gpu = other.gpu.clone();
        run.profile = other.profile.clone();
    }
    if run.gpu == UNKNOWN {
        run.gpu = other.gpu.clone();
    }
    // A job's nodes are recorded one by one, while its scheduler knows them all.
    run.gpu_count = match (measured.gpu_count, other.gpu_count) {
        (Some(a), Some(b)) => Some(a.max(b)),
        (Some(count), None) | (None, Some(count)) => Some(count),
        (None, None) => None,
    };
    if other.spans_nodes() && !measured.spans_nodes() {
        run.node = other.node.clone();
    }
    let mut readings = better_device_readings(measured, other);
    // Telemetry that saw one device of several must not speak for the others.
    if readings.each.len() == 1 && run.devices() > 1 {
        readings.each.push(DeviceReading::default());
    }
    run.device_readings = readings.as_column();
}

/// Returns what a row says of each device. Telemetry of a single device has that in the row's own columns.
fn device_readings(run: &Run) -> DeviceReadings {
    if let Some(text) = &run.device_readings {
        return text.parse().unwrap_or_default();
    }
    if run.devices() > 1 || !is_from_telemetry(run) {
        return DeviceReadings::default();
    }
    DeviceReadings::from_iter([DeviceReading {
        busy: run.mean_activity(),
        idle_part: run.idle_part().map(DeviceReading::rounded_idle_part),
        peak_mib: run.memory_used_mib.get(),
    }])
}

/// Returns the readings of `measured`, unless `other` has read more devices, and for about as much of the job.
fn better_device_readings(measured: &Run, other: &Run) -> DeviceReadings {
    const ABOUT_AS_LONG: f64 = 0.8;
    let watched_s = |run: &Run| run.watched_s().unwrap_or(0.0);
    let of_measured = device_readings(measured);
    let of_other = device_readings(other);
    let tells_more = of_other.count_read() > of_measured.count_read();
    if tells_more && watched_s(other) >= ABOUT_AS_LONG * watched_s(measured) {
        of_other
    } else {
        of_measured
    }
}

/// Takes the higher of the two peaks, leaving out one that the device could not hold.
fn join_memory(run: &mut Run, measured: &Run, other: &Run) {
    let capacity_mib = match run.memory_total_mib.get() {
        Some(total) if total > 0.0 => total,
        _ => MAX_QUANTITY,
    };
    let peaks = [
        measured.memory_used_mib.get(),
        others_peak_mib(measured, other),
    ];
    let possible = peaks
        .into_iter()
        .flatten()
        .filter(|mib| *mib <= capacity_mib);
    run.memory_used_mib = possible.reduce(f64::max).into();
    run.background_memory_mib = measured.background_memory_mib;
}

/// Takes the higher activity where both rows are from the same accounting. sacct lists only the steps that ran in the
/// span that it was asked for, so either row may lack the job's busiest step.
fn join_accounted_activity(run: &mut Run, measured: &Run, other: &Run) {
    if is_from_telemetry(measured) || measured.counter_source != other.counter_source {
        return;
    }
    let activities = [measured, other].map(|row| row.gr_engine_active.get());
    run.gr_engine_active = activities.into_iter().flatten().reduce(f64::max).into();
}

/// The peak of `other`. Where both rows read one device, `measured` decides how much of its memory was not the job's.
fn others_peak_mib(measured: &Run, other: &Run) -> Option<f64> {
    let peak = other.memory_used_mib.get()?;
    let read_one_device = measured.gpu_uuid.is_some() && measured.gpu_uuid == other.gpu_uuid;
    if !read_one_device {
        return Some(peak);
    }
    let background = |run: &Run| run.background_memory_mib.get().unwrap_or(0.0);
    Some((peak + (background(other) - background(measured))).max(0.0))
}

/// Keeps when, and for how long, the counters were read, since the run may now last longer than that.
fn join_observed_times(run: &mut Run, measured: &Run, other: &Run) {
    if measured.monitored_from != other.monitored_from {
        run.monitored_from = match (measured.counted_from(), other.counted_from()) {
            (Some(a), Some(b)) => Some(a.min(b)),
            // Without the time of one row, the run counts from its start.
            _ => None,
        };
    }
    if is_from_telemetry(measured)
        && measured.observed_s.get().is_none()
        && measured.duration_s != other.duration_s
    {
        run.observed_s = measured.duration_s;
    }
}

/// Whether a row can be trusted on when its job ended. A scheduler is right about that, even if it does not say how.
fn knows_its_end(run: &Run) -> bool {
    match run.outcome {
        Outcome::Running => false,
        Outcome::Unknown => run
            .counter_source
            .as_deref()
            .is_some_and(Scheduler::is_accounting_source),
        Outcome::Ok | Outcome::Failed | Outcome::Timeout | Outcome::Oom => true,
    }
}

/// How good a row's report of the job's end is. The fields are compared in order, and an unknown time counts as
/// earlier than any known time.
#[derive(PartialEq, PartialOrd)]
struct EndingRank {
    knows_its_end: bool,
    ended_at: i64,
    outcome: Outcome,
    earlier_start: Reverse<i64>,
}

impl EndingRank {
    fn of(run: &Run) -> Self {
        Self {
            knows_its_end: knows_its_end(run),
            ended_at: run.ended_at().unwrap_or(i64::MIN),
            outcome: run.outcome,
            earlier_start: Reverse(run.started_at.unwrap_or(i64::MIN)),
        }
    }
}

fn join_times_and_outcomes(run: &mut Run, measured: &Run, other: &Run) {
    if EndingRank::of(measured) >= EndingRank::of(other) {
        take_times_and_outcome(run, measured, other);
    } else {
        take_times_and_outcome(run, other, measured);
    }
}

/// `last` is the row with the better report of the job's end.
fn take_times_and_outcome(run: &mut Run, last: &Run, earlier: &Run) {
    run.outcome = last.outcome;
    run.started_at = last.started_at;
    run.time_limit_s = last.time_limit_s.get().or(run.time_limit_s.get()).into();
    run.duration_s = last.duration_s.get().or(run.duration_s.get()).into();

    let (Some(earlier_start), Some(last_start), Some(end)) =
        (earlier.started_at, last.started_at, last.ended_at())
    else {
        return;
    };
    if earlier_start >= last_start {
        return;
    }
    // A row that knows its end knows its start too. But telemetry that saw no gap can bridge two attempts of a requeued
    // job, and the run then lasts for both.
    let is_requeued =
        is_attempt_over_by(earlier, last_start) || is_attempt_over_by(last, last_start);
    if is_requeued || !knows_its_end(last) {
        run.started_at = Some(earlier_start);
        run.duration_s = ((end - earlier_start) as f64 / 1000.0).into();
    }
}

/// Whether a row is of an attempt that had ended by `time`. An attempt that ended at an unknown time counts as over.
fn is_attempt_over_by(run: &Run, time: i64) -> bool {
    knows_its_end(run) && run.ended_at().is_none_or(|end| end <= time)
}

/// In a completed run, a speed of 0 comes from the row in which the job had not yet completed.
fn forget_zero_speeds(run: &mut Run) {
    for speed in [
        &mut run.duration_s,
        &mut run.throughput,
        &mut run.latency_ms,
    ] {
        *speed = speed.get().filter(|speed| *speed > 0.0).into();
    }
}
