//! For a service measured at several settings: the profile, batch size, clients and replicas, chosen together.

use itertools::Itertools;

use super::Assessment;
use crate::{
    hardware::ProfileId,
    model::Setting,
    tuning::{
        advice::{Service, ServiceOption},
        codes::{Memory, Metric},
    },
};

/// The best measured setting on each profile, from one assessment for each setting.
pub(crate) fn service(assessments: &[Assessment], rate: Option<f64>) -> Service {
    let allowed = assessments.iter().filter(|assessment| {
        assessment.evidence.setting.clients == 1
            || assessment
                .evidence
                .setting
                .sharing
                .is_some_and(|way| assessment.options.allow_sharing.contains(&way))
    });
    let options = allowed.flat_map(|assessment| {
        assessment
            .listed
            .iter()
            .filter_map(move |profile| Some((*profile, option(assessment, *profile, rate)?)))
    });
    let lighter =
        |option: &ServiceOption| std::cmp::Reverse((option.setting.clients, option.setting));
    let best = options.into_grouping_map().max_by(|_, a, b| {
        a.throughput_bound
            .total_cmp(&b.throughput_bound)
            .then(lighter(a).cmp(&lighter(b)))
    });
    Service {
        rate,
        options: best
            .into_iter()
            .sorted_by_key(|(profile, _)| *profile)
            .map(|(_, option)| option)
            .collect(),
        triton_config: None,
    }
}

fn option(assessment: &Assessment, profile: ProfileId, rate: Option<f64>) -> Option<ServiceOption> {
    let (setting, slice) = (assessment.evidence.setting, assessment.profile(profile));
    let measured = |metric| assessment.measured(metric, profile);
    let throughput = measured(Metric::Throughput)?;
    let limits_measured = assessment
        .targets
        .limits
        .iter()
        .all(|limit| measured(limit.metric).is_some())
        && assessment.targets.unmeasurable.is_empty();
    if !(limits_measured
        && assessment.qualifies(profile)
        && assessment.memory.verdicts[profile] == Memory::Fits
        && assessment.is_offered(profile))
    {
        return None;
    }
    let of_all_clients = |log| Metric::Throughput.of_log(log) * f64::from(setting.clients);
    let cost_of_neighbours = if rate.is_some() {
        assessment.cost_of_neighbours(profile)
    } else {
        0.0
    };
    let throughput_bound = of_all_clients(throughput.bound + cost_of_neighbours);
    Some(ServiceOption {
        profile: slice.name.to_string(),
        setting,
        throughput: of_all_clients(throughput.median),
        throughput_bound,
        latency_ms: measured(Metric::LatencyMs)
            .map(|latency| Metric::LatencyMs.of_log(latency.median)),
        instances_per_gpu: slice.max,
        throughput_per_gpu: of_all_clients(throughput.median) * f64::from(slice.max),
        replicas: rate.map(|rate| (rate / throughput_bound).ceil() as u64),
        gpus: rate.map(|rate| (rate / throughput_bound).ceil() * slice.share),
    })
}

impl Service {
    /// The one profile whose replicas take the least of a GPU. A plan can do better by mixing profiles.
    pub(crate) fn cheapest(&self) -> Option<&ServiceOption> {
        self.options
            .iter()
            .filter_map(|option| Some((option, option.gpus?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(option, _)| option)
    }
}

/// The lines of a Triton model's config.pbtxt.
pub(crate) fn triton_config(setting: Setting) -> Option<String> {
    let (batch, count) = (setting.batch_size?, setting.clients);
    Some(format!(
        "max_batch_size: {batch}\ndynamic_batching {{ }}\ninstance_group [ {{ count: {count}, kind: KIND_GPU }} ]"
    ))
}
