//! The advice and the plan, as metrics.

use itertools::Itertools;

use crate::{
    model::{Site, plan::Plan},
    prometheus::page::{Family, Metrics, labels},
    tuning::codes::Metric,
    usage::DecidedWorkload,
};

const INFO: Family = Family::gauge("migtune_workload_info", "The advice for a workload");
const EXPECTED: Family = Family::gauge(
    "migtune_workload_expected_seconds",
    "Expected time of a run on the advised profile",
);
const BOUND: Family = Family::gauge(
    "migtune_workload_bound_seconds",
    "Pessimistic time of a run on the advised profile",
);
const TARGET: Family = Family::gauge(
    "migtune_workload_target_seconds",
    "The tightest time target",
);
const SLOWDOWN: Family = Family::gauge(
    "migtune_workload_expected_slowdown_ratio",
    "Expected slowdown on the advised profile",
);
const SLOWDOWN_TARGET: Family = Family::gauge(
    "migtune_workload_target_slowdown_ratio",
    "The most slowdown that the target allows",
);
const SAVING: Family = Family::gauge(
    "migtune_workload_saving_gpu_seconds",
    "GPU time that the Action would have freed; may be negative",
);
const SAVING_COST: Family = Family::gauge(
    "migtune_workload_saving_cost",
    "The same at the price given, in its currency",
);
const HELD: Family = Family::gauge(
    "migtune_workload_held_gpu_seconds",
    "GPU time held by the recorded runs",
);
const IDLE: Family = Family::gauge(
    "migtune_workload_idle_gpu_seconds",
    "The part of the GPU time held that was idle",
);
const LAST_RUN: Family = Family::gauge(
    "migtune_workload_last_run_timestamp_seconds",
    "When the workload was last seen running",
);
const OMITTED: Family = Family::gauge(
    "migtune_workloads_omitted",
    "Workloads left off this page by the cap",
);
const CAP: Family = Family::gauge(
    "migtune_workloads_cap",
    "The most workloads, and the most planned GPUs, on this page",
);
const SIMULATED: Family = Family::gauge(
    "migtune_simulated",
    "1 if everything on this page is simulated",
);
const SITE_SEEN: Family = Family::gauge(
    "migtune_site_seen_timestamp_seconds",
    "When the site was listed or last seen",
);
const PLAN_GPUS: Family = Family::gauge("migtune_plan_gpus", "GPUs in the proposal, by state");
const PLAN_OPTIMAL: Family = Family::gauge(
    "migtune_plan_optimal",
    "1 if the proposal is proved optimal",
);
const PLAN_INSTANCES: Family = Family::gauge(
    "migtune_plan_instances",
    "Instances in the proposal, spares included",
);
const PLAN_LAYOUT: Family = Family::gauge(
    "migtune_plan_layout_info",
    "A GPU's layout today and in the proposal",
);

fn add_workload(page: &mut Metrics, decided: &DecidedWorkload) {
    let (advice, advised) = (decided.advice(), decided.candidate());
    let named = labels(
        &[],
        &[("workload", &advice.workload), ("gpu_model", &advice.gpu)],
    );
    let facts = [
        ("action", decided.action.kind.name()),
        ("current_profile", &advice.current_profile),
        (
            "advised_profile",
            advised.map_or("", |slice| &slice.profile),
        ),
        ("verdict", advice.verdict.name()),
        ("basis", advised.map_or("", |slice| slice.basis.name())),
        (
            "reason",
            decided
                .action_reason()
                .as_ref()
                .or(advice.main_reason())
                .map_or("", |reason| reason.code),
        ),
        ("kind", advice.kind.name()),
        ("firm", if advice.firm { "true" } else { "false" }),
    ];
    page.add(INFO, &labels(&named, &facts), 1.0);
    let timed = advised.filter(|_| advice.metric == Metric::DurationS);
    let limit = |metric| {
        advice
            .targets
            .iter()
            .filter(|limit| limit.metric == metric)
            .map(|limit| limit.limit)
            .reduce(f64::min)
    };
    let seconds = |hours: Option<f64>| hours.map(|hours| hours * 3600.0);
    for (family, value) in [
        (EXPECTED, timed.map(|slice| slice.estimate)),
        (BOUND, timed.map(|slice| slice.bound_for_target)),
        (TARGET, limit(Metric::DurationS)),
        (SLOWDOWN, advised.map(|slice| slice.slowdown)),
        (SLOWDOWN_TARGET, limit(Metric::Slowdown)),
        (
            SAVING,
            seconds(decided.hours.now.map(|_| decided.savable())),
        ),
        (SAVING_COST, decided.shown_action().cost),
        (HELD, seconds(decided.hours.all)),
        (IDLE, seconds(decided.hours.idle)),
        (
            LAST_RUN,
            decided
                .sized
                .demand
                .last_run_at
                .map(|millis| millis as f64 / 1000.0),
        ),
    ] {
        page.add(family, &named, value);
    }
}

/// Under the cap, targets at risk come first, and then the largest savings.
pub(super) fn workloads(all: &[DecidedWorkload], cap: usize, simulated: bool) -> Metrics {
    let (mut page, none) = (Metrics::default(), labels(&[], &[]));
    let in_order = all.iter().sorted_by(|a, b| a.by_importance(b));
    in_order
        .take(cap)
        .for_each(|decided| add_workload(&mut page, decided));
    page.add(OMITTED, &none, all.len().saturating_sub(cap) as f64);
    page.add(CAP, &none, cap as f64);
    page.add(SIMULATED, &none, f64::from(simulated));
    page
}

pub(super) fn plan(plan: &Plan, cap: usize) -> Metrics {
    let mut page = Metrics::default();
    for (state, count) in [
        ("all", plan.gpus().count()),
        ("used", plan.gpus_used),
        ("changed", plan.gpus_changed),
        ("missing", plan.more_gpus_needed),
    ] {
        page.add(PLAN_GPUS, &labels(&[], &[("state", state)]), count as f64);
    }
    page.add(PLAN_OPTIMAL, &labels(&[], &[]), f64::from(plan.optimal));
    let instances = plan.gpus().flat_map(|gpu| {
        gpu.profiles()
            .into_iter()
            .map(|profile| (gpu.model.as_str(), profile))
    });
    for (count, (model, profile)) in instances.sorted().dedup_with_count() {
        page.add(
            PLAN_INSTANCES,
            &labels(&[], &[("gpu_model", model), ("profile", profile)]),
            count as f64,
        );
    }
    let gpus = plan
        .nodes
        .iter()
        .flat_map(|node| node.gpus.iter().map(move |gpu| (node, gpu)));
    for (node, gpu) in gpus.sorted_by_key(|(_, gpu)| !gpu.changed).take(cap) {
        let [today, proposed] =
            [gpu.todays_profiles(), gpu.profiles()].map(|profiles| profiles.join(" "));
        let (index, changed) = (gpu.index.to_string(), gpu.changed.to_string());
        let facts = [
            ("node", &node.name),
            ("gpu_index", &index),
            ("gpu_model", &gpu.model),
            ("today", &today),
            ("proposed", &proposed),
            ("changed", &changed),
        ];
        page.add(
            PLAN_LAYOUT,
            &labels(&[], &facts.map(|(name, value)| (name, value.as_str()))),
            1.0,
        );
    }
    page
}

pub(super) fn site(site: &Site) -> Metrics {
    let (mut page, seen_at) = (
        Metrics::default(),
        site.listing.seen_at.filter(|_| site.is_known()),
    );
    page.add(
        SITE_SEEN,
        &labels(&[], &[]),
        seen_at.map(|millis| millis as f64 / 1000.0),
    );
    page
}
