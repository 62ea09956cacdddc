//! Decides which limits a workload must meet, and where each came from. It knows nothing of profiles to choose.

use crate::{
    model::{
        Kind, Outcome, Run, Target,
        codes::{Metric, Origin},
        limit::Limit,
        rounding::tidy,
    },
    tuning::{
        SizingOptions, evidence::Evidence, forecast::speed::SpeedForecast, workload::TightestLimit,
    },
};

/// The target of a workload that has none.
const DEFAULT_SLOWDOWN: f64 = 1.25;
/// The default target of a session, over its whole time.
const SESSION_SLOWDOWN: f64 = 2.0;

/// The limits of one workload.
pub(crate) struct Targets {
    pub limits: Vec<Limit>,
    /// Limits on a metric that no run measured.
    pub unmeasurable: Vec<Limit>,
}

/// Returns a limit for each of duration, throughput, latency and slowdown that the `target` sets, marked with its
/// `origin`.
fn limits(target: &Target, origin: Origin) -> Vec<Limit> {
    let each = [
        (Metric::DurationS, target.max_duration_s),
        (Metric::Throughput, target.min_throughput),
        (Metric::LatencyMs, target.max_latency_ms),
        (Metric::Slowdown, target.max_slowdown),
    ];
    each.into_iter()
        .filter_map(|(metric, limit)| {
            Some(Limit {
                metric,
                limit: limit?,
                origin,
            })
        })
        .collect()
}

/// Returns the target that the workload's latest job gave itself. None if that job gave none, since an earlier job's
/// target was only that job's. A trial without a target is passed over.
pub(crate) fn target_of_latest_job(evidence: &Evidence) -> Option<f64> {
    let seconds = evidence.latest(|run| match run.target_s.get() {
        Some(seconds) => Some(seconds),
        None if run.is_trial_or_unstarted() => None,
        None => Some(f64::INFINITY),
    })?;
    seconds.is_finite().then_some(seconds)
}

/// Returns the limits of the first of these sources that sets any: a target given for this very workload, the latest
/// job's own, the targets file, and the general flags. Empty if none does.
fn highest_ranked_limits(
    evidence: &Evidence,
    from_file: Option<&Target>,
    options: &SizingOptions,
) -> Vec<Limit> {
    let of_job = Target {
        max_duration_s: target_of_latest_job(evidence),
        ..Target::default()
    };
    let mut by_rank = Vec::new();
    if options.target_is_specific {
        by_rank.push((&options.target, Origin::Request));
    }
    by_rank.push((&of_job, Origin::Job));
    if let Some(target) = from_file {
        by_rank.push((target, Origin::TargetsFile));
    }
    by_rank.push((&options.target, Origin::Flags));

    for (target, origin) in by_rank {
        let limits = limits(target, origin);
        if !limits.is_empty() {
            return limits;
        }
    }
    Vec::new()
}

/// Returns the duration of a run that hit its time limit. None for any other run, or if the duration is unknown.
fn cut_off_after(run: &Run) -> Option<f64> {
    if run.outcome != Outcome::Timeout {
        return None;
    }
    run.duration_s.get()
}

/// Returns the latest run's time limit, as a limit on duration. If no run records a limit and none ever finished, the
/// duration of the latest timeout is used. None if there is neither.
fn latest_time_limit(evidence: &Evidence, speed: &SpeedForecast) -> Option<Limit> {
    let mut limit = evidence.latest(|run| run.time_limit_s.get());
    if limit.is_none() && speed.never_finished {
        limit = evidence.latest(cut_off_after);
    }
    Some(Limit {
        metric: Metric::DurationS,
        limit: limit?,
        origin: Origin::TimeLimit,
    })
}

/// Returns the scheduler's time limit as a limit on slowdown: the slowdown at which the run that came nearest to its
/// own time limit would have reached it. The limit is never below the bound on the size that this run had.
fn tightest_time_limit(tightest: TightestLimit, speed: &SpeedForecast) -> Limit {
    let there = &speed.slowdown.estimates[tightest.size];
    // The size on which every run ended in time always passes.
    let limit = (there.median.exp() * tightest.margin).max(there.bound.exp());
    Limit {
        metric: Metric::Slowdown,
        limit: tidy(limit),
        origin: Origin::TimeLimit,
    }
}

/// Returns the limits that keep a job within the scheduler's time limit: one on duration, one on slowdown, or both.
/// Empty if no time limit is known.
///
/// A limit on duration suits only jobs that share one time limit and take one attempt, so other jobs get the limit on
/// slowdown. With `--work`, or if no job has ended within a time limit, there is only the limit on duration.
fn time_limits(evidence: &Evidence, speed: &SpeedForecast, options: &SizingOptions) -> Vec<Limit> {
    let of_length = latest_time_limit(evidence, speed);
    // With --work, the runs were shorter than the real job, so their margins say nothing.
    if options.work.is_some() {
        return Vec::from_iter(of_length);
    }
    let Some(tightest) = evidence.traits.tightest_limit else {
        return Vec::from_iter(of_length);
    };
    let of_slowdown = tightest_time_limit(tightest, speed);
    let has_one_length = tightest.is_one_limit || evidence.just_timed_out();
    if !has_one_length || evidence.traits.takes_several_attempts {
        return vec![of_slowdown];
    }
    let Some(of_length) = of_length else {
        return vec![of_slowdown];
    };
    // The bound on the length leaves out one run in ten, and that run must end in time too.
    let bound = speed
        .of(Metric::DurationS)
        .map(|forecast| forecast.estimates[tightest.size].bound.exp());
    let bound_covers_all = bound.is_some_and(|bound| of_length.limit / bound <= tightest.margin);
    if bound_covers_all {
        vec![of_length]
    } else {
        vec![of_length, of_slowdown]
    }
}

/// Returns the targets file's limit on how much slower a session's or a service's bursts of work may get. None if the
/// workload has no entry in that file, or the entry sets no such limit.
fn burst_limit(from_file: Option<&Target>) -> Option<Limit> {
    Some(Limit {
        metric: Metric::BurstSlowdown,
        limit: from_file?.max_burst_slowdown?,
        origin: Origin::TargetsFile,
    })
}

/// Returns the limit on slowdown for a workload that has no target that can be checked. A session gets a looser one.
fn default_limit(kind: Kind) -> Limit {
    let limit = if kind == Kind::Session {
        SESSION_SLOWDOWN
    } else {
        DEFAULT_SLOWDOWN
    };
    Limit {
        metric: Metric::Slowdown,
        limit,
        origin: Origin::Default,
    }
}

impl Targets {
    /// Collects a workload's limits: those of its highest-ranked target, the scheduler's time limit and any limit on
    /// bursts. A limit of the target whose metric no run measured goes into `unmeasurable`. In that case, or without
    /// any target, the default limit on slowdown is added unless the target has its own.
    pub fn new(
        evidence: &Evidence,
        speed: &SpeedForecast,
        from_file: Option<&Target>,
        options: &SizingOptions,
    ) -> Self {
        let can_be_checked = |limit: &Limit| {
            speed.of(limit.metric).is_some()
                || (limit.metric == Metric::DurationS && speed.never_finished)
        };
        let (mut limits, unmeasurable): (Vec<_>, Vec<_>) =
            highest_ranked_limits(evidence, from_file, options)
                .into_iter()
                .partition(can_be_checked);

        // A target that cannot be checked must not leave the job free to slow down.
        let is_unguarded = limits.is_empty() || !unmeasurable.is_empty();
        let limits_slowdown = limits.iter().any(|limit| limit.metric == Metric::Slowdown);
        if is_unguarded && !limits_slowdown {
            limits.push(default_limit(evidence.traits.kind));
        }
        let mut others = time_limits(evidence, speed, options);
        others.extend(burst_limit(from_file));
        limits.extend(others.into_iter().filter(can_be_checked));
        Self {
            limits,
            unmeasurable,
        }
    }
}
