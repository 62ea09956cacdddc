//! Other ways to size a job, to hold migtune against. The peers' rules follow their published source.

use linfa::{Dataset, traits::Fit};
use linfa_linear::LinearRegression;
use ndarray::{Array1, Array2};

use crate::{
    hardware::{Gpu, PerSize, Profile, Size},
    model::Run,
    tuning::{Sorted, evidence::timings::Point},
};

/// `time = serial + parallel / slices` with the least relative error, as log times.
pub(super) fn amdahl(gpu: &Gpu, points: &[Point]) -> PerSize<f64> {
    let slices = |size: Size| f64::from(gpu[size].compute_slices);
    let unit = points.first().map_or(0.0, |point| point.1);
    // linfa-linear ignores weights, so each row is divided by its time instead.
    let rows: Vec<_> = points
        .iter()
        .map(|&(at, time)| [(unit - time).exp(), (unit - time).exp() / slices(at)])
        .collect();
    let alone = |column: usize| {
        rows.iter().map(|row| row[column]).sum::<f64>()
            / rows.iter().map(|row| row[column].powi(2)).sum::<f64>()
    };
    let mut fits = vec![[0.0, alone(1)]];
    if points
        .iter()
        .any(|point| slices(point.0) != slices(points[0].0))
    {
        let data = Dataset::new(Array2::from(rows.clone()), Array1::ones(rows.len()));
        let both = LinearRegression::new()
            .with_intercept(false)
            .fit(&data)
            .ok();
        fits.extend(
            both.map(|fit| [fit.params()[0], fit.params()[1]])
                .filter(|fit| fit.iter().all(|part| *part >= 0.0)),
        );
        fits.push([alone(0), 0.0]);
    }
    let error = |fit: &[f64; 2]| {
        rows.iter()
            .map(|row| (fit[0] * row[0] + fit[1] * row[1] - 1.0).powi(2))
            .sum::<f64>()
    };
    let [serial, parallel] = fits
        .into_iter()
        .min_by(|a, b| error(a).total_cmp(&error(b)))
        .unwrap_or_default();
    PerSize::new(gpu, |size| {
        match points.iter().find(|point| point.0 == size) {
            Some((_, measured)) => *measured,
            None => unit + (serial + parallel / slices(size)).ln(),
        }
    })
}

/// The readings that the peers' rules use, from the runs on one size.
pub(super) struct Seen {
    utilization: Option<f64>,
    sm: Option<f64>,
    dram: Option<f64>,
    tensor: f64,
    peak_mib: Option<f64>,
    /// The size's shares of compute and memory, and the whole GPU's memory.
    compute_share: f64,
    whole_mib: Option<f64>,
    memory_slices: f64,
    compute_slices: f64,
}

impl Seen {
    pub fn new(gpu: &Gpu, size: Size, runs: &[&Run]) -> Self {
        let high = |read: fn(&Run) -> Option<f64>| {
            Sorted::new(runs.iter().filter_map(|run| read(run))).map(|s| s.above(0.98))
        };
        Self {
            utilization: high(|run| run.gr_engine_active.get().or(run.sm_active.get())),
            sm: high(|run| run.sm_active.get().or(run.gr_engine_active.get())),
            dram: high(|run| run.dram_active.get()),
            tensor: high(|run| run.tensor_active.get()).unwrap_or(0.0),
            peak_mib: high(|run| run.memory_used_mib.get()),
            compute_share: f64::from(gpu[size].compute_slices) / f64::from(gpu.compute_slices),
            whole_mib: gpu.memory_mib.map(f64::from),
            memory_slices: gpu.memory_slices.into(),
            compute_slices: gpu.compute_slices.into(),
        }
    }
}

/// Whether a rule would accept a profile, or `None` if the readings that it needs are missing.
pub(super) type Rule = fn(&Seen, &Profile) -> Option<bool>;

/// Kruize's performance model: both the utilisation and the memory fraction must suffice.
pub(super) fn kruize(seen: &Seen, profile: &Profile) -> Option<bool> {
    let memory = seen
        .peak_mib
        .zip(seen.whole_mib)
        .map(|(peak, whole)| peak / whole)
        .or(seen.dram)?;
    let compute = seen.utilization? * seen.compute_share;
    Some(
        f64::from(profile.compute_slices) / seen.compute_slices >= compute
            && f64::from(profile.memory_slices) / seen.memory_slices >= memory,
    )
}

/// ros-ocp-backend's: a job classed as underusing the GPU gets the smallest profile that holds 1.2 times its peak.
pub(super) fn memory_fit(seen: &Seen, profile: &Profile) -> Option<bool> {
    let (sm, peak, tensor) = (seen.sm?, seen.peak_mib?, seen.tensor);
    let by_dram = seen
        .dram
        .is_some_and(|dram| (dram > 0.6 && tensor < 0.15) || (tensor < 0.25 && dram < 0.3));
    let underused = sm < 0.02 || (tensor < 0.15 && sm < 0.25) || by_dram;
    Some(underused && f64::from(profile.memory_mib?) >= 1.2 * peak)
}

/// jobstats', with job_defense_shield's example thresholds: under 20% busy and under 10 GB goes to a 10 GB slice.
pub(super) fn jobstats(seen: &Seen, profile: &Profile) -> Option<bool> {
    let light = seen.utilization? < 0.2 && seen.peak_mib? < 10_240.0;
    seen.peak_mib
        .and(Some(light && profile.memory_mib? >= 9_728))
}
