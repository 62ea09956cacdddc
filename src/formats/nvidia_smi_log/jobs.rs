//! Divides a log's samples among the jobs that added to the file. This module knows the samples' times, and not their
//! readings.

use chrono::{DateTime, Datelike, Local, Timelike, Weekday};
use itertools::Itertools;

use super::lines::{LogSample, SamplesByGpu};
use crate::model::run::STILL_RUNNING_MS;

const HOUR_MS: i64 = 3_600_000;

fn is_one_query(section: &SamplesByGpu) -> bool {
    section.values().all(|samples| samples.len() == 1)
}

/// Joins each series of sections that hold one query each. A script that calls nvidia-smi in a loop prints a header for
/// every query, and those headers start no job.
fn with_loops_joined(sections: Vec<SamplesByGpu>) -> Vec<SamplesByGpu> {
    let mut joined = Vec::new();
    for (is_loop, alike) in &sections.into_iter().chunk_by(is_one_query) {
        if !is_loop {
            joined.extend(alike);
            continue;
        }
        let mut whole = SamplesByGpu::new();
        for (gpu, samples) in alike.flatten() {
            whole.entry(gpu).or_default().extend(samples);
        }
        joined.push(whole);
    }
    joined
}

/// The median time from one query to the next, or 0 if there is only one query.
fn usual_step_ms(section: &SamplesByGpu) -> i64 {
    let pairs = section.values().flat_map(|samples| samples.windows(2));
    let steps = pairs
        .map(|pair| (pair[1].at - pair[0].at).abs())
        .sorted_unstable()
        .collect_vec();
    steps.get(steps.len() / 2).copied().unwrap_or(0)
}

/// Clocks go forward in the small hours of a Sunday in spring, in the north or the south.
fn may_go_forward_at(at: i64) -> bool {
    let Some(time) = DateTime::from_timestamp_millis(at) else {
        return false;
    };
    let as_written = time.with_timezone(&Local);
    [3, 4, 9, 10].contains(&as_written.month())
        && as_written.weekday() == Weekday::Sun
        && as_written.hour() < 5
}

/// By how much the clocks were changed between two samples in a row: an hour either way, or not at all.
fn clock_change_ms(last: i64, next: i64, usual_ms: i64) -> i64 {
    let step_ms = next - last;
    let tolerance_ms = (usual_ms / 2).max(2000);
    let is_off_by = |change_ms: i64| (step_ms - change_ms - usual_ms).abs() <= tolerance_ms;
    // With a long step, a query that was missed would look like a change.
    let can_tell_forward = usual_ms <= STILL_RUNNING_MS && may_go_forward_at(next);
    if step_ms <= 0 && is_off_by(-HOUR_MS) {
        -HOUR_MS
    } else if can_tell_forward && is_off_by(HOUR_MS) {
        HOUR_MS
    } else {
        0
    }
}

/// The log names no zone, and may be read in another, so a change of the clocks shows only as a jump.
fn undo_clock_changes(samples: &mut [LogSample], usual_ms: i64) {
    let mut shift = 0;
    let mut last_as_written = None;
    for sample in samples {
        if let Some(last) = last_as_written {
            shift += clock_change_ms(last, sample.at, usual_ms);
        }
        last_as_written = Some(sample.at);
        sample.at -= shift;
    }
}

/// Divides a section into jobs. A job that logs without a header shows only by the pause before it.
fn split_at_pauses(section: SamplesByGpu, usual_ms: i64) -> Vec<SamplesByGpu> {
    let longest_step = STILL_RUNNING_MS.max(3 * usual_ms);
    let times = section
        .values()
        .flatten()
        .map(|sample| sample.at)
        .sorted_unstable()
        .collect_vec();
    let starts = times
        .chunk_by(|a, b| b - a <= longest_step)
        .map(|times| times[0])
        .collect_vec();
    let mut jobs = vec![SamplesByGpu::new(); starts.len()];
    for (gpu, mut samples) in section {
        samples.sort_by_key(|sample| sample.at);
        let job_of = |sample: &LogSample| starts.partition_point(|start| *start <= sample.at) - 1;
        for (job, of_job) in &samples.into_iter().chunk_by(job_of) {
            jobs[job].insert(gpu.clone(), of_job.collect());
        }
    }
    jobs
}

/// Each job's samples, by GPU and in the order of time.
pub(super) fn samples_by_job(sections: Vec<SamplesByGpu>) -> Vec<SamplesByGpu> {
    let mut jobs = Vec::new();
    for mut section in with_loops_joined(sections) {
        let usual_ms = usual_step_ms(&section);
        for samples in section.values_mut() {
            undo_clock_changes(samples, usual_ms);
        }
        jobs.extend(split_at_pauses(section, usual_ms));
    }
    jobs
}
