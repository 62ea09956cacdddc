//! All series here are made up.

use std::sync::LazyLock;

use super::*;
use crate::{
    hardware::{Catalog, MIXED},
    model::{Kind, Outcome},
    prometheus::exposition,
};

pub(super) static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::embedded);
pub(super) const MINUTE: i64 = 60_000;
const POD: &str =
    r#"UUID="GPU-a",modelName="NVIDIA A100-SXM4-40GB",exported_namespace="ml",exported_pod="train-x7k2p""#;

/// One sample a minute, wherever `value` has one.
pub(super) fn series(name: &str, labels: &str, value: impl Fn(i64) -> Option<f64>) -> Series {
    let samples = (10..2000).filter_map(|minute| Some((minute * MINUTE, value(minute)?))).collect();
    Series { samples, ..exposition::parse(&format!("{name}{{{labels}}} 0"), 0).unwrap().remove(0) }
}

pub(super) fn engine(labels: &str, value: impl Fn(i64) -> Option<f64>) -> Series {
    series("DCGM_FI_PROF_GR_ENGINE_ACTIVE", labels, value)
}

/// Reads in windows that share their ends, with a restart after each, and stores every interim run.
pub(super) fn record(all: &[Series], window_minutes: usize) -> Vec<Run> {
    let (mut recorder, mut runs, context) = (Recorder::new(0), Vec::new(), Context::new(&CATALOG, None));
    for from in (0..2100).step_by(window_minutes).map(|minute| minute * MINUTE) {
        let span = from..=from + window_minutes as i64 * MINUTE;
        let within = |s: &Series| Series {
            labels: s.labels.clone(),
            samples: s.samples.iter().copied().filter(|x| span.contains(&x.0)).collect(),
        };
        recorder.observe(&all.iter().map(within).collect_vec(), context);
        runs.extend(recorder.harvest(*span.end(), true, context));
        recorder = Recorder::from_stored(&recorder.to_stored().unwrap()).unwrap();
        runs = crate::history::merged(runs);
    }
    runs.sort_by_key(|run| (run.started_at, run.job_id.clone()));
    runs
}

#[test]
fn missed_scrapes_restarts_and_boundaries_change_nothing() {
    let held = |minute| (minute <= 110 && !(40..47).contains(&minute)).then_some(());
    let all = [
        engine(POD, |m| held(m).map(|()| 0.25)),
        series("DCGM_FI_DEV_FB_USED", POD, |m| held(m).map(|()| if m == 60 { 900.0 } else { 5.0 })),
    ];
    let runs = record(&all, 3000);
    let [run] = &runs[..] else { panic!("{runs:?}") };
    assert_eq!(
        (run.workload.as_str(), run.outcome, run.duration_s.get()),
        ("ml/train", Outcome::Unknown, Some(6000.0))
    );
    assert_eq!((run.gr_engine_active.get(), run.memory_used_mib.get()), (Some(0.25), Some(900.0)));
    for minutes in [1, 7, 45] {
        assert_eq!(record(&all, minutes), runs, "{minutes}");
    }
}

#[test]
fn a_name_that_comes_back_much_later_is_another_run_and_one_sample_is_none() {
    let held = |m| m <= 20 || (200..=230).contains(&m) || m == 900;
    let all = [engine(POD, |m| held(m).then_some(0.5)), engine(r#"UUID="GPU-a""#, |m| (!held(m)).then_some(0.0))];
    for minutes in [30, 3000] {
        assert_eq!(
            record(&all, minutes).iter().map(|run| run.duration_s.get().unwrap()).collect_vec(),
            [600.0, 1800.0]
        );
    }
}

#[test]
fn an_outage_of_monitoring_splits_no_job() {
    let all = [engine(POD, |m| (m <= 610 && !(301..360).contains(&m)).then_some(0.5))];
    for minutes in [7, 3000] {
        let spans = record(&all, minutes).iter().map(|run| (run.duration_s.get(), run.observed_s.get())).collect_vec();
        assert_eq!(spans, [(Some(36_000.0), Some(32_400.0))]);
    }
}

#[test]
fn dcgm_exporter_counts_before_the_own_exporter_came_and_lends_it_counters_after() {
    let theirs = |pod: &str| format!(r#"{},GPU_I_ID="0",GPU_I_PROFILE="7g.39gb""#, POD.replace("train", pod));
    let device = r#"gpu_uuid="GPU-a",gpu_instance="0",profile="7g.40gb""#;
    let job =
        |pod| format!(r#"{device},job_id="ml/{pod}-x7k2p",workload="ml/{pod}",owner="ml",scheduler="kubernetes""#);
    let all = [
        engine(&theirs("early"), |m| (m <= 40).then_some(0.1)),
        engine(&theirs("across"), |m| (60..=160).contains(&m).then_some(0.2)),
        series("migtune_instance_info", device, |m| (m >= 100).then_some(1.0)),
        series("migtune_job_info", &job("across"), |m| (100..=160).contains(&m).then_some(1.0)),
        series("migtune_job_info", &job("unseen"), |m| (200..=230).contains(&m).then_some(1.0)),
    ];
    for minutes in [5, 3000] {
        let facts = |run: &Run| (run.duration_s.get().unwrap(), run.gr_engine_active.get(), run.gpu_count, run.outcome);
        let expected = [
            (1800.0, Some(0.1), None, Outcome::Unknown),
            (6000.0, Some(0.2), None, Outcome::Unknown),
            (1800.0, None, None, Outcome::Running),
        ];
        assert_eq!(record(&all, minutes).iter().map(facts).collect_vec(), expected);
    }
}

#[test]
fn a_notebook_is_sized_on_its_busy_periods_and_shows_its_idle_time() {
    let notebook = |last| engine(POD, move |m| (m <= last).then_some(if (501..=520).contains(&m) { 0.8 } else { 0.0 }));
    let mut recorder = Recorder::new(0);
    recorder.observe(&[notebook(1010)], Context::new(&CATALOG, None));
    let mut at = |minute| recorder.harvest(minute * MINUTE, true, Context::new(&CATALOG, None)).remove(0);
    let facts = |run: Run| (run.kind, run.outcome, run.gr_engine_active.get(), run.idle_s.get());
    assert_eq!(facts(at(1010)), (Some(Kind::Session), Outcome::Running, Some(0.8), Some(980.0 * 60.0)));
    assert_eq!(facts(at(1100)), (Some(Kind::Session), Outcome::Unknown, Some(0.016), Some(980.0 * 60.0)));
}

#[test]
fn neighbours_sharers_and_mixed_sizes_are_noted() {
    let on = |id, profile, pod| {
        engine(&format!(r#"{},GPU_I_ID="{id}",GPU_I_PROFILE="{profile}""#, POD.replace("train", pod)), |m| {
            (m < 50).then_some(0.3)
        })
    };
    let runs = record(&[on(1, "3g.20gb", "a"), on(9, "1g.5gb", "b"), on(9, "1g.5gb", "c")], 20);
    let facts = runs.iter().map(|run| (run.co_running, run.clients, run.counters_doubtful)).collect_vec();
    assert_eq!(facts, [(Some(2), None, Some(true)), (Some(2), Some(2), Some(true)), (Some(2), Some(2), Some(true))]);
    assert_eq!(record(&[on(1, "3g.20gb", "a"), on(2, "3g.20gb", "b")], 20)[0].counters_doubtful, Some(false));
    assert_eq!(record(&[on(1, "3g.20gb", "a"), on(9, "1g.5gb", "a")], 20)[0].profile, MIXED);
}

#[test]
fn a_dead_profiler_is_neither_believed_nor_idle() {
    let run = record(
        &[
            engine(POD, |m| (m < 200).then_some(0.0)),
            series("DCGM_FI_DEV_GPU_UTIL", POD, |m| (m < 200).then_some(97.0)),
        ],
        60,
    )
    .remove(0);
    assert_eq!((run.counters_doubtful, run.idle_s.get()), (Some(true), Some(0.0)));
}

#[test]
fn jobstats_gives_the_job_id_as_a_value() {
    let labels = r#"uuid="GPU-a",name="NVIDIA A100 80GB PCIe""#;
    let ids = series("nvidia_gpu_jobId", labels, |m| Some([0.0, 71.0, 72.0, 0.0][(m as usize / 30).min(3)]));
    let runs = record(&[ids, series("nvidia_gpu_duty_cycle", labels, |m| Some(if m < 60 { 10.0 } else { 90.0 }))], 25);
    let facts =
        runs.iter().map(|run| (run.job_id.as_deref().unwrap(), run.gr_engine_active.get().unwrap())).collect_vec();
    assert_eq!(facts, [("71", 0.1), ("72", 0.9)]);
}

#[test]
fn the_exporters_totals_keep_a_burst_that_no_scrape_saw_and_survive_its_restart() {
    let device = r#"gpu_uuid="GPU-a",gpu_instance="none",profile="full""#;
    let job = format!(r#"{device},job_id="7",workload="ann/fit",owner="ann",scheduler="slurm""#);
    let since_restart = |m: i64| (m <= 30).then_some(60.0 * if m <= 20 { m - 10 } else { m - 20 } as f64);
    let run = record(
        &[
            series("migtune_instance_info", device, |_| Some(1.0)),
            series("migtune_instance_sm_active_ratio", device, |_| Some(0.0)),
            series("migtune_job_info", &job, |m| since_restart(m).map(|_| 1.0)),
            series("migtune_job_observed_seconds_total", &job, since_restart),
            series("migtune_job_sm_busy_seconds_total", &job, |m| since_restart(m).map(|seconds| seconds / 4.0)),
        ],
        4,
    );
    assert_eq!((run.len(), run[0].sm_active.get(), run[0].workload.as_str()), (1, Some(0.25), "ann/fit"));
}

#[test]
fn a_recorder_stored_in_the_first_format_goes_on_with_its_job() {
    let (all, context) = ([engine(POD, |minute| (minute <= 110).then_some(0.25))], Context::new(&CATALOG, None));
    let mut recorder = Recorder::from_stored(include_str!("../../tests/golden/format-1/recorder.json")).unwrap();
    recorder.observe(&[engine(POD, |minute| (62..=110).contains(&minute).then_some(0.25))], context);
    assert_eq!(recorder.harvest(200 * MINUTE, false, context), record(&all, 2100));
}

#[test]
fn a_job_that_had_company_is_given_the_activity_of_its_time_alone() {
    let heavy = POD.replace("train-x7k2p", "heavy-x7k2p");
    let light_beside_heavy = |heavy_ends: i64| {
        let device = move |minute: i64| if minute <= heavy_ends { 0.9 } else { 0.02 };
        let all =
            [engine(POD, |m| (m <= 110).then(|| device(m))), engine(&heavy, |m| (m <= heavy_ends).then(|| device(m)))];
        let light = record(&all, 7).into_iter().find(|run| run.workload == "ml/train").unwrap();
        (light.gr_engine_active.get().unwrap(), light.has_own_activity())
    };
    assert_eq!(light_beside_heavy(60), (0.02, true));
    assert!(matches!(light_beside_heavy(100), (0.8.., false)));
}
