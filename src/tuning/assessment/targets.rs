//! Decides which limits a workload must meet, and where each came from.

use crate::{
    model::{Kind, Outcome, Target},
    tuning::{
        Options,
        advice::Limit,
        codes::{Metric, Origin},
        evidence::Evidence,
        forecast::speed::Speed,
        noise::tidy,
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
    each.into_iter().filter_map(|(metric, limit)| Some(Limit { metric, limit: limit?, origin })).collect()
}

/// The limits of the first source that sets any.
fn highest_ranked(evidence: &Evidence, from_file: Option<&Target>, options: &Options) -> Vec<Limit> {
    let of_job = Target { max_duration_s: evidence.latest(|run| run.target_s.get()), ..Target::default() };
    let by_rank = [
        (options.target_is_specific.then_some(&options.target), Origin::Request),
        (Some(&of_job), Origin::Job),
        (from_file, Origin::TargetsFile),
        (Some(&options.target), Origin::Flags),
    ];
    let mut each = by_rank.into_iter().filter_map(|(target, origin)| Some(limits(target?, origin)));
    each.find(|limits| !limits.is_empty()).unwrap_or_default()
}

/// A scheduler limits each attempt, so for a job that takes several it limits how much slower the last may get.
fn time_limit(evidence: &Evidence, speed: &Speed) -> Option<Limit> {
    let cut_off_at = || {
        evidence.latest(|run| run.duration_s.get().filter(|_| speed.never_finished && run.outcome == Outcome::Timeout))
    };
    let limit = evidence.latest(|run| run.time_limit_s.get()).or_else(cut_off_at)?;
    let Some(longest) = evidence.traits.longest_last_attempt_s else {
        return Some(Limit { metric: Metric::DurationS, limit, origin: Origin::TimeLimit });
    };
    let today = speed.slowdown.estimates[evidence.current_size()].bound.exp();
    Some(Limit { metric: Metric::Slowdown, limit: tidy(today * (limit / longest).max(1.0)), origin: Origin::TimeLimit })
}

fn burst_limit(from_file: Option<&Target>) -> Option<Limit> {
    Some(Limit { metric: Metric::BurstSlowdown, limit: from_file?.max_burst_slowdown?, origin: Origin::TargetsFile })
}

impl Targets {
    pub fn new(evidence: &Evidence, speed: &Speed, from_file: Option<&Target>, options: &Options) -> Self {
        let checkable = |limit: &Limit| {
            speed.of(limit.metric).is_some() || (limit.metric == Metric::DurationS && speed.never_finished)
        };
        let (mut found, unmeasurable): (Vec<_>, Vec<_>) =
            highest_ranked(evidence, from_file, options).into_iter().partition(checkable);
        // A target that cannot be checked must not leave the job free to slow down.
        let is_unguarded = found.is_empty() || !unmeasurable.is_empty();
        if is_unguarded && found.iter().all(|limit| limit.metric != Metric::Slowdown) {
            let limit = if evidence.traits.kind == Kind::Session { SESSION_SLOWDOWN } else { DEFAULT_SLOWDOWN };
            found.push(Limit { metric: Metric::Slowdown, limit, origin: Origin::Default });
        }
        found.extend(time_limit(evidence, speed).into_iter().chain(burst_limit(from_file)).filter(checkable));
        Self { limits: found, unmeasurable }
    }
}

impl Limit {
    /// How far a value is over this limit, as a factor. 1 or less meets it.
    pub(crate) fn excess(&self, value: f64) -> f64 {
        if self.metric == Metric::Throughput { self.limit / value } else { value / self.limit }
    }
}
