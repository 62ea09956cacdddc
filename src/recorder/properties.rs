//! Hours are conserved, from series to advice, on any made-up cluster.

use itertools::Itertools;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::tests::{MINUTE, engine, record, series};
use crate::{
    advisor::{Advisor, Query},
    model::{Period, Run},
    prometheus::Series,
};

const GPUS: usize = 2;

/// A pod that holds some GPUs for some minutes. Pods that overlap on a GPU are time-sliced.
#[derive(Debug, Clone)]
struct MadeUpPod {
    gpus: Vec<usize>,
    minutes: std::ops::Range<i64>,
    /// Whether the pod began long before monitoring did.
    is_old: bool,
}

prop_compose! {
    fn pod()(
        gpus in proptest::sample::subsequence((0..GPUS).collect_vec(), 1..=GPUS),
        start in prop_oneof![Just(0_i64), 0..600_i64],
        length in 15..600_i64,
        is_old: bool,
    ) -> MadeUpPod {
        MadeUpPod { gpus, minutes: start..start + length, is_old: is_old && start == 0 }
    }
}

fn series_of(number: usize, pod: &MadeUpPod) -> Vec<Series> {
    let name = format!(r#"namespace="ml",pod="job{number}""#);
    let while_held = |value: f64| move |minute| pod.minutes.contains(&minute).then_some(value);
    let on_gpu = |gpu| {
        engine(
            &format!(r#"UUID="GPU-{gpu}",modelName="NVIDIA A100-SXM4-40GB",{name}"#),
            while_held(0.1),
        )
    };
    let started_s = if pod.is_old {
        -180.0 * 86_400.0
    } else {
        60.0 * pod.minutes.start as f64
    };
    pod.gpus
        .iter()
        .map(on_gpu)
        .chain([series("kube_pod_start_time", &name, while_held(started_s))])
        .collect()
}

fn runs_of(pods: &[MadeUpPod]) -> Vec<Run> {
    record(
        &pods
            .iter()
            .enumerate()
            .flat_map(|(number, pod)| series_of(number, pod))
            .collect_vec(),
        500,
    )
}

fn hours_held(runs: &[Run], from_minute: i64, to_minute: i64) -> f64 {
    let period = Period {
        since: Some(from_minute * MINUTE),
        until: Some(to_minute * MINUTE),
    };
    let report = Advisor::default()
        .advise(
            runs.iter().cloned().collect(),
            &Query {
                period,
                ..Query::default()
            },
        )
        .unwrap();
    report
        .iter()
        .filter_map(|workload| workload.hours.all)
        .sum()
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn hours_never_exceed_the_devices_time(pods in prop::collection::vec(pod(), 1..6), from in 0..600_i64, length in 1..900_i64) {
        let held = hours_held(&runs_of(&pods), from, from + length);
        prop_assert!(held <= GPUS as f64 * length as f64 / 60.0 + 1e-6, "{held}");
    }

    #[test]
    fn splitting_a_period_changes_no_sum(pods in prop::collection::vec(pod(), 1..6), split in 1..1200_i64) {
        let runs = runs_of(&pods);
        let whole = hours_held(&runs, 0, 1200);
        let parts = hours_held(&runs, 0, split) + hours_held(&runs, split, 1200);
        prop_assert!(whole > 0.0 && (whole - parts).abs() < 1e-6, "{whole} {parts}");
    }
}
