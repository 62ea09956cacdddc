//! Respells the series of guilbaults/slurm-job-exporter. It must not know which workload a job belongs to.
//!
//! That exporter has series only for the GPUs of running jobs, and no UUID for a whole GPU.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{OtherExporter, renamed};
use crate::{hardware::ProfileName, model::counter::CounterSource, prometheus::Series};

pub(super) const EXPORTER: OtherExporter = OtherExporter {
    source: CounterSource::SlurmJobExporter,
    names: || METRICS.map(|metric| metric.name).into(),
    respell,
};

/// Only DCGM gives this metric, so it tells whether a host's exporter reads DCGM or NVML.
const OCCUPANCY: &str = "slurm_job_sm_occupancy_gpu";

/// dcgm-exporter's name for a metric, and the factor to its unit.
#[derive(Clone, Copy)]
struct DcgmSpelling {
    name: &'static str,
    factor: f64,
}

/// One of the exporter's metrics, whose meaning can depend on what the exporter reads.
struct JobMetric {
    name: &'static str,
    from_dcgm: DcgmSpelling,
    /// None if the metric is of no use when it comes from NVML.
    from_nvml: Option<DcgmSpelling>,
}

const fn only_from_dcgm(name: &'static str, respelt: &'static str, factor: f64) -> JobMetric {
    JobMetric {
        name,
        from_dcgm: DcgmSpelling {
            name: respelt,
            factor,
        },
        from_nvml: None,
    }
}

const fn from_both(name: &'static str, respelt: &'static str, factor: f64) -> JobMetric {
    let spelling = DcgmSpelling {
        name: respelt,
        factor,
    };
    JobMetric {
        name,
        from_dcgm: spelling,
        from_nvml: Some(spelling),
    }
}

const METRICS: [JobMetric; 7] = [
    from_both(
        "slurm_job_memory_usage_gpu",
        "DCGM_FI_DEV_FB_USED_BYTES",
        1.0,
    ),
    from_both(
        "slurm_job_memory_total_gpu",
        "DCGM_FI_DEV_FB_CAPACITY_BYTES",
        1.0,
    ),
    from_both("slurm_job_power_gpu", "DCGM_FI_DEV_POWER_USAGE", 0.001),
    JobMetric {
        name: "slurm_job_utilization_gpu",
        from_dcgm: DcgmSpelling {
            name: "DCGM_FI_PROF_SM_ACTIVE",
            factor: 0.01,
        },
        from_nvml: Some(DcgmSpelling {
            name: "DCGM_FI_DEV_GPU_UTIL",
            factor: 1.0,
        }),
    },
    // NVML's figure is the time in which any memory was touched, which says little of the bandwidth.
    only_from_dcgm(
        "slurm_job_utilization_gpu_memory",
        "DCGM_FI_PROF_DRAM_ACTIVE",
        0.01,
    ),
    only_from_dcgm(OCCUPANCY, "DCGM_FI_PROF_SM_OCCUPANCY", 0.01),
    only_from_dcgm(
        "slurm_job_tensor_gpu",
        "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",
        0.01,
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
        .filter_map(|series| Some((series.host()?, series.label(&["gpu_type"])?)));
    let by_host = typed
        .filter(|(_, gpu_type)| ProfileName::parse(gpu_type).is_none())
        .into_group_map();
    by_host
        .into_iter()
        .filter_map(|(host, models)| Some((host, models.into_iter().all_equal_value().ok()?)))
        .collect()
}

fn respell(own: &[Series], others: &[Series]) -> Vec<Series> {
    let known_jobs = reported_elsewhere(others);
    let models = models_by_host(own);
    let hosts_with_dcgm: HashSet<_> = own
        .iter()
        .filter(|series| series.name() == OCCUPANCY)
        .filter_map(Series::host)
        .collect();
    own.iter()
        .filter(|series| job_id(series).is_some_and(|id| !known_jobs.contains(id)))
        .filter_map(|series| respell_one(series, &models, &hosts_with_dcgm))
        .collect()
}

fn job_id(series: &Series) -> Option<&str> {
    series.label(&["slurmjobid"])
}

/// Returns None for a series that is of no use, or does not say which GPU it is of.
fn respell_one(
    series: &Series,
    models_by_host: &HashMap<&str, &str>,
    hosts_with_dcgm: &HashSet<&str>,
) -> Option<Series> {
    let host = series.host()?;
    let gpu = series.label(&["gpu"])?;
    let metric = METRICS.iter().find(|metric| metric.name == series.name())?;
    let spelling = if hosts_with_dcgm.contains(host) {
        metric.from_dcgm
    } else {
        metric.from_nvml?
    };
    let uuid = if gpu.starts_with("MIG-") {
        gpu.into()
    } else {
        format!("{host}/{gpu}")
    };
    let gpu_type = series.label(&["gpu_type"]);
    let profile = gpu_type.filter(|gpu_type| is_bare_profile(gpu_type));
    let model = match profile {
        Some(_) => models_by_host.get(host).copied(),
        None => gpu_type,
    };
    // The exporter writes `error` for a job whose environment it could not read.
    let account = series
        .label(&["account"])
        .filter(|account| *account != "error");
    let labels = [
        ("UUID", Some(uuid.as_str())),
        ("Hostname", Some(host)),
        ("gpu", Some(gpu)),
        ("modelName", model),
        ("GPU_I_PROFILE", profile),
        ("jobid", job_id(series)),
        ("userid", series.label(&["user"])),
        ("account", account),
    ];
    Some(renamed(series, spelling.name, spelling.factor, &labels))
}
