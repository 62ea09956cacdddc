//! guilbaults/slurm-job-exporter. It has series only for the GPUs of running jobs, and no UUID for a whole GPU.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::Exporter;
use crate::{hardware::ProfileName, model::counter::CounterSource, prometheus::Series};

pub(super) const EXPORTER: Exporter = Exporter {
    source: CounterSource::SlurmJobExporter,
    names: || FIELDS.map(|field| field.0).into(),
    respell,
};

/// Only DCGM gives this, so it tells which of the two the exporter reads.
const OCCUPANCY: &str = "slurm_job_sm_occupancy_gpu";

/// A metric, what it is when the exporter reads DCGM, and what it is when it reads NVML, each with its factor.
type Field = (
    &'static str,
    (&'static str, f64),
    Option<(&'static str, f64)>,
);

const fn in_both(metric: &'static str, meant: &'static str, factor: f64) -> Field {
    (metric, (meant, factor), Some((meant, factor)))
}

const FIELDS: [Field; 7] = [
    in_both(
        "slurm_job_memory_usage_gpu",
        "DCGM_FI_DEV_FB_USED_BYTES",
        1.0,
    ),
    in_both(
        "slurm_job_memory_total_gpu",
        "DCGM_FI_DEV_FB_CAPACITY_BYTES",
        1.0,
    ),
    in_both("slurm_job_power_gpu", "DCGM_FI_DEV_POWER_USAGE", 0.001),
    (
        "slurm_job_utilization_gpu",
        ("DCGM_FI_PROF_SM_ACTIVE", 0.01),
        Some(("DCGM_FI_DEV_GPU_UTIL", 1.0)),
    ),
    // NVML's figure is the time in which any memory was touched, which says little of the bandwidth.
    (
        "slurm_job_utilization_gpu_memory",
        ("DCGM_FI_PROF_DRAM_ACTIVE", 0.01),
        None,
    ),
    (OCCUPANCY, ("DCGM_FI_PROF_SM_OCCUPANCY", 0.01), None),
    (
        "slurm_job_tensor_gpu",
        ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", 0.01),
        None,
    ),
];

/// The ids of the jobs that another exporter reports. Read twice, each would seem to hold two GPUs.
fn reported_elsewhere(others: &[Series]) -> HashSet<String> {
    let labelled = others
        .iter()
        .filter_map(|series| series.label(&["hpc_job", "jobid", "job_id"]))
        .map(String::from);
    let as_values = others
        .iter()
        .filter(|series| series.name() == "nvidia_gpu_jobId")
        .flat_map(|series| &series.samples);
    labelled
        .chain(as_values.map(|(_, id)| (*id as u64).to_string()))
        .collect()
}

/// Under MIG, `gpu_type` is only a profile.
fn is_bare_profile(gpu_type: &str) -> bool {
    ProfileName::split(gpu_type).is_some_and(|(model, _)| model.is_empty())
}

/// For each host, the one model that its whole GPUs have. A host with none, or with several, is left out.
fn models_by_host(own: &[Series]) -> HashMap<&str, &str> {
    let typed = own
        .iter()
        .filter_map(|series| series.host().zip(series.label(&["gpu_type"])));
    let by_host = typed
        .filter(|(_, gpu_type)| ProfileName::parse(gpu_type).is_none())
        .into_group_map();
    by_host
        .into_iter()
        .filter_map(|(host, models)| Some((host, models.into_iter().all_equal_value().ok()?)))
        .collect()
}

fn respell(own: &[Series], others: &[Series]) -> Vec<Series> {
    let known = reported_elsewhere(others);
    let models = models_by_host(own);
    let with_dcgm: HashSet<_> = own
        .iter()
        .filter(|series| series.name() == OCCUPANCY)
        .map(Series::host)
        .collect();
    let respell = |series: &Series| {
        let (_, by_dcgm, by_nvml) = FIELDS.iter().find(|field| field.0 == series.name())?;
        let (name, factor) = if with_dcgm.contains(&series.host()) {
            *by_dcgm
        } else {
            (*by_nvml)?
        };
        let (id, gpu, host) = (
            series.label(&["slurmjobid"])?,
            series.label(&["gpu"])?,
            series.host()?,
        );
        let uuid = if gpu.starts_with("MIG-") {
            gpu.into()
        } else {
            format!("{host}/{gpu}")
        };
        let (model, profile) = match series.label(&["gpu_type"]) {
            Some(profile) if is_bare_profile(profile) => (models.get(host).copied(), Some(profile)),
            model => (model, None),
        };
        let labels = [
            ("UUID", Some(uuid.as_str())),
            ("Hostname", Some(host)),
            ("modelName", model),
            ("GPU_I_PROFILE", profile),
            ("jobid", Some(id)),
            ("userid", series.label(&["user"])),
            // It writes `error` for a job whose environment it could not read.
            (
                "account",
                series
                    .label(&["account"])
                    .filter(|account| *account != "error"),
            ),
        ];
        (!known.contains(id)).then(|| series.renamed(name, factor, &labels))
    };
    own.iter().filter_map(respell).collect()
}
