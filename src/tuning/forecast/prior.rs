//! The shapes that scaling curves take, and how common each is. It knows nothing of any one GPU model or workload.

use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;

use crate::{
    error::{Error, Result},
    hardware::ProfileResources,
    text,
};

/// How far tidy, ordinary and erratic curves stray from their shape, in log time. Chosen by leaving one lab out.
pub(crate) const NOISE: [f64; 3] = [0.006, 0.024, 0.1];

/// The chance of one shape at each level of [`NOISE`].
pub(crate) type NoiseWeights = [f64; NOISE.len()];

/// One way in which time can depend on size: `time = (1 + (knee / x^exponent)^sharpness)^(1 / sharpness)`, where `x`
/// mixes the shares of SMs and bandwidth.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CurveShape {
    pub knee: f64,
    pub sharpness: f64,
    /// The weight of memory bandwidth in `x`.
    pub bandwidth: f64,
    pub exponent: f64,
    pub weights: NoiseWeights,
}

impl CurveShape {
    /// Returns the shape's log time on a size with these shares of SMs and bandwidth. Only differences between sizes
    /// have a meaning.
    pub fn log_time(&self, on: ProfileResources) -> f64 {
        let x = (1.0 - self.bandwidth) * on.sms + self.bandwidth * on.bandwidth;
        let scarcity = self.knee / x.powf(self.exponent);
        scarcity.powf(self.sharpness).ln_1p() / self.sharpness
    }

    /// Whether every parameter is in a range that a fit can give: `bandwidth` from 0 to 1, and the others above 0 and
    /// at most 10.
    fn is_sound(&self) -> bool {
        let is_in_range = |value: f64| value > 0.0 && value <= 10.0;
        let parameters = [self.knee, self.sharpness, self.exponent];
        parameters.into_iter().all(is_in_range)
            && self.weights.into_iter().all(is_in_range)
            && (0.0..=1.0).contains(&self.bandwidth)
    }

    fn to_toml_line(self) -> String {
        let weights = self.weights.map(|weight| format!("{weight:.6}")).join(", ");
        format!(
            "  {{ knee = {:.4}, sharpness = {:.1}, bandwidth = {:.2}, exponent = {:.2}, weights = [{weights}] }},\n",
            self.knee, self.sharpness, self.bandwidth, self.exponent
        )
    }
}

/// A weighted set of shapes: what is believed of a workload's curve before any size is measured.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prior {
    pub(crate) shapes: Vec<CurveShape>,
}

impl Prior {
    pub fn embedded() -> Self {
        Self::parse(include_str!("prior.toml")).expect("the embedded prior is valid")
    }

    /// Reads the prior from a file, or returns the embedded one if no file is given. Fails if the file cannot be read
    /// or is no valid prior.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else {
            return Ok(Self::embedded());
        };
        let text = text::read(file)?;
        Self::parse(&text).map_err(|cause| Error::Input(format!("{}: {cause}", file.display())))
    }

    /// Reads a prior from TOML. Fails if it has no shapes, or a shape has a parameter that no fit could give.
    fn parse(text: &str) -> Result<Self, String> {
        let prior: Self = toml::from_str(text).map_err(|cause| cause.to_string())?;
        if prior.shapes.is_empty() || !prior.shapes.iter().all(CurveShape::is_sound) {
            return Err("not a prior; make one with `migtune fit-prior`".into());
        }
        Ok(prior)
    }

    pub fn to_toml(&self) -> String {
        let mut lines = self.shapes.iter().map(|shape| shape.to_toml_line());
        format!("shapes = [\n{}]\n", lines.join(""))
    }
}
