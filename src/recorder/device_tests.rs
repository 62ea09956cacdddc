//! Tests of what the recorder keeps of each device, and of what it says is going on now. All series here are made up.

use super::{
    tests::{CATALOG, MINUTE, engine, record, series},
    *,
};
use crate::prometheus::others::respelt;

fn on_gpu(number: u32, job: &str) -> String {
    format!(
        r#"UUID="GPU-{number}",gpu="{number}",Hostname="n",modelName="NVIDIA A100-SXM4-40GB",{job}"#
    )
}

const JOB: &str = r#"hpc_job="7""#;
const SERVICE: &str = r#"namespace="ml",pod="web-7d9f8b6c5d-x2k4p""#;

fn level(metric: &str, labels: &str, value: f64) -> Series {
    series(metric, labels, |minute| (minute <= 130).then_some(value))
}

/// A GPU with this activity for two hours, and 400 MiB in use.
fn gpu(labels: &str, activity: f64) -> [Series; 2] {
    [
        level("DCGM_FI_PROF_GR_ENGINE_ACTIVE", labels, activity),
        level("DCGM_FI_DEV_FB_USED", labels, 400.0),
    ]
}

fn live(all: &[Series]) -> LiveFleet {
    let context = SourceContext::new(&CATALOG, None);
    let mut recorder = Recorder::new(0);
    recorder.observe(all, context);
    recorder.live_fleet(130 * MINUTE, context)
}

#[test]
fn each_device_keeps_its_readings_and_a_dead_profilers_are_unknown() {
    let mut all = [0.5, 0.0, 0.0]
        .into_iter()
        .zip(0..)
        .flat_map(|(activity, number)| gpu(&on_gpu(number, JOB), activity))
        .collect_vec();
    all.push(level("DCGM_FI_DEV_GPU_UTIL", &on_gpu(2, JOB), 90.0));
    for minutes in [7, 3000] {
        let runs = record(&all, minutes);
        let readings = runs[0].device_readings.as_deref();
        assert_eq!(readings, Some("0.5/0/400 0/1/400 //400"));
        assert_eq!(runs[0].devices_used(), Some(2));
    }
}

#[test]
fn a_service_has_its_mean_and_its_peak_beside_its_usual_load() {
    // It loads its model at first, and has one busy hour in 33.
    let load = |minute| match minute {
        ..15 => Some(1.0),
        600..660 => Some(0.8),
        _ => Some(0.1),
    };
    let run = &record(&[engine(&on_gpu(0, SERVICE), load)], 3000)[0];
    assert_eq!(run.gr_engine_active.get(), Some(0.1));
    assert_eq!(run.peak_active.get(), Some(0.8));
    assert_eq!(
        run.mean_activity().map(|mean| (mean * 1000.0).round()),
        Some(123.0)
    );
}

#[test]
fn work_on_a_video_engine_is_neither_idle_nor_light() {
    for metric in ["DCGM_FI_DEV_DEC_UTIL", "DCGM_FI_DEV_ENC_UTIL"] {
        let labels = on_gpu(0, JOB);
        let mut all = gpu(&labels, 0.0).to_vec();
        all.push(level(metric, &labels, 80.0));
        let held = &live(&all).jobs[0].holds[0];
        assert_eq!(
            (held.idle_s, held.light_s, held.is_unused),
            (0.0, 0.0, false),
            "{metric}"
        );
    }
}

fn work_without_job(all: &[Series]) -> Vec<Option<f64>> {
    let devices = live(all).devices.into_iter();
    devices.map(|device| device.work_without_job_s).collect()
}

#[test]
fn a_gpu_works_without_a_job_only_where_a_job_would_show() {
    let unnamed = gpu(&on_gpu(1, r#"hpc_job="""#), 1.0);
    assert_eq!(work_without_job(&unnamed), [None]);

    let beside_a_job = [gpu(&on_gpu(0, JOB), 1.0), unnamed].concat();
    assert_eq!(work_without_job(&beside_a_job), [None, Some(7200.0)]);

    let named_elsewhere =
        r#"instance="n:9798",gpu="1",slurmjobid="8",gpu_type="NVIDIA A100-SXM4-40GB""#;
    let mut all = beside_a_job;
    all.push(level("slurm_job_utilization_gpu", named_elsewhere, 100.0));
    assert_eq!(work_without_job(&respelt(all)), [None, None]);
}
