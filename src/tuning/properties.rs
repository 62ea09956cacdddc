//! What must hold for any history. The runs are random, so no test here knows which profile is right.

use itertools::Itertools;
use proptest::{
    option::weighted,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{advice::Advice, tests::A100, *};
use crate::model::{
    Outcome,
    codes::{Basis, Metric, Verdict},
    period::DAY_MS,
};

prop_compose! {
    fn any_run()(
        profile in 0..A100.gpu.profiles.len(),
        seconds in weighted(0.9, prop_oneof![90.0..130.0, 10.0..900.0]),
        (throughput, work) in (weighted(0.2, 1.0..9.0), weighted(0.1, 1.0..3.0)),
        (sm, engine, dram) in (weighted(0.4, 0.0..1.0), weighted(0.4, 0.0..1.0), weighted(0.3, 0.0..0.5)),
        peak in weighted(0.7, prop_oneof![4 => 100.0..4000.0, 1 => 100.0..40_000.0]),
        outcome in prop_oneof![3 => Just(Outcome::Ok), 1 => proptest::sample::select(&Outcome::ALL[..])],
        (day, batch_size) in (weighted(0.6, 0..6_i64), weighted(0.1, 1..3_u32)),
    ) -> Run {
        Run {
            workload: "w".into(),
            profile: A100.gpu.profiles[profile].name.clone(),
            duration_s: seconds.into(),
            throughput: throughput.into(),
            work: work.into(),
            sm_active: sm.into(),
            gr_engine_active: engine.into(),
            dram_active: dram.into(),
            memory_used_mib: peak.into(),
            started_at: day.map(|day| day * DAY_MS),
            outcome,
            batch_size,
            ..Run::default()
        }
    }
}

/// Half of the histories are short, since a few runs leave the most to guess.
fn any_history() -> impl Strategy<Value = Vec<Run>> {
    prop_oneof![
        prop::collection::vec(any_run(), 1..5),
        prop::collection::vec(any_run(), 1..25)
    ]
}

fn any_history_in_two_orders() -> impl Strategy<Value = (Vec<Run>, Vec<Run>)> {
    any_history().prop_flat_map(|runs| (Just(runs.clone()), Just(runs).prop_shuffle()))
}

/// The metric that a target limits.
fn any_metric() -> impl Strategy<Value = Metric> {
    const METRICS: [Metric; 3] = [Metric::DurationS, Metric::Slowdown, Metric::Throughput];
    (0..3_u8).prop_map(|place| METRICS[usize::from(place)])
}

/// The advice under a limit on one metric. `looseness` runs from 1 to 8 for each of them.
fn advise(runs: &[Run], metric: Metric, looseness: f64, confidence: f64) -> Advice {
    let mut target = Target::default();
    match metric {
        Metric::DurationS => target.max_duration_s = Some(100.0 * looseness),
        Metric::Throughput => target.min_throughput = Some(8.0 / looseness),
        _ => target.max_slowdown = Some(looseness),
    }
    let options = SizingOptions {
        target,
        confidence,
        ..SizingOptions::default()
    };
    A100.recommend(&runs.iter().collect_vec(), None, &options)
}

/// The share of a GPU that is advised. No fit, or no advice, counts as more than a whole GPU.
fn advised_share(advice: &Advice) -> f64 {
    match advice.advised() {
        Some(advised) if advice.verdict != Verdict::NoFit => advised.share,
        _ => 2.0,
    }
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_looser_target_never_gives_a_larger_profile(
        runs in any_history(),
        metric in any_metric(),
        looseness in 1.0..4.0,
        more in 0.0..4.0,
    ) {
        let tight = advise(&runs, metric, looseness, 0.9);
        let loose = advise(&runs, metric, looseness + more, 0.9);
        prop_assert!(advised_share(&loose) <= advised_share(&tight));
    }

    #[test]
    fn higher_confidence_never_gives_a_smaller_profile(
        runs in any_history(),
        metric in any_metric(),
        looseness in 1.0..8.0,
        confidence in 0.5..0.9,
        more in 0.001..0.099,
    ) {
        let bold = advise(&runs, metric, looseness, confidence);
        let careful = advise(&runs, metric, looseness, confidence + more);
        prop_assert!(advised_share(&careful) >= advised_share(&bold));
    }

    #[test]
    fn a_size_that_ran_out_of_memory_is_never_advised(
        mut runs in any_history(),
        latest in any_run(),
        metric in any_metric(),
    ) {
        let memory_slices = |name: &str| A100.gpu.profile(name).unwrap().memory_slices;
        let too_few = memory_slices(&latest.profile);
        runs.push(Run { outcome: Outcome::Oom, started_at: Some(9 * DAY_MS), ..latest });

        let advice = advise(&runs, metric, 8.0, 0.9);
        match &advice.profile {
            Some(profile) => prop_assert!(memory_slices(profile) > too_few),
            None => prop_assert!(matches!(advice.verdict, Verdict::NoFit | Verdict::Unsizable)),
        }
        if let Some(trial) = &advice.next_trial {
            prop_assert!(memory_slices(trial) > too_few);
        }
    }

    #[test]
    fn row_order_changes_nothing((runs, shuffled) in any_history_in_two_orders(), metric in any_metric()) {
        let every_field = |runs| format!("{:?}", advise(runs, metric, 2.0, 0.9));
        prop_assert_eq!(every_field(&runs), every_field(&shuffled));
    }

    #[test]
    fn estimates_are_sound(runs in any_history(), metric in any_metric()) {
        const ROUNDING: f64 = 1e-8;
        let advice = advise(&runs, metric, 2.0, 0.9);
        prop_assert!(!super::tests::reasons_of(&advice).is_empty());
        prop_assert_eq!(advice.candidates.is_empty(), advice.verdict == Verdict::Unsizable);

        let log_time = |figure: f64| advice.metric.to_log(figure);
        for (place, candidate) in advice.candidates.iter().enumerate() {
            let estimate = log_time(candidate.estimate);
            prop_assert!(estimate.is_finite());
            prop_assert!(log_time(candidate.bound) >= estimate - ROUNDING);
            // Only a measurement may show a size to be faster than a larger one.
            if candidate.basis != Basis::Measured {
                for larger in &advice.candidates[place..] {
                    prop_assert!(estimate >= log_time(larger.estimate) - ROUNDING);
                }
            }
        }
    }
}
