//! Tests of the recorder, from series to runs. All series here are made up.

use std::sync::LazyLock;

use super::*;
use crate::{
    hardware::{Catalog, MIXED},
    model::{Kind, Outcome},
    prometheus::exposition,
};

pub(super) static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::embedded);
pub(super) const MINUTE: i64 = 60_000;
const POD: &str = r#"UUID="GPU-a",modelName="NVIDIA A100-SXM4-40GB",exported_namespace="ml",exported_pod="train-x7k2p""#;

/// Returns a series with a sample at each minute for which `value` has one.
pub(super) fn series(name: &str, labels: &str, value: impl Fn(i64) -> Option<f64>) -> Series {
    let samples = (10..2000)
        .filter_map(|minute| Some((minute * MINUTE, value(minute)?)))
        .collect();
    Series {
        samples,
        ..exposition::parse(&format!("{name}{{{labels}}} 0"), 0)
            .unwrap()
            .remove(0)
    }
}

pub(super) fn engine(labels: &str, value: impl Fn(i64) -> Option<f64>) -> Series {
    series("DCGM_FI_PROF_GR_ENGINE_ACTIVE", labels, value)
}

fn context() -> SourceContext<'static> {
    SourceContext::new(&CATALOG, None)
}

/// Reads in windows that share their ends, with a restart after each, and stores every interim run.
pub(super) fn record(all: &[Series], window_minutes: usize) -> Vec<Run> {
    let mut recorder = Recorder::new(0);
    let mut runs = Vec::new();
    for from in (0..2100)
        .step_by(window_minutes)
        .map(|minute| minute * MINUTE)
    {
        let span = from..=from + window_minutes as i64 * MINUTE;
        let within = |series: &Series| {
            let samples = series.samples.iter().copied();
            series.with_samples(samples.filter(|(at, _)| span.contains(at)).collect())
        };
        recorder.observe(&all.iter().map(within).collect_vec(), context());
        runs.extend(recorder.harvest(*span.end(), true, context()));
        recorder = Recorder::from_stored(&recorder.to_stored().unwrap()).unwrap();
        runs = crate::history::merged(runs);
    }
    runs.sort_by_key(|run| (run.started_at, run.job_id.clone()));
    runs
}

#[test]
fn missed_scrapes_restarts_and_boundaries_change_nothing() {
    let held = |minute| minute <= 110 && !(40..47).contains(&minute);
    let memory_mib = |minute| if minute == 60 { 900.0 } else { 5.0 };
    let all = [
        engine(POD, |minute| held(minute).then_some(0.25)),
        series("DCGM_FI_DEV_FB_USED", POD, |minute| {
            held(minute).then(|| memory_mib(minute))
        }),
    ];
    let runs = record(&all, 3000);
    let [run] = &runs[..] else { panic!("{runs:?}") };
    assert_eq!(
        (run.workload.as_str(), run.outcome, run.duration_s.get()),
        ("ml/train", Outcome::Unknown, Some(6000.0))
    );
    assert_eq!(
        (run.gr_engine_active.get(), run.memory_used_mib.get()),
        (Some(0.25), Some(900.0))
    );
    for minutes in [1, 7, 45] {
        assert_eq!(record(&all, minutes), runs, "{minutes}");
    }
}

#[test]
fn a_name_that_comes_back_much_later_is_another_run_and_one_sample_is_none() {
    let held = |minute| minute <= 20 || (200..=230).contains(&minute) || minute == 900;
    let all = [
        engine(POD, |minute| held(minute).then_some(0.5)),
        engine(r#"UUID="GPU-a""#, |minute| (!held(minute)).then_some(0.0)),
    ];
    for minutes in [30, 3000] {
        assert_eq!(
            record(&all, minutes)
                .iter()
                .map(|run| run.duration_s.get().unwrap())
                .collect_vec(),
            [600.0, 1800.0]
        );
    }
}

#[test]
fn an_outage_of_monitoring_splits_no_job() {
    let all = [engine(POD, |minute| {
        (minute <= 610 && !(301..360).contains(&minute)).then_some(0.5)
    })];
    for minutes in [7, 3000] {
        let spans = record(&all, minutes)
            .iter()
            .map(|run| (run.duration_s.get(), run.observed_s.get()))
            .collect_vec();
        assert_eq!(spans, [(Some(36_000.0), Some(32_400.0))]);
    }
}

#[test]
fn dcgm_exporter_counts_before_the_own_exporter_came_and_lends_it_counters_after() {
    let theirs = |pod: &str| {
        format!(
            r#"{},GPU_I_ID="0",GPU_I_PROFILE="7g.39gb""#,
            POD.replace("train", pod)
        )
    };
    let device = r#"gpu_uuid="GPU-a",gpu_instance="0",profile="7g.40gb""#;
    let job = |pod| {
        format!(
            r#"{device},job_id="ml/{pod}-x7k2p",workload="ml/{pod}",owner="ml",scheduler="kubernetes""#
        )
    };
    let all = [
        engine(&theirs("early"), |minute| (minute <= 40).then_some(0.1)),
        engine(&theirs("across"), |minute| {
            (60..=160).contains(&minute).then_some(0.2)
        }),
        series("migtune_instance_info", device, |minute| {
            (minute >= 100).then_some(1.0)
        }),
        series("migtune_job_info", &job("across"), |minute| {
            (100..=160).contains(&minute).then_some(1.0)
        }),
        series("migtune_job_info", &job("unseen"), |minute| {
            (200..=230).contains(&minute).then_some(1.0)
        }),
    ];
    for minutes in [5, 3000] {
        let facts = |run: &Run| {
            (
                run.duration_s.get().unwrap(),
                run.gr_engine_active.get(),
                run.gpu_count,
                run.outcome,
            )
        };
        let expected = [
            (1800.0, Some(0.1), None, Outcome::Unknown),
            (6000.0, Some(0.2), None, Outcome::Unknown),
            (1800.0, None, None, Outcome::Running),
        ];
        assert_eq!(
            record(&all, minutes).iter().map(facts).collect_vec(),
            expected
        );
    }
}

#[test]
fn a_notebook_is_sized_on_its_busy_periods_and_shows_its_idle_time() {
    let notebook = |last| {
        engine(POD, move |minute| {
            (minute <= last).then_some(if (501..=520).contains(&minute) {
                0.8
            } else {
                0.0
            })
        })
    };
    let mut recorder = Recorder::new(0);
    recorder.observe(&[notebook(1010)], context());
    let mut at = |minute| recorder.harvest(minute * MINUTE, true, context()).remove(0);
    let facts = |run: Run| {
        (
            run.kind,
            run.outcome,
            run.gr_engine_active.get(),
            run.idle_s.get(),
        )
    };
    assert_eq!(
        facts(at(1010)),
        (
            Some(Kind::Session),
            Outcome::Running,
            Some(0.8),
            Some(980.0 * 60.0)
        )
    );
    assert_eq!(
        facts(at(1100)),
        (
            Some(Kind::Session),
            Outcome::Unknown,
            Some(0.016),
            Some(980.0 * 60.0)
        )
    );
}

#[test]
fn neighbours_sharers_and_mixed_sizes_are_noted() {
    let on = |id, profile, pod| {
        engine(
            &format!(
                r#"{},GPU_I_ID="{id}",GPU_I_PROFILE="{profile}""#,
                POD.replace("train", pod)
            ),
            |minute| (minute < 50).then_some(0.3),
        )
    };
    let runs = record(
        &[
            on(1, "3g.20gb", "a"),
            on(9, "1g.5gb", "b"),
            on(9, "1g.5gb", "c"),
        ],
        20,
    );
    let facts = runs
        .iter()
        .map(|run| (run.co_running, run.clients, run.counters_doubtful))
        .collect_vec();
    assert_eq!(
        facts,
        [
            (Some(2), None, Some(true)),
            (Some(2), Some(2), Some(true)),
            (Some(2), Some(2), Some(true))
        ]
    );
    assert_eq!(
        record(&[on(1, "3g.20gb", "a"), on(2, "3g.20gb", "b")], 20)[0].counters_doubtful,
        Some(false)
    );
    assert_eq!(
        record(&[on(1, "3g.20gb", "a"), on(9, "1g.5gb", "a")], 20)[0].profile,
        MIXED
    );
}

#[test]
fn a_dead_profiler_is_neither_believed_nor_idle() {
    let run = record(
        &[
            engine(POD, |minute| (minute < 200).then_some(0.0)),
            series("DCGM_FI_DEV_GPU_UTIL", POD, |minute| {
                (minute < 200).then_some(97.0)
            }),
        ],
        60,
    )
    .remove(0);
    assert_eq!(
        (run.counters_doubtful, run.idle_s.get()),
        (Some(true), Some(0.0))
    );
}

#[test]
fn jobstats_gives_the_job_id_as_a_value() {
    let labels = r#"uuid="GPU-a",name="NVIDIA A100 80GB PCIe""#;
    let ids = series("nvidia_gpu_jobId", labels, |minute| {
        Some([0.0, 71.0, 72.0, 0.0][(minute as usize / 30).min(3)])
    });
    let runs = record(
        &[
            ids,
            series("nvidia_gpu_duty_cycle", labels, |minute| {
                Some(if minute < 60 { 10.0 } else { 90.0 })
            }),
        ],
        25,
    );
    let facts = runs
        .iter()
        .map(|run| {
            (
                run.job_id.as_deref().unwrap(),
                run.gr_engine_active.get().unwrap(),
            )
        })
        .collect_vec();
    assert_eq!(facts, [("71", 0.1), ("72", 0.9)]);
}

#[test]
fn the_exporters_totals_keep_a_burst_that_no_scrape_saw_and_survive_its_restart() {
    let device = r#"gpu_uuid="GPU-a",gpu_instance="none",profile="full""#;
    let job = format!(r#"{device},job_id="7",workload="ann/fit",owner="ann",scheduler="slurm""#);
    let since_restart = |minute: i64| {
        (minute <= 30).then_some(
            60.0 * if minute <= 20 {
                minute - 10
            } else {
                minute - 20
            } as f64,
        )
    };
    let run = record(
        &[
            series("migtune_instance_info", device, |_| Some(1.0)),
            series("migtune_instance_sm_active_ratio", device, |_| Some(0.0)),
            series("migtune_job_info", &job, |minute| {
                since_restart(minute).map(|_| 1.0)
            }),
            series("migtune_job_observed_seconds_total", &job, since_restart),
            series("migtune_job_sm_busy_seconds_total", &job, |minute| {
                since_restart(minute).map(|seconds| seconds / 4.0)
            }),
        ],
        4,
    );
    assert_eq!(
        (run.len(), run[0].sm_active.get(), run[0].workload.as_str()),
        (1, Some(0.25), "ann/fit")
    );
}

#[test]
fn a_recorder_stored_in_the_first_format_goes_on_with_its_job() {
    let all = [engine(POD, |minute| (minute <= 110).then_some(0.25))];
    let mut recorder =
        Recorder::from_stored(include_str!("../../tests/golden/format-1/recorder.json")).unwrap();
    recorder.observe(
        &[engine(POD, |minute| {
            (62..=110).contains(&minute).then_some(0.25)
        })],
        context(),
    );
    assert_eq!(
        recorder.harvest(200 * MINUTE, false, context()),
        record(&all, 2100)
    );
}

#[test]
fn a_job_that_had_sharers_is_given_the_activity_of_its_time_alone() {
    let heavy = POD.replace("train-x7k2p", "heavy-x7k2p");
    let light_beside_heavy = |heavy_ends: i64| {
        let device = move |minute: i64| if minute <= heavy_ends { 0.9 } else { 0.02 };
        let all = [
            engine(POD, |minute| (minute <= 110).then(|| device(minute))),
            engine(&heavy, |minute| {
                (minute <= heavy_ends).then(|| device(minute))
            }),
        ];
        let light = record(&all, 7)
            .into_iter()
            .find(|run| run.workload == "ml/train")
            .unwrap();
        (
            light.gr_engine_active.get().unwrap(),
            light.has_own_activity(),
        )
    };
    assert_eq!(light_beside_heavy(60), (0.02, true));
    assert!(matches!(light_beside_heavy(100), (0.8.., false)));
}

/// Records the series of an exporter other than migtune's or NVIDIA's.
fn record_respelt(all: Vec<Series>) -> Vec<Run> {
    record(&crate::prometheus::others::respelt(all), 45)
}

fn during(minutes: std::ops::RangeInclusive<i64>, value: f64) -> impl Fn(i64) -> Option<f64> {
    move |minute| minutes.contains(&minute).then_some(value)
}

#[test]
fn slurm_job_exporters_utilisation_is_sm_activity_only_with_dcgm_and_no_job_is_read_twice() {
    let of = |name: &str, id: u32| {
        let labels = format!(
            r#"slurmjobid="{id}",user="ann",account="lab",gpu="0",gpu_type="NVIDIA A30",instance="n{id}:9798""#
        );
        series(
            &format!("slurm_job_{name}_gpu"),
            &labels,
            during(20..=80, 20.0),
        )
    };
    let elsewhere = engine(
        r#"UUID="GPU-a",modelName="NVIDIA A30",hpc_job="3""#,
        during(20..=80, 0.5),
    );
    let runs = record_respelt(vec![
        of("utilization", 1),
        of("utilization", 2),
        of("sm_occupancy", 2),
        of("utilization", 3),
        elsewhere,
    ]);
    let read = runs
        .iter()
        .map(|run| {
            (
                run.gr_engine_active.get(),
                run.sm_active.get(),
                run.devices(),
            )
        })
        .collect_vec();
    assert_eq!(
        read,
        [
            (Some(0.2), None, 1),
            (None, Some(0.2), 1),
            (Some(0.5), None, 1)
        ]
    );
    assert_eq!(
        (
            runs[0].gpu.as_str(),
            runs[0].team.as_deref(),
            runs[0].node.as_deref()
        ),
        ("A30", Some("lab"), Some("n1"))
    );
}

#[test]
fn slurm_job_exporters_slices_take_their_model_from_the_node() {
    let of = |id: u32, host: &str, gpu: &str, gpu_type: &str| {
        let labels = format!(
            r#"slurmjobid="{id}",user="ann",gpu="{gpu}",gpu_type="{gpu_type}",instance="{host}:9798""#
        );
        series("slurm_job_memory_usage_gpu", &labels, during(20..=80, 1e9))
    };
    let runs = record_respelt(vec![
        of(1, "n1", "0", "NVIDIA H100 80GB HBM3"),
        of(2, "n1", "MIG-a", "1g.10gb"),
        of(3, "n2", "MIG-b", "1g.10gb"),
    ]);
    let devices = runs
        .iter()
        .map(|run| format!("{} {}", run.gpu, run.profile))
        .collect_vec();
    assert_eq!(
        devices,
        [
            "H100-SXM-80GB full",
            "H100-SXM-80GB 1g.10gb",
            "unknown 1g.10gb"
        ]
    );
}

/// The peak of a job that adds 3,000 MiB from minute 40 to 80 to what its GPU holds anyway.
fn peak_beside(others_mib: impl Fn(i64) -> f64) -> f64 {
    let is_held = |minute| (40..=80).contains(&minute);
    let free = r#"UUID="GPU-a",modelName="NVIDIA A100-SXM4-40GB""#;
    let all = [
        series("DCGM_FI_DEV_FB_USED", POD, |minute| {
            is_held(minute).then(|| others_mib(minute) + 3000.0)
        }),
        series("DCGM_FI_DEV_FB_USED", free, |minute| {
            (!is_held(minute) && minute < 120).then(|| others_mib(minute))
        }),
    ];
    let runs = record(&all, 3000);
    assert_eq!(record(&all, 7), runs);
    runs.iter()
        .exactly_one()
        .unwrap()
        .memory_used_mib
        .get()
        .unwrap()
}

#[test]
fn only_memory_that_was_there_before_and_after_a_job_is_taken_off_its_peak() {
    assert_eq!(peak_beside(|_| 20_000.0), 3000.0);
    assert_eq!(
        peak_beside(|minute| if minute < 60 { 20_000.0 } else { 0.0 }),
        23_000.0
    );
    assert_eq!(
        peak_beside(|minute| if minute > 60 { 20_000.0 } else { 0.0 }),
        23_000.0
    );
}

#[test]
fn a_leftover_that_was_seen_long_before_a_job_is_not_taken_off() {
    let of = |labels: &str, minutes: std::ops::Range<i64>, mib: f64| {
        series("DCGM_FI_DEV_FB_USED", labels, move |minute| {
            minutes.contains(&minute).then_some(mib)
        })
    };
    let free = r#"UUID="GPU-a",modelName="NVIDIA A100-SXM4-40GB""#;
    let mut without_job = of(free, 10..40, 20_000.0);
    without_job
        .samples
        .extend(of(free, 260..266, 18_000.0).samples);
    let all = [
        without_job,
        of(&POD.replace("train", "other"), 40..220, 1000.0),
        of(POD, 220..260, 21_000.0),
    ];
    assert_eq!(record(&all, 3000)[1].memory_used_mib.get(), Some(21_000.0));
}

#[test]
fn a_device_that_works_before_and_after_a_job_makes_its_counters_doubtful() {
    let doubtful_beside = |activity: f64| {
        let free = r#"UUID="GPU-a",modelName="NVIDIA A100-SXM4-40GB""#;
        let is_free = |minute| minute < 120 && !(40..=80).contains(&minute);
        let all = [
            series("DCGM_FI_DEV_FB_USED", POD, during(40..=80, 5000.0)),
            engine(POD, during(40..=80, 0.6)),
            series("DCGM_FI_DEV_FB_USED", free, |minute| {
                is_free(minute).then_some(2000.0)
            }),
            engine(free, |minute| is_free(minute).then_some(activity)),
        ];
        record(&all, 3000)[0].counters_doubtful == Some(true)
    };
    assert_eq!([0.001, 0.5].map(doubtful_beside), [false, true]);
}

#[test]
fn hami_tells_apart_the_pods_on_one_gpu_and_adds_up_their_containers() {
    let of = |name, pod: &str, container: &str, value| {
        series(
            name,
            &format!(r#"device_uuid="GPU-a",namespace="ml",pod="{pod}",container="{container}""#),
            during(20..=80, value),
        )
    };
    let memory = "hami_vgpu_memory_used_bytes";
    let busy = "hami_container_device_utilization_ratio";
    let gib = f64::from(1 << 30);
    let host = series(
        "hami_host_gpu_utilization_ratio",
        r#"device_uuid="GPU-a",device_type="NVIDIA-NVIDIA A30""#,
        during(10..=200, 65.0),
    );
    let runs = record_respelt(vec![
        of(memory, "a", "x", gib),
        of(memory, "a", "y", gib),
        of(busy, "a", "x", 5.0),
        of(memory, "b", "x", gib),
        of(busy, "b", "x", 60.0),
        host,
    ]);
    let read = runs.iter().map(|run| {
        (
            run.gpu.as_str(),
            run.memory_used_mib.get(),
            run.gr_engine_active.get(),
            run.has_own_activity(),
        )
    });
    assert_eq!(
        read.collect_vec(),
        [
            ("A30", Some(2048.0), Some(0.05), true),
            ("A30", Some(1024.0), Some(0.6), true)
        ]
    );
}

#[test]
fn a_pod_that_hosts_jobs_is_no_workload_and_nor_are_its_siblings() {
    let pod =
        |number: u32| format!(r#"UUID="GPU-{number}",namespace="hpc",pod="compute-{number}""#);
    let between = engine(&pod(0), |minute| {
        (!(30..=90).contains(&minute)).then_some(0.0)
    });
    let all = [
        between,
        engine(&format!(r#"{},hpc_job="7""#, pod(0)), during(30..=90, 0.5)),
        engine(&pod(1), during(10..=900, 0.0)),
    ];
    let runs = record(&all, 45);
    assert_eq!(
        runs.iter()
            .map(|run| (run.job_id.as_deref(), run.clients))
            .collect_vec(),
        [(Some("7"), None)]
    );
}

/// Returns the run of a pod that was seen until minute 130, and had one of its containers completed at minute 70.
fn completed_pod(busy_afterwards: f64) -> Run {
    let mut recorder = Recorder::new(0);
    recorder.observe(
        &[engine(POD, |minute| {
            (minute <= 130).then_some(if minute <= 70 { 0.8 } else { busy_afterwards })
        })],
        context(),
    );
    for lookup in crate::schedulers::kubernetes::state_metrics::LOOKUPS {
        let (labels, value) = match lookup.metric {
            "kube_pod_owner" => (r#"owner_kind="Job",owner_name="train""#, 1.0),
            "kube_pod_container_status_terminated_reason" => (r#"reason="Completed""#, 1.0),
            "kube_pod_completion_time" => (r#"container="a""#, 4200.0),
            "kube_job_spec_active_deadline_seconds" => (r#"job_name="train""#, 9000.0),
            _ => continue,
        };
        let found = series(
            lookup.metric,
            &format!(r#"namespace="ml",pod="train-x7k2p",{labels}"#),
            |_| Some(value),
        );
        recorder.learn(lookup, &[found], context());
    }
    recorder.harvest(200 * MINUTE, true, context()).remove(0)
}

#[test]
fn a_pod_that_works_on_has_not_ended_with_its_first_container() {
    assert!(completed_pod(0.05).duration_s.get().unwrap() >= 7200.0);
}

#[test]
fn a_pod_ends_when_its_scheduler_says_so_and_has_its_jobs_deadline() {
    let run = completed_pod(0.0);
    let read = [run.duration_s, run.idle_s, run.time_limit_s].map(|reading| reading.get());
    assert_eq!(read, [Some(3600.0), Some(0.0), Some(9000.0)]);
    assert!((run.gr_engine_active.get().unwrap() - 0.8).abs() < 0.001);
}

#[test]
fn several_servers_in_a_pod_and_an_unknown_cache_are_recorded() {
    let server = |ports: &[u32], dtype: &str| {
        let mut recorder = Recorder::new(0);
        recorder.observe(&[engine(POD, during(10..=90, 0.1))], context());
        let labels = |port| {
            format!(
                r#"namespace="ml",pod="train-x7k2p",instance="10.0.0.1:{port}",cache_dtype="{dtype}""#
            )
        };
        let of = |port| {
            ["vllm:cache_config_info", "vllm:kv_cache_usage_perc"]
                .map(|name| series(name, &labels(port), during(10..=90, 0.1)))
        };
        recorder.learn_of_llm_servers(&ports.iter().flat_map(of).collect_vec(), &[]);
        let server = recorder.harvest(91 * MINUTE, true, context())[0]
            .llm_server()
            .unwrap();
        (server.servers, server.cache_bits, server.has_unknown_cache)
    };
    assert_eq!(server(&[8000, 8001], "auto"), (Some(2.0), None, false));
    assert_eq!(
        [server(&[8000], "nvfp4"), server(&[8000], "turboquant_k3v4")],
        [(None, Some(4.0), false), (None, None, true)]
    );
}

#[test]
fn a_servers_queue_is_stored_as_a_pair() {
    let mut recorder = Recorder::new(0);
    recorder.observe(&[engine(POD, during(10..=19, 0.1))], context());
    let labels = r#"namespace="ml",pod="train-x7k2p""#;
    let waiting = series("vllm:num_requests_waiting", labels, |minute| match minute {
        10..=12 => Some(4.0),
        13..=19 => Some(0.0),
        _ => None,
    });
    recorder.learn_of_llm_servers(&[waiting], &[]);
    let stored = recorder.to_stored().unwrap();
    assert!(stored.contains(r#""queue":[10,3]"#), "{stored}");

    let mut restarted = Recorder::from_stored(&stored).unwrap();
    let runs = restarted.harvest(20 * MINUTE, true, context());
    assert_eq!(runs[0].llm_server().unwrap().queued_part, Some(0.3));
}
