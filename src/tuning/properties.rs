//! What must hold for any history.

use itertools::Itertools;
use proptest::{
    option::weighted,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{
    advice::Advice,
    codes::{Basis, Verdict},
    tests::A100,
    *,
};
use crate::model::Outcome;

prop_compose! {
    fn run()(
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
            started_at: day.map(|day| day * 86_400_000),
            outcome,
            batch_size,
            ..Run::default()
        }
    }
}

fn history() -> impl Strategy<Value = Vec<Run>> {
    prop_oneof![
        prop::collection::vec(run(), 1..5),
        prop::collection::vec(run(), 1..25)
    ]
}

/// `looseness` runs from 1 to 8, for each kind of target.
fn advise(runs: &[Run], kind: u8, looseness: f64, confidence: f64) -> Advice {
    let target = Target {
        max_duration_s: (kind == 0).then_some(100.0 * looseness),
        max_slowdown: (kind == 1).then_some(looseness),
        min_throughput: (kind == 2).then_some(8.0 / looseness),
        ..Target::default()
    };
    A100.recommend(
        &runs.iter().collect_vec(),
        None,
        &SizingOptions {
            target,
            confidence,
            ..SizingOptions::default()
        },
    )
}

/// `no_fit` counts as largest.
fn size(advice: &Advice) -> f64 {
    match advice.advised() {
        Some(advised) if advice.verdict != Verdict::NoFit => advised.share,
        _ => 2.0,
    }
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_looser_target_never_gives_a_larger_profile(runs in history(), kind in 0..3_u8, tight in 1.0..4.0, more in 0.0..4.0) {
        prop_assert!(size(&advise(&runs, kind, tight + more, 0.9)) <= size(&advise(&runs, kind, tight, 0.9)));
    }

    #[test]
    fn higher_confidence_never_gives_a_smaller_profile(runs in history(), kind in 0..3_u8, loose in 1.0..8.0, low in 0.5..0.9, more in 0.001..0.099) {
        let (bold, careful) = (advise(&runs, kind, loose, low), advise(&runs, kind, loose, low + more));
        prop_assert!(size(&careful) >= size(&bold));
    }

    #[test]
    fn a_size_that_ran_out_of_memory_is_never_advised(mut runs in history(), failed in run(), kind in 0..3_u8) {
        let failed = Run { outcome: Outcome::Oom, started_at: Some(9 * 86_400_000), ..failed };
        runs.push(failed.clone());
        let slices = |name: &str| A100.gpu.profile(name).unwrap().memory_slices;
        let advice = advise(&runs, kind, 8.0, 0.9);
        for profile in advice.profile.iter().chain(&advice.next_trial) {
            prop_assert!(slices(profile) > slices(&failed.profile));
        }
    }

    #[test]
    fn row_order_changes_nothing((runs, shuffled) in history().prop_flat_map(|runs| (Just(runs.clone()), Just(runs).prop_shuffle())), kind in 0..3_u8) {
        let json = |runs| format!("{:?}", advise(runs, kind, 2.0, 0.9));
        prop_assert_eq!(json(&runs), json(&shuffled));
    }

    #[test]
    fn estimates_are_sound(runs in history(), kind in 0..3_u8) {
        let advice = advise(&runs, kind, 2.0, 0.9);
        prop_assert!(!advice.reasons.is_empty());
        let time = |value: f64| advice.metric.to_log(value);
        for (index, candidate) in advice.candidates.iter().enumerate() {
            prop_assert!(time(candidate.estimate).is_finite() && time(candidate.bound) >= time(candidate.estimate) - 1e-8);
            for larger in &advice.candidates[index..] {
prop_assert!(candidate.basis == Basis::Measured || time(candidate.estimate) >= time(larger.estimate) - 1e-8);
            }
        }
    }
}
