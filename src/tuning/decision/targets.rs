//! Decides which limits a workload must meet, and where each came from.

use crate::{
    model::Target,
    tuning::{
        Options,
        evidence::Evidence,
        forecast::speed::Speed,
        report::{Limit, Metric, Origin},
    },
};

/// The target of a workload that has none.
const DEFAULT_SLOWDOWN: f64 = 1.25;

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

impl Targets {
    pub fn new(evidence: &Evidence, speed: &Speed, from_file: Option<&Target>, options: &Options) -> Self {
        let own = Target { max_duration_s: evidence.latest(|run| run.target_s.get()), ..Target::default() };
        let default = Target { max_slowdown: Some(DEFAULT_SLOWDOWN), ..Target::default() };
        let by_rank = [
            (options.target_is_specific.then_some(&options.target), Origin::Request),
            (Some(&own), Origin::Job),
            (from_file, Origin::TargetsFile),
            (Some(&options.target), Origin::Flags),
        ];
        let first =
            by_rank.into_iter().find_map(|(target, origin)| Some(limits(target.filter(|t| t.limits_speed())?, origin)));
        let checkable = |limit: &Limit| {
            speed.of(limit.metric).is_some() || (limit.metric == Metric::DurationS && speed.never_finished)
        };
        let (mut found, unmeasurable): (Vec<_>, Vec<_>) = first.into_iter().flatten().partition(checkable);
        if found.is_empty() || !unmeasurable.is_empty() {
            // A target that cannot be checked must not leave the job free to slow down.
            if found.iter().all(|limit| limit.metric != Metric::Slowdown) {
                found.extend(limits(&default, Origin::Default));
            }
        }
        let time_limit = evidence.latest(|run| run.time_limit_s.get());
        found.extend(
            time_limit
                .map(|limit| Limit { metric: Metric::DurationS, limit, origin: Origin::TimeLimit })
                .filter(checkable),
        );
        Self { limits: found, unmeasurable }
    }
}

impl Limit {
    /// How far a value is over this limit, as a factor. 1 or less meets it.
    pub(crate) fn excess(&self, value: f64) -> f64 {
        if self.metric == Metric::Throughput { self.limit / value } else { value / self.limit }
    }
}
