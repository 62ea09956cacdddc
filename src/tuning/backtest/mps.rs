//! Holds the throughputs that are estimated for MPS against those that were measured. It knows nothing of time-slicing.

use itertools::Itertools;
use serde::Serialize;

use crate::{
    hardware::ProfileId,
    model::{Run, Setting, Sharing, codes::Metric},
    tuning::{
        SizingOptions, Sorted, Tuner,
        assessment::{Assessment, sharing},
        by_setting,
        evidence::Evidence,
    },
};

/// How well throughputs under MPS were estimated from one client's runs.
#[derive(Debug, Serialize)]
pub(crate) struct MpsScore {
    pub cases: usize,
    /// The part of the estimates that were above their measurement.
    pub too_high: f64,
    pub median_error: f64,
}

impl MpsScore {
    /// Sums up relative `errors` (estimate / measured - 1): their count, the fraction above 0 and their median size.
    /// None if there are none.
    pub(super) fn of(errors: &[f64]) -> Option<Self> {
        let median_error = Sorted::new(errors.iter().map(|error| error.abs()))?.median();
        let too_high = errors.iter().filter(|error| **error > 0.0).count();
        Some(Self {
            cases: errors.len(),
            too_high: too_high as f64 / errors.len() as f64,
            median_error,
        })
    }
}

/// Returns the relative error (estimate / measured - 1) for each setting and profile on which one workload's throughput
/// under MPS was measured, and can also be estimated from one client's runs.
pub(super) fn errors(tuner: &Tuner, runs: &[&Run]) -> Vec<f64> {
    let gpu = &tuner.gpu;
    let options = SizingOptions::default();
    let of_each_setting = by_setting(runs)
        .iter()
        .map(|(setting, runs)| Evidence::of_setting(gpu, runs, *setting, gpu.smallest()))
        .collect_vec();
    let all = of_each_setting
        .iter()
        .map(|evidence| Assessment::new(evidence, &tuner.curves, None, &options))
        .collect_vec();

    let mut errors = Vec::new();
    for shared in &all {
        if shared.evidence.setting.sharing == Some(Sharing::Mps) {
            let profiles = shared.profiles();
            errors.extend(profiles.filter_map(|profile| error_on(profile, shared, &all)));
        }
    }
    errors
}

/// Estimates the throughput of the `shared` MPS setting on a profile from one client's runs at the same batch size, and
/// returns the relative error (estimate / measured - 1). None if either setting's throughput was not measured there.
fn error_on(profile: ProfileId, shared: &Assessment, all: &[Assessment]) -> Option<f64> {
    let setting = shared.evidence.setting;
    let with_one_client = Setting {
        clients: 1,
        sharing: None,
        ..setting
    };
    let alone = all
        .iter()
        .find(|assessment| assessment.evidence.setting == with_one_client)?;
    let busy = sharing::with_contention(sharing::busy_by_throughput(all, alone, profile)?);
    let estimated_slowdown = sharing::mps_slowdown(setting.clients, busy);
    let measured = shared.measured(Metric::Throughput, profile)?;
    let of_one_client = alone.estimate(Metric::Throughput, profile)?;
    Some((measured.median - of_one_client.median - estimated_slowdown.ln()).exp_m1())
}
