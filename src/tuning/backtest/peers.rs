//! Other ways to size a job, to hold migtune against. They use none of migtune's forecasts or gates.
//!
//! The peers' rules follow their published source.

use itertools::Itertools;
use linfa::{Dataset, traits::Fit};
use linfa_linear::LinearRegression;
use ndarray::{Array1, Array2};

use crate::{
    hardware::{Gpu, PerSize, Profile, Size},
    model::Run,
    tuning::{Sorted, evidence::timings::MeasuredPoint},
};

/// The two terms of Amdahl's law: `time = serial + parallel / slices`.
#[derive(Clone, Copy, Default)]
struct AmdahlTerms {
    serial: f64,
    parallel: f64,
}

/// The log time on every size by Amdahl's law, fitted to the `points` for the least relative error. A measured size
/// keeps its measurement. There must be at least one point.
pub(super) fn amdahl(gpu: &Gpu, points: &[MeasuredPoint]) -> PerSize<f64> {
    let slices = |size: Size| f64::from(gpu[size].compute_slices);
    let log_unit = points.first().map_or(0.0, |point| point.log_time);
    // linfa-linear ignores weights, so each row is divided by its time instead. A perfect fit then gives 1 on every row.
    let row_of = |point: &MeasuredPoint| {
        let per_time = (log_unit - point.log_time).exp();
        AmdahlTerms {
            serial: per_time,
            parallel: per_time / slices(point.size),
        }
    };
    let rows = points.iter().map(row_of).collect_vec();
    let slices_differ = !points.iter().map(|point| slices(point.size)).all_equal();
    let fit = best_amdahl_fit(&rows, slices_differ);
    PerSize::new(gpu, |size| {
        match points.iter().find(|point| point.size == size) {
            Some(measured) => measured.log_time,
            None => log_unit + (fit.serial + fit.parallel / slices(size)).ln(),
        }
    })
}

/// Returns the serial and parallel times, neither negative, for which `serial * row.serial + parallel * row.parallel`
/// is nearest to 1 over all rows, by least squares. If `slices_differ` is false, all rows have the same number of
/// compute slices, so nothing tells the two apart and all of the time is taken to be parallel.
fn best_amdahl_fit(rows: &[AmdahlTerms], slices_differ: bool) -> AmdahlTerms {
    let all_parallel = AmdahlTerms {
        serial: 0.0,
        parallel: fit_one_term(rows.iter().map(|row| row.parallel)),
    };
    if !slices_differ {
        return all_parallel;
    }
    let all_serial = AmdahlTerms {
        serial: fit_one_term(rows.iter().map(|row| row.serial)),
        parallel: 0.0,
    };
    let squared_error = |fit: &AmdahlTerms| -> f64 {
        let error_on =
            |row: &AmdahlTerms| fit.serial * row.serial + fit.parallel * row.parallel - 1.0;
        rows.iter().map(|row| error_on(row).powi(2)).sum()
    };
    [Some(all_parallel), fit_both_terms(rows), Some(all_serial)]
        .into_iter()
        .flatten()
        .min_by(|a, b| squared_error(a).total_cmp(&squared_error(b)))
        .unwrap_or_default()
}

/// Returns the factor that brings the values of a column nearest to 1, by least squares. The column must not be empty.
fn fit_one_term(column: impl Iterator<Item = f64> + Clone) -> f64 {
    column.clone().sum::<f64>() / column.map(|value| value.powi(2)).sum::<f64>()
}

/// Returns the serial and parallel times for which `serial * row.serial + parallel * row.parallel` is nearest to 1 over
/// all rows, by least squares. None if the regression fails, or makes either negative.
fn fit_both_terms(rows: &[AmdahlTerms]) -> Option<AmdahlTerms> {
    let columns = rows.iter().map(|row| [row.serial, row.parallel]);
    let data = Dataset::new(
        Array2::from(columns.collect_vec()),
        Array1::ones(rows.len()),
    );
    let regression = LinearRegression::new().with_intercept(false);
    let fitted = regression.fit(&data).ok()?;
    let fit = AmdahlTerms {
        serial: fitted.params()[0],
        parallel: fitted.params()[1],
    };
    (fit.serial >= 0.0 && fit.parallel >= 0.0).then_some(fit)
}

/// What the peers' rules read: the 98th percentiles of the runs on one size, and the GPU's dimensions.
pub(super) struct PeerReadings {
    /// Engine activity, or SM activity in a run without it.
    utilization: Option<f64>,
    /// SM activity, or engine activity in a run without it.
    sm: Option<f64>,
    dram: Option<f64>,
    /// 0 if it was not read.
    tensor: f64,
    peak_mib: Option<f64>,
    /// The share of the GPU's compute slices that the runs had.
    compute_share: f64,
    gpu_mib: Option<f64>,
    gpu_memory_slices: f64,
    gpu_compute_slices: f64,
}

impl PeerReadings {
    /// Takes the 98th percentile of each reading over the `runs` on one size. A reading that no run has is None, except
    /// tensor activity, which is then 0.
    pub fn new(gpu: &Gpu, size: Size, runs: &[&Run]) -> Self {
        let high = |read: fn(&Run) -> Option<f64>| {
            let readings = Sorted::new(runs.iter().filter_map(|run| read(run)))?;
            Some(readings.above(0.98))
        };
        Self {
            utilization: high(|run| run.gr_engine_active.get().or(run.sm_active.get())),
            sm: high(|run| run.sm_active.get().or(run.gr_engine_active.get())),
            dram: high(|run| run.dram_active.get()),
            tensor: high(|run| run.tensor_active.get()).unwrap_or(0.0),
            peak_mib: high(|run| run.memory_used_mib.get()),
            compute_share: f64::from(gpu[size].compute_slices) / f64::from(gpu.compute_slices),
            gpu_mib: gpu.memory_mib.map(f64::from),
            gpu_memory_slices: gpu.memory_slices.into(),
            gpu_compute_slices: gpu.compute_slices.into(),
        }
    }
}

/// Whether a rule would accept a profile, or None if the readings that it needs are missing.
pub(super) type PeerRule = fn(&PeerReadings, &Profile) -> Option<bool>;

/// Whether Kruize's performance model accepts a profile: its shares of the GPU's compute and memory must both cover the
/// job's. If the job's peak or the GPU's memory is unknown, DRAM activity is used as the job's share of memory. None if
/// that is unknown too, or if utilization is.
pub(super) fn kruize(readings: &PeerReadings, profile: &Profile) -> Option<bool> {
    let memory_needed = match (readings.peak_mib, readings.gpu_mib) {
        (Some(peak_mib), Some(gpu_mib)) => peak_mib / gpu_mib,
        _ => readings.dram?,
    };
    let compute_needed = readings.utilization? * readings.compute_share;
    let compute_given = f64::from(profile.compute_slices) / readings.gpu_compute_slices;
    let memory_given = f64::from(profile.memory_slices) / readings.gpu_memory_slices;
    Some(compute_given >= compute_needed && memory_given >= memory_needed)
}

/// Whether ros-ocp-backend's rule accepts a profile: the job must underuse the GPU, by that tool's thresholds on SM,
/// tensor and DRAM activity, and the profile must hold 1.2 times its peak. None if SM activity or the peak is unknown,
/// or if the job underuses the GPU and the profile's memory is unknown.
pub(super) fn memory_fit(readings: &PeerReadings, profile: &Profile) -> Option<bool> {
    let sm = readings.sm?;
    let peak_mib = readings.peak_mib?;
    let tensor = readings.tensor;
    let is_underused_by_sm = sm < 0.02 || (tensor < 0.15 && sm < 0.25);
    let is_underused_by_dram = match readings.dram {
        Some(dram) => (dram > 0.6 && tensor < 0.15) || (tensor < 0.25 && dram < 0.3),
        None => false,
    };
    if !is_underused_by_sm && !is_underused_by_dram {
        return Some(false);
    }
    Some(f64::from(profile.memory_mib?) >= 1.2 * peak_mib)
}

/// Whether jobstats' rule accepts a profile, with job_defense_shield's example thresholds: a job under 20% busy and
/// under 10 GB may have a 10 GB slice (9,728 usable MiB) or more. None if utilization or the peak is unknown, or if the
/// job is that light and the profile's memory is unknown.
pub(super) fn jobstats(readings: &PeerReadings, profile: &Profile) -> Option<bool> {
    let utilization = readings.utilization?;
    let peak_mib = readings.peak_mib?;
    let is_light = utilization < 0.2 && peak_mib < 10_240.0;
    if !is_light {
        return Some(false);
    }
    Some(profile.memory_mib? >= 9_728)
}
