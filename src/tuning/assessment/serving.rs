//! For a service measured at several settings: the profile, batch size, clients and replicas, chosen together.
//! It goes by measurements alone, and estimates nothing.

use std::{cmp::Ordering, collections::BTreeMap};

use super::Assessment;
use crate::{
    hardware::ProfileId,
    model::{
        Setting,
        codes::{Memory, Metric},
    },
    tuning::advice::{Service, ServiceOption},
};

/// Returns, for each profile, the allowed setting with the most measured throughput within the target. `assessments`
/// has one entry for each setting, and a profile on which none is proven is left out. Replicas are counted only if
/// there is a `rate` to serve. The caller fills in `triton_config`.
pub(crate) fn service(assessments: &[Assessment], rate: Option<f64>) -> Service {
    let mut best = BTreeMap::<ProfileId, ServiceOption>::new();
    for assessment in assessments.iter().filter(|each| is_setting_allowed(each)) {
        for profile in assessment.profiles() {
            let Some(option) = option_on(assessment, profile, rate) else {
                continue;
            };
            let is_best_so_far = match best.get(&profile) {
                Some(other) => by_merit(&option, other).is_ge(),
                None => true,
            };
            if is_best_so_far {
                best.insert(profile, option);
            }
        }
    }
    Service {
        rate,
        options: best.into_values().collect(),
        triton_config: None,
    }
}

/// Whether the assessment's setting may be advised: it has one client, or its clients share in a way that
/// `--allow-sharing` names. False for several clients whose way of sharing is unknown.
fn is_setting_allowed(assessment: &Assessment) -> bool {
    let setting = assessment.evidence.setting;
    let allowed = &assessment.options.allow_sharing;
    setting.clients == 1
        || setting
            .sharing
            .is_some_and(|sharing| allowed.contains(&sharing))
}

/// Orders two options so that the better is the greater: the higher bound on throughput, then fewer clients, then the
/// lighter setting.
fn by_merit(a: &ServiceOption, b: &ServiceOption) -> Ordering {
    a.throughput_bound
        .total_cmp(&b.throughput_bound)
        .then(b.setting.clients.cmp(&a.setting.clients))
        .then(b.setting.cmp(&a.setting))
}

/// Whether runs on a profile show that it meets every limit and has the memory. A limit that was not measured there fails.
fn is_proven(assessment: &Assessment, profile: ProfileId) -> bool {
    let targets = &assessment.targets;
    let is_measured = |metric| assessment.measured(metric, profile).is_some();
    targets.unmeasurable.is_empty()
        && targets.limits.iter().all(|limit| is_measured(limit.metric))
        && assessment.qualifies(profile)
        && assessment.memory.verdicts[profile] == Memory::Fits
}

/// Returns the throughput and latency of the assessment's setting on a profile and, if there is a `rate` to serve, the
/// replicas that it needs. None unless the profile is allowed, its throughput was measured, and runs there prove that
/// it meets the target.
fn option_on(
    assessment: &Assessment,
    profile: ProfileId,
    rate: Option<f64>,
) -> Option<ServiceOption> {
    let throughput = assessment.measured(Metric::Throughput, profile)?;
    if !is_proven(assessment, profile) || !assessment.is_allowed(profile) {
        return None;
    }
    let setting = assessment.evidence.setting;
    let slice = assessment.profile(profile);
    let of_all_clients = |log| Metric::Throughput.of_log(log) * f64::from(setting.clients);
    // Replicas that must keep up with a rate will stand beside other busy slices.
    let cost_of_neighbours = if rate.is_some() {
        assessment.cost_of_neighbours(profile)
    } else {
        0.0
    };
    let throughput_bound = of_all_clients(throughput.bound + cost_of_neighbours);
    let latency = assessment.measured(Metric::LatencyMs, profile);
    let replicas = rate.map(|rate| (rate / throughput_bound).ceil());
    Some(ServiceOption {
        profile: slice.name.to_string(),
        setting,
        throughput: of_all_clients(throughput.median),
        throughput_bound,
        latency_ms: latency.map(|latency| Metric::LatencyMs.of_log(latency.median)),
        instances_per_gpu: slice.max,
        throughput_per_gpu: of_all_clients(throughput.median) * f64::from(slice.max),
        replicas: replicas.map(|replicas| replicas as u64),
        gpus: replicas.map(|replicas| replicas * slice.share),
    })
}

/// Returns the lines of a Triton model's config.pbtxt for a setting. None for a setting without a batch size.
pub(crate) fn triton_config(setting: Setting) -> Option<String> {
    let batch = setting.batch_size?;
    let count = setting.clients;
    Some(format!(
        "max_batch_size: {batch}\ndynamic_batching {{ }}\ninstance_group [ {{ count: {count}, kind: KIND_GPU }} ]"
    ))
}
