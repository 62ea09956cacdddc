//! Reads every metric off a workload's runs, and decides which durations stand for the real job.
//! It knows nothing of targets, and so prefers no metric for their sake.

use super::{
    Evidence,
    agreement::{REPEATS_AGREE, log_sm_seconds},
    timings::Timings,
    work::{usual_work, with_work},
};
use crate::{
    hardware::PerSize,
    model::{Outcome, Run, codes::Metric},
};

/// The timings of each metric that the runs hold. Durations come first, scaled to `work` or else to the usual work.
pub(crate) fn all_timings<'a>(evidence: &Evidence<'a>, work: Option<f64>) -> Vec<Timings<'a>> {
    let work = WorkScale::new(evidence, work);
    let mut all = of_each_metric(&evidence.runs, &work);
    if evidence.has_changed() {
        let outdated = of_each_metric(&evidence.outdated, &work);
        for (now, before) in all.iter_mut().zip(outdated) {
            now.fill_from(&before);
        }
    }
    for timings in &mut all {
        set_aside_possible_crashes(timings, evidence);
    }
    let says_anything = |timings: &Timings| {
        timings.has_measurements() || timings.floors.values().any(Option::is_some)
    };
    all.into_iter().filter(says_anything).collect()
}

/// Two kinds of duration, then throughput and latency. The kind of duration that stands for the real job is first.
fn of_each_metric<'a>(runs: &PerSize<Vec<&'a Run>>, work: &WorkScale) -> [Timings<'a>; 4] {
    let scaled = Timings {
        per_work: true,
        ..Timings::new(runs, Metric::DurationS, |run| work.scaled_duration(run))
    };
    let plain = Timings::new(runs, Metric::DurationS, plain_duration);
    let throughput = Timings::new(runs, Metric::Throughput, |run| run.throughput.get());
    let latency = Timings::new(runs, Metric::LatencyMs, |run| run.latency_ms.get());

    let plain_is_real = work.trials_only || (work.asked.is_none() && outlasts(&plain, &scaled));
    if plain_is_real {
        [plain, scaled, throughput, latency]
    } else {
        [scaled, plain, throughput, latency]
    }
}

/// Whether `longer` is far slower than `shorter` on a size that is no smaller, so that `shorter` is of a smaller job.
fn outlasts(longer: &Timings, shorter: &Timings) -> bool {
    longer.measured().any(|(long_size, long)| {
        shorter.measured().any(|(short_size, short)| {
            short_size <= long_size && long.median > short.median + REPEATS_AGREE.ln()
        })
    })
}

/// One run of unknown outcome on a smaller size may have died early. Unless both that size and the largest have SM
/// counters to check it by, its duration becomes a floor: the job takes at least that long.
fn set_aside_possible_crashes(timings: &mut Timings, evidence: &Evidence) {
    if timings.metric != Metric::DurationS {
        return;
    }
    let Some((largest, _)) = timings.measured().next_back() else {
        return;
    };
    for size in evidence.gpu.sizes().filter(|size| *size < largest) {
        let Some(measured) = &timings.sizes[size] else {
            continue;
        };
        if measured.runs.len() != 1 || !measured.is_unverified() {
            continue;
        }
        let has_sm_counters = |size| log_sm_seconds(timings, evidence.gpu, size).is_some();
        if has_sm_counters(size) && has_sm_counters(largest) {
            continue;
        }
        timings.floors[size] = Some(measured.median);
        timings.sizes[size] = None;
    }
}

/// How long a run had gone on when its time limit ended it: its duration or, if that is unknown, the limit.
/// None for a trial, and for a run that did not time out.
fn cut_off_after(run: &Run) -> Option<f64> {
    if run.outcome != Outcome::Timeout || run.is_trial() {
        return None;
    }
    run.duration_s.get().or(run.time_limit_s.get())
}

/// The duration of a run that does not say how much work it did. A run that does counts only if it timed out.
fn plain_duration(run: &Run) -> Option<f64> {
    match (run.duration_s.get(), run.work.get()) {
        (Some(seconds), None) => Some(seconds),
        _ => cut_off_after(run),
    }
}

/// The amount of work that durations are scaled to.
struct WorkScale {
    /// What `--work` gave.
    asked: Option<f64>,
    /// What was asked, else the usual work, else 1.
    units: f64,
    /// Whether no work was asked, and no real run has `work`. Shortened trials do not say how long the real job is.
    trials_only: bool,
}

impl WorkScale {
    fn new(evidence: &Evidence, asked: Option<f64>) -> Self {
        if let Some(units) = asked {
            return Self {
                asked,
                units,
                trials_only: false,
            };
        }
        let runs = with_work(evidence);
        Self {
            asked: None,
            units: usual_work(&runs).unwrap_or(1.0),
            trials_only: runs.iter().all(|run| run.is_trial()),
        }
    }

    /// The seconds that a run would have taken for this amount of work. None if its readings do not tell.
    fn scaled_duration(&self, run: &Run) -> Option<f64> {
        if let (Some(seconds), Some(done)) = (run.duration_s.get(), run.work.get()) {
            return Some(seconds * self.units / done);
        }
        if let Some(work) = self.asked {
            let throughput = run.throughput.get().filter(|rate| *rate > 0.0)?;
            return Some(work / throughput);
        }
        if self.trials_only {
            return None;
        }
        // A killed job seldom reports its work, and its length is a lower limit on the whole job's either way.
        cut_off_after(run)
    }
}
