//! Decides which limits a workload must meet, and where each came from.

use crate::{
    model::{Kind, Outcome, Target},
    tuning::{
        SizingOptions,
        advice::Limit,
        codes::{Metric, Origin},
        evidence::Evidence,
        forecast::speed::Speed,
        noise::tidy,
        workload::TightestLimit,
    },
};

/// The target of a workload that has none.
const DEFAULT_SLOWDOWN: f64 = 1.25;
/// That of a session, over its whole time.
const SESSION_SLOWDOWN: f64 = 2.0;

pub(crate) struct Targets {
    pub limits: Vec<Limit>,
    /// Limits on a metric that no run measured.
    pub unmeasurable: Vec<Limit>,
}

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

/// The limits of the first source that sets any.
fn highest_ranked(
    evidence: &Evidence,
    from_file: Option<&Target>,
    options: &SizingOptions,
) -> Vec<Limit> {
    let of_job = Target {
        max_duration_s: evidence.latest(|run| run.target_s.get()),
        ..Target::default()
    };
    let by_rank = [
        (
            options.target_is_specific.then_some(&options.target),
            Origin::Request,
        ),
        (Some(&of_job), Origin::Job),
        (from_file, Origin::TargetsFile),
        (Some(&options.target), Origin::Flags),
    ];
    let mut each = by_rank
        .into_iter()
        .filter_map(|(target, origin)| Some(limits(target?, origin)));
    each.find(|limits| !limits.is_empty()).unwrap_or_default()
}

/// The latest time limit, as a limit on the length of any of its jobs.
fn latest_time_limit(evidence: &Evidence, speed: &Speed) -> Option<Limit> {
    let cut_off_at = || {
        evidence.latest(|run| {
            run.duration_s
                .get()
                .filter(|_| speed.never_finished && run.outcome == Outcome::Timeout)
        })
    };
    let limit = evidence
        .latest(|run| run.time_limit_s.get())
        .or_else(cut_off_at)?;
    Some(Limit {
        metric: Metric::DurationS,
        limit,
        origin: Origin::TimeLimit,
    })
}

/// The slowdown at which the run that came nearest to its own time limit would have reached it.
fn tightest_time_limit(tightest: TightestLimit, speed: &Speed) -> Limit {
    let there = &speed.slowdown.estimates[tightest.size];
    // The size on which every run ended in time always passes.
    let limit = (there.median.exp() * tightest.margin).max(there.bound.exp());
    Limit {
        metric: Metric::Slowdown,
        limit: tidy(limit),
        origin: Origin::TimeLimit,
    }
}

/// One length can be held against one limit. Jobs with limits of their own, or with several attempts, need a slowdown.
fn time_limits(evidence: &Evidence, speed: &Speed, options: &SizingOptions) -> Vec<Limit> {
    let of_length = latest_time_limit(evidence, speed);
    // With --work, the runs were shorter than the real job.
    let Some(tightest) = evidence
        .traits
        .tightest_limit
        .filter(|_| options.work.is_none())
    else {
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

fn burst_limit(from_file: Option<&Target>) -> Option<Limit> {
    Some(Limit {
        metric: Metric::BurstSlowdown,
        limit: from_file?.max_burst_slowdown?,
        origin: Origin::TargetsFile,
    })
}

impl Targets {
    pub fn new(
        evidence: &Evidence,
        speed: &Speed,
        from_file: Option<&Target>,
        options: &SizingOptions,
    ) -> Self {
        let checkable = |limit: &Limit| {
            speed.of(limit.metric).is_some()
                || (limit.metric == Metric::DurationS && speed.never_finished)
        };
        let (mut found, unmeasurable): (Vec<_>, Vec<_>) =
            highest_ranked(evidence, from_file, options)
                .into_iter()
                .partition(checkable);
        // A target that cannot be checked must not leave the job free to slow down.
        let is_unguarded = found.is_empty() || !unmeasurable.is_empty();
        if is_unguarded && found.iter().all(|limit| limit.metric != Metric::Slowdown) {
            let limit = if evidence.traits.kind == Kind::Session {
                SESSION_SLOWDOWN
            } else {
                DEFAULT_SLOWDOWN
            };
            found.push(Limit {
                metric: Metric::Slowdown,
                limit,
                origin: Origin::Default,
            });
        }
        found.extend(
            time_limits(evidence, speed, options)
                .into_iter()
                .chain(burst_limit(from_file))
                .filter(checkable),
        );
        Self {
            limits: found,
            unmeasurable,
        }
    }
}

impl Limit {
    /// Whether a job that goes over it is killed, or misses a deadline or a service level. A slowdown is only a preference.
    pub(crate) fn is_hard(&self) -> bool {
        self.origin == Origin::TimeLimit || !self.metric.is_ratio()
    }

    /// How far a value is over this limit, as a factor. 1 or less meets it.
    pub(crate) fn excess(&self, value: f64) -> f64 {
        if self.metric == Metric::Throughput {
            self.limit / value
        } else {
            value / self.limit
        }
    }
}
