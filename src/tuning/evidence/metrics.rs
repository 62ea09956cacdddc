//! Reads every metric off a workload's runs, and decides which durations stand for the real job.
//! It knows nothing of targets, and so prefers no metric for their sake.

use super::{
    Evidence,
    agreement::{MAX_REPEAT_RATIO, log_sm_seconds},
    timings::Timings,
    work::{usual_work, with_work},
};
use crate::{
    hardware::PerSize,
    model::{Outcome, Run, codes::Metric},
};

/// Returns the timings of each metric that the runs hold, durations first. Durations are scaled to `work`, or to the
/// usual amount of work if that is None. Sizes that only outdated runs measured are filled in from those. A metric with
/// neither a measurement nor an unfinished run is left out.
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

/// Returns four timings: durations scaled by work and plain durations, then throughput and latency. Of the first two,
/// the one that describes the real job comes first. That is the scaled one, unless `--work` was not given and either
/// only trials state their work, or the plain durations are far longer.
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

/// Whether `longer` takes over `MAX_REPEAT_RATIO` times as long on some slice as `shorter` does on that slice or a
/// smaller one. Then `shorter` must have timed less work. False if no such pair of slices was measured.
fn outlasts(longer: &Timings, shorter: &Timings) -> bool {
    longer.measured().any(|(long_size, long)| {
        shorter.measured().any(|(short_size, short)| {
            // The medians are logarithms of times.
            short_size <= long_size && long.median > short.median + MAX_REPEAT_RATIO.ln()
        })
    })
}

/// Turns a size's measured duration into a floor (a time that the job takes at least) if it rests on a single run of
/// unknown outcome, which may have died early. The largest measured size is left alone, and so is a size where both it
/// and the largest have SM activity to check the run by. Other metrics are not changed.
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
    if run.outcome != Outcome::Timeout || run.is_trial_or_unstarted() {
        return None;
    }
    run.duration_s.get().or(run.time_limit_s.get())
}

/// Returns the duration of a run that does not state its `work`. Any other run, or one without a duration, counts only
/// if it timed out and is no trial, and then gives the time at which it was cut off. None otherwise.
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
    /// Chooses the amount of work that durations are scaled to: what `--work` `asked` for, or else the usual work of
    /// the latest runs, or else 1 if no run states its work. `trials_only` is set if nothing was asked and no run other
    /// than a trial states its work.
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
            trials_only: runs.iter().all(|run| run.is_trial_or_unstarted()),
        }
    }

    /// Returns the seconds that a run would have taken for this amount of work, from its duration and its own `work`.
    /// If it lacks either and `--work` was given, its throughput is used. Without `--work`, such a run counts only if
    /// it timed out and some real run states its work. None in every other case.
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
