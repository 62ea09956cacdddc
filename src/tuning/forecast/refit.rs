//! Learns a prior from measured curves.

use itertools::{Itertools, iproduct};
use linfa::{DatasetBase, traits::Fit};
use linfa_clustering::KMeans;
use ndarray::Array2;
use rand_xoshiro::{Xoshiro256Plus, rand_core::SeedableRng};

use super::{
    curve::Curves,
    prior::{NOISE, Prior, Shape},
};
use crate::{
    hardware::{Gpu, Resources},
    model::Run,
    tuning::evidence::{
        Evidence,
        timings::{Point, Timings},
    },
};

/// These three were chosen by leaving one lab out at a time.
const CLUSTERS: usize = 48;
const REWEIGHINGS: usize = 2;
/// The weight spread evenly, so that a curve unlike any seen is still possible.
const EVEN_PART: f64 = 0.15;
/// With fewer sizes, many shapes fit equally well.
const MIN_SIZES: usize = 4;

/// One workload's log times on several sizes.
pub(crate) struct MeasuredCurve<'a> {
    gpu: &'a Gpu,
    points: Vec<Point>,
}

impl<'a> MeasuredCurve<'a> {
    /// From the runs in which one process had the GPU to itself, if they cover enough sizes.
    pub fn new(gpu: &'a Gpu, runs: &[&Run]) -> Option<Self> {
        let alone = runs
            .iter()
            .copied()
            .filter(|run| run.setting().clients == 1 && run.co_running.unwrap_or(0) == 0);
        let evidence = Evidence::gather(gpu, &alone.collect_vec()).ok()?;
        let points = Timings::best(Timings::all(&evidence, None).iter())?.points();
        (points.len() >= MIN_SIZES).then_some(Self { gpu, points })
    }
}

fn geometric(from: f64, to: f64, steps: u32) -> impl Iterator<Item = f64> + Clone {
    (0..steps).map(move |step| from * (to / from).powf(f64::from(step) / f64::from(steps - 1)))
}

fn shape((knee, sharpness, bandwidth, exponent): (f64, f64, f64, f64)) -> Shape {
    Shape {
        knee,
        sharpness,
        bandwidth,
        exponent,
        weights: [1.0; NOISE.len()],
    }
}

/// What a shape looks like: its log slowdowns on a few typical sizes. Unlike parameters, these can be averaged.
fn outline(shape: &Shape) -> [f64; 4] {
    let on = |slices: f64, eighths: f64| {
        shape.log_time(Resources {
            sms: slices * 0.13,
            bandwidth: eighths / 8.0,
        })
    };
    [on(1.0, 1.0), on(2.0, 2.0), on(3.0, 4.0), on(4.0, 4.0)].map(|time| time - on(7.0, 8.0))
}

fn least(shapes: &[Shape], cost: impl Fn(&Shape) -> f64) -> Option<Shape> {
    shapes
        .iter()
        .map(|shape| (shape, cost(shape)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(shape, _)| *shape)
}

fn misfit(shape: &Shape, curve: &MeasuredCurve) -> f64 {
    let gaps = curve
        .points
        .iter()
        .map(|&(at, time)| time - shape.log_time(curve.gpu[at].resources))
        .collect_vec();
    let mean = gaps.iter().sum::<f64>() / gaps.len() as f64;
    gaps.iter().map(|gap| (gap - mean).powi(2)).sum()
}

/// Fits a shape to each curve, clusters those, and weighs the clusters so that every lab counts equally.
pub(crate) fn fit(labs: &[Vec<MeasuredCurve>]) -> Result<Prior, String> {
    let grid = iproduct!(
        geometric(0.04, 6.0, 36),
        [1.0, 1.5, 2.0, 3.0, 5.0, 10.0],
        [0.0, 0.25, 0.5, 0.75, 1.0],
        [0.8, 0.9, 1.0, 1.05]
    );
    let grid = grid.map(shape).collect_vec();
    let fitted = labs
        .iter()
        .flatten()
        .filter_map(|curve| least(&grid, |shape| misfit(shape, curve)))
        .collect_vec();
    if fitted.is_empty() {
        return Err(format!(
            "no workload was measured alone on {MIN_SIZES} or more sizes"
        ));
    }
    let outlines = fitted.iter().map(outline).collect_vec();
    let distinct = outlines
        .iter()
        .map(|outline| outline.map(f64::to_bits))
        .unique()
        .count();
    let clusters =
        KMeans::params_with_rng(CLUSTERS.min(distinct), Xoshiro256Plus::seed_from_u64(1))
            .fit(&DatasetBase::from(Array2::from(outlines)))
            .map_err(|e| e.to_string())?;
    let centres = clusters
        .centroids()
        .rows()
        .into_iter()
        .filter_map(|centre| {
            least(&grid, |shape| {
                outline(shape)
                    .iter()
                    .zip(centre)
                    .map(|(a, b)| (a - b).powi(2))
                    .sum()
            })
        });
    let even = iproduct!(geometric(0.05, 3.0, 10), [1.5, 5.0], [0.1, 0.6], [1.0]).map(shape);
    let mut prior = Prior {
        shapes: centres
            .chain(even)
            .sorted_by(|a, b| a.knee.total_cmp(&b.knee))
            .collect(),
    };

    let labs = labs.iter().filter(|lab| !lab.is_empty()).collect_vec();
    for _ in 0..REWEIGHINGS {
        let mut learned = vec![[0.0; NOISE.len()]; prior.shapes.len()];
        for (lab, curve) in labs
            .iter()
            .flat_map(|lab| lab.iter().map(move |curve| (lab, curve)))
        {
            let curves = Curves::new(&prior, curve.gpu);
            for (sum, weight) in learned
                .as_flattened_mut()
                .iter_mut()
                .zip(curves.fit(&curve.points).weights.as_flattened())
            {
                *sum += weight / (lab.len() * labs.len()) as f64;
            }
        }
        prior
            .shapes
            .iter_mut()
            .zip(learned)
            .for_each(|(shape, weights)| shape.weights = weights);
    }
    let evenly = EVEN_PART / (prior.shapes.len() * NOISE.len()) as f64;
    prior
        .shapes
        .iter_mut()
        .for_each(|shape| shape.weights = shape.weights.map(|w| (1.0 - EVEN_PART) * w + evenly));
    Ok(prior)
}
