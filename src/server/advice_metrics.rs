//! The advice, the plan and the site, as metrics. A value that is unknown has no series, and must never become 0.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    model::{Site, codes::Metric, period::HOUR, plan::Plan},
    prometheus::page::{MetricFamily, MetricSamples, labels},
    report::{action::by_importance, reasons::main_reason},
    usage::{By, DecidedWorkload},
};

const INFO: MetricFamily =
    MetricFamily::gauge("migtune_workload_info", "The advice for a workload");
const EXPECTED: MetricFamily = MetricFamily::gauge(
    "migtune_workload_expected_seconds",
    "Expected time of a run on the advised profile",
);
const BOUND: MetricFamily = MetricFamily::gauge(
    "migtune_workload_bound_seconds",
    "Pessimistic time of a run on the advised profile",
);
const TARGET: MetricFamily = MetricFamily::gauge(
    "migtune_workload_target_seconds",
    "The tightest time target",
);
const SLOWDOWN: MetricFamily = MetricFamily::gauge(
    "migtune_workload_expected_slowdown_ratio",
    "Expected slowdown on the advised profile",
);
const SLOWDOWN_TARGET: MetricFamily = MetricFamily::gauge(
    "migtune_workload_target_slowdown_ratio",
    "The most slowdown that the target allows",
);
const SAVING: MetricFamily = MetricFamily::gauge(
    "migtune_workload_saving_gpu_seconds",
    "GPU time that the Action would have freed; may be negative",
);
const SAVING_COST: MetricFamily = MetricFamily::gauge(
    "migtune_workload_saving_cost",
    "The same at the price given, in its currency",
);
const HELD: MetricFamily = MetricFamily::gauge(
    "migtune_workload_held_gpu_seconds",
    "GPU time held by the recorded runs",
);
const IDLE: MetricFamily = MetricFamily::gauge(
    "migtune_workload_idle_gpu_seconds",
    "The part of the GPU time held that was idle",
);
const LAST_RUN: MetricFamily = MetricFamily::gauge(
    "migtune_workload_last_run_timestamp_seconds",
    "When the workload was last seen running",
);
const OMITTED: MetricFamily = MetricFamily::gauge(
    "migtune_workloads_omitted",
    "Workloads left off this page by the cap",
);
const CAP: MetricFamily = MetricFamily::gauge(
    "migtune_workloads_cap",
    "The most workloads, and the most planned GPUs, on this page",
);
const SIMULATED: MetricFamily = MetricFamily::gauge(
    "migtune_simulated",
    "1 if everything on this page is simulated",
);
const SITE_SEEN: MetricFamily = MetricFamily::gauge(
    "migtune_site_seen_timestamp_seconds",
    "When the site was listed or last seen",
);
const PLAN_GPUS: MetricFamily =
    MetricFamily::gauge("migtune_plan_gpus", "GPUs in the proposal, by state");
const PLAN_OPTIMAL: MetricFamily = MetricFamily::gauge(
    "migtune_plan_optimal",
    "1 if the proposal is proved optimal",
);
const PLAN_INSTANCES: MetricFamily = MetricFamily::gauge(
    "migtune_plan_instances",
    "Instances in the proposal, spares included",
);
const PLAN_LAYOUT: MetricFamily = MetricFamily::gauge(
    "migtune_plan_layout_info",
    "A GPU's layout today and in the proposal",
);

/// The lowest of a workload's limits on `metric`. None if it has no such target.
fn tightest_limit(decided: &DecidedWorkload, metric: Metric) -> Option<f64> {
    let targets = decided.advice().targets.iter();
    targets
        .filter(|target| target.metric == metric)
        .map(|target| target.limit)
        .reduce(f64::min)
}

fn add_workload(page: &mut MetricSamples, decided: &DecidedWorkload) {
    let advice = decided.advice();
    let advised = decided
        .action
        .profile
        .and_then(|profile| decided.sized.candidate(profile));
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
            main_reason(decided).map_or("", |reason| reason.code()),
        ),
        ("kind", advice.kind.name()),
        ("owner", decided.largest_holder(By::Owner).unwrap_or("")),
        ("team", decided.largest_holder(By::Team).unwrap_or("")),
        ("firm", if advice.firm { "true" } else { "false" }),
    ];
    page.add(INFO, &labels(&named, &facts), 1.0);

    // An estimate is in seconds only for a workload that is judged by its duration.
    if let Some(slice) = advised
        && advice.metric == Metric::DurationS
    {
        page.add(EXPECTED, &named, slice.estimate);
        page.add(BOUND, &named, slice.bound_for_target);
    }
    page.add(TARGET, &named, tightest_limit(decided, Metric::DurationS));
    page.add(SLOWDOWN, &named, advised.map(|slice| slice.slowdown));
    page.add(
        SLOWDOWN_TARGET,
        &named,
        tightest_limit(decided, Metric::Slowdown),
    );

    let hours = decided.hours;
    if hours.now.is_some() || decided.freed().is_some() {
        page.add(SAVING, &named, decided.savable() * HOUR);
    }
    page.add(SAVING_COST, &named, decided.cost_freed());
    page.add(HELD, &named, hours.all.map(|held| held * HOUR));
    page.add(IDLE, &named, hours.idle.map(|idle| idle * HOUR));
    let last_run_at = decided.sized.jobs.last_run_at;
    page.add(
        LAST_RUN,
        &named,
        last_run_at.map(|millis| millis as f64 / 1000.0),
    );
}

/// The series of at most `cap` workloads. Targets at risk come first, and then the largest savings.
pub(super) fn workloads(all: &[DecidedWorkload], cap: usize, simulated: bool) -> MetricSamples {
    let mut page = MetricSamples::default();
    let in_order = all.iter().sorted_by(|a, b| by_importance(a, b));
    for decided in in_order.take(cap) {
        add_workload(&mut page, decided);
    }
    let no_labels = labels(&[], &[]);
    page.add(OMITTED, &no_labels, all.len().saturating_sub(cap) as f64);
    page.add(CAP, &no_labels, cap as f64);
    page.add(SIMULATED, &no_labels, f64::from(simulated));
    page
}

/// A plan's totals, and the layouts of at most `cap` of its GPUs.
pub(super) fn plan(plan: &Plan, cap: usize) -> MetricSamples {
    let mut page = MetricSamples::default();
    for (state, count) in [
        ("all", plan.gpus_planned()),
        ("used", plan.gpus_used),
        ("changed", plan.gpus_changed),
        ("missing", plan.more_gpus_needed),
    ] {
        page.add(PLAN_GPUS, &labels(&[], &[("state", state)]), count as f64);
    }
    page.add(PLAN_OPTIMAL, &labels(&[], &[]), f64::from(plan.optimal));
    add_instance_counts(&mut page, plan);
    add_layouts(&mut page, plan, cap);
    page
}

fn add_instance_counts(page: &mut MetricSamples, plan: &Plan) {
    let mut counts = BTreeMap::<_, usize>::new();
    for gpu in plan.gpus() {
        for profile in gpu.profiles() {
            *counts.entry((gpu.model.as_str(), profile)).or_default() += 1;
        }
    }
    for ((model, profile), count) in counts {
        let named = labels(&[], &[("gpu_model", model), ("profile", profile)]);
        page.add(PLAN_INSTANCES, &named, count as f64);
    }
}

/// The GPUs that change come first, so that the `cap` leaves out the others.
fn add_layouts(page: &mut MetricSamples, plan: &Plan, cap: usize) {
    let gpus = plan
        .nodes
        .iter()
        .flat_map(|node| node.gpus.iter().map(move |gpu| (node, gpu)));
    for (node, gpu) in gpus.sorted_by_key(|(_, gpu)| !gpu.changed).take(cap) {
        let facts = [
            ("node", node.name.as_str()),
            ("gpu_index", &gpu.index.to_string()),
            ("gpu_model", &gpu.model),
            ("today", &gpu.todays_profiles().join(" ")),
            ("proposed", &gpu.profiles().join(" ")),
            ("changed", &gpu.changed.to_string()),
        ];
        page.add(PLAN_LAYOUT, &labels(&[], &facts), 1.0);
    }
}

/// When the site was last listed or seen. There is no series if the site or that time is unknown.
pub(super) fn site(site: &Site) -> MetricSamples {
    let mut page = MetricSamples::default();
    if let Some(seen_at) = site.listing.seen_at
        && site.is_known()
    {
        page.add(SITE_SEEN, &labels(&[], &[]), seen_at as f64 / 1000.0);
    }
    page
}
