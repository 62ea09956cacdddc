//! Learns a prior from measured curves. It knows nothing of files, or of the prior that is built in.

use itertools::{Itertools, iproduct};
use linfa::{DatasetBase, traits::Fit};
use linfa_clustering::KMeans;
use ndarray::{Array2, ArrayView1};
use ordered_float::OrderedFloat;
use rand_xoshiro::{Xoshiro256Plus, rand_core::SeedableRng};

use super::{
    curve::Curves,
    prior::{CurveShape, NOISE, Prior},
};
use crate::{
    hardware::{Gpu, ProfileResources},
    model::Run,
    tuning::evidence::{
        Evidence,
        metrics::all_timings,
        timings::{MeasuredPoint, Timings},
    },
};

/// This constant and the next two were chosen by leaving one lab out at a time.
const CLUSTERS: usize = 48;
const REWEIGHINGS: usize = 2;
/// The weight spread evenly, so that a curve unlike any seen is still possible.
const EVEN_PART: f64 = 0.15;
/// With fewer sizes, many shapes fit equally well.
const MIN_SIZES: usize = 4;

/// One workload's log times on several sizes.
pub(crate) struct MeasuredCurve<'a> {
    gpu: &'a Gpu,
    points: Vec<MeasuredPoint>,
}

impl<'a> MeasuredCurve<'a> {
    /// Builds a workload's curve from its runs that had one client and are not known to have had neighbours, in the
    /// metric that covers most sizes. None if the workload cannot be sized, or fewer than [`MIN_SIZES`] sizes were
    /// measured.
    pub fn new(gpu: &'a Gpu, runs: &[&Run]) -> Option<Self> {
        let alone = runs
            .iter()
            .copied()
            .filter(|run| run.setting().clients == 1 && run.co_running.unwrap_or(0) == 0)
            .collect_vec();
        let evidence = Evidence::gather(gpu, &alone).ok()?;
        let all = all_timings(&evidence, None);
        let points = Timings::on_most_sizes(all.iter())?.points();
        if points.len() < MIN_SIZES {
            return None;
        }
        Some(Self { gpu, points })
    }

    /// Returns the sum of squared errors in log time that is left when a shape is shifted to lie as near to this curve
    /// as it can.
    fn misfit(&self, shape: &CurveShape) -> f64 {
        let gaps = self
            .points
            .iter()
            .map(|point| point.log_time - shape.log_time(self.gpu[point.size].resources))
            .collect_vec();
        let mean = gaps.iter().sum::<f64>() / gaps.len() as f64;
        gaps.iter().map(|gap| (gap - mean).powi(2)).sum()
    }
}

/// Learns a prior from the curves that each lab (a source of measurements) has. It fits a shape to each curve, clusters
/// those shapes, adds a fixed coarse grid, and weighs them all so that every lab counts equally. Fails if there are no
/// curves, or the clustering fails.
pub(crate) fn fit(labs: &[Vec<MeasuredCurve>]) -> Result<Prior, String> {
    let grid = fine_grid();
    let fitted = labs
        .iter()
        .flatten()
        .filter_map(|curve| least_costly(&grid, |shape| curve.misfit(shape)))
        .collect_vec();
    if fitted.is_empty() {
        return Err(format!(
            "no workload was measured alone on {MIN_SIZES} or more sizes"
        ));
    }
    let mut shapes = cluster_centres(&fitted, &grid)?;
    shapes.extend(coarse_grid());
    shapes.sort_by(|a, b| a.knee.total_cmp(&b.knee));

    let mut prior = Prior { shapes };
    for _ in 0..REWEIGHINGS {
        reweigh(&mut prior, labs);
    }
    spread_some_weight_evenly(&mut prior);
    Ok(prior)
}

/// Returns `count` values from `first` to `last`, each the same factor above the one before. `count` must be at least
/// 2.
fn geometric_steps(first: f64, last: f64, count: u32) -> impl Iterator<Item = f64> + Clone {
    (0..count).map(move |step| first * (last / first).powf(f64::from(step) / f64::from(count - 1)))
}

/// Returns a shape with these parameters. Its weights are all 1, until the prior is reweighed.
fn unweighted_shape((knee, sharpness, bandwidth, exponent): (f64, f64, f64, f64)) -> CurveShape {
    CurveShape {
        knee,
        sharpness,
        bandwidth,
        exponent,
        weights: [1.0; NOISE.len()],
    }
}

/// Returns every shape that a curve may be fitted with.
fn fine_grid() -> Vec<CurveShape> {
    let knees = geometric_steps(0.04, 6.0, 36);
    let sharpnesses = [1.0, 1.5, 2.0, 3.0, 5.0, 10.0];
    let bandwidths = [0.0, 0.25, 0.5, 0.75, 1.0];
    let exponents = [0.8, 0.9, 1.0, 1.05];
    iproduct!(knees, sharpnesses, bandwidths, exponents)
        .map(unweighted_shape)
        .collect()
}

/// Returns the shapes that every prior has, whatever was measured.
fn coarse_grid() -> Vec<CurveShape> {
    let knees = geometric_steps(0.05, 3.0, 10);
    let sharpnesses = [1.5, 5.0];
    let bandwidths = [0.1, 0.6];
    let exponents = [1.0];
    iproduct!(knees, sharpnesses, bandwidths, exponents)
        .map(unweighted_shape)
        .collect()
}

/// The shape with the least `cost`, and the first in a tie. None if there are no shapes.
fn least_costly(shapes: &[CurveShape], cost: impl Fn(&CurveShape) -> f64) -> Option<CurveShape> {
    shapes
        .iter()
        .min_by_key(|shape| OrderedFloat(cost(shape)))
        .copied()
}

/// Returns a shape's log slowdowns on an A100's 1g, 2g, 3g and 4g against its 7g. Unlike a shape's parameters, these
/// can be averaged. One compute slice has 13% of an A100's SMs.
fn outline(shape: &CurveShape) -> [f64; 4] {
    let on = |compute_slices: f64, memory_eighths: f64| {
        shape.log_time(ProfileResources {
            sms: compute_slices * 0.13,
            bandwidth: memory_eighths / 8.0,
        })
    };
    let on_7g = on(7.0, 8.0);
    [on(1.0, 1.0), on(2.0, 2.0), on(3.0, 4.0), on(4.0, 4.0)].map(|log_time| log_time - on_7g)
}

fn squared_distance(outline: [f64; 4], centre: ArrayView1<f64>) -> f64 {
    let pairs = outline.iter().zip(centre);
    pairs.map(|(a, b)| (a - b).powi(2)).sum()
}

/// Clusters the `fitted` shapes by the slowdowns that they give, into at most [`CLUSTERS`] groups. Returns the shape of
/// the `grid` that is nearest to each group's centre, or an error if k-means fails.
fn cluster_centres(fitted: &[CurveShape], grid: &[CurveShape]) -> Result<Vec<CurveShape>, String> {
    let outlines = fitted.iter().map(outline).collect_vec();
    let distinct = outlines
        .iter()
        .unique_by(|outline| outline.map(OrderedFloat))
        .count();
    let same_every_time = Xoshiro256Plus::seed_from_u64(1);
    let clusters = KMeans::params_with_rng(CLUSTERS.min(distinct), same_every_time)
        .fit(&DatasetBase::from(Array2::from(outlines)))
        .map_err(|cause| cause.to_string())?;
    let centres = clusters.centroids().rows().into_iter();
    let nearest = |centre| least_costly(grid, |shape| squared_distance(outline(shape), centre));
    Ok(centres.filter_map(nearest).collect())
}

/// Sets each shape's weights to the mean, over all measured curves, of its weights after fitting the prior to that
/// curve. Every lab that has curves counts equally, however many it has.
fn reweigh(prior: &mut Prior, labs: &[Vec<MeasuredCurve>]) {
    let labs_with_curves = labs.iter().filter(|lab| !lab.is_empty()).count();
    let mut means = vec![[0.0; NOISE.len()]; prior.shapes.len()];
    for lab in labs {
        for curve in lab {
            let curves = Curves::new(prior, curve.gpu);
            let posterior = curves.fit(&curve.points);
            let weights = posterior.weights.as_flattened();
            for (mean, weight) in means.as_flattened_mut().iter_mut().zip(weights) {
                *mean += weight / (lab.len() * labs_with_curves) as f64;
            }
        }
    }
    for (shape, weights) in prior.shapes.iter_mut().zip(means) {
        shape.weights = weights;
    }
}

/// Moves [`EVEN_PART`] of the prior's weight evenly onto all shapes and levels of noise, so that a curve unlike any
/// measured one stays possible.
fn spread_some_weight_evenly(prior: &mut Prior) {
    let even_weight = EVEN_PART / (prior.shapes.len() * NOISE.len()) as f64;
    for shape in &mut prior.shapes {
        for weight in &mut shape.weights {
            *weight = (1.0 - EVEN_PART) * *weight + even_weight;
        }
    }
}
